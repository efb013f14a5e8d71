"""One table's design: the changes that its needs call for, within a budget."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from stylobate.catalog.definitions import ProjectionDef
from stylobate.catalog.state import Catalog, Projection, Table, size_of
from stylobate.designer import choice
from stylobate.designer.candidates import Candidate, Candidates
from stylobate.designer.estimates import Size
from stylobate.designer.needs import Need
from stylobate.designer.workload import pattern_of
from stylobate.runtime.cancel import CancelToken

_FLOOR_ROWS = 4096  # The router's least price.


@dataclass(frozen=True, slots=True)
class Change:
    action: Literal["create", "sort", "drop"]
    layout: ProjectionDef
    size: Size
    reason: str
    queries: tuple[str, ...] = ()  # Those that it helps.
    gain: float | None = None  # In the rows that they read.


def used_bytes(projection: Projection) -> int:
    return size_of(projection.live_refs)


def designed(table: Table) -> list[Projection]:
    return [each for each in table.projections[1:] if each.definition.origin == "designer"]


def design(
    table: Table,
    needs: Sequence[Need],
    budget: float,
    barred: Container[str],
    catalog: Catalog,
    cancel: CancelToken,
) -> list[Change]:
    """`budget` is a share of the super projection's size. No change has a `barred` name."""
    if not needs or not table.super.live_count:
        return []
    present = [
        Candidate(
            each.definition,
            Size(each.live_count, used_bytes(each)),
            [need.costs.get(each.definition.id) for need in needs],
        )
        for each in table.projections
    ]
    own = [each for each in present[1:] if each.layout.origin == "designer"]
    fixed, now = [each for each in present if each not in own], choice.reading(present)
    if not (wanting := _wanting(needs, now)):
        return []
    maker, taken = Candidates(table, needs, catalog, cancel), {each.layout.name for each in present}
    offered = [
        each
        for each in maker.all(wanting)
        if each.layout.name not in barred
        and each.layout.name not in taken
        and choice.is_gainful(now, choice.reading([*present, each]))
    ]
    budget_bytes = budget * present[0].size.size_bytes
    chosen = choice.choose(needs, fixed, [*own, *offered], budget_bytes)
    added = [each for each in chosen if each not in own]
    evicted = list(_evicted(own, chosen, budget_bytes)) if added else []
    staying = [each for each in present if each not in evicted]
    added = choice.without_outdone(added, staying)  # Some that were not chosen again may stay.
    kept = [*staying, *added]
    reason = "its space is needed for projections that help more"
    changes = [Change("drop", each.layout, each.size, reason) for each in evicted]
    changes += (_helping("create", each, needs, now, kept) for each in added)
    definition = table.last_definition
    # A unique key is checked by the order that it gave the table.
    may_sort = present[0].layout.is_order_automatic and not definition.unique_keys
    if may_sort and definition.name_of(present[0].layout) not in barred:
        room = budget_bytes - sum(each.size.size_bytes for each in kept if each not in fixed)
        changes += _new_order(maker, needs, kept, room)
    return changes


def _wanting(needs: Sequence[Need], rows: Sequence[float]) -> list[Need]:
    pairs = zip(needs, rows, strict=True)
    return [need for need, read in pairs if choice.gain(read, _FLOOR_ROWS) >= choice.GAIN_MIN]


def _evicted(own: list[Candidate], chosen: list[Candidate], room: float) -> Iterator[Candidate]:
    """What was not chosen again goes only as far as the others need its place, largest first."""
    room -= sum(each.size.size_bytes for each in chosen)
    places = choice.PROJECTIONS_MAX - len(chosen)
    for each in sorted(set(own) - set(chosen), key=lambda each: each.size.size_bytes):
        if places and each.size.size_bytes <= room:
            room, places = room - each.size.size_bytes, places - 1
        else:
            yield each


def _new_order(
    maker: Candidates, needs: Sequence[Need], kept: list[Candidate], room: float
) -> list[Change]:
    """Rewriting the table is the last resort, for needs that no projection in the budget meets."""
    before = choice.reading(kept)
    benefits = {
        each: choice.benefit(each, needs, before, after)
        for each in maker.orders(_wanting(needs, before))
        if each.size.size_bytes <= room and each.layout.order != kept[0].layout.order
        for after in [choice.reading([each, *kept[1:]])]
        if choice.is_gainful([_total(needs, before)], [_total(needs, after)])
    }
    best = max(benefits, key=benefits.__getitem__, default=None)
    return [] if best is None else [_helping("sort", best, needs, before, [best, *kept[1:]])]


def _total(needs: Sequence[Need], rows: Sequence[float]) -> float:
    """What the average query reads."""
    weighted = (need.weight * read for need, read in zip(needs, rows, strict=True))
    return sum(weighted) / sum(need.weight for need in needs)


def _helping(
    action: Literal["create", "sort"],
    candidate: Candidate,
    needs: Sequence[Need],
    before: Sequence[float],
    projections: list[Candidate],
) -> Change:
    after = choice.reading(projections)
    others = [each for each in projections if each is not candidate]
    without = before if action == "sort" else choice.reading(others)
    places = [place for place in range(len(needs)) if after[place] < without[place]]
    helped = [needs[place] for place in places]
    old, new = (_total(helped, [rows[place] for place in places]) for rows in (before, after))
    reason = f"the queries that it helps read about {new:,.0f} rows in place of {old:,.0f}"
    queries = tuple({pattern_of(need.sql): need.sql for need in helped}.values())
    return Change(action, candidate.layout, candidate.size, reason, queries, old / new)
