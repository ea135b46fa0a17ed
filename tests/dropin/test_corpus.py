"""Every listing, attribute and dataset of other people's files, against h5py."""

import contextlib
import io
import zipfile

import h5py
import numpy as np
import pytest

import h5fast
from h5fast._native._calls import configuration
from support.corpus import corpus_files
from support.oracle import describe, visited

pytest.importorskip("hdf5plugin")

PROPERTIES = """
    size ndim nbytes maxshape chunks compression compression_opts shuffle fletcher32
    scaleoffset filter_ids fillvalue external is_virtual is_scale
"""
MOST_IN_DETAIL = 100  # of a file's datasets; beyond that, only shape, type, values and attributes
OLD_LIBHDF5 = configuration()["hdf5"] < (2,)


def open_with_h5py(path):
    if path.suffix == ".keras":
        with zipfile.ZipFile(path) as archive:
            return h5py.File(io.BytesIO(archive.read("model.weights.h5")))
    return h5py.File(path)


def as_stored(value):
    """h5py forgets to swap the bytes of big-endian sequences."""
    base = h5py.check_vlen_dtype(value.dtype) if isinstance(value, np.ndarray) else None
    if isinstance(base, np.dtype) and base.kind in "iuf" and not base.isnative:
        for sequence in value.flat:
            sequence.byteswap(inplace=True)
    return value


class Comparison:
    def __init__(self, theirs, ours):
        self.theirs, self.ours = theirs, ours
        self.compared = self.datasets = 0

    def check(self, objects, question, label, paths=1):
        """Whether every library answered. Where h5py cannot, there is nothing to compare."""
        try:
            expected = describe(as_stored(question(objects[0])), self.theirs)
        except (KeyError, OSError, RuntimeError, TypeError, ValueError):
            with contextlib.suppress(h5fast.Error, IndexError, ValueError):
                question(objects[1])  # which must still not crash
            return False
        for file, obj in zip(self.ours[:paths], objects[1:], strict=False):
            try:
                answer = question(obj)
            except h5fast.UnsupportedError as error:
                if OLD_LIBHDF5 and "newer than libhdf5" in str(error):
                    return False
                raise
            assert describe(answer, file) == expected, f"{objects[0].name}: {label}"
            self.compared += 1
        return True

    def walk(self):
        roots = [self.theirs, *self.ours]
        self.check(roots, lambda f: f.userblock_size, "userblock_size")
        self.check(roots, lambda f: visited(f.visititems), "visititems")
        self.check(roots, lambda f: visited(f.visititems_links), "visititems_links")
        pending, seen = [roots], {self.theirs}
        while pending:
            objects = pending.pop()
            self.attributes(objects)
            if isinstance(objects[0], h5py.Dataset):
                self.dataset(objects)
            elif isinstance(objects[0], h5py.Datatype):
                self.check(objects, lambda named: named.dtype, "dtype")
            else:
                for members in self.members(objects):
                    if members[0] not in seen:
                        seen.add(members[0])
                        pending.append(members)

    def members(self, groups):
        self.check(groups, lambda group: (len(group), list(group)), "listing")
        for position, name in enumerate(groups[0]):
            if position < MOST_IN_DETAIL:
                self.check(groups, lambda g, n=name: (n in g, g.get(n, getlink=True)), name)
            if self.check(groups, lambda g, n=name: g.get(n), name) and groups[0].get(name):
                yield [group[name] for group in groups]

    def attributes(self, objects):
        self.check(objects, lambda obj: (len(obj.attrs), list(obj.attrs)), "attribute names")
        for name in objects[0].attrs:
            self.check(objects, lambda obj, n=name: obj.attrs[n], f"attribute {name}")

    def dataset(self, datasets):
        self.check(datasets, lambda d: (d.shape, d.dtype), "shape and dtype")
        self.check(datasets, lambda d: d[()], "values", paths=2)
        self.datasets += 1
        if self.datasets > MOST_IN_DETAIL:
            return
        for name in PROPERTIES.split():
            self.check(datasets, lambda d, n=name: getattr(d, n), name)
        self.check(datasets, lambda d: d[1::2, ...], "odd rows", paths=2)
        self.check(datasets, lambda d: [(axis.label, axis.items()) for axis in d.dims], "dims")


@pytest.mark.parametrize("name", corpus_files())
def test_agrees_with_h5py(corpus, name):
    path = corpus / name
    with (
        open_with_h5py(path) as theirs,
        h5fast.File(path) as fast,
        h5fast.File(path, accelerate=False) as general,
    ):
        comparison = Comparison(theirs, [fast, general])
        comparison.walk()
    assert comparison.compared
