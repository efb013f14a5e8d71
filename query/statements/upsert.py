"""INSERT ... ON CONFLICT. As in DuckDB, of new rows with the same key only the first counts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.catalog.definitions import ColumnDef, TableDef, UniqueKey
from stylobate.errors import InputError
from stylobate.format.types import quote_name
from stylobate.query.relations import ArrowRelation, Relation
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.run import run_plain
from stylobate.query.select.tables import TARGET_SCHEMA, target_relation
from stylobate.query.statements.changes import Assignments, Changes, parse_assignments
from stylobate.query.statements.delete_update import Matching
from stylobate.query.tokens import TableName, Tokens
from stylobate.scan.request import And, In

# One column holds each new row as a struct, so `excluded.a` reads it and a bare `a` the old row.
_NEW_ROWS = TableName("", "__new_rows__")


@dataclass(frozen=True, slots=True)
class OnConflict:
    """With no assignments it is DO NOTHING; with None, it replaces all the columns given."""

    column_names: tuple[str, ...] = ()
    constraint: str | None = None
    assignments: Assignments | None = ()
    where: str | None = None

    def keys(self, table: TableDef) -> Sequence[UniqueKey]:
        keys = table.unique_keys
        if self.constraint is not None:
            keys = tuple(key for key in keys if key.name.lower() == self.constraint.lower())
        elif self.column_names:
            column_ids = {table.column(name).id for name in self.column_names}
            keys = tuple(key for key in keys if set(key.column_ids) == column_ids)[:1]
        if not keys:
            raise InputError(
                f'table "{table.name}" has no PRIMARY KEY or UNIQUE constraint that matches '
                "ON CONFLICT",
                "42P10",
            )
        if len(keys) > 1 and self.assignments != ():
            raise InputError(
                f'table "{table.name}" has several unique keys; name one in ON CONFLICT (...)',
                "42P10",
            )
        return keys


def parse_on_conflict(tokens: Tokens) -> OnConflict:
    """Starts after ON CONFLICT."""
    constraint = tokens.name() if tokens.accept("ON", "CONSTRAINT") else None
    names = tokens.parenthesized(tokens.name) if tokens.at("(") else ()
    tokens.expect("DO")
    if tokens.choose("NOTHING", "UPDATE") == "NOTHING":
        return OnConflict(names, constraint)
    tokens.expect("SET")
    assignments = parse_assignments(tokens, {"WHERE", "RETURNING"})
    where = tokens.text_until({"RETURNING"}) if tokens.accept("WHERE") else None
    return OnConflict(names, constraint, assignments, where)


class Upsert:
    """Needs the table's lock. `columns` are those that the INSERT gave."""

    def __init__(
        self, changes: Changes, clause: OnConflict, columns: Sequence[ColumnDef], ctes: str
    ) -> None:
        self._changes = changes
        self._table = changes.table
        self._clause = clause
        self._keys = clause.keys(changes.table)
        self._ctes = ctes
        replacing = tuple((c.name, f"excluded.{quote_name(c.name)}") for c in columns)
        self._assignments = replacing if clause.assignments is None else clause.assignments

    def run(self, batches: Iterable[pa.RecordBatch]) -> int:
        changes = self._changes
        rows = pa.Table.from_batches(batches, self._table.arrow_schema)
        row_count = 0
        if self._assignments:
            rows = self._first_of_each(rows, self._keys[0])
        for key in self._keys:
            is_taken = self._find_taken(rows, key)
            if self._assignments and is_taken.any():
                row_count += changes.update(self.update_query(rows.filter(is_taken)), "UPDATE")
            rows = rows.filter(~is_taken)
        if not self._assignments:
            for key in self._keys:
                rows = self._first_of_each(rows, key)
        fresh = changes.watch("INSERT", rows.to_batches())
        return row_count + changes.execution.transaction.insert(self._table, fresh)

    def update_query(self, rows: pa.Table) -> Query:
        """The old rows that these new ones meet, as they should become."""
        key, target = self._keys[0], self._changes.target
        where = self._same_key(key) + (f" AND ({self._clause.where})" if self._clause.where else "")
        matching = Matching(target, _NEW_ROWS.name, where, self._ctes)
        sql = matching.sql(target.updated_row_sql(self._table, self._assignments))
        return self._bind(sql, rows, key)

    def _first_of_each(self, rows: pa.Table, key: UniqueKey) -> pa.Table:
        if len(rows) < 2:
            return rows
        parts = [f"excluded.{quote_name(column.name)}" for column in self._columns(key)]
        nulls = " OR ".join(f"{part} IS NULL" for part in parts)
        sql = (
            f"SELECT __position__ FROM {_NEW_ROWS} WHERE NOT ({nulls}) "
            f"QUALIFY row_number() OVER (PARTITION BY {', '.join(parts)} ORDER BY __position__) > 1"
        )
        return rows.filter(~self._mark(sql, rows, key))

    def _find_taken(self, rows: pa.Table, key: UniqueKey) -> np.ndarray:
        joined = f"{_NEW_ROWS} SEMI JOIN {self._changes.target.from_sql} ON {self._same_key(key)}"
        return self._mark(f"SELECT __position__ FROM {joined}", rows, key)

    def _mark(self, sql: str, rows: pa.Table, key: UniqueKey) -> np.ndarray:
        positions = run_plain(self._changes.execution, self._bind(sql, rows, key)).read_all()
        marks = np.zeros(len(rows), bool)
        marks[positions.column(0).to_numpy()] = True
        return marks

    def _columns(self, key: UniqueKey) -> list[ColumnDef]:
        return [self._table.columns_by_id[column_id] for column_id in key.column_ids]

    def _same_key(self, key: UniqueKey) -> str:
        return " AND ".join(
            f"{self._changes.target.column_sql(column.name)} = excluded.{quote_name(column.name)}"
            for column in self._columns(key)
        )

    def _bind(self, sql: str, rows: pa.Table, key: UniqueKey) -> Query:
        execution = self._changes.execution
        old_rows = target_relation(execution, self._table)
        wanted = (
            In(column.scan_column, pc.drop_null(rows[column.name].combine_chunks()))
            for column in self._columns(key)
            if not isinstance(column.type, pa.BaseExtensionType) or column.type == pa.uuid()
        )
        old_rows.restriction = And(tuple(filter(old_rows.accepts, wanted)))
        new_rows = {"excluded": rows.to_struct_array(), "__position__": np.arange(len(rows))}
        given: dict[TableName, Relation] = {
            _NEW_ROWS: ArrowRelation(pa.table(new_rows)),
            TableName(TARGET_SCHEMA, self._changes.target.name.name): old_rows,
        }
        return bind(execution, sql, given)
