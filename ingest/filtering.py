"""Applies a scan's predicate to rows that come from files."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.types import VARCHAR
from stylobate.scan.request import (
    TRUE,
    And,
    Column,
    Compare,
    Constant,
    In,
    IsNull,
    Or,
    Predicate,
)

_OPERATORS = {
    "=": operator.eq, "<>": operator.ne,
    "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_ORDERED_ALIKE = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp)


def can_filter(predicate: Predicate) -> bool:
    """Only where Arrow compares as SQL does, which leaves out floats, for their NaN."""
    match predicate:
        case And(terms) | Or(terms):
            return all(map(can_filter, terms))
        case Compare(_, Column() as column, Constant()) | In(column) | IsNull(Column() as column):
            return column.type == VARCHAR or any(test(column.type) for test in _ORDERED_ALIKE)
    return False


def matching(rows: pa.Table, predicate: Predicate) -> pa.Table:
    """Columns go by name."""
    return rows if predicate == TRUE else rows.filter(_expression(predicate))


def _expression(predicate: Predicate) -> pc.Expression:
    match predicate:
        case And(terms):
            return reduce(operator.and_, map(_expression, terms), pc.scalar(True))
        case Or(terms):
            return reduce(operator.or_, map(_expression, terms), pc.scalar(False))
        case Compare(comparison, Column(name=name), Constant(value)):
            return _OPERATORS[comparison](pc.field(name), value)
        case In(Column(name=name), values, negated):
            found = pc.field(name).isin(values)
            return ~found & pc.field(name).is_valid() if negated else found
        case IsNull(Column(name=name), negated):
            return pc.field(name).is_valid() if negated else pc.field(name).is_null()
    raise AssertionError(f"{predicate} was not accepted")


def renumbered(predicate: Predicate, positions: Mapping[str, int]) -> Predicate:
    """A reader's hint: column ids are positions in its file. What it cannot test is true."""
    match predicate:
        case And(terms) | Or(terms):
            return replace(predicate, terms=tuple(renumbered(term, positions) for term in terms))
        case Compare() | In() | IsNull():
            column = predicate.left if isinstance(predicate, Compare) else predicate.operand
            if isinstance(column, Column) and column.name in positions:
                moved = replace(column, id=positions[column.name])
                if isinstance(predicate, Compare):
                    return replace(predicate, left=moved)
                return replace(predicate, operand=moved)
    return TRUE
