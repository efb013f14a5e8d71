"""Loading a data set into each system in turn, and keeping the databases for later runs."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.report import progress, quantity
from benchmarks.run import Run
from benchmarks.systems import SYSTEMS
from benchmarks.systems.base import System
from benchmarks.systems.stylobate import Stylobate
from benchmarks.tables import Table
from benchmarks.timing import seconds

TIGHT_MEMORY_BYTES = 768 << 20


@dataclass(frozen=True, slots=True)
class Load:
    seconds: float
    settle_seconds: float
    stored_bytes: int


def databases(
    run: Run,
    name: str,
    tables: Sequence[Table],
    *,
    among: Sequence[str] = tuple(SYSTEMS),
    load_target: float | None = None,
    size_target: float | None = None,
) -> list[System]:
    """Give each system, closed, with the tables loaded and merged. Reports the loads it makes."""
    systems, loads = [], {}
    for system_name in run.among(*among):
        folder = run.data_dir / "databases" / f"{name}-{run.scale:g}" / system_name
        system = SYSTEMS[system_name](folder)
        systems.append(system)
        is_whole = folder.with_suffix(".loaded")
        if folder in run.loaded or (run.keep and is_whole.exists()):
            continue
        is_whole.unlink(missing_ok=True)
        shutil.rmtree(folder)
        folder.mkdir()
        with system:
            loads[system_name] = timed_load(run, system, tables)
            if isinstance(system, Stylobate):
                report_memory(run, "peak memory of load and merge", system)
        is_whole.touch()
        run.loaded.add(folder)
    if loads:
        compare = run.report.compare
        compare("load", {n: load.seconds for n, load in loads.items()}, "s", load_target)
        compare("merge after load", {n: load.settle_seconds for n, load in loads.items()})
        sizes = {n: load.stored_bytes for n, load in loads.items()}
        compare("stored", sizes, "bytes", size_target)
    return systems


def timed_load(run: Run, system: System, tables: Sequence[Table]) -> Load:
    """Create and fill the tables, hot: the files are in memory and the system's code has run."""
    progress(f"loading {tables[0].name} into {system.name}")
    with run.scratch() as folder:
        sample = tables[0].sample(folder)
        system.create(sample)
        system.load([sample])
        system.settle([sample])
        system.execute(f"DROP TABLE {sample.name}")
    for table in tables:
        system.create(table)
        _read_through(table.path)
    os.sync()  # What the last system left unflushed would slow this one's fsyncs.
    return Load(seconds(system.load, tables), seconds(system.settle, tables), system.stored_bytes())


def report_memory(run: Run, name: str, daemon: Stylobate, note: str = "") -> None:
    """Hold the whole resident size to `--memory`, and say how much of it a start takes."""
    notes = filter(None, [f"{quantity(daemon.starting_memory_bytes, 'bytes')} at the start", note])
    peak_bytes = daemon.peak_memory_bytes()
    run.report.figure(name, peak_bytes, "bytes", daemon.memory_bytes, "; ".join(notes))


def directory_growth(daemon: Stylobate, path: Path, table: Table | None = None) -> int:
    """What `stylobate load` adds to a closed daemon's data directory, between two clean stops."""
    with daemon:
        pass
    before = daemon.directory_bytes()
    with daemon:
        if table:
            daemon.create(table)
        daemon.command("load", path)
    return daemon.directory_bytes() - before


def _read_through(path: Path) -> None:
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass
