/* Reading in few round trips the metadata that will be asked for a piece at a time. */
#include <stdlib.h>

#include "format/format.h"
#include "format/object.h"

/* ---- The tree ---- */

typedef struct {
  uint64_t address;
  bool is_done, is_listed;
} member;

typedef struct {
  member *members; /* level after level */
  size_t count, capacity, first;
  bool lists; /* the groups of the level that begins at `first` */
  h5fast_address_set seen;
} tree;

/* Does nothing for want of memory, which only costs time. */
static void add_member(tree *all, uint64_t address) {
  if (h5fast_address_set_find(&all->seen, address)) return;
  if (all->count == all->capacity) {
    member *grown = realloc(all->members, (2 * all->capacity + 16) * sizeof *grown);
    if (!grown) return;
    all->members = grown;
    all->capacity = 2 * all->capacity + 16;
  }
  if (h5fast_address_set_put(&all->seen, address, all))
    all->members[all->count++] = (member){.address = address};
}

static h5fast_status visit(h5fast_parser *reader, void *context, size_t number) {
  tree *all = context;
  number += all->first;
  if (all->members[number].is_done) return H5FAST_OK;
  h5fast_object object = {.file = (h5fast_file *)reader->file,
                          .address = all->members[number].address,
                          .name = "/",
                          .rank = -1};
  h5fast_listing listing = {0};
  h5fast_status status = h5fast_parse_object(reader, &object);
  bool lists = !status && all->lists && object.kind == H5FAST_GROUP;
  if (lists) status = h5fast_list_group(reader, object.format, &listing);
  all->members[number].is_done = status != H5FAST_PUT_OFF;
  all->members[number].is_listed = lists && !status;
  for (size_t i = 0; !status && i < listing.count; i++) {
    if (listing.links[i].kind == H5FAST_LINK_HARD) add_member(all, listing.links[i].address);
  }
  h5fast_listing_free(&listing);
  h5fast_arena_free(&object.arena);
  return status;
}

static h5fast_status fetch_tree(h5fast_parser *reader, tree *all, int levels, int64_t budget,
                                h5fast_address_set *done) {
  for (size_t above = 0, end; (end = all->count) > all->first && budget > 0; levels--) {
    all->lists = levels != 0;
    H5FAST_TRY(h5fast_reader_prefetch_within(reader, visit, all, end - all->first, &budget));
    /* The groups above a level that was cut short get another turn when a walk comes to them. */
    for (; above < all->first; above++) {
      if (all->members[above].is_listed && (budget > 0 || above == 0))
        h5fast_address_set_put(done, all->members[above].address, done);
    }
    all->first = end;
  }
  return H5FAST_OK;
}

h5fast_status h5fast_format_prefetch_tree(const h5fast_file *file, uint64_t address, int levels,
                                          int64_t budget, h5fast_address_set *done,
                                          h5fast_error *error) {
  tree all = {0};
  add_member(&all, address);
  h5fast_parser reader;
  h5fast_status status = H5FAST_WITH_READER(&reader, file, NULL, error,
                                            fetch_tree(&reader, &all, levels, budget, done));
  h5fast_address_set_free(&all.seen);
  free(all.members);
  return status;
}

/* ---- Chunk indexes ---- */

static h5fast_status locate(h5fast_parser *reader, void *context, size_t number) {
  const h5fast_chunk_list *chunks = context;
  const int64_t *origin;
  const h5fast_object *dataset = chunks->get(chunks->context, number, &origin);
  return h5fast_index_locate_chunks(reader, dataset, origin, 1, &(h5fast_chunk){0});
}

h5fast_status h5fast_format_prefetch_chunks(const h5fast_file *file, h5fast_chunk_list chunks,
                                            h5fast_hints *hints, h5fast_error *error) {
  h5fast_parser reader;
  return H5FAST_WITH_READER(
      &reader, file, NULL, error,
      h5fast_reader_prefetch_level(&reader, locate, &chunks, chunks.count, hints));
}
