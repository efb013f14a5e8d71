"""Finds the parts of a folder's files that are ready to load, and when to look again."""

import os
import stat
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace

from stylobate.ingest.file_names import is_watched, printable
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.source import Source
from stylobate.ingest.watch.content import DAMAGE, Content
from stylobate.ingest.watch.events import EventCollector, has_writer
from stylobate.ingest.watch.ledger import Clue, Ledger, Verdict, clues_of, stem_of
from stylobate.ingest.watch.marks import Mark, Stamp
from stylobate.ingest.watch.steps import Step, reading_step


@dataclass(frozen=True, slots=True)
class Patience:
    """Seconds without a write, after which:"""

    failure: float = 1.0  # a file that cannot be read is bad, rather than half written;
    ending: float = 5.0  # a last line needs no line end, and a copy is a file of its own;
    open_ending: float = 300.0  # the same, where nothing tells whether the file was closed.


class Tracker:
    """For one thread. Paths go in through `notice`, and come out of `steps` when they are due."""

    def __init__(
        self,
        folder: str,
        pattern: str | None,
        options: LoadOptions,
        marks: Iterable[Mark],
        patience: Patience,
    ) -> None:
        self._folder, self._pattern, self._options = folder, pattern, options
        self._patience = patience
        self._ledger = Ledger(marks, options.encoding)
        marks = sorted(self._ledger.marks.values(), key=lambda mark: mark.seen_at)
        self._finished = {mark.path: mark.stamp for mark in marks if mark.is_finished}
        self._inodes = {mark.stamp.inode for mark in marks}
        self._due: dict[str, float] = {}
        self._delivered: set[str] = set()
        self._failing_since: dict[str, float] = {}

    def notice(self, paths: Iterable[str], delivered: Iterable[str] = ()) -> None:
        backing_off = self._failing_since.keys() & self._due.keys()
        self._due |= {path: 0.0 for path in paths if path not in backing_off}
        self._delivered.update(delivered)

    def retry_failed(self) -> None:
        for mark in self._ledger.marks.values():
            if mark.state == "failed":
                self._finished.pop(mark.path, None)
                self._due[mark.path] = 0.0

    def next_due(self) -> float | None:
        return min(self._due.values(), default=None)

    def due_paths(self) -> list[str]:
        """An original comes before its copies, whose names are longer."""
        now = time.time()
        paths = [path for path, due in self._due.items() if due <= now]
        return sorted(paths, key=lambda path: (len(path), path))

    def steps(self, paths: Iterable[str], events: EventCollector) -> list[Step]:
        """Steps that can commit together: no two of them may be about the same records."""
        steps = []
        claimed: set[Clue | str] = set()
        for path in paths:
            del self._due[path]
            try:
                status = os.lstat(path)
            except OSError:
                self._finished.pop(path, None)
                self._failing_since.pop(path, None)
                self._delivered.discard(path)
                continue
            stamp = Stamp.of(status)
            is_file = stat.S_ISREG(status.st_mode) and status.st_size > 0
            is_ours = is_file and (self._wants(path) or stamp.inode in self._inodes)
            if is_ours and self._finished.get(path) != stamp:
                source = Source(
                    printable(path), path, stamp.size_bytes, (status.st_dev, stamp.inode)
                )
                if step := self._step(source, stamp, events, claimed):
                    steps.append(step)
        return steps

    def committed(self, mark: Mark) -> None:
        if mark.is_worth_keeping:
            self._ledger.add(mark)
            self._inodes.add(mark.stamp.inode)
        self._delivered.discard(mark.path)
        self._failing_since.pop(mark.path, None)
        if mark.is_finished:
            self._finished[mark.path] = mark.stamp
        else:
            self._postpone(mark.path, mark.stamp)

    def again(self, steps: Iterable[Step], seconds: float) -> None:
        self._due |= {step.mark.path: time.time() + seconds for step in steps}

    def may_be_half_written(self, step: Step) -> bool:
        """If so, the file that failed is looked at again soon."""
        since = self._failing_since.setdefault(step.mark.path, time.time())
        is_fresh = _age(step.mark.stamp) < self._patience.failure
        if not is_fresh or time.time() - since > 30 * self._patience.failure:
            return False
        self.again([step], max(self._patience.failure / 5, (time.time() - since) / 4))
        return True

    def _wants(self, path: str) -> bool:
        relative = path.removeprefix(self._folder).lstrip(os.sep)
        return is_watched(relative, self._pattern, self._options.format is not None)

    def _step(
        self, source: Source, stamp: Stamp, events: EventCollector, claimed: set[Clue | str]
    ) -> Step | None:
        path = str(source.location)
        unstarted = self._ledger.unstarted(path)
        mark = replace(unstarted or Mark(uuid.uuid4().hex, path, path, stamp), stamp=stamp)
        try:
            is_quiet = self._is_quiet(path, stamp, events)
            content = Content(source, self._options.encoding)
            edges = content.edges()
            clues = clues_of(content, stamp)
            verdict, known = self._ledger.identify(content, stamp, clues, is_quiet)
            if not claimed.isdisjoint(clues) or (known and known.id in claimed):
                self._due[path] = 0.0
                return None
            if verdict is Verdict.WAIT:
                self._postpone(path, stamp)
                return None
            if verdict is not Verdict.CONTINUES and not self._wants(path):
                return None
            if verdict is Verdict.CONTINUES and known is not None:
                mark = replace(known, path=path, stamp=stamp)
            heads = content.heads()
            claimed |= {mark.id, (heads[0], stamp.inode), (heads[0], stem_of(path))}
            if verdict is Verdict.COVERED:
                end = content.length()
                return Step(replace(mark, offset=end, head=heads[0], tail=content.tail(end) or ""))
            is_whole = is_quiet or source.is_compressed() or path in self._delivered
            return reading_step(mark, content, edges, growing=not is_whole)
        except DAMAGE as error:
            return Step(mark).failed(error)

    def _is_quiet(self, path: str, stamp: Stamp, events: EventCollector) -> bool:
        """Whether its writer has finished. One that buffers may rest in mid-line for hours."""
        if _age(stamp) < self._patience.ending:
            return False
        if (is_open := has_writer(path)) is not None:
            return not is_open
        may_be_open = events.may_be_open(path, stamp.changed_ns)
        return not may_be_open or _age(stamp) >= self._patience.open_ending

    def _postpone(self, path: str, stamp: Stamp) -> None:
        """The longer a file has lain, the less often it is looked at."""
        age = _age(stamp)
        left = self._patience.ending - age
        self._due[path] = time.time() + (min(left, 1.0) if left > 0 else min(age / 4, 60.0))


def _age(stamp: Stamp) -> float:
    """By the time of the inode, since copying tools set the time of the last write back."""
    return time.time() - stamp.changed_ns / 1e9
