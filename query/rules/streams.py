"""A select that only filters one table and computes with each row is streamed, not held."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from stylobate.format.types import JSON, VARIANT
from stylobate.query.rules.joins import NodeRun
from stylobate.query.rules.runner import MANY_ROWS, Runner
from stylobate.query.rules.stages import Stage
from stylobate.query.rules.terms import Select, Term, columns_in
from stylobate.query.summaries.rewrite import options_for
from stylobate.scan.run import Declined

_MANY_SHARE = 4  # At least one row in this many passes.


def stream(runner: Runner, select: Select) -> Iterator[pa.RecordBatch] | None:
    """None if it is better run whole. It declines what DuckDB would stream faster."""
    name = select.inputs[0].source if len(select.inputs) == 1 else None
    is_filter = select.keys is None and not select.order and select.offset is None
    if not (is_filter and isinstance(name, str)) or any(options_for(runner, select)):
        return None
    table, outputs = runner.tables[name], [_as_stored(runner, term) for term in select.outputs]
    computed = [term for term in outputs if term.kind != "column"]
    if computed and select.limit is not None:
        return None
    stage = NodeRun(runner, runner.tree(select, ()), outputs).stage()
    if not computed:
        return table.scan(stage.request(outputs, runner.constants.count(select.limit)))
    has_unique_text = any(map(runner.is_unique_text, columns_in(computed)))
    if not has_unique_text:
        with suppress(Declined):
            native = Stage(table, select.inputs[0], runner.constants, may_use_tables=False)
            return table.scan(replace(native.request(outputs), predicate=stage.predicate))
    # For few rows, a lookup table is better made afterwards, of the values that are left.
    row_count = table.estimate_rows()
    if row_count < MANY_ROWS or stage.estimate_matches() * _MANY_SHARE < row_count:
        return None
    if has_unique_text:
        raise Declined("text is computed from values that seldom repeat")
    return table.scan(stage.request(outputs))


def _as_stored(runner: Runner, term: Term) -> Term:
    """JSON cast to text keeps its bytes, so its column will do."""
    if term.kind == "cast" and term.name[1] == "VARCHAR" and term.args[0].kind == "column":
        return term.args[0] if runner.constants.type_of(term.args[0]) in (JSON, VARIANT) else term
    return term
