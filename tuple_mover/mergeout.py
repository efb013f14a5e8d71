"""Mergeout and purge: containers are written again, without what no reader can see.

The caller keeps other merges, purges and fills of the table from running meanwhile.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import KeyExpression, field_name
from stylobate.catalog.relocation import Relocation
from stylobate.catalog.state import Catalog, ContainerRef, Projection, Table
from stylobate.errors import ConflictError
from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.types import conform
from stylobate.projections.gathering import gather, overlapped
from stylobate.projections.key_columns import with_keys
from stylobate.projections.rows import read_rows
from stylobate.projections.secondary import stored_columns
from stylobate.projections.workspace import Workspace
from stylobate.projections.writer import EPOCHS, ORIGINS, ProjectionWriter
from stylobate.scan.paths import read_column
from stylobate.scan.request import Column
from stylobate.tuple_mover import policy
from stylobate.tuple_mover.merging import merge_sorted
from stylobate.tuple_mover.publish import publish


def horizon_of(projection: Projection, catalog: Catalog) -> int:
    """Rows deleted by this epoch can go: only the super projection keeps history."""
    return catalog.ahm if projection.definition.kind == "super" else catalog.epoch


class Rewrite:
    """Replaces some containers of one projection, partition and segment."""

    def __init__(
        self,
        workspace: Workspace,
        inputs: Sequence[ContainerRef],
        table: Table,
        projection: Projection,
        horizon: int,
    ) -> None:
        self._workspace = workspace
        self._table = table
        self._projection = projection
        self._layout = layout = projection.definition
        self._horizon = horizon
        self._inputs = inputs
        self._relocation = Relocation({ref.id: range(ref.row_count) for ref in inputs})
        self._writer = ProjectionWriter(workspace, table.last_definition, layout, self._relocation)
        self._is_super = layout.kind == "super"
        self._columns = stored_columns(table.last_definition, layout)
        if self._is_super:
            by_id = {column.id: column for column in self._columns}
            self._columns = list((table.remembered_columns | by_id).values())

    def merge(self, plan: policy.MergePlan) -> int:
        """Stream the runs into one. Gives the number of rows written."""
        options, first = self._workspace.storage.options, self._inputs[0]
        piece_bytes = options.memory.run_bytes // (2 * len(plan.runs))
        streams = [
            chain.from_iterable(self._pieces(ref, piece_bytes) for ref in run.refs)
            for run in plan.runs
        ]
        merged = merge_sorted(streams, self._writer.sort) if self._layout.order else chain(*streams)
        # Equal shares, so that the run does not end in a tiny container.
        row_count = sum(run.row_count for run in plan.runs)
        full_rows = options.container_rows << max(0, plan.segment_bits - first.segment.bits)
        rows_max = -(-row_count // max(1, round(row_count / full_rows)))
        write = partial(
            self._writer.write_partition, partition=first.partition, bits=plan.segment_bits
        )
        overlapped(write, gather(merged, options.memory.run_bytes, rows_max))
        return self._publish(self._writer.refs)

    def renew(self) -> int:
        """Write the one input again. If it was in order, it keeps its place in its run."""
        (ref,) = self._inputs
        rows = self._read(ref, 0, ref.row_count)
        self._writer.write_partition(rows, ref.partition, ref.segment.bits)
        outputs = self._writer.refs
        if len(outputs) == 1 and ref.is_in(self._projection.definition):
            outputs = [replace(outputs[0], run=ref.run, place=ref.place, segment=ref.segment)]
        return self._publish(outputs)

    def _pieces(self, ref: ContainerRef, piece_bytes: int) -> Iterator[pa.Table]:
        step = max(1, ref.row_count * piece_bytes // max(1, ref.raw_bytes))
        step = min(step - step % BLOCK_ROWS or step, 4 * BLOCK_ROWS)
        for start in range(0, ref.row_count, step):
            yield self._read(ref, start, min(start + step, ref.row_count))

    def _read(self, ref: ContainerRef, start: int, stop: int) -> pa.Table:
        self._workspace.cancel.check()
        expressions = [key for key in self._layout.keys if isinstance(key, KeyExpression)]
        to_compute = {key.id for key in expressions} - ref.container.column_types.keys()
        stored = [column for column in self._columns if column.id not in to_compute]
        rows = read_rows(ref.container, stored, start, stop)
        missing = (key for key in expressions if key.id in to_compute)
        for key in _shredded_paths(ref.container, missing):
            column = Column(key.inputs[0], key.type, path=key.path)
            values = read_column(ref.container, column, start, stop)
            rows = rows.append_column(field_name(key.id), conform(values, key.type))
        rows = with_keys(rows, expressions)
        rows = rows.select([field_name(column.id) for column in self._columns])
        if self._is_super:
            epochs = np.maximum(ref.insert_epochs(start, stop), self._horizon)
            rows = rows.append_column(EPOCHS, pa.array(epochs))
        origins = self._relocation.origins(ref.id, np.arange(start, stop))
        rows = rows.append_column(ORIGINS, pa.array(origins))
        forgotten = ref.deletes.mask(start, stop, self._horizon)
        return rows if forgotten is None else rows.filter(~forgotten)

    def _publish(self, outputs: list[ContainerRef]) -> int:
        input_ids = {ref.id for ref in self._inputs}

        def build(now: Table) -> Table:
            projection = now.projection(self._layout.id)
            inputs = [ref for ref in projection.refs if ref.id in input_ids] if projection else []
            if projection is None or len(inputs) != len(input_ids):
                raise ConflictError("the projection was dropped while the tuple mover worked on it")
            carried = self._relocation.carry(
                {ref.id: ref.every_delete() for ref in inputs}, outputs
            )
            return now.with_projection(projection.replacing(inputs, carried))

        publish(
            self._workspace, self._table.id, build, self._relocation if self._is_super else None
        )
        return sum(ref.row_count for ref in outputs)


def _shredded_paths(container: Container, keys: Iterable[KeyExpression]) -> list[KeyExpression]:
    """Those among the keys and their operands that leaves give, with no document tokenised."""
    held = container.column_types
    paths = {path.id: path for key in keys for path in (key, *key.operands) if path.path}
    return [path for id_, path in paths.items() if id_ not in held and path.inputs[0] in held]


def without_history(table: Table, catalog: Catalog) -> Table | None:
    """Less the containers and definitions that lie behind the AHM; the same object if none do."""
    passed = sum(version.epoch <= catalog.ahm for version in table.versions)
    if passed == len(table.versions) and table.definition is None:
        return None
    if passed > 1:
        table = replace(table, versions=table.versions[passed - 1 :])
    for projection in table.projections:
        if expired := policy.expired_refs(projection, horizon_of(projection, catalog)):
            table = table.with_projection(projection.replacing(expired, ()))
    return table
