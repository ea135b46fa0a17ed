#!/usr/bin/env bash
# Usage: tests/c/macos.sh PREFIX, where PREFIX has Linux's libhdf5 and codecs.
# Links the library, and compiles the extensions, for macOS on arm64 with the cc of the Python
# package ziglang. The system's headers and symbols are macOS's. Python's headers are this one's, and
# the other libraries are stubs with the symbols of those in PREFIX, laid out as Homebrew's.
# Nothing is run.
set -euo pipefail
libraries=$(realpath "$1")
cd "$(dirname "$0")/../.."

build=$PWD/build/macos
brew=$build/homebrew
rm -rf "$brew" && mkdir -p "$brew/lib"
ln -s "$libraries/include" "$brew"
# What Linux's libhdf5, Python and NumPy were configured to include.
mkdir -p "$build/linux" && touch "$build"/linux/{crypt,features}.h
echo '#include <machine/endian.h>' >"$build/linux/endian.h"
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
  -DCMAKE_C_FLAGS_RELEASE="-O0 -g0 -fno-sanitize=all -DNDEBUG -I$build/linux" -DH5FAST_WERROR=ON \
  -DH5FAST_PYTHON=ON -DH5FAST_CYTHON_CFLAGS=-O0 -DCMAKE_CROSSCOMPILING_EMULATOR=env \
  -DPython_EXECUTABLE="$(command -v python)" ${PYTHON_HEADERS:+-DPython_INCLUDE_DIR="$PYTHON_HEADERS"}
# zig 0.17 crashes when it links an extension, so those are only compiled.
ninja -C "$build" -t targets all | grep -o '^CMakeFiles/_.*\.c\.o' | xargs ninja -C "$build" --quiet h5fast
