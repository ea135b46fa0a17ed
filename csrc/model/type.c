/* Which stored types are plain numbers, and each type's memory form. Every field counts: a 12-bit
 * integer has the class and size of an int16, and bfloat16 those of a float16. */
#include "model/type.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#define NATIVE_ORDER \
  (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? H5FAST_ORDER_LITTLE : H5FAST_ORDER_BIG)

static bool fills_its_bytes(const h5fast_type *type) {
  return type->precision == 8 * type->size && type->bit_offset == 0;
}

static void complete_integer(h5fast_type *type) {
  int width = type->size > 4 ? 3 : type->size > 2 ? 2 : type->size > 1;
  type->memory_size = (size_t)1 << width;
  type->widened = type->size != type->memory_size || !fills_its_bytes(type);
  type->swapped = !type->widened && type->size > 1 && type->order != NATIVE_ORDER;
  /* libhdf5 does not convert bitfields to integers. */
  if (type->size > 8 || (type->widened && type->type_class == H5FAST_CLASS_BITFIELD)) return;
  type->dtype = (h5fast_dtype)((type->is_signed ? H5FAST_I8 : H5FAST_U8) + width);
}

typedef struct {
  h5fast_dtype dtype;
  size_t size;
  unsigned exponent_bits, mantissa_bits;
  bool implies_leading_bit;
} float_format;

static unsigned bias_of(const float_format *format) {
  return (1u << (format->exponent_bits - 1)) - 1;
}

static bool is_exactly(const h5fast_type *type, const float_format *format) {
  return type->size == format->size && type->order != H5FAST_ORDER_VAX && type->bit_offset == 0 &&
         type->mantissa_at == 0 && type->mantissa_bits == format->mantissa_bits &&
         type->exponent_at == format->mantissa_bits &&
         type->exponent_bits == format->exponent_bits && type->exponent_bias == bias_of(format) &&
         type->sign_at == format->mantissa_bits + format->exponent_bits &&
         type->precision == type->sign_at + 1 &&
         type->implies_leading_bit == format->implies_leading_bit;
}

static bool fits_in(const h5fast_type *type, const float_format *format) {
  return type->exponent_bits <= format->exponent_bits &&
         type->mantissa_bits <= format->mantissa_bits && type->exponent_bias <= bias_of(format) &&
         (1u << type->exponent_bits) <= type->exponent_bias + bias_of(format) + 2;
}

static void complete_float(h5fast_type *type) {
  enum { IS_X87 = LDBL_MANT_DIG == 64 };
  static const float_format formats[] = {
      {H5FAST_F32, 4, 8, 23, true},
      {H5FAST_F64, 8, 11, 52, true},
      {H5FAST_F16, 2, 5, 10, true},
      {H5FAST_BF16, 2, 8, 7, true},
      {H5FAST_OTHER, sizeof(long double), 15, LDBL_MANT_DIG - !IS_X87, !IS_X87},
      /* libhdf5 takes this 8-bit format's largest values for infinity, so it is left as it is. */
      {H5FAST_OTHER, 1, 4, 3, true}};
  for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
    if (!is_exactly(type, &formats[i])) continue;
    type->dtype = formats[i].dtype;
    type->swapped = type->size > 1 && type->order != NATIVE_ORDER;
    return;
  }
  const float_format *wide = &formats[fits_in(type, formats)       ? 0
                                      : fits_in(type, formats + 1) ? 1
                                                                   : 4];
  type->widened = true;
  type->memory_size = wide->size;
  if (type->size > 1) type->dtype = wide->dtype;
}

static void take_number_from(h5fast_type *type, const h5fast_type *base) {
  type->dtype = base->dtype;
  type->swapped = base->swapped;
}

static bool enum_maps(const h5fast_type *type, const char *name, uint8_t expected) {
  uint8_t wanted[8] = {0};
  wanted[type->base->order == H5FAST_ORDER_BIG ? type->size - 1 : 0] = expected;
  const h5fast_member *member = &type->members[strcmp(type->members[0].name, name) != 0];
  return strcmp(member->name, name) == 0 && memcmp(member->value, wanted, type->size) == 0;
}

static void complete_enum(h5fast_type *type) {
  take_number_from(type, type->base);
  type->memory_size = type->base->memory_size;
  if (type->dtype == H5FAST_OTHER || type->member_count != 2) return;
  if (enum_maps(type, "FALSE", 0) && enum_maps(type, "TRUE", 1)) {
    type->type_class = H5FAST_CLASS_BOOL;
    if (type->size == 1 && !type->widened) type->dtype = H5FAST_BOOL;
  }
}

/* For two of `part`, side by side. */
static void take_complex_from(h5fast_type *type, const h5fast_type *part) {
  if (part->widened || (part->dtype != H5FAST_F32 && part->dtype != H5FAST_F64)) return;
  type->dtype = part->dtype == H5FAST_F32 ? H5FAST_C64 : H5FAST_C128;
  type->swapped = part->swapped;
}

static void recognise_complex(h5fast_type *type) {
  const h5fast_member *real = type->members, *imaginary = real + 1;
  if (type->member_count != 2 || strcmp(real->name, "r") || strcmp(imaginary->name, "i") ||
      real->type->type_class != H5FAST_CLASS_FLOAT ||
      real->type->message_size != imaginary->type->message_size ||
      memcmp(real->type->message, imaginary->type->message, real->type->message_size)) {
    return;
  }
  type->type_class = H5FAST_CLASS_COMPLEX;
  if (real->offset == 0 && imaginary->offset == real->type->size &&
      type->size == 2 * real->type->size) {
    take_complex_from(type, real->type);
  }
}

static void inherit(h5fast_type *type, const h5fast_type *part) {
  type->widened |= part->widened;
  type->has_pointers |= part->has_pointers;
  type->as_stored &= part->as_stored;
}

static int compare_offsets(const void *left, const void *right) {
  const h5fast_member *a = left, *b = right;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static void pack_members(h5fast_type *type) {
  type->memory_size = 0;
  for (int i = 0; i < type->member_count; i++) {
    type->members[i].memory_offset = type->memory_size;
    type->memory_size = (size_t)h5fast_size_add((int64_t)type->memory_size,
                                                (int64_t)type->members[i].type->memory_size);
  }
}

/* Whether a member that has grown runs into another, or past the record's end. */
static bool members_collide(const h5fast_type *type) {
  const h5fast_member *end = type->members + type->member_count;
  for (const h5fast_member *member = type->members; member < end; member++) {
    if (!member->type->widened) continue;
    size_t stop = member->memory_offset + member->type->memory_size;
    if (stop > type->memory_size) return true;
    for (const h5fast_member *other = type->members; other < end; other++) {
      if (other->memory_offset > member->memory_offset && other->memory_offset < stop) return true;
    }
  }
  return false;
}

/* As libhdf5 shows a record, and so h5py: if it holds pointers, its members are put in the order of
 * their offsets, and each moves by as much as the pointers before it have changed in size. */
static void complete_record(h5fast_type *type) {
  for (int i = 0; i < type->member_count; i++) inherit(type, type->members[i].type);
  if (type->has_pointers) {
    qsort(type->members, (size_t)type->member_count, sizeof *type->members, compare_offsets);
  }
  for (h5fast_member *member = type->members; member < type->members + type->member_count;
       member++) {
    member->memory_offset = member->offset + (type->memory_size - type->size);
    if (member->type->has_pointers) {
      type->memory_size += member->type->memory_size - member->type->size;
    }
  }
  if (type->widened && members_collide(type)) pack_members(type);
  recognise_complex(type);
}

static void complete_pointer(h5fast_type *type, size_t memory_size) {
  type->has_pointers = true;
  type->memory_size = memory_size;
}

void h5fast_type_complete(h5fast_type *type) {
  type->memory_size = type->size;
  type->as_stored = true;
  if (type->base) inherit(type, type->base);
  switch (type->type_class) {
    case H5FAST_CLASS_INTEGER:
    case H5FAST_CLASS_BITFIELD:
      complete_integer(type);
      break;
    case H5FAST_CLASS_FLOAT:
      complete_float(type);
      break;
    case H5FAST_CLASS_ENUM:
      complete_enum(type);
      break;
    case H5FAST_CLASS_COMPLEX:
      take_complex_from(type, type->base);
      break;
    case H5FAST_CLASS_OPAQUE:
      if (type->size == 2) type->dtype = H5FAST_U16;
      type->swapped = type->size == 2 && NATIVE_ORDER != H5FAST_ORDER_LITTLE;
      break;
    case H5FAST_CLASS_STRING:
      if (type->is_variable) complete_pointer(type, sizeof(char *));
      type->as_stored = type->padding == H5FAST_PAD_NULS;
      break;
    case H5FAST_CLASS_COMPOUND:
      complete_record(type);
      break;
    case H5FAST_CLASS_REFERENCE:
      complete_pointer(type, type->reference_kind == H5FAST_REFERENCE_OBJECT ? sizeof(uint64_t)
                             : type->reference_kind == H5FAST_REFERENCE_REGION
                                 ? H5FAST_REGION_REFERENCE_BYTES
                                 : type->size);
      break;
    case H5FAST_CLASS_VLEN:
      complete_pointer(type, sizeof(h5fast_sequence));
      break;
    case H5FAST_CLASS_ARRAY:
      type->memory_size =
          (size_t)h5fast_size_of_shape(type->rank, type->shape, (int64_t)type->base->memory_size);
      break;
    default:
      break;
  }
  type->as_stored &= !type->widened && !type->has_pointers;
}

bool h5fast_type_select(const h5fast_type *record, const int *numbers, int count,
                        h5fast_arena *arena, h5fast_type *selected) {
  *selected = (h5fast_type){.type_class = H5FAST_CLASS_COMPOUND,
                            .size = record->size,
                            .member_count = count,
                            .members = h5fast_arena_take(arena, count, sizeof(h5fast_member))};
  if (!selected->members) return false;
  for (int i = 0; i < count; i++) {
    selected->members[i] = record->members[numbers[i]];
    inherit(selected, selected->members[i].type);
  }
  pack_members(selected);
  return true;
}

bool h5fast_types_are_alike(const h5fast_type *a, const h5fast_type *b) {
  if (a->type_class != b->type_class || a->size != b->size || a->rank != b->rank ||
      a->member_count != b->member_count || !a->base != !b->base ||
      a->is_variable != b->is_variable || (a->base && !h5fast_types_are_alike(a->base, b->base))) {
    return false;
  }
  for (int axis = 0; axis < a->rank; axis++) {
    if (a->shape[axis] != b->shape[axis]) return false;
  }
  for (int i = 0; i < a->member_count; i++) {
    const h5fast_member *left = &a->members[i], *right = &b->members[i];
    if (strcmp(left->name, right->name) != 0 || !left->type != !right->type ||
        (left->type
             ? left->offset != right->offset || !h5fast_types_are_alike(left->type, right->type)
             : memcmp(left->value, right->value, a->size) != 0)) {
      return false;
    }
  }
  if (a->base || a->member_count || a->is_variable) return true;
  if (a->type_class == H5FAST_CLASS_OPAQUE) return strcmp(a->tag, b->tag) == 0;
  return a->order == b->order && a->is_signed == b->is_signed && a->bit_offset == b->bit_offset &&
         a->precision == b->precision && a->sign_at == b->sign_at &&
         a->exponent_at == b->exponent_at && a->exponent_bits == b->exponent_bits &&
         a->mantissa_at == b->mantissa_at && a->mantissa_bits == b->mantissa_bits &&
         a->exponent_bias == b->exponent_bias && a->implies_leading_bit == b->implies_leading_bit &&
         a->padding == b->padding && a->reference_kind == b->reference_kind;
}
