/* The global heap is any number of collections, each a run of numbered objects.
 *
 *   collection                       object
 *   4   "GCOL"                       2   number; 0 for free space
 *   4   version 1, and padding       6   reference count, and padding
 *   L   size of the collection       L   size of the data; for free space, of the whole object
 *       objects                          data
 *
 * Both prefixes and the data are padded to a multiple of 8 bytes.
 *
 * Finding an object means stepping over all those before it, so each collection is indexed once and
 * the index is cached. Small objects are wanted in numbers, and their collection is cached whole.
 * Of large ones only the prefixes are read, and the data goes straight to whoever asked for it.
 * A long read uses up one collection after another, and those pass through a single buffer instead:
 * filling the cache with them would take longer than decoding them, and evict all else. */
#include <stdlib.h>

#include "format/heaps.h"

enum {
  PREFIX = 16,
  MOST_OBJECTS = 0xffff,
  SMALLEST_COLLECTION = 4096,
  LARGE_OBJECT = 8 << 10,
  LARGE_COLLECTION = 1 << 20
};

typedef struct {
  uint64_t number : 16, offset : 48;
  uint64_t size;
} place;

typedef struct h5fast_collection {
  uint64_t address;
  const uint8_t *bytes; /* NULL unless it is cached whole */
  size_t count;
  place places[]; /* by number */
} collection;

static const h5fast_structure COLLECTION = {"global heap collection", "GCOL", NULL};

static int compare_places(const void *left, const void *right) {
  return (int)((const place *)left)->number - (int)((const place *)right)->number;
}

static h5fast_status scan(h5fast_parser *reader, uint64_t size, collection *index) {
  bool sorted = true;
  for (uint64_t at = PREFIX; at + PREFIX <= size;) {
    h5fast_cursor prefix;
    if (index->bytes) {
      prefix = h5fast_cursor_on(index->bytes + at, PREFIX);
    } else {
      H5FAST_TRY(h5fast_reader_peek(reader, COLLECTION.name, index->address + at, PREFIX, &prefix));
    }
    uint16_t number = (uint16_t)h5fast_take(&prefix, 8);
    uint64_t length = h5fast_take_length(reader, &prefix);
    if (number == 0 && (length < PREFIX || length > size - at)) break;
    if (number == 0) {
      at += length;
      continue;
    }
    at += PREFIX;
    if (length > size - at || index->count == MOST_OBJECTS) {
      return h5fast_damaged(reader, COLLECTION.name, index->address,
                            "its objects do not fit in it");
    }
    sorted &= index->count == 0 || index->places[index->count - 1].number < number;
    index->places[index->count++] = (place){number, at, length};
    at += (length + 7) & ~UINT64_C(7);
  }
  if (!sorted) qsort(index->places, index->count, sizeof(place), compare_places);
  return H5FAST_OK;
}

static h5fast_status make_index(h5fast_parser *reader, h5fast_entry_key key, uint64_t likely_size,
                                const uint8_t **made) {
  h5fast_cursor fields;
  H5FAST_TRY(h5fast_reader_load(reader, &COLLECTION, key.address, PREFIX, &fields));
  uint8_t version = (uint8_t)h5fast_take(&fields, 4);
  uint64_t size = h5fast_take_length(reader, &fields);
  if (version != 1 || size < PREFIX || size > reader->size - key.address) {
    return h5fast_damaged(reader, COLLECTION.name, key.address,
                          "its version or size is impossible");
  }
  bool whole = reader->memory || (likely_size < LARGE_OBJECT && size <= LARGE_COLLECTION);
  if (whole) H5FAST_TRY(h5fast_reader_peek(reader, COLLECTION.name, key.address, size, &fields));

  size_t most = H5FAST_MIN(size / PREFIX, MOST_OBJECTS);
  h5fast_entry *entry = malloc(sizeof *entry + sizeof(collection) + most * sizeof(place));
  if (!entry) return h5fast_reader_fail_memory(reader);
  collection *index = (collection *)entry->own;
  *index = (collection){.address = key.address, .bytes = whole ? fields.at : NULL};
  h5fast_status status = scan(reader, size, index);
  size_t used = sizeof *index + index->count * sizeof(place);
  h5fast_entry *trimmed = status == H5FAST_OK ? realloc(entry, sizeof *entry + used) : NULL;
  if (!trimmed) {
    free(entry);
    return status == H5FAST_OK ? h5fast_reader_fail_memory(reader) : status;
  }
  *trimmed = (h5fast_entry){key, trimmed->own, used};
  return h5fast_reader_keep(reader, COLLECTION.name, trimmed, made);
}

h5fast_status h5fast_global_heap_expect(h5fast_parser *reader, uint64_t address,
                                        uint64_t likely_size, h5fast_collection_buffer *buffer,
                                        h5fast_global_object *object) {
  if (buffer->allowance < SMALLEST_COLLECTION || likely_size >= LARGE_OBJECT ||
      (object->collection && object->collection->address == address) ||
      h5fast_reader_kept(reader, (h5fast_entry_key){address, 0, &COLLECTION, 0})) {
    return H5FAST_OK;
  }
  /* Whatever is wrong with this prefix is for make_index to report. */
  uint8_t prefix[PREFIX];
  H5FAST_TRY(h5fast_reader_copy(reader, COLLECTION.name, address, PREFIX, prefix));
  const uint64_t size = h5fast_little_endian(prefix + 8, reader->length_size);
  if (memcmp(prefix, COLLECTION.signature, 4) != 0 || prefix[4] != 1 || size < PREFIX ||
      size > LARGE_COLLECTION || size > reader->size - address || size > buffer->allowance) {
    return H5FAST_OK;
  }
  const size_t index_size = sizeof(collection) + size / PREFIX * sizeof(place);
  buffer->allowance -= size;
  *object = (h5fast_global_object){0};
  if (buffer->capacity < index_size + size) {
    free(buffer->memory);
    buffer->capacity = index_size + size;
    if (!(buffer->memory = malloc(buffer->capacity))) return h5fast_reader_fail_memory(reader);
  }
  collection *index = buffer->memory;
  uint8_t *copy = (uint8_t *)buffer->memory + index_size;
  H5FAST_TRY(h5fast_reader_copy(reader, COLLECTION.name, address, size, copy));
  *index = (collection){.address = address, .bytes = copy};
  object->collection = index;
  return scan(reader, size, index);
}

static const place *place_of(const collection *index, uint32_t number) {
  /* Unless objects have been deleted, they are numbered from 1. */
  size_t guess = (size_t)number - 1;
  if (guess < index->count && index->places[guess].number == number) return &index->places[guess];
  if (number > MOST_OBJECTS) return NULL;
  return bsearch(&(place){.number = number}, index->places, index->count, sizeof(place),
                 compare_places);
}

h5fast_status h5fast_global_heap_find(h5fast_parser *reader, h5fast_global_id id,
                                      uint64_t likely_size, h5fast_global_object *object) {
  const collection *index = object->collection;
  if (!index || index->address != id.collection) {
    h5fast_entry_key key = {id.collection, 0, &COLLECTION, 0};
    const uint8_t *bytes = h5fast_reader_kept(reader, key);
    if (!bytes) H5FAST_TRY(make_index(reader, key, likely_size, &bytes));
    index = (const collection *)bytes;
  }
  const place *found = place_of(index, id.number);
  if (!found) return h5fast_damaged(reader, COLLECTION.name, id.collection, "an object is missing");
  *object = (h5fast_global_object){index->address + found->offset, found->size,
                                   index->bytes ? index->bytes + found->offset : NULL, index};
  return H5FAST_OK;
}

h5fast_status h5fast_global_heap_copy(h5fast_parser *reader, h5fast_global_id id,
                                      h5fast_arena *arena, h5fast_cursor *bytes) {
  h5fast_global_object object = {0};
  H5FAST_TRY(h5fast_global_heap_find(reader, id, 0, &object));
  uint8_t *copy = h5fast_arena_take(arena, (int64_t)object.size, 1);
  if (!copy) return h5fast_reader_fail_arena(reader, arena);
  *bytes = h5fast_cursor_on(copy, object.size);
  return h5fast_global_object_read(reader, &object, copy);
}
