# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
SECONDS ?= 300
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-cluster test-long fuzz soak lint wheel bench bench-spark
.PRECIOUS: .venv/with-%

demo: .venv/installed
	$(BIN)/stylobate demo

test: .venv/with-test
	$(BIN)/python -c "import stylobate.query.engine, stylobate.runtime.kernels as k; k.warm_up()"
	$(BIN)/pytest -n auto --dist loadfile --ignore tests/cluster

# Needs Java, and SeaweedFS's `weed` on the PATH.
test-cluster: .venv/with-test .venv/with-spark
	$(BIN)/pytest tests/cluster

test-long: .venv/with-test
	STYLOBATE_FUZZ_QUERIES=10000 STYLOBATE_MODEL_SEEDS=100 STYLOBATE_TEST_KILLS=20 \
		$(BIN)/pytest -n auto --ignore tests/cluster -k "fuzz or model or daemon_dies"

fuzz: .venv/with-test .venv/with-fuzz
	$(BIN)/python -m tests.daemon.fuzz $(SECONDS)
	$(BIN)/python -m tests.fuzz.run json_shredder -max_total_time=$(SECONDS) -rss_limit_mb=8000
	$(BIN)/python -m tests.fuzz.run container_reader -max_total_time=$(SECONDS) -rss_limit_mb=8000

soak: .venv/with-test
	$(BIN)/python -m tests.daemon.soak 1200

# mypy reads pyspark's types.
lint: .venv/with-lint .venv/with-spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/with-lint
	rm -rf build dist
	$(BIN)/python -m build --wheel

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-spark: .venv/with-bench .venv/with-spark
	$(BIN)/python -m benchmarks spark $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/with-%: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
