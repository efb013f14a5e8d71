"""How `--memory` is shared out."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MemoryBudget:
    """The shares add up to less than the whole: the rest is the interpreter's and slack."""

    total_bytes: int = 4 << 30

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
        return self.total_bytes * 6 // 100

    @property
    def wos_bytes(self) -> int:
        """Rows waiting for moveout, over all tables."""
        return self.total_bytes * 4 // 100
