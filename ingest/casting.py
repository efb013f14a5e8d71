"""Casts typed columns of a file to a table's types, and says which values would change."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.errors import InputError
from stylobate.format.types import (
    JSON,
    TIMESTAMPTZ,
    VARCHAR,
    VARIANT,
    canonical_type,
    conform,
    engine_type,
    sql_name,
    type_from_json,
)
from stylobate.ingest.arrays import computed
from stylobate.ingest.python_values import array_from_python
from stylobate.ingest.text_values import Converted, Reading, TextRules, read_text

NOTED_TYPE = b"stylobate.type"
DECIMAL_DIGITS = 38


def written_type(field: pa.Field) -> pa.DataType:
    """The type of a file's column, or the one that `export` noted because the format lacks it."""
    noted = (field.metadata or {}).get(NOTED_TYPE)
    return storable_type(type_from_json(json.loads(noted)) if noted else field.type)


def storable_type(type_: pa.DataType) -> pa.DataType:
    """The type that a new column gets. Decimals narrow to 38 digits, and unions are VARIANT."""
    if pa.types.is_decimal(type_) and type_.precision > DECIMAL_DIGITS >= type_.scale >= 0:
        return pa.decimal128(DECIMAL_DIGITS, type_.scale)
    return VARIANT if _holds_union(type_) else canonical_type(type_)


def _holds_union(type_: pa.DataType) -> bool:
    children = (type_.field(child).type for child in range(type_.num_fields))
    return pa.types.is_union(type_) or any(map(_holds_union, children))


def cast_exactly(values: pa.Array, type_: pa.DataType, rules: TextRules) -> Converted:
    if values.type == type_:
        return Converted(values)
    if _holds_union(values.type):
        values = array_from_python(values.to_pylist(), VARIANT)
    if values.null_count == len(values):
        return Converted(pa.nulls(len(values), type_))
    if _is_nanoseconds(values.type) and _is_nanoseconds(type_):
        return Converted(values.cast(type_))
    if pa.types.is_duration(values.type):
        values = computed("x", values.cast(pa.duration("us")))
    if pa.types.is_run_end_encoded(values.type):
        values = pc.run_end_decode(values)
    own = _conformed(values, storable_type(values.type))
    converted = _cast(own.values, type_, rules)
    if own.bad is None:
        return converted
    return Converted(converted.values, pc.or_(own.bad, converted.bad or False))


def _is_nanoseconds(type_: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(type_) and type_.unit == "ns")


def _conformed(values: pa.Array, type_: pa.DataType) -> Converted:
    try:
        return Converted(conform(values, type_))
    except pa.ArrowInvalid:
        if not (pa.types.is_decimal(type_) or type_ == TIMESTAMPTZ):
            raise
    narrowed = values.cast(type_, safe=False)
    if pa.types.is_decimal(type_):
        bad = pc.not_equal(narrowed.cast(values.type), values)
        bad = pc.or_(bad, pc.greater(pc.abs(narrowed), _largest(type_)))
    else:
        bad = pc.not_equal(narrowed.cast(values.type, safe=False), values)
    return Converted(narrowed, bad.fill_null(False))


def _largest(type_: pa.DataType) -> pa.Scalar:
    return pa.scalar(f"{'9' * type_.precision}e-{type_.scale}").cast(type_)


def _cast(values: pa.Array, type_: pa.DataType, rules: TextRules) -> Converted:
    source = values.type
    if source == type_:
        return Converted(values)
    if source in (JSON, VARIANT) and type_ in (JSON, VARIANT):
        return Converted(conform(values, type_))
    if source == VARIANT and pa.types.is_nested(type_):
        return _cast_documents(conform(values, JSON), type_)
    if source == VARIANT:
        values = computed("x ->> '$'", conform(values, JSON))
    if values.type == VARCHAR:
        return read_text(values, Reading(type_), rules)
    if _is_exact(source) and _is_exact(type_):
        with suppress(pa.ArrowInvalid):
            return Converted(values.cast(type_))
    return _cast_in_duckdb(values, type_, rules)


def _cast_documents(documents: pa.Array, type_: pa.DataType) -> Converted:
    """A document fits if the result still contains it; the result may have more NULL fields."""
    cast = f"TRY_CAST(x AS {sql_name(engine_type(type_))})"
    fits = computed(f"x IS NULL OR x = 'null' OR json_contains(to_json({cast}), x)", documents)
    bad = pc.invert(fits.fill_null(False))
    return Converted(conform(computed(cast, documents), type_), bad if bad.true_count else None)


def _is_exact(type_: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type_) or pa.types.is_decimal(type_))


def _cast_in_duckdb(values: pa.Array, type_: pa.DataType, rules: TextRules) -> Converted:
    """A value fits if casting it back gives what it was."""
    values = conform(values, engine_type(values.type))
    if type_ in (JSON, VARIANT):
        return Converted(conform(computed("to_json(x)", values, rules.time_zone), type_))
    cast = f"TRY_CAST(x AS {sql_name(engine_type(type_))})"
    try:
        result = computed(cast, values, rules.time_zone)
    except InputError:  # No value has this cast.
        return Converted(pa.nulls(len(values), type_), values.is_valid())
    if type_ == VARCHAR or (rules.rounds_floats and pa.types.is_floating(type_)):
        fits = pc.equal(result.is_valid(), values.is_valid())
    else:
        ways_back = [cast, f"{cast}::VARCHAR"] if pa.types.is_floating(type_) else [cast]
        checks = (
            f"TRY_CAST({way} AS {sql_name(values.type)}) IS NOT DISTINCT FROM x"
            for way in ways_back
        )
        fits = computed(" OR ".join(checks), values, rules.time_zone)
    return Converted(conform(result, type_), pc.invert(fits) if fits.false_count else None)
