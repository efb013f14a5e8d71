"""Flex tables: CREATE FLEX TABLE, their keys, and sys.paths.

A flex table is an ordinary one whose first column, `__raw__`, is a VARIANT.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.errors import InputError
from stylobate.format.container import Container
from stylobate.format.steps import Mark, Path, path_text
from stylobate.format.types import VARCHAR, VARIANT, sql_name
from stylobate.format.variant.tokeniser import BIG, DOUBLE, INTEGER
from stylobate.format.variant.values import KIND_NAMES, Profile
from stylobate.format.variant.walks import Census
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.extensions import SessionFunction
from stylobate.query.relations import SystemTable
from stylobate.query.result import Result
from stylobate.query.select.tables import TableRelation
from stylobate.query.semistructured.facts import is_flex, whole_containers
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.create_table import (
    NewName,
    TableBody,
    parse_new_name,
    parse_table_body,
)
from stylobate.query.statements.delete_update import Matching, Update
from stylobate.query.statements.targets import Target
from stylobate.query.tokens import TableName, Tokens
from stylobate.query.writing import insert_rows
from stylobate.scan.request import TRUE
from stylobate.scan.survey import census_of, profile_at
from stylobate.scan.variant_casts import natural_type

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_MATERIALIZED_DEFAULT = 50


@dataclass(frozen=True)
class CreateFlexTable(Statement):
    new: NewName
    body: TableBody
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        if not self.new.is_skipped(execution):
            self.body.create(execution, self.new, {"flex": True})
        return Result("CREATE TABLE")


def _parse_create(tokens: Tokens) -> Statement:
    new = parse_new_name(tokens, "FLEX", "TABLE")
    body = parse_table_body(tokens)
    columns = body.elements.columns
    if any(column.name.lower() == DOCUMENT_COLUMN for column in columns):
        raise tokens.error(f"a flex table has {DOCUMENT_COLUMN} already", "42701")
    columns.insert(0, ColumnDef(len(columns) + 1, DOCUMENT_COLUMN, VARIANT))
    return CreateFlexTable(new, body)


def fill_new_columns(execution: Execution, table: TableDef) -> None:
    """Write each row again, so that columns just declared take their keys' values."""
    rows = Matching(Target(TableName(table.schema, table.name), table.name))
    Update(rows, ((DOCUMENT_COLUMN, DOCUMENT_COLUMN),)).run(execution)
    execution.refresh_view()


def _flex_table(execution: Execution, name: str | None) -> TableDef:
    table = execution.table(Tokens(name or "").table_name())
    if not is_flex(table):
        raise InputError(f'"{table.name}" is not a flex table', "42809")
    return table


def _stored_census(execution: Execution, table: TableDef, column: ColumnDef) -> Census:
    total: Census = Counter()
    for container in whole_containers(TableRelation(execution, table)):
        execution.cancel.check()
        total.update(census_of(container, column.id))
    return total


def _live_census(relation: TableRelation, column: ColumnDef) -> Census:
    """Without the deleted rows, which containers still hold."""
    census: Census = Counter()
    for batch in relation.read((column.scan_column,), TRUE):
        census.update(census_of(Container.in_memory({column.id: batch[0]}), column.id))
    return census


def _key_types(execution: Execution, table: TableDef) -> list[tuple[Path, int, pa.DataType]]:
    """Each path outside arrays, how many documents have it, and its type; the commonest first."""
    relation, documents = TableRelation(execution, table), table.column(DOCUMENT_COLUMN)
    counts: Counter[Path] = Counter()
    kinds: dict[Path, frozenset[int]] = {}
    for (path, kind, _), count in _live_census(relation, documents).items():
        if path and Mark.EACH not in path:
            counts[path] += count
            kinds[path] = kinds.get(path, frozenset()) | {kind}
    containers = whole_containers(relation)

    def type_of(path: Path) -> pa.DataType:
        if BIG in kinds[path] or {INTEGER, DOUBLE} <= kinds[path]:  # Then their size matters.
            return natural_type(profile_at(containers, replace(documents.scan_column, path=path)))
        return natural_type(Profile(kinds[path]))

    return [(path, count, type_of(path)) for path, count in counts.most_common()]


def compute_keys(execution: Execution, name: str | None) -> str:
    """As in Vertica, fill the table NAME_keys."""
    table = _flex_table(execution, name)
    rows = [(path_text(p), n, sql_name(type_)) for p, n, type_ in _key_types(execution, table)]
    target = TableName("", f"{table.name}_keys")
    existing = execution.find_table(target)
    body = parse_table_body(Tokens("(key_name VARCHAR, frequency BIGINT, data_type_guess VARCHAR)"))
    is_ours = existing is not None and existing.options.get("keys_of") == table.name
    keys = body.create(execution, NewName(target, or_replace=is_ours), {"keys_of": table.name})
    columns = list(zip(*rows, strict=True)) or [(), (), ()]
    insert_rows(execution, keys, [pa.record_batch(list(columns), schema=keys.arrow_schema)])
    return f"{len(rows)} keys are in {target}"


def materialize_columns(execution: Execution, name: str | None, limit: str | None = None) -> str:
    """Declare the commonest top-level keys that hold one scalar type."""
    table = _flex_table(execution, name)
    if limit is not None and not limit.isdecimal():
        raise InputError(f'the number of columns must be a whole number, not "{limit}"', "22023")
    keys = [
        (str(path[0]), type_) for path, _, type_ in _key_types(execution, table) if not path[1:]
    ]
    spellings = Counter(key.lower() for key, _ in keys)
    added = [
        ColumnDef(0, key, type_)
        for key, type_ in keys
        if key and type_ != VARIANT and spellings[key.lower()] == 1 and not table.find_column(key)
    ][: _MATERIALIZED_DEFAULT if limit is None else int(limit)]
    if added:
        declare = partial(reduce, TableDef.with_column, added)
        table = execution.transaction.alter_table(table, declare)
        execution.refresh_view()
        fill_new_columns(execution, table)
    return f"{len(added)} columns added: {', '.join(column.name for column in added)}".strip(": ")


def _path_rows(execution: Execution) -> Iterator[tuple[object, ...]]:
    for table in filter(partial(execution.allows, "SELECT"), execution.view.tables()):
        for column in (column for column in table.columns if column.type == VARIANT):
            census = _stored_census(execution, table, column)
            for path, kind in dict.fromkeys(entry[:2] for entry in census):
                shredded = census[path, kind, True]
                count = shredded + census[path, kind, False]
                yield table.name, column.name, path_text(path), KIND_NAMES[kind], count, shredded


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("CREATE", "FLEX", "TABLE"): _parse_create,
    ("CREATE", "OR", "REPLACE", "FLEX", "TABLE"): _parse_create,
}
FUNCTIONS = {
    "compute_flextable_keys": SessionFunction(compute_keys, arities=(1,), volatile=True),
    "materialize_flextable_columns": SessionFunction(
        materialize_columns, arities=(1, 2), volatile=True
    ),
}
SYSTEM_TABLES = {
    "sys.paths": SystemTable(
        dict.fromkeys(("table_name", "column_name", "path", "type"), VARCHAR)
        | dict.fromkeys(("value_count", "shredded_count"), pa.int64()),
        _path_rows,
    )
}
