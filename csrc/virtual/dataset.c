/* Keeps each file's virtual datasets once they are worked out, and checks their sources. */
#include "virtual/dataset.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "virtual/builder.h"

/* So that a small max_bytes does not hide a dataset. */
enum { LEAST_LIMIT_BYTES = 16 << 20 };

struct h5fast_virtuals {
  void *by_address; /* a tree of the latest of each dataset's */
  h5fast_virtual *newest;
  int64_t bytes;
};

h5fast_status h5fast_virtual_nest(const h5fast_object *dataset,
                                  h5fast_identity chain[H5FAST_MAX_VIRTUAL_NESTING], int depth,
                                  h5fast_error *error) {
  const h5fast_stamp *stamp = &dataset->file->source->stamp;
  h5fast_identity own = {stamp->device, stamp->inode, dataset->address};
  for (int i = 0; i < depth; i++) {
    if (memcmp(&chain[i], &own, sizeof own) == 0) {
      return H5FAST_OBJECT_FAIL(error, H5FAST_E_FORMAT, dataset,
                                "is a virtual dataset that is its own source");
    }
  }
  if (depth == H5FAST_MAX_VIRTUAL_NESTING) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_FORMAT, dataset,
                              "virtual datasets are nested more than %d deep", depth);
  }
  chain[depth] = own;
  return H5FAST_OK;
}

h5fast_status h5fast_virtual_fail_too_small(const h5fast_object *dataset,
                                            const h5fast_object *source, h5fast_error *error) {
  char shape[128];
  return H5FAST_OBJECT_FAIL(
      error, H5FAST_E_EXTERNAL, dataset,
      "its virtual source, the dataset '%.100s' of the file '%.100s', has the shape "
      "%s, which lacks the part that is mapped; restore the original source",
      source->name, source->file->name,
      h5fast_format_shape(shape, sizeof shape, H5FAST_MAX(source->rank, 0), source->shape));
}

h5fast_status h5fast_virtual_part(const h5fast_object *dataset,
                                  const h5fast_virtual_mapping *mapping,
                                  const h5fast_object *source, h5fast_arena *arena,
                                  h5fast_slabs *part, h5fast_error *error) {
  static const h5fast_selection all = {.kind = H5FAST_SELECT_ALL};
  if (mapping->source->was_missing) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_CHANGED, dataset,
                              "has gained virtual sources since it was opened; open it again");
  }
  *part = mapping->part;
  if (mapping->takes_all &&
      h5fast_slabs_init(part, &all, source->rank, source->shape, NULL, arena) == H5FAST_E_MEMORY) {
    return H5FAST_OBJECT_FAIL_ARENA(error, dataset, arena);
  }
  return part->items == mapping->target.items && (mapping->takes_all || part->rank == source->rank)
             ? H5FAST_OK
             : h5fast_virtual_fail_too_small(dataset, source, error);
}

/* ---- Each file's table ---- */

static int compare_addresses(const void *left, const void *right) {
  const uint64_t *a = left, *b = right; /* the first member of h5fast_virtual */
  return (*a > *b) - (*a < *b);
}

static void destroy(h5fast_virtual *made) {
  for (h5fast_virtual_source *source = made->sources; source; source = source->next) {
    h5fast_virtual_source_close(source);
    free(source->path);
    h5fast_watch_release(source->watch);
    free(source->own_name);
  }
  h5fast_arena_free(&made->arena);
  free(made);
}

/* One that it replaces stays in the list, since older descriptions use it. */
static bool publish(h5fast_file *file, h5fast_virtual *made, int64_t bytes) {
  h5fast_virtual_lock();
  if (!file->virtuals) file->virtuals = calloc(1, sizeof *file->virtuals);
  struct h5fast_virtuals *all = file->virtuals;
  h5fast_virtual **slot = all ? tsearch(made, &all->by_address, compare_addresses) : NULL;
  if (slot) {
    made->next = all->newest;
    *slot = all->newest = made;
    all->bytes += bytes;
  }
  h5fast_virtual_unlock();
  return slot;
}

static h5fast_status create(h5fast_object *dataset, int64_t used, h5fast_error *error) {
  h5fast_virtual *made = calloc(1, sizeof *made);
  if (!made) return H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  int64_t limit = H5FAST_MAX(dataset->file->options.max_bytes, LEAST_LIMIT_BYTES);
  made->address = dataset->address;
  made->arena.limit = H5FAST_MAX(limit - used, 1);
  h5fast_virtual_builder build = {
      .dataset = dataset, .made = made, .scratch.limit = limit, .error = error};
  h5fast_status status = h5fast_virtual_assemble(&build);
  h5fast_arena_free(&build.scratch);
  if (!status && !publish(dataset->file, made, made->arena.used))
    status = H5FAST_OBJECT_FAIL_MEMORY(error, dataset);
  if (status) {
    destroy(made);
  } else {
    dataset->virtual = made;
  }
  return status;
}

h5fast_status h5fast_virtual_prepare(h5fast_object *dataset, h5fast_error *error) {
  h5fast_virtual_begin_measuring();
  h5fast_virtual_lock();
  struct h5fast_virtuals *all = dataset->file->virtuals;
  h5fast_virtual **slot =
      all ? tfind(&dataset->address, &all->by_address, compare_addresses) : NULL;
  dataset->virtual = slot ? *slot : NULL;
  int64_t used = all ? all->bytes : 0;
  h5fast_virtual_unlock();
  H5FAST_TRY(dataset->virtual && !h5fast_virtual_has_gained_sources(dataset, dataset->virtual)
                 ? h5fast_virtual_describe_stored_shape(dataset, error)
                 : create(dataset, used, error));
  dataset->shape = dataset->virtual->shape;
  dataset->damage = dataset->virtual->damage;
  return H5FAST_OK;
}

void h5fast_virtuals_close(h5fast_file *file) {
  h5fast_virtual_lock();
  h5fast_virtual *each = file->virtuals ? file->virtuals->newest : NULL;
  h5fast_virtual_unlock();
  for (; each; each = each->next) {
    for (h5fast_virtual_source *source = each->sources; source; source = source->next)
      h5fast_virtual_source_close(source);
  }
}

void h5fast_virtuals_free(h5fast_file *file) {
  struct h5fast_virtuals *all = file->virtuals;
  if (!all) return;
  for (h5fast_virtual *each; (each = all->newest); destroy(each)) {
    all->newest = each->next;
    tdelete(each, &all->by_address, compare_addresses);
  }
  free(all);
}
