#include "engine/panel.h"

#include "convert/kernels.h"
#include "engine/scatter.h"
#include "engine/transpose.h"
#include "engine/tuning.h"

/* How an axis is cut: every `length` items, but for a first part that is `shortened`. */
typedef struct {
  int64_t length, shortened;
} cut;

static int64_t count_parts(const h5fast_box_axis *axis, cut how) {
  return (axis->count + how.shortened - 1) / how.length + 1;
}

static bool choose_cuts(const h5fast_box *box, const h5fast_converter *converter, bool in_memory,
                        cut *cuts) {
  const h5fast_box_axis *axes = box->axes;
  const int64_t from_size = converter->from_size, to_size = converter->to_size;
  h5fast_transposition plan;
  if (converter->conversion.items) return false;
  if (!h5fast_transposition_find(&plan, axes, box->rank, converter)) return false;
  for (int i = 0; i < box->rank; i++) cuts[i] = (cut){.length = 1};

  /* First the rows: enough for a long column, in whole cache lines. */
  const int64_t column_bytes = in_memory ? MEMORY_PANEL_COLUMN_BYTES : PANEL_COLUMN_BYTES;
  int64_t rows = 1, span = 0;
  int outermost = box->rank;
  for (int i = 0; i < plan.down.rank && rows * to_size < column_bytes; i++) {
    const int axis = plan.down.axes[i];
    const int64_t bytes = rows * to_size,
                  per_line = H5FAST_CACHE_LINE / H5FAST_MIN(bytes & -bytes, H5FAST_CACHE_LINE);
    const int64_t wanted = ((column_bytes - 1) / (bytes * per_line) + 1) * per_line;
    cuts[axis].length = axes[axis].count < 2 * wanted ? axes[axis].count : wanted;
    rows *= cuts[axis].length;
    span += (cuts[axis].length - 1) * axes[axis].step;
    outermost = H5FAST_MIN(outermost, axis);
  }
  if (span <= NEAR_ROWS_BYTES / from_size) return false;

  /* Then the other axes, from the last, in even parts. If the rows are short, there are more. */
  const int64_t room =
      H5FAST_MIN(H5FAST_MAX(rows * PANEL_ROW_BYTES, H5FAST_BLOCK_BYTES), PANEL_BYTES);
  int64_t bytes = rows * from_size;
  for (int i = box->rank - 1; i >= outermost; i--) {
    if (axes[i].indices) return false;
    const int64_t least = cuts[i].length, count = axes[i].count;
    if (least > 1) {
      cuts[i].length = H5FAST_MIN(least * H5FAST_MAX(H5FAST_BLOCK_BYTES / bytes, 1), count);
    } else {
      const int64_t parts = (count - 1) / H5FAST_MAX(room / bytes, 1) + 1;
      cuts[i].length = (count - 1) / parts + 1;
    }
    bytes = bytes / least * cuts[i].length;
  }
  /* Panels part at cache lines, so that threads share none. */
  const int fastest = plan.down.axes[0];
  if (cuts[fastest].length < axes[fastest].count) {
    cuts[fastest].shortened = (int64_t)((uintptr_t)box->to % H5FAST_CACHE_LINE) / to_size;
  }
  return true;
}

int64_t h5fast_box_count_panels(const h5fast_box *box, const h5fast_converter *converter,
                                bool in_memory) {
  cut cuts[H5FAST_MAX_NDIM];
  if (!choose_cuts(box, converter, in_memory, cuts)) return 0;
  int64_t panels = 1;
  for (int i = 0; i < box->rank; i++) panels *= count_parts(&box->axes[i], cuts[i]);
  return panels;
}

void h5fast_box_panel(h5fast_box *box, const h5fast_converter *converter, bool in_memory,
                      int64_t panel) {
  cut cuts[H5FAST_MAX_NDIM];
  choose_cuts(box, converter, in_memory, cuts);
  for (int i = box->rank - 1; i >= 0; i--) {
    h5fast_box_axis *axis = &box->axes[i];
    const int64_t parts = count_parts(axis, cuts[i]);
    const int64_t start = panel % parts * cuts[i].length - cuts[i].shortened;
    const int64_t end = H5FAST_MIN(start + cuts[i].length, axis->count);
    h5fast_axis_narrow(axis, H5FAST_MAX(start, 0), end - H5FAST_MAX(start, 0), &box->first,
                       &box->to);
    panel /= parts;
  }
  h5fast_box_simplify(box, converter->to_size);
}

/* Reads the box as it is stored, packed, and makes its steps those of that copy. Not inlined, so
 * that its stack is free again for the transpose. */
__attribute__((noinline)) static h5fast_status read_packed(h5fast_stored stored, h5fast_box *box,
                                                           const h5fast_converter *converter,
                                                           uint8_t *panel,
                                                           h5fast_workspace **workspace,
                                                           h5fast_error *error) {
  const int64_t size = converter->from_size;
  h5fast_box packing = *box;
  packing.to = (char *)panel;
  box->first = 0;
  for (int64_t i = box->rank - 1, elements = 1; i >= 0; elements *= box->axes[i--].count) {
    packing.axes[i].stride = elements * size;
    box->axes[i].step = elements;
  }
  h5fast_box_simplify(&packing, size);
  h5fast_converter copy;
  const h5fast_dtype type = size == 1 ? H5FAST_U8 : converter->conversion.from; /* never bool */
  h5fast_converter_init(&copy, &(h5fast_conversion){.from = type, .to = type});
  return h5fast_fetch(stored, &packing, &copy, workspace, error);
}

h5fast_status h5fast_fetch_panel(h5fast_stored stored, h5fast_box *box,
                                 const h5fast_converter *converter, h5fast_workspace **workspace,
                                 h5fast_error *error) {
  if (stored.source->bytes) {
    return h5fast_fetch(stored, box, converter, workspace, error);
  }
  _Static_assert(PANEL_BYTES > sizeof(*workspace)->block, "h5fast_fetch needs the block");
  uint8_t *panel = h5fast_workspace_buffer(workspace, PANEL_BYTES);
  if (!panel) return H5FAST_OBJECT_FAIL_MEMORY(error, stored.dataset);
  H5FAST_TRY(read_packed(stored, box, converter, panel, workspace, error));
  const h5fast_block block = {converter, panel, 0};
  if (h5fast_scatter(&block, box->axes, box->rank, box->first, box->to)) return H5FAST_OK;
  return h5fast_fail_overflow(stored.dataset, converter, error);
}
