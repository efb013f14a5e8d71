"""A select's grouping as the scan's, with as few keys as tell the groups apart."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.rules.constants import Constants, reads_varying
from stylobate.query.rules.join_tree import JoinNode
from stylobate.query.rules.stages import Stage
from stylobate.query.rules.terms import Input, Select, Term, as_condition, columns_in
from stylobate.scan.numbers import is_exact_number
from stylobate.scan.request import (
    COVARIANCES,
    PICKING,
    UNMERGEABLE,
    Aggregate,
    Column,
    Expression,
    ScanRequest,
)
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation


class _Lowered(NamedTuple):
    """The scan's keys and aggregates, for these columns in this time zone."""

    columns: Sequence[Column]
    time_zone: str
    keys: tuple[Expression, ...]
    aggregates: tuple[Aggregate, ...]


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
        self._measures = select.measures
        filters = [as_condition(each.args[0]) for each in self._measures]
        operands = [operand for each in self._measures for operand in each.args[1:]]
        self.needed = [*self._keys, *self._carried, *filters, *operands]  # From each row.
        self.terms = [*self._keys, *self._carried, *self._measures]  # The groups' columns.
        self.reads_text = VARCHAR in map(constants.type_of, columns_in(self.needed))
        order = takewhile(
            lambda key: key.term in self.terms and key.term not in self._carried,
            () if select.having else select.order,
        )
        self._order = tuple((self.terms.index(k.term), k.descending, k.nulls_first) for k in order)
        self._cut = select.limit, select.offset
        self._lowered: _Lowered | None = None

    @staticmethod
    def of(select: Select, tree: JoinNode, constants: Constants) -> "Grouping":
        """One that no join and no literal can change is kept for the select's next run."""
        grouping = select.memo.get("grouping") or Grouping(select, tree, constants)
        if "grouping" not in select.memo:
            terms = [*(select.keys or ()), *select.measures]
            is_fixed = not tree.children and not any(map(reads_varying, terms))
            select.memo["grouping"] = grouping if is_fixed else None
        return grouping

    def run(self, stage: Stage, constants: Constants) -> Relation:
        columns, lowered = stage.source.columns, self._lowered
        if stage.known:
            lowered = self._lower(stage, constants)
        elif not (
            lowered and lowered.columns is columns and lowered.time_zone == constants.time_zone
        ):
            lowered = self._lowered = self._lower(stage, constants)
        # The scan may drop groups that the leading keys of ORDER BY put past the LIMIT.
        if (limit := constants.count(self._cut[0]) if self._order else None) is not None:
            limit += constants.count(self._cut[1]) or 0
        order = () if limit is None else self._order
        return stage.source.collect(
            ScanRequest(lowered.keys, stage.predicate, lowered.aggregates, limit, None, order)
        )

    def _lower(self, stage: Stage, constants: Constants) -> _Lowered:
        lowering = stage.lowering
        aggregates = [Aggregate("any", lowering.value(term)) for term in self._carried]
        for measure in self._measures:
            (function, distinct), (kept, *operands) = measure.name, measure.args
            operand = lowering.comparable(operands[0]) if operands else None
            if operand and function == "sum" and not _is_summed(operand.type):
                raise Declined("the scan sums only numbers")
            fraction = _fraction(operands[1], constants) if "quantile" in function else Fraction(0)
            is_of_pair = function.startswith("arg_") or function in COVARIANCES
            by = lowering.comparable(operands[1]) if is_of_pair else None
            name = "count_distinct" if distinct else function
            found = Aggregate(name, operand, lowering.predicate(kept), fraction, by)
            if operand and name in UNMERGEABLE and not _is_computed(found, measure, constants):
                raise Declined(f"the scan has no {name} of this type")
            aggregates.append(found)
        keys = tuple(map(lowering.comparable, self._keys))
        return _Lowered(stage.source.columns, constants.time_zone, keys, tuple(aggregates))


def _fraction(term: Term, constants: Constants) -> Fraction:
    number = constants.exact(term) if term.is_constant else None
    if number is None or not 0 <= number <= 1 or number.denominator > 10**6:
        raise Declined("a quantile's fraction is not one short number from 0 to 1")
    return Fraction(number)


def _is_computed(found: Aggregate, measure: Term, constants: Constants) -> bool:
    assert found.operand is not None
    are_numbers = all(_is_summed(each.type) for each in (found.operand, found.by) if each)
    is_fit = found.function in PICKING or found.function.startswith(("arg_", "any")) or are_numbers
    return is_fit and found.type == constants.type_of(measure)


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
