/* A program with a libhdf5 of its own, which it uses before, during and after h5fast's reads. */
#undef NDEBUG
#include <assert.h>
#include <h5fast.h>
#include <hdf5.h>
#include <stdio.h>

enum { LENGTH = 1000 };

static void write_ramp(const char *path) {
  float ramp[LENGTH];
  for (int i = 0; i < LENGTH; i++) ramp[i] = (float)i;
  hsize_t length = LENGTH;
  hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  hid_t space = H5Screate_simple(1, &length, NULL);
  hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  assert(H5Pset_chunk(creation, 1, &length) >= 0 && H5Pset_deflate(creation, 1) >= 0);
  hid_t dataset = H5Dcreate2(file, "x", H5T_IEEE_F32BE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  assert(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, ramp) >= 0);
  assert(H5Dclose(dataset) >= 0 && H5Fclose(file) >= 0);
}

static void read_ramp(h5fast_file *file) {
  float ramp[LENGTH];
  assert(h5fast_load_vector(file, "x", ramp, LENGTH, NULL) == H5FAST_OK);
  for (int i = 0; i < LENGTH; i++) assert(ramp[i] == (float)i);
}

int main(void) {
  write_ramp("first.h5");
  h5fast_open_options through_libhdf5 = {.size = sizeof through_libhdf5, .accelerate = H5FAST_OFF};
  h5fast_file *file;
  assert(h5fast_open("first.h5", &through_libhdf5, &file, NULL) == H5FAST_OK);
  read_ramp(file);

  /* Ours knows nothing of h5fast's file, and shutting ours down leaves that file open. */
  assert(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0);
  write_ramp("second.h5");
  assert(H5close() >= 0);
  read_ramp(file);
  h5fast_close(file);
  puts("ok");
  return 0;
}
