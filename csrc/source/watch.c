#include "source/watch.h"

#include <libdeflate.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "os/machine.h"

enum { SAMPLE_BITS = 9, SAMPLE_BYTES = 1 << SAMPLE_BITS };

static h5fast_traces traces_of(const h5fast_stamp *stamp, uint32_t name) {
  return (h5fast_traces){
      .name = name,
      .access = (uint16_t)libdeflate_crc32(0, &stamp->access, sizeof stamp->access),
      .links = (uint16_t)stamp->links};
}

static uint32_t checksum_name(int descriptor, uint32_t if_unknown) {
  char name[PATH_MAX];
  size_t length = h5fast_descriptor_name(descriptor, name);
  return length ? libdeflate_crc32(0, name, length) : if_unknown;
}

h5fast_watch *h5fast_watch_create(const h5fast_stamp *stamp) {
  h5fast_watch *watch = calloc(1, sizeof *watch);
  if (!watch) return NULL;
  watch->stamp = *stamp;
  watch->part_bits = SAMPLE_BITS;
  while (stamp->size >> watch->part_bits >= H5FAST_WATCHED_PARTS) watch->part_bits++;
  atomic_init(&watch->status_changed_ns, stamp->status_changed_ns);
  atomic_init(&watch->accessed_ns, stamp->accessed_ns);
  atomic_init(&watch->references, 1);
  return watch;
}

void h5fast_watch_note_name(h5fast_watch *watch, int descriptor, const char *real_path) {
  uint32_t name =
      real_path ? libdeflate_crc32(0, real_path, strlen(real_path)) : checksum_name(descriptor, 0);
  watch->traces = traces_of(&watch->stamp, name);
}

h5fast_watch *h5fast_watch_import(const void *bytes) {
  h5fast_watch *watch = malloc(sizeof *watch);
  if (!watch) return NULL;
  memcpy(watch, bytes, sizeof *watch);
  watch->stamp.device = H5FAST_ANY_DEVICE;
  watch->references = 1;
  return watch;
}

h5fast_watch *h5fast_watch_retain(h5fast_watch *watch) {
  if (watch) watch->references++;
  return watch;
}

void h5fast_watch_release(h5fast_watch *watch) {
  if (watch && --watch->references == 0) free(watch);
}

/* ---- Samples ---- */

void h5fast_watch_take_samples(h5fast_watch *watch, int64_t position, int64_t size,
                               const uint8_t *bytes) {
  int64_t end = position + size;
  /* Versions of one size begin alike, so a sample is a read's last bytes in its part, and a read of
   * only the file's first bytes leaves none. */
  if (end <= SAMPLE_BYTES) return;
  for (int64_t part = position >> watch->part_bits; part <= (end - 1) >> watch->part_bits; part++) {
    uint32_t bit = UINT32_C(1) << part;
    if (atomic_fetch_or(&watch->claimed_parts, bit) & bit) continue;
    int64_t stop = H5FAST_MIN(end, (part + 1) << watch->part_bits);
    int64_t start = H5FAST_MAX(position, stop - SAMPLE_BYTES);
    uint32_t taken = (uint32_t)(stop - start);
    uint32_t checksum = libdeflate_crc32(0, bytes + (start - position), taken);
    atomic_store_explicit(&watch->samples[part].position, start, memory_order_relaxed);
    atomic_store_explicit(&watch->samples[part].checksum, checksum, memory_order_relaxed);
    atomic_store_explicit(&watch->samples[part].size, taken, memory_order_release);
  }
}

static h5fast_verdict compare_samples(h5fast_watch *watch, int descriptor) {
  uint8_t bytes[SAMPLE_BYTES];
  for (int part = 0; part < H5FAST_WATCHED_PARTS; part++) {
    size_t size = watch->samples[part].size;
    if (size == 0 || size > sizeof bytes) continue;
    int64_t got = h5fast_descriptor_read(descriptor, watch->samples[part].position, size, bytes);
    if (got < 0) return H5FAST_CANNOT_TELL;
    if (libdeflate_crc32(0, bytes, (size_t)got) != watch->samples[part].checksum) {
      return H5FAST_CHANGED;
    }
  }
  return H5FAST_SAME;
}

/* The next event will find the access time less telling, so this leaves more to compare. */
static void sample_the_rest(h5fast_watch *watch, int descriptor) {
  uint8_t bytes[SAMPLE_BYTES];
  for (int64_t at = 0; at < watch->stamp.size; at += INT64_C(1) << watch->part_bits) {
    if (watch->claimed_parts >> (at >> watch->part_bits) & 1) continue;
    size_t size = (size_t)H5FAST_MIN(watch->stamp.size - at, SAMPLE_BYTES);
    if (h5fast_descriptor_read(descriptor, at, size, bytes) == (int64_t)size) {
      h5fast_watch_take_samples(watch, at, (int64_t)size, bytes);
    }
  }
}

/* ---- Judging ---- */

/* What is known of the last time that the file passed. */
typedef struct {
  h5fast_traces traces;
  int64_t accessed_ns, status_changed_ns;
} last_pass;

/* Call it before the stat, so that another thread's later findings are never compared with it. The
 * change time is loaded last and stored first, so the rest is never newer than it. */
static inline last_pass recall(h5fast_watch *watch) {
  last_pass last;
  last.traces = watch->traces;
  last.accessed_ns = watch->accessed_ns;
  last.status_changed_ns = watch->status_changed_ns;
  return last;
}

/* An old access time that equals the date was set with it, and would be set so again. */
static bool kept_access_time(const h5fast_watch *watch, last_pass last, const h5fast_stamp *now) {
  return now->accessed_ns == last.accessed_ns &&
         (now->accessed_ns != now->modified_ns ||
          now->accessed_ns >= watch->stamp.status_changed_ns);
}

/* Whether no read can have given the file this access time. A read sets it to the present, and on
 * Linux only once after each event, or after a day. */
static bool was_access_time_set(last_pass last, const h5fast_stamp *now, int events) {
  if (now->accessed_ns <= last.accessed_ns) return now->accessed_ns < last.accessed_ns;
  bool was_due = last.accessed_ns <= last.status_changed_ns ||
                 (uint64_t)now->accessed_ns - (uint64_t)last.accessed_ns >= H5FAST_DAY_NS;
  return !was_due && events < 2 && now->accessed_ns < now->status_changed_ns;
}

__attribute__((cold, noinline)) static h5fast_verdict judge_new_change_time(
    h5fast_watch *watch, last_pass last, int descriptor, const h5fast_stamp *now) {
  h5fast_traces found = traces_of(now, checksum_name(descriptor, last.traces.name));
  int events = (found.access != last.traces.access) + (found.links != last.traces.links) +
               (found.name != last.traces.name);
  if (events ? was_access_time_set(last, now, events) : !kept_access_time(watch, last, now)) {
    return H5FAST_CHANGED;
  }
  h5fast_verdict verdict = compare_samples(watch, descriptor);
  if (verdict == H5FAST_SAME &&
      atomic_compare_exchange_strong(&watch->status_changed_ns, &last.status_changed_ns,
                                     now->status_changed_ns)) {
    watch->traces = found;
    sample_the_rest(watch, descriptor);
  }
  return verdict;
}

/* The descriptor is used only if the change time has moved. */
static inline h5fast_verdict judge(h5fast_watch *watch, last_pass last, int descriptor,
                                   const h5fast_stamp *now) {
  h5fast_verdict verdict = H5FAST_SAME;
  if (watch->was_rewritten || !h5fast_stamp_is_same_version(now, &watch->stamp)) {
    verdict = H5FAST_CHANGED;
  } else if (now->status_changed_ns != last.status_changed_ns) {
    verdict = judge_new_change_time(watch, last, descriptor, now);
  }
  if (verdict == H5FAST_CHANGED) watch->was_rewritten = true;
  if (verdict == H5FAST_SAME && now->accessed_ns > last.accessed_ns) {
    watch->accessed_ns = now->accessed_ns;
  }
  return verdict;
}

h5fast_verdict h5fast_watch_judge(h5fast_watch *watch, int descriptor, h5fast_stamp *now) {
  last_pass last = recall(watch);
  return h5fast_stat_descriptor(descriptor, now) ? judge(watch, last, descriptor, now)
                                                 : H5FAST_CANNOT_TELL;
}

bool h5fast_watch_is_at(h5fast_watch *watch, const char *path, bool ignores_changes) {
  last_pass last = recall(watch);
  h5fast_stamp now;
  if (!h5fast_stat_path(path, &now) || !h5fast_stamp_is_same_file(&watch->stamp, &now)) {
    return false;
  }
  if (ignores_changes) return true;
  int descriptor = -1;
  if (now.status_changed_ns != last.status_changed_ns) {
    if ((descriptor = h5fast_descriptor_open(path)) < 0) return false;
    h5fast_descriptor_keep_access_time(descriptor);
  }
  h5fast_verdict verdict = judge(watch, last, descriptor, &now);
  h5fast_descriptor_close(descriptor);
  return verdict == H5FAST_SAME;
}
