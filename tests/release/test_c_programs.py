"""C programs written for the release run on today's library, whether recompiled or not."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import h5fast
from support.packaging import run
from support.release import write_sample

HERE = Path(__file__).parent
HEADERS = {"released": HERE / "include", "today": h5fast.get_include()}
RELEASED = re.sub(r"/\*.*?\*/", "", (HERE / "include/h5fast.h").read_text(), flags=re.DOTALL)


@pytest.fixture(scope="module")
def libraries():
    config = [sys.executable, "-m", "h5fast", "config", "--libs"]
    return shlex.split(run(*config, PYTHONPATH=Path(h5fast.__file__).parents[1]))


@pytest.fixture
def build(libraries, tmp_path):
    def build(source, header):
        (tmp_path / "main.c").write_text(source)
        flags = ["-Wall", "-Werror", f"-I{HEADERS[header]}"]
        run("cc", *flags, "main.c", "-o", header, *libraries, cwd=tmp_path)
        return tmp_path / header

    return build


def test_a_program_built_with_the_released_header_runs(build, tmp_path):
    program = build((HERE / "program.c").read_text(), "released")
    assert run(program, write_sample(tmp_path), quiet=True) == "ok\n"


def test_a_program_linked_to_version_0_1_fails_to_load(libraries, tmp_path):
    """Its h5fast_stream_read took other arguments."""
    (tmp_path / "old.c").write_text("int h5fast_stream_read(void) { return 0; }")
    (tmp_path / "main.c").write_text(
        "int h5fast_stream_read(void);\nint main(void) { return h5fast_stream_read(); }"
    )
    run("cc", "-shared", "-Wl,-soname,libh5fast.so.0", "old.c", "-o", "old.so", cwd=tmp_path)
    run("cc", "main.c", "old.so", *libraries, cwd=tmp_path)
    started = subprocess.run(tmp_path / "a.out", capture_output=True, text=True)
    assert started.returncode and "libh5fast.so.0: cannot open" in started.stderr


def test_functions_are_exported_with_the_same_types(build):
    """C refuses a second declaration that differs from the first."""
    declarations = re.findall(r"^H5FAST_API [^;]*;", RELEASED, re.MULTILINE)
    declarations += re.findall(r"^typedef [^;{]*\(\*[^;]*;", RELEASED, re.MULTILINE)
    names = re.findall(r"^H5FAST_API [^(]*\b(\w+)\(", RELEASED, re.MULTILINE)
    assert "h5fast_stream_read" in names
    uses = f"void *functions[] = {{{', '.join(names)}}};"
    lines = ["#include <h5fast.h>", *declarations, uses, "int main(void) { return 0; }"]
    run(build("\n".join(lines), "today"))


def test_constants_and_layouts_are_unchanged(build):
    values = set(re.findall(r"\bH5FAST_(?!H\b|API|VERSION)\w+", RELEASED))
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", RELEASED, re.DOTALL):
        fields = re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)
        values |= {f"offsetof({name}, {field})" for field in fields}
        values |= {f"sizeof((({name} *)0)->{field})" for field in fields}
        if fields[0] != "size":  # only a struct that states its size may grow
            values.add(f"sizeof({name})")
    assert {"H5FAST_E_SHAPE", "offsetof(h5fast_read_options, bias)", "sizeof(h5fast_item)"} < values
    prints = "".join(f'printf("{v} %lld\\n", (long long){v});\n' for v in sorted(values))
    source = f"#include <h5fast.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}"
    assert run(build(source, "today")).splitlines() == run(build(source, "released")).splitlines()
