"""LIKE, ILIKE and the functions that look for a text, as the scan's `Like`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from stylobate.format.types import VARCHAR
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import Term
from stylobate.scan.request import Column, Expression, Like

_LIKES = ("~~", "!~~", "~~*", "!~~*")
# What stands before and after the text that each function looks for.
_SEARCHES = {
    "contains": (1, 1), "starts_with": (0, 1), "prefix": (0, 1), "^@": (0, 1),
    "ends_with": (1, 0), "suffix": (1, 0),
}  # fmt: skip


class Search(NamedTuple):
    like: Like
    is_exact: bool  # If not, `like` has `%` for some characters that must be looked at.


def as_like(
    call: Term, known: Callable[[Term], Expression | None], constants: Constants
) -> Search | None:
    function, (text, pattern) = call.name, call.args
    if function not in (*_LIKES, *_SEARCHES) or not pattern.is_constant:
        return None
    is_of_lower = text.kind == "call" and text.name in ("lower", "lcase") and not known(text)
    column, pattern = known(text.args[0] if is_of_lower else text), constants.settled(pattern)
    if not isinstance(column, Column) or column.type != VARCHAR or pattern.kind != "string":
        return None
    ignores_case = function.endswith("*")
    sought = pattern.name.encode().lower().decode() if ignores_case else pattern.name
    if function in _SEARCHES:
        before, after = _SEARCHES[function]
        parts, unknown = [""] * before + [sought] + [""] * after, []
    else:
        parts, unknown = sought.split("%"), ["_"]
    if is_lowered := is_of_lower or ignores_case:
        unknown.append(r"[^\x00-\x7f]")
    pieces = [p for part in parts for p in re.split("|".join(unknown), part)] if unknown else parts
    like = Like(column, tuple(pieces), function.startswith("!"), is_lowered)
    return Search(like, is_exact=len(pieces) == len(parts))
