"""Takes deleted rows out of a summary, by replacing the groups that they belong to.

Counts and exact sums are subtracted. A group is computed again from the table only if it has a
floating-point sum, or loses a row that holds its least or greatest value.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.catalog.definitions import KeyExpression, TableDef, field_name
from stylobate.catalog.state import Projection, Removals
from stylobate.catalog.summaries import (
    ROW_COUNT,
    UNIT_SECONDS,
    Bucket,
    Summary,
    function_of,
    is_float_sum,
)
from stylobate.format.types import sql_name
from stylobate.projections.identity import among
from stylobate.projections.key_columns import key_values
from stylobate.projections.matching import find_identical
from stylobate.projections.row_ids import removals_of
from stylobate.projections.summary_rows import (
    Summariser,
    folded_sql,
    read_columns,
    regroup,
    stored_name,
)
from stylobate.projections.workspace import Workspace
from stylobate.scan.request import ROW_ID, TRUE, And, Column, Compare, Constant, Predicate
from stylobate.scan.run import Source

_MARKED, _UNMARKED = " FILTER (is_marked)", " FILTER (NOT is_marked)"
_DAY_SECONDS = UNIT_SECONDS["day"]
_DAYS_PRUNED_MAX = 3_000_000  # Times further from 1970, such as infinity, do not prune.


def replace_groups(
    workspace: Workspace,
    table: TableDef,
    summariser: Summariser,
    old: Projection,
    new: Projection,
    target: Projection,
) -> tuple[Removals, list[pa.Table]]:
    """The summary's rows to remove from one partition, and those to put in their place."""
    summary, pieces = summariser.summary, summariser.each(list(_deleted(old, new)))
    if not summary.measures:
        return find_identical(workspace, table, target, pieces), []
    victims = pa.concat_tables(pieces)
    if not len(victims):
        return {}, []
    columns = [replace(each, name=field_name(each.id)) for each in summary.scan_columns]
    keys = columns[: len(summary.keys)]
    touched = among(keys, victims.select(range(len(keys))))
    stored = read_columns([*columns, ROW_ID], target.sources, workspace.cancel, touched)
    left = _subtract(summary, stored.drop_columns(ROW_ID.name), victims)
    exact = left.filter(left["is_exact"]).drop_columns("is_exact")
    inexact = left.filter(pc.invert(left["is_exact"])).drop_columns("is_exact")
    rows = [exact, _recompute(summariser, new, inexact)] if len(inexact) else [exact]
    return removals_of(target, np.asarray(stored[ROW_ID.name])), rows


def _deleted(old: Projection, new: Projection) -> Iterator[Source]:
    for before, after in zip(old.refs, new.refs, strict=True):
        if after is not before and after.hidden is not None:
            hidden = ~after.hidden if before.hidden is None else ~after.hidden | before.hidden
            yield Source(before.container, hidden)


def _subtract(summary: Summary, stored: pa.Table, victims: pa.Table) -> pa.Table:
    """The groups that keep rows, and in `is_exact` whether their measures are right."""
    by_sql = {measure.sql: measure for measure in summary.measures}

    def difference(measure: KeyExpression) -> str:
        taken = f"coalesce({folded_sql(measure, _MARKED)}, 0)"
        return f"CAST({folded_sql(measure, _UNMARKED)} - {taken} AS {sql_name(measure.type)})"

    measures, proofs = [], ["true"]
    for measure in summary.measures:
        function = function_of(measure)
        kept, taken = folded_sql(measure, _UNMARKED), folded_sql(measure, _MARKED)
        if is_float_sum(measure):
            measures.append(kept)
            proofs.append(f"{taken} IS NULL")
        elif function == "count":
            measures.append(difference(measure))
        elif function == "sum":
            count = by_sql["count" + measure.sql.removeprefix("sum")]
            measures.append(f"CASE WHEN {difference(count)} > 0 THEN {difference(measure)} END")
        else:
            measures.append(kept)
            proofs.append(f"{kept} IS DISTINCT FROM {taken} OR {taken} IS NULL")
    is_exact = " AND ".join(f"({proof})" for proof in proofs)
    rows = _marking(stored, victims)
    return regroup(summary, rows, measures, f"{difference(ROW_COUNT)} > 0", f"{is_exact} is_exact")


def _recompute(summariser: Summariser, table: Projection, groups: pa.Table) -> pa.Table:
    summary = summariser.summary
    found = pa.concat_tables(summariser.each(table.sources, _covering(summariser, groups)))
    measures = (folded_sql(measure, _UNMARKED) for measure in summary.measures)
    having = f"bool_or(is_marked) AND sum({stored_name(ROW_COUNT)}){_UNMARKED} > 0"
    return regroup(summary, _marking(found, groups), measures, having)


def _marking(unmarked: pa.Table, marked: pa.Table) -> pa.Table:
    marks = np.repeat([False, True], [len(unmarked), len(marked)])
    return pa.concat_tables([unmarked, marked]).append_column("is_marked", pa.array(marks))


def _covering(summariser: Summariser, groups: pa.Table) -> Predicate:
    """A filter on the table that keeps at least the rows of these groups."""
    summary, columns = summariser.summary, {each.name: each for each in summariser.columns}
    plain = [key for key in summary.keys if key.sql in columns]
    values = groups.select([field_name(key.id) for key in plain])
    ranges = (
        _around(bucket, columns[bucket.operand.name], key_values(groups, bucket.key))
        for bucket in summary.buckets
        if bucket.operand.name in columns
    )
    return And((among([columns[key.sql] for key in plain], values), *ranges))


def _around(bucket: Bucket, column: Column, starts: pa.ChunkedArray) -> Predicate:
    """The buckets' times, with two days to spare for any time zone."""
    if starts.null_count:
        return TRUE
    is_date = starts.type == pa.date32()
    ticks = np.asarray(starts.cast(pa.int32() if is_date else pa.int64()))
    days = ticks if is_date else ticks // (_DAY_SECONDS * 10**6)
    first = int(days.min()) - 2
    end = int(days.max()) + UNIT_SECONDS[bucket.unit] // _DAY_SECONDS + 3
    if max(-first, end) > _DAYS_PRUNED_MAX:
        return TRUE
    scale = 1 if column.type == pa.date32() else _DAY_SECONDS * 10**6
    low, high = (Constant(pa.scalar(day * scale, column.type)) for day in (first, end))
    return And((Compare(">=", column, low), Compare("<", column, high)))
