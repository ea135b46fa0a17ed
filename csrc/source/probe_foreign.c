#include "source/probe_foreign.h"

#include <string.h>
#include <strings.h>

#include "base/bytes.h"

#define MAGIC(text) text, sizeof text - 1

static const char netcdf3[] =
    "a netCDF-3 file, not HDF5; convert it with `nccopy -k netCDF-4`, or read it with "
    "scipy.io.netcdf_file";
static const char mangled[] =
    "an HDF5 file that was damaged by a text-mode transfer, which changed its line endings; copy "
    "it again in binary mode";

static const struct {
  const char *magic;
  size_t length;
  const char *description;
} formats[] = {
    {MAGIC("version https://git-lfs"),
     "a Git LFS pointer, not the HDF5 file itself; fetch the file with `git lfs pull`"},
    {MAGIC("/annex/objects/"),
     "a git-annex pointer, not the HDF5 file itself; fetch the file with `git annex get`"},
    {MAGIC("\x1f\x8b"), "a gzip file, not HDF5; unpack it first with `gunzip` or `tar xf`"},
    {MAGIC("BZh"), "a bzip2 file, not HDF5; unpack it first with `bunzip2` or `tar xf`"},
    {MAGIC("\3757zXZ\0"), "an xz file, not HDF5; unpack it first with `unxz` or `tar xf`"},
    {MAGIC("\x28\xb5\x2f\xfd"), "a zstd file, not HDF5; unpack it first with `unzstd`"},
    {MAGIC("7z\xbc\xaf\x27\x1c"), "a 7-Zip archive, not HDF5; unpack it first with `7z x`"},
    {MAGIC("PK\3\4"), "another zip archive, not HDF5; unzip the outer one first"},
    {MAGIC("CDF\1"), netcdf3},
    {MAGIC("CDF\2"), netcdf3},
    {MAGIC("CDF\5"), netcdf3},
    {MAGIC("\x0e\x03\x13\x01"), "an HDF4 file, not HDF5; convert it with `h4toh5`"},
    {MAGIC("MATLAB 5.0 MAT-file"),
     "a MAT-file older than version 7.3, so not HDF5; read it with scipy.io.loadmat, or save it "
     "again with -v7.3"},
    {MAGIC("\x93NUMPY"), "a NumPy .npy file, not HDF5; read it with numpy.load"},
    {MAGIC("GGUF"), "a GGUF model, not HDF5; read it with the gguf package"},
    {MAGIC("PAR1"), "a Parquet file, not HDF5; read it with pyarrow"},
    {MAGIC("\x89HDF\n\x1a\n"), mangled},
    {MAGIC("\x89HDF\r\r\n"), mangled},
    {MAGIC("\x89HDF\r\n\x1a\r\n"), mangled},
    {MAGIC("\xef\xbf\xbdHDF"),
     "an HDF5 file that was damaged by being decoded as text; copy it again in binary mode"},
};

static bool contains_word(const uint8_t *text, size_t bytes, const char *word) {
  const size_t length = strlen(word);
  for (size_t at = 0; at + length <= bytes; at++) {
    if (strncasecmp((const char *)text + at, word, length) == 0) return true;
  }
  return false;
}

static const char *describe_text(const uint8_t *text, size_t bytes) {
  size_t at = bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
  for (size_t i = at; i < bytes; i++) {
    if (text[i] < ' ' && !memchr("\t\r\n", text[i], 3)) return NULL;
  }
  while (at < bytes && text[at] <= ' ') at++;
  const uint8_t first = at < bytes ? text[at] : 0;
  if (first == '<' && (contains_word(text, bytes, "html") || contains_word(text, bytes, "<head") ||
                       contains_word(text, bytes, "<body"))) {
    return "an HTML page, not HDF5; the download probably gave an error or sign-in page, so fetch "
           "the raw file again";
  }
  if (first == '<') {
    return "an XML document, not HDF5; it may be a server's error, so read it and download the "
           "file again";
  }
  if (first == '{') {
    return "JSON text, not HDF5; it may be a server's error or a model's configuration, so read it "
           "and check the path or address";
  }
  return "a text file, not HDF5; read it, and check the path or address that it came from";
}

const char *h5fast_describe_foreign(const uint8_t *head, size_t head_bytes, int64_t file_bytes) {
  /* First, since its header's length can look like any short magic number. */
  if (head_bytes >= 10 && memcmp(head + 8, "{\"", 2) == 0 &&
      h5fast_little_endian(head, 8) < (uint64_t)file_bytes) {
    return "a safetensors file, not HDF5; read it with the safetensors package";
  }
  for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
    if (head_bytes >= formats[i].length && memcmp(head, formats[i].magic, formats[i].length) == 0) {
      return formats[i].description;
    }
  }
  if (head_bytes >= 262 && memcmp(head + 257, "ustar", 5) == 0) {
    return "a tar archive, not HDF5; unpack it first with `tar xf`";
  }
  if (head_bytes >= 2 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5) {
    return "a Python pickle, not HDF5; if you trust it, read it with pickle or torch.load";
  }
  if (head_bytes >= 2 && head[0] == 0 && memcmp(head, head + 1, head_bytes - 1) == 0) {
    return "not an HDF5 file: it starts with nothing but zeros, as an unfinished download or copy "
           "can; fetch it again";
  }
  return describe_text(head, head_bytes);
}
