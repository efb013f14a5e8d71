"""Rows as lines of CSV and of JSON."""

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.types import (
    BLOB,
    HUGEINT,
    JSON,
    UHUGEINT,
    VARCHAR,
    VARIANT,
    conform,
    engine_type,
)
from stylobate.ingest.arrays import computed
from stylobate.ingest.names import distinct_names
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.files.options import Options
from stylobate.query.postgres.columns import joined
from stylobate.query.postgres.rows import Rows
from stylobate.query.postgres.text_values import to_text


def csv_rows(batch: pa.RecordBatch, options: Options, time_zone: str) -> Rows:
    """A file has DuckDB's spelling of each value, and the wire has PostgreSQL's."""
    is_file = options["dialect"] == "file"
    delimiter, null = options.get("delimiter", ","), options.get("null", "")
    forced = {name.lower() for name in options.get("force_quote", ())}
    fields = []
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        texts = (_duckdb_text if is_file else to_text)(values, time_zone)
        fields.append(_quoted(texts, options, not forced.isdisjoint(("*", name.lower()))))
    if is_file and not null:
        _keep_empty_rows(fields, batch)
    parts: list[Any] = [part for field in fields for part in (field.fill_null(null), delimiter)]
    return Rows(joined(*parts[:-1], "\n").view(BLOB))


def _duckdb_text(values: pa.Array, time_zone: str) -> pa.Array:
    if values.type in (VARCHAR, JSON, VARIANT) or pa.types.is_integer(values.type):
        return conform(values, VARCHAR)
    return computed("x::VARCHAR", conform(values, engine_type(values.type)), time_zone)


def _quoted(texts: pa.Array, options: Options, always: bool) -> pa.Array:
    quote = options.get("quote") or '"'
    escape = options.get("escape") or quote
    special = re.escape(options.get("delimiter", ",") + quote + escape)
    needs = pc.or_(
        pc.match_substring_regex(texts, "" if always else rf"[{special}\r\n]"),
        pc.is_in(texts, pa.array([options.get("null", ""), "\\."], VARCHAR)),
    )
    if not pc.any(needs).as_py():
        return texts
    escaped = texts if escape == quote else pc.replace_substring(texts, escape, escape * 2)
    escaped = pc.replace_substring(escaped, quote, escape + quote)
    return pc.if_else(needs, joined(quote, escaped, quote), texts)


def _keep_empty_rows(fields: list[pa.Array], batch: pa.RecordBatch) -> None:
    """A load skips a line of bare delimiters, so one NULL of such a row is spelled out."""
    typed = [index for index, type_ in enumerate(batch.schema.types) if type_ != VARCHAR]
    if typed and len(fields) > 1 and all(field.null_count for field in fields):
        is_empty = pc.coalesce(*fields).is_null()
        fields[typed[0]] = pc.if_else(is_empty, pa.scalar("NULL", VARCHAR), fields[typed[0]])


def json_rows(batch: pa.RecordBatch, time_zone: str) -> Rows:
    """An object for each row; but a flex table's documents are written as they are."""
    if batch.schema.names == [DOCUMENT_COLUMN]:
        return Rows(joined(_json_text(batch[0], time_zone).fill_null("null"), "\n").view(BLOB))
    members = []
    for name, values in zip(distinct_names(batch.schema.names), batch.columns, strict=True):
        key = f",{json.dumps(name, ensure_ascii=False)}:"
        # In a column of documents null is a value, so a NULL is a key left out.
        missing = "" if values.type in (JSON, VARIANT) else f"{key}null"
        members.append(joined(key, _json_text(values, time_zone)).fill_null(missing))
    return Rows(joined("{", pc.ascii_ltrim(joined(*members), ","), "}\n").view(BLOB))


def _json_text(values: pa.Array, time_zone: str) -> pa.Array:
    type_ = values.type
    if type_ in (JSON, VARIANT):  # There, a line break can only be white space.
        return pc.replace_substring_regex(conform(values, VARCHAR), r"[\r\n]", " ")
    if pa.types.is_integer(type_) or pa.types.is_decimal(type_) or type_ in (HUGEINT, UHUGEINT):
        return _duckdb_text(values, time_zone)
    sql = "to_json(x)"
    if pa.types.is_floating(type_):
        sql = "if(isfinite(x), x::VARCHAR, to_json(x::VARCHAR)::VARCHAR)"  # JSON has no NaN.
    return conform(computed(sql, conform(values, engine_type(type_)), time_zone), VARCHAR)
