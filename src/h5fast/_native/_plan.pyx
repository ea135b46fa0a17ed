"""Requests to the engine: their targets, their conversions, and running them."""

cimport cython
cimport numpy as cnp
from cpython.bytearray cimport PyByteArray_Resize
from cpython.object cimport PyObject
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from posix cimport mman

from ._hdf5 cimport transfer
from ._arrays cimport ALIGNMENT, Pages, array_on, new_array, number_type_of
from ._calls cimport check, is_sent_signals, poll_python, require_room
from ._nodes cimport Node
from ._selection cimport Picks, Selection, lay_out_densely, pick

import os

from .. import _errors

cnp.import_array()

cdef tuple STEP_KINDS = ("copy", "number", "array", "end at NUL", "strip spaces")


@cython.final
cdef class ItemMap:
    def __cinit__(self, size_t stored_size, size_t size, tuple steps not None, bint covers):
        self.steps, self.covers = steps, covers
        self.items.from_size, self.items.to_size = stored_size, size
        self.items.step_count = len(steps)
        self.items.steps = <h5fast_item_step *>zeroed(len(steps), sizeof(h5fast_item_step))
        cdef h5fast_item_step *step = self.items.steps
        cdef h5fast_conversion *number
        for kind, step.from_offset, step.to_offset, step.size, detail in steps:
            step.kind = <h5fast_item_step_kind>STEP_KINDS.index(kind)
            if step.kind == H5FAST_STEP_NUMBER:
                number = &step.number.conversion
                stored, target, number.saturate = detail
                number.source, number.from_swapped = stored.number_type, stored.swapped
                number.target, number.to_swapped = number_type_of(target), not target.isnative
                self.number = number[0]
            elif step.kind == H5FAST_STEP_ARRAY:
                step.element = &(<ItemMap?>detail).items
                self.number = (<ItemMap>detail).number
            step += 1
        self.complete()

    def __dealloc__(self):
        free(self.items.steps)

    @property
    def size(self):
        return self.items.to_size

    cdef int complete(self) except -1:
        if not h5fast_item_map_complete(&self.items):
            raise ValueError(f"these steps do not fit their items: {self.steps}")
        return 0

    cdef ItemMap put_in(self, h5fast_conversion *conversion, size_t size):
        """Makes a conversion follow this map, with its scaling. Returns the map to keep alive."""
        cdef ItemMap used = self
        cdef h5fast_conversion *number
        if size != self.items.to_size:
            raise ValueError(f"the target's items must have {self.items.to_size} bytes")
        if conversion.has_scale or conversion.has_bias:
            if len(self.steps) != 1 or self.items.steps.kind != H5FAST_STEP_NUMBER:
                raise ValueError("only a map of one number can be scaled")
            used = ItemMap(self.items.from_size, size, self.steps, self.covers)
            number = &used.items.steps.number.conversion
            number.has_scale, number.scale = conversion.has_scale, conversion.scale
            number.has_bias, number.bias = conversion.has_bias, conversion.bias
            number.axis_scaling = conversion.axis_scaling
            used.complete()
        conversion[0] = used.number
        conversion.items = &used.items
        return used


cdef int run_requests(const h5fast_request *requests, size_t count, int threads,
                      int64_t allocated, progress) except -1:
    cdef h5fast_call call
    cdef h5fast_error error
    memset(&call, 0, sizeof(call))
    call.threads, call.allocated = threads, allocated
    call.context = <PyObject *>progress
    call.transfer = transfer
    if progress is not None or is_sent_signals():
        call.poll = poll_python
    with nogil:
        status = h5fast_read_requests(requests, count, &call, &error)
    return check(status, &error) if status else 0


cdef h5fast_request request_for(h5fast_object *dataset, void *destination) noexcept:
    """A request that converts nothing, and has no axes yet."""
    cdef h5fast_request request
    memset(&request, 0, sizeof(request))
    request.dataset, request.destination = dataset, destination
    request.conversion.source = request.conversion.target = dataset.type.dtype
    request.conversion.from_swapped = request.conversion.to_swapped = dataset.type.swapped
    return request


cdef void *zeroed(size_t count, size_t item_size) except NULL:
    cdef void *block = calloc(max(count, 1), item_size)
    if block == NULL:
        raise MemoryError
    return block


cdef const double *factors_in(cnp.ndarray vector, int64_t length) except? NULL:
    if vector is None:
        return NULL
    if (vector.descr.type_num != cnp.NPY_DOUBLE or not cnp.PyArray_ISCARRAY_RO(vector)
            or cnp.PyArray_SIZE(vector) != length):
        raise ValueError(f"a scale or bias must be a float, or {length} contiguous float64s")
    return <const double *>vector.data


@cython.final
@cython.internal
cdef class AxisScaling:
    """Vectors of scales and biases, laid along an axis of the array that the engine writes."""

    cdef h5fast_axis_scaling scaling
    cdef tuple vectors  # which `scaling` points into

    def __cinit__(self, cnp.ndarray scale, cnp.ndarray bias, int axis, cnp.ndarray target):
        if not -target.ndim <= axis < 0:
            raise ValueError(f"the target has no axis {axis}")
        axis += target.ndim
        self.vectors = (scale, bias)
        h5fast_axis_scaling_init(
            &self.scaling, factors_in(scale, target.shape[axis]),
            factors_in(bias, target.shape[axis]), target.data, target.ndim,
            <const int64_t *>cnp.PyArray_DIMS(target), <const int64_t *>target.strides, axis)


cdef int put(bytearray store, size_t at, const void *more, size_t size) except -1:
    if at + size > <size_t>len(store):
        PyByteArray_Resize(store, 2 * at + size)
    memcpy(<char *>store + at, more, size)
    return 0


@cython.final
cdef class Plan:
    cdef bytearray requests, axes  # of h5fast_request, and of all their h5fast_axis
    cdef size_t count, axis_count
    cdef list held  # what the requests point into
    cdef list detours  # (out, temporary)
    cdef readonly int64_t nbytes

    def __cinit__(self):
        self.requests, self.axes = bytearray(), bytearray()
        self.held, self.detours = [], []

    cdef cnp.ndarray aim(self, Picks *picks, cnp.ndarray out, Node node):
        """Sets the strides, and returns the array that they belong to."""
        cdef int axis
        cdef int64_t size = 1
        for axis in range(picks.axis_count):
            size = h5fast_size_multiply(size, picks.axes[axis].count)
        if size != cnp.PyArray_SIZE(out) or not cnp.PyArray_ISWRITEABLE(out):
            raise ValueError(f"{node.where}: the target must be writable, with {size} elements")
        if cnp.PyArray_IS_C_CONTIGUOUS(out):
            lay_out_densely(picks.axes, picks.axis_count, cnp.PyArray_ITEMSIZE(out))
            return out
        cdef cnp.ndarray target = cnp.PyArray_Reshape(
            out, [picks.axes[axis].count for axis in range(picks.axis_count)])
        if target.data != out.data:
            # No strides give `out` this shape, so NumPy has made a copy for us to fill.
            require_room(node.pointer, cnp.PyArray_NBYTES(out))
            self.detours.append((out, target))
        for axis in range(picks.axis_count):
            picks.axes[axis].stride = target.strides[axis]
        return target

    def add(self, Node node not None, Selection selection, cnp.ndarray out not None,
            cnp.dtype stored=None, bint saturate=False, scale=None, bias=None,
            int scale_axis=0, ItemMap items=None, bint is_fresh=False):
        cdef h5fast_object *dataset = node.pointer
        cdef Picks whole
        cdef Picks *picks = &whole
        if dataset.rank < 0:
            raise _errors.ShapeError(f"{node.where}: it has no shape and no data")
        if selection is None:
            pick(picks, dataset.rank, dataset.shape, Ellipsis)
        elif selection.rank == dataset.rank:
            picks = &selection.picks
        else:
            raise ValueError(f"{node.where}: the selection is of another shape")
        cdef cnp.ndarray target = self.aim(picks, out, node)

        cdef h5fast_request request = request_for(dataset, target.data)
        request.flat, request.is_fresh = picks.flat, is_fresh
        cdef h5fast_conversion *conversion = &request.conversion
        if stored is not None:
            conversion.source = number_type_of(stored) or conversion.source
        if out.descr.type_num == cnp.NPY_VOID and <size_t>out.descr.itemsize == dataset.type.size:
            conversion.target = conversion.source  # the stored bytes
        else:
            conversion.target = number_type_of(out.descr)
            conversion.to_swapped = cnp.PyArray_ISBYTESWAPPED(out)
        conversion.saturate = saturate
        conversion.has_scale, conversion.has_bias = scale is not None, bias is not None
        if isinstance(scale, float):
            conversion.scale, scale = scale, None
        if isinstance(bias, float):
            conversion.bias, bias = bias, None
        cdef AxisScaling scaling
        if scale is not None or bias is not None:
            scaling = AxisScaling(scale, bias, scale_axis,
                                  out if target.data == out.data else target.reshape(
                                      (<object>out).shape))
            conversion.axis_scaling = &scaling.scaling
            self.held.append(scaling)
        if items is not None:
            self.held.append(items.put_in(conversion, out.descr.itemsize))
        if selection is not None:
            self.held.append(selection.arrays)
        self.append(&request, picks, node, target)

    def add_copies(self, list nodes not None, list arrays not None):
        cdef list others = []
        cdef Picks whole
        cdef h5fast_request request
        cdef Py_ssize_t i
        for i in range(min(len(nodes), len(arrays))):
            node, out = <Node?>nodes[i], <cnp.ndarray?>arrays[i]
            stored = &node.pointer.type
            if (out.descr is not node.number_dtype or stored.swapped or node.pointer.rank < 0
                    or stored.type_class == H5FAST_CLASS_BOOL):
                others.append(i)
                continue
            pick(&whole, node.pointer.rank, node.pointer.shape, Ellipsis)
            target = self.aim(&whole, out, node)
            request = request_for(node.pointer, target.data)
            request.is_fresh = True
            self.append(&request, &whole, node, target)
        return others

    cdef int append(self, const h5fast_request *request, const Picks *picks, Node node,
                    cnp.ndarray target) except -1:
        put(self.requests, self.count * sizeof(request[0]), request, sizeof(request[0]))
        put(self.axes, self.axis_count * sizeof(h5fast_axis), picks.axes,
            picks.axis_count * sizeof(h5fast_axis))
        self.count += 1
        self.axis_count += picks.axis_count
        self.held.append(node)
        self.held.append(target)
        self.nbytes += cnp.PyArray_NBYTES(target)
        return 0

    def run(self, int threads=0, progress=None, int64_t allocated=0):
        cdef h5fast_request *requests = <h5fast_request *><char *>self.requests
        cdef h5fast_axis *axes = <h5fast_axis *><char *>self.axes
        cdef size_t i
        for i in range(self.count):
            requests[i].axes = axes
            axes += 1 if requests[i].flat else requests[i].dataset.rank
        if progress is not None:
            progress(0, self.nbytes)
        run_requests(requests, self.count, threads, allocated, progress)
        for out, temporary in self.detours:
            out[...] = temporary.reshape(out.shape)
        if progress is not None and self.nbytes:
            progress(self.nbytes, self.nbytes)


cdef enum:
    SMALLEST_POOLED_BYTES = 65536


cdef inline size_t round_up(size_t size, size_t unit) noexcept:
    return (size + unit - 1) // unit * unit


cdef Pages map_huge_pages(size_t size):
    cdef size_t huge = H5FAST_HUGE_PAGE_BYTES
    cdef Pages pages = Pages.__new__(Pages)
    cdef void *start = mman.mmap(NULL, size + huge, mman.PROT_READ | mman.PROT_WRITE,
                                 mman.MAP_PRIVATE | mman.MAP_ANON, -1, 0)
    if start == mman.MAP_FAILED:
        raise MemoryError(f"cannot allocate {size} bytes for arrays")
    pages.start, pages.size = <char *>start, size + huge
    pages.split_off(round_up(<size_t>start, huge) - <size_t>start)
    h5fast_ask_for_huge_pages(pages.start, size)
    return pages.split_off(size)


def allocate_whole(list nodes not None, list dtypes not None):
    # Page faults are most of a model's load, and few tensors fill huge pages by themselves. So
    # the larger ones lie side by side in one mapping, where each still frees its own pages.
    cdef size_t page = os.sysconf("SC_PAGE_SIZE"), pooled = 0
    cdef int64_t size, total = 0
    cdef Node node
    cdef Pages pool = None, pages
    for node, dtype in zip(nodes, dtypes):
        size = node.bytes_as(dtype)
        total = h5fast_size_add(total, size)
        require_room(node.pointer, total)
        if size >= SMALLEST_POOLED_BYTES:
            pooled += round_up(size, page)
    if pooled >= 2 * H5FAST_HUGE_PAGE_BYTES:
        pool = map_huge_pages(pooled)

    cdef list arrays = []
    cdef const cnp.npy_intp *shape
    for node, dtype in zip(nodes, dtypes):
        size = node.bytes_as(dtype)
        shape = <const cnp.npy_intp *>node.pointer.shape
        if pool is None or size < SMALLEST_POOLED_BYTES:
            arrays.append(new_array(dtype, node.pointer.rank, shape, ALIGNMENT))
        else:
            pages = pool.split_off(round_up(size, page))
            arrays.append(array_on(pages.start, dtype, node.pointer.rank, shape, NULL, True, pages))
    return arrays
