/* Any bytes as a file from a stranger: open it with `trusted` off, walk it, and read everything.
 * This build ignores checksums, so that mutations get past them. */
#include "catalog/dataset.h"
#include "catalog/walk.h"
#include "convert/item_map.h"
#include "fuzz.h"
#include "read/read.h"

enum { MAX_BYTES = 4 << 20, MOST_ITEMS = 4096, MOST_OBJECTS = 200 };

static h5fast_error error;
static double out[2 * MOST_ITEMS];

/* A failure says what it is, and names the file, in printable text. */
static bool succeeds(h5fast_status status) {
  if (status == H5FAST_OK) return true;
  REQUIRE(status != H5FAST_E_MEMORY && status != H5FAST_E_IO && status != H5FAST_E_CLOSED);
  REQUIRE(error.status == status && error.message[0]);
  for (const char *text = error.message; *text; text++) REQUIRE((uint8_t)*text >= ' ');
  error.status = H5FAST_OK;
  return false;
}

static void follow_regions(h5fast_object *object, const h5fast_type *type, const uint8_t *items,
                           int64_t count, h5fast_arena *arena) {
  if (type->type_class != H5FAST_CLASS_REFERENCE) return;
  for (int64_t i = 0; i < H5FAST_MIN(count, 8); i++, items += type->memory_size) {
    uint64_t address;
    h5fast_selection region;
    h5fast_object *target;
    if (type->reference_kind == H5FAST_REFERENCE_OBJECT) {
      memcpy(&address, items, sizeof address);
    } else if (!succeeds(h5fast_region_read(object, items, arena, &address, &region, &error))) {
      continue;
    }
    if (succeeds(h5fast_object_at(object->file, address, "target", &target, &error))) {
      h5fast_object_release(target);
    }
  }
}

static void read_attributes(h5fast_object *object) {
  int64_t count;
  h5fast_listing names = {.arena.limit = MAX_BYTES};
  succeeds(h5fast_attributes_count(object, &count, &error));
  if (!succeeds(h5fast_attributes_list(object, true, &names, &error))) return;
  for (size_t i = 0; i < H5FAST_MIN(names.count, MOST_OBJECTS); i++) {
    h5fast_arena arena = {.limit = MAX_BYTES};
    h5fast_attribute found;
    void *items;
    h5fast_status status =
        h5fast_attribute_find(object, names.links[i].name, &arena, &found, &error);
    if (status != H5FAST_E_NOT_FOUND && succeeds(status) &&
        succeeds(h5fast_attribute_read(object, &found, &arena, &items, &error)) &&
        found.rank >= 0) {
      follow_regions(object, &found.type, items, h5fast_size_of_shape(found.rank, found.shape, 1),
                     &arena);
    }
    h5fast_arena_free(&arena);
  }
  h5fast_listing_free(&names);
}

/* The first corner as it lies, or the last backwards and in steps. */
static void read_numbers(h5fast_object *dataset, bool backwards) {
  h5fast_slice slices[H5FAST_MAX_NDIM];
  int64_t shape[H5FAST_MAX_NDIM], room = MOST_ITEMS;
  for (int axis = dataset->rank - 1; axis >= 0; axis--) {
    int64_t length = dataset->shape[axis];
    shape[axis] = H5FAST_MIN(backwards ? length / 3 + (length % 3 > 0) : length, room);
    room /= H5FAST_MAX(shape[axis], 1);
    slices[axis] = (h5fast_slice){.start = backwards && length ? length - 1 : 0,
                                  .count = shape[axis],
                                  .step = backwards ? -3 : 1};
  }
  h5fast_dtype dtype = dataset->type.dtype;
  h5fast_tensor target = {out, backwards && dtype < H5FAST_C64 ? H5FAST_F32 : dtype, dataset->rank,
                          shape, NULL};
  succeeds(
      h5fast_load_slab(dataset->file, dataset->name, slices, dataset->rank, &target, NULL, &error));
}

/* The first few items of any type, in their memory form. */
static void read_items(h5fast_object *dataset) {
  const h5fast_type *type = &dataset->type;
  int64_t shape[H5FAST_MAX_NDIM], count = 1;
  h5fast_axis axes[H5FAST_MAX_NDIM];
  for (int axis = dataset->rank - 1; axis >= 0; count *= shape[axis--]) {
    shape[axis] = H5FAST_MIN(dataset->shape[axis], count < 64 ? 5 : 1);
    axes[axis] =
        (h5fast_axis){.step = 1, .count = shape[axis], .stride = count * type->memory_size};
  }
  h5fast_arena arena = {.limit = MAX_BYTES};
  uint8_t *items = h5fast_arena_take(&arena, count, type->memory_size);
  if (count && items) {
    memset(items, 0, count * type->memory_size);
    h5fast_request request = {
        .dataset = dataset, .axes = axes, .destination = items, .form = {type, &arena, false}};
    if (succeeds(h5fast_read_requests(&request, 1, &(h5fast_call){0}, &error)))
      follow_regions(dataset, type, items, count, &arena);
  }
  h5fast_arena_free(&arena);
}

static void stream_a_row(h5fast_object *dataset) {
  h5fast_stream *stream;
  int64_t rows;
  if (dataset->rank < 1 ||
      h5fast_size_of_shape(dataset->rank - 1, dataset->shape + 1, 1) > MOST_ITEMS ||
      !succeeds(h5fast_stream_open(dataset->file, dataset->name, dataset->type.dtype, NULL, &stream,
                                   &error))) {
    return;
  }
  int64_t shape[H5FAST_MAX_NDIM] = {1};
  memcpy(shape + 1, dataset->shape + 1, (size_t)(dataset->rank - 1) * sizeof *shape);
  h5fast_tensor row = {out, dataset->type.dtype, dataset->rank, shape, NULL};
  succeeds(h5fast_stream_read(stream, dataset->shape[0] / 2, &row, &rows, &error));
  h5fast_stream_close(stream);
}

static void read_dataset(h5fast_object *dataset) {
  h5fast_arena arena = {.limit = MAX_BYTES};
  int64_t bytes;
  succeeds(h5fast_dataset_measure(dataset, &bytes, &error));
  void *fill = h5fast_arena_take(&arena, 1, dataset->type.memory_size);
  if (fill) {
    memset(fill, 0, dataset->type.memory_size);
    h5fast_status status = h5fast_dataset_read_fill(dataset, &arena, fill, &error);
    if (status != H5FAST_E_NOT_FOUND) succeeds(status);
  }
  h5fast_arena_free(&arena);
  if (dataset->rank >= 0 && !dataset->type.dtype) read_items(dataset);

  /* These find it again by name, which in a damaged group may lead to another. */
  h5fast_object *named;
  if (!succeeds(h5fast_object_find(dataset->file, NULL, dataset->name, &named, &error))) return;
  bool is_same = named->address == dataset->address;
  h5fast_object_release(named);
  if (!is_same || dataset->rank < 0) return;
  h5fast_strings strings;
  if (dataset->type.dtype) {
    read_numbers(dataset, false);
    read_numbers(dataset, true);
    stream_a_row(dataset);
  } else if (succeeds(h5fast_load_strings(dataset->file, dataset->name, &strings, &error))) {
    h5fast_strings_free(&strings);
  }
}

static void read_everything(h5fast_object *root) {
  h5fast_walk *walk = h5fast_walk_create(
      root, &(h5fast_walk_options){.depth = -1, .as_created = true, .every_path = true});
  const h5fast_walk_entry *entry;
  size_t count;
  for (int i = 0; i < MOST_OBJECTS; i++) {
    if (!succeeds(h5fast_walk_next(walk, 1, &entry, &count, &error)) || count == 0) break;
    h5fast_object *object = entry->object;
    int64_t links;
    if (!object || entry->is_repeat) continue;
    read_attributes(object);
    if (object->kind == H5FAST_GROUP) succeeds(h5fast_group_count(object, &links, &error));
    if (object->kind == H5FAST_DATASET) read_dataset(object);
  }
  h5fast_walk_destroy(walk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  h5fast_open_options options = {.size = sizeof options,
                                 .threads = 1,
                                 .external = H5FAST_EXTERNAL_NONE,
                                 .max_bytes = MAX_BYTES,
                                 .trusted = H5FAST_OFF};
  h5fast_file *file;
  h5fast_object *root;
  if (!succeeds(h5fast_open_memory(data, size, &options, &file, &error))) return 0;
  if (succeeds(h5fast_object_find(file, NULL, "/", &root, &error))) {
    read_everything(root);
    h5fast_object_release(root);
  }
  REQUIRE(!file->hdf5);
  h5fast_close(file);
  return 0;
}
