/* h5fast: read HDF5 numbers into your memory, in your type, on all cores. */
#ifndef H5FAST_H
#define H5FAST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define H5FAST_API __attribute__((visibility("default")))

#define H5FAST_MAX_NDIM 32

typedef enum {
  H5FAST_OK = 0,
  H5FAST_E_ARGUMENT = 1,    /* NULL or meaningless argument */
  H5FAST_E_IO = 2,          /* a system call failed */
  H5FAST_E_NOT_FOUND = 3,   /* no such name in the file */
  H5FAST_E_SHAPE = 4,       /* source and target shapes differ */
  H5FAST_E_DTYPE = 5,       /* the types do not convert, or a value does not fit */
  H5FAST_E_FORMAT = 6,      /* not HDF5, cut short or damaged */
  H5FAST_E_UNSUPPORTED = 7, /* a filter or format version that this build cannot read */
  H5FAST_E_EXTERNAL = 8,    /* another file was refused or is missing */
  H5FAST_E_CHANGED = 9,     /* the file is being written, or was rewritten since it was opened */
  H5FAST_E_LIMIT = 10,      /* the call would need more than max_bytes */
  H5FAST_E_MEMORY = 11,     /* an allocation failed */
  H5FAST_E_RANGE = 12,      /* a selection reaches outside the dataset */
  H5FAST_E_CLOSED = 13,     /* another thread closed the file */
  H5FAST_E_CANCELLED = 14   /* the caller stopped the read */
} h5fast_status;

typedef struct {
  h5fast_status status;
  char message[512];
} h5fast_error;

typedef enum {
  H5FAST_OTHER = 0, /* not a number that h5fast converts */
  H5FAST_BOOL = 1,
  H5FAST_I8 = 2,
  H5FAST_I16 = 3,
  H5FAST_I32 = 4,
  H5FAST_I64 = 5,
  H5FAST_U8 = 6,
  H5FAST_U16 = 7,
  H5FAST_U32 = 8,
  H5FAST_U64 = 9,
  H5FAST_F16 = 10,
  H5FAST_BF16 = 11,
  H5FAST_F32 = 12,
  H5FAST_F64 = 13,
  H5FAST_C64 = 14,
  H5FAST_C128 = 15
} h5fast_dtype;

typedef enum {
  H5FAST_GROUP = 1,
  H5FAST_DATASET = 2,
  H5FAST_DATATYPE = 3,
  H5FAST_LINK = 4
} h5fast_kind;

typedef enum {
  H5FAST_EXTERNAL_NEARBY = 0,
  H5FAST_EXTERNAL_NONE = 1,
  H5FAST_EXTERNAL_ANY = 2
} h5fast_external;

/* For options that are on by default, since zero always means the default. */
#define H5FAST_OFF (-1)

typedef struct {
  size_t size;              /* sizeof(h5fast_open_options) */
  int threads;              /* most threads for one call */
  int mmap;                 /* 1: read through a mapping */
  h5fast_external external; /* which other files this one may make us read */
  int accelerate;           /* H5FAST_OFF: read everything through libhdf5 */
  int locking;              /* H5FAST_OFF: open a file even if a writer has it */
  int64_t max_bytes;        /* most that one call may allocate */
  int64_t rdcc_nbytes;      /* H5FAST_OFF: keep this file out of the decoded-chunk cache */
} h5fast_open_options;

typedef struct h5fast_file h5fast_file;

#ifdef __cplusplus
}
#endif

#endif
