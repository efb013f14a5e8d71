"""Random queries give stock DuckDB's rows. STYLOBATE_FUZZ_QUERIES makes the run longer."""

import contextlib
import os
import random

import duckdb
import pytest

from stylobate.errors import StylobateError
from tests.query.rules.fuzzing import QueryMaker, build
from tests.support.engine import Database

QUERY_COUNT = int(os.environ.get("STYLOBATE_FUZZ_QUERIES", "300"))
FIRST_SEED = int(os.environ.get("STYLOBATE_FUZZ_SEED", "0"))


def agrees(database, oracle, sql, ordered):
    """False if DuckDB itself fails, as on an overflow. It may then be ours that prunes the row."""
    try:
        oracle.execute(f"CREATE OR REPLACE TEMP TABLE tried AS {sql}")
    except duckdb.Error:
        with contextlib.suppress(StylobateError):
            database.run(sql)
        return False
    try:
        oracle.assert_same(database.run(sql), sql, ordered=ordered)
    except StylobateError as error:
        if "Overflow" not in str(error):  # Which rows reach an expression is up to the plan.
            raise AssertionError(sql) from error
    return True


@pytest.mark.parametrize(("fact_count", "share"), [(600, 1), (280_000, 0.08)])
def test_random_queries(tmp_path, fact_count, share):
    database = Database(tmp_path)
    oracle = build(database, fact_count)
    answered = 0
    seeds = range(FIRST_SEED, FIRST_SEED + int(QUERY_COUNT * share))
    for seed in seeds:
        rng = random.Random(f"{fact_count} {seed}")
        zone = rng.choice(["UTC", "UTC", "America/New_York", "Asia/Kolkata"])
        for run in (database.run, oracle.execute):
            run(f"SET TimeZone = '{zone}'")
        sql, ordered = QueryMaker(rng).query()
        if fact_count > 10_000 and not ordered:  # Compare a digest, not many rows.
            sql = f"SELECT count(*) FROM ({sql})" if "GROUP" not in sql else sql
        database.run(f"SET pushdown = {'off' if seed % 10 == 9 else 'on'}")
        answered += agrees(database, oracle, sql, ordered)
    database.close()
    assert answered > 0.7 * len(seeds)
