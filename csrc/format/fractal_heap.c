/* A fractal heap keeps an object in one of three ways, which bits 4 and 5 of its ID tell apart:
 *
 *   managed  the ID has its offset in the heap's own address space, and its length
 *   huge     it lies anywhere in the file. The ID has its address and length if they fit, and
 *            otherwise its key in a B-tree of those
 *   tiny     the ID holds the object itself
 *
 * The address space is a "doubling table" of blocks. Every row has the same number of blocks. Those
 * of the first two rows have the starting size, and each later row doubles it. Up to a certain size
 * they are direct blocks, which hold objects. Larger ones are indirect: smaller tables of this
 * kind.
 *
 *   header                                     direct block              indirect block
 *   5        "FRHP", version 0                 5  "FHDB", version 0      5  "FHIB", version 0
 *   2        size of an ID                     O  header's address       O  header's address
 *   2        size of the filter pipeline       .. its heap offset        .. its heap offset
 *   1        flags                             4  checksum, if flagged   O  each block's address
 *   4        size of the largest managed object   objects                4  checksum
 *   L        next key for a huge object
 *   O        B-tree of huge objects
 *   9L + O   free space and statistics
 *   2        blocks in a row
 *   L, L     starting and greatest size of a direct block
 *   2        bits in a heap offset
 *   2        rows that the root starts with
 *   O        address of the root block
 *   2        rows in the root; 0 if it is a direct block
 *   ..       L + 4 bytes and the pipeline, if there is one
 *   4        checksum */
#include "format/btree.h"
#include "format/heaps.h"

enum { MANAGED, HUGE, TINY };
enum { DIRECT_BLOCKS_HAVE_CHECKSUMS = 2 };

static size_t block_prefix(const h5fast_parser *reader, const h5fast_fractal_heap *heap) {
  return 5 + reader->offset_size + heap->offset_size;
}

static const char *verify_direct_block(const uint8_t *bytes, size_t size, const void *prefix) {
  return h5fast_verify_inner_checksum(bytes, size, *(const size_t *)prefix);
}

static const h5fast_structure HEADER = {"fractal heap", "FRHP", h5fast_verify_checksum};
static const h5fast_structure INDIRECT = {"fractal heap block", "FHIB", h5fast_verify_checksum};
static const h5fast_structure DIRECT = {"fractal heap block", "FHDB", verify_direct_block};
static const h5fast_structure UNCHECKED_DIRECT = {"fractal heap block", "FHDB", NULL};
static const h5fast_structure HUGE_OBJECT = {"huge heap object", NULL, NULL};

h5fast_status h5fast_fractal_heap_open(h5fast_parser *reader, uint64_t address,
                                       h5fast_fractal_heap *heap) {
  h5fast_cursor fields;
  H5FAST_TRY(h5fast_reader_peek(reader, HEADER.name, address, 9, &fields));
  h5fast_take_bytes(&fields, 7);
  uint64_t pipeline_size = h5fast_take(&fields, 2);
  uint64_t size = 22 + 12 * reader->length_size + 3 * reader->offset_size + H5FAST_CHECKSUM_BYTES;
  if (pipeline_size) size += reader->length_size + 4 + pipeline_size;
  H5FAST_TRY(h5fast_reader_load(reader, &HEADER, address, size, &fields));
  if (pipeline_size) return h5fast_decline(reader, "a compressed heap of links or attributes");

  uint64_t version = h5fast_take(&fields, 1);
  heap->address = address;
  heap->id_size = h5fast_take(&fields, 2);
  h5fast_take_bytes(&fields, 2);
  heap->has_checksums = h5fast_take(&fields, 1) & DIRECT_BLOCKS_HAVE_CHECKSUMS;
  uint64_t largest_object = h5fast_take(&fields, 4);
  h5fast_take_length(reader, &fields);
  heap->huge_tree = h5fast_take_address(reader, &fields);
  h5fast_take_bytes(&fields, 9 * reader->length_size + reader->offset_size);
  uint64_t width = h5fast_take(&fields, 2), first_block = h5fast_take_length(reader, &fields);
  uint64_t largest_block = h5fast_take_length(reader, &fields);
  uint64_t offset_bits = h5fast_take(&fields, 2);
  h5fast_take_bytes(&fields, 2);
  heap->root = h5fast_take_address(reader, &fields);
  heap->root_rows = (unsigned)h5fast_take(&fields, 2);

  heap->width_bits = h5fast_log2(width);
  heap->first_block_bits = h5fast_log2(first_block);
  heap->direct_rows = h5fast_log2(largest_block) - heap->first_block_bits + 2;
  heap->offset_size = (offset_bits + 7) / 8;
  heap->length_size =
      H5FAST_MIN((h5fast_log2(largest_block) + 7) / 8, h5fast_width_for(largest_object));
  if (version != 0 || !h5fast_is_power_of_two(width) || !h5fast_is_power_of_two(first_block) ||
      !h5fast_is_power_of_two(largest_block) || largest_block < first_block || offset_bits > 64 ||
      heap->width_bits + heap->first_block_bits > 63 || heap->direct_rows <= heap->width_bits) {
    return h5fast_damaged(reader, HEADER.name, address,
                          "its version or its geometry is impossible");
  }
  return H5FAST_OK;
}

/* Leaves the cursor after the prefix, having checked that the block is the one expected. */
static h5fast_status load_block(h5fast_parser *reader, const h5fast_fractal_heap *heap,
                                const h5fast_structure *structure, uint64_t address, uint64_t size,
                                uint64_t heap_offset, h5fast_cursor *block) {
  size_t prefix = block_prefix(reader, heap);
  if (address == H5FAST_UNDEFINED) {
    return h5fast_damaged(reader, HEADER.name, heap->address, "an object's block is missing");
  }
  H5FAST_TRY(
      h5fast_reader_load_with(reader, structure, &prefix, heap->address, address, size, block));
  if (h5fast_take(block, 1) == 0 && h5fast_take_address(reader, block) == heap->address &&
      h5fast_take(block, heap->offset_size) == heap_offset && !block->failed) {
    return H5FAST_OK;
  }
  return h5fast_damaged(reader, structure->name, address, "it belongs somewhere else");
}

static h5fast_status get_managed(h5fast_parser *reader, const h5fast_fractal_heap *heap,
                                 uint64_t offset, uint64_t length, uint64_t *address,
                                 h5fast_cursor *object) {
  const unsigned first_row_bits = heap->width_bits + heap->first_block_bits;
  unsigned block_bits = heap->first_block_bits;
  uint64_t block_address = heap->root, within = offset;
  h5fast_cursor block;
  /* Each step down leads to fewer rows. */
  for (unsigned rows = heap->root_rows; rows > 0;) {
    size_t size = block_prefix(reader, heap) + H5FAST_CHECKSUM_BYTES +
                  ((size_t)rows << heap->width_bits) * reader->offset_size;
    H5FAST_TRY(load_block(reader, heap, &INDIRECT, block_address, size, offset - within, &block));
    /* Every row but the first begins at a power of two. */
    unsigned row = within >> first_row_bits ? h5fast_log2(within) - first_row_bits + 1 : 0;
    if (row >= rows) {
      return h5fast_damaged(reader, HEADER.name, heap->address, "an object lies outside it");
    }
    if (row > 0) within -= UINT64_C(1) << h5fast_log2(within);
    block_bits = heap->first_block_bits + (row > 0 ? row - 1 : 0);
    uint64_t number = ((uint64_t)row << heap->width_bits) + (within >> block_bits);
    h5fast_cursor entry = h5fast_record(block, number, reader->offset_size);
    block_address = h5fast_take_address(reader, &entry);
    within &= (UINT64_C(1) << block_bits) - 1;
    rows = row < heap->direct_rows ? 0 : row - heap->width_bits;
  }
  uint64_t size = UINT64_C(1) << block_bits;
  H5FAST_TRY(load_block(reader, heap, heap->has_checksums ? &DIRECT : &UNCHECKED_DIRECT,
                        block_address, size, offset - within, &block));
  h5fast_take_bytes(&block, within - block_prefix(reader, heap));
  *address = block_address + within;
  *object = h5fast_take_part(&block, length);
  if (!object->failed) return H5FAST_OK;
  return h5fast_damaged(reader, DIRECT.name, block_address, "an object lies outside it");
}

/* A record of the huge objects' tree is an address (O), a length (L) and a key (L). */
static h5fast_status compare_huge(h5fast_parser *reader, h5fast_cursor record, void *key,
                                  int *order) {
  h5fast_take_bytes(&record, reader->offset_size + reader->length_size);
  *order = h5fast_compare(*(uint64_t *)key, h5fast_take_length(reader, &record));
  return H5FAST_OK;
}

static h5fast_status get_huge(h5fast_parser *reader, const h5fast_fractal_heap *heap,
                              h5fast_cursor id, uint64_t *address, h5fast_cursor *object) {
  h5fast_cursor place = id;
  size_t place_size = reader->offset_size + reader->length_size;
  if (h5fast_cursor_left(&id) < place_size) {
    uint64_t key = h5fast_take(&id, H5FAST_MIN(h5fast_cursor_left(&id), 8));
    h5fast_btree2 tree;
    H5FAST_TRY(h5fast_btree2_open(reader, heap->huge_tree, H5FAST_BTREE2_HUGE_OBJECTS,
                                  place_size + reader->length_size, &tree));
    h5fast_status status = h5fast_btree2_find(reader, &tree, compare_huge, &key, &place);
    if (status == H5FAST_E_NOT_FOUND) {
      return h5fast_damaged(reader, HEADER.name, heap->address, "a huge object is missing");
    }
    H5FAST_TRY(status);
  }
  *address = h5fast_take_address(reader, &place);
  return h5fast_reader_load(reader, &HUGE_OBJECT, *address, h5fast_take_length(reader, &place),
                            object);
}

h5fast_status h5fast_fractal_heap_get(h5fast_parser *reader, const h5fast_fractal_heap *heap,
                                      h5fast_cursor id, uint64_t *address, h5fast_cursor *object) {
  id = h5fast_take_part(&id, H5FAST_MIN(heap->id_size, h5fast_cursor_left(&id)));
  uint64_t first = h5fast_take(&id, 1), kind = first >> 4;
  if (kind == MANAGED) {
    uint64_t offset = h5fast_take(&id, heap->offset_size);
    uint64_t length = h5fast_take(&id, heap->length_size);
    if (!id.failed) return get_managed(reader, heap, offset, length, address, object);
  } else if (kind == HUGE) {
    return get_huge(reader, heap, id, address, object);
  } else if (kind == TINY) {
    *address = heap->address;
    *object = h5fast_take_part(&id, (first & 0xf) + 1);
    if (!id.failed) return H5FAST_OK;
  }
  return h5fast_damaged(reader, HEADER.name, heap->address, "an object's ID is impossible");
}
