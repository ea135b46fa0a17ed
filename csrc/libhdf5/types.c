/* Between libhdf5's types and ours. H5Tencode and H5Tdecode speak the format's datatype message,
 * after two bytes of their own. */
#include <stdlib.h>
#include <string.h>

#include "format/datatype.h"
#include "libhdf5/internal.h"

static const uint8_t prefix[] = {3, 0}; /* the message's number, and the encoding's version */

h5fast_status h5fast_describe_type(const h5fast_object *owner, const char *attribute, hid_t id,
                                   h5fast_arena *arena, h5fast_type *type, h5fast_error *error) {
  H5FAST_OWNED declared = h5fast_type_as_declared(owner, attribute, id);
  size_t size = 0;
  if (declared < 0 || H5Tencode(declared, NULL, &size) < 0 || size <= sizeof prefix) {
    return h5fast_fail_in(owner, "read its type", error);
  }
  uint8_t *encoded = h5fast_arena_take(arena, (int64_t)size, 1);
  if (!encoded) return H5FAST_OBJECT_FAIL_ARENA(error, owner, arena);
  if (H5Tencode(declared, encoded, &size) < 0) return h5fast_fail_in(owner, "read its type", error);
  const char *problem;
  h5fast_status status =
      h5fast_datatype_decode(encoded + sizeof prefix, size - sizeof prefix, arena, type, &problem);
  if (status == H5FAST_E_MEMORY) return H5FAST_OBJECT_FAIL_ARENA(error, owner, arena);
  if (status == H5FAST_E_UNSUPPORTED) {
    return H5FAST_OBJECT_FAIL(error, status, owner, "h5fast does not read %s", problem);
  }
  return status
             ? H5FAST_OBJECT_FAIL(error, status, owner,
                                  "its type is damaged: %s; copy or write the file again", problem)
             : H5FAST_OK;
}

static hid_t stored_type(const h5fast_type *type) {
  size_t size = sizeof prefix + type->message_size;
  uint8_t *encoded = malloc(size);
  if (!encoded) return H5I_INVALID_HID;
  memcpy(encoded, prefix, sizeof prefix);
  memcpy(encoded + sizeof prefix, type->message, type->message_size);
  hid_t id = h5fast_decode_type(encoded, size);
  free(encoded);
  return id;
}

static herr_t widen_swapped(hid_t from, hid_t to, H5T_cdata_t *call, size_t count, size_t stride,
                            size_t background_stride, void *items, void *background,
                            hid_t options) {
  (void)to, (void)background_stride, (void)background, (void)options;
  if (call->command != H5T_CONV_CONV) return 0;
  const size_t size = H5Tget_size(from);
  const h5fast_bits bits = {.precision = (uint16_t)H5Tget_precision(from),
                            .is_big_endian = H5Tget_order(from) == H5T_ORDER_BE,
                            .is_signed = H5Tget_sign(from) == H5T_SGN_2};
  for (uint8_t *item = items; count--; item += stride ? stride : size) {
    h5fast_bits_widen(bits, item, size, 1, size, item);
  }
  return 0;
}

/* Between integers that differ in byte order libhdf5 only swaps the bytes, even if the source has
 * fewer bits that count. So it is given a conversion for such a pair. */
static bool mend_conversion(const h5fast_type *type, hid_t model) {
  if (type->type_class != H5FAST_CLASS_INTEGER || type->bit_offset ||
      type->size != type->memory_size || type->precision == 8 * type->size ||
      type->order == H5Tget_order(model)) {
    return true;
  }
  H5FAST_OWNED stored = H5Tcopy(model);
  return H5Tset_order(stored, type->order) >= 0 && H5Tset_precision(stored, type->precision) >= 0 &&
         H5Tregister(H5T_PERS_HARD, "h5fast", stored, model, widen_swapped) >= 0;
}

static hid_t widened_type(const h5fast_type *type) {
  const hid_t models[][4] = {
      {H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64},
      {H5T_NATIVE_INT8, H5T_NATIVE_INT16, H5T_NATIVE_INT32, H5T_NATIVE_INT64},
      {H5T_NATIVE_B8, H5T_NATIVE_B16, H5T_NATIVE_B32, H5T_NATIVE_B64}};
  size_t size = type->memory_size;
  if (type->type_class == H5FAST_CLASS_FLOAT) {
    return H5Tcopy(size == 4   ? H5T_NATIVE_FLOAT
                   : size == 8 ? H5T_NATIVE_DOUBLE
                               : H5T_NATIVE_LDOUBLE);
  }
  int row = type->type_class == H5FAST_CLASS_BITFIELD ? 2 : type->is_signed;
  const hid_t model = models[row][__builtin_ctzll(size)];
  return mend_conversion(type, model) ? H5Tcopy(model) : H5I_INVALID_HID;
}

/* Returns `id`, or closes it if building it has failed. */
static hid_t unless_failed(hid_t id, bool failed) {
  if (failed) h5fast_close_id(&id);
  return failed ? H5I_INVALID_HID : id;
}

static hid_t string_type(const h5fast_type *type) {
  hid_t id = H5Tcopy(H5T_C_S1);
  return unless_failed(id, H5Tset_size(id, type->is_variable ? H5T_VARIABLE : type->size) < 0 ||
                               (!type->is_variable && H5Tset_strpad(id, H5T_STR_NULLPAD) < 0) ||
                               H5Tset_cset(id, type->is_utf8 ? H5T_CSET_UTF8 : H5T_CSET_ASCII) < 0);
}

static hid_t record_type(const h5fast_type *type) {
  hid_t id = H5Tcreate(H5T_COMPOUND, H5FAST_MAX(type->memory_size, 1));
  bool failed = id < 0;
  for (int i = 0; i < type->member_count && !failed; i++) {
    const h5fast_member *member = &type->members[i];
    H5FAST_OWNED part = h5fast_memory_type(member->type);
    failed = part < 0 || H5Tinsert(id, member->name, member->memory_offset, part) < 0;
  }
  return unless_failed(id, failed);
}

static hid_t container_type(const h5fast_type *type) {
  H5FAST_OWNED base = h5fast_memory_type(type->base);
  if (base < 0 || type->type_class == H5FAST_CLASS_COMPLEX) return H5I_INVALID_HID;
  return type->type_class == H5FAST_CLASS_VLEN
             ? H5Tvlen_create(base)
             : H5Tarray_create2(base, (unsigned)type->rank, (const hsize_t *)type->shape);
}

/* libhdf5 is only ever asked to convert where the value cannot change. */
hid_t h5fast_memory_type(const h5fast_type *type) {
  if (type->as_stored && type->message) return stored_type(type);
  switch (type->type_class) {
    case H5FAST_CLASS_STRING:
      return string_type(type);
    case H5FAST_CLASS_REFERENCE:
      if (type->reference_kind > H5FAST_REFERENCE_REGION) return H5I_INVALID_HID;
      return H5Tcopy(type->reference_kind ? H5T_STD_REF_DSETREG : H5T_STD_REF_OBJ);
    case H5FAST_CLASS_BOOL:
    case H5FAST_CLASS_ENUM:
      return widened_type(type->base);
    case H5FAST_CLASS_INTEGER:
    case H5FAST_CLASS_BITFIELD:
    case H5FAST_CLASS_FLOAT:
      return widened_type(type);
    default:
      return type->base ? container_type(type) : record_type(type);
  }
}

/* Frees libhdf5's block even if the arena has no room for it. */
static bool adopt_block(void **block, size_t size, h5fast_arena *arena) {
  void *original = *block;
  *block = h5fast_arena_copy(arena, original, size);
  H5free_memory(original);
  return *block;
}

bool h5fast_adopt_values(const h5fast_type *type, void *items, int64_t count, h5fast_arena *arena) {
  bool fits = true;
  for (int64_t i = 0; type->has_pointers && i < count; i++) {
    char *item = (char *)items + (size_t)i * type->memory_size;
    h5fast_sequence value; /* copied, since a record need not align it */
    if (type->type_class == H5FAST_CLASS_STRING) {
      memcpy(&value.items, item, sizeof value.items);
      if (value.items) fits &= adopt_block(&value.items, strlen(value.items), arena);
      memcpy(item, &value.items, sizeof value.items);
    } else if (type->type_class == H5FAST_CLASS_VLEN) {
      memcpy(&value, item, sizeof value);
      fits &= h5fast_adopt_values(type->base, value.items, (int64_t)value.length, arena);
      fits &= adopt_block(&value.items, value.length * type->base->memory_size, arena);
      memcpy(item, &value, sizeof value);
    } else if (type->base) {
      int64_t length = h5fast_size_of_shape(type->rank, type->shape, 1);
      fits &= h5fast_adopt_values(type->base, item, length, arena);
    }
    for (const h5fast_member *member = type->members; member < type->members + type->member_count;
         member++) {
      fits &= h5fast_adopt_values(member->type, item + member->memory_offset, 1, arena);
    }
  }
  return fits;
}

static bool has_references(const h5fast_type *type) {
  if (!type->has_pointers) return false;
  for (int i = 0; i < type->member_count; i++) {
    if (has_references(type->members[i].type)) return true;
  }
  return type->base ? has_references(type->base) : type->type_class == H5FAST_CLASS_REFERENCE;
}

/* A run of references arrives as it is stored. From 1.12, libhdf5 takes that to be without gaps. */
static void spread_references(const h5fast_type *type, char *items, size_t count,
                              size_t address_bytes) {
  size_t unused = sizeof(haddr_t) - address_bytes, used = type->memory_size - unused;
  size_t step = H5_VERSION_GE(1, 12, 0) ? used : H5FAST_MIN(type->size, type->memory_size);
  while (count--) {
    char *item = memmove(items + count * type->memory_size, items + count * step, used);
    memset(item + used, 0, unused);
  }
}

static void widen_references(const h5fast_type *type, char *item, int64_t count,
                             size_t address_bytes) {
  if (type->type_class == H5FAST_CLASS_REFERENCE) {
    spread_references(type, item, (size_t)count, address_bytes);
    return;
  }
  for (; type->has_pointers && count > 0; count--, item += type->memory_size) {
    if (type->type_class == H5FAST_CLASS_VLEN) {
      h5fast_sequence value;
      memcpy(&value, item, sizeof value);
      widen_references(type->base, value.items, (int64_t)value.length, address_bytes);
    } else if (type->type_class == H5FAST_CLASS_ARRAY) {
      widen_references(type->base, item, h5fast_size_of_shape(type->rank, type->shape, 1),
                       address_bytes);
    }
    for (int i = 0; i < type->member_count; i++) {
      const h5fast_member *member = &type->members[i];
      widen_references(member->type, item + member->memory_offset, 1, address_bytes);
    }
  }
}

void h5fast_widen_references(const h5fast_file *file, const h5fast_type *type, void *items,
                             int64_t count) {
  if (!has_references(type)) return;
  size_t *bytes = &file->hdf5->address_bytes;
  if (!*bytes) {
    H5FAST_OWNED creation = H5Fget_create_plist(file->hdf5->id);
    if (creation < 0 || H5Pget_sizes(creation, bytes, NULL) < 0) return;
  }
  if (*bytes < sizeof(haddr_t)) widen_references(type, items, count, *bytes);
}
