"""The vector machine: one numba function that interprets a program over 1,024-row vectors.

Everything is reached through raw addresses, with no bounds checks. Whoever builds a program
keeps its buffers alive and proves its indexes in range. The file is long because numba's cache
does not see edits to a callee in another file.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, int64, types, uint8, uint16, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from stylobate.format.intrinsics import prefetch
from stylobate.format.leaves import VECTOR_ROWS
from stylobate.format.ordinals import INT64_MAX, NEGATIVE_NANS
from stylobate.runtime.kernels import helper, kernel, reordering_helper
from stylobate.scan.opcodes import REGISTER_BYTES, FloatMath, Fold, Merge, Op, State

Pointer = Any
Int64s = NDArray[np.int64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_CACHED_WORDS_MAX = 1 << 18
_INFINITY_BITS = 0x7FF0 << 48
_NAN_BITS = 0x7FF8 << 48
_BELOW_HALF = float(np.nextafter(0.5, 0))  # A whole half would round that very number up.
_LOW_HALF = np.uint64(0xFFFFFFFF)
# For each byte, the positions of its set bits as eight 16-bit numbers.
_BIT_POSITIONS = np.array(
    [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)], np.uint16
).view(np.uint64)


@intrinsic  # type: ignore[untyped-decorator]
def _at(_: Any, address: Any, element: Any) -> Any:
    pointer = types.CPointer(element.instance_type)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(types.int64, element), generate


@intrinsic  # type: ignore[untyped-decorator]
def _count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _c, builder, _s, words: builder.ctpop(words[0])


@intrinsic  # type: ignore[untyped-decorator]
def _mask_bits(_: Any, address: Any) -> Any:
    """64 mask bytes as the bits of a word."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(8), 64)
        loaded = builder.load(builder.inttoptr(arguments[0], lanes.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", loaded, lanes(None)), ir.IntType(64))

    return types.uint64(types.int64), generate


# Reading columns. `rows` is the address of the selected rows, or 0 when all are selected.


@helper
def _read_ahead(address: int, width: int, count: int) -> None:
    """Ask for the next vector's codes now, if most of this one's cache lines are needed.

    The processor's own prefetcher stops while the other instructions run.
    """
    size_bytes = VECTOR_ROWS * width
    if count * 64 >= size_bytes:
        for line in range(address + size_bytes, address + 2 * size_bytes, 64):
            prefetch(line)


@helper
def _read_selected(program: int, end: int, start: int, rows: int, count: int) -> None:
    """Ask for all that the next loads will read of a few rows, so that their misses overlap."""
    selected = _at(rows, uint16)
    for address in range(program, end, 64):
        code = _at(address, int64)
        if code[0] == Op.NARROW:
            return
        if code[0] == Op.LOAD and count < 16 * code[3]:
            for i in range(count):
                prefetch(code[2] + (start + int64(selected[i])) * code[3])


@helper
def _test_codes(
    codes: Pointer, low: Any, span: Any, narrow: Any, rows: int, count: int, mask: Pointer
) -> None:
    """Codes keep their own width, so that one instruction tests as many as it can."""
    low, span = narrow(low), narrow(span)
    if rows:
        selected = _at(rows, uint16)
        for i in range(count):
            mask[i] = narrow(codes[selected[i]] - low) <= span
    else:
        for i in range(count):
            mask[i] = narrow(codes[i] - low) <= span


@helper
def _merge_masks(how: int, mask: Pointer, other: Pointer, count: int) -> None:
    if how == Merge.SET:
        for i in range(count):
            mask[i] = other[i]
    elif how == Merge.OR:
        for i in range(count):
            mask[i] |= other[i]
    else:
        flip = uint8(how == Merge.AND_NOT)
        for i in range(count):
            mask[i] &= other[i] ^ flip


@helper
def _test(code: Pointer, scratch: int, start: int, rows: int, count: int) -> None:
    width, low, span, how = code[3], uint64(code[4]), uint64(code[5]), code[7]
    mask = _at(scratch + code[1], uint8)
    known = int64(low) if code[2] == 0 else -1
    if code[6]:
        zone = _at(code[6] + start // VECTOR_ROWS * 16, uint64)
        if zone[1] < low or zone[0] > low + span:
            known = 0
        elif zone[0] >= low and zone[1] <= low + span:
            known = 1
    if known >= 0:
        if how == Merge.SET or known == (how != Merge.AND):
            for i in range(count):
                mask[i] = known if how != Merge.AND_NOT else 0
        return
    found = mask if how == Merge.SET else _at(scratch + REGISTER_BYTES, uint8)
    address = code[2] + start * width
    _read_ahead(address, width, count)
    if width == 1:
        _test_codes(_at(address, uint8), low, span, uint8, rows, count, found)
    elif width == 2:
        _test_codes(_at(address, uint16), low, span, uint16, rows, count, found)
    elif width == 4:
        _test_codes(_at(address, uint32), low, span, uint32, rows, count, found)
    else:
        _test_codes(_at(address, uint64), low, span, uint64, rows, count, found)
    if how != Merge.SET:
        _merge_masks(how, mask, found, count)


@helper
def _widen(codes: Pointer, factor: int, offset: int, rows: int, count: int, out: Pointer) -> None:
    if rows:
        selected = _at(rows, uint16)
        for i in range(count):
            out[i] = int64(codes[selected[i]]) * factor + offset
    else:
        for i in range(count):
            out[i] = int64(codes[i]) * factor + offset


@helper
def _load(code: Pointer, out: Pointer, start: int, rows: int, count: int) -> None:
    width, factor, offset = code[3], code[4], code[5]
    address = code[2] + start * width
    _read_ahead(address, width, count)
    if width == 1:
        _widen(_at(address, uint8), factor, offset, rows, count, out)
    elif width == 2:
        _widen(_at(address, uint16), factor, offset, rows, count, out)
    elif width == 4:
        _widen(_at(address, uint32), factor, offset, rows, count, out)
    else:
        _widen(_at(address, uint64), factor, offset, rows, count, out)
    if code[6]:
        table = _at(code[6], int64)
        for i in range(count):
            out[i] = table[out[i]]


@helper
def _count_mask(address: int, count: int) -> int:
    """Also clears the mask up to a whole number of words."""
    mask = _at(address, uint8)
    for i in range(count, (count + 63) & -64):
        mask[i] = 0
    passed = 0
    for first in range(0, count, 64):
        passed += _count_ones(_mask_bits(address + first))
    return passed


@helper
def _select(mask_address: int, out_address: int, rows: int, count: int, passed: int) -> None:
    selected, kept = _at(out_address, uint16), 0
    if passed * 16 < count:
        for first in range(0, count, 64):
            bits = _mask_bits(mask_address + first)
            while bits:
                row = first + int64(trailing_zeros(bits))
                selected[kept] = selected[row] if rows else uint16(row)
                kept += 1
                bits &= bits - uint64(1)
    elif rows:
        mask = _at(mask_address, uint8)
        for i in range(count):
            selected[kept] = selected[i]
            kept += mask[i]
    else:
        for first in range(0, count, 64):
            bits = _mask_bits(mask_address + first)
            for lane in range(8):
                byte = (bits >> uint64(8 * lane)) & uint64(255)
                offsets = uint64(first + 8 * lane) * uint64(0x0001000100010001)
                out = _at(out_address + 2 * kept, uint64)
                out[0] = _BIT_POSITIONS[byte, 0] + offsets
                out[1] = _BIT_POSITIONS[byte, 1] + offsets
                kept += _count_ones(byte)


@helper
def _may_match(code: Pointer, start: int) -> bool:
    if code[2] == 0:
        return True
    zone = _at(code[2] + start // VECTOR_ROWS * 16, uint64)
    if code[0] == Op.SKIP_ZONE:
        return bool(zone[1] >= uint64(code[3]) and zone[0] <= uint64(code[3] + code[4]))
    low = max(int64(zone[0]) * code[3] + code[4], 0)
    high = min(int64(zone[1]) * code[3] + code[4], code[6] - 1)
    ranks = _at(code[5], uint32)
    return bool(low <= high and ranks[(high >> 6) + 1] != ranks[low >> 6])


# Registers to registers.


@helper
def _integer_math(code: Pointer, scratch: int, count: int) -> None:
    op, out, a = code[0], _at(scratch + code[1], int64), _at(scratch + code[2], int64)
    first, second = code[3], code[4]
    if op == Op.CONSTANT:
        value = code[2]
        for i in range(count):
            out[i] = value
    elif op == Op.AFFINE:
        for i in range(count):
            out[i] = a[i] * first + second
    elif op == Op.SCALE_ADD:
        b = _at(scratch + second, int64)
        for i in range(count):
            out[i] = a[i] * first + b[i]
    elif op == Op.MULTIPLY:
        b = _at(scratch + first, int64)
        for i in range(count):
            out[i] = a[i] * b[i]
    elif op == Op.DIVIDE and not second:
        for i in range(count):
            quotient = int64(uint64(abs(a[i])) // uint64(first))
            out[i] = -quotient if a[i] < 0 else quotient
    elif op == Op.DIVIDE:
        reciprocal = 1.0 / first  # Integer division has no vector form; this is off by one at most.
        for i in range(count):
            quotient = int64(a[i] * reciprocal)
            rest = a[i] - quotient * first
            out[i] = quotient + (rest >= first) - (rest < 0)
    else:
        for i in range(count):
            out[i] = (a[i] >> first) & second


@helper
def _float_function(which: int, a: Pointer, count: int, out: Pointer, integers: Pointer) -> None:
    if which <= FloatMath.CEIL:
        sign = 1.0 if which == FloatMath.FLOOR else -1.0
        for i in range(count):
            out[i] = np.floor(a[i] * sign) * sign
    elif which <= FloatMath.ROUND:
        half = _BELOW_HALF if which == FloatMath.ROUND else 0.0
        for i in range(count):
            out[i] = np.trunc(a[i] + np.copysign(half, a[i]))
    elif which == FloatMath.TO_INTEGER:
        for i in range(count):
            integers[i] = int64(np.rint(a[i]))
    else:
        for i in range(count):
            out[i] = abs(a[i]) if which == FloatMath.ABSOLUTE else np.sqrt(a[i])


@helper
def _float_math(code: Pointer, scratch: int, count: int) -> None:
    op, operand = code[0], code[3]
    out, a = _at(scratch + code[1], float64), _at(scratch + code[2], float64)
    out_bits, a_bits = _at(scratch + code[1], int64), _at(scratch + code[2], int64)
    if op == Op.FLOAT_MATH and code[4] > FloatMath.DIVIDE:
        _float_function(code[4], a, count, out, out_bits)
    elif op == Op.FLOAT_MATH:
        b, which = _at(scratch + operand, float64), code[4]
        if which == FloatMath.DIVIDE:
            for i in range(count):
                out[i] = a[i] / b[i]
        else:
            for i in range(count):
                out[i] = a[i] + b[i] if which == 0 else a[i] - b[i] if which == 1 else a[i] * b[i]
    elif op == Op.TO_FLOAT:
        for i in range(count):
            out[i] = float64(a_bits[i]) / float64(operand)
    elif op == Op.ORDINAL_TO_FLOAT:
        for i in range(count):
            # This wraps for a negative NaN, and LLVM may assume that a signed sum does not.
            ordered = int64(uint64(a_bits[i]) + uint64(NEGATIVE_NANS))
            out_bits[i] = ordered ^ ((ordered >> 63) & INT64_MAX)
    else:
        for i in range(count):
            bits = a_bits[i]
            magnitude = bits & INT64_MAX
            if operand:
                bits = 0 if magnitude == 0 else _NAN_BITS if magnitude > _INFINITY_BITS else bits
            out_bits[i] = uint64(bits ^ ((bits >> 63) & INT64_MAX)) - uint64(NEGATIVE_NANS)


@helper
def _mask_math(code: Pointer, scratch: int, count: int) -> None:
    op, first, second = code[0], code[3], code[4]
    mask, a = _at(scratch + code[1], uint8), _at(scratch + code[2], int64)
    out, a_mask = _at(scratch + code[1], int64), _at(scratch + code[2], uint8)
    if op == Op.IN_RANGE:
        for i in range(count):
            mask[i] = uint64(a[i] - first) <= uint64(second)
    elif op == Op.COMPARE:
        b, inverted = _at(scratch + first, int64), code[5] != 0
        for i in range(count):
            mask[i] = (a[i] == b[i] if second else a[i] < b[i]) != inverted
    elif op == Op.MERGE_MASKS:
        _merge_masks(Merge.SET.value, mask, a_mask, count)
        _merge_masks(second, mask, _at(scratch + first, uint8), count)
    elif op == Op.CHOOSE:
        then, otherwise = _at(scratch + first, int64), _at(scratch + second, int64)
        for i in range(count):
            out[i] = otherwise[i] + ((then[i] - otherwise[i]) & -int64(a_mask[i]))
    else:
        for i in range(count):
            out[i] = a_mask[i]


@helper
def _mix(state: Any, word: int) -> Any:
    mixed = (state ^ uint64(word)) * _GOLDEN
    return (mixed ^ (mixed >> uint64(32))) * _GOLDEN


@helper
def _look_up(code: Pointer, scratch: int, count: int) -> None:
    op, a = code[0], _at(scratch + code[2], int64)
    out, mask = _at(scratch + code[1], int64), _at(scratch + code[1], uint8)
    words, size, miss = _at(code[3], uint64), uint64(code[4]), code[6]
    if op == Op.GATHER:
        for i in range(count):
            out[i] = words[a[i]]
    elif op == Op.GATHER_MASK:
        table = _at(code[3], uint8)
        for i in range(count):
            mask[i] = table[a[i]]
    elif op == Op.HAS_KEY:
        for i in range(count):
            key = min(uint64(a[i]), size)  # The bit after the last is clear.
            mask[i] = (words[key >> uint64(6)] >> (key & uint64(63))) & uint64(1)
    elif op == Op.KEY_RANK:
        ranks = _at(code[5], uint32)
        for i in range(count):
            key = min(uint64(a[i]), size)
            upto = words[key >> uint64(6)] << (~key & uint64(63))
            rank = int64(ranks[key >> uint64(6)]) + _count_ones(upto) - 1
            out[i] = rank if int64(upto) < 0 else miss
    else:
        keys, last = _at(code[5], int64), (uint64(1) << size) - uint64(1)
        for i in range(count):
            hashed = _mix(uint64(0), a[i])
            place, out[i] = hashed >> (uint64(64) - size), miss
            while words[place]:
                row = int64(words[place] & _LOW_HALF) - 1
                if words[place] ^ hashed <= _LOW_HALF and keys[row] == a[i]:
                    out[i] = row
                    break
                place = (place + uint64(1)) & last


# The worker's table. A slot is the index of a row's first word. An entry of the hash index is a
# hash's upper half, then a row number from 1.


@helper
def _hash_slots(
    keys: int, key_count: int, count: int, state: Pointer, hashes: Pointer, slots: Pointer
) -> None:
    """Find or add the row of each key, whose words lie in consecutive registers."""
    table, row_words = _at(state[State.TABLE], int64), state[State.ROW_WORDS]
    index, row_count = _at(state[State.INDEX], uint64), state[State.ROW_COUNT]
    shift = uint64(64 - state[State.INDEX_BITS])
    last = uint64((1 << state[State.INDEX_BITS]) - 1)
    for word in range(key_count):
        key = _at(keys + word * REGISTER_BYTES, int64)
        for i in range(count):
            hashes[i] = _mix(hashes[i] if word else uint64(0), key[i])
    for i in range(count):
        prefetch(state[State.INDEX] + 8 * int64(hashes[min(i + 32, count - 1)] >> shift))
        soon = int64(index[hashes[min(i + 16, count - 1)] >> shift] & _LOW_HALF) - 1
        prefetch(state[State.TABLE] + 8 * soon * row_words)
        place = hashes[i] >> shift
        while True:
            entry = index[place]
            if entry == 0:
                slots[i] = row_count * row_words
                row_count += 1
                index[place] = (hashes[i] & ~_LOW_HALF) | uint64(row_count)
                for word in range(key_count):
                    table[slots[i] + word] = _at(keys + word * REGISTER_BYTES, int64)[i]
                break
            if entry ^ hashes[i] <= _LOW_HALF:
                slots[i], word = (int64(entry & _LOW_HALF) - 1) * row_words, 0
                while (
                    word < key_count
                    and table[slots[i] + word] == _at(keys + word * REGISTER_BYTES, int64)[i]
                ):
                    word += 1
                if word == key_count:
                    break
            place = (place + uint64(1)) & last
    state[State.ROW_COUNT] = row_count


@helper
def _find_slots(code: Pointer, scratch: int, count: int, state: Pointer, pending: int) -> None:
    op, slots, a = code[0], _at(scratch + code[1], int64), _at(scratch + code[2], int64)
    row_words, row_count = state[State.ROW_WORDS], state[State.ROW_COUNT]
    if op == Op.DENSE_SLOTS:
        # Neighbouring rows use different replicas, so that their additions do not wait in line.
        replicas, discarded, passes = code[3], code[4], _at(pending, uint8)
        for i in range(count):
            group = a[i]
            if pending and not passes[i]:
                group = discarded
            slots[i] = (group * replicas + (i & (replicas - 1))) * row_words
        if discarded * row_words > _CACHED_WORDS_MAX:
            for i in range(count):
                prefetch(state[State.TABLE] + 8 * slots[i])
    elif op == Op.RUN_SLOTS:
        table, row, key_count = _at(state[State.TABLE], int64), row_count - 1, code[3]
        for word in range(key_count):  # Slots first say where the key changes.
            key = _at(scratch + code[2] + word * REGISTER_BYTES, int64)
            is_new = row < 0 or key[0] != table[row * row_words + word]
            slots[0] = is_new or (word > 0 and slots[0] != 0)
            for i in range(1, count):
                slots[i] = (slots[i] if word else 0) | (key[i] != key[i - 1])
        for i in range(count):
            row += slots[i]
            slots[i] = row * row_words
        for word in range(key_count):
            key = _at(scratch + code[2] + word * REGISTER_BYTES, int64)
            for i in range(count):
                table[slots[i] + word] = key[i]
        state[State.ROW_COUNT] = row + 1
    else:
        hashes = _at(scratch + REGISTER_BYTES, uint64)
        _hash_slots(scratch + code[2], code[3], count, state, hashes, slots)


@helper
def _accumulate(fold: int, target: int, slots: Pointer, source: int, count: int) -> None:
    words, values = _at(target, uint64), _at(source, uint64)
    if fold == Fold.COUNT:
        for i in range(count):
            words[slots[i]] += uint64(1)
    elif fold == Fold.ADD:
        for i in range(count):
            words[slots[i]] += values[i]
    elif fold == Fold.ADD_FLOAT:
        sums, floats = _at(target, float64), _at(source, float64)
        for i in range(count):
            sums[slots[i]] += floats[i]
    else:
        for i in range(count):
            words[slots[i]] = max(words[slots[i]], values[i])


@helper
def _fold_runs(keys: int, key_count: int, count: int, scratch: int) -> int:
    """If runs of equal keys are long, keep each one's key and give their number; else 0."""
    changes, ends = scratch + 2 * REGISTER_BYTES, scratch + 3 * REGISTER_BYTES
    is_last = _at(changes, uint8)
    for word in range(key_count):
        key = _at(keys + word * REGISTER_BYTES, int64)
        for i in range(count - 1):
            is_last[i] = (is_last[i] if word else 0) | (key[i] != key[i + 1])
    is_last[count - 1] = 1
    run_count = _count_mask(changes, count)
    if run_count * 3 > count * 2:
        return 0
    _select(changes, ends, 0, count, run_count)
    for word in range(key_count):
        key = _at(keys + word * REGISTER_BYTES, int64)
        for run in range(run_count):
            key[run] = key[_at(ends, uint16)[run]]
    return run_count


@helper
def _fold_measure(fold: int, source: int, count: int, run_count: int, scratch: int) -> None:
    """Leave each run's count, sum or maximum in the working register."""
    is_last, ends = (
        _at(scratch + 2 * REGISTER_BYTES, uint8),
        _at(scratch + 3 * REGISTER_BYTES, uint16),
    )
    out, values, total = _at(scratch + REGISTER_BYTES, uint64), _at(source, uint64), uint64(0)
    if fold == Fold.COUNT:
        out[0] = ends[0] + 1
        for run in range(1, run_count):
            out[run] = ends[run] - ends[run - 1]
        return
    if fold == Fold.ADD_FLOAT:
        subtotal = 0.0
        for i in range(count):
            subtotal += _at(source, float64)[i]
            _at(scratch + REGISTER_BYTES, float64)[i] = subtotal
            subtotal = 0.0 if is_last[i] else subtotal
    else:
        for i in range(count):
            total = out[i] = total + values[i] if fold == Fold.ADD else max(total, values[i])
            total &= uint64(is_last[i]) - uint64(1)
    for run in range(run_count):
        out[run] = out[ends[run]]


@helper
def _set_bits(words: Pointer, bits: Pointer, count: int, distinct: Pointer) -> None:
    """Repeats go first, since each store to a word would wait for the last."""
    kept, previous = 0, ~bits[0]
    for i in range(count):
        distinct[kept] = bits[i]
        kept += bits[i] != previous
        previous = bits[i]
    for i in range(kept):
        words[distinct[i] >> uint64(6)] |= uint64(1) << (distinct[i] & uint64(63))


@helper
def _all_equal(values: Pointer, count: int) -> bool:
    differences = values[0] ^ values[count - 1]
    if not differences:
        for i in range(count):
            differences |= values[i] ^ values[0]
    return bool(differences == 0)


@helper
def _reduce(fold: int, target: int, source: int, count: int, pending: int) -> None:
    """Rows outside the `pending` mask, if there is one, count as zero."""
    word, values, passes = _at(target, uint64), _at(source, uint64), _at(pending, uint8)
    total = word[0]
    if fold == Fold.COUNT:
        total += uint64(_count_mask(pending, count) if pending else count)
    elif fold == Fold.ADD:
        for i in range(count):
            total += values[i] * uint64(passes[i] if pending else 1)
    elif fold == Fold.MAX_UNSIGNED:
        for i in range(count):
            total = max(total, values[i] * uint64(passes[i] if pending else 1))
    else:
        _at(target, float64)[0] += _sum_floats(_at(source, float64), count, pending)
        return
    word[0] = total


@reordering_helper
def _sum_floats(floats: Pointer, count: int, pending: int) -> float:
    total, passes = 0.0, _at(pending, uint8)
    for i in range(count):
        value = floats[i]
        total += value if not pending or passes[i] else 0.0
    return total


@helper
def _run_vector(
    program: int, length: int, scratch: int, start: int, count: int, state: Pointer
) -> None:
    rows = pending = run_count = 0
    only_slot = -1  # If every row is of one group, its words are reduced and not scattered.
    for position in range(length):
        code = _at(program + position * 64, int64)
        op, target, a = code[0], scratch + code[1], scratch + code[2]
        if op <= Op.SKIP_KEYS:
            if not _may_match(code, start):
                return
        elif op == Op.FILL_MASK:
            mask, value = _at(target, uint8), code[2]
            for i in range(count):
                mask[i] = value
        elif op == Op.TEST:
            _test(code, scratch, start, rows, count)
        elif op == Op.NARROW:
            passed = _count_mask(a, count)
            if passed == 0:
                return
            if passed < count and code[3] and not rows and passed * 3 > count * 2:
                pending = a
            elif passed < count:
                _select(a, scratch, rows, count, passed)
                rows, count = scratch, passed
                _read_selected(
                    program + position * 64 + 64, program + length * 64, start, rows, count
                )
        elif op == Op.LOAD:
            _load(code, _at(target, int64), start, rows, count)
        elif op == Op.ROW_IDS:
            out, selected, first = _at(target, int64), _at(scratch, uint16), code[2] + start
            for i in range(count):
                out[i] = first + (int64(selected[i]) if rows else i)
        elif op <= Op.BITS:
            _integer_math(code, scratch, count)
        elif op <= Op.FLOAT_TO_ORDINAL:
            _float_math(code, scratch, count)
        elif op <= Op.COUNT_MASK:
            _mask_math(code, scratch, count)
        elif op <= Op.FIND_KEY:
            _look_up(code, scratch, count)
        elif op == Op.DENSE_SLOTS and _all_equal(_at(a, int64), run_count or count):
            only_slot = _at(a, int64)[0] * code[3] * state[State.ROW_WORDS]
        elif op <= Op.HASH_SLOTS:
            _find_slots(code, scratch, run_count or count, state, pending)
        elif op == Op.FOLD_RUNS:
            run_count = _fold_runs(a, code[3], count, scratch)
        elif op == Op.ADD_ROWS:
            state[State.ROW_COUNT] += count
        elif op == Op.APPEND:
            place = code[3] * state[State.CAPACITY] + state[State.ROW_COUNT]
            out, values = _at(state[State.TABLE] + 8 * place, int64), _at(a, int64)
            for i in range(count):
                out[i] = values[i]
        elif op == Op.SET_BIT:
            words, bits = _at(state[State.BITMAPS + code[3]], uint64), _at(a, uint64)
            _set_bits(words, bits, count, _at(scratch + REGISTER_BYTES, uint64))
        elif code[2] < 0 or only_slot >= 0:
            word = state[State.TABLE] + 8 * (max(only_slot, 0) + code[4])
            _reduce(code[5], word, scratch + code[3], count, pending)
        elif run_count:
            _fold_measure(code[5], scratch + code[3], count, run_count, scratch)
            word, fold = state[State.TABLE] + 8 * code[4], max(code[5], Fold.ADD.value)
            _accumulate(fold, word, _at(a, int64), scratch + REGISTER_BYTES, run_count)
        else:
            word = state[State.TABLE] + 8 * code[4]
            _accumulate(code[5], word, _at(a, int64), scratch + code[3], count)


@kernel("boolean(int64[:, :, ::1], int64[:, ::1], int64[::1], uint8[::1], uint8[::1])", eager=True)
def run(
    programs: Int64s,
    items: Int64s,
    worker_state: Int64s,
    registers: NDArray[np.uint8],
    cancelled: NDArray[np.uint8],
) -> bool:
    """Run over `items` of (program, start row, stop row), going on from where the state says.

    False means that the scan was cancelled or that the table must grow first.
    """
    state = _at(int64(worker_state.ctypes.data), int64)
    scratch = (int64(registers.ctypes.data) + 63) & -64
    length = programs.shape[1]
    while state[State.NEXT_ITEM] < len(items):
        item = state[State.NEXT_ITEM]
        program = int64(programs.ctypes.data) + items[item, 0] * length * 64
        first, stop = items[item, 1], items[item, 2]
        for start in range(first + state[State.ROWS_DONE], stop, VECTOR_ROWS):
            if cancelled[0] or state[State.ROW_COUNT] + VECTOR_ROWS > state[State.CAPACITY]:
                state[State.ROWS_DONE] = start - first
                return False
            _run_vector(program, length, scratch, start, min(VECTOR_ROWS, stop - start), state)
        state[State.NEXT_ITEM], state[State.ROWS_DONE] = item + 1, 0
    return True


@kernel("void(int64[::1], int64[::1], int64, int64[::1], int64[::1], uint8[::1])", eager=True)
def absorb(
    addresses: Int64s,
    row_counts: Int64s,
    key_count: int,
    folds: Int64s,
    worker_state: Int64s,
    registers: NDArray[np.uint8],
) -> None:
    """Fold pieces of rows of keys and partial results into a hash table with room for them all."""
    state = _at(int64(worker_state.ctypes.data), int64)
    scratch, row_words = int64(registers.ctypes.data), state[State.ROW_WORDS]
    slots, hashes = _at(scratch, int64), _at(scratch + REGISTER_BYTES, uint64)
    columns = scratch + 2 * REGISTER_BYTES
    for piece in range(len(addresses)):
        for start in range(0, row_counts[piece], VECTOR_ROWS):
            count = min(VECTOR_ROWS, row_counts[piece] - start)
            rows = _at(addresses[piece] + 8 * start * row_words, int64)
            for word in range(row_words):
                column = _at(columns + word * REGISTER_BYTES, int64)
                for i in range(count):
                    column[i] = rows[i * row_words + word]
            _hash_slots(columns, key_count, count, state, hashes, slots)
            for word in range(key_count, row_words):
                target, source = state[State.TABLE] + 8 * word, columns + word * REGISTER_BYTES
                _accumulate(folds[word - key_count], target, slots, source, count)


@kernel("void(int64[:, ::1], int64, uint8[::1], int64[:, ::1], int64[::1])", eager=True)
def partition(
    rows: Int64s, key_count: int, shares: NDArray[np.uint8], out: Int64s, edges: Int64s
) -> None:
    """Move rows to `out` in 256 shares by their keys' hashes, and zero them.

    `edges` comes as 258 zeros, and the first 257 then bound the shares.
    """
    source, target = _at(int64(rows.ctypes.data), int64), _at(int64(out.ctypes.data), int64)
    places, row_words = _at(int64(edges.ctypes.data), int64), rows.shape[1]
    share_of = _at(int64(shares.ctypes.data), uint8)
    for row in range(len(rows)):
        hashed = uint64(0)
        for word in range(key_count):
            hashed = _mix(hashed, source[row * row_words + word])
        prefetch(int64(out.ctypes.data) + 8 * row * row_words)
        share_of[row] = hashed >> uint64(24)  # The index goes by the upper half.
        places[share_of[row] + 2] += 1
    for share in range(2, len(edges)):
        places[share] += places[share - 1]
    for row in range(len(rows)):
        place = places[share_of[row] + 1]
        places[share_of[row] + 1] = place + 1
        word = 0
        while word < row_words:  # Not a range, which would become a call to memcpy.
            target[place * row_words + word] = source[row * row_words + word]
            source[row * row_words + word] = 0
            word += 1


@kernel("void(uint64[::1], uint64[::1], int64)", eager=True)
def reindex(old: NDArray[np.uint64], new: NDArray[np.uint64], bits: int) -> None:
    """Move a hash index's entries into an empty one of 2**bits."""
    for entry in old:
        if entry:
            place = entry >> uint64(64 - bits)
            while new[place]:
                place = (place + uint64(1)) & uint64(len(new) - 1)
            new[place] = entry


@kernel("int64(int64[::1], int64, int64, int64, int64[::1], int64[:, ::1])", eager=True)
def collect_dense(
    tables: Int64s, replicas: int, first: int, stop: int, folds: Int64s, rows: Int64s
) -> int:
    """Fold the workers' dense tables into zeroed rows of (group, words) for the groups in use.

    The first word counts a group's rows. Gives the number of rows written.
    """
    row_words, written = len(folds), 0
    for group in range(first, stop):
        row_count = uint64(0)
        for table in range(len(tables)):
            for replica in range(group * replicas, (group + 1) * replicas):
                row_count |= _at(tables[table] + 8 * replica * row_words, uint64)[0]
        if not row_count:
            continue
        out = int64(rows.ctypes.data) + 8 * (written * (row_words + 1) + 1)
        words, sums = _at(out, uint64), _at(out, float64)
        for table in range(len(tables)):
            for replica in range(group * replicas, (group + 1) * replicas):
                address = tables[table] + 8 * replica * row_words
                for word in range(row_words):
                    if folds[word] == Fold.ADD:
                        words[word] += _at(address, uint64)[word]
                    elif folds[word] == Fold.ADD_FLOAT:
                        sums[word] += _at(address, float64)[word]
                    else:
                        words[word] = max(words[word], _at(address, uint64)[word])
        words[-1] = group
        written += 1
    return written


@kernel("UniTuple(int64, 2)(ro(int64))", eager=True)
def bounds(values: Int64s) -> tuple[int, int]:
    """The least and greatest value, or zeros."""
    low = high = values[0] if len(values) else 0
    for row in range(uint64(len(values))):
        low, high = min(low, values[row]), max(high, values[row])
    return low, high


@kernel("int64(ro(int64), int64, uint64[::1], uint32[::1])", eager=True)
def mark_keys(keys: Int64s, low: int, bitmap: NDArray[np.uint64], ranks: NDArray[np.uint32]) -> int:
    """Set each key's bit, count the bits before each word, and give the total."""
    for key in keys:
        bitmap[uint64(key - low) >> uint64(6)] |= uint64(1) << uint64((key - low) & 63)
    total = 0
    for word in range(len(bitmap)):
        ranks[word] = total
        total += _count_ones(bitmap[word])
    ranks[len(bitmap)] = total
    return total
