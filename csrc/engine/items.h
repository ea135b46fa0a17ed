/* What the engine does differently for a conversion that has an item map. Such items may have any
 * size, so they never pass through the small buffers that serve numbers. */
#ifndef H5FAST_ENGINE_ITEMS_H
#define H5FAST_ENGINE_ITEMS_H

#include "convert/item_map.h"
#include "engine/block.h"
#include "engine/workspace.h"
#include "source/hints.h"

/* Makes a converter of numbers take them from a `widened` integer type. False for want of memory.
 */
bool h5fast_converter_widen(h5fast_converter *converter, const h5fast_type *type,
                            h5fast_arena *arena);

/* As h5fast_scatter. */
bool h5fast_scatter_items(const h5fast_block *block, const h5fast_box_axis *axes, int rank,
                          int64_t first, char *to);

/* Whether each item gets a read of its own, of just the bytes that the map uses: it is too large
 * for the workspace's block, or the rest of it is too long to read in vain. */
static inline bool h5fast_items_are_wide(const h5fast_source *source,
                                         const h5fast_converter *converter) {
  const h5fast_item_map *map = converter->conversion.items;
  return map &&
         (map->from_size > H5FAST_BLOCK_BYTES ||
          (int64_t)(map->from_size - (map->used_end - map->used_start)) > source->costs.gap_bytes);
}

/* As h5fast_fetch, for such items; or as h5fast_fetch_hint, if `hints` is set. */
h5fast_status h5fast_fetch_wide_items(h5fast_stored stored, const h5fast_box *box,
                                      const h5fast_converter *converter,
                                      h5fast_workspace **workspace, h5fast_hints *hints,
                                      h5fast_error *error);

#endif
