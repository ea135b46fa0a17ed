# The C API, for `cimport h5fast`. h5fast.h is the manual; no call needs the GIL.

from libc.stdint cimport int64_t
from libc.string cimport memset


cdef extern from "h5fast.h" nogil:
    enum:
        H5FAST_VERSION_MAJOR
        H5FAST_VERSION_MINOR
        H5FAST_VERSION_PATCH
        H5FAST_MAX_NDIM
        H5FAST_OFF

    const int64_t H5FAST_ALL

    ctypedef enum h5fast_status:
        H5FAST_OK
        H5FAST_E_ARGUMENT
        H5FAST_E_IO
        H5FAST_E_NOT_FOUND
        H5FAST_E_SHAPE
        H5FAST_E_DTYPE
        H5FAST_E_FORMAT
        H5FAST_E_UNSUPPORTED
        H5FAST_E_EXTERNAL
        H5FAST_E_CHANGED
        H5FAST_E_LIMIT
        H5FAST_E_MEMORY
        H5FAST_E_RANGE
        H5FAST_E_CLOSED
        H5FAST_E_CANCELLED

    ctypedef struct h5fast_error:
        h5fast_status status
        char message[512]

    ctypedef enum h5fast_dtype:
        H5FAST_OTHER
        H5FAST_BOOL
        H5FAST_I8
        H5FAST_I16
        H5FAST_I32
        H5FAST_I64
        H5FAST_U8
        H5FAST_U16
        H5FAST_U32
        H5FAST_U64
        H5FAST_F16
        H5FAST_BF16
        H5FAST_F32
        H5FAST_F64
        H5FAST_C64
        H5FAST_C128

    size_t h5fast_dtype_size(h5fast_dtype dtype)
    const char *h5fast_dtype_name(h5fast_dtype dtype)

    # Files

    ctypedef enum h5fast_external:
        H5FAST_EXTERNAL_NEARBY
        H5FAST_EXTERNAL_NONE
        H5FAST_EXTERNAL_ANY

    ctypedef struct h5fast_open_options:
        size_t size
        int threads
        int mmap
        h5fast_external external
        int accelerate
        int locking
        int64_t max_bytes
        int64_t rdcc_nbytes
        int detect_changes
        int io_uring
        int64_t trusted

    ctypedef struct h5fast_file

    h5fast_status h5fast_open(
        const char *path, const h5fast_open_options *options, h5fast_file **file,
        h5fast_error *error)
    h5fast_status h5fast_open_memory(
        const void *bytes, size_t size, const h5fast_open_options *options, h5fast_file **file,
        h5fast_error *error)

    ctypedef struct h5fast_range:
        int64_t offset, size
        void *data

    ctypedef struct h5fast_reader:
        size_t size
        void *context
        const char *name
        int64_t file_size
        h5fast_status (*read)(
            void *context, const h5fast_range *ranges, size_t count,
            h5fast_error *error) noexcept nogil
        h5fast_status (*verify)(void *context, h5fast_error *error) noexcept nogil
        void (*close)(void *context) noexcept nogil
        int concurrency
        int64_t merge_bytes, request_bytes

    h5fast_status h5fast_open_reader(
        const h5fast_reader *reader, const h5fast_open_options *options, h5fast_file **file,
        h5fast_error *error)
    h5fast_file *h5fast_retain(h5fast_file *file)
    void h5fast_close(h5fast_file *file)

    # What a file holds

    ctypedef enum h5fast_kind:
        H5FAST_GROUP
        H5FAST_DATASET
        H5FAST_DATATYPE
        H5FAST_LINK

    ctypedef struct h5fast_info:
        h5fast_kind kind
        h5fast_dtype dtype
        const char *type_class
        int64_t count
        int ndim
        int64_t shape[H5FAST_MAX_NDIM]

    ctypedef struct h5fast_node:
        const char *path
        const char *name
        int depth
        int cut
        const char *target
        const char *target_file
        h5fast_info info

    ctypedef int (*h5fast_visitor)(const h5fast_node *node, void *context) noexcept nogil

    h5fast_status h5fast_describe(
        h5fast_file *file, const char *name, h5fast_info *info, h5fast_error *error)
    h5fast_status h5fast_tree(
        h5fast_file *file, const char *group, int depth, h5fast_visitor visitor, void *context,
        h5fast_error *error)

    # Reading numbers

    ctypedef struct h5fast_tensor:
        void *data
        h5fast_dtype dtype
        int ndim
        const int64_t *shape
        const int64_t *strides

    ctypedef enum h5fast_casting:
        H5FAST_CASTING_SAME_KIND
        H5FAST_CASTING_NO
        H5FAST_CASTING_EQUIV
        H5FAST_CASTING_SAFE
        H5FAST_CASTING_UNSAFE

    ctypedef struct h5fast_read_options:
        size_t size
        h5fast_casting casting
        int reshape
        h5fast_dtype stored
        int threads
        const double *scale
        const double *bias
        int64_t scale_count
        int64_t bias_count
        int64_t scale_axis

    ctypedef struct h5fast_slice:
        int64_t start
        int64_t count
        int64_t step
        const int64_t *indices

    ctypedef struct h5fast_item:
        h5fast_file *file
        const char *name
        const h5fast_slice *slices
        int slice_count

    h5fast_status h5fast_load(
        h5fast_file *file, const char *name, const h5fast_tensor *out,
        const h5fast_read_options *options, h5fast_error *error)
    h5fast_status h5fast_load_vector(
        h5fast_file *file, const char *name, float *out, int64_t length, h5fast_error *error)
    h5fast_status h5fast_load_matrix(
        h5fast_file *file, const char *name, float *out, int64_t rows, int64_t columns,
        h5fast_error *error)
    h5fast_status h5fast_load_vector_f64(
        h5fast_file *file, const char *name, double *out, int64_t length, h5fast_error *error)
    h5fast_status h5fast_load_matrix_f64(
        h5fast_file *file, const char *name, double *out, int64_t rows, int64_t columns,
        h5fast_error *error)
    h5fast_status h5fast_load_slab(
        h5fast_file *file, const char *name, const h5fast_slice *slices, int slice_count,
        const h5fast_tensor *out, const h5fast_read_options *options, h5fast_error *error)
    h5fast_status h5fast_load_many(
        const h5fast_item *items, int64_t count, const h5fast_tensor *outs,
        const h5fast_read_options *options, h5fast_error *error)
    h5fast_status h5fast_load_batch(
        const h5fast_item *items, int64_t count, const h5fast_tensor *out, const double *pad,
        int64_t *lengths, const h5fast_read_options *options, h5fast_error *error)

    # Streams

    ctypedef struct h5fast_stream

    h5fast_status h5fast_stream_open(
        h5fast_file *file, const char *name, h5fast_dtype dtype,
        const h5fast_read_options *options, h5fast_stream **stream, h5fast_error *error)
    h5fast_status h5fast_stream_read(
        h5fast_stream *stream, int64_t first_row, const h5fast_tensor *out, int64_t *rows_read,
        h5fast_error *error)
    void h5fast_stream_close(h5fast_stream *stream)

    # Attributes and strings

    ctypedef struct h5fast_strings:
        int64_t count
        char **items

    void h5fast_strings_free(h5fast_strings *strings)
    h5fast_status h5fast_load_strings(
        h5fast_file *file, const char *name, h5fast_strings *strings, h5fast_error *error)
    h5fast_status h5fast_attribute_names(
        h5fast_file *file, const char *name, h5fast_strings *names, h5fast_error *error)
    h5fast_status h5fast_attribute_describe(
        h5fast_file *file, const char *name, const char *attribute, h5fast_info *info,
        h5fast_error *error)
    h5fast_status h5fast_attribute_load(
        h5fast_file *file, const char *name, const char *attribute, const h5fast_tensor *out,
        const h5fast_read_options *options, h5fast_error *error)
    h5fast_status h5fast_attribute_load_strings(
        h5fast_file *file, const char *name, const char *attribute, h5fast_strings *strings,
        h5fast_error *error)

    # The process

    void *h5fast_allocate(size_t bytes, size_t align)
    void h5fast_free(void *memory)
    void h5fast_set_cache_bytes(size_t bytes)
    const char *h5fast_version()


# Cython cannot zero the fields that an initialiser leaves out, as C does.

cdef inline h5fast_open_options h5fast_default_open_options() noexcept nogil:
    cdef h5fast_open_options options
    memset(&options, 0, sizeof(options))
    options.size = sizeof(options)
    return options


cdef inline h5fast_read_options h5fast_default_read_options() noexcept nogil:
    cdef h5fast_read_options options
    memset(&options, 0, sizeof(options))
    options.size = sizeof(options)
    return options
