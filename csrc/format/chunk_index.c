/* Finds a dataset's chunks, through whichever of the six indexes it has.
 *
 *   index             finds a chunk by     and records
 *   single chunk      nothing              in the layout message
 *   implicit          its slot             nothing: the chunks lie end to end
 *   fixed array       its slot             an element
 *   extensible array  its slot             an element
 *   B-tree 2          its place in the     an element, then that place (8 bytes an axis)
 *                     grid of chunks
 *   B-tree 1          its origin           size (4), filter mask (4), origin (8 bytes an axis, and
 *                                          8 more), address (O)
 *
 * layout.c says how slots are numbered. An element is an address (O), and if chunks are filtered a
 * size and a filter mask (4). The width of that size varies with the layout's version, so it is
 * taken to be whatever the other fields leave.
 *
 * The last leaf or run is kept from one chunk to the next, so chunks in order cost no descent. */
#include "format/array.h"
#include "format/object.h"

enum { COORDINATE = 8, MASK = 4, OLD_KEY_PREFIX = 4 + MASK };

static const char INDEX[] = "chunk index";

typedef struct {
  const h5fast_object *dataset;
  const h5fast_chunk_index *index;
  size_t size_width; /* in an element; 0 if chunks are not filtered */
  size_t key_at;     /* where a B-tree's record has its coordinates */
  const int64_t *key;
  h5fast_array array;
  h5fast_run run;
  h5fast_btree1 old_tree;
  h5fast_records old_leaf;
  h5fast_btree2 tree;

  const int64_t *origins; /* when locating */
  h5fast_chunk *chunks;
  int64_t total; /* when measuring */
} finder;

/* ---- Records ---- */

static inline h5fast_status set_chunk(const h5fast_parser *reader, const finder *in,
                                      uint64_t address, uint64_t size, uint64_t mask,
                                      h5fast_chunk *chunk) {
  *chunk = (h5fast_chunk){0};
  if (address == H5FAST_UNDEFINED) return H5FAST_OK;
  if (size == 0) return h5fast_damaged(reader, INDEX, in->index->address, "a chunk has no bytes");
  *chunk =
      (h5fast_chunk){h5fast_reader_offset(reader, address), h5fast_clamp(size), (uint32_t)mask};
  return H5FAST_OK;
}

static inline h5fast_status decode_element(const h5fast_parser *reader, const finder *in,
                                           h5fast_cursor element, h5fast_chunk *chunk) {
  uint64_t address = h5fast_take_address(reader, &element);
  if (!in->size_width)
    return set_chunk(reader, in, address, in->dataset->pipeline.chunk_bytes, 0, chunk);
  uint64_t size = h5fast_take(&element, in->size_width);
  return set_chunk(reader, in, address, size, h5fast_take(&element, MASK), chunk);
}

static inline h5fast_status decode_old_record(const h5fast_parser *reader, const finder *in,
                                              h5fast_cursor record, h5fast_chunk *chunk) {
  uint64_t size = h5fast_take(&record, 4), mask = h5fast_take(&record, MASK);
  h5fast_take_bytes(&record, in->old_tree.key_size - OLD_KEY_PREFIX);
  return set_chunk(reader, in, h5fast_take_address(reader, &record), size, mask, chunk);
}

static inline h5fast_status compare_key(h5fast_parser *reader, h5fast_cursor record, void *context,
                                        int *order) {
  (void)reader;
  const finder *in = context;
  int sign = 0;
  h5fast_take_bytes(&record, in->key_at);
  for (int axis = 0; axis < in->dataset->rank && sign == 0; axis++) {
    sign = h5fast_compare((uint64_t)in->key[axis], h5fast_take(&record, COORDINATE));
  }
  *order = sign;
  return H5FAST_OK;
}

/* A version 1 B-tree has no checksums, and a damaged key would make its chunk read as fill. */
static const char *verify_old_keys(const h5fast_records *records, const void *context) {
  const h5fast_object *dataset = context;
  uint64_t before[H5FAST_MAX_NDIM] = {0};
  for (size_t i = 0; i < records->count; i++) {
    h5fast_cursor key = h5fast_record(records->bytes, i, records->size);
    h5fast_take_bytes(&key, OLD_KEY_PREFIX);
    int order = i == 0;
    for (int axis = 0; axis < dataset->rank; axis++) {
      uint64_t start = h5fast_take(&key, COORDINATE);
      if (start == before[axis]) continue;
      if (start % (uint64_t)dataset->chunk_shape[axis])
        return "a chunk lies off the grid of chunks";
      if (order == 0) order = h5fast_compare(start, before[axis]);
      before[axis] = start;
    }
    if (order < 0) return "its keys are out of order";
  }
  return NULL;
}

/* ---- Opening ---- */

static h5fast_status size_elements(const h5fast_parser *reader, finder *in, bool is_filtered,
                                   size_t element_size) {
  in->size_width = is_filtered ? element_size - reader->offset_size - MASK : 0;
  if (is_filtered == (in->dataset->pipeline.count > 0) &&
      (is_filtered ? in->size_width >= 1 && in->size_width <= 8
                   : element_size == reader->offset_size)) {
    return H5FAST_OK;
  }
  return h5fast_damaged(reader, INDEX, in->index->address, "its records do not suit the dataset");
}

static h5fast_status open_index(h5fast_parser *reader, const h5fast_object *dataset, finder *in) {
  const h5fast_chunk_index *index = &dataset->format->index;
  size_t key_size = (size_t)dataset->rank * COORDINATE;
  bool is_filtered = dataset->pipeline.count > 0;
  *in = (finder){.dataset = dataset, .index = index};
  switch (index->kind) {
    case H5FAST_INDEX_BTREE1:
      in->key_at = OLD_KEY_PREFIX;
      in->old_tree = (h5fast_btree1){H5FAST_BTREE1_CHUNKS, OLD_KEY_PREFIX + key_size + COORDINATE,
                                     verify_old_keys, dataset, dataset->address};
      return H5FAST_OK;
    case H5FAST_INDEX_BTREE2:
      H5FAST_TRY(h5fast_btree2_open(
          reader, index->address,
          is_filtered ? H5FAST_BTREE2_FILTERED_CHUNKS : H5FAST_BTREE2_CHUNKS, key_size, &in->tree));
      in->key_at = in->tree.record_size - key_size;
      return size_elements(reader, in, is_filtered, in->key_at);
    case H5FAST_INDEX_FIXED_ARRAY:
      H5FAST_TRY(h5fast_fixed_array_open(reader, index->address, &in->array));
      return size_elements(reader, in, in->array.is_filtered, in->array.element_size);
    case H5FAST_INDEX_EXTENSIBLE_ARRAY:
      H5FAST_TRY(h5fast_extensible_array_open(reader, index->address, &in->array));
      return size_elements(reader, in, in->array.is_filtered, in->array.element_size);
    default:
      return H5FAST_OK;
  }
}

/* ---- Locating ---- */

static int64_t slot_of(const finder *in, const int64_t *origin) {
  int64_t slot = 0;
  for (int axis = 0; axis < in->dataset->rank; axis++) {
    if (origin[axis] == 0) continue; /* the usual case on all but one axis, and division is slow */
    int64_t place = origin[axis] / in->dataset->chunk_shape[axis];
    slot = h5fast_size_add(slot, h5fast_size_multiply(place, in->index->slot_strides[axis]));
  }
  return slot;
}

static h5fast_status find_run(h5fast_parser *reader, finder *in, uint64_t slot) {
  h5fast_run run;
  H5FAST_TRY(in->index->kind == H5FAST_INDEX_FIXED_ARRAY
                 ? h5fast_fixed_array_find(reader, &in->array, slot, &run)
                 : h5fast_extensible_array_find(reader, &in->array, slot, &run));
  in->run = run;
  return H5FAST_OK;
}

static inline h5fast_status locate_in_array(h5fast_parser *reader, finder *in, uint64_t slot,
                                            h5fast_chunk *chunk) {
  *chunk = (h5fast_chunk){0};
  if (slot >= in->array.count) {
    if (in->index->kind == H5FAST_INDEX_EXTENSIBLE_ARRAY) return H5FAST_OK;
    return h5fast_damaged(reader, INDEX, in->index->address, "it is too small for the dataset");
  }
  if (slot - in->run.first >= in->run.count) H5FAST_TRY(find_run(reader, in, slot));
  if (!in->run.is_present) return H5FAST_OK;
  return decode_element(
      reader, in, h5fast_record(in->run.elements, slot - in->run.first, in->array.element_size),
      chunk);
}

static h5fast_status find_old_record(h5fast_parser *reader, finder *in, h5fast_cursor *record) {
  bool covered, found;
  H5FAST_TRY(h5fast_leaf_covers(reader, &in->old_leaf, compare_key, in, &covered));
  for (h5fast_tree_node node = {in->index->address, 0, H5FAST_ANY_LEVEL}; !covered;) {
    h5fast_records records;
    H5FAST_TRY(h5fast_btree1_load(reader, &in->old_tree, &node, &records));
    if (node.level == 0) {
      in->old_leaf = records;
      break;
    }
    /* A key is the first origin in the child after it. */
    size_t number;
    H5FAST_TRY(h5fast_records_search(reader, &records, compare_key, in, &number, &found));
    node = h5fast_btree1_child(reader, node, &records, found || number == 0 ? number : number - 1);
  }
  return h5fast_leaf_find(reader, &in->old_leaf, compare_key, in, record);
}

static h5fast_status locate_in_tree(h5fast_parser *reader, finder *in, const int64_t *origin,
                                    h5fast_chunk *chunk) {
  const h5fast_object *dataset = in->dataset;
  bool is_old = in->index->kind == H5FAST_INDEX_BTREE1;
  int64_t place[H5FAST_MAX_NDIM];
  for (int axis = 0; !is_old && axis < dataset->rank; axis++) {
    place[axis] = origin[axis] ? origin[axis] / dataset->chunk_shape[axis] : 0;
  }
  in->key = is_old ? origin : place;
  h5fast_cursor record;
  bool found;
  h5fast_status status = h5fast_leaf_try_next(reader, is_old ? &in->old_leaf : &in->tree.leaf,
                                              compare_key, in, &record, &found);
  if (status == H5FAST_OK && !found) {
    status = is_old ? find_old_record(reader, in, &record)
                    : h5fast_btree2_find(reader, &in->tree, compare_key, in, &record);
  }
  in->key = NULL;
  *chunk = (h5fast_chunk){0};
  if (status != H5FAST_OK) return status == H5FAST_E_NOT_FOUND ? H5FAST_OK : status;
  return is_old ? decode_old_record(reader, in, record, chunk)
                : decode_element(reader, in, record, chunk);
}

static h5fast_status locate(h5fast_parser *reader, void *context, size_t number) {
  finder *in = context;
  const h5fast_chunk_index *index = in->index;
  const int64_t *origin = in->origins + number * (size_t)in->dataset->rank;
  h5fast_chunk *chunk = &in->chunks[number];
  switch (index->kind) {
    case H5FAST_INDEX_SINGLE:
      return set_chunk(reader, in, index->address, index->single_size, index->single_mask, chunk);
    case H5FAST_INDEX_IMPLICIT: {
      int64_t size = (int64_t)in->dataset->pipeline.chunk_bytes;
      int64_t address = h5fast_size_add(h5fast_clamp(index->address),
                                        h5fast_size_multiply(slot_of(in, origin), size));
      return set_chunk(reader, in, (uint64_t)address, (uint64_t)size, 0, chunk);
    }
    case H5FAST_INDEX_FIXED_ARRAY:
    case H5FAST_INDEX_EXTENSIBLE_ARRAY:
      return locate_in_array(reader, in, (uint64_t)slot_of(in, origin), chunk);
    default:
      return locate_in_tree(reader, in, origin, chunk);
  }
}

h5fast_status h5fast_index_locate_chunks(h5fast_parser *reader, const h5fast_object *dataset,
                                         const int64_t *origins, size_t count,
                                         h5fast_chunk *chunks) {
  if (dataset->format->index.address == H5FAST_UNDEFINED) {
    for (size_t i = 0; i < count; i++) chunks[i] = (h5fast_chunk){0};
    return H5FAST_OK;
  }
  finder in;
  H5FAST_TRY(open_index(reader, dataset, &in));
  in.origins = origins;
  in.chunks = chunks;
  H5FAST_TRY(h5fast_reader_prefetch(reader, locate, &in, count));
  for (size_t i = 0; i < count; i++) H5FAST_TRY(locate(reader, &in, i));
  return H5FAST_OK;
}

/* ---- Measuring ---- */

static h5fast_status add_element(h5fast_parser *reader, h5fast_cursor element, void *context) {
  finder *in = context;
  h5fast_chunk chunk;
  H5FAST_TRY(in->index->kind == H5FAST_INDEX_BTREE1 ? decode_old_record(reader, in, element, &chunk)
                                                    : decode_element(reader, in, element, &chunk));
  in->total = h5fast_size_add(in->total, chunk.size);
  return H5FAST_OK;
}

static h5fast_status add_old_node(h5fast_parser *reader, h5fast_tree_node node,
                                  h5fast_tree_walk *walk, void *context) {
  finder *in = context;
  h5fast_records records;
  H5FAST_TRY(h5fast_btree1_load(reader, &in->old_tree, &node, &records));
  if (!walk) return H5FAST_OK;
  H5FAST_TRY(
      h5fast_reader_spend(reader, "B-tree node", node.address, records.count * records.size));
  for (size_t i = 0; i < records.count; i++) {
    H5FAST_TRY(
        node.level > 0
            ? h5fast_tree_walk_queue(reader, walk, h5fast_btree1_child(reader, node, &records, i))
            : add_element(reader, h5fast_record(records.bytes, i, records.size), in));
  }
  return H5FAST_OK;
}

/* Step n stands for the nth page's worth of slots. */
static h5fast_status touch_run(h5fast_parser *reader, void *context, size_t number) {
  finder *in = context;
  return find_run(reader, in, (uint64_t)number << in->array.page_bits);
}

static h5fast_status add_array(h5fast_parser *reader, finder *in) {
  const h5fast_run *run = &in->run;
  size_t size = in->array.element_size;
  uint64_t pages = H5FAST_MIN(in->array.count, reader->size / size) >> in->array.page_bits;
  H5FAST_TRY(h5fast_reader_prefetch(reader, touch_run, in, pages));
  for (uint64_t slot = 0; slot < in->array.count; slot = run->first + run->count) {
    H5FAST_TRY(h5fast_reader_let_go(reader));
    H5FAST_TRY(find_run(reader, in, slot));
    uint64_t present = run->is_present ? H5FAST_MIN(run->count, in->array.count - slot) : 0;
    H5FAST_TRY(h5fast_reader_spend(reader, INDEX, in->index->address, 1 + present * size));
    for (uint64_t i = 0; i < present; i++) {
      H5FAST_TRY(add_element(reader, h5fast_record(run->elements, i, size), in));
    }
  }
  return H5FAST_OK;
}

static int64_t implicit_bytes(const h5fast_object *dataset) {
  int64_t bytes = (int64_t)dataset->pipeline.chunk_bytes;
  for (int axis = 0; axis < dataset->rank; axis++) {
    int64_t length = dataset->shape[axis], step = dataset->chunk_shape[axis];
    bytes = h5fast_size_multiply(bytes, length / step + (length % step != 0));
  }
  return bytes;
}

h5fast_status h5fast_index_measure_chunks(h5fast_parser *reader, const h5fast_object *dataset,
                                          int64_t *bytes) {
  const h5fast_chunk_index *index = &dataset->format->index;
  *bytes = 0;
  if (index->address == H5FAST_UNDEFINED) return H5FAST_OK;
  finder in;
  H5FAST_TRY(open_index(reader, dataset, &in));
  switch (index->kind) {
    case H5FAST_INDEX_SINGLE:
      in.total = h5fast_clamp(index->single_size);
      break;
    case H5FAST_INDEX_IMPLICIT:
      in.total = implicit_bytes(dataset);
      break;
    case H5FAST_INDEX_BTREE1:
      H5FAST_TRY(h5fast_tree_walk_from(
          reader, (h5fast_tree_node){index->address, 0, H5FAST_ANY_LEVEL}, add_old_node, &in));
      break;
    case H5FAST_INDEX_BTREE2:
      H5FAST_TRY(h5fast_btree2_walk(reader, &in.tree, add_element, &in));
      break;
    default:
      H5FAST_TRY(add_array(reader, &in));
  }
  *bytes = in.total;
  return H5FAST_OK;
}
