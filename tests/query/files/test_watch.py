import gzip
import io
import logging
import os
import shutil
import time

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stylobate.ingest.watch.tracker import Patience
from tests.support.files import eventually, refusal

QUICK = Patience(failure=0.1, ending=0.4)


class Watched:
    def __init__(self, database, folder):
        self.database, self.folder = database, folder
        self._fences = 0
        folder.mkdir()

    def start(self, options="", patience=QUICK):
        self.database.engine.services["watchers"].patience = patience
        self.database.run(f"CREATE WATCH '{self.folder}' INTO t {options}")

    def stop(self):
        self.database.run(f"DROP WATCH '{self.folder}'")

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def ids(self):
        if self.database.engine.store.view().find_table("t") is None:
            return []
        return [id_ for (id_,) in self.database.rows("SELECT id FROM t ORDER BY id") if id_ > 0]

    def expect(self, *ids):
        """A file written afterwards shows that the watcher has seen all before it."""
        eventually(self.ids, list(ids))
        self._fences += 1
        self.append(f"a-long-name-that-sorts-last-{self._fences}.csv", "id\n0\n")
        eventually(lambda: self.database.value("SELECT count(*) FROM t WHERE id = 0"), self._fences)
        assert self.ids() == list(ids)

    def failures(self):
        return self.database.rows("SELECT error FROM sys.loads WHERE state = 'failed'")


@pytest.fixture
def watched(database, tmp_path):
    return Watched(database, tmp_path / "in")


def test_appends_half_lines_and_new_columns(watched):
    watched.append("a.csv", "id,v\n")
    watched.start()
    with (watched.folder / "a.csv").open("ab", buffering=0) as file:
        file.write(b"1,10\n2,2")
        eventually(watched.ids, [1])
        file.write(b"0\n3,30")
    (watched.folder / "sub").mkdir()
    watched.append("sub/b.tsv", "ID\tnote\n4\thello\n")
    watched.append("c.csv.tmp", "id\n99\n")
    watched.expect(1, 2, 3, 4)
    watched.append("a.csv", "\n5,50\n")
    watched.expect(1, 2, 3, 4, 5)
    rows = watched.database.rows("SELECT v, note FROM t WHERE id IN (2, 4) ORDER BY id")
    assert rows == [(20, None), (None, "hello")]


def test_an_open_file_keeps_its_half_line_waiting(watched):
    with (watched.folder / "a.csv").open("wb", buffering=0) as file:
        file.write(b"id\n1\n2")
        watched.start()
        time.sleep(QUICK.ending * 2)
        watched.expect(1)
        file.write(b"2\n")
    watched.expect(1, 22)


def test_a_line_that_goes_on_after_it_was_loaded_is_reported(watched):
    watched.append("a.csv", "id\n1")
    watched.start()
    watched.expect(1)
    watched.append("a.csv", "1\n2\n")
    eventually(lambda: ["went on with" in error for (error,) in watched.failures()], [True])
    watched.database.run("ALTER WATCH ALL RETRY")
    watched.expect(1, 2)


def rename(folder):
    os.rename(folder / "app.csv", folder / "app.csv.1")


def copy_and_truncate(folder):
    shutil.copy(folder / "app.csv", folder / "app-2026-01-02.csv")
    os.truncate(folder / "app.csv", 0)


def compress(folder):
    (folder / "app.csv.1.gz").write_bytes(gzip.compress((folder / "app.csv").read_bytes()))
    os.unlink(folder / "app.csv")


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
@pytest.mark.parametrize("is_down", [False, True], ids=["running", "down"])
def test_rotation_loads_each_row_once(watched, rotate, is_down):
    watched.append("app.csv", "id\n1\n2\n")
    watched.start("(PATTERN '*.csv')")
    watched.expect(1, 2)
    if is_down:
        watched.stop()
    watched.append("app.csv", "3\n")
    rotate(watched.folder)
    watched.append("app.csv", "id\n4\n5\n6\n7\n")
    if is_down:
        watched.start("(PATTERN '*.csv')")
    watched.expect(*range(1, 8))


def test_a_copy_shorter_than_what_was_loaded_adds_nothing(watched):
    watched.append("app.csv", "id\n1\n")
    shutil.copy(watched.folder / "app.csv", watched.folder / "app.csv.1")
    watched.append("app.csv", "2\n")
    watched.start()
    watched.expect(1, 2)
    os.truncate(watched.folder / "app.csv", 0)
    files = "SELECT count(*) FROM sys.loads WHERE file LIKE '%app.csv%'"
    eventually(lambda: watched.database.value(files), 2)
    watched.expect(1, 2)


def test_equal_files_both_load_but_a_file_sent_again_does_not(watched):
    watched.start()
    watched.append("a.csv", "id\n1\n")
    watched.append("b.csv", "id\n1\n")
    watched.expect(1, 1)
    watched.append(".upload", "id\n1\n2")
    os.replace(watched.folder / ".upload", watched.folder / "a.csv")
    watched.expect(1, 1, 2)


def test_a_bad_file_is_reported_and_blocks_no_other(watched, caplog):
    watched.database.run("CREATE TABLE t (id INT, v INT NOT NULL DEFAULT 0)")
    for name, row in ("a", "1,1"), ("b", "2,"), ("c", "3,x"), ("d", "4,4"):
        watched.append(f"{name}.csv", f"id,v\n{row}\n")
    with caplog.at_level(logging.WARNING):
        watched.start()
        eventually(lambda: len(watched.failures()), 2)
        eventually(lambda: "c.csv, line 2" in caplog.text, True)
    watched.expect(1, 4)
    (watched.folder / "c.csv").write_text("id,v\n3,3\n")
    watched.database.run("ALTER TABLE t ALTER v DROP NOT NULL; ALTER WATCH ALL RETRY")
    watched.expect(1, 2, 3, 4)
    assert watched.failures() == []


def test_binary_files_wait_until_they_are_whole(watched):
    watched.start()
    whole = io.BytesIO()
    pq.write_table(pa.table({"id": [1, 2]}), whole)
    schema = {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}
    with (watched.folder / "a.parquet").open("wb", buffering=0) as file:
        file.write(whole.getvalue()[:50])
        for id_ in (3, 4):
            with (watched.folder / "b.avro").open("a+b") as avro:
                fastavro.writer(avro, schema, [{"id": id_}])
            watched.expect(*range(3, id_ + 1))
        file.write(whole.getvalue()[50:])
    watched.expect(1, 2, 3, 4)
    assert watched.failures() == []


def test_json_lines_are_followed_too(watched):
    watched.start()
    watched.append("a.jsonl", '{"id": 1}\n{"id": ')
    eventually(watched.ids, [1])
    watched.append("a.jsonl", "2}\n")
    eventually(watched.ids, [1, 2])


def test_a_whole_json_document_needs_no_line_end(watched):
    watched.start(patience=Patience(ending=600))
    watched.append("a.json", '{"id": 1}')
    watched.append("b.json", '[{"id": 2}]')
    eventually(lambda: watched.database.value("SELECT sum(row_count)::INT FROM sys.loads"), 2, 3)


def test_a_watch_outlives_a_restart_and_follows_no_link(watched, tmp_path):
    watched.append("a.csv", "id\n1\n")
    watched.start()
    watched.expect(1)
    assert "already watched" in refusal(watched.start)
    watched.database.restart()
    (tmp_path / "secret.csv").write_text("id\n99\n")
    (watched.folder / "link.csv").symlink_to(tmp_path / "secret.csv")
    watched.append("b.csv", "id\n2\n")
    watched.expect(1, 2)


def test_inferred_columns_widen_if_no_value_changes(watched):
    watched.append("a.csv", f"id,price,day,big,fixed\n1,2,2026-03-14,{2**53 + 1},1\n")
    watched.start("(TYPES (fixed BIGINT))")
    watched.expect(1)
    watched.append("b.csv", "id,price,day\n2,2.6,2026-03-15 10:30:00\n")
    for name, text in [("big", "0.5"), ("fixed", "0.5"), ("price", "word")]:
        watched.append(f"{name}.csv", f"id,{name}\n9,{text}\n")
    eventually(lambda: len(watched.failures()), 3)
    watched.expect(1, 2)
    rows = watched.database.rows("SELECT price, day::VARCHAR, big FROM t WHERE id > 0 ORDER BY id")
    assert rows == [(2, "2026-03-14 00:00:00", 2**53 + 1), (2.6, "2026-03-15 10:30:00", None)]


def test_a_table_made_anew_is_filled_again_but_an_emptied_one_is_not(watched):
    watched.append("a.csv", "id\n1\n")
    watched.start()
    watched.expect(1)
    watched.stop()
    watched.database.run("DROP TABLE t; CREATE TABLE t (id INT)")
    watched.start()
    eventually(lambda: watched.database.rows("FROM t ORDER BY id"), [(0,), (1,)])
    watched.stop()
    watched.database.run("TRUNCATE t")
    watched.append("later.csv", "id\n2\n")
    watched.start()
    eventually(watched.ids, [2])


def test_json_lines_widen_a_typed_table_too(watched):
    watched.database.run("CREATE TABLE t (id INT)")
    watched.start()
    for id_, price in ((1, 2), (2, 2.6)):
        watched.append("a.jsonl", f'{{"id": {id_}, "price": {price}}}\n')
        eventually(watched.ids, list(range(1, id_ + 1)))
    assert watched.database.rows("SELECT price FROM t ORDER BY id") == [(2,), (2.6,)]
