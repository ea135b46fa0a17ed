"""NumPy's side of a read: number types, aligned arrays, and arrays on others' memory."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from cpython.ref cimport Py_INCREF
from libc.stdint cimport INT64_MAX, int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from posix cimport mman

import numpy as np

cnp.import_array()

NATIVE_DTYPES = [
    None if code == "-" else np.dtype(code)
    for code in "- ? i1 i2 i4 i8 u1 u2 u4 u8 f2 - f4 f8 c8 c16".split()
]
SWAPPED_DTYPES = [
    dtype if dtype is None or dtype.itemsize == 1 else dtype.newbyteorder()
    for dtype in NATIVE_DTYPES
]
cdef dict NUMBER_TYPES = {
    dtype: number
    for dtypes in (NATIVE_DTYPES, SWAPPED_DTYPES)
    for number, dtype in enumerate(dtypes)
    if dtype is not None
}
OPAQUE_PAIR = np.dtype("V2")


cpdef bfloat16():
    if NATIVE_DTYPES[H5FAST_BF16] is None:
        import ml_dtypes

        NATIVE_DTYPES[H5FAST_BF16] = np.dtype(ml_dtypes.bfloat16)
    return NATIVE_DTYPES[H5FAST_BF16]


cdef h5fast_dtype number_type_of(cnp.dtype dtype) except? H5FAST_OTHER:
    if cnp.PyTypeNum_ISUSERDEF(dtype.type_num):
        name = (<object>dtype).type.__name__  # the C struct's `type` is a character
        return H5FAST_BF16 if name == "bfloat16" else H5FAST_OTHER
    return NUMBER_TYPES.get(dtype, H5FAST_OTHER)


def number_kind(cnp.dtype dtype not None):
    cdef h5fast_dtype number = number_type_of(dtype)
    if number == H5FAST_OTHER:
        return None
    return "f" if number == H5FAST_BF16 else chr(dtype.kind)


cdef extern from "aligned.h":
    void *allocate_data(size_t size, size_t align, bint is_zeroed)
    void aligned_free(void *context, void *data, size_t size)
    object make_aligned_handler()
    void give_data_to_array(object array, object handler)
    cnp.ndarray PyArray_NewFromDescr(
        void *cls, cnp.dtype stolen, int ndim, const cnp.npy_intp *shape,
        const cnp.npy_intp *strides, void *data, int flags, void *template)

cdef object ALIGNED_HANDLER = make_aligned_handler()


cdef cnp.ndarray array_on(void *data, cnp.dtype dtype, int ndim, const cnp.npy_intp *shape,
                          const cnp.npy_intp *strides, bint writable, owner):
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(<void *>cnp.ndarray, dtype, ndim, shape, strides, data,
                                 cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL)
    if owner is not None:
        cnp.set_array_base(array, owner)
    return array


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp *shape, size_t align,
                           bint is_zeroed=False):
    cdef int64_t size = bytes_in(dtype, ndim, shape)
    cdef void *data = allocate_data(size, align, is_zeroed) if size < INT64_MAX else NULL
    if data == NULL:
        raise MemoryError(f"cannot allocate {size} bytes for an array")
    try:
        array = array_on(data, dtype, ndim, shape, NULL, True, None)
    except BaseException:
        aligned_free(NULL, data, 0)
        raise
    give_data_to_array(array, ALIGNED_HANDLER)
    return array


cdef int unpack_shape(shape, cnp.npy_intp *lengths) except -1:
    cdef int ndim = 0
    for length in shape:
        if ndim == MOST_DIMENSIONS:
            raise ValueError(f"an array cannot have {len(shape)} axes")
        lengths[ndim] = length
        if lengths[ndim] < 0:
            raise ValueError(f"the shape {tuple(shape)} has a negative length")
        ndim += 1
    return ndim


cdef bint has_gaps(cnp.dtype dtype) except -1:
    """True if some bytes of an item belong to no field, so that a read may not write them."""
    if dtype.type_num != cnp.NPY_VOID:
        return False
    if not cnp.PyDataType_HASFIELDS(dtype):
        return cnp.PyDataType_HASSUBARRAY(dtype) and has_gaps((<object>dtype).base)
    cdef Py_ssize_t covered = 0
    cdef cnp.dtype field
    for name in (<object>dtype).names:
        field = dtype[name]
        if has_gaps(field):
            return True
        covered += field.itemsize
    return covered != dtype.itemsize


def allocate(shape, cnp.dtype dtype not None, size_t align=ALIGNMENT):
    cdef cnp.npy_intp lengths[MOST_DIMENSIONS]
    if dtype.hasobject or dtype.subdtype is not None or dtype.itemsize == 0:
        return (np.zeros if has_gaps(dtype) else np.empty)(shape, dtype)
    return new_array(dtype, unpack_shape(shape, lengths), lengths, align, has_gaps(dtype))


@cython.final
cdef class Pages:
    """Mapped memory, unmapped when the last array on it goes."""

    def __dealloc__(self):
        if self.size:
            mman.munmap(self.start, self.size)

    cdef Pages split_off(self, size_t size):
        cdef Pages first = Pages.__new__(Pages)
        first.start, first.size = self.start, size
        self.start += size
        self.size -= size
        return first


cdef void *memory_of(cnp.ndarray array, int64_t size) except NULL:
    if not cnp.PyArray_IS_C_CONTIGUOUS(array) or cnp.PyArray_NBYTES(array) != size:
        raise ValueError(f"expected a C-ordered array of {size} bytes")
    return array.data


cdef cnp.ndarray unfilled_objects(cnp.dtype dtype, int ndim, const cnp.npy_intp *shape):
    """An array of NULL pointers, which NumPy takes for None."""
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(<void *>cnp.ndarray, dtype, ndim, shape, NULL, NULL, 0, NULL)


# DLPack tensors as writable arrays. NumPy's own import has no bfloat16, and makes every tensor
# from a producer older than DLPack 1.0 read-only.
cdef struct DLTensor:
    void *data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

cdef struct DLManagedTensorVersioned:
    uint32_t major, minor
    void *manager
    void *deleter
    uint64_t flags
    DLTensor tensor

# Named as in dlpack.h.
cdef enum:
    DLPACK_MAJOR_VERSION = 1
    DLPACK_FLAG_BITMASK_READ_ONLY = 1
    DLPACK_FLAG_BITMASK_IS_COPIED = 2
    kDLCPU = 1
    kDLCUDAHost = 3
    kDLROCMHost = 11
    kDLInt = 0
    kDLUInt = 1
    kDLFloat = 2
    kDLBfloat = 4
    kDLComplex = 5
    kDLBool = 6

cdef tuple DL_HOST_DEVICES = (kDLCPU, kDLCUDAHost, kDLROCMHost)
cdef dict DL_KINDS = {kDLInt: "i", kDLUInt: "u", kDLFloat: "f", kDLComplex: "c", kDLBool: "b"}


def from_dlpack(producer):
    if producer.__dlpack_device__()[0] not in DL_HOST_DEVICES:
        raise BufferError("it is not in CPU memory")
    try:
        capsule = producer.__dlpack__(max_version=(DLPACK_MAJOR_VERSION, 0))
    except TypeError:
        capsule = producer.__dlpack__()

    cdef DLTensor *tensor
    cdef DLManagedTensorVersioned *managed
    cdef bint writable = True
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        managed = <DLManagedTensorVersioned *>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if managed.major != DLPACK_MAJOR_VERSION:
            raise BufferError(f"it uses DLPack {managed.major}")
        tensor = &managed.tensor
        writable = not managed.flags & (
            DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)
    else:
        tensor = <DLTensor *>PyCapsule_GetPointer(capsule, "dltensor")

    if tensor.code == kDLBfloat and tensor.bits == 16 and tensor.lanes == 1:
        dtype = bfloat16()
    elif tensor.code in DL_KINDS and tensor.bits % 8 == 0 and tensor.lanes == 1:
        dtype = np.dtype(f"{DL_KINDS[tensor.code]}{tensor.bits // 8}")
    else:
        raise BufferError("NumPy has no type for its elements")
    if tensor.ndim > MOST_DIMENSIONS:
        raise BufferError("it has too many axes")
    # Given no address, NumPy would allocate memory of its own, and the read would go there.
    if tensor.data == NULL and 0 not in [tensor.shape[axis] for axis in range(tensor.ndim)]:
        raise BufferError("it has no memory of its own")
    cdef cnp.npy_intp strides[MOST_DIMENSIONS]
    for axis in range(tensor.ndim if tensor.strides else 0):
        strides[axis] = tensor.strides[axis] * (tensor.bits // 8)
    # The capsule stays unconsumed, so its own destructor releases the tensor.
    return array_on(<char *>tensor.data + tensor.byte_offset, dtype, tensor.ndim,
                    <cnp.npy_intp *>tensor.shape, strides if tensor.strides else NULL, writable,
                    capsule)
