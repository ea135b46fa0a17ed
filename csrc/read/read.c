/* A request on a virtual dataset becomes requests on its sources. Every other takes one path:
 *
 *   fast       the engine, with all the other such requests of the call as one plan
 *   plugin     the same, on one thread, since it calls a filter that we cannot vouch for
 *   raw files  the engine, through a source that joins the files which hold the data
 *   form       the engine gathers the stored items, and our parser decodes them
 *   libhdf5    for what our parser declines, and for accelerate=False */
#include "read/read.h"

#include <stdlib.h>
#include <string.h>

#include "catalog/dataset.h"
#include "convert/item_map.h"
#include "engine/direct.h"
#include "engine/engine.h"
#include "engine/staging.h"
#include "format/values.h"
#include "libhdf5/libhdf5.h"
#include "read/arrivals.h"
#include "read/raw_files.h"
#include "read/tiles.h"
#include "source/crc.h"
#include "virtual/read.h"

typedef enum { FAST, PLUGIN, RAW_FILES, FORM, LIBHDF5 } path;

static path choose_path(const h5fast_request *request) {
  const h5fast_object *dataset = request->dataset;
  if (request->form.is_foreign) return LIBHDF5;
  if (!dataset->slow_reason) return request->form.type ? FORM : FAST;
  /* The libhdf5 path explains a refusal, or a plugin that is missing. */
  if (!h5fast_file_is_trusted(dataset->file) || !dataset->format ||
      h5fast_values_obstacle(&dataset->type) || !h5fast_plugins_find(&dataset->pipeline)) {
    return LIBHDF5;
  }
  return request->form.type                            ? FORM
         : dataset->storage == H5FAST_STORAGE_EXTERNAL ? RAW_FILES
                                                       : PLUGIN;
}

static h5fast_status run_engine(path taken, const h5fast_request *requests, size_t count,
                                h5fast_call *call, h5fast_error *error) {
  if (taken == RAW_FILES) return h5fast_read_raw_files(requests, call, error);
  const int threads = call->threads;
  if (taken == PLUGIN) call->threads = 1;
  bool is_remote = false;
  for (size_t i = 0; i < count; i++)
    is_remote |= h5fast_source_is_remote(requests[i].dataset->file->source);
  h5fast_status status = is_remote ? h5fast_read_as_it_arrives(requests, count, call, error)
                                   : h5fast_engine_run(requests, count, call, NULL, error);
  call->threads = threads;
  return status;
}

static const h5fast_item_map *map_copying(size_t size, h5fast_arena *arena) {
  h5fast_item_map *map = h5fast_arena_take(arena, 1, sizeof *map);
  h5fast_item_step *step = h5fast_arena_take(arena, 1, sizeof *step);
  return map && step ? h5fast_item_map_copying(size, map, step) : NULL;
}

static h5fast_status gather_and_decode(const h5fast_request *request, h5fast_call *call,
                                       h5fast_arena *scratch, h5fast_error *error) {
  h5fast_object *dataset = request->dataset;
  const h5fast_form *form = &request->form;
  size_t items = (size_t)h5fast_request_items(request), size = form->type->memory_size;
  h5fast_request *stored = h5fast_stage(request, dataset->type.size, scratch);
  void *decoded = h5fast_arena_take(scratch, (int64_t)items, size);
  if (!stored || !decoded || !(stored->conversion.items = map_copying(dataset->type.size, scratch)))
    return H5FAST_OBJECT_FAIL_ARENA(error, dataset, scratch);
  H5FAST_TRY(run_engine(choose_path(stored), stored, 1, call, error));
  H5FAST_TRY(h5fast_values_decode(dataset, form->type, stored->destination, items, form->arena,
                                  memset(decoded, 0, items * size), error));
  return h5fast_deliver(request, dataset, form->type, decoded, scratch, call, error);
}

static h5fast_status read_alone(path taken, const h5fast_request *request, h5fast_call *call,
                                h5fast_error *error) {
  if (taken == LIBHDF5) return h5fast_read_by_libhdf5(request, call, error);
  if (taken != FORM) return run_engine(taken, request, 1, call, error);
  h5fast_arena scratch = {.used = call->allocated,
                          .limit = request->dataset->file->options.max_bytes};
  h5fast_status status = gather_and_decode(request, call, &scratch, error);
  h5fast_arena_free(&scratch);
  return status;
}

/* Not inlined, so that the fast path does without its stack. */
__attribute__((noinline)) static h5fast_status read_by_paths(const h5fast_request *requests,
                                                             size_t count, h5fast_call *call,
                                                             h5fast_error *error) {
  /* The fast ones gather at its start, and those that need a plugin at its end. */
  h5fast_request *together = malloc(count * sizeof *together);
  if (!together) return H5FAST_OBJECT_FAIL_MEMORY(error, requests->dataset);
  size_t fast = 0, plugins = count;
  h5fast_status status = H5FAST_OK;
  for (const h5fast_request *request = requests; !status && request < requests + count; request++) {
    path taken = choose_path(request);
    if (taken == FAST || taken == PLUGIN) {
      together[taken == FAST ? fast++ : --plugins] = *request;
    } else {
      status = read_alone(taken, request, call, error);
    }
  }
  if (!status && fast) status = run_engine(FAST, together, fast, call, error);
  if (!status && plugins < count)
    status = run_engine(PLUGIN, together + plugins, count - plugins, call, error);
  free(together);
  return status;
}

/* ---- Files ---- */

static bool begins_file(const h5fast_request *requests, size_t i) {
  return i == 0 || requests[i].dataset->file != requests[i - 1].dataset->file;
}

static inline h5fast_status settle_crc(const h5fast_request *request, h5fast_error *error) {
  const h5fast_object *dataset = request->dataset;
  if (!dataset->file->source->crc) return H5FAST_OK;
  int64_t taken = h5fast_size_multiply(h5fast_request_items(request), (int64_t)dataset->type.size);
  return h5fast_crc_settle(dataset->file->source, taken, error);
}

/* If the file has changed, that is the cause of any failure, and a success cannot be trusted. */
static inline h5fast_status check_unchanged(const h5fast_object *dataset, h5fast_status status,
                                            h5fast_error *error) {
  if (status == H5FAST_E_CHANGED || status == H5FAST_E_CANCELLED) return status;
  H5FAST_TRY(h5fast_source_verify(dataset->file->source, dataset->name, error));
  return status;
}

static bool is_fast(const h5fast_request *request) {
  return !request->dataset->slow_reason && !request->dataset->virtual && !request->form.type;
}

/* For requests on datasets that are not virtual. */
static h5fast_status read_stored(const h5fast_request *requests, size_t count, h5fast_call *call,
                                 h5fast_error *error) {
  h5fast_status status = H5FAST_OK;
  size_t entered = 0, slot = 0; /* a thread counts its calls in the same slot of every source */
  bool are_all_fast = true;
  for (; entered < count && status == H5FAST_OK; entered++) {
    const h5fast_object *dataset = requests[entered].dataset;
    h5fast_source *source = dataset->file->source;
    are_all_fast &= is_fast(&requests[entered]);
    if (!begins_file(requests, entered)) continue;
    h5fast_call_count *calls = dataset->file->closed ? NULL : h5fast_source_begin_call(source);
    if (!calls) {
      status = h5fast_file_fail_closed(dataset->file, dataset->name, error);
      break;
    }
    slot = (size_t)(calls - source->calls);
    /* Touching a mapping past the file's new end would kill the process. */
    if (h5fast_source_is_volatile(source))
      status = h5fast_source_verify(source, dataset->name, error);
  }
  if (count && status == H5FAST_OK) {
    status = are_all_fast ? run_engine(FAST, requests, count, call, error)
                          : read_by_paths(requests, count, call, error);
  }
  for (size_t i = 0; i < count && status == H5FAST_OK; i++)
    status = settle_crc(&requests[i], error);
  for (size_t i = 0; i < entered; i++) {
    if (!begins_file(requests, i)) continue;
    status = check_unchanged(requests[i].dataset, status, error);
    h5fast_source *source = requests[i].dataset->file->source;
    h5fast_source_end_call(source, &source->calls[slot]);
  }
  return status;
}

__attribute__((noinline)) static h5fast_status read_planned(const h5fast_request *requests,
                                                            size_t count, h5fast_call *call,
                                                            h5fast_error *error) {
  bool are_all_fast = true, has_virtual = false;
  for (const h5fast_request *request = requests; request < requests + count; request++) {
    are_all_fast &= is_fast(request);
    has_virtual |= request->dataset->virtual != NULL;
  }
  /* One plan checks its own requests. */
  for (size_t i = 0; !are_all_fast && i < count; i++) {
    const h5fast_object *dataset = requests[i].dataset;
    if (dataset->file->closed) return h5fast_file_fail_closed(dataset->file, dataset->name, error);
    int64_t bytes;
    H5FAST_TRY(h5fast_request_check(&requests[i], &bytes, error));
    call->total = h5fast_size_add(call->total, bytes);
  }
  return has_virtual ? h5fast_read_virtual(requests, count, call, read_stored, error)
                     : read_stored(requests, count, call, error);
}

__attribute__((noinline)) static h5fast_status read_in_form(h5fast_request request,
                                                            h5fast_call *call,
                                                            h5fast_error *error) {
  const h5fast_form *form = &request.form;
  request.conversion =
      (h5fast_conversion){.items = map_copying(form->type->memory_size, form->arena)};
  return request.conversion.items ? read_planned(&request, 1, call, error)
                                  : H5FAST_OBJECT_FAIL_ARENA(error, request.dataset, form->arena);
}

h5fast_status h5fast_read_requests(const h5fast_request *requests, size_t count, h5fast_call *call,
                                   h5fast_error *error) {
  int64_t offset;
  size_t size;
  if (count == 1 && requests->form.type) return read_in_form(*requests, call, error);
  if (count != 1 || !h5fast_is_direct(requests, &offset, &size))
    return read_planned(requests, count, call, error);
  const h5fast_object *dataset = requests->dataset;
  h5fast_source *source = dataset->file->source;
  h5fast_call_count *calls = dataset->file->closed ? NULL : h5fast_source_begin_call(source);
  if (!calls) return h5fast_file_fail_closed(dataset->file, dataset->name, error);
  h5fast_status status =
      h5fast_source_read(source, offset, size, requests->destination, dataset->name, error);
  if (status == H5FAST_OK) status = settle_crc(requests, error);
  status = check_unchanged(dataset, status, error);
  h5fast_source_end_call(source, calls);
  return status;
}
