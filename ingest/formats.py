"""Which reader reads a file."""

import re
from pkgutil import resolve_name

from stylobate.errors import InputError, suggest_nearest
from stylobate.ingest.reader import Reader, ReadRequest
from stylobate.ingest.source import Source

# Named rather than imported, so that the daemon starts without the libraries of unused formats.
READERS = {
    "arrow": "stylobate.ingest.arrow_reader:ArrowReader",
    "avro": "stylobate.ingest.avro_reader:AvroReader",
    "csv": "stylobate.ingest.csv_reader:CsvReader",
    "json": "stylobate.ingest.json_reader:JsonReader",
    "orc": "stylobate.ingest.orc_reader:OrcReader",
    "parquet": "stylobate.ingest.parquet_reader:ParquetReader",
    "xml": "stylobate.ingest.xml_reader:XmlReader",
}
_ALIASES = {
    "arrows": "arrow", "feather": "arrow", "ipc": "arrow",
    "tsv": "csv", "tab": "csv", "psv": "csv",
    "jsonl": "json", "ndjson": "json", "geojson": "json",
    "pq": "parquet",
}  # fmt: skip
_SIGNATURES = {
    "parquet": rb"PAR1",
    "orc": rb"ORC[\x00-\x08\x0a-\x1f\x80-\xff]",
    "avro": rb"Obj\x01",
    "arrow": rb"ARROW1|\xff\xff\xff\xff",
    "json": rb"(\xef\xbb\xbf)?\s*[\[{]",
    "xml": rb"(\xef\xbb\xbf)?\s*<",
}
# What compression and log rotation add to a name: events.csv.2.gz, events.csv-20260301.
_ADDED_SUFFIXES = re.compile(r"([.\-_]\d+)*(\.(gz|gzip|zst|zstd))?$", re.IGNORECASE)


def format_named(name: str) -> str:
    """The format that a user's word stands for."""
    known = _ALIASES.get(name.lower(), name.lower())
    if known not in READERS:
        hint = suggest_nearest(name, READERS) or f"; the formats are {', '.join(READERS)}"
        raise InputError(f'unknown format "{name}"{hint}', "22023")
    return known


def base_name(file_name: str) -> str:
    """A file's name before it was rotated or compressed.

    >>> base_name("events.jsonl.2.gz")
    'events.jsonl'
    """
    return _ADDED_SUFFIXES.sub("", file_name, count=1)


def format_by_extension(file_name: str) -> str | None:
    _, dot, extension = base_name(file_name).lower().rpartition(".")
    known = _ALIASES.get(extension, extension)
    return known if dot and known in READERS else None


def format_of(source: Source, chosen: str | None) -> str:
    """The user's choice, else what the extension says, else what the first bytes say."""
    if known := format_named(chosen) if chosen else format_by_extension(source.name):
        return known
    head = source.head(1024)
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head)), "csv")


def open_reader(source: Source, request: ReadRequest) -> Reader:
    reader: Reader = resolve_name(READERS[format_of(source, request.options.format)])(
        source, request
    )
    return reader
