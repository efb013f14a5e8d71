"""Reads XML. A row's attributes and child elements are its columns.

An element that repeats is a list, and one with parts is a struct. The first pass finds these
shapes and, if there are nested values, a second infers their types.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeAlias
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.types import VARCHAR
from stylobate.ingest.arrays import table_of
from stylobate.ingest.inference import TextColumn
from stylobate.ingest.names import distinct_names
from stylobate.ingest.reader import Chunk, Piece, Reader, ready, untyped_field
from stylobate.ingest.text_values import Reading, TextRules, read_text
from stylobate.ingest.xml_shape import Shape, ShapeFinder, find_rows, local_name
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, Predicate

_FEED_BYTES = 1 << 20
_TEXT = "#text"
# Holds "@name" -> an attribute, a child's name -> those children, and "#text" -> pieces of text.
Element: TypeAlias = dict[str, Any]
Leaf: TypeAlias = tuple[Shape, str]
Typing: TypeAlias = Callable[[Leaf, pa.Array], pa.Array]  # Converts the values at the bottom.


class _RowCollector:
    """Handlers for expat."""

    def __init__(self, path: tuple[str, ...], parser: expat.XMLParserType) -> None:
        self.rows: list[Element] = []
        self.lines: list[int] = []
        self._path, self._parser = list(path), parser
        self._outside: list[str] = []
        self._open: list[Element] = []
        self._line = 0

    def start(self, name: str, attributes: dict[str, str]) -> None:
        element: Element = {f"@{key}": value for key, value in attributes.items()}
        if self._open:
            self._open[-1].setdefault(name, []).append(element)
        elif [*self._outside, name] == self._path:
            self._line = self._parser.CurrentLineNumber
        else:
            self._outside.append(name)
            return
        self._open.append(element)

    def end(self, name: str) -> None:
        if not self._open:
            self._outside.pop()
            return
        element = self._open.pop()
        if not self._open:
            self.rows.append(element)
            self.lines.append(self._line)

    def text(self, text: str) -> None:
        if self._open:
            self._open[-1].setdefault(_TEXT, []).append(text)


class XmlReader(Reader):
    @lazy
    def _rows(self) -> Shape:
        finder = ShapeFinder()
        for _ in self._feed(self._parser(), finder):
            pass
        return find_rows(finder.document, self.options.records)

    @lazy
    def _rules(self) -> TextRules:
        """Inference makes up no offset, so the time zone is of no account."""
        return TextRules.of(self.options, "UTC")

    @lazy
    def _readings(self) -> dict[Leaf, Reading]:
        """How to read each value below the top level."""
        nested = [key for key in _parts(self._rows) if not _is_flat(self._rows, key)]
        columns: dict[Leaf, TextColumn] = {}
        changed = bool(nested)

        def observe(leaf: Leaf, texts: pa.Array) -> pa.Array:
            nonlocal changed
            column = columns.setdefault(leaf, TextColumn("/".join(leaf[0].path), None, self._rules))
            known = bool(column.readings)
            changed |= column.observe(texts, self.spellings) and known
            return texts

        while changed:  # A widened type has to be checked against the earlier values.
            changed = False
            for rows, _, _ in self._batches():
                for key in nested:
                    _part(self._rows, key, rows, observe)
        return {leaf: column.settle(()) for leaf, column in columns.items() if column.readings}

    @lazy
    def schema(self) -> pa.Schema:
        parts = _parts(self._rows)
        return pa.schema(
            untyped_field(name) if _is_flat(self._rows, key) else (name, self._column(key, []).type)
            for key, name in parts.items()
        )

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        keys = list(_parts(self._rows))
        fields = self.fields_at(columns)
        for rows, lines, progress in self._batches():
            arrays = [self._column(keys[position], rows) for position in columns]
            table = table_of(arrays, fields, len(rows))
            yield ready(Chunk(table, np.array(lines, np.int64), progress=progress))

    def _column(self, key: str, rows: list[Element]) -> pa.Array:
        def typed(leaf: Leaf, texts: pa.Array) -> pa.Array:
            return read_text(texts, self._readings.get(leaf, Reading(VARCHAR)), self._rules).values

        return _part(self._rows, key, rows, typed)

    def _batches(self) -> Iterator[tuple[list[Element], list[int], float]]:
        parser = self._parser()
        collector = _RowCollector(self._rows.path, parser)
        for progress in self._feed(parser, collector):
            if collector.rows:
                yield collector.rows, collector.lines, progress
                collector.rows, collector.lines = [], []

    def _parser(self) -> expat.XMLParserType:
        """It fetches no external entity, and expat limits how far internal ones expand."""
        parser = expat.ParserCreate("utf-8" if self.options.encoding else None)
        parser.buffer_text = True
        parser.ExternalEntityRefHandler = lambda *_: 0
        return parser

    def _feed(
        self, parser: expat.XMLParserType, handlers: ShapeFinder | _RowCollector
    ) -> Iterator[float]:
        parser.StartElementHandler = handlers.start
        parser.EndElementHandler = handlers.end
        parser.CharacterDataHandler = handlers.text
        size, done = self.source.size_estimate(), 0
        with self.source.open(encoding=self.options.encoding) as stream:
            while True:
                text = stream.read(_FEED_BYTES)
                try:
                    parser.Parse(text, not text)
                except (expat.ExpatError, ValueError, LookupError) as error:
                    if not done and not text:
                        raise InputError("the file is empty", "2200M") from error
                    hint = "; if the text is not UTF-8, give --encoding"
                    hint = hint if "token" in str(error) or "encoding" in str(error) else ""
                    raise InputError(f"bad XML: {error}{hint}", "2200M") from error
                yield min(1.0, (done := done + len(text)) / size)
                if not text:
                    return


def _parts(shape: Shape) -> dict[str, str]:
    """The name of the column or field for each key of these elements."""
    keys = [*(f"@{name}" for name in shape.attributes), *shape.children]
    names = [local_name(key.removeprefix("@")) for key in keys]
    if shape.has_text or not keys:
        keys, names = [*keys, _TEXT], [*names, "value"]
    return dict(zip(keys, distinct_names(names), strict=True))


def _is_flat(shape: Shape, key: str) -> bool:
    child = shape.children.get(key)
    return child is None or (child.is_leaf and not child.repeats)


def _part(shape: Shape, key: str, elements: Sequence[Element | None], typed: Typing) -> pa.Array:
    """One part of each element."""
    found = [element.get(key) if element else None for element in elements]
    if (child := shape.children.get(key)) is None:
        texts = [text and "".join(text) for text in found] if key == _TEXT else found
        return typed((shape, key), pa.array(texts, VARCHAR))
    if not child.repeats:
        return _whole(child, [children and children[0] for children in found], typed)
    offsets = accumulate((len(children or ()) for children in found), initial=0)
    return pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32()),
        _whole(child, [each for children in found for each in children or ()], typed),
        mask=pa.array([children is None for children in found], pa.bool_()),
    )


def _whole(shape: Shape, elements: Sequence[Element | None], typed: Typing) -> pa.Array:
    if shape.is_leaf:
        return _part(shape, _TEXT, elements, typed)
    parts = _parts(shape)
    return pa.StructArray.from_arrays(
        [_part(shape, key, elements, typed) for key in parts],
        list(parts.values()),
        mask=pa.array([element is None for element in elements], pa.bool_()),
    )
