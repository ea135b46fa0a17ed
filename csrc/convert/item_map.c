/* Items are taken a block at a time, and each step runs over the whole block before the next. So
 * each loop does one thing, on memory that is still in the first-level cache. */
#include "convert/item_map.h"

#include <string.h>

#include "convert/kernels.h"

enum {
  BLOCK_BYTES = 16 << 10,
  FEWEST_BLOCK_ITEMS = 64, /* so that byte planes are read in whole cache lines */
  WORD = 8,                /* the most planes that are interleaved by vectors */
  GATHERED_WORDS = 256,
  LEAST_VECTOR_ITEMS = 32
};

/* Evenly spaced items. In byte planes, `from_stride` counts items rather than bytes. */
typedef struct {
  const uint8_t *from;
  size_t plane_size;
  ptrdiff_t from_stride;
  uint8_t *to;
  ptrdiff_t to_stride;
  size_t count;
} column;

/* The same items' bytes from these offsets on. */
static column member_of(column items, size_t from_offset, size_t to_offset) {
  items.from += from_offset * H5FAST_MAX(items.plane_size, 1);
  items.to += to_offset;
  return items;
}

/* At most `most` items, from `first` on. */
static column part_of(column items, size_t first, size_t most) {
  items.from += (ptrdiff_t)first * items.from_stride;
  items.to += (ptrdiff_t)first * items.to_stride;
  items.count = H5FAST_MIN(most, items.count - first);
  return items;
}

/* ---- Copying ---- */

/* Two moves of a constant size, which may overlap, are quicker than a call of memcpy. */
H5FAST_TEMPLATE void copy_in_moves(size_t move, size_t size, column items) {
  for (ptrdiff_t i = 0; i < (ptrdiff_t)items.count; i++) {
    const uint8_t *from = items.from + i * items.from_stride;
    uint8_t *to = items.to + i * items.to_stride;
    memcpy(to, from, move);
    if (size > move) memcpy(to + size - move, from + size - move, move);
  }
}

static void copy_bytes(size_t size, column items) {
  if (items.from_stride == (ptrdiff_t)size && items.to_stride == (ptrdiff_t)size) {
    memcpy(items.to, items.from, size * items.count);
  } else if (size <= H5FAST_LARGEST_ITEM && (size & (size - 1)) == 0) {
    h5fast_move(size, 0, items.from, items.from_stride, items.to, items.to_stride, items.count);
  } else if (size > 32) {
    copy_in_moves(size, size, items);
  } else if (size > 16) {
    copy_in_moves(16, size, items);
  } else if (size > 8) {
    copy_in_moves(8, size, items);
  } else if (size > 4) {
    copy_in_moves(4, size, items);
  } else {
    copy_in_moves(2, size, items);
  }
}

/* `size` is 1, 2, 4 or 8. Not inlined, or each level of nested arrays would hold its buffer. */
__attribute__((noinline)) static void interleave_word(size_t size, column items) {
  _Alignas(H5FAST_CACHE_LINE) uint8_t gathered[GATHERED_WORDS * WORD];
  const h5fast_instructions *instructions = h5fast_instructions_chosen();
  for (size_t first = 0; first < items.count; first += GATHERED_WORDS) {
    column part = part_of(items, first, GATHERED_WORDS);
    const uint8_t *planes[WORD];
    for (size_t byte = 0; byte < size; byte++) planes[byte] = part.from + byte * part.plane_size;
    bool is_packed = part.to_stride == (ptrdiff_t)size;
    instructions->unshuffle(size, planes, is_packed ? part.to : gathered, part.count);
    if (is_packed) continue;
    h5fast_move(size, 0, gathered, (ptrdiff_t)size, part.to, part.to_stride, part.count);
  }
}

static void copy_planes(size_t size, column items) {
  if (items.from_stride == 1 && items.count >= LEAST_VECTOR_ITEMS) {
    for (size_t done = 0, word = WORD; done < size; done += word) {
      while (word > size - done) word /= 2;
      interleave_word(word, member_of(items, done, done));
    }
    return;
  }
  for (ptrdiff_t i = 0; i < (ptrdiff_t)items.count; i++) {
    const uint8_t *from = items.from + i * items.from_stride;
    uint8_t *to = items.to + i * items.to_stride;
    for (size_t byte = 0; byte < size; byte++) to[byte] = from[byte * items.plane_size];
  }
}

/* ---- Mending ---- */

static void pad_with_nuls(const h5fast_item_step *step, column items) {
  for (ptrdiff_t i = 0; i < (ptrdiff_t)items.count; i++) {
    char *text = (char *)items.to + i * items.to_stride;
    size_t length = step->size;
    if (step->kind == H5FAST_STEP_END_AT_NUL) {
      length = strnlen(text, length);
    } else {
      while (length > 0 && text[length - 1] == ' ') length--;
    }
    memset(text + length, 0, step->size - length);
  }
}

/* Not inlined, or each level of nested arrays would hold its buffer. */
__attribute__((noinline)) static bool convert_bits(const h5fast_item_step *step, column items) {
  uint8_t wide[GATHERED_WORDS * WORD];
  const size_t size = step->number.from_size;
  for (size_t first = 0; first < items.count; first += GATHERED_WORDS) {
    const column part = part_of(items, first, GATHERED_WORDS);
    for (size_t i = 0; i < part.count; i++) {
      h5fast_bits_widen(step->bits, part.from + (ptrdiff_t)i * part.from_stride, step->size,
                        H5FAST_MAX(part.plane_size, 1), size, wide + i * size);
    }
    if (!h5fast_convert_scaled(&step->number, wide, 0, (ptrdiff_t)size, part.to, part.to_stride,
                               part.count))
      return false;
  }
  return true;
}

static bool convert_items(const h5fast_item_map *map, column items);

/* The inner loop runs along each array, or across all of them, whichever is longer. */
static bool convert_arrays(const h5fast_item_map *element, size_t length, column items) {
  const bool along = !items.plane_size && length >= items.count;
  for (size_t i = 0; i < (along ? items.count : length); i++) {
    column run = along ? part_of(items, i, 1)
                       : member_of(items, i * element->from_size, i * element->to_size);
    if (along) {
      run.from_stride = (ptrdiff_t)element->from_size;
      run.to_stride = (ptrdiff_t)element->to_size;
      run.count = length;
    }
    if (!convert_items(element, run)) return false;
  }
  return true;
}

static bool run_step(const h5fast_item_step *step, column items) {
  switch (step->kind) {
    case H5FAST_STEP_COPY:
      (items.plane_size ? copy_planes : copy_bytes)(step->size, items);
      return true;
    case H5FAST_STEP_NUMBER:
      return h5fast_convert_scaled(&step->number, items.from, items.plane_size, items.from_stride,
                                   items.to, items.to_stride, items.count);
    case H5FAST_STEP_BITS:
      return convert_bits(step, items);
    case H5FAST_STEP_ARRAY:
      return convert_arrays(step->element, step->size, items);
    default:
      pad_with_nuls(step, items);
      return true;
  }
}

static bool convert_items(const h5fast_item_map *map, column items) {
  const bool is_one_pass = map->step_count == 1 && (map->steps->kind == H5FAST_STEP_NUMBER ||
                                                    (map->copies && !items.plane_size));
  size_t block = items.count;
  if (!is_one_pass && block > FEWEST_BLOCK_ITEMS) {
    size_t item_size = H5FAST_MAX(map->used_end - map->used_start, map->to_size);
    block = (BLOCK_BYTES / item_size / FEWEST_BLOCK_ITEMS + 1) * FEWEST_BLOCK_ITEMS;
  }
  for (size_t first = 0; first < items.count; first += block) {
    const column part = part_of(items, first, block);
    for (const h5fast_item_step *step = map->steps; step < map->steps + map->step_count; step++) {
      if (!run_step(step, member_of(part, step->from_offset, step->to_offset))) return false;
    }
  }
  return true;
}

bool h5fast_convert_items(const h5fast_item_map *map, const uint8_t *from, size_t plane_size,
                          ptrdiff_t from_stride, uint8_t *to, ptrdiff_t to_stride, size_t count) {
  return convert_items(map, (column){from, plane_size, from_stride, to, to_stride, count});
}

/* ---- Completing ---- */

static bool lies_within(size_t offset, size_t count, size_t size, size_t whole) {
  return offset <= whole && (size == 0 || count <= (whole - offset) / size);
}

bool h5fast_item_map_complete(h5fast_item_map *map) {
  if (map->step_count < 1 || !map->from_size || !map->to_size ||
      H5FAST_MAX(map->from_size, map->to_size) > UINT32_MAX) {
    return false;
  }
  map->used_start = map->from_size;
  map->used_end = 0;
  for (h5fast_item_step *step = map->steps; step < map->steps + map->step_count; step++) {
    size_t count = step->size, from_size = step->kind == H5FAST_STEP_COPY, to_size = 1;
    if (step->kind == H5FAST_STEP_NUMBER || step->kind == H5FAST_STEP_BITS) {
      const h5fast_conversion conversion = step->number.conversion;
      if (!h5fast_converter_init(&step->number, &conversion)) return false;
      count = 1, to_size = step->number.to_size;
      from_size = step->kind == H5FAST_STEP_BITS ? step->size : step->number.from_size;
    } else if (step->kind == H5FAST_STEP_ARRAY) {
      from_size = step->element->from_size, to_size = step->element->to_size;
    }
    if (count == 0 || !lies_within(step->from_offset, count, from_size, map->from_size) ||
        !lies_within(step->to_offset, count, to_size, map->to_size)) {
      return false;
    }
    map->used_start = H5FAST_MIN(map->used_start, step->from_offset);
    map->used_end = H5FAST_MAX(map->used_end, step->from_offset + count * from_size);
  }
  map->copies = map->step_count == 1 && map->steps->kind == H5FAST_STEP_COPY &&
                map->steps->size == map->from_size && map->steps->size == map->to_size;
  return true;
}
