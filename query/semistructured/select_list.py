"""Lowers a SELECT list, keeping the names that DuckDB would give the user's own expressions."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import pyarrow as pa

from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.semistructured import tree
from stylobate.query.semistructured.contexts import is_aggregate
from stylobate.query.semistructured.expressions import Expressions
from stylobate.query.semistructured.functions import check_count, document
from stylobate.query.semistructured.sources import Output, Source, shown_by_star
from stylobate.query.semistructured.syntax import restore_paths
from stylobate.query.semistructured.terms import Plain, Term, location_of
from stylobate.query.semistructured.tree import Typed, expression

EXPANDING_FUNCTIONS = {"explode", "mapitems"}


class SelectList:
    def __init__(
        self, written: list[Node], expressions: Expressions, stars: list[tuple[Node, list[Source]]]
    ) -> None:
        self.written, self._expressions, self._stars = written, expressions, stars

    def aliases(self) -> dict[str, Callable[[], Term | None]]:
        """What each alias means where DuckDB finds no column of its name."""
        unfinished = set()

        def meaning(position: int) -> Term | None:
            if position in unfinished:
                return None
            unfinished.add(position)
            item = self.written[position]
            term = self._expressions.term(item)
            unfinished.remove(position)
            if term.is_variant or location_of(term):
                return term
            return Plain(Typed(tree.column_reference(item["alias"]), term.type))

        return {
            item["alias"].lower(): cache(partial(meaning, position))
            for position, item in enumerate(self.written)
            if "alias" in item and item["class"] != "STAR"
        }

    def path_at(self, position: int) -> Term | None:
        """The item at this place, from 0, if it is a stored column or path."""
        upto = self.written[: position + 1]
        if not 0 <= position < len(self.written) or any(item["class"] == "STAR" for item in upto):
            return None
        if upto[-1]["class"] not in ("COLUMN_REF", "OPERATOR"):
            return None
        term = self._expressions.term(upto[-1])
        return term if location_of(term) else None

    def variant_keys(self) -> list[int]:
        """What GROUP BY ALL stands for, if a key is a VARIANT, whose order needs them spelt out."""
        items = dict(enumerate(self.written))
        if any(
            part.get("class") in ("STAR", "SUBQUERY") for part in nodes_of({"items": self.written})
        ):
            return []
        keys = [place for place, item in items.items() if not is_aggregate(item)]
        return keys if any(self._expressions.term(items[key]).is_variant for key in keys) else []

    def lower(self) -> tuple[list[Node], list[Output], bool]:
        """The items, the columns that they give, and whether there may be more of those."""
        items, outputs, is_open = [], [], False
        for item in self.written:
            if item["class"] == "STAR" and not item["columns"]:
                star, shown, has_more = self._star(item)
                items.append(star)
                outputs += shown
                is_open |= has_more
            elif tree.function_name(item) in EXPANDING_FUNCTIONS:
                expanded = self._expand(item)
                items += [tree.named(term.sql(), name) for name, term in expanded]
                outputs += expanded
            else:
                term = self._expressions.term(item)
                node = tree.named(term.sql(), item.get("alias"))
                has_columns = any(
                    part.get("class") == "STAR" for part in tree.outside_subqueries(item)
                )
                is_open |= has_columns or (
                    tree.function_name(item) == "unnest" and _is_struct(term)
                )
                is_same = has_columns or (node == item and not tree.has_subquery(item))
                name = (
                    item.get("alias") if is_same and "column_names" not in item else name_of(item)
                )
                items.append(node if is_same else tree.named(node, name))
                outputs.append(Output(name or "", term))
        return items, outputs, is_open

    def _star(self, item: Node) -> tuple[Node, list[Output], bool]:
        qualifier = item.get("relation_name")
        star = tree.map_operands(item, self._expressions.sql)
        sources = self._expressions.scope.starred(qualifier)
        self._stars.append((star, sources))
        excluded = [*item.get("exclude_list", ())]
        excluded += [entry["column"] for entry in item.get("qualified_exclude_list", ())]
        replaced = {
            entry["key"].lower(): self._expressions.term(entry["value"])
            for entry in item.get("replace_list", ())
        }
        shown = [
            Output(name, replaced.get(name.lower(), term))
            for name, term in shown_by_star(sources, qualifier)
            if name.lower() not in map(str.lower, excluded)
        ]
        if qualifier and not sources:  # A struct's fields.
            self._expressions.term(tree.column_reference(qualifier)).sql()
        is_open = not sources or "rename_list" in item or any(s.is_open for s in sources)
        return star, [] if "rename_list" in item else shown, is_open

    def _expand(self, item: Node) -> list[Output]:
        """EXPLODE gives position and value, or with an alias the value; of a map, key and value."""
        name, operands = tree.function_name(item), tree.arguments(item)
        check_count(name, operands, 1, 1)
        term = self._expressions.term(operands[0])
        type_, node = term.type(), term.sql()
        is_map = type_ is not None and pa.types.is_map(type_)
        if name == "mapitems" or is_map:
            if is_map:
                entries = expression("map_entries($1)", node)
            else:
                entries = expression("variant_members($1)", term.as_variant().sql())
            first = Output("key", Plain(expression("unnest($1)['key']", entries)))
            value, is_variant = expression("unnest($1)['value']", entries), not is_map
        else:
            is_variant = term.is_variant
            elements = expression("variant_elements($1)", node) if is_variant else node
            places = "unnest(range(len($1)))" if is_variant else "generate_subscripts($1, 1)"
            first = Output("position", Plain(expression(places, elements)))
            value = expression("unnest($1)", elements)
        values = Output(item.get("alias", "value"), document(value) if is_variant else Plain(value))
        return [values] if "alias" in item and first.name == "position" else [first, values]


def name_of(item: Node) -> str:
    if "alias" in item or "column_names" in item:
        return str(item.get("alias") or item["column_names"][-1])
    if tree.has_lifted(item):
        raise tree.NeedsLiterals("a column is named after a literal")
    return restore_paths(tree.expression_text(item))


def _is_struct(term: Term) -> bool:
    """UNNEST of a struct gives a column for each field, so it has no one type."""
    return not term.is_variant and term.type() is None
