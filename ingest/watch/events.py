"""Collects what the operating system says has happened in a folder."""

import os
import threading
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
        self.being_written: set[str] = set()
        self._changes = Changes(needs_listing=True)
        self._lock = threading.Lock()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path, new_path = os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        with self._lock:
            self._changes.needs_listing |= event.is_directory
            self._changes.paths |= {path, new_path} - {""}
            if isinstance(event, events.FileModifiedEvent):
                self.being_written.add(path)
            elif not isinstance(event, events.FileCreatedEvent):
                self.being_written.discard(path)
            if new_path and (os.path.basename(path)[0] == "." or not format_by_extension(path)):
                self._changes.delivered.add(new_path)
        self.wakeup.set()

    def take(self) -> Changes:
        with self._lock:
            self.wakeup.clear()
            changes, self._changes = self._changes, Changes()
        return changes
