"""System tables keep their rows for a catalog, and never for another reader or transaction."""

import pytest

LISTINGS = [
    "SELECT name FROM sys.tables",
    "SELECT relname FROM pg_class WHERE relkind = 'r'",
    "SELECT table_name FROM information_schema.columns WHERE table_schema = 'public'",
]


@pytest.mark.parametrize("sql", LISTINGS)
def test_a_listing_follows_commits_own_writes_and_grants(database, sql):
    def names(session):
        return sorted(session.run(sql)[0].to_pylist())

    database.run("CREATE TABLE a (n INT); CREATE USER ann")
    owner, other, ann = database.session, database.connect(), database.connect("ann", False)
    assert (names(owner), names(ann)) == (["a"], [])
    database.run("GRANT SELECT ON a TO ann; BEGIN; CREATE TABLE b (n INT)")
    assert (names(owner), names(other), names(owner)) == (["a", "b"], ["a"], ["a", "b"])
    database.run("COMMIT")
    assert (names(other), names(ann)) == (["a", "b"], ["a"])
