PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Installed first and pinned: left to the resolver, torch can bring several GB of CUDA.
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/hiddenwood demo -o hiddenwood-demo

test: lint
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q '$(TORCH)'
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@
