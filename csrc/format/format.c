/* The parser's table of operations. Each is one call of a reader. */
#include "format/format.h"

#include "format/object.h"
#include "format/values.h"

/* Returns the status of `work`, which may use `reader`. */
#define RETURN_WITH_READER(object, error, work) \
  h5fast_parser reader[1];                      \
  return H5FAST_WITH_READER(reader, (object)->file, (object)->name, error, work)

static h5fast_status describe(h5fast_object *object, h5fast_error *error) {
  h5fast_parser reader;
  h5fast_status status = H5FAST_WITH_READER(&reader, object->file, object->name, error,
                                            h5fast_parse_object(&reader, object));
  if (status == H5FAST_OK) return status;
  /* Leave no half of a description for libhdf5 to complete. */
  const size_t described = offsetof(h5fast_object, kind);
  const h5fast_kind kind = object->kind;
  memset((char *)object + described, 0, offsetof(h5fast_object, format) - described);
  object->kind = kind;
  if (kind != H5FAST_DATATYPE) object->format = NULL; /* a named type still has its attributes */
  return status;
}

/* ---- Links ---- */

static h5fast_status search_group(h5fast_parser *reader, const h5fast_format_object *group,
                                  const char *name, h5fast_arena *arena, h5fast_link *link) {
  if (group->is_old_group)
    return h5fast_symbol_table_find(reader, group->symbols, name, arena, link);
  h5fast_message message;
  H5FAST_TRY(h5fast_named_find(reader, &group->links, name, &message));
  return h5fast_parse_link(reader, &message, arena, link);
}

static h5fast_status find_link(h5fast_object *group, const char *name, h5fast_arena *arena,
                               h5fast_link *link, h5fast_error *error) {
  RETURN_WITH_READER(group, error, search_group(reader, group->format, name, arena, link));
}

/* Groups on the way are described on the stack, and so take no reference to the file. */
static h5fast_status search_path(h5fast_parser *reader, const h5fast_object *group,
                                 const char *path, h5fast_arena *arena, uint64_t *address) {
  *address = group ? group->address : reader->file->root;
  for (size_t length; *path; path += length, group = NULL) {
    h5fast_format_object passed;
    if (!group) H5FAST_TRY(h5fast_parse_if_group(reader, *address, &passed));
    length = strcspn(++path, "/");
    const char *name = path[length] ? h5fast_arena_copy(arena, path, length) : path;
    if (!name) return h5fast_reader_fail_memory(reader);
    h5fast_link link;
    H5FAST_TRY(search_group(reader, group ? group->format : &passed, name, arena, &link));
    if (link.kind != H5FAST_LINK_HARD) return H5FAST_E_NOT_FOUND;
    *address = link.address;
  }
  return H5FAST_OK;
}

h5fast_status h5fast_format_find_path(const h5fast_file *file, const h5fast_object *group,
                                      const char *path, uint64_t *address, h5fast_error *error) {
  int64_t names[32];
  h5fast_arena arena = H5FAST_ARENA_ON(names);
  h5fast_parser reader;
  h5fast_status status = H5FAST_WITH_READER(&reader, file, path, error,
                                            search_path(&reader, group, path, &arena, address));
  h5fast_arena_free(&arena);
  return status;
}

static h5fast_status add_link(h5fast_parser *reader, h5fast_message *message, void *context) {
  h5fast_listing *links = context;
  if (links->most && links->count >= links->most) return H5FAST_FOUND;
  H5FAST_TRY(h5fast_listing_poll(links, links->count));
  h5fast_link *link = h5fast_listing_add(links);
  if (!link) return h5fast_reader_fail_arena(reader, &links->arena);
  return h5fast_parse_link(reader, message, &links->arena, link);
}

h5fast_status h5fast_list_group(h5fast_parser *reader, const h5fast_format_object *group,
                                h5fast_listing *links) {
  int64_t count;
  h5fast_status status = group->is_old_group
                             ? h5fast_symbol_table_list(reader, group->symbols, links, &count)
                             : h5fast_named_walk(reader, &group->links, add_link, links);
  if (!group->is_old_group && !group->links.tracks_order) h5fast_listing_forget_order(links);
  return status == H5FAST_FOUND ? H5FAST_OK : status;
}

static h5fast_status list_links(h5fast_object *group, h5fast_listing *links, h5fast_error *error) {
  RETURN_WITH_READER(group, error, h5fast_list_group(reader, group->format, links));
}

static h5fast_status count_links(h5fast_object *group, int64_t *count, h5fast_error *error) {
  const h5fast_format_object *format = group->format;
  RETURN_WITH_READER(group, error,
                     format->is_old_group
                         ? h5fast_symbol_table_list(reader, format->symbols, NULL, count)
                         : h5fast_named_count(reader, &format->links, count));
}

/* ---- Attributes ---- */

static h5fast_status search_attributes(h5fast_parser *reader, const h5fast_object *object,
                                       const char *name, h5fast_arena *arena,
                                       h5fast_attribute *attribute) {
  h5fast_message message;
  H5FAST_TRY(h5fast_named_find(reader, &object->format->attributes, name, &message));
  return h5fast_parse_attribute(reader, &message, arena, attribute);
}

static h5fast_status find_attribute(h5fast_object *object, const char *name, h5fast_arena *arena,
                                    h5fast_attribute *attribute, h5fast_error *error) {
  RETURN_WITH_READER(object, error, search_attributes(reader, object, name, arena, attribute));
}

static h5fast_status add_attribute(h5fast_parser *reader, h5fast_message *message, void *context) {
  h5fast_listing *names = context;
  h5fast_name name;
  H5FAST_TRY(h5fast_attribute_name(reader, *message, &name));
  H5FAST_TRY(h5fast_listing_poll(names, names->count));
  h5fast_link *entry = h5fast_listing_add(names);
  if (!entry || !(entry->name = h5fast_arena_copy(&names->arena, name.text, name.length))) {
    return h5fast_reader_fail_arena(reader, &names->arena);
  }
  /* Some writers track the order but give every attribute the same: libhdf5 keeps those as stored.
   */
  if (message->has_order) entry->order = (int64_t)message->order << 31 | (int64_t)names->count;
  return H5FAST_OK;
}

static h5fast_status list_attributes(h5fast_object *object, h5fast_listing *names,
                                     h5fast_error *error) {
  RETURN_WITH_READER(object, error,
                     h5fast_named_walk(reader, &object->format->attributes, add_attribute, names));
}

static h5fast_status count_attributes(h5fast_object *object, int64_t *count, h5fast_error *error) {
  RETURN_WITH_READER(object, error, h5fast_named_count(reader, &object->format->attributes, count));
}

static h5fast_status read_attribute(h5fast_object *object, const h5fast_attribute *attribute,
                                    h5fast_arena *arena, void *out, h5fast_error *error) {
  size_t count =
      (size_t)h5fast_size_of_shape(attribute->rank, attribute->shape, attribute->rank >= 0);
  return h5fast_values_decode(object, &attribute->type, attribute->stored, count, arena, out,
                              error);
}

/* ---- Datasets ---- */

static h5fast_status read_fill(h5fast_object *dataset, h5fast_arena *arena, void *out,
                               h5fast_error *error) {
  const uint8_t *stored = dataset->format->chosen_fill;
  if (!stored) return H5FAST_E_NOT_FOUND;
  return h5fast_values_decode(dataset, &dataset->type, stored, 1, arena, out, error);
}

h5fast_status h5fast_format_locate_chunks(h5fast_object *dataset, const int64_t *origins,
                                          size_t count, h5fast_chunk *chunks, h5fast_error *error) {
  RETURN_WITH_READER(dataset, error,
                     h5fast_index_locate_chunks(reader, dataset, origins, count, chunks));
}

static h5fast_status measure_chunks(h5fast_object *dataset, int64_t *bytes, h5fast_error *error) {
  RETURN_WITH_READER(dataset, error, h5fast_index_measure_chunks(reader, dataset, bytes));
}

static h5fast_status list_mappings(h5fast_object *dataset, h5fast_arena *arena,
                                   h5fast_mapping **mappings, size_t *count, h5fast_error *error) {
  RETURN_WITH_READER(dataset, error,
                     h5fast_parse_mappings(reader, dataset, arena, mappings, count));
}

static h5fast_status read_region(h5fast_object *object, const uint8_t *reference,
                                 h5fast_arena *arena, uint64_t *address, h5fast_selection *region,
                                 h5fast_error *error) {
  RETURN_WITH_READER(object, error, h5fast_parse_region(reader, reference, arena, address, region));
}

const h5fast_metadata h5fast_format_metadata = {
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
