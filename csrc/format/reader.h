/* One call's view of a file: the parser's only way to its bytes, and to report a failure.
 *
 * Addresses count from the superblock. Bytes that the reader hands out stay valid until the call
 * ends, or calls h5fast_reader_let_go; what must last longer is copied into an arena. */
#ifndef H5FAST_READER_H
#define H5FAST_READER_H

#include "base/address_set.h"
#include "format/cache.h"
#include "format/checksum.h"
#include "format/cursor.h"
#include "model/metadata.h"
#include "source/hints.h"

/* Signals within the parser, which no caller of it sees. A visitor gives the first to end a walk
 * early, and a step gives the second, while prefetching, for bytes that are not cached. */
#define H5FAST_FOUND ((h5fast_status)100)
#define H5FAST_PUT_OFF ((h5fast_status)101)

typedef struct h5fast_format_file {
  h5fast_source_cache *cache;
  const uint8_t *memory; /* from the superblock on, if the file was in memory when it was opened */
  bool batch_reads;
  uint8_t offset_size, length_size;
  uint64_t shared_table; /* the address of the table of shared-message heaps */
  unsigned shared_heap_count;
  /* Where the last pages that were read end, and how many reads in a row have gone forward by
   * little. Threads may mix these up, which only changes how much is read. */
  _Atomic uint64_t pages_end;
  atomic_uint forward_reads;
  atomic_bool has_long_headers; /* until one is met, it does not pay to look for their summaries */
} h5fast_format_file;

typedef struct {
  const h5fast_file *file;
  const char *object; /* for messages */
  h5fast_error *error;
  size_t offset_size, length_size;
  uint64_t size; /* of the file, from the superblock on */

  /* The rest is reader.c's own. */
  const uint8_t *memory;    /* the file's bytes, if they need no reading */
  h5fast_call_count *calls; /* keeps the source open */
  h5fast_pin pin;
  const uint8_t *page; /* the last that was used, or NULL; the next bytes often lie there too */
  uint64_t page_address;
  int64_t visited, cached;     /* bytes; see h5fast_reader_spend and h5fast_reader_keep */
  bool unverified;             /* it has read from the source since the last check for changes */
  h5fast_address_set *missing; /* while prefetching: the pages to read next */
  size_t most_missing;
} h5fast_parser;

/* A kind of structure in the file. Each is a static constant. */
typedef struct {
  const char *name;      /* for messages */
  const char *signature; /* its first four bytes, or NULL */
  /* NULL, or a check that is made once for as long as the structure stays cached. It gives NULL or
   * what is wrong. The next caller may have another context, so safety must not rest on it. */
  const char *(*verify)(const uint8_t *bytes, size_t size, const void *context);
} h5fast_structure;

/* Sets the file's `cache`, to be left when it closes, and `memory`. False for want of memory. */
bool h5fast_reader_join_cache(const h5fast_file *file);

/* A call is `begin`, and then `end` with its status. If `begin` gives false, because the file is
 * closed or memory is short, `refusal` says so. */
bool h5fast_reader_begin(h5fast_parser *reader, const h5fast_file *file, const char *object,
                         h5fast_error *error);
h5fast_status h5fast_reader_end(h5fast_parser *reader, h5fast_status status);
h5fast_status h5fast_reader_refusal(const h5fast_parser *reader);

/* The status of `work`, an expression that uses `reader`, as a whole call on `file`. */
#define H5FAST_WITH_READER(reader, file, object, error, work)                         \
  (h5fast_reader_begin(reader, file, object, error) ? h5fast_reader_end(reader, work) \
                                                    : h5fast_reader_refusal(reader))

/* ---- Failing ---- */

__attribute__((cold)) void h5fast_report_damage(const h5fast_parser *reader, const char *structure,
                                                uint64_t address, const char *problem);

static inline h5fast_status h5fast_damaged(const h5fast_parser *reader, const char *structure,
                                           uint64_t address, const char *problem) {
  h5fast_report_damage(reader, structure, address, problem);
  return H5FAST_E_FORMAT;
}

/* `feature` is static, and completes "it uses ...". */
h5fast_status h5fast_decline(const h5fast_parser *reader, const char *feature);

static inline h5fast_status h5fast_reader_fail_memory(const h5fast_parser *reader) {
  h5fast_fail_memory(reader->error, reader->file->name, reader->object);
  return H5FAST_E_MEMORY;
}

static inline h5fast_status h5fast_reader_fail_arena(const h5fast_parser *reader,
                                                     const h5fast_arena *arena) {
  return h5fast_arena_fail(arena, reader->error, reader->file->name, reader->object);
}

/* Counts bytes that a walk has visited. A sound file's structures do not overlap, so a walk that
 * visits many times the file's size is going over the same bytes again: that is damage. */
h5fast_status h5fast_reader_spend(h5fast_parser *reader, const char *structure, uint64_t address,
                                  uint64_t bytes);

/* ---- Reading ---- */

/* Gives a cursor on a structure, just past its signature. `context` is for its `verify`, whose
 * verdict is remembered for each `owner`: the address of the structure that determines `context`.
 */
h5fast_status h5fast_reader_load_with(h5fast_parser *reader, const h5fast_structure *structure,
                                      const void *context, uint64_t owner, uint64_t address,
                                      uint64_t size, h5fast_cursor *cursor);

static inline h5fast_status h5fast_reader_load(h5fast_parser *reader,
                                               const h5fast_structure *structure, uint64_t address,
                                               uint64_t size, h5fast_cursor *cursor) {
  return h5fast_reader_load_with(reader, structure, NULL, 0, address, size, cursor);
}

/* For learning a structure's size: its first `most` bytes, or up to the file's end, unchecked. */
h5fast_status h5fast_reader_peek(h5fast_parser *reader, const char *structure, uint64_t address,
                                 uint64_t most, h5fast_cursor *cursor);
/* A string whose NUL is among the `most` bytes at `address`. */
h5fast_status h5fast_reader_string(h5fast_parser *reader, const char *structure, uint64_t address,
                                   uint64_t most, const char **string);
/* Copies bytes that are not worth caching. `out` may be NULL in a step that is prefetching. */
h5fast_status h5fast_reader_copy(h5fast_parser *reader, const char *structure, uint64_t address,
                                 uint64_t size, void *out);
/* Caches what the caller has made from the file, as h5fast_generation_add does. */
h5fast_status h5fast_reader_keep(h5fast_parser *reader, const char *structure, h5fast_entry *entry,
                                 const uint8_t **bytes);
/* The bytes of the entry that is cached under `key`, or NULL. */
static inline const uint8_t *h5fast_reader_kept(const h5fast_parser *reader, h5fast_entry_key key) {
  const h5fast_entry *entry = h5fast_generation_find(reader->pin.generation, key);
  return entry ? entry->bytes : NULL;
}
/* Says that the caller holds none of the reader's bytes, so that a long walk stays in budget. */
h5fast_status h5fast_reader_let_go(h5fast_parser *reader);

/* If the file's reads are batched, fetches all that `count` steps will read, in as many round trips
 * as the deepest step takes. It finds that out by running them: a step stops at the first bytes
 * that are not cached, and once all have, those bytes are read together and all run again. So a
 * step must be safe to repeat. Its failures are ignored, since the caller then runs it in earnest.
 */
typedef h5fast_status (*h5fast_step)(h5fast_parser *reader, void *context, size_t number);
h5fast_status h5fast_reader_prefetch(h5fast_parser *reader, h5fast_step step, void *context,
                                     size_t count);
/* The same, taking what it reads out of `*budget`, in bytes, and stopping when that runs out. */
h5fast_status h5fast_reader_prefetch_within(h5fast_parser *reader, h5fast_step step, void *context,
                                            size_t count, int64_t *budget);
/* One of those round trips. With `hints`, it reads nothing, and tells them what it would read. */
h5fast_status h5fast_reader_prefetch_level(h5fast_parser *reader, h5fast_step step, void *context,
                                           size_t count, h5fast_hints *hints);

static inline uint64_t h5fast_take_address(const h5fast_parser *reader, h5fast_cursor *cursor) {
  return h5fast_take_or_undefined(cursor, reader->offset_size);
}

static inline uint64_t h5fast_take_length(const h5fast_parser *reader, h5fast_cursor *cursor) {
  return h5fast_take(cursor, reader->length_size);
}

/* An address as an offset in the source. */
static inline int64_t h5fast_reader_offset(const h5fast_parser *reader, uint64_t address) {
  return h5fast_size_add(reader->file->superblock, h5fast_clamp(address));
}

#endif
