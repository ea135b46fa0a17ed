# Builds for Linux aarch64 on another machine, and tests the result under qemu-user.

.PHONY: wheel-aarch64 library-aarch64 test-aarch64 test-c-aarch64 test-python-aarch64

arm := $(abspath .deps)/aarch64
arm_python := $(shell '$(python)' -c 'import sys; print("%d.%d" % sys.version_info[:2] + sys.abiflags)')
arm_provided := $(arm)/.provided-$(arm_python)
arm_tools := $(arm)/compiler/bin/aarch64-conda-linux-gnu
for_arm := $(activate) CC=$(arm_tools)-gcc STRIP=$(arm_tools)-strip CMAKE_PREFIX_PATH=$(arm)/conda \
	LDFLAGS=-Wl,-rpath-link,$(arm)/conda/lib
arm_root := $(arm)/root
# An Armv8.0 processor, with the largest pages that Linux uses.
QEMU_CPU ?= cortex-a72
QEMU_PAGESIZE ?= 65536
emulated := QEMU_CPU=$(QEMU_CPU) QEMU_PAGESIZE=$(QEMU_PAGESIZE) QEMU_LD_PREFIX=$(arm_root)
install_for_arm := $(pip) install --no-compile --upgrade --only-binary :all: \
	--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
	--target $(arm_root)/usr/local/lib/python$(arm_python)/dist-packages
AARCH64_TESTS ?= tests/aarch64 tests/reading tests/conversion tests/format tests/dropin/test_corpus.py

# This machine's Python runs the build. NumPy's headers are the same on both machines.
wheel-aarch64: $(arm_provided) $(VENV)/.group-wheel
	@echo 'Building the wheel for aarch64'
	@rm -rf build/aarch64/wheel dist/aarch64/*.whl
	@$(for_arm) H5FAST_SYSTEM_LIBRARIES=1 _PYTHON_HOST_PLATFORM=linux-aarch64 \
		SETUPTOOLS_EXT_SUFFIX=.cpython-$(subst .,,$(arm_python))-aarch64-linux-gnu.so \
		python -m pip -qq wheel --no-build-isolation --no-deps --wheel-dir build/aarch64/wheel \
		-Cbuild-dir=build/aarch64/python$(arm_python) \
		-Ccmake.define.Python_INCLUDE_DIR=$(arm)/python$(arm_python) .
	@$(for_arm) python tools/bundle.py build/aarch64/wheel/*.whl dist/aarch64

library-aarch64: $(arm_provided)
	@$(for_arm) cmake -S . -B build/aarch64/c -G Ninja --log-level=WARNING \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=NOTFOUND \
		-DH5FAST_TESTS=ON -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64
	@$(activate) cmake --build build/aarch64/c --target h5fast h5fast_static -- --quiet
	@$(activate) cmake --install build/aarch64/c --prefix dist/aarch64 >/dev/null

test-aarch64: test-c-aarch64 test-python-aarch64

test-c-aarch64: library-aarch64 $(arm_root)/.finished
	@$(activate) cmake --build build/aarch64/c -- --quiet
	$(activate) $(emulated) ctest --test-dir build/aarch64/c --output-on-failure --no-tests=error $(CTEST_ARGS)

test-python-aarch64: $(arm_root)/.packages wheel-aarch64
	@$(install_for_arm) --no-deps dist/aarch64/*.whl
	$(emulated) $(arm_root)/usr/bin/python -m pytest $(AARCH64_TESTS) $(PYTEST_ARGS)

# Bytecode is the same on both machines, and compiles ten times sooner on this one.
$(arm_root)/.packages: pyproject.toml $(arm_root)/.finished | wheel-aarch64
	@echo 'Installing the "test" packages for aarch64'
	@$(install_for_arm) "$$(echo dist/aarch64/*.whl)[test]"
	@$(activate) python -m compileall -qq -x '/tests?/|/scipy/' $(@D)/usr/lib/python3* $(@D)/usr/local/lib
	@touch $@

# Only unpacked, so none of its programs has to run. qemu would show its /tmp and /dev in place of ours.
$(arm_root)/.finished: tests/aarch64/python
	@rm -rf $(@D) && mkdir -p $(arm)
	@mmdebstrap --quiet --arch=arm64 --variant=extract --include=python3,libstdc++6 bookworm $(@D)
	@rm -rf $(@D)/tmp $(@D)/dev
	@cp $< $(@D)/usr/bin/python
	@touch $@

$(arm_provided): tools/conda.lock | $(VENV)/.group-build
	@$(activate) python tools/cross.py $(arm)
	@touch $@
