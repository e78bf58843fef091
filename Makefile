PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= accuracy speed coverage scale operations filters reading

.PHONY: demo test bench

demo: .venv/.product
	$(BIN)/statefit demo

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q -n 2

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
	$(BIN)/pip install -q -e '.[test]'
	$(BIN)/python -m compileall -q src
	touch $@
