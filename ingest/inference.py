"""Finds the type, and the spelling, in which every value of a text column keeps its meaning.

A column holds one reading for each spelling that is still possible. Seeing more text only
widens a reading or drops it, so a survey of any number of files ends.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.errors import InputError
from stylobate.format.types import TIMESTAMPTZ, VARCHAR
from stylobate.ingest.casting import DECIMAL_DIGITS
from stylobate.ingest.spelling import PLAIN, Spelling
from stylobate.ingest.text_numbers import is_number, scale_needed
from stylobate.ingest.text_values import Reading, TextRules, present, read_text

_WITNESS_COUNT = 32
_ANY_DECIMAL = pa.decimal128(DECIMAL_DIGITS, 0)
_NUMBERS = (pa.int64(), pa.float64(), _ANY_DECIMAL)
_DATES = (pa.date32(), pa.timestamp("us"), pa.timestamp("ns"), TIMESTAMPTZ)
_TYPES = (*_NUMBERS, *_DATES, pa.bool_(), pa.time64("us"))
_MAYBE_TYPED = re.compile(  # A short cut.
    r"(?ai)([^a-z]*|[a-z]{3,}[,. ].*)\d.*|true|false|[+-]?(nan|inf|infinity)"
)
# What every value of a type looks like, at the least. Reading is slow to fail; this is not.
_SHAPES = {
    **dict.fromkeys(_NUMBERS, re.compile(r"(?i)(?!.*\d[-/]\d)[^:a-df-z]+|.?(nan|inf|infinity)")),
    **dict.fromkeys(_DATES, re.compile(r"(?s).*(\d{4}\D.*\d|\d\D.*\d{4}).*")),
    pa.date32(): re.compile(r"[^:]*(\d{4}[^\d:][^:]*\d|\d[^\d:][^:]*\d{4})[^:]*"),
    pa.bool_(): re.compile(r"\D+"),
    pa.time64("us"): re.compile(r"[\d:.]+"),
}
_SHAPED_CHARACTERS_MAX = 200  # Matching takes a step for each pair of characters.
_ROUNDING = TextRules(rounds_floats=True)


class TextColumn:
    """What is known of one column's text so far. A `declared` type leaves just the spelling."""

    def __init__(self, name: str, declared: pa.DataType | None, rules: TextRules) -> None:
        self.name = name
        self.declared = declared
        self.readings: list[Reading] = []  # Empty until a value is seen; the likeliest first.
        self._rules = rules
        self._witnesses = pa.array([], VARCHAR)  # Earlier values that a wider type must fit.
        self._doubtful: str | None = None  # A value that the readings disagree on.

    @property
    def in_doubt(self) -> bool:
        """Whether a value that has not been seen yet could be misread without notice."""
        return len(self.readings) > 1

    @property
    def proven(self) -> Spelling | None:
        """The spelling that this column's values leave no alternative to."""
        return self.readings[0].spelling if len(self.readings) == 1 else None

    def confirmed_by(self, texts: pa.Array) -> list[Reading] | None:
        """The readings, if these values leave them as they are. Any thread may ask."""
        readings = self.readings
        if self.declared == VARCHAR or (readings and readings[0].type == VARCHAR):
            return readings
        fits = len(readings) == 1 and read_text(texts, readings[0], self._rules).bad is None
        return readings if fits else None

    def observe(self, texts: pa.Array, spellings: Sequence[Spelling]) -> bool:
        """Take these values into account, and say whether that changed the readings."""
        before = self.readings
        if self.confirmed_by(texts) is not None:
            return False
        sample = present(texts.drop_null().slice(0, _WITNESS_COUNT), self._rules).drop_null()
        if not len(sample):
            sample = present(texts, self._rules).drop_null().slice(0, _WITNESS_COUNT)
            if not len(sample):
                return False
        sample = pa.concat_arrays([self._witnesses, sample])
        if not before or before[0].spelling == spellings[0]:  # Nothing is ruled out yet.
            start = before[0].type if before else self.declared or _TYPES[0]
            before = [Reading(start, way, self.declared is None) for way in spellings]
        refit = self._widened if self.declared is None else self._fittest
        readings = refit(before, sample, texts)
        changed, self.readings = readings != self.readings, readings
        if changed:
            self._witnesses = pa.concat_arrays([sample.slice(0, 2 * _WITNESS_COUNT)])
        if len(readings) > 1 and self._doubtful is None:
            self._doubtful = self._disagreement(texts)
        return changed

    def settle(self, proven: Sequence[Spelling]) -> Reading:
        """The reading to load with, given the spellings that other columns have proven."""
        if not self.readings:
            return Reading(self.declared or pa.null())
        if not self.in_doubt or self._doubtful is None:
            return self.readings[0]
        backed = [reading for reading in self.readings if reading.spelling in proven]
        if unusual := [reading for reading in backed if reading.spelling != PLAIN]:
            backed = unusual
        if len(backed) == 1:
            return backed[0]
        if len({reading.spelling.date_order for reading in self.readings}) > 1:
            doubt = "may have the day or the month first; give --date-order dmy or mdy"
        elif self.readings[0].spelling.decimal is None:
            return self.readings[0]
        else:
            doubt = "may have a decimal mark or grouped thousands; give --decimal , or --decimal ."
        raise InputError(f'column "{self.name}": "{self._doubtful}" {doubt}', "22007")

    def _widened(self, readings: list[Reading], sample: pa.Array, texts: pa.Array) -> list[Reading]:
        if not all(map(_MAYBE_TYPED.fullmatch, _short(sample))):
            return [Reading(VARCHAR)]
        # The sample goes first because it is quicker to fail, which a few texts are anyway.
        tests = (
            (sample, texts) if len(texts) > _WITNESS_COUNT else [pa.concat_arrays([sample, texts])]
        )
        fitting: list[Reading] = []
        for reading in readings:
            if _can_differ(fitting, reading):
                for wider in self._from_narrowest(reading, readings[0].spelling, sample, texts):
                    if all(read_text(x, wider, self._rules).bad is None for x in tests):
                        fitting.append(wider)
                        break
        return fitting or [Reading(VARCHAR)]

    def _from_narrowest(
        self, reading: Reading, first: Spelling, sample: pa.Array, texts: pa.Array
    ) -> Iterator[Reading]:
        is_decimal = pa.types.is_decimal(reading.type)
        witnesses, mark = _short(sample), reading.spelling.decimal or "."
        for type_ in _TYPES[_TYPES.index(_ANY_DECIMAL if is_decimal else reading.type) :]:
            if reading.spelling.decimal != first.decimal and type_ not in _NUMBERS:
                continue
            if reading.spelling.date_order != first.date_order and type_ not in _DATES:
                continue
            if not all(map(_SHAPES[type_].fullmatch, witnesses)):
                continue
            if type_ == pa.int64() and any(mark in text for text in witnesses):
                continue
            if type_ == _ANY_DECIMAL:
                if read_text(sample, Reading(pa.float64(), reading.spelling), _ROUNDING).bad_count:
                    continue
                both = present(pa.concat_arrays([sample, texts]), self._rules)
                scale = max(scale_needed(both, reading.spelling), is_decimal and reading.type.scale)
                type_ = pa.decimal128(DECIMAL_DIGITS, min(scale, DECIMAL_DIGITS))
            yield replace(reading, type=type_)

    def _fittest(self, readings: list[Reading], sample: pa.Array, texts: pa.Array) -> list[Reading]:
        """Bad rows are no evidence, so the spellings that read the most values stay."""
        if len(readings) == 1 or not (is_number(readings[0].type) or readings[0].type in _DATES):
            return readings[:1]
        texts = pa.concat_arrays([sample, texts])
        fewest = len(texts) + 1
        fittest: list[Reading] = []
        for reading in readings:
            if fewest or _can_differ(fittest, reading):
                bad_count = read_text(texts, reading, self._rules).bad_count
                if bad_count < fewest:
                    fewest, fittest = bad_count, [reading]
                elif bad_count == fewest and _can_differ(fittest, reading):
                    fittest.append(reading)
        return fittest

    def _disagreement(self, texts: pa.Array) -> str | None:
        first, *rivals = (read_text(texts, way, self._rules).values for way in self.readings)
        for rival in rivals:
            if first.type != rival.type:
                first, rival = (side.cast(pa.float64(), safe=False) for side in (first, rival))
            if len(differing := texts.filter(pc.not_equal(first, rival))):
                return str(differing[0].as_py())
        return None


def _short(sample: pa.Array) -> list[str]:
    return [text for text in sample.to_pylist() if len(text) <= _SHAPED_CHARACTERS_MAX]


def _can_differ(fitting: Sequence[Reading], rival: Reading) -> bool:
    """Whether `rival` might give other values for text that the likeliest reading fits too."""
    if not fitting:
        return True
    best = fitting[0]
    if pa.types.is_integer(best.type) and best.spelling.decimal is None:
        return False
    if is_number(best.type):
        return rival.spelling.decimal == "," != best.spelling.decimal
    return best.spelling.date_order == "dmy" and rival.spelling.date_order == "mdy"
