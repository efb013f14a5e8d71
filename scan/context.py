"""What a scan is given besides its request."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from stylobate.format.container import Container
from stylobate.format.ordinals import Mask
from stylobate.runtime.cancel import CancelToken
from stylobate.runtime.memory import MemoryBudget


class Declined(Exception):
    """The scan cannot answer this request exactly on this data; the message says why."""


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    container: Container
    hidden: Mask | None = None  # Rows that the reader's snapshot does not have.


@dataclass(slots=True)
class ScanStats:
    rows_total: int = 0
    rows_scanned: int = 0  # Left after pruning.
    rows_grouped: int = 0
    bytes_read: int = 0
    blocks_total: int = 0
    blocks_pruned: int = 0


@dataclass(slots=True)
class ScanContext:
    cancel: CancelToken = field(default_factory=CancelToken)
    time_zone: str = "UTC"
    memory_bytes: int = MemoryBudget().query_bytes
    stats: ScanStats = field(default_factory=ScanStats)
    # Told the rows left after pruning, it may wait, and gives the memory that the scan has.
    admit: Callable[[int], int] | None = None
    tables: dict[Hashable, Any] = field(default_factory=dict)  # Lookup tables, for one statement.
    has_other_tables: bool = False  # If this scan declines, DuckDB reads those too.
    stops_early: bool = False  # Any few rows will do.

    def for_another_scan(self) -> "ScanContext":
        """The same, with statistics of its own."""
        return ScanContext(
            self.cancel,
            self.time_zone,
            self.memory_bytes,
            ScanStats(),
            self.admit,
            self.tables,
            self.has_other_tables,
        )
