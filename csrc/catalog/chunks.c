/* From a chunk's coordinates to its place in the file, and from there to its decoded bytes. */
#include "catalog/dataset.h"
#include "format/format.h"

void h5fast_chunk_mind_edge(const h5fast_object *dataset, const int64_t *origin,
                            h5fast_chunk *chunk) {
  for (int axis = 0; dataset->raw_edge_chunks && axis < dataset->rank; axis++) {
    if (dataset->chunk_shape[axis] > dataset->shape[axis] - origin[axis])
      chunk->skip_mask = UINT32_MAX;
  }
}

h5fast_status h5fast_chunks_locate(h5fast_object *dataset, const int64_t *origins, size_t count,
                                   h5fast_chunk *chunks, h5fast_error *error) {
  H5FAST_TRY(h5fast_format_locate_chunks(dataset, origins, count, chunks, error));
  const h5fast_pipeline *pipeline = &dataset->pipeline;
  const int64_t *origin = origins;
  for (h5fast_chunk *chunk = chunks; chunk < chunks + count; chunk++, origin += dataset->rank) {
    if (chunk->size == 0) continue;
    const char *problem = h5fast_size_add(chunk->offset, chunk->size) > dataset->file->source->size
                              ? "it lies beyond the end of the file"
                          : pipeline->count == 0 && (size_t)chunk->size != pipeline->chunk_bytes
                              ? "it has the wrong size"
                              : NULL;
    if (problem) return h5fast_chunk_fail(dataset, origin, H5FAST_E_FORMAT, problem, error);
    h5fast_chunk_mind_edge(dataset, origin, chunk);
  }
  return H5FAST_OK;
}

/* The bytes of a chunk that follow its last item inside the dataset. */
static size_t measure_padding(const h5fast_object *dataset, const int64_t *origin) {
  size_t bytes = 0, stride = dataset->type.size;
  for (int axis = dataset->rank - 1; axis >= 0; axis--) {
    const int64_t side = dataset->chunk_shape[axis], inside = dataset->shape[axis] - origin[axis];
    if (inside < side) bytes += (size_t)(side - inside) * stride;
    stride *= (size_t)side;
  }
  return bytes;
}

h5fast_status h5fast_chunk_decode_from(const h5fast_object *dataset, const int64_t *origin,
                                       const h5fast_chunk *chunk, h5fast_decoder *decoder,
                                       const uint8_t *stored, void *out, size_t plane_count,
                                       h5fast_decoded *decoded, h5fast_error *error) {
  h5fast_pipeline pipeline = dataset->pipeline;
  pipeline.padding_bytes = measure_padding(dataset, origin);
  h5fast_status status = h5fast_decode(decoder, &pipeline, chunk->skip_mask, stored,
                                       (size_t)chunk->size, out, plane_count, decoded);
  if (status == H5FAST_OK) return H5FAST_OK;
  /* A rewritten file explains it better than damage does. */
  H5FAST_TRY(h5fast_source_verify(dataset->file->source, dataset->name, error));
  return h5fast_chunk_fail(dataset, origin, status, decoded->problem, error);
}

h5fast_status h5fast_chunk_decode(const h5fast_object *dataset, const h5fast_source *source,
                                  const int64_t *origin, const h5fast_chunk *chunk,
                                  h5fast_decoder *decoder, uint8_t *buffer, void *out,
                                  size_t plane_count, h5fast_decoded *decoded,
                                  h5fast_error *error) {
  if (buffer) {
    H5FAST_TRY(h5fast_source_read(source, chunk->offset, (size_t)chunk->size, buffer, dataset->name,
                                  error));
  }
  return h5fast_chunk_decode_from(dataset, origin, chunk, decoder,
                                  buffer ? buffer : source->bytes + chunk->offset, out, plane_count,
                                  decoded, error);
}
