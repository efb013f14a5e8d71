"""Collects what the operating system says has happened in a folder."""

import fcntl
import os
import signal
import sys
import threading
import time
from dataclasses import dataclass, field

from watchdog import events

from stylobate.ingest.file_names import format_by_extension

HEARD = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
]


@dataclass(slots=True)
class Changes:
    paths: set[str] = field(default_factory=set)
    delivered: set[str] = field(default_factory=set)  # Renamed from a temporary name, so whole.
    needs_listing: bool = False


class EventCollector(events.FileSystemEventHandler):
    """Events only say where to look. A lost one delays a file until the next listing."""

    def __init__(self) -> None:
        self.wakeup = threading.Event()
        self._being_written: set[str] = set()
        self._started_ns = time.time_ns()
        self._changes = Changes(needs_listing=True)
        self._lock = threading.Lock()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path, new_path = os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        with self._lock:
            self._changes.needs_listing |= event.is_directory
            self._changes.paths |= {path, new_path} - {""}
            if isinstance(event, events.FileModifiedEvent):
                self._being_written.add(path)
            elif not isinstance(event, events.FileCreatedEvent):
                self._being_written.discard(path)
            if new_path and (os.path.basename(path)[0] == "." or not format_by_extension(path)):
                self._changes.delivered.add(new_path)
        self.wakeup.set()

    def may_be_open(self, path: str, changed_ns: int) -> bool:
        """Whether the file's last write may not have been followed by a close."""
        return path in self._being_written or changed_ns < self._started_ns

    def take(self) -> Changes:
        with self._lock:
            self.wakeup.clear()
            changes, self._changes = self._changes, Changes()
        return changes


def has_writer(path: str) -> bool | None:
    """Linux refuses a read lease on a file that is open for writing. Only its owner may ask."""
    if sys.platform != "linux":
        return None
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        # A writer that comes during the lease causes a signal, and the default one is fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False
