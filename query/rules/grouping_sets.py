"""ROLLUP, CUBE and GROUPING SETS: the rows are grouped once, and each set groups those groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stylobate.query.rules.finish import Finish
from stylobate.query.rules.stages import Derived
from stylobate.query.rules.terms import Select, Term, groupings_in
from stylobate.scan.request import ScanRequest, rolled_up
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation, Vector

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

_COPY_COUNT = 3  # Groups are held by set, then joined, and once more when they are sorted.


def run_grouping_sets(runner: Runner, select: Select) -> Relation:
    keys, measures, sets = select.keys or [], select.measures, select.sets
    if any(is_distinct for _, is_distinct in (measure.name for measure in measures)):
        raise Declined("distinct counts of groups do not add up")
    if "finest" not in select.memo:
        select.memo["finest"] = Select(select.inputs, select.where, keys, [], [*keys, *measures])
    finest = Derived(runner.run(select.memo["finest"]), runner.context)
    partials = zip(measures, finest.columns[len(keys) :], strict=True)
    aggregates = tuple(rolled_up(measure.name[0], column) for measure, column in partials)
    pieces, row_counts, held_bytes = [], [], 0
    for kept in sets:
        request = ScanRequest(tuple(finest.columns[place] for place in kept), aggregates=aggregates)
        groups = finest.collect(request)
        arrays = groups.to_arrow()
        by_place = dict(zip(kept, arrays, strict=False))
        all_keys = [
            by_place.get(place, pa.nulls(groups.row_count, column.type))
            for place, column in enumerate(finest.columns[: len(keys)])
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


def _left_out(grouping: Term, kept: list[Term]) -> int:
    """GROUPING's value: a bit for each argument, set if the set lacks it."""
    return sum((key not in kept) << bit for bit, key in enumerate(reversed(grouping.args)))
