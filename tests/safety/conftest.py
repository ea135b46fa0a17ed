import ctypes
import os
import shutil
import subprocess

import pytest


@pytest.fixture
def watch_opens():
    """watch_opens(path) gives a function that says whether anything has opened the file since."""
    libc = ctypes.CDLL(None, use_errno=True)
    in_open = 0x20
    descriptors = []

    def watch(path):
        descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if descriptor < 0:
            pytest.skip("inotify is not available")
        descriptors.append(descriptor)
        assert libc.inotify_add_watch(descriptor, os.fsencode(path), in_open) >= 0

        def was_opened():
            try:
                return bool(os.read(descriptor, 4096))
            except BlockingIOError:
                return False

        return was_opened

    yield watch
    for descriptor in descriptors:
        os.close(descriptor)


@pytest.fixture
def preload(tmp_path):
    """preload(c_source) builds a library for LD_PRELOAD, to stand in for an odd system."""

    def build(source):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        library = tmp_path / "preload.so"
        command = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", library, "-ldl"]
        subprocess.run(command, input=source, text=True, check=True)
        return str(library)

    return build
