/* Finds the HDF5 file inside a zip archive, such as a .keras model. */
#ifndef H5FAST_ZIP_H
#define H5FAST_ZIP_H

#include "source/source.h"

/* Narrows the source to the member model.weights.h5, or else to its only HDF5 member: in place if
 * that is stored, inflated into at most `max_bytes` of memory if not. Of two members with
 * one name it takes the last. It verifies the checksum of what it inflates; crc.h does that of a
 * stored member. */
h5fast_status h5fast_zip_narrow(h5fast_source *source, int64_t max_bytes, h5fast_error *error);

#endif
