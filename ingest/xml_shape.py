"""The elements and attributes that an XML document has, and which elements are its rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from stylobate.errors import InputError, LimitError

_DEPTH_MAX = 64
_PATHS_MAX = 10_000


def local_name(name: str) -> str:
    return name.rpartition(":")[2]


def is_data(attribute: str) -> bool:
    """Namespace declarations and schema hints are not."""
    return attribute.partition(":")[0] not in ("xmlns", "xsi")


@dataclass(slots=True, eq=False)
class Shape:
    """All the elements at one path."""

    path: tuple[str, ...]
    count: int = 0
    repeats: bool = False  # Whether some parent holds more than one.
    has_text: bool = False
    attributes: dict[str, None] = field(default_factory=dict)
    children: dict[str, Shape] = field(default_factory=dict)
    _last_parent: int = -1

    @property
    def is_leaf(self) -> bool:
        return not self.attributes and not self.children

    def below(self) -> Iterator[Shape]:
        for child in self.children.values():
            yield child
            yield from child.below()


class ShapeFinder:
    """Handlers for expat."""

    def __init__(self) -> None:
        self.document = Shape(())
        self._open = [self.document]
        self._path_count = 0

    def start(self, name: str, attributes: dict[str, str]) -> None:
        parent = self._open[-1]
        if (shape := parent.children.get(name)) is None:
            shape = parent.children[name] = Shape((*parent.path, name))
            self._path_count += 1
            if len(shape.path) > _DEPTH_MAX:
                raise LimitError(f"elements nest more than {_DEPTH_MAX} deep")
            if self._path_count > _PATHS_MAX:
                raise LimitError(f"elements have more than {_PATHS_MAX:,} different paths")
        shape.count += 1
        shape.repeats |= shape._last_parent == parent.count
        shape._last_parent = parent.count
        if attributes:
            shape.attributes |= dict.fromkeys(filter(is_data, attributes))
        self._open.append(shape)

    def end(self, name: str) -> None:
        self._open.pop()

    def text(self, text: str) -> None:
        if not text.isspace():
            self._open[-1].has_text = True


def find_rows(document: Shape, records: str | None) -> Shape:
    """`records` is the end of the path to the rows, or to the one element that lists them."""
    (shape,) = document.children.values()
    if records is None:
        if len(shape.children) > 1 and any(below.repeats for below in shape.below()):
            raise InputError(f"say which elements are the rows; {_choices(document)}")
        rows = _listed(shape)
        if rows is shape and len(shape.children) == 1:
            (only,) = shape.children.values()
            return shape if only.is_leaf else only
        return rows
    wanted = tuple(map(local_name, re.split(r"[/.]", records.strip("/."))))
    for shape in document.below():
        if tuple(map(local_name, shape.path[-len(wanted) :])) == wanted:
            return _listed(shape)
    raise InputError(f'no element is at "{records}"; {_choices(document)}')


def _listed(shape: Shape) -> Shape:
    """The elements that this one is merely a list of, or else itself."""
    inner = shape
    while inner.count == 1 and len(inner.children) == 1:
        (inner,) = inner.children.values()
        if inner.repeats:
            return inner
    return shape


def _choices(document: Shape) -> str:
    shapes = sorted(document.below(), key=lambda shape: (not shape.repeats, len(shape.path)))
    return "try " + " or ".join(f"--records {'/'.join(shape.path)}" for shape in shapes[:3])
