"""The store's settings."""

from dataclasses import dataclass, field
from pathlib import Path

from stylobate.runtime.memory import MemoryBudget


@dataclass(frozen=True, slots=True)
class StoreOptions:
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    buddy_dir: Path | None = None  # The second storage directory, for KSAFE 1.
    key_file: Path | None = None  # With it, a new store is encrypted.
    old_key_file: Path | None = None  # Also tried, for a change of key.
    history_seconds: float = 24 * 3600
    quarantine_seconds: float = 7 * 24 * 3600

    # An insert of this many rows or bytes skips the WOS.
    direct_rows: int = 1 << 15
    direct_bytes: int = 8 << 20
    # A sort order is picked from the first run of this many rows.
    automatic_order_rows: int = 10_000
    container_rows: int = 1 << 20
    # A run is halved by segment hash while each half keeps `segment_rows_min` rows.
    segment_rows_min: int = 1 << 18
    segment_bits_max: int = 2

    moveout_rows: int = 1 << 16
    moveout_age_seconds: float = 30.0
