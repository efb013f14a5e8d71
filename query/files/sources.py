"""The files of a statement: paths on the server, or what the client sends."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from typing import TYPE_CHECKING

from stylobate.errors import InputError
from stylobate.ingest import bundle
from stylobate.ingest.file_names import expand, printable
from stylobate.ingest.source import Source, UnreadableError
from stylobate.runtime.scratch import ScratchFile

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def server_files(patterns: Iterable[str], any_extension: bool) -> list[Source]:
    paths = (expand(server_path(pattern), any_extension) for pattern in patterns)
    return [Source.at_path(path) for path in dict.fromkeys(chain.from_iterable(paths))]


def server_path(path: str) -> str:
    if not os.path.isabs(path) or "\0" in path:
        raise InputError(
            f'"{path}" is not an absolute path on the server; '
            "`stylobate load` and `stylobate export` take the paths of your own files",
            "42602",
        )
    return path


class Upload:
    """Holds what is sent until the statement ends, since it may have to be read twice."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._room_bytes = execution.engine.options.memory.run_bytes // 4
        self._files = ExitStack()
        execution.on_close(self._files.close)

    def hold(self, name: str, chunks: Iterator[bytes]) -> Source:
        held = self._files.enter_context(
            closing(ScratchFile(self._execution.engine.scratch, self._room_bytes))
        )
        for chunk in chunks:
            self._execution.cancel.check()
            held.write(chunk)
        held.open().close()  # That writes out its end, before threads share it.
        self._room_bytes -= held.held_bytes
        return Source(name, held, held.size_bytes)

    def hold_bundle(self, chunks: Iterator[bytes]) -> Iterator[Source]:
        for entry, content in bundle.unpack(chunks):
            source = self.hold(printable(entry["name"]), content)
            if "path" in entry:
                self._execution.require_superuser("have the daemon open a file")
                source = _same_file(source.name, str(entry["path"]), entry.get("identity"))
            yield source


def _same_file(name: str, path: str, identity: object) -> Source:
    """The sender has opened a file with this identity, so it may read what we will."""
    try:
        status = os.stat(server_path(path))
    except OSError:
        status = None
    if status is None or bundle.identity(status) != identity or not os.access(path, os.R_OK):
        raise UnreadableError(f"the daemon does not find the same file at {printable(path)}")
    return Source(name, path, status.st_size, (status.st_dev, status.st_ino))
