/* Loops over a box's outer axes and gives the last to a conversion kernel, unless that would make
 * the calls short or the writes scattered. Then either spread.c takes many short runs at once, or
 * a better axis is moved innermost and taken a strip at a time, as in a blocked transpose. Elements
 * chosen by index are first packed into a buffer, since kernels take only even strides. */
#include "engine/scatter.h"

#include <string.h>

#include "convert/axis_scaling.h"
#include "engine/items.h"
#include "engine/spread.h"
#include "engine/transpose.h"

enum {
  BATCH = 256,          /* items picked by index at a time */
  BATCH_BYTES = 2048,   /* or fewer, so that they fit in this much of the stack */
  LARGEST_ITEM = 16,    /* complex128 */
  SHORT_RUN = 8,        /* below this, a kernel's call costs more than its work */
  LONG_RUN = 1024,      /* from this on, a run repays looking up its own scales */
  TRANSPOSED_ROWS = 32, /* read side by side; more would evict each other from the cache */
  PREFETCH_ROWS = 8,
  PREFETCH_BYTES = 512
};

/* A constant size lets the compiler make each copy one move. */
#define FOR_ITEM_SIZE(size, statement) \
  switch (size) {                      \
    case 1: {                          \
      enum { SIZE = 1 };               \
      statement;                       \
    } break;                           \
    case 2: {                          \
      enum { SIZE = 2 };               \
      statement;                       \
    } break;                           \
    case 4: {                          \
      enum { SIZE = 4 };               \
      statement;                       \
    } break;                           \
    case 8: {                          \
      enum { SIZE = 8 };               \
      statement;                       \
    } break;                           \
    default: {                         \
      enum { SIZE = LARGEST_ITEM };    \
      statement;                       \
    }                                  \
  }

static void pick(const h5fast_block *block, const h5fast_box_axis *axis, int64_t first,
                 uint8_t *picked) {
  const int64_t *indices = axis->indices;
  int64_t size = block->converter->from_size, count = axis->count, step = axis->step;
  int64_t origin = axis->origin;
  const uint8_t *bytes = block->bytes;
  if (!block->plane_size) {
    FOR_ITEM_SIZE(
        size, for (int64_t i = 0; i < count; i++) memcpy(
                  picked + i * SIZE, bytes + (first + (indices[i] - origin) * step) * SIZE, SIZE))
    return;
  }
  for (int64_t byte = 0; byte < size; byte++, bytes += block->plane_size) {
    for (int64_t i = 0; i < count; i++)
      picked[i * size + byte] = bytes[first + (indices[i] - origin) * step];
  }
}

/* Not inlined, or each level of scatter's recursion would hold its buffers. */
__attribute__((noinline)) static bool convert_picked(const h5fast_block *block,
                                                     const h5fast_box_axis *whole, int64_t first,
                                                     char *start) {
  const h5fast_converter *converter = block->converter;
  uint8_t picked[BATCH_BYTES], converted[BATCH_BYTES];
  int64_t item_size = H5FAST_MAX(converter->from_size, converter->to_size);
  int64_t batch = item_size * BATCH <= BATCH_BYTES ? BATCH : BATCH_BYTES / LARGEST_ITEM;
  for (int64_t done = 0; done < whole->count; done += batch) {
    h5fast_box_axis axis = *whole;
    char *to = start;
    h5fast_axis_narrow(&axis, done, H5FAST_MIN(batch, whole->count - done), &first, &to);
    pick(block, &axis, first, picked);
    if (axis.order && converter->conversion.axis_scaling) {
      h5fast_convert_for_places(converter, picked, converted, to, axis.order, axis.stride,
                                (size_t)axis.count);
    } else if (!h5fast_convert(converter, picked, converter->from_size,
                               axis.order ? (char *)converted : to,
                               axis.order ? converter->to_size : axis.stride, (size_t)axis.count)) {
      return false;
    }
    if (!axis.order) continue;
    FOR_ITEM_SIZE(converter->to_size,
                  for (int64_t i = 0; i < axis.count; i++)
                      memcpy(to + axis.order[i] * axis.stride, converted + i * SIZE, SIZE))
  }
  return true;
}

/* Whole rows. The processor cannot predict those chosen by index, so we prefetch them. */
static bool convert_rows(const h5fast_block *block, const h5fast_box_axis *rows, int64_t first,
                         char *to) {
  const h5fast_converter *converter = block->converter;
  int64_t size = converter->from_size, row_bytes = rows[1].count * size;
  int64_t ahead_bytes = rows->indices ? H5FAST_MIN(row_bytes, PREFETCH_BYTES) : 0;
  for (int64_t i = 0; i < rows->count; i++) {
    if (ahead_bytes && i + PREFETCH_ROWS < rows->count) {
      const uint8_t *ahead =
          block->bytes + (first + h5fast_item_source(rows, i + PREFETCH_ROWS)) * size;
      for (int64_t at = 0; at < ahead_bytes; at += 64) __builtin_prefetch(ahead + at);
      __builtin_prefetch(ahead + ahead_bytes - 1);
    }
    int64_t from = first + h5fast_item_source(rows, i);
    char *row = to + h5fast_item_target(rows, i);
    if (converter->copies) {
      memcpy(row, block->bytes + from * size, (size_t)row_bytes);
    } else if (!h5fast_scatter_run(block, rows + 1, from, row)) {
      return false;
    }
  }
  return true;
}

/* Short rows that all have the same scales. Not inlined, as convert_picked is not. */
__attribute__((noinline)) static void convert_rows_alike(const h5fast_block *block,
                                                         const h5fast_box_axis *rows, int64_t first,
                                                         char *to) {
  const int64_t size = block->plane_size ? 1 : block->converter->from_size;
  h5fast_packed_run runs[H5FAST_ALIKE_RUNS];
  for (int64_t done = 0, count; done < rows->count; done += count) {
    count = H5FAST_MIN(H5FAST_ALIKE_RUNS, rows->count - done);
    for (int64_t i = 0; i < count; i++) {
      runs[i].from = block->bytes + (first + h5fast_item_source(rows, done + i)) * size;
      runs[i].to = (uint8_t *)to + h5fast_item_target(rows, done + i);
      __builtin_prefetch(runs[i].from);
    }
    h5fast_convert_alike(block->converter, block->plane_size, runs, count, rows[1].count);
  }
}

static bool scatter(const h5fast_block *block, const h5fast_box_axis *axes, int rank, int64_t first,
                    char *to) {
  if (rank == 1) {
    return (axes->indices ? convert_picked : h5fast_scatter_run)(block, axes, first, to);
  }
  if (rank == 2 && h5fast_axis_is_run(axes + 1, block->converter->to_size)) {
    if (h5fast_runs_scale_alike(block->converter, axes->stride) && axes[1].count < LONG_RUN) {
      convert_rows_alike(block, axes, first, to);
      return true;
    }
    if (!block->plane_size) return convert_rows(block, axes, first, to);
  }
  for (int64_t i = 0; i < axes->count; i++) {
    if (!scatter(block, axes + 1, rank - 1, first + h5fast_item_source(axes, i),
                 to + h5fast_item_target(axes, i))) {
      return false;
    }
  }
  return true;
}

/* An outer axis that would make a better inner loop than the last, or -1; and how many of its items
 * to take at a time. */
static int better_inner_axis(const h5fast_box_axis *axes, int rank, int64_t target_size,
                             int64_t *strip) {
  const h5fast_box_axis *last = &axes[rank - 1];
  bool writes_apart = last->stride != target_size && last->stride != -target_size;
  for (int i = rank - 2; i >= 0; i--) {
    if (axes[i].indices || axes[i].count < SHORT_RUN) continue;
    *strip = last->count < SHORT_RUN ? BATCH : TRANSPOSED_ROWS;
    if (writes_apart && axes[i].stride == target_size) return i;
    if (last->count < SHORT_RUN && i == rank - 2) return i;
  }
  return -1;
}

/* Not inlined, so that a transposition does without its stack. */
__attribute__((noinline)) static bool scatter_runs(const h5fast_block *block,
                                                   const h5fast_box_axis *axes, int rank,
                                                   int64_t first, char *to) {
  int64_t strip, target_size = block->converter->to_size;
  int inner = better_inner_axis(axes, rank, target_size, &strip);
  bool transposes = inner >= 0 && axes[inner].stride == target_size;
  h5fast_spread spread;
  if (!transposes && !block->converter->conversion.axis_scaling &&
      h5fast_spread_plan(&spread, axes, rank, target_size)) {
    return h5fast_spread_run(&spread, block, axes, first, to);
  }
  if (inner < 0) return scatter(block, axes, rank, first, to);

  h5fast_box_axis reordered[H5FAST_MAX_NDIM];
  memcpy(reordered, axes, (size_t)inner * sizeof *axes);
  memcpy(reordered + inner, axes + inner + 1, (size_t)(rank - inner - 1) * sizeof *axes);
  reordered[rank - 1] = axes[inner];
  for (int64_t done = 0; done < axes[inner].count; done += strip) {
    reordered[rank - 1].count = H5FAST_MIN(strip, axes[inner].count - done);
    if (!scatter(block, reordered, rank, first + done * axes[inner].step,
                 to + done * axes[inner].stride)) {
      return false;
    }
  }
  return true;
}

bool h5fast_scatter(const h5fast_block *block, const h5fast_box_axis *axes, int rank, int64_t first,
                    char *to) {
  if (block->converter->conversion.items) return h5fast_scatter_items(block, axes, rank, first, to);
  h5fast_transposition plan;
  if (h5fast_transposition_find(&plan, axes, rank, block->converter)) {
    return h5fast_transposition_run(&plan, block, axes, rank, first, to);
  }
  return scatter_runs(block, axes, rank, first, to);
}
