/* The kinds of source on this machine: a descriptor, which may also be mapped, and memory. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "os/machine.h"
#include "source/local.h"

enum {
  LOAD_STEP_BYTES = 8 << 20,
  REMOTE_LOAD_STEP_BYTES = 1 << 30, /* a transport looks for Ctrl-C itself */
  /* The kernel's own read-ahead serves a longer range better, in larger pages. */
  LONGEST_PREFETCH_BYTES = 512 << 10
};

/* A pread from the page cache, and a miss in the processor's. */
static const h5fast_source_costs descriptor_costs = {600, 4096}, memory_costs = {16, 4096};

__attribute__((cold, noinline)) h5fast_status h5fast_local_fail_system(const char *name,
                                                                       const char *object,
                                                                       const char *doing,
                                                                       h5fast_error *error) {
  return h5fast_fail(error, errno == ENOMEM ? H5FAST_E_MEMORY : H5FAST_E_IO, name, object,
                     "cannot %s: %s", doing, strerror(errno));
}

__attribute__((cold, noinline)) static h5fast_status fail_changed(const h5fast_source *source,
                                                                  const char *object,
                                                                  bool may_be_harmless,
                                                                  h5fast_error *error) {
  return h5fast_fail(error, H5FAST_E_CHANGED, source->name, object,
                     "the file was rewritten since it was opened; open it again, and publish new "
                     "versions by renaming them over the old%s",
                     may_be_harmless ? H5FAST_IF_ONLY_TOUCHED : "");
}

static inline h5fast_status read_one(const h5fast_source *source, const h5fast_read *read,
                                     const char *object, h5fast_error *error) {
  int64_t got = h5fast_descriptor_read(source->descriptor, source->base + read->offset,
                                       (size_t)read->size, read->to);
  if (got == read->size) return H5FAST_OK;
  return got >= 0 || errno == ESTALE
             ? fail_changed(source, object, false, error)
             : h5fast_local_fail_system(source->name, object, "read it", error);
}

/* Not inlined, so that a single read saves no registers for it. */
__attribute__((noinline)) static h5fast_status read_several(const h5fast_source *source,
                                                            const h5fast_read *reads, int count,
                                                            const char *object,
                                                            h5fast_error *error) {
  int descriptor = source->descriptor;
  bool suits_ring =
      count > 1 && count <= H5FAST_MOST_READS && !source->bytes && !source->avoids_ring;
  for (int i = 0; suits_ring && i < count; i++) {
    suits_ring = reads[i].size <= H5FAST_LONGEST_SHORT_READ;
  }
  uint64_t done = suits_ring ? h5fast_ring_read(descriptor, source->base, reads, count) : 0;
  for (const h5fast_read *read = reads; read < reads + count; read++, done >>= 1) {
    if (!(done & 1)) H5FAST_TRY(read_one(source, read, object, error));
  }
  return H5FAST_OK;
}

h5fast_status h5fast_local_read(const h5fast_source *source, const h5fast_read *reads, int count,
                                const char *object, h5fast_error *error) {
  H5FAST_TRY(count == 1 ? read_one(source, reads, object, error)
                        : read_several(source, reads, count, object, error));
  for (const h5fast_read *read = reads; read < reads + count; read++) {
    if (read->size) {
      h5fast_watch_note_read(source->watch, source->base + read->offset, read->size, read->to);
    }
  }
  return H5FAST_OK;
}

static h5fast_status read_memory(const h5fast_source *source, const h5fast_read *reads, int count,
                                 const char *object, h5fast_error *error) {
  (void)object, (void)error;
  for (const h5fast_read *read = reads; read < reads + count; read++) {
    memcpy(read->to, source->memory + read->offset, (size_t)read->size);
  }
  return H5FAST_OK;
}

static h5fast_status verify_file(const h5fast_source *source, bool ignores_changes,
                                 const char *object, h5fast_error *error) {
  int descriptor = source->descriptor;
  if (descriptor < 0 || (ignores_changes && !h5fast_source_is_volatile(source))) return H5FAST_OK;
  h5fast_stamp now;
  h5fast_verdict verdict = h5fast_watch_judge(source->watch, descriptor, &now);
  if (verdict == H5FAST_SAME) return H5FAST_OK;
  if (verdict == H5FAST_CANNOT_TELL) {
    return errno == ESTALE
               ? fail_changed(source, object, false, error)
               : h5fast_local_fail_system(source->name, object, "check it for changes", error);
  }
  bool shrank = now.size < (ignores_changes ? source->base + source->size : source->stamp.size);
  return ignores_changes && !shrank ? H5FAST_OK : fail_changed(source, object, !shrank, error);
}

static bool is_cold(const h5fast_source *source, int64_t offset) {
  return h5fast_descriptor_is_cold(source->descriptor, source->base + offset);
}

static void prefetch(const h5fast_source *source, int64_t offset, int64_t size) {
  bool is_long = size > LONGEST_PREFETCH_BYTES;
  if (is_long && source->is_duplicate) return; /* its read-ahead is its owner's to set */
  h5fast_descriptor_advise(source->descriptor, source->base + offset, size, is_long);
}

void h5fast_local_close(h5fast_source *source, bool is_last) {
  if (h5fast_source_is_volatile(source)) h5fast_unmap(source->bytes, source->size);
  if (is_last && !source->is_borrowed) h5fast_descriptor_close(source->descriptor);
  free(source->copy);
}

/* A mapping offers `bytes`, but where a read is asked for it takes the descriptor's, so that a
 * shrunken file is an error. Memory inflated from an archive still watches the archive. */
static const h5fast_source_kind file_kind = {h5fast_local_read, verify_file, is_cold, prefetch,
                                             h5fast_local_close};
static const h5fast_source_kind memory_kind = {read_memory, verify_file, NULL, NULL,
                                               h5fast_local_close};

/* Takes over `descriptor`, which is -1 if opening it failed. */
static h5fast_status adopt(int descriptor, int64_t base, int64_t size, const char *name,
                           h5fast_source **source, h5fast_error *error) {
  h5fast_stamp stamp;
  h5fast_file_type type =
      descriptor < 0 ? H5FAST_NO_FILE : h5fast_stat_descriptor(descriptor, &stamp);
  h5fast_watch *watch = NULL;
  h5fast_status status;
  if (type == H5FAST_SPECIAL) {
    status = h5fast_fail(error, H5FAST_E_FORMAT, name, NULL,
                         "this is a pipe, socket or device; read it into memory and open that");
  } else if (type != H5FAST_REGULAR) {
    if (type == H5FAST_FOLDER) errno = EISDIR;
    status = h5fast_local_fail_system(name, NULL, "open it", error);
  } else if (base < 0 || base > stamp.size || size > stamp.size - base) {
    status = h5fast_fail(error, H5FAST_E_FORMAT, name, NULL,
                         "the file is cut short: it has %" PRId64 " bytes and needs %" PRId64
                         "; copy or download it again",
                         stamp.size, h5fast_size_add(base, size));
  } else if (!(watch = h5fast_watch_create(&stamp)) ||
             !(*source = h5fast_source_create(&file_kind, descriptor_costs,
                                              size < 0 ? stamp.size - base : size, name))) {
    status = h5fast_fail_memory(error, name, NULL);
  } else {
    (*source)->descriptor = descriptor;
    (*source)->base = base;
    (*source)->stamp = stamp;
    (*source)->watch = watch;
    return H5FAST_OK;
  }
  h5fast_watch_release(watch);
  h5fast_descriptor_close(descriptor);
  return status;
}

h5fast_status h5fast_source_open_path(const char *path, const char *name, h5fast_source **source,
                                      h5fast_error *error) {
  return adopt(h5fast_descriptor_open(path), 0, -1, name, source, error);
}

h5fast_status h5fast_source_open_descriptor(int descriptor, int64_t base, int64_t size,
                                            const char *name, h5fast_source **source,
                                            h5fast_error *error) {
  H5FAST_TRY(adopt(h5fast_descriptor_duplicate(descriptor), base, size, name, source, error));
  (*source)->is_duplicate = true;
  return H5FAST_OK;
}

h5fast_status h5fast_source_open_memory(const void *bytes, int64_t size, const char *name,
                                        h5fast_source **source, h5fast_error *error) {
  *source = h5fast_source_create(&memory_kind, memory_costs, size, name);
  if (!*source) return h5fast_fail_memory(error, name, NULL);
  (*source)->bytes = (*source)->memory = size ? bytes : "";
  return H5FAST_OK;
}

h5fast_status h5fast_source_map(h5fast_source *source, h5fast_error *error) {
  if (source->bytes || source->kind != &file_kind) return H5FAST_OK;
  source->bytes = h5fast_map(source->descriptor, source->base, source->size);
  if (!source->bytes)
    return h5fast_local_fail_system(source->name, NULL, "map it (open it without mmap)", error);
  source->costs = memory_costs;
  return H5FAST_OK;
}

void h5fast_source_adopt_memory(h5fast_source *source, uint8_t *copy, int64_t size) {
  if (h5fast_source_is_volatile(source)) h5fast_unmap(source->bytes, source->size);
  source->kind = &memory_kind;
  source->costs = memory_costs;
  source->bytes = source->memory = source->copy = copy;
  source->size = size;
}

h5fast_status h5fast_source_load(h5fast_source *source,
                                 int (*poll)(void *context, int64_t done, int64_t total),
                                 void *context, h5fast_error *error) {
  if (!source->memory) {
    uint8_t *copy = h5fast_allocate_aligned((size_t)source->size, 64);
    h5fast_status status = copy ? H5FAST_OK : h5fast_fail_memory(error, source->name, NULL);
    int64_t step = source->remote ? REMOTE_LOAD_STEP_BYTES : LOAD_STEP_BYTES;
    for (int64_t done = 0; done < source->size && status == H5FAST_OK; done += step) {
      size_t size = (size_t)H5FAST_MIN(step, source->size - done);
      status =
          done && poll(context, done, source->size)
              ? h5fast_fail(error, H5FAST_E_CANCELLED, source->name, NULL, "the read was stopped")
              : h5fast_source_read(source, done, size, copy + done, NULL, error);
    }
    if (status == H5FAST_OK) status = h5fast_source_verify(source, NULL, error);
    if (status != H5FAST_OK) {
      free(copy);
      return status;
    }
    h5fast_source_adopt_memory(source, copy, source->size);
  }
  return h5fast_local_let_go(source) ? H5FAST_OK : h5fast_fail_memory(error, source->name, NULL);
}

bool h5fast_local_let_go(h5fast_source *source) {
  h5fast_backend *own = calloc(1, sizeof *own);
  if (!own) return false;
  own->references = 1;
  if (atomic_fetch_sub(&source->backend->references, 1) == 1) {
    h5fast_descriptor_close(source->descriptor);
    h5fast_backend_free(source->backend);
  }
  source->backend = own;
  source->descriptor = -1;
  return true;
}
