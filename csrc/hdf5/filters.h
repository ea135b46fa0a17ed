/* Lends our codecs to libhdf5 for the general path. */
#ifndef H5FAST_FILTERS_H
#define H5FAST_FILTERS_H

#include "base/base.h"

/* Under the lock. Registers our decode-only lzf, lz4, zstd or blosc filter; false for other ids. */
bool h5fast_filter_register(uint32_t id);

#endif
