# Each target installs what it needs into $(VENV), and rebuilds the extension when C has changed.
# For another interpreter: make test PYTHON=python3.14 VENV=.venv-3.14

PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
# For pytest or the benchmarks: make test ARGS="-k lock"
ARGS ?=

# Packages are installed uncompiled, so Python must be free to cache the modules that get used.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check --no-compile
PYTEST := "$(BIN)/python" -m pytest -q -n auto --dist worksteal
EXTENSION := $(VENV)/.extension
TEST_TOOLS := $(VENV)/.group-test $(VENV)/.optional

LOWEST_TESTS := $(addprefix tests/,schema columns formats c derived)

C_SOURCES := $(wildcard csrc/*/*.c csrc/*/*/*.c)
C_HEADERS := $(wildcard csrc/*/*.h csrc/*/*/*.h)
C_CORE := $(filter csrc/core/%,$(C_SOURCES))
C_BENCHMARKS := $(wildcard benchmarks/c/*.c)
C_FLAGS := -std=c11 -fno-strict-aliasing -Icsrc
C_WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Werror
PYTHON_HEADERS = $(shell "$(BIN)/python" -c "import sysconfig; print(sysconfig.get_path('include'))")
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

.PHONY: help demo test test-thorough test-all test-lowest test-package test-released test-arm \
	test-windows sanitize lint format bench bench-c develop clean
.DELETE_ON_ERROR:

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-14s %s\n", $$1, $$2}'

demo: $(EXTENSION) $(VENV)/.group-demo ## Measure a mesh three ways; FILE=mesh.stl for your own
	@"$(BIN)/python" examples/mesh.py $${FILE:+"$$FILE"}

test: $(EXTENSION) $(TEST_TOOLS) ## Run the tests
	$(PYTEST) $(ARGS)

test-thorough: $(EXTENSION) $(TEST_TOOLS) ## Run the tests, with many more generated cases
	$(PYTEST) --thorough $(ARGS)

test-all: ## Run the tests on each of Python 3.11 to 3.15 and 3.14t that is on PATH
	@MAKE="$(MAKE)" sh scripts/test_all.sh

test-lowest: ## Run the tests that use other libraries on the lowest versions that are allowed
	@$(MAKE) --no-print-directory VENV="$(LOWEST)" $(addprefix $(LOWEST)/.,lowest group-test extension)
	"$(abspath $(LOWEST))/bin/python" -m pytest -q $(LOWEST_TESTS) $(ARGS)

test-package: $(EXTENSION) $(TEST_TOOLS) ## Install the sdist, wheel and git URL, and use each
	$(PYTEST) -n 0 --packaging tests/project/test_packaging.py $(ARGS)

test-released: $(EXTENSION) $(TEST_TOOLS) ## Open each release's data, and run its programs, today
	$(PYTEST) -rs --released tests/project/test_released.py $(ARGS)

# Compiling is slow under emulation, so one in 25 of the compiled tests runs. QEMU slows all else
# too, so there the property tests try a fifth of their cases.
test-arm: ## Run the tests on 64-bit Arm Linux, under QEMU
	$(PYTHON) scripts/test_emulated.py arm --sample-compiled=25 --brief $(ARGS)

test-windows: ## Run the tests on 64-bit Windows, under Wine
	$(PYTHON) scripts/test_emulated.py windows --sample-compiled=25 $(ARGS)

# The tests run in a copy of the tree, so that their subprocesses load the instrumented build too.
# Leaks have tests of their own; the interpreter frees too little at exit for LeakSanitizer.
sanitize: $(EXTENSION) $(TEST_TOOLS) build/sanitize/_core.so ## Run the tests under ASan and UBSan
	rm -rf build/sanitize/tree && mkdir build/sanitize/tree
	cp -R packed csrc tests examples benchmarks scripts docs README.md pyproject.toml \
		build/sanitize/tree
	rm -f build/sanitize/tree/packed/*.so && cp build/sanitize/_core.so build/sanitize/tree/packed
	cd build/sanitize/tree && PYTHONPATH="$$PWD" PYTHONMALLOC=malloc \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2 \
		UBSAN_OPTIONS=print_stacktrace=1 $(PYTEST) --capture=sys $(ARGS)

lint: $(EXTENSION) $(VENV)/.group-lint $(C_SOURCES:%.c=build/lint/%.o) ## Check style, types, warnings
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/python" -m mypy.stubtest --mypy-config-file pyproject.toml packed._core
	"$(BIN)/clang-format" --dry-run --Werror $(C_SOURCES) $(C_HEADERS) $(wildcard benchmarks/*/*.[ch])

format: $(VENV)/.group-lint ## Reformat the Python and the C
	"$(BIN)/ruff" format .
	"$(BIN)/clang-format" -i $(C_SOURCES) $(C_HEADERS) $(wildcard benchmarks/*/*.[ch])

bench: $(EXTENSION) $(VENV)/.group-bench ## Time the library beside its peers
	"$(BIN)/python" -m benchmarks $(ARGS)

bench-c: build/bench-c ## Time csrc/core beside plain C structs, and its hash table beside Boost's
	build/bench-c

develop: $(EXTENSION) $(addprefix $(VENV)/.group-,test optional lint) ## Only install and build

clean: ## Remove builds and virtual environments
	rm -rf build dist .venv .venv-* packed/*.so *.egg-info

$(VENV)/.created:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or \
		sys.exit('packed needs Python 3.11 or later: name one, as in make PYTHON=python3.13')"
	@echo "Making a virtual environment in $(VENV)"
	@$(PYTHON) -m venv "$(VENV)"
	@$(INSTALL) "pip>=25.1"
	@touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	@echo "Installing the $* packages"
	@$(INSTALL) --group $*
	@touch $@

$(VENV)/.optional: pyproject.toml $(VENV)/.created
	@echo "Installing the optional packages that have wheels for this Python"
	@"$(BIN)/python" scripts/install_optional.py
	@touch $@

$(VENV)/.lowest: pyproject.toml scripts/lowest_requirements.py $(VENV)/.created
	@echo "Installing the lowest versions that pyproject.toml allows"
	@"$(BIN)/python" scripts/lowest_requirements.py > $@
	@$(INSTALL) --only-binary=:all: --requirement $@

$(EXTENSION): $(C_SOURCES) $(C_HEADERS) setup.py pyproject.toml $(VENV)/.created
	@echo "Building the extension"
	@PYTHONWARNINGS=ignore $(INSTALL) --editable .
	@touch $@

build/lint/%.o: %.c $(C_HEADERS) $(VENV)/.created
	@mkdir -p $(@D)
	@$(CC) $(C_FLAGS) -O2 $(C_WARNINGS) -isystem "$(PYTHON_HEADERS)" -c $< -o $@

build/sanitize/%.o: %.c $(C_HEADERS) $(VENV)/.created
	@mkdir -p $(@D)
	@$(CC) $(C_FLAGS) -O1 -g -fPIC $(SANITIZERS) -I"$(PYTHON_HEADERS)" -c $< -o $@

build/sanitize/_core.so: $(C_SOURCES:%.c=build/sanitize/%.o)
	@$(CC) -shared $(SANITIZERS) $^ -o $@

build/bench-c: $(C_BENCHMARKS) $(wildcard benchmarks/c/*.h benchmarks/peers/flat_map.*) \
		$(C_CORE) $(C_HEADERS)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O3 -march=native -DNDEBUG -c benchmarks/peers/flat_map.cpp -o $@-boost.o
	$(CC) $(C_FLAGS) -O3 -march=native $(C_BENCHMARKS) $(C_CORE) $@-boost.o \
		-lm -lstdc++ -o $@
