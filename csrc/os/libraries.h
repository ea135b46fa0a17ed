/* Shared libraries that are loaded at run time. */
#ifndef H5FAST_OS_LIBRARIES_H
#define H5FAST_OS_LIBRARIES_H

#include "base/base.h"

/* Loads the folder's libraries in turn, until `look` gives something for one, which stays loaded.
 * Returns that, or NULL. */
const void *h5fast_search_libraries(const char *folder,
                                    const void *(*look)(void *library, const void *context),
                                    const void *context);

/* NULL if the library has no such function. */
void (*h5fast_library_function(void *library, const char *name))(void);

#endif
