/* The dataspace message: the shape of a dataset or an attribute.
 *
 *   1      version
 *   1      rank
 *   1      flags
 *   5 | 1  padding in version 1; in version 2, whether it is scalar (0), simple (1) or null (2)
 *   L      each axis's length
 *   L      each axis's greatest length, if flagged. As in libhdf5, only 8 bytes of ones mean
 * unlimited */
#include "format/object.h"

enum { HAS_MAX_SHAPE = 1 };
enum { SCALAR, SIMPLE, NO_ELEMENTS };

h5fast_status h5fast_parse_dataspace(h5fast_parser *reader, h5fast_message *message,
                                     h5fast_arena *arena, int *rank, int64_t **shape,
                                     int64_t **max_shape) {
  unsigned version;
  H5FAST_TRY(h5fast_message_resolve(reader, message));
  H5FAST_TRY(h5fast_message_version(reader, message, 1, 2, &version));
  h5fast_cursor *body = &message->body;
  int axes = (int)h5fast_take(body, 1);
  bool has_max_shape = h5fast_take(body, 1) & HAS_MAX_SHAPE;
  uint64_t kind = version == 1 ? SIMPLE : h5fast_take(body, 1);
  if (version == 1) h5fast_take_bytes(body, 5);
  if (axes > H5FAST_MAX_NDIM || kind > NO_ELEMENTS || (kind != SIMPLE && axes > 0)) {
    return h5fast_message_damaged(reader, message, "its rank is impossible");
  }
  int64_t *lengths = h5fast_arena_take(arena, 2 * axes, sizeof *lengths);
  if (!lengths) return h5fast_reader_fail_arena(reader, arena);
  int64_t *limits = lengths + axes;
  for (int axis = 0; axis < axes; axis++) lengths[axis] = (int64_t)h5fast_take_length(reader, body);
  for (int axis = 0; axis < axes; axis++) {
    uint64_t length = (uint64_t)lengths[axis];
    uint64_t limit = has_max_shape ? h5fast_take_length(reader, body) : length;
    if (length > INT64_MAX || length > limit) {
      return h5fast_message_damaged(reader, message, "an axis has an impossible length");
    }
    limits[axis] = limit == H5FAST_UNDEFINED ? H5FAST_UNLIMITED : h5fast_clamp(limit);
  }
  *rank = kind == NO_ELEMENTS ? -1 : axes;
  *shape = lengths;
  if (max_shape) *max_shape = limits;
  return h5fast_message_end(reader, message);
}
