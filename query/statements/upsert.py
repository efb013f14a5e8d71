"""INSERT ... ON CONFLICT. As in DuckDB, of new rows with the same key only the first counts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef, UniqueKey
from stylobate.catalog.deletes import Positions
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.format.ordinals import contiguous
from stylobate.projections.gathering import gather
from stylobate.projections.identity import among, first_equal_rows
from stylobate.query.relations import ArrowRelation, Relation
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.run import run_plain
from stylobate.query.select.tables import TARGET_SCHEMA, target_relation
from stylobate.query.statements.changes import Changes
from stylobate.query.statements.delete_update import Matching
from stylobate.query.statements.targets import Assignments, assigned_values, parse_assignments
from stylobate.query.tokens import TableName, Tokens
from stylobate.query.writing import target_columns
from stylobate.scan.request import ROW_ID, And, Predicate

# One column holds each new row as a struct, so `excluded.a` reads it and a bare `a` the old row.
_NEW_ROWS = TableName("", "__new_rows__")
_EXCLUDED = re.compile(r'excluded\.(?:([a-z_]\w*)|"([^"]+)")', re.IGNORECASE)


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
            row_ids = self._old_row_ids(rows, key)
            if (is_taken := row_ids >= 0).any():
                if self._assignments:
                    self._update(rows.filter(is_taken), row_ids[is_taken])
                    row_count = changes.apply("UPDATE")
                rows = rows.filter(~is_taken)
        if not self._assignments:
            for key in self._keys:
                rows = self._first_of_each(rows, key)
        fresh = changes.returning.watch("INSERT", rows.to_batches())
        return row_count + changes.execution.transaction.insert(self._table, fresh)

    def _update(self, rows: pa.Table, row_ids: Positions) -> None:
        changes = self._changes
        columns = target_columns(self._table, [name for name, _ in self._assignments])
        copied = [self._copied_column(sql) for _, sql in self._assignments]
        if copied == list(columns) and self._clause.where is None:
            changes.update(pa.array(row_ids), columns, [contiguous(rows[c.name]) for c in columns])
            return
        for batch in run_plain(changes.execution, self.update_query(rows)).batches:
            changes.update(batch.column(0), columns, batch.columns[1:])

    def _copied_column(self, sql: str) -> ColumnDef | None:
        """The column, if this is just `excluded.column`."""
        match = _EXCLUDED.fullmatch(sql)
        if match is None or self._changes.target.alias.lower() == "excluded":
            return None
        return self._table.find_column(match[1] or match[2])

    def update_query(self, rows: pa.Table) -> Query:
        """The ids of the old rows that these new ones meet, and their new values."""
        execution, key, target = self._changes.execution, self._keys[0], self._changes.target
        where = self._same_key(key) + (f" AND ({self._clause.where})" if self._clause.where else "")
        matching = Matching(target, _NEW_ROWS.name, where, self._ctes)
        old_rows = target_relation(execution, self._table)
        old_rows.restriction = And((self._among(rows, key),))
        given: dict[TableName, Relation] = {
            _NEW_ROWS: ArrowRelation(pa.table({"excluded": rows.to_struct_array()})),
            TableName(TARGET_SCHEMA, target.name.name): old_rows,
        }
        values = assigned_values(self._table, self._assignments).values()
        return bind(execution, matching.sql(values), given)

    def _first_of_each(self, rows: pa.Table, key: UniqueKey) -> pa.Table:
        if len(rows) < 2:
            return rows
        keys = self._key_values(rows, key)
        is_first = first_equal_rows(keys.columns) == np.arange(len(rows))
        return rows if is_first.all() else rows.filter(is_first)

    def _old_row_ids(self, rows: pa.Table, key: UniqueKey) -> Positions:
        """For each new row, the id of the stored one with its key, or -1."""
        execution, row_ids = self._changes.execution, np.full(len(rows), -1)
        keys = self._key_values(rows, key)
        columns = (*(column.scan_column for column in self._columns(key)), ROW_ID)
        found = target_relation(execution, self._table).read(columns, self._among(rows, key))
        tables = (pa.Table.from_batches([batch]) for batch in found)
        for old in gather(tables, execution.engine.options.memory.run_bytes):
            old_keys = old.select(range(keys.num_columns)).rename_columns(keys.column_names)
            firsts = first_equal_rows(pa.concat_tables([old_keys, keys]).columns)[len(old) :]
            is_found = firsts < len(old)
            row_ids[is_found] = np.asarray(old.columns[-1])[firsts[is_found]]
        return row_ids

    def _key_values(self, rows: pa.Table, key: UniqueKey) -> pa.Table:
        return rows.select([column.name for column in self._columns(key)])

    def _among(self, rows: pa.Table, key: UniqueKey) -> Predicate:
        columns = [column.scan_column for column in self._columns(key)]
        return among(columns, self._key_values(rows, key).drop_null())

    def _columns(self, key: UniqueKey) -> list[ColumnDef]:
        return [self._table.columns_by_id[column_id] for column_id in key.column_ids]

    def _same_key(self, key: UniqueKey) -> str:
        return " AND ".join(
            f"{self._changes.target.column_sql(column.name)} = excluded.{quote_name(column.name)}"
            for column in self._columns(key)
        )
