#include "source/zip.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/bytes.h"
#include "source/crc.h"
#include "source/kind.h"

enum {
  END_BYTES = 22,
  MOST_COMMENT_BYTES = 65535,
  LOCATOR_BYTES = 20,
  END64_BYTES = 56,
  ENTRY_BYTES = 46,
  LOCAL_BYTES = 30,
  /* Holds the archive's tail, or one entry's name, or its extra fields. */
  SCRATCH_BYTES = END_BYTES + MOST_COMMENT_BYTES,
};
enum { STORED = 0, DEFLATED = 8 };
enum { ENCRYPTED = 1 };
enum { ZIP64_FIELD = 1 };
/* No deflate stream expands further than this. */
enum { MOST_DEFLATE_RATIO = 1032 };

typedef struct {
  h5fast_source *source;
  h5fast_error *error;
  uint8_t *scratch;
} archive;

typedef struct {
  char name[256]; /* its end, if it is longer */
  unsigned flags, method;
  uint32_t crc;
  uint64_t stored_bytes, bytes, header_at, extra_at, extra_bytes;
} member;

static h5fast_status damaged(const archive *zip, const char *problem) {
  return h5fast_fail(zip->error, H5FAST_E_FORMAT, zip->source->name, NULL,
                     "this zip archive is damaged: %s; download or copy it again", problem);
}

static h5fast_status check_range(const archive *zip, uint64_t at, uint64_t bytes) {
  const uint64_t size = (uint64_t)zip->source->size;
  return at <= size && bytes <= size - at ? H5FAST_OK : damaged(zip, "it points past its own end");
}

static h5fast_status fetch(const archive *zip, uint64_t at, size_t bytes, void *out) {
  H5FAST_TRY(check_range(zip, at, bytes));
  return h5fast_source_read(zip->source, (int64_t)at, bytes, out, NULL, zip->error);
}

static h5fast_status fetch_record(const archive *zip, uint64_t at, const char *signature,
                                  size_t bytes, uint8_t *out) {
  H5FAST_TRY(fetch(zip, at, bytes, out));
  return memcmp(out, signature, 4) == 0 ? H5FAST_OK : damaged(zip, "its directory is invalid");
}

/* Reads the end record, which only a comment may follow. */
static h5fast_status find_end(const archive *zip, uint64_t *end_at, uint8_t *end) {
  const uint64_t size = (uint64_t)zip->source->size;
  const size_t tail = H5FAST_MIN(size, SCRATCH_BYTES);
  H5FAST_TRY(fetch(zip, size - tail, tail, zip->scratch));
  for (size_t back = END_BYTES; back <= tail; back++) {
    const uint8_t *record = zip->scratch + tail - back;
    if (memcmp(record, "PK\5\6", 4) == 0 &&
        h5fast_little_endian(record + 20, 2) <= back - END_BYTES) {
      *end_at = size - back;
      memcpy(end, record, END_BYTES);
      return H5FAST_OK;
    }
  }
  return h5fast_fail(zip->error, H5FAST_E_FORMAT, zip->source->name, NULL,
                     "this zip archive is truncated: it stops after %" PRIu64
                     " bytes, before its directory; download or copy it again",
                     size);
}

static h5fast_status find_directory(const archive *zip, uint64_t *at, uint64_t *bytes) {
  uint8_t record[END64_BYTES] = {0};
  uint64_t end_at = 0;
  H5FAST_TRY(find_end(zip, &end_at, record));
  *bytes = h5fast_little_endian(record + 12, 4);
  *at = h5fast_little_endian(record + 16, 4);
  if (end_at >= LOCATOR_BYTES) {
    H5FAST_TRY(fetch(zip, end_at - LOCATOR_BYTES, LOCATOR_BYTES, record));
    if (memcmp(record, "PK\6\7", 4) == 0) {
      H5FAST_TRY(
          fetch_record(zip, h5fast_little_endian(record + 8, 8), "PK\6\6", END64_BYTES, record));
      *bytes = h5fast_little_endian(record + 40, 8);
      *at = h5fast_little_endian(record + 48, 8);
    }
  }
  return check_range(zip, *at, *bytes);
}

/* Reads the directory entry at `*at`, and moves past it. */
static h5fast_status read_entry(const archive *zip, uint64_t *at, member *entry) {
  uint8_t record[ENTRY_BYTES];
  H5FAST_TRY(fetch_record(zip, *at, "PK\1\2", sizeof record, record));
  const size_t name_bytes = h5fast_little_endian(record + 28, 2);
  *entry = (member){.flags = (unsigned)h5fast_little_endian(record + 8, 2),
                    .method = (unsigned)h5fast_little_endian(record + 10, 2),
                    .crc = (uint32_t)h5fast_little_endian(record + 16, 4),
                    .stored_bytes = h5fast_little_endian(record + 20, 4),
                    .bytes = h5fast_little_endian(record + 24, 4),
                    .header_at = h5fast_little_endian(record + 42, 4),
                    .extra_at = *at + ENTRY_BYTES + name_bytes,
                    .extra_bytes = h5fast_little_endian(record + 30, 2)};
  *at = entry->extra_at + entry->extra_bytes + h5fast_little_endian(record + 32, 2);
  const size_t kept = H5FAST_MIN(name_bytes, sizeof entry->name - 1);
  return fetch(zip, entry->extra_at - kept, kept, entry->name);
}

/* Sizes and offsets that overflow 32 bits are in an extra field, in a fixed order. */
static h5fast_status widen(const archive *zip, member *entry) {
  uint64_t *const values[] = {&entry->bytes, &entry->stored_bytes, &entry->header_at};
  H5FAST_TRY(fetch(zip, entry->extra_at, entry->extra_bytes, zip->scratch));
  for (size_t at = 0, end; at + 4 <= entry->extra_bytes; at = end) {
    end = H5FAST_MIN(at + 4 + h5fast_little_endian(zip->scratch + at + 2, 2), entry->extra_bytes);
    if (h5fast_little_endian(zip->scratch + at, 2) != ZIP64_FIELD) continue;
    at += 4;
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
      if (*values[i] != UINT32_MAX) continue;
      if (at + 8 > end) return damaged(zip, "its directory is invalid");
      *values[i] = h5fast_little_endian(zip->scratch + at, 8);
      at += 8;
    }
    break;
  }
  return H5FAST_OK;
}

static bool ends_with(const char *name, const char *suffix) {
  const size_t length = strlen(name), suffix_length = strlen(suffix);
  return length >= suffix_length && strcasecmp(name + length - suffix_length, suffix) == 0;
}

static bool is_named_as_hdf5(const char *name) {
  static const char *const suffixes[] = {".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".nc", ".nxs"};
  for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
    if (ends_with(name, suffixes[i])) return true;
  }
  return false;
}

/* Folders, and the shadow of each file that macOS adds. */
static bool is_clutter(const char *name) {
  return ends_with(name, "/") || strncmp(name, "__MACOSX/", 9) == 0;
}

/* What to do with an archive that has a member of this name, if it is a kind that we know. */
static const char *remedy_for(const char *name) {
  if (ends_with(name, "data.pkl")) return "it is a PyTorch checkpoint, so read it with torch.load";
  if (ends_with(name, ".npy")) return "it is a NumPy .npz file, so read it with numpy.load";
  if (ends_with(name, "model.weights.npz")) {
    return "its weights are in model.weights.npz, so unzip that and read it with numpy.load";
  }
  return NULL;
}

/* An archive is updated by appending, so of two members with one name the last counts. */
static h5fast_status choose_member(const archive *zip, member *chosen) {
  uint64_t at, bytes, files = 0, candidates = 0;
  const char *remedy = NULL;
  bool has_weights = false;
  H5FAST_TRY(find_directory(zip, &at, &bytes));
  for (const uint64_t end = at + bytes; at < end;) {
    member entry;
    H5FAST_TRY(read_entry(zip, &at, &entry));
    if (is_clutter(entry.name)) continue;
    const bool is_weights = strcmp(entry.name, "model.weights.h5") == 0;
    const bool is_update = files > 0 && strcmp(entry.name, chosen->name) == 0;
    if (is_weights || is_update) *chosen = entry;
    has_weights |= is_weights;
    if (has_weights || is_update) continue;
    const bool candidate = is_named_as_hdf5(entry.name);
    if (candidate || files == 0) *chosen = entry;
    files++;
    candidates += candidate;
    if (!remedy) remedy = remedy_for(entry.name);
  }
  if (has_weights || candidates == 1 || (files == 1 && !remedy)) return H5FAST_OK;
  if (candidates > 1) {
    return h5fast_fail(zip->error, H5FAST_E_FORMAT, zip->source->name, NULL,
                       "this zip archive holds %" PRIu64
                       " HDF5 files and none is model.weights.h5; unzip it and open one of them",
                       candidates);
  }
  return h5fast_fail(zip->error, H5FAST_E_FORMAT, zip->source->name, NULL,
                     "this is a zip archive with no HDF5 file in it; %s",
                     remedy ? remedy : "a .keras model would hold model.weights.h5");
}

static h5fast_status no_memory(const archive *zip, const member *entry) {
  return h5fast_fail(zip->error, H5FAST_E_MEMORY, zip->source->name, entry->name,
                     "there is no memory to inflate its %" PRIu64 " bytes; unzip the archive",
                     entry->bytes);
}

static h5fast_status inflate_bytes(const archive *zip, const member *entry, const uint8_t *stored,
                                   uint8_t *out) {
  struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
  if (!decompressor) return no_memory(zip, entry);
  enum libdeflate_result result = libdeflate_deflate_decompress(
      decompressor, stored, entry->stored_bytes, out, entry->bytes, NULL);
  libdeflate_free_decompressor(decompressor);
  if (result != LIBDEFLATE_SUCCESS) return damaged(zip, "its HDF5 member does not inflate");
  if (libdeflate_crc32(0, out, entry->bytes) != entry->crc) {
    return damaged(zip, "the checksum of its HDF5 member does not match");
  }
  return H5FAST_OK;
}

static h5fast_status inflate_member(const archive *zip, const member *entry, uint64_t at,
                                    int64_t max_bytes) {
  h5fast_source *source = zip->source;
  if (entry->bytes > INT64_MAX || entry->bytes / MOST_DEFLATE_RATIO > entry->stored_bytes) {
    return damaged(zip, "its HDF5 member cannot be as large as it claims");
  }
  const int64_t needed =
      h5fast_size_add((int64_t)entry->bytes, source->bytes ? 0 : (int64_t)entry->stored_bytes);
  if (needed > max_bytes) {
    return h5fast_fail(zip->error, H5FAST_E_LIMIT, source->name, entry->name,
                       "inflating it needs %" PRId64 " bytes, but max_bytes is %" PRId64
                       "; unzip the archive, or raise max_bytes",
                       needed, max_bytes);
  }
  uint8_t *out = malloc(entry->bytes + 1);
  uint8_t *copy = source->bytes ? NULL : malloc(entry->stored_bytes + 1);
  h5fast_status status = out && (copy || source->bytes) ? H5FAST_OK : no_memory(zip, entry);
  if (status == H5FAST_OK && copy) status = fetch(zip, at, entry->stored_bytes, copy);
  if (status == H5FAST_OK)
    status = inflate_bytes(zip, entry, copy ? copy : source->bytes + at, out);
  free(copy);
  if (status != H5FAST_OK) {
    free(out);
    return status;
  }
  source->base = 0;
  h5fast_source_adopt_memory(source, out, (int64_t)entry->bytes);
  return H5FAST_OK;
}

static h5fast_status narrow(const archive *zip, int64_t max_bytes) {
  h5fast_source *source = zip->source;
  member entry = {0};
  H5FAST_TRY(choose_member(zip, &entry));
  H5FAST_TRY(widen(zip, &entry));
  if (entry.flags & ENCRYPTED) {
    return h5fast_fail(zip->error, H5FAST_E_UNSUPPORTED, source->name, entry.name,
                       "this zip member is encrypted; unzip the archive first");
  }
  if (entry.method != STORED && entry.method != DEFLATED) {
    return h5fast_fail(zip->error, H5FAST_E_UNSUPPORTED, source->name, entry.name,
                       "this zip member is compressed by method %u, not deflate; unzip the archive "
                       "first",
                       entry.method);
  }

  /* The member's own header has a name and extra fields whose lengths may differ. */
  uint8_t header[LOCAL_BYTES];
  H5FAST_TRY(fetch_record(zip, entry.header_at, "PK\3\4", sizeof header, header));
  const uint64_t at = entry.header_at + LOCAL_BYTES + h5fast_little_endian(header + 26, 2) +
                      h5fast_little_endian(header + 28, 2);
  H5FAST_TRY(check_range(zip, at, entry.stored_bytes));

  source->in_archive = true;
  if (entry.method == DEFLATED) return inflate_member(zip, &entry, at, max_bytes);
  if (entry.bytes != entry.stored_bytes) return damaged(zip, "its HDF5 member has two sizes");
  if (source->bytes) source->memory = source->bytes += at;
  source->base += (int64_t)at;
  source->size = (int64_t)entry.bytes;
  return h5fast_crc_expect(source, entry.crc) ? H5FAST_OK
                                              : h5fast_fail_memory(zip->error, source->name, NULL);
}

h5fast_status h5fast_zip_narrow(h5fast_source *source, int64_t max_bytes, h5fast_error *error) {
  const archive zip = {source, error, malloc(SCRATCH_BYTES)};
  if (!zip.scratch) {
    return h5fast_fail(error, H5FAST_E_MEMORY, source->name, NULL,
                       "there is no memory to read this zip archive");
  }
  h5fast_status status = narrow(&zip, max_bytes);
  free(zip.scratch);
  return status;
}
