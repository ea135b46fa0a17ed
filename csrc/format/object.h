/* What the parser remembers of an object, and the parts that fill it in and answer from it. Each
 * function that is named after an operation in model/metadata.h has that contract. */
#ifndef H5FAST_FORMAT_OBJECT_H
#define H5FAST_FORMAT_OBJECT_H

#include "format/btree.h"
#include "format/header.h"
#include "format/heaps.h"

/* An object's links, or its attributes: named messages, in its header or in a fractal heap. */
typedef struct {
  h5fast_message_type type;
  bool is_dense, tracks_order;
  uint64_t header, heap, tree;
  int64_t count_in_header;
} h5fast_named_messages;

/* A header with this many of them is not walked again for each lookup. */
enum { H5FAST_MANY_MESSAGES = 64 };

typedef struct {
  uint64_t tree, heap;
} h5fast_symbol_table;

/* Numbered as in the layout message. */
typedef enum {
  H5FAST_INDEX_BTREE1,
  H5FAST_INDEX_SINGLE,
  H5FAST_INDEX_IMPLICIT,
  H5FAST_INDEX_FIXED_ARRAY,
  H5FAST_INDEX_EXTENSIBLE_ARRAY,
  H5FAST_INDEX_BTREE2
} h5fast_index_kind;

typedef struct {
  h5fast_index_kind kind;
  uint64_t address;      /* H5FAST_UNDEFINED if no chunk has been written */
  int64_t *slot_strides; /* where chunks are numbered: the step from one to the next on each axis */
  uint64_t single_size;
  uint32_t single_mask;
} h5fast_chunk_index;

typedef struct h5fast_format_object {
  h5fast_named_messages attributes;

  /* Groups. */
  bool is_old_group; /* which has a symbol table instead of link messages */
  h5fast_named_messages links;
  h5fast_symbol_table symbols;

  /* Datasets. */
  h5fast_chunk_index index;
  h5fast_global_id mappings;
  const uint8_t *chosen_fill; /* as stored, even if it is never written; or NULL */
} h5fast_format_object;

/* ---- format.c ---- */

h5fast_status h5fast_list_group(h5fast_parser *reader, const h5fast_format_object *group,
                                h5fast_listing *links);

/* ---- object.c ---- */

h5fast_status h5fast_parse_object(h5fast_parser *reader, h5fast_object *object);
/* Just where a group keeps its links. H5FAST_E_NOT_FOUND, with no message, for any other object. */
h5fast_status h5fast_parse_if_group(h5fast_parser *reader, uint64_t address,
                                    h5fast_format_object *group);
/* Decodes a datatype message, shared or not, into `arena`. */
h5fast_status h5fast_parse_type(h5fast_parser *reader, h5fast_message *message, h5fast_arena *arena,
                                h5fast_type *type);

/* ---- A file for each message of a dataset. They rest on each other in this order. ---- */

/* `max_shape` may be NULL. */
h5fast_status h5fast_parse_dataspace(h5fast_parser *reader, h5fast_message *message,
                                     h5fast_arena *arena, int *rank, int64_t **shape,
                                     int64_t **max_shape);
h5fast_status h5fast_parse_layout(h5fast_parser *reader, h5fast_message *message,
                                  h5fast_object *dataset);
h5fast_status h5fast_parse_pipeline(h5fast_parser *reader, h5fast_message *message,
                                    h5fast_object *dataset);
h5fast_status h5fast_parse_raw_files(h5fast_parser *reader, h5fast_message *message,
                                     h5fast_object *dataset);
/* `message` is of either kind, or NULL if there is none. */
h5fast_status h5fast_parse_fill(h5fast_parser *reader, h5fast_message *message,
                                h5fast_object *dataset);

/* ---- named_messages.c ---- */

/* Notes what a link info or attribute info message says. */
h5fast_status h5fast_parse_storage_info(h5fast_parser *reader, h5fast_message *message,
                                        h5fast_named_messages *messages);
/* The messages that these two give are not shared. */
h5fast_status h5fast_named_find(h5fast_parser *reader, const h5fast_named_messages *messages,
                                const char *name, h5fast_message *message);
h5fast_status h5fast_named_walk(h5fast_parser *reader, const h5fast_named_messages *messages,
                                h5fast_message_visitor visit, void *context);
h5fast_status h5fast_named_count(h5fast_parser *reader, const h5fast_named_messages *messages,
                                 int64_t *count);

/* ---- link.c and attribute.c ---- */

typedef struct {
  const char *text; /* not terminated */
  size_t length;
} h5fast_name;

h5fast_status h5fast_link_name(h5fast_parser *reader, h5fast_message message, h5fast_name *name);
h5fast_status h5fast_parse_link(h5fast_parser *reader, h5fast_message *message, h5fast_arena *arena,
                                h5fast_link *link);
h5fast_status h5fast_attribute_name(h5fast_parser *reader, h5fast_message message,
                                    h5fast_name *name);
h5fast_status h5fast_parse_attribute(h5fast_parser *reader, h5fast_message *message,
                                     h5fast_arena *arena, h5fast_attribute *attribute);

/* ---- symbol_table.c ---- */

h5fast_status h5fast_symbol_table_find(h5fast_parser *reader, h5fast_symbol_table table,
                                       const char *name, h5fast_arena *arena, h5fast_link *link);
/* Counts the links, and lists them too unless `links` is NULL. H5FAST_FOUND if it stopped at the
 * listing's `most`. */
h5fast_status h5fast_symbol_table_list(h5fast_parser *reader, h5fast_symbol_table table,
                                       h5fast_listing *links, int64_t *count);

/* ---- chunk_index.c ---- */

h5fast_status h5fast_index_locate_chunks(h5fast_parser *reader, const h5fast_object *dataset,
                                         const int64_t *origins, size_t count,
                                         h5fast_chunk *chunks);
h5fast_status h5fast_index_measure_chunks(h5fast_parser *reader, const h5fast_object *dataset,
                                          int64_t *bytes);

/* ---- selection.c and mappings.c ---- */

/* `whole` gives the rank and shape of what it selects from, or is NULL if those are unknown. */
h5fast_status h5fast_parse_selection(h5fast_parser *reader, uint64_t address, h5fast_cursor *bytes,
                                     const h5fast_selection *whole, h5fast_arena *arena,
                                     h5fast_selection *selection);
h5fast_status h5fast_parse_region(h5fast_parser *reader, const uint8_t *reference,
                                  h5fast_arena *arena, uint64_t *address, h5fast_selection *region);
h5fast_status h5fast_parse_mappings(h5fast_parser *reader, const h5fast_object *dataset,
                                    h5fast_arena *arena, h5fast_mapping **mappings, size_t *count);

#endif
