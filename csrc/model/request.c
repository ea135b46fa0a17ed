#include "model/request.h"

#include <inttypes.h>

#include "os/machine.h"

enum { POLL_NS = 50000000 };

bool h5fast_call_poll_is_due(h5fast_call *call) {
  if (!call->poll) return false;
  int64_t now = h5fast_clock_ns();
  if (!call->next_poll_ns) call->next_poll_ns = now + POLL_NS;
  return now >= call->next_poll_ns;
}

h5fast_status h5fast_call_poll(h5fast_call *call, int64_t under_way, const h5fast_object *subject,
                               h5fast_error *error) {
  if (!h5fast_call_poll_is_due(call)) return H5FAST_OK;
  /* Only the caller says that all is done. */
  int64_t done = H5FAST_MIN(h5fast_size_add(call->done, under_way), call->total - 1);
  call->reported = H5FAST_MAX(done, call->reported);
  if (call->poll(call->context, call->reported, call->total))
    return H5FAST_OBJECT_FAIL(error, H5FAST_E_CANCELLED, subject, "the read was stopped");
  call->next_poll_ns = h5fast_clock_ns() + POLL_NS;
  return H5FAST_OK;
}

h5fast_status h5fast_check_limit(const h5fast_object *dataset, int64_t needed,
                                 h5fast_error *error) {
  int64_t limit = dataset->file->options.max_bytes;
  if (needed <= limit && needed < INT64_MAX) return H5FAST_OK;
  return H5FAST_OBJECT_FAIL(error, H5FAST_E_LIMIT, dataset,
                            "the read needs %" PRId64
                            " bytes, scratch included, and max_bytes is "
                            "%" PRId64 "; read less, or raise it if you trust the file",
                            needed, limit);
}

h5fast_status h5fast_fail_overflow(const h5fast_object *dataset, const h5fast_converter *converter,
                                   h5fast_error *error) {
  return H5FAST_OBJECT_FAIL(error, H5FAST_E_DTYPE, dataset,
                            "one of its %s values does not fit %s; read it as a wider type, or "
                            "saturate with casting=\"unsafe\"",
                            h5fast_dtype_text(converter->conversion.from),
                            h5fast_dtype_text(converter->conversion.to));
}
