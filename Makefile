PYTHON ?= python3
BIN := .venv/bin
# Without --no-compile, most of the time goes on modules that nothing imports.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
# The tests start many processes, and each would compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-all test-python lint demo torch check-packages bench test-vectors test-ptx bench-ptx test-gpu bench-gpu test-arm test-windows fuzz fuzz-gradients fuzz-coverage conformance

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/installed-minimal

.venv/installed-minimal: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

test: .venv/installed
	$(BIN)/python -m pytest --quiet --numprocesses auto

# The suite under the interpreter that PYTHON names, in an environment of its own.
test-python: VENV = build/venv-$(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_config_var('SOABI'))")
test-python:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --no-compile --editable ".[dev]"
	$(VENV)/bin/python -m pytest --quiet --numprocesses auto $(TESTS)

# Also the cases that `make test` leaves out to stay quick.
test-all: .venv/installed
	LANEWISE_EVERY_CASE=1 $(BIN)/python -m pytest --quiet --numprocesses auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: .venv/installed-minimal
	$(BIN)/lanewise demo

# Adds PyTorch, whose tests otherwise skip. docs/contributing.md says how to get its small CPU build.
torch: .venv/installed
	$(INSTALL) torch==2.13.0

check-packages:
	$(PYTHON) tools/check_packages.py

# Every table in docs/performance.md but that of long kernels, which is from benchmarks/compile_time.py.
bench: torch
	$(INSTALL) --editable ".[bench]"
	$(BIN)/python -m benchmarks.ordinary
	$(BIN)/python -m benchmarks.ordinary --avx2
	$(BIN)/python -m benchmarks.ordinary --one-core hot-cells
	$(BIN)/python -m benchmarks.ordinary --checked
	$(BIN)/python -m benchmarks.ordinary --covered
	mkdir -p build
	$(BIN)/python benchmarks/run.py --json build/performance.json
	$(BIN)/python benchmarks/chart.py build/performance.json build/performance.svg
	for mode in avx2 one-core vectors checked latency; do $(BIN)/python benchmarks/run.py --$$mode || exit; done
	$(BIN)/python benchmarks/bandwidth.py
	$(BIN)/python -m benchmarks.values
	$(BIN)/python benchmarks/gradients/run.py
	$(BIN)/python benchmarks/gradients/memory.py

# Takes about five hours of one core. docs/testing.md explains it; FUZZ passes other options.
FUZZ ?= --kernels 20000

fuzz: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m fuzz.campaign $(FUZZ)

fuzz-gradients: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m fuzz.gradients --kernels 5000

# Which branches of the passes and the CPU back end the random kernels reach.
fuzz-coverage: .venv/installed
	$(INSTALL) "coverage>=7.10"
	PYTHONPATH=tests $(BIN)/python -m fuzz.reach

# Downloads numba-cuda's tests and runs them on lanewise. docs/numba.md gives the results.
conformance: .venv/installed
	$(BIN)/python tools/conformance/run.py --why --at-least 63

test-vectors: .venv/installed
	LANEWISE_EVERY_CASE=1 LANEWISE_EVERY_LENGTH=1 $(BIN)/python -m pytest --quiet --numprocesses auto tests/vectors/test_agreement.py

# The whole suite as PTX, with no GPU. docs/gpu-checks.md explains this and the next three.
test-ptx: .venv/installed
	$(BIN)/python -m pytest --quiet --numprocesses auto -p gpu.plugin

bench-ptx: .venv/installed
	$(INSTALL) --editable ".[bench-ptx]"
	$(BIN)/python benchmarks/ptx/compare.py
	$(BIN)/python benchmarks/ptx/idle_driver.py

# The suite under QEMU and Wine. These are slow, so TESTS can name a part of it.
test-arm test-windows:
	tools/emulated $(@:test-%=%) -m pytest --quiet $(TESTS)

# These two install nothing, so that they work offline. Each writes a report to the folder REPORTS.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
GPU_SECONDS ?= 430
REPORTS ?= build
REPORTED = 2>&1 | timeout --foreground 475 tee $(REPORTS)/$@.txt

test-gpu bench-gpu: SHELL := bash -o pipefail
test-gpu bench-gpu: export LANEWISE_DEVICE := cuda
test-gpu bench-gpu: export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu bench-gpu: export PYTHONUNBUFFERED := 1

test-gpu:
	mkdir -p $(REPORTS)
	($(GPU_PYTHON) -m lanewise info && timeout --foreground --signal INT --kill-after 30 $(GPU_SECONDS) \
		$(GPU_PYTHON) -m pytest --quiet -p gpu.hardware --tb short --numprocesses auto --maxprocesses 12 \
		--maxschedchunk 4 --max-worker-restart 1000 $(TESTS)) $(REPORTED)

bench-gpu:
	mkdir -p $(REPORTS)
	($(GPU_PYTHON) -m lanewise info && $(GPU_PYTHON) benchmarks/ptx/time_on_gpu.py $(TABLES)) $(REPORTED)
