/* Looks at a source before libhdf5 does: is it HDF5, whole, and finished? */
#ifndef H5FAST_PROBE_H
#define H5FAST_PROBE_H

#include "source/source.h"

/* If the source is a zip archive rather than HDF5, narrows it to its HDF5 member: in place if
 * that is stored, inflated into memory (at most `max_bytes`) if not. Then finds and checks the
 * superblock. H5FAST_E_FORMAT says what the file is instead, or how many bytes it has and needs.
 * With `refuse_writers`, a file that libhdf5 is writing is H5FAST_E_CHANGED.
 * Call it before h5fast_source_map. On failure the caller still leaves the source. */
h5fast_status h5fast_probe(h5fast_source *source, bool refuse_writers, int64_t max_bytes,
                           int64_t *superblock_at, h5fast_error *error);

#endif
