"""The threads that load watched folders, one for each."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from watchdog.observers import Observer

from stylobate.client.quoting import quote_text
from stylobate.errors import CancelledError, ConflictError, InputError, StylobateError
from stylobate.ingest import metrics
from stylobate.ingest.file_names import files_under
from stylobate.ingest.pipeline import runs
from stylobate.ingest.watch.events import HEARD, EventCollector
from stylobate.ingest.watch.steps import Step
from stylobate.ingest.watch.tracker import Patience, Tracker
from stylobate.query.files.loading import count_load
from stylobate.query.files.options import load_options
from stylobate.query.files.watch_catalog import Watch, stored_watches
from stylobate.query.files.watch_loads import WatchedLoad
from stylobate.query.parsing import Prepared

if TYPE_CHECKING:
    from stylobate.query.engine import Engine

log = logging.getLogger(__name__)

_COMMIT_FILES_MAX = 256
_COMMIT_BYTES_MAX = 256 << 20
_GATHER_SECONDS = 0.03  # Lets a burst of writes share a commit.
_LISTING_SECONDS = 10.0  # Events are lost on network file systems, and when there are too many.
_DEAF_LISTING_SECONDS = 1.0
_LISTING_SHARE = 0.02  # Of the time, in a folder so large that listing is slow.
_TROUBLE_SECONDS = 5.0


class Watchers:
    """The service: keeps one `FolderWatcher` running for each watch in the catalog."""

    def __init__(self, engine: Engine) -> None:
        self.patience = Patience()
        self.running: dict[str, FolderWatcher] = {}
        self._engine = engine
        self._lock = threading.Lock()
        self.follow_catalog()

    def follow_catalog(self) -> None:
        with self._lock:
            self._keep_only(stored_watches(self._engine.store.view()))

    def close(self) -> None:
        with self._lock:
            self._keep_only([])

    def _keep_only(self, watches: Sequence[Watch]) -> None:
        for key, watcher in list(self.running.items()):
            if watcher.watch not in watches:
                self.running.pop(key).stop()
        for watch in watches:
            if watch.key not in self.running:
                self.running[watch.key] = FolderWatcher(self._engine, watch, self.patience)
        metrics.WATCHED_FOLDERS.set(len(self.running))


class FolderWatcher:
    def __init__(self, engine: Engine, watch: Watch, patience: Patience) -> None:
        self.watch = watch
        self.trouble: str | None = None  # What keeps the whole folder from loading.
        self._engine, self._patience = engine, patience
        settings = {"TimeZone": watch.time_zone}
        self._session = engine.open_session(watch.user, is_superuser=True, settings=settings)
        self._events = EventCollector()
        self._observer = Observer()
        self._observed_inode: int | None = None
        self._listing_due = 0.0
        self._retrying = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="stylobate-watch", daemon=True)
        self._thread.start()

    def retry(self) -> None:
        self._retrying.set()
        self._events.wakeup.set()

    def stop(self) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            self._session.cancel("the watch is stopping")
            self._events.wakeup.set()
            self._thread.join(0.1)
        self._session.close()

    def _run(self) -> None:
        self._observer.start()
        while not self._stopping.is_set():
            try:
                self._follow()
            except CancelledError:
                continue
            except Exception as error:
                if self.trouble != str(error):
                    log.error(
                        "cannot watch %r: %s", self.watch.folder, error, exc_info=_is_bug(error)
                    )
                self.trouble = str(error)
                self._stopping.wait(_TROUBLE_SECONDS)
        self._observer.stop()
        self._observer.join()

    def _follow(self) -> None:
        """Starts from the committed marks, so it can be run again after any failure."""
        watch = self.watch
        marks = watch.marks(self._engine.store.view())
        options = load_options(watch.options)
        tracker = Tracker(
            watch.folder, watch.options.get("pattern"), options, marks, self._patience
        )
        self._listing_due = 0.0
        while not self._stopping.is_set():
            self._look(tracker)
            paths = tracker.due_paths()
            for start in range(0, len(paths), _COMMIT_FILES_MAX):
                steps = tracker.steps(paths[start : start + _COMMIT_FILES_MAX], self._events)
                for group in _by_size(steps):
                    self._commit(tracker, group)
            self.trouble = None
            due = tracker.next_due()
            wake_at = self._listing_due if due is None else min(due, self._listing_due)
            self._events.wakeup.wait(max(0.0, wake_at - time.time()))
            self._stopping.wait(_GATHER_SECONDS)

    def _look(self, tracker: Tracker) -> None:
        changes = self._events.take()
        tracker.notice(changes.paths, changes.delivered)
        if self._retrying.is_set():
            self._retrying.clear()
            tracker.retry_failed()
        if changes.needs_listing or time.time() >= self._listing_due:
            started = time.time()
            interval = _LISTING_SECONDS if self._listen() else _DEAF_LISTING_SECONDS
            tracker.notice(files_under(self.watch.folder))
            self._listing_due = time.time() + max(
                interval, (time.time() - started) / _LISTING_SHARE
            )

    def _listen(self) -> bool:
        """Ask for events, afresh if the folder was replaced, and say whether they will come."""
        with os.scandir(self.watch.folder):  # Raises if the folder is gone or closed to us.
            inode = os.stat(self.watch.folder).st_ino
        is_heard = any(emitter.is_alive() for emitter in self._observer.emitters)
        if inode != self._observed_inode or not is_heard:
            self._observer.unschedule_all()
            try:
                self._observer.schedule(
                    self._events, self.watch.folder, recursive=True, event_filter=HEARD
                )
            except OSError as error:
                if inode != self._observed_inode:
                    log.warning(
                        "listing %r every second, for lack of events: %s", self.watch.folder, error
                    )
            self._observed_inode = inode
        return bool(self._observer.emitters)

    def _commit(self, tracker: Tracker, steps: Sequence[Step]) -> None:
        """A group that fails is halved until the bad file stands alone."""
        if self._stopping.is_set():
            raise CancelledError("the watch is stopping")
        if len(steps) == 1 and steps[0].failure and tracker.may_be_half_written(steps[0]):
            return
        statement = WatchedLoad(self.watch, steps)
        try:
            self._session.execute(
                Prepared(f"-- watch {quote_text(self.watch.folder)}", statement, 0)
            )
        except Exception as error:
            is_files_fault = isinstance(error, InputError | ConflictError) or _is_bug(error)
            if not is_files_fault or (len(steps) == 1 and steps[0].failure):
                raise
            if len(steps) > 1:
                self._commit(tracker, steps[: len(steps) // 2])
                self._commit(tracker, steps[len(steps) // 2 :])
            elif _lost_a_race(error) or steps[0].has_changed():
                tracker.again(steps, _GATHER_SECONDS)
            else:
                self._commit(tracker, [steps[0].failed(error)])
            return
        if statement.outcome is not None:
            count_load(statement.outcome, sum(bool(s.file and s.file.loaded_rows) for s in steps))
        for step, mark in zip(steps, statement.marks, strict=True):
            tracker.committed(mark)
            if step.failure is not None:
                metrics.FAILED_FILES.inc()
                log.warning("a watched file was not loaded: %r", step.failure)


def _by_size(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Groups to commit together. A file that has already failed goes alone."""
    yield from ([step] for step in steps if step.failure is not None)
    sound = (step for step in steps if step.failure is None)
    yield from runs(sound, _COMMIT_BYTES_MAX, lambda s: s.mark.stamp.size_bytes - s.mark.offset)


def _lost_a_race(error: Exception) -> bool:
    """To another writer, or to another watch that made the same table first."""
    return isinstance(error, StylobateError) and error.sqlstate in ("40001", "40P01", "42P07")


def _is_bug(error: Exception) -> bool:
    return not isinstance(error, StylobateError | OSError)
