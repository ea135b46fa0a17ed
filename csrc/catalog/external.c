/* Searches for other files in libhdf5's order, and holds each candidate to the `external` option
 * before anything opens it. */
#include "catalog/external.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "catalog/file.h"
#include "remote/paths.h"
#include "remote/source.h"

/* On the heap, to spare the caller's stack. */
typedef struct {
  const h5fast_file *from;
  char folder[PATH_MAX], known[PATH_MAX], real[PATH_MAX]; /* scratch */
  char path[PATH_MAX]; /* the candidate, and in the end the answer */
  h5fast_stamp stamp;
  bool found;   /* the search is over */
  bool refused; /* the file found, or if there is none one of the places tried */
  bool refused_for_symlink;
} search;

static size_t folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (size_t)(slash - path) + 1 : 0;
}

static bool join(char path[PATH_MAX], const char *folder, size_t length, const char *name) {
  const char *slash = length && folder[length - 1] != '/' ? "/" : "";
  return length < PATH_MAX &&
         snprintf(path, PATH_MAX, "%.*s%s%s", (int)length, folder, slash, name) < PATH_MAX;
}

/* A missing file is judged by the deepest of its folders that exists. */
static bool lies_within(search *state) {
  const char *boundary = state->from->boundary;
  char *known = strcpy(state->known, state->path), *real = state->real;
  while (!h5fast_real_path(known, real)) {
    char *slash = strrchr(known, '/');
    if (!slash || strcmp(known, "/") == 0) return false;
    slash[slash == known] = '\0';
  }
  size_t length = strlen(boundary);
  if (length && boundary[length - 1] == '/') length--;
  return strncmp(real, boundary, length) == 0 && (real[length] == '/' || real[length] == '\0');
}

/* Whether the way to `path`, which lies outside, leaves the boundary through a symlink within it.
 * Links elsewhere are not the caller's to learn of. `path` is changed only during the call. */
static bool leaves_by_symlink(search *state) {
  char *path = state->path;
  bool was_within = false, leaves = false;
  for (char *end = path; *end && !leaves;) {
    end += 1 + strcspn(end + 1, "/");
    char cut = *end;
    *end = '\0';
    bool within = lies_within(state);
    leaves = was_within && !within && h5fast_is_symlink(path);
    was_within = within;
    *end = cut;
  }
  return leaves;
}

/* A refused file ends the search too: going on would read another file than h5py does. */
static void try_candidate(search *state, const char *folder, size_t length, const char *name) {
  if (state->found || !join(state->path, folder, length, name)) return;
  const h5fast_file *from = state->from;
  bool allowed = from->options.external == H5FAST_EXTERNAL_ANY || lies_within(state);
  state->found = h5fast_stat_path(state->path, &state->stamp) == H5FAST_REGULAR;
  if (state->found || !allowed) state->refused = !allowed;
  if (!allowed) state->refused_for_symlink = leaves_by_symlink(state);
}

/* "${ORIGIN}" at the start of a prefix is the folder of the file that refers. */
static bool expand_prefix(char folder[PATH_MAX], const h5fast_file *from, const char *prefix) {
  static const char origin[] = "${ORIGIN}";
  if (strncmp(prefix, origin, sizeof origin - 1) != 0) return join(folder, "", 0, prefix);
  return from->path &&
         join(folder, from->path, folder_length(from->path), prefix + sizeof origin - 1);
}

static void try_prefixes(search *state, h5fast_route route, const char *name) {
  const char *list = getenv(route == H5FAST_ROUTE_LINK ? "HDF5_EXT_PREFIX" : "HDF5_VDS_PREFIX");
  if (!list) return;
  for (const char *next = list; *next; next += *next == ':') {
    size_t length = strcspn(next, ":");
    if (length) try_candidate(state, next, length, name);
    next += length;
  }
  char *folder = state->folder;
  if (route == H5FAST_ROUTE_VIRTUAL && *list && expand_prefix(folder, state->from, list)) {
    try_candidate(state, folder, strlen(folder), name);
  }
}

static void run_search(search *state, h5fast_route route, const char *name) {
  const char *own = state->from->path;
  bool anywhere = state->from->options.external == H5FAST_EXTERNAL_ANY;
  if (name[0] == '/') {
    try_candidate(state, "", 0, name);
    if (state->found) return;
    name += folder_length(name); /* the files may have moved together */
  }
  if (anywhere) try_prefixes(state, route, name);
  if (own) try_candidate(state, own, folder_length(own), name);
  if (anywhere) try_candidate(state, "", 0, name);
  char *real = state->folder;
  if (!state->found && own && h5fast_real_path(own, real)) {
    try_candidate(state, real, folder_length(real), name);
  }
}

static const char *why_outside(const search *state) {
  if (state->refused_for_symlink) {
    return "where a symlink leads out of the folder that external=\"nearby\" allows";
  }
  if (h5fast_is_symlink(state->from->path)) {
    return "outside the folder that external=\"nearby\" allows: this file is a symlink, and only "
           "the folder of its target counts";
  }
  return "outside the folder that external=\"nearby\" allows";
}

static h5fast_status refuse(const h5fast_file *from, const char *object, const char *target,
                            const char *why, h5fast_error *error) {
  return h5fast_fail(error, H5FAST_E_EXTERNAL, from->name, object,
                     "refers to the file '%.160s', %s; if you trust it, pass external=\"any\"",
                     target, why);
}

static h5fast_status open_found(search *state, const char *object, h5fast_file **file,
                                h5fast_error *error) {
  const h5fast_file *from = state->from;
  h5fast_file *opened;
  H5FAST_TRY(h5fast_file_open_path(state->path, &from->options, &opened, error));
  free(opened->boundary);
  opened->boundary = from->boundary ? strdup(from->boundary) : NULL;

  h5fast_status status = H5FAST_OK;
  if (from->boundary && !opened->boundary) {
    status = h5fast_fail_memory(error, from->name, object);
  } else if (!h5fast_stamp_is_same_file(&opened->source->stamp, &state->stamp)) {
    status = h5fast_fail(error, H5FAST_E_CHANGED, opened->name, NULL,
                         "was replaced while it was being opened; try again");
  }
  if (status == H5FAST_OK) {
    h5fast_file_give_way(opened, false);
    *file = opened;
  } else {
    h5fast_file_release(opened);
  }
  return status;
}

/* Whatever the policy, a file that has a URL leads only to others below its prefix. */
static h5fast_status open_beside(search *state, const char *object, const char *target,
                                 h5fast_file **file, bool *exists, h5fast_error *error) {
  const h5fast_file *from = state->from;
  h5fast_remote *own = from->source->remote, *other;
  const char *name = target[0] == '/' ? target + folder_length(target) : target;
  if (!h5fast_resolve_below_prefix(own->path, name, state->path, PATH_MAX)) {
    return h5fast_fail(error, H5FAST_E_EXTERNAL, from->name, object,
                       "refers to the file '%.160s', but a remote file may refer only to others "
                       "below its own prefix; download the files to read them together",
                       target);
  }
  h5fast_status status = h5fast_remote_beside(own, state->path, &other, error);
  if (!(*exists = status != H5FAST_E_NOT_FOUND)) {
    return h5fast_fail(error, status, from->name, object,
                       "refers to the file '%.160s', which is missing; put it beside this one",
                       target);
  }
  H5FAST_TRY(status);
  return h5fast_file_open_remote(other, &from->options, file, error);
}

static h5fast_status open_local(search *state, const char *object, h5fast_route route,
                                const char *target, h5fast_file **file, bool *exists,
                                h5fast_error *error) {
  const h5fast_file *from = state->from;
  run_search(state, route, target);
  *exists = state->found;
  if (state->refused) return refuse(from, object, target, why_outside(state), error);
  if (state->found) return open_found(state, object, file, error);
  return h5fast_fail(error, H5FAST_E_NOT_FOUND, from->name, object,
                     "refers to the file '%.160s', which is missing; put it beside this one%s",
                     target,
                     from->options.external == H5FAST_EXTERNAL_ANY
                         ? " (external=\"any\" searched everywhere that libhdf5 does)"
                         : " (external=\"nearby\" looks nowhere else)");
}

h5fast_status h5fast_external_open(h5fast_file *from, const char *object, h5fast_route route,
                                   const char *target, h5fast_file **file, bool *exists,
                                   h5fast_error *error) {
  h5fast_external policy = from->options.external;
  *exists = true;
  if (policy == H5FAST_EXTERNAL_NONE) {
    return refuse(from, object, target, "which external=\"none\" forbids", error);
  }
  bool has_url = h5fast_source_has_url(from->source);
  if (policy != H5FAST_EXTERNAL_ANY && (has_url ? from->source->in_archive : !from->boundary)) {
    return refuse(from, object, target,
                  "but external=\"nearby\" allows none for a file in memory or in an archive",
                  error);
  }
  search *state = calloc(1, sizeof *state);
  if (!state) return h5fast_fail_memory(error, from->name, object);
  state->from = from;
  h5fast_status status = has_url ? open_beside(state, object, target, file, exists, error)
                                 : open_local(state, object, route, target, file, exists, error);
  free(state);
  return status;
}
