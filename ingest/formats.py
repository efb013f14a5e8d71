"""Which reader reads a file."""

import re
from collections.abc import Callable
from pkgutil import resolve_name

from stylobate.errors import InputError
from stylobate.ingest.csv_reader import CsvReader
from stylobate.ingest.file_names import format_by_extension, format_named
from stylobate.ingest.reader import Reader, ReadRequest
from stylobate.ingest.source import Source

# Named rather than imported, so that the daemon starts without the libraries of unused formats.
_LAZY_READERS = {
    "arrow": "stylobate.ingest.arrow_reader:ArrowReader",
    "avro": "stylobate.ingest.avro_reader:AvroReader",
    "json": "stylobate.ingest.json_reader:JsonReader",
    "orc": "stylobate.ingest.orc_reader:OrcReader",
    "parquet": "stylobate.ingest.parquet_reader:ParquetReader",
    "xml": "stylobate.ingest.xml_reader:XmlReader",
}
_SIGNATURES = {
    "parquet": rb"PAR1",
    "orc": rb"ORC[\x00-\x08\x0a-\x1f\x80-\xff]",
    "avro": rb"Obj\x01",
    "arrow": rb"ARROW1|\xff\xff\xff\xff",
    "json": rb"(\xef\xbb\xbf)?\s*[\[{]",
    "xml": rb"(\xef\xbb\xbf)?\s*<",
}
# Files that would otherwise be taken for CSV, whatever they are called.
_FOREIGN = {
    rb"PK\x03\x04": "a ZIP archive or a spreadsheet; unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook; save the sheet as CSV",
    rb"BZh\d1AY&SY|\xfd7zXZ\x00|7z\xbc\xaf|\x04\x22\x4d\x18": (
        "compressed with neither gzip nor zstd; unpack it"
    ),
    rb"(?s).{257}ustar[ \x00]{1,2}[0\x00]": "a tar archive; unpack it",
    rb"SQLite format 3\x00|(?s:.{8})DUCK..\x00": "a database; export its tables as CSV or Parquet",
}


def format_of(source: Source, chosen: str | None) -> str:
    """The user's choice, else what the extension says, else what the first bytes say."""
    if known := format_named(chosen) if chosen else format_by_extension(source.name):
        return known
    head = source.head(1024)
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head)), "csv")


def open_reader(source: Source, request: ReadRequest) -> Reader:
    name = format_of(source, request.options.format)
    if name == "csv":
        head = source.head(1024)
        for start, advice in _FOREIGN.items():
            if re.match(start, head):
                raise InputError(f"{source.name} is {advice}", "22P04")
    reader: Callable[..., Reader] = (
        CsvReader if name == "csv" else resolve_name(_LAZY_READERS[name])
    )
    return reader(source, request)
