/* The layout message: where a dataset's values are. It begins with its version.
 *
 *   versions 1 and 2   axes (1), class (1), padding (5), address (O) unless compact, each axis's
 *                      length (4), and if compact the data's size (4) and the data
 *   later              class (1), and then:
 *     compact          size (2), data
 *     contiguous       address (O), size (L)
 *     chunked, in 3    axes (1), address of a version 1 B-tree (O), each axis's length (4)
 *     chunked, later   flags (1), axes (1), width of a length (1), each axis's length, kind of
 *                      index (1), its parameters, its address (O)
 *     virtual          the global heap ID of the mappings
 *
 * A chunk has one axis more than its dataset, whose length is the size of an item. Some writers get
 * that wrong, so the datatype's size is used instead. */
#include "format/object.h"

enum { COMPACT, CONTIGUOUS, CHUNKED, VIRTUAL };
enum { EDGES_ARE_RAW = 1, SINGLE_CHUNK_IS_FILTERED = 2 };

static void set_compact(const h5fast_parser *reader, h5fast_message *message, const uint8_t *start,
                        size_t size_width, h5fast_object *dataset) {
  uint64_t size = h5fast_take(&message->body, size_width);
  dataset->storage = H5FAST_STORAGE_COMPACT;
  dataset->stored_bytes = (int64_t)size;
  dataset->offset =
      h5fast_reader_offset(reader, message->address + (uint64_t)(message->body.at - start));
  h5fast_take_bytes(&message->body, size);
}

static void set_contiguous(const h5fast_parser *reader, uint64_t address, int64_t size,
                           h5fast_object *dataset) {
  bool written = address != H5FAST_UNDEFINED;
  dataset->storage = written ? H5FAST_STORAGE_CONTIGUOUS : H5FAST_STORAGE_UNWRITTEN;
  dataset->offset = written ? h5fast_reader_offset(reader, address) : 0;
  dataset->stored_bytes = written ? size : 0;
}

static h5fast_status take_chunk_shape(h5fast_parser *reader, h5fast_message *message, uint64_t axes,
                                      size_t width, h5fast_object *dataset) {
  int rank = dataset->rank;
  if (rank < 1 || axes != (uint64_t)rank + 1 || width < 1 || width > 8) {
    return h5fast_message_damaged(reader, message, "its chunks do not have the dataset's rank");
  }
  int64_t *shape = h5fast_arena_take(&dataset->arena, rank, sizeof *shape);
  if (!shape) return h5fast_reader_fail_arena(reader, &dataset->arena);
  for (int axis = 0; axis < rank; axis++)
    shape[axis] = h5fast_clamp(h5fast_take(&message->body, width));
  h5fast_take_bytes(&message->body, width);
  int64_t bytes = h5fast_size_of_shape(rank, shape, (int64_t)dataset->type.size);
  if (bytes == 0 || bytes == INT64_MAX) {
    return h5fast_message_damaged(reader, message, "its chunk shape is impossible");
  }
  dataset->storage = H5FAST_STORAGE_CHUNKED;
  dataset->chunk_shape = shape;
  dataset->pipeline.chunk_bytes = (size_t)bytes;
  return H5FAST_OK;
}

/* Every index but the B-trees numbers the chunks in C order over the dataset's *greatest* shape.
 * The extensible array's one unlimited axis counts as the first, wherever it is. */
static h5fast_status number_slots(h5fast_parser *reader, h5fast_message *message,
                                  h5fast_object *dataset) {
  h5fast_chunk_index *index = &dataset->format->index;
  int64_t *strides = h5fast_arena_take(&dataset->arena, dataset->rank, sizeof *strides), slots = 1;
  if (!(index->slot_strides = strides)) return h5fast_reader_fail_arena(reader, &dataset->arena);
  int unlimited_count = 0, unlimited_axis = 0;
  const uint64_t all_ones = UINT64_MAX >> (64 - 8 * H5FAST_MIN(reader->length_size, 8));
  for (int axis = dataset->rank - 1; axis >= 0; axis--) {
    /* In a file with narrow lengths, only the kind of index tells "unlimited" from a number. */
    if (index->kind == H5FAST_INDEX_EXTENSIBLE_ARRAY &&
        (uint64_t)dataset->max_shape[axis] == all_ones) {
      dataset->max_shape[axis] = H5FAST_UNLIMITED;
    }
    int64_t limit = dataset->max_shape[axis], length = dataset->chunk_shape[axis];
    if (limit == H5FAST_UNLIMITED) {
      unlimited_count++;
      unlimited_axis = axis;
    } else {
      strides[axis] = slots;
      slots = h5fast_size_multiply(slots, limit / length + (limit % length != 0));
    }
  }
  if (unlimited_count) strides[unlimited_axis] = slots;
  if (unlimited_count != (index->kind == H5FAST_INDEX_EXTENSIBLE_ARRAY) ||
      (index->kind == H5FAST_INDEX_SINGLE && slots > 1)) {
    return h5fast_message_damaged(reader, message,
                                  "its chunk index does not suit the dataset's shape");
  }
  return H5FAST_OK;
}

static h5fast_status parse_chunked(h5fast_parser *reader, h5fast_message *message,
                                   h5fast_object *dataset) {
  /* Each index repeats these in its own header. */
  static const uint8_t parameter_bytes[] = {[H5FAST_INDEX_FIXED_ARRAY] = 1,
                                            [H5FAST_INDEX_EXTENSIBLE_ARRAY] = 5,
                                            [H5FAST_INDEX_BTREE2] = 6};
  h5fast_cursor *body = &message->body;
  h5fast_chunk_index *index = &dataset->format->index;
  uint64_t flags = h5fast_take(body, 1), axes = h5fast_take(body, 1);
  H5FAST_TRY(take_chunk_shape(reader, message, axes, h5fast_take(body, 1), dataset));
  uint64_t kind = h5fast_take(body, 1);
  if (flags > (EDGES_ARE_RAW | SINGLE_CHUNK_IS_FILTERED) || kind < H5FAST_INDEX_SINGLE ||
      kind > H5FAST_INDEX_BTREE2) {
    return h5fast_message_damaged(reader, message, "its flags or its kind of index are unknown");
  }
  dataset->raw_edge_chunks = flags & EDGES_ARE_RAW;
  index->kind = (h5fast_index_kind)kind;
  index->single_size = dataset->pipeline.chunk_bytes;
  if (kind == H5FAST_INDEX_SINGLE && flags & SINGLE_CHUNK_IS_FILTERED) {
    index->single_size = h5fast_take_length(reader, body);
    index->single_mask = (uint32_t)h5fast_take(body, 4);
  }
  h5fast_take_bytes(body, parameter_bytes[kind]);
  index->address = h5fast_take_address(reader, body);
  return kind == H5FAST_INDEX_BTREE2 ? H5FAST_OK : number_slots(reader, message, dataset);
}

h5fast_status h5fast_parse_layout(h5fast_parser *reader, h5fast_message *message,
                                  h5fast_object *dataset) {
  h5fast_cursor *body = &message->body;
  const uint8_t *start = body->at;
  unsigned version;
  H5FAST_TRY(h5fast_message_version(reader, message, 1, 5, &version));
  bool is_old = version < 3;
  uint64_t axes = is_old ? h5fast_take(body, 1) : 0, layout_class = h5fast_take(body, 1);
  if (is_old) h5fast_take_bytes(body, 5);

  if (layout_class == COMPACT) {
    h5fast_take_bytes(body, 4 * axes);
    set_compact(reader, message, start, is_old ? 4 : 2, dataset);
  } else if (layout_class == CONTIGUOUS) {
    uint64_t address = h5fast_take_address(reader, body);
    /* The old versions' lengths are cut to 32 bits, so only the dataspace tells the size. */
    int64_t size =
        is_old ? h5fast_size_of_shape(dataset->rank, dataset->shape, (int64_t)dataset->type.size)
               : h5fast_clamp(h5fast_take_length(reader, body));
    set_contiguous(reader, address, size, dataset);
  } else if (layout_class == CHUNKED && version < 4) {
    if (!is_old) axes = h5fast_take(body, 1);
    dataset->format->index.address = h5fast_take_address(reader, body);
    H5FAST_TRY(take_chunk_shape(reader, message, axes, 4, dataset));
  } else if (layout_class == CHUNKED) {
    H5FAST_TRY(parse_chunked(reader, message, dataset));
  } else if (layout_class == VIRTUAL && version >= 4) {
    dataset->storage = H5FAST_STORAGE_VIRTUAL;
    dataset->format->mappings = h5fast_take_global_id(reader, body);
  } else {
    return h5fast_message_damaged(reader, message, "its class is unknown");
  }
  return h5fast_message_end(reader, message);
}
