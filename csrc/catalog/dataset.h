/* A dataset's storage: where its chunks are, and reading what only libhdf5 can. */
#ifndef H5FAST_CATALOG_DATASET_H
#define H5FAST_CATALOG_DATASET_H

#include "catalog/object.h"
#include "libhdf5/libhdf5.h"

/* ---- dataset.c ---- */

/* Adds to a fresh description what does not depend on who made it: `damage` and `slow_reason`. */
h5fast_status h5fast_dataset_complete(h5fast_object *dataset, h5fast_error *error);
/* H5FAST_E_FORMAT if the dataset has `damage`. */
H5FAST_PRIVATE h5fast_status h5fast_dataset_check_sound(const h5fast_object *dataset,
                                                        h5fast_error *error);

/* The bytes that its data takes in the file. */
H5FAST_PRIVATE h5fast_status h5fast_dataset_measure(h5fast_object *dataset, int64_t *bytes,
                                                    h5fast_error *error);
/* h5fast_values_decode, for items that the engine has read from a dataset on the fast path. */
H5FAST_PRIVATE h5fast_status h5fast_dataset_decode(const h5fast_object *dataset,
                                                   const h5fast_type *type, const void *stored,
                                                   size_t count, h5fast_arena *arena, void *out,
                                                   h5fast_error *error);
/* These three are as in h5fast_metadata. */
H5FAST_PRIVATE h5fast_status h5fast_dataset_read_fill(h5fast_object *dataset, h5fast_arena *arena,
                                                      void *out, h5fast_error *error);
H5FAST_PRIVATE h5fast_status h5fast_dataset_list_mappings(h5fast_object *dataset,
                                                          h5fast_arena *arena,
                                                          h5fast_mapping **mappings, size_t *count,
                                                          h5fast_error *error);
H5FAST_PRIVATE h5fast_status h5fast_region_read(h5fast_object *object, const uint8_t *reference,
                                                h5fast_arena *arena, uint64_t *address,
                                                h5fast_selection *region, h5fast_error *error);

/* ---- in_memory.c ---- */

/* A contiguous dataset at `bytes`, for the engine alone to read: `rows` rows with the name, row
 * shape and number type of `like`, in this machine's byte order. NULL if there is no memory. */
H5FAST_PRIVATE h5fast_object *h5fast_dataset_in_memory(const h5fast_object *like, const void *bytes,
                                                       int64_t rows);

/* ---- chunks.c ---- */

/* For a dataset that we have parsed. `origins` has a row for each chunk: its first element. A chunk
 * that is written lies within the source, has exactly `chunk_bytes` if there are no filters, and
 * has the mask for h5fast_decode. */
h5fast_status h5fast_chunks_locate(h5fast_object *dataset, const int64_t *origins, size_t count,
                                   h5fast_chunk *chunks, h5fast_error *error);

/* Reads one chunk and undoes its filters, as h5fast_decode does. `buffer` receives its stored bytes
 * on the way, and is not needed if the source is in memory. */
h5fast_status h5fast_chunk_decode(const h5fast_object *dataset, const int64_t *origin,
                                  const h5fast_chunk *chunk, h5fast_decoder *decoder,
                                  uint8_t *buffer, void *out, size_t plane_count,
                                  h5fast_decoded *decoded, h5fast_error *error);
/* The same, from stored bytes that have been read. */
h5fast_status h5fast_chunk_decode_from(const h5fast_object *dataset, const int64_t *origin,
                                       const h5fast_chunk *chunk, h5fast_decoder *decoder,
                                       const uint8_t *stored, void *out, size_t plane_count,
                                       h5fast_decoded *decoded, h5fast_error *error);
/* For any dataset, parsed or not: a chunk's size, and then its stored bytes and its mask. */
h5fast_status h5fast_chunk_size(h5fast_object *dataset, const int64_t *origin, h5fast_chunk *chunk,
                                h5fast_error *error);
h5fast_status h5fast_chunk_fetch(h5fast_object *dataset, const int64_t *origin, h5fast_chunk *chunk,
                                 uint8_t *stored, h5fast_error *error);

/* ---- prefetch.c ---- */

/* While noting misses: notes the chunk's bytes, or the nodes of the index that must come first. */
void h5fast_note_chunk(h5fast_object *dataset, const int64_t *origin);

typedef h5fast_status (*h5fast_part_reader)(h5fast_object *dataset, const h5fast_part *part,
                                            void *out, h5fast_error *error);

/* Calls `read`, which makes one transfer. For a remote file it first fetches what it can foresee,
 * and calls again for as long as libhdf5 misses anything else. */
H5FAST_PRIVATE h5fast_status h5fast_dataset_read_fetched(h5fast_part_reader read,
                                                         h5fast_object *dataset,
                                                         const h5fast_part *part, void *out,
                                                         h5fast_error *error);

/* ---- short_chunks.c ---- */

/* Calls `read`, and again for each chunk if libhdf5 finds fault with the part. */
h5fast_status h5fast_read_despite_short_chunks(h5fast_part_reader read, h5fast_object *dataset,
                                               const h5fast_part *part, void *out,
                                               h5fast_error *error);

/* ---- guard.c ---- */

/* The one check before libhdf5 reads the box [start, start + count). It refuses what libhdf5 would
 * read wrongly or should not read: missing filters, chunks of the wrong size, and raw files
 * that `external` forbids. It never reads a virtual dataset. */
h5fast_status h5fast_dataset_guard(h5fast_object *dataset, const int64_t *start,
                                   const int64_t *count, h5fast_error *error);
/* That check, and then h5fast_transfer_begin. */
H5FAST_PRIVATE h5fast_status h5fast_dataset_begin_transfer(h5fast_object *dataset,
                                                           const h5fast_part *part, void *out,
                                                           h5fast_transfer *transfer,
                                                           h5fast_error *error);
/* A whole transfer, by H5Dread. */
h5fast_status h5fast_dataset_read_part(h5fast_object *dataset, const h5fast_part *part, void *out,
                                       h5fast_error *error);
/* libhdf5 keeps decoded chunks for each open dataset, outside our one budget. This frees them. */
void h5fast_dataset_end_reads(h5fast_object *dataset);

#endif
