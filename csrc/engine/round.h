/* Runs a plan's tasks, a round of them at a time, so that its own memory stays flat. */
#ifndef H5FAST_ROUND_H
#define H5FAST_ROUND_H

#include "engine/task.h"

typedef struct {
  h5fast_call *call;
  const h5fast_object *subject; /* named when the run is stopped */
  h5fast_error *error;
  int threads;
  int64_t total;               /* bytes of all the plan's destinations */
  h5fast_workspace *workspace; /* the calling thread's */

  h5fast_task *tasks;
  int count;
  int64_t cost_ns;
  int64_t spare_bytes, scratch_bytes; /* what max_bytes leaves, and the most that a task takes */
} h5fast_round;

/* Runs one task now, on the calling thread. */
h5fast_status h5fast_round_run_here(h5fast_round *round, const h5fast_task *task,
                                    h5fast_piece *piece);
/* Runs the tasks gathered so far, on as many threads as they are worth, and forgets them. */
h5fast_status h5fast_round_run(h5fast_round *round);
/* Discards them without running them. */
void h5fast_round_clear(h5fast_round *round);

#endif
