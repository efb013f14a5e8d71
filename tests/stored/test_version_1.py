"""Stores that format version 1 wrote must open, whole, in every later version."""

import re
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import ANY

import pytest
from scramp import ScramMechanism

from stylobate.errors import UnsupportedError
from stylobate.format import writer
from stylobate.format.encodings.integers import Step
from stylobate.format.types import SCALAR_TYPES
from stylobate.format.variant.values import KIND_NAMES
from stylobate.projections.backup import restore
from stylobate.query.access import passwords
from stylobate.query.access.roles import find_role
from tests.stored.writing import VARIANTS, folder_of, open_store, statements
from tests.support.engine import rows_of, sqlstate_of
from tests.support.oracle import Oracle

RELATIONS = [
    "scalars", "encodings", "unrepeated", "nested", "shops", "sales", "sales_clone", "daily",
    "by_region", "large_sales", "patched",
]  # fmt: skip


def open_copy(folder, variant):
    shutil.copytree(folder_of(1) / variant, folder / variant)
    return open_store(folder, variant)


@pytest.fixture(params=VARIANTS)
def stored(request, tmp_path):
    with closing(open_copy(tmp_path, request.param)) as database:
        yield database


@pytest.fixture
def expected():
    oracle = Oracle()
    for sql in statements(1):
        oracle.execute(sql.replace("VARIANT)", "JSON)").replace("MATERIALIZED VIEW", "VIEW"))
    return oracle


def assert_every_value(stored, expected):
    for name in RELATIONS:
        # As text too, since the oracle rounds floats.
        expected.assert_same(stored.run(f"FROM {name} LIMIT 0"), f"FROM {name} LIMIT 0")
        sql = f"SELECT COLUMNS(*)::VARCHAR FROM {name}"
        if name == "nested":  # A cast would take the quotes off a string.
            sql = "SELECT k, tags, item, counts, doc FROM nested"
        if name == "encodings":
            sql = f"SELECT md5(string_agg(e::VARCHAR, '' ORDER BY e.ascending)) AS m FROM ({sql}) e"
        expected.assert_same(stored.run(sql), sql)
    expected.assert_same(stored.run("SELECT kind, __raw__ FROM events"), "FROM events")
    expected.assert_same(
        stored.run("SELECT who.name, n FROM events"),
        "SELECT __raw__->>'$.who.name' AS name, (__raw__->>'n')::BIGINT AS n FROM events",
    )
    epoch = stored.value("FROM moment")
    expected.assert_same(stored.run(f"AT EPOCH {epoch} FROM sales"), "FROM sales_before")
    for name, sql in [
        ("by_amount", "SELECT amount, shop FROM sales"),
        ("daily", "SELECT shop, sum(amount), max(amount) FROM sales GROUP BY 1"),
        ("by_region", "FROM by_region"),
    ]:
        expected.assert_same(stored.run(f"SET projection = {name}; {sql}"), sql)
        assert stored.last_query.projections == name
    stored.run("RESET projection")
    assert stored.rows("FROM check_store()") == []


def test_every_value_is_there_and_survives_new_work(stored, expected):
    assert_every_value(stored, expected)
    for sql in [  # Each prunes by stored statistics, partitions or segments.
        *(f"FROM sales WHERE id = {id_}" for id_ in range(1, 6)),
        "FROM sales WHERE ts >= '2026-02-13'",
        "FROM encodings WHERE ascending BETWEEN 196600 AND 196620",
        "FROM unrepeated WHERE text < 'text 3'",
    ]:
        expected.assert_same(stored.run(sql), sql)
    for sql in [
        "INSERT INTO sales (id, shop, ts, amount) VALUES (800, 's0', '2026-01-25', 9)",
        "DELETE FROM sales WHERE id % 5 = 1",
        "DELETE FROM nested WHERE k % 5 = 1",
    ]:
        stored.run(sql)
        expected.execute(sql)
    stored.task("moveout")
    stored.task("mergeout")
    stored.restart()
    assert_every_value(stored, expected)


def test_constraints_users_and_grants_hold(stored):
    assert sqlstate_of(stored.session, "INSERT INTO scalars (k) VALUES (1)") == "23505"
    assert sqlstate_of(stored.session, "INSERT INTO sales (shop) VALUES ('s0')") == "23502"
    assert sqlstate_of(stored.session, "INSERT INTO shops VALUES (repeat('x', 21), '')") == "22001"
    ann = stored.connect("ann", is_superuser=False)
    assert rows_of(ann.run("SELECT min(id) FROM large_sales")) == [(561,)]
    assert sqlstate_of(ann, "FROM sales") == "42501"
    ann.run("INSERT INTO shops (name) VALUES ('s3')")
    assert stored.value("SELECT region FROM shops WHERE name = 's3'") == "west"
    verifier = passwords.parse_verifier(find_role(stored.engine.store, "ann")["verifier"])
    salt, *_, iterations = verifier
    assert ScramMechanism().make_auth_info("a secret", iterations, salt) == tuple(verifier)


def layout_leaves(node):
    children = [child for _, child in node.get("fields", ())]
    children += [node["element"]] if "element" in node else []
    return set(node["leaves"]).union(*map(layout_leaves, children))


def test_the_stores_use_all_that_the_format_has(stored):
    """If this fails, you have added to the format. See "Versions" in docs/format.md."""
    every_encoding = {"constant", *writer._describe([ANY]).split("+")}
    encodings = stored.value("SELECT string_agg(encoding, '+') FROM sys.column_storage")
    assert set(re.findall(r"\w+", encodings)) >= every_encoding
    assert [step.name for step in Step] == ["CONSTANT", "PACKED", "DELTA", "RLE"]

    view = stored.engine.store.view()
    types = [column.type for table in view.tables() for column in table.columns]
    assert [name for name, type_ in SCALAR_TYPES.items() if type_ not in types] == []

    nested = view.table("nested")
    (ref,) = view.snapshot(nested).state.super.refs
    structure = {"spelling", "length", "shape", "rest_count", "rest_key", "rest_value"}
    layout = ref.file.container.layout(nested.column("doc").id)
    assert layout_leaves(layout) == structure | set(KIND_NAMES.values())

    assert any(ref.loans for ref in view.snapshot(view.table("patched")).state.super.live_refs)
    assert stored.value("SELECT wos_rows FROM sys.projections WHERE name = 'scalars_super'") == 4
    deleted, segments, partitions = stored.rows(
        "SELECT sum(deleted_rows)::INT, count(DISTINCT segment), count(DISTINCT partition)"
        " FROM sys.containers WHERE projection = 'sales_super'"
    )[0]
    assert min(deleted, segments, partitions) > 1


def test_a_store_or_backup_of_a_newer_version_is_refused_untouched(tmp_path):
    with closing(open_copy(tmp_path, "plain")) as database:
        database.run(f"FROM backup_store('{tmp_path}/backup')")
    for folder in (database.directory, tmp_path / "backup"):
        with closing(sqlite3.connect(folder / "catalog.db")) as catalog:
            catalog.executescript("PRAGMA user_version = 2; DROP TABLE store; DROP TABLE refs")
    files = sorted(database.directory.glob("containers/*"))
    with pytest.raises(UnsupportedError, match="format version 2"):
        open_store(tmp_path, "plain")
    assert sorted(database.directory.glob("containers/*")) == files
    with pytest.raises(UnsupportedError, match="format version 2"):
        restore(tmp_path / "backup", tmp_path / "restored")
    assert not (tmp_path / "restored" / "catalog.db").exists()
