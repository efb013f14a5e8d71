"""Makes a summary's definition from the terms of a select."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from stylobate.catalog.definitions import KeyExpression
from stylobate.catalog.summaries import ROW_COUNT, Dimension, Summary
from stylobate.format.types import TIMESTAMPTZ, sql_name
from stylobate.projections.rows import is_flat
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import Input, Select, Term
from stylobate.query.select.tables import TableRelation
from stylobate.query.summaries.spelling import UNKNOWN, Speller, is_plain
from stylobate.scan.run import Declined, can_filter


class Star:
    """One input of a select, with those that are joined to it on their unique keys."""

    def __init__(
        self, select: Select, fact: Input, tables: Mapping[str, TableRelation], joins: bool = True
    ) -> None:
        self.tables = {fact: tables[str(fact.source)]}
        self.links: dict[Input, list[Term]] = {}
        self.where = list(select.where)  # What is left, after the joins' conditions.
        stored = [each for each in select.inputs if joins and isinstance(each.source, str)]
        while any(self._join(each, tables[str(each.source)]) for each in stored):
            pass

    def _join(self, joined: Input, relation: TableRelation) -> bool:
        if joined in self.tables or joined.join not in ("inner", "left") or not is_plain(relation):
            return False
        links = {}
        for term in joined.on or self.where:
            for own, other in (term.args, term.args[::-1]) if term.is_operator("=") else ():
                is_known = other.inputs and other.inputs <= self.tables.keys() and not other.varies
                if own.kind == "column" and own.name[0] is joined and is_known:
                    column = relation.columns[own.name[1]]
                    links[term] = None if column.path else column.id
        is_unique = any(
            set(links.values()) >= set(k.column_ids) for k in relation.table.unique_keys
        )
        if not is_unique or (joined.join == "left" and set(links) != set(joined.on)):
            return False
        self.tables[joined], self.links[joined] = relation, list(links)
        if joined.join == "inner":
            self.where = [term for term in self.where if term not in links]
        return True


class Definer:
    """Its methods raise `Declined` for what no summary can hold."""

    def __init__(self, star: Star, constants: Constants) -> None:
        self._star, self._constants = star, constants
        self._speller = Speller(star.tables, constants)
        self._is_zoned = False

    def text(self, term: Term) -> str:
        if UNKNOWN in (sql := self._speller.text(term)):
            raise Declined("it reads the clock, a subquery or the elements of an array")
        self._note_zone(term)
        return sql

    def _note_zone(self, term: Term) -> None:
        if term.kind != "aggregate" and self._constants.type_of(term) == TIMESTAMPTZ:
            self._is_zoned = True
        for arg in term.args if not self._is_zoned else ():
            self._note_zone(arg)

    def summary(
        self, keys: Iterable[Term], measures: Iterable[Term] | None, where: Iterable[Term] = ()
    ) -> Summary:
        """With None for `measures`, it keeps every row. They hold no average and no DISTINCT."""
        stored: list[KeyExpression] = [] if measures is None else [ROW_COUNT]
        for measure in measures or ():
            stored.append(self._column(measure))
            if measure.name[0] == "sum":  # Its count tells when a delete leaves it NULL.
                stored.append(self._column(Term("aggregate", ("count", False), *measure.args)))
        columns = tuple(dict.fromkeys(map(self._column, keys)))
        conditions = tuple(map(self.text, where))
        dimensions = tuple(map(self._dimension, self._star.links))
        operands = tuple(self._speller.operands.values())
        if not all(is_flat(operand.type) for operand in operands):
            raise Declined("it reads a whole nested value; name the paths into it")
        zone = self._constants.time_zone if self._is_zoned else None
        summary = Summary(
            operands, columns, tuple(dict.fromkeys(stored)), conditions, dimensions, zone
        )
        return labelled(
            summary, summary.labeller([each.table for each in self._star.tables.values()])
        )

    def _column(self, term: Term) -> KeyExpression:
        if term.is_constant:
            raise Declined("a key is a constant")
        sql, type_ = self.text(term), self._constants.type_of(term)
        if not can_filter(type_):
            raise Declined(f"it would hold values of type {sql_name(type_)}")
        return KeyExpression(sql, (), type_, sql)

    def _dimension(self, joined: Input) -> Dimension:
        relation = self._star.tables[joined]
        conditions = tuple(sorted(map(self.text, self._star.links[joined])))
        epoch = relation.view.snapshot(relation.table).state.changed_epoch
        return Dimension(relation.table.id, joined.join == "left", conditions, epoch)


def labelled(summary: Summary, label: Callable[[str], str]) -> Summary:
    """With each column labelled by what `label` makes of its SQL."""

    def renamed(columns: tuple[KeyExpression, ...]) -> tuple[KeyExpression, ...]:
        return tuple(replace(each, label=label(each.sql).replace('"', "")) for each in columns)

    return replace(summary, keys=renamed(summary.keys), measures=renamed(summary.measures))
