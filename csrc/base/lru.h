/* The order in which a cache's entries were last used, and their total weight. Each entry holds its
 * own node, so every operation takes constant time. The cache locks it. A zeroed list is empty. */
#ifndef H5FAST_LRU_H
#define H5FAST_LRU_H

#include "base/base.h"

typedef struct h5fast_lru_node {
  struct h5fast_lru_node *older, *newer;
  int64_t weight;
} h5fast_lru_node;

typedef struct {
  h5fast_lru_node *oldest, *newest;
  int64_t weight;
} h5fast_lru;

/* The entry of `type` whose `member` is `node`. */
#define H5FAST_LRU_ENTRY(node, type, member) ((type *)((char *)(node) - offsetof(type, member)))

static inline void h5fast_lru_add(h5fast_lru *list, h5fast_lru_node *node, int64_t weight) {
  *node = (h5fast_lru_node){.older = list->newest, .weight = weight};
  *(list->newest ? &list->newest->newer : &list->oldest) = node;
  list->newest = node;
  list->weight += weight;
}

static inline void h5fast_lru_remove(h5fast_lru *list, h5fast_lru_node *node) {
  *(node->newer ? &node->newer->older : &list->newest) = node->older;
  *(node->older ? &node->older->newer : &list->oldest) = node->newer;
  list->weight -= node->weight;
}

/* Makes a node the newest, and heavier by `growth`. */
static inline void h5fast_lru_touch(h5fast_lru *list, h5fast_lru_node *node, int64_t growth) {
  h5fast_lru_remove(list, node);
  h5fast_lru_add(list, node, node->weight + growth);
}

#endif
