/* The `external` option: which other files a file may make us read. */
#ifndef H5FAST_EXTERNAL_H
#define H5FAST_EXTERNAL_H

#include "model/object.h"

typedef enum { H5FAST_ROUTE_LINK, H5FAST_ROUTE_VIRTUAL } h5fast_route;

/* Searches for the file `target` that `object` names, as `from`'s policy allows, and opens it with
 * `from`'s options and boundary. H5FAST_E_EXTERNAL if it is refused, H5FAST_E_NOT_FOUND if it is
 * allowed but absent. `exists` tells a refused file from a refused name with nothing behind it;
 * messages do not, since a stranger may read them. */
h5fast_status h5fast_external_open(h5fast_file *from, const char *object, h5fast_route route,
                                   const char *target, h5fast_file **file, bool *exists,
                                   h5fast_error *error);

#endif
