/* What a read asks for: a list of requests, and the call that they are part of. */
#ifndef H5FAST_REQUEST_H
#define H5FAST_REQUEST_H

#include "convert/convert.h"
#include "model/object.h"

/* What to take along one axis of the dataset, and where it goes. */
typedef struct {
  int64_t start, step, count; /* `step` is not 0, and may be negative */
  const int64_t *indices;     /* if set, these `count` instead: in any order, with repeats */
  int64_t stride;             /* bytes between the destinations of neighbours */
} h5fast_axis;

/* Has a request's conversion start from the memory form of `type`, not from the stored bytes. */
typedef struct {
  const h5fast_type *type; /* the dataset's, or some of its members; NULL for no form */
  h5fast_arena *arena;     /* receives variable-length values */
  bool is_foreign;         /* `type` is rather one that the dataset's must be converted to */
} h5fast_form;

typedef struct {
  h5fast_object *dataset;
  const h5fast_axis *axes; /* one for each of the dataset's */
  bool flat;               /* rather just one, whose `indices` count through the data in C order */
  void *destination;       /* of the first element selected */
  bool is_fresh; /* that is dense, newly allocated and private, so its pages may be given back */
  /* `from` may restate the dataset's type as another of its size. Items that are not numbers need
   * a map in `items`. Without a `form`, a variable-length value or a reference is moved as it is
   * stored, so it means something only in the file that it came from: see format/values.h. */
  h5fast_conversion conversion;
  /* NULL, or for each axis NULL or, if it has `indices`, how many strides in each item goes. */
  const int64_t *const *places;
  h5fast_form form;
  const h5fast_source *source; /* of the data, or NULL for the dataset's file */
} h5fast_request;

static inline int h5fast_request_rank(const h5fast_request *request) {
  return request->flat ? 1 : request->dataset->rank;
}

static inline int64_t h5fast_request_items(const h5fast_request *request) {
  int64_t items = 1;
  for (int axis = 0; axis < h5fast_request_rank(request); axis++)
    items = h5fast_size_multiply(items, request->axes[axis].count);
  return items;
}

/* The arguments of one H5Dread. Identifiers are int64_t, so that few files need hdf5.h. */
typedef struct {
  int64_t dataset, memory_type, memory_space, file_space, options;
  void *out;
  bool is_whole; /* so H5LTread_dataset will do */
} h5fast_transfer;

/* One call's settings and progress. Zero is each field's default. */
typedef struct {
  int threads;       /* 0: what every request's file allows */
  int64_t allocated; /* by the caller for this call; it counts toward max_bytes */
  /* Called on the calling thread, with no lock held, about 20 times a second. Bytes are the
   * destinations'. Anything but 0 stops the call with H5FAST_E_CANCELLED.
   *
   * Workers carry on meanwhile, and it may switch to another coroutine, such as a greenlet, which
   * then overwrites this one's stack. So with `poll`, nothing that a request points to may be on
   * the stack, but for its `axes`. Workers touch nothing else of the caller's. */
  int (*poll)(void *context, int64_t done, int64_t total);
  void *context;
  /* Makes each transfer of the libhdf5 path, and returns libhdf5's result. NULL for H5Dread. */
  int (*transfer)(const h5fast_transfer *transfer);

  /* The core's own. */
  int64_t done, total, reported, next_poll_ns;
} h5fast_call;

bool h5fast_call_poll_is_due(h5fast_call *call);
/* Calls `poll` if that is due. `under_way` bytes count as done, and `subject` is for messages. */
h5fast_status h5fast_call_poll(h5fast_call *call, int64_t under_way, const h5fast_object *subject,
                               h5fast_error *error);

/* H5FAST_E_LIMIT if that many bytes are more than the file's max_bytes. */
h5fast_status h5fast_check_limit(const h5fast_object *dataset, int64_t needed, h5fast_error *error);
/* H5FAST_E_DTYPE, for a value that the conversion could not fit. */
h5fast_status h5fast_fail_overflow(const h5fast_object *dataset, const h5fast_converter *converter,
                                   h5fast_error *error);

#endif
