# The first Python of 3.11 or later, unless you name one: make demo PYTHON=/path/to/python
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --no-compile --constraint constraints.txt
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

.PHONY: demo test suite warm chaos lint format schemas constraints

demo: $(VENV)/.installed
	$(BIN)/deftstream demo

# Without the tests that are marked `slow`. With them, as in CI: make test ALL=1
test: $(VENV)/.installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint suite

suite: warm
	@# Four even on two cores, since many tests wait on a broker. The long files come first.
	$(PYTEST) --numprocesses 4 --dist loadfile --no-loadscope-reorder $(if $(ALL),,-m "not slow")

# Compiles the libraries' bytecode and Numba's kernels once, rather than in each test process.
warm: $(VENV)/.installed-dev
	@# Tests never download. Without the jars, the broker's tests skip, or fail under CI=true.
	-$(BIN)/python -m deftstream.streams.local_kafka.jars
	-$(BIN)/python -m tests.schema_registry
	-$(BIN)/python -m tests.keycloak
	$(PYTEST) --quiet -k test_every_alert_has_reasons

# Every test at full length, the fault suite included, with their figures.
# Another seed, and a longer storm: make chaos SEED=7 FAULTS=1000
chaos: $(VENV)/.installed-dev
	$(BIN)/python -m deftstream.streams.local_kafka.jars
	$(BIN)/python -m tests.schema_registry
	$(BIN)/python -m tests.keycloak
	$(PYTEST) --chaos --chaos-seed $(or $(SEED),0) --faults $(or $(FAULTS),100) --capture no --verbose

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pyright --pythonpath $(BIN)/python

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# What the docs take from the code: the topics' JSON Schemas, and every setting.
schemas: $(VENV)/.installed
	$(BIN)/python -m deftstream.streams.records.json_schemas docs/schemas
	$(BIN)/python -m deftstream.pipeline.config.writing > docs/deftstream.toml

# Pins what is installed now, but for torch and what comes with it: a user's own build must serve.
constraints:
	echo "# The versions that the tests last passed with. Written by \`make constraints\`." > constraints.txt
	$(BIN)/python -m pip freeze --exclude-editable | grep == \
		| grep -viE '^(torch|triton|nvidia.*|cuda.*|sympy|mpmath|networkx|setuptools)==' >> constraints.txt

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "deftstream needs Python 3.11 or later." >&2; exit 2; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 2; }

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
