"""The daemon's error reports, as exceptions."""

from collections.abc import Mapping

from stylobate import errors

_SHOWN_CHARACTERS = 40  # On each side of an error's place.
_BY_SQLSTATE_PREFIX: dict[str, type[errors.StylobateError]] = {
    "0A": errors.UnsupportedError,
    "22": errors.InputError,
    "23": errors.InputError,
    "28": errors.DeniedError,
    "40": errors.ConflictError,
    "42501": errors.DeniedError,
    "42": errors.InputError,
    "54": errors.LimitError,
    "57014": errors.CancelledError,
    "58": errors.StorageError,
    "XX001": errors.CorruptionError,
}


def statement_error(fields: Mapping[str, str], sql: str) -> errors.StylobateError:
    sqlstate, message = fields["C"], fields["M"].strip()
    if "P" in fields:
        message += "\n" + _pointed_at(sql, int(fields["P"]) - 1)
    kinds = (kind for start, kind in _BY_SQLSTATE_PREFIX.items() if sqlstate.startswith(start))
    return next(kinds, errors.StylobateError)(message, sqlstate)


def _pointed_at(sql: str, position: int) -> str:
    r"""
    >>> print(_pointed_at("SELECT 1,\n  oops\nFROM t", 12))
    LINE 2:   oops
              ^
    """
    *earlier, before = sql[:position].replace("\t", " ").split("\n")
    after = sql[position:].partition("\n")[0].rstrip()
    if len(before) > _SHOWN_CHARACTERS:
        before = "..." + before[-_SHOWN_CHARACTERS:]
    if len(after) > _SHOWN_CHARACTERS:
        after = after[:_SHOWN_CHARACTERS] + "..."
    start = f"LINE {len(earlier) + 1}: {before}"
    return f"{start}{after}\n{' ' * len(start)}^"
