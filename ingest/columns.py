"""Matches the columns of a load's files with each other and with their table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from stylobate.errors import InputError, UnsupportedError, suggest_nearest
from stylobate.format.types import VARCHAR, sql_name
from stylobate.ingest.casting import storable_type, written_type
from stylobate.ingest.inference import TextColumn
from stylobate.ingest.names import distinct_names, name_key
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.reader import DOCUMENT_COLUMN, Reader, is_untyped
from stylobate.ingest.text_values import Reading, TextRules

_AS_TEXT = Reading(VARCHAR)


@dataclass(slots=True, eq=False)
class LoadColumn:
    name: str
    type: pa.DataType | None = None  # From the table, the user or a typed file; else inferred.
    is_fixed: bool = False  # Whether the table or the user gave the type.
    text: TextColumn | None = None  # Present if some file gives it untyped.
    reading: Reading = _AS_TEXT

    @property
    def final_type(self) -> pa.DataType:
        if self.type is not None:
            return self.type
        return VARCHAR if self.reading.type == pa.null() else self.reading.type


class ColumnMatcher:
    def __init__(
        self, table: pa.Schema | None, types: Mapping[str, pa.DataType], options: LoadOptions
    ) -> None:
        self._table = table
        self._fields = {name_key(field.name): field for field in table or ()}
        self._types = {name_key(name): type_ for name, type_ in types.items()}
        self._options = options
        self._by_key: dict[str, LoadColumn] = {}
        self._untyped: set[LoadColumn] = set()

    def match(self, reader: Reader) -> dict[int, LoadColumn]:
        """The column that each position of the reader's schema goes to, if it is loaded."""
        names = distinct_names(reader.schema.names)
        if names and not reader.names_columns and self._table is not None:
            if len(names) != len(self._table):
                raise InputError(
                    f"found {len(names)} fields and no header, but the table has "
                    f"{len(self._table)} columns ({', '.join(self._table.names)})",
                    "22P04",
                )
            names = self._table.names
        matched = {}
        for position, (name, field) in enumerate(zip(names, reader.schema, strict=True)):
            if (column := self._column(name, names)) is not None:
                matched[position] = column
                if is_untyped(field):
                    self._untyped.add(column)
                elif not column.is_fixed and field.type != pa.null():
                    column.type = _common_type(column, field)
        if names and not matched:
            raise InputError("none of its columns is in the table", "42703")
        return matched

    def finish(self, rules: TextRules) -> list[LoadColumn]:
        """All the columns, once every file has been matched."""
        columns = list(self._by_key.values())
        names = [column.name for column in columns]  # A new flex table declares the typed keys.
        for key in self._types.keys() - self._by_key.keys() - self._fields.keys():
            if columns and not (self._table is None and DOCUMENT_COLUMN in names):
                hint = suggest_nearest(key, names)
                raise InputError(f'--type names "{key}", which is not a column{hint}', "42703")
        for column in self._untyped:
            column.text = TextColumn(column.name, column.type, rules)
        return columns

    def _column(self, name: str, siblings: Sequence[str]) -> LoadColumn | None:
        key = name_key(name)
        if key not in self._by_key:
            if (field := self._fields.get(key)) is not None:
                self._by_key[key] = LoadColumn(field.name, field.type, is_fixed=True)
            elif self._table is None or self._options.new_columns == "add":
                self._by_key[key] = LoadColumn(name, self._types.get(key), key in self._types)
            elif self._options.new_columns == "fail":
                raise self._unknown(name, siblings)
        return self._by_key.get(key)

    def _unknown(self, name: str, siblings: Sequence[str]) -> InputError:
        given = set(map(name_key, siblings))
        hint = suggest_nearest(name, (f.name for k, f in self._fields.items() if k not in given))
        ways = "--new-columns add or --new-columns ignore"
        if given.isdisjoint(self._fields):
            ways += ", or --no-header if the first line is data"
        return InputError(f'the table has no column "{name}" (use {ways}){hint}', "42703")


def _common_type(column: LoadColumn, field: pa.Field) -> pa.DataType:
    try:
        type_ = written_type(field)
        if column.type is None or column.type == type_:
            return type_
        sides = [pa.schema([("x", side)]) for side in (column.type, type_)]
        return storable_type(pa.unify_schemas(sides, promote_options="permissive").types[0])
    except UnsupportedError as error:
        raise UnsupportedError(f'column "{column.name}": {error}') from error
    except pa.ArrowException as error:
        assert column.type is not None
        raise InputError(
            f'column "{column.name}" is {sql_name(type_)} here, but {sql_name(column.type)} in an '
            "earlier file; choose with --type",
            "42804",
        ) from error
