"""A file to read: its bytes, decompressed and as UTF-8, from the start as often as needed."""

import codecs
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.ingest.file_names import printable
from stylobate.runtime.scratch import ScratchFile, ScratchSpace

_CODECS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_STEP_BYTES = 1 << 20
_USUAL_COMPRESSION = 4


class UnreadableError(InputError):
    """The daemon cannot open the file, or found another one at its path."""

    sqlstate = "58P01"


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    """`name` is what the user calls the file: it is shown in messages and hints at the format."""

    name: str
    location: str | pa.Buffer | ScratchFile  # A path, or the bytes themselves.
    size_bytes: int  # As stored. What is appended later is not read.
    inode: tuple[int, int] | None = None  # The device and number that the path must still have.

    @classmethod
    def at_path(cls, path: str) -> "Source":
        name = printable(path)
        try:
            status = os.stat(path)
        except OSError as error:
            raise UnreadableError(f"cannot read {name}: {error.strerror}") from error
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError(f"cannot read {name}: it is not a regular file")
        return cls(name, path, status.st_size, (status.st_dev, status.st_ino))

    @classmethod
    def in_memory(cls, name: str, content: bytes) -> "Source":
        return cls(name, pa.py_buffer(content), len(content))

    def stamp(self) -> tuple[object, ...]:
        """Differs once a file has been written to or replaced."""
        with self.stored() as file:
            return self.inode, self.size_bytes, os.fstat(file.fileno()).st_ctime_ns

    def stored(self) -> pa.NativeFile:
        """The file that holds the stored bytes. It is not mapped, since it may be truncated."""
        if isinstance(self.location, ScratchFile):
            return self.location.open()
        if not isinstance(self.location, str):
            return pa.BufferReader(self.location)
        try:
            file = pa.OSFile(os.fsencode(self.location))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise UnreadableError(f"cannot read {self.name}: {reason}") from error
        status = os.fstat(file.fileno())
        if self.inode not in (None, (status.st_dev, status.st_ino)):
            file.close()
            raise UnreadableError(f"{self.name} was replaced while it was being read")
        return file

    def seekable(self, scratch: ScratchSpace) -> pa.NativeFile:
        """The decompressed bytes, for formats that are read from the end."""
        file = self.stored()
        if not self._codec(file):
            file.seek(0)
            return file
        file.close()
        with closing(ScratchFile(scratch)) as spool, self.open() as stream:
            shutil.copyfileobj(stream, spool, _STEP_BYTES)
            return spool.open()

    def size_estimate(self) -> int:
        """About how many bytes `open` gives, for progress reports."""
        return max(1, self.size_bytes * (_USUAL_COMPRESSION if self.is_compressed() else 1))

    def is_compressed(self) -> bool:
        with self.stored() as file:
            return self._codec(file) is not None

    def _codec(self, file: pa.NativeFile) -> str | None:
        magic = file.read_at(min(4, self.size_bytes), 0)
        return next((codec for start, codec in _CODECS.items() if magic.startswith(start)), None)

    @contextmanager
    def open(self, offset: int = 0, encoding: str | None = None) -> Iterator[pa.NativeFile]:
        """A stream of the decompressed bytes, turned from `encoding` into UTF-8 if one is given.

        `offset` counts the bytes of that stream.
        """
        transcodes = encoding is not None and codecs.lookup(encoding).name != "utf-8"
        with self.stored() as file:
            codec = self._codec(file)
            seek = 0 if codec or transcodes else min(offset, self.size_bytes)
            stream = file.get_stream(seek, self.size_bytes - seek)
            if codec:
                stream = pa.CompressedInputStream(stream, codec)
            if transcodes:
                stream = pa.transcoding_input_stream(stream, encoding, "utf-8")
            while seek < offset and (skipped := stream.read(min(offset - seek, _STEP_BYTES))):
                seek += len(skipped)
            yield stream

    def head(self, size_bytes: int, encoding: str | None = None) -> bytes:
        with self.open(encoding=encoding) as stream:
            return bytes(stream.read(size_bytes))

    def text_encoding(self, chosen: str | None) -> str | None:
        """The user's choice, else UTF-16 where a byte-order mark says so, else None for UTF-8."""
        marked = self.head(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        return chosen or ("utf-16" if marked else None)
