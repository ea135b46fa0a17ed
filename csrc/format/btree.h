/* The format's two kinds of B-tree, and the walk over every node that they share. */
#ifndef H5FAST_BTREE_H
#define H5FAST_BTREE_H

#include "format/reader.h"

/* -1, 0 or 1, as `a` is below, equal to or above `b`. */
static inline int h5fast_compare(uint64_t a, uint64_t b) {
  return (a > b) - (a < b);
}

/* Sets `order` to the sign of `key` minus the key in `record`. */
typedef h5fast_status (*h5fast_key_comparer)(h5fast_parser *reader, h5fast_cursor record, void *key,
                                             int *order);
/* The record's bytes last only until it returns. */
typedef h5fast_status (*h5fast_record_visitor)(h5fast_parser *reader, h5fast_cursor record,
                                               void *context);

/* A node's sorted records, or the leaf that a search ended in. */
typedef struct {
  h5fast_cursor bytes;
  size_t count, size;
  size_t next; /* the record after the last one found: the likeliest to be wanted next */
} h5fast_records;

/* ---- Searching a node. These are inline so that `compare` is too. ---- */

#define H5FAST_SEARCH __attribute__((always_inline)) static inline h5fast_status

static inline h5fast_cursor h5fast_records_at(const h5fast_records *records, size_t number) {
  return h5fast_record(records->bytes, number, records->size);
}

/* Sets `number` to that of the first record which is not below the key. */
H5FAST_SEARCH h5fast_records_search(h5fast_parser *reader, const h5fast_records *records,
                                    h5fast_key_comparer compare, void *key, size_t *number,
                                    bool *equal) {
  size_t low = 0, high = records->count;
  int order = 1;
  while (low < high && order != 0) {
    size_t middle = (low + high) / 2;
    H5FAST_TRY(compare(reader, h5fast_records_at(records, middle), key, &order));
    if (order < 0) {
      high = middle;
    } else {
      low = middle + (order > 0);
    }
  }
  *number = low;
  *equal = order == 0;
  return H5FAST_OK;
}

/* Whether the key is that of the leaf's `next` record. If so, gives that record and steps on. */
H5FAST_SEARCH h5fast_leaf_try_next(h5fast_parser *reader, h5fast_records *leaf,
                                   h5fast_key_comparer compare, void *key, h5fast_cursor *record,
                                   bool *found) {
  int order = 1;
  if (leaf->next < leaf->count) {
    *record = h5fast_records_at(leaf, leaf->next);
    H5FAST_TRY(compare(reader, *record, key, &order));
  }
  leaf->next += *found = order == 0;
  return H5FAST_OK;
}

/* Whether the key is in `leaf` if it is in the tree at all. False for an empty or zeroed leaf. */
H5FAST_SEARCH h5fast_leaf_covers(h5fast_parser *reader, const h5fast_records *leaf,
                                 h5fast_key_comparer compare, void *key, bool *covers) {
  int from_first = -1, from_last = 1;
  if (leaf->count)
    H5FAST_TRY(compare(reader, h5fast_records_at(leaf, leaf->count - 1), key, &from_last));
  if (from_last <= 0) H5FAST_TRY(compare(reader, h5fast_records_at(leaf, 0), key, &from_first));
  *covers = from_first >= 0;
  return H5FAST_OK;
}

/* Gives the record with this key, or H5FAST_E_NOT_FOUND. */
H5FAST_SEARCH h5fast_leaf_find(h5fast_parser *reader, h5fast_records *leaf,
                               h5fast_key_comparer compare, void *key, h5fast_cursor *record) {
  size_t number;
  bool found;
  H5FAST_TRY(h5fast_records_search(reader, leaf, compare, key, &number, &found));
  leaf->next = number + found;
  *record = h5fast_records_at(leaf, number);
  return found ? H5FAST_OK : H5FAST_E_NOT_FOUND;
}

/* ---- btree.c ---- */

typedef struct {
  uint64_t address;
  uint32_t count; /* of records, where the parent says that */
  int level;      /* 0 for a leaf */
} h5fast_tree_node;

typedef struct h5fast_tree_walk h5fast_tree_walk;

/* Loads a node. Unless `walk` is NULL, it then visits the records and queues the children. */
typedef h5fast_status (*h5fast_node_visitor)(h5fast_parser *reader, h5fast_tree_node node,
                                             h5fast_tree_walk *walk, void *context);

/* Visits a level at a time, from left to right. The caller may hold none of the reader's bytes. */
h5fast_status h5fast_tree_walk_from(h5fast_parser *reader, h5fast_tree_node root,
                                    h5fast_node_visitor visit, void *context);
h5fast_status h5fast_tree_walk_queue(h5fast_parser *reader, h5fast_tree_walk *walk,
                                     h5fast_tree_node child);

/* ---- btree1.c ---- */

typedef enum { H5FAST_BTREE1_GROUP, H5FAST_BTREE1_CHUNKS } h5fast_btree1_type;

typedef struct {
  h5fast_btree1_type type;
  size_t key_size;
  /* NULL, or a check of a node's records that is made once: NULL, or what is wrong. */
  const char *(*verify)(const h5fast_records *records, const void *context);
  const void *context;
  uint64_t owner; /* the address of the object that determines `context` */
} h5fast_btree1;

/* The level of a root, which only the node itself states. */
#define H5FAST_ANY_LEVEL 256

/* Loads a node and sets its level. A record is a key and the address of the child after it. One
 * more key follows the last. */
h5fast_status h5fast_btree1_load(h5fast_parser *reader, const h5fast_btree1 *tree,
                                 h5fast_tree_node *node, h5fast_records *records);
h5fast_tree_node h5fast_btree1_child(const h5fast_parser *reader, h5fast_tree_node parent,
                                     const h5fast_records *records, size_t number);

/* ---- btree2.c ---- */

typedef enum {
  H5FAST_BTREE2_HUGE_OBJECTS = 1,
  H5FAST_BTREE2_LINK_NAMES = 5,
  H5FAST_BTREE2_ATTRIBUTE_NAMES = 8,
  H5FAST_BTREE2_CHUNKS = 10,
  H5FAST_BTREE2_FILTERED_CHUNKS = 11
} h5fast_btree2_type;

enum { H5FAST_BTREE2_MOST_LEVELS = 64 };

typedef struct {
  uint64_t address, count; /* `count` is of all its records, and they would fit in the file */
  h5fast_btree2_type type;
  h5fast_tree_node root;
  size_t node_size, record_size, count_size;
  uint8_t pointer_sizes[H5FAST_BTREE2_MOST_LEVELS]; /* in a node of each level */
  h5fast_records leaf;
} h5fast_btree2;

h5fast_status h5fast_btree2_open(h5fast_parser *reader, uint64_t address, h5fast_btree2_type type,
                                 size_t least_record_size, h5fast_btree2 *tree);
/* Gives the record with this key, or H5FAST_E_NOT_FOUND. */
h5fast_status h5fast_btree2_find(h5fast_parser *reader, h5fast_btree2 *tree,
                                 h5fast_key_comparer compare, void *key, h5fast_cursor *record);
/* Visits exactly `tree->count` records, or fails. They come in no order. */
h5fast_status h5fast_btree2_walk(h5fast_parser *reader, const h5fast_btree2 *tree,
                                 h5fast_record_visitor visit, void *context);

#endif
