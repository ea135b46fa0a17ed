#include "engine/items.h"

#include <string.h>

enum { SHORT_RUN = 8, STRIP_ITEMS = 256 };

bool h5fast_converter_widen(h5fast_converter *converter, const h5fast_type *type,
                            h5fast_arena *arena) {
  h5fast_item_map *map = h5fast_arena_take(arena, 1, sizeof *map);
  h5fast_item_step *step = h5fast_arena_take(arena, 1, sizeof *step);
  if (!map || !step) return false;
  *step = (h5fast_item_step){.kind = H5FAST_STEP_BITS,
                             .size = type->size,
                             .number = *converter,
                             .bits = h5fast_type_bits(type)};
  *map = (h5fast_item_map){
      .from_size = type->size, .to_size = converter->to_size, .step_count = 1, .steps = step};
  h5fast_conversion conversion = converter->conversion;
  conversion.items = map;
  return h5fast_item_map_complete(map) && h5fast_converter_init(converter, &conversion);
}

/* Of few columns, each is converted down a strip of rows, which makes for longer calls. */
static bool scatter_columns(const h5fast_block *block, const h5fast_box_axis *axes, int64_t first,
                            char *to) {
  for (int64_t done = 0; done < axes->count; done += STRIP_ITEMS) {
    h5fast_box_axis rows = *axes;
    rows.count = H5FAST_MIN(STRIP_ITEMS, axes->count - done);
    for (int64_t i = 0; i < axes[1].count; i++) {
      if (!h5fast_scatter_run(block, &rows,
                              first + done * rows.step + h5fast_item_source(axes + 1, i),
                              to + done * rows.stride + h5fast_item_target(axes + 1, i))) {
        return false;
      }
    }
  }
  return true;
}

bool h5fast_scatter_items(const h5fast_block *block, const h5fast_box_axis *axes, int rank,
                          int64_t first, char *to) {
  static const h5fast_box_axis one = {.count = 1};
  if (rank == 0) return h5fast_scatter_run(block, &one, first, to);
  if (rank == 1 && !axes->indices) return h5fast_scatter_run(block, axes, first, to);
  if (rank == 1 && block->converter->copies && !block->plane_size) {
    const int64_t size = block->converter->from_size;
    for (int64_t i = 0; i < axes->count; i++) {
      memcpy(to + h5fast_item_target(axes, i),
             block->bytes + (first + h5fast_item_source(axes, i)) * size, (size_t)size);
    }
    return true;
  }
  if (rank == 2 && !axes->indices && (axes[1].indices || axes[1].count < SHORT_RUN) &&
      axes->count >= SHORT_RUN) {
    return scatter_columns(block, axes, first, to);
  }
  for (int64_t i = 0; i < axes->count; i++) {
    if (!h5fast_scatter_items(block, axes + 1, rank - 1, first + h5fast_item_source(axes, i),
                              to + h5fast_item_target(axes, i))) {
      return false;
    }
  }
  return true;
}

typedef struct {
  h5fast_stored stored;
  const h5fast_converter *converter;
  uint8_t *item; /* room for a stored one; NULL if it is read straight into the destination */
  h5fast_hints *hints;
  h5fast_error *error;
} wide_fetch;

static h5fast_status fetch_item(const wide_fetch *from, int64_t number, char *to) {
  const h5fast_object *dataset = from->stored.dataset;
  const h5fast_item_map *map = from->converter->conversion.items;
  int64_t offset =
      from->stored.offset + number * (int64_t)map->from_size + (int64_t)map->used_start;
  size_t size = map->used_end - map->used_start;
  if (from->hints) {
    h5fast_hints_add(from->hints, from->stored.source, offset, (int64_t)size);
    return H5FAST_OK;
  }
  H5FAST_TRY(h5fast_source_read(from->stored.source, offset, size,
                                from->item ? (char *)from->item + map->used_start : to,
                                dataset->name, from->error));
  if (!from->item || h5fast_convert(from->converter, from->item, 0, to, 0, 1)) return H5FAST_OK;
  return h5fast_fail_overflow(dataset, from->converter, from->error);
}

static h5fast_status fetch_axes(const wide_fetch *from, const h5fast_box_axis *axes, int rank,
                                int64_t first, char *to) {
  if (rank == 0) return fetch_item(from, first, to);
  for (int64_t i = 0; i < axes->count; i++) {
    H5FAST_TRY(fetch_axes(from, axes + 1, rank - 1, first + h5fast_item_source(axes, i),
                          to + h5fast_item_target(axes, i)));
  }
  return H5FAST_OK;
}

h5fast_status h5fast_fetch_wide_items(h5fast_stored stored, const h5fast_box *box,
                                      const h5fast_converter *converter,
                                      h5fast_workspace **workspace, h5fast_hints *hints,
                                      h5fast_error *error) {
  wide_fetch from = {stored, converter, NULL, hints, error};
  if (!hints && !converter->copies &&
      !(from.item = h5fast_workspace_buffer(workspace, converter->from_size))) {
    return H5FAST_OBJECT_FAIL_MEMORY(error, stored.dataset);
  }
  return fetch_axes(&from, box->axes, box->rank, box->first, box->to);
}
