PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo bench test-ptx bench-ptx test-gpu bench-gpu

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

test: .venv/installed
	$(BIN)/python -m pytest --quiet --numprocesses auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: .venv/installed
	$(BIN)/python examples/raytrace.py

bench: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/run.py

# The whole suite as PTX, with no GPU. docs/gpu.md explains this and the next three.
test-ptx: .venv/installed
	$(BIN)/python -m pytest --quiet --numprocesses auto -p gpu.plugin

bench-ptx: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[bench-ptx]"
	$(BIN)/python benchmarks/ptx/compare.py

# These two install nothing, so that they work offline.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))

test-gpu:
	LANEWISE_DEVICE=cuda PYTHONPATH=$(CURDIR)/src $(GPU_PYTHON) -m pytest --quiet

bench-gpu:
	PYTHONPATH=$(CURDIR)/src $(GPU_PYTHON) benchmarks/ptx/time_on_gpu.py
