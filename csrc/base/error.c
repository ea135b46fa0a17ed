#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/base.h"

enum { MOST_NAME_BYTES = 150, MOST_ESCAPED_BYTES = 4 };

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_length(const unsigned char *text) {
  if (text[0] < 0x80) return text[0] >= 0x20 && text[0] != 0x7f;
  if (text[0] < 0xc2 || text[0] > 0xf4) return 0;
  size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
  uint32_t code = text[0] & (0x7fu >> length);
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3fu);
  }
  static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
  bool surrogate = code >= 0xd800 && code <= 0xdfff;
  bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < least[length] || code > 0x10ffff || surrogate || reorders_text ? 0 : length;
}

/* Appends whole characters of `text`, up to `stop` if that is not NULL, while they fit. */
static char *append(char *at, const char *end, const char *text, const char *stop) {
  while (*text && (!stop || text < stop) && end - at > MOST_ESCAPED_BYTES) {
    size_t length = printable_length((const unsigned char *)text);
    if (length) {
      memcpy(at, text, length);
      at += length;
      text += length;
    } else {
      at += snprintf(at, MOST_ESCAPED_BYTES + 1, "\\x%02x", (unsigned char)*text++);
    }
  }
  return at;
}

static char *append_name(char *at, const char *name, size_t room) {
  if (!name) return at;
  const char *end = at + room + MOST_ESCAPED_BYTES;
  size_t length = strlen(name);
  if (length > room) {
    at = append(at, end, name, name + room / 4);
    at = append(at, end, "...", NULL);
    name += length - room * 2 / 3;
    for (int i = 0; i < 3 && (*name & 0xc0) == 0x80; i++) name++;
  }
  at = append(at, end, name, NULL);
  *at++ = ':';
  *at++ = ' ';
  return at;
}

h5fast_status h5fast_fail(h5fast_error *error, h5fast_status status, const char *file,
                          const char *object, const char *format, ...) {
  if (!error) return status;
  int saved_errno = errno;
  char text[sizeof error->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);

  char *at = append_name(error->message, file, MOST_NAME_BYTES);
  at = append_name(at, object, MOST_NAME_BYTES * 2 / 3);
  *append(at, error->message + sizeof error->message, text, NULL) = '\0';
  error->status = status;
  errno = saved_errno;
  return status;
}

char *h5fast_format_shape(char *text, size_t capacity, int rank, const int64_t *shape) {
  size_t used = (size_t)snprintf(text, capacity, "(");
  for (int axis = 0; axis < rank && used < capacity; axis++) {
    used +=
        (size_t)snprintf(text + used, capacity - used, "%s%" PRId64, axis ? ", " : "", shape[axis]);
  }
  if (used < capacity) snprintf(text + used, capacity - used, rank == 1 ? ",)" : ")");
  return text;
}
