/* Takes a source's items through its virtual dataset's type.
 *
 * Mostly the two types are one, and the request is just queued. Numbers of another type are
 * converted twice, first to the virtual type, and libhdf5 converts any other kind of item. */
#include <string.h>

#include "convert/item_map.h"
#include "engine/staging.h"
#include "virtual/splitter.h"

static h5fast_status enqueue(h5fast_source_queue *queue, const h5fast_request *request,
                             const h5fast_held_source *held) {
  if (!request->dataset->virtual) return h5fast_queue_add(queue, request, held);
  H5FAST_TRY(h5fast_queue_hold(queue, held));
  return h5fast_virtual_split(queue, request);
}

static h5fast_status convert_twice(h5fast_source_queue *queue, const h5fast_request *request,
                                   const h5fast_held_source *held,
                                   const h5fast_conversion *to_virtual) {
  const h5fast_type *shown = &held->owner->type;
  h5fast_request *staged = h5fast_stage(request, shown->memory_size, &queue->scratch);
  if (!staged) return H5FAST_OBJECT_FAIL_ARENA(queue->error, held->owner, &queue->scratch);
  staged->conversion = *to_virtual;
  H5FAST_TRY(h5fast_queue_flush(queue, enqueue(queue, staged, held)));
  return h5fast_deliver(request, held->owner, shown, staged->destination, &queue->scratch,
                        queue->call, queue->error);
}

static h5fast_status forward_numbers(h5fast_source_queue *queue, h5fast_request *request,
                                     const h5fast_held_source *held) {
  const h5fast_type *shown = &held->owner->type, *stored = &held->object->type;
  const h5fast_conversion *asked = &request->conversion;
  h5fast_conversion to_virtual = {.from = stored->dtype,
                                  .from_swapped = stored->swapped,
                                  .to = shown->dtype,
                                  .to_swapped = shown->swapped,
                                  .saturate = true};
  if (!asked->items && asked->from == shown->dtype && asked->to == shown->dtype &&
      asked->from_swapped == shown->swapped && !asked->has_scale && !asked->has_bias &&
      !asked->axis_scaling) {
    to_virtual.to_swapped = asked->to_swapped;
    request->conversion = to_virtual;
    return enqueue(queue, request, held);
  }
  const h5fast_arena earlier = queue->scratch;
  h5fast_status status = convert_twice(queue, request, held, &to_virtual);
  h5fast_arena_rewind(&queue->scratch, &earlier);
  return status;
}

h5fast_status h5fast_virtual_forward(h5fast_source_queue *queue, h5fast_request *request,
                                     const h5fast_held_source *held) {
  const h5fast_object *source = held->object;
  const h5fast_type *shown = &held->owner->type;
  /* For a type with pointers, libhdf5 describes the memory form and our parser the stored one. */
  bool are_comparable = !shown->has_pointers || !held->owner->format == !source->format;
  if (are_comparable && h5fast_types_are_alike(shown, &source->type))
    return enqueue(queue, request, held);
  if (!request->form.type && h5fast_type_is_real(shown) && h5fast_type_is_real(&source->type))
    return forward_numbers(queue, request, held);
  if (source->virtual || !h5fast_file_is_trusted(source->file)) {
    return H5FAST_OBJECT_FAIL(queue->error, H5FAST_E_UNSUPPORTED, held->owner,
                              "its virtual source, the dataset '%.100s' of the file '%.100s', has "
                              "another type, which only libhdf5 can convert, and %s; read that "
                              "source itself",
                              source->name, source->file->name,
                              source->virtual ? "is virtual too" : "trusted=False forbids that");
  }
  if (!request->form.type) request->form.type = shown;
  request->form.is_foreign = true;
  return h5fast_queue_add(queue, request, held);
}

h5fast_status h5fast_virtual_fill(h5fast_source_queue *queue, h5fast_request *request,
                                  h5fast_object *dataset) {
  const h5fast_held_source keeps_alive = {.owner = dataset};
  const h5fast_type *whole = &dataset->type, *wanted = request->form.type;
  request->form.type = NULL; /* the fill value is kept in its memory form */
  if (!wanted || wanted->type_class != H5FAST_CLASS_COMPOUND)
    return h5fast_queue_add(queue, request, &keeps_alive);

  /* Only some members may be wanted. */
  h5fast_item_map *map = h5fast_arena_take(&queue->scratch, 1, sizeof *map);
  h5fast_item_step *steps = h5fast_arena_take(&queue->scratch, wanted->member_count, sizeof *steps);
  if (!map || !steps) return H5FAST_OBJECT_FAIL_ARENA(queue->error, dataset, &queue->scratch);
  *map = (h5fast_item_map){
      .from_size = whole->memory_size, .to_size = wanted->memory_size, .steps = steps};
  for (const h5fast_member *to = wanted->members; to < wanted->members + wanted->member_count;
       to++) {
    const h5fast_member *from = whole->members, *end = from + whole->member_count;
    while (from < end && strcmp(from->name, to->name) != 0) from++;
    if (from == end) continue;
    steps[map->step_count++] = (h5fast_item_step){.kind = H5FAST_STEP_COPY,
                                                  .from_offset = from->memory_offset,
                                                  .to_offset = to->memory_offset,
                                                  .size = to->type->memory_size};
  }
  request->conversion.items = map;
  if (!h5fast_item_map_complete(map)) return H5FAST_OK;
  return h5fast_queue_flush(queue, h5fast_queue_add(queue, request, &keeps_alive));
}
