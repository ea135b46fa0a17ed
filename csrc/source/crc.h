/* Checking the CRC-32 of a stored zip member, out of the reads that are made anyway.
 *
 * Each long read notes the CRC of its own bytes, while they are in the processor's cache. Once most
 * of the member has been read, the rest is read too, and the parts' CRCs are joined. */
#ifndef H5FAST_SOURCE_CRC_H
#define H5FAST_SOURCE_CRC_H

#include "source/source.h"

/* Makes `source->crc` expect this value of all the source's bytes. False for want of memory. */
bool h5fast_crc_expect(h5fast_source *source, uint32_t expected);
uint32_t h5fast_crc_expected(const h5fast_source *source);

/* For a source that has a `crc`, after these bytes were read. It takes no lock. */
void h5fast_crc_note(const h5fast_source *source, const h5fast_read *read);

/* For a source that has a `crc`, at the end of a call that took about `taken` bytes of data.
 * H5FAST_E_FORMAT if the check is due and fails, or has failed before. */
h5fast_status h5fast_crc_settle(const h5fast_source *source, int64_t taken, h5fast_error *error);

#endif
