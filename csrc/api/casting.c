#include "api/casting.h"

/* NumPy's order: "same_kind" never casts to an earlier kind. */
typedef enum { KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT, KIND_COMPLEX } number_kind;

static number_kind kind_of(h5fast_dtype dtype) {
  if (dtype >= H5FAST_C64) return KIND_COMPLEX;
  if (dtype >= H5FAST_F16) return KIND_FLOAT;
  if (dtype >= H5FAST_U8) return KIND_UNSIGNED;
  return dtype >= H5FAST_I8 ? KIND_SIGNED : KIND_BOOL;
}

static bool is_safe(h5fast_dtype from, h5fast_dtype to) {
  if (from == to || from == H5FAST_BOOL) return true;
  if (kind_of(to) < kind_of(from)) return false;
  /* NumPy counts 64-bit integers to float64 as safe. */
  return to == H5FAST_F64 || h5fast_dtype_bytes(to) > h5fast_dtype_bytes(from);
}

static bool is_allowed(h5fast_dtype from, h5fast_dtype to, h5fast_casting casting) {
  switch (casting) {
    case H5FAST_CASTING_SAME_KIND:
      return kind_of(to) >= kind_of(from);
    case H5FAST_CASTING_SAFE:
      return is_safe(from, to);
    case H5FAST_CASTING_UNSAFE:
      return true;
    default:
      return from == to;
  }
}

const char *h5fast_class_name(h5fast_class type_class) {
  static const char *const names[] = {
      [H5FAST_CLASS_INTEGER] = "integer",   [H5FAST_CLASS_FLOAT] = "float",
      [H5FAST_CLASS_BOOL] = "bool",         [H5FAST_CLASS_COMPLEX] = "complex",
      [H5FAST_CLASS_ENUM] = "enum",         [H5FAST_CLASS_BITFIELD] = "bitfield",
      [H5FAST_CLASS_OPAQUE] = "opaque",     [H5FAST_CLASS_STRING] = "string",
      [H5FAST_CLASS_COMPOUND] = "compound", [H5FAST_CLASS_REFERENCE] = "reference",
      [H5FAST_CLASS_VLEN] = "vlen",         [H5FAST_CLASS_ARRAY] = "array",
      [H5FAST_CLASS_TIME] = "time"};
  return names[type_class];
}

h5fast_dtype h5fast_number_dtype(const h5fast_type *type) {
  bool only_bits = type->type_class == H5FAST_CLASS_OPAQUE && type->dtype != H5FAST_BF16;
  return only_bits ? H5FAST_OTHER : type->dtype;
}

static h5fast_status choose_source(const h5fast_type *type, h5fast_dtype to, h5fast_dtype stored,
                                   const char *file, const char *object, h5fast_dtype *from,
                                   h5fast_error *error) {
  const char *class_name = h5fast_class_name(type->type_class);
  bool may_be_bfloat16 = type->size == 2 && type->dtype != H5FAST_OTHER && !type->widened;
  if (stored && !may_be_bfloat16)
    return h5fast_fail(error, H5FAST_E_DTYPE, file, object,
                       "options.stored is for 2-byte numbers, but this is %zu-byte %s data",
                       type->size, class_name);
  *from = stored ? stored : h5fast_number_dtype(type);
  if (*from != H5FAST_OTHER) return H5FAST_OK;
  const char *remedy = may_be_bfloat16 ? "; if it is bfloat16, set options.stored to H5FAST_BF16"
                       : type->type_class == H5FAST_CLASS_STRING ? "; load it as strings"
                                                                 : "";
  return h5fast_fail(error, H5FAST_E_DTYPE, file, object, "cannot convert %zu-byte %s data to %s%s",
                     type->size, class_name, h5fast_dtype_text(to), remedy);
}

h5fast_status h5fast_casting_choose(const h5fast_type *type, h5fast_dtype to,
                                    const h5fast_read_options *options, const char *file,
                                    const char *object, h5fast_converter *converter,
                                    h5fast_error *error) {
  if (!h5fast_dtype_size(to))
    return h5fast_fail(error, H5FAST_E_ARGUMENT, file, object,
                       "the target's dtype is %d; give one such as H5FAST_F32", (int)to);
  h5fast_dtype from = H5FAST_OTHER;
  H5FAST_TRY(choose_source(type, to, options->stored, file, object, &from, error));
  if ((options->scale || options->bias) && kind_of(to) != KIND_FLOAT)
    return h5fast_fail(error, H5FAST_E_DTYPE, file, object,
                       "scale and bias need a float target, not %s", h5fast_dtype_text(to));

  h5fast_conversion conversion = {.from = from,
                                  .to = to,
                                  .from_swapped = type->swapped,
                                  .saturate = options->casting == H5FAST_CASTING_UNSAFE,
                                  .has_scale = options->scale != NULL,
                                  .has_bias = options->bias != NULL,
                                  .scale = options->scale ? *options->scale : 1,
                                  .bias = options->bias ? *options->bias : 0};
  if (!h5fast_converter_init(converter, &conversion))
    return h5fast_fail(error, H5FAST_E_DTYPE, file, object,
                       "cannot convert %s to %s: complex converts only to and from complex",
                       h5fast_dtype_text(from), h5fast_dtype_text(to));
  if (!is_allowed(from, to, options->casting))
    return h5fast_fail(error, H5FAST_E_DTYPE, file, object,
                       "options.casting does not allow %s to %s; H5FAST_CASTING_UNSAFE would",
                       h5fast_dtype_text(from), h5fast_dtype_text(to));
  return H5FAST_OK;
}
