"""Rows as lines of CSV and of JSON.

The dialect decides how values are spelled. `file` has DuckDB's spelling, which a load reads back.
`postgres` has PostgreSQL's, and so has `command`, for `stylobate sql`, but with true and false.
"""

import json
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.ordinals import raw_values
from stylobate.format.string_kernels import take_strings
from stylobate.format.types import JSON, VARCHAR, VARIANT, conform, engine_type
from stylobate.format.variant.buffers import text_buffers
from stylobate.ingest.arrays import computed
from stylobate.ingest.names import distinct_names
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.files.options import Options
from stylobate.query.postgres import columns
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.lines import QUOTED, QUOTED_IF_NEEDED, VERBATIM, Field, Quoting, lines
from stylobate.query.postgres.parse_values import duckdb_era
from stylobate.query.postgres.rows import Rows, encoded_slices
from stylobate.query.postgres.text_values import to_text

_SPELLED_ALIKE = {pg.INT2, pg.INT4, pg.INT8, pg.NUMERIC, pg.TEXT, pg.UUID, pg.TIME}
_WITH_EXPONENT_MIN = 1e16
_ENDINGS = pa.array(["", ".0"], VARCHAR)
_JSON_QUOTING = Quoting(tuple((c, json.dumps(c)[1:-1]) for c in (*map(chr, range(32)), '"', "\\")))


def header(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.array([name], VARCHAR) for name in schema.names], schema.names)


def csv_lines(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], options: Options, time_zone: str
) -> Iterator[Rows]:
    if options.get("header", options["dialect"] == "file"):
        yield _csv_rows(options | {"force_quote": ()}, time_zone, header(schema))
    yield from encoded_slices(partial(_csv_rows, options, time_zone), batches)


def json_lines(batches: Iterable[pa.RecordBatch], dialect: str, time_zone: str) -> Iterator[Rows]:
    return encoded_slices(partial(_json_rows, dialect, time_zone), batches)


def _spelled(values: pa.Array, dialect: str, time_zone: str) -> pa.Array:
    type_ = pg.pg_type_of(values.type)
    if type_ is pg.BOOL and dialect != "postgres":
        return columns.as_text(conform(values, pa.bool_()))
    if dialect != "file" or type_ in _SPELLED_ALIKE or values.type in (JSON, VARIANT):
        return to_text(values, time_zone)
    if type_ in (pg.DATE, pg.TIMESTAMP):
        texts = to_text(values, time_zone)
        return columns.patched(texts, pc.ends_with(texts, "C"), texts, duckdb_era)
    if type_ is pg.FLOAT8:
        return _doubles(values, to_text(values, time_zone))
    return computed("x::VARCHAR", conform(values, engine_type(values.type)), time_zone)


def _doubles(values: pa.Array, texts: pa.Array) -> pa.Array:
    """From PostgreSQL's `texts`, which have 2 for 2.0 and Infinity for inf."""
    numbers = raw_values(values, np.float64)
    with np.errstate(invalid="ignore"):
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < _WITH_EXPONENT_MIN)
    if is_whole.any():
        texts = columns.joined(texts, take_strings(_ENDINGS, is_whole.view(np.uint8), None))
    return columns.patched(texts, ~np.isfinite(numbers), numbers, str)


def _csv_rows(options: Options, time_zone: str, batch: pa.RecordBatch) -> Rows:
    delimiter, null = options.get("delimiter", ","), options.get("null", "")
    quote = options.get("quote") or '"'
    escape = options.get("escape") or quote
    escapes = (*((c, c) for c in f"\r\n{delimiter}"), *((c, escape + c) for c in (escape, quote)))
    forced = {name.lower() for name in options.get("force_quote", ())}
    texts = columns.each_column(
        lambda values: _spelled(values, options["dialect"], time_zone), batch
    )
    if options["dialect"] == "file" and not null:
        _keep_empty_rows(texts, batch)
    fields: list[Field] = []
    for name, text in zip(batch.schema.names, texts, strict=True):
        manner = QUOTED_IF_NEEDED if forced.isdisjoint(("*", name.lower())) else QUOTED
        before = delimiter if fields else ""
        fields.append(Field(text, manner, before, before + null))
    return Rows(lines(fields, Quoting(escapes, quote, null)))


def _keep_empty_rows(texts: list[pa.Array], batch: pa.RecordBatch) -> None:
    """A load skips a line of bare delimiters, so one NULL of such a row is spelled out."""
    typed = [index for index, type_ in enumerate(batch.schema.types) if type_ != VARCHAR]
    if typed and len(texts) > 1 and all(text.null_count for text in texts):
        is_empty = pc.coalesce(*texts).is_null()
        texts[typed[0]] = pc.if_else(is_empty, pa.scalar("NULL", VARCHAR), texts[typed[0]])


def _json_rows(dialect: str, time_zone: str, batch: pa.RecordBatch) -> Rows:
    """An object for each row; but a file has a flex table's documents as they are."""
    is_file = dialect == "file"
    if is_file and batch.schema.names == [DOCUMENT_COLUMN]:
        return Rows(lines([_json_field(batch[0], dialect, time_zone)], _JSON_QUOTING))
    comma, colon = (",", ":") if is_file else (", ", ": ")
    fields: list[Field] = []
    names = distinct_names(batch.schema.names, 2 if is_file else 1)
    for name, values in zip(names, batch.columns, strict=True):
        key = (comma if fields else "{") + json.dumps(name, ensure_ascii=False) + colon
        # In a column of documents null is a value, so in a file a NULL is a key left out.
        is_optional = is_file and values.type in (JSON, VARIANT)
        if_null = ("" if fields else "{") if is_optional else f"{key}null"
        fields.append(_json_field(values, dialect, time_zone)._replace(before=key, if_null=if_null))
    objects = lines(fields, _JSON_QUOTING, "}\n")
    if fields[0].if_null == "{" and fields[0].texts.null_count:
        objects = pc.replace_substring_regex(objects, r"^\{,", "{")
    return Rows(objects)


def _json_field(values: pa.Array, dialect: str, time_zone: str) -> Field:
    type_, manner = pg.pg_type_of(values.type), VERBATIM
    if type_.element:
        field = _json_field(values.flatten(), dialect, time_zone)
        elements = lines([field], _JSON_QUOTING, "").view(VARCHAR)
        separator = "," if dialect == "file" else ", "
        texts = columns.joined("[", columns.joined_lists(values, elements, separator), "]")
    elif type_ is pg.JSON:
        texts = to_text(values, time_zone)
        if (text_buffers(texts)[0] < ord(" ")).any():  # Line breaks can only be white space.
            texts = pc.replace_substring_regex(texts, r"[\r\n]+", " ")
    else:
        texts = _spelled(values, dialect, time_zone)
        if type_ in (pg.FLOAT4, pg.FLOAT8):  # JSON has no NaN.
            texts = columns.patched(texts, pc.invert(pc.is_finite(values)), texts, json.dumps)
        elif type_.category not in "BN":
            manner = QUOTED
    return Field(texts, manner, "", "null")
