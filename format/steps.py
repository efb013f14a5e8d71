"""The steps of a path into a nested or VARIANT value.

A string is a field, a member or a map's key. An integer is a map's key or an index, which counts
from 1 in a list, from 0 in a VARIANT, and from the end when negative. A step that leads nowhere
gives NULL.
"""

import json
import re
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

import pyarrow as pa

from stylobate.format.types import VARIANT


class Mark(Enum):
    EACH = "[*]"  # The rest of the path in every element, as a list.
    LENGTH = "[length]"  # Last only: the number of elements or entries.
    INDEX = "[index]"  # Last only, after EACH in unnested rows: the element's place, from 0.


@dataclass(frozen=True, slots=True)
class Contains:
    """Last only: whether a typed list has this element, or a map this key."""

    value: str | int


Step: TypeAlias = str | int | Mark | Contains
Path: TypeAlias = tuple[Step, ...]


def type_after(type_: pa.DataType, step: Step) -> pa.DataType:
    """The type of a field, an element or a map's value."""
    if pa.types.is_struct(type_):
        return type_.field(step).type
    if pa.types.is_map(type_):
        return type_.item_type
    return VARIANT if type_ == VARIANT else type_.value_type


def typed_depth(type_: pa.DataType, path: Path) -> int:
    """How many of the path's steps come before it enters a VARIANT."""
    for depth, step in enumerate(path):
        if type_ == VARIANT:
            return depth
        type_ = type_after(type_, step)
    return len(path)


def path_text(path: Path) -> str:
    """A path as users write it after the colon.

    >>> path_text(("a", 0, "b.c", Mark.EACH))
    'a[0]."b.c"[*]'
    """
    return "".join(map(step_text, path)).removeprefix(".")


def step_text(step: Step) -> str:
    if isinstance(step, Mark):
        return step.value
    if isinstance(step, Contains):
        return f"[contains {json.dumps(step.value)}]"
    if isinstance(step, int):
        return f"[{step}]"
    plain = re.fullmatch(r"[A-Za-z_]\w*", step, re.ASCII)
    return f".{step}" if plain else '."' + step.replace('"', '""') + '"'


_STEP = re.compile(
    r"""\[(?P<index>-?\d+)\]
      | \['(?P<single>(?:[^']|'')*)'\]
      | (?:^|\.)"(?P<double>(?:[^"]|"")*)" | \["(?P<bracketed>(?:[^"]|"")*)"\]
      | (?:^|\.)(?P<bare>[^.\["]+)""",
    re.VERBOSE,
)


def parse_path(text: str) -> tuple[str | int, ...] | None:
    """The keys and indexes in a written path, or None if it is malformed.

    >>> parse_path('a[0]."b.c"')
    ('a', 0, 'b.c')
    """
    steps: list[str | int] = []
    position = 0
    while position < len(text):
        if not (match := _STEP.match(text, position)):
            return None
        position, spelling = match.end(), match[match.lastgroup or 0]
        if match.lastgroup == "index":
            steps.append(int(spelling))
        elif match.lastgroup == "single":
            steps.append(spelling.replace("''", "'"))
        else:
            steps.append(spelling.replace('""', '"'))
    return tuple(steps)
