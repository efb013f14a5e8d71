"""A table to load: its file, columns and sort order, which are the same for every system."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

_SAMPLE_ROWS = 40_000


@dataclass(frozen=True, slots=True)
class Table:
    path: Path  # The table is named after its file.
    schema: pa.Schema
    order: tuple[str, ...] = ()
    is_sorted: bool = False  # The file is in that order already, which spares DuckDB its sort.
    few_values: tuple[str, ...] = ()  # Text columns for ClickHouse's LowCardinality.
    definitions: Mapping[str, str] = field(default_factory=dict)  # By system: CREATE, with {name}.

    @property
    def name(self) -> str:
        return self.path.stem

    def sample(self, folder: Path) -> "Table":
        """The file's first rows, as a table of its own."""
        path = folder / f"sample{self.path.suffix}"
        if path.suffix == ".parquet":
            batch = next(pq.ParquetFile(self.path).iter_batches(_SAMPLE_ROWS))
            pq.write_table(pa.table(batch), path)
        else:
            with self.path.open("rb") as lines:
                path.write_bytes(b"".join(itertools.islice(lines, _SAMPLE_ROWS)))
        return replace(self, path=path)


def parquet_table(
    path: Path, order: str = "", *, is_sorted: bool = False, few_values: str = ""
) -> Table:
    """Describe a Parquet file. Names are separated by spaces; a column with no NULL forbids it."""
    file = pq.ParquetFile(path)
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    schema = pa.schema(
        column.with_nullable(any(group.column(at).statistics.null_count for group in groups))
        for at, column in enumerate(file.schema_arrow)
    )
    return Table(path, schema, tuple(order.split()), is_sorted, tuple(few_values.split()))
