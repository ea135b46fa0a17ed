/* Feeds the kernels, which know only packed elements in this machine's byte order. Any other
 * layout is gathered into, or scattered from, a block that never leaves the first-level cache. */
#include <string.h>

#include "convert/item_map.h"
#include "convert/kernels.h"

#define BLOCK_BYTES 2048
/* Shorter runs are mostly partial cache lines, which stream badly. */
#define LEAST_STREAMED_BYTES 1024
/* Shorter runs gain less from vectors than the call costs. */
#define LEAST_VECTOR_ITEMS 16

/* Where the elements come from: items `stride` bytes apart, or planes read with that step. */
typedef struct {
  const uint8_t *bytes;
  ptrdiff_t stride;
  size_t plane_size; /* 0 unless they are in planes */
} origin;

size_t h5fast_dtype_bytes(h5fast_dtype dtype) {
  return h5fast_item_size(dtype);
}

const char *h5fast_dtype_text(h5fast_dtype dtype) {
  static const char *const names[] = {
      "other",  "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",
      "uint32", "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return names[h5fast_item_size(dtype) ? dtype : H5FAST_OTHER];
}

static uint8_t swap_width(h5fast_dtype dtype, bool swapped) {
  size_t width = h5fast_item_size(dtype) >> h5fast_is_complex(dtype);
  return swapped && width > 1 ? (uint8_t)width : 0;
}

static bool copy(const h5fast_converter *converter, const uint8_t *from, uint8_t *to, size_t count,
                 bool stream) {
  if (stream) {
    converter->instructions->stream(from, to, count * converter->to_size);
  } else {
    memcpy(to, from, count * converter->to_size);
  }
  return true;
}

bool h5fast_converter_init_with(h5fast_converter *converter, const h5fast_conversion *conversion,
                                const h5fast_instructions *instructions) {
  if (conversion->items) {
    *converter = (h5fast_converter){.conversion = *conversion,
                                    .from_size = (uint32_t)conversion->items->from_size,
                                    .to_size = (uint32_t)conversion->items->to_size,
                                    .copies = conversion->items->copies};
    return true;
  }
  const h5fast_dtype from = conversion->from, to = conversion->to;
  const bool scaled = h5fast_is_scaled(conversion);
  if (!h5fast_item_size(from) || !h5fast_item_size(to)) return false;
  if (h5fast_is_complex(from) != h5fast_is_complex(to)) return false;
  if (scaled && !h5fast_is_float(to)) return false;

  *converter = (h5fast_converter){
      .conversion = *conversion,
      .from_size = (uint8_t)h5fast_item_size(from),
      .to_size = (uint8_t)h5fast_item_size(to),
      .from_swap = swap_width(from, conversion->from_swapped),
      .to_swap = swap_width(to, conversion->to_swapped),
      /* A stored bool may be any byte, and NumPy's must be 0 or 1. */
      .same_values = from == to && from != H5FAST_BOOL && !scaled,
      .instructions = instructions,
  };
  if (converter->same_values) {
    /* Two byte swaps cancel, and a single one can be done while reading. */
    converter->from_swap ^= converter->to_swap;
    converter->to_swap = 0;
    converter->copies = !converter->from_swap;
    converter->kernel = converter->portable = copy;
  } else {
    h5fast_kernel faster = instructions->find(conversion);
    converter->portable = h5fast_portable_find(conversion);
    converter->kernel = faster ? faster : converter->portable;
  }
  return true;
}

bool h5fast_converter_init(h5fast_converter *converter, const h5fast_conversion *conversion) {
  return h5fast_converter_init_with(converter, conversion, h5fast_instructions_chosen());
}

static void move(const h5fast_converter *converter, size_t size, size_t swap, const uint8_t *from,
                 ptrdiff_t from_stride, uint8_t *to, ptrdiff_t to_stride, size_t count) {
  if (swap && count >= LEAST_VECTOR_ITEMS && from_stride == (ptrdiff_t)size &&
      to_stride == (ptrdiff_t)size) {
    converter->instructions->swap(swap, from, to, swap == size ? count : 2 * count);
  } else {
    h5fast_move(size, swap, from, from_stride, to, to_stride, count);
  }
}

/* Packs elements [first, first + count) into `to`, in this machine's byte order. */
static void gather(const h5fast_converter *converter, const origin *from, size_t first, uint8_t *to,
                   size_t count) {
  const size_t size = converter->from_size, swap = converter->from_swap;
  const uint8_t *start = from->bytes + (ptrdiff_t)first * from->stride;
  if (!from->plane_size) {
    move(converter, size, swap, start, from->stride, to, (ptrdiff_t)size, count);
    return;
  }
  /* Taking the planes in another order swaps the bytes for nothing. */
  const uint8_t *planes[H5FAST_LARGEST_ITEM];
  const size_t flip = swap ? swap - 1 : 0;
  for (size_t byte = 0; byte < size; byte++)
    planes[byte] = start + (byte ^ flip) * from->plane_size;
  if (from->stride == 1 && count >= LEAST_VECTOR_ITEMS) {
    converter->instructions->unshuffle(size, planes, to, count);
  } else {
    h5fast_portable_unshuffle(size, planes, from->stride, to, 0, count);
  }
}

/* The portable kernels cannot stream by themselves. */
static bool kernel_streams(const h5fast_converter *converter) {
  return converter->same_values || converter->kernel != converter->portable;
}

/* Converts elements [first, end), whose element 0 goes to `to`. */
static bool convert_range(const h5fast_converter *converter, const origin *from, uint8_t *to,
                          ptrdiff_t to_stride, size_t first, size_t end, bool stream) {
  _Alignas(H5FAST_CACHE_LINE) uint8_t gathered[BLOCK_BYTES], converted[BLOCK_BYTES];
  const size_t from_size = converter->from_size, to_size = converter->to_size;
  const bool gathers =
      from->plane_size || converter->from_swap || from->stride != (ptrdiff_t)from_size;
  const bool relays = stream && !kernel_streams(converter);
  const bool scatters = relays || converter->to_swap || to_stride != (ptrdiff_t)to_size;

  if (first == end) return true;
  if (converter->same_values && gathers && !scatters && !stream) {
    gather(converter, from, first, to + first * to_size, end - first);
    return true;
  }
  const size_t block = gathers || scatters
                           ? (size_t)BLOCK_BYTES >> __builtin_ctzl(H5FAST_MAX(from_size, to_size))
                           : end - first;
  for (size_t count; first < end; first += count) {
    count = H5FAST_MIN(block, end - first);
    const uint8_t *source = gathers ? gathered : from->bytes + first * from_size;
    uint8_t *target = to + (ptrdiff_t)first * to_stride;
    if (gathers) gather(converter, from, first, gathered, count);
    if (!scatters) {
      if (!converter->kernel(converter, source, target, count, stream)) return false;
      continue;
    }
    if (!converter->same_values) {
      if (!converter->kernel(converter, source, converted, count, false)) return false;
      source = converted;
    }
    if (relays) {
      converter->instructions->stream(source, target, count * to_size);
    } else {
      move(converter, to_size, converter->to_swap, source, (ptrdiff_t)to_size, target, to_stride,
           count);
    }
  }
  return true;
}

static bool streams(const h5fast_converter *converter, const uint8_t *to, size_t count) {
  return converter->conversion.streaming &&
         count * converter->to_size >=
             (converter->streams_short_runs ? H5FAST_CACHE_LINE : LEAST_STREAMED_BYTES) &&
         converter->instructions->stream && !converter->to_swap &&
         ((uintptr_t)to & (converter->to_size - 1u)) == 0;
}

/* Whether one call of the kernel can stream the whole run. */
static bool streams_whole(const h5fast_converter *converter, const uint8_t *to, size_t count) {
  return kernel_streams(converter) &&
         ((uintptr_t)to | count * converter->to_size) % H5FAST_CACHE_LINE == 0;
}

static bool convert_any(const h5fast_converter *converter, const origin *from, uint8_t *to,
                        ptrdiff_t to_stride, size_t count) {
  const size_t size = converter->to_size;
  if (from->stride == 0 && count > 1) {
    uint8_t item[H5FAST_LARGEST_ITEM];
    if (!convert_range(converter, from, item, (ptrdiff_t)size, 0, 1, false)) return false;
    h5fast_repeat(size, item, to, to_stride, count);
    return true;
  }
  if (to_stride != (ptrdiff_t)size || !streams(converter, to, count)) {
    return convert_range(converter, from, to, to_stride, 0, count, false);
  }
  const size_t head = -(uintptr_t)to % H5FAST_CACHE_LINE / size;
  const size_t tail = count - (uintptr_t)(to + count * size) % H5FAST_CACHE_LINE / size;
  return convert_range(converter, from, to, to_stride, 0, head, false) &&
         convert_range(converter, from, to, to_stride, head, tail, true) &&
         convert_range(converter, from, to, to_stride, tail, count, false);
}

bool h5fast_convert_numbers(const h5fast_converter *converter, const void *from, size_t plane_size,
                            ptrdiff_t from_stride, void *to, ptrdiff_t to_stride, size_t count) {
  const bool packed = from_stride == converter->from_size && to_stride == converter->to_size;
  if (!plane_size && (packed || count == 1)) {
    const bool stream = streams(converter, to, count);
    if (!(converter->from_swap | converter->to_swap) &&
        (!stream || streams_whole(converter, to, count))) {
      return converter->kernel(converter, from, to, count, stream);
    }
  } else if (!plane_size && converter->same_values && from_stride != 0) {
    h5fast_move(converter->to_size, converter->from_swap, from, from_stride, to, to_stride, count);
    return true;
  }
  return convert_any(converter, &(origin){from, from_stride, plane_size}, to, to_stride, count);
}
