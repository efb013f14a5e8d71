"""Figures beside their targets, printed as they arrive and kept for `--json`."""

import json
import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Literal

from benchmarks.systems import SYSTEMS
from benchmarks.systems.base import OURS, THREADS
from stylobate import __version__

Unit = Literal["s", "bytes", "/s", "x", ""]
_PACKAGES = ("duckdb", "chdb-core", "vortex-data", "pyarrow", "numba")


@dataclass(frozen=True, slots=True)
class Line:
    suite: str
    name: str
    unit: Unit
    values: Mapping[str, float] = field(default_factory=dict)
    ratio: float | None = None  # Above 1, Stylobate is ahead.
    target: str = ""
    met: bool | None = None
    note: str = ""


class Report:
    def __init__(self, scale: float, seed: int) -> None:
        self.lines: list[Line] = []
        self.faults: list[str] = []
        self._suite = self._heading = ""
        self._size_names: Sequence[str] = ()
        self._setup = {**_machine(), "scale": f"{scale:g}", "seed": str(seed)}
        _print(", ".join(f"{name} {value}" for name, value in self._setup.items()))
        _print("A ratio is against the best peer; above 1, Stylobate is ahead.")

    def begin(self, suite: str, title: str) -> None:
        self._suite = suite
        _print(f"\n{suite}: {title}")
        self._heading = _row("", [*SYSTEMS], "ratio", "target")

    def begin_sizes(self, size_names: Sequence[str]) -> None:
        """Head the lines that `sizes` prints."""
        self._size_names = size_names
        _print(f"  {'':<34}{''.join(f'{name:>20}' for name in size_names)}   growth")

    def sizes(
        self, name: str, times: Sequence[Mapping[str, float]], at_least: float, growth_max: float
    ) -> None:
        """Record one job at rising sizes, and how its time grew between the last two."""
        values, cells, ratios = {}, [], []
        for size_name, by_system in zip(self._size_names, times, strict=True):
            values |= {f"{system} {size_name}": time for system, time in by_system.items()}
            rivals = [time for system, time in by_system.items() if system != OURS]
            ours, ratio = by_system.get(OURS), ""
            if ours and rivals:
                ratios.append(min(rivals) / ours)
                ratio = quantity(ratios[-1], "x")
            cells.append(f"{quantity(ours, 's') if ours else '':>12}{ratio:>8}")
        *_, smaller, larger = (by_system.get(OURS) for by_system in times)
        growth = larger / smaller if smaller and larger else 0
        worst = min(ratios, default=None)
        faults = ["SLOWER"] * (worst is not None and worst < at_least)
        faults += ["GROWS"] * (growth > growth_max)
        target = f">= {at_least:.2f}x; growth <= {growth_max:g}"
        self.lines.append(Line(self._suite, name, "s", values, worst, target, not faults))
        cells.append(f"{growth:9.1f}" if growth else " " * 9)
        _print(f"  {name:<34}{''.join(cells)}  {' '.join(faults)}".rstrip())

    def compare(
        self,
        name: str,
        values: Mapping[str, float],
        unit: Unit = "s",
        at_least: float | None = None,
        note: str = "",
    ) -> float | None:
        """Record a figure for each system or file format, and give the ratio to the best rival."""
        rivals = [value for system, value in values.items() if system != OURS]
        ratio = None
        if rivals and OURS in values:
            ratio = values[OURS] / max(rivals) if unit == "/s" else min(rivals) / values[OURS]
        self._add_ratio(name, unit, values, ratio, at_least, note)
        return ratio

    def ratio(self, name: str, ratio: float, at_least: float | None, note: str = "") -> None:
        self._add_ratio(name, "x", {}, ratio, at_least, note)

    def figure(
        self, name: str, value: float, unit: Unit, at_most: float | None = None, note: str = ""
    ) -> None:
        """Record a figure of Stylobate's that has a limit and no rival."""
        target = "" if at_most is None else f"<= {quantity(at_most, unit)}"
        met = None if at_most is None else value <= at_most
        self._add(Line(self._suite, name, unit, {OURS: value}, None, target, met, note))

    def note(self, text: str) -> None:
        self._add(Line(self._suite, "", "", note=text))

    def fault(self, text: str) -> None:
        """Stylobate failed or was wrong, which fails the run."""
        self.faults.append(f"{self._suite}: {text}")
        _print(f"  FAULT {text}")

    def finish(self) -> None:
        judged = [line for line in self.lines if line.met is not None]
        missed = [f"{line.suite} {line.name}" for line in judged if not line.met]
        _print(f"\n{len(judged) - len(missed)} of {len(judged)} targets met.")
        if missed:
            _print(f"Missed: {'; '.join(missed)}")
        if self.faults:
            _print(f"Faults: {len(self.faults)}, each marked FAULT above.")

    def as_json(self) -> str:
        lines = [asdict(line) for line in self.lines]
        return json.dumps({"setup": self._setup, "lines": lines, "faults": self.faults}, indent=1)

    def _add_ratio(
        self,
        name: str,
        unit: Unit,
        values: Mapping[str, float],
        ratio: float | None,
        at_least: float | None,
        note: str,
    ) -> None:
        target, met = "", None
        if ratio is not None and at_least is not None:
            target, met = f">= {at_least:g}x", ratio >= at_least
        self._add(Line(self._suite, name, unit, values, ratio, target, met, note))

    def _add(self, line: Line) -> None:
        self.lines.append(line)
        if not line.name:
            _print(f"  {line.note}")
            return
        if self._heading:
            _print(self._heading)
            self._heading = ""
        shown = {name: quantity(value, line.unit) for name, value in line.values.items()}
        cells = [shown.pop(system, "") for system in SYSTEMS]
        verdict = {None: "", True: " met", False: " MISSED"}[line.met]
        ratio = "" if line.ratio is None else quantity(line.ratio, "x")
        remarks = [line.target + verdict, *(f"{n} {text}" for n, text in shown.items()), line.note]
        _print(_row(line.name, cells, ratio, "; ".join(filter(None, remarks))))


def quantity(value: float, unit: Unit) -> str:
    match unit:
        case "s":
            return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.2f} ms"
        case "bytes":
            return f"{value / 1e6:.2f} MB"
        case "/s":
            return f"{value:,.1f}/s"
        case "x":
            return f"{value:.2f}x"
        case "":
            return f"{value:.4g}"


def progress(text: str) -> None:
    """Say on a terminal what is going on, until the next line replaces it."""
    if sys.stderr.isatty():
        print(f"\x1b[K{text}", end="\r", file=sys.stderr, flush=True)


def _print(text: str) -> None:
    progress("")
    print(text, flush=True)


def _row(name: str, cells: list[str], ratio: str, remarks: str) -> str:
    return f"  {name:<34}{''.join(f'{cell:>12}' for cell in cells)}{ratio:>9}  {remarks}".rstrip()


def _machine() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "processor": model[1] if model else platform.machine(),
        "threads": str(THREADS),
        "memory": f"{memory_bytes / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
        OURS: __version__,
        **{package: metadata.version(package) for package in _PACKAGES},
    }
