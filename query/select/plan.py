"""Asks DuckDB for its plan, to learn what it will want from each relation.

DuckDB asks a source for its size before it offers filters, and then forgets the filters that were
accepted. A join would be ordered as if nothing were filtered, so we plan once to see the filters
and give sizes that allow for them.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from stylobate.query.select.binding import Query
from stylobate.query.select.connect import connected, parameter_values
from stylobate.scan import duckdb_private as private
from stylobate.scan.request import And, ScanRequest

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_JOINED_ROWS_MIN = 100_000  # With fewer, no join order costs as much as planning twice.


@dataclass(frozen=True, slots=True)
class Step:
    """One of DuckDB's operators. A scan has the name of its relation, and its request."""

    name: str
    details: dict[str, Any]
    children: tuple[Step, ...]
    rows_out: int | None = None
    seconds: float | None = None
    relation: str | None = None
    request: ScanRequest | None = None

    def walk(self) -> Iterator[Step]:
        yield self
        for child in self.children:
            yield from child.walk()


def plan(execution: Execution, query: Query, analyze: bool = False) -> Step:
    """With `analyze`, the query runs."""
    # The plan does not name a scan's source, so each is given an estimate of its own.
    names: dict[int, str] = {}
    for name, relation in query.relations.items():
        estimate = query.estimates.get(name) or relation.estimate_rows() or 1
        while names.setdefault(estimate, name) != name:
            estimate += 1
    options = "ANALYZE, FORMAT json" if analyze else "FORMAT json"
    estimates = {name: estimate for estimate, name in names.items()}
    asked = replace(query, sql=f"EXPLAIN ({options}) {query.sql}", estimates=estimates)
    with connected(execution, asked) as connection:
        answer = private.stream(connection.cursor, asked.sql, parameter_values(execution, query))
        report = json.loads(answer.read_all().column(1)[0].as_py())
        accepted = {name: connection.source(name).accepted for name in query.relations}

    def step(node: dict[str, Any]) -> Step:
        details = node["extra_info"]
        children = tuple(map(step, node.get("children", ())))
        rows_out, seconds = node.get("intermediate_rows"), node.get("timing")
        found = Step(node["name"], details, children, rows_out, seconds)
        name = names.get(int(details.get("Estimated Cardinality", 0)))
        if name is None or details.get("Function") != "PYTHON_ARROW_SCAN":
            return found
        wanted, filters = (_lines(details.get(key, "")) for key in ("Projections", "Filters"))
        columns = query.relations[name].columns
        request = ScanRequest(
            tuple(column for column in columns if f"\n{column.name}\n" in wanted),
            And(tuple(term for text, term in accepted[name].items() if f"\n{text}\n" in filters)),
        )
        return replace(found, relation=name, request=request)

    return step(report["operator"][0]["children"][0]["children"][0] if analyze else report[0])


def _lines(detail: str | list[str]) -> str:
    """DuckDB splits a detail at its line ends, even at those inside a name or a string."""
    return "\n".join(["", *([detail] if isinstance(detail, str) else detail), ""])


def with_estimates(execution: Execution, query: Query) -> Query:
    """The query with sizes after filters, where it joins enough rows for them to matter."""
    if len(query.relations) < 2 or not execution.settings.pushdown or query.has_pivot:
        return query
    sizes = tuple(relation.estimate_rows() or 0 for relation in query.relations.values())
    if max(sizes) < _JOINED_ROWS_MIN:
        return query

    def estimate() -> dict[str, int]:
        estimates: dict[str, int] = {}
        for step in plan(execution, query).walk():
            if step.relation is not None and step.request is not None:
                rows = query.relations[step.relation].estimate_matches(step.request.predicate)
                estimates[step.relation] = max(estimates.get(step.relation, 1), rows or 1)
        return estimates

    magnitudes = tuple(size.bit_length() for size in sizes)
    key = (query.sql, magnitudes, repr(execution.parameters))
    return replace(query, estimates=execution.engine.estimates.get(key, estimate))
