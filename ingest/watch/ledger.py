"""Decides whether a file in a watched folder is new, or is one that is partly loaded.

A file continues a mark if it starts with the bytes that the mark has loaded, and is plausibly the
same file: it has that inode, or a name that rotation would give it. So each of these is followed:

    app.csv grows                          same inode
    app.csv is renamed app.csv.1           same inode; the next app.csv starts differently
    app.csv is copied, then truncated      the copy takes over once the original has lost the bytes
    app.csv.1 becomes app.csv.2.gz         likewise, once the original is gone

Two unrelated names with the same content are two files, and both load.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto

from stylobate.ingest.file_names import base_name
from stylobate.ingest.source import Source
from stylobate.ingest.watch.content import DAMAGE, Content
from stylobate.ingest.watch.marks import Mark, Stamp

Clue = tuple[str, int | str]  # A head, with an inode or with the stem of a path.


class Verdict(Enum):
    NEW = auto()
    CONTINUES = auto()
    COVERED = auto()  # A copy that has less than was loaded from the original.
    WAIT = auto()


class Ledger:
    """The committed marks of one folder."""

    def __init__(self, marks: Iterable[Mark], encoding: str | None) -> None:
        self.marks: dict[str, Mark] = {}
        self._encoding = encoding
        self._by_clue: defaultdict[Clue, set[str]] = defaultdict(set)
        self._unstarted: dict[str, str] = {}  # By path: those that failed before their first row.
        for mark in marks:
            self.add(mark)

    def add(self, mark: Mark) -> None:
        self.marks[mark.id] = mark
        if not mark.offset:
            self._unstarted[mark.path] = mark.id
            return
        self._unstarted.pop(mark.path, None)
        for key in (mark.stamp.inode, stem_of(mark.path), stem_of(mark.first_path)):
            self._by_clue[mark.head, key].add(mark.id)

    def unstarted(self, path: str) -> Mark | None:
        return self.marks.get(self._unstarted.get(path, ""))

    def identify(
        self, content: Content, stamp: Stamp, clues: Iterable[Clue], is_quiet: bool
    ) -> tuple[Verdict, Mark | None]:
        """A file `is_quiet` if a copy or a rewrite of it would surely have finished by now."""
        ids = {id_ for clue in clues for id_ in self._by_clue.get(clue, ())}
        marks = sorted(
            (self.marks[id_] for id_ in ids),
            key=lambda mark: (mark.stamp.inode != stamp.inode, -mark.seen_at),
        )
        outcome: tuple[Verdict, Mark | None] = Verdict.NEW, None
        for mark in marks:
            verdict = self._compare(content, stamp, mark, is_quiet)
            if verdict is Verdict.CONTINUES:
                return verdict, mark
            if verdict is not Verdict.NEW and outcome[0] is not Verdict.WAIT:
                outcome = verdict, mark
        return outcome

    def _compare(self, content: Content, stamp: Stamp, mark: Mark, is_quiet: bool) -> Verdict:
        path = str(content.source.location)
        tail = content.tail(mark.offset)
        if tail not in (None, mark.tail):
            return Verdict.NEW
        patiently = Verdict.NEW if is_quiet else Verdict.WAIT
        if stamp.inode == mark.stamp.inode or path == mark.path:
            if tail is None:  # It may be being written again, with the same rows and more.
                return patiently
            if _reuses_inode(path, stamp, mark):
                return Verdict.NEW
            return Verdict.CONTINUES
        is_rotation = base_name(path) in (base_name(mark.path), base_name(mark.first_path))
        original = self._original(mark)
        if original is not None and original.tail(mark.offset) == mark.tail:
            return Verdict.WAIT if is_rotation and path.startswith(mark.path) else patiently
        if tail is not None:
            return Verdict.CONTINUES
        if not is_quiet:
            return Verdict.WAIT
        return Verdict.COVERED if is_rotation or original is not None else Verdict.NEW

    def _original(self, mark: Mark) -> Content | None:
        """The file that the mark was made from, if it is still in its place."""
        with suppress(*DAMAGE):
            source = Source.at_path(mark.path)
            if source.inode is not None and source.inode[1] == mark.stamp.inode:
                return Content(source, self._encoding)
        return None


def clues_of(content: Content, stamp: Stamp) -> set[Clue]:
    keys: list[int | str] = [stamp.inode, *_stems_rotated_into(str(content.source.location))]
    return {(head, key) for head in content.heads() for key in keys}


def stem_of(path: str) -> str:
    return os.path.splitext(base_name(path))[0]


def _stems_rotated_into(path: str) -> Iterator[str]:
    """
    >>> list(_stems_rotated_into("/in/app-01.csv"))
    ['/in/app', '/in/app-01', '/in/app-01.csv']
    """
    start = path.rfind("/") + 2
    return (path[: cut.start()] for cut in re.compile(r"[\W_]|$").finditer(path, start))


def _reuses_inode(path: str, stamp: Stamp, mark: Mark) -> bool:
    """A rename keeps the time of the last write, so this is another file with the same content."""
    return (
        stem_of(mark.path) not in _stems_rotated_into(path)
        and stamp.size_bytes == mark.stamp.size_bytes
        and stamp.modified_ns != mark.stamp.modified_ns
    )
