/* A datatype, as a tree: what the file says of it, and what follows from that.
 *
 * Values reach a caller in their type's *memory form*, whoever read them. It is the stored form,
 * byte order included, but for these:
 *
 *   stored                          memory form
 *   a `widened` number              a plain one of `memory_size` bytes, in this machine's order
 *   a fixed-length string           the same length, padded with NULs
 *   a variable-length string        a char *, which may be NULL for an empty one
 *   a variable-length sequence      an h5fast_sequence
 *   an object reference             the object's address, as a uint64_t
 *   a region reference              the 12 bytes that name its entry in the global heap
 *   a record or an array of these   its members' memory forms, each at its `memory_offset` */
#ifndef H5FAST_TYPE_H
#define H5FAST_TYPE_H

#include "base/arena.h"
#include "convert/item_map.h"

enum { H5FAST_MAX_TYPE_DEPTH = 64, H5FAST_REGION_REFERENCE_BYTES = 12 };

typedef enum {
  H5FAST_CLASS_INTEGER,
  H5FAST_CLASS_FLOAT,
  H5FAST_CLASS_BOOL,    /* h5py's enum of FALSE and TRUE */
  H5FAST_CLASS_COMPLEX, /* h5py's compound of r and i, which has members, or HDF5 2's own class */
  H5FAST_CLASS_ENUM,
  H5FAST_CLASS_BITFIELD,
  H5FAST_CLASS_OPAQUE,
  H5FAST_CLASS_STRING,
  H5FAST_CLASS_COMPOUND,
  H5FAST_CLASS_REFERENCE,
  H5FAST_CLASS_VLEN,
  H5FAST_CLASS_ARRAY,
  H5FAST_CLASS_TIME
} h5fast_class;

/* These three are numbered as in the format. */
typedef enum { H5FAST_ORDER_LITTLE, H5FAST_ORDER_BIG, H5FAST_ORDER_VAX = 3 } h5fast_order;
typedef enum { H5FAST_PAD_TERMINATED, H5FAST_PAD_NULS, H5FAST_PAD_SPACES } h5fast_padding;
/* Higher numbers are the references that HDF5 1.12 added, which have no memory form. */
typedef enum { H5FAST_REFERENCE_OBJECT, H5FAST_REFERENCE_REGION } h5fast_reference_kind;

typedef struct {
  size_t length;
  void *items;
} h5fast_sequence;

typedef struct h5fast_type h5fast_type;

typedef struct {
  const char *name;
  h5fast_type *type; /* of a record's member */
  size_t offset, memory_offset;
  const uint8_t *value; /* of an enum's member, as stored */
} h5fast_member;

struct h5fast_type {
  h5fast_class type_class;
  /* Of one stored item. libhdf5 does not tell this for a type that `has_pointers`: it gives the
   * sizes and offsets of the memory form instead. */
  size_t size;
  /* The datatype message; equal bytes mean equal types. NULL for a type that has none of its own:
   * a selection of members, or the axes of a member of a version 1 compound. */
  const uint8_t *message;
  size_t message_size;

  /* Numbers. */
  uint8_t order; /* h5fast_order */
  bool is_signed;
  uint16_t bit_offset, precision;
  uint8_t sign_at, exponent_at, exponent_bits, mantissa_at, mantissa_bits;
  bool implies_leading_bit;
  uint32_t exponent_bias;

  /* Strings, references and opaque bytes. */
  bool is_variable, is_utf8;
  uint8_t padding;        /* h5fast_padding */
  uint8_t reference_kind; /* h5fast_reference_kind */
  const char *tag;

  /* Types made of others. */
  h5fast_type *base; /* of an enum, a sequence, an array or HDF5 2's complex number */
  int rank;          /* of an array */
  int member_count;  /* of a record or an enum */
  const int64_t *shape;
  h5fast_member *members;

  /* The rest is set by h5fast_type_complete. */

  /* What the engine reads it as. Enums and bitfields give their integer. A 2-byte opaque type
   * gives H5FAST_U16, which is just its bits, or H5FAST_BF16 once Keras's mark has been seen. */
  h5fast_dtype dtype;
  bool swapped;      /* `dtype` is not in this machine's byte order */
  bool widened;      /* it is or holds a number of unusual size or precision */
  bool has_pointers; /* it is or holds a reference, or a value of variable length */
  bool as_stored;    /* its memory form is the stored bytes */
  size_t memory_size;
};

/* Works out the last fields from the others. The types within it must be complete. */
void h5fast_type_complete(h5fast_type *type);

/* Where an integer's value lies within its bytes; or an enum's. */
static inline h5fast_bits h5fast_type_bits(const h5fast_type *type) {
  if (type->base) type = type->base;
  return (h5fast_bits){type->bit_offset, type->precision, type->order == H5FAST_ORDER_BIG,
                       type->is_signed};
}

/* A record cut down to the members with these numbers, packed in that order in the memory form.
 * It points into `record`. False for want of memory. */
bool h5fast_type_select(const h5fast_type *record, const int *numbers, int count,
                        h5fast_arena *arena, h5fast_type *selected);

/* True if the same stored bytes mean the same in both types. */
bool h5fast_types_are_alike(const h5fast_type *a, const h5fast_type *b);

/* True if the type is an integer or a float that the engine converts. */
static inline bool h5fast_type_is_real(const h5fast_type *type) {
  return type->dtype != H5FAST_OTHER &&
         (type->type_class == H5FAST_CLASS_INTEGER || type->type_class == H5FAST_CLASS_FLOAT);
}

#endif
