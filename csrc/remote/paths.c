#include "remote/paths.h"

#include <string.h>

/* Drops the last part of a path of `length` bytes, and returns the new length. */
static size_t parent_length(const char *path, size_t length) {
  while (length && path[--length] != '/') continue;
  return length;
}

bool h5fast_resolve_below_prefix(const char *from, const char *name, char *path, size_t capacity) {
  size_t length = from ? parent_length(from, strlen(from)) : 0;
  if (length >= capacity || strstr(name, "://")) return false;
  if (length) memcpy(path, from, length);
  for (size_t part; *name; name += part + (name[part] == '/')) {
    part = strcspn(name, "/");
    if (part == 2 && name[0] == '.' && name[1] == '.') {
      if (!length) return false;
      length = parent_length(path, length);
    } else if (part > 1 || (part == 1 && name[0] != '.')) {
      if (length + 1 + part >= capacity) return false;
      if (length) path[length++] = '/';
      memcpy(path + length, name, part);
      length += part;
    }
  }
  path[length] = '\0';
  return length > 0;
}
