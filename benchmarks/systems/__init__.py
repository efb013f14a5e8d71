"""The systems under test, behind one interface."""

from benchmarks.systems.base import System
from benchmarks.systems.clickhouse import ClickHouse
from benchmarks.systems.duckdb import DuckDB
from benchmarks.systems.stylobate import Stylobate

SYSTEMS: dict[str, type[System]] = {kind.name: kind for kind in (Stylobate, DuckDB, ClickHouse)}
