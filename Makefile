PYTHON ?= python3
BIN := .venv/bin
ENVS ?= .
TESTS ?=
BENCHMARKS ?= accuracy answers halves logs speed process series coverage scale operations report filters reading greybox responses control

.PHONY: demo test lint pytest test-oldest test-newest bench

demo: .venv/.product
	$(BIN)/statefit demo

test: .venv/.test
	$(MAKE) --no-print-directory -j 2 lint pytest

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pytest: .venv/.test
	$(BIN)/pytest -q -n 2

# The tests at both ends of the allowed versions, each in an environment of its own under ENVS. Give each its Python,
# as in `make test-oldest PYTHON=python3.11` or `make test-newest PYTHON="$(uv python find 3.14)"`.
test-oldest: $(ENVS)/.venv-oldest/.installed
	$(<D)/bin/pytest -q $(or $(TESTS),-n 2)

test-newest: $(ENVS)/.venv-newest/.installed
	$(<D)/bin/pytest -q $(or $(TESTS),-n 2)

# Every "name>=version" of pyproject.toml is pinned to that version.
$(ENVS)/.venv-oldest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	grep -oE '"[a-z][^" ]*>=[0-9.]+"' $< | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(@D)/floors.txt
	$(@D)/bin/pip install -q -c $(@D)/floors.txt -e '.[test]'
	touch $@

$(ENVS)/.venv-newest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install -q -e '.[test]'
	touch $@

# The peers get an environment of their own. Those that are missing, such as Octave, are reported and skipped.
bench: .venv-bench/.installed
	for name in $(BENCHMARKS); do echo "== $$name"; .venv-bench/bin/python -m benchmarks.$$name || exit 1; done

.venv-bench/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -e '.[bench]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e '.[test,lint]'
	$(BIN)/python -m compileall -q src
	touch $@
