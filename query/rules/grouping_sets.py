"""ROLLUP, CUBE and GROUPING SETS: the rows are grouped once, and each set groups those groups."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stylobate.query.rules.finish import Finish
from stylobate.query.rules.partials import Pieces, add_up, regroup
from stylobate.query.rules.stages import Derived
from stylobate.query.rules.terms import Select, Term, groupings_in
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation, Vector

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

_SCANS_MAX = 8


def run_grouping_sets(runner: Runner, select: Select) -> Relation:
    keys, measures, sets = select.keys or [], select.measures, select.sets
    found = (_regrouped if add_up(measures) else _rescanned)(runner, select)
    types = list(map(runner.constants.type_of, keys))
    pieces = Pieces("the groups of all the sets", runner.context.memory_bytes)
    for kept, groups in zip(sets, found, strict=True):
        arrays = groups.to_arrow()
        by_place = dict(zip(kept, arrays, strict=False))
        all_keys = [
            by_place.get(place, pa.nulls(groups.row_count, type_))
            for place, type_ in enumerate(types)
        ]
        pieces.add(groups.row_count, [*all_keys, *arrays[len(kept) :]])
    vectors, row_counts = list(pieces.joined().vectors), pieces.row_counts
    groupings = groupings_in(select.results)
    for term in groupings:
        numbers = [_left_out(term, [keys[place] for place in kept]) for kept in sets]
        vectors.append(Vector.of_ordinals(pa.int64(), np.repeat(numbers, row_counts)))
    relation, terms = Relation(sum(row_counts), vectors), [*keys, *measures, *groupings]
    return Finish(relation, terms, runner.constants, runner.context).run(select)


def _regrouped(runner: Runner, select: Select) -> Iterator[Relation]:
    keys, measures = select.keys or [], select.measures
    if "finest" not in select.memo:
        select.memo["finest"] = Select(select.inputs, select.where, keys, [], [*keys, *measures])
    finest = Derived(runner.run(select.memo["finest"]), runner.context)
    return (regroup(finest, measures, kept) for kept in select.sets)


def _rescanned(runner: Runner, select: Select) -> Iterator[Relation]:
    """Distinct counts and quantiles do not add up, so each set is a scan of its own."""
    if len(select.sets) > _SCANS_MAX or any(isinstance(i.source, Select) for i in select.inputs):
        raise Declined("the aggregates of groups do not add up")
    for kept in select.sets:
        keys = [(select.keys or [])[place] for place in kept]
        yield runner.run(Select(select.inputs, select.where, keys, [], [*keys, *select.measures]))


def _left_out(grouping: Term, kept: list[Term]) -> int:
    """GROUPING's value: a bit for each argument, set if the set lacks it."""
    return sum((key not in kept) << bit for bit, key in enumerate(reversed(grouping.args)))
