"""What only an Arm machine shows, real or emulated."""

import mmap
import os
import platform
import struct
import sys
from pathlib import Path

import pytest

import h5fast
from h5fast._native._calls import configuration

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "aarch64"), reason="for Linux aarch64"
)

LARGEST_PAGE = 65536


def loaded_segments(library):
    """Yield the offset, address and alignment of each."""
    elf = library.read_bytes()
    table, size, count = struct.unpack_from("<Q14xHH", elf, 32)
    for at in range(table, table + size * count, size):
        kind, *segment = struct.unpack_from("<I4xQQ24xQ", elf, at)
        if kind == 1:
            yield segment


def test_uses_neon():
    assert configuration()["instruction_set"] == "neon"


@pytest.mark.skipif("QEMU_PAGESIZE" not in os.environ, reason="for emulation")
def test_the_emulator_has_the_pages_that_it_was_asked_for():
    assert int(os.environ["QEMU_PAGESIZE"]) == mmap.PAGESIZE


def test_every_library_loads_with_the_largest_pages():
    paths = Path(h5fast.__file__).parents[1].glob("h5fast*/**/*.so*")
    libraries = [path for path in paths if path.name != "libh5fast.so"]  # a linker script
    segments = [(path.name, *each) for path in libraries for each in loaded_segments(path)]
    assert len(segments) >= 2 * len(libraries) > 2
    for name, offset, address, alignment in segments:
        assert (address - offset) % LARGEST_PAGE == 0 == alignment % LARGEST_PAGE, name
