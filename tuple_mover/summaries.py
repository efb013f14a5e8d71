"""The tuple mover's work on summaries: folding, renewing and verifying them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ProjectionDef, TableDef
from stylobate.catalog.state import Catalog, ContainerRef, Projection, Table
from stylobate.catalog.summaries import Summary, is_float_sum
from stylobate.errors import ConflictError, InputError
from stylobate.format.segment_hash import segment_hash
from stylobate.projections.key_columns import key_values
from stylobate.projections.rows import read_live
from stylobate.projections.secondary import stored_columns
from stylobate.projections.summary_rows import (
    Summariser,
    failure_of,
    fold,
    is_current,
    write_folded,
)
from stylobate.projections.workspace import Workspace
from stylobate.runtime.cancel import CancelToken
from stylobate.tuple_mover.publish import publish

_SUM_TOLERANCE = 1e-6


def is_out_of_use(projection: Projection, catalog: Catalog) -> bool:
    summary = projection.definition.summary
    return summary is not None and (
        not is_current(summary, catalog) or failure_of(projection) is not None
    )


def renewed(layout: ProjectionDef, catalog: Catalog) -> ProjectionDef | None:
    """For the dimensions as they are now. None if one, or a column of one, is gone."""
    assert layout.summary is not None
    epochs = []
    for index, dimension in enumerate(layout.summary.dimensions, start=1):
        table = catalog.tables.get(dimension.table_id)
        if not (table and table.definition and layout.summary.fits(index, table.definition)):
            return None
        epochs.append(table.changed_epoch)
    return replace(layout, summary=layout.summary.as_of(epochs))


def can_fold(projection: Projection, inputs: Sequence[ContainerRef], bytes_max: int) -> bool:
    """Runs too large to fold in memory are merged like any others, which is just as exact."""
    summary = projection.definition.summary
    return bool(summary and summary.measures) and sum(r.raw_bytes for r in inputs) <= bytes_max


def fold_containers(
    workspace: Workspace, table: Table, layout: ProjectionDef, inputs: Sequence[ContainerRef]
) -> int:
    """Replace containers of one partition by a run with a row for each group."""
    definition, input_ids = table.last_definition, {ref.id for ref in inputs}

    def write(refs: Sequence[ContainerRef]) -> list[ContainerRef]:
        pieces = read_live(refs, stored_columns(definition, layout))
        return write_folded(workspace, definition, layout, pieces, inputs[0].partition)

    outputs = write(inputs)

    def build(now: Table) -> Table:
        if (projection := now.projection(layout.id)) is None:
            raise ConflictError("the projection was dropped while the tuple mover worked on it")
        present = [ref for ref in projection.refs if ref.id in input_ids]
        # A folded row cannot say which of its parts a delete has replaced meanwhile.
        is_same = sum(ref.live_count for ref in present) == sum(ref.live_count for ref in inputs)
        added = outputs if is_same else write(present)
        return now.with_projection(projection.replacing(present, added))

    publish(workspace, table.id, build)
    return sum(ref.row_count for ref in outputs)


def difference(
    table: TableDef, main: Projection, other: Projection, catalog: Catalog, cancel: CancelToken
) -> str | None:
    """How a summary that is in use differs from what the super projection gives."""
    summary = other.definition.summary
    assert summary is not None
    if is_out_of_use(other, catalog):
        return None
    stored = read_live(other.live_refs, stored_columns(table, other.definition))
    try:
        expected = _digest(summary, Summariser(summary, table, catalog, cancel).each(main.sources))
        found = _digest(summary, stored)
    except InputError as error:
        return f"it cannot be computed: {error}"
    if found[0] != expected[0]:
        return f"it has {found[0]} groups, not {expected[0]}"
    if found[1] != expected[1] or not np.allclose(found[2], expected[2], _SUM_TOLERANCE):
        return "its groups differ from the super projection's"
    return None


def _digest(summary: Summary, pieces: Iterable[pa.Table]) -> tuple[int, int, list[float]]:
    """The number of groups, a hash of their exact columns, and the size of the other sums."""
    if summary.measures:
        parts = list(pieces)
        pieces = [fold(summary, pa.concat_tables(parts))] if parts else []
    exact = [column for column in summary.columns if not is_float_sum(column)]
    rounded = [column for column in summary.columns if is_float_sum(column)]
    row_count, hashes, sizes = 0, 0, [0.0] * len(rounded)
    for rows in filter(len, pieces):
        row_count += len(rows)
        hashes += int(np.sum(segment_hash([key_values(rows, column) for column in exact])))
        for index, column in enumerate(rounded):
            sums = np.asarray(key_values(rows, column).drop_null())
            sizes[index] += float(np.abs(sums[np.isfinite(sums)]).sum())
    return row_count, hashes % (1 << 64), sizes
