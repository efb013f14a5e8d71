"""The top-level keys of JSON documents: what each holds, and their values as columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.errors import LimitError
from stylobate.format.intrinsics import natural
from stylobate.format.variant.parsed import Parsed
from stylobate.format.variant.tape import Tape, Tokens
from stylobate.format.variant.tokeniser import (
    BIG,
    END,
    INTEGER,
    KEY,
    KIND,
    KIND_BITS,
    NEXT,
    OBJECT,
    START,
)
from stylobate.format.variant.values import KIND_NAMES, Profile
from stylobate.ingest.arrays import table_of
from stylobate.runtime.kernels import kernel
from stylobate.scan.variant_casts import cast_values

KEY_COLUMNS_MAX = 1600
_SOUGHT_KEYS_MAX = 3  # For more, it is quicker to sort all of the members.
_SHORT_DIGITS = 15  # A double holds every integer of this many.
_LONG = 1 << KIND_BITS + 1  # Beside the kinds' bits: an integer that may not be so short.


def key_profiles(tape: Tape) -> dict[str, Profile]:
    """In the order in which the keys first appear."""
    seen, order = np.zeros((2, len(tape.keys)), np.int64)
    numbers = order[: _note_kinds(tape.tokens, tape.roots, seen, order)]
    check_key_count(len(numbers))
    found = dict(zip(tape.keys.take(numbers).to_pylist(), seen[numbers].tolist(), strict=True))
    profiles = {
        key: Profile(frozenset(kind for kind in KIND_NAMES if bits >> kind & 1))
        for key, bits in found.items()
    }
    long = [key for key, bits in found.items() if bits & _LONG]
    for key, values in zip(long, _members(tape, tape.roots, long), strict=True):
        profiles[key] = Parsed(tape, values).profile()
    return profiles


def check_key_count(count: int) -> None:
    if count > KEY_COLUMNS_MAX:
        raise LimitError(
            f"it has more than {KEY_COLUMNS_MAX} different top-level keys; "
            "load it into a flex table"
        )


def key_columns(tape: Tape, roots: Tokens, fields: pa.Schema) -> pa.Table:
    columns = [
        cast_values(Parsed(tape, values), type_)
        for values, type_ in zip(_members(tape, roots, fields.names), fields.types, strict=True)
    ]
    return table_of(columns, fields, len(roots))


def _members(tape: Tape, roots: Tokens, keys: list[str]) -> Sequence[Tokens]:
    if len(keys) <= _SOUGHT_KEYS_MAX:
        return [tape.step(roots, key) for key in keys]
    return list(tape.fields(tape.children(roots, OBJECT), keys)[1])


@kernel("int64(int32[:, ::1], ro(int32), int64[::1], int64[::1])")
def _note_kinds(tokens: Any, roots: Any, seen: Any, order: Any) -> int:
    """Set a bit in `seen` for each kind of each key, list those keys, and give their count."""
    count = 0
    for root in roots:
        member = root + 1
        while tokens[root, KIND] == OBJECT and member < tokens[root, NEXT]:
            token = tokens[natural(member)]
            key, kind = natural(token[KEY]), token[KIND] & KIND_BITS
            if not seen[key]:
                order[count] = key
                count += 1
            is_long = kind in (INTEGER, BIG) and token[END] - token[START] > _SHORT_DIGITS
            seen[key] |= 1 << kind | _LONG * is_long
            member = token[NEXT]
    return count
