#!/usr/bin/env bash
# Usage: tests/c/macos.sh PREFIX, where PREFIX has Linux's libhdf5 and codecs.
# Compiles and links the library for macOS on arm64, with the cc of the Python package ziglang.
# The system's headers and symbols are macOS's. The other libraries are stubs with the symbols of
# those in PREFIX, laid out as Homebrew's. Nothing is run.
set -euo pipefail
libraries=$(realpath "$1")
cd "$(dirname "$0")/../.."

build=$PWD/build/macos
brew=$build/homebrew
rm -rf "$brew" && mkdir -p "$brew/lib"
cp -rs "$libraries/include" "$brew"
rm "$brew/include/H5pubconf.h"
grep -v H5_HAVE_FEATURES_H "$libraries/include/H5pubconf.h" >"$brew/include/H5pubconf.h"
for name in hdf5 hdf5_hl deflate zstd lz4 lzf blosc aec bz2; do
  cat >"$brew/lib/lib$name.tbd" <<END
--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: '@rpath/lib$name.dylib'
exports:
  - targets: [ arm64-macos ]
    symbols: [ $(nm -D --defined-only -j "$libraries/lib/lib$name.so" | sed 's/@.*//; s/^/_/' | paste -sd,) ]
...
END
done

zig=$(python -c 'import ziglang; print(*ziglang.__path__)')/zig
printf '#!/bin/sh\nexec "%s" cc -target aarch64-macos.11.0 "$@"\n' "$zig" >"$build/cc"
chmod +x "$build/cc"
export HOMEBREW_PREFIX=$brew ZIG_GLOBAL_CACHE_DIR=$build/zig ZIG_LOCAL_CACHE_DIR=$build/zig
unset CMAKE_PREFIX_PATH CONDA_PREFIX CMAKE_C_COMPILER_LAUNCHER
# Unoptimised, since clang's warnings do not depend on that.
cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Darwin \
  -DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_C_COMPILER="$build/cc" -DCMAKE_INSTALL_NAME_TOOL=false \
  -DCMAKE_C_FLAGS_RELEASE='-O0 -g0 -fno-sanitize=all -DNDEBUG' -DH5FAST_WERROR=ON
cmake --build "$build" --target h5fast -- --quiet
