/* libhdf5's answers to the catalog's questions. */
#include "libhdf5/internal.h"

const h5fast_metadata h5fast_hdf5_metadata = {
    .describe = h5fast_hdf5_describe,
    .find_link = h5fast_hdf5_find_link,
    .list_links = h5fast_hdf5_list_links,
    .count_links = h5fast_hdf5_count_links,
    .find_attribute = h5fast_hdf5_find_attribute,
    .list_attributes = h5fast_hdf5_list_attributes,
    .count_attributes = h5fast_hdf5_count_attributes,
    .read_attribute = h5fast_hdf5_read_attribute,
    .read_fill = h5fast_hdf5_read_fill,
    .measure_chunks = h5fast_hdf5_measure_chunks,
    .list_mappings = h5fast_hdf5_list_mappings,
    .read_region = h5fast_hdf5_read_region,
};
