// The header is standard C++ too, and its functions link from it.
#include <h5fast.h>

#include <memory>

int main() {
  h5fast_open_options options{};
  options.size = sizeof options;
  h5fast_error error;
  h5fast_file *opened;
  h5fast_status status = h5fast_open("absent.h5", &options, &opened, &error);
  std::unique_ptr<h5fast_file, decltype(&h5fast_close)> file(opened, h5fast_close);
  return status == H5FAST_E_IO && !file ? 0 : 1;
}
