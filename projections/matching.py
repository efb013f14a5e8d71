"""Finds deleted rows in another projection.

No row id is stored, so they are matched by value: each takes one identical live row.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import (
    Key,
    KeyExpression,
    ProjectionDef,
    TableDef,
    field_name,
    key_id,
)
from stylobate.catalog.deletes import Mask, Positions
from stylobate.catalog.relocation import merge_removals
from stylobate.catalog.state import Projection, Removals
from stylobate.errors import CorruptionError
from stylobate.projections.gathering import gather
from stylobate.projections.identity import among, row_codes
from stylobate.projections.key_columns import with_keys
from stylobate.projections.row_ids import removals_of
from stylobate.projections.secondary import sort_keys_first, stored_column
from stylobate.projections.workspace import Workspace
from stylobate.scan.request import ROW_ID, Column, ScanRequest
from stylobate.scan.run import ScanContext, scan

_FILTER_COLUMNS_MAX = 4


def find_identical(
    workspace: Workspace, table: TableDef, other: Projection, pieces: Iterable[pa.Table]
) -> Removals:
    """`pieces` have the columns that `other` stores, or those from which they are made."""
    found: Removals = {}
    for victims in gather(pieces, workspace.storage.options.memory.run_bytes // 2):
        found = merge_removals(found, _find(workspace, table, other.deleting(found, 0), victims))
    return found


def _find(workspace: Workspace, table: TableDef, other: Projection, victims: pa.Table) -> Removals:
    layout = other.definition
    keys = sort_keys_first(layout)
    columns = [_scan_column(table, layout, key) for key in keys]
    victims = with_keys(victims, keys).select([field_name(key_id(key)) for key in keys])
    row_ids = []
    for candidates in _candidates(workspace, other, columns, victims):
        rows = pa.concat_tables([victims, candidates.drop_columns("row_id")])
        codes = row_codes(rows.columns)
        wanted, offered = codes[: len(victims)], codes[len(victims) :]
        row_ids.append(np.asarray(candidates["row_id"])[_paired(offered, wanted)])
        victims = victims.filter(~_paired(wanted, offered))
        if not len(victims):
            return removals_of(other, np.concatenate(row_ids))
    raise CorruptionError(
        f'projection "{other.definition.name}" lacks {len(victims)} rows of table "{table.name}"; '
        "nothing was deleted. Run `stylobate check --repair`"
    )


def _scan_column(table: TableDef, layout: ProjectionDef, key: Key) -> Column:
    if isinstance(key, KeyExpression) and key in layout.leaf_keys:
        return replace(table.columns_by_id[key.inputs[0]].scan_column, type=key.type, path=key.path)
    return stored_column(table, key).scan_column


def _candidates(
    workspace: Workspace, other: Projection, columns: list[Column], victims: pa.Table
) -> Iterator[pa.Table]:
    filtered = range(min(len(columns), _FILTER_COLUMNS_MAX))
    predicate = among(columns[:_FILTER_COLUMNS_MAX], victims.select(filtered))
    request = ScanRequest((*columns, ROW_ID), predicate)
    names = [*victims.column_names, "row_id"]
    batches = scan(request, other.sources, ScanContext(cancel=workspace.cancel))
    pieces = (pa.table(batch.columns, names) for batch in batches)
    run_bytes = workspace.storage.options.memory.run_bytes
    return gather(pieces, run_bytes // 2, max(len(victims), 1 << 16))


def _paired(codes: Positions, others: Positions) -> Mask:
    """Which of `codes` find a partner in `others`, when each partner is used once."""
    supply = np.bincount(others, minlength=int(codes.max()) + 1)
    order = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    ranks = np.empty(len(codes), np.int64)
    ranks[order] = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes[order]]
    return np.asarray(ranks < supply[codes])
