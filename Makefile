# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4

.PHONY: demo test test-slow test-widths torch lint docs bench

demo: $(VENV)/.base
	mkdir -p build
	$(BIN)/discrim fit examples/wine.csv --label cultivar -o build/wine.npz
	$(BIN)/discrim predict build/wine.npz examples/wine.csv --reject 0.01 -o build/wine-predicted.csv
	$(BIN)/discrim report examples/wine.csv --label cultivar -o build/wine-report.html

test: $(VENV)/.extra-test
	$(PYTEST) -m "not slow and not widths" $(PYTEST_OPTIONS)

# The code of the manual, and what happens between processes.
test-slow: $(VENV)/.extra-test
	$(PYTEST) -m slow $(PYTEST_OPTIONS)

# PyTorch is a large download. Without it, its tests are skipped.
torch: $(VENV)/.extra-test-torch

# The kernels at each vector width that this processor can run. Each width is compiled separately.
test-widths: $(VENV)/.extra-test
	$(PYTEST) -m widths tests/backends/test_widths.py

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
