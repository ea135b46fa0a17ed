/* The only part of the parser that touches the source. The cache holds three kinds of entry for it:
 *
 *   a page      4 KiB of the file. Structures lie close together, so one read serves many
 *   a span      a copy of bytes that cross from one page to another. Pages that were read ahead
 *               together point into one
 *   a verdict   a pointer to a structure that has passed its `verify`
 *
 * A file in memory needs only verdicts, but a mapped one is copied, since it can change. Nothing is
 * cached until the source is known not to have changed since it was read, so the cache never mixes
 * two versions of a file. */
#include "format/reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "format/format.h"

enum { PAGE = 4 << 10, MOST_PREFETCH_ROUNDS = 16 };
/* Reading ahead doubles up to 64 KiB, for as long as no more than a page is skipped. */
enum { MOST_DOUBLINGS = 4, MOST_SKIPPED_BYTES = PAGE };

bool h5fast_reader_join_cache(const h5fast_file *file) {
  const h5fast_source *source = file->source;
  h5fast_format_file *format = file->format;
  /* A handle that ignores changes might cache bytes that the others must never see. */
  uint64_t key = 2 * source->serial + source->ignores_changes;
  if (source->memory) {
    /* The entries point into this source's own copy of the file, so nobody shares them. */
    format->memory = source->memory + file->superblock;
    key = ~(uint64_t)((uintptr_t)format / sizeof *format);
  }
  return (format->cache = h5fast_source_cache_join(key)) != NULL;
}

bool h5fast_reader_begin(h5fast_parser *reader, const h5fast_file *file, const char *object,
                         h5fast_error *error) {
  *reader = (h5fast_parser){.file = file, .object = object, .error = error};
  if (file->closed || !(reader->calls = h5fast_source_begin_call(file->source))) return false;
  reader->offset_size = file->format->offset_size;
  reader->length_size = file->format->length_size;
  reader->size = (uint64_t)(file->source->size - file->superblock);
  reader->memory = file->format->memory;
  if (h5fast_generation_pin(file->format->cache, &reader->pin)) return true;
  h5fast_source_end_call(file->source, reader->calls);
  return false;
}

h5fast_status h5fast_reader_refusal(const h5fast_parser *reader) {
  return reader->calls ? h5fast_reader_fail_memory(reader)
                       : h5fast_file_fail_closed(reader->file, reader->object, reader->error);
}

static h5fast_status verify_source(h5fast_parser *reader) {
  if (!reader->unverified) return H5FAST_OK;
  H5FAST_TRY(h5fast_source_verify(reader->file->source, reader->object, reader->error));
  reader->unverified = false;
  return H5FAST_OK;
}

h5fast_status h5fast_reader_end(h5fast_parser *reader, h5fast_status status) {
  h5fast_generation_unpin(&reader->pin);
  h5fast_status changed =
      status == H5FAST_OK || status == H5FAST_E_FORMAT ? verify_source(reader) : H5FAST_OK;
  h5fast_source_end_call(reader->file->source, reader->calls);
  return changed ? changed : status;
}

h5fast_status h5fast_reader_let_go(h5fast_parser *reader) {
  if (!reader->pin.generation->retired) return H5FAST_OK;
  h5fast_generation_unpin(&reader->pin);
  reader->cached = 0;
  reader->page = NULL;
  bool pinned = h5fast_generation_pin(reader->file->format->cache, &reader->pin);
  return pinned ? H5FAST_OK : h5fast_reader_fail_memory(reader);
}

/* ---- Failing ---- */

static _Thread_local const char *declined;

const char *h5fast_format_declined(void) {
  return declined;
}

h5fast_status h5fast_decline(const h5fast_parser *reader, const char *feature) {
  declined = feature;
  return h5fast_fail(reader->error, H5FAST_E_UNSUPPORTED, reader->file->name, reader->object,
                     "it uses %s, which only libhdf5 reads, and trusted=False forbids that; leave "
                     "that option out if you trust the file",
                     feature);
}

void h5fast_report_damage(const h5fast_parser *reader, const char *structure, uint64_t address,
                          const char *problem) {
  h5fast_fail(reader->error, H5FAST_E_FORMAT, reader->file->name, reader->object,
              "the %s at address %" PRIu64 " is damaged: %s; copy or download the file again",
              structure, address, problem);
}

/* The factor is loose because a byte may be cached in a page, a span and an index at once, and one
 * bit of a bitmap stands for a whole step of a walk. */
static h5fast_status count_bytes(const h5fast_parser *reader, const char *structure,
                                 uint64_t address, int64_t *total, uint64_t bytes) {
  *total = h5fast_size_add(*total, h5fast_clamp(bytes));
  if ((uint64_t)*total / 16 <= reader->size + PAGE) return H5FAST_OK;
  return h5fast_damaged(reader, structure, address, "it is one of many that share the same bytes");
}

h5fast_status h5fast_reader_spend(h5fast_parser *reader, const char *structure, uint64_t address,
                                  uint64_t bytes) {
  return count_bytes(reader, structure, address, &reader->visited, bytes);
}

static inline h5fast_status check_range(const h5fast_parser *reader, const char *structure,
                                        uint64_t address, uint64_t size) {
  if (address <= reader->size && size <= reader->size - address) return H5FAST_OK;
  return h5fast_damaged(reader, structure, address, "it reaches past the end of the file");
}

/* ---- Entries ---- */

static h5fast_entry_key page_key(const h5fast_parser *reader, uint64_t address) {
  address -= address % PAGE;
  return (h5fast_entry_key){address, H5FAST_MIN(PAGE, reader->size - address), NULL, 0};
}

static h5fast_entry *new_entry(h5fast_entry_key key, size_t own_size) {
  h5fast_entry *entry = malloc(sizeof *entry + own_size);
  if (entry) *entry = (h5fast_entry){key, entry->own, own_size};
  return entry;
}

/* A call may hold more than the cache's budget, but then the memory is its own. */
static h5fast_status check_limit(const h5fast_parser *reader, uint64_t more) {
  h5fast_arena held = {.used = h5fast_size_add(reader->cached, h5fast_clamp(more)),
                       .limit = reader->file->options.max_bytes};
  bool fits = held.used <= H5FAST_MAX(held.limit, H5FAST_METADATA_BUDGET);
  return fits ? H5FAST_OK : h5fast_reader_fail_arena(reader, &held);
}

h5fast_status h5fast_reader_keep(h5fast_parser *reader, const char *structure, h5fast_entry *entry,
                                 const uint8_t **bytes) {
  h5fast_status status = verify_source(reader);
  if (status == H5FAST_OK) {
    status = count_bytes(reader, structure, entry->key.address, &reader->cached,
                         sizeof *entry + entry->own_size);
  }
  if (status != H5FAST_OK) {
    free(entry);
    return status;
  }
  const h5fast_entry *kept = h5fast_generation_add(reader->pin.generation, entry);
  if (!kept) return h5fast_reader_fail_memory(reader);
  *bytes = kept->bytes;
  return H5FAST_OK;
}

/* ---- Reading ---- */

/* False if a page is not cached. With a NULL `out`, it only looks. */
static bool copy_from_pages(h5fast_parser *reader, uint64_t address, uint64_t size, uint8_t *out) {
  for (uint64_t done = 0, part; done < size; done += part) {
    uint64_t at = address + done;
    part = H5FAST_MIN(size - done, PAGE - at % PAGE);
    const h5fast_entry *page = h5fast_generation_find(reader->pin.generation, page_key(reader, at));
    if (!page) return false;
    if (out) memcpy(out + done, page->bytes + at % PAGE, part);
  }
  return true;
}

/* Notes the pages that a step lacks. One that cannot be noted is simply read later. */
static h5fast_status put_off(h5fast_parser *reader, uint64_t address, uint64_t size) {
  for (uint64_t at = address - address % PAGE;
       at < address + size && reader->missing->count < reader->most_missing; at += PAGE) {
    if (!copy_from_pages(reader, at, 1, NULL)) h5fast_address_set_put(reader->missing, at, reader);
  }
  return H5FAST_PUT_OFF;
}

h5fast_status h5fast_reader_copy(h5fast_parser *reader, const char *structure, uint64_t address,
                                 uint64_t size, void *out) {
  H5FAST_TRY(check_range(reader, structure, address, size));
  if (reader->memory) {
    if (out) memcpy(out, reader->memory + address, size);
    return H5FAST_OK;
  }
  if (copy_from_pages(reader, address, size, out)) return H5FAST_OK;
  if (reader->missing) return put_off(reader, address, size);
  reader->unverified = true;
  return h5fast_source_read(reader->file->source, h5fast_reader_offset(reader, address), size, out,
                            reader->object, reader->error);
}

__attribute__((noinline)) static h5fast_status read_entry(h5fast_parser *reader,
                                                          const char *structure,
                                                          h5fast_entry_key key,
                                                          const uint8_t **bytes) {
  H5FAST_TRY(check_limit(reader, key.size));
  h5fast_entry *entry = new_entry(key, key.size);
  if (!entry) return h5fast_reader_fail_memory(reader);
  h5fast_status status = h5fast_reader_copy(reader, structure, key.address, key.size, entry->own);
  if (status == H5FAST_OK) return h5fast_reader_keep(reader, structure, entry, bytes);
  free(entry);
  return status;
}

/* How much to read for the missing page at `address`: it, and maybe some that follow. */
static uint64_t choose_read_size(h5fast_parser *reader, uint64_t address) {
  h5fast_format_file *format = reader->file->format;
  uint64_t skipped = address - atomic_load_explicit(&format->pages_end, memory_order_relaxed);
  unsigned reads = atomic_load_explicit(&format->forward_reads, memory_order_relaxed);
  reads = skipped <= MOST_SKIPPED_BYTES ? H5FAST_MIN(reads + 1, MOST_DOUBLINGS + 2) : 0;
  uint64_t most = H5FAST_MIN((uint64_t)PAGE << (H5FAST_MAX(reads, 2) - 2), reader->size - address);
  uint64_t size = PAGE;
  while (size < most && !copy_from_pages(reader, address + size, 1, NULL)) size += PAGE;
  size = H5FAST_MIN(size, most);
  atomic_store_explicit(&format->forward_reads, reads, memory_order_relaxed);
  atomic_store_explicit(&format->pages_end, address + size, memory_order_relaxed);
  return size;
}

__attribute__((noinline)) static h5fast_status read_page(h5fast_parser *reader,
                                                         const char *structure,
                                                         h5fast_entry_key key,
                                                         const uint8_t **bytes) {
  /* Batched reads have their own way of looking ahead. */
  uint64_t size =
      reader->file->format->batch_reads ? key.size : choose_read_size(reader, key.address);
  H5FAST_TRY(read_entry(reader, structure, (h5fast_entry_key){key.address, size, NULL, 0}, bytes));
  for (uint64_t at = 0; size > PAGE && at < size; at += PAGE) {
    h5fast_entry *page = new_entry(page_key(reader, key.address + at), 0);
    if (!page) return h5fast_reader_fail_memory(reader);
    page->bytes = *bytes + at;
    const uint8_t *kept;
    H5FAST_TRY(h5fast_reader_keep(reader, structure, page, &kept));
  }
  return H5FAST_OK;
}

__attribute__((noinline)) static h5fast_status turn_to_page(h5fast_parser *reader,
                                                            const char *structure,
                                                            uint64_t address) {
  h5fast_entry_key key = page_key(reader, address);
  const uint8_t *page = h5fast_reader_kept(reader, key);
  if (!page) H5FAST_TRY(read_page(reader, structure, key, &page));
  reader->page = page;
  reader->page_address = key.address;
  return H5FAST_OK;
}

/* Bytes that cross into other pages need no copy if those were read together. */
__attribute__((noinline)) static h5fast_status get_span(h5fast_parser *reader,
                                                        const char *structure, h5fast_entry_key key,
                                                        const uint8_t **bytes) {
  h5fast_generation *generation = reader->pin.generation;
  if ((*bytes = h5fast_reader_kept(reader, key))) return H5FAST_OK;
  const h5fast_entry *first = h5fast_generation_find(generation, page_key(reader, key.address));
  for (const h5fast_entry *page = first, *next; page; page = next) {
    if (page->key.address + page->key.size >= key.address + key.size) {
      *bytes = first->bytes + key.address % PAGE;
      return H5FAST_OK;
    }
    next = h5fast_generation_find(generation, page_key(reader, page->key.address + PAGE));
    if (next && next->bytes != page->bytes + PAGE) break;
  }
  return read_entry(reader, structure, key, bytes);
}

__attribute__((always_inline)) static inline h5fast_status get_bytes(h5fast_parser *reader,
                                                                     const char *structure,
                                                                     uint64_t address,
                                                                     uint64_t size,
                                                                     const uint8_t **bytes) {
  H5FAST_TRY(check_range(reader, structure, address, size));
  if (reader->memory || size == 0) {
    *bytes = size ? reader->memory + address : (const uint8_t *)"";
    return H5FAST_OK;
  }
  if (address % PAGE + size > PAGE) {
    return get_span(reader, structure, (h5fast_entry_key){address, size, NULL, 0}, bytes);
  }
  if (!reader->page || address - reader->page_address >= PAGE)
    H5FAST_TRY(turn_to_page(reader, structure, address));
  *bytes = reader->page + address % PAGE;
  return H5FAST_OK;
}

static h5fast_status get_checked(h5fast_parser *reader, const h5fast_structure *structure,
                                 const void *context, h5fast_entry_key key, const uint8_t **bytes) {
  H5FAST_TRY(get_bytes(reader, structure->name, key.address, key.size, bytes));
  if (structure->signature && (key.size < 4 || memcmp(*bytes, structure->signature, 4) != 0)) {
    return h5fast_damaged(reader, structure->name, key.address, "its signature is missing");
  }
  if (!structure->verify) return H5FAST_OK;
  const char *problem = structure->verify(*bytes, key.size, context);
  if (problem) return h5fast_damaged(reader, structure->name, key.address, problem);
  h5fast_entry *verdict = new_entry(key, 0);
  if (!verdict) return h5fast_reader_fail_memory(reader);
  verdict->bytes = *bytes;
  return h5fast_reader_keep(reader, structure->name, verdict, bytes);
}

h5fast_status h5fast_reader_load_with(h5fast_parser *reader, const h5fast_structure *structure,
                                      const void *context, uint64_t owner, uint64_t address,
                                      uint64_t size, h5fast_cursor *cursor) {
  h5fast_entry_key key = {address, size, structure, owner};
  const uint8_t *bytes = structure->verify ? h5fast_reader_kept(reader, key) : NULL;
  if (!bytes) H5FAST_TRY(get_checked(reader, structure, context, key, &bytes));
  *cursor = h5fast_cursor_on(bytes, size);
  if (structure->signature) h5fast_take_bytes(cursor, 4);
  return H5FAST_OK;
}

h5fast_status h5fast_reader_peek(h5fast_parser *reader, const char *structure, uint64_t address,
                                 uint64_t most, h5fast_cursor *cursor) {
  const uint8_t *bytes;
  if (address < reader->size) most = H5FAST_MIN(most, reader->size - address);
  H5FAST_TRY(get_bytes(reader, structure, address, most, &bytes));
  *cursor = h5fast_cursor_on(bytes, most);
  return H5FAST_OK;
}

h5fast_status h5fast_reader_string(h5fast_parser *reader, const char *structure, uint64_t address,
                                   uint64_t most, const char **string) {
  H5FAST_TRY(check_range(reader, structure, address, most));
  /* Nearly every string ends within its page. */
  for (uint64_t size = PAGE - address % PAGE;; size = 2 * size + 64) {
    const uint8_t *text;
    H5FAST_TRY(get_bytes(reader, structure, address, H5FAST_MIN(size, most), &text));
    *string = (const char *)text;
    if (memchr(text, 0, H5FAST_MIN(size, most))) return H5FAST_OK;
    if (size >= most) return h5fast_damaged(reader, structure, address, "it has no end");
  }
}

/* ---- Prefetching ---- */

/* One round trip. */
static h5fast_status read_pages(h5fast_parser *reader, const h5fast_address_set *pages) {
  h5fast_read *reads = malloc(pages->count * sizeof *reads);
  if (!reads) return h5fast_reader_fail_memory(reader);
  size_t count = 0;
  for (size_t slot = 0; slot < pages->capacity; slot++) {
    if (!pages->slots[slot].value) continue;
    h5fast_entry_key key = page_key(reader, pages->slots[slot].address);
    h5fast_entry *page = new_entry(key, key.size);
    if (!page) break;
    reads[count++] =
        (h5fast_read){h5fast_reader_offset(reader, key.address), (int64_t)key.size, page->own};
  }
  reader->unverified = true;
  h5fast_status status = count == pages->count
                             ? h5fast_source_read_many(reader->file->source, reads, (int)count,
                                                       reader->object, reader->error)
                             : h5fast_reader_fail_memory(reader);
  for (size_t i = 0; i < count; i++) {
    h5fast_entry *page = (void *)((char *)reads[i].to - offsetof(h5fast_entry, own));
    const uint8_t *kept;
    if (status == H5FAST_OK) {
      status = h5fast_reader_keep(reader, "metadata", page, &kept);
    } else {
      free(page);
    }
  }
  free(reads);
  return status;
}

/* The pages at which the steps stop. */
static h5fast_address_set rehearse(h5fast_parser *reader, h5fast_step step, void *context,
                                   size_t count, int64_t budget) {
  h5fast_address_set missing = {0};
  h5fast_parser rehearsal = *reader;
  rehearsal.error = NULL;
  rehearsal.missing = &missing;
  rehearsal.most_missing = (size_t)(budget - 1) / PAGE + 1;
  for (size_t number = 0; number < count; number++) step(&rehearsal, context, number);
  reader->cached = rehearsal.cached;
  return missing;
}

h5fast_status h5fast_reader_prefetch_level(h5fast_parser *reader, h5fast_step step, void *context,
                                           size_t count, h5fast_hints *hints) {
  if (!reader->file->format->batch_reads || reader->memory) return H5FAST_OK;
  h5fast_address_set missing = rehearse(reader, step, context, count, H5FAST_PREFETCH_BYTES);
  for (size_t slot = 0; hints && slot < missing.capacity; slot++) {
    if (!missing.slots[slot].value) continue;
    h5fast_entry_key key = page_key(reader, missing.slots[slot].address);
    h5fast_hints_add(hints, reader->file->source, h5fast_reader_offset(reader, key.address),
                     (int64_t)key.size);
  }
  h5fast_status status = hints || !missing.count ? H5FAST_OK : read_pages(reader, &missing);
  h5fast_address_set_free(&missing);
  return status;
}

h5fast_status h5fast_reader_prefetch_within(h5fast_parser *reader, h5fast_step step, void *context,
                                            size_t count, int64_t *budget) {
  for (int round = 0; round < MOST_PREFETCH_ROUNDS && *budget > 0; round++) {
    h5fast_address_set missing = rehearse(reader, step, context, count, *budget);
    if (missing.count == 0) break;
    *budget -= (int64_t)missing.count * PAGE;
    h5fast_status status = read_pages(reader, &missing);
    h5fast_address_set_free(&missing);
    H5FAST_TRY(status);
  }
  return H5FAST_OK;
}

h5fast_status h5fast_reader_prefetch(h5fast_parser *reader, h5fast_step step, void *context,
                                     size_t count) {
  if (!reader->file->format->batch_reads || reader->memory) return H5FAST_OK;
  if (!reader->missing)
    return h5fast_reader_prefetch_within(reader, step, context, count,
                                         &(int64_t){H5FAST_PREFETCH_BYTES});
  /* Inside a step, it only adds to what the outer call will read. */
  bool is_put_off = false;
  for (size_t number = 0; number < count; number++)
    is_put_off |= step(reader, context, number) == H5FAST_PUT_OFF;
  return is_put_off ? H5FAST_PUT_OFF : H5FAST_OK;
}
