"""Paths as sort, segment and partition keys, and as the columns of a projection."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import Key, KeyExpression, TableDef, field_name, key_id
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.format.types import engine_type
from stylobate.format.variant.values import Profile
from stylobate.query.select.analysis import Node
from stylobate.query.select.binding import edited
from stylobate.query.semistructured import tree
from stylobate.query.semistructured.facts import Facts, Shape, has_parts
from stylobate.query.semistructured.queries import Queries
from stylobate.query.semistructured.scopes import NeedsWholeRows, Scope
from stylobate.query.semistructured.sources import TableSource
from stylobate.query.semistructured.terms import StoredVariant
from stylobate.query.tokens import TableName, tokenize
from stylobate.scan.evaluate import query_table
from stylobate.scan.request import Column

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class _NoDocuments(Facts):
    """For a table with no rows yet, where any key may come."""

    def profile(self, name: TableName, column: Column) -> Profile:
        return Profile()

    def spellings(self, name: TableName, column: Column, key: str) -> tuple[str, ...]:
        return (key,)


def bind_path_key(
    execution: Execution, table: TableDef, text: str, mixed_type: pa.DataType
) -> KeyExpression | None:
    """The key, if it reads a path. An uncast path of no one type is read as `mixed_type`."""
    if not any(has_parts(column.type) for column in table.columns):
        return None
    is_empty = not table.id or not execution.view.row_count(table)
    facts = (_NoDocuments if is_empty else Facts)(execution)
    shape = Shape.of(tuple(column.scan_column for column in table.columns), table)
    source = TableSource(TableName("", table.name), table.name, shape, facts, reads_leaves=True)
    [written] = facts.parse(f"SELECT ({text})")["select_list"]
    try:
        term = Queries(facts, whole_rows=False).expressions(Scope(None, [source])).term(written)
    except NeedsWholeRows:
        return None
    if isinstance(term, StoredVariant) and term.location.path:
        own_type = term.scalar_type()
        node = term.location.read(mixed_type if own_type is None else own_type)
    else:
        node = term.sql()
    if not any(column.path for column in source.columns):
        return None
    return _key_of(node, table, source, text, execution.settings.time_zone)


def _label_template(label: str, table: TableDef, inputs: Iterable[int]) -> str:
    """The label with its columns under their stored names, so that it follows RENAME COLUMN."""
    stored = {table.columns_by_id[id_].name.lower(): field_name(id_) for id_ in inputs}
    tokens = [token for token in tokenize(label) if token.kind != "end"]
    keys = ["", *(token.key for token in tokens), ""]
    edits = {}
    for before, token, after in zip(keys, tokens, keys[2:], strict=False):
        is_column = token.kind in ("word", "quoted") and before not in (":", "::", ".")
        if is_column and after != "(" and token.value.lower() in stored:
            edits[token.start] = (token.end, stored[token.value.lower()])
        elif re.fullmatch(r"c\d+", token.text):  # A path's step must not pass for a stored name.
            edits[token.start] = (token.end, quote_name(token.text))
    return edited(label, edits)


def _key_of(
    node: Node, table: TableDef, source: TableSource, label: str, time_zone: str
) -> KeyExpression | None:
    columns = {column.name.lower(): column for column in source.columns}
    read: dict[Column, Key] = {}

    def stored_name(reference: Node) -> Node | None:
        if reference["class"] != "COLUMN_REF":
            return None
        if (column := columns.get(reference["column_names"][-1].lower())) is None:
            return None
        path = tuple(step for step in column.path if isinstance(step, str | int))
        if path != column.path or (
            not path and column != table.columns_by_id[column.id].scan_column
        ):
            raise InputError(f"a key may use only whole columns and paths: {label}", "42P17")
        key = KeyExpression("", (column.id,), column.type, label, path=path) if path else column.id
        read[column] = key
        return tree.column_reference(field_name(key_id(key)))

    sql = tree.expression_text(tree.transform(node, stored_name))
    inputs = tuple(sorted({column.id for column in read}))
    template = _label_template(label, table, inputs)
    operands = tuple(
        replace(key, sql=template) for key in read.values() if isinstance(key, KeyExpression)
    )
    if operands and node["class"] == "COLUMN_REF":
        return operands[0]
    rows = pa.table(
        {field_name(key_id(k)): pa.nulls(0, engine_type(c.type)) for c, k in read.items()}
    )
    # WHERE refuses aggregates, windows and UNNEST.
    type_ = query_table(f'SELECT {sql} FROM "rows" WHERE ({sql}) IS NULL', rows).schema.types[0]
    return (
        KeyExpression(sql, inputs, type_, label, time_zone, operands=operands) if operands else None
    )
