/* Which stored types are plain numbers. Every field counts: a 12-bit integer has the class and size
 * of an int16, and bfloat16 those of a float16. */
#include <string.h>

#include "hdf5/describe.h"
#include "hdf5/versions.h"

#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? H5T_ORDER_LE : H5T_ORDER_BE)

static bool fills_its_bytes(hid_t id, size_t size) {
  return H5Tget_precision(id) == 8 * size && H5Tget_offset(id) == 0;
}

static void describe_integer(hid_t id, bool is_signed, h5fast_type *type) {
  if (type->size > 8) return;
  int width = type->size > 4 ? 3 : type->size > 2 ? 2 : type->size > 1;
  type->dtype = (h5fast_dtype)((is_signed ? H5FAST_I8 : H5FAST_U8) + width);
  type->widened = type->size != (size_t)1 << width || !fills_its_bytes(id, type->size);
  type->swapped = !type->widened && type->size > 1 && H5Tget_order(id) != NATIVE_ORDER;
}

static void describe_float(hid_t id, h5fast_type *type) {
  static const struct {
    h5fast_dtype dtype;
    size_t size, exponent_bits, mantissa_bits;
  } formats[] = {{H5FAST_F32, 4, 8, 23},
                 {H5FAST_F64, 8, 11, 52},
                 {H5FAST_F16, 2, 5, 10},
                 {H5FAST_BF16, 2, 8, 7}};
  size_t sign_at, exponent_at, exponent_bits, mantissa_at, mantissa_bits;
  if (H5Tget_fields(id, &sign_at, &exponent_at, &exponent_bits, &mantissa_at, &mantissa_bits) < 0) {
    return;
  }
  size_t bias = H5Tget_ebias(id);
  H5T_order_t order = H5Tget_order(id);
  bool is_ieee = (order == H5T_ORDER_LE || order == H5T_ORDER_BE) && mantissa_at == 0 &&
                 exponent_at == mantissa_bits && sign_at == 8 * type->size - 1 &&
                 H5Tget_norm(id) == H5T_NORM_IMPLIED && fills_its_bytes(id, type->size);
  for (size_t i = 0; is_ieee && i < sizeof formats / sizeof *formats; i++) {
    if (type->size == formats[i].size && exponent_bits == formats[i].exponent_bits &&
        mantissa_bits == formats[i].mantissa_bits && bias == (1u << (exponent_bits - 1)) - 1) {
      type->dtype = formats[i].dtype;
      type->swapped = order != NATIVE_ORDER;
      return;
    }
  }
  /* libhdf5 misreads the common 8-bit floats, which have no infinities. */
  for (size_t i = 0; type->size > 1 && i < 2; i++) {
    size_t their_bias = (1u << (formats[i].exponent_bits - 1)) - 1;
    if (exponent_bits <= formats[i].exponent_bits && mantissa_bits <= formats[i].mantissa_bits &&
        bias <= their_bias && (1u << exponent_bits) <= bias + their_bias + 2) {
      type->dtype = formats[i].dtype;
      type->widened = true;
      return;
    }
  }
}

static bool member_is_named(hid_t id, unsigned index, const char *expected) {
  char *name = H5Tget_member_name(id, index);
  bool matches = name && strcmp(name, expected) == 0;
  H5free_memory(name);
  return matches;
}

static bool enum_maps(hid_t id, const h5fast_type *type, const char *name, uint8_t expected) {
  uint8_t value[8] = {0}, wanted[8] = {0};
  wanted[H5Tget_order(id) == H5T_ORDER_BE ? type->size - 1 : 0] = expected;
  return H5Tenum_valueof(id, name, value) >= 0 && memcmp(value, wanted, sizeof value) == 0;
}

static void describe_enum(hid_t id, h5fast_type *type) {
  hid_t base = H5Tget_super(id);
  if (base < 0) return;
  if (H5Tget_size(base) == type->size) {
    describe_integer(base, H5Tget_sign(base) == H5T_SGN_2, type);
  }
  H5Tclose(base);
  if (type->dtype == H5FAST_OTHER || H5Tget_nmembers(id) != 2) return;
  if (enum_maps(id, type, "FALSE", 0) && enum_maps(id, type, "TRUE", 1)) {
    type->type_class = H5FAST_CLASS_BOOL;
    if (type->size == 1 && !type->widened) type->dtype = H5FAST_BOOL;
  }
}

/* Takes over `part`, the type of both halves. */
static void describe_complex(hid_t part, bool packed, h5fast_type *type) {
  h5fast_type half = {.size = H5Tget_size(part)};
  if (H5Tget_class(part) == H5T_FLOAT) {
    type->type_class = H5FAST_CLASS_COMPLEX;
    describe_float(part, &half);
  }
  H5Tclose(part);
  if (!packed || half.widened || type->size != 2 * half.size) return;
  if (half.dtype != H5FAST_F32 && half.dtype != H5FAST_F64) return;
  type->dtype = half.dtype == H5FAST_F32 ? H5FAST_C64 : H5FAST_C128;
  type->swapped = half.swapped;
}

static void describe_compound(hid_t id, h5fast_type *type) {
  if (H5Tget_nmembers(id) != 2 || !member_is_named(id, 0, "r") || !member_is_named(id, 1, "i")) {
    return;
  }
  hid_t real = H5Tget_member_type(id, 0), imaginary = H5Tget_member_type(id, 1);
  bool packed = H5Tget_member_offset(id, 0) == 0 && 2 * H5Tget_member_offset(id, 1) == type->size;
  if (H5Tequal(real, imaginary) > 0) {
    describe_complex(real, packed, type);
  } else {
    H5Tclose(real);
  }
  H5Tclose(imaginary);
}

bool h5fast_type_describe(int64_t id, h5fast_type *type) {
  *type = (h5fast_type){.size = H5Tget_size(id)};
  if (type->size == 0) return false;
  switch (H5Tget_class(id)) {
    case H5T_INTEGER:
      type->type_class = H5FAST_CLASS_INTEGER;
      describe_integer(id, H5Tget_sign(id) == H5T_SGN_2, type);
      return true;
    case H5T_FLOAT:
      type->type_class = H5FAST_CLASS_FLOAT;
      describe_float(id, type);
      return true;
    case H5T_ENUM:
      type->type_class = H5FAST_CLASS_ENUM;
      describe_enum(id, type);
      return true;
    case H5T_BITFIELD:
      type->type_class = H5FAST_CLASS_BITFIELD;
      describe_integer(id, false, type);
      /* libhdf5 does not convert bitfields to integers. */
      if (type->widened) type->dtype = H5FAST_OTHER;
      return true;
    case H5T_OPAQUE:
      type->type_class = H5FAST_CLASS_OPAQUE;
      if (type->size == 2) type->dtype = H5FAST_U16;
      type->swapped = type->size == 2 && NATIVE_ORDER != H5T_ORDER_LE;
      return true;
    case H5T_COMPOUND:
      type->type_class = H5FAST_CLASS_COMPOUND;
      describe_compound(id, type);
      return true;
#if H5_VERSION_GE(2, 0, 0)
    case H5T_COMPLEX:
      type->type_class = H5FAST_CLASS_COMPLEX;
      describe_complex(H5Tget_super(id), true, type);
      return true;
#endif
    case H5T_STRING:
      type->type_class = H5FAST_CLASS_STRING;
      return true;
    case H5T_REFERENCE:
      type->type_class = H5FAST_CLASS_REFERENCE;
      return true;
    case H5T_VLEN:
      type->type_class = H5FAST_CLASS_VLEN;
      return true;
    case H5T_ARRAY:
      type->type_class = H5FAST_CLASS_ARRAY;
      return true;
    case H5T_TIME:
      type->type_class = H5FAST_CLASS_TIME;
      return true;
    default:
      return false;
  }
}

/* Takes over `part`. */
static bool part_has_pointers(hid_t part) {
  bool has = part < 0 || h5fast_type_has_pointers(part);
  H5Tclose(part);
  return has;
}

bool h5fast_type_has_pointers(int64_t id) {
  switch (H5Tget_class(id)) {
    case H5T_STRING:
      return H5Tis_variable_str(id) != 0;
    case H5T_ARRAY:
      return part_has_pointers(H5Tget_super(id));
    case H5T_COMPOUND:
      for (int i = H5Tget_nmembers(id); i-- > 0;) {
        if (part_has_pointers(H5Tget_member_type(id, (unsigned)i))) return true;
      }
      return false;
    case H5T_VLEN:
    case H5T_REFERENCE:
      return true;
    default:
      return false;
  }
}

int64_t h5fast_type_native_id(h5fast_dtype dtype) {
  const hid_t ids[H5FAST_C128 + 1] = {
      [H5FAST_I8] = H5T_NATIVE_INT8,    [H5FAST_I16] = H5T_NATIVE_INT16,
      [H5FAST_I32] = H5T_NATIVE_INT32,  [H5FAST_I64] = H5T_NATIVE_INT64,
      [H5FAST_U8] = H5T_NATIVE_UINT8,   [H5FAST_U16] = H5T_NATIVE_UINT16,
      [H5FAST_U32] = H5T_NATIVE_UINT32, [H5FAST_U64] = H5T_NATIVE_UINT64,
      [H5FAST_F32] = H5T_NATIVE_FLOAT,  [H5FAST_F64] = H5T_NATIVE_DOUBLE};
  return ids[dtype] ? ids[dtype] : H5I_INVALID_HID;
}
