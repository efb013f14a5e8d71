"""CSV, watched folders, many small files, and a file larger than the daemon's memory."""

import shutil
import statistics
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.databases import TIGHT_MEMORY_BYTES, databases, report_memory
from benchmarks.generate import generate
from benchmarks.interference import report_slowdown
from benchmarks.race import NO_TARGETS, race
from benchmarks.report import quantity
from benchmarks.run import Run
from benchmarks.suites import tpch
from benchmarks.systems.base import OURS
from benchmarks.systems.stylobate import Stylobate
from benchmarks.tables import Table
from benchmarks.timing import seconds
from stylobate.client.quoting import quote_text

_ROWS_A_FILE = 20
_WAIT_SECONDS_MAX = 600
_LINEAR = 1.5  # Ten times the files may cost this much more for each, which allows for noise.


def measure(run: Run) -> None:
    run.parts(csv=_csv)
    if run.among(OURS):
        run.parts(latency=_latency, files=_small_files, large=_large_file)


def _lineitem_csv(run: Run) -> Table:
    """To be sorted by ship date, which the file is not."""
    lineitem = tpch.tables(run)["lineitem"]
    rows = f"FROM {quote_text(str(lineitem.path))}"
    folder = run.generated("tpch-csv", lambda to: generate(to / "lineitem.csv", rows, 0))
    order = ("l_shipdate", "l_orderkey")
    return replace(lineitem, path=folder / "lineitem.csv", order=order, is_sorted=False)


def _csv(run: Run) -> None:
    run = replace(run, keep=False)  # The load is what this measures.
    systems = databases(run, "tpch-csv", [_lineitem_csv(run)], load_target=1)
    race(run, systems, [replace(tpch.QUERIES[0], name="csv")], NO_TARGETS, timed_runs=1)


def _latency(run: Run) -> None:
    with run.scratch() as folder, Stylobate(folder) as daemon:
        inbox = _inbox(daemon, "events", 0)
        daemon.command("watch", "add", inbox, "--table", "events")
        waits = []
        for number in range(run.scaled(10, 2)):
            _write_small_file(inbox, number)
            waits.append(seconds(_await_files, daemon, "events", number + 1, 0.005))
    median = f"median {quantity(statistics.median(waits), 's')}"
    run.report.figure("closed file to query, slowest", max(waits), "s", 1, median)


def _small_files(run: Run) -> None:
    few = run.scaled(1000, 5)
    many = 10 * few
    times: dict[tuple[str, int], float] = {}

    def load(way: str, count: int) -> None:
        table = f"{way}_{count}"
        started = time.perf_counter()
        daemon.command(
            *["watch", "add"] if way == "watch" else [way], inboxes[table], "--table", table
        )
        _await_files(daemon, table, count, 0.05)
        times[way, count] = time.perf_counter() - started

    with run.scratch() as folder, Stylobate(folder) as daemon, daemon.new_client() as reader:
        inboxes = {
            f"{way}_{count}": _inbox(daemon, f"{way}_{count}", count)
            for way in ("load", "watch")
            for count in (1, few, many)
        }
        for way in ("load", "watch"):
            load(way, 1)  # Warms the code.
            load(way, few)
            report_slowdown(
                run,
                f"query beside {way} of {many:,} files",
                lambda: reader.query(f"SELECT kind, sum(amount) FROM load_{few} GROUP BY kind"),
                partial(load, way, many),
                3,
            )
            of_few, of_many = times[way, few], times[way, many]
            note = f"{quantity(of_few, 's')} for {few:,}, {quantity(of_many, 's')} for {many:,}"
            growth = of_many / of_few / 10
            run.report.figure(f"{way}: time a file, at 10x the files", growth, "x", _LINEAR, note)


def _large_file(run: Run) -> None:
    lineitem, copies = _lineitem_csv(run), 3
    with run.scratch() as folder, Stylobate(folder, TIGHT_MEMORY_BYTES) as daemon:
        large = replace(lineitem, path=folder / lineitem.path.name)
        with lineitem.path.open("rb") as source, large.path.open("wb") as target:
            target.write(header := source.readline())
            for _ in range(copies):
                source.seek(len(header))
                shutil.copyfileobj(source, target)
        daemon.create(large)
        took = seconds(daemon.load, [large])
        note = f"{quantity(large.path.stat().st_size, 'bytes')} of CSV in {quantity(took, 's')}"
        report_memory(run, "peak memory of a large load", daemon, note)
        row_count = pq.read_metadata(tpch.tables(run)["lineitem"].path).num_rows
        daemon.expect_rows(large.name, copies * row_count)


def _inbox(daemon: Stylobate, table: str, file_count: int) -> Path:
    """Make a table, and a folder of small files for it."""
    daemon.execute(f"CREATE TABLE {table} (id BIGINT, kind VARCHAR, amount DOUBLE) ORDER BY id")
    inbox = daemon.folder / table
    inbox.mkdir()
    for number in range(file_count):
        _write_small_file(inbox, number)
    return inbox


def _write_small_file(inbox: Path, number: int) -> None:
    ids = range(number * _ROWS_A_FILE, (number + 1) * _ROWS_A_FILE)
    lines = "".join(f"{id_},kind {id_ % 7},{id_ % 1000 / 4}\n" for id_ in ids)
    (inbox / f"{number}.csv").write_text(f"id,kind,amount\n{lines}")


def _await_files(daemon: Stylobate, table: str, file_count: int, pause_seconds: float) -> None:
    row_count = file_count * _ROWS_A_FILE
    deadline = time.monotonic() + _WAIT_SECONDS_MAX
    while daemon.value(f"SELECT count(*) FROM {table}") < row_count and time.monotonic() < deadline:
        time.sleep(pause_seconds)
    daemon.expect_rows(table, row_count)
