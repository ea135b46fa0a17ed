/* A virtual dataset's stream has a stream on each of its sources, and a window of rows read from
 * that. A block of its own rows is filled, and then written over by each mapping in turn. */
#include <stdlib.h>
#include <string.h>

#include "catalog/dataset.h"
#include "virtual/dataset.h"
#include "virtual/stream.h"

enum { BLOCK_BYTES = 64 << 10, WINDOW_BYTES = 16 << 10 };

typedef struct window {
  const h5fast_virtual_source *source;
  const h5fast_object *object; /* the stream's */
  h5fast_stream *stream;
  int64_t row_items;
  int64_t first, end; /* the items that it has, in the source's C order */
  h5fast_tensor rows;
  struct window *next;
} window;

/* For each slab of the virtual dataset. */
typedef struct {
  window *from;
  h5fast_slabs part;
} supply;

struct h5fast_virtual_stream {
  h5fast_object *dataset;
  const h5fast_source_streams *sources;
  h5fast_arena arena;
  window *windows;
  supply *supplies;
  int64_t *touched, touched_count; /* slabs, by priority */
  int64_t item_size, capacity, first_row, end_row;
  int64_t pitches[H5FAST_MAX_NDIM], positions[H5FAST_MAX_NDIM];
  uint8_t *block;
};

/* ---- Reading ---- */

/* Copies `count` items, from this ordinal of the mapping on. */
static h5fast_status copy_items(h5fast_virtual_stream *stream, const supply *slab, int64_t ordinal,
                                int64_t count, uint8_t *to, h5fast_error *error) {
  window *from = slab->from;
  int last = slab->part.rank - 1;
  for (int64_t now; count > 0; count -= now, ordinal += now, to += now * stream->item_size) {
    const int64_t *positions = stream->positions;
    const h5fast_span *spans = h5fast_slabs_locate(&slab->part, ordinal, stream->positions);
    int64_t item = 0;
    for (int axis = 0; axis <= last; axis++) {
      item *= from->object->shape[axis];
      item += h5fast_span_coordinate(&spans[axis], positions[axis]);
    }
    if (item < from->first || item >= from->end) {
      int64_t row = item / from->row_items, rows;
      from->end = 0;
      H5FAST_TRY(stream->sources->read(from->stream, row, &from->rows, &rows, error));
      from->first = row * from->row_items;
      from->end = from->first + rows * from->row_items;
    }
    now = H5FAST_MIN(h5fast_span_run(&spans[last], positions[last]), count);
    now = H5FAST_MIN(now, from->end - item);
    memcpy(to, (uint8_t *)from->rows.data + (item - from->first) * stream->item_size,
           (size_t)(now * stream->item_size));
  }
  return H5FAST_OK;
}

static h5fast_status write_slab(h5fast_virtual_stream *stream, int64_t slab, int axis,
                                int64_t ordinal, uint8_t *to, h5fast_error *error) {
  const h5fast_virtual *layout = stream->dataset->virtual;
  const h5fast_span *span = &layout->slabs[slab].spans[axis];
  int64_t low = axis ? 0 : stream->first_row, high = axis ? layout->shape[axis] : stream->end_row;
  int64_t end = H5FAST_MIN(h5fast_span_positions_before(span, high), span->length);
  bool is_last = axis + 1 == layout->rank;
  for (int64_t position = h5fast_span_positions_before(span, low), count; position < end;
       position += count) {
    count = is_last ? H5FAST_MIN(h5fast_span_run(span, position), end - position) : 1;
    int64_t own = ordinal + span->before + position * span->weight;
    uint8_t *at = to + (h5fast_span_coordinate(span, position) - low) * stream->pitches[axis];
    H5FAST_TRY(is_last ? copy_items(stream, &stream->supplies[slab], own, count, at, error)
                       : write_slab(stream, slab, axis + 1, own, at, error));
  }
  return H5FAST_OK;
}

static void find_slabs(h5fast_virtual_stream *stream, int64_t node) {
  const h5fast_virtual *layout = stream->dataset->virtual;
  const int64_t *rows = layout->boxes + 2 * node * layout->rank;
  if (rows[0] >= stream->end_row || rows[1] <= stream->first_row) return;
  if (node < layout->leaves) {
    find_slabs(stream, 2 * node);
    find_slabs(stream, 2 * node + 1);
    return;
  }
  /* Sorted by insertion, since qsort may allocate. */
  int64_t slab = node - layout->leaves, *at = stream->touched + stream->touched_count++;
  for (; at > stream->touched && layout->slabs[at[-1]].priority > layout->slabs[slab].priority;
       at--)
    *at = at[-1];
  *at = slab;
}

h5fast_status h5fast_virtual_stream_read(h5fast_virtual_stream *stream, int64_t first_row,
                                         int64_t *rows, const uint8_t **items,
                                         h5fast_error *error) {
  *rows = H5FAST_MIN(*rows, stream->capacity);
  *items = stream->block;
  stream->first_row = first_row;
  stream->end_row = first_row + *rows;
  size_t size = (size_t)(*rows * stream->pitches[0]), filled = (size_t)stream->item_size;
  memcpy(stream->block, stream->dataset->virtual->unmapped.fill, filled);
  for (; filled < size; filled *= 2)
    memcpy(stream->block + filled, stream->block, H5FAST_MIN(filled, size - filled));
  stream->touched_count = 0;
  find_slabs(stream, 1);
  for (int64_t i = 0; i < stream->touched_count; i++)
    H5FAST_TRY(write_slab(stream, stream->touched[i], 0, 0, stream->block, error));
  return H5FAST_OK;
}

/* ---- Opening ---- */

/* Written now, so that a read meets no page fault. */
static void *take_resident(h5fast_virtual_stream *stream, int64_t count, int64_t size) {
  void *memory = h5fast_arena_take(&stream->arena, count, (size_t)size);
  return memory ? memset(memory, 0, (size_t)(count * size)) : NULL;
}

#define FAIL_ARENA(stream) H5FAST_OBJECT_FAIL_ARENA(error, (stream)->dataset, &(stream)->arena)

static h5fast_status open_window(h5fast_virtual_stream *stream, h5fast_virtual_source *source,
                                 h5fast_error *error) {
  h5fast_object *dataset = stream->dataset, *object;
  window *made = take_resident(stream, 1, sizeof *made);
  if (!made) return FAIL_ARENA(stream);
  bool exists;
  H5FAST_TRY(h5fast_virtual_source_open(dataset, source, &object, &exists, error));
  const h5fast_type *shown = &dataset->type, *stored = &object->type;
  h5fast_conversion conversion = {.from = stored->dtype,
                                  .from_swapped = stored->swapped,
                                  .to = shown->dtype,
                                  .to_swapped = shown->swapped,
                                  .saturate = true};
  bool is_alike = h5fast_types_are_alike(shown, stored);
  if (is_alike) conversion.from = shown->dtype;
  h5fast_status status = h5fast_virtual_source_verify(dataset, source, error);
  if (!status && (object->virtual || object->rank < 1 ||
                  !(is_alike || (h5fast_type_is_real(shown) && h5fast_type_is_real(stored))))) {
    status = H5FAST_OBJECT_FAIL(error, H5FAST_E_UNSUPPORTED, dataset,
                                "cannot stream it, since its source '%.120s' is virtual, has no "
                                "rows, or has another kind of type; use h5fast_load_slab",
                                object->name);
  }
  if (status) {
    h5fast_object_release(object);
    return status;
  }
  H5FAST_TRY(stream->sources->open(object, &conversion, &stream->arena.used, &made->stream, error));
  made->source = source;
  made->object = object;
  made->next = stream->windows;
  stream->windows = made;
  made->row_items = h5fast_size_of_shape(object->rank - 1, object->shape + 1, 1);
  int64_t row_bytes = h5fast_size_multiply(made->row_items, stream->item_size);
  if (h5fast_size_of_shape(object->rank, object->shape, 1) == INT64_MAX) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_LIMIT, object,
                              "it has too many items to stream; use h5fast_load_slab");
  }
  int64_t *shape = take_resident(stream, object->rank, sizeof *shape);
  if (!shape) return FAIL_ARENA(stream);
  memcpy(shape, object->shape, (size_t)object->rank * sizeof *shape);
  shape[0] = H5FAST_MIN(WINDOW_BYTES / H5FAST_MAX(row_bytes, 1) + 1, shape[0]);
  made->rows = (h5fast_tensor){take_resident(stream, shape[0], row_bytes), shown->dtype,
                               object->rank, shape, NULL};
  return made->rows.data ? H5FAST_OK : FAIL_ARENA(stream);
}

static h5fast_status prepare_slab(h5fast_virtual_stream *stream, int64_t slab,
                                  h5fast_error *error) {
  const h5fast_object *dataset = stream->dataset;
  const h5fast_virtual_mapping *mapping = dataset->virtual->slabs[slab].mapping;
  supply *made = &stream->supplies[slab];
  if (slab && dataset->virtual->slabs[slab - 1].mapping == mapping) {
    *made = made[-1];
    return H5FAST_OK;
  }
  for (made->from = stream->windows; made->from && made->from->source != mapping->source;)
    made->from = made->from->next;
  if (!made->from) {
    H5FAST_TRY(open_window(stream, mapping->source, error));
    made->from = stream->windows;
  }
  const h5fast_object *source = made->from->object;
  H5FAST_TRY(h5fast_virtual_part(dataset, mapping, source, &stream->arena, &made->part, error));
  for (int64_t i = 0; i < made->part.count * source->rank; i++) {
    if (h5fast_span_end(&made->part.spans[i]) > source->shape[i % source->rank])
      return h5fast_virtual_fail_too_small(dataset, source, error);
  }
  return H5FAST_OK;
}

h5fast_status h5fast_virtual_stream_open(h5fast_object *dataset,
                                         const h5fast_source_streams *sources, int64_t *allocated,
                                         h5fast_virtual_stream **opened, h5fast_error *error) {
  h5fast_virtual_stream *stream = *opened = calloc(1, sizeof *stream);
  if (!stream) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  stream->dataset = dataset;
  stream->sources = sources;
  stream->arena = (h5fast_arena){.used = *allocated, .limit = dataset->file->options.max_bytes};
  int64_t pitch = stream->item_size = (int64_t)dataset->type.size;
  for (int axis = dataset->rank - 1; axis >= 0; axis--) {
    stream->pitches[axis] = pitch;
    pitch = h5fast_size_multiply(pitch, dataset->shape[axis]);
  }
  int64_t slabs = dataset->virtual->slab_count;
  stream->capacity = H5FAST_MIN(BLOCK_BYTES / stream->pitches[0] + 1, dataset->shape[0]);
  if (!(stream->block = take_resident(stream, stream->capacity, stream->pitches[0])) ||
      !(stream->supplies = take_resident(stream, slabs, sizeof *stream->supplies)) ||
      !(stream->touched = take_resident(stream, slabs, sizeof *stream->touched))) {
    return FAIL_ARENA(stream);
  }
  for (int64_t slab = 0; slab < slabs; slab++) H5FAST_TRY(prepare_slab(stream, slab, error));
  *allocated = stream->arena.used;
  return H5FAST_OK;
}

void h5fast_virtual_stream_close(h5fast_virtual_stream *stream) {
  if (!stream) return;
  for (window *each = stream->windows; each; each = each->next)
    stream->sources->close(each->stream);
  h5fast_arena_free(&stream->arena);
  free(stream);
}
