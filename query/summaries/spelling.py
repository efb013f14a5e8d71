"""Terms in the one spelling in which summaries keep their expressions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeVar

from stylobate.catalog.summaries import Operand
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import COMPARISONS, TRUE, Input, Term
from stylobate.query.select.tables import TableRelation
from stylobate.scan.request import ROW_ID

Stored = TypeVar("Stored")

UNKNOWN = "\0"  # Stands for what no summary can hold. No literal contains it.
_INFIX = re.compile(r"[-+*/%|&<>!~^]+")


def is_plain(relation: TableRelation) -> bool:
    """Whether it has just its table's rows."""
    return type(relation) is TableRelation and not relation.restriction.terms


class Speller:
    """`tables` are the inputs that a summary covers: its own table, then its dimensions."""

    def __init__(self, tables: Mapping[Input, TableRelation], constants: Constants) -> None:
        self.covered = frozenset(tables)
        self.assumed: dict[Term, Term] = {}  # The parameters whose values were looked at.
        self.operands: dict[str, Operand] = {}
        self._tables = {
            source: (index, relation.columns)
            for index, (source, relation) in enumerate(tables.items())
        }
        self._constants = constants

    def text(self, term: Term, with_parameters: bool = True) -> str:
        def spell(part: Term) -> str | None:
            if part.kind == "parameter" and with_parameters:
                settled = self.assumed[part] = self._constants.settled(part)
                return settled.sql(spell)
            if part.kind == "column":
                operand = self.operand(part)
                return operand.name if operand else UNKNOWN
            if part.kind in ("parameter", "now", "subquery", "member"):
                return UNKNOWN
            if part.kind in ("call", "aggregate") or part.is_operator(*COMPARISONS):
                return _compound(part, [arg.sql(spell) for arg in part.args])
            return None

        return term.sql(spell)

    def find(self, term: Term, stored: Mapping[str, Stored]) -> Stored | None:
        """A parameter's value is looked at only if it could make the difference."""
        if not term.inputs <= self.covered:
            return None
        text = self.text(term, with_parameters=False)
        if term.varies:
            start = text.partition(UNKNOWN)[0]
            if not any(each.startswith(start) for each in stored):
                return None
            text = self.text(term)
        return stored.get(text)

    def operand(self, term: Term) -> Operand | None:
        source, position = term.name
        if source not in self._tables:
            return None
        index, columns = self._tables[source]
        column = columns[position]
        path = tuple(step for step in column.path if isinstance(step, str | int))
        if path != column.path or column.id == ROW_ID.id:
            return None
        operand = Operand(index, column.id, column.type, path)
        return self.operands.setdefault(operand.name, operand)


def _compound(term: Term, args: list[str]) -> str:
    if term.kind == "aggregate":
        (function, is_distinct), (kept, *operands) = term.name, args
        call = f"{function}({'DISTINCT ' * is_distinct}{', '.join(operands) or '*'})"
        return call if term.args[0] == TRUE else f"{call} FILTER (WHERE {kept})"
    if term.kind == "operator":
        left, right = term.args
        if not right.is_constant and (left.is_constant or args[0] > args[1]):
            return f"({args[1]} {COMPARISONS[term.name]} {args[0]})"
        return f"({args[0]} {term.name} {args[1]})"
    if len(args) == 2 and _INFIX.fullmatch(term.name):
        return f"({args[0]} {term.name} {args[1]})"
    if term.name in ("date_trunc", "datetrunc") and term.args[0].kind == "string":
        return f"date_trunc({args[0].lower()}, {args[1]})"
    name = term.name if "_" in term.name and term.name.isidentifier() else f'"{term.name}"'
    return f"{name}({', '.join(args)})"
