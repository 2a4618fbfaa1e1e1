PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
# The newest Python, on which the core must install even while some extras have no wheels for it.
LATEST_PYTHON ?= python3.15
VENV := .venv
BIN := $(VENV)/bin
EXTRAS := dev,dirac3,neal,onnx,qiskit,qiskit-ml,dask

.PHONY: demo test lint docs extras bench constraints

demo: $(VENV)/core
	$(BIN)/qfraud qboost

test: $(VENV)/all
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: $(VENV)/all
	$(BIN)/mkdocs build --strict

# The plain pip route of docs/install.md, without constraints: what a user gets.
PIP_INSTALL := build/extras/bin/python -m pip install --quiet --disable-pip-version-check --no-compile
extras:
	$(LATEST_PYTHON) -m venv --clear build/extras
	$(PIP_INSTALL) ".[neal,dask]" requests-futures
	$(PIP_INSTALL) --no-deps --ignore-requires-python "qci-client>=5.0.3,<6"
	build/extras/bin/python .ci/check_extras.py

bench: $(VENV)/all
	$(BIN)/python -m benchmarks $(TOPICS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.14 --all-extras --no-header \
		--no-annotate pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# uv, because qci-client needs the override in pyproject.toml and declares an upper Python bound.
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

$(VENV)/core: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

$(VENV)/all: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[$(EXTRAS)]"
	touch $@
