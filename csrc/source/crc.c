#include "source/crc.h"

#include <libdeflate.h>
#include <stdlib.h>

#include "source/kind.h"

/* A shorter read is not worth noting, and a smaller rest is always worth reading. */
enum { SHORTEST_PART = 4096, BUFFER_BYTES = 1 << 20 };

typedef struct {
  int64_t offset;
  _Atomic int64_t size; /* set last, so a part that has one is complete */
  uint32_t crc;
} part;

typedef enum { UNCHECKED, SOUND, DAMAGED } verdict;

struct h5fast_crc {
  uint32_t expected;
  _Atomic verdict verdict;
  _Atomic int64_t bytes_read, count;
  int64_t capacity; /* enough for every read until the check is due */
  part parts[];
};

bool h5fast_crc_expect(h5fast_source *source, uint32_t expected) {
  int64_t capacity = source->memory ? 0 : source->size / SHORTEST_PART;
  if (!(source->crc = calloc(1, sizeof *source->crc + (size_t)capacity * sizeof(part))))
    return false;
  source->crc->expected = expected;
  source->crc->capacity = capacity;
  return true;
}

uint32_t h5fast_crc_expected(const h5fast_source *source) {
  return source->crc->expected;
}

void h5fast_crc_note(const h5fast_source *source, const h5fast_read *read) {
  struct h5fast_crc *crc = source->crc;
  if (crc->verdict != UNCHECKED) return;
  crc->bytes_read += read->size;
  int64_t number = read->size < SHORTEST_PART ? INT64_MAX : crc->count++;
  if (number >= crc->capacity) return;
  crc->parts[number].offset = read->offset;
  crc->parts[number].crc = libdeflate_crc32(0, read->to, (size_t)read->size);
  crc->parts[number].size = read->size;
}

/* The product of two polynomials modulo the CRC's own. The highest bit stands for x^0. */
static uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? 0xedb88320 : 0)) product ^= a >> 31 ? b : 0;
  return product;
}

typedef struct {
  const h5fast_source *source;
  uint32_t powers[64]; /* [i] is x to the power of the bits in 2^i bytes */
  uint32_t total;      /* of the parts so far, each as if zeros lay all round it */
  h5fast_read gaps[H5FAST_MOST_READS];
  int gap_count;
  int64_t buffered;
  uint8_t buffer[BUFFER_BYTES];
  part parts[];
} joining;

/* A CRC is linear, so a part adds its own, shifted by the number of bytes that follow it. */
static void join(joining *all, uint32_t crc, int64_t end) {
  uint64_t after = (uint64_t)(all->source->size - end);
  for (int i = 0; after; i++, after >>= 1) {
    if (after & 1) crc = multiply(crc, all->powers[i]);
  }
  all->total ^= crc;
}

static h5fast_status join_gaps(joining *all, h5fast_error *error) {
  H5FAST_TRY(all->source->kind->read(all->source, all->gaps, all->gap_count, NULL, error));
  for (const h5fast_read *gap = all->gaps; gap < all->gaps + all->gap_count; gap++)
    join(all, libdeflate_crc32(0, gap->to, (size_t)gap->size), gap->offset + gap->size);
  all->buffered = all->gap_count = 0;
  return H5FAST_OK;
}

/* Gaps are read many at a time, since each read of a remote file is a round trip. */
static h5fast_status add_gap(joining *all, int64_t at, int64_t end, h5fast_error *error) {
  if (all->source->memory) {
    join(all, libdeflate_crc32(0, all->source->memory + at, (size_t)(end - at)), end);
    return H5FAST_OK;
  }
  for (int64_t size; (size = H5FAST_MIN(end - at, BUFFER_BYTES - all->buffered)) > 0; at += size) {
    all->gaps[all->gap_count++] = (h5fast_read){at, size, all->buffer + all->buffered};
    if ((all->buffered += size) == BUFFER_BYTES || all->gap_count == H5FAST_MOST_READS)
      H5FAST_TRY(join_gaps(all, error));
  }
  return H5FAST_OK;
}

static int compare_offsets(const void *left, const void *right) {
  const part *a = left, *b = right;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static h5fast_status join_all(joining *all, int64_t count, h5fast_error *error) {
  all->powers[0] = 1u << (31 - 8);
  for (int i = 1; i < 64; i++) all->powers[i] = multiply(all->powers[i - 1], all->powers[i - 1]);
  qsort(all->parts, (size_t)count, sizeof(part), compare_offsets);
  int64_t at = 0;
  for (const part *each = all->parts; each < all->parts + count; each++) {
    if (each->offset < at) continue;
    H5FAST_TRY(add_gap(all, at, each->offset, error));
    join(all, each->crc, at = each->offset + each->size);
  }
  H5FAST_TRY(add_gap(all, at, all->source->size, error));
  return join_gaps(all, error);
}

static h5fast_status check(const h5fast_source *source, h5fast_error *error) {
  struct h5fast_crc *crc = source->crc;
  int64_t noted = crc->count, most = H5FAST_MIN(noted, crc->capacity), count = 0;
  joining *all = malloc(sizeof *all + (size_t)most * sizeof(part));
  if (!all) return h5fast_fail_memory(error, source->name, NULL);
  all->source = source;
  all->buffered = all->gap_count = all->total = 0;
  for (const part *each = crc->parts; each < crc->parts + most; each++) {
    if (each->size) all->parts[count++] = (part){each->offset, each->size, each->crc};
  }
  h5fast_status status = join_all(all, count, error);
  if (status == H5FAST_OK) crc->verdict = all->total == crc->expected ? SOUND : DAMAGED;
  free(all);
  return status;
}

h5fast_status h5fast_crc_settle(const h5fast_source *source, int64_t taken, h5fast_error *error) {
  struct h5fast_crc *crc = source->crc;
  if (crc->verdict == UNCHECKED) {
    /* Data is taken from a mapping without a read, and a source in memory has been read whole. */
    if (source->bytes) crc->bytes_read += H5FAST_MIN(taken, source->size);
    int64_t unread = source->memory ? 0 : source->size - crc->bytes_read;
    if (unread <= H5FAST_MAX(source->size / 4, BUFFER_BYTES)) H5FAST_TRY(check(source, error));
  }
  if (crc->verdict != DAMAGED) return H5FAST_OK;
  return h5fast_fail(error, H5FAST_E_FORMAT, source->name, NULL,
                     "this zip archive is damaged: the checksum of its HDF5 member does not match; "
                     "download or copy it again");
}
