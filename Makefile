PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint bench

demo: .venv/.run
	$(BIN)/streameval demo

test: .venv/.test
	$(BIN)/pytest -n auto $(ARGS)

test-all: .venv/.spark
	$(MAKE) test ARGS="-m '' --ignore tests/spark"
	$(MAKE) test ARGS="-m '' -n 0 tests/spark"

lint: .venv/.lint .venv/.test .venv/.spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
