# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint wheel bench test-long

demo: .venv/base
	$(BIN)/stylobate demo

test: .venv/test
	$(BIN)/pytest -n auto --dist loadfile --ignore tests/cluster

lint: .venv/lint .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/lint
	rm -rf build dist
	$(BIN)/python -m build --wheel

bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

test-long: .venv/test
	STYLOBATE_FUZZ_QUERIES=10000 STYLOBATE_MODEL_SEEDS=100 $(BIN)/pytest -n auto -k "fuzz or model"

.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/%: .venv/base
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
