"""Files that have been edited read as they do in h5py.

Edits leave what a fresh file never has: holes in heaps, moved links, chunks beyond a shrunken edge,
and objects of several format versions. All the files are read in one process, so that whatever
h5fast remembers of one meets the next.
"""

import h5py
import numpy as np
import pytest

from format import structures
from support.oracle import Pair

NUMBERS = ["u1", "<i2", ">i4", "<u8", "<f2", ">f4", "<f8", "<c8", "?"]
FILTERS = [{}, {"compression": 1}, {"compression": "lzf", "shuffle": True}]
LIBVERS = ["earliest", "v108", "v110"]  # what every supported libhdf5 can read
OPENINGS, EDITS_PER_OPENING = 3, 25

OF_ANY_OBJECT = "type(o), list(o.attrs), dict(o.attrs)"
OF_A_GROUP = "len(o), [(name, o.get(name, getlink=True)) for name in o]"
OF_A_DATASET = "o.dtype, o.maxshape, o.chunks, o.id.get_storage_size(), o[()], o[1::3], o[..., -2:]"


class Editor:
    """Each method in EDITS makes one random change to the open file."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.names_used = 0

    def one_of(self, choices):
        return choices[self.random.integers(len(choices))]

    def new_name(self):
        self.names_used += 1
        return self.one_of(["k", "Ω", "a ", "long" * 20]) + str(self.names_used)

    def new_dtype(self):
        fields = [(name, self.one_of(NUMBERS), self.one_of([(), (2,)])) for name in "pq"]
        record = np.dtype(fields, align=self.one_of([False, True]))
        return np.dtype(self.one_of([self.one_of(NUMBERS), record, "S3", h5py.string_dtype()]))

    def new_values(self, shape, dtype):
        numbers = self.random.integers(100, size=shape)
        return (numbers.astype("S") if dtype.hasobject else numbers).astype(dtype)

    def some(self, f, cls=h5py.HLObject):
        objects = [f["/"]]
        f.visititems(lambda _, item: objects.append(item))
        return self.one_of([item for item in objects if isinstance(item, cls)])

    def add_group(self, f):
        self.some(f, h5py.Group).create_group(self.new_name(), self.one_of([False, True]))

    def add_dataset(self, f):
        shape = tuple(self.random.integers(1, 12, self.one_of([1, 2])))
        options = {"track_order": self.one_of([False, True])}
        if self.one_of([False, True, True]):
            options["chunks"] = tuple(self.random.integers(1, 5, len(shape)))
            options["maxshape"] = tuple(self.one_of([None, 20]) for _ in shape)
            options |= self.one_of(FILTERS)
        values = self.new_values(shape, self.new_dtype())
        return self.some(f, h5py.Group).create_dataset(self.new_name(), data=values, **options)

    def resize_and_write(self, f):
        dataset = self.some(f, h5py.Dataset)
        if dataset.chunks:
            dataset.resize(self.random.integers(1, 20, dataset.ndim))
        rows = slice(self.random.integers(len(dataset)), None, self.one_of([1, 5]))
        dataset[rows] = self.new_values(dataset[rows].shape, dataset.dtype)

    def add_links(self, f):
        group, target = self.some(f, h5py.Group), self.some(f, h5py.Dataset)
        for _ in range(self.one_of([1, 12])):
            group[self.new_name()] = self.one_of([target, h5py.SoftLink(target.name)])

    def move_or_remove_links(self, f):
        group = self.some(f, h5py.Group)
        for name in list(group)[:: self.one_of([2, 5])]:
            if name == "first" or isinstance(group.get(name), h5py.Group):
                continue
            if self.one_of([False, True]):
                group.move(name, f"{self.some(f, h5py.Group).name}/{self.new_name()}")
            else:
                del group[name]

    def copy_dataset(self, f):
        f.copy(
            self.some(f, h5py.Dataset),
            self.some(f, h5py.Group),
            self.new_name(),
            without_attrs=True,
        )

    def change_attributes(self, f):
        attrs = self.some(f).attrs
        for name in list(attrs)[:: self.one_of([1, 3])]:
            del attrs[name]
        for _ in range(self.one_of([1, 3, 11])):
            attrs[self.new_name()] = self.new_values(self.one_of([1, 30]), self.new_dtype())

    EDITS = (
        add_group,
        add_dataset,
        add_dataset,
        resize_and_write,
        resize_and_write,
        add_links,
        move_or_remove_links,
        copy_dataset,
        change_attributes,
    )

    def write(self, path):
        sizes, libver = self.one_of([(8, 8), (4, 8)]), self.one_of(LIBVERS)
        with structures.create(path, libver, sizes=sizes, narrow_trees=True) as f:
            f["first"] = [0]
        for _ in range(OPENINGS):
            with h5py.File(path, "r+", libver=(self.one_of(LIBVERS), "v110")) as f:
                for _ in range(EDITS_PER_OPENING):
                    self.one_of(self.EDITS)(self, f)


@pytest.fixture(scope="module", params=range(12))
def edited(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "a.h5"
    Editor(request.param).write(path)
    return path


def test_an_edited_file(edited, accelerate):
    with Pair(edited, accelerate=accelerate) as pair:
        pair.agree("visited(f.visit)")
        names = ["/"]
        pair.theirs.visit(names.append)
        assert len(names) > 10
        for name in names:
            pair.run(f"o = f[{name!r}]")
            pair.agree(OF_ANY_OBJECT)
            pair.agree(OF_A_GROUP if isinstance(pair.theirs[name], h5py.Group) else OF_A_DATASET)
