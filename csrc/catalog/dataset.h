/* A dataset's storage: whether it is sound, its fill value, and where its chunks are. */
#ifndef H5FAST_CATALOG_DATASET_H
#define H5FAST_CATALOG_DATASET_H

#include "catalog/object.h"

/* ---- dataset.c ---- */

/* Adds to a fresh description what does not depend on who made it: `damage` and `slow_reason`. */
h5fast_status h5fast_dataset_complete(h5fast_object *dataset, h5fast_error *error);
/* H5FAST_E_FORMAT if the dataset has `damage`. */
h5fast_status h5fast_dataset_check_sound(const h5fast_object *dataset, h5fast_error *error);

/* The bytes that its data takes in the file. */
h5fast_status h5fast_dataset_measure(h5fast_object *dataset, int64_t *bytes, h5fast_error *error);
/* These three are as in h5fast_metadata. */
h5fast_status h5fast_dataset_read_fill(h5fast_object *dataset, h5fast_arena *arena, void *out,
                                       h5fast_error *error);
h5fast_status h5fast_dataset_list_mappings(h5fast_object *dataset, h5fast_arena *arena,
                                           h5fast_mapping **mappings, size_t *count,
                                           h5fast_error *error);
h5fast_status h5fast_region_read(h5fast_object *object, const uint8_t *reference,
                                 h5fast_arena *arena, uint64_t *address, h5fast_selection *region,
                                 h5fast_error *error);

/* ---- in_memory.c ---- */

/* A contiguous dataset at `bytes`, for the engine alone to read: `rows` rows with the name, row
 * shape and number type of `like`, in this machine's byte order. NULL if there is no memory. */
h5fast_object *h5fast_dataset_in_memory(const h5fast_object *like, const void *bytes, int64_t rows);

/* ---- chunks.c ---- */

/* For a dataset that we have parsed. `origins` has a row for each chunk: its first element. A chunk
 * that is written lies within the source, has exactly `chunk_bytes` if there are no filters, and
 * has the mask for h5fast_decode. */
h5fast_status h5fast_chunks_locate(h5fast_object *dataset, const int64_t *origins, size_t count,
                                   h5fast_chunk *chunks, h5fast_error *error);

/* Reads one chunk and undoes its filters, as h5fast_decode does. `buffer` receives its stored bytes
 * on the way, and is not needed if the source is in memory. */
h5fast_status h5fast_chunk_decode(const h5fast_object *dataset, const h5fast_source *source,
                                  const int64_t *origin, const h5fast_chunk *chunk,
                                  h5fast_decoder *decoder, uint8_t *buffer, void *out,
                                  size_t plane_count, h5fast_decoded *decoded, h5fast_error *error);
/* The same, from stored bytes that have been read. */
h5fast_status h5fast_chunk_decode_from(const h5fast_object *dataset, const int64_t *origin,
                                       const h5fast_chunk *chunk, h5fast_decoder *decoder,
                                       const uint8_t *stored, void *out, size_t plane_count,
                                       h5fast_decoded *decoded, h5fast_error *error);
/* Corrects the mask of a chunk that crosses the edge of a dataset with `raw_edge_chunks`. */
void h5fast_chunk_mind_edge(const h5fast_object *dataset, const int64_t *origin,
                            h5fast_chunk *chunk);

#endif
