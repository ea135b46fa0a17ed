"""The C core's folders depend on each other in one direction, and it exports only what is used."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import h5fast

CSRC = Path(__file__).parents[2] / "csrc"
FILES = {
    path.relative_to(CSRC).as_posix(): re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
    for path in sorted(CSRC.rglob("*.[ch]"))
}

# The other folders that each may include. They must come before it here.
ALLOWED = {
    "include": "",
    "base": "include",
    "os": "base",
    "convert": "base",
    "codec": "base os convert",
    "source": "base os",
    "model": "base os convert codec source",
    "format": "base os codec source model",
    "remote": "base os source model",
    "libhdf5": "base os codec source model format remote",
    "catalog": "base os codec source model format remote libhdf5",
    "engine": "base os convert codec source model catalog",
    "virtual": "base os convert codec source model libhdf5 catalog engine",
    "read": "base os convert codec source model format remote libhdf5 catalog engine virtual",
    "api": "include base os convert codec source model remote catalog virtual read",
    "bridge": "os convert codec source model format remote libhdf5 catalog virtual read",
}

# Headers from outside. Those of the C library that make no system calls are open to all folders.
C_LIBRARY = r"std\w+|string|strings|ctype|errno|float|inttypes|limits|math|search|assert"
LIBRARIES = {
    "os": r".*(?<!hdf5)",
    "convert": "arm_neon|cpuid|immintrin",
    "codec": r"blosc|bzlib|libdeflate|lz4|lzf|szlib|zstd\w*",
    "source": "libdeflate",
    "libhdf5": "hdf5",
}


def folder_of(name):
    return name.partition("/")[0]


def included(name):
    found = re.findall(r'^\s*#\s*include\s+"(.+)"', FILES[name], re.M)
    return {"include/h5fast.h" if header == "h5fast.h" else header for header in found}


def outside_headers(name):
    return set(re.findall(r"^\s*#\s*include\s+<(.+)\.h>", FILES[name], re.M))


def closure(name, neighbours):
    reached, waiting = set(), [name]
    while waiting:
        found = neighbours(waiting.pop()) - reached
        reached |= found
        waiting += found
    return reached


def reached_from(name):
    return closure(name, included)


def test_the_table_has_every_folder_and_no_cycle():
    order = list(ALLOWED)
    assert set(order) == set(map(folder_of, FILES))
    for place, folder in enumerate(order):
        assert set(ALLOWED[folder].split()) <= set(order[:place])


def test_folders_include_only_what_the_table_allows():
    assert not [
        f"{name} includes {header}"
        for name in FILES
        for header in included(name)
        if folder_of(header) not in [folder_of(name), *ALLOWED[folder_of(name)].split()]
    ]


def test_no_header_includes_itself():
    assert not [name for name in FILES if name in reached_from(name)]


def test_system_calls_and_libraries_stay_in_their_folders():
    assert not [
        f"{name} includes <{header}.h>"
        for name in FILES
        for header in outside_headers(name)
        if not re.fullmatch(f"{C_LIBRARY}|{LIBRARIES.get(folder_of(name), '')}", header)
    ]
    # os/threads.h and <stdlib.h> declare these for everyone.
    calls = re.compile(r"\b(pthread_\w+|sched_yield|realpath|posix_memalign)\b")
    assert not [name for name in FILES if folder_of(name) != "os" and calls.search(FILES[name])]


def test_hdf5_h_is_seen_only_in_its_folder():
    assert not [
        f"{name} reaches {header}"
        for name in FILES
        if folder_of(name) != "libhdf5"
        for header in reached_from(name)
        if "hdf5" in outside_headers(header)
    ]


def test_only_its_own_folder_sees_the_lock_around_libhdf5():
    assert {folder_of(name) for name in FILES if "libhdf5/lock.h" in reached_from(name)} == {
        "libhdf5"
    }


def test_the_engine_knows_no_other_path_and_no_feature():
    engine = [name for name in FILES if folder_of(name) == "engine"]
    reached = {folder_of(header) for name in engine for header in reached_from(name)}
    assert not reached & {"libhdf5", "remote", "virtual", "format"}
    words = re.compile("libhdf5|virtual|remote", re.I)
    assert not [name for name in engine if words.search((CSRC / name).read_text())]


# Where the format is recursive: a virtual dataset's sources are datasets, and may be virtual; and a
# header's messages may lie in a heap or in another header, which are found through B-trees.
RECURSIVE = [{"catalog", "virtual"}, {"format"}]


def test_no_files_call_each_other_in_a_circle():
    sources = {name: text for name, text in FILES.items() if name.endswith(".c")}
    definition = re.compile(r"^(?!static)\w[\w *]*?\b(h5fast_\w+)(?:\([^;{]*\{| = )", re.M)
    home = {word: name for name, text in sources.items() for word in definition.findall(text)}
    uses = {
        name: {home[word] for word in re.findall(r"\bh5fast_\w+", text) if word in home} - {name}
        for name, text in sources.items()
    }
    assert "engine/plan.c" in uses["read/read.c"]
    reach = {name: closure(name, uses.__getitem__) for name in sources}
    circles = {frozenset(b for b in reach[a] if a in reach[b]) for a in sources if a in reach[a]}
    assert not [
        sorted(circle)
        for circle in circles
        if not any(set(map(folder_of, circle)) <= folders for folders in RECURSIVE)
    ]


def test_the_core_has_no_statement_expressions_and_forks_take_locks_in_one_place():
    assert not [name for name, text in FILES.items() if re.search(r"\(\{\s*\\?$", text, re.M)]
    assert [name for name, text in FILES.items() if "atfork" in text] == ["os/locks.c", "os/ring.c"]


def test_a_sources_private_fields_stay_with_its_kinds():
    # A virtual mapping's `source` is a selection, whose kind is open to all.
    fields = r"(kind(?! == H5FAST_SELECT_)|backend|descriptor|base)"
    private = re.compile(rf"source\w*(->|\.){fields}\b|source/kind\.h")
    kinds = {"remote/source.c", "read/raw_files.c"}
    users = {name for name in FILES if folder_of(name) != "source" and private.search(FILES[name])}
    assert users == kinds


def symbols(option, *libraries):
    listing = subprocess.check_output(["nm", "-D", option, *libraries], text=True)
    return set(re.findall(r"^[0-9a-f ]{16} [A-Za-z] (\w+)", listing, re.M))


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")
def test_the_library_exports_the_public_api_and_what_the_extensions_import():
    package = Path(h5fast.__file__).parent
    public = set(re.findall(r"\bH5FAST_API\b[^;#(]*?(h5fast_\w+)\(", FILES["include/h5fast.h"]))
    imported = symbols("--undefined-only", *package.glob("_native/*.so"))
    private = {name for name in imported if name.startswith("h5fast_")}
    exported = symbols("--defined-only", package / "lib/libh5fast.so.1")
    assert not exported - public - private, "nothing imports these: take them out of the bridge"
    assert not (public | private) - exported
