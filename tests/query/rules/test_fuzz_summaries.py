"""Random queries give stock DuckDB's rows from random summaries, through deletes and in the past.

Each summary is made for a random query, as the designer would make it, so that many match.
STYLOBATE_FUZZ_QUERIES makes the run longer.
"""

import random
import re

from stylobate.designer.workload import Workload
from stylobate.errors import InputError
from stylobate.query.designing.needs import needs_of
from tests.query.rules.fuzzing import QueryMaker, build
from tests.query.rules.test_fuzz import FIRST_SEED, QUERY_COUNT, agrees

UNMERGEABLE = re.compile("median|quantile|arg_max")
MOMENTS = [
    "2024-03-09 07:12:01",
    "2024-03-10",
    "2024-03-11 05:00",
    "2024-03-12",
    "2024-03-13 01:02",
]


def grouping_query(rng):
    while "GROUP BY" not in (made := QueryMaker(rng).query())[0]:
        pass
    sql, ordered = made
    if rng.random() < 0.5 and " OR " not in sql and "(SELECT" not in sql:
        column, (low, high) = rng.choice(["f.ts", "f.tz"]), sorted(rng.sample(MOMENTS, 2))
        bounds = f"{column} {rng.choice(['>', '>='])} '{low}' AND {column} < '{high}'"
        sql = sql.replace(
            " GROUP BY", f" {'AND' if ' WHERE ' in sql else 'WHERE'} {bounds} GROUP BY"
        )
    return sql, ordered


def summarise_last_query(database, rng, name):
    """Says whether it found a summary to make."""
    engine, workload = database.engine, Workload()
    table = engine.store.view().table("facts")
    workload.add(engine.workload.waiting[-1], engine.store.log.current)
    needs = (
        n for p in workload.patterns(table.id) for n in needs_of(database.session, p, 1, table.id)
    )
    ways = [way for need in needs for way in need.groupings]
    try:
        if ways:
            engine.mover.create_projection(table, rng.choice(ways).summary.layout(name))
    except InputError:  # An expression overflows.
        return False
    return bool(ways)


def test_random_queries_with_summaries(database):
    oracle = build(database, 600)
    database.run("SET result_cache = off")
    for run in (database.run, oracle.execute):
        run(
            "CREATE TABLE keyed (id INTEGER PRIMARY KEY, region INTEGER, name VARCHAR,"
            " size DECIMAL(6,1), tag VARCHAR)"
        )
        run("INSERT INTO keyed FROM shops")
        run("DROP TABLE shops")
        run("ALTER TABLE keyed RENAME TO shops")
    seeds, names, used_count = range(FIRST_SEED, FIRST_SEED + QUERY_COUNT // 8), [], 0
    for seed in seeds:
        rng = random.Random(f"summaries {seed}")
        zone = rng.choice(["UTC", "UTC", "America/New_York", "Asia/Kolkata"])
        for run in (database.run, oracle.execute):
            run(f"SET TimeZone = '{zone}'")
        sql, ordered = grouping_query(rng)
        while UNMERGEABLE.search(sql):  # No summary is made for it; the last query may have one.
            sql, ordered = grouping_query(rng)
        if not agrees(database, oracle, sql, ordered):
            continue
        if summarise_last_query(database, rng, f"summary_{seed}"):
            names.append(f"summary_{seed}")
        if len(names) > 3:
            database.run(f"DROP PROJECTION {names.pop(0)}")
        epoch = database.value("SELECT last_epoch()")
        oracle.execute("CREATE OR REPLACE TABLE past AS FROM facts")
        rows = f"id % 37 = {rng.randrange(37)}"
        is_large = database.value("SELECT count(*) FROM facts") > 20_000  # Each copy doubles some.
        for run in (database.run, oracle.execute):
            run(f"INSERT INTO facts FROM facts WHERE {rows} AND flag")
            run(f"DELETE FROM facts WHERE {rows} AND {'flag' if is_large else 'qty > 60'}")
        if seed % 4 == 0:
            database.task(rng.choice(["moveout", "mergeout"]))
        if agrees(database, oracle, sql, ordered):
            used_count += "summary" in database.last_query.projections
            past = re.sub(r"\bfacts\b", "past", sql)
            agrees(database, oracle, past, ordered, f"AT EPOCH {epoch} {sql}")
        agrees(database, oracle, *grouping_query(rng))
    assert database.rows("FROM check_store()") == []
    assert used_count > 0.3 * len(seeds)
