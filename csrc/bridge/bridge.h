/* All that the Cython sees of the core. */
#ifndef H5FAST_BRIDGE_H
#define H5FAST_BRIDGE_H

#include "catalog/dataset.h"
#include "catalog/file.h"
#include "catalog/object.h"
#include "catalog/walk.h"
#include "codec/codec.h"
#include "convert/axis_scaling.h"
#include "convert/item_map.h"
#include "format/values.h"
#include "libhdf5/libhdf5.h"
#include "model/selection.h"
#include "os/machine.h"
#include "read/read.h"
#include "remote/transport.h"
#include "source/crc.h"
#include "source/hints.h"
#include "source/source.h"
#include "virtual/dataset.h"

#endif
