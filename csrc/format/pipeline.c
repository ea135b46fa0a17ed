/* The filter pipeline message: version (1), number of filters (1), padding (6) in version 1, and
 * for each filter:
 *
 *   2   its number
 *   2   size of its name; version 2 leaves this out for libhdf5's own filters
 *   2   flags
 *   2   number of values
 *   ..  name
 *   4   each value; version 1 pads them to an even number */
#include "format/object.h"

enum { FIRST_PLUGIN = 256 };

h5fast_status h5fast_parse_pipeline(h5fast_parser *reader, h5fast_message *message,
                                    h5fast_object *dataset) {
  unsigned version;
  H5FAST_TRY(h5fast_message_resolve(reader, message));
  H5FAST_TRY(h5fast_message_version(reader, message, 1, 2, &version));
  h5fast_cursor *body = &message->body;
  h5fast_arena *arena = &dataset->arena;
  int count = (int)h5fast_take(body, 1);
  if (version == 1) h5fast_take_bytes(body, 6);
  if (count > H5FAST_MAX_FILTERS)
    return h5fast_message_damaged(reader, message, "it has too many filters");
  h5fast_filter *filters = h5fast_arena_take(arena, count, sizeof *filters);
  if (!filters) return h5fast_reader_fail_arena(reader, arena);

  for (h5fast_filter *filter = filters; filter < filters + count; filter++) {
    uint32_t id = (uint32_t)h5fast_take(body, 2);
    size_t name_size = version == 1 || id >= FIRST_PLUGIN ? h5fast_take(body, 2) : 0;
    h5fast_take_bytes(body, 2);
    int value_count = (int)h5fast_take(body, 2);
    const uint8_t *stored_name = h5fast_take_bytes(body, name_size);
    h5fast_cursor stored = h5fast_take_part(body, 4 * (size_t)value_count);
    H5FAST_TRY(h5fast_message_end(reader, message));
    if (version == 1 && value_count % 2) h5fast_take_bytes(body, 4);

    const char *name = name_size ? h5fast_arena_copy(arena, stored_name, name_size) : "";
    uint32_t *values = h5fast_arena_take(arena, value_count, sizeof *values);
    if (!name || !values) return h5fast_reader_fail_arena(reader, arena);
    for (int i = 0; i < value_count; i++) values[i] = (uint32_t)h5fast_take(&stored, 4);
    *filter = (h5fast_filter){id, value_count ? values[0] : 0, value_count, values, name};
    if (h5fast_filter_is_misnumbered(filter)) {
      return h5fast_message_damaged(reader, message, "a filter's number and name disagree");
    }
  }
  dataset->pipeline.count = count;
  dataset->pipeline.filters = filters;
  return h5fast_message_end(reader, message);
}
