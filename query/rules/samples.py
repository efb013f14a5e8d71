"""Draws a small sample of a stored table by row id, where DuckDB would be handed every row."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from stylobate.query.select.analysis import Node, as_sql, nodes_of, parse
from stylobate.query.select.binding import Query
from stylobate.query.select.tables import ChosenRows, TableRelation
from stylobate.query.semistructured.tree import cte_names, rename_table
from stylobate.query.summaries.spelling import is_plain
from stylobate.scan.run import row_ids_at

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_STEM = "drawn rows "
_SYSTEM_RUN_ROWS = 2048  # DuckDB's SYSTEM method takes or leaves a whole vector.
_ROWS_MIN = 1 << 14  # A smaller table is as quick to hand over.
_DRAWN_SHARE_MAX, _DRAWN_ROWS_MAX = 0.2, 1 << 20


def draw_samples(execution: Execution, query: Query) -> Query | None:
    """One with a seed is left to DuckDB, whose choice of rows a user may count on."""
    if query.original or query.has_pivot or "SAMPLE" not in query.sql.upper():
        return None
    if _STEM in query.sql.lower() or "setseed" in query.functions:
        return None
    root = parse(execution.engine.database, query.sql)[0]["node"]
    nodes, relations = list(nodes_of(root)), dict(query.relations)
    if any("cte_name" in node for node in nodes):  # Each round of a recursion draws afresh.
        return None
    ctes = cte_names(root)
    for node in nodes:
        place = node.get("from_table", node)
        if "sample" not in node or place.get("type") != "BASE_TABLE":
            continue
        name = place["table_name"].lower()
        table = None if name in ctes else query.relations.get(name)
        is_own = place is node or "sample" not in place  # Else it is a sample of a sample.
        if is_own and isinstance(table, TableRelation) and is_plain(table):
            ranks = _drawn(node["sample"], table.estimate_rows())
            if ranks is not None:
                rows = ChosenRows(table, row_ids_at(table.row_id_route.sources, ranks))
                relations[drawn := f"{_STEM}{len(relations)}"] = rows
                del node["sample"]
                rename_table(place, drawn)
    if len(relations) == len(query.relations):
        return None
    return replace(query, sql=as_sql(root), relations=relations)


def _drawn(sample: Node, row_count: int) -> np.ndarray | None:
    """The rows' ranks, ascending. None if DuckDB should draw them."""
    method, size = sample["method"], sample["sample_size"]["value"]
    if sample["repeatable"] or row_count < _ROWS_MIN or type(size) not in (int, float):
        return None
    share = size / (100 if sample["is_percentage"] else row_count)
    if not 0 <= share <= min(_DRAWN_SHARE_MAX, _DRAWN_ROWS_MAX / row_count):
        return None
    random = np.random.default_rng()
    if method == "Reservoir" and not sample["is_percentage"]:
        return np.sort(random.choice(row_count, size, replace=False))
    if method not in ("System", "Bernoulli") or not sample["is_percentage"]:
        return None
    run_rows = _SYSTEM_RUN_ROWS if method == "System" else 1
    run_count = -(-row_count // run_rows)
    runs = np.sort(random.choice(run_count, random.binomial(run_count, share), replace=False))
    ranks: np.ndarray = (runs[:, None] * run_rows + np.arange(run_rows)).ravel()
    return ranks[: ranks.searchsorted(row_count)]
