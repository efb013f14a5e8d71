"""DuckDB is given only the rows that come first, and the answer is stock DuckDB's."""

import pytest

from stylobate.query.rules import picking, reduction

RANKED = "SELECT *, {} OVER (PARTITION BY {} ORDER BY {}, id, note, big) AS rn FROM facts"
LATEST = RANKED.format("row_number()", "shop", "ts DESC")
PICKED = [
    "SELECT struct_pack(note), qty AS q FROM facts f ORDER BY q DESC, note, id LIMIT 5 OFFSET 9",
    "SELECT note, to_json(f)::VARCHAR FROM facts f WHERE qty > 3 ORDER BY 1 LIMIT 3",
    "SELECT note, (SELECT len(list(id)) FROM shops WHERE id < shop) FROM facts ORDER BY 1 LIMIT 3",
    "SELECT row(n)::VARCHAR FROM (SELECT note AS n FROM facts WHERE flag) ORDER BY n LIMIT 3",
    "SELECT DISTINCT ON (shop, flag) shop, flag, price FROM facts ORDER BY flag, shop, price DESC",
    "SELECT DISTINCT ON (1) tag AS t, day FROM facts ORDER BY t, day NULLS FIRST LIMIT 4",
    f"{LATEST} QUALIFY rn = 1",
    f"FROM ({LATEST}) WHERE rn <= 3 AND qty > 0",
    f"WITH r AS ({LATEST} WHERE flag), s AS (FROM r WHERE RN < 3) SELECT sum(id) FROM s",
    f"{RANKED.format('rank()', 'tag, shop % 3', 'ratio DESC NULLS FIRST')} QUALIFY rn = 2",
    "SELECT id, qty FROM facts QUALIFY dense_rank() OVER (PARTITION BY tag ORDER BY qty) <= 4",
    "SELECT id, qty FROM facts QUALIFY dense_rank() OVER (ORDER BY qty DESC) <= 30",
    "SELECT id, ratio FROM facts QUALIFY rank() OVER (ORDER BY ratio DESC NULLS FIRST) < 300",
    "FROM (SELECT note, row_number() OVER (ORDER BY note) r FROM facts) WHERE r BETWEEN 21 AND 40",
    "SELECT id FROM facts WHERE qty = 3 QUALIFY rank() OVER (ORDER BY tag) <= 400",
    "SELECT id, qty FROM facts QUALIFY rank() OVER (PARTITION BY shop ORDER BY tag DESC) = 1",
]
WHOLE = [
    "SELECT row(note)::VARCHAR AS r FROM facts ORDER BY r LIMIT 3",
    "SELECT note, unnest(range(qty)) AS n FROM facts WHERE qty < 2 ORDER BY note LIMIT 9",
    "SELECT DISTINCT row(shop)::VARCHAR, shop FROM facts ORDER BY shop LIMIT 3",
    "SELECT len(list(id)) FROM facts ORDER BY count(*) LIMIT 1",
    "SELECT note, sum(qty) OVER (ORDER BY id) FROM facts ORDER BY note LIMIT 3",
    "SELECT row(note, gap)::VARCHAR FROM (SELECT *, id - max(id) OVER () AS gap FROM facts)"
    " ORDER BY note LIMIT 3",
    "SELECT DISTINCT ON (tag) tag, n FROM (WITH f AS (FROM facts)"
    " SELECT tag, id, id + (SELECT count(*) FROM f) AS n FROM f) ORDER BY tag, id",
    f"FROM ({LATEST}) WHERE rn > 1",
    f"FROM ({LATEST}) WHERE rn = 1 OR qty = 3",
    f"FROM ({LATEST}) WHERE rn <= 50",
    f"FROM ({LATEST} ORDER BY note, id, big LIMIT 70) WHERE rn = 1",
    f"WITH r AS ({LATEST}) SELECT count(*), (SELECT count(*) FROM r) AS n FROM r WHERE rn = 1",
    f"SELECT count(*) FROM ({LATEST.replace('AS rn', 'AS qty')}) WHERE qty = 1",
    f"FROM ({LATEST.replace('SELECT *', 'SELECT count(*) OVER (PARTITION BY tag)')}) WHERE rn = 1",
]
FACT_COUNT = 2000


@pytest.mark.parametrize("sql", PICKED + WHOLE)
def test_picking(both, sql, monkeypatch):
    monkeypatch.setattr(reduction, "ROWS_MIN", 0)
    monkeypatch.setattr(picking, "_REDUCTION_MIN", 2)
    database, oracle = both
    oracle.assert_same(database.run(sql), sql)
    assert ("chosen from: facts" in database.explain(sql)) == (sql in PICKED)
