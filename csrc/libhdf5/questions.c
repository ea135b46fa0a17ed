/* libhdf5's answers to the catalog's questions. For a remote file, an attempt fails at the first
 * bytes that are not cached. They are then fetched with the lock given up, and it is made again. */
#include "libhdf5/internal.h"

/* `before` undoes what an earlier attempt has left. */
#define ASK(question, before, object, ...)  \
  H5FAST_UNTIL_FETCHED(object->file, error, \
                       (before, h5fast_hdf5_##question(object, ##__VA_ARGS__, error)))
#define NOTHING (void)0

static h5fast_status try_describing(h5fast_object *object, h5fast_error *error) {
  object->kind = 0;
  h5fast_status status = h5fast_hdf5_describe(object, error);
  if (status == H5FAST_E_FORMAT || status == H5FAST_E_UNSUPPORTED) {
    object->kind = h5fast_hdf5_kind_of_unopened(object);
  }
  return status;
}

static h5fast_status describe(h5fast_object *object, h5fast_error *error) {
  return H5FAST_UNTIL_FETCHED(object->file, error, try_describing(object, error));
}

static h5fast_status find_link(h5fast_object *group, const char *name, h5fast_arena *arena,
                               h5fast_link *link, h5fast_error *error) {
  return ASK(find_link, NOTHING, group, name, arena, link);
}

static void rewind_listing(h5fast_listing *listing, const h5fast_listing *earlier) {
  listing->count = earlier->count;
  h5fast_arena_rewind(&listing->arena, &earlier->arena);
}

static h5fast_status list_links(h5fast_object *group, h5fast_listing *links, h5fast_error *error) {
  const h5fast_listing earlier = *links;
  return ASK(list_links, rewind_listing(links, &earlier), group, links);
}

static h5fast_status count_links(h5fast_object *group, int64_t *count, h5fast_error *error) {
  return ASK(count_links, NOTHING, group, count);
}

static h5fast_status find_attribute(h5fast_object *object, const char *name, h5fast_arena *arena,
                                    h5fast_attribute *attribute, h5fast_error *error) {
  return ASK(find_attribute, NOTHING, object, name, arena, attribute);
}

static h5fast_status list_attributes(h5fast_object *object, h5fast_listing *names,
                                     h5fast_error *error) {
  const h5fast_listing earlier = *names;
  return ASK(list_attributes, rewind_listing(names, &earlier), object, names);
}

static h5fast_status count_attributes(h5fast_object *object, int64_t *count, h5fast_error *error) {
  return ASK(count_attributes, NOTHING, object, count);
}

static h5fast_status read_attribute(h5fast_object *object, const h5fast_attribute *attribute,
                                    h5fast_arena *arena, void *out, h5fast_error *error) {
  return ASK(read_attribute, NOTHING, object, attribute, arena, out);
}

static h5fast_status read_fill(h5fast_object *dataset, h5fast_arena *arena, void *out,
                               h5fast_error *error) {
  return ASK(read_fill, NOTHING, dataset, arena, out);
}

static h5fast_status measure_chunks(h5fast_object *dataset, int64_t *bytes, h5fast_error *error) {
  return ASK(measure_chunks, NOTHING, dataset, bytes);
}

static h5fast_status list_mappings(h5fast_object *dataset, h5fast_arena *arena,
                                   h5fast_mapping **mappings, size_t *count, h5fast_error *error) {
  return ASK(list_mappings, NOTHING, dataset, arena, mappings, count);
}

static h5fast_status read_region(h5fast_object *object, const uint8_t *reference,
                                 h5fast_arena *arena, uint64_t *address, h5fast_selection *region,
                                 h5fast_error *error) {
  return ASK(read_region, NOTHING, object, reference, arena, address, region);
}

const h5fast_metadata h5fast_hdf5_metadata = {
    .describe = describe,
    .find_link = find_link,
    .list_links = list_links,
    .count_links = count_links,
    .find_attribute = find_attribute,
    .list_attributes = list_attributes,
    .count_attributes = count_attributes,
    .read_attribute = read_attribute,
    .read_fill = read_fill,
    .measure_chunks = measure_chunks,
    .list_mappings = list_mappings,
    .read_region = read_region,
};
