"""CREATE PROJECTION and DROP PROJECTION. The tuple mover does the work, in commits of its own."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import Key, ProjectionDef, SortKey, TableDef, key_id
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.format.types import VARIANT
from stylobate.query.result import Result
from stylobate.query.select.binding import edited
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.columns import parse_encoding
from stylobate.query.statements.create_table import NewName, parse_new_name
from stylobate.query.statements.drop import skip_missing
from stylobate.query.statements.keys import LAYOUT_STARTS, Layout, bare_name, bind_key
from stylobate.query.statements.targets import Target, parse_target
from stylobate.query.summaries.statements import CreateSummary, parse_refresh, parse_summary
from stylobate.query.tokens import TableName, Tokens, tokenize
from stylobate.scan.variant_casts import ORDER_KEY

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_AFTER_TABLE = {start.split()[0] for start in LAYOUT_STARTS}
_VIEW = ("MATERIALIZED", "VIEW")
_AGGREGATES = {"COUNT", "SUM", "MIN", "MAX", "AVG", "MEAN"}


@dataclass(frozen=True)
class CreateProjection(Statement):
    new: NewName
    declared: tuple[tuple[str, str | None], ...]  # Each column's name and encoding.
    selected: tuple[tuple[str, str | None], ...]  # Each one's text and alias.
    target: Target
    layout: Layout
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        execution.session.block.step_outside("CREATE PROJECTION")
        name = self.new.name.name
        if self.new.if_not_exists and execution.view.find_projection(name):
            execution.notice(f'projection "{name}" already exists, skipping')
        else:
            table = execution.table(self.target.name)
            definition = self._define(execution, table)
            execution.refresh_view()  # A long fill should not pin the files of its start.
            execution.engine.mover.create_projection(
                table, definition, execution.cancel, execution.session.user
            )
        return Result("CREATE PROJECTION")

    def _define(self, execution: Execution, table: TableDef) -> ProjectionDef:
        if self.layout.ksafe not in (None, table.ksafe) or self.layout.partition_by:
            raise InputError("a projection has its table's KSAFE and PARTITION BY", "42P17")
        selected = self._expand_stars(table)
        keys = [bind_key(execution, table, text, VARIANT) for text, _ in selected]
        if self.declared and len(self.declared) != len(keys):
            raise InputError(
                f"{len(self.declared)} names were given for {len(keys)} columns", "42601"
            )
        # The clauses may name a selected column by its alias, its declared name or its position.
        named = {
            alias.lower(): key for (_, alias), key in zip(selected, keys, strict=True) if alias
        }
        named |= {name.lower(): key for (name, _), key in zip(self.declared, keys, strict=False)}
        named |= {str(position): key for position, key in enumerate(keys, start=1)}

        def key_of(text: str) -> Key:
            text = self._unqualified(text)
            key = named.get((bare_name(text) or text).lower())
            return key or bind_key(execution, table, text, ORDER_KEY)

        hints = zip(self.declared, keys, strict=False)
        order = [SortKey(key_of(text), descending) for text, descending in self.layout.order_by]
        return ProjectionDef(
            self.new.name.name,
            columns=tuple(dict.fromkeys(keys)),
            sort_order=tuple(dict.fromkeys(order or map(SortKey, keys))),
            segment_by=tuple(map(key_of, self.layout.segment_by)),
            encodings={key_id(key): hint for (_, hint), key in hints if hint},
        )

    def _expand_stars(self, table: TableDef) -> list[tuple[str, str | None]]:
        every = [(quote_name(column.name), None) for column in table.columns]
        items = [(self._unqualified(text), alias) for text, alias in self.selected]
        return [entry for item in items for entry in (every if item[0] == "*" else [item])]

    def _unqualified(self, text: str) -> str:
        edits = {
            name.start: (dot.end, "")
            for name, dot in pairwise(tokenize(text))
            if dot.key == "." and name.value.lower() == self.target.alias.lower()
        }
        return edited(text, edits).strip()


def _is_summary(tokens: Tokens) -> bool:
    """Whether the query that comes next does more than pick columns of one table."""
    keys = [token.key for token in tokenize(tokens.sql, tokens.next.start)]
    if keys[:1] != ["SELECT"] or keys[1:2] == ["DISTINCT"]:
        return True
    if any(name in _AGGREGATES and after == "(" for name, after in pairwise(keys)):
        return True
    ahead = Tokens(tokens.sql, tokens.next.start)
    ahead.text_until({"FROM"})
    ahead.expect("FROM")
    source = {token.key for token in tokenize(ahead.text_until(LAYOUT_STARTS, "a table"))}
    return not source.isdisjoint({"WHERE", "GROUP", "JOIN", ",", "("})


def _parse_create(tokens: Tokens, *kind: str) -> CreateProjection | CreateSummary:
    def declared() -> tuple[str, str | None]:
        name = tokens.name()
        return name, parse_encoding(tokens) if tokens.accept("ENCODING") else None

    def selected() -> tuple[str, str | None]:
        text = tokens.text_until({",", "AS", "FROM"})
        return text, tokens.name() if tokens.accept("AS") else None

    new = parse_new_name(tokens, *kind)
    columns = tokens.parenthesized(declared) if tokens.at("(") else ()
    tokens.expect("AS")
    if kind != ("PROJECTION",) or _is_summary(tokens):
        return parse_summary(tokens, " ".join(("CREATE", *kind)), new, columns)
    tokens.expect("SELECT")
    items = tokens.separated(selected)
    tokens.expect("FROM")
    target = parse_target(tokens, _AFTER_TABLE)
    layout = Layout()
    layout.parse(tokens)
    return CreateProjection(new, columns, items, target, layout)


@dataclass(frozen=True)
class DropProjection(Statement):
    tag: str
    names: tuple[TableName, ...]
    if_exists: bool
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        execution.session.block.step_outside(self.tag)
        for _, name in self.names:
            found = execution.view.find_projection(name)
            if found is None and self.if_exists:
                skip_missing(execution, "projection", name)
            elif found is None and not execution.is_superuser:
                raise InputError(f'projection "{name}" does not exist', "42704")
            else:
                if found is not None:
                    execution.require("OWN", found[0])
                execution.engine.mover.drop_projection(name, execution.session.user)
        return Result(self.tag)


def _parse_drop(tokens: Tokens, *kind: str) -> DropProjection:
    tokens.expect("DROP", *kind)
    if_exists = tokens.accept("IF", "EXISTS")
    return DropProjection(" ".join(("DROP", *kind)), tokens.separated(tokens.table_name), if_exists)


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("CREATE", "PROJECTION"): lambda tokens: _parse_create(tokens, "PROJECTION"),
    ("CREATE", *_VIEW): lambda tokens: _parse_create(tokens, *_VIEW),
    ("DROP", "PROJECTION"): lambda tokens: _parse_drop(tokens, "PROJECTION"),
    ("DROP", *_VIEW): lambda tokens: _parse_drop(tokens, *_VIEW),
    ("REFRESH", *_VIEW): parse_refresh,
}
