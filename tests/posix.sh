#!/usr/bin/env bash
# Usage: tests/posix.sh [PYTEST_ARGS...], or `make test-posix`.
# Builds the core without the calls that only Linux has, as on macOS, and runs the C tests and
# Python tests on it. By default those are the ones that lean most on csrc/os.
set -euo pipefail
cd "$(dirname "$0")/.."

build=build/posix
site=$PWD/$build/site
cmake -S . -B $build -G Ninja --log-level=WARNING -DH5FAST_POSIX_ONLY=ON -DH5FAST_TESTS=ON \
  -DH5FAST_PYTHON=ON -DPython_EXECUTABLE="$(command -v python)" \
  ${PYTHON_HEADERS:+-DPython_INCLUDE_DIR="$PYTHON_HEADERS"}
cmake --build $build --target h5fast tests/c/all -- --quiet
if nm -Du $build/libh5fast.so | grep -E 'syscall|prctl|preadv2|advise|sched_getaffinity|_np\b'; then
  echo "H5FAST_POSIX_ONLY has left those calls in the library."
  exit 1
fi
ctest --test-dir $build --output-on-failure --no-tests=error

# The option changes only the library, so the installed extensions serve as they are.
rm -rf "$site" && mkdir -p "$site"
cp -r "$(python -c 'import h5fast; print(*h5fast.__path__)')" "$site"
cp -L $build/libh5fast.so.1 "$site/h5fast/lib"
export PYTHONPATH=$site
python -c 'import h5fast, sys; assert sys.argv[1] in open("/proc/self/maps").read()' "$site/h5fast/lib/"

[ $# -gt 0 ] || set -- -m 'not linux and not slow' \
  tests/reading/test_{read,batch,models,scattered_reads,storage}.py tests/dropin/test_{pickling,sources}.py \
  tests/safety/test_{changing_files,descriptors,limits,processes,shared_files,threads,versions}.py
exec python -m pytest -q -m 'not linux' "$@"
