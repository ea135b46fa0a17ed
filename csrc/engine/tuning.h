/* The engine's tuning constants. None affects a result. They were chosen on one x86-64 machine.
 * Each group names the rows of `python -m bench` to run before and after changing it. What a read
 * costs is for each kind of source to say: see h5fast_source_costs. */
#ifndef H5FAST_TUNING_H
#define H5FAST_TUNING_H

enum {
  /* Estimating a task's time. Rows: f32, gzip, crops. */
  COPIED_BYTES_PER_NS = 8,
  DECODE_SETUP_NS = 1000, /* for each chunk, besides h5fast_pipeline_cost */
  CACHE_MISS_NS = 16,

  /* Slices must be long enough to be cheap, and short enough to balance. Rows: model, lbann. */
  SHORTEST_SLICE_NS = 12000,
  LONGEST_SLICE_NS = 250000,
  SLICES_PER_THREAD = 8,
  /* Scattered rows share a system call only within their slice. Rows: rows, caffe. */
  SCATTERED_ROWS_PER_SLICE = 32,
  /* Less work than this is done sooner than a thread wakes. Rows: caffe, one, c-crepe. */
  NS_PER_THREAD = 25000,

  /* A larger destination will not stay in the caches, so stores bypass them. Rows: f16-f32. */
  STREAMING_BYTES = 24 << 20,
  /* A smaller run of bytes is read with no plan. Rows: rows-each. */
  MOST_DIRECT_BYTES = 16 << 10,

  /* Panels. Each column is a miss in the TLB and each row is a read, so both must be long. Rows:
   * transposed. */
  PANEL_COLUMN_BYTES = 256,
  MEMORY_PANEL_COLUMN_BYTES = 512, /* where more rows cost no more reads */
  PANEL_ROW_BYTES = 32 << 10,
  PANEL_BYTES = 2 << 20,
  NEAR_ROWS_BYTES = 32 << 10, /* rows this close together need no panel */

  /* A plan's own memory: small for small reads, and bounded for large. Rows: one, tensors, gzip. */
  FEW_TASKS = 16,
  ROUND_TASKS = 2048,
  LOCATED_AT_ONCE = 512, /* chunks, in one query of the index */

  /* When to look for runs of chunks. Larger ones cost little each. Rows: tiny-chunks. */
  MOST_RUN_CHUNK_BYTES = 64 << 10,
  FEWEST_CHUNKS_IN_ROW = 8,

  /* A read counts for this much towards caching its unfiltered chunk. That is less than it costs,
   * because one pass over a chunk's rows seldom repays caching it. Rows: crops, overlaps. */
  REREAD_NS = 150,
  SMALLEST_REREAD_RUN_CHUNK_BYTES = 8 << 10,
  /* Picking an item from byte planes takes a load for each byte, so longer ones are cached whole.
   */
  LONGEST_PLANAR_ITEM = 32,

  /* When to zero a new result by giving back its pages: if a quarter of a sample is unwritten. */
  FEWEST_ZEROED_BYTES = 1 << 20,
  SAMPLED_CHUNKS = 8,

  /* When to sort indices that need not be sorted. Rows: rows, caffe. */
  FEWEST_WORTH_SORTING = 16,
  MOST_UNSORTED_LONG_ROWS = 256,
  LONG_ROW_BYTES = 4096,

  /* Prefetching from storage. Rows: rows and crops, cold to see the gain and warm the cost. */
  WARM_SAMPLE_LASTS_NS = 1000000,
  MOST_HINTED_TASKS = 64,
  MOST_HINTED_RUNS = 256
};

#endif
