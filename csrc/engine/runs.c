#include "engine/runs.h"

#include "catalog/dataset.h"
#include "engine/tuning.h"

int h5fast_runs_axis(const h5fast_job *job) {
  const h5fast_object *dataset = job->dataset;
  if (job->pieces < 2 || job->flat || !dataset->chunk_shape || dataset->pipeline.count ||
      dataset->pipeline.chunk_bytes > MOST_RUN_CHUNK_BYTES) {
    return -1;
  }
  int axis = job->rank - 1;
  while (job->axes[axis].parts == 1) axis--;
  /* A chunk with several rows on an outer axis does not continue in its neighbour. */
  for (int outer = 0; outer < axis; outer++) {
    if (job->tile[outer] > 1) return -1;
  }
  const h5fast_job_axis *along = &job->axes[axis];
  bool skips_chunks = along->indices || along->step > along->tile;
  /* Each row is a query of the index, where a batch of single chunks would span many rows. */
  bool has_short_rows = along->parts < job->pieces && along->parts < FEWEST_CHUNKS_IN_ROW;
  return skips_chunks || has_short_rows ? -1 : axis;
}

h5fast_status h5fast_runs_find(const h5fast_job *job, int axis, int64_t ordinal,
                               h5fast_chunk_run runs[H5FAST_MOST_RUNS], int *count,
                               h5fast_error *error) {
  const int rank = job->rank;
  const int64_t parts = job->axes[axis].parts;
  const int chunk_count = (int)H5FAST_MIN(
      parts - ordinal % parts, rank > 4 ? 4 * H5FAST_MOST_RUNS / rank : H5FAST_MOST_RUNS);
  int64_t origins[4 * H5FAST_MOST_RUNS];
  h5fast_job_origin(job, ordinal, origins);
  for (int64_t *origin = origins + rank; origin < origins + chunk_count * rank; origin += rank) {
    for (int i = 0; i < rank; i++) origin[i] = origin[i - rank] + (i == axis ? job->tile[i] : 0);
  }
  h5fast_chunk chunks[H5FAST_MOST_RUNS];
  H5FAST_TRY(h5fast_chunks_locate(job->dataset, origins, (size_t)chunk_count, chunks, error));

  *count = 0;
  for (int i = 0; i < chunk_count; i++) {
    const h5fast_chunk *chunk = &chunks[i];
    bool continues = i > 0 && chunk->size == chunk[-1].size &&
                     (chunk->size == 0 || chunk->offset == chunk[-1].offset + chunk->size);
    if (!continues) runs[(*count)++] = (h5fast_chunk_run){ordinal + i, 0, *chunk};
    runs[*count - 1].count++;
  }
  return H5FAST_OK;
}
