/* Finds the sources of a virtual dataset's mappings, and how far each mapping reaches.
 *
 * A mapping may be unlimited along one axis of the virtual dataset, in one of two ways. A *growing*
 * one reaches as far as its source does. A *numbered* one has a source for each block, up to the
 * first that is missing. As in libhdf5's default view, that axis ends with the last item that any
 * source supplies. Where a missing source would have supplied items before that, reading them is an
 * error. */
#include <stdio.h>
#include <string.h>

#include "virtual/builder.h"

enum {
  MOST_MEASURED_SOURCES = 1000000, /* opened to learn one shape */
  NESTED_SOURCE_COST = 10          /* nesting multiplies them, so those count for more */
};

/* The virtual datasets whose sources this thread is opening to learn their shapes. */
static _Thread_local struct {
  h5fast_identity chain[H5FAST_MAX_VIRTUAL_NESTING];
  int depth, cost;
} measuring;

/* ---- Naming sources ---- */

static bool has_number(const char *pattern) {
  for (; (pattern = strchr(pattern, '%')) && pattern[1]; pattern += 2) {
    if (pattern[1] == 'b') return true;
  }
  return false;
}

static char *expand(const char *pattern, int64_t block, h5fast_arena *arena) {
  char number[24];
  size_t digits = has_number(pattern) ? (size_t)sprintf(number, "%lld", (long long)block) : 0;
  char *text = h5fast_arena_take(arena, 1, strlen(pattern) * (digits / 2 + 1) + 1), *end = text;
  if (!text) return NULL;
  for (; *pattern; pattern++) {
    if (pattern[0] == '%' && pattern[1] == 'b') {
      end = (char *)memcpy(end, number, digits) + digits;
      pattern++;
    } else {
      pattern += pattern[0] == '%' && pattern[1] == '%';
      *end++ = *pattern;
    }
  }
  *end = '\0';
  return text;
}

static h5fast_virtual_source *add_source(h5fast_virtual_builder *build,
                                         const h5fast_mapping *stored, int64_t block) {
  h5fast_virtual *made = build->made;
  h5fast_virtual_source *source = h5fast_arena_take(&made->arena, 1, sizeof *source);
  if (!source) return NULL;
  *source = (h5fast_virtual_source){.file_name = expand(stored->file_name, block, &made->arena),
                                    .name = expand(stored->dataset_name, block, &made->arena),
                                    .next = made->sources};
  return source->file_name && source->name ? made->sources = source : NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text) {
  for (; *text; text++) hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
  return hash;
}

/* Mappings with the same names share a source. A collision in the table only costs a second one. */
static h5fast_virtual_source *share_source(h5fast_virtual_builder *build,
                                           const h5fast_mapping *stored) {
  uint64_t hash = hash_text(hash_text(1, stored->file_name), stored->dataset_name);
  h5fast_virtual_source **slot = &build->table[hash % build->table_size];
  if (*slot && !strchr(stored->file_name, '%') && !strchr(stored->dataset_name, '%') &&
      strcmp((*slot)->file_name, stored->file_name) == 0 &&
      strcmp((*slot)->name, stored->dataset_name) == 0) {
    return *slot;
  }
  return *slot = add_source(build, stored, 0);
}

/* ---- Measuring unlimited mappings ---- */

void h5fast_virtual_begin_measuring(void) {
  if (measuring.depth == 0) measuring.cost = 0;
}

/* Leaves `*object` NULL if the source is not written yet. */
static h5fast_status open_if_written(h5fast_object *dataset, h5fast_virtual_source *source,
                                     h5fast_object **object, h5fast_error *error) {
  *object = NULL;
  if ((measuring.cost += measuring.depth ? NESTED_SOURCE_COST : 1) > MOST_MEASURED_SOURCES) {
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_LIMIT, dataset,
                              "its shape depends on more than %d virtual sources; read those "
                              "themselves",
                              MOST_MEASURED_SOURCES);
  }
  H5FAST_TRY(h5fast_virtual_nest(dataset, measuring.chain, measuring.depth, error));
  h5fast_error cause;
  bool exists;
  measuring.depth++;
  h5fast_status status = h5fast_virtual_source_open(dataset, source, object, &exists, &cause);
  measuring.depth--;
  if (status && exists && error) *error = cause;
  return exists ? status : H5FAST_OK;
}

static h5fast_status measure_numbered(h5fast_virtual_builder *build, const h5fast_mapping *stored,
                                      h5fast_measured_mapping *map) {
  /* Only the last part of an absolute name need match, so "/a%b/x.h5" finds x.h5 for ever. */
  bool may_repeat = stored->file_name[0] == '/' && !has_number(stored->dataset_name) &&
                    !has_number(strrchr(stored->file_name, '/'));
  for (int64_t block = 0;; block++) {
    h5fast_virtual_source *source = map->source = add_source(build, stored, block);
    if (!source) return H5FAST_BUILDER_FAIL_ARENA(build, &build->made->arena);
    h5fast_object *object;
    H5FAST_TRY(open_if_written(build->dataset, source, &object, build->error));
    if ((source->was_missing = !object)) return H5FAST_OK;
    h5fast_object_release(object);
    if (may_repeat && block && source->path && source->next->path &&
        strcmp(source->path, source->next->path) == 0) {
      return H5FAST_OBJECT_FAIL(build->error, H5FAST_E_EXTERNAL, build->dataset,
                                "the numbered folders that hold its virtual sources are missing");
    }
    map->target.length = h5fast_size_add(map->target.length, map->target.block);
  }
}

h5fast_status h5fast_virtual_measure(h5fast_virtual_builder *build, const h5fast_mapping *stored,
                                     h5fast_measured_mapping *map) {
  *map = (h5fast_measured_mapping){0};
  map->axis = h5fast_selection_unlimited_axis(&stored->target, &map->target);
  int source_axis = h5fast_selection_unlimited_axis(&stored->source, &map->part);
  map->is_numbered = map->axis >= 0 && source_axis < 0 &&
                     (has_number(stored->file_name) || has_number(stored->dataset_name));
  if (map->is_numbered) return measure_numbered(build, stored, map);
  map->source = map->axis < 0 ? share_source(build, stored) : add_source(build, stored, 0);
  if (!map->source) return H5FAST_BUILDER_FAIL_ARENA(build, &build->made->arena);
  if ((map->axis < 0) != (source_axis < 0)) {
    build->made->damage = "one of its virtual mappings is unlimited on one side only";
  } else if (map->axis >= 0) {
    h5fast_object *object;
    H5FAST_TRY(open_if_written(build->dataset, map->source, &object, build->error));
    if ((map->source->was_missing = !object)) return H5FAST_OK;
    h5fast_status status = H5FAST_OK;
    if (object->rank == stored->source.rank) {
      map->target.length = map->part.length =
          h5fast_span_positions_before(&map->part, object->shape[source_axis]);
    } else {
      status = h5fast_virtual_fail_too_small(build->dataset, object, build->error);
    }
    h5fast_object_release(object);
    return status;
  }
  return H5FAST_OK;
}

/* A dataset that is looked up again takes in the sources that have been written since. */
bool h5fast_virtual_has_gained_sources(h5fast_object *dataset, const h5fast_virtual *known) {
  h5fast_virtual_source *source = known->lacks_sources ? known->sources : NULL;
  for (; source; source = source->next) {
    h5fast_object *object = NULL;
    if (source->was_missing && (open_if_written(dataset, source, &object, NULL) || object)) {
      h5fast_object_release(object);
      return true;
    }
  }
  return false;
}
