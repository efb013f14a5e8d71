"""EXPLAIN [ANALYZE]: DuckDB's plan, with what each scan of ours is asked and what it saves."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.plan import Step, plan, with_estimates
from stylobate.query.select.request_text import describe_request
from stylobate.query.select.run import Rows, rewrite
from stylobate.query.select.tables import ScanRecord
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import QUERY_STARTS, Tokens, token_at

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_SCHEMA = pa.schema([("QUERY PLAN", VARCHAR)])


@dataclass(frozen=True)
class Explain(Statement):
    sql: str
    analyze: bool
    kind = "select"

    def run(self, execution: Execution) -> Result:
        started = time.perf_counter()
        rewritten = rewrite(execution, bind(execution, self.sql))
        if isinstance(rewritten, Rows) and self.analyze:
            deque(rewritten.batches, maxlen=0)
        lines = [line for record in execution.scans for line in _scan_lines(record, self.analyze)]
        passed_over = dict.fromkeys(execution.passed_over)
        lines += [f"Summary {name} was not used, because {why}" for name, why in passed_over]
        lines += [f"Left to DuckDB, because {why}" for why in dict.fromkeys(execution.declines)]
        if not isinstance(rewritten, Rows):
            query = with_estimates(execution, rewritten)
            lines += _lines(plan(execution, query, self.analyze), query, self.analyze)
        if self.analyze:
            lines.append(f"Total time: {(time.perf_counter() - started) * 1e3:.2f} ms")
        return Result.of_table("EXPLAIN", pa.table([lines], schema=_SCHEMA))

    def describe(self, execution: Execution) -> Description:
        described = describe_query(execution, bind(execution, self.sql))
        return Description(described.parameter_types, _SCHEMA)


def _scan_lines(record: ScanRecord, with_costs: bool) -> Iterator[str]:
    """A scan that the rules ran. Each takes the output of earlier ones as its joined rows."""
    stats, request = record.stats, record.request
    cost = f" (gave {record.rows_out:,} in {record.seconds * 1e3:.2f} ms)"
    yield f"Scan {record.table}{cost * with_costs}"
    details = {"projection": f"{record.projection} ({record.reason})", **describe_request(request)}
    details["pruned"] = (
        f"{stats.rows_total - stats.rows_scanned:,} of {stats.rows_total:,} rows, "
        f"{stats.blocks_pruned:,} of {stats.blocks_total:,} blocks"
    )
    if with_costs:
        details["scanned"] = f"{stats.rows_scanned:,} rows, {stats.bytes_read:,} bytes"
        if request.aggregates:
            details["aggregated"] = f"{stats.rows_grouped * len(request.aggregates):,} values"
    yield from (f"  {label}: {detail}" for label, detail in details.items() if detail)


def _lines(step: Step, query: Query, has_run: bool, indent: str = "") -> Iterator[str]:
    if step.name == "PROJECTION" and len(step.children) == 1:
        # It only computes columns, and here that word means a stored sort order.
        yield from _lines(step.children[0], query, has_run, indent)
        return
    details = dict(step.details)
    figures = []
    if estimate := details.pop("Estimated Cardinality", None):
        figures.append(f"about {int(estimate):,} rows")
    if step.rows_out is not None and step.seconds is not None:
        figures.append(f"gave {step.rows_out:,} in {step.seconds * 1e3:.2f} ms")
    title = step.name.replace("_", " ").capitalize()
    if step.relation is not None and step.request is not None:
        title = f"Scan {step.relation}"
        details = query.relations[step.relation].explain(step.request, has_run)
    yield f"{indent}{'-> ' if indent else ''}{title}" + (f" ({'; '.join(figures)})" * bool(figures))
    indent += "   " if indent else ""
    for label, detail in details.items():
        if detail:
            text = detail if isinstance(detail, str) else ", ".join(detail)
            yield f"{indent}  {label.lower()}: {text}"
    for child in step.children:
        yield from _lines(child, query, has_run, indent + "  ")


def _parse_explain(tokens: Tokens) -> Explain:
    tokens.expect("EXPLAIN")
    analyze = any(
        tokens.accept(*words) for words in (["ANALYZE"], ["ANALYSE"], ["(", "ANALYZE", ")"])
    )
    if tokens.at("(") and token_at(tokens.sql, tokens.next.end).key not in QUERY_STARTS:
        raise tokens.error("the only option of EXPLAIN is ANALYZE", "0A000")
    if tokens.next.key not in QUERY_STARTS:
        raise tokens.error("EXPLAIN takes a query; try the SELECT that finds the rows", "0A000")
    return Explain(tokens.rest(), analyze)


STATEMENTS: dict[tuple[str, ...], StatementParser] = {("EXPLAIN",): _parse_explain}
