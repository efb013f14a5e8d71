import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from stylobate.errors import InputError, LimitError
from stylobate.format.types import VARCHAR, VARIANT
from stylobate.format.variant import tokeniser
from stylobate.ingest import json_reader, json_spans
from stylobate.ingest.json_keys import key_profiles
from stylobate.ingest.json_reader import JsonReader
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.reader import ReadRequest
from stylobate.ingest.source import Source
from tests.support.documents import compact, random_texts

DOCUMENTS = [{"v": json.loads(text)} for text in random_texts(seed=3, count=120) if text]
LINES = "\n".join(map(json.dumps, DOCUMENTS))


@pytest.fixture(autouse=True, params=[7, 1 << 20], ids=["tiny blocks", "one block"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(json_spans, "BATCH_BYTES", request.param)


def read(content, records=None, **request):
    content = content.encode() if isinstance(content, str) else content
    options = LoadOptions(records=records)
    reader = JsonReader(Source.in_memory("f.json", content), ReadRequest(options, **request))
    return [piece() for piece in reader.pieces(range(len(reader.schema)))]


def texts(chunks):
    return [text for chunk in chunks for text in chunk.rows.column(0).to_pylist()]


def faults(chunks):
    return [(fault.line, fault.reason) for chunk in chunks for fault in chunk.faults]


LAYOUTS = {
    "lines": (LINES + "\n", None),
    "windows": ("\ufeff" + LINES.replace("\n", "\r\n \r\n"), None),
    "utf-16": (LINES.encode("utf-16"), None),
    "gzip": (gzip.compress(LINES.encode()), None),
    "array": (json.dumps(DOCUMENTS) + "\n", None),
    "indented array": (json.dumps(DOCUMENTS, indent=2), None),
    "array by lines": ("[\n" + LINES.replace("\n", ",\n") + "\n]", None),
    "indented stream": ("\n".join(json.dumps(d, indent=1) for d in DOCUMENTS), None),
    "run together": (LINES.replace("\n", ""), None),
    "records": (json.dumps({"n": [1], "a": [0, {"b": DOCUMENTS}], "z": {}}, indent=1), "a[1].b"),
    "pages": ("".join(json.dumps({"rows": [d]}) + "\n" for d in DOCUMENTS), "$.rows"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_rows(layout):
    chunks = read(*LAYOUTS[layout])
    assert (texts(chunks), faults(chunks)) == (list(map(compact, DOCUMENTS)), [])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", []),
        (" [ ] ", []),
        ('{\n"a": [\n1]\n}', ['{"a":[1]}']),
        ("[1,2]\n[3]\n", ["[1,2]", "[3]"]),
        ('1\n"two"\nnull', ["1", '"two"', "null"]),
    ],
)
def test_small_files(content, expected):
    assert texts(read(content)) == expected


def test_a_bad_line_is_a_fault_with_its_place():
    chunks = read(b'{"a":1\n{"a":2}\n\n{"\xc3\xa9":x}\n{"a":"\xff"}\n{"a":3}')
    assert texts(chunks) == ['{"a":2}', '{"a":3}']
    assert [line for chunk in chunks for line in chunk.lines] == [2, 6]
    assert faults(chunks) == [
        (1, "column 7: invalid JSON: the text ends in the middle of a value"),
        (4, "column 6: invalid JSON: expected a value, found 'x'"),
        (5, "column 7: invalid JSON: the text is not UTF-8"),
    ]


@pytest.mark.parametrize(
    ("content", "records", "message"),
    [
        ('[{"a":1},\n {"a":}]', None, "f.json, line 2, column 7: invalid JSON: expected a value"),
        ('["ééééé",2,]', None, "line 1, column 12: invalid JSON: expected a value"),
        ("[1,2", None, "column 5: invalid JSON: expected ',' or ']'"),
        ("[1,", None, "column 4: invalid JSON: the text ends"),
        ("[1] x", None, "column 5: invalid JSON: unexpected text after the array"),
        ('[{"a":"x\n"},{"a":1}]', None, "line 1, column 9: .* control character"),
        ('{\n"rows": []}', "row", 'no array at row; did you mean "rows"'),
        ('{\n"rows": 1}', "rows", "line 2, column 9: there is no array at rows"),
        ('{\n"x": tru, "rows": []}', "rows", "line 2, column 6: invalid JSON"),
    ],
)
def test_a_fault_in_any_other_layout_is_fatal(content, records, message):
    with pytest.raises(InputError, match=message):
        read(content, records)


def test_limits(monkeypatch):
    with pytest.raises(LimitError, match="column 258: nesting is deeper"):
        read("[" * 100_000)
    tokeniser.tokenise.compiled()  # With the true limit.
    monkeypatch.setattr(tokeniser, "DOCUMENT_BYTES_MAX", 1000)
    monkeypatch.setattr(json_spans, "BATCH_BYTES", 100)
    with pytest.raises(LimitError, match="line 2, column 1: the document is larger"):
        read('{}\n{"a":"' + "x" * 5000)


def test_a_growing_file_is_read_once():
    first = read('{"a":1}\n{"a":', growing=True)
    second = read('{"a":1}\n{"a":2}', growing=True, start=first[-1].end)
    third = read('{"a":1}\n{"a":2}\n?\n', growing=True, start=second[-1].end)
    assert (texts(first), texts(second), texts(third)) == (['{"a":1}'], ['{"a":2}'], [])
    assert [line for line, _ in faults(first + second + third)] == [3]


def test_keys_become_the_columns_of_a_typed_table():
    table = pa.schema([("ID", pa.int64()), ("s", VARCHAR), ("l", pa.list_(pa.int32()))])
    chunks = read('{"id":1,"s":2.50}\n[]\n{"id":2,"l":[1],"new":true}', table=table)
    assert pa.concat_tables(chunk.rows for chunk in chunks).to_pydict() == {
        "id": [1, 2], "s": ["2.50", None], "l": [None, "[1]"], "new": [None, True],
    }  # fmt: skip
    assert [line for line, _ in faults(chunks)] == [2]


def test_a_lone_variant_column_takes_documents_unless_it_is_their_key():
    table = pa.schema([("v", VARIANT)])
    assert texts(read('{"v":1,"w":2}', table=table)) == ['{"v":1,"w":2}']
    assert texts(read('{"v":[1]}', table=table)) == ["[1]"]


def test_a_pass_over_one_file_holds_up_no_other(monkeypatch):
    meeting = threading.Barrier(2, timeout=10)

    def profiles(tape):
        meeting.wait()
        return key_profiles(tape)

    monkeypatch.setattr(json_reader, "key_profiles", profiles)
    with ThreadPoolExecutor(2) as pool:
        reads = [pool.submit(read, '{"a":1}', table=pa.schema([])) for _ in range(2)]
        assert [texts(each.result()) for each in reads] == [[1], [1]]
