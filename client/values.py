"""Python values to and from PostgreSQL's formats, by psycopg's adapters."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap, PyFormat, Transformer
from psycopg.pq import Format
from psycopg.types.json import JsonDumper
from psycopg.types.string import StrDumper

from stylobate.client.sql_text import number_placeholders
from stylobate.errors import InputError, LimitError

_PARAMETERS_MAX = 65_535
_NULL = b"\xff\xff\xff\xff"
_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(dict, JsonDumper)
_ADAPTERS.register_dumper(str, StrDumper)  # So that a list of them has a type.


class ParameterWriter:
    def __init__(self) -> None:
        self._dumper = Transformer(_ADAPTERS)

    def write(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any]) -> tuple[str, bytes]:
        """The SQL with numbered placeholders; and the parameters' types, formats and values."""
        sql, names = number_placeholders(sql)
        try:
            if isinstance(parameters, Mapping):
                parameters = [parameters[name] for name in names]
            values = self._dumper.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        except KeyError as missing:
            raise InputError(f"no value was given for parameter {missing}") from None
        except (psycopg.ProgrammingError, psycopg.DataError) as error:
            raise InputError(str(error)) from None
        count, types, formats = len(values), self._dumper.types or (), self._dumper.formats or ()
        if count > _PARAMETERS_MAX:
            raise LimitError(f"a statement takes at most {_PARAMETERS_MAX:,} parameters")
        head = struct.pack(f">H{count}IH{count}HH", count, *types, count, *formats, count)
        sized = (_NULL if value is None else len(value).to_bytes(4) + value for value in values)
        return sql, head + b"".join(sized)


def python_values(texts: Sequence[str | None], oid: int) -> list[Any]:
    load = Transformer(_ADAPTERS).get_loader(oid, Format.TEXT).load
    return [None if text is None else load(text.encode()) for text in texts]
