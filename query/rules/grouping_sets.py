"""ROLLUP, CUBE and GROUPING SETS: the rows are grouped once, and each set groups those groups."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stylobate.query.rules.finish import Finish
from stylobate.query.rules.stages import Derived
from stylobate.query.rules.terms import Select, Term, groupings_in
from stylobate.scan.request import UNMERGEABLE, ScanRequest, rolled_up
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation, Vector

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

_SCANS_MAX = 8
_COPY_COUNT = 3  # Groups are held by set, then joined, and once more when they are sorted.


def run_grouping_sets(runner: Runner, select: Select) -> Relation:
    keys, measures, sets = select.keys or [], select.measures, select.sets
    adds_up = not any(each.name[1] or each.name[0] in UNMERGEABLE for each in measures)
    types = list(map(runner.constants.type_of, keys))
    pieces, row_counts, held_bytes = [], [], 0
    for kept, groups in zip(
        sets, (_regrouped if adds_up else _rescanned)(runner, select), strict=True
    ):
        arrays = groups.to_arrow()
        by_place = dict(zip(kept, arrays, strict=False))
        all_keys = [
            by_place.get(place, pa.nulls(groups.row_count, type_))
            for place, type_ in enumerate(types)
        ]
        pieces.append([*all_keys, *arrays[len(kept) :]])
        row_counts.append(groups.row_count)
        held_bytes += sum(array.nbytes for array in pieces[-1])
        if held_bytes * _COPY_COUNT > runner.context.memory_bytes:
            raise Declined("the groups of all the sets do not fit in memory")
    vectors = list(Relation.of_pieces(sum(row_counts), pieces).vectors)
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
    partials = zip(measures, finest.columns[len(keys) :], strict=True)
    aggregates = tuple(rolled_up(measure.name[0], column) for measure, column in partials)
    for kept in select.sets:
        columns = tuple(finest.columns[place] for place in kept)
        yield finest.collect(ScanRequest(columns, aggregates=aggregates))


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
