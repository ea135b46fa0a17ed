/* A task is one thread's unit of work: a slice of one piece, or every piece of one decoded
 * chunk. */
#ifndef H5FAST_TASK_H
#define H5FAST_TASK_H

#include "codec/cache.h"
#include "engine/job.h"
#include "engine/workspace.h"
#include "source/hints.h"

typedef struct {
  const h5fast_job *job;
  int64_t ordinal;
} h5fast_piece_id;

typedef enum {
  H5FAST_TASK_FETCH,  /* unfiltered bytes at `chunk.offset` */
  H5FAST_TASK_FILL,   /* never written */
  H5FAST_TASK_DECODE, /* `chunk` */
  H5FAST_TASK_CACHED  /* `cached` */
} h5fast_task_kind;

typedef struct {
  h5fast_task_kind kind;
  bool in_panels;       /* its slices are panels: see panel.h */
  bool keep;            /* offer the decoded chunk to the cache */
  uint16_t more_pieces; /* after `piece`, in a run with it: see runs.h */
  h5fast_piece_id piece;
  const h5fast_piece_id *others; /* of the same chunk, from other requests */
  int64_t other_count;
  int64_t slice, slices;
  h5fast_chunk chunk;
  h5fast_cached *cached;
} h5fast_task;

static inline void h5fast_task_piece(const h5fast_task *task, h5fast_piece *piece) {
  h5fast_job_run_piece(task->piece.job, task->piece.ordinal, 1 + task->more_pieces, piece);
}

/* `piece` comes from h5fast_task_piece, and is overwritten. Adds the bytes written to `*done`. */
h5fast_status h5fast_task_run(const h5fast_task *task, h5fast_piece *piece,
                              h5fast_workspace **workspace, int64_t *done, h5fast_error *error);

/* Whether the task's first byte must come from storage rather than from memory. */
bool h5fast_task_is_cold(const h5fast_task *task);
/* Adds the reads that the task will make to `hints`. */
void h5fast_task_hint(const h5fast_task *task, h5fast_hints *hints);

#endif
