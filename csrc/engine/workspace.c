#include "engine/workspace.h"

#include <stdlib.h>

#include "os/locks.h"
#include "os/machine.h"

/* What an idle process keeps. */
enum { MOST_SPARE_BYTES_EACH = 4 << 20, MOST_SPARES = 64 };

static h5fast_workspace *spares;
static int spare_count;

bool h5fast_workspace_acquire(h5fast_workspace **workspace) {
  if (*workspace) return true;
  h5fast_acquire(H5FAST_LOCK_WORKSPACES);
  if ((*workspace = spares)) {
    spares = spares->next;
    spare_count--;
  }
  h5fast_release(H5FAST_LOCK_WORKSPACES);
  if (*workspace) return true;
  if (!(*workspace = h5fast_allocate_aligned(sizeof **workspace, 4096))) return false;
  (*workspace)->decoder = NULL;
  (*workspace)->large = NULL;
  (*workspace)->large_size = 0;
  return true;
}

static void free_buffers(h5fast_workspace *workspace) {
  if (workspace->decoder) h5fast_decoder_destroy(workspace->decoder);
  free(workspace->large);
  workspace->decoder = NULL;
  workspace->large = NULL;
  workspace->large_size = 0;
}

void h5fast_workspace_release(h5fast_workspace *workspace) {
  if (!workspace) return;
  size_t decoder_bytes = workspace->decoder ? h5fast_decoder_buffer_bytes(workspace->decoder) : 0;
  if (decoder_bytes + workspace->large_size > MOST_SPARE_BYTES_EACH) free_buffers(workspace);
  h5fast_acquire(H5FAST_LOCK_WORKSPACES);
  bool kept = spare_count < MOST_SPARES;
  if (kept) {
    workspace->next = spares;
    spares = workspace;
    spare_count++;
  }
  h5fast_release(H5FAST_LOCK_WORKSPACES);
  if (kept) return;
  free_buffers(workspace);
  free(workspace);
}

uint8_t *h5fast_workspace_buffer(h5fast_workspace **own, size_t size) {
  if (!h5fast_workspace_acquire(own)) return NULL;
  h5fast_workspace *workspace = *own;
  if (size <= sizeof workspace->block) return workspace->block;
  if (size > workspace->large_size) {
    free(workspace->large);
    workspace->large = h5fast_allocate_aligned(size, 64);
    workspace->large_size = workspace->large ? size : 0;
  }
  return workspace->large;
}

h5fast_decoder *h5fast_workspace_decoder(h5fast_workspace **own) {
  if (!h5fast_workspace_acquire(own)) return NULL;
  if (!(*own)->decoder) (*own)->decoder = h5fast_decoder_create();
  return (*own)->decoder;
}
