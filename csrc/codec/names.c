/* Filters and their libraries, by name, for messages. */
#include <blosc.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <lz4.h>
#include <stdio.h>
#include <string.h>
#include <zstd.h>

#include "codec/codec.h"
#include "os/threads.h"

const char *h5fast_filter_name(uint32_t id) {
  static const struct {
    uint32_t id;
    const char *name;
  } names[] = {
      {1, "gzip"},           {2, "shuffle"},     {3, "fletcher32"}, {4, "szip"},
      {5, "nbit"},           {6, "scaleoffset"}, {305, "lzo"},      {307, "bzip2"},
      {32000, "lzf"},        {32001, "blosc"},   {32003, "snappy"}, {32004, "lz4"},
      {32008, "bitshuffle"}, {32013, "zfp"},     {32015, "zstd"},   {32017, "sz"},
      {32018, "fcidecomp"},  {32019, "jpeg"},    {32020, "vbz"},    {32024, "sz3"},
      {32026, "blosc2"},     {32028, "sperr"},   {32033, "htj2k"},
  };
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    if (names[i].id == id) return names[i].name;
  }
  return NULL;
}

bool h5fast_filter_is_in_hdf5plugin(uint32_t id) {
  static const uint32_t ids[] = {32013, 32017, 32018, 32024, 32026, 32028, 32033};
  for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
    if (ids[i] == id) return true;
  }
  return false;
}

bool h5fast_filter_is_misnumbered(const h5fast_filter *filter) {
  static const char *const ours[] = {"bitshuffle", "blosc", "bzip2", "lz4", "lzf", "zst"};
  if (!h5fast_filter_is_in_hdf5plugin(filter->id)) return false;
  for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
    if (strcasestr(filter->name, ours[i]))
      return !strcasestr(filter->name, h5fast_filter_name(filter->id));
  }
  return false;
}

static char versions[128];

static void write_versions(void) {
  snprintf(versions, sizeof versions, "libdeflate %s, zstd %s, lz4 %s, blosc %s, bzip2 %.5s",
           LIBDEFLATE_VERSION_STRING, ZSTD_versionString(), LZ4_versionString(),
           blosc_get_version_string(), BZ2_bzlibVersion());
}

const char *h5fast_codec_versions(void) {
  static h5fast_once once = H5FAST_ONCE_INITIALIZER;
  h5fast_call_once(&once, write_versions);
  return versions;
}
