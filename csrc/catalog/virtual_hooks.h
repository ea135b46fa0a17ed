/* All that the catalog knows of virtual datasets. virtual/ provides these calls, and uses the
 * catalog in turn, because the format is recursive here: a dataset's sources are datasets. */
#ifndef H5FAST_VIRTUAL_HOOKS_H
#define H5FAST_VIRTUAL_HOOKS_H

#include "model/object.h"

/* Sets a fresh description's `virtual`, its `damage`, and its shape, which may depend on its
 * sources. */
h5fast_status h5fast_virtual_prepare(h5fast_object *dataset, h5fast_error *error);

/* For a file that is being closed, and for one that is being freed. */
void h5fast_virtuals_close(h5fast_file *file);
void h5fast_virtuals_free(h5fast_file *file);

/* Closes the sources that are only kept open for later reads, if they hold a descriptor. */
void h5fast_virtual_sources_give_way(void);

#endif
