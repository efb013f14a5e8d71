"""The progress bar of `stylobate load`, which the daemon's notices move."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

from stylobate.ingest.file_names import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from stylobate.client.connection import Connection


class ProgressBar:
    """Shown only on a terminal. Other notices wait until it is gone."""

    def __init__(self, connection: "Connection", paths: Sequence[str]) -> None:
        self._connection, self._paths = connection, paths
        self._say = connection.on_notice
        self._messages: list[str] = []
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        self._connection.on_notice = self._hear
        if sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
            )
            self._task = self._bar.add_task("", total=1.0)
            self._show("Loading", 0.0)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._connection.on_notice = self._say
        for message in self._messages:
            self._say(message)

    def sending(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        total_bytes = sum(os.path.getsize(path) for path in self._paths if os.path.isfile(path))
        sent_bytes = 0
        for chunk in chunks:
            sent_bytes += len(chunk)
            self._show("Sending", min(1.0, sent_bytes / total_bytes) if total_bytes else 0.0)
            yield chunk

    def _hear(self, message: str) -> None:
        word, _, share = message.partition(" ")
        if word == "progress" and share.replace(".", "", 1).isdecimal():
            self._show("Loading", float(share))
        else:
            self._messages.append(message)

    def _show(self, verb: str, share: float) -> None:
        if self._bar is not None:
            count = len(self._paths)
            what = (
                repr(printable(os.path.basename(self._paths[0])))
                if count == 1
                else f"{count:,} files"
            )
            self._bar.update(self._task, description=f"{verb} {what}", completed=share)
