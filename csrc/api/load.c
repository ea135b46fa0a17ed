/* Every load is a list of items, checked one by one and then run as one plan. */
#include <stdlib.h>
#include <string.h>

#include "api/casting.h"
#include "api/info.h"
#include "api/options.h"
#include "api/scaling.h"
#include "api/slices.h"
#include "api/tensor.h"
#include "read/read.h"

typedef struct {
  const h5fast_item *items;
  size_t count;
  const h5fast_tensor *outs; /* one for each item, or just one to stack them in */
  bool stacked;
  const double *pad;
  int64_t *lengths;

  h5fast_read_options options;
  h5fast_target stack;
  uint8_t pad_element[16];
  h5fast_request *requests;
  h5fast_axis *axes;
  /* For each item, NULL or a dense copy: no strides describe some reshapes of a strided target. */
  void **staged;
  int64_t staged_bytes;
  h5fast_axis_scaling *scalings; /* NULL, or one for each item */
} job;

static size_t hash_item(const h5fast_item *item) {
  uint64_t hash = (uintptr_t)item->file;
  for (const char *c = item->name; *c; c++) hash = (hash ^ (uint8_t)*c) * 0x100000001b3u;
  return (size_t)(hash ^ hash >> 32);
}

/* `firsts` is a hash table of item numbers plus one. Returns the first item with item i's name. */
static size_t first_of_name(const h5fast_item *items, size_t i, size_t *firsts, size_t slots) {
  for (size_t slot = hash_item(&items[i]) % slots;; slot = (slot + 1) % slots) {
    if (!firsts[slot]) firsts[slot] = i + 1;
    const h5fast_item *first = &items[firsts[slot] - 1];
    if (first->file == items[i].file && !strcmp(first->name, items[i].name))
      return firsts[slot] - 1;
  }
}

/* Batches name a few datasets many times, and a lookup costs more than a small read. */
static h5fast_status find_datasets(job *job, h5fast_error *error) {
  size_t slots = 2 * job->count + 1, *firsts = calloc(slots, sizeof *firsts);
  if (!firsts) return H5FAST_OBJECT_FAIL_MEMORY(error, job->items);
  h5fast_status status = H5FAST_OK;
  for (size_t i = 0; i < job->count && !status; i++) {
    h5fast_object **dataset = &job->requests[i].dataset;
    size_t first = first_of_name(job->items, i, firsts, slots);
    if (first < i) {
      *dataset = job->requests[first].dataset;
      h5fast_object_retain(*dataset);
      continue;
    }
    status =
        h5fast_find_kind(job->items[i].file, job->items[i].name, H5FAST_DATASET, dataset, error);
    if (!status)
      status =
          h5fast_require_shape((*dataset)->rank, (*dataset)->file->name, (*dataset)->name, error);
  }
  free(firsts);
  return status;
}

static h5fast_status target_of(const job *job, size_t i, h5fast_target *target,
                               h5fast_error *error) {
  if (!job->stacked) {
    const h5fast_object *dataset = job->requests[i].dataset;
    return h5fast_target_init(target, &job->outs[i], dataset->file->name, dataset->name, error);
  }
  const h5fast_target *stack = &job->stack;
  target->data = stack->data ? stack->data + (int64_t)i * stack->strides[0] : NULL;
  target->dtype = stack->dtype;
  target->rank = stack->rank - 1;
  memcpy(target->shape, stack->shape + 1, target->rank * sizeof *stack->shape);
  memcpy(target->strides, stack->strides + 1, target->rank * sizeof *stack->strides);
  return H5FAST_OK;
}

static void selected_shape(const h5fast_request *request, int64_t *shape) {
  for (int axis = 0; axis < request->dataset->rank; axis++) shape[axis] = request->axes[axis].count;
}

static h5fast_status check_shape(const job *job, const h5fast_object *dataset, const int64_t *shape,
                                 const h5fast_target *target, h5fast_error *error) {
  const char *file = dataset->file->name;
  if (job->lengths && dataset->rank == 0)
    return h5fast_fail(error, H5FAST_E_SHAPE, file, dataset->name,
                       "has shape (), so it has no length to put in `lengths`");
  if (!job->pad)
    return h5fast_target_match(target, dataset->rank, shape, job->options.reshape, file,
                               dataset->name, error);
  bool fits = dataset->rank == target->rank;
  for (int axis = 0; fits && axis < target->rank; axis++) fits = shape[axis] <= target->shape[axis];
  return fits ? H5FAST_OK
              : h5fast_target_fail_shape(target, dataset->rank, shape, "; padding cannot crop",
                                         file, dataset->name, error);
}

static h5fast_status stage(job *job, size_t i, const h5fast_target *target, h5fast_error *error) {
  const h5fast_object *dataset = job->requests[i].dataset;
  int64_t bytes =
      h5fast_size_of_shape(target->rank, target->shape, (int64_t)h5fast_dtype_bytes(target->dtype));
  job->staged_bytes = h5fast_size_add(job->staged_bytes, bytes);
  if (job->staged_bytes > dataset->file->options.max_bytes)
    return h5fast_fail(error, H5FAST_E_LIMIT, dataset->file->name, dataset->name,
                       "reshaping into these strides needs %lld bytes, but max_bytes is %lld",
                       (long long)job->staged_bytes, (long long)dataset->file->options.max_bytes);
  if (!job->staged) job->staged = calloc(job->count, sizeof *job->staged);
  if (!job->staged || !(job->staged[i] = malloc((size_t)bytes)))
    return H5FAST_OBJECT_FAIL_MEMORY(error, job->items);
  job->requests[i].destination = job->staged[i];
  return H5FAST_OK;
}

/* `target` is what the engine writes: the item's share of the caller's tensor, or its staged copy.
 */
static h5fast_status plan_scaling(job *job, size_t i, const h5fast_target *target,
                                  h5fast_error *error) {
  const h5fast_read_options *options = &job->options;
  h5fast_request *request = &job->requests[i];
  H5FAST_TRY(h5fast_scaling_check(options, job->stacked ? &job->stack : target,
                                  request->dataset->file->name, request->dataset->name, error));
  const int axis = (int)options->scale_axis - job->stacked;
  if (axis < 0) {
    h5fast_scaling_at(options, i, &request->conversion);
    return H5FAST_OK;
  }
  if (!job->scalings && !(job->scalings = calloc(job->count, sizeof *job->scalings)))
    return H5FAST_OBJECT_FAIL_MEMORY(error, job->items);
  h5fast_scaling_along(options, target, axis, &job->scalings[i], &request->conversion);
  return H5FAST_OK;
}

static h5fast_status plan_item(job *job, size_t i, h5fast_axis *axes, h5fast_error *error) {
  h5fast_request *request = &job->requests[i];
  const h5fast_object *dataset = request->dataset;
  h5fast_target target;
  h5fast_converter converter;
  int64_t shape[H5FAST_MAX_NDIM], strides[H5FAST_MAX_NDIM];

  H5FAST_TRY(target_of(job, i, &target, error));
  H5FAST_TRY(
      h5fast_slices_resolve(dataset, job->items[i].slices, job->items[i].slice_count, axes, error));
  request->axes = axes;
  selected_shape(request, shape);
  H5FAST_TRY(check_shape(job, dataset, shape, &target, error));
  H5FAST_TRY(h5fast_casting_choose(&dataset->type, target.dtype, &job->options, dataset->file->name,
                                   dataset->name, &converter, error));
  request->conversion = converter.conversion;
  request->destination = target.data;

  if (!job->options.reshape) {
    memcpy(strides, target.strides, target.rank * sizeof *strides);
  } else if (!h5fast_target_reshape(&target, dataset->rank, shape, strides)) {
    H5FAST_TRY(stage(job, i, &target, error));
    h5fast_dense_strides(dataset->rank, shape, converter.to_size, strides);
    target.data = request->destination;
    h5fast_dense_strides(target.rank, target.shape, converter.to_size, target.strides);
  }
  for (int axis = 0; axis < dataset->rank; axis++) axes[axis].stride = strides[axis];
  return h5fast_scaling_varies(&job->options) ? plan_scaling(job, i, &target, error) : H5FAST_OK;
}

static h5fast_status plan(job *job, h5fast_error *error) {
  job->requests = calloc(job->count, sizeof *job->requests);
  if (!job->requests) return H5FAST_OBJECT_FAIL_MEMORY(error, job->items);
  H5FAST_TRY(find_datasets(job, error));

  size_t axis_count = 0;
  for (size_t i = 0; i < job->count; i++) axis_count += (size_t)job->requests[i].dataset->rank;
  job->axes = calloc(axis_count + 1, sizeof *job->axes);
  if (!job->axes) return H5FAST_OBJECT_FAIL_MEMORY(error, job->items);
  h5fast_axis *axes = job->axes;
  for (size_t i = 0; i < job->count; i++) {
    H5FAST_TRY(plan_item(job, i, axes, error));
    axes += job->requests[i].dataset->rank;
  }
  return H5FAST_OK;
}

/* Writes what the engine does not. It runs last, so a refused load leaves the targets unchanged. */
static void finish_item(const job *job, size_t i) {
  if (job->lengths) job->lengths[i] = job->requests[i].axes[0].count;
  bool staged = job->staged && job->staged[i];
  h5fast_target target;
  if (!(staged || job->pad) || target_of(job, i, &target, NULL)) return;
  if (staged) {
    h5fast_converter copy;
    h5fast_converter_init(&copy, &(h5fast_conversion){.from = target.dtype, .to = target.dtype});
    h5fast_target_write(&target, &copy, job->staged[i]);
  } else {
    int64_t shape[H5FAST_MAX_NDIM];
    selected_shape(&job->requests[i], shape);
    h5fast_target_pad(&target, shape, job->pad_element);
  }
}

static bool convert_one(h5fast_dtype from, const void *value, h5fast_dtype to, void *result) {
  h5fast_converter converter;
  h5fast_conversion conversion = {.from = from, .to = to, .saturate = true};
  return h5fast_converter_init(&converter, &conversion) &&
         h5fast_convert(&converter, value, converter.from_size, result, converter.to_size, 1);
}

/* Floats round it, as they do the data; other types must hold it exactly. */
static bool convert_pad(double pad, h5fast_dtype dtype, void *element) {
  double value[2] = {pad, 0}, back;
  if (dtype >= H5FAST_F16)
    return convert_one(dtype >= H5FAST_C64 ? H5FAST_C128 : H5FAST_F64, value, dtype, element);
  return convert_one(H5FAST_F64, value, dtype, element) &&
         convert_one(dtype, element, H5FAST_F64, &back) && back == pad;
}

static h5fast_status check_stack(job *job, const char *file, const char *name,
                                 h5fast_error *error) {
  h5fast_target *stack = &job->stack;
  H5FAST_TRY(h5fast_target_init(stack, job->outs, file, name, error));
  if (stack->rank == 0 || stack->shape[0] != (int64_t)job->count) {
    char text[160];
    return h5fast_fail(error, H5FAST_E_SHAPE, file, name,
                       "the batch has %zu items, but the target's shape is %s", job->count,
                       h5fast_format_shape(text, sizeof text, stack->rank, stack->shape));
  }
  if (!job->pad) return H5FAST_OK;
  if (job->options.reshape)
    return h5fast_fail(error, H5FAST_E_ARGUMENT, file, name,
                       "`pad` cannot be combined with options.reshape");
  if (!convert_pad(*job->pad, stack->dtype, job->pad_element))
    return h5fast_fail(error, H5FAST_E_DTYPE, file, name, "the pad value %g does not fit in %s",
                       *job->pad, h5fast_dtype_text(stack->dtype));
  return H5FAST_OK;
}

static h5fast_status check_arguments(job *job, int64_t count, const h5fast_read_options *options,
                                     h5fast_error *error) {
  if (count < 0 || count > PTRDIFF_MAX / (int64_t)sizeof(h5fast_request) || (count && !job->items))
    return h5fast_fail(error, H5FAST_E_ARGUMENT, NULL, NULL, "`items` does not hold %lld items",
                       (long long)count);
  job->count = (size_t)count;
  for (size_t i = 0; i < job->count; i++)
    if (!job->items[i].file || !job->items[i].name)
      return h5fast_fail(error, H5FAST_E_ARGUMENT, NULL, NULL, "items[%zu].%s is NULL", i,
                         job->items[i].file ? "name" : "file");
  const char *file = count ? job->items->file->name : NULL, *name = count ? job->items->name : NULL;
  H5FAST_TRY(h5fast_read_options_complete(options, file, name, &job->options, error));
  return job->stacked ? check_stack(job, file, name, error) : H5FAST_OK;
}

static h5fast_status run(job *job, int64_t count, const h5fast_read_options *options,
                         h5fast_error *error) {
  H5FAST_TRY(check_arguments(job, count, options, error));
  if (count == 0) return H5FAST_OK;

  /* The caller's references may be given up while we run. */
  for (size_t i = 0; i < job->count; i++) h5fast_file_retain(job->items[i].file);
  h5fast_status status = plan(job, error);
  h5fast_call call = {.threads = job->options.threads, .allocated = job->staged_bytes};
  if (!status) status = h5fast_read_requests(job->requests, job->count, &call, error);

  for (size_t i = 0; i < job->count; i++) {
    if (!status) finish_item(job, i);
    if (job->staged) free(job->staged[i]);
    if (job->requests && job->requests[i].dataset) h5fast_object_release(job->requests[i].dataset);
    h5fast_file_release(job->items[i].file);
  }
  free(job->scalings);
  free(job->staged);
  free(job->axes);
  free(job->requests);
  return status;
}

h5fast_status h5fast_load_many(const h5fast_item *items, int64_t count, const h5fast_tensor *outs,
                               const h5fast_read_options *options, h5fast_error *error) {
  if (count) H5FAST_REQUIRE(outs);
  return run(&(job){.items = items, .outs = outs}, count, options, error);
}

h5fast_status h5fast_load_batch(const h5fast_item *items, int64_t count, const h5fast_tensor *out,
                                const double *pad, int64_t *lengths,
                                const h5fast_read_options *options, h5fast_error *error) {
  H5FAST_REQUIRE(out);
  job batch = {.items = items, .outs = out, .stacked = true, .pad = pad, .lengths = lengths};
  return run(&batch, count, options, error);
}

h5fast_status h5fast_load_slab(h5fast_file *file, const char *name, const h5fast_slice *slices,
                               int slice_count, const h5fast_tensor *out,
                               const h5fast_read_options *options, h5fast_error *error) {
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(out);
  return h5fast_load_many(&(h5fast_item){file, name, slices, slice_count}, 1, out, options, error);
}

h5fast_status h5fast_load(h5fast_file *file, const char *name, const h5fast_tensor *out,
                          const h5fast_read_options *options, h5fast_error *error) {
  H5FAST_REQUIRE(file);
  H5FAST_REQUIRE(name);
  H5FAST_REQUIRE(out);
  return h5fast_load_many(&(h5fast_item){file, name, NULL, 0}, 1, out, options, error);
}

h5fast_status h5fast_load_vector(h5fast_file *file, const char *name, float *out, int64_t length,
                                 h5fast_error *error) {
  return h5fast_load(file, name, &(h5fast_tensor){out, H5FAST_F32, 1, &length, NULL}, NULL, error);
}

h5fast_status h5fast_load_vector_f64(h5fast_file *file, const char *name, double *out,
                                     int64_t length, h5fast_error *error) {
  return h5fast_load(file, name, &(h5fast_tensor){out, H5FAST_F64, 1, &length, NULL}, NULL, error);
}

h5fast_status h5fast_load_matrix(h5fast_file *file, const char *name, float *out, int64_t rows,
                                 int64_t columns, h5fast_error *error) {
  const int64_t shape[] = {rows, columns};
  return h5fast_load(file, name, &(h5fast_tensor){out, H5FAST_F32, 2, shape, NULL}, NULL, error);
}

h5fast_status h5fast_load_matrix_f64(h5fast_file *file, const char *name, double *out, int64_t rows,
                                     int64_t columns, h5fast_error *error) {
  const int64_t shape[] = {rows, columns};
  return h5fast_load(file, name, &(h5fast_tensor){out, H5FAST_F64, 2, shape, NULL}, NULL, error);
}
