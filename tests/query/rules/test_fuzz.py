"""Random queries give stock DuckDB's rows. STYLOBATE_FUZZ_QUERIES makes the run longer."""

import contextlib
import os
import random
import re

import duckdb
import pytest

from stylobate.errors import StylobateError
from stylobate.format import coding
from stylobate.query.rules import finish, joins, picking, reduction, runner, streams
from stylobate.scan import (
    execution,
    group_tables,
    grouping,
    lookups,
    ordering,
    prepared,
    tables,
    top,
    unique_text,
)
from stylobate.scan import run as scan_run
from tests.query.rules import typed_fuzzing
from tests.query.rules.fuzzing import QueryMaker, build
from tests.support.engine import Database

QUERY_COUNT = int(os.environ.get("STYLOBATE_FUZZ_QUERIES", "300"))
FIRST_SEED = int(os.environ.get("STYLOBATE_FUZZ_SEED", "0"))
ROW_ERRORS = "Overflow|Could not convert|out of range|invalid timestamp|Unimplemented type for cast"
# At zero or one, each sends a small table down a path that is meant for large ones.
THRESHOLDS = [
    (joins, "_CHEAP_ROWS_MAX", 0),
    (joins, "_REDUCTION_MIN", 0),
    (reduction, "ROWS_MIN", 0),
    (reduction, "_REDUCTION_MIN", 1),
    (reduction, "_BOUNDED_SHARE_MIN", 0),
    (picking, "_REDUCTION_MIN", 1),
    (finish, "_LOOKUP_TABLE_ROWS_MIN", 0),
    (execution, "_ROWS_PER_WORKER_MIN", 1),
    (group_tables, "_CACHED_GROUPS_MAX", 1),
    (group_tables, "_DENSE_GROUPS_PER_ROW_MAX", 0),
    (group_tables, "_PIECE_WORDS", 4096),
    (group_tables, "_SHARE_ROWS", 50),
    (grouping, "_UNCUT_GROUPS_MAX", 0),
    (ordering, "_TIES_MAX", 0),
    (ordering, "FEW_ROWS", 0),
    (scan_run, "_EARLY_VALUES_MAX", 0),
    (top, "_UNPROBED_BLOCKS_MAX", 1),
    (runner, "MANY_ROWS", 0),
    (streams, "MANY_ROWS", 0),
    (runner, "_ENTRIES_MIN", 0),
    (runner, "_SET_ASIDE_SHARE", 0),
    (unique_text, "_ENTRIES_MIN", 0),
    (prepared, "_MERGED_ENTRIES_MAX", 0),
    (group_tables, "_REPLICATED_GROUPS_MAX", 0),
    (tables, "_CHUNK_WORDS", 1),
    (grouping, "_PARTITIONED_GROUPS_MIN", 0),
    (grouping, "_BITMAP_BITS_FREE", 0),
    (lookups, "_BITMAP_BITS_FREE", 0),
    (lookups, "_BITMAP_BITS_PER_KEY", 0),
]


@contextlib.contextmanager
def some_thresholds_lowered(rng):
    with pytest.MonkeyPatch.context() as patch:
        for threshold in THRESHOLDS:
            if rng.random() < 0.5:
                patch.setattr(*threshold)
        yield


def with_other_numbers(sql, rng):
    """The same plan serves it, since equal numbers stay equal."""
    shift = rng.choice([1, 3, 50, 2**31])
    return re.sub(r"(?<=[<>=] )\d+\b", lambda number: str(int(number[0]) + shift), sql)


def agrees(database, oracle, sql, ordered, our_sql=None):
    """False if DuckDB itself fails, as on an overflow. It may then be ours that prunes the row."""
    try:
        oracle.execute(f"CREATE OR REPLACE TEMP TABLE tried AS {sql}")
    except duckdb.Error:
        with contextlib.suppress(StylobateError):
            database.run(sql)
        return False
    try:
        oracle.assert_same(database.run(our_sql or sql), sql, ordered=ordered)
    except StylobateError as error:
        # Which rows reach an expression is up to the plan.
        if not re.search(ROW_ERRORS, str(error)):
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
        with some_thresholds_lowered(rng) if fact_count < 10_000 else contextlib.nullcontext():
            answered += agrees(database, oracle, sql, ordered)
            if seed % 3 == 0:
                agrees(database, oracle, with_other_numbers(sql, rng), ordered)
    database.close()
    assert answered > 0.7 * len(seeds)


def test_random_queries_of_every_type(tmp_path):
    database, toss = Database(tmp_path), random.Random(FIRST_SEED).random
    with pytest.MonkeyPatch.context() as patch:  # One column is coded in several ways.
        for choice in ("_strings_repeat", "_dictionary_pays"):
            patch.setattr(coding, choice, lambda *_: toss() < 0.5)
        oracle = typed_fuzzing.build(database)
    answered = 0
    seeds = range(FIRST_SEED, FIRST_SEED + QUERY_COUNT // 2)
    for seed in seeds:
        rng = random.Random(seed)
        sql = typed_fuzzing.make_query(rng)
        with some_thresholds_lowered(rng):
            answered += agrees(database, oracle, sql, ordered="ORDER BY" in sql)
    database.close()
    assert answered > 0.7 * len(seeds)
