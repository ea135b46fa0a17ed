/*   bytes  field
 *   1      class in the low four bits, version in the high four
 *   3      flags, whose meaning depends on the class
 *   4      size of an item
 *   ...    the class's properties, which may hold further datatype messages */
#include "format/datatype.h"

#include "format/cursor.h"

enum { NEWEST_VERSION = 5 };

typedef struct {
  h5fast_cursor cursor;
  h5fast_arena *arena;
  const char **problem;
  int depth;
} decoder;

static h5fast_status damaged(decoder *in, const char *problem) {
  *in->problem = in->cursor.failed ? "it is cut short" : problem;
  return H5FAST_E_FORMAT;
}

static h5fast_status decode(decoder *in, h5fast_type *type);

static h5fast_status decode_part(decoder *in, h5fast_type **part) {
  if (in->depth == H5FAST_MAX_TYPE_DEPTH) {
    *in->problem = "a type nested more than 64 deep";
    return H5FAST_E_UNSUPPORTED;
  }
  if (!(*part = h5fast_arena_take(in->arena, 1, sizeof **part))) return H5FAST_E_MEMORY;
  in->depth++;
  H5FAST_TRY(decode(in, *part));
  in->depth--;
  return H5FAST_OK;
}

static h5fast_status decode_bits(decoder *in, uint32_t flags, h5fast_type *type) {
  type->order = flags & 1;
  type->bit_offset = (uint16_t)h5fast_take(&in->cursor, 2);
  type->precision = (uint16_t)h5fast_take(&in->cursor, 2);
  bool fits = type->precision > 0 && (size_t)type->bit_offset + type->precision <= 8 * type->size;
  return fits ? H5FAST_OK : damaged(in, "a number's bits lie outside its bytes");
}

static h5fast_status decode_float(decoder *in, unsigned version, uint32_t flags,
                                  h5fast_type *type) {
  H5FAST_TRY(decode_bits(in, flags, type));
  if (version >= 3 && flags & 0x40) type->order = H5FAST_ORDER_VAX;
  type->implies_leading_bit = (flags >> 4 & 3) == 2;
  type->sign_at = (uint8_t)(flags >> 8);
  type->exponent_at = (uint8_t)h5fast_take(&in->cursor, 1);
  type->exponent_bits = (uint8_t)h5fast_take(&in->cursor, 1);
  type->mantissa_at = (uint8_t)h5fast_take(&in->cursor, 1);
  type->mantissa_bits = (uint8_t)h5fast_take(&in->cursor, 1);
  type->exponent_bias = (uint32_t)h5fast_take(&in->cursor, 4);
  size_t bits = 8 * type->size;
  bool fits = type->exponent_bits && type->mantissa_bits && type->sign_at < bits &&
              (size_t)type->exponent_at + type->exponent_bits <= bits &&
              (size_t)type->mantissa_at + type->mantissa_bits <= bits;
  return fits ? H5FAST_OK : damaged(in, "a float's fields lie outside its bytes");
}

/* Leaves `count` lengths of 4 bytes behind, of which the first `rank` are the shape. */
static h5fast_status decode_shape(decoder *in, int rank, int count, h5fast_type *array) {
  if (rank > H5FAST_MAX_NDIM || rank > count) return damaged(in, "an array has too many axes");
  int64_t *shape = h5fast_arena_take(in->arena, count, sizeof *shape);
  if (!shape) return H5FAST_E_MEMORY;
  for (int axis = 0; axis < count; axis++) shape[axis] = (int64_t)h5fast_take(&in->cursor, 4);
  array->rank = rank;
  array->shape = shape;
  return H5FAST_OK;
}

static h5fast_status decode_array(decoder *in, unsigned version, h5fast_type *type) {
  int rank = (int)h5fast_take(&in->cursor, 1);
  if (version < 3) h5fast_take_bytes(&in->cursor, 3);
  H5FAST_TRY(decode_shape(in, rank, rank, type));
  if (version < 3) h5fast_take_bytes(&in->cursor, 4 * (size_t)rank); /* an unused permutation */
  H5FAST_TRY(decode_part(in, &type->base));
  int64_t size = h5fast_size_of_shape(rank, type->shape, (int64_t)type->base->size);
  return (size_t)size == type->size ? H5FAST_OK : damaged(in, "an array's size is not its items'");
}

/* Before there was an array class, a member could have up to four axes of its own. */
static h5fast_status decode_oldest_member(decoder *in, h5fast_member *member) {
  h5fast_type array = {.type_class = H5FAST_CLASS_ARRAY};
  int rank = (int)h5fast_take(&in->cursor, 1);
  h5fast_take_bytes(&in->cursor, 11);
  H5FAST_TRY(decode_shape(in, rank, 4, &array));
  H5FAST_TRY(decode_part(in, &member->type));
  if (rank == 0) return H5FAST_OK;
  array.base = member->type;
  array.size = (size_t)h5fast_size_of_shape(rank, array.shape, (int64_t)array.base->size);
  if (array.size == 0) return damaged(in, "a member has no items");
  if (!(member->type = h5fast_arena_take(in->arena, 1, sizeof array))) return H5FAST_E_MEMORY;
  h5fast_type_complete(&array);
  *member->type = array;
  return H5FAST_OK;
}

static h5fast_status take_members(decoder *in, uint32_t flags, h5fast_type *type) {
  type->member_count = flags & 0xffff;
  if ((size_t)type->member_count > h5fast_cursor_left(&in->cursor)) {
    return damaged(in, "it has more members than bytes");
  }
  type->members = h5fast_arena_take(in->arena, type->member_count, sizeof *type->members);
  if (!type->members) return H5FAST_E_MEMORY;
  memset(type->members, 0, (size_t)type->member_count * sizeof *type->members);
  return H5FAST_OK;
}

static h5fast_status decode_record(decoder *in, unsigned version, uint32_t flags,
                                   h5fast_type *type) {
  H5FAST_TRY(take_members(in, flags, type));
  size_t offset_width = version < 3 ? 4 : h5fast_width_for(type->size);
  size_t covered = 0;
  for (int i = 0; i < type->member_count; i++) {
    h5fast_member *member = &type->members[i];
    member->name = h5fast_take_string(&in->cursor, version < 3 ? 8 : 1);
    member->offset = h5fast_take(&in->cursor, offset_width);
    H5FAST_TRY(version == 1 ? decode_oldest_member(in, member) : decode_part(in, &member->type));
    if (member->offset + member->type->size > type->size ||
        (covered += member->type->size) > type->size) {
      return damaged(in, "a record's members do not fit in it");
    }
  }
  return H5FAST_OK;
}

static h5fast_status decode_enum(decoder *in, unsigned version, uint32_t flags, h5fast_type *type) {
  H5FAST_TRY(decode_part(in, &type->base));
  if (type->base->type_class != H5FAST_CLASS_INTEGER || type->base->size != type->size) {
    return damaged(in, "an enum's values are not integers of its size");
  }
  H5FAST_TRY(take_members(in, flags, type));
  for (int i = 0; i < type->member_count; i++) {
    type->members[i].name = h5fast_take_string(&in->cursor, version < 3 ? 8 : 1);
  }
  for (int i = 0; i < type->member_count; i++) {
    type->members[i].value = h5fast_take_bytes(&in->cursor, type->size);
  }
  return H5FAST_OK;
}

static h5fast_status decode_text(decoder *in, uint32_t flags, h5fast_type *type) {
  type->type_class = H5FAST_CLASS_STRING;
  type->padding = flags & 0xf;
  type->is_utf8 = flags >> 4 & 1;
  bool is_known = type->padding <= H5FAST_PAD_SPACES && (flags >> 4 & 0xf) <= 1;
  return is_known ? H5FAST_OK : damaged(in, "a string's padding or character set is unknown");
}

static h5fast_status decode_complex(decoder *in, uint32_t flags, h5fast_type *type) {
  enum { PARTS_ARE_ALIKE = 1, FORM = 6 }; /* form 0 is rectangular */
  if ((flags & (PARTS_ARE_ALIKE | FORM)) != PARTS_ARE_ALIKE) {
    *in->problem = "complex numbers that are polar, exponential or of two types";
    return H5FAST_E_UNSUPPORTED;
  }
  H5FAST_TRY(decode_part(in, &type->base));
  return type->base->type_class == H5FAST_CLASS_FLOAT && type->size == 2 * type->base->size
             ? H5FAST_OK
             : damaged(in, "a complex number is not two floats");
}

static h5fast_status decode_properties(decoder *in, unsigned version, uint32_t flags,
                                       h5fast_type *type) {
  switch (type->type_class) {
    case H5FAST_CLASS_INTEGER:
      type->is_signed = flags & 8;
      return decode_bits(in, flags, type);
    case H5FAST_CLASS_BITFIELD:
      return decode_bits(in, flags, type);
    case H5FAST_CLASS_FLOAT:
      return decode_float(in, version, flags, type);
    case H5FAST_CLASS_TIME:
      h5fast_take_bytes(&in->cursor, 2);
      return H5FAST_OK;
    case H5FAST_CLASS_STRING:
      return decode_text(in, flags, type);
    case H5FAST_CLASS_OPAQUE: {
      const uint8_t *tag = h5fast_take_bytes(&in->cursor, flags & 0xff);
      type->tag = h5fast_arena_copy(in->arena, tag, tag ? flags & 0xff : 0);
      return type->tag ? H5FAST_OK : H5FAST_E_MEMORY;
    }
    case H5FAST_CLASS_COMPOUND:
      return decode_record(in, version, flags, type);
    case H5FAST_CLASS_REFERENCE:
      type->reference_kind = flags & 0xf;
      return H5FAST_OK;
    case H5FAST_CLASS_ENUM:
      return decode_enum(in, version, flags, type);
    case H5FAST_CLASS_VLEN:
      type->is_variable = true;
      if ((flags & 0xf) > 1) return damaged(in, "it is neither a sequence nor a string");
      if (flags & 1) H5FAST_TRY(decode_text(in, flags >> 4, type));
      return decode_part(in, &type->base);
    case H5FAST_CLASS_ARRAY:
      return decode_array(in, version, type);
    default:
      return decode_complex(in, flags, type);
  }
}

/* Members move in the memory form of a record with pointers, where an overlap would push one out of
 * the item. Completing such a record has sorted them. */
static bool has_overlapping_members(const h5fast_type *type) {
  for (int i = 1; type->has_pointers && i < type->member_count; i++) {
    const h5fast_member *before = &type->members[i - 1];
    if (before->offset + before->type->size > type->members[i].offset) return true;
  }
  return false;
}

static h5fast_status decode(decoder *in, h5fast_type *type) {
  static const h5fast_class classes[] = {
      H5FAST_CLASS_INTEGER,  H5FAST_CLASS_FLOAT,  H5FAST_CLASS_TIME,     H5FAST_CLASS_STRING,
      H5FAST_CLASS_BITFIELD, H5FAST_CLASS_OPAQUE, H5FAST_CLASS_COMPOUND, H5FAST_CLASS_REFERENCE,
      H5FAST_CLASS_ENUM,     H5FAST_CLASS_VLEN,   H5FAST_CLASS_ARRAY,    H5FAST_CLASS_COMPLEX};
  *type = (h5fast_type){.message = in->cursor.at};
  uint32_t head = (uint32_t)h5fast_take(&in->cursor, 4);
  unsigned number = head & 0xf, version = head >> 4 & 0xf;
  type->size = h5fast_take(&in->cursor, 4);
  if (version == 0 || version > NEWEST_VERSION) return damaged(in, "its version is unknown");
  if (number >= sizeof classes / sizeof *classes) return damaged(in, "its class is unknown");
  if (type->size == 0) return damaged(in, "its items have no size");
  type->type_class = classes[number];
  H5FAST_TRY(decode_properties(in, version, head >> 8, type));
  if (in->cursor.failed) return damaged(in, NULL);
  type->message_size = (size_t)(in->cursor.at - type->message);
  h5fast_type_complete(type);
  return has_overlapping_members(type) ? damaged(in, "a record's members overlap") : H5FAST_OK;
}

h5fast_status h5fast_datatype_decode(const uint8_t *bytes, size_t size, h5fast_arena *arena,
                                     h5fast_type *type, const char **problem) {
  return decode(&(decoder){h5fast_cursor_on(bytes, size), arena, problem, 0}, type);
}
