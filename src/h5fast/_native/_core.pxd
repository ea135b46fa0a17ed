# The C core as csrc/bridge/bridge.h shows it. The headers behind that document these declarations.
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from h5fast cimport (
    H5FAST_BF16, H5FAST_BOOL, H5FAST_DATASET, H5FAST_E_ARGUMENT, H5FAST_E_CANCELLED,
    H5FAST_E_CHANGED, H5FAST_E_CLOSED, H5FAST_E_DTYPE, H5FAST_E_EXTERNAL, H5FAST_E_FORMAT,
    H5FAST_E_IO, H5FAST_E_LIMIT, H5FAST_E_MEMORY, H5FAST_E_NOT_FOUND, H5FAST_E_RANGE,
    H5FAST_E_SHAPE, H5FAST_E_UNSUPPORTED, H5FAST_GROUP, H5FAST_MAX_NDIM, H5FAST_OFF, H5FAST_OK,
    H5FAST_OTHER, H5FAST_U8, h5fast_default_open_options, h5fast_dtype, h5fast_error,
    h5fast_external, h5fast_kind, h5fast_open_options, h5fast_set_cache_bytes, h5fast_status,
)


cdef extern from "bridge/bridge.h" nogil:
    ctypedef bint c_bool "bool"

    int64_t h5fast_size_add(int64_t a, int64_t b)
    int64_t h5fast_size_multiply(int64_t a, int64_t b)
    int64_t h5fast_size_of_shape(int rank, const int64_t *shape, int64_t item_size)
    const size_t H5FAST_HUGE_PAGE_BYTES
    const char *H5FAST_DESCRIPTOR_FOLDER
    int h5fast_default_threads()
    int64_t h5fast_default_max_bytes()
    void h5fast_volunteer_for_oom_kill()
    void h5fast_ask_for_huge_pages(void *start, size_t bytes)

    ctypedef struct h5fast_axis_scaling:
        pass

    void h5fast_axis_scaling_init(
        h5fast_axis_scaling *, const double *scale, const double *bias, const void *destination,
        int rank, const int64_t *shape, const int64_t *strides, int axis)

    ctypedef struct h5fast_item_map

    ctypedef struct h5fast_conversion:
        h5fast_dtype source "from"
        h5fast_dtype target "to"
        bint from_swapped, to_swapped, saturate, has_scale, has_bias
        double scale, bias
        const h5fast_axis_scaling *axis_scaling
        const h5fast_item_map *items

    ctypedef struct h5fast_converter:
        h5fast_conversion conversion

    ctypedef enum h5fast_item_step_kind:
        H5FAST_STEP_NUMBER
        H5FAST_STEP_ARRAY

    ctypedef struct h5fast_item_step:
        h5fast_item_step_kind kind
        size_t from_offset, to_offset, size
        h5fast_converter number
        const h5fast_item_map *element

    ctypedef struct h5fast_item_map:
        size_t from_size, to_size
        int step_count
        h5fast_item_step *steps

    bint h5fast_item_map_complete(h5fast_item_map *)
    const char *h5fast_instruction_set()

    ctypedef struct h5fast_filter:
        uint32_t id
        int value_count
        const uint32_t *values
        const char *name

    ctypedef struct h5fast_pipeline:
        int count
        const h5fast_filter *filters

    const char *h5fast_filter_name(uint32_t id)
    const char *h5fast_codec_versions()
    h5fast_status h5fast_fail(
        h5fast_error *, h5fast_status status, const char *file, const char *name,
        const char *format, ...)

    ctypedef struct h5fast_remote:
        const h5fast_transport *transport
        void *context
        const char *name
        int64_t size
        int concurrency
        const char *path
        bint has_prefix, is_streamed

    ctypedef struct h5fast_range_request:
        h5fast_remote *remote
        int64_t offset, size, received
        uint8_t *to

    ctypedef struct h5fast_transport:
        h5fast_status (*advance)(
            void **, h5fast_range_request *, size_t, h5fast_error *) noexcept nogil
        h5fast_status (*verify)(void *, h5fast_error *) noexcept nogil
        void (*end)(void *) noexcept nogil
        h5fast_status (*open_beside)(
            const h5fast_remote *, const char *, h5fast_remote **, h5fast_error *) noexcept nogil
        void (*close)(void *) noexcept nogil

    h5fast_remote *h5fast_remote_create(const h5fast_remote *, const void *head, int64_t size)
    void h5fast_remote_release(h5fast_remote *)

    ctypedef struct h5fast_stamp:
        uint64_t device, inode
        int64_t size, modified_ns, status_changed_ns

    ctypedef struct h5fast_watch:
        h5fast_stamp stamp

    h5fast_watch *h5fast_watch_import(const void *bytes)
    h5fast_watch *h5fast_watch_retain(h5fast_watch *)
    void h5fast_watch_release(h5fast_watch *)
    bint h5fast_watch_is_at(h5fast_watch *, const char *path, bint ignores_changes)

    ctypedef struct h5fast_source:
        uint64_t serial
        int64_t size
        const uint8_t *memory
        h5fast_stamp stamp
        h5fast_watch *watch
        h5fast_remote *remote
        void *crc

    int h5fast_source_descriptor(const h5fast_source *)
    int64_t h5fast_source_base(const h5fast_source *)
    size_t h5fast_source_position(const h5fast_source *, int64_t offset)
    bint h5fast_source_is_remote(const h5fast_source *)
    h5fast_status h5fast_source_read(
        const h5fast_source *, int64_t offset, size_t size, void *out, const char *name,
        h5fast_error *)
    h5fast_status h5fast_source_reopen(
        const h5fast_source *, int *descriptor, const char *name, h5fast_error *)
    void h5fast_source_borrow(h5fast_source *, int descriptor)
    bint h5fast_source_enter(h5fast_source *)
    bint h5fast_source_leave(h5fast_source *)
    h5fast_status h5fast_source_load(
        h5fast_source *, int (*poll)(void *, int64_t, int64_t) except -1 nogil, void *context,
        h5fast_error *)
    h5fast_status h5fast_source_compare(const h5fast_source *, const char *name, h5fast_error *)
    uint32_t h5fast_crc_expected(const h5fast_source *)
    bint h5fast_source_is_cold(const h5fast_source *, int64_t offset)
    void h5fast_hdf5_version(unsigned *version)
    void h5fast_hdf5_add_plugin_folder(const char *folder)
    void h5fast_hdf5_skip_exit_handler()

    ctypedef struct h5fast_file:
        bint closed
        h5fast_source *source
        h5fast_open_options options
        char *name
        char *path
        int64_t superblock

    # Public, but declared again, since h5fast.pxd's h5fast_file has no fields.
    h5fast_status h5fast_open(
        const char *path, const h5fast_open_options *, h5fast_file **, h5fast_error *)
    h5fast_file *h5fast_retain(h5fast_file *)
    void h5fast_close(h5fast_file *)

    h5fast_status h5fast_file_open_descriptor(
        int descriptor, int64_t base, int64_t size, const char *name, const h5fast_open_options *,
        h5fast_file **, h5fast_error *)
    h5fast_status h5fast_file_open_memory(
        const void *bytes, int64_t size, const char *name, const h5fast_open_options *,
        h5fast_file **, h5fast_error *)
    h5fast_status h5fast_file_open_remote(
        h5fast_remote *, const h5fast_open_options *, h5fast_file **, h5fast_error *)
    bint h5fast_file_close(h5fast_file *)
    h5fast_status h5fast_file_fail_closed(const h5fast_file *, const char *name, h5fast_error *)
    void h5fast_file_give_way(h5fast_file *, bint always)
    h5fast_status h5fast_file_verify(h5fast_file *, const char *name, h5fast_error *)

    ctypedef struct h5fast_arena:
        char *next
        int64_t left, used, limit

    void *h5fast_arena_take(h5fast_arena *, int64_t count, size_t item_size)
    void h5fast_arena_free(h5fast_arena *)

    enum:
        H5FAST_ORDER_BIG
        H5FAST_REGION_REFERENCE_BYTES

    ctypedef enum h5fast_class:
        H5FAST_CLASS_BOOL
        H5FAST_CLASS_COMPLEX
        H5FAST_CLASS_OPAQUE
        H5FAST_CLASS_STRING
        H5FAST_CLASS_COMPOUND
        H5FAST_CLASS_ARRAY

    ctypedef struct h5fast_sequence:
        size_t length
        void *items

    ctypedef struct h5fast_member:
        const char *name
        h5fast_type *type
        size_t offset, memory_offset
        const uint8_t *value

    ctypedef struct h5fast_type:
        h5fast_class type_class
        h5fast_dtype dtype
        size_t size, memory_size, message_size
        const uint8_t *message
        bint swapped, widened, has_pointers, is_variable, is_utf8
        int order, rank, member_count
        const char *tag
        h5fast_type *base
        const int64_t *shape
        h5fast_member *members

    # The same struct, with just the fields that Python takes as they are: Cython makes it a dict.
    ctypedef struct type_facts "h5fast_type":
        size_t memory_size
        size_t stored_size "size"
        int number_type "dtype"
        bint swapped, has_pointers
        bint widened, is_signed, is_variable, is_utf8
        int bit_offset, precision, exponent_bits, mantissa_bits, padding, reference_kind
        uint32_t exponent_bias

    bint h5fast_type_select(
        const h5fast_type *, const int *numbers, int count, h5fast_arena *, h5fast_type *)

    ctypedef struct h5fast_selection:
        int kind, rank
        const int64_t *shape
        int64_t count
        const int64_t *rows

    ctypedef struct h5fast_mapping:
        const char *file_name
        const char *dataset_name
        h5fast_selection target, source

    ctypedef struct h5fast_raw_file:
        const char *name
        int64_t offset
        uint64_t size

    ctypedef enum h5fast_storage:
        H5FAST_STORAGE_CONTIGUOUS
        H5FAST_STORAGE_UNWRITTEN
        H5FAST_STORAGE_VIRTUAL

    ctypedef struct h5fast_virtual_source:
        h5fast_virtual_source *next

    struct h5fast_virtual:
        h5fast_virtual_source *sources

    ctypedef struct h5fast_shelf
    void h5fast_shelf_hold(h5fast_shelf *shelf, int change)

    ctypedef struct h5fast_object:
        h5fast_shelf *shelf
        h5fast_file *file
        h5fast_kind kind
        uint64_t address
        char *name
        int rank
        int64_t *shape
        int64_t *max_shape
        h5fast_type type
        const h5fast_error *type_error
        h5fast_storage storage
        const char *declined
        const char *slow_reason
        const char *damage
        bint is_never_filled
        int64_t offset
        int64_t *chunk_shape
        h5fast_pipeline pipeline
        const h5fast_virtual *virtual
        int raw_file_count
        const h5fast_raw_file *raw_files

    ctypedef enum h5fast_link_kind:
        H5FAST_LINK_HARD

    ctypedef struct h5fast_link:
        h5fast_link_kind kind
        const char *name
        uint64_t address
        const char *target_path
        const char *target_file

    ctypedef struct h5fast_listing:
        size_t count
        void *is_stopped
        h5fast_link *links

    h5fast_status h5fast_object_find_comparing(
        h5fast_file *, h5fast_object *, const char *path, int most_names, h5fast_object **,
        h5fast_error *)
    h5fast_status h5fast_object_at(
        h5fast_file *, uint64_t address, const char *name, h5fast_object **, h5fast_error *)
    void h5fast_object_retain(h5fast_object *)
    void h5fast_object_release(h5fast_object *)
    bint h5fast_object_release_may_wait(const h5fast_object *)
    h5fast_status h5fast_group_count(h5fast_object *, int64_t *count, h5fast_error *)
    h5fast_status h5fast_link_find(
        h5fast_object *, const char *path, h5fast_arena *, h5fast_link *, h5fast_error *)
    h5fast_status h5fast_group_list(
        h5fast_object *, bint as_created, h5fast_listing *, h5fast_error *)
    void h5fast_listing_free(h5fast_listing *)
    h5fast_status h5fast_group_follow(
        h5fast_object *, const h5fast_link *, bint leave_file, h5fast_object **, h5fast_error *)

    ctypedef struct h5fast_attribute:
        h5fast_type type
        int rank
        int64_t *shape

    h5fast_status h5fast_attributes_list(
        h5fast_object *, bint as_created, h5fast_listing *, h5fast_error *)
    h5fast_status h5fast_attributes_count(h5fast_object *, int64_t *count, h5fast_error *)
    h5fast_status h5fast_attribute_find(
        h5fast_object *, const char *name, h5fast_arena *, h5fast_attribute *, h5fast_error *)
    h5fast_status h5fast_attribute_read(
        h5fast_object *, const h5fast_attribute *, h5fast_arena *, void **items, h5fast_error *)

    h5fast_object *h5fast_dataset_in_memory(const h5fast_object *, const void *bytes, int64_t rows)
    h5fast_status h5fast_dataset_measure(h5fast_object *, int64_t *size, h5fast_error *)
    h5fast_status h5fast_values_decode(
        const h5fast_object *, const h5fast_type *, const void *stored, size_t count,
        h5fast_arena *, void *out, h5fast_error *)
    h5fast_status h5fast_dataset_read_fill(
        h5fast_object *, h5fast_arena *, void *out, h5fast_error *)
    h5fast_status h5fast_dataset_list_mappings(
        h5fast_object *, h5fast_arena *, h5fast_mapping **, size_t *count, h5fast_error *)
    h5fast_status h5fast_region_read(
        h5fast_object *, const uint8_t *reference, h5fast_arena *, uint64_t *address,
        h5fast_selection *, h5fast_error *)
    h5fast_status h5fast_dataset_check_sound(const h5fast_object *, h5fast_error *)
    int64_t h5fast_values_measure(
        const h5fast_object *, const h5fast_type *, const void *stored, size_t count)
    h5fast_status h5fast_check_limit(const h5fast_object *, int64_t needed, h5fast_error *)

    ctypedef struct h5fast_walk

    ctypedef struct h5fast_walk_options:
        int depth
        bint as_created, every_path
        void *is_stopped

    ctypedef struct h5fast_walk_entry:
        h5fast_link link
        int depth
        h5fast_object *object
        const h5fast_error *error
        bint is_unopened_dataset, is_repeat, leaves_file, is_cycle, is_cut
        int64_t link_count
        const char *listed_under

    h5fast_walk *h5fast_walk_create(h5fast_object *, const h5fast_walk_options *)
    void h5fast_walk_destroy(h5fast_walk *)
    enum: H5FAST_MOST_WALK_ENTRIES
    bint h5fast_walk_peek(const h5fast_walk *, const h5fast_object **, const char **name)
    h5fast_status h5fast_walk_next(
        h5fast_walk *, size_t most, const h5fast_walk_entry **, size_t *count, h5fast_error *)

    ctypedef struct h5fast_axis:
        int64_t start, step, count
        const int64_t *indices
        int64_t stride

    ctypedef struct h5fast_form:
        const h5fast_type *type
        h5fast_arena *arena

    ctypedef struct h5fast_request:
        h5fast_object *dataset
        const h5fast_axis *axes
        bint flat, is_fresh
        void *destination
        h5fast_conversion conversion
        h5fast_form form

    ctypedef struct h5fast_transfer:
        int64_t dataset, memory_type, memory_space, file_space, options
        void *out
        bint is_whole

    ctypedef struct h5fast_call:
        int threads
        int64_t allocated
        int (*poll)(void *context, int64_t done, int64_t total) except -1 nogil
        void *context
        int (*transfer)(const h5fast_transfer *) noexcept nogil

    h5fast_status h5fast_read_requests(
        const h5fast_request *, size_t count, h5fast_call *, h5fast_error *)

    h5fast_status h5fast_virtual_source_open(
        h5fast_object *, h5fast_virtual_source *, h5fast_object **, c_bool *exists, h5fast_error *)
