"""Any sequence of opens, reads, writes and closes has the same outcomes with the patch."""

import contextlib
import copy
import fcntl
import io
import os
import re
import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5fast import compat
from support.oracle import describe, filled, visited

OPENS = [
    "h5py.File('a.h5')",
    "h5py.File('a.h5', 'r')",
    "h5py.File(os.path.abspath('a.h5').encode(), rdcc_nbytes=1 << 22)",
    "h5py.File('a.h5', 'r', swmr=True, libver='latest')",
    "h5py.File('a.h5', locking=False)",
    "h5py.File('a.h5', 'r+')",
    "h5py.File('a.h5', 'r+', locking=False)",
    "h5py.File('a.h5', 'w')",
    "h5py.File(h5py.h5f.open(b'a.h5'))",
    "h5py.File('b.h5', 'a')",
    "h5py.File('missing.h5')",
    "h5py.File(io.BytesIO(Path('other.h5').read_bytes()))",
    "Subclass('a.h5')",
]
NAMES = """
    x; gzip; g; g/y; /g/; g//y; ./x; soft; soft_group/y; broken; loop; loop/x; x/y; no; no/such
    far; far/x; no/; g/no; text; table; scalar; empty; none; type; virtual; é; /; /x
"""
LOOKUPS = [
    "o[n]",
    "o[n]",
    "o.get(n)",
    "o[n.encode()]",
    "o.file",
    "o.parent",
    "o.attrs",
    "o[o[n].ref]",
]
USES = """
    o[()]; o[...]; o[1:]; o[0]; o[9]; o[3:3]; o[[0, 2]]; o["b"]; o["b", "a", 1]; o.fields("a")[:]
    o.astype("f8")[:]; o.asstr()[()]; np.asarray(o); filled(o, np.ones(o.shape, o.dtype))
    o.shape; o.dtype; o.size; o.ndim; o.nbytes; o.chunks; o.maxshape; o.compression; o.shuffle
    o.compression_opts; o.fillvalue; o.is_virtual; o.external; o.name; o.filename; o.mode
    o.file.filename; o.swmr_mode; o.libver; repr(o); bool(o); len(o); list(o); n in o
    list(o.items()); list(reversed(o)); visited(o.visititems); visited(o.visit); o.visit(str)
    o.get(n, 5); o.get(n, getclass=True); o.get(n, getlink=True); o.get(n, None, True, True)
    dict(o.attrs); o.attrs["k"]; o.attrs.get("no", 1); o.attrs["no"]; "k" in o.attrs; o.get("k")
    n.encode() in o; o.attrs[b"k"]
    len(o.attrs); o.id.valid; o == p; len({o, p}); copy.copy(o); o.refresh(); o.flush()
    o.__setitem__(0, 7); o.__setitem__("new", 1); o.attrs.create("k", 2); o.__delitem__("x")
"""
EVENTS = """
    o.close(); o.close(); o.file.close(); o.__exit__(); o.id.close(); objects.remove(o); undo()
    os.rename("a.h5", "b.h5"); os.replace(shutil.copy("other.h5", "new.h5"), "a.h5")
    is_locked("a.h5"); is_locked("a.h5"); want_files(); want_objects(o, n)
"""


def one_of(text):
    return st.sampled_from([each.strip() for each in re.split("[;\n]", text.strip())])


numbers, names = st.integers(0, 3), one_of(NAMES)
makers = st.sampled_from(OPENS) | st.sampled_from(LOOKUPS)
calls = st.one_of(makers, st.sampled_from(LOOKUPS), *[one_of(USES)] * 3, one_of(EVENTS))
steps = st.lists(st.tuples(calls, numbers, numbers, names), min_size=10, max_size=40)


class Subclass(h5py.File):
    def __init__(self, name):
        super().__init__(name, "r")


def want_files():
    """After this, libhdf5 opens the next files first."""
    return all(h5py.File("other.h5").id for _ in range(3))


def want_objects(group, name):
    """And after this, the next objects in the group's file."""
    return all(group[name].id for _ in range(3))


def is_locked(path):
    with open(path, "rb") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.fixture(scope="module", params=[None, "latest"])
def originals(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    with h5py.File(folder / "other.h5", "w") as file:
        file["x"] = [4, 5, 6]
    order = request.param is not None
    with h5py.File(folder / "a.h5", "w", libver=request.param, track_order=order) as file:
        file["x"], file["g/y"], file["é"] = np.arange(4), np.eye(3, dtype=">f4"), [True, False]
        file.create_dataset("gzip", data=np.eye(4), compression="gzip", maxshape=(None, 4))
        file["text"], file["table"] = ["a", "é", ""], np.ones(3, [("a", "i1"), ("b", "f4")])
        file["scalar"], file["empty"], file["none"] = 1.5, h5py.Empty("f4"), np.ones((0, 2))
        file["soft"], file["soft_group"] = h5py.SoftLink("/x"), h5py.SoftLink("g")
        file["broken"], file["loop"] = h5py.SoftLink("/no"), h5py.SoftLink("/loop")
        file["far"], file["type"] = h5py.ExternalLink("other.h5", "/"), np.dtype("i2")
        layout = h5py.VirtualLayout((3,), "i8")
        layout[:] = h5py.VirtualSource("other.h5", "x", (3,))
        file.create_virtual_dataset("virtual", layout)
        for owner in file, file["x"], file["g"]:
            owner.attrs.update(k=1, words=["a", "b"], fixed=np.bytes_("a"), flag=True)
    return folder


def outcomes(originals, folder, steps, patch):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(originals, folder)
    seen, objects = [], []
    with contextlib.chdir(folder), patch() as undo, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call, first, second, name in steps:
            scope = {"objects": objects, "n": name, "undo": undo, "copy": copy, "os": os}
            scope |= {"io": io, "Path": Path, "filled": filled, "visited": visited}
            if objects:
                scope |= {"o": objects[~first % len(objects)], "p": objects[~second % len(objects)]}
            try:
                result = eval(call, globals(), scope)
                if call in OPENS + LOOKUPS and result is not None:
                    objects.append(result)
                    result = type(result)
                if isinstance(result, str):
                    result = re.sub(r" at \w+", "", result)  # an address
                seen.append((call, describe(result, None)))
            except Exception as error:
                seen.append((call, type(error)))
            result = scope = None
        seen += [(warning.category, warning.filename) for warning in caught]
        objects.clear()
    return seen


@given(st.sampled_from(["0", "want_files()"]), st.sampled_from(OPENS[:5]), steps)
def test_any_sequence(originals, before, first, steps):
    steps, folder = [(before, 0, 0, ""), (first, 0, 0, ""), *steps], originals.with_name("run")
    expected = outcomes(originals, folder, steps, lambda: contextlib.nullcontext(lambda: None))
    assert outcomes(originals, folder, steps, compat.patch) == expected
