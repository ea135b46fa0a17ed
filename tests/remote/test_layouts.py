"""Other systems' layouts read the same by URL as by path."""

import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

from h5fast.layouts import caffe, keras, lbann, one
from support.layouts import same, write

ROWS = np.arange(24, dtype="f4").reshape(6, 4)


@pytest.fixture
def both(site):
    """Holds a function of a source to the same result from a URL that needs a header."""
    site.inject("demand", header="X-Token", value="a")

    def compare(read, name):
        found = read(site.url(name) + "?signature", storage_options={"X-Token": "a"})
        same(found, read(site.folder / name))
        assert len(found)

    return compare


def test_keras(site, both):
    write(site.folder / "m.weights.h5", {"layers/dense/vars/0": ROWS})
    both(keras.read_weights, "m.weights.h5")


def test_caffe(site, both):
    for number in range(2):
        write(site.folder / f"{number}.h5", {"data": ROWS + number}, compression="gzip")
    (site.folder / "list.txt").write_text("0.h5\n1.h5\n")

    def batches(source, **options):
        with caffe.Batches(source, ["data"], 5, shuffle=True, **options) as endless:
            return [next(endless)["data"].copy() for _ in range(4)]

    both(batches, "list.txt")
    both(lambda source, **options: batches([source], **options), "0.h5")
    write(site.folder / "net.h5", {"data/conv/0": ROWS})
    both(caffe.read_weights, "net.h5")


def test_lbann(site, both):
    write(site.folder / "0.h5", {"full": ROWS.reshape(1, 2, 3, 4)})
    both(lambda source, **options: lbann.Samples(source, data="full", **options)[0].data, "0.h5")
    with pytest.raises(ValueError, match="list of URLs"):
        lbann.Samples(site.base + "/*.h5", data="full")


def test_only_multiprocessing_pickles_a_layouts_credentials(site):
    write(site.folder / "0.h5", {"full": ROWS.reshape(1, 2, 3, 4)})
    site.inject("demand", header="X-Token", value="hunter2")
    url, options = site.url("0.h5") + "?sig=hunter2", {"X-Token": "hunter2"}
    samples = lbann.Samples([url], data="full", storage_options=options)
    same(pickle.loads(ForkingPickler.dumps(samples))[0].data, samples[0].data)
    pickled = pickle.dumps(samples)
    assert b"hunter2" not in pickled
    with pytest.raises(PermissionError, match="pickle_credentials=True"):
        pickle.loads(pickled)[0]


def test_one(site, both):
    write(site.folder / "f.h5", {f"value/{record}/0": ROWS + record for record in range(3)})
    both(lambda source, **options: list(one.Records(source, **options)), "f.h5")
