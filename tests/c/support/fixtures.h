/* Writes the tests' files through libhdf5, and knows what they hold. */
#ifndef FIXTURES_H
#define FIXTURES_H

#include <hdf5.h>
#include <stdbool.h>
#include <stdint.h>

enum { GZIP = 1, SHUFFLE = 2, FLETCHER = 3, SZIP = 4, SCALED = 6 };
enum { LZF = 32000, BLOSC = 32001, LZ4 = 32004, ZSTD = 32015 };
enum { FILL = -7, MOST_AXES = 4 };

typedef struct {
  const char *name;
  hid_t type; /* signed and of 16 bits or more */
  int rank;
  int64_t shape[MOST_AXES], chunks[MOST_AXES]; /* no chunks: contiguous */
  int filters[3];
  bool sparse; /* every third chunk, or all of contiguous data, is left as FILL */
  bool compact;
} fixture;

hid_t fixture_begin(const char *path);
void fixture_write(hid_t file, const fixture *dataset);
void fixture_end(hid_t file);
/* All three. */
void fixture_file(const char *path, const fixture *datasets, int count);

int64_t fixture_count(const fixture *dataset);
/* The element at this position in C order: an integer that int16 holds. */
double fixture_value(const fixture *dataset, int64_t position);
bool fixture_matches(const fixture *dataset, int64_t first, int64_t count, const float *values);

/* `length` is -1 for a scalar. The values are in `type` itself. */
void fixture_values(hid_t file, const char *name, hid_t type, int length, const void *values);
void fixture_attribute(hid_t file, const char *object, const char *name, hid_t type, int length,
                       const void *values);
void fixture_group(hid_t file, const char *name);
/* Types that last until the program ends. `size` may be H5T_VARIABLE. */
hid_t fixture_string_type(size_t size, H5T_str_t padding);

/* The whole file, in memory that the caller frees. */
void *fixture_image(const char *path, size_t *size);
/* Spoils the middle of the dataset's chunk of this number, in the order of its index. */
void fixture_damage(const char *path, const char *name, int chunk);

#endif
