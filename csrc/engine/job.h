/* A job is a request, checked and cut into pieces: one for each tile of the dataset that it
 * touches. A tile is what is read or decoded as a unit, such as a chunk. Without tiles, a job is
 * one piece. */
#ifndef H5FAST_JOB_H
#define H5FAST_JOB_H

#include "base/arena.h"
#include "engine/box.h"
#include "model/request.h"

/* One axis of a request, turned to run forward through the file. */
typedef struct {
  int64_t start, step, count, stride;
  const int64_t *indices, *order; /* as in a box; sorted wherever there are tiles */
  int64_t tile;                   /* elements in one; 0 if there are none */
  int64_t parts;                  /* tiles touched */
  const int64_t *breaks;          /* with indices: the item at which each part begins */
} h5fast_job_axis;

typedef struct {
  h5fast_object *dataset;
  const h5fast_source *source;
  h5fast_converter converter;
  char *destination;
  int64_t bytes; /* of the destination */
  int64_t pieces;
  bool trims;          /* a piece's block is not its tile, but the box around its items */
  bool flat;           /* as in the request */
  bool numbered;       /* its tiles are few enough to have numbers */
  bool is_zeroed;      /* its destination already has the values of unwritten data */
  int64_t reach;       /* of its dataset's cache, in chunks; 0 if it does not use that */
  const int64_t *tile; /* their shape, or NULL */
  int rank;            /* the dataset's, or 1 if `flat` */
  h5fast_job_axis *axes;
} h5fast_job;

typedef struct {
  h5fast_box box; /* simplified; it counts elements of `buffer_shape` */
  int64_t number; /* of the tile, in C order */
  bool whole;     /* it takes all of the tile that lies within the dataset */
  /* With tiles: the part of the dataset to fetch, and the shape of the buffer that gets it. */
  int64_t origin[H5FAST_MAX_NDIM], extent[H5FAST_MAX_NDIM], buffer_shape[H5FAST_MAX_NDIM];
} h5fast_piece;

/* The checks that h5fast_job_begin makes. `bytes` are the destination's. */
h5fast_status h5fast_request_check(const h5fast_request *request, int64_t *bytes,
                                   h5fast_error *error);
/* Makes a job of one piece, or of none if nothing is selected. */
h5fast_status h5fast_job_begin(h5fast_job *job, const h5fast_request *request, h5fast_arena *arena,
                               h5fast_error *error);
/* Cuts a job of one piece by tiles of this shape, which may be NULL. `*allocated` grows by what the
 * job needs in proportion to its indices. */
h5fast_status h5fast_job_divide(h5fast_job *job, const int64_t *tile, h5fast_arena *arena,
                                int64_t *allocated, h5fast_error *error);
void h5fast_job_piece(const h5fast_job *job, int64_t ordinal, h5fast_piece *piece);
/* The same for `count` pieces whose chunks form a run: see runs.h. Only its box has a meaning. */
void h5fast_job_run_piece(const h5fast_job *job, int64_t ordinal, int64_t count,
                          h5fast_piece *piece);
/* The first element of a piece's tile. The job is not `flat`. */
void h5fast_job_origin(const h5fast_job *job, int64_t ordinal, int64_t *origin);

#endif
