/* A node of a version 1 B-tree, which indexes an old-style group or a dataset's chunks.
 *
 *   4   "TREE"
 *   1   type
 *   1   level: 0 if its children are symbol table nodes or chunks
 *   2   number of children
 *   2O  addresses of its siblings
 *       key, child (O), key, child, ..., key
 *
 * A child holds what lies between the keys on either side of it. The two types differ in what a key
 * is and in which side includes it, so each does its own descent. Levels fall by one at each step,
 * which ends any loop. */
#include "format/btree.h"

typedef struct {
  const h5fast_btree1 *tree;
  const h5fast_records *records;
  size_t prefix;
} node_layout;

static const char *verify_records(const uint8_t *bytes, size_t size, const void *context) {
  const node_layout *layout = context;
  h5fast_records records = *layout->records;
  records.bytes = h5fast_cursor_on(bytes + layout->prefix, size - layout->prefix);
  return layout->tree->verify(&records, layout->tree->context);
}

static const h5fast_structure NODE = {"B-tree node", "TREE", NULL};
static const h5fast_structure VERIFIED_NODE = {"B-tree node", "TREE", verify_records};

h5fast_status h5fast_btree1_load(h5fast_parser *reader, const h5fast_btree1 *tree,
                                 h5fast_tree_node *node, h5fast_records *records) {
  h5fast_cursor fields;
  H5FAST_TRY(h5fast_reader_load(reader, &NODE, node->address, 8, &fields));
  uint64_t type = h5fast_take(&fields, 1);
  int level = (int)h5fast_take(&fields, 1);
  *records = (h5fast_records){.count = h5fast_take(&fields, 2),
                              .size = tree->key_size + reader->offset_size};
  bool is_root = node->level == H5FAST_ANY_LEVEL;
  if (type != tree->type || (!is_root && level != node->level)) {
    return h5fast_damaged(reader, NODE.name, node->address, "it has the wrong type or level");
  }
  if (records->count == 0 && level > 0) {
    return h5fast_damaged(reader, NODE.name, node->address, "it has no children");
  }
  node->level = level;
  node_layout layout = {tree, records, 8 + 2 * reader->offset_size};
  H5FAST_TRY(h5fast_reader_load_with(
      reader, tree->verify ? &VERIFIED_NODE : &NODE, &layout, tree->owner, node->address,
      layout.prefix + records->count * records->size + tree->key_size, &records->bytes));
  h5fast_take_bytes(&records->bytes, layout.prefix - 4);
  return H5FAST_OK;
}

h5fast_tree_node h5fast_btree1_child(const h5fast_parser *reader, h5fast_tree_node parent,
                                     const h5fast_records *records, size_t number) {
  h5fast_cursor record = h5fast_record(records->bytes, number, records->size);
  h5fast_take_bytes(&record, records->size - reader->offset_size);
  return (h5fast_tree_node){.address = h5fast_take_address(reader, &record),
                            .level = parent.level - 1};
}
