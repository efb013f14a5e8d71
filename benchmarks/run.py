"""What every suite is handed: the options, the report, and places for data and databases."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.report import Report, progress


def _data_dir() -> Path:
    return Path(os.environ.get("STYLOBATE_BENCH_DATA") or Path(__file__).parent / "data").absolute()


@dataclass(frozen=True, slots=True)
class Run:
    report: Report
    scale: float
    seed: int
    systems: tuple[str, ...]
    only: tuple[str, ...] = ()
    keep: bool = False
    timed_runs: int | None = None
    clock: str = "wall"
    data_dir: Path = field(default_factory=_data_dir)
    loaded: set[Path] = field(default_factory=set)  # Databases that this run made.

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only

    def parts(self, **parts: Callable[["Run"], None]) -> None:
        """Run the parts of a suite that `--only` allows."""
        for name, part in parts.items():
            if self.wants(name):
                part(self)

    def among(self, *names: str) -> list[str]:
        return [name for name in names if name in self.systems]

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def duration(self, seconds: float) -> float:
        """How long to keep up a workload: shorter at a small scale, never longer at a large one."""
        return seconds * min(1.0, max(self.scale, 0.05))

    def generated(self, name: str, write: Callable[[Path], object]) -> Path:
        """Give a cached folder for this scale, which `write` fills the first time."""
        folder = self.data_dir / f"{name}-{self.scale:g}"
        if not folder.exists():
            progress(f"generating {folder.name}")
            with self.scratch() as unfinished:
                write(unfinished)
                unfinished.rename(folder)
            os.sync()  # Or the first durable load would pay for flushing these files.
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder beside the data, since /tmp may be memory, where fsync is free."""
        self.data_dir.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=self.data_dir))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
