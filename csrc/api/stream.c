/* Reads rows with no allocation and no lock: every buffer and chunk address is prepared at open.
 *
 * A band is the chunks that hold the same rows. Two are kept decoded, so that neither consecutive
 * reads nor overlapping windows across a band's edge decode a chunk again. */
#include <stdlib.h>
#include <string.h>

#include "api/casting.h"
#include "api/info.h"
#include "api/options.h"
#include "api/scaling.h"
#include "api/tensor.h"
#include "catalog/dataset.h"
#include "read/read.h"
#include "virtual/stream.h"

enum { BLOCK_BYTES = 64 << 10, LOCATED_AT_ONCE = 1024 };

struct h5fast_stream {
  h5fast_object *dataset;
  h5fast_source *source; /* NULL until it is entered */
  h5fast_converter converter;
  int64_t row_items;
  h5fast_target out; /* of the read under way */
  int64_t stored_strides[H5FAST_MAX_NDIM];
  int64_t allocated;
  uint8_t *stored; /* for bytes read from the source that cannot go straight to their place */
  uint8_t *whole;  /* all the data, where only libhdf5 can find it */
  h5fast_virtual_stream *virtual;

  /* For chunked data. */
  h5fast_chunk *chunks; /* in C order */
  int64_t band_count, band_chunks, chunk_bytes;
  int64_t chunk_strides[H5FAST_MAX_NDIM];
  h5fast_decoder *decoder;
  int slot_count; /* 0 if the chunks are unfiltered and already in memory */
  struct {
    int64_t band; /* or -1 */
    uint8_t *bytes;
  } slots[2];
};

static const int64_t zero_strides[H5FAST_MAX_NDIM];

#define FAIL(stream, status, ...) H5FAST_OBJECT_FAIL(error, status, (stream)->dataset, __VA_ARGS__)

/* Moves to the next chunk in C order. */
static void advance(const h5fast_object *dataset, int64_t *origin) {
  for (int axis = dataset->rank - 1; axis >= 0; axis--) {
    origin[axis] = h5fast_size_add(origin[axis], dataset->chunk_shape[axis]);
    if (origin[axis] < dataset->shape[axis]) return;
    origin[axis] = 0;
  }
}

/* ---- Reading ---- */

static h5fast_status fail_to_fit(const h5fast_stream *stream, h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  return h5fast_fail_to_fit(&stream->converter, dataset->file->name, dataset->name, error);
}

/* Converts stored items into `out`, where they are those from number `item` on, in C order. Whole
 * rows go at once, and the rest by runs along the last axis. */
static h5fast_status convert(const h5fast_stream *stream, const uint8_t *from, int64_t item,
                             int64_t count, h5fast_error *error) {
  const h5fast_converter *converter = &stream->converter;
  const h5fast_target *out = &stream->out;
  int64_t box[H5FAST_MAX_NDIM], last = out->rank - 1;
  memcpy(box, out->shape, (size_t)out->rank * sizeof *box);
  for (int64_t now; count > 0; item += now, count -= now, from += now * converter->from_size) {
    uint8_t *to = out->data;
    for (int64_t axis = last, rest = item; rest; rest /= box[axis--])
      to += rest % box[axis] * out->strides[axis];
    bool fits;
    if (item % stream->row_items == 0 && count >= stream->row_items) {
      box[0] = count / stream->row_items;
      now = box[0] * stream->row_items;
      fits = h5fast_convert_box(converter, out->rank, box, from, stream->stored_strides, to,
                                out->strides);
      box[0] = out->shape[0];
    } else {
      now = H5FAST_MIN(count, box[last] - item % box[last]);
      fits = h5fast_convert(converter, from, converter->from_size, to, out->strides[last],
                            (size_t)now);
    }
    if (!fits) return fail_to_fit(stream, error);
  }
  return H5FAST_OK;
}

static h5fast_status read_contiguous(h5fast_stream *stream, int64_t first_row,
                                     h5fast_error *error) {
  const h5fast_source *source = stream->source;
  const char *name = stream->dataset->name;
  int64_t size = stream->converter.from_size, items = stream->out.shape[0] * stream->row_items;
  int64_t offset = stream->dataset->offset + first_row * stream->row_items * size;
  if (source->bytes) return convert(stream, source->bytes + offset, 0, items, error);

  bool is_in_place = stream->converter.copies;
  for (int axis = 0; axis < stream->out.rank; axis++)
    is_in_place &=
        stream->out.shape[axis] == 1 || stream->out.strides[axis] == stream->stored_strides[axis];
  for (int64_t done = 0, now; done < items; done += now) {
    now = is_in_place ? items : H5FAST_MIN(items - done, BLOCK_BYTES / size);
    H5FAST_TRY(h5fast_source_read(source, offset + done * size, (size_t)(now * size),
                                  is_in_place ? stream->out.data : stream->stored, name, error));
    if (!is_in_place) H5FAST_TRY(convert(stream, stream->stored, done, now, error));
  }
  return h5fast_source_verify(source, name, error);
}

static h5fast_status decode_chunk(h5fast_stream *stream, const h5fast_chunk *chunk,
                                  const int64_t *origin, uint8_t *out, h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  h5fast_decoded decoded;
  return stream->decoder
             ? h5fast_chunk_decode(dataset, stream->source, origin, chunk, stream->decoder,
                                   stream->stored, out, 0, &decoded, error)
             : h5fast_source_read(stream->source, chunk->offset, (size_t)chunk->size, out,
                                  dataset->name, error);
}

static h5fast_status decode_band(h5fast_stream *stream, int64_t band, h5fast_error *error) {
  int slot = (int)(band % stream->slot_count);
  if (stream->slots[slot].band == band) return H5FAST_OK;
  stream->slots[slot].band = -1;

  const h5fast_chunk *chunks = stream->chunks + band * stream->band_chunks;
  int64_t origin[H5FAST_MAX_NDIM] = {band * stream->dataset->chunk_shape[0]};
  for (int64_t i = 0; i < stream->band_chunks; i++, advance(stream->dataset, origin))
    if (chunks[i].size)
      H5FAST_TRY(decode_chunk(stream, &chunks[i], origin,
                              stream->slots[slot].bytes + i * stream->chunk_bytes, error));
  if (!stream->source->bytes)
    H5FAST_TRY(h5fast_source_verify(stream->source, stream->dataset->name, error));
  stream->slots[slot].band = band;
  return H5FAST_OK;
}

/* `first_row` counts from the top of the band, which is decoded. */
static h5fast_status convert_band(const h5fast_stream *stream, int64_t band, int64_t first_row,
                                  int64_t rows, uint8_t *out, h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  const h5fast_chunk *chunks = stream->chunks + band * stream->band_chunks;
  int64_t origin[H5FAST_MAX_NDIM] = {0}, box[H5FAST_MAX_NDIM] = {rows};
  for (int64_t i = 0; i < stream->band_chunks; i++, advance(dataset, origin)) {
    uint8_t *to = out;
    for (int axis = 1; axis < dataset->rank; axis++) {
      box[axis] = H5FAST_MIN(dataset->chunk_shape[axis], dataset->shape[axis] - origin[axis]);
      to += origin[axis] * stream->out.strides[axis];
    }
    const uint8_t *from = dataset->fill;
    if (chunks[i].size) {
      from = stream->slot_count
                 ? stream->slots[band % stream->slot_count].bytes + i * stream->chunk_bytes
                 : stream->source->bytes + chunks[i].offset;
      from += first_row * stream->chunk_strides[0];
    }
    if (!h5fast_convert_box(&stream->converter, dataset->rank, box, from,
                            chunks[i].size ? stream->chunk_strides : zero_strides, to,
                            stream->out.strides))
      return fail_to_fit(stream, error);
  }
  return H5FAST_OK;
}

static h5fast_status read_chunked(h5fast_stream *stream, int64_t row, h5fast_error *error) {
  int64_t height = stream->dataset->chunk_shape[0], rows = stream->out.shape[0];
  for (int64_t done = 0, now; done < rows; done += now, row += now) {
    int64_t band = row / height, within = row % height;
    now = H5FAST_MIN(rows - done, height - within);
    if (stream->slot_count) H5FAST_TRY(decode_band(stream, band, error));
    uint8_t *out = stream->out.data + done * stream->out.strides[0];
    H5FAST_TRY(convert_band(stream, band, within, now, out, error));
  }
  return H5FAST_OK;
}

static h5fast_status read_virtual(h5fast_stream *stream, int64_t row, h5fast_error *error) {
  for (int64_t done = 0, now; (now = stream->out.shape[0] - done) > 0; done += now) {
    const uint8_t *items;
    H5FAST_TRY(h5fast_virtual_stream_read(stream->virtual, row + done, &now, &items, error));
    H5FAST_TRY(convert(stream, items, done * stream->row_items, now * stream->row_items, error));
  }
  return H5FAST_OK;
}

/* Fills all of `stream->out`. */
static h5fast_status read_rows(h5fast_stream *stream, int64_t first_row, h5fast_error *error) {
  const h5fast_target *out = &stream->out;
  if (stream->whole) {
    return convert(stream, stream->whole + first_row * stream->stored_strides[0], 0,
                   out->shape[0] * stream->row_items, error);
  }
  switch (stream->dataset->storage) {
    case H5FAST_STORAGE_CHUNKED:
      return read_chunked(stream, first_row, error);
    case H5FAST_STORAGE_CONTIGUOUS:
    case H5FAST_STORAGE_COMPACT:
      return read_contiguous(stream, first_row, error);
    case H5FAST_STORAGE_VIRTUAL:
      return read_virtual(stream, first_row, error);
    default:
      return h5fast_convert_box(&stream->converter, out->rank, out->shape, stream->dataset->fill,
                                zero_strides, out->data, out->strides)
                 ? H5FAST_OK
                 : fail_to_fit(stream, error);
  }
}

static h5fast_status take_target(h5fast_stream *stream, const h5fast_tensor *tensor,
                                 h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  h5fast_target *out = &stream->out;
  h5fast_dtype dtype = stream->converter.conversion.to;
  H5FAST_TRY(h5fast_target_init(out, tensor, dataset->file->name, dataset->name, error));
  if (out->dtype != dtype)
    return FAIL(stream, H5FAST_E_DTYPE, "the stream was opened for %s, but `out` holds %s",
                h5fast_dtype_text(dtype), h5fast_dtype_text(out->dtype));
  if (out->rank == dataset->rank &&
      !memcmp(out->shape + 1, dataset->shape + 1, (size_t)(out->rank - 1) * sizeof *out->shape))
    return H5FAST_OK;
  return h5fast_target_fail_shape(out, dataset->rank, dataset->shape,
                                  "; a stream's may differ only in the number of rows",
                                  dataset->file->name, dataset->name, error);
}

h5fast_status h5fast_stream_read(h5fast_stream *stream, int64_t first_row, const h5fast_tensor *out,
                                 int64_t *rows_read, h5fast_error *error) {
  if (rows_read) *rows_read = 0;
  H5FAST_REQUIRE(stream);
  H5FAST_REQUIRE(out);
  H5FAST_TRY(take_target(stream, out, error));
  int64_t total = stream->dataset->shape[0], rows = out->shape[0];
  if (first_row < 0 || first_row > total || (!rows_read && rows > total - first_row))
    return FAIL(stream, H5FAST_E_RANGE, "cannot read %lld rows from row %lld: it has %lld",
                (long long)rows, (long long)first_row, (long long)total);
  rows = stream->out.shape[0] = H5FAST_MIN(rows, total - first_row);
  if (rows > 0 && stream->row_items > 0) H5FAST_TRY(read_rows(stream, first_row, error));
  if (rows_read) *rows_read = rows;
  return H5FAST_OK;
}

/* ---- Opening ---- */

static h5fast_status budget(h5fast_stream *stream, int64_t bytes, h5fast_error *error) {
  int64_t limit = stream->dataset->file->options.max_bytes;
  stream->allocated = h5fast_size_add(stream->allocated, bytes);
  if (stream->allocated <= limit && stream->allocated < PTRDIFF_MAX) return H5FAST_OK;
  return FAIL(stream, H5FAST_E_LIMIT, "a stream needs at least %lld bytes, but max_bytes is %lld",
              (long long)stream->allocated, (long long)limit);
}

/* Written now, so that a read meets no page fault. Zeros would let the compiler call calloc. */
static uint8_t *allocate_resident(int64_t bytes) {
  uint8_t *memory = malloc((size_t)H5FAST_MAX(bytes, 1));
  return memory ? memset(memory, 0xff, (size_t)bytes) : NULL;
}

static h5fast_status allocate_stored(h5fast_stream *stream, int64_t bytes, h5fast_error *error) {
  H5FAST_TRY(budget(stream, bytes, error));
  stream->stored = allocate_resident(bytes);
  return stream->stored ? H5FAST_OK : H5FAST_OBJECT_FAIL_MEMORY(error, stream->dataset);
}

static h5fast_status locate_chunks(h5fast_stream *stream, int64_t count, int64_t *largest,
                                   h5fast_error *error) {
  stream->chunks = calloc((size_t)count, sizeof *stream->chunks);
  size_t rank = (size_t)stream->dataset->rank;
  int64_t origin[H5FAST_MAX_NDIM] = {0};
  int64_t *origins = malloc((size_t)H5FAST_MIN(count, LOCATED_AT_ONCE) * rank * sizeof *origins);
  h5fast_status status =
      stream->chunks && origins ? H5FAST_OK : H5FAST_OBJECT_FAIL_MEMORY(error, stream->dataset);
  for (int64_t first = 0; first < count && status == H5FAST_OK; first += LOCATED_AT_ONCE) {
    size_t batch = (size_t)H5FAST_MIN(count - first, LOCATED_AT_ONCE);
    for (size_t i = 0; i < batch; i++, advance(stream->dataset, origin))
      memcpy(origins + i * rank, origin, rank * sizeof *origin);
    status = h5fast_chunks_locate(stream->dataset, origins, batch, stream->chunks + first, error);
  }
  free(origins);
  H5FAST_TRY(status);
  for (int64_t i = 0; i < count; i++) *largest = H5FAST_MAX(*largest, stream->chunks[i].size);
  return H5FAST_OK;
}

static h5fast_status create_decoder(h5fast_stream *stream, h5fast_error *error) {
  const h5fast_pipeline *pipeline = &stream->dataset->pipeline;
  H5FAST_TRY(budget(stream, h5fast_decoder_need(pipeline), error));
  stream->decoder = h5fast_decoder_create();
  h5fast_status status =
      stream->decoder ? h5fast_decoder_reserve(stream->decoder, pipeline) : H5FAST_E_MEMORY;
  if (status == H5FAST_E_UNSUPPORTED)
    return FAIL(stream, status,
                "cannot stream it, since blosc, bzip2 and szip allocate as they decode; use "
                "h5fast_load_slab, or "
                "store it with zstd, lz4, lzf or gzip");
  return status ? H5FAST_OBJECT_FAIL_MEMORY(error, stream->dataset) : H5FAST_OK;
}

static h5fast_status allocate_slots(h5fast_stream *stream, int64_t band_bytes,
                                    h5fast_error *error) {
  bool has_second = stream->band_count > 1 && budget(stream, band_bytes, NULL) == H5FAST_OK;
  stream->slot_count = has_second ? 2 : 1;
  for (int slot = 0; slot < stream->slot_count; slot++) {
    stream->slots[slot].band = -1;
    stream->slots[slot].bytes = allocate_resident(band_bytes);
    if (!stream->slots[slot].bytes) return H5FAST_OBJECT_FAIL_MEMORY(error, stream->dataset);
  }
  return H5FAST_OK;
}

static h5fast_status prepare_chunks(h5fast_stream *stream, h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  int64_t grid[H5FAST_MAX_NDIM] = {0}, item_size = stream->converter.from_size;
  for (int axis = 0; axis < dataset->rank; axis++)
    grid[axis] = (dataset->shape[axis] - 1) / dataset->chunk_shape[axis] + 1;
  stream->band_count = grid[0];
  stream->band_chunks = h5fast_size_of_shape(dataset->rank - 1, grid + 1, 1);
  stream->chunk_bytes = h5fast_size_of_shape(dataset->rank, dataset->chunk_shape, item_size);
  h5fast_dense_strides(dataset->rank, dataset->chunk_shape, item_size, stream->chunk_strides);

  bool filtered = dataset->pipeline.count > 0, must_read = !stream->source->bytes;
  int64_t count = h5fast_size_multiply(stream->band_count, stream->band_chunks), largest = 0;
  int64_t band_bytes =
      filtered || must_read ? h5fast_size_multiply(stream->band_chunks, stream->chunk_bytes) : 0;
  int64_t table_bytes = h5fast_size_multiply(count, sizeof(h5fast_chunk));
  H5FAST_TRY(budget(stream, h5fast_size_add(table_bytes, band_bytes), error));
  if (filtered) H5FAST_TRY(create_decoder(stream, error));
  H5FAST_TRY(locate_chunks(stream, count, &largest, error));
  if (filtered && must_read) H5FAST_TRY(allocate_stored(stream, largest, error));
  return band_bytes ? allocate_slots(stream, band_bytes, error) : H5FAST_OK;
}

/* True if all that stops the dataset from streaming is that our parser cannot find its chunks. */
static bool is_only_declined(const h5fast_object *dataset) {
  return dataset->declined && dataset->storage != H5FAST_STORAGE_EXTERNAL &&
         h5fast_pipeline_is_built_in(&dataset->pipeline);
}

static h5fast_status read_whole(h5fast_stream *stream, h5fast_error *error) {
  h5fast_object *dataset = stream->dataset;
  const h5fast_conversion *wanted = &stream->converter.conversion;
  h5fast_axis axes[H5FAST_MAX_NDIM];
  int64_t bytes = stream->converter.from_size;
  for (int axis = dataset->rank - 1; axis >= 0; axis--) {
    axes[axis] = (h5fast_axis){.step = 1, .count = dataset->shape[axis], .stride = bytes};
    bytes = h5fast_size_multiply(bytes, dataset->shape[axis]);
  }
  H5FAST_TRY(budget(stream, bytes, error));
  if (!(stream->whole = allocate_resident(bytes))) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  h5fast_request request = {.dataset = dataset,
                            .axes = axes,
                            .destination = stream->whole,
                            .conversion = {.from = wanted->from,
                                           .to = wanted->from,
                                           .from_swapped = wanted->from_swapped,
                                           .to_swapped = wanted->from_swapped}};
  return h5fast_read_requests(&request, 1, &(h5fast_call){.allocated = stream->allocated}, error);
}

static h5fast_status choose_converter(h5fast_stream *stream, h5fast_dtype dtype,
                                      const h5fast_read_options *given, h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  h5fast_file *file = dataset->file;
  h5fast_read_options options;
  H5FAST_TRY(h5fast_read_options_complete(given, file->name, dataset->name, &options, error));
  H5FAST_TRY(h5fast_require_shape(dataset->rank, file->name, dataset->name, error));
  if (dataset->rank == 0)
    return FAIL(stream, H5FAST_E_SHAPE, "has shape (), so it has no rows; use h5fast_load");
  if (h5fast_scaling_varies(&options))
    return FAIL(stream, H5FAST_E_UNSUPPORTED,
                "a stream takes one scale and one bias, not arrays; use h5fast_load_slab");
  return h5fast_casting_choose(&dataset->type, dtype, &options, file->name, dataset->name,
                               &stream->converter, error);
}

static h5fast_status open_source(h5fast_object *source, const h5fast_conversion *conversion,
                                 int64_t *allocated, h5fast_stream **stream, h5fast_error *error);
static const h5fast_source_streams source_streams = {open_source, h5fast_stream_read,
                                                     h5fast_stream_close};

static h5fast_status prepare(h5fast_stream *stream, h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  h5fast_file *file = dataset->file;
  H5FAST_TRY(h5fast_dataset_check_sound(dataset, error));
  if (dataset->slow_reason && !is_only_declined(dataset))
    return FAIL(stream, H5FAST_E_UNSUPPORTED, "cannot stream it, because %s; use h5fast_load_slab",
                dataset->slow_reason);
  if (dataset->type.widened)
    return FAIL(stream, H5FAST_E_UNSUPPORTED,
                "cannot stream numbers of an unusual precision; use h5fast_load_slab");
  if (!h5fast_source_enter(file->source))
    return h5fast_file_fail_closed(file, dataset->name, error);
  stream->source = file->source;

  stream->row_items = h5fast_size_of_shape(dataset->rank - 1, dataset->shape + 1, 1);
  h5fast_dense_strides(dataset->rank, dataset->shape, stream->converter.from_size,
                       stream->stored_strides);
  if (stream->row_items == 0 || dataset->shape[0] == 0) return H5FAST_OK;
  if (dataset->slow_reason) return read_whole(stream, error);
  if (dataset->virtual)
    return h5fast_virtual_stream_open(stream->dataset, &source_streams, &stream->allocated,
                                      &stream->virtual, error);
  if (dataset->storage == H5FAST_STORAGE_CHUNKED) return prepare_chunks(stream, error);
  if (h5fast_is_one_run(dataset) && !file->source->bytes) {
    int64_t bytes =
        h5fast_size_of_shape(dataset->rank, dataset->shape, stream->converter.from_size);
    return allocate_stored(stream, H5FAST_MIN(bytes, BLOCK_BYTES), error);
  }
  return H5FAST_OK;
}

h5fast_status h5fast_stream_open(h5fast_file *file, const char *name, h5fast_dtype dtype,
                                 const h5fast_read_options *options, h5fast_stream **stream,
                                 h5fast_error *error) {
  H5FAST_REQUIRE(stream);
  *stream = NULL;
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  h5fast_stream *made = calloc(1, sizeof *made);
  if (!made) return h5fast_fail_memory(error, file->name, name);
  h5fast_status status = h5fast_find_kind(file, name, H5FAST_DATASET, &made->dataset, error);
  if (!status) status = choose_converter(made, dtype, options, error);
  if (!status) status = prepare(made, error);
  if (status)
    h5fast_stream_close(made);
  else
    *stream = made;
  return status;
}

static h5fast_status open_source(h5fast_object *source, const h5fast_conversion *conversion,
                                 int64_t *allocated, h5fast_stream **stream, h5fast_error *error) {
  h5fast_stream *made = calloc(1, sizeof *made);
  if (!made) {
    h5fast_status status = H5FAST_OBJECT_FAIL_MEMORY(error, source);
    h5fast_object_release(source);
    return status;
  }
  made->dataset = source;
  made->allocated = *allocated;
  h5fast_converter_init(&made->converter, conversion);
  h5fast_status status = prepare(made, error);
  *allocated = made->allocated;
  if (status)
    h5fast_stream_close(made);
  else
    *stream = made;
  return status;
}

void h5fast_stream_close(h5fast_stream *stream) {
  if (!stream) return;
  h5fast_virtual_stream_close(stream->virtual);
  for (int slot = 0; slot < stream->slot_count; slot++) free(stream->slots[slot].bytes);
  free(stream->stored);
  free(stream->whole);
  free(stream->chunks);
  if (stream->decoder) h5fast_decoder_destroy(stream->decoder);
  if (stream->source) h5fast_source_leave(stream->source);
  if (stream->dataset) h5fast_object_release(stream->dataset);
  free(stream);
}
