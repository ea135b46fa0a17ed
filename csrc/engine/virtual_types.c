/* Takes a source's items through its virtual dataset's type.
 *
 * Mostly the two types are one, and the request is just queued. Otherwise the items are *staged*:
 * read into a buffer in the virtual type's memory form, and converted from there as was asked.
 * Variable-length values are always staged, since only their own file can decode them. */
#include <string.h>

#include "convert/item_map.h"
#include "engine/source_queue.h"

static h5fast_status enqueue(h5fast_source_queue *queue, const h5fast_request *request,
                             const h5fast_held_source *held) {
  if (!request->dataset->virtual) return h5fast_queue_add(queue, request, held);
  H5FAST_TRY(h5fast_queue_hold(queue, held));
  return h5fast_virtual_split(queue, request);
}

#define TAKE(pointer, count, size)                                                    \
  if (!((pointer) = h5fast_arena_take(&queue->scratch, count, size))) {               \
    return H5FAST_OBJECT_FAIL_ARENA(queue->error, request->dataset, &queue->scratch); \
  }

static const h5fast_item_map *map_copying(h5fast_source_queue *queue, size_t size) {
  h5fast_item_map *map = h5fast_arena_take(&queue->scratch, 1, sizeof *map);
  h5fast_item_step *step = h5fast_arena_take(&queue->scratch, 1, sizeof *step);
  return map && step ? h5fast_item_map_copying(size, map, step) : NULL;
}

/* Reads the request's items through `conversion`, into a dense buffer, now. */
static h5fast_status stage_by_engine(h5fast_source_queue *queue, const h5fast_request *request,
                                     const h5fast_held_source *held,
                                     const h5fast_conversion *conversion, size_t size, void *out) {
  int rank = h5fast_request_rank(request);
  h5fast_axis *axes;
  h5fast_request *dense;
  TAKE(axes, rank, sizeof *axes);
  TAKE(dense, 1, sizeof *dense);
  for (int64_t i = rank - 1, stride = (int64_t)size; i >= 0; stride *= axes[i--].count) {
    axes[i] = request->axes[i];
    axes[i].stride = stride;
  }
  *dense = (h5fast_request){.dataset = request->dataset,
                            .axes = axes,
                            .flat = request->flat,
                            .destination = out,
                            .conversion = *conversion};
  return h5fast_queue_flush(queue, enqueue(queue, dense, held));
}

static h5fast_status stage_by_libhdf5(h5fast_source_queue *queue, const h5fast_request *request,
                                      const h5fast_type *type, int64_t items, void *out) {
  h5fast_object *source = request->dataset;
  int rank = source->rank;
  int64_t *start, *points = NULL;
  TAKE(start, 3 * rank, sizeof *start);
  int64_t *count = start + rank, *step = count + rank;
  bool is_box = !request->flat;
  for (int i = 0; is_box && i < rank; i++) {
    const h5fast_axis *axis = &request->axes[i];
    start[i] = axis->start, count[i] = axis->count, step[i] = axis->step;
    is_box = !axis->indices;
  }
  if (!is_box) TAKE(points, items, (size_t)rank * sizeof *points);
  for (int i = 0; !is_box && i < rank; i++) start[i] = INT64_MAX, count[i] = 0, step[i] = 1;
  for (int64_t item = 0; !is_box && item < items; item++) {
    int64_t rest = request->flat ? request->axes->indices[item] : item;
    for (int i = rank - 1; i >= 0; i--) {
      const h5fast_axis *axis = request->flat ? NULL : &request->axes[i];
      int64_t length = axis ? axis->count : source->shape[i], at = rest % length;
      rest /= length;
      if (axis) at = axis->indices ? axis->indices[at] : axis->start + at * axis->step;
      points[item * rank + i] = at;
      start[i] = H5FAST_MIN(start[i], at);
      count[i] = H5FAST_MAX(count[i], at + 1);
    }
  }
  for (int i = 0; !is_box && i < rank; i++) count[i] -= start[i];
  h5fast_part part = {.type = type,
                      .start = start,
                      .count = count,
                      .step = step,
                      .points = rank ? points : NULL,
                      .point_count = items,
                      .arena = queue->part ? queue->part->arena : NULL};
  /* libhdf5 leaves alone the fields that the source lacks, and the gaps between fields. */
  memset(out, 0, (size_t)items * type->memory_size);
  h5fast_part_reader read = queue->options.read_part;
  H5FAST_TRY((read ? read : h5fast_dataset_read_part)(source, &part, out, queue->error));
  for (int64_t item = 1; rank == 0 && item < items; item++) /* a scalar, taken many times */
    memcpy((char *)out + (size_t)item * type->memory_size, out, type->memory_size);
  return H5FAST_OK;
}

static h5fast_status stage_decoded(h5fast_source_queue *queue, const h5fast_request *request,
                                   const h5fast_held_source *held, int64_t items, void *out) {
  const h5fast_part *part = queue->part;
  size_t size = request->dataset->type.size;
  h5fast_conversion copying = {.items = map_copying(queue, size)};
  void *stored;
  TAKE(stored, items, size);
  if (!copying.items) return H5FAST_OBJECT_FAIL_MEMORY(queue->error, request->dataset);
  H5FAST_TRY(stage_by_engine(queue, request, held, &copying, size, stored));
  memset(out, 0, (size_t)items * part->type->memory_size);
  return h5fast_dataset_decode(request->dataset, part->type, stored, (size_t)items, part->arena,
                               out, queue->error);
}

/* Carries out the request on staged items, as if they were its dataset. */
__attribute__((noinline)) static h5fast_status deliver(h5fast_source_queue *queue,
                                                       const h5fast_request *request,
                                                       const h5fast_object *owner, size_t size,
                                                       const void *staged) {
  int rank = h5fast_request_rank(request);
  h5fast_axis *axes;
  int64_t *shape;
  TAKE(axes, rank, sizeof *axes);
  TAKE(shape, rank, sizeof *shape);
  for (int i = 0; i < rank; i++) {
    shape[i] = request->axes[i].count;
    axes[i] = (h5fast_axis){.step = 1, .count = shape[i], .stride = request->axes[i].stride};
    if (!request->places || !request->places[i]) continue;
    int64_t *indices;
    TAKE(indices, shape[i], sizeof *indices);
    for (int64_t item = 0; item < shape[i]; item++) indices[item] = item;
    axes[i].indices = indices;
  }
  h5fast_object like = {.file = owner->file,
                        .name = owner->name,
                        .type = {.dtype = owner->type.dtype, .memory_size = size},
                        .rank = rank,
                        .shape = shape};
  h5fast_request from_memory = *request;
  from_memory.axes = axes;
  from_memory.flat = false;
  if (!(from_memory.dataset = h5fast_dataset_in_memory(&like, staged, rank ? shape[0] : 1)))
    return H5FAST_OBJECT_FAIL_MEMORY(queue->error, owner);
  h5fast_status status = h5fast_queue_flush(queue, h5fast_queue_add(queue, &from_memory, NULL));
  h5fast_object_release(from_memory.dataset);
  return status;
}

/* `to_virtual` is how the engine can convert the source's numbers, or NULL. */
static h5fast_status stage(h5fast_source_queue *queue, const h5fast_request *request,
                           const h5fast_held_source *held, const h5fast_conversion *to_virtual,
                           bool is_alike) {
  const h5fast_object *source = held->object;
  const h5fast_type *type = queue->part ? queue->part->type : &held->owner->type;
  int64_t items = 1;
  for (int i = 0; i < h5fast_request_rank(request); i++) items *= request->axes[i].count;
  void *staged;
  TAKE(staged, items, type->memory_size);
  H5FAST_TRY(h5fast_queue_flush(queue, H5FAST_OK));
  int64_t done = queue->done;
  if (to_virtual) {
    H5FAST_TRY(stage_by_engine(queue, request, held, to_virtual, type->memory_size, staged));
  } else if (is_alike && !source->slow_reason) {
    H5FAST_TRY(stage_decoded(queue, request, held, items, staged));
  } else if (source->virtual || (!is_alike && !h5fast_file_is_trusted(source->file))) {
    return H5FAST_OBJECT_FAIL(queue->error, H5FAST_E_UNSUPPORTED, held->owner,
                              "its virtual source, the dataset '%.100s' of the file '%.100s', has "
                              "another type, which only libhdf5 can convert, and %s; read that "
                              "source itself",
                              source->name, source->file->name,
                              source->virtual ? "is virtual too" : "trusted=False forbids that");
  } else {
    H5FAST_TRY(h5fast_queue_hold(queue, held));
    H5FAST_TRY(stage_by_libhdf5(queue, request, type, items, staged));
    h5fast_dataset_end_reads(held->object);
  }
  queue->done = done;
  return deliver(queue, request, held->owner, type->memory_size, staged);
}

h5fast_status h5fast_virtual_forward(h5fast_source_queue *queue, const h5fast_request *request,
                                     const h5fast_held_source *held) {
  const h5fast_type *shown = &held->owner->type, *stored = &held->object->type;
  const h5fast_conversion *asked = &request->conversion;
  bool is_alike = h5fast_types_are_alike(shown, stored);
  /* For a type with pointers, libhdf5 describes the memory form and our parser the stored one. */
  if (shown->has_pointers && !held->owner->format != !held->object->format) is_alike = false;
  if (is_alike && (!queue->part || held->object->virtual)) return enqueue(queue, request, held);

  bool are_numbers = !queue->part && h5fast_type_is_real(shown) && h5fast_type_is_real(stored);
  h5fast_request direct = *request;
  direct.conversion = (h5fast_conversion){.from = stored->dtype,
                                          .from_swapped = stored->swapped,
                                          .to = shown->dtype,
                                          .to_swapped = shown->swapped,
                                          .saturate = true};
  if (are_numbers && !asked->items && asked->from == shown->dtype && asked->to == shown->dtype &&
      asked->from_swapped == shown->swapped && !asked->has_scale && !asked->has_bias &&
      !asked->axis_scaling) {
    direct.conversion.to_swapped = asked->to_swapped;
    return enqueue(queue, &direct, held);
  }
  const h5fast_arena earlier = queue->scratch;
  h5fast_status status =
      stage(queue, request, held, are_numbers ? &direct.conversion : NULL, is_alike);
  if (status) status = h5fast_queue_flush(queue, status);
  h5fast_arena_rewind(&queue->scratch, &earlier);
  return status;
}

h5fast_status h5fast_virtual_fill(h5fast_source_queue *queue, const h5fast_request *request,
                                  h5fast_object *dataset) {
  const h5fast_held_source keeps_alive = {.owner = dataset};
  const h5fast_type *whole = &dataset->type, *wanted = queue->part ? queue->part->type : NULL;
  if (!wanted || wanted->type_class != H5FAST_CLASS_COMPOUND)
    return h5fast_queue_add(queue, request, &keeps_alive);

  /* Only some members may be wanted. */
  h5fast_item_map *map;
  TAKE(map, 1, sizeof *map);
  *map = (h5fast_item_map){.from_size = whole->memory_size, .to_size = wanted->memory_size};
  TAKE(map->steps, wanted->member_count, sizeof *map->steps);
  for (const h5fast_member *to = wanted->members; to < wanted->members + wanted->member_count;
       to++) {
    const h5fast_member *from = whole->members, *end = from + whole->member_count;
    while (from < end && strcmp(from->name, to->name) != 0) from++;
    if (from == end) continue;
    map->steps[map->step_count++] = (h5fast_item_step){.kind = H5FAST_STEP_COPY,
                                                       .from_offset = from->memory_offset,
                                                       .to_offset = to->memory_offset,
                                                       .size = to->type->memory_size};
  }
  h5fast_request members = *request;
  members.conversion.items = map;
  if (!h5fast_item_map_complete(map)) return H5FAST_OK;
  return h5fast_queue_flush(queue, h5fast_queue_add(queue, &members, &keeps_alive));
}

static h5fast_status split_part(h5fast_source_queue *queue, h5fast_request *request) {
  const h5fast_part *part = queue->part;
  const h5fast_object *dataset = request->dataset;
  int rank = dataset->rank;
  int64_t stride = (int64_t)part->type->memory_size, *indices;
  h5fast_axis *axes;
  TAKE(axes, rank + 1, sizeof *axes);
  request->axes = axes;
  if ((request->flat = part->points)) {
    if (h5fast_size_of_shape(rank, dataset->shape, 1) == INT64_MAX) {
      return H5FAST_OBJECT_FAIL(queue->error, H5FAST_E_LIMIT, dataset,
                                "it has too many items to number; read it by slices");
    }
    TAKE(indices, part->point_count, sizeof *indices);
    for (int64_t i = 0; i < part->point_count; i++) {
      indices[i] = 0;
      for (int axis = 0; axis < rank; axis++)
        indices[i] = indices[i] * dataset->shape[axis] + part->points[i * rank + axis];
    }
    *axes = (h5fast_axis){.count = part->point_count, .indices = indices, .stride = stride};
    stride *= part->point_count;
  }
  for (int i = rank - 1; !request->flat && i >= 0; stride *= part->count[i--]) {
    axes[i] =
        (h5fast_axis){part->start[i], part->step ? part->step[i] : 1, part->count[i], NULL, stride};
  }
  memset(request->destination, 0, (size_t)stride);
  if (!(request->conversion.items = map_copying(queue, part->type->memory_size)))
    return H5FAST_OBJECT_FAIL_MEMORY(queue->error, dataset);
  return h5fast_virtual_split(queue, request);
}

h5fast_status h5fast_read_items(h5fast_object *dataset, const h5fast_part *part, void *out,
                                h5fast_part_reader read, h5fast_error *error) {
  if (!dataset->virtual) return read(dataset, part, out, error);
  if (dataset->file->closed) return h5fast_file_fail_closed(dataset->file, dataset->name, error);
  h5fast_source_queue *queue =
      h5fast_queue_create(dataset, &(h5fast_run_options){.read_part = read}, error);
  if (!queue) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  queue->part = part;
  h5fast_request request = {.dataset = dataset, .destination = out};
  h5fast_status status = h5fast_queue_flush(queue, split_part(queue, &request));
  h5fast_queue_destroy(queue);
  return status;
}
