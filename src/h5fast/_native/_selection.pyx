"""From an index, as in ds[index], to the engine's axes."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.number cimport PyIndex_Check
from cpython.slice cimport PySlice_GetIndicesEx
from libc.string cimport memcpy

from ._arrays cimport unpack_shape
from ._nodes cimport Node, shape_of

import operator

import numpy as np

from .. import _errors

cnp.import_array()


@cython.final
cdef class MultiBlockSlice:
    """``count`` blocks of ``block`` items, ``stride`` apart. With no count, as many as fit."""

    cdef readonly object start, stride, count, block

    def __init__(self, start=0, stride=1, count=None, block=1):
        if start < 0:
            raise ValueError(f"a MultiBlockSlice cannot start at {start}")
        if stride < 1 or block < 1 or (count is not None and count < 1):
            raise ValueError("a MultiBlockSlice's stride, count and block must be 1 or more")
        if block > stride:
            raise ValueError(f"blocks of {block} would overlap at a stride of {stride}")
        self.start, self.stride, self.count, self.block = start, stride, count, block

    def indices(self, length):
        """``(start, stride, count, block)`` for an axis of this length."""
        count = self.count
        if count is None:
            count = max((length - self.start - self.block) // self.stride + 1, 1)
        if self.start + (count - 1) * self.stride + self.block > length:
            raise ValueError(f"{self!r} reaches beyond an axis of length {length}")
        return self.start, self.stride, count, self.block

    def __reduce__(self):
        return MultiBlockSlice, (self.start, self.stride, self.count, self.block)

    def __repr__(self):
        return (f"MultiBlockSlice(start={self.start}, stride={self.stride}, count={self.count}, "
                f"block={self.block})")


cdef inline void pick_range(Picks *picks, int64_t start, int64_t step, int64_t count,
                            int span) noexcept:
    cdef h5fast_axis *axis = &picks.axes[picks.axis_count]
    axis.start, axis.step, axis.count, axis.indices = start, step, count, NULL
    picks.shape[picks.ndim] = count
    picks.axis_count += 1
    picks.ndim += span


cdef int pick_integer(Picks *picks, number, int64_t length) except -1:
    cdef int overflow
    cdef int64_t index = PyLong_AsLongLongAndOverflow(number, &overflow)
    if overflow or index < -length or index >= length:
        raise out_of_range(number, picks.axis_count, length)
    pick_range(picks, index + length if index < 0 else index, 1, 1, 0)
    return 0


cdef out_of_range(index, int axis, int64_t length):
    return IndexError(f"index {index} is out of range for axis {axis}, whose length is {length}")


cdef cnp.ndarray pick_positions(Picks *picks, cnp.ndarray positions):
    """`positions` must be our own contiguous int64, in range, and kept alive by the caller."""
    cdef int first = picks.ndim
    pick_range(picks, 0, 1, cnp.PyArray_SIZE(positions), positions.ndim)
    memcpy(&picks.shape[first], cnp.PyArray_DIMS(positions), positions.ndim * sizeof(cnp.npy_intp))
    if cnp.PyArray_SIZE(positions):
        picks.axes[picks.axis_count - 1].indices = <int64_t *>positions.data
    return positions


cdef cnp.ndarray positions_in(cnp.ndarray array, int axis, int64_t length):
    kind = array.dtype.kind
    if kind == "b":
        if array.ndim != 1 or array.shape[0] != length:
            raise _errors.IndexTypeError(
                f"a mask of shape {(<object>array).shape} fits neither the whole dataset nor axis "
                f"{axis}, whose length is {length}")
        return np.flatnonzero(array)
    if kind not in "iu" and cnp.PyArray_SIZE(array):
        raise _errors.IndexTypeError(
            f"cannot index with {array.dtype} values; use integers, slices, ... or a mask")
    # A copy, which no other thread can change once it has been checked.
    cdef cnp.ndarray positions = array.astype(np.int64, order="C")
    cdef int64_t *items = <int64_t *>positions.data
    cdef int64_t least = -length if kind == "i" else 0
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(positions)):
        if items[i] < least or items[i] >= length:
            raise out_of_range(array.flat[i], axis, length)
        if items[i] < 0:
            items[i] += length
    return positions


cdef bint is_integer(item) except -1:
    # A tensor of one element has __index__ too, but `read` keeps its axis, as for any batch.
    return PyIndex_Check(item) and getattr(item, "ndim", 0) == 0 and not (
        cnp.PyArray_Check(item) and item.dtype.kind not in "iu")


cdef object as_integer_if_one(item):
    if PyLong_CheckExact(item) or cnp.PyArray_Check(item) or not PyIndex_Check(item):
        return item
    try:
        number = operator.index(item)
    except TypeError:  # a tensor of several elements
        return item
    # A mask of one element stays a mask, where h5py would take it for row 0 or 1.
    return item if getattr(item, "ndim", 0) and np.asarray(item).dtype.kind == "b" else number


cpdef h5py_index(key):
    if not isinstance(key, tuple):
        return as_integer_if_one(key)
    for item in key:
        if PyIndex_Check(item) and not PyLong_CheckExact(item):
            return tuple([as_integer_if_one(item) for item in key])
    return key


cdef bint masks_everything(array, int rank, const int64_t *shape) except -1:
    return array.dtype.kind == "b" and array.shape == tuple([shape[axis] for axis in range(rank)])


cdef list pick(Picks *picks, int rank, const int64_t *shape, key):
    """Returns the arrays that `picks` points into, or None."""
    picks.axis_count = picks.ndim = 0
    picks.flat = False
    cdef list arrays = None
    if rank and PyLong_CheckExact(key):
        pick_integer(picks, key, shape[0])
    elif key is not Ellipsis:
        arrays = pick_items(picks, rank, shape, tuple(key) if isinstance(key, tuple) else (key,))
    while picks.axis_count < rank and not picks.flat:
        pick_range(picks, 0, 1, shape[picks.axis_count], 1)
    return arrays


cdef list pick_items(Picks *picks, int rank, const int64_t *shape, tuple items):
    cdef Py_ssize_t named = len(items), start, stop, step, count
    cdef int64_t length
    cdef list arrays = None
    cdef bint has_array = False
    for item in items:
        if item is None:
            raise TypeError("cannot index with None; add the axis to the result instead")
        named -= item is Ellipsis
    if len(items) - named > 1:
        raise _errors.IndexValueError("an index may hold only one ...")
    if named > rank:
        raise _errors.IndexValueError(f"{named} indices are too many for {rank} axes")

    for item in items:
        if item is Ellipsis:
            for _ in range(rank - named):
                pick_range(picks, 0, 1, shape[picks.axis_count], 1)
            continue
        length = shape[picks.axis_count]
        if isinstance(item, slice):
            PySlice_GetIndicesEx(item, length, &start, &stop, &step, &count)
            pick_range(picks, start if count else 0, step, count, 1)
            continue
        if PyLong_CheckExact(item) or is_integer(item):
            pick_integer(picks, operator.index(item), length)
            continue
        if isinstance(item, MultiBlockSlice):
            start, step, count, block = item.indices(length)
            firsts = np.arange(count, dtype=np.int64) * step + start
            positions = np.add.outer(firsts, np.arange(block)).ravel()
        elif has_array:
            raise TypeError("an index may hold only one array or mask; index the result again")
        else:
            has_array = True
            array = np.asarray(item)
            if array.ndim == 0:
                _errors.refuse_h5py_object(item, _errors.IndexTypeError)
                raise _errors.IndexTypeError(
                    f"cannot index with {item!r}; use integers, slices, ... or a mask")
            if named == 1 and rank > 1 and masks_everything(array, rank, shape):
                picks.axis_count = picks.ndim = 0
                picks.flat = True
                return [pick_positions(picks, np.flatnonzero(array))]
            positions = positions_in(array, picks.axis_count, length)
        arrays = (arrays or []) + [pick_positions(picks, positions)]
    return arrays


cpdef tuple split_fields(key):
    parts = key if isinstance(key, tuple) else (key,)
    names = [part for part in parts if isinstance(part, str)]
    if not names:
        return key, None
    rest = tuple([part for part in parts if not isinstance(part, str)])
    return rest, names[0] if len(names) == 1 else names


@cython.final
cdef class Selection:
    def __init__(self, shape, key, where=""):
        cdef cnp.npy_intp lengths[MOST_DIMENSIONS]
        self.rank = unpack_shape(shape, lengths)
        if self.rank > H5FAST_MAX_NDIM:
            raise ValueError(f"a dataset cannot have {self.rank} axes")
        if isinstance(where, Node) and (
                (<Node>where).pointer.type.type_class == H5FAST_CLASS_COMPOUND):
            key, self.fields = split_fields(key)
        try:
            self.arrays = pick(&self.picks, self.rank, <int64_t *>lengths, key)
        except (IndexError, TypeError, ValueError) as error:
            if isinstance(where, Node):
                where = where.where
            if where and len(error.args) == 1:
                error.args = (f"{where}: {error}",)
            raise
        self.shape = tuple([self.picks.shape[axis] for axis in range(self.picks.ndim)])

    def part(self, box):
        axes = [axis[run.start:run.stop] for axis, run in zip(self.axes, box, strict=True)]
        part = Selection.of_axes(self.rank, axes, self.picks.flat)
        part.fields = self.fields
        return part

    @staticmethod
    def of_axes(int rank, axes, bint flat=False):
        cdef Selection made = Selection.__new__(Selection)
        if rank > H5FAST_MAX_NDIM or len(axes) != (1 if flat else rank):
            raise ValueError(f"{len(axes)} axes cannot select from {rank}")
        made.rank, made.picks.flat, made.arrays = rank, flat, []
        for axis in axes:
            if isinstance(axis, range):
                pick_range(&made.picks, axis.start if axis else 0, axis.step, len(axis), 1)
            else:
                made.arrays.append(pick_positions(&made.picks, np.array(axis, np.int64).ravel()))
        made.shape = shape_of(made.picks.ndim, <int64_t *>made.picks.shape)
        return made

    @property
    def flat(self):
        return self.picks.flat

    @property
    def axes(self):
        arrays = iter([array for array in self.arrays or () if array.size])
        return tuple([
            next(arrays).reshape(-1) if axis.indices
            else np.empty(0, np.int64) if self.picks.flat
            else range(axis.start, axis.start + <object>axis.count * axis.step, axis.step)
            for axis in self.picks.axes[:self.picks.axis_count]
        ])
