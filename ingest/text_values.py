"""Turns a column of text into a type, exactly, and says which values are not of that type."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.types import BLOB, JSON, VARCHAR, VARIANT, conform, sql_name
from stylobate.ingest.arrays import computed, matches, only_where
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.spelling import PLAIN, Spelling
from stylobate.ingest.text_dates import read_dates
from stylobate.ingest.text_numbers import is_number, read_numbers, read_plain_numbers

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N")
_TRUTHS = {"true": True, "false": False}
_OTHER_TRUTHS = dict.fromkeys(("t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("f", "no", "n", "off", "0"), False
)
_CLOCK_TIME = (
    r"([01]\d|2[0-3]):\d\d|([01]?\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?"  # 3:45 may be a length.
)


@dataclass(frozen=True, slots=True)
class TextRules:
    """What holds for all the text of a load."""

    missing: tuple[str, ...] = _MISSING  # NULL in any column that is not text.
    time_zone: str = "UTC"
    rounds_floats: bool = False

    @classmethod
    def of(cls, options: LoadOptions, time_zone: str) -> "TextRules":
        is_chosen = options.literal or options.null is not None
        missing = ("", options.null or "") if is_chosen else _MISSING
        return cls(missing, time_zone, rounds_floats=options.literal)


@dataclass(frozen=True, slots=True)
class Reading:
    """One way to read a column. An `inferred` one takes only what is plainly of its type."""

    type: pa.DataType
    spelling: Spelling = PLAIN
    inferred: bool = False


@dataclass(frozen=True, slots=True)
class Converted:
    values: pa.Array
    bad: pa.Array | None = None  # Marks the values that do not fit, if there are any.

    @property
    def bad_count(self) -> int:
        return 0 if self.bad is None else int(self.bad.true_count)


def read_text(texts: pa.Array, reading: Reading, rules: TextRules) -> Converted:
    """Common spellings are read in one quick pass, and the others once per distinct value."""
    if reading.type == VARCHAR:
        return Converted(texts)
    values = _read_quickly(texts, reading)
    if values is not None and values.null_count == texts.null_count:
        return Converted(values)
    unread = texts.is_valid() if values is None else pc.and_not(texts.is_valid(), values.is_valid())
    codes = texts.filter(unread).dictionary_encode()
    distinct = codes.dictionary if reading.type == BLOB else present(codes.dictionary, rules)
    if values is not None and not distinct.is_valid().true_count:
        return Converted(values)
    found = _read_thoroughly(distinct, reading, rules)
    places = pc.replace_with_mask(pa.nulls(len(texts), codes.indices.type), unread, codes.indices)
    values = found.take(places) if values is None else pc.coalesce(values, found.take(places))
    bad = pc.and_not(distinct.is_valid(), found.is_valid())
    return Converted(values, bad.take(places).fill_null(False) if bad.true_count else None)


def present(texts: pa.Array, rules: TextRules) -> pa.Array:
    """The texts trimmed, with NULL for those that stand for a missing value."""
    trimmed = pc.utf8_trim_whitespace(texts)
    return only_where(pc.invert(pc.is_in(trimmed, pa.array(rules.missing, VARCHAR))), trimmed)


def _read_quickly(texts: pa.Array, reading: Reading) -> pa.Array | None:
    type_ = reading.type
    if is_number(type_):
        return read_plain_numbers(texts, type_, reading.spelling)
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        with suppress(pa.ArrowInvalid):
            texts.slice(0, 64).cast(type_)  # A cast that fails is slow, so try a little first.
            return texts.cast(type_)
    return None


def _read_thoroughly(texts: pa.Array, reading: Reading, rules: TextRules) -> pa.Array:
    type_, spelling, inferred = reading.type, reading.spelling, reading.inferred
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), type_)
    if is_number(type_):
        return read_numbers(texts, type_, spelling, inferred, rules.rounds_floats)
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        return read_dates(texts, type_, spelling, inferred, rules.time_zone)
    if pa.types.is_boolean(type_):
        truths = _TRUTHS if inferred else _TRUTHS | _OTHER_TRUTHS
        places = pc.index_in(pc.utf8_lower(texts), pa.array(truths, VARCHAR))
        return pa.array(truths.values()).take(places)
    if inferred and pa.types.is_time(type_):
        texts = only_where(matches(texts, _CLOCK_TIME), texts)
    if type_ == BLOB:  # PostgreSQL writes \x0a0b, and DuckDB \x0A\x0B.
        sql = r"if(regexp_full_match(x, '\\x([0-9a-fA-F]{2})*'), unhex(x[3:]), TRY_CAST(x AS BLOB))"
    else:
        sql = f"TRY_CAST(x AS {sql_name(JSON if type_ == VARIANT else type_)})"
    return conform(computed(sql, texts, rules.time_zone), type_)
