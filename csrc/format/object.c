/* Describes an object from its header. Nothing there says what kind of object it is, but for the
 * messages that it has:
 *
 *   link info or a symbol table     a group
 *   a datatype and a dataspace      a dataset
 *   a datatype alone                a named type */
#include "format/object.h"

#include <stdlib.h>

#include "format/datatype.h"

typedef struct {
  h5fast_format_object *format;
  int64_t links, attributes; /* how many */
  uint32_t present;          /* bit n: `first[n]` is set */
  h5fast_message first[H5FAST_MESSAGE_TYPES];
} messages;

static h5fast_message *message_of(messages *found, h5fast_message_type type) {
  return found->present >> type & 1 ? &found->first[type] : NULL;
}

static h5fast_status note_message(h5fast_parser *reader, h5fast_message *message, void *context) {
  (void)reader;
  messages *found = context;
  found->links += message->type == H5FAST_MESSAGE_LINK;
  found->attributes += message->type == H5FAST_MESSAGE_ATTRIBUTE;
  if (!message_of(found, message->type)) found->first[message->type] = *message;
  found->present |= UINT32_C(1) << message->type;
  return H5FAST_OK;
}

/* libhdf5 ignores the size that a file states for a pointer, and so would place items elsewhere.
 * H5FAST_E_UNSUPPORTED if a size suits only some other file, and H5FAST_E_FORMAT if it suits none.
 */
static h5fast_status check_pointers(const h5fast_parser *reader, const h5fast_type *type) {
  if (!type->has_pointers) return H5FAST_OK;
  if (type->is_variable && type->size != 8 + reader->offset_size) {
    bool is_known = type->size == 8 || type->size == 10 || type->size == 12 || type->size == 16;
    return is_known ? H5FAST_E_UNSUPPORTED : H5FAST_E_FORMAT;
  }
  if (type->type_class == H5FAST_CLASS_REFERENCE) {
    size_t least = reader->offset_size + (type->reference_kind == H5FAST_REFERENCE_REGION ? 4 : 0);
    return type->size >= least ? H5FAST_OK : H5FAST_E_UNSUPPORTED;
  }
  for (int i = 0; i < type->member_count; i++)
    H5FAST_TRY(check_pointers(reader, type->members[i].type));
  return type->base ? check_pointers(reader, type->base) : H5FAST_OK;
}

h5fast_status h5fast_parse_type(h5fast_parser *reader, h5fast_message *message, h5fast_arena *arena,
                                h5fast_type *type) {
  H5FAST_TRY(h5fast_message_resolve(reader, message));
  size_t size = h5fast_cursor_left(&message->body);
  const uint8_t *copy = (const uint8_t *)h5fast_arena_copy(arena, message->body.at, size);
  const char *problem;
  h5fast_status status =
      copy ? h5fast_datatype_decode(copy, size, arena, type, &problem) : H5FAST_E_MEMORY;
  if (!status && (status = check_pointers(reader, type))) {
    problem = status == H5FAST_E_FORMAT ? "its variable-length type has an impossible size"
                                        : "a variable-length or reference type of unusual size";
  }
  switch (status) {
    case H5FAST_OK:
      return H5FAST_OK;
    case H5FAST_E_FORMAT:
      return h5fast_message_damaged(reader, message, problem);
    case H5FAST_E_UNSUPPORTED:
      return h5fast_decline(reader, problem);
    default:
      return h5fast_reader_fail_arena(reader, arena);
  }
}

static bool is_group(messages *found) {
  return message_of(found, H5FAST_MESSAGE_LINK_INFO) ||
         message_of(found, H5FAST_MESSAGE_SYMBOL_TABLE);
}

static h5fast_status parse_group(h5fast_parser *reader, messages *found, uint64_t address) {
  h5fast_format_object *format = found->format;
  h5fast_message *message = message_of(found, H5FAST_MESSAGE_LINK_INFO);
  format->links.type = H5FAST_MESSAGE_LINK;
  format->links.header = address;
  if (message) return h5fast_parse_storage_info(reader, message, &format->links);
  message = message_of(found, H5FAST_MESSAGE_SYMBOL_TABLE);
  format->is_old_group = true;
  format->symbols.tree = h5fast_take_address(reader, &message->body);
  format->symbols.heap = h5fast_take_address(reader, &message->body);
  return h5fast_message_end(reader, message);
}

static h5fast_status parse_dataset(h5fast_parser *reader, messages *found, h5fast_object *dataset) {
  h5fast_message *layout = message_of(found, H5FAST_MESSAGE_LAYOUT);
  h5fast_message *pipeline = message_of(found, H5FAST_MESSAGE_PIPELINE);
  h5fast_message *raw_files = message_of(found, H5FAST_MESSAGE_RAW_FILES);
  h5fast_message *fill = message_of(found, H5FAST_MESSAGE_FILL);
  if (!layout) return h5fast_damaged(reader, "object header", dataset->address, "it has no layout");
  H5FAST_TRY(h5fast_parse_dataspace(reader, message_of(found, H5FAST_MESSAGE_DATASPACE),
                                    &dataset->arena, &dataset->rank, &dataset->shape,
                                    &dataset->max_shape));
  H5FAST_TRY(h5fast_parse_layout(reader, layout, dataset));
  h5fast_storage storage = dataset->storage;
  if (pipeline && storage == H5FAST_STORAGE_CHUNKED) {
    H5FAST_TRY(h5fast_parse_pipeline(reader, pipeline, dataset));
  }
  dataset->raw_edge_chunks &= dataset->pipeline.count > 0;
  if (raw_files && (storage == H5FAST_STORAGE_UNWRITTEN || storage == H5FAST_STORAGE_CONTIGUOUS)) {
    H5FAST_TRY(h5fast_parse_raw_files(reader, raw_files, dataset));
  }
  return h5fast_parse_fill(reader, fill ? fill : message_of(found, H5FAST_MESSAGE_OLD_FILL),
                           dataset);
}

/* Walks the header, and caches what it found there if that took long. */
static h5fast_status walk_header(h5fast_parser *reader, h5fast_entry_key key, messages *found) {
  found->links = found->attributes = found->present = 0; /* all of it is too large to zero */
  H5FAST_TRY(h5fast_header_walk(reader, key.address, note_message, found));
  if (found->links + found->attributes < H5FAST_MANY_MESSAGES) return H5FAST_OK;
  reader->file->format->has_long_headers = true;
  h5fast_entry *entry = malloc(sizeof *entry + sizeof *found);
  if (!entry) return h5fast_reader_fail_memory(reader);
  *entry = (h5fast_entry){key, entry->own, sizeof *found};
  memcpy(entry->own, found, sizeof *found);
  const uint8_t *kept;
  return h5fast_reader_keep(reader, "object header", entry, &kept);
}

static h5fast_status find_messages(h5fast_parser *reader, uint64_t address,
                                   h5fast_format_object *format, messages *found) {
  static const char kind;
  h5fast_entry_key key = {address, 0, &kind, 0};
  *format =
      (h5fast_format_object){.attributes = {.type = H5FAST_MESSAGE_ATTRIBUTE, .header = address}};
  const uint8_t *kept =
      reader->file->format->has_long_headers ? h5fast_reader_kept(reader, key) : NULL;
  if (kept) memcpy(found, kept, sizeof *found);
  if (!kept) H5FAST_TRY(walk_header(reader, key, found));
  format->links.count_in_header = found->links;
  format->attributes.count_in_header = found->attributes;
  found->format = format;
  return H5FAST_OK;
}

h5fast_status h5fast_parse_if_group(h5fast_parser *reader, uint64_t address,
                                    h5fast_format_object *group) {
  messages found;
  H5FAST_TRY(find_messages(reader, address, group, &found));
  return is_group(&found) ? parse_group(reader, &found, address) : H5FAST_E_NOT_FOUND;
}

h5fast_status h5fast_parse_object(h5fast_parser *reader, h5fast_object *object) {
  h5fast_format_object *format = h5fast_arena_take(&object->arena, 1, sizeof *format);
  if (!format) return h5fast_reader_fail_arena(reader, &object->arena);
  messages found;
  H5FAST_TRY(find_messages(reader, object->address, object->format = format, &found));
  h5fast_message *info = message_of(&found, H5FAST_MESSAGE_ATTRIBUTE_INFO);
  if (info) H5FAST_TRY(h5fast_parse_storage_info(reader, info, &format->attributes));
  if (is_group(&found)) {
    object->kind = H5FAST_GROUP;
    return parse_group(reader, &found, object->address);
  }
  h5fast_message *type = message_of(&found, H5FAST_MESSAGE_DATATYPE);
  if (!type) {
    return h5fast_damaged(reader, "object header", object->address,
                          "it describes no group, dataset or type");
  }
  bool is_dataset = message_of(&found, H5FAST_MESSAGE_DATASPACE);
  if (!is_dataset &&
      (message_of(&found, H5FAST_MESSAGE_LAYOUT) || message_of(&found, H5FAST_MESSAGE_FILL) ||
       message_of(&found, H5FAST_MESSAGE_OLD_FILL))) {
    return h5fast_damaged(reader, "object header", object->address,
                          "this dataset has lost its dataspace, which holds its shape");
  }
  object->kind = is_dataset ? H5FAST_DATASET : H5FAST_DATATYPE;
  H5FAST_TRY(h5fast_parse_type(reader, type, &object->arena, &object->type));
  return is_dataset ? parse_dataset(reader, &found, object) : H5FAST_OK;
}
