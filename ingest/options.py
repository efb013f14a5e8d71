"""The options of a load. `load`, COPY, watched folders and external tables share them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class LoadOptions:
    """None means "work it out from the file". Plain data, so a watch can keep it as JSON."""

    format: str | None = None
    encoding: str | None = None
    records: str | None = None  # The path of the rows inside a JSON or XML document.
    types: Mapping[str, str] = field(default_factory=dict)  # Column name -> SQL type.

    delimiter: str | None = None
    header: bool | None = None
    skip: int | None = None  # Lines above the header.
    quote: str = '"'
    escape: str | None = None
    null: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    # PostgreSQL's csv: nothing is guessed, fields go by position and only `null` is NULL.
    literal: bool = False

    new_columns: Literal["add", "ignore", "fail"] = "fail"
    on_conflict: Literal["skip", "fail"] = "fail"
    rejects: str | None = None  # The table that takes bad rows.
    rejects_max: int | None = None
