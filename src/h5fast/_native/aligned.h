/* A NumPy allocator for aligned arrays. It is included after Python's and NumPy's headers. */
#ifndef H5FAST_NATIVE_ALIGNED_H
#define H5FAST_NATIVE_ALIGNED_H

#include "bridge/bridge.h"

/* NumPy frees and resizes an array through the handler that the array names. With ours, an
 * aligned array owns its data as any other does, and costs no second object. */
typedef struct {
  void *block;
  size_t size;
} aligned_header;

/* Not posix_memalign, which misses malloc's quick lists and costs a small read a tenth. */
static void *allocate_data(size_t size, size_t align, bool zeroed) {
  align = h5fast_alignment_for(size, align);
  size_t total = sizeof(aligned_header) + align + size;
  char *block = zeroed ? calloc(1, total) : malloc(total);
  if (!block) return NULL;
  if (size >= 2 * H5FAST_HUGE_PAGE_BYTES) h5fast_ask_for_huge_pages(block, align + size);
  char *data = block + sizeof(aligned_header);
  data += -(uintptr_t)data & (align - 1);
  ((aligned_header *)data)[-1] = (aligned_header){block, size};
  return data;
}

static void aligned_free(void *context, void *data, size_t size) {
  (void)context, (void)size;
  if (data) free(((aligned_header *)data)[-1].block);
}

static void *aligned_malloc(void *context, size_t size) {
  (void)context;
  return allocate_data(size, 64, false);
}

static void *aligned_calloc(void *context, size_t count, size_t size) {
  (void)context;
  return allocate_data(count * size, 64, true);
}

static void *aligned_realloc(void *context, void *data, size_t size) {
  void *moved = aligned_malloc(context, size);
  if (!moved || !data) return moved;
  memcpy(moved, data, H5FAST_MIN(size, ((aligned_header *)data)[-1].size));
  aligned_free(context, data, 0);
  return moved;
}

static PyDataMem_Handler aligned_handler = {
    "h5fast", 1, {NULL, aligned_malloc, aligned_calloc, aligned_realloc, aligned_free}};

static PyObject *make_aligned_handler(void) {
  PyObject *handler = PyCapsule_New(&aligned_handler, "mem_handler", NULL);
#ifdef Py_GIL_DISABLED
  /* Every array refers to it, so threads would contend for its count. This makes it immortal. */
  if (handler) Py_SET_REFCNT(handler, PY_SSIZE_T_MAX);
#endif
  return handler;
}

static void give_data_to_array(PyObject *array, PyObject *handler) {
  Py_INCREF(handler);
  ((PyArrayObject_fields *)array)->mem_handler = handler;
  PyArray_ENABLEFLAGS((PyArrayObject *)array, NPY_ARRAY_OWNDATA);
}

#endif
