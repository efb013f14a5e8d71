"""A select's grouping as the scan's, with as few keys as tell the groups apart."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Literal, cast

import pyarrow as pa

from stylobate.query.rules.constants import Constants
from stylobate.query.rules.join_tree import JoinNode
from stylobate.query.rules.stages import Stage, as_condition
from stylobate.query.rules.terms import Input, Select, Term, aggregate, aggregates_in
from stylobate.scan.numbers import is_exact_number
from stylobate.scan.request import Aggregate, ScanRequest
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation

_Function = Literal["count", "count_distinct", "sum", "min", "max"]


def average_parts(average: Term) -> tuple[Term, Term]:
    kept, operand = average.args
    return aggregate("sum", operand, filter=kept), aggregate("count", operand, filter=kept)


class Grouping:
    def __init__(self, select: Select, tree: JoinNode, constants: Constants) -> None:
        assert select.keys is not None
        keys = list(dict.fromkeys(select.keys))
        # What follows from other keys is computed from the groups. One key must stay, since no
        # rows then make no groups.
        known = set(keys)
        keys = [key for key in keys if not _follows(key, known, constants)] or keys[:1]
        determined = _determined(keys, tree)
        self._keys = [key for key in keys if key not in determined]
        self._carried = [key for key in keys if key in determined]
        measures = [
            part
            for term in aggregates_in(select.results)
            for part in (average_parts(term) if term.name[0] == "avg" else [term])
        ]
        self._measures = list(dict.fromkeys(measures))
        self._select, self._constants = select, constants

    @cached_property
    def needed(self) -> list[Term]:
        """What is read from each row."""
        filters = [as_condition(each.args[0]) for each in self._measures]
        operands = [operand for each in self._measures for operand in each.args[1:]]
        return [*self._keys, *self._carried, *filters, *operands]

    @cached_property
    def terms(self) -> list[Term]:
        """What the columns of the groups are."""
        return [*self._keys, *self._carried, *self._measures]

    def run(self, stage: Stage) -> Relation:
        lowering = stage.lowering
        aggregates = [Aggregate("any", lowering.value(term)) for term in self._carried]
        for measure in self._measures:
            (function, distinct), (kept, *operands) = measure.name, measure.args
            operand = lowering.comparable(operands[0]) if operands else None
            if operand and function == "sum" and not _is_summed(operand.type):
                raise Declined("the scan sums only numbers")
            name = cast(_Function, "count_distinct" if distinct else function)
            aggregates.append(Aggregate(name, operand, lowering.predicate(kept)))
        keys = tuple(map(lowering.comparable, self._keys))
        return stage.source.collect(
            self._cut(ScanRequest(keys, stage.predicate, tuple(aggregates)))
        )

    def _cut(self, request: ScanRequest) -> ScanRequest:
        """Let the scan drop groups that the leading keys of ORDER BY put past the LIMIT."""
        select, terms = self._select, self.terms
        order = takewhile(
            lambda key: key.term in terms and key.term not in self._carried, select.order
        )
        keys = tuple((terms.index(key.term), key.descending, key.nulls_first) for key in order)
        if select.having or not keys or (limit := self._constants.count(select.limit)) is None:
            return request
        limit += self._constants.count(select.offset) or 0
        return replace(request, limit=limit, group_order=keys)


def _is_summed(type_: pa.DataType) -> bool:
    return bool(is_exact_number(type_) or pa.types.is_floating(type_))


def _follows(key: Term, keys: set[Term], constants: Constants) -> bool:
    """Nothing follows from a float: the two zeros are one group, and a function may split it."""
    parts = key.outermost(lambda part: part.kind == "column" or (part != key and part in keys))
    return all(
        part != key and part in keys and not pa.types.is_floating(constants.type_of(part))
        for part in parts
    )


def _determined(keys: Sequence[Term], tree: JoinNode) -> set[Term]:
    """Keys that come from a joined row which other keys identify."""
    fixed: set[Input] = set()
    identifying: set[Term] = set()
    for node in tree.walk():
        if not node.pairs:
            continue
        chosen = []
        for own, outer in node.pairs:
            if outer.inputs <= fixed:
                continue
            # After an outer join, a NULL key is all that the rows without a match share.
            sides = (outer, own) if node.input.join == "inner" else (outer,)
            chosen.append(next((side for side in sides if side in keys), None))
        if None not in chosen:
            fixed.add(node.input)
            identifying.update(side for side in chosen if side is not None)
    return {key for key in keys if key.inputs and key.inputs <= fixed} - identifying
