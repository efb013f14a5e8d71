import pytest

from stylobate.catalog.options import StoreOptions
from stylobate.cluster.places import Leased
from stylobate.cluster.replica import planning
from stylobate.cluster.snapshots import Snapshot
from stylobate.query.select.run import select
from tests.support.engine import Database, key_file, rows_of, sqlstate_of
from tests.support.files import eventually

SETUP = """CREATE TABLE open AS FROM range(40000) AS t(n); INSERT INTO open VALUES (-1);
    DELETE FROM open WHERE n > 99; CREATE TABLE hidden AS FROM range(40000) AS t(n);
    CREATE VIEW few AS FROM hidden LIMIT 1; CREATE VIEW secret AS SELECT 1;
    CREATE USER ann; CREATE USER bob;
    GRANT SELECT ON open TO ann; GRANT SELECT ON few TO ann"""


def stored_files(database):
    database.engine.store.log.collect_files()
    return {path.name for path in (database.directory / "containers").iterdir()}


@pytest.mark.parametrize("ending", ["DROP LEASE '{}'", "RENEW LEASE '{}' FOR 1 SECOND"])
def test_files_stay_until_the_lease_ends_or_expires(database, ending):
    database.run("CREATE TABLE t AS FROM range(40000)")
    leased = stored_files(database)
    lease_id = database.rows("CREATE LEASE")[0][0]
    database.run("DELETE FROM t WHERE range > 9; SELECT make_ahm_now(); SELECT purge_table('t')")
    assert leased < stored_files(database)
    database.run(ending.format(lease_id))
    eventually(lambda: leased & stored_files(database), set())
    assert database.rows("FROM sys.leases") == []
    assert sqlstate_of(database.session, f"RENEW LEASE '{lease_id}'") == "42704"


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_a_lease_has_only_what_its_holder_may_read(tmp_path, monkeypatch, is_encrypted):
    key = key_file(tmp_path, "key") if is_encrypted else None
    database = Database(tmp_path / "data", StoreOptions(key_file=key))
    database.run(SETUP)
    ann, bob = (database.connect(name, is_superuser=False) for name in ("ann", "bob"))
    assert sqlstate_of(ann, "CREATE LEASE AS FROM hidden") == "42501"
    assert sqlstate_of(ann, "CREATE LEASE AS FROM few") == "42501"
    assert sqlstate_of(ann, "EXPORT LAYOUT open") == "42501"
    assert sqlstate_of(ann, "IMPORT CONTAINERS INTO open FROM STDIN") == "42501"
    ((lease_id, _, directory, catalog),) = rows_of(ann.run("CREATE LEASE"))
    assert (directory is None) == is_encrypted
    ann.query = ann.run
    monkeypatch.setattr("stylobate.cluster.places._connection", lambda _: ann)
    with planning(Snapshot(Leased(None, "", lease_id), catalog)) as execution:
        assert [table.name for table in execution.view.tables()] == ["open"]
        assert list(execution.view.objects("view")) == ["few"]
        found = select(execution, "SELECT count(*), min(n), max(n) FROM open").read_all()
    assert rows_of(found) == [(101, -1, 99)]
    path = database.value("SELECT path FROM sys.containers WHERE projection = 'hidden_super'")
    read = f"READ LEASE '{lease_id}' FILE '{path.rpartition('/')[2]}' OFFSET 0 LIMIT 1"
    assert sqlstate_of(ann, read) == "22023"
    assert sqlstate_of(bob, f"DROP LEASE '{lease_id}'") == "42704"
    assert rows_of(bob.run("FROM sys.leases")) == []
    database.run("REVOKE SELECT ON open FROM ann")
    assert sqlstate_of(ann, f"RENEW LEASE '{lease_id}'") == sqlstate_of(ann, read) == "42501"
    database.close()
