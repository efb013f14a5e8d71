"""A parsed statement, and the types that its client has been told."""

from collections.abc import Sequence

import pyarrow as pa

from stylobate.daemon import messages
from stylobate.errors import InputError, UnsupportedError
from stylobate.format import types
from stylobate.query.parsing import Prepared
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.parse_values import parse_binary, parse_text
from stylobate.query.postgres.text_values import to_text
from stylobate.query.result import Result
from stylobate.query.session import Session

# Text that DuckDB would misread if it were an array or a bytea, so its type has to be found.
_TYPED_TEXT_STARTS = (b"{", b"\\x")

# To DuckDB an oid is a BIGINT, but asyncpg asks how to encode arrays with a parameter of this type.
_OID_ARRAY = "$1::oid[]"


class ResultTypeChangedError(UnsupportedError):
    """Drivers know this message, and prepare the statement again."""

    def __init__(self) -> None:
        super().__init__("cached plan must not change result type")


class PreparedStatement:
    """`parsed` is None for an empty one. A parameter's type is None until something tells it."""

    def __init__(self, parsed: Prepared | None, parameter_oids: Sequence[int] = ()) -> None:
        self.parsed = parsed
        self.sql = parsed.sql if parsed else ""
        self.parameter_types = [pg.BY_OID.get(oid) for oid in parameter_oids]
        self.parameter_types += [None] * (
            (parsed.parameter_count if parsed else 0) - len(parameter_oids)
        )
        if self.parameter_types == [None] and _OID_ARRAY in self.sql:
            self.parameter_types = [pg.BY_OID[pg.OID.array_oid]]
        self._promised: pa.Schema | None = None

    def describe(self, session: Session) -> pa.Schema | None:
        """Settle the parameters' types, and promise the result's."""
        self.parameter_types, self._promised = self._infer(session)
        return self._promised

    def _infer(self, session: Session) -> tuple[list[pg.PgType | None], pa.Schema | None]:
        if self.parsed is None:
            return self.parameter_types, None
        known = [type_ and pg.arrow_type_of(type_) for type_ in self.parameter_types]
        description = session.describe(self.parsed, known)
        pairs = zip(self.parameter_types, description.parameter_types, strict=True)
        settled: list[pg.PgType | None] = [
            given or (pg.TEXT if found is None else pg.pg_type_of(found)) for given, found in pairs
        ]
        return settled, description.schema

    def parse_parameters(
        self, session: Session, values: Sequence[bytes | None], format_codes: Sequence[int]
    ) -> list[object]:
        if len(values) != len(self.parameter_types):
            counts = f"{len(values)} parameters, but the statement has {len(self.parameter_types)}"
            raise InputError(f"Bind supplies {counts}", "08P01")
        formats = messages.formats_for(format_codes, len(values))
        parameters: list[object] = []
        inferred: list[pg.PgType | None] = []
        for index, (value, is_binary) in enumerate(zip(values, formats, strict=True)):
            if value is None:
                parameters.append(None)
                continue
            if not self.parameter_types[index] and (
                is_binary or value.startswith(_TYPED_TEXT_STARTS)
            ):
                inferred = inferred or self._infer(session)[0]
                self.parameter_types[index] = inferred[index]
            type_ = self.parameter_types[index]
            if is_binary:
                parameters.append(parse_binary(value, type_))
            else:
                parameters.append(parse_text(messages.decode_text(value), type_))
        return parameters

    def hold_to_description(self, result: Result, time_zone: str) -> None:
        """Give the result the types that were promised, by which the client will decode it.

        DuckDB types a parameter by its value, so `$1 + 1` is narrower on some runs than on others.
        """
        promised, actual = self._promised, result.schema
        if promised is None or actual is None or promised == actual:
            return
        if len(promised) != len(actual):
            raise ResultTypeChangedError
        pairs = enumerate(zip(promised.types, actual.types, strict=True))
        changed = [index for index, (a, b) in pairs if pg.pg_type_of(a) is not pg.pg_type_of(b)]
        if changed and not self.parameter_types:
            raise ResultTypeChangedError

        def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
            arrays = batch.columns
            for index in changed:
                arrays[index] = _converted(arrays[index], promised.field(index).type, time_zone)
            return pa.record_batch(arrays, promised.names)

        result.batches = map(converted, result.batches)


def _converted(array: pa.Array, type_: pa.DataType, time_zone: str) -> pa.Array:
    if array.null_count == len(array):
        return array
    if pg.pg_type_of(type_) in (pg.TEXT, pg.JSON):
        return to_text(array, time_zone)
    try:
        if pg.pg_type_of(type_) is pg.NUMERIC and pa.types.is_integer(array.type):
            return array.cast(pa.decimal128(38))
        return types.conform(array, type_)
    except pa.ArrowException:
        raise ResultTypeChangedError from None
