"""CREATE PROJECTION with WHERE, GROUP BY or JOIN, also spelled CREATE MATERIALIZED VIEW."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import ProjectionDef, SortKey, TableDef, key_id
from stylobate.errors import InputError, UnsupportedError
from stylobate.query.result import Result
from stylobate.query.rules.answer import names_in
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.reader import read_select
from stylobate.query.rules.runner import Runner
from stylobate.query.rules.terms import Select
from stylobate.query.select.analysis import parse
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.run import output_schema
from stylobate.query.select.tables import TableRelation
from stylobate.query.statement import Statement
from stylobate.query.statements.create_table import NewName
from stylobate.query.statements.keys import LAYOUT_STARTS, Layout, bare_name
from stylobate.query.summaries.defining import Definer, Star, labelled
from stylobate.query.summaries.spelling import is_plain
from stylobate.query.tokens import TableName, Tokens
from stylobate.scan.run import Declined

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def table_relations(query: Query) -> dict[str, TableRelation]:
    return {n: each for n, each in query.relations.items() if isinstance(each, TableRelation)}


@dataclass(frozen=True)
class CreateSummary(Statement):
    tag: str
    new: NewName
    declared: tuple[tuple[str, str | None], ...]  # Each column's name and encoding.
    sql: str
    layout: Layout
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        execution.session.block.step_outside(self.tag)
        name = self.new.name
        is_taken = execution.view.find_projection(name.name) or execution.is_name_taken(name)
        if self.new.if_not_exists and is_taken:
            execution.notice(f'"{name.name}" already exists, skipping')
            return Result(self.tag)
        execution.check_new_name(name)
        try:
            table, layout = self._define(execution)
        except Declined as why:
            reason = str(why).replace("the scan", "a summary")
            raise UnsupportedError(f'"{name.name}" cannot be kept up to date: {reason}') from None
        execution.table(TableName(table.schema, table.name))  # Only its owner may add to its cost.
        execution.refresh_view()  # A long fill should not pin the files of its start.
        execution.engine.mover.create_projection(
            table, layout, execution.cancel, execution.session.user
        )
        return Result(self.tag)

    def _define(self, execution: Execution) -> tuple[TableDef, ProjectionDef]:
        query = bind(execution, self.sql)
        if query.parameters:
            raise InputError("a projection cannot have parameters", "42P02")
        names = self._names(output_schema(execution, query).names)
        tree, _ = parse(execution.engine.database, query.sql)
        select, tables = (
            read_select(tree["node"], names_in(execution, query, is_local=False)),
            table_relations(query),
        )
        star = _star(select, tables)
        table = next(iter(star.tables.values())).table
        if self.layout.ksafe not in (None, table.ksafe) or self.layout.partition_by:
            raise InputError("a projection has its table's KSAFE and PARTITION BY", "42P17")
        constants = Runner(tables, (), execution.scan_context).constants
        return table, self._layout(select, star, names, constants)

    def _names(self, given: list[str]) -> list[str]:
        if len(self.declared) > len(given):
            message = f"{len(self.declared)} names were given for {len(given)} columns"
            raise InputError(message, "42601")
        names = [*(name for name, _ in self.declared), *given[len(self.declared) :]]
        if len({name.lower() for name in names}) < len(names):
            raise InputError("two columns have the same name; give one an alias", "42701")
        return names

    def _layout(
        self, select: Select, star: Star, names: list[str], constants: Constants
    ) -> ProjectionDef:
        definer, measures = Definer(star, constants), select.measures
        outputs = tuple(zip(names, map(definer.text, select.outputs), strict=True))
        group_by = tuple(map(definer.text, select.keys or ()))
        having = tuple(map(definer.text, select.having))
        order = [(definer.text(each.term), each.descending) for each in select.order]
        if select.keys is None:
            summary = definer.summary(select.outputs, None, star.where)
        else:
            # What is counted distinct becomes a key that the name does not show.
            counted = [each for each in measures if each.name[1]]
            hidden = (part for each in counted for part in each.args if not part.is_constant)
            additive = (each for each in measures if each not in counted)
            summary = definer.summary([*select.keys, *hidden], additive, star.where)
        labels = {each.sql: each.label for each in summary.columns}
        summary = labelled(summary, (labels | {sql: name for name, sql in outputs}).__getitem__)
        summary = replace(summary, outputs=outputs, group_by=group_by, having=having)
        keys, columns = (
            {each.sql: each for each in some} for some in (summary.keys, summary.columns)
        )
        named = {name.lower(): sql for name, sql in outputs}
        segment_by = [
            named.get((bare_name(text) or "").lower(), "") for text in self.layout.segment_by
        ]
        if not keys.keys() >= {*(sql for sql, _ in order), *segment_by}:
            raise Declined("ORDER BY and SEGMENTED BY may name only its keys")
        hints = ((sql, hint) for (_, sql), (_, hint) in zip(outputs, self.declared, strict=False))
        return replace(
            summary.layout(self.new.name.name, (SortKey(keys[sql], down) for sql, down in order)),
            segment_by=tuple(keys[sql] for sql in segment_by),
            encodings={
                key_id(columns[sql]): hint for sql, hint in hints if hint and sql in columns
            },
        )


def _star(select: Select, tables: dict[str, TableRelation]) -> Star:
    if select.is_cut:
        raise Declined("it has a LIMIT")
    if not all(isinstance(e.source, str) and is_plain(tables[e.source]) for e in select.inputs):
        raise Declined("it reads a subquery or the elements of an array")
    for fact in select.inputs:
        if fact.join == "inner" and len((star := Star(select, fact, tables)).tables) == len(
            select.inputs
        ):
            return star
    raise Declined("each joined table must be joined on its primary key, or on a unique key")


def parse_summary(
    tokens: Tokens, tag: str, new: NewName, declared: tuple[tuple[str, str | None], ...]
) -> CreateSummary:
    """From its SELECT on."""
    sql = tokens.text_until({*LAYOUT_STARTS, "WITH DATA"} - {"ORDER BY"}, "a query")
    layout = Layout()
    layout.parse(tokens)
    tokens.accept("WITH", "DATA")
    return CreateSummary(tag, new, declared, sql, layout)


@dataclass(frozen=True)
class RefreshSummary(Statement):
    """Answers are never stale, so this only brings a summary back into use sooner."""

    name: TableName
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        execution.session.block.step_outside("REFRESH MATERIALIZED VIEW")
        if (found := execution.view.find_summary(self.name.name)) is None:
            raise InputError(f'materialized view "{self.name}" does not exist', "42P01")
        table = execution.table(TableName(found[0].schema, found[0].name))
        execution.engine.mover.upkeep.refresh_summaries(table.id, execution.cancel)
        return Result("REFRESH MATERIALIZED VIEW")


def parse_refresh(tokens: Tokens) -> RefreshSummary:
    tokens.expect("REFRESH", "MATERIALIZED", "VIEW")
    tokens.accept("CONCURRENTLY")
    return RefreshSummary(tokens.table_name())
