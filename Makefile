PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test test-faults test-clients test-cluster test-wheel bench lint format constraints

# Serve on 127.0.0.1:8000. Options go in ARGS: make run ARGS="--port 9000".
run: .venv/run.installed
	$(BIN)/betahat serve $(ARGS)

# Tests that start many servers of their own, to kill, starve, fuzz or upgrade them, or to try their guards.
API_FAULTS := busy_server crashes full_disk guard jobs keys openapi operating other_systems sign_in
OF_FAULTS := tests/jobs tests/homes $(API_FAULTS:%=tests/api/test_%.py)
OF_CLIENTS := tests/browser tests/clients
# Where Python is told to write no bytecode, each of the tests' servers would compile the package again.
PYTEST := $(BIN)/python -m compileall -q service && $(BIN)/pytest -n 2 --dist loadfile

# Reading, fitting, serving and storing, against outside answers and real servers.
test: .venv/dev.installed
	$(PYTEST) $(addprefix --ignore ,tests/cluster tests/wheel $(OF_FAULTS) $(OF_CLIENTS)) $(ARGS)

# Crashes, full disks, overload, stops, keys, earlier homes and Schemathesis.
test-faults: .venv/dev.installed
	$(PYTEST) $(OF_FAULTS) $(ARGS)

# The workbench, reports and Swagger UI in Chromium, and other languages' clients.
test-clients: .venv/dev.installed
	$(PYTEST) $(OF_CLIENTS) $(ARGS)

# Replicas and Dask, then the store, job and API tests again on PostgreSQL.
test-cluster: .venv/cluster.installed
	$(BIN)/python -m tests.cluster.postgres $(BIN)/pytest -n 2 --dist loadfile tests/cluster tests/store tests/jobs tests/api $(ARGS)

# Build a wheel, install it alone in a new environment, and serve from it.
test-wheel: .venv/dev.installed
	$(BIN)/pytest tests/wheel $(ARGS)

# Time the service beside its peers. It needs curl, wrk and micromamba. ARGS picks jobs.
bench: .venv/cluster.installed
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/cluster.installed
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/dev.installed
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# Pin the versions that .venv holds now.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "betahat needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

EXTRAS_dev := [dev]
EXTRAS_cluster := [dev,postgres,dask]

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.$(EXTRAS_$*)'
	@touch $@
