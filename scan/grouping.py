"""Grouping and aggregation inside the scan. Keys become ids, packed into as few words as fit."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import Ordinals
from stylobate.scan.context import Declined, ScanStats
from stylobate.scan.execution import worker_count
from stylobate.scan.group_tables import (
    DenseTable,
    GroupTable,
    HashTable,
    KeySample,
    RunTable,
    fits_dense,
    is_small,
)
from stylobate.scan.measures import Finish, Measures
from stylobate.scan.opcodes import Op
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.program import Ids, Program, Register, signed
from stylobate.scan.request import TRUE, Aggregate, Column, Expression
from stylobate.scan.vectors import Relation, Vector

_SHARED_OUT_GROUPS_MIN = 1 << 19  # From here, merging workers' tables costs more than rereading.
_BITMAP_BITS_PER_ROW_MAX = 32
_BITMAP_BITS_FREE = 1 << 22


def aggregate(
    scan: PreparedScan, keys: Sequence[Expression], aggregates: Sequence[Aggregate]
) -> Relation:
    """One row for each group: the keys, then the aggregates."""
    if not scan.parts:
        return _of_no_rows(keys, aggregates)
    if not _bitmaps_fit(scan, keys, aggregates):
        return _count_distinct_in_two_steps(scan, keys, aggregates)
    words = _pack([scan.compiler.ids(key) for key in keys])
    table = _choose_table(scan, keys, aggregates)
    measures = Measures(scan, table.slots, table.first_word)
    key_words = max(1, len(words))
    finishes = [
        _count_distinct(scan, table, each) if each.function == "count_distinct" else None
        for each in aggregates
    ]
    plain = [
        None if done else measures.add(each)
        for each, done in zip(aggregates, finishes, strict=True)
    ]
    rows = table.run(measures.merges)
    scan.context.stats.rows_grouped += int(rows[:, key_words].sum())
    vectors = [vector for word, ids in enumerate(words) for vector in _unpack(rows[:, word], ids)]
    for from_bitmap, from_words in zip(finishes, plain, strict=True):
        if from_bitmap is not None:
            vectors.append(from_bitmap(rows))
        elif from_words is not None:
            vectors.append(from_words(rows[:, key_words:]))
    return Relation(len(rows), vectors)


def _of_no_rows(keys: Sequence[Expression], aggregates: Sequence[Aggregate]) -> Relation:
    count = 0 if keys else 1
    arrays = [pa.nulls(0, key.type) for key in keys] + [
        pa.repeat(pa.scalar(0), count) if "count" in each.function else pa.nulls(count, each.type)
        for each in aggregates
    ]
    return Relation(count, [Vector.deferred(array) for array in arrays])


def _span(ids: Ids) -> int:
    return max(1, ids.size + ids.nullable)


def _pack(keys: Sequence[Ids]) -> list[list[Ids]]:
    words: list[list[Ids]] = []
    for ids in keys:
        if words and math.prod(map(_span, words[-1])) * _span(ids) < 1 << 63:
            words[-1].append(ids)
        else:
            words.append([ids])
    return words


def _word_register(program: Program, word: Sequence[Ids]) -> Register:
    register = word[0].register
    for ids in word[1:]:
        register = program.emit(Op.SCALE_ADD, register, _span(ids), ids.register)
    return register


def _unpack(packed: Ordinals, word: Sequence[Ids]) -> list[Vector]:
    vectors = []
    for position in reversed(range(len(word))):
        ids, numbers = word[position], packed
        if position:
            packed = packed // _span(ids)
            numbers = numbers - packed * _span(ids)
        valid = numbers != signed(ids.size) if ids.nullable else None
        values = numbers * signed(ids.step) if ids.step != 1 else numbers
        vectors.append(Vector(ids.form, values + ids.form.low, valid))
    return vectors[::-1]


def _choose_table(
    scan: PreparedScan, keys: Sequence[Expression], aggregates: Sequence[Aggregate]
) -> GroupTable:
    def key_registers() -> list[Register]:
        words = _pack([scan.compiler.ids(key) for key in keys])
        return [_word_register(scan.program, word) for word in words]

    registers = key_registers()
    possible = math.prod(_span(scan.compiler.ids(key)) for key in keys)
    if is_small(possible) or any(each.function == "count_distinct" for each in aggregates):
        return DenseTable(scan, registers[0] if keys else None, possible)
    if is_small(scan.row_count):
        return HashTable(scan, registers, scan.row_count, shared_out=False)
    sample = KeySample(scan, registers)
    if sample.ascends:
        return RunTable(scan, registers[0], sample.group_count)
    if fits_dense(scan, possible, sample.row_count, 1 + len(aggregates)):
        return DenseTable(scan, registers[0], possible)
    expected = min(sample.group_count, possible)
    if expected * (len(registers) + len(aggregates) + 3) * 8 > scan.context.memory_bytes:
        raise Declined(f"about {expected} groups do not fit in memory")
    shared_out = expected >= _SHARED_OUT_GROUPS_MIN and worker_count(scan.row_count) > 1
    if shared_out:
        mixed = registers[0]
        for register in registers[1:]:
            mixed = scan.program.emit(Op.SCALE_ADD, mixed, 31, register)
        scan.program.narrow(scan.program.emit(Op.OWN_SHARE, mixed))
        registers = key_registers()
    return HashTable(scan, registers, expected, shared_out)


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
    groups = math.prod(_span(scan.compiler.ids(key)) for key in keys)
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
        bitmap = table.bitmaps[position].view(np.uint64).reshape(-1, word_count)
        bitmap[:, -1] &= (1 << ids.size % 64) - 1
        counts = np.bitwise_count(bitmap).sum(axis=1, dtype=np.int64)
        return Vector.of_ordinals(pa.int64(), counts[rows[:, 0]])

    return finish


def _count_distinct_in_two_steps(
    scan: PreparedScan, keys: Sequence[Expression], aggregates: Sequence[Aggregate]
) -> Relation:
    """Group by the counted value as well, then group those groups."""
    counted = [each for each in aggregates if each.function == "count_distinct"]
    operand = counted[0].operand
    if operand is None or any(each.operand != operand or each.filter != TRUE for each in counted):
        raise Declined("distinct counts of several wide values")
    others = [each for each in aggregates if each.function != "count_distinct"]
    fine = aggregate(scan, [*keys, operand], others)
    columns = [Column(position, vector.form.type) for position, vector in enumerate(fine.vectors)]
    partials = iter(columns[len(keys) + 1 :])
    rolled_up = [
        Aggregate("count", columns[len(keys)])
        if each.function == "count_distinct"
        else Aggregate("sum" if each.function == "count" else each.function, next(partials))
        for each in aggregates
    ]
    context = replace(scan.context, stats=ScanStats())
    coarse = aggregate(
        PreparedScan(TRUE, [fine.as_source()], context), columns[: len(keys)], rolled_up
    )
    vectors = list(coarse.vectors)
    for position, each in enumerate(aggregates, len(keys)):
        if each.function == "count":
            sums = vectors[position].comparable()
            values = sums.values if sums.valid is None else sums.values * sums.valid
            vectors[position] = Vector.of_ordinals(pa.int64(), values)
    return Relation(coarse.row_count, vectors)
