"""How `--memory` is shared out."""

import os
from dataclasses import dataclass
from pathlib import Path

from stylobate.runtime.pool import WORKER_COUNT

_IDLE_BYTES = 256 << 20  # The idle daemon's resident size, more than half of it libraries.


def used_bytes() -> int:
    """Resident memory, less the libraries' pages, which the kernel can drop."""
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True, slots=True)
class MemoryBudget:
    """The shares add up to less than the whole: the rest is for what they do not count."""

    total_bytes: int = 4 << 30

    @classmethod
    def of_process(cls, limit_bytes: int) -> "MemoryBudget":
        return cls(max(limit_bytes - _IDLE_BYTES, limit_bytes * 55 // 100))

    @property
    def cache_bytes(self) -> int:
        """Decoded pages and dictionaries."""
        return self.total_bytes * 35 // 100

    @property
    def query_bytes(self) -> int:
        """DuckDB's limit, and the most that one scan's grouping may hold."""
        return self.total_bytes * 30 // 100

    @property
    def run_bytes(self) -> int:
        """Arrow bytes in one sorted run of a load or merge; sorting and encoding triple it."""
        return self.total_bytes * 4 // 100

    @property
    def result_bytes(self) -> int:
        """The result cache."""
        return self.total_bytes * 2 // 100

    @property
    def heavy_statements_max(self) -> int:
        """How many may share `query_bytes` and `run_bytes`. The rest wait."""
        return max(2, min(2 * WORKER_COUNT, self.total_bytes >> 29))

    @property
    def wos_bytes(self) -> int:
        """Rows waiting for moveout, over all tables."""
        return self.total_bytes * 4 // 100
