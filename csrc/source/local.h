/* What local.c lends to parked.c. */
#ifndef H5FAST_SOURCE_LOCAL_H
#define H5FAST_SOURCE_LOCAL_H

#include "source/kind.h"

h5fast_status h5fast_local_read(const h5fast_source *source, const h5fast_read *reads, int count,
                                const char *object, h5fast_error *error);
void h5fast_local_close(h5fast_source *source, bool is_last);
/* Leaves the source with no descriptor. Fails only for lack of memory. */
bool h5fast_local_let_go(h5fast_source *source);
/* Reports errno, as the reason why it cannot do that. */
h5fast_status h5fast_local_fail_system(const char *name, const char *object, const char *doing,
                                       h5fast_error *error);

#endif
