# Each target installs what it lacks into ignored folders. See docs/development.md.

PYTHON ?= python3
VENV ?= .venv
# Where libhdf5 and the codecs come from: conda, system, or auto for conda-forge if it can be had.
LIBRARIES ?= auto
# test-device and bench install from this folder of wheels, with no network, if it is set.
# By default that is `make offline`'s, in a copy of the checkout that has no environment.
WHEELS ?= $(if $(wildcard $(VENV)),,$(wildcard dist/offline))

# Packages are installed without bytecode, so Python must be free to cache what it compiles.
unexport PYTHONDONTWRITEBYTECODE

python := $(shell $(PYTHON) -c 'import os, sys; print(os.path.realpath(sys.executable))')
python_id := $(shell '$(python)' -c 'import sys, zlib; sys.version_info < (3, 10) or print(zlib.crc32((sys.base_prefix + sys.version).encode()))')
ifeq ($(python_id),)
$(error $(PYTHON) is not Python 3.10 or newer. Install one, or set PYTHON)
endif
unsupported := $(shell '$(python)' tools/supported.py 2>&1)
$(if $(unsupported),$(error $(unsupported)))

activate := PATH="$(abspath $(VENV))/bin:$$PATH"
pip := $(activate) python -m pip -qq
prefix_file := .deps/$(LIBRARIES).prefix
with_libraries := CMAKE_PREFIX_PATH="$$(cat $(prefix_file)):$$CMAKE_PREFIX_PATH"
# The folders are listed too, so that removing a file counts as a change.
sources := pyproject.toml CMakeLists.txt $(shell find cmake csrc src -name __pycache__ -prune -o -print)
c_files = $(shell find csrc src tests bench examples -name '*.[ch]' -o -name '*.cpp')
cython_files = $(shell find src tests examples -name '*.pyx' -o -name '*.pxd')
extensions = $(patsubst src/h5fast/_native/%.pyx,h5fast._native.%,$(wildcard src/h5fast/_native/*.pyx))
# $(call build_h5fast,COMMAND) runs pip's COMMAND on the libraries that are already provided.
build_h5fast = H5FAST_SYSTEM_LIBRARIES=1 $(with_libraries) $(pip) $(1) --no-build-isolation \
	-Cbuild-dir=build/$(1)-$(LIBRARIES)-$(python_id) \
	$$(test -d $(VENV)/python-headers && echo -Ccmake.define.Python_INCLUDE_DIR=$(abspath $(VENV))/python-headers)
installed := $(VENV)/.h5fast-$(LIBRARIES)
free_threaded := .deps/python-3.14t/bin/python3.14t
actionlint := .deps/actionlint/bin/actionlint
with_headers := PYTHON_HEADERS=$(wildcard $(abspath $(VENV))/python-headers)
measured := $(if $(WHEELS),HF_HUB_OFFLINE=1 PATH="$(abspath build/offline/bin):$$PATH",$(activate) $(with_libraries))
comma := ,
c_build := build/c-$(LIBRARIES)$(subst $(comma),-,$(SANITIZE:%=-%))

.PHONY: help demo test test-python test-c test-sanitized test-packaging lint format bench wheel sdist develop \
	libraries all-packages clean test-posix test-macos test-device offline from-wheels build-folder lint-workflows lock
.DELETE_ON_ERROR:
.NOTPARALLEL:
.PRECIOUS: $(VENV)/.group-%

help:
	@echo 'make demo [FILE=model.h5]  load sample files, or yours, and compare with h5py'
	@echo 'make test                  run the Python and C tests'
	@echo 'make test-device           run the tests that need a GPU'
	@echo 'make lint                  run the linters and mypy'
	@echo 'make bench                 run the benchmarks'
	@echo 'make wheel                 leave a self-contained wheel in dist/'
	@echo 'make develop               build h5fast into $(VENV)'

demo: $(installed)
	@$(activate) python examples/demo.py $(if $(FILE),"$$FILE")

test: test-python test-c

test-python: $(installed)
	$(activate) python -m pytest $(PYTEST_ARGS)

test-c: $(prefix_file) $(VENV)/.group-build
	@$(activate) $(with_libraries) cmake -S . -B $(c_build) -G Ninja --log-level=WARNING \
		-DH5FAST_TESTS=ON -DH5FAST_SANITIZE=$(SANITIZE)
	@$(activate) cmake --build $(c_build) -- --quiet
	$(activate) ctest --test-dir $(c_build) --output-on-failure --no-tests=error

test-sanitized: $(installed)
	$(activate) $(with_libraries) $(with_headers) tests/sanitize.sh $(PYTEST_ARGS)

test-posix: $(installed)
	$(activate) $(with_libraries) $(with_headers) tests/posix.sh $(PYTEST_ARGS)

test-macos: $(prefix_file) $(VENV)/.group-build $(VENV)/.group-macos
	$(activate) $(with_headers) tests/c/macos.sh "$$(cat $(prefix_file))"

test-device: $(if $(WHEELS),from-wheels,$(installed) $(VENV)/.torch)
	@$(measured) python -c 'import sys, torch; torch.cuda.is_available() or sys.exit(f"torch {torch.__version__} finds no CUDA device.")'
	$(measured) python -m pytest -m gpu tests/serving/test_devices.py $(PYTEST_ARGS)

test-packaging: $(installed) wheel
	$(activate) $(with_libraries) python -m pytest tests/packaging $(PYTEST_ARGS)

lint: $(installed) $(VENV)/.group-lint
	$(activate) ruff check
	$(activate) ruff format --check
	@$(activate) clang-format --dry-run --Werror $(c_files)
	@$(activate) cython-lint $(cython_files)
	$(activate) mypy
	$(activate) stubtest $(extensions) --ignore-disjoint-bases --allowlist tools/stubtest-allowlist.txt

lint-workflows: $(actionlint) $(VENV)/.group-release
	$(actionlint) .github/workflows/*.yml
	for system in linux macos; do $(activate) cibuildwheel --platform $$system --archs all --print-build-identifiers || exit; done

format: $(VENV)/.group-lint
	$(activate) ruff format
	@$(activate) clang-format -i $(c_files)

bench: $(if $(WHEELS),from-wheels,$(installed) $(VENV)/.bench)
	$(measured) python -m bench $(BENCH_ARGS)

offline: wheel
	@rm -rf dist/offline
	$(pip) download --only-binary :all: --dest dist/offline --group offline dist/*.whl

from-wheels:
	@$(PYTHON) tools/offline.py '$(WHEELS)' build/offline

wheel: $(prefix_file) $(VENV)/.group-build $(VENV)/.group-wheel
	@echo 'Building the wheel'
	@rm -rf build/wheel dist/*.whl
	@CC="$$($(activate) python tools/compiler.py $(LIBRARIES) "$$(cat $(prefix_file))")" && export CC && \
		$(call build_h5fast,wheel) --no-deps --wheel-dir build/wheel .
	$(activate) python tools/bundle.py build/wheel/*.whl dist

sdist: $(VENV)/.group-build $(VENV)/.group-wheel
	$(activate) python -m build --sdist --no-isolation

develop: $(installed)

# Any target on Python without the GIL, such as develop-free-threaded or test-python-free-threaded.
%-free-threaded: | $(free_threaded)
	@$(MAKE) --no-print-directory $* PYTHON=$(free_threaded) VENV=.venv-free-threaded

build-folder:
	@echo build/install-$(LIBRARIES)-$(python_id)

libraries: $(prefix_file)

lock:
	'$(python)' tools/locks.py

include tools/aarch64.mk

all-packages: $(addprefix $(VENV)/.group-,build lint wheel release macos clients stores) $(VENV)/.bench

clean:
	rm -rf build dist .deps .venv .venv-*

$(VENV)/.python-$(python_id):
	@echo 'Creating $(VENV)'
	@'$(python)' tools/environment.py '$(VENV)'
	@touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.python-$(python_id)
	@echo 'Installing the "$*" packages into $(VENV)'
	@$(pip) install --no-compile --group $*
	@touch $@

$(VENV)/.bench: bench/requirements.txt $(VENV)/.python-$(python_id)
	@echo 'Installing the other readers into $(VENV)'
	@$(pip) install --no-compile -r $<
	@touch $@

$(VENV)/.torch: $(VENV)/.python-$(python_id)
	@echo 'Installing torch into $(VENV)'
	@$(pip) install --no-compile torch
	@touch $@

$(free_threaded):
	@'$(python)' tools/conda.py $(@D:/bin=) python-freethreading=3.14

$(actionlint):
	@'$(python)' tools/conda.py $(@D:/bin=) actionlint=1.7.12

$(prefix_file): tools/libraries.py tools/conda.lock | $(VENV)/.group-build
	@mkdir -p .deps
	@$(activate) python tools/libraries.py $(LIBRARIES) > $@

# scikit-build-core imports any installed h5fast, for its entry point, so a broken one must go first.
$(installed): $(sources) $(prefix_file) $(VENV)/.group-build
	@echo 'Building h5fast into $(VENV)'
	@rm -f $(VENV)/.h5fast-*
	@$(pip) uninstall --yes h5fast
	@$(call build_h5fast,install) '.[test]'
	@touch $@
