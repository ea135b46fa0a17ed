"""Groups with more links than are listed, or sorted, between two looks for Ctrl-C."""

import _thread
from operator import methodcaller

import h5py
import pytest

import h5fast
from h5fast._native._walks import walk

NAMES = [str(number * 7919 % 40_009) for number in range(40_000)]
FORMATS = {"old": {}, "dense": {"libver": "latest"}, "ordered": {"track_order": True}}


@pytest.fixture(scope="module", params=FORMATS)
def file(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("links") / "x.h5"
    with h5py.File(path, "w", **FORMATS[request.param]) as written:
        link = written.id.links.create_soft
        for name in NAMES:
            link(name.encode(), b"/")
    with h5fast.File(path) as opened:
        yield opened


def test_names_come_in_order(file, request):
    is_ordered = request.node.callspec.params["file"] == "ordered"
    assert list(file) == (NAMES if is_ordered else sorted(NAMES))


def test_ctrl_c_stops_a_listing(file):
    for listing in file.__iter__, walk(file._node).__next__, iter(file.values()).__next__:
        # No bytecode runs between the two calls, so only the listing can notice the signal.
        results = []
        with pytest.raises(KeyboardInterrupt):
            results.extend(map(methodcaller("__call__"), [_thread.interrupt_main, listing]))
        assert len(results) == 1
    assert len(list(file)) == len(NAMES)
