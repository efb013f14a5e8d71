"""Sort, segment and partition keys: from the user's text to the store's definitions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import Key, KeyExpression, SortKey, TableDef, field_name
from stylobate.errors import InputError
from stylobate.format.types import VARCHAR
from stylobate.query.errors import SqlError
from stylobate.query.relations import ArrowRelation, Relation
from stylobate.query.select.analysis import analyse, nodes_of, parse
from stylobate.query.select.binding import bind, edited
from stylobate.query.select.run import output_schema
from stylobate.query.semistructured.facts import is_flex
from stylobate.query.semistructured.path_keys import bind_path_key
from stylobate.query.semistructured.syntax import respell
from stylobate.query.tokens import TableName, Tokens, token_at
from stylobate.scan.variant_casts import ORDER_KEY

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

LAYOUT_STARTS = {"ORDER BY", "SEGMENTED BY", "UNSEGMENTED", "KSAFE", "PARTITION BY"}
_KEY_ENDS = {*LAYOUT_STARTS, ",", "ASC", "DESC", "NULLS", "AS"}

RANDOM_FUNCTIONS = frozenset({"gen_random_uuid", "random", "uuid", "uuidv4", "uuidv7"})
# Their values depend on more than their arguments and the time zone.
VOLATILE_FUNCTIONS = RANDOM_FUNCTIONS | {
    "age", "ago", "current_connection_id", "current_date", "current_localtime",
    "current_localtimestamp", "current_query", "current_query_id", "current_time",
    "current_timestamp", "current_transaction_id", "get_current_time", "get_current_timestamp",
    "getvariable", "localtime", "localtimestamp", "now", "setseed", "sleep_ms", "today",
    "transaction_timestamp", "txid_current",
}  # fmt: skip


@dataclass(slots=True)
class Layout:
    """The physical clauses of CREATE TABLE and CREATE PROJECTION, as text."""

    order_by: tuple[tuple[str, bool], ...] = ()  # A key, and whether it descends.
    segment_by: tuple[str, ...] = ()
    partition_by: str | None = None
    ksafe: int | None = None

    def parse(self, tokens: Tokens) -> None:
        """Add the clauses that come next, in any order."""
        while True:
            if not self.order_by and tokens.accept("ORDER", "BY"):
                self.order_by = _parse_order(tokens)
            elif not self.segment_by and tokens.accept("SEGMENTED", "BY"):
                tokens.expect("HASH")
                self.segment_by = tokens.parenthesized(lambda: tokens.text_until({","}))
                tokens.accept("ALL", "NODES")
            elif not self.segment_by and tokens.accept("UNSEGMENTED"):
                tokens.accept("ALL", "NODES")
            elif self.ksafe is None and tokens.accept("KSAFE"):
                self.ksafe = tokens.integer()
            elif self.partition_by is None and tokens.accept("PARTITION", "BY"):
                self.partition_by = tokens.text_until(_KEY_ENDS)
            else:
                return

    def sort_order(self, execution: Execution, table: TableDef) -> tuple[SortKey, ...]:
        order: dict[Key, SortKey] = {}
        for text, descending in self.order_by:
            key = bind_key(execution, table, text, ORDER_KEY)
            order.setdefault(key, SortKey(key, descending))
        return tuple(order.values())

    def segment_keys(self, execution: Execution, table: TableDef) -> tuple[Key, ...]:
        return tuple(bind_key(execution, table, text) for text in self.segment_by)


def _parse_order(tokens: Tokens) -> tuple[tuple[str, bool], ...]:
    def entry() -> tuple[str, bool]:
        text = tokens.text_until(_KEY_ENDS, "a column")
        descending = not tokens.accept("ASC") and tokens.accept("DESC")
        if tokens.at("NULLS", "FIRST"):
            raise tokens.error("stored rows always have NULLS LAST", "0A000")
        tokens.accept("NULLS", "LAST")
        return text, descending

    if tokens.at("("):
        ahead = Tokens(tokens.sql, tokens.next.end)
        ahead.text_until({","})
        if ahead.at(","):
            return tokens.parenthesized(entry)
    return tokens.separated(entry)


def bare_name(text: str) -> str | None:
    """The name that an expression consists of, if that is all it is."""
    token = token_at(text, 0)
    if token.key == "(" and text.endswith(")"):
        return bare_name(text[1:-1].strip())
    return token.value if token.kind in ("word", "quoted") and token.end == len(text) else None


def bind_key(
    execution: Execution, table: TableDef, text: str, mixed_type: pa.DataType = VARCHAR
) -> Key:
    """`mixed_type` is for an uncast path whose values are not known to be of one type."""
    if (name := bare_name(text)) is not None and (table.find_column(name) or not is_flex(table)):
        return table.column(name).id
    if text.isdecimal() and 1 <= int(text) <= len(table.columns):
        return table.columns[int(text) - 1].id
    functions = check_self_contained(execution, text, "a key")
    functions -= {column.name.lower() for column in table.columns}
    if unstable := functions & {*VOLATILE_FUNCTIONS, *execution.engine.extensions.functions}:
        raise InputError(f"a key must not change with time, but {min(unstable)} does", "42P17")
    if path_key := bind_path_key(execution, table, text, mixed_type):
        return path_key
    # WHERE refuses aggregates, windows and UNNEST.
    rows = ArrowRelation(table.arrow_schema.empty_table())
    given: dict[TableName, Relation] = {TableName("", "__rows__"): rows}
    probe = bind(execution, f"SELECT {text} FROM __rows__ WHERE ({text}) IS NULL", given)
    try:
        type_ = output_schema(execution, probe).field(0).type
    except SqlError as error:
        raise InputError(str(error).replace("WHERE clause", "a key"), error.sqlstate) from None
    sql, inputs = _with_stored_names(execution, table, text)
    if not inputs:
        raise InputError(f'the key "{text}" uses no column of "{table.name}"', "42P17")
    return KeyExpression(sql, inputs, type_, text, execution.settings.time_zone)


def check_self_contained(execution: Execution, text: str, role: str) -> set[str]:
    """Refuse a stored expression that needs a table or a parameter; give what it calls."""
    analysis = analyse(execution.engine.database, f"SELECT ({respell(text) or text})")
    if analysis.tables or analysis.parameters:
        raise InputError(f"{role} cannot read a table or use a parameter: {text}", "42P17")
    # It would run with the privileges of whoever writes the row.
    if acting := execution.engine.extensions.acting_functions(analysis.functions):
        raise InputError(f"{role} cannot call {min(acting)}", "42P17")
    return analysis.functions


def _with_stored_names(
    execution: Execution, table: TableDef, text: str
) -> tuple[str, tuple[int, ...]]:
    """The expression in the store's names, which RENAME does not change; and its columns."""
    prefix = "SELECT "
    tree, _ = parse(execution.engine.database, prefix + text)
    edits = {}
    inputs = set()
    for node in nodes_of(tree):
        if node.get("type") == "COLUMN_REF" and (
            column := table.find_column(node["column_names"][0])
        ):
            start = len(text.encode()[: node["query_location"] - len(prefix)].decode())
            edits[start] = (token_at(text, start).end, field_name(column.id))
            inputs.add(column.id)
    return edited(text, edits), tuple(sorted(inputs))
