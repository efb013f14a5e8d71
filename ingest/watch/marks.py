"""How far a watched file is loaded."""

import os
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Stamp(NamedTuple):
    """A file with the same stamp need not be looked at again."""

    inode: int
    size_bytes: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True, slots=True)
class Mark:
    """One file's progress. It commits with the rows, and is a row of sys.loads."""

    id: str
    path: str  # Where it was last seen.
    first_path: str
    stamp: Stamp
    is_finished: bool = False  # Whether the file with this stamp has nothing more to give.
    offset: int = 0
    line: int = 0
    by_lines: bool = True  # If not, the file is read from its start and `read_rows` are skipped.
    read_rows: int = 0
    head: str = ""  # Digests of the first record, and of the bytes just before `offset`.
    tail: str = ""
    row_count: int = 0
    state: Literal["loaded", "failed"] = "loaded"
    error: str | None = None
    has_failed: bool = False  # Now or earlier.
    seen_at: float = 0.0

    @property
    def is_worth_keeping(self) -> bool:
        """Not until there is something to say about the file."""
        return bool(self.offset or self.has_failed)
