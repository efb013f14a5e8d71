"""Reads Parquet, one row group to a core, and skips the groups that statistics rule out."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stylobate.format.string_kernels import take_strings
from stylobate.format.types import VARCHAR
from stylobate.ingest.casting import storable_type
from stylobate.ingest.reader import CODED_TEXT, Chunk, Piece, ReadRequest, SeekingReader, ready
from stylobate.ingest.source import Source
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, And, Column, Compare, Constant, In, IsNull, Or, Predicate

_NANOSECOND_RANGE_MS = (1 << 63) // 1_000_000
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_PROBED_ROWS = 1 << 16
_CODE_BYTES_MAX = 2
_VALUE_BYTES = 16  # Dictionary pages hide a group's decoded size, so each value counts this too.


class ParquetReader(SeekingReader):
    def __init__(self, source: Source, request: ReadRequest) -> None:
        super().__init__(source, request)
        self._metadata = pq.read_metadata(self.file)

    @lazy
    def schema(self) -> pa.Schema:
        return self._open(self._int96_unit).schema_arrow

    def _open(self, int96_unit: str, coded: Sequence[int] = ()) -> pq.ParquetReader:
        """Not a ParquetFile, which walks every column's path in Python each time."""
        reader = pq.ParquetReader()
        reader.open(
            self.file,
            metadata=self._metadata,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
            read_dictionary=coded or None,
            binary_type=None if coded else pa.large_binary(),  # With this, Arrow gives no codes.
            pre_buffer=False,
            buffer_size=1 << 20,
            arrow_extensions_enabled=True,
        )
        return reader

    @lazy
    def _int96_unit(self) -> str:
        """Nanoseconds wrap silently outside 1677 to 2262, so such files get microseconds."""
        leaves = [
            at for at, leaf in enumerate(self._metadata.schema) if leaf.physical_type == "INT96"
        ]
        groups = range(self._metadata.num_row_groups)
        for batch in self._open("ms").iter_batches(_PROBED_ROWS, groups, leaves) if leaves else ():
            for column in batch.columns:
                if pa.types.is_timestamp(column.type):
                    farthest = pc.max(pc.abs(column.cast(pa.int64()))).as_py() or 0
                    if farthest >= _NANOSECOND_RANGE_MS:
                        return "us"
        return "ns"

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        leaves = [leaf for column in columns for leaf in self._leaves[column]]
        stretchy = [leaf for leaf in leaves if leaf not in self._number_leaves]
        count = self._metadata.num_row_groups
        for index in range(count):
            group = self._metadata.row_group(index)
            if not self._may_match(group, predicate):
                continue
            size_bytes = group.num_rows * _VALUE_BYTES * len(leaves) + sum(
                group.column(leaf).total_uncompressed_size for leaf in stretchy
            )
            if size_bytes <= self.request.memory_bytes:
                yield partial(self._read_group, index, leaves, (index + 1) / count)
                continue
            step = max(1, group.num_rows * self.request.memory_bytes // size_bytes // 2)
            done = 0
            for batch in self._open(self._int96_unit).iter_batches(step, [index], leaves):
                done += batch.num_rows
                progress = (index + done / group.num_rows) / count
                yield ready(Chunk(pa.Table.from_batches([batch]), progress=progress))

    def _read_group(self, index: int, leaves: list[int], progress: float) -> Chunk:
        """Text with few distinct values is several times quicker to read as its codes."""
        group = self._metadata.row_group(index)
        coded = [
            leaf
            for leaf in self._text_leaves.intersection(leaves)
            if group.column(leaf).has_dictionary_page
            and group.column(leaf).total_uncompressed_size < _CODE_BYTES_MAX * group.num_rows
        ]
        reader = self._open(self._int96_unit, coded)
        rows = reader.read_row_group(index, leaves, use_threads=False)
        if coded:
            texts = [_text_of(column, self.request.keeps_codes) for column in rows.columns]
            rows = pa.table(texts, rows.column_names)
        return Chunk(rows, progress=progress)

    @lazy
    def _leaves(self) -> list[range]:
        """The file's leaf columns under each field. Names will not do: they may repeat."""
        leaves = []
        start = 0
        for field in self.schema:
            leaves.append(range(start, start := start + _leaf_count(field.type)))
        return leaves

    @lazy
    def _text_leaves(self) -> set[int]:
        fields = zip(self._leaves, self.schema.types, strict=True)
        return {leaves.start for leaves, type_ in fields if type_ in _TEXT_TYPES}

    @lazy
    def _number_leaves(self) -> set[int]:
        """Those with one value a row, of at most `_VALUE_BYTES`."""
        fields = zip(self._leaves, self.schema.types, strict=True)
        return {leaves.start for leaves, type_ in fields if pa.types.is_primitive(type_)}

    def _may_match(self, group: pq.RowGroupMetaData, predicate: Predicate) -> bool:
        match predicate:
            case And(terms):
                return all(self._may_match(group, term) for term in terms)
            case Or(terms):
                return any(self._may_match(group, term) for term in terms)
            case IsNull(Column() as column, negated) if found := self._statistics(group, column):
                return not found.has_null_count or found.null_count != negated * group.num_rows
            case Compare(operator, Column() as column, Constant(value)) if value.is_valid:
                return _may_hold(self._bounds(group, column), operator, value)
            case In(Column() as operand, values, False):
                bounds = self._bounds(group, operand)
                return any(_may_hold(bounds, "=", value) for value in values)
        return True

    def _statistics(self, group: pq.RowGroupMetaData, column: Column) -> pq.Statistics | None:
        """None unless they describe the values as the query sees them."""
        stored = self.schema.field(column.id).type
        if column.path or pa.types.is_nested(stored) or storable_type(stored) != column.type:
            return None
        return group.column(self._leaves[column.id].start).statistics

    def _bounds(self, group: pq.RowGroupMetaData, column: Column) -> tuple[Any, Any] | None:
        """Floats have none: their statistics leave out NaN, which SQL sorts highest."""
        found = self._statistics(group, column)
        if found is None or not found.has_min_max:
            return None
        if pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
            return found.min, found.max
        same_unit = self.schema.field(column.id).type == column.type
        if column.type == VARCHAR or (pa.types.is_temporal(column.type) and same_unit):
            return found.min_raw, found.max_raw
        return None


def _text_of(column: pa.ChunkedArray, keeps_codes: bool) -> pa.ChunkedArray | pa.Array:
    if not (pa.types.is_dictionary(column.type) and column.type.value_type in _TEXT_TYPES):
        return column
    if column.num_chunks != 1 or column.chunk(0).dictionary.null_count:
        return column
    coded = column.chunk(0)
    coded.validate(full=True)  # The kernel trusts the codes, and so does DuckDB.
    if keeps_codes:
        return coded.cast(CODED_TEXT)
    if column.null_count:
        return column
    return take_strings(coded.dictionary.cast(VARCHAR), coded.indices.to_numpy(), None)


def _leaf_count(type_: pa.DataType) -> int:
    if isinstance(type_, pa.BaseExtensionType):
        return _leaf_count(type_.storage_type)
    return sum(_leaf_count(type_.field(child).type) for child in range(type_.num_fields)) or 1


def _may_hold(bounds: tuple[Any, Any] | None, operator: str, constant: pa.Scalar) -> bool:
    if bounds is None:
        return True
    low, high = bounds
    value = constant.value if pa.types.is_temporal(constant.type) else constant.as_py()
    value = value.encode() if isinstance(value, str) else value
    return bool(
        {
            "=": low <= value <= high,
            "<>": not low == value == high,
            "<": low < value,
            "<=": low <= value,
            ">": high > value,
            ">=": high >= value,
        }[operator]
    )
