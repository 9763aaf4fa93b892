PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes. With this set, each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-lowest lint bench

demo: .venv/.run
	$(BIN)/streameval demo

test: .venv/.test
	$(BIN)/pytest -n auto $(ARGS)

test-all: .venv/.spark
	$(MAKE) test ARGS="-m '' --ignore tests/spark"
	$(MAKE) test ARGS="-m '' -n 0 tests/spark"

# The tests that tests/lowest.py chooses, with each dependency at the lowest version that is allowed.
test-lowest:
	$(PYTHON) -m venv .venv/lowest
	$(PYTHON) .ci/lowest.py > .venv/lowest/constraints.txt
	.venv/lowest/bin/pip install --quiet --constraint .venv/lowest/constraints.txt --editable '.[test,spark]'
	.venv/lowest/bin/pytest -p tests.lowest -m '' -n auto --ignore tests/spark $(ARGS)
	.venv/lowest/bin/pytest -p tests.lowest -m '' tests/spark

lint: .venv/.lint .venv/.test .venv/.spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m pip install --quiet --no-deps ISLP  # for its tables; its code needs PyTorch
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
