/* The transport for a C program's h5fast_reader. A batch starts threads of its own, so that a slow
 * reader holds up no other call and a fork inherits nothing, and waits for them at its end. */
#include <stdlib.h>

#include "os/threads.h"
#include "remote/source.h"

enum { STACK_BYTES = 2 << 20, MOST_RANGES_PER_CALL = 1024 };

typedef struct {
  h5fast_mutex mutex; /* guards all of this, but is not held while the reader runs */
  h5fast_condition changed;
  h5fast_range_request *requests;
  size_t count, next; /* requests [next, count) have yet to be taken */
  int threads;
  int calls; /* under way to the reader of the request that was taken last */
  bool has_news, is_ending;
  h5fast_error failure;
} batch;

/* Words a callback's failure. Its message may be missing, or not fit to print. */
static h5fast_status report(const h5fast_remote *remote, h5fast_status status, h5fast_error *said,
                            h5fast_error *error) {
  if (status == H5FAST_OK) return H5FAST_OK;
  if (status != H5FAST_E_CHANGED && status != H5FAST_E_CANCELLED && status != H5FAST_E_MEMORY) {
    status = H5FAST_E_IO;
  }
  said->message[sizeof said->message - 1] = '\0';
  return h5fast_fail(error, status, remote->name, NULL, "%s",
                     said->message[0]             ? said->message
                     : status == H5FAST_E_CHANGED ? "the file has changed; open it again"
                                                  : "its reader failed, and did not say why");
}

/* `ranges` has room for `count` requests, which are all to one reader. */
static h5fast_status call_reader(h5fast_range_request *requests, size_t count, h5fast_range *ranges,
                                 h5fast_error *error) {
  const h5fast_reader *reader = requests->remote->context;
  for (size_t i = 0; i < count; i++) {
    ranges[i] = (h5fast_range){requests[i].offset, requests[i].size, requests[i].to};
  }
  h5fast_error said = {0};
  H5FAST_TRY(
      report(requests->remote, reader->read(reader->context, ranges, count, &said), &said, error));
  for (size_t i = 0; i < count; i++) requests[i].received = requests[i].size;
  return H5FAST_OK;
}

/* Under the mutex. NULL if the next request is not for a thread to take now. */
static h5fast_range_request *take(batch *self) {
  if (self->is_ending || self->failure.status || self->next == self->count) return NULL;
  h5fast_range_request *request = &self->requests[self->next];
  if (self->next && request->remote != request[-1].remote) self->calls = 0;
  int most = request->remote->concurrency;
  if (most == 1 || self->calls == most) return NULL;
  self->calls++;
  self->next++;
  return request;
}

static void *work(void *context) {
  batch *self = context;
  h5fast_mutex_lock(&self->mutex);
  for (h5fast_range_request *request; (request = take(self));) {
    h5fast_mutex_unlock(&self->mutex);
    h5fast_range range;
    h5fast_error error;
    h5fast_status status = call_reader(request, 1, &range, &error);
    h5fast_mutex_lock(&self->mutex);
    if (status && !self->failure.status) self->failure = error;
    if (request->remote == self->requests[self->next - 1].remote && self->calls) self->calls--;
    self->has_news = true;
    h5fast_condition_signal(&self->changed);
  }
  self->threads--;
  h5fast_condition_signal(&self->changed);
  h5fast_mutex_unlock(&self->mutex);
  return NULL;
}

/* Under the mutex, which it releases meanwhile. Reads the next reader's requests on this thread. */
static h5fast_status read_here(batch *self, h5fast_error *error) {
  h5fast_range_request *first = &self->requests[self->next];
  size_t count = 1, most = H5FAST_MIN(self->count - self->next, MOST_RANGES_PER_CALL);
  while (count < most && first[count].remote == first->remote) count++;
  h5fast_range *ranges = malloc(count * sizeof *ranges);
  if (!ranges) return h5fast_fail_memory(error, first->remote->name, NULL);
  self->next += count;
  self->calls = 0;
  h5fast_mutex_unlock(&self->mutex);
  h5fast_status status = call_reader(first, count, ranges, error);
  h5fast_mutex_lock(&self->mutex);
  free(ranges);
  return status;
}

static h5fast_status advance_locked(batch *self, h5fast_error *error) {
  size_t waiting = self->count - self->next;
  if (waiting && !self->failure.status) {
    int most = self->requests[self->next].remote->concurrency;
    if (most == 1 || (waiting == 1 && !self->threads)) return read_here(self, error);
    int lacking = (int)H5FAST_MIN(waiting, (size_t)H5FAST_MAX(most - self->threads, 0));
    self->threads += h5fast_start_threads(work, self, lacking, STACK_BYTES);
    if (!self->threads) return read_here(self, error);
  }
  while (!self->has_news && self->threads) h5fast_condition_wait(&self->changed, &self->mutex);
  self->has_news = false;
  if (self->failure.status && error) *error = self->failure;
  return self->failure.status;
}

static h5fast_status advance(void **state, h5fast_range_request *requests, size_t count,
                             h5fast_error *error) {
  batch *self = *state;
  if (!self) {
    if (!(self = *state = malloc(sizeof *self))) {
      return h5fast_fail_memory(error, requests->remote->name, NULL);
    }
    *self = (batch){H5FAST_MUTEX_INITIALIZER, H5FAST_CONDITION_INITIALIZER, .requests = requests};
  }
  h5fast_mutex_lock(&self->mutex);
  self->count += count;
  h5fast_status status = advance_locked(self, error);
  h5fast_mutex_unlock(&self->mutex);
  return status;
}

static void stop(batch *self) {
  h5fast_mutex_lock(&self->mutex);
  self->is_ending = true;
  while (self->threads) h5fast_condition_wait(&self->changed, &self->mutex);
  h5fast_mutex_unlock(&self->mutex);
}

static h5fast_status verify(void *state, h5fast_error *error) {
  batch *self = state;
  stop(self);
  for (size_t i = 0; i < self->next; i++) {
    const h5fast_remote *remote = self->requests[i].remote;
    const h5fast_reader *reader = remote->context;
    if (!reader->verify || (i && remote == self->requests[i - 1].remote)) continue;
    h5fast_error said = {0};
    H5FAST_TRY(report(remote, reader->verify(reader->context, &said), &said, error));
  }
  return H5FAST_OK;
}

static void end(void *state) {
  stop(state);
  free(state);
}

static void close_reader(void *context) {
  h5fast_reader *reader = context;
  if (reader->close) reader->close(reader->context);
  free(reader);
}

static const h5fast_transport transport = {advance, verify, end, NULL, close_reader};

h5fast_remote *h5fast_remote_from_reader(const h5fast_reader *reader) {
  h5fast_reader *copy = malloc(sizeof *copy);
  if (!copy) return NULL;
  *copy = *reader;
  const h5fast_remote model = {.transport = &transport,
                               .context = copy,
                               .name = reader->name,
                               .size = reader->file_size,
                               .concurrency = reader->concurrency,
                               .merge_bytes = reader->merge_bytes,
                               .request_bytes = reader->request_bytes};
  h5fast_remote *remote = h5fast_remote_create(&model, NULL, 0);
  if (!remote) free(copy);
  return remote;
}
