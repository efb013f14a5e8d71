"""Inserts, updates, deletes, DDL and upkeep, through each interface and at three sizes."""

import itertools
import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from benchmarks.generate import generate
from benchmarks.interfaces import Side
from benchmarks.run import Run
from benchmarks.sweep import Case, OneStep, Step, sweep
from benchmarks.systems.stylobate import Stylobate

_ORDERS = """
SELECT i AS id, moment('2024-01-01', 500, i) AS placed_at,
  uniform(i, 1, row_count() // 20 + 1)::INTEGER AS account,
  pick(i, 2, ['open', 'paid', 'sent', 'lost', 'void']) AS status,
  'Depot ' || zipf(i, 3, 200) AS depot, zipf(i, 4, 50)::INTEGER AS units,
  (uniform(i, 5, 100000) / 100)::DECIMAL(12, 2) AS price, chance(i, 6) AS weight,
  word(i, 7) || ' ' || word(i, 8) AS note
FROM numbers
"""
_COLUMNS = (
    "id BIGINT, placed_at TIMESTAMP, account INTEGER, status VARCHAR, depot VARCHAR, "
    "units INTEGER, price DECIMAL(12, 2), weight DOUBLE, note VARCHAR"
)
_KEYED = f"{_COLUMNS}, PRIMARY KEY (id)"
_WIDE = ", ".join(f"(hash(id * {n + 3}) % {10 ** (1 + n % 5)})::INTEGER c{n}" for n in range(100))
_TOTALS = "SELECT count(*), sum(id), sum(units), sum(price), count(DISTINCT note) FROM t"
_REPORT = "SELECT depot, count(*), sum(price) FROM t GROUP BY depot"
_SUMMARIES = """
CREATE PROJECTION daily AS SELECT placed_at::DATE, depot, sum(price) FROM t GROUP BY ALL;
CREATE PROJECTION accounts AS SELECT account, sum(price), max(units) FROM t GROUP BY ALL"""
_PROJECTION = "CREATE PROJECTION by_account AS SELECT account, id, price FROM t ORDER BY account"
_UPSERT = "ON CONFLICT (id) DO UPDATE SET"
_turns = itertools.count()  # So that no statement's text repeats.


def measure(run: Run) -> None:
    sweep(run, [*_single_rows(), *_many_statements(), *_in_bulk(), *_definitions(), *_upkeep()])


def _load(side: Side) -> None:
    """`arrivals` has a fifth as many rows as `orders`, and a tenth of them are new."""
    if not (path := side.folder / "orders.parquet").exists():
        generate(path, _ORDERS, side.size)
    for name, columns in (("orders", _COLUMNS), ("keyed", _KEYED), ("single", _KEYED)):
        side.execute(f"CREATE TABLE {name} ({columns}); COPY {name} FROM '{path}'")
    side.execute(f"""
        CREATE TABLE arrivals AS SELECT * REPLACE (id + $size // 10 AS id) FROM orders
          WHERE id % 5 = 0;
        CREATE TABLE wide AS SELECT id, {_WIDE} FROM orders WHERE id % 10 = 0""")


def _copy_of(table: str = "orders", then: str = "", ours: str = "") -> Step:
    """A fresh `t`, on which both run `then`, and Stylobate `ours` too."""
    columns = {"orders": _COLUMNS, "keyed": _KEYED}.get(table)
    copy = f"({columns}); INSERT INTO t" if columns else "AS"
    return (
        f"DROP TABLE IF EXISTS t; CREATE TABLE t CLONE {table}; {then}; {ours}",
        f"CREATE OR REPLACE TABLE t {copy} FROM {table}; {then}; CHECKPOINT",
    )


def _empty(columns: str = _COLUMNS, ours: str = "") -> Step:
    sql = f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})"
    return f"{sql}; {ours}", sql


def _row(id_: int, note: str = "new") -> str:
    second, cents = id_ % 60, id_ % 9973
    return (
        f"({id_}, '2025-06-01 10:00:{second:02}', 7, 'open', 'Depot 3', 2, {cents}.25, 1, '{note}')"
    )


def _values(ids: Iterable[int]) -> str:
    return f"INSERT INTO t VALUES {', '.join(map(_row, ids))}"


def _spread(side: Side, count: int) -> list[int]:
    return [number * 7919 % side.size for number in range(count)]


def _single_rows() -> Iterable[Case]:
    """Each run changes another row of `single`, after the last one is put back."""
    last_ids: dict[str, int] = {}

    def put_back(side: Side) -> None:
        where = f"WHERE id = {last_ids.pop(f'{side.system.name} {side.size}', -1)}"
        side.execute(f"DELETE FROM single {where}; INSERT INTO single FROM orders {where}")

    def change(sql: str, is_new: bool, side: Side) -> None:
        id_ = next(_turns) * 7919 % side.size + is_new * side.size
        last_ids[f"{side.system.name} {side.size}"] = id_
        side.execute(sql.format(id=id_, row=_row(id_)))

    for name, sql in {
        "insert one row": "INSERT INTO single VALUES {row}",
        "upsert one row": f"INSERT INTO single VALUES {{row}} {_UPSERT} note = excluded.note",
        "update one row": "UPDATE single SET note = 'new', units = units + 1 WHERE id = {id}",
        "delete one row": "DELETE FROM single WHERE id = {id}",
    }.items():
        action = partial(change, sql, name.startswith("insert"))
        check = "SELECT count(*), count(*) FILTER (note = 'new') FROM single"
        yield Case(name, action, _load, put_back, check, work_growth=1)


def _many_statements() -> Iterable[Case]:
    def thousand_rows(side: Side) -> None:
        start = 1000 * next(_turns)
        side.execute(_values(range(start, start + 1000)))

    def execute_many(side: Side) -> None:
        sql, rows = "INSERT INTO t (id, note) VALUES ({}, {})", [(n, f"n{n}") for n in range(200)]
        if side.is_ours:
            side.driver.cursor().executemany(sql.format("%s", "%s"), rows)
        else:
            side.driver.begin().executemany(sql.format("?", "?"), rows).commit()

    def transaction(side: Side) -> None:
        side.execute("BEGIN")
        for id_ in _spread(side, 30):
            side.execute(_values([side.size + id_]))
            side.execute(f"UPDATE t SET units = units + 1 WHERE id = {id_}")
            side.execute(f"DELETE FROM t WHERE id = {id_ + 1}")
        side.execute("COMMIT")

    def deletes_and_reports(side: Side) -> None:
        for account in _spread(side, 20):
            side.execute(f"DELETE FROM t WHERE account = {account // 20}")
            side.query(_REPORT)

    def inserts_and_reports(side: Side) -> None:
        for id_ in range(20):
            side.execute(_values([id_]))
            side.query(_REPORT)

    case = partial(Case, setup=_load, check=_TOTALS, interfaces=["psycopg"], is_warmed=False)
    full_wos = ";".join(f"INSERT INTO t FROM orders WHERE id // 20000 = {n}" for n in range(3))
    counted = "SELECT count(*) FROM t"
    yield Case("insert 1,000 rows", thousand_rows, _load, _empty(), counted, work_growth=1)
    yield case("insert by executemany", execute_many, before=_empty(), work_growth=1)
    yield case("transaction of 90 statements", transaction, before=_copy_of())
    yield case("deletes between queries", deletes_and_reports, before=_copy_of())
    yield case("queries over a full WOS", inserts_and_reports, before=_copy_of(then=full_wos))


def _bulk(name: str, action: Step, before: Step, check: str = _TOTALS) -> Case:
    """The interface hardly matters to these."""
    return Case(name, action, _load, before, check, ["python"], is_warmed=False)


def _in_bulk() -> Iterable[Case]:
    load, tenth = "INSERT INTO t FROM orders", "WHERE id % 10 = 3"
    shuffled = "INSERT INTO t SELECT * REPLACE (id * 7919 % 1000000007 AS id) FROM orders"
    arrive = "INSERT INTO t FROM arrivals"
    merge = """MERGE INTO t USING arrivals a ON t.id = a.id
        WHEN MATCHED THEN UPDATE SET units = t.units + a.units WHEN NOT MATCHED THEN INSERT"""
    yield _bulk("insert a query's rows", load, _empty())
    yield _bulk("insert shuffled keys", shuffled, _empty(_KEYED))
    yield _bulk("insert under summaries", load, _empty(ours=_SUMMARIES))
    yield _bulk("create table as", "CREATE TABLE t AS FROM orders", "DROP TABLE IF EXISTS t")
    yield _bulk("upsert, ignoring", f"{arrive} ON CONFLICT DO NOTHING", _copy_of("keyed"))
    yield _bulk("upsert in bulk", f"{arrive} {_UPSERT} units = excluded.units", _copy_of("keyed"))
    yield _bulk("update a tenth", f"UPDATE t SET units = units + 1 {tenth}", _copy_of())
    yield _bulk("update all", "UPDATE t SET price = price * 2", _copy_of())
    wide = "UPDATE t SET c9 = c9 + 1"
    yield _bulk("update a wide table", wide, _copy_of("wide"), "SELECT sum(c9), sum(c8) FROM t")
    yield _bulk("delete scattered rows", "DELETE FROM t WHERE account % 3 = 0", _copy_of())
    yield _bulk("delete a range", "DELETE FROM t WHERE id < $size // 2", _copy_of())
    yield _bulk("merge in bulk", merge, _copy_of())
    for name, sql in (("summaries", _SUMMARIES), ("a projection", _PROJECTION)):
        yield _ours(f"delete under {name}", f"DELETE FROM t {tenth}", sql)


def _definitions() -> Iterable[Case]:
    columns = """ALTER TABLE t ADD COLUMN rush INTEGER DEFAULT 1; ALTER TABLE t RENAME rush TO late;
        ALTER TABLE t DROP COLUMN weight"""
    gone = "SELECT count(*) FROM information_schema.tables WHERE table_name = 't'"
    yield _bulk("alter columns", columns, _copy_of(), "SELECT sum(late) FROM t")
    yield _bulk("alter a type", "ALTER TABLE t ALTER price TYPE DECIMAL(18, 4)", _copy_of())
    yield _bulk("truncate", "TRUNCATE t", _copy_of())
    yield _bulk("drop", "DROP TABLE t", _copy_of(), gone)


def _ours(name: str, action: OneStep, prepare: str = "", work_growth: float = 10) -> Case:
    """For what DuckDB lacks."""
    before = f"DROP TABLE IF EXISTS t; CREATE TABLE t CLONE orders; {prepare}"
    return replace(_bulk(name, (action, None), (before, None)), work_growth=work_growth)


def _upkeep() -> Iterable[Case]:
    def back_up(side: Side) -> None:
        side.query(f"FROM backup_store('$folder/backup {next(_turns)}')")

    def restore(side: Side) -> None:
        assert isinstance(side.system, Stylobate)
        shutil.rmtree(side.folder / "restored", ignore_errors=True)
        side.system.command("restore", side.folder / "backup", "--data", side.folder / "restored")

    def read_the_past(side: Side) -> None:
        last = "SELECT max(epoch) FROM sys.commits WHERE operation = 'CLONE'"
        side.query(f"AT EPOCH {side.system.value(last)} {_REPORT}")

    forget = "SELECT make_ahm_now(); SELECT purge_table('t')"
    thirds = (f"INSERT INTO t FROM orders WHERE id % 3 = {n}" for n in range(3))
    yield _ours("clone", "CREATE TABLE u CLONE t", "DROP TABLE IF EXISTS u", work_growth=1)
    yield _ours("create a projection", _PROJECTION)
    yield _ours("create summaries", _SUMMARIES)
    yield _ours("past epoch", read_the_past, "UPDATE t SET units = 0 WHERE id % 10 = 3")
    moveout = "SELECT do_tm_task('moveout', 't')"
    yield _ours("moveout", moveout, "INSERT INTO t FROM orders WHERE id < 30000", work_growth=1)
    yield _ours("mergeout", "SELECT do_tm_task('mergeout', 't')", ";".join(["TRUNCATE t", *thirds]))
    yield _ours("purge", forget, "DELETE FROM t WHERE id % 10 = 3")
    yield _ours("backup", back_up, f"{forget}; SELECT do_tm_task('mergeout')")
    yield _ours("restore", restore, "FROM backup_store('$folder/backup')")
