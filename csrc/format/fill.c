/* The fill value message: what a dataset holds where nothing was written.
 *
 *   versions 1 and 2                  version 3
 *   1  version                        1  version
 *   1  when storage is allocated      1  flags: the same three things, in bits 0-1, 2-3 and 5
 *   1  when the value is written
 *   1  whether there is a value
 *
 * If there is a value, its size (4) and its bytes follow; a size of 0 means zeros. The message's
 * old form, which counts only where the new one is absent, is just that size and those bytes. */
#include "format/object.h"

enum { NEVER_WRITTEN = 1, HAS_VALUE = 0x20, WIDEST_NUMBER = 16 };

h5fast_status h5fast_parse_fill(h5fast_parser *reader, h5fast_message *message,
                                h5fast_object *dataset) {
  static _Alignas(WIDEST_NUMBER) const uint8_t zeros[WIDEST_NUMBER];
  const h5fast_type *type = &dataset->type;
  dataset->fill = type->dtype != H5FAST_OTHER && type->size <= sizeof zeros ? zeros : NULL;
  if (!message) return H5FAST_OK;

  H5FAST_TRY(h5fast_message_resolve(reader, message));
  h5fast_cursor *body = &message->body;
  bool has_value = true, is_written = true;
  if (message->type == H5FAST_MESSAGE_FILL) {
    unsigned version;
    H5FAST_TRY(h5fast_message_version(reader, message, 1, 3, &version));
    uint64_t flags = h5fast_take(body, 1);
    is_written = (version < 3 ? h5fast_take(body, 1) : flags >> 2 & 3) != NEVER_WRITTEN;
    has_value = version < 3 ? h5fast_take(body, 1) : flags & HAS_VALUE;
  }
  int32_t size = has_value ? (int32_t)h5fast_take(body, 4) : 0; /* old writers give -1 for none */
  const uint8_t *stored = h5fast_take_bytes(body, (size_t)H5FAST_MAX(size, 0));
  H5FAST_TRY(h5fast_message_end(reader, message));
  dataset->is_never_filled = !is_written;
  if (size <= 0) return H5FAST_OK;
  if ((size_t)size != type->size) {
    bool is_needed =
        dataset->storage != H5FAST_STORAGE_CONTIGUOUS && dataset->storage != H5FAST_STORAGE_COMPACT;
    return is_needed ? h5fast_message_damaged(reader, message, "its size is not an item's")
                     : H5FAST_OK;
  }
  uint8_t *value = h5fast_arena_take(&dataset->arena, H5FAST_MAX(size, WIDEST_NUMBER), 1);
  if (!value) return h5fast_reader_fail_arena(reader, &dataset->arena);
  memset(value, 0, WIDEST_NUMBER);
  dataset->format->chosen_fill = memcpy(value, stored, type->size);
  if (is_written) dataset->fill = value;
  return H5FAST_OK;
}
