# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-all test-widths lint docs bench

demo: $(VENV)/.base
	mkdir -p build
	$(BIN)/discrim fit examples/wine.csv --label cultivar -o build/wine.npz
	$(BIN)/discrim predict build/wine.npz examples/wine.csv --reject 0.01 -o build/wine-predicted.csv
	$(BIN)/discrim report examples/wine.csv --label cultivar -o build/wine-report.html

test: $(VENV)/.extra-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

# Also tests PyTorch, a large download, and fails on any skip that tests/skips.py does not expect.
test-all: $(VENV)/.extra-test $(VENV)/.extra-test-torch
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --strict-skips

# The kernels at each vector width that this processor can run. Each width is compiled separately.
test-widths: $(VENV)/.extra-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m widths tests/backends/test_widths.py

lint: $(VENV)/.extra-lint $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.extra-docs
	$(BIN)/sphinx-build -q -W docs docs/_build

bench: $(VENV)/.extra-bench
	$(BIN)/python -m benchmarks

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.extra-%: $(VENV)/.base
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
