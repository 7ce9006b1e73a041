PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs bounds-check wheel-check

demo: $(VENV)/core.stamp
	$(BIN)/hcga train hcga/Cliff-v0 --measure mean --at-least 0.8 --n-tasks 400 --seed 0

test: $(VENV)/dev.stamp
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/dev.stamp
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bounds-check: $(VENV)/dev.stamp
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --quiet --numprocesses 2 tests/test_properties.py

wheel-check: $(VENV)/dev.stamp
	$(BIN)/python scripts/check_install.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

# torch goes first and alone, so that nothing else pulls in another build of it.
$(VENV)/dev.stamp: $(VENV)/core.stamp
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[dev]'
	touch $@
