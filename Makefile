PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := pytest -q -n 2 --dist worksteal
PIP := $(BIN)/python -m pip install -q --no-compile
INSTALL ?= $(PIP)
# Modules are compiled as they are first imported, which is a small part of those installed.
unexport PYTHONDONTWRITEBYTECODE
# Installed first and pinned: left to the resolver, torch can bring several GB of CUDA.
TORCH ?= torch==2.13.0

.PHONY: demo test test-all checks lint docs pages test-lowest test-newest

demo: $(VENV)/.installed
	$(BIN)/hiddenwood demo -o hiddenwood-demo

test: checks
	$(BIN)/$(PYTEST) -m 'not slow'

# Also the reproductions, benchmarks and long sweeps.
test-all: checks
	$(BIN)/$(PYTEST)

checks: $(VENV)/.developing
	$(MAKE) -j 2 lint docs

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site is built from a copy of the pages, with the output and pictures that their code gives now.
docs: $(VENV)/.developing
	$(BIN)/python docs/run_pages.py --into build
	$(BIN)/sphinx-build -q --fail-on-warning build/docs site

# Writes that output into the pages themselves.
pages: $(VENV)/.developing
	$(BIN)/python docs/run_pages.py

# The tests, with each dependency at the oldest version that pyproject.toml allows. Needs uv.
test-lowest:
	uv venv --clear --python 3.11 .venv-lowest
	uv pip install --python .venv-lowest --resolution lowest-direct -e '.[dev]'
	.venv-lowest/bin/$(PYTEST)

# The tests of tree models, with the newest release of every library. Some need a newer Python.
NEWEST_PYTHON ?= python3.12
test-newest:
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/python -m pip install -q --upgrade --upgrade-strategy eager -e '.[dev]'
	.venv-newest/bin/$(PYTEST) -m 'not slow' tests/adapters/missing

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) '$(TORCH)' $(INSTALLER)
	$(INSTALL) -e .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(INSTALL) -e '.[dev]'
	touch $@
