#include "libhdf5/driver.h"

#include <stdlib.h>
#include <string.h>

#include "libhdf5/internal.h"

enum { PAGE_BYTES = 4096, PAGE_COUNT = 16 };
/* Of libhdf5's chunk cache. Every open dataset allocates them, so they are few. */
enum { CHUNK_SLOTS = 127 };
enum { METADATA_CACHE_BYTES = 1 << 20, LEAST_CHUNK_CACHE_BYTES = 8 << 20 };

typedef struct {
  H5FD_t base; /* libhdf5's part */
  h5fast_file *owner;
  haddr_t end_of_addresses;
  uint64_t serial;
  int64_t size;
} driver_file;

static h5fast_file *opening;
static h5fast_attempts *serving;
static h5fast_error failure;

/* libhdf5 reads metadata a few hundred bytes at a time, mostly from the same few pages. */
static struct {
  uint64_t serial;
  int64_t number;
  uint8_t bytes[PAGE_BYTES];
} pages[PAGE_COUNT];

void h5fast_driver_serve(h5fast_attempts *attempts) {
  serving = attempts;
}

bool h5fast_driver_has_missed(void) {
  return h5fast_has_missed(&serving->misses);
}

static herr_t note_failure(const h5fast_error *error) {
  if (failure.status == H5FAST_OK) failure = *error;
  return -1;
}

h5fast_status h5fast_driver_take_failure(h5fast_error *error) {
  h5fast_status status = failure.status;
  if (status != H5FAST_OK && error) *error = failure;
  failure.status = H5FAST_OK;
  return status;
}

static herr_t close_file(H5FD_t *base) {
  free(base);
  return 0;
}

/* Opens only the file that we are asking for, so libhdf5 can reach no other. */
static H5FD_t *open_file(const char *name, unsigned flags, hid_t access, haddr_t max_address) {
  (void)name, (void)access, (void)max_address;
  if (!opening || (flags & H5F_ACC_RDWR)) return NULL;
  driver_file *file = malloc(sizeof *file);
  if (!file) {
    h5fast_error error;
    h5fast_fail_memory(&error, NULL, NULL);
    note_failure(&error);
    return NULL;
  }
  const h5fast_source *source = opening->source;
  *file = (driver_file){.owner = opening, .serial = source->serial, .size = source->size};
  return &file->base;
}

/* Checks for changes every time, so that libhdf5 never parses a mixture of two files. What a remote
 * source has not cached is noted as a miss, and fails: see remote/misses.h. */
static herr_t fetch(driver_file *file, int64_t offset, size_t size, void *out) {
  h5fast_error error;
  const h5fast_source *source = file->owner->source;
  if (h5fast_source_is_remote(source) && offset <= file->size &&
      size <= (uint64_t)(file->size - offset)) {
    const h5fast_read read = {offset, (int64_t)size, out};
    if (serving && h5fast_read_or_miss(source, &read, &serving->misses)) return 0;
    h5fast_fail(&error, H5FAST_E_IO, NULL, NULL, "its bytes have yet to be fetched");
    return note_failure(&error);
  }
  h5fast_source unnamed = h5fast_source_copy(source);
  unnamed.name = NULL; /* whoever reports the failure names the owner */
  if (h5fast_source_read(&unnamed, offset, size, out, NULL, &error) != H5FAST_OK ||
      (!unnamed.memory && h5fast_source_verify(&unnamed, NULL, &error) != H5FAST_OK)) {
    return note_failure(&error);
  }
  return 0;
}

static herr_t fetch_by_page(driver_file *file, int64_t offset, size_t size, uint8_t *out) {
  while (size) {
    int64_t number = offset / PAGE_BYTES, first = number * PAGE_BYTES;
    size_t slot = (file->serial * 5 + (uint64_t)number) % PAGE_COUNT;
    if (pages[slot].serial != file->serial || pages[slot].number != number) {
      pages[slot].serial = 0;
      size_t page_size = (size_t)H5FAST_MIN(PAGE_BYTES, file->size - first);
      if (fetch(file, first, page_size, pages[slot].bytes) < 0) return -1;
      pages[slot].serial = file->serial;
      pages[slot].number = number;
    }
    size_t part = H5FAST_MIN(size, (size_t)(first + PAGE_BYTES - offset));
    memcpy(out, pages[slot].bytes + (offset - first), part);
    out += part;
    offset += (int64_t)part;
    size -= part;
  }
  return 0;
}

static herr_t read_file(H5FD_t *base, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size,
                        void *out) {
  (void)transfer;
  driver_file *file = (driver_file *)base;
  int64_t offset = (int64_t)H5FAST_MIN(address, (haddr_t)INT64_MAX);
  bool inside = offset <= file->size && size <= (uint64_t)(file->size - offset);
  if (!inside && type == H5FD_MEM_SUPER && offset <= file->size) {
    /* Looking for the superblock reads a fixed length, which a tiny file may not have. */
    memset(out, 0, size);
    size = (size_t)(file->size - offset);
  }
  bool in_memory = file->owner->source->memory;
  herr_t result = inside && size <= PAGE_BYTES && !in_memory
                      ? fetch_by_page(file, offset, size, out)
                      : fetch(file, offset, size, out);
  /* Older versions keep a header whose continuation they failed to read. */
  if (result < 0 && type == H5FD_MEM_OHDR && !H5_VERSION_GE(2, 2, 0) &&
      file->owner->source->remote) {
    file->owner->hdf5->must_reopen = true;
  }
  if (result >= 0 || type != H5FD_MEM_DRAW) return result;
  /* The failure has been noted, so the read is repeated or refused in any case. */
  return serving && serving->lets_data_pass ? 0 : result;
}

static herr_t refuse_write(H5FD_t *base, H5FD_mem_t type, hid_t transfer, haddr_t address,
                           size_t size, const void *bytes) {
  (void)base, (void)type, (void)transfer, (void)address, (void)size, (void)bytes;
  return -1;
}

static haddr_t get_end_of_addresses(const H5FD_t *base, H5FD_mem_t type) {
  (void)type;
  return ((const driver_file *)base)->end_of_addresses;
}

static herr_t set_end_of_addresses(H5FD_t *base, H5FD_mem_t type, haddr_t address) {
  (void)type;
  ((driver_file *)base)->end_of_addresses = address;
  return 0;
}

static haddr_t get_end_of_file(const H5FD_t *base, H5FD_mem_t type) {
  (void)type;
  return (haddr_t)((const driver_file *)base)->size;
}

static const H5FD_class_t driver_class = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = 0x5fa5,
#endif
    .name = "h5fast",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .open = open_file,
    .close = close_file,
    .get_eoa = get_end_of_addresses,
    .set_eoa = set_end_of_addresses,
    .get_eof = get_end_of_file,
    .read = read_file,
    .write = refuse_write,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

/* libhdf5 counts cached metadata by its size in the file, a tenth of what a chunk index takes in
 * memory, and would let the cache grow to some 300 MB for each file. Ours grows only to fit a large
 * entry, such as the names of a huge group, which would otherwise be read anew for each lookup. */
static herr_t bound_metadata_cache(hid_t access) {
  H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  if (H5Pget_mdc_config(access, &cache) < 0) return -1;
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = METADATA_CACHE_BYTES;
  cache.incr_mode = H5C_incr__off;
  cache.decr_mode = H5C_decr__off;
  return H5Pset_mdc_config(access, &cache);
}

/* Each open file has a table of half a MiB. If the allocator has given that back, faulting it in
 * again costs more than the rest of opening, so libhdf5 may keep one. The rest are its defaults. */
static herr_t keep_spare_cache(void) {
  return H5set_free_list_limits(2 << 20, 1 << 20, 4 << 20, 256 << 10, 16 << 20, 1 << 20);
}

int64_t h5fast_driver_open(h5fast_file *file) {
  /* A program that shares our libhdf5 may have restarted it with H5close. */
  static hid_t driver = H5I_INVALID_HID, access = H5I_INVALID_HID;
  if (H5Iis_valid(driver) <= 0 || H5Iis_valid(access) <= 0) {
    if ((driver = H5FDregister(&driver_class)) < 0) return -1;
    if ((access = H5Pcreate(H5P_FILE_ACCESS)) < 0) return -1;
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    if (bound_metadata_cache(access) < 0 || keep_spare_cache() < 0) return -1;
  }
  int64_t asked = file->options.rdcc_nbytes;
  size_t cache_bytes = asked < 0 ? 0 : (size_t)H5FAST_MAX(asked, LEAST_CHUNK_CACHE_BYTES);
  if (H5Pset_cache(access, 0, CHUNK_SLOTS, cache_bytes, 0.75) < 0) return -1;
  if (H5Pset_driver(access, driver, NULL) < 0) return -1;
  opening = file;
  hid_t id = H5Fopen(file->path ? file->path : "/h5fast-image/file", H5F_ACC_RDONLY, access);
  opening = NULL;
  return id;
}
