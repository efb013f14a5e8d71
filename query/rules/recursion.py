"""Has DuckDB read a table once for a recursive query. It would read ours again in every round."""

from collections.abc import Callable

from stylobate.client.quoting import quote_name
from stylobate.query.rules.names import Names
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.select.tables import TableRelation
from stylobate.query.semistructured.tree import cte_names, parse_select


def hold_repeated_tables(root: Node, names: Names, rename: Callable[[Node, str], str]) -> bool:
    """Make each a materialised common table expression, and say whether there were any."""
    nodes, ctes = nodes_of(root), cte_names(root)
    rounds = (node["right"] for node in nodes if "cte_name" in node and "right" in node)
    places = {id(part): part for each in rounds for part in nodes_of(each) if "table_name" in part}
    held = []
    for place in places.values():
        name = place["table_name"].lower()
        if name not in ctes and isinstance(names.relations.get(name), TableRelation):
            copy = quote_name(rename(place, name))
            query = parse_select(f"WITH {copy} AS MATERIALIZED (FROM {quote_name(name)}) SELECT 1")
            held += query["cte_map"]["map"]
    if held:
        root["cte_map"] = {"map": [*held, *root["cte_map"].get("map", ())]}
    return bool(held)
