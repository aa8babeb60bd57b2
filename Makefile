# The project's tasks. CMake does the building; each task first installs what it lacks.

BUILD  ?= build
PREFIX ?= /usr/local
PYTHON ?= python3
WERROR ?= OFF
JOBS   ?= $(shell nproc)

FUZZ_SECONDS ?= 300
FUZZ_LIMIT   := $(if $(FUZZ_RUNS),--runs=$(FUZZ_RUNS),--seconds=$(FUZZ_SECONDS))

VENV      := $(CURDIR)/.venv
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING -DTFCKPT_WERROR=$(WERROR)
CTEST     := ctest --parallel $(JOBS) --output-on-failure --no-tests=error --test-dir
IN_BUILD  := PYTHONPATH=$(BUILD)/python TFCKPT=$(BUILD)/tfckpt
PYTEST    := $(IN_BUILD) "$(VENV)/bin/pytest" -q
C_FILES    = $(shell find $(filter-out build/ $(BUILD)/,$(wildcard */)) -name '*.[ch]')

# Packages are installed uncompiled, which is quicker, and compiled as they are first imported.
unexport PYTHONDONTWRITEBYTECODE

.NOTPARALLEL:
.PHONY: all demo install wheel test test-c test-python test-browser test-s3 sanitize portable \
        check-bert lint lint-format lint-c lint-python format bench bench-report venv configure \
        bench-shares fuzz tsan clang aarch64 check-scale everything clean

# ---- Using it ----

all:
	@scripts/install-packages build
	$(CONFIGURE) -B $(BUILD)
	cmake --build $(BUILD) --target tfckpt_cli tfckpt_shared

demo: all
	$(BUILD)/tfckpt ls examples/training
	$(BUILD)/tfckpt convert examples/training -o $(BUILD)/demo.safetensors --force
	$(BUILD)/tfckpt verify $(BUILD)/demo.safetensors

install:
	@scripts/install-packages build
	$(CONFIGURE) -B $(BUILD)/install -DCMAKE_INSTALL_PREFIX=$(PREFIX)
	cmake --build $(BUILD)/install --target install
	@if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" -eq 0 ]; then ldconfig; fi

wheel: venv
	PATH="$(VENV)/bin:$$PATH" scripts/build-wheel $(BUILD)/wheel dist

# ---- Checking it ----

test: test-c test-python

test-c: everything
	$(CTEST) $(BUILD)

test-python: everything
	@scripts/unpack-nginx $(BUILD)/nginx
	PATH="$$PATH:$(abspath $(BUILD))/nginx/usr/sbin" \
	  $(PYTEST) -n $(JOBS) --maxprocesses 8 --dist loadfile -m "not browser" $(TESTS)

test-browser: everything
	@scripts/install-packages browser
	$(PYTEST) -m browser

test-s3: everything $(BUILD)/seaweedfs/bin/weed
	PATH="$(abspath $(BUILD))/seaweedfs/bin:$$PATH" $(PYTEST) tests/s3

$(BUILD)/seaweedfs/bin/weed:
	@command -v micromamba >/dev/null || \
	  { echo "The S3 tests install SeaweedFS with micromamba, which is not on PATH." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(abspath $(BUILD))/seaweedfs" -c conda-forge seaweedfs

sanitize: VARIANT := -DTFCKPT_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Debug
portable: VARIANT := -DTFCKPT_PORTABLE=ON -DTFCKPT_WITH_REMOTE=OFF -DTFCKPT_WITH_MPI=OFF \
                     -DCMAKE_C_FLAGS_RELEASE=-O1
tsan:     VARIANT := -DTFCKPT_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug
tsan:     ONLY    := test_threads|test_flusher|test_long_lists
clang:    VARIANT := -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS_RELEASE=-O1
aarch64:  VARIANT := --toolchain cmake/aarch64.cmake -DARM64_ROOT="$(abspath $(BUILD))/arm64" \
                     -DTFCKPT_WITH_REMOTE=OFF -DTFCKPT_WITH_MPI=OFF
aarch64:  $(BUILD)/arm64/complete
sanitize portable tsan clang aarch64:
	@scripts/install-packages build test $@
	$(CONFIGURE) -B $(BUILD)/$@ -DTFCKPT_TESTS=ON $(VARIANT)
	cmake --build $(BUILD)/$@ $(if $(ONLY),--target $(subst |, ,$(ONLY)))
	$(CTEST) $(BUILD)/$@ $(ONLY:%=--tests-regex '%')

$(BUILD)/arm64/complete:
	scripts/unpack-arm64 $(@D)

check-scale: everything
	PYTHONPATH="$(abspath $(BUILD))/python" \
	  "$(VENV)/bin/python" tests/slow/check_scale.py $(BUILD)/tfckpt $(CASES)

fuzz: everything
	@scripts/install-packages fuzz
	$(CONFIGURE) -B $(BUILD)/fuzzer -DTFCKPT_FUZZ=ON -DCMAKE_C_COMPILER=clang \
	  -DTFCKPT_WITH_REMOTE=OFF -DTFCKPT_SANITIZE=address,undefined \
	  -DCMAKE_C_FLAGS_RELEASE="-O1 -gline-tables-only"
	cmake --build $(BUILD)/fuzzer --target tfckpt_fuzz
	TFCKPT=$(BUILD)/tfckpt PYTHONPATH=$(BUILD)/python:tests/python \
	  "$(VENV)/bin/python" fuzz/seeds.py $(BUILD)/fuzzer/corpus
	JOBS=$(JOBS) fuzz/run $(BUILD)/fuzzer $(FUZZ_LIMIT) $(TARGETS)

check-bert: all venv
	"$(VENV)/bin/pip" install --quiet -c requirements-dev.txt -r tests/slow/requirements.txt
	"$(VENV)/bin/python" tests/slow/check_bert.py $(BUILD)/tfckpt

lint: lint-format lint-python lint-c

lint-format:
	@scripts/install-packages lint
	@clang-format --dry-run --Werror $(C_FILES)

lint-python: venv
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/mypy"

lint-c: configure
	@scripts/install-packages lint
	@echo $(filter %.c,$(C_FILES)) | xargs -n 8 -P $(JOBS) clang-tidy --quiet -p $(BUILD) \
	  --extra-arg=-I"$(CURDIR)/include" --extra-arg=-I"$(CURDIR)/src" \
	  --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option

format: venv
	@scripts/install-packages lint
	@clang-format -i $(C_FILES)
	"$(VENV)/bin/ruff" format

bench: everything
	set -f; $(IN_BUILD) "$(VENV)/bin/python" bench/run.py $(ROWS)

bench-shares: everything
	$(IN_BUILD) "$(VENV)/bin/python" bench/shares.py

bench-report: everything
	$(IN_BUILD) "$(VENV)/bin/python" bench/report.py $(BUILD)/bench.json

# ---- What the tasks share ----

venv:
	@scripts/install-packages build python test
	@scripts/install-python-packages "$(PYTHON)" "$(VENV)"

configure: venv
	$(CONFIGURE) -B $(BUILD) -DTFCKPT_TESTS=ON -DTFCKPT_BENCH=ON -DTFCKPT_PYTHON=ON \
	  -DPython_EXECUTABLE="$(VENV)/bin/python"

everything: configure
	cmake --build $(BUILD)

clean:
	rm -rf build dist
