"""Functions that DuckDB calls, a vector at a time, on JSON text that is not a stored column.

They are the code that reads stored paths, so both give the same answers. DuckDB's own JSON
functions would respell numbers, and let the first of a repeated key win.
"""

from collections.abc import Callable
from functools import wraps

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from stylobate.format.ordinals import contiguous
from stylobate.format.types import JSON, VARCHAR, conform, sql_name
from stylobate.format.variant.buffers import lists_from, spread
from stylobate.format.variant.parsed import Parsed
from stylobate.format.variant.tape import parse, try_parse
from stylobate.format.variant.tokeniser import ARRAY, OBJECT
from stylobate.format.variant.walks import flatten
from stylobate.query.semistructured.functions import steps_of
from stylobate.query.semistructured.macros import HELPERS
from stylobate.query.semistructured.regexp_groups import group_edges


def _canonical(texts: pa.Array) -> pa.Array:
    """NULL where the text is not JSON."""
    tape = parse(try_parse(texts)[0].canonical_text())
    return tape.canonical_text()


def _fault(texts: pa.Array) -> pa.Array:
    faults = try_parse(texts)[1]
    messages = [str(fault.error(f"byte {fault.position + 1}")) for fault in faults]
    places = np.array([fault.document for fault in faults], np.int64)
    return spread(pa.array(messages, VARCHAR), places, len(texts))


def _get(documents: pa.Array, paths: pa.Array) -> pa.Array:
    tape = parse(documents)
    found = np.zeros(len(documents), np.int32)
    coded = paths.dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy()
    for code, text in enumerate(coded.dictionary.to_pylist()):
        found[codes == code] = tape.follow(tape.roots[codes == code], steps_of(text))
    return Parsed(tape, found).json()


def _elements(documents: pa.Array) -> pa.Array:
    tape = parse(documents)
    offsets, elements, _ = tape.children(tape.roots, ARRAY)
    return lists_from(offsets, Parsed(tape, elements).json(), tape.kinds(tape.roots) == ARRAY)


def _members(documents: pa.Array) -> pa.Array:
    tape = parse(documents)
    offsets, values, keys = tape.children(tape.roots, OBJECT)
    columns = [tape.keys.take(keys), Parsed(tape, values).json()]
    members = pa.StructArray.from_arrays(columns, ["key", "value"])
    return lists_from(offsets, members, tape.kinds(tape.roots) == OBJECT)


def _flatten(documents: pa.Array, options: pa.Array) -> pa.Array:
    """`options` is a constant: words with spaces between them."""
    words = options[0].as_py().split()
    kinds = [kind for word, kind in (("object", OBJECT), ("array", ARRAY)) if word in words]
    return flatten(parse(documents), kinds, "recursive" in words, words)


_MEMBER = pa.struct({"key": VARCHAR, "value": JSON})
_FLATTENED = pa.struct(
    {"key": VARCHAR, "path": VARCHAR, "index": pa.int64(), "value": JSON, "this": JSON}
)
_FUNCTIONS: dict[str, tuple[Callable[..., pa.Array], int, pa.DataType]] = {
    "variant_canonical": (_canonical, 1, JSON),
    "variant_fault": (_fault, 1, VARCHAR),
    "variant_get": (_get, 2, JSON),
    "variant_elements": (_elements, 1, pa.list_(JSON)),
    "variant_members": (_members, 1, pa.list_(_MEMBER)),
    "variant_flatten": (_flatten, 2, pa.list_(_FLATTENED)),
    "regexp_group_edges": (group_edges, 3, pa.list_(pa.int64())),
}


def define_functions(connection: duckdb.DuckDBPyConnection) -> None:
    for name, (function, arity, returns) in _FUNCTIONS.items():
        connection.create_function(
            name,
            _on_strings(function, returns),
            ["VARCHAR"] * arity,
            connection.sqltype(sql_name(returns)),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )
    connection.execute(";".join(f"CREATE MACRO {name}{body}" for name, body in HELPERS.items()))


def _on_strings(function: Callable[..., pa.Array], returns: pa.DataType) -> Callable[..., pa.Array]:
    @wraps(function)
    def call(*columns: pa.ChunkedArray) -> pa.Array:
        strings = (conform(contiguous(column), VARCHAR) for column in columns)
        return conform(function(*strings), returns)

    return call
