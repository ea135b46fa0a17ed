#include "engine/staging.h"

#include "catalog/dataset.h"
#include "engine/engine.h"

h5fast_request *h5fast_stage(const h5fast_request *request, size_t size, h5fast_arena *arena) {
  int rank = h5fast_request_rank(request);
  h5fast_axis *axes = h5fast_arena_take(arena, rank, sizeof *axes);
  h5fast_request *dense = h5fast_arena_take(arena, 1, sizeof *dense);
  void *buffer = h5fast_arena_take(arena, h5fast_request_items(request), size);
  if (!axes || !dense || !buffer) return NULL;
  for (int64_t i = rank - 1, stride = (int64_t)size; i >= 0; stride *= axes[i--].count) {
    axes[i] = request->axes[i];
    axes[i].stride = stride;
  }
  *dense = (h5fast_request){
      .dataset = request->dataset, .axes = axes, .flat = request->flat, .destination = buffer};
  return dense;
}

h5fast_status h5fast_deliver(const h5fast_request *request, const h5fast_object *owner,
                             const h5fast_type *type, const void *staged, h5fast_arena *arena,
                             const h5fast_call *call, h5fast_error *error) {
  int rank = h5fast_request_rank(request);
  h5fast_axis *axes = h5fast_arena_take(arena, rank, sizeof *axes);
  int64_t *shape = h5fast_arena_take(arena, rank, sizeof *shape);
  if (!axes || !shape) return H5FAST_OBJECT_FAIL_ARENA(error, owner, arena);
  for (int i = 0; i < rank; i++) {
    shape[i] = request->axes[i].count;
    axes[i] = (h5fast_axis){.step = 1, .count = shape[i], .stride = request->axes[i].stride};
    if (!request->places || !request->places[i]) continue;
    int64_t *indices = h5fast_arena_take(arena, shape[i], sizeof *indices);
    if (!(axes[i].indices = indices)) return H5FAST_OBJECT_FAIL_ARENA(error, owner, arena);
    for (int64_t item = 0; item < shape[i]; item++) indices[item] = item;
  }
  const h5fast_object like = {.file = owner->file,
                              .name = owner->name,
                              .type = {.dtype = type->dtype, .memory_size = type->memory_size},
                              .rank = rank,
                              .shape = shape};
  h5fast_request from_memory = {
      .dataset = h5fast_dataset_in_memory(&like, staged, rank ? shape[0] : 1),
      .axes = axes,
      .destination = request->destination,
      .conversion = request->conversion,
      .places = request->places};
  if (!from_memory.dataset) return H5FAST_OBJECT_FAIL_MEMORY(error, owner);
  h5fast_call quiet = {.threads = call->threads, .allocated = call->allocated};
  h5fast_status status = h5fast_engine_run(&from_memory, 1, &quiet, NULL, error);
  h5fast_object_release(from_memory.dataset);
  return status;
}
