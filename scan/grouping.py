"""Grouping and aggregation inside the scan. Keys become ids, packed into as few words as fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import Ordinals
from stylobate.runtime.pool import parallel_map
from stylobate.scan.context import Declined
from stylobate.scan.execution import worker_count
from stylobate.scan.floats import may_be_negative_zero
from stylobate.scan.group_tables import (
    DenseTable,
    GroupTable,
    HashTable,
    KeySample,
    PartitionedTable,
    RunTable,
    fits_dense,
    is_small,
)
from stylobate.scan.measures import Finish, Measures
from stylobate.scan.opcodes import Op
from stylobate.scan.ordering import SortKey, top_rows
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.program import Ids, unpacked
from stylobate.scan.request import TRUE, Aggregate, Column, Expression, ScanRequest, rolled_up
from stylobate.scan.vectors import Relation, Rows, Vector

_PARTITIONED_GROUPS_MIN = 1 << 15
_UNCUT_GROUPS_MAX = 4096
_BITMAP_BITS_PER_ROW_MAX = 32
_BITMAP_BITS_FREE = 1 << 22


def aggregate(scan: PreparedScan, request: ScanRequest) -> Relation:
    """One row for each group: the keys, then the aggregates."""
    keys, aggregates = request.columns, request.aggregates or ()
    if not scan.parts:
        return _of_no_rows(keys, aggregates)
    if not _bitmaps_fit(scan, keys, aggregates):
        return _count_distinct_in_two_steps(scan, request)
    words = _pack([scan.compiler.ids(key) for key in keys])
    table = _choose_table(scan, words, aggregates)
    measures = Measures(scan, table.slots, table.first_word)
    key_words = max(1, len(words))
    outputs: list[Finish] = [
        partial(_unpack, index, word, position)
        for index, word in enumerate(words)
        for position in range(len(word))
    ]
    for place, key in enumerate(keys):
        # Both zeros have the id of 0, so the group's values must tell which it has.
        if pa.types.is_floating(key.type) and may_be_negative_zero(scan.compiler.value(key).form):
            outputs[place] = partial(_of_measures, measures.add(Aggregate("max", key)), key_words)
    outputs += [
        _count_distinct(scan, table, each)
        if each.function == "count_distinct"
        else partial(_of_measures, measures.add(each), key_words)
        for each in aggregates
    ]
    grouped_rows = []

    def cut(rows: Ordinals) -> Ordinals:
        grouped_rows.append(int(rows[:, key_words].sum()))
        return _first_groups(rows, outputs, request)

    rows = _first_groups(table.run(measures.merges, cut), outputs, request)
    scan.context.stats.rows_grouped += sum(grouped_rows)
    if worker_count(len(rows)) > 1:
        return Relation(len(rows), parallel_map(lambda output: output(rows), outputs))
    return Relation(len(rows), [output(rows) for output in outputs])


def _of_measures(finish: Finish, key_words: int, rows: Ordinals) -> Vector:
    return finish(rows[:, key_words:])


def _first_groups(rows: Ordinals, outputs: Sequence[Finish], request: ScanRequest) -> Ordinals:
    order, count = request.group_order, request.limit
    if not order or count is None or len(rows) <= max(count, _UNCUT_GROUPS_MAX):
        return rows

    def key_of(level: int, among: Rows | None) -> SortKey:
        position, descending, nulls_first = order[level]
        return SortKey(
            outputs[position](rows if among is None else rows[among]), descending, nulls_first
        )

    return rows[top_rows(key_of, len(order), count)]


def _of_no_rows(keys: Sequence[Expression], aggregates: Sequence[Aggregate]) -> Relation:
    count = 0 if keys else 1
    arrays = [pa.nulls(0, key.type) for key in keys] + [
        pa.repeat(pa.scalar(0), count) if "count" in each.function else pa.nulls(count, each.type)
        for each in aggregates
    ]
    return Relation(count, [Vector.deferred(array) for array in arrays])


def _pack(keys: Sequence[Ids]) -> list[list[Ids]]:
    words: list[list[Ids]] = []
    for ids in keys:
        if words and math.prod(each.span for each in words[-1]) * ids.span < 1 << 63:
            words[-1].append(ids)
        else:
            words.append([ids])
    return words


def _unpack(index: int, word: Sequence[Ids], position: int, rows: Ordinals) -> Vector:
    return unpacked(word, position, rows[:, index])


def _choose_table(
    scan: PreparedScan, words: Sequence[Sequence[Ids]], aggregates: Sequence[Aggregate]
) -> GroupTable:
    registers = [scan.program.packed(word) for word in words]
    possible = math.prod(ids.span for word in words for ids in word)
    if is_small(possible, len(aggregates)) or any(
        each.function == "count_distinct" for each in aggregates
    ):
        return DenseTable(scan, registers[0] if words else None, possible)
    if is_small(scan.row_count, len(aggregates)):
        return HashTable(scan, registers, scan.row_count)
    sample = KeySample(scan, registers)
    if sample.ascends:
        return RunTable(scan, registers[0], sample.run_count)
    if fits_dense(scan, possible, sample.row_count, 1 + len(aggregates)):
        return DenseTable(scan, registers[0], possible)
    expected, row_bytes = (
        min(sample.count_groups(), possible),
        8 * (len(words) + len(aggregates) + 1),
    )
    if (
        expected >= _PARTITIONED_GROUPS_MIN
        and sample.run_count * row_bytes < scan.context.memory_bytes
    ):
        return PartitionedTable(scan, registers)
    if expected * (row_bytes + 16) * worker_count(scan.row_count) > scan.context.memory_bytes:
        raise Declined(f"about {expected} groups do not fit in memory")
    return HashTable(scan, registers, expected)


def _bitmap_words(scan: PreparedScan, each: Aggregate) -> int:
    """Words for one group's bitmap. The bit after the last id's collects what is not counted."""
    assert each.operand is not None
    return scan.compiler.ids(each.operand).size // 64 + 1


def _bitmaps_fit(
    scan: PreparedScan, keys: Sequence[Expression], aggregates: Sequence[Aggregate]
) -> bool:
    distinct = [each for each in aggregates if each.function == "count_distinct"]
    if not distinct:
        return True
    groups = math.prod(scan.compiler.ids(key).span for key in keys)
    bits = groups * 64 * (sum(_bitmap_words(scan, each) for each in distinct) + len(aggregates))
    return bits <= min(
        max(_BITMAP_BITS_FREE, scan.row_count * _BITMAP_BITS_PER_ROW_MAX),
        scan.context.memory_bytes * 8 // worker_count(scan.row_count),
    )


def _count_distinct(scan: PreparedScan, table: GroupTable, each: Aggregate) -> Finish:
    assert isinstance(table, DenseTable) and each.operand is not None
    program, ids, word_count = (
        scan.program,
        scan.compiler.ids(each.operand),
        _bitmap_words(scan, each),
    )
    counted = None if each.filter == TRUE else scan.compiler.mask(each.filter)
    bit = program.or_else(ids.register, counted, ids.size)
    if table.key is not None:
        bit = program.emit(Op.SCALE_ADD, table.key, word_count * 64, bit)
    position = len(table.bitmap_words)
    program.emit(Op.SET_BIT, bit, position, target=0)
    table.bitmap_words.append(word_count)

    def finish(rows: Ordinals) -> Vector:
        bitmap = table.bitmaps[position].view(np.uint64).reshape(-1, word_count)[rows[:, 0]]
        bitmap[:, -1] &= (1 << ids.size % 64) - 1
        return Vector.of_ordinals(pa.int64(), np.bitwise_count(bitmap).sum(axis=1, dtype=np.int64))

    return finish


def _count_distinct_in_two_steps(scan: PreparedScan, request: ScanRequest) -> Relation:
    """Group by the counted value as well, then group those groups."""
    keys, aggregates = request.columns, request.aggregates or ()
    counted = [each for each in aggregates if each.function == "count_distinct"]
    operand = counted[0].operand
    if operand is None or any(each.operand != operand or each.filter != TRUE for each in counted):
        raise Declined("distinct counts of several wide values")
    others = [each for each in aggregates if each.function != "count_distinct"]
    fine = aggregate(scan, ScanRequest((*keys, operand), aggregates=tuple(others)))
    columns = [Column(position, vector.form.type) for position, vector in enumerate(fine.vectors)]
    partials = iter(columns[len(keys) + 1 :])
    coarse = tuple(
        Aggregate("count", columns[len(keys)])
        if each.function == "count_distinct"
        else rolled_up(each.function, next(partials))
        for each in aggregates
    )
    return aggregate(
        PreparedScan(TRUE, [fine.as_source()], scan.context.for_another_scan()),
        replace(request, columns=tuple(columns[: len(keys)]), aggregates=coarse),
    )
