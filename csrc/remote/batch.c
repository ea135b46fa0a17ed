#include "remote/batch.h"

#include <stdlib.h>
#include <string.h>

enum {
  /* A request costs more than this many bytes do, wherever it goes. */
  FREE_GAP_BYTES = 16 << 10,
  /* Wider gaps together may add as many bytes as are wanted, and this many more. */
  FREE_WASTE_BYTES = 1 << 20,
  /* Splitting a shorter request saves less time than a connection takes to get up to speed. */
  SHORTEST_SPLIT_BYTES = 1 << 20,
  WINDOW_BYTES = 256 << 20,
  LEAST_WINDOW_BYTES = 128 << 10,
  MOST_UNDER_WAY = 1024
};

void h5fast_wanted_add(h5fast_wanted_list *list, h5fast_wanted range) {
  if (range.size <= 0) return;
  if (list->count == list->capacity) {
    size_t capacity = 2 * list->capacity + 16;
    h5fast_wanted *grown = realloc(list->ranges, capacity * sizeof *grown);
    list->lacked_memory |= !grown;
    if (!grown) return;
    list->ranges = grown;
    list->capacity = capacity;
  }
  list->ranges[list->count++] = range;
}

static int compare_places(const h5fast_remote *a, int64_t in_a, const h5fast_remote *b,
                          int64_t in_b) {
  if (a != b) return a->serial > b->serial ? 1 : -1;
  return (in_a > in_b) - (in_a < in_b);
}

static int compare_wanted(const void *left, const void *right) {
  const h5fast_wanted *a = left, *b = right;
  return compare_places(a->remote, a->offset, b->remote, b->offset);
}

void h5fast_wanted_sort(h5fast_wanted_list *list) {
  if (list->count > 1) qsort(list->ranges, list->count, sizeof *list->ranges, compare_wanted);
}

/* ---- Merging and splitting ---- */

typedef struct {
  int64_t widest_gap; /* that may be read through */
  int64_t bytes;      /* wanted, in all */
} merge_policy;

/* Takes the narrowest gaps first, by powers of two, for as long as there are more requests than can
 * be in flight at once and the waste stays under its cap. */
static merge_policy choose_policy(const h5fast_wanted_list *wanted) {
  struct {
    int64_t count, bytes;
  } gaps[64] = {0}; /* gaps[i]: of at most 2^i bytes */
  merge_policy policy = {FREE_GAP_BYTES, 0};
  int64_t requests = 0, covered = 0;
  const h5fast_remote *remote = NULL;
  for (const h5fast_wanted *range = wanted->ranges; range < wanted->ranges + wanted->count;
       range++) {
    int64_t gap = range->offset - covered, end = range->offset + range->size;
    if (range->remote != remote) {
      remote = range->remote;
      requests++;
      covered = range->offset;
    } else if (gap > FREE_GAP_BYTES) {
      int rank = 64 - __builtin_clzll((uint64_t)gap - 1);
      requests++;
      gaps[rank].count++;
      gaps[rank].bytes = h5fast_size_add(gaps[rank].bytes, gap);
    }
    if (end <= covered) continue;
    policy.bytes = h5fast_size_add(policy.bytes, end - H5FAST_MAX(covered, range->offset));
    covered = end;
  }
  int64_t waste = 0;
  for (int rank = 0; remote && rank < 63 && requests > remote->concurrency; rank++) {
    waste = h5fast_size_add(waste, gaps[rank].bytes);
    if (waste - FREE_WASTE_BYTES > policy.bytes) break;
    requests -= gaps[rank].count;
    policy.widest_gap = H5FAST_MAX(policy.widest_gap, INT64_C(1) << rank);
  }
  return policy;
}

static int64_t widest_gap_for(const h5fast_remote *remote, const merge_policy *policy) {
  return H5FAST_MIN(policy->widest_gap, H5FAST_MAX(remote->merge_bytes, 0));
}

void h5fast_wanted_merge(h5fast_wanted_list *list) {
  merge_policy policy = choose_policy(list);
  h5fast_wanted *last = list->ranges;
  for (const h5fast_wanted *range = last + 1; range < list->ranges + list->count; range++) {
    int64_t gap = range->offset - (last->offset + last->size);
    if (range->remote == last->remote && gap <= widest_gap_for(last->remote, &policy)) {
      last->size += H5FAST_MAX(gap + range->size, 0);
    } else {
      *++last = *range;
    }
  }
  list->count = (size_t)(last - list->ranges) + 1;
  list->is_merged = true;
}

static int64_t longest_request(const h5fast_batch *batch, const h5fast_remote *remote,
                               const merge_policy *policy) {
  /* Two turns for each connection, since a gap or a slow reply would spoil a single one. A stream's
   * reads overlap, so it has connections enough, and does better with fewer requests. */
  int64_t shortest = SHORTEST_SPLIT_BYTES << remote->root->is_streamed;
  int64_t share = H5FAST_MAX(policy->bytes / (2 * remote->concurrency) + 1, shortest);
  if (remote->concurrency == 1) share = INT64_MAX;
  return H5FAST_MIN(H5FAST_MIN(share, remote->request_bytes), batch->window / 2);
}

static h5fast_range_request *add_request(h5fast_batch *batch, size_t *capacity) {
  if (batch->count == *capacity) {
    *capacity = 2 * *capacity + 4;
    h5fast_range_request *grown = realloc(batch->requests, *capacity * sizeof *grown);
    if (!grown) return NULL;
    batch->requests = grown;
  }
  return &batch->requests[batch->count++];
}

/* Takes from `range` what earlier requests already cover. Bytes that two ranges want go to a
 * buffer, so that neither depends on what becomes of the other's destination. */
static void skip_covered(h5fast_batch *batch, h5fast_wanted *range) {
  int64_t covered = 0;
  for (size_t i = batch->count; i-- > 0;) {
    h5fast_range_request *earlier = &batch->requests[i];
    int64_t overlap = earlier->offset + earlier->size - range->offset;
    if (earlier->remote != range->remote || overlap <= 0) break;
    if (earlier->offset < range->offset + range->size) earlier->to = NULL;
    covered = H5FAST_MAX(covered, H5FAST_MIN(overlap, range->size));
  }
  range->offset += covered;
  range->size -= covered;
  if (range->to) range->to += covered;
}

/* Extends `last` over the start of `range`, if that pays, and returns how many of its bytes. */
static int64_t extend(h5fast_range_request *last, const h5fast_wanted *range, int64_t widest_gap,
                      int64_t longest) {
  int64_t gap = range->offset - (last->offset + last->size), room = longest - last->size - gap;
  if (last->remote != range->remote || gap > widest_gap || room <= 0) return 0;
  bool stays_direct = last->to && gap == 0 && last->to + last->size == range->to;
  /* A short range is not worth cutting in two, nor a long direct one worth copying. */
  if (!stays_direct && ((last->to && last->size >= H5FAST_MIN(longest / 2, SHORTEST_SPLIT_BYTES)) ||
                        (range->size > room && range->size <= longest))) {
    return 0;
  }
  int64_t taken = H5FAST_MIN(range->size, room);
  if (!stays_direct) last->to = NULL;
  last->size += gap + taken;
  return taken;
}

static bool make_requests(h5fast_batch *batch, const h5fast_wanted_list *wanted) {
  merge_policy policy = choose_policy(wanted);
  size_t capacity = 0;
  for (size_t i = 0; i < wanted->count; i++) {
    h5fast_wanted range = wanted->ranges[i];
    int64_t longest = longest_request(batch, range.remote, &policy);
    int64_t widest_gap = wanted->is_merged ? 0 : widest_gap_for(range.remote, &policy);
    skip_covered(batch, &range);
    for (int64_t taken; range.size > 0; range.size -= taken) {
      taken = batch->count ? extend(&batch->requests[batch->count - 1], &range, widest_gap, longest)
                           : 0;
      if (!taken) {
        h5fast_range_request *request = add_request(batch, &capacity);
        if (!request) return false;
        taken = H5FAST_MIN(range.size, longest);
        *request = (h5fast_range_request){range.remote, range.offset, taken, range.to, false, 0};
      }
      range.offset += taken;
      if (range.to) range.to += taken;
    }
  }
  for (size_t i = 0; i < batch->count; i++) batch->requests[i].is_direct = batch->requests[i].to;
  return true;
}

h5fast_batch *h5fast_batch_create(h5fast_wanted_list *wanted, int64_t spare_bytes) {
  h5fast_batch *batch = wanted->lacked_memory ? NULL : calloc(1, sizeof *batch);
  if (!batch) return NULL;
  batch->window = H5FAST_MAX(H5FAST_MIN(spare_bytes, WINDOW_BYTES), LEAST_WINDOW_BYTES);
  h5fast_wanted_sort(wanted);
  if (make_requests(batch, wanted)) return batch;
  free(batch->requests);
  free(batch);
  return NULL;
}

/* ---- Fetching ---- */

static bool has_arrived(const h5fast_range_request *request) {
  return atomic_load_explicit(&request->received, memory_order_acquire) == request->size;
}

static h5fast_status end_transport(h5fast_batch *batch, h5fast_status status, h5fast_error *error) {
  if (!batch->transport_batch) return status;
  /* A change explains a chunk that does not decode, or a value that does not fit. */
  if (status == H5FAST_OK || status == H5FAST_E_FORMAT || status == H5FAST_E_DTYPE) {
    h5fast_status verdict = batch->transport->verify(batch->transport_batch, error);
    if (verdict != H5FAST_OK) status = verdict;
  }
  batch->transport->end(batch->transport_batch);
  batch->transport_batch = NULL;
  return status;
}

h5fast_status h5fast_batch_advance(h5fast_batch *batch, h5fast_error *error) {
  size_t first = batch->started;
  for (; batch->started < batch->count; batch->started++) {
    h5fast_range_request *request = &batch->requests[batch->started];
    size_t under_way = batch->started - batch->arrived;
    int64_t buffer_bytes = request->is_direct ? 0 : request->size;
    bool is_other = request->remote->transport != batch->transport;
    if (under_way && (is_other || under_way == MOST_UNDER_WAY ||
                      batch->buffered + buffer_bytes > batch->window)) {
      break;
    }
    if (is_other) H5FAST_TRY(end_transport(batch, H5FAST_OK, error));
    batch->transport = request->remote->transport;
    if (buffer_bytes && !(request->to = malloc((size_t)buffer_bytes))) {
      return h5fast_fail_memory(error, request->remote->name, NULL);
    }
    batch->buffered += buffer_bytes;
  }
  H5FAST_TRY(batch->transport->advance(&batch->transport_batch, batch->requests + first,
                                       batch->started - first, error));
  while (batch->arrived < batch->started && has_arrived(&batch->requests[batch->arrived])) {
    batch->arrived++;
  }
  return H5FAST_OK;
}

void h5fast_batch_free_before(h5fast_batch *batch, size_t end) {
  for (; batch->freed < end; batch->freed++) {
    h5fast_range_request *request = &batch->requests[batch->freed];
    if (request->is_direct) continue;
    free(request->to);
    batch->buffered -= request->size;
  }
}

h5fast_status h5fast_batch_finish(h5fast_batch *batch, h5fast_status status, h5fast_error *error) {
  status = end_transport(batch, status, error);
  h5fast_batch_free_before(batch, batch->started);
  free(batch->requests);
  free(batch);
  return status;
}

size_t h5fast_batch_find(const h5fast_batch *batch, const h5fast_remote *remote, int64_t offset) {
  size_t low = 0;
  for (size_t high = batch->count; high - low > 1;) {
    size_t middle = low + (high - low) / 2;
    const h5fast_range_request *request = &batch->requests[middle];
    bool is_after = compare_places(request->remote, request->offset, remote, offset) > 0;
    *(is_after ? &high : &low) = middle;
  }
  return low;
}

bool h5fast_batch_copy(const h5fast_batch *batch, h5fast_wanted range) {
  for (size_t i = h5fast_batch_find(batch, range.remote, range.offset); range.size > 0; i++) {
    if (i < batch->freed || i >= batch->arrived) return false;
    const h5fast_range_request *request = &batch->requests[i];
    int64_t skipped = range.offset - request->offset;
    if (request->remote != range.remote || skipped < 0 || skipped >= request->size) return false;
    int64_t part = H5FAST_MIN(range.size, request->size - skipped);
    if (range.to != request->to + skipped) memcpy(range.to, request->to + skipped, (size_t)part);
    range = (h5fast_wanted){range.remote, range.offset + part, range.size - part, range.to + part};
  }
  return true;
}

h5fast_status h5fast_fetch_all(h5fast_wanted_list *wanted, h5fast_error *error) {
  h5fast_batch *batch = h5fast_batch_create(wanted, INT64_MAX);
  if (!batch) return h5fast_fail_memory(error, NULL, NULL);
  batch->window = INT64_MAX; /* no buffer is freed before the end */
  h5fast_status status = H5FAST_OK;
  while (status == H5FAST_OK && batch->arrived < batch->count) {
    status = h5fast_batch_advance(batch, error);
  }
  for (size_t i = 0; status == H5FAST_OK && i < wanted->count; i++) {
    h5fast_batch_copy(batch, wanted->ranges[i]);
  }
  return h5fast_batch_finish(batch, status, error);
}
