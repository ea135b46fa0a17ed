/* Any bytes as an object header, through the shortcut for plain datasets. */
#include "convert/convert.h"
#include "fuzz.h"
#include "hdf5/plain.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  h5fast_plain plain;
  if (!h5fast_plain_recognise(data, size, &plain)) return 0;
  REQUIRE(plain.rank >= 0 && plain.rank <= H5FAST_MAX_NDIM);
  REQUIRE(plain.type.size == h5fast_dtype_bytes(plain.type.dtype));
  /* UBSan reports any overflow here. */
  int64_t bytes = (int64_t)plain.type.size;
  for (int axis = 0; axis < plain.rank; axis++) bytes *= plain.shape[axis];
  REQUIRE(bytes == plain.bytes && plain.address >= 0 && plain.address + bytes > 0);
  return 0;
}
