import io
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stylobate.catalog.options import StoreOptions
from stylobate.ingest import bundle
from stylobate.runtime.memory import MemoryBudget
from tests.support.engine import Database
from tests.support.files import refusal


def copy_in(database, sql, content):
    chunks = (content[start : start + 1000] for start in range(0, len(content), 1000))
    channel = SimpleNamespace(receive=lambda **_: chunks)
    return database.session.execute(sql, channel=channel).row_count


def test_an_upload_beyond_the_budget_is_spooled_and_read_in_pieces(tmp_path):
    database = Database(tmp_path, StoreOptions(MemoryBudget(32 << 20)))
    file = io.BytesIO()
    pq.write_table(pa.table({"n": range(200_000)}), file, compression="none")
    assert (
        copy_in(database, "COPY t FROM STDIN (FORMAT parquet, CREATE)", file.getvalue()) == 200_000
    )
    assert database.value("SELECT sum(n)::BIGINT FROM t") == sum(range(200_000))
    database.close()


def test_a_bundle_that_is_cut_short_loads_nothing(files):
    whole = b"".join(bundle.by_value("a.csv", io.BytesIO(b"a\n1\n")))
    sql = "COPY bundled FROM STDIN (CREATE, BUNDLE)"
    assert "not a bundle" in refusal(copy_in, files.database, sql, whole[:-4])
    assert copy_in(files.database, sql, whole) == 1


def test_a_damaged_arrow_stream_is_refused(files):
    offsets, text = pa.array([0, 1 << 20, 1], pa.int32()).buffers()[1], pa.py_buffer(b"a")
    rows = pa.record_batch([pa.Array.from_buffers(pa.string(), 2, [None, offsets, text])], ["s"])
    stream = rows.schema.serialize().to_pybytes() + rows.serialize().to_pybytes()
    sql = "COPY damaged FROM STDIN (FORMAT arrow, CREATE)"
    assert "cannot be read" in refusal(copy_in, files.database, sql, stream)


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ("FROM 'a.csv' (CREATE)", "not an absolute path"),
        ("FROM '/a.csv' (DELIMETER ';')", 'did you mean "delimiter"'),
        ("FROM '/a.csv' (DELIMITER ';;')", "one ASCII character"),
        ("FROM '/a.csv' (FORMAT parqet)", 'did you mean "parquet"'),
        ("FROM '/a.csv' (ENCODING 'zlib')", "unknown encoding"),
        ("FROM '/a.csv' REJECTMAX 5", "needs REJECTED DATA"),
        ("FROM PROGRAM 'ls'", "runs no programs"),
        ("TO STDOUT (FORMAT avro)", "cannot be written"),
    ],
)
def test_a_wrong_statement_names_its_fault(files, clauses, message):
    assert message in refusal(files.database.run, f"COPY t {clauses}")


@pytest.mark.parametrize(
    ("clauses", "top"),
    [
        ("SKIP 1", b"a\tb\n"),
        ("SKIP 2 HEADER", b"x" * (3 << 19) + b"\n\na\tb\n"),
        ("(FORMAT tsv)", b""),
    ],
    ids=["skip", "skip and header", "tsv"],
)
def test_options_hold_for_standard_input(files, clauses, top):
    files.create("a VARCHAR, b VARCHAR")
    copy_in(files.database, f"COPY {files.table} FROM STDIN {clauses}", top + b"1,5\tx\n")
    assert files.rows() == [("1,5", "x")]
