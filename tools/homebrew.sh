#!/bin/sh
# Installs the libraries for cibuildwheel on macOS. delocate bundles them without their licences,
# so those are copied into the package.
set -eu
for formula in hdf5 libdeflate zstd lz4 liblzf c-blosc libaec; do
  brew install "$formula"
  mkdir -p "src/h5fast/licenses/$formula"
  find -L "$(brew --prefix "$formula")" -maxdepth 1 \( -name 'LICENSE*' -o -name 'COPYING*' \) \
    -exec cp -R {} "src/h5fast/licenses/$formula" \;
done
cp tools/notices/libblosc/* src/h5fast/licenses/c-blosc
