"""Each public file loads with the values that its format's own library reads."""

import csv
import json
import math
from datetime import UTC, date, datetime
from xml.etree import ElementTree

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from stylobate.catalog.options import StoreOptions
from stylobate.format.types import conform
from tests.support.engine import Database
from tests.support.files import CORPUS, Files

pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not beside the project")

UNREADABLE = {"TestOrcFile.testTimestamp.orc", "syncInMeta.avro"}  # By their own libraries too.
MISSING = {"", "NA", "N/A", "#N/A", "NULL"}


def corpus(*patterns):
    paths = sorted(p for pattern in patterns for p in CORPUS.rglob(pattern))
    paths = [path for path in paths if path.name not in UNREADABLE]
    return pytest.mark.parametrize("path", paths, ids=[path.name for path in paths])


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """No sort order is picked and nothing is segmented, so rows stay in the file's order."""
    folder = tmp_path_factory.mktemp("corpus")
    database = Database(folder / "data", StoreOptions(automatic_order_rows=1 << 40))
    files = Files(database, folder)
    files.rows = lambda: database.run(f"FROM {files.table}")
    yield files.load
    database.close()


def same(found, expected):
    if isinstance(found, list) and isinstance(expected, dict):
        found = dict(found)
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(same(found[k], expected[k]) for k in found)
    if isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(map(same, found, expected))
    if isinstance(found, datetime) and isinstance(expected, int):
        return found.replace(tzinfo=UTC).timestamp() * 1e9 == expected
    if isinstance(found, str) and found != expected:
        return same(json.loads(found), expected)  # A union is a VARIANT.
    return found == expected or (math.isnan(found) and math.isnan(expected))


@corpus("*.parquet", "*.orc")
def test_columnar_files(loaded, path):
    if path.name == "int96_from_spark.parquet":  # Its year 9999 does not fit nanoseconds.
        expected = pyarrow.parquet.read_table(path, coerce_int96_timestamp_unit="us")
    else:
        expected = (pyarrow.orc if path.suffix == ".orc" else pyarrow.parquet).read_table(path)
    found = loaded(path)
    assert found.column_names == [name.strip() for name in expected.column_names]
    for ours, theirs in zip(found.columns, expected.columns, strict=True):
        if pa.types.is_union(theirs.type) or not ours.equals(conform(theirs, ours.type)):
            assert same(ours.to_pylist(), theirs.to_pylist())


@corpus("*.avro")
def test_avro_files(loaded, path):
    with path.open("rb") as file:
        assert same(loaded(path).to_pylist(), list(fastavro.reader(file)))


def is_spelling_of(text, value):
    if value is None:
        return text in MISSING
    if isinstance(value, date):
        return date(*map(int, text.split("-"))) == value
    return type(value)(text) == value


@corpus("*.csv", "*.tsv")
def test_delimited_files(loaded, path):
    encoding = "cp1252" if path.name == "avengers.csv" else "utf-8"
    with path.open(newline="", encoding=encoding) as file:
        _, *expected = csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ",")
    found = loaded(path, f"(ENCODING '{encoding}')")
    for column, texts in zip(found.columns, zip(*expected, strict=True), strict=True):
        assert all(is_spelling_of(*pair) for pair in zip(texts, column.to_pylist(), strict=True))


def leaves(value):
    if isinstance(value, dict | list):
        return [
            x
            for part in (value.values() if isinstance(value, dict) else value)
            for x in leaves(part)
        ]
    return [] if value in (None, "") else [value]


@corpus("*.xml")
def test_xml_files(loaded, path):
    for row, element in zip(
        loaded(path).to_pylist(), ElementTree.parse(path).getroot(), strict=True
    ):
        texts = [t for e in element.iter() for t in (*e.attrib.values(), e.text) if t and t.strip()]
        assert all(is_spelling_of(*pair) for pair in zip(texts, leaves(row), strict=True))


def test_records_inside_a_json_document(loaded):
    assert len(loaded(CORPUS / "vega-datasets/earthquakes.json", "(RECORDS features)")) == 1707
