"""What file names say. The command uses this too, so it imports nothing heavy."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterator

from stylobate.errors import InputError, suggest_nearest

FORMATS = ("arrow", "avro", "csv", "json", "orc", "parquet", "xml")
_ALIASES = {
    "arrows": "arrow", "feather": "arrow", "ipc": "arrow",
    "tsv": "csv", "tab": "csv", "psv": "csv",
    "jsonl": "json", "ndjson": "json", "geojson": "json",
    "pq": "parquet",
}  # fmt: skip
DELIMITERS = {"tsv": "\t", "tab": "\t", "psv": "|"}  # That these names for csv promise.
_COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd"}
_TEMPORARY_ENDINGS = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", "~")
# What compression and log rotation add to a name: events.csv.2.gz, events.csv-20260301.
_ADDED_SUFFIXES = re.compile(r"([.\-_]\d+)*(\.(gz|gzip|zst|zstd))?$", re.IGNORECASE)


def format_named(name: str) -> str:
    """The format that a user's word stands for."""
    known = _ALIASES.get(name.lower(), name.lower())
    if known not in FORMATS:
        hint = suggest_nearest(name, FORMATS) or f"; the formats are {', '.join(FORMATS)}"
        raise InputError(f'unknown format "{name}"{hint}', "22023")
    return known


def base_name(file_name: str) -> str:
    """A file's name before it was rotated or compressed.

    >>> base_name("events.jsonl.2.gz")
    'events.jsonl'
    """
    return _ADDED_SUFFIXES.sub("", file_name, count=1)


def format_by_extension(file_name: str) -> str | None:
    extension = _extension(base_name(file_name))
    known = _ALIASES.get(extension, extension)
    return known if known in FORMATS else None


def _extension(file_name: str) -> str:
    _, dot, extension = file_name.rpartition(".")
    return extension.lower() if dot else ""


def is_hidden(name: str) -> bool:
    """Editors' and writers' own files, such as .sales.csv.swp, ~$sales.csv and _temporary."""
    return name.startswith((".", "~", "_"))


def is_watched(relative_path: str, pattern: str | None, has_format: bool) -> bool:
    """Whether a watch loads this file. A pattern also takes what its files are rotated to."""
    if any(map(is_hidden, relative_path.split(os.sep))):
        return False
    if pattern is None or pattern == "*":
        is_data = has_format or pattern or format_by_extension(relative_path)
        return bool(is_data) and not relative_path.lower().endswith(_TEMPORARY_ENDINGS)
    name = relative_path if os.sep in pattern else os.path.basename(relative_path)
    patterns = (pattern, pattern.removeprefix("**/"))
    return any(fnmatch.fnmatch(n, p) for n in (name, base_name(name)) for p in patterns)


def files_under(folder: str, on_error: Callable[[OSError], None] | None = None) -> Iterator[str]:
    """Every file in the folder and the folders below it, hidden ones aside."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = [name for name in folders if not is_hidden(name)]
        yield from (os.path.join(parent, name) for name in names if not is_hidden(name))


def expand(pattern: str, any_extension: bool = False) -> list[str]:
    """The files that a path, a folder or a glob stands for, in order. There is at least one."""
    if os.path.isdir(pattern):
        found = files_under(pattern, _refuse_folder)
        paths = [p for p in found if any_extension or format_by_extension(p)]
    elif os.path.lexists(pattern) or glob.escape(pattern) == pattern:
        return [pattern]
    else:
        paths = [path for path in glob.glob(pattern, recursive=True) if not os.path.isdir(path)]
    if not paths:
        raise InputError(f"no file to load matches {pattern}", "58P01")
    return sorted(paths)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"cannot read {printable(error.filename)}: {error.strerror}", "58P01")


def printable(path: str) -> str:
    """A path whose bytes may not be UTF-8, as text that can be sent and stored."""
    return os.fsencode(path).decode(errors="backslashreplace")


def options_in_name(path: str) -> dict[str, str]:
    """The format, delimiter and compression that a file's name stands for."""
    options = {
        "format": format_by_extension(path),
        "delimiter": DELIMITERS.get(_extension(base_name(path))),
        "compression": _COMPRESSIONS.get(_extension(path)),
    }
    return {name: value for name, value in options.items() if value is not None}
