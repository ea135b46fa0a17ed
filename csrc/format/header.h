/* Object headers, and the messages in them. */
#ifndef H5FAST_HEADER_H
#define H5FAST_HEADER_H

#include "format/reader.h"

typedef enum {
  H5FAST_MESSAGE_DATASPACE = 0x01,
  H5FAST_MESSAGE_LINK_INFO = 0x02,
  H5FAST_MESSAGE_DATATYPE = 0x03,
  H5FAST_MESSAGE_OLD_FILL = 0x04,
  H5FAST_MESSAGE_FILL = 0x05,
  H5FAST_MESSAGE_LINK = 0x06,
  H5FAST_MESSAGE_RAW_FILES = 0x07,
  H5FAST_MESSAGE_LAYOUT = 0x08,
  H5FAST_MESSAGE_PIPELINE = 0x0b,
  H5FAST_MESSAGE_ATTRIBUTE = 0x0c,
  H5FAST_MESSAGE_SHARED_TABLE = 0x0f,
  H5FAST_MESSAGE_CONTINUATION = 0x10,
  H5FAST_MESSAGE_SYMBOL_TABLE = 0x11,
  H5FAST_MESSAGE_DRIVER = 0x14,
  H5FAST_MESSAGE_ATTRIBUTE_INFO = 0x15,
  H5FAST_MESSAGE_CACHE_IMAGE = 0x18,
  H5FAST_MESSAGE_TYPES
} h5fast_message_type;

typedef struct {
  h5fast_message_type type;
  bool is_shared; /* `body` only says where the message is */
  bool has_order;
  uint32_t order;   /* of an attribute's creation, where that is tracked */
  uint64_t address; /* of the body */
  h5fast_cursor body;
} h5fast_message;

/* What a search gives, from the status of its walk. */
static inline h5fast_status h5fast_search_result(h5fast_status walked) {
  return walked == H5FAST_FOUND ? H5FAST_OK : walked == H5FAST_OK ? H5FAST_E_NOT_FOUND : walked;
}

typedef h5fast_status (*h5fast_message_visitor)(h5fast_parser *reader, h5fast_message *message,
                                                void *context);

/* Visits each message whose type is below H5FAST_MESSAGE_TYPES. */
h5fast_status h5fast_header_walk(h5fast_parser *reader, uint64_t address,
                                 h5fast_message_visitor visit, void *context);
/* The first message of a type that the header must have. It may be shared. */
h5fast_status h5fast_header_find(h5fast_parser *reader, uint64_t address, h5fast_message_type type,
                                 h5fast_message *message);

/* Reports `problem`, or that the message is cut short if its cursor has failed. */
h5fast_status h5fast_message_damaged(const h5fast_parser *reader, const h5fast_message *message,
                                     const char *problem);

/* For after the last field. */
static inline h5fast_status h5fast_message_end(const h5fast_parser *reader,
                                               const h5fast_message *message) {
  return message->body.failed ? h5fast_message_damaged(reader, message, NULL) : H5FAST_OK;
}

/* Takes the byte that most messages begin with. */
static inline h5fast_status h5fast_message_version(const h5fast_parser *reader,
                                                   h5fast_message *message, unsigned oldest,
                                                   unsigned newest, unsigned *version) {
  *version = (unsigned)h5fast_take(&message->body, 1);
  if (!message->body.failed && *version >= oldest && *version <= newest) return H5FAST_OK;
  return h5fast_message_damaged(reader, message, "its version is unknown");
}

/* ---- shared_message.c ---- */

/* If the message is shared, replaces it with the one that it points to. */
h5fast_status h5fast_message_resolve(h5fast_parser *reader, h5fast_message *message);
/* Sets the body of a message of known type, from its ID in a shared-message heap. */
h5fast_status h5fast_shared_heap_get(h5fast_parser *reader, h5fast_cursor id,
                                     h5fast_message *message);

#endif
