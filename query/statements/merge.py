"""MERGE: a query for each WHEN clause, or their union if the source must be read only once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.catalog.definitions import TableDef
from stylobate.client.quoting import quote_name, quote_text
from stylobate.errors import InputError
from stylobate.query.access.rights import Privilege
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.run import output_schema, run
from stylobate.query.select.tables import TARGET_SCHEMA, TableRelation
from stylobate.query.statement import Statement
from stylobate.query.statements.changes import Changes
from stylobate.query.statements.merge_keys import is_stored_source, key_pairs, matchable_rows
from stylobate.query.statements.returning import Returning
from stylobate.query.statements.targets import (
    Assignments,
    Target,
    assigned_values,
    parse_assignments,
    parse_returning,
    parse_target,
    value_sql,
)
from stylobate.query.tokens import TableName, Tokens
from stylobate.query.writing import check_width, target_columns

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_CLAUSE_ENDS = {"WHEN", "RETURNING"}
# SQL, by a clause's index and the id of a column that it writes.
_Values = dict[int, dict[int, str]]


@dataclass(frozen=True, slots=True)
class When:
    """Without `values`, UPDATE and INSERT take the source's columns. ERROR's is its message."""

    rows: Literal["matched", "source only", "target only"]
    condition: str
    action: str  # UPDATE, INSERT, DELETE, ERROR or NOTHING
    column_names: tuple[str, ...] | None = None
    values: tuple[str, ...] | None = None
    by_name: bool = False


@dataclass(frozen=True)
class Merge(Statement):
    target: Target
    source: str
    source_alias: str
    on: str
    using: tuple[str, ...]  # Without `on`.
    clauses: tuple[When, ...]
    returning: str | None
    ctes: str
    kind = "merge"

    def run(self, execution: Execution) -> Result:
        table = execution.locked_table(self._writable(execution), "SELECT")
        changes = Changes(execution, table, self.target, self.returning)
        values = self._acting_values(execution, table)
        is_stored = is_stored_source(execution, self)
        restriction = matchable_rows(execution, self, table)
        row_count = 0
        for some in [{index: each} for index, each in values.items()] if is_stored else [values]:
            query, column_ids = self._query(execution, table, some)
            target = query.relations.get(f"{TARGET_SCHEMA}.{self.target.name.name.lower()}")
            if isinstance(target, TableRelation):
                target.restriction = restriction
            for batch in run(execution, query).batches:
                row_count += batch.num_rows
                self._note(changes, batch, some, column_ids)
        if changes.has_repeats:
            raise InputError(
                f'MERGE would change a row of "{table.name}" twice: several source rows match it',
                "21000",
            )
        changes.apply("MERGE")
        return changes.returning.result("MERGE", row_count)

    def _note(
        self, changes: Changes, batch: pa.RecordBatch, values: _Values, column_ids: list[int]
    ) -> None:
        table, places = changes.table, {id_: 2 + at for at, id_ in enumerate(column_ids)}
        indices = pc.unique(batch.column(0)).to_pylist()
        for index in indices:
            rows = batch.filter(pc.equal(batch.column(0), index)) if indices[1:] else batch
            action, assigned = self.clauses[index].action, values[index]
            arrays = [rows.column(places[id_]) for id_ in assigned]
            if action == "DELETE":
                changes.delete(rows.column(1))
            elif action == "UPDATE":
                columns = [table.columns_by_id[id_] for id_ in assigned]
                changes.update(rows.column(1), columns, arrays)
            else:
                changes.insert(pa.record_batch(arrays, table.arrow_schema.names))

    def describe(self, execution: Execution) -> Description:
        table = execution.table(self._writable(execution), "SELECT")
        returning = Returning(execution, table, self.target, self.returning)
        values = self._acting_values(execution, table)
        return returning.describe(self._query(execution, table, values)[0])

    def _writable(self, execution: Execution) -> TableName:
        """The target's name, if the user may do what the clauses do."""
        actions = {clause.action for clause in self.clauses}
        writes: tuple[Privilege, ...] = ("INSERT", "UPDATE", "DELETE")
        # Even a MERGE that does nothing takes the table's lock.
        for privilege in [write for write in writes if write in actions] or writes[1:2]:
            execution.table(self.target.name, privilege)
        return self.target.name

    def _query(
        self, execution: Execution, table: TableDef, values: _Values
    ) -> tuple[Query, list[int]]:
        """It gives a clause's index, the old row's id if there is one, and the listed columns."""
        columns = [c for c in table.columns if any(c.id in each for each in values.values())]
        branches = [
            self._branch(index, (assigned.get(c.id) or value_sql(c, "NULL") for c in columns))
            for index, assigned in values.items()
        ]
        union = " UNION ALL ".join(branches) or "SELECT 0, NULL::BIGINT WHERE false"
        start = f"{self.ctes}, " if self.ctes else "WITH "
        source = f"__source__ AS {'MATERIALIZED ' * (len(values) > 1)}(SELECT * FROM {self.source})"
        return bind(execution, f"{start}{source} {union}"), [column.id for column in columns]

    def _branch(self, index: int, values: Iterable[str]) -> str:
        clause = self.clauses[index]
        earlier = (other for other in self.clauses[:index] if other.rows == clause.rows)
        skipped = "".join(f"WHEN ({other.condition}) THEN false " for other in earlier)
        first = str(index)
        if clause.action == "ERROR":
            first = f"error({(clause.values or [quote_text('MERGE met WHEN ... THEN ERROR')])[0]})"
        row_id = "NULL::BIGINT" if clause.rows == "source only" else self.target.row_id_sql
        return (
            f"SELECT {', '.join([first, row_id, *values])} {self._from_where(clause)} "
            f"AND CASE {skipped}WHEN ({clause.condition}) THEN true END"
        )

    def _from_where(self, clause: When) -> str:
        target, source = self.target.from_sql, f"__source__ AS {quote_name(self.source_alias)}"
        join = f"ON ({self.on})" if self.on else f"USING ({', '.join(map(quote_name, self.using))})"
        if clause.rows == "matched":
            return f"FROM {target} JOIN {source} {join} WHERE true"
        kept, other = (source, target) if clause.rows == "source only" else (target, source)
        if not (pairs := key_pairs(self)):
            return f"FROM {kept} ANTI JOIN {other} {join} WHERE true"
        # The scans can run this form. Only qualified names are sure to mean the same in it.
        alias, column_sql = quote_name(self.source_alias), self.target.column_sql
        equal = " AND ".join(f"{column_sql(own)} = {alias}.{quote_name(n)}" for own, n in pairs)
        return f"FROM {kept} WHERE NOT EXISTS (SELECT 1 FROM {other} WHERE {equal})"

    def _acting_values(self, execution: Execution, table: TableDef) -> _Values:
        clauses = ((i, each) for i, each in enumerate(self.clauses) if each.action != "NOTHING")
        return {index: self._values(execution, table, clause) for index, clause in clauses}

    def _values(self, execution: Execution, table: TableDef, clause: When) -> dict[int, str]:
        if clause.action not in ("UPDATE", "INSERT"):
            return {}
        given = assigned_values(table, self._assignments(execution, table, clause))
        if clause.action == "UPDATE":
            return given
        return {column.id: given.get(column.id) or value_sql(column) for column in table.columns}

    def _assignments(self, execution: Execution, table: TableDef, clause: When) -> Assignments:
        names, values = clause.column_names, clause.values
        if values is None:
            source = bind(execution, f"{self.ctes}SELECT * FROM {self.source}")
            source_names = tuple(output_schema(execution, source).names)
            values = tuple(f"{quote_name(self.source_alias)}.{quote_name(n)}" for n in source_names)
            names = source_names if clause.by_name else names
        columns = target_columns(table, names)
        check_width(table, columns, len(values))
        return tuple(zip((column.name for column in columns), values, strict=True))


def parse_merge(tokens: Tokens, ctes: str = "") -> Merge:
    tokens.expect("MERGE", "INTO")
    target = parse_target(tokens, {"USING"})
    tokens.expect("USING")
    alias = _source_alias(Tokens(tokens.sql, tokens.next.start))
    source = tokens.text_until({"ON", "USING"}, "a table or query")
    is_on = tokens.choose("ON", "USING") == "ON"
    on = tokens.text_until({"WHEN"}) if is_on else ""
    using = () if is_on else tokens.parenthesized(tokens.name)
    clauses = [_parse_when(tokens)]
    while tokens.at("WHEN"):
        clauses.append(_parse_when(tokens))
    return Merge(target, source, alias, on, using, tuple(clauses), parse_returning(tokens), ctes)


def _source_alias(tokens: Tokens) -> str:
    alias = "__source__"
    if tokens.next.kind == "string":
        tokens.take()
    elif not tokens.at("("):
        alias = tokens.table_name().name
    if tokens.accept("("):
        tokens.text_until()
        tokens.expect(")")
    tokens.accept("AS")
    return alias if tokens.next.key in ("ON", "USING") else tokens.name()


def _parse_when(tokens: Tokens) -> When:
    tokens.expect("WHEN")
    is_matched = not tokens.accept("NOT")
    tokens.expect("MATCHED")
    rows: Literal["matched", "source only", "target only"] = "matched"
    if not is_matched:
        by_source = tokens.accept("BY") and tokens.choose("SOURCE", "TARGET") == "SOURCE"
        rows = "target only" if by_source else "source only"
    condition = tokens.text_until({"THEN"}) if tokens.accept("AND") else "true"
    tokens.expect("THEN")
    writes = ("INSERT",) if rows == "source only" else ("UPDATE", "DELETE")
    action = tokens.choose(*writes, "DO", "ERROR")
    if action == "DO":
        return When(rows, condition, tokens.choose("NOTHING"))
    if action == "ERROR" and not tokens.at_end and tokens.next.key not in _CLAUSE_ENDS:
        return When(rows, condition, action, values=(tokens.text_until(_CLAUSE_ENDS),))
    if action in ("DELETE", "ERROR"):
        return When(rows, condition, action)
    return When(rows, condition, action, *_parse_values(tokens))


def _parse_values(tokens: Tokens) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None, bool]:
    if tokens.accept("SET", "*") or tokens.accept("*"):
        return None, None, False
    if tokens.accept("SET"):
        names, values = zip(*parse_assignments(tokens, _CLAUSE_ENDS), strict=True)
        return names, values, False
    if tokens.accept("DEFAULT", "VALUES"):
        return (), (), False
    column_names = tokens.parenthesized(tokens.name) if tokens.at("(") else None
    if tokens.accept("VALUES"):
        return column_names, tokens.parenthesized(lambda: tokens.text_until({","})), False
    return column_names, None, tokens.accept("BY") and tokens.choose("NAME", "POSITION") == "NAME"
