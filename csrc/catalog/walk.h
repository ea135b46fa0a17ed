/* The one walk of a tree: a group, and then every link below it, depth first. It never leaves the
 * file, and goes on past an object that cannot be read. */
#ifndef H5FAST_WALK_H
#define H5FAST_WALK_H

#include "catalog/object.h"

typedef struct {
  int depth;       /* most levels below the group; -1 for no limit */
  bool as_created; /* siblings in creation order where that is tracked, and not by name */
  /* By default only hard links are followed and a group is entered once, so the work is linear in
   * the file's links. This follows soft links too, and enters a group by every path but one from
   * within itself. Forty groups that each link twice to the next have a trillion paths, so far more
   * repeats than any real file has are H5FAST_E_LIMIT. */
  bool every_path;
  bool (*is_stopped)(void); /* NULL, or as in h5fast_listing */
} h5fast_walk_options;

/* It, and all that it points to, lasts until the walk's next call. */
typedef struct {
  h5fast_link link; /* zeros for the group that is walked */
  int depth;        /* 0 for that group */
  const h5fast_object *parent;
  h5fast_object *object;     /* NULL if the link was not followed, or leads nowhere */
  const h5fast_error *error; /* why the object could not be opened or listed, or NULL */
  bool is_unopened_dataset;  /* so `error` hides nothing below it */
  bool is_repeat;            /* an earlier entry had this object */
  bool leaves_file;          /* the link, or one behind it, is external */
  /* For a group. */
  int64_t link_count;
  const char *listed_under; /* the path under which its links were listed instead, or NULL */
  bool is_cycle;            /* that path is an ancestor's */
  bool is_cut;              /* its links lie below the depth limit */
} h5fast_walk_entry;

typedef struct h5fast_walk h5fast_walk;

/* NULL for want of memory. */
h5fast_walk *h5fast_walk_create(h5fast_object *group, const h5fast_walk_options *options);
void h5fast_walk_destroy(h5fast_walk *walk);

/* The link that the walk will meet next, before anything behind it is read. False if none. */
bool h5fast_walk_peek(const h5fast_walk *walk, const h5fast_object **parent, const char **name);

enum { H5FAST_MOST_WALK_ENTRIES = 256 };

/* Gives up to `most` more entries, and none at the end. It fails only if the walk cannot go on:
 * the file was closed or changed, or there is no memory. Earlier entries are still given then. */
h5fast_status h5fast_walk_next(h5fast_walk *walk, size_t most, const h5fast_walk_entry **entries,
                               size_t *count, h5fast_error *error);

#endif
