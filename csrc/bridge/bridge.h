/* All that the Cython sees of the core, besides h5fast.h. None of it is part of the C API. */
#ifndef H5FAST_BRIDGE_H
#define H5FAST_BRIDGE_H

#include "catalog/dataset.h"
#include "catalog/file.h"
#include "catalog/object.h"
#include "catalog/walk.h"
#include "codec/cache.h"
#include "codec/codec.h"
#include "convert/axis_scaling.h"
#include "convert/item_map.h"
#include "format/values.h"
#include "libhdf5/libhdf5.h"
#include "model/selection.h"
#include "os/machine.h"
#include "read/read.h"
#include "remote/transport.h"
#include "source/crc.h"
#include "source/hints.h"
#include "source/source.h"
#include "virtual/dataset.h"

/* The build of the Python package reads this list, and has the library export these functions. */
#define H5FAST_EXPORT_FOR_PYTHON(...)
H5FAST_EXPORT_FOR_PYTHON(
    h5fast_arena_free, h5fast_arena_grow, h5fast_ask_for_huge_pages, h5fast_attribute_find,
    h5fast_attribute_read, h5fast_attributes_count, h5fast_attributes_list,
    h5fast_axis_scaling_init, h5fast_check_limit, h5fast_codec_versions, h5fast_crc_expected,
    h5fast_dataset_check_sound, h5fast_dataset_in_memory, h5fast_dataset_list_mappings,
    h5fast_dataset_measure, h5fast_dataset_read_fill, h5fast_default_max_bytes,
    h5fast_default_threads, h5fast_descriptor_close, h5fast_fail, h5fast_file_close,
    h5fast_file_fail_closed, h5fast_file_give_way, h5fast_file_open_descriptor,
    h5fast_file_open_memory, h5fast_file_open_remote, h5fast_file_verify, h5fast_filter_name,
    h5fast_group_count, h5fast_group_follow, h5fast_group_list, h5fast_hdf5_add_plugin_folder,
    h5fast_hdf5_skip_exit_handler, h5fast_hdf5_version, h5fast_instruction_set,
    h5fast_item_map_complete, h5fast_link_find, h5fast_listing_free, h5fast_object_at,
    h5fast_object_find_comparing, h5fast_object_release, h5fast_object_retain, h5fast_read_requests,
    h5fast_region_read, h5fast_remote_create, h5fast_remote_release, h5fast_shelf_hold,
    h5fast_source_compare, h5fast_source_enter, h5fast_source_is_cold, h5fast_source_leave,
    h5fast_source_load, h5fast_source_read, h5fast_source_reopen, h5fast_type_select,
    h5fast_values_decode, h5fast_values_measure, h5fast_virtual_source_open,
    h5fast_volunteer_for_oom_kill, h5fast_walk_create, h5fast_walk_destroy, h5fast_walk_next,
    h5fast_walk_peek, h5fast_watch_import, h5fast_watch_is_at, h5fast_watch_release,
    h5fast_watch_retain)

#endif
