/* Reads a box of unfiltered data in as few system calls as pays.
 *
 * read_axes walks the box from its outer axis inward. A run that needs no converting is read
 * straight into the destination. Otherwise neighbouring items are read as one range, gaps included,
 * into the workspace's block, and scattered from there. A range ends where the block is full, or at
 * a gap that costs more to read than another call does. An item that is itself large or sparse is
 * split along the next axis in the same way.
 *
 * Reads wait in a queue, each with its `delivery`, so that short ones share a system call. With
 * `hints` set, the same walk only lists the ranges, for prefetching. */
#include "engine/fetch.h"

#include "engine/items.h"
#include "engine/scatter.h"
#include "engine/tuning.h"

enum { PAGE_BYTES = 4096 };

/* Where a read goes from the block: to `count` items of the first axis, from `start` on. */
typedef struct {
  h5fast_box_axis *axes; /* NULL if it was read in place */
  int rank;
  int64_t start, count, first;
  char *to;
} delivery;

typedef struct {
  int count;
  int64_t block_bytes; /* of the workspace's block, which they will fill */
  h5fast_read reads[H5FAST_MOST_READS];
  delivery deliveries[H5FAST_MOST_READS];
} queue;

typedef struct {
  h5fast_stored stored;
  const h5fast_converter *converter;
  h5fast_workspace **workspace;
  h5fast_error *error;
  queue *waiting;
  h5fast_hints *hints; /* if set, reads are only noted here */
} fetch;

/* The elements [low, low + length) hold everything that some axes select. */
typedef struct {
  int64_t low, length;
  bool sparse; /* cheaper to read in parts */
} span;

static span span_of(const h5fast_box_axis *axes, int rank, int64_t gap) {
  span whole = {0, 1, false};
  for (const h5fast_box_axis *axis = axes + rank; axis-- > axes;) {
    int64_t least = 0, most = axis->count - 1;
    if (axis->indices) {
      least = most = axis->indices[0];
      for (int64_t i = 1; i < axis->count; i++) {
        least = H5FAST_MIN(least, axis->indices[i]);
        most = H5FAST_MAX(most, axis->indices[i]);
      }
    }
    int64_t length = (most - least) * axis->step + whole.length;
    whole.sparse |= length > h5fast_size_multiply(axis->count, whole.length + gap);
    whole.low += (axis->indices ? least - axis->origin : 0) * axis->step;
    whole.length = length;
  }
  return whole;
}

static bool scatter_read(const fetch *from, const delivery *what, const void *bytes) {
  const h5fast_box_axis whole = what->axes[0];
  int64_t first = what->first;
  char *to = what->to;
  h5fast_axis_narrow(what->axes, what->start, what->count, &first, &to);
  h5fast_block block = {from->converter, bytes, 0};
  bool fits = h5fast_scatter(&block, what->axes, what->rank, first, to);
  what->axes[0] = whole;
  return fits;
}

static h5fast_status flush(const fetch *from) {
  queue *waiting = from->waiting;
  const h5fast_object *dataset = from->stored.dataset;
  H5FAST_TRY(h5fast_source_read_many(from->stored.source, waiting->reads, waiting->count,
                                     dataset->name, from->error));
  for (int i = 0; i < waiting->count; i++) {
    const delivery *what = &waiting->deliveries[i];
    if (what->axes && !scatter_read(from, what, waiting->reads[i].to)) {
      return h5fast_fail_overflow(dataset, from->converter, from->error);
    }
  }
  waiting->count = 0;
  waiting->block_bytes = 0;
  return H5FAST_OK;
}

static h5fast_status read_elements(const fetch *from, int64_t first, int64_t count, void *to,
                                   const delivery *what) {
  int64_t offset = from->stored.offset + first * from->converter->from_size;
  int64_t size = count * from->converter->from_size;
  if (from->hints) {
    h5fast_hints_add_to(from->hints, from->stored.source, offset, size, to);
    return H5FAST_OK;
  }
  queue *waiting = from->waiting;
  waiting->reads[waiting->count] = (h5fast_read){offset, size, to};
  waiting->deliveries[waiting->count++] = *what;
  bool can_wait = size <= H5FAST_LONGEST_SHORT_READ && waiting->count < H5FAST_MOST_READS;
  return can_wait ? H5FAST_OK : flush(from);
}

/* A block at a time: given longer reads from two threads, the kernel stops reading ahead. */
static h5fast_status read_in_place(const fetch *from, int64_t first, int64_t count, char *to) {
  int64_t size = from->converter->from_size, most = H5FAST_BLOCK_BYTES / size;
  for (int64_t done = 0; done < count; done += most) {
    H5FAST_TRY(read_elements(from, first + done, H5FAST_MIN(most, count - done), to + done * size,
                             &(delivery){0}));
  }
  return H5FAST_OK;
}

/* On AMD's Zen 3 the kernel's copy takes five times as long if its destination is just ahead of its
 * source within their pages. */
static bool copies_slowly(const fetch *from, int64_t first, const void *to) {
  int64_t offset = from->stored.offset + first * from->converter->from_size;
  uintptr_t lead =
      ((uintptr_t)to - h5fast_source_position(from->stored.source, offset)) % PAGE_BYTES;
  return lead > 0 && lead < 32 && h5fast_source_descriptor(from->stored.source) >= 0;
}

/* Reads the elements [low, high) at once, for `what` to select from. */
static h5fast_status read_through_block(const fetch *from, delivery what, int64_t low,
                                        int64_t high) {
  if (from->hints) return read_elements(from, low, high - low, NULL, NULL);
  if (!h5fast_workspace_acquire(from->workspace)) {
    return H5FAST_OBJECT_FAIL_MEMORY(from->error, from->stored.dataset);
  }
  int64_t size = (high - low) * from->converter->from_size;
  if (from->waiting->block_bytes + size > H5FAST_BLOCK_BYTES) H5FAST_TRY(flush(from));
  uint8_t *bytes = (*from->workspace)->block + from->waiting->block_bytes;
  if (copies_slowly(from, low, bytes)) bytes += H5FAST_BLOCK_SLACK;
  from->waiting->block_bytes = (bytes + size - (*from->workspace)->block + 63) & ~63;
  what.first -= low;
  return read_elements(from, low, high - low, bytes, &what);
}

/* How many items from `start` on lie close enough together to be read at once. */
static int64_t count_neighbours(const h5fast_box_axis *axis, int64_t start, int64_t item_length,
                                int64_t gap, int64_t capacity) {
  if (!axis->indices) {
    if (axis->step > item_length + gap) return 1;
    return H5FAST_MIN(axis->count - start, (capacity - item_length) / axis->step + 1);
  }
  const int64_t *indices = axis->indices + start;
  int64_t count = 1;
  for (; start + count < axis->count; count++) {
    int64_t advance = (indices[count] - indices[count - 1]) * axis->step;
    if (advance < 0 || advance > item_length + gap) break;
    if ((indices[count] - indices[0]) * axis->step > capacity - item_length) break;
  }
  return count;
}

static h5fast_status read_axes(const fetch *from, h5fast_box_axis *axes, int rank, int64_t first,
                               char *to) {
  const h5fast_converter *converter = from->converter;
  bool ends_in_copy = converter->copies && h5fast_axis_is_run(axes + rank - 1, converter->to_size);
  if (rank == 1 && ends_in_copy &&
      (axes->count * converter->from_size < PAGE_BYTES || !copies_slowly(from, first, to))) {
    return read_in_place(from, first, axes->count, to);
  }

  int64_t gap = from->stored.source->costs.gap_bytes / converter->from_size;
  int64_t capacity = H5FAST_BLOCK_BYTES / converter->from_size;
  span item = span_of(axes + 1, rank - 1, gap);
  bool copies_long_runs = ends_in_copy && axes[rank - 1].count >= gap;
  bool one_by_one = rank > 1 && (item.sparse || item.length > capacity || copies_long_runs);

  const h5fast_box_axis whole = axes[0];
  h5fast_status status = H5FAST_OK;
  for (int64_t i = 0, count; i < whole.count && status == H5FAST_OK; i += count) {
    count = one_by_one ? 1 : count_neighbours(&whole, i, item.length, gap, capacity);
    int64_t item_first = first + h5fast_item_source(&whole, i);
    if (count == 1 && rank > 1 && (one_by_one || (rank == 2 && ends_in_copy))) {
      status = read_axes(from, axes + 1, rank - 1, item_first, to + h5fast_item_target(&whole, i));
      continue;
    }
    int64_t high = first + h5fast_item_source(&whole, i + count - 1) + item.low + item.length;
    status = read_through_block(from, (delivery){axes, rank, i, count, first, to},
                                item_first + item.low, high);
  }
  return status;
}

static h5fast_status read_box(const fetch *from, const h5fast_box *box) {
  if (h5fast_items_are_wide(from->stored.source, from->converter)) {
    return h5fast_fetch_wide_items(from->stored, box, from->converter, from->workspace, from->hints,
                                   from->error);
  }
  h5fast_box_axis axes[H5FAST_MAX_NDIM];
  axes[0] = box->axes[0];
  for (int i = 1; i < box->rank; i++) axes[i] = box->axes[i];
  H5FAST_TRY(read_axes(from, axes, box->rank, box->first, box->to));
  return from->hints ? H5FAST_OK : flush(from);
}

h5fast_status h5fast_fetch(h5fast_stored stored, const h5fast_box *box,
                           const h5fast_converter *converter, h5fast_workspace **workspace,
                           h5fast_error *error) {
  const uint8_t *bytes = stored.source->bytes;
  if (bytes) {
    h5fast_block block = {converter, bytes + stored.offset, 0};
    if (h5fast_scatter(&block, box->axes, box->rank, box->first, box->to)) return H5FAST_OK;
    return h5fast_fail_overflow(stored.dataset, converter, error);
  }
  queue waiting;
  waiting.count = 0;
  waiting.block_bytes = 0;
  return read_box(&(fetch){stored, converter, workspace, error, &waiting, NULL}, box);
}

void h5fast_fetch_hint(h5fast_stored stored, const h5fast_box *box,
                       const h5fast_converter *converter, h5fast_hints *hints) {
  read_box(&(fetch){stored, converter, .hints = hints}, box);
}

int64_t h5fast_fetch_cost(const h5fast_box *box, const h5fast_converter *converter,
                          int64_t read_ns) {
  /* The bytes copied, and for each run the cheaper of a new read and reading through the gap. */
  const h5fast_box_axis *axis = &box->axes[box->rank - 1];
  int64_t runs = h5fast_box_elements(box);
  int64_t cost = h5fast_size_multiply(runs, H5FAST_MAX(converter->from_size, converter->to_size)) /
                 COPIED_BYTES_PER_NS;
  if (!axis->indices && axis->step <= 1) {
    if (axis->stride != converter->to_size) cost += runs;
    runs /= axis->count;
    if (box->rank > 1) axis--;
  }
  int64_t skipping =
      h5fast_size_multiply(axis->step, converter->from_size) / COPIED_BYTES_PER_NS + 1;
  int64_t each = axis->indices || runs == 1 ? read_ns : H5FAST_MIN(read_ns, skipping);
  return h5fast_size_add(cost, h5fast_size_multiply(runs, each));
}
