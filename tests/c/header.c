/* The header stands alone, in strict C11. */
#include <h5fast.h>

int main(void) {
  h5fast_file *file;
  return h5fast_open("absent.h5", NULL, &file, NULL) == H5FAST_E_IO ? 0 : 1;
}
