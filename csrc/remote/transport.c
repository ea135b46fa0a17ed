/* The lives of remote objects. A root keeps every neighbour that its links have led to, so each is
 * opened once and stays at one version, and none is ever closed under libhdf5's lock. */
#include "remote/transport.h"

#include <stdlib.h>
#include <string.h>

#include "remote/blocks.h"

enum { DEFAULT_MERGE_BYTES = 512 << 10, DEFAULT_REQUEST_BYTES = 8 << 20 };

h5fast_remote *h5fast_remote_create(const h5fast_remote *model, const void *head,
                                    int64_t head_size) {
  static atomic_uint_fast64_t serials;
  h5fast_remote *remote = malloc(sizeof *remote + strlen(model->name) + 1);
  if (!remote) return NULL;
  *remote = (h5fast_remote){
      .transport = model->transport,
      .context = model->context,
      .name = strcpy((char *)(remote + 1), model->name),
      .size = model->size,
      .concurrency = H5FAST_MAX(model->concurrency, 1),
      .merge_bytes = model->merge_bytes ? model->merge_bytes : DEFAULT_MERGE_BYTES,
      .request_bytes = model->request_bytes ? model->request_bytes : DEFAULT_REQUEST_BYTES,
      .serial = ++serials,
      .root = remote,
      .references = 1,
      .has_prefix = model->has_prefix};
  if (head_size < remote->size) head_size -= head_size % H5FAST_CACHE_BLOCK_BYTES;
  h5fast_blocks_add(remote, 0, head, head_size, head_size, NULL);
  return remote;
}

static void destroy(h5fast_remote *remote) {
  if (!remote->is_missing) {
    h5fast_blocks_forget(remote);
    remote->transport->close(remote->context);
  }
  free(remote->path);
  free(remote);
}

void h5fast_remote_retain(h5fast_remote *remote) {
  atomic_fetch_add_explicit(&remote->root->references, 1, memory_order_relaxed);
}

void h5fast_remote_release(h5fast_remote *remote) {
  if (!remote || atomic_fetch_sub(&remote->root->references, 1) != 1) return;
  remote = remote->root;
  for (h5fast_remote *next; remote; remote = next) {
    next = remote->next;
    destroy(remote);
  }
}

h5fast_remote *h5fast_remote_find_beside(h5fast_remote *root, const char *path) {
  h5fast_remote *each = root->next;
  while (each && strcmp(each->path, path) != 0) each = each->next;
  return each;
}

/* The list only grows, at its end, so it needs no lock. Of two threads that open one path, the
 * first to get here wins. */
static void append(h5fast_remote *root, h5fast_remote *added) {
  for (h5fast_remote *last = root, *next;; last = next) {
    next = NULL;
    if (atomic_compare_exchange_strong(&last->next, &next, added)) return;
    if (strcmp(next->path, added->path) == 0) break;
  }
  destroy(added);
}

h5fast_status h5fast_remote_open_beside(h5fast_remote *root, const char *path,
                                        h5fast_error *error) {
  if (h5fast_remote_find_beside(root, path)) return H5FAST_OK;
  h5fast_remote *found = NULL;
  h5fast_error cause;
  h5fast_status status = root->transport->open_beside(root, path, &found, &cause);
  if (status == H5FAST_E_NOT_FOUND) {
    if ((found = calloc(1, sizeof *found))) found->is_missing = true;
  } else if (status != H5FAST_OK) {
    if (error) *error = cause;
    return status;
  }
  if (!found || !(found->path = strdup(path))) {
    if (found) destroy(found);
    return h5fast_fail_memory(error, root->name, NULL);
  }
  found->root = root;
  append(root, found);
  return H5FAST_OK;
}
