"""Scans of random containers agree with DuckDB on the same rows."""

import numpy as np
import pyarrow as pa
import pytest

from stylobate.errors import CancelledError
from stylobate.format.cache import PageCache
from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.types import VARCHAR
from stylobate.format.writer import encode_container
from stylobate.scan.evaluate import query_table
from stylobate.scan.request import (
    ROW_ID,
    Aggregate,
    And,
    Apply,
    Arithmetic,
    Attribute,
    Column,
    Compare,
    Constant,
    In,
    IsNull,
    Like,
    Lookup,
    Matches,
    Or,
    ScanRequest,
    negate,
)
from stylobate.scan.run import Declined, ScanContext, Source, can_filter, collect, scan
from stylobate.scan.vectors import Relation, Vector
from tests.support.containers import FLAT_TYPES, SHAPES, Bytes, random_column, same_bits, stored

COMPARABLE = [name for name, type_ in FLAT_TYPES.items() if can_filter(type_)]
NUMBER = Column(0, pa.int64())


def run(request, sources, context=None):
    batches = list(scan(request, sources, context or ScanContext()))
    return pa.Table.from_batches(batches) if batches else None


def numbers(request, sources, context=None):
    table = run(request, sources, context)
    return [] if table is None else table[0].to_pylist()


def mixed_sources(rng, type_):
    """One source in each form that a column can take, and their visible rows."""
    sources, pieces = [], []
    for index, shape in enumerate(SHAPES):
        rows = {0: pa.array(np.arange(1500) + 1500 * index)}
        rows[1] = random_column(rng, type_, shape, 1500, 0.1 * (index % 2))
        hint = ("AUTO", "ZSTD", "DICTIONARY")[index % 3]
        container = Container.in_memory(rows) if index == 3 else stored(rows, encodings={1: hint})
        hidden = rng.random(1500) < 0.2 if index % 2 else None
        sources.append(Source(container, hidden))
        piece = pa.table({"n": rows[0], "x": rows[1]})
        pieces.append(piece if hidden is None else piece.filter(~hidden))
    return sources, pa.concat_tables(pieces).combine_chunks()


@pytest.mark.parametrize("type_name", COMPARABLE)
def test_predicates(type_name):
    rng = np.random.default_rng(list(type_name.encode()))
    column = Column(1, FLAT_TYPES[type_name])
    sources, rows = mixed_sources(rng, column.type)
    present = rows["x"].chunk(0).drop_null()
    picks = present.take(rng.integers(0, len(present), 12))
    for index in range(len(picks)):
        rows = rows.append_column(f"c{index}", picks.take([index] * len(rows)))
    cases = {"x IS NULL": IsNull(column)}
    for index in range(4):
        for operator in ("=", "<", "<="):
            cases[f"x {operator} c{index}"] = Compare(operator, column, Constant(picks[index]))
    for count in (3, 12):
        cases[f"x IN ({', '.join(f'c{i}' for i in range(count))})"] = In(column, picks[:count])
    cases["x < c0 OR x = c1"] = Or((cases["x < c0"], cases["x = c1"]))
    cases |= {f"NOT ({sql})": negate(predicate) for sql, predicate in cases.items()}
    expected = query_table(f'SELECT {", ".join(cases)} FROM "rows"', rows)
    for (sql, predicate), passes in zip(cases.items(), expected.columns, strict=True):
        found = numbers(ScanRequest((NUMBER,), predicate), sources)
        assert found == rows["n"].filter(passes).to_pylist(), sql


@pytest.mark.parametrize("type_name", FLAT_TYPES)
def test_rows_come_back_unchanged(type_name):
    column = Column(1, FLAT_TYPES[type_name])
    sources, rows = mixed_sources(np.random.default_rng(7), column.type)
    request = ScanRequest((column,))
    assert same_bits(run(request, sources)[0].combine_chunks(), rows["x"].chunk(0))
    assert same_bits(collect(request, sources, ScanContext()).to_arrow()[0], rows["x"].chunk(0))


@pytest.mark.parametrize(
    "pattern", ["%", "", "päth/%", "%1", "%h/1%", "%ä%/%2%", "p%h/%/1%0", "1%1"]
)
def test_like(pattern):
    sources, rows = mixed_sources(np.random.default_rng(8), VARCHAR)
    for negated in (False, True):
        test = Like(Column(1, VARCHAR), tuple(pattern.split("%")), negated)
        sql = f"""SELECT n FROM "rows" WHERE x {"NOT" * negated} LIKE '{pattern}'"""
        assert (
            numbers(ScanRequest((NUMBER,), test), sources) == query_table(sql, rows)[0].to_pylist()
        )


def assert_same_rows(found, sql, rows):
    expected = query_table(sql, rows)
    found = found.rename_columns(expected.column_names)
    order = 'SELECT COLUMNS(*)::VARCHAR FROM "rows" ORDER BY ALL'
    assert query_table(order, found).equals(query_table(order, expected))


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(9)
    count = 5 * BLOCK_ROWS + 17
    users = rng.integers(0, 2**62, 40_000)
    rows = pa.table(
        {
            "id": np.arange(count) // 3,
            "kind": random_column(rng, VARCHAR, "few", count, 0.1),
            "user": users[rng.integers(0, len(users), count)],
            "item": pa.array(rng.integers(0, 100_000, count), mask=rng.random(count) < 0.01),
            "wide": rng.integers(-(2**63), 2**63 - 1, count),
            "price": random_column(rng, pa.decimal128(12, 2), "narrow", count, 0.1),
        }
    )
    halves = rows[: count // 2], rows[count // 2 :]
    cache = PageCache(1 << 28)
    sources = [Source(stored(dict(enumerate(half.columns)), cache)) for half in halves]
    columns = {name: Column(i, rows[name].type) for i, name in enumerate(rows.column_names)}
    return sources, rows, columns


@pytest.mark.parametrize("keys", ["", "kind", "id", "user", "item", "kind item", "wide user"])
@pytest.mark.parametrize("least_item", [None, 10_000, 99_000, 200_000])
def test_grouping(events, keys, least_item, monkeypatch):
    monkeypatch.setattr("stylobate.scan.grouping._PARTITIONED_GROUPS_MIN", 100_000)
    sources, rows, columns = events
    price, item = columns["price"], columns["item"]
    aggregates = {
        "count(*)": Aggregate("count"),
        "count(price)": Aggregate("count", price),
        "sum(price * item)": Aggregate("sum", Arithmetic("*", price, item, pa.decimal128(32, 2))),
        "sum(wide)": Aggregate("sum", columns["wide"]),
        "min(wide)": Aggregate("min", columns["wide"]),
        "max(kind)": Aggregate("max", columns["kind"]),
        "min(price) FILTER (item IS NULL)": Aggregate("min", price, IsNull(item)),
    }
    predicate, where = And(()), ""
    if least_item is not None:
        predicate = Compare(">=", item, Constant(pa.scalar(least_item)))
        where = f"WHERE item >= {least_item}"
    names = keys.split()
    request = ScanRequest(tuple(columns[n] for n in names), predicate, tuple(aggregates.values()))
    sql = f'SELECT {", ".join([*names, *aggregates])} FROM "rows" {where} GROUP BY ALL'
    found = run(request, sources)
    digest = 'SELECT count(*), sum(hash("rows"::VARCHAR)) FROM "rows"'
    expected = query_table(sql, rows)
    assert query_table(digest, found.rename_columns(expected.column_names)).equals(
        query_table(digest, expected)
    )


@pytest.mark.parametrize("key", ["kind", "price"])
@pytest.mark.parametrize("counted", ["user", "item", "wide"])
def test_distinct_counts(events, key, counted):
    sources, rows, columns = events
    aggregates = Aggregate("count_distinct", columns[counted]), Aggregate("count")
    found = run(ScanRequest((columns[key],), aggregates=aggregates), sources)
    sql = f'SELECT {key}, count(DISTINCT "{counted}"), count(*) FROM "rows" GROUP BY 1'
    assert_same_rows(found, sql, rows)


@pytest.mark.parametrize("key", ["id", "user", "item", "kind"])
def test_lookups(events, key):
    sources, rows, columns = events
    keys = query_table(f'SELECT DISTINCT "{key}" FROM "rows" WHERE hash("{key}") % 3 > 0', rows)
    keys = keys[0].combine_chunks()
    labels = query_table('SELECT hash(k) % 5 FROM "rows"', pa.table({"k": keys}))[0].chunk(0)
    lookup = Lookup((columns[key],), Relation(len(keys), [*map(Vector.of_arrow, (keys, labels))]))
    found = f'hash("{key}") % 3 > 0 AND "{key}" IS NOT NULL'
    for predicate, where in [(Matches(lookup), found), (And(()), "true")]:
        request = ScanRequest((Attribute(lookup, 1),), predicate, (Aggregate("count"),))
        label = f'CASE WHEN {found} THEN hash("{key}") % 5 END'
        sql = f'SELECT {label}, count(*) FROM "rows" WHERE {where} GROUP BY 1'
        assert_same_rows(run(request, sources), sql, rows)


def test_sql_of_one_column_is_a_lookup_table(events):
    sources, rows, columns = events
    key = Apply("coalesce(upper(x[1:3]), '?')", columns["kind"], VARCHAR)
    found = run(ScanRequest((key,), aggregates=(Aggregate("count"),)), sources)
    sql = """SELECT coalesce(upper(kind[1:3]), '?'), count(*) FROM "rows" GROUP BY 1"""
    assert_same_rows(found, sql, rows)


def test_possible_overflow_is_declined(events):
    sources, _, columns = events
    doubled = Arithmetic("+", columns["wide"], columns["wide"], pa.int64())
    with pytest.raises(Declined, match="overflow"):
        run(ScanRequest((), aggregates=(Aggregate("sum", doubled),)), sources)


def test_a_range_on_the_sort_key_reads_only_its_blocks(events):
    sources, _, columns = events
    context = ScanContext()
    request = ScanRequest((ROW_ID,), Compare("=", columns["id"], Constant(pa.scalar(30_000))))
    assert numbers(request, sources, context) == [90_000, 90_001, 90_002]
    assert context.stats.blocks_total - context.stats.blocks_pruned == 1


def test_a_tiny_cache_and_budget_change_no_answer(events):
    _, rows, columns = events
    cache = PageCache(1000)
    pieces = [rows[start : start + 50_000] for start in range(0, len(rows), 50_000)]
    sources = [Source(stored(dict(enumerate(piece.columns)), cache)) for piece in pieces]
    request = ScanRequest((columns["kind"],), aggregates=(Aggregate("sum", columns["item"]),))
    found = run(request, sources, ScanContext(memory_bytes=200_000))
    assert_same_rows(found, 'SELECT kind, sum(item) FROM "rows" GROUP BY 1', rows)
    assert cache.used_bytes <= 1000


def test_a_missing_column_reads_its_fill(events):
    sources, _, _ = events
    added = Column(99, VARCHAR, fill=pa.scalar("basic", VARCHAR))
    request = ScanRequest((added,), Compare("=", added, Constant(added.fill)), limit=2)
    assert numbers(request, sources) == ["basic", "basic"]


def test_cancel(events):
    sources, _, columns = events
    context = ScanContext()
    context.cancel.cancel()
    with pytest.raises(CancelledError):
        run(ScanRequest((columns["kind"],), aggregates=()), sources, context)


@pytest.mark.parametrize("type_", [pa.int64(), pa.float64(), pa.decimal128(18, 0), VARCHAR])
def test_a_lookup_reads_a_few_pages_of_a_large_column(type_):
    rng, count = np.random.default_rng(5), 10 * BLOCK_ROWS
    values = pa.array(rng.integers(0, 1 << 52, count), mask=np.arange(count) % 7 == 0)
    values = values.cast(VARCHAR).cast(type_)
    rows = {0: pa.array(np.arange(count)), 1: values, 2: values[::-1]}
    file = Bytes(b"".join(encode_container(rows, encodings={1: "DICTIONARY"})))
    read, sizes = file.read, []
    file.read = lambda offset, size_bytes: sizes.append(size_bytes) or read(offset, size_bytes)
    sources = [Source(Container.open(file, "large.ros", PageCache(1 << 28)))]
    for wanted in ([1], [7], [2, 14, count - 1], range(0, count, 1000), [3]):
        columns, picks = (Column(1, type_), Column(2, type_)), pa.array(wanted)
        found = run(ScanRequest(columns, In(NUMBER, picks)), sources)
        assert [each.combine_chunks() for each in found] == [rows[n].take(picks) for n in (1, 2)]
        assert wanted != [1] or sum(sizes) < file.size_bytes / 8
