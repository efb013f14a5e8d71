"""Lowers a FROM clause, and puts its sources in scope."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stylobate.query.execution import check_view_depth
from stylobate.query.relations import ViewText
from stylobate.query.select.analysis import Node
from stylobate.query.semistructured import contexts, tree
from stylobate.query.semistructured.facts import Shape
from stylobate.query.semistructured.lateral import Laterals
from stylobate.query.semistructured.pivots import lower_pivot
from stylobate.query.semistructured.scopes import Scope
from stylobate.query.semistructured.sources import (
    Output,
    QuerySource,
    Source,
    TableSource,
    referring_term,
)
from stylobate.query.tokens import TableName

if TYPE_CHECKING:
    from stylobate.query.semistructured.queries import Queries


class FromClause:
    def __init__(self, queries: Queries, select: Node, scope: Scope) -> None:
        self._queries, self._select, self._scope = queries, select, scope
        self._expressions = queries.expressions(scope)
        self._laterals = Laterals(select, self._expressions)

    def lower(self) -> None:
        self._select["from_table"] = self._reference(self._select["from_table"])

    def _reference(self, node: Node) -> Node:
        match node["type"]:
            case "JOIN":
                return self._join(node)
            case "BASE_TABLE":
                return self._laterals.numbered(self._table(dict(node)))
            case "SUBQUERY":
                return self._laterals.numbered(self._subquery(node))
            case "TABLE_FUNCTION":
                return self._laterals.lower(node)
            case "EXPRESSION_LIST":
                return self._values(node)
            case "PIVOT":
                node = self._pivot(node)
            case "SHOW_REF" if "query" in node:
                node = node | {"query": self._queries.lower(node["query"], self._scope).node}
        if node["type"] != "EMPTY":
            self._scope.sources.append(Source(node.get("alias", ""), is_open=True))
        return node

    def _pivot(self, node: Node) -> Node:
        """It takes all of its source's columns, which are out of scope after it."""
        inner = FromClause(self._queries, tree.select_all(node["source"]), Scope(self._scope))
        node = node | {"source": inner._reference(node["source"])}
        inner._expressions.take_whole_rows()
        return lower_pivot(node, inner._expressions)

    def _join(self, node: Node) -> Node:
        sources = self._scope.sources
        first = len(sources)
        left = self._reference(node["left"])
        if self._laterals.unnest_in_scan(node):
            return left
        middle = len(sources)
        node = node | {"left": left, "right": self._reference(node["right"])}
        shared = node.get("using_columns", [])
        if node["ref_type"] == "NATURAL":
            self._expressions.take_whole_rows()
            shared = [name for source in sources[first:middle] for name, _ in source.outputs()]
        for name in shared:
            for term in filter(None, (source.find(name) for source in sources[first:])):
                term.sql()  # A flex table's key must be a column by now.
            for source in sources[middle:]:
                source.merged.add(name.lower())
        if "condition" in node:
            node["condition"] = self._expressions.condition(node["condition"])
        if node["join_type"] in ("SEMI", "ANTI"):  # Its right side gives no columns.
            del sources[middle:]
        return node

    def _table(self, node: Node) -> Node:
        name = TableName(node.get("schema_name", "").lower(), node["table_name"])
        alias, renames = node.get("alias", name.name), node.get("column_name_alias", [])
        for scope in self._scope.chain() if name.schema in ("", "recurring") else ():
            if cte := scope.ctes.get(name.name.lower()):
                query, declared = cte
                renames = [*renames, *declared[len(renames) :]]
                self._scope.sources.append(QuerySource(alias, query, renames))
                return node
        facts = self._queries.facts
        found = facts.shape(name)
        if self._queries.view_depth and not name.schema and facts.is_in_catalog(name):
            # So that no CTE of the outer query takes the name.
            node |= {"schema_name": "public", "qualified_name": {"path": ["public", name.name]}}
        if isinstance(found, ViewText):
            names = [*renames, *found.column_names[len(renames) :]]
            return self._view(facts.parse(found.sql), alias, names)
        source = Source(alias, is_open=True)
        if isinstance(found, Shape) and found.has_paths and not renames:
            reads_leaves = facts.pushdown() and not self._queries.whole_rows
            source = TableSource(name, alias, found, facts, reads_leaves)
            self._queries.tables.append((node, source))
        elif isinstance(found, Shape) and found.has_paths:
            bare = {key: part for key, part in node.items() if key != "column_name_alias"}
            return self._subquery(tree.subquery_reference(tree.select_all(bare), alias, renames))
        elif isinstance(found, Shape):
            names = [*renames, *found.names[len(renames) :]]
            columns = zip(names, found.columns, strict=False)
            source = Source.of_types(alias, [(name, column.type) for name, column in columns])
        self._scope.sources.append(source)
        return node

    def _view(self, view: Node, alias: str, renames: list[str]) -> Node:
        """In place, so that paths into its columns reach the tables below it."""
        check_view_depth(self._queries.view_depth)
        self._queries.view_depth += 1
        query = self._queries.lower(view, None)
        self._queries.view_depth -= 1
        self._scope.sources.append(QuerySource(alias, query, renames))
        return tree.subquery_reference(query.node, alias, renames)

    def _subquery(self, node: Node) -> Node:
        query = self._queries.lower(node["subquery"]["node"], self._scope)
        renames = node.get("column_name_alias", ())
        self._scope.sources.append(QuerySource(node.get("alias", ""), query, renames))
        return node | {"subquery": {"node": query.node}}

    def _values(self, node: Node) -> Node:
        rows = [[self._expressions.term(value) for value in row] for row in node["values"]]
        outputs = []
        for position, column in enumerate(zip(*rows, strict=False)):
            name = f"col{position}"
            typical = contexts.typed_terms(column) or [t for t in column if t.is_variant] or column
            reference = tree.column_reference(node.get("alias", ""), name)
            outputs.append(Output(name, referring_term(reference, typical[0])))
        self._scope.sources.append(Source(node.get("alias", ""), outputs))
        return node | {"values": [[term.sql() for term in row] for row in rows]}
