"""The rows of the system tables that describe storage."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from stylobate.catalog.definitions import EPOCH_COLUMN_ID, TableDef, key_id
from stylobate.catalog.state import Projection, size_of
from stylobate.errors import CorruptionError
from stylobate.projections.runs import group_runs
from stylobate.projections.view import View


def _projections(view: View) -> Iterator[tuple[TableDef, Projection]]:
    for table in view.tables():
        for projection in view.snapshot(table).state.projections_for(table):
            yield table, projection


def projection_rows(view: View) -> list[dict[str, Any]]:
    """`used_bytes` includes containers that are kept only for history."""
    rows = []
    for table, projection in _projections(view):
        layout, snapshot = projection.definition, view.snapshot(table)
        columns = table.columns_by_id if layout.kind == "super" else layout.columns
        facts = {
            "name": table.name_of(layout),
            "kind": layout.kind,
            "origin": layout.origin,
            "columns": ", ".join(map(table.label, columns)),
            "sort_order": table.describe_order(layout),
            "segmented_by": ", ".join(map(table.label, layout.segment_by)),
            "ksafe": table.ksafe,
            "row_count": projection.live_count if layout.summary else snapshot.row_count(),
            "used_bytes": size_of(projection.refs),
            "container_count": len(projection.refs),
            "wos_rows": sum(wos.live_count for wos in snapshot.woses),
        }
        rows.append({"table_name": table.name, **facts})
    return rows


def container_rows(view: View) -> list[dict[str, Any]]:
    """`segment` is the hash prefix in binary followed by `*`; `*` alone is the whole range."""
    rows = []
    for table, projection in _projections(view):
        for run in group_runs(projection.refs):
            for ref in run.refs:
                bits, prefix = ref.segment
                facts = {
                    "projection": table.name_of(projection.definition),
                    "path": str(ref.file.path),
                    "partition": ref.partition,
                    "segment": f"{prefix:0{bits}b}*" if bits else "*",
                    "stratum": run.stratum,
                    "row_count": ref.row_count,
                    "deleted_rows": ref.row_count - ref.live_count,
                    "used_bytes": size_of([ref]),
                }
                rows.append({"table_name": table.name, **facts})
    return rows


def column_storage_rows(view: View) -> list[dict[str, Any]]:
    """A column's `encoding` is the one that holds most of its rows."""
    rows = []
    for table, projection in _projections(view):
        layout = projection.definition
        keys = (*table.columns_by_id, *layout.keys) if layout.kind == "super" else layout.keys
        labels = {key_id(key): table.label(key) for key in keys}
        sizes, encodings = _measure_columns(projection)
        if EPOCH_COLUMN_ID in sizes:
            labels[EPOCH_COLUMN_ID] = "(epoch)"
        for column_id, label in labels.items():
            facts = {
                "projection": table.name_of(layout),
                "column_name": label,
                "encoding": next((name for name, _ in encodings[column_id].most_common(1)), "none"),
                "used_bytes": sizes[column_id],
            }
            rows.append({"table_name": table.name, **facts})
    return rows


def _measure_columns(projection: Projection) -> tuple[Counter[int], dict[int, Counter[str]]]:
    sizes: Counter[int] = Counter()
    encodings: dict[int, Counter[str]] = defaultdict(Counter)
    for ref in projection.refs:
        try:
            container = ref.container
        except CorruptionError:
            continue  # One damaged file must not hide the others; `stylobate check` names it.
        for column_id in container.column_types:
            encoding, size_bytes = container.describe(column_id)
            sizes[column_id] += size_bytes
            encodings[column_id][encoding] += ref.row_count
    return sizes, encodings
