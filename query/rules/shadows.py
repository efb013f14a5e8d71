"""In QUALIFY, a column of an enclosing query hides an output's alias.

A SELECT where that may happen looks as if it stood alone, and does not.
"""

from stylobate.query.rules.names import Names
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.semistructured.tree import nodes_outside

_ALIAS_LISTS = ("column_name_alias", "aliases")


def shadowed_selects(root: Node, names: Names) -> set[int]:
    """The ids of such SELECTs."""
    enclosed = [
        part["right"] if part.get("type") == "JOIN" else part["subquery"]
        for part in nodes_of(root)
        if part.get("type") == "JOIN" or part.get("class") == "SUBQUERY"
    ]
    return {
        id(select)
        for each in enclosed
        for select in nodes_of(each)
        if "qualify" in select and _may_be_shadowed(select, root, names)
    }


def _may_be_shadowed(select: Node, root: Node, names: Names) -> bool:
    aliases = {output.get("alias", "").lower() for output in select["select_list"]}
    read = {
        p["column_names"][0].lower() for p in nodes_of(select["qualify"]) if "column_names" in p
    }
    if not (used := aliases & read):
        return False
    outside = nodes_outside(select, root)
    given = [column.name for each in names.relations.values() for column in each.columns]
    for part in outside:
        given += [part.get("alias", ""), part.get("table_name", "")]
        given += (name for key in _ALIAS_LISTS for name in part.get(key, ()))
    has_unknown_columns = any(part.get("type") == "TABLE_FUNCTION" for part in outside)
    return has_unknown_columns or not used.isdisjoint(map(str.lower, given))
