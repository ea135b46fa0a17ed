/* h5fast: read HDF5 numbers into your memory, in your type, on all cores.
 *
 *   h5fast_error error;
 *   h5fast_file *file;
 *   float bias[128];
 *   if (h5fast_open("model.h5", NULL, &file, &error) ||
 *       h5fast_load_vector(file, "/conv1/bias", bias, 128, &error))
 *     fprintf(stderr, "%s\n", error.message);
 *   h5fast_close(file);
 *
 * Ownership. You own every buffer, string and struct that you pass, and no call keeps a pointer to
 * one after it returns, but for the bytes given to h5fast_open_memory and a reader's context. What
 * h5fast makes, you give back: h5fast_close, h5fast_stream_close, h5fast_strings_free, h5fast_free.
 * Each accepts NULL.
 *
 * Threads. Any number of threads may use one file at once. A stream belongs to one thread at a
 * time. Files and streams still work in a forked child. Large reads use a pool of threads.
 *
 * Stack. A call needs at most 32 KiB of the calling thread's stack, and h5fast_stream_read 12 KiB.
 * That includes libhdf5 and the built-in codecs, which take up to 6 KiB each on ordinary files. Add
 * 5 KiB for each virtual dataset that is inside another, 1 KiB for each link in a chain, and what
 * your visitor or a plugin filter uses. libhdf5 also recurses as deep as a file's types nest.
 *
 * Failure. A call returns a status and, if `error` is not NULL, fills it in; success leaves it
 * alone. After a failed call, a handle that it was to make is NULL, and those that it was given
 * are as usable as before. A wrong argument, name, shape, selection or type leaves `out`
 * untouched. A fault found on the way (I/O, memory, a damaged chunk, an integer that does not fit)
 * leaves its elements unspecified. h5fast never prints, aborts, or writes outside those elements.
 *
 * Limits that we inherit. libhdf5 reads what is rare, and can crash on a damaged file, so open
 * files from strangers with `trusted` off. It and c-blosc can crash or leak when one of their own
 * allocations fails. A build that shares the system's libhdf5 with other threads of the process
 * needs that libhdf5 to be thread-safe.
 *
 * Options. An options pointer may be NULL. Otherwise set `size` and the fields that you need, and
 * leave the rest zero, which is always the default:
 *
 *   h5fast_read_options options = {.size = sizeof options, .reshape = 1};
 *
 * These structs grow at the end, and `size` keeps programs built with an older header working. */
#ifndef H5FAST_H
#define H5FAST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define H5FAST_API __attribute__((visibility("default")))

#define H5FAST_VERSION_MAJOR 0
#define H5FAST_VERSION_MINOR 2
#define H5FAST_VERSION_PATCH 0

#define H5FAST_MAX_NDIM 32

/* ---- Errors and types ---- */

typedef enum {
  H5FAST_OK = 0,
  H5FAST_E_ARGUMENT = 1,    /* NULL or meaningless argument */
  H5FAST_E_IO = 2,          /* a system call or a reader failed */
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
  H5FAST_E_CLOSED = 13,     /* the file was closed from Python */
  H5FAST_E_CANCELLED = 14   /* the caller stopped the read */
} h5fast_status;

/* The message names the file and the object. It is printable UTF-8, on one line. */
typedef struct {
  h5fast_status status;
  char message[512];
} h5fast_error;

/* Elements are in this machine's byte order. A bool is one byte, 0 or 1, and a complex number is
 * two floats or two doubles. */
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

/* Bytes in one element; 0 for H5FAST_OTHER. */
H5FAST_API size_t h5fast_dtype_size(h5fast_dtype dtype);
/* NumPy's name, such as "float32", or "other". The string is static. */
H5FAST_API const char *h5fast_dtype_name(h5fast_dtype dtype);

/* ---- Files ---- */

typedef enum {
  H5FAST_EXTERNAL_NEARBY = 0, /* links and virtual sources at or below the file's own folder */
  H5FAST_EXTERNAL_NONE = 1,
  H5FAST_EXTERNAL_ANY = 2 /* any path, and raw external storage too */
} h5fast_external;

/* For options that are on by default, since zero always means the default. */
#define H5FAST_OFF (-1)

/* By default `threads` is H5FAST_NUM_THREADS, else the CPUs that the process may use, and
 * `max_bytes` is the machine's or the cgroup's memory. `mmap` makes small and scattered reads much
 * faster, but then truncating the file can kill the process. */
typedef struct {
  size_t size;              /* sizeof(h5fast_open_options) */
  int threads;              /* most threads for one call */
  int mmap;                 /* 1: read through a mapping */
  h5fast_external external; /* which other files this one may make us read */
  int accelerate;           /* H5FAST_OFF: read everything through libhdf5 */
  int locking;              /* H5FAST_OFF: open a file even if a writer has it */
  int64_t max_bytes;        /* most that one call may allocate */
  /* H5FAST_OFF: keep this file out of the decoded-chunk cache. A number above that cache's budget
   * gives the file a cache of its own, of that size, while it is open. */
  int64_t rdcc_nbytes;
  /* H5FAST_OFF: read on although the file's size or times show a change, as when it is
   * touched or appended to. If what you read is rewritten, you may then get wrong data. */
  int detect_changes;
  int io_uring; /* H5FAST_OFF: read this file by pread alone, and make no ring for it */
  /* H5FAST_OFF, for a file from a stranger: only h5fast's own parser and codecs see it, so no input
   * can crash or hang a call or make it exceed `max_bytes`. What would need libhdf5 is
   * H5FAST_E_UNSUPPORTED. It cannot be combined with turning `accelerate` off. */
  int64_t trusted;
} h5fast_open_options;

typedef struct h5fast_file h5fast_file;

/* Opens an HDF5 file or a .keras archive, read-only. After H5FAST_E_IO, errno says why. */
H5FAST_API h5fast_status h5fast_open(const char *path, const h5fast_open_options *options,
                                     h5fast_file **file, h5fast_error *error);

/* The same from memory. The bytes are not copied: keep them, unchanged, until the file and all its
 * streams are closed and no call on them is under way. It reads no other file unless `external`
 * is H5FAST_EXTERNAL_ANY. */
H5FAST_API h5fast_status h5fast_open_memory(const void *bytes, size_t size,
                                            const h5fast_open_options *options, h5fast_file **file,
                                            h5fast_error *error);

/* Bytes that a reader must fetch. They lie within the file, and there is at least one. */
typedef struct {
  int64_t offset, size;
  void *data; /* where they go: your own tensor, if they need no decoding, or a buffer of ours */
} h5fast_range;

/* Your own way to a file's bytes, such as HTTP or decryption. h5fast asks only for what a call
 * needs. It merges ranges that lie close together, splits long ones, and caches metadata and short
 * reads, in 64 MiB that all readers share. Retries, timeouts and credentials are yours.
 *
 * No lock is held during a callback, so a slow one delays no other call and no fork. If you use the
 * file from several threads, they call at once. A callback must return (no longjmp, no exception),
 * and may call h5fast on other files. It gives H5FAST_OK, or else the status for the h5fast call
 * that it serves: H5FAST_E_IO, H5FAST_E_CHANGED, H5FAST_E_MEMORY or H5FAST_E_CANCELLED. Any other
 * counts as the first. It may write its reason in `error->message`, which is empty at first.
 *
 * Set `size`, `file_size` and `read`, and leave zero what you do not need. */
typedef struct {
  size_t size;       /* sizeof(h5fast_reader) */
  void *context;     /* passed to each callback */
  const char *name;  /* for messages, so keep secrets out of it; it is copied */
  int64_t file_size; /* in bytes */
  /* Fills every range, in any order, or fails. They are sorted by offset and do not overlap. Once
   * it has returned, nothing may write to them. */
  h5fast_status (*read)(void *context, const h5fast_range *ranges, size_t count,
                        h5fast_error *error);
  /* Gives H5FAST_E_CHANGED if the file is no longer the one that was opened. It follows each batch
   * of reads, on the calling thread, unless `detect_changes` is off. Leave it out if `read` checks.
   */
  h5fast_status (*verify)(void *context, h5fast_error *error);
  /* Called once and last, when the file and its streams are closed and no call is under way. */
  void (*close)(void *context);
  /* 0 or 1: `read` runs on the calling thread, and is given many ranges at a time. Up to 256: for
   * one call it runs on up to that many threads at once, with a range or more each, while what has
   * arrived is decoded. Those threads have 2 MiB of stack, take no signals, and last for one call.
   */
  int concurrency;
  /* The widest gap between two ranges that is cheaper to fetch than to skip: 512 KiB by default,
   * or H5FAST_OFF for none. Gaps above 16 KiB are taken only to save waiting, and add at most as
   * many bytes as are wanted, and 1 MiB. */
  int64_t merge_bytes;
  int64_t request_bytes; /* the longest range: 8 MiB by default */
} h5fast_reader;

/* Opens what a reader reads; the struct itself is not kept. If this fails, `close` is not called.
 * `mmap` has no effect, and other files are as for h5fast_open_memory. A stream on such a file
 * allocates, locks and waits for `read`, so it is not for an audio thread. */
H5FAST_API h5fast_status h5fast_open_reader(const h5fast_reader *reader,
                                            const h5fast_open_options *options, h5fast_file **file,
                                            h5fast_error *error);

/* Returns `file`, which now needs one more h5fast_close. Give each thread a reference of its own,
 * and they may close theirs in any order. */
H5FAST_API h5fast_file *h5fast_retain(h5fast_file *file);

/* Gives up a reference. Calls under way and open streams carry on, but start no new call with it.
 */
H5FAST_API void h5fast_close(h5fast_file *file);

/* ---- What a file holds ----
 * A `name` is a path from the root, with or without the first slash. Links in it are followed. */

typedef enum {
  H5FAST_GROUP = 1,
  H5FAST_DATASET = 2,
  H5FAST_DATATYPE = 3,
  H5FAST_LINK = 4
} h5fast_kind;

typedef struct {
  h5fast_kind kind;   /* an attribute is described as a dataset */
  h5fast_dtype dtype; /* the type that reads it unchanged; for an enum or a bitfield, its integer */
  /* A static string: "integer", "float", "bool", "complex", "enum", "bitfield", "opaque", "string",
   * "compound", "reference", "vlen", "array" or "time"; "" for what is not a dataset. */
  const char *type_class;
  int64_t count; /* a dataset's elements (at most INT64_MAX), or a group's links */
  int ndim;      /* 0 for a scalar; -1 for what has no shape, such as a group or a null dataspace */
  int64_t shape[H5FAST_MAX_NDIM];
} h5fast_info;

/* Says what `name` is. To ask only whether it exists, pass NULL for `info` and `error`. */
H5FAST_API h5fast_status h5fast_describe(h5fast_file *file, const char *name, h5fast_info *info,
                                         h5fast_error *error);

/* One entry of the tree. It and its strings last until the visitor returns. They hold the file's
 * own bytes, which may include control characters. */
typedef struct {
  const char *path; /* absolute */
  const char *name; /* its last part */
  int depth;        /* 1 for the children of the group that is walked */
  int cut;          /* 1: a group whose children lie below the depth limit */
  /* For a soft or external link, where it points. For a group whose children are listed under
   * another path, that path. Otherwise NULL. */
  const char *target;
  const char *target_file; /* for an external link; otherwise NULL */
  h5fast_info info;
} h5fast_node;

/* Return 0 to go on; anything else ends the walk with H5FAST_E_CANCELLED. No lock is held, so it
 * may call h5fast. It must return: no longjmp, no exception. */
typedef int (*h5fast_visitor)(const h5fast_node *node, void *context);

/* Visits what is below `group`, depth first, siblings in strcmp order, down to `depth` levels
 * (0 means 100). Soft and external links are shown, not followed. A group's children are listed
 * once however many paths lead to it, so cycles end and the work is linear in the file's links.
 * An object that cannot be read is left out, and the first such failure is returned at the end. */
H5FAST_API h5fast_status h5fast_tree(h5fast_file *file, const char *group, int depth,
                                     h5fast_visitor visitor, void *context, h5fast_error *error);

/* ---- Reading numbers ---- */

/* Your memory. Nothing need be aligned. Strides may have any sign and order, so a read can
 * transpose or interleave on the way, but elements may not overlap. */
typedef struct {
  void *data; /* the element whose indices are all 0; may be NULL if there are no elements */
  h5fast_dtype dtype;
  int ndim;
  const int64_t *shape, *strides; /* strides in bytes; NULL is C order */
} h5fast_tensor;

/* NumPy's casting rules, with bfloat16 a float and byte order never a cast. Complex numbers convert
 * only to and from each other. A float is rounded once, ties to even. An integer that does not fit
 * is H5FAST_E_DTYPE, except under H5FAST_CASTING_UNSAFE. */
typedef enum {
  H5FAST_CASTING_SAME_KIND = 0, /* along bool, unsigned, signed, float, at any width */
  H5FAST_CASTING_NO = 1,        /* the same type only */
  H5FAST_CASTING_EQUIV = 2,     /* likewise */
  H5FAST_CASTING_SAFE = 3,      /* only to a type that holds the source's range */
  H5FAST_CASTING_UNSAFE = 4     /* any; to an integer, values truncate and saturate, NaN to 0 */
} h5fast_casting;

typedef struct {
  size_t size; /* sizeof(h5fast_read_options) */
  h5fast_casting casting;
  int reshape;         /* 1: `out` may have any shape with as many elements, taken in C order */
  h5fast_dtype stored; /* H5FAST_BF16: the data is bfloat16, whatever 2-byte type it claims */
  int threads;         /* most threads for this call; by default, the file's setting */
  /* For float targets: x * *scale + *bias, in double for H5FAST_F64 and otherwise in float. NULL
   * skips the step. They are pointers so that a gain of 0 means 0: `.scale = &gain`. */
  const double *scale, *bias;
  /* How many numbers each points to; 0 means 1. With more, there must be one for each position on
   * `out`'s axis number `scale_axis`, such as an image's channels. A batch's first axis counts. */
  int64_t scale_count, bias_count, scale_axis;
} h5fast_read_options;

/* Reads a whole dataset, converting as it goes. Its shape must be `out`'s, rank included. */
H5FAST_API h5fast_status h5fast_load(h5fast_file *file, const char *name, const h5fast_tensor *out,
                                     const h5fast_read_options *options, h5fast_error *error);

/* h5fast_load for a dataset of exactly rank 1 or rank 2, into a plain array. */
H5FAST_API h5fast_status h5fast_load_vector(h5fast_file *file, const char *name, float *out,
                                            int64_t length, h5fast_error *error);
H5FAST_API h5fast_status h5fast_load_matrix(h5fast_file *file, const char *name, float *out,
                                            int64_t rows, int64_t columns, h5fast_error *error);
H5FAST_API h5fast_status h5fast_load_vector_f64(h5fast_file *file, const char *name, double *out,
                                                int64_t length, h5fast_error *error);
H5FAST_API h5fast_status h5fast_load_matrix_f64(h5fast_file *file, const char *name, double *out,
                                                int64_t rows, int64_t columns, h5fast_error *error);

/* As a slice's `count`: as many as there are. */
#define H5FAST_ALL INT64_MAX

/* What to take along one axis: `count` positions from `start`, `step` apart. The axis stays in the
 * result even if `count` is 1. A position outside it is H5FAST_E_RANGE: none is clipped or
 * counted from the end. */
typedef struct {
  int64_t start, count;
  int64_t step;           /* 0 means 1; it may be negative */
  const int64_t *indices; /* or these `count` positions, in any order; on one axis at most */
} h5fast_slice;

/* Reads a hyperslab. There is a slice for each of the first `slice_count` axes, and the other axes
 * are taken whole. The selection's shape must be `out`'s. */
H5FAST_API h5fast_status h5fast_load_slab(h5fast_file *file, const char *name,
                                          const h5fast_slice *slices, int slice_count,
                                          const h5fast_tensor *out,
                                          const h5fast_read_options *options, h5fast_error *error);

/* A dataset, or with slices a hyperslab of it. */
typedef struct {
  h5fast_file *file;
  const char *name;
  const h5fast_slice *slices;
  int slice_count;
} h5fast_item;

/* Reads items[i] into outs[i], such as all of a model's weights, as one job for all cores. Every
 * name, shape and type is checked before a byte is written. The tensors may not overlap. */
H5FAST_API h5fast_status h5fast_load_many(const h5fast_item *items, int64_t count,
                                          const h5fast_tensor *outs,
                                          const h5fast_read_options *options, h5fast_error *error);

/* Stacks items, from any files, along `out`'s first axis, whose length must be `count`. Each must
 * have the shape of `out`'s other axes. If `pad` is not NULL it may be smaller, and the end of each
 * axis is filled with *pad, unscaled; that cannot be combined with `reshape`. If `lengths` is not
 * NULL, on success lengths[i] is the length of item i's first axis. */
H5FAST_API h5fast_status h5fast_load_batch(const h5fast_item *items, int64_t count,
                                           const h5fast_tensor *out, const double *pad,
                                           int64_t *lengths, const h5fast_read_options *options,
                                           h5fast_error *error);

/* ---- Streams, for audio threads ----
 * Opening locates every chunk and sets up a decoder and buffers, within the file's `max_bytes`.
 * After that a read allocates nothing, takes no lock and never enters libhdf5. It may block on
 * I/O, so hard real time opens the file from memory. Open and close on some other thread. */

typedef struct h5fast_stream h5fast_stream;

/* Streams a dataset of rank 1 or more along its first axis, as `dtype`. `reshape` and `threads` do
 * not apply. More than one scale or bias, Blosc, bzip2 and szip, which allocate, and data off the
 * fast path (plugin filters; external storage) are H5FAST_E_UNSUPPORTED. A virtual dataset's
 * stream holds all its sources open, so each must exist, be fit to stream, and not be virtual. The
 * stream outlives h5fast_close. */
H5FAST_API h5fast_status h5fast_stream_open(h5fast_file *file, const char *name, h5fast_dtype dtype,
                                            const h5fast_read_options *options,
                                            h5fast_stream **stream, h5fast_error *error);

/* Fills `out` with rows from `first_row` on, and sets *rows_read: fewer than `out` has at the end
 * of the data, and 0 just past it or on failure. `out` has the stream's dtype, and the dataset's
 * shape but for its first axis; otherwise it is H5FAST_E_DTYPE or H5FAST_E_SHAPE. A `first_row`
 * beyond the end is H5FAST_E_RANGE, and so is a short read if `rows_read` is NULL. Reads may come
 * in any order. Consecutive ones decode each chunk once, and the read that first touches a chunk
 * bears all of that cost. */
H5FAST_API h5fast_status h5fast_stream_read(h5fast_stream *stream, int64_t first_row,
                                            const h5fast_tensor *out, int64_t *rows_read,
                                            h5fast_error *error);

H5FAST_API void h5fast_stream_close(h5fast_stream *stream);

/* ---- Attributes and strings ---- */

/* Each item ends at its first NUL, and is otherwise the file's own bytes: UTF-8 as a rule. After a
 * failed call the list is empty. */
typedef struct {
  int64_t count;
  char **items;
} h5fast_strings;

/* Frees the items and leaves the list empty. */
H5FAST_API void h5fast_strings_free(h5fast_strings *strings);

/* Reads a dataset of strings, of fixed or variable length and any shape, in C order. One with no
 * elements is an empty list, whatever its type. */
H5FAST_API h5fast_status h5fast_load_strings(h5fast_file *file, const char *name,
                                             h5fast_strings *strings, h5fast_error *error);

/* The names of the attributes of `name`, in strcmp order. */
H5FAST_API h5fast_status h5fast_attribute_names(h5fast_file *file, const char *name,
                                                h5fast_strings *names, h5fast_error *error);

/* h5fast_describe, h5fast_load and h5fast_load_strings, for an attribute of `name`. */
H5FAST_API h5fast_status h5fast_attribute_describe(h5fast_file *file, const char *name,
                                                   const char *attribute, h5fast_info *info,
                                                   h5fast_error *error);
H5FAST_API h5fast_status h5fast_attribute_load(h5fast_file *file, const char *name,
                                               const char *attribute, const h5fast_tensor *out,
                                               const h5fast_read_options *options,
                                               h5fast_error *error);
H5FAST_API h5fast_status h5fast_attribute_load_strings(h5fast_file *file, const char *name,
                                                       const char *attribute,
                                                       h5fast_strings *strings,
                                                       h5fast_error *error);

/* ---- The process ---- */

/* Uninitialised memory at a multiple of `align`, a power of two (0 means 64). NULL if `align` is
 * not one, or there is no memory. Release it with h5fast_free. */
H5FAST_API void *h5fast_allocate(size_t bytes, size_t align);
H5FAST_API void h5fast_free(void *memory);

/* The budget for decoded chunks that are likely to be read again: 64 MiB at first, 0 for none. */
H5FAST_API void h5fast_set_cache_bytes(size_t bytes);

/* The library's version, such as "0.2.0". The string is static. */
H5FAST_API const char *h5fast_version(void);

#ifdef __cplusplus
}
#endif

#endif
