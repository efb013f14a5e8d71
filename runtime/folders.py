"""A folder that other machines can reach too: a path, or a prefix in an S3-compatible store."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pyarrow import fs

from stylobate.client.s3_url import S3Url, is_url
from stylobate.errors import StorageError

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Folder:
    """Plain data, so it can go to a worker. Failures are `StorageError`s that show no key."""

    address: str = field(repr=False)

    @staticmethod
    def at(place: str | os.PathLike[str]) -> Folder:
        text = os.fspath(place)
        if is_url(text):
            return Folder(S3Url.parse(text).with_environment().in_full())
        return Folder(os.path.abspath(text))

    def __str__(self) -> str:
        return str(S3Url.parse(self.address)) if is_url(self.address) else self.address

    def sizes(self, inner: str = "") -> dict[str, int]:
        """The size of each entry of a folder in it, by name. A missing folder has none."""
        with self._reaching("list", inner) as (system, path):
            entries = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return {entry.base_name: entry.size or 0 for entry in entries}

    def read(self, name: str) -> bytes:
        with self._reaching("read", name) as (system, path), system.open_input_file(path) as file:
            return bytes(file.read())

    def read_range(self, name: str, offset: int, size_bytes: int) -> bytes:
        """Of a file that never changes."""
        with self._reaching("read", name) as (system, path):
            if not is_url(self.address):  # No descriptor is kept, so a removed file frees its room.
                with system.open_input_file(path) as file:
                    return bytes(file.read_at(size_bytes, offset))
            return bytes(_open_object(self.address, path).read_at(size_bytes, offset))

    def write(self, name: str, data: bytes) -> None:
        """In an object store, the object appears whole or not at all."""
        with (
            self._reaching("write", name) as (system, path),
            system.open_output_stream(path, compression=None) as stream,
        ):
            stream.write(data)

    def make(self, inner: str = "") -> None:
        with self._reaching("create", inner) as (system, path):
            system.create_dir(path)

    def remove(self, name: str) -> None:
        with self._reaching("remove", name) as (system, path):
            system.delete_file(path)

    def remove_folder(self, inner: str) -> None:
        with self._reaching("remove", inner) as (system, path):
            system.delete_dir(path)

    @contextmanager
    def _reaching(self, action: str, name: str) -> Iterator[tuple[Any, str]]:
        try:
            system, root = _connect(self.address)
            yield system, f"{root}/{name}" if name else root
        except (OSError, ValueError) as error:
            raise StorageError(f"cannot {action} {self}/{name}: {error}") from error


@lru_cache(maxsize=16)
def _connect(address: str) -> tuple[Any, str]:
    if not is_url(address):
        return fs.LocalFileSystem(), address
    url = S3Url.parse(address)
    options: dict[str, Any] = dict(url.options)
    options["allow_bucket_creation"] = options.get("allow_bucket_creation", "").lower() == "true"
    timeouts = {"connect_timeout": _CONNECT_SECONDS, "request_timeout": _SILENCE_SECONDS}
    return fs.S3FileSystem(**options, **timeouts), url.path


@lru_cache(maxsize=4096)
def _open_object(address: str, path: str) -> Any:
    """Opening costs a request, and an open object holds no connection."""
    return _connect(address)[0].open_input_file(path)
