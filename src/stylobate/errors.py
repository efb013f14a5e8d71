"""Errors, grouped by what the caller does next. Each carries a PostgreSQL SQLSTATE."""

import difflib
from collections.abc import Iterable


class StylobateError(Exception):
    """A failure with a message meant for users: the object, what was found, the way out."""

    sqlstate = "XX000"

    def __init__(self, message: str, sqlstate: str | None = None) -> None:
        super().__init__(message)
        if sqlstate is not None:
            self.sqlstate = sqlstate


class InputError(StylobateError):
    """Fix the statement, option or data, then try again."""

    sqlstate = "22000"


class UnsupportedError(InputError):
    """The request makes sense, but Stylobate does not do it."""

    sqlstate = "0A000"


class LimitError(InputError):
    """The request is past a stated limit."""

    sqlstate = "54000"


class DeniedError(StylobateError):
    """The user lacks a privilege."""

    sqlstate = "42501"


class ConflictError(StylobateError):
    """Another writer got there first; retry."""

    sqlstate = "40001"


class CancelledError(StylobateError):
    """The statement was cancelled or ran out of time."""

    sqlstate = "57014"


class StorageError(StylobateError):
    """The disk refused a read or a write."""

    sqlstate = "58030"


class CorruptionError(StylobateError):
    """Stored data is damaged; repair or restore it."""

    sqlstate = "XX001"


def suggest_nearest(name: str, known: Iterable[str]) -> str:
    """Give the end of an error message that names the closest known name, if one is close.

    >>> suggest_nearest("carier", ["Carrier", "origin"])
    '; did you mean "Carrier"?'
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f'; did you mean "{by_folded[nearest[0]]}"?' if nearest else ""
