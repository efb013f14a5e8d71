"""The JSON in which the catalog keeps tables and container references."""

import base64
from dataclasses import fields
from functools import cache
from typing import Any

import pyarrow as pa

from stylobate.catalog.definitions import (
    ColumnDef,
    Key,
    KeyExpression,
    ProjectionDef,
    Retention,
    SortKey,
    TableDef,
    UniqueKey,
)
from stylobate.catalog.deletes import DeleteVector
from stylobate.catalog.files import ContainerFile
from stylobate.catalog.state import ContainerRef, Segment
from stylobate.catalog.summaries import Dimension, Operand, Summary
from stylobate.catalog.wos import LoggedRows
from stylobate.format.types import type_from_json, type_to_json

_REF_NUMBERS = ("row_count", "raw_bytes", "run", "place", "epoch_min", "epoch_max", "retired_epoch")


def to_json(value: Any) -> Any:
    """The `default` hook of `json.dumps`: a definition's fields, less those at their default."""
    if isinstance(value, pa.DataType):
        return type_to_json(value)
    if isinstance(value, pa.Scalar):
        one_row = pa.record_batch([pa.repeat(value, 1)], ["value"])
        return base64.b64encode(LoggedRows.of(one_row).blob).decode()
    return {
        name: held
        for name, default in _defaults(value.__class__)
        if (held := getattr(value, name)) is not default and not (type(held) is dict and not held)
    }


@cache
def _defaults(class_: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in fields(class_)]


def parse_table(record: dict[str, Any]) -> TableDef:
    unique_keys = record.get("unique_keys", ())
    parsed: dict[str, Any] = {
        "columns": tuple(map(_parse_column, record["columns"])),
        "unique_keys": tuple(
            UniqueKey(**key | {"column_ids": tuple(key["column_ids"])}) for key in unique_keys
        ),
        "partition_by": _parse_key(record["partition_by"]) if "partition_by" in record else None,
        "retention": Retention(**record["retention"]) if "retention" in record else None,
    }
    return TableDef(**record | parsed)


def _parse_column(record: dict[str, Any]) -> ColumnDef:
    parsed: dict[str, Any] = {"type": type_from_json(record["type"])}
    if "fill" in record:
        parsed["fill"] = LoggedRows.parse(base64.b64decode(record["fill"])).rows[0][0]
    return ColumnDef(**record | parsed)


def parse_projection(record: dict[str, Any]) -> ProjectionDef:
    parsed: dict[str, Any] = {
        "columns": tuple(map(_parse_key, record.get("columns", ()))),
        "sort_order": tuple(
            SortKey(_parse_key(entry["key"]), entry.get("descending", False))
            for entry in record.get("sort_order", ())
        ),
        "segment_by": tuple(map(_parse_key, record.get("segment_by", ()))),
        "encodings": {int(id_): name for id_, name in record.get("encodings", {}).items()},
        "summary": _parse_summary(record["summary"]) if "summary" in record else None,
    }
    return ProjectionDef(**record | parsed)


def _parse_summary(record: dict[str, Any]) -> Summary:
    def operand(part: dict[str, Any]) -> Operand:
        type_, path = type_from_json(part["type"]), tuple(part.get("path", ()))
        return Operand(part["table"], part["column_id"], type_, path)

    def dimension(part: dict[str, Any]) -> Dimension:
        conditions = tuple(part["conditions"])
        return Dimension(part["table_id"], part["is_left"], conditions, part.get("epoch", 0))

    parsers: dict[str, Any] = {
        "operands": operand, "keys": _parse_key, "measures": _parse_key, "conditions": str,
        "dimensions": dimension, "outputs": tuple, "group_by": str, "having": str,
    }  # fmt: skip
    parsed = {name: tuple(map(parse, record.get(name, ()))) for name, parse in parsers.items()}
    return Summary(**parsed, time_zone=record.get("time_zone"))


def _parse_key(record: int | dict[str, Any]) -> Key:
    if isinstance(record, int):
        return record
    parsed: dict[str, Any] = {
        "inputs": tuple(record["inputs"]),
        "type": type_from_json(record["type"]),
        "path": tuple(record.get("path", ())),
        "operands": tuple(map(_parse_key, record.get("operands", ()))),
    }
    return KeyExpression(**record | parsed)


def ref_record(ref: ContainerRef) -> dict[str, Any]:
    loans = [[_file_record(loan.file), loan.column_ids] for loan in ref.loans]
    return {
        "file": _file_record(ref.file),
        **({"loans": loans} if loans else {}),
        "partition": ref.partition,
        "segment": ref.segment,
        "order": ref.order,
        **{name: getattr(ref, name) for name in _REF_NUMBERS},
    }


def _file_record(file: ContainerFile) -> list[Any]:
    return [file.name, file.size_bytes, file.stripe_sums]


def file_records(record: dict[str, Any]) -> list[list[Any]]:
    """A reference's files, its own first: each one's name, size and stripes' checksums."""
    return [record["file"], *(file for file, _ in record.get("loans", ()))]


def parse_ref(
    ref_id: int, record: dict[str, Any], file: ContainerFile, deletes: DeleteVector
) -> ContainerRef:
    return ContainerRef(
        id=ref_id,
        file=file,
        partition=record["partition"],
        segment=Segment(*record["segment"]),
        order=tuple((column_id, descending) for column_id, descending in record["order"]),
        deletes=deletes,
        **{name: record[name] for name in _REF_NUMBERS},
    )
