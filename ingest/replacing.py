"""Writes an exported file so that a failure leaves what was there before."""

import os
import stat
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from stylobate.ingest.pipeline import runs
from stylobate.runtime.pool import background_threads

_STRETCH_BYTES = 4 << 20
_STRETCHES_WAITING_MAX = 2


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A hidden draft takes the file's place when the block ends. A pipe or device is written."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as special:
            yield special
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_behind(file: BinaryIO, chunks: Iterable[Any]) -> None:
    """Write on another thread while the next chunks are made."""

    def write(stretch: list[Any]) -> None:
        file.writelines(stretch)
        with suppress(OSError):  # A pipe takes no advice.
            # This starts the disk, so that little is left for fsync, and frees what it has taken.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    waiting: deque[Future[None]] = deque()
    with background_threads(1, "export") as writer:
        for stretch in runs(chunks, _STRETCH_BYTES, len):
            if not waiting and sum(map(len, stretch)) < _STRETCH_BYTES:  # It is the only one.
                file.writelines(stretch)
                continue
            waiting.append(writer.submit(write, stretch))
            if len(waiting) > _STRETCHES_WAITING_MAX:
                waiting.popleft().result()
    for writing in waiting:
        writing.result()
