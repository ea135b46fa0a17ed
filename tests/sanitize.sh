#!/usr/bin/env bash
# Usage: tests/sanitize.sh [PYTEST_ARGS...], or `make test-sanitized`.
# Builds the core and the extensions with ASan and UBSan, and tests them. It needs Linux and GCC. By
# default it runs the C tests, and those in Python that give the Cython the most pointers to get wrong.
set -euo pipefail
cd "$(dirname "$0")/.."

build=build/python-sanitized
site=$PWD/$build/site
cmake -S . -B $build -G Ninja --log-level=WARNING -DH5FAST_PYTHON=ON -DH5FAST_TESTS=ON \
  -DH5FAST_SANITIZE=address,undefined -DH5FAST_CYTHON_CFLAGS=-O0 -DCMAKE_C_COMPILER=gcc \
  -DPython_EXECUTABLE="$(command -v python)" ${PYTHON_HEADERS:+-DPython_INCLUDE_DIR="$PYTHON_HEADERS"}
cmake --build $build -- --quiet
[ $# -gt 0 ] || ctest --test-dir $build --output-on-failure --no-tests=error
rm -rf "$site" && mkdir -p "$site" && cp -r src/h5fast "$site"
cmake --install $build --prefix "$site/h5fast" >/dev/null

# Python itself is not instrumented, so the runtime must be loaded first, and with it the C++
# library whose exceptions it intercepts. Python's own allocator would hide small overruns.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
export LD_PRELOAD PYTHONPATH=$site PYTHONMALLOC=malloc
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=4
export UBSAN_OPTIONS=print_stacktrace=1
python -c 'import h5fast, sys; assert h5fast.__file__.startswith(sys.argv[1])' "$site"

[ $# -gt 0 ] || set -- -m 'not slow' \
  tests/reading/test_{read,batch,targets}.py \
  tests/dropin/test_{groups,selections,types,sources}.py \
  tests/layouts/test_{caffe_batches,shuffling}.py
# A report ends the process, so it must not go to a descriptor that pytest has captured.
exec python -m pytest -q --capture=sys "$@"
