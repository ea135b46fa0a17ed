/* Links and attributes are stored alike. A few are messages in the object's header. More than that
 * are "dense": the messages move to a fractal heap, with a B-tree that is sorted by the hash of the
 * name, and then by the name. An info message in the header says which.
 *
 *   info message                              a link's record     an attribute's record
 *   1      version 0                          4  hash             8  heap ID
 *   1      flags                              7  heap ID          1  the message's flags
 *   8 | 2  last creation order, if tracked                        4  creation order
 *   O      the heap, if they are dense                            4  hash
 *   O      the B-tree of names */
#include <stdlib.h>

#include "format/object.h"

enum { TRACKS_ORDER = 1, MESSAGE_IS_SHARED = 2 };
enum { LINK_RECORD = 11, ATTRIBUTE_RECORD = 17, LINK_ID = 7, ATTRIBUTE_ID = 8, HASH = 4 };
enum { FEWEST_WORTH_SORTING = 64 };
/* A larger table would crowd the header itself out of the cache. */
enum { MOST_IN_TABLE = H5FAST_METADATA_BUDGET / 4 / sizeof(h5fast_message) };

static bool are_links(const h5fast_named_messages *messages) {
  return messages->type == H5FAST_MESSAGE_LINK;
}

h5fast_status h5fast_parse_storage_info(h5fast_parser *reader, h5fast_message *message,
                                        h5fast_named_messages *messages) {
  h5fast_cursor *body = &message->body;
  unsigned version;
  H5FAST_TRY(h5fast_message_version(reader, message, 0, 0, &version));
  messages->tracks_order = h5fast_take(body, 1) & TRACKS_ORDER;
  if (messages->tracks_order) h5fast_take_bytes(body, are_links(messages) ? 8 : 2);
  messages->heap = h5fast_take_address(reader, body);
  messages->tree = h5fast_take_address(reader, body);
  messages->is_dense = messages->heap != H5FAST_UNDEFINED;
  return h5fast_message_end(reader, message);
}

/* ---- In the header ---- */

typedef struct {
  h5fast_message_type type;
  h5fast_message_visitor visit;
  void *context;
} filter;

static h5fast_status visit_if_wanted(h5fast_parser *reader, h5fast_message *message,
                                     void *context) {
  const filter *wanted = context;
  if (message->type != wanted->type) return H5FAST_OK;
  if (message->is_shared) {
    H5FAST_TRY(h5fast_message_resolve(reader, message));
    H5FAST_TRY(h5fast_reader_spend(reader, "shared message", message->address,
                                   h5fast_cursor_left(&message->body)));
  }
  return wanted->visit(reader, message, wanted->context);
}

/* ---- Dense ---- */

typedef struct {
  const h5fast_named_messages *messages;
  h5fast_fractal_heap heap;
  h5fast_btree2 tree;
  uint8_t *records; /* in a walk: a copy of them all */
  size_t record_count;
} dense;

static size_t record_size(const h5fast_named_messages *messages) {
  return are_links(messages) ? LINK_RECORD : ATTRIBUTE_RECORD;
}

static h5fast_status open_tree(h5fast_parser *reader, const h5fast_named_messages *messages,
                               h5fast_btree2 *tree) {
  return h5fast_btree2_open(
      reader, messages->tree,
      are_links(messages) ? H5FAST_BTREE2_LINK_NAMES : H5FAST_BTREE2_ATTRIBUTE_NAMES,
      record_size(messages), tree);
}

static h5fast_status open_dense(h5fast_parser *reader, const h5fast_named_messages *messages,
                                dense *store) {
  store->messages = messages;
  H5FAST_TRY(h5fast_fractal_heap_open(reader, messages->heap, &store->heap));
  return open_tree(reader, messages, &store->tree);
}

static h5fast_status get_message(h5fast_parser *reader, const dense *store, h5fast_cursor record,
                                 h5fast_message *message) {
  *message = (h5fast_message){.type = store->messages->type, .address = store->heap.address};
  h5fast_cursor id;
  if (are_links(store->messages)) {
    h5fast_take_bytes(&record, HASH);
    id = h5fast_take_part(&record, LINK_ID);
  } else {
    id = h5fast_take_part(&record, ATTRIBUTE_ID);
    bool is_shared = h5fast_take(&record, 1) & MESSAGE_IS_SHARED;
    message->has_order = store->messages->tracks_order;
    message->order = (uint32_t)h5fast_take(&record, 4);
    if (is_shared) return h5fast_shared_heap_get(reader, id, message);
  }
  return h5fast_fractal_heap_get(reader, &store->heap, id, &message->address, &message->body);
}

static h5fast_status copy_record(h5fast_parser *reader, h5fast_cursor record, void *context) {
  (void)reader;
  dense *store = context;
  size_t size = record_size(store->messages);
  memcpy(store->records + store->record_count++ * size, record.at, size);
  return H5FAST_OK;
}

static h5fast_cursor copied_record(const dense *store, size_t number) {
  size_t size = record_size(store->messages);
  return h5fast_cursor_on(store->records + number * size, size);
}

static h5fast_status touch_message(h5fast_parser *reader, void *store, size_t number) {
  h5fast_message message;
  return get_message(reader, store, copied_record(store, number), &message);
}

/* Puts links' records in the order of their places in the heap, by a radix sort. The heap is then
 * read straight through, and since that is mostly the order of creation, the listing is often
 * sorted already. False for want of memory. */
__attribute__((noinline)) static bool sort_by_place(dense *store, h5fast_arena *scratch) {
  const size_t count = store->record_count;
  uint8_t *from = store->records, *to = h5fast_arena_take(scratch, (int64_t)count, LINK_RECORD);
  if (!to) return false;
  /* An ID has a byte of flags, and then the offset. */
  for (size_t at = HASH + 1; at <= HASH + store->heap.offset_size && at < LINK_RECORD; at++) {
    size_t starts[256] = {0};
    for (size_t i = 0; i < count; i++) starts[from[i * LINK_RECORD + at]]++;
    for (size_t digit = 0, sum = 0; digit < 256; digit++) {
      sum += starts[digit];
      starts[digit] = sum - starts[digit];
    }
    for (const uint8_t *record = from; record < from + count * LINK_RECORD; record += LINK_RECORD) {
      memcpy(to + starts[record[at]]++ * LINK_RECORD, record, LINK_RECORD);
    }
    store->records = to;
    to = from;
    from = store->records;
  }
  return true;
}

/* The records are gathered first, so that the heap's blocks can be prefetched together. */
static h5fast_status walk_dense(h5fast_parser *reader, const h5fast_named_messages *messages,
                                h5fast_arena *scratch, h5fast_message_visitor visit,
                                void *context) {
  dense store = {0};
  H5FAST_TRY(open_dense(reader, messages, &store));
  store.records = h5fast_arena_take(scratch, (int64_t)store.tree.count, record_size(messages));
  if (!store.records) return h5fast_reader_fail_arena(reader, scratch);
  H5FAST_TRY(h5fast_btree2_walk(reader, &store.tree, copy_record, &store));
  bool is_worth_sorting = are_links(messages) && store.record_count >= FEWEST_WORTH_SORTING;
  if (is_worth_sorting && !sort_by_place(&store, scratch)) {
    return h5fast_reader_fail_arena(reader, scratch);
  }
  H5FAST_TRY(h5fast_reader_prefetch(reader, touch_message, &store, store.record_count));
  for (size_t i = 0; i < store.record_count; i++) {
    h5fast_message message;
    H5FAST_TRY(get_message(reader, &store, copied_record(&store, i), &message));
    H5FAST_TRY(h5fast_reader_spend(reader, "heap object", message.address,
                                   h5fast_cursor_left(&message.body)));
    H5FAST_TRY(visit(reader, &message, context));
  }
  return H5FAST_OK;
}

/* ---- Either ---- */

h5fast_status h5fast_named_walk(h5fast_parser *reader, const h5fast_named_messages *messages,
                                h5fast_message_visitor visit, void *context) {
  if (!messages->is_dense) {
    if (messages->count_in_header == 0) return H5FAST_OK;
    return h5fast_header_walk(reader, messages->header, visit_if_wanted,
                              &(filter){messages->type, visit, context});
  }
  h5fast_arena scratch = {.limit = reader->file->options.max_bytes};
  h5fast_status status = walk_dense(reader, messages, &scratch, visit, context);
  h5fast_arena_free(&scratch);
  return status;
}

h5fast_status h5fast_named_count(h5fast_parser *reader, const h5fast_named_messages *messages,
                                 int64_t *count) {
  h5fast_btree2 tree;
  if (messages->is_dense) H5FAST_TRY(open_tree(reader, messages, &tree));
  *count = messages->is_dense ? (int64_t)tree.count : messages->count_in_header;
  return H5FAST_OK;
}

typedef struct {
  h5fast_name name;
  uint32_t hash;
  const dense *store;
  h5fast_message *found; /* the last message whose name was compared */
} search;

static h5fast_status name_of(h5fast_parser *reader, const h5fast_message *message,
                             h5fast_name *name) {
  return message->type == H5FAST_MESSAGE_LINK ? h5fast_link_name(reader, *message, name)
                                              : h5fast_attribute_name(reader, *message, name);
}

static h5fast_status compare_name(h5fast_parser *reader, const search *wanted, int *order) {
  h5fast_name name;
  H5FAST_TRY(name_of(reader, wanted->found, &name));
  *order = memcmp(wanted->name.text, name.text, H5FAST_MIN(wanted->name.length, name.length));
  if (*order == 0) *order = h5fast_compare(wanted->name.length, name.length);
  return H5FAST_OK;
}

static h5fast_status compare_record(h5fast_parser *reader, h5fast_cursor record, void *key,
                                    int *order) {
  const search *wanted = key;
  h5fast_cursor hash = record;
  if (!are_links(wanted->store->messages)) h5fast_take_bytes(&hash, ATTRIBUTE_RECORD - HASH);
  *order = h5fast_compare(wanted->hash, h5fast_take(&hash, HASH));
  if (*order != 0) return H5FAST_OK;
  H5FAST_TRY(get_message(reader, wanted->store, record, wanted->found));
  return compare_name(reader, wanted, order);
}

static h5fast_status stop_at_name(h5fast_parser *reader, h5fast_message *message, void *context) {
  const search *wanted = context;
  int order;
  *wanted->found = *message;
  H5FAST_TRY(compare_name(reader, wanted, &order));
  return order == 0 ? H5FAST_FOUND : H5FAST_OK;
}

/* The oldest format keeps any number of messages in the header, so they get a hash table of ours.
 * A free slot has the type 0. */
typedef struct {
  size_t size;
  h5fast_message slots[];
} name_table;

static h5fast_status add_to_table(h5fast_parser *reader, h5fast_message *message, void *context) {
  name_table *table = context;
  h5fast_name name;
  H5FAST_TRY(name_of(reader, message, &name));
  size_t at = h5fast_lookup3(name.text, name.length);
  for (size_t end = at + table->size; at < end; at++) {
    if (table->slots[at % table->size].type) continue;
    table->slots[at % table->size] = *message;
    break;
  }
  return H5FAST_OK;
}

static h5fast_status make_table(h5fast_parser *reader, const h5fast_named_messages *messages,
                                h5fast_entry_key key, const uint8_t **made) {
  size_t bytes = sizeof(name_table) + key.size * sizeof(h5fast_message);
  h5fast_entry *entry = calloc(1, sizeof *entry + bytes);
  if (!entry) return h5fast_reader_fail_memory(reader);
  *entry = (h5fast_entry){key, entry->own, bytes};
  ((name_table *)entry->own)->size = key.size;
  h5fast_status status = h5fast_named_walk(reader, messages, add_to_table, entry->own);
  if (status == H5FAST_OK) return h5fast_reader_keep(reader, "object header", entry, made);
  free(entry);
  return status;
}

static h5fast_status search_table(h5fast_parser *reader, const h5fast_named_messages *messages,
                                  search *wanted) {
  static const char kind;
  uint64_t size = (uint64_t)messages->count_in_header * 3 / 2;
  h5fast_entry_key key = {messages->header, size, &kind, messages->type};
  const uint8_t *bytes = h5fast_reader_kept(reader, key);
  if (!bytes) H5FAST_TRY(make_table(reader, messages, key, &bytes));
  const h5fast_message *slots = ((const name_table *)bytes)->slots;
  for (size_t at = wanted->hash; at < wanted->hash + size && slots[at % size].type; at++) {
    h5fast_message message = slots[at % size];
    H5FAST_TRY(stop_at_name(reader, &message, wanted));
  }
  return H5FAST_OK;
}

h5fast_status h5fast_named_find(h5fast_parser *reader, const h5fast_named_messages *messages,
                                const char *name, h5fast_message *message) {
  search wanted = {.name = {name, strlen(name)}, .found = message};
  wanted.hash = h5fast_lookup3(name, wanted.name.length);
  if (!messages->is_dense) {
    int64_t count = messages->count_in_header;
    return h5fast_search_result(count < H5FAST_MANY_MESSAGES || count > MOST_IN_TABLE
                                    ? h5fast_named_walk(reader, messages, stop_at_name, &wanted)
                                    : search_table(reader, messages, &wanted));
  }
  dense store;
  H5FAST_TRY(open_dense(reader, messages, &store));
  wanted.store = &store;
  h5fast_cursor record;
  return h5fast_btree2_find(reader, &store.tree, compare_record, &wanted, &record);
}
