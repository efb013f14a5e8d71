"""Expands `*`, with EXCLUDE and REPLACE, and `COLUMNS(*)`."""

from collections.abc import Callable

from stylobate.query.rules.scope import Scope
from stylobate.query.rules.terms import Term
from stylobate.query.select.analysis import Node
from stylobate.query.semistructured.tree import (
    has_subquery,
    has_window,
    outside_subqueries,
    transform,
)
from stylobate.scan.run import Declined

_BARE_PARTS = {"class", "type", "query_location", "query_location_length", "columns"}
_PARTS = {*_BARE_PARTS, "relation_name", "exclude_list", "replace_list"}

Read = Callable[[Node], Term]


def is_all(node: Node) -> bool:
    """As in ORDER BY ALL."""
    return bool(node["class"] == "STAR" and node.keys() <= _BARE_PARTS and node["columns"])


def expanded(output: Node, scope: Scope, read: Read) -> list[tuple[str, Term]] | None:
    """The names and terms of the outputs that it stands for; None if it has no star."""
    if output["class"] == "STAR":
        return _columns(output, scope, read)
    stars = [part for part in outside_subqueries(output) if part.get("class") == "STAR"]
    if not stars:
        return None
    if len(stars) > 1 or not stars[0]["columns"] or "alias" in output:
        raise Declined("the scan expands only one COLUMNS, without an alias")
    if has_subquery(output) or has_window(output):
        raise Declined("the scan has no COLUMNS beside a subquery or a window")

    def for_column(term: Term) -> Term:
        known = {"class": "TERM", "type": "TERM", "term": term}
        return read(transform(output, lambda part: known if part["class"] == "STAR" else None))

    return [(name, for_column(term)) for name, term in _columns(stars[0], scope, read)]


def _columns(star: Node, scope: Scope, read: Read) -> list[tuple[str, Term]]:
    if not star.keys() <= _PARTS:
        raise Declined("the scan does not choose or rename columns by pattern")
    columns = scope.star(star.get("relation_name"))
    if star.keys().isdisjoint(("exclude_list", "replace_list")):
        return columns
    excluded = {name.lower() for name in star.get("exclude_list", ())}
    replaced = {each["key"].lower(): each for each in star.get("replace_list", ())}
    names = [name.lower() for name, _ in columns]
    if any(names.count(name) != 1 or scope.is_merged(name) for name in (*excluded, *replaced)):
        raise Declined("EXCLUDE or REPLACE names several columns")
    return [
        (new["key"], read(new["value"])) if (new := replaced.get(name.lower())) else (name, term)
        for name, term in columns
        if name.lower() not in excluded
    ]
