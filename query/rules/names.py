"""What a query's table and function names mean."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace

from stylobate.query.relations import Relation
from stylobate.query.rules.terms import Input, Origin
from stylobate.query.select.analysis import Node


@dataclass(frozen=True, slots=True)
class Names:
    relations: Mapping[str, Relation]
    redefined: Container[str]
    is_local: bool = False  # A plan that runs here, in one piece, may have more in it.
    ctes: Mapping[str, tuple[Node, Names, Origin]] = field(default_factory=dict)
    table_nodes: dict[Input, Node] = field(default_factory=dict)  # Where each table was read.
    selects_read: Iterator[int] = field(default_factory=itertools.count)

    def within(self, node: Node) -> Names:
        names = self
        for entry in node.get("cte_map", {}).get("map", ()):
            names = replace(
                names, ctes={**names.ctes, entry["key"].lower(): (entry["value"], names, Origin())}
            )
        return names
