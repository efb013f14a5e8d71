"""What a query needs of one table, and what reading that costs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stylobate.catalog.definitions import Key
from stylobate.catalog.summaries import Summary
from stylobate.scan.request import ScanRequest


class Cost(NamedTuple):
    """The rows that a projection leaves after pruning, as the router prices them."""

    row_count: int
    # Only for a summary: the share of the table's own cost that ragged ends add.
    ragged_share: float | None = None


def rows_read(costs: Iterable[Cost | None]) -> float:
    """With the best of these projections, of which one has all the rows."""
    able = [cost for cost in costs if cost is not None]
    plain = min(cost.row_count for cost in able if cost.ragged_share is None)
    return min(cost.row_count + (cost.ragged_share or 0) * plain for cost in able)


class Filter(NamedTuple):
    key: Key
    is_equality: bool
    share: float  # Of the table's rows, those that pass.


class Grouping(NamedTuple):
    """The smallest summary that answers a query in one way."""

    summary: Summary
    ragged_share: float = 0.0
    risk_rows: int = 0  # Added to its cost, if it suits only literals like those seen.


@dataclass(frozen=True, eq=False)
class Need:
    sql: str
    weight: float
    run_count: float
    loaded_rows: int  # Since the query was first seen.
    request: ScanRequest
    columns: tuple[Key, ...]
    filters: Mapping[str, Filter]  # By `Operand.name`: equalities first, then the most selective.
    groupings: tuple[Grouping, ...]
    costs: Mapping[int, Cost]  # By the id of each present projection that can answer.
