#include "source/hints.h"

#include "source/kind.h"

bool h5fast_source_is_cold(const h5fast_source *source, int64_t offset) {
  return source->kind->is_cold && source->kind->is_cold(source, offset);
}

void h5fast_hints_flush(h5fast_hints *hints) {
  const h5fast_source *source = hints->source;
  hints->source = NULL;
  if (!source || !source->kind->prefetch) return;
  hints->runs++;
  source->kind->prefetch(source, hints->start, hints->end - hints->start);
}

void h5fast_hints_add(h5fast_hints *hints, const h5fast_source *source, int64_t offset,
                      int64_t size) {
  h5fast_hints_add_to(hints, source, offset, size, NULL);
}

void h5fast_hints_add_to(h5fast_hints *hints, const h5fast_source *source, int64_t offset,
                         int64_t size, void *to) {
  if (hints->list) {
    hints->list(hints->context, source, (h5fast_read){offset, size, to});
    return;
  }
  if (source != hints->source || offset < hints->start ||
      offset > hints->end + source->costs.gap_bytes) {
    h5fast_hints_flush(hints);
    hints->source = source;
    hints->start = hints->end = offset;
  }
  hints->end = H5FAST_MAX(hints->end, offset + size);
}
