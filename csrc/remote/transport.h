/* Objects that are fetched by ranges, and what fetches them: a C reader, or Python.
 *
 * Every operation is called on the thread that called h5fast, with no lock held. */
#ifndef H5FAST_TRANSPORT_H
#define H5FAST_TRANSPORT_H

#include <stdatomic.h>

#include "base/address_set.h"

typedef struct h5fast_transport h5fast_transport;

/* One version of one object. */
typedef struct h5fast_remote {
  const h5fast_transport *transport;
  void *context;
  const char *name; /* for messages */
  int64_t size;
  /* As in h5fast_reader. */
  int concurrency;
  int64_t merge_bytes, request_bytes;

  /* The rest is set by transport.c. */
  uint64_t serial;                    /* tells it from every other */
  h5fast_address_set blocks;          /* those that are cached, by number: see blocks.h */
  struct h5fast_remote *root;         /* the one that the caller opened, which owns the others */
  char *path;                         /* below the root's prefix; NULL for the root */
  struct h5fast_remote *_Atomic next; /* in the root's list of neighbours */
  atomic_int fetches, slow_lookups;   /* into the cache; and lookups that waited for one */
  atomic_int references;              /* of a root */
  bool has_prefix, is_missing; /* whether it can have neighbours, and whether it is a missing one */
  /* Of a root, whose opener may set it: the opener overlaps its own reads and keeps what it needs,
   * so only metadata is worth caching. */
  bool is_streamed;
} h5fast_remote;

typedef struct {
  h5fast_remote *remote;
  int64_t offset, size;
  uint8_t *to;
  bool is_direct;           /* `to` is the final destination, rather than a buffer of the batch's */
  _Atomic int64_t received; /* the transport counts here the bytes that it has written */
} h5fast_range_request;

struct h5fast_transport {
  /* Starts `count` more requests, which follow the earlier ones in memory. Returns when any request
   * has arrived since the last call, or after a moment. `*batch` is its own, and NULL at first. */
  h5fast_status (*advance)(void **batch, h5fast_range_request *requests, size_t count,
                           h5fast_error *error);
  /* H5FAST_E_CHANGED if the bytes that have arrived may be of another version. */
  h5fast_status (*verify)(void *batch, h5fast_error *error);
  /* Once it returns, no request is touched again. */
  void (*end)(void *batch);
  /* Finds `path` below the root's prefix, for h5fast_remote_create. H5FAST_E_NOT_FOUND if it is
   * missing. NULL if no object has a prefix. */
  h5fast_status (*open_beside)(const h5fast_remote *root, const char *path, h5fast_remote **found,
                               h5fast_error *error);
  void (*close)(void *context);
};

/* A root with one reference, from `model`'s fields up to `request_bytes`, and `has_prefix`. `head`
 * is its first bytes, if they are at hand. NULL for want of memory: `context` is then not closed.
 */
h5fast_remote *h5fast_remote_create(const h5fast_remote *model, const void *head,
                                    int64_t head_size);
/* The last release of a root closes it and all its neighbours. `remote` may be NULL. */
void h5fast_remote_release(h5fast_remote *remote);
void h5fast_remote_retain(h5fast_remote *remote);

/* The neighbour at `path`, which may be a missing one, or NULL if nobody has looked yet. It lasts
 * as long as the root. */
h5fast_remote *h5fast_remote_find_beside(h5fast_remote *root, const char *path);
/* Has the transport look, so that the call above finds it. */
h5fast_status h5fast_remote_open_beside(h5fast_remote *root, const char *path, h5fast_error *error);

#endif
