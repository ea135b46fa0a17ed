#include "virtual/read.h"

#include "catalog/file.h"
#include "virtual/splitter.h"

h5fast_status h5fast_read_virtual(const h5fast_request *requests, size_t count, h5fast_call *call,
                                  h5fast_stored_reader read_stored, h5fast_error *error) {
  h5fast_source_queue *queue = h5fast_queue_create(requests->dataset, call, read_stored, error);
  if (!queue) return H5FAST_OBJECT_FAIL_MEMORY(error, requests->dataset);
  h5fast_status status = H5FAST_OK;
  for (size_t i = count; !status && i-- > 0;) {
    status = requests[i].dataset->virtual ? h5fast_virtual_split(queue, &requests[i])
                                          : h5fast_queue_add(queue, &requests[i], NULL);
  }
  status = h5fast_queue_flush(queue, status);
  h5fast_queue_destroy(queue);
  for (size_t i = 0; i < count && status != H5FAST_E_CANCELLED; i++) {
    const h5fast_object *dataset = requests[i].dataset;
    if (!dataset->virtual || (i && requests[i - 1].dataset == dataset)) continue;
    H5FAST_TRY(h5fast_file_verify(dataset->file, dataset->name, error));
  }
  return status;
}
