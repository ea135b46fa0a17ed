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
    "libhdf5": "base os codec source model format",
    "catalog": "base os codec source model format libhdf5",
    "engine": "base os convert codec source model catalog",
    "api": "include base os convert codec source model catalog engine",
    "bridge": "os convert codec source model format libhdf5 catalog engine",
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


def reached_from(name):
    reached, waiting = set(), [name]
    while waiting:
        found = included(waiting.pop()) - reached
        reached |= found
        waiting += found
    return reached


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


def test_only_the_catalog_borrows_the_lock():
    """The parser, the engine and the API cannot even see it."""
    users = {folder_of(name) for name in FILES if "libhdf5/lock.h" in reached_from(name)}
    assert "libhdf5" in users
    assert users <= {"libhdf5", "catalog"}


def test_a_sources_private_fields_stay_in_its_folder():
    # A virtual mapping's `source` is a selection, whose kind is open to all.
    fields = r"(kind(?! == H5FAST_SELECT_)|backend|descriptor|base)"
    private = re.compile(rf"source\w*(->|\.){fields}\b|source/kind\.h")
    assert not [
        name for name in FILES if folder_of(name) != "source" and private.search(FILES[name])
    ]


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
    assert not exported - public - private, "nothing imports these: remove their H5FAST_PRIVATE"
    assert not (public | private) - exported
