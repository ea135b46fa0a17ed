/* Turns stored items into their memory form, which model/type.h defines. */
#ifndef H5FAST_VALUES_H
#define H5FAST_VALUES_H

#include "model/object.h"

/* NULL, or why h5fast_values_decode would decline this type, as in h5fast_object's `slow_reason`.
 */
const char *h5fast_values_obstacle(const h5fast_type *type);

/* The bytes that stored items say they have in the global heap, but for values within values. A
 * size that the file could not hold is left out: decoding will call it damage. */
int64_t h5fast_values_measure(const h5fast_object *object, const h5fast_type *type,
                              const void *stored, size_t count);

/* `stored` has `count` items of `type`, which came from the parser or from h5fast_type_select.
 * `out` is zeroed, and need not be aligned. It may instead be `stored` itself, if the type is a
 * whole one that is not widened and has no pointers. Strings and sequences go in `arena`.
 *
 * `object` is any in the file, which the parser has open. As in format.h, the result may be damage
 * or a decline: of widened floats and bitfields, integers over 64 bits, and HDF5 1.12's references.
 */
h5fast_status h5fast_values_decode(const h5fast_object *object, const h5fast_type *type,
                                   const void *stored, size_t count, h5fast_arena *arena, void *out,
                                   h5fast_error *error);

#endif
