import gc
from contextlib import nullcontext

import pytest

from stylobate.errors import InputError

PURGE = "TRUNCATE t; SELECT make_ahm_now(); SELECT purge_table('t')"


@pytest.fixture(autouse=True)
def _no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t WHERE n > 9",
        "UPDATE t SET n = 0 WHERE n = 9",
        "SELECT sum(n) FROM t",
        "AT EPOCH LATEST SELECT n, row_number() OVER () FROM t",
        "SELECT error('no') FROM t",
        "BEGIN; DECLARE c CURSOR FOR FROM t; FETCH c; COMMIT",
    ],
)
def test_a_finished_statement_keeps_no_file(database, sql):
    database.run("CREATE TABLE t AS FROM range(40000) AS t(n)")
    files = list((database.directory / "containers").iterdir())
    with pytest.raises(InputError, match="no") if "error" in sql else nullcontext():
        database.run(sql)
    database.run(PURGE)
    database.engine.store.log.collect_files()
    assert files
    assert not any(path.exists() for path in files)


def test_an_uncommitted_clone_keeps_its_files(database):
    database.run("CREATE TABLE t AS FROM range(40000) AS t(n)")
    cloning = database.connect()
    cloning.run("BEGIN; CREATE TABLE twin CLONE t")
    database.run(PURGE)
    database.engine.store.log.collect_files()
    cloning.run("COMMIT")
    assert database.value("SELECT sum(n)::BIGINT FROM twin") == sum(range(40000))
