"""Picks candidates greedily by benefit per byte, as Harinarayan, Rajaraman and Ullman (1996) do.

Benefit is in rows that queries no longer read, less what the projection costs loads. These are
pure functions.
"""

from collections.abc import Iterable, Sequence

from stylobate.designer.candidates import Candidate
from stylobate.designer.needs import Need, rows_read

GAIN_MIN = 2.0  # A projection must make some query this much cheaper.
PROJECTIONS_MAX = 12
_QUERY_ROWS = 1 << 14  # What any query costs before it reads a row.
_PROJECTION_BYTES = 1 << 18  # Charged to each, so that one can beat two of half its size.
_INCUMBENT_ADVANTAGE = 2.0  # So that near equals do not take turns.
# Writing a row to a projection takes about as long as reading this many.
_LOAD_ROWS = {"summary": 10, "sorted": 30, "super": 0}


def gain(before: float, after: float) -> float:
    return (before + _QUERY_ROWS) / (after + _QUERY_ROWS)


def reading(projections: Iterable[Candidate]) -> list[float]:
    """The rows that each need reads."""
    return [rows_read(costs) for costs in zip(*(each.costs for each in projections), strict=True)]


def is_gainful(before: Sequence[float], after: Sequence[float]) -> bool:
    return max(map(gain, before, after), default=0) >= GAIN_MIN


def benefit(
    candidate: Candidate, needs: Sequence[Need], before: Sequence[float], after: Sequence[float]
) -> float:
    savings = [(need, old - new) for need, old, new in zip(needs, before, after, strict=True)]
    saved_rows = sum(need.run_count * saved for need, saved in savings)
    if saved_rows <= 0 or not is_gainful(before, after):
        return 0.0
    loaded_rows = max(need.loaded_rows for need, saved in savings if saved > 0)
    kept_share = 1 - loaded_rows * _LOAD_ROWS[candidate.layout.kind] / saved_rows
    return max(0.0, kept_share) * sum(need.weight * saved for need, saved in savings)


def choose(
    needs: Sequence[Need], fixed: list[Candidate], candidates: list[Candidate], budget_bytes: float
) -> list[Candidate]:
    """`fixed` are the projections that stay whatever is chosen."""
    chosen: list[Candidate] = []
    while len(chosen) < PROJECTIONS_MAX:
        room = budget_bytes - sum(each.size.size_bytes for each in chosen)
        before = reading([*fixed, *chosen])
        worths = {
            each: benefit(each, needs, before, reading([*fixed, *chosen, each]))
            * (_INCUMBENT_ADVANTAGE if each.layout.id else 1)
            / (each.size.size_bytes + _PROJECTION_BYTES)
            for each in candidates
            if each.size.size_bytes <= room
        }
        best = max(worths, key=worths.__getitem__, default=None)
        if best is None or worths[best] <= 0:
            break
        chosen = without_outdone([*chosen, best], fixed)
        candidates = [each for each in candidates if each is not best]
    return chosen


def without_outdone(chosen: list[Candidate], fixed: list[Candidate]) -> list[Candidate]:
    """Without those whose work the others do about as well."""
    for candidate in chosen[:]:
        others = [each for each in chosen if each is not candidate]
        if not is_gainful(reading([*fixed, *others]), reading([*fixed, *chosen])):
            chosen = others
    return chosen
