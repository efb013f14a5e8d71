"""The integer pipeline: constant, run-length and delta steps, ending in packed planes.

Each step is chosen from the entropy of a sample, and its outputs re-enter the pipeline.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from stylobate.errors import CorruptionError
from stylobate.format.encodings.packed import Words, read_packed, write_packed
from stylobate.format.encodings.stream import PageReader, PageWriter
from stylobate.runtime.kernels import helper, kernel

_RUN_LENGTH_MIN = 2.5  # With shorter runs, on average, run-length encoding is not priced.
_DELTA_SAVING_MIN = 0.03
_SAMPLE_WINDOWS, _WINDOW_VALUES = 16, 256
_STEPS_MAX = 3


class Step(IntEnum):
    CONSTANT = 0
    PACKED = 1
    DELTA = 2
    RLE = 3


_HINTED = {"RLE": Step.RLE, "DELTA": Step.DELTA, "BITPACK": Step.PACKED, "ZSTD": Step.PACKED}


class Survey(NamedTuple):
    low: int
    high: int
    run_count: int
    packed_bits: float  # Estimated for all the values together, as is the next.
    delta_bits: float

    @property
    def bits(self) -> float:
        return min(self.packed_bits, self.delta_bits)


def survey(values: Words) -> Survey:
    return Survey(*_survey(values))


def estimate_bits(values: Words) -> float:
    """About how many bits `write_integers` would take."""
    return _choose(values, survey(values))[1]


def write_integers(page: PageWriter, values: Words, hint: str = "AUTO", depth: int = 0) -> None:
    """Append the values, whose count the reader must know."""
    found = survey(values)
    if found.low >= found.high:
        step = Step.CONSTANT
    elif hint in _HINTED:
        step = _HINTED[hint]
    else:
        step = _choose(values, found)[0] if depth < _STEPS_MAX - 1 else Step.PACKED
    page.pack("B", step)
    if step is Step.CONSTANT:
        page.used.add("constant")
        page.pack("Q", found.high)
    elif step is Step.RLE:
        page.used.add("rle")
        page.pack("I", found.run_count)
        for part in _split_runs(values, found.run_count):
            write_integers(page, part, depth=depth + 1)
    elif step is Step.DELTA:
        page.used.add("delta")
        page.pack("Q", int(values[0]))
        deltas = np.empty(len(values) - 1, np.uint64)
        _take_deltas(values, deltas)
        write_integers(page, deltas, depth=depth + 1)
    else:
        write_packed(page, values, found.low, found.high, entropy=hint != "BITPACK")


def read_integers(page: PageReader, count: int, depth: int = 0) -> Words:
    if depth >= _STEPS_MAX:
        raise CorruptionError("a page's encodings nest too deeply")
    (step,) = page.unpack("B")
    if step == Step.CONSTANT:
        return np.full(count, page.unpack("Q")[0], np.uint64)
    if step == Step.PACKED:
        return read_packed(page, count)
    values = np.empty(count, np.uint64)
    if step == Step.DELTA and count:
        (values[0],) = page.unpack("Q")
        _sum_deltas(read_integers(page, count - 1, depth + 1), values)
    elif step == Step.RLE:
        (run_count,) = page.unpack("I")
        if not 0 < run_count <= count:
            raise CorruptionError(f"{run_count} runs cannot make {count} values")
        run_values = read_integers(page, run_count, depth + 1)
        lengths = read_integers(page, run_count, depth + 1)
        if lengths.max() > count or lengths.sum() != count:
            raise CorruptionError(f"runs do not add up to the page's {count} values")
        _expand_runs(run_values, lengths, values)
    else:
        raise CorruptionError(f"a page uses the unknown encoding {step}")
    return values


def _choose(values: Words, found: Survey) -> tuple[Step, float]:
    best = Step.PACKED, found.packed_bits
    if found.delta_bits < found.packed_bits * (1 - _DELTA_SAVING_MIN):
        best = Step.DELTA, found.delta_bits
    if found.run_count * _RUN_LENGTH_MIN <= len(values):
        run_bits = sum(survey(part).bits for part in _split_runs(values, found.run_count))
        if run_bits < best[1]:
            return Step.RLE, run_bits
    return best


def _split_runs(values: Words, run_count: int) -> tuple[Words, Words]:
    run_values, ends = np.empty((2, run_count), np.uint64)
    if run_count:
        _find_runs(values, run_values, ends)
        ends[1:] -= ends[:-1].copy()
    return run_values, ends


@helper
def _zigzag(current: int, previous: int) -> int:
    delta = int64(current - previous)
    return uint64((delta << 1) ^ (delta >> 63))  # type: ignore[no-any-return]


@kernel("Tuple((uint64, uint64, int64, float64, float64))(ro(uint64))", eager=True)
def _survey(values: Words) -> tuple[int, int, int, float, float]:
    count = len(values)
    if count == 0:
        return uint64(0), uint64(0), 0, 0.0, 0.0
    low = high = values[0]
    run_count = 1
    for row in range(uint64(1), uint64(count)):
        low, high = min(low, values[row]), max(high, values[row])
        run_count += values[row] != values[row - uint64(1)]
    plane_count = 1
    while plane_count < 8 and (high - low) >> uint64(8 * plane_count - 1):
        plane_count += 1
    tallies = np.zeros(2 * 8 * 256, np.int32)  # By (packed or delta, plane, byte).
    sampled = 0
    for start in range(1, count, max(_WINDOW_VALUES, count // _SAMPLE_WINDOWS)):
        for row in range(start, min(count, start + _WINDOW_VALUES)):
            packed, delta = values[row] - low, _zigzag(values[row], values[row - 1])
            sampled += 1
            for plane in range(plane_count):
                shift = uint64(8 * plane)
                tallies[plane * 256 + int64((packed >> shift) & uint64(255))] += 1
                tallies[(8 + plane) * 256 + int64((delta >> shift) & uint64(255))] += 1
    packed_bits = delta_bits = 0.0
    for cell in range(plane_count * 256):
        if tallies[cell]:
            packed_bits += tallies[cell] * np.log2(sampled / tallies[cell])
        if tallies[8 * 256 + cell]:
            delta_bits += tallies[8 * 256 + cell] * np.log2(sampled / tallies[8 * 256 + cell])
    scale = count / max(sampled, 1)
    return low, high, run_count, packed_bits * scale, delta_bits * scale


@kernel("void(ro(uint64), uint64[::1])", eager=True)
def _take_deltas(values: Words, deltas: Words) -> None:
    for row in range(uint64(len(deltas))):
        deltas[row] = _zigzag(values[row + uint64(1)], values[row])


@kernel("void(ro(uint64), uint64[::1])", eager=True)
def _sum_deltas(deltas: Words, values: Words) -> None:
    value = values[0]
    for row in range(uint64(len(deltas))):
        value += (deltas[row] >> uint64(1)) ^ (uint64(0) - (deltas[row] & uint64(1)))
        values[row + uint64(1)] = value


@kernel("void(ro(uint64), uint64[::1], uint64[::1])", eager=True)
def _find_runs(values: Words, run_values: Words, ends: Words) -> None:
    run, previous = uint64(0), values[0]
    for row in range(uint64(len(values))):
        run += uint64(values[row] != previous)
        previous = run_values[run] = values[row]
        ends[run] = row + uint64(1)


@kernel("void(ro(uint64), ro(uint64), uint64[::1])", eager=True)
def _expand_runs(run_values: Words, lengths: Words, values: Words) -> None:
    start = uint64(0)
    for run in range(len(lengths)):
        for row in range(start, start + lengths[run]):
            values[row] = run_values[run]
        start += lengths[run]
