PYTHON ?= python3
VENV ?= .venv
FLOORS ?= $(VENV)/floors
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Most tests wait on a server, so more workers than cores pays.
PYTEST_ARGS ?= --numprocesses 4 --dist loadfile --durations 10

.PHONY: demo test test-floors lint tools dashboards constraints

demo: $(VENV)/.installed
	$(BIN)/tracegrade demo

# Tests start many processes. Where Python may not write bytecode, each would compile the package again.
test: tools lint
	$(BIN)/python -m compileall -q service
	$(BIN)/pytest $(PYTEST_ARGS)

# Every dependency at the lowest version that pyproject.toml allows, in an environment of its own.
test-floors: tools
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/pip install --quiet --disable-pip-version-check uv
	sed -nE '/^dependencies/,/^]/s/^ *"([^[>]+)[^>]*>=([^,"]+).*/\1==\2/p' pyproject.toml > $(FLOORS)/floors.txt
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) --constraint $(FLOORS)/floors.txt --editable '.[dev]'
	$(FLOORS)/bin/pytest $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry service

tools:
	tests/support/install-tools.sh

dashboards: $(VENV)/.installed-dev
	$(BIN)/python -W ignore::DeprecationWarning -m dashboards

# Pins what is installed now. Upgrade packages in $(VENV) first.
constraints: $(VENV)/.installed-dev
	$(BIN)/python -m pip list --format freeze --exclude tracegrade --exclude pip --exclude setuptools > constraints.txt

$(BIN)/pip:
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || tests/support/install-tools.sh python3-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[postgres]'
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.installed
