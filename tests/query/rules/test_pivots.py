"""The scan groups the rows under a PIVOT, and the answer is stock DuckDB's."""

import pytest

from stylobate.errors import InputError

GROUPED = [
    "PIVOT facts ON tag IN ('a', 'ab', 'none', NULL) USING sum(price) GROUP BY shop",
    "PIVOT facts ON tag USING avg(qty) GROUP BY flag, shop",
    "PIVOT facts ON shop GROUP BY tag",
    "PIVOT facts ON qty USING count(note), max(day) AS last GROUP BY tag",
    "PIVOT facts ON qty USING coalesce(sum(price), -1) GROUP BY tag",
    "PIVOT facts ON flag, tag USING count(DISTINCT shop) AS n GROUP BY qty ORDER BY qty LIMIT 4",
    "PIVOT facts ON month(day) USING round(median(price), 1), count_if(flag) GROUP BY tag",
    "PIVOT (SELECT tag, FLAG, qty FROM facts WHERE id < 90) ON flag USING sum(QTY)",
    "PIVOT (SELECT tag FROM facts WHERE id < 0) ON tag IN ('a', 'b')",
    "PIVOT facts ON tag || '_' || flag, qty > 3 USING sum(price) GROUP BY shop",
    "PIVOT facts ON tag IN (a, ab AS two, 'é' AS accent), flag USING sum(price) GROUP BY shop",
    "PIVOT facts JOIN items ON item = items.id ON kind USING sum(qty) GROUP BY flag",
    "PIVOT (SELECT shop FROM facts WHERE id < 9) ON shop",
    "FROM (SELECT shop, tag, id FROM facts) PIVOT (count(id) FOR tag IN ('a' AS first, 'é')) AS p",
    "WITH f AS (SELECT s.tag, flag FROM facts JOIN shops s ON shop = s.id),"
    " p AS (PIVOT f ON tag) SELECT flag, a + ab, (SELECT count(*) FROM f) AS n FROM p",
]
WHOLE = [
    "PIVOT facts ON ratio USING count(*) GROUP BY flag",
    "PIVOT facts ON flag USING len(list(id)) GROUP BY tag",
    "PIVOT (PIVOT facts ON flag GROUP BY shop, tag) ON tag USING sum(shop)",
    "WITH facts AS (FROM facts WHERE id < 90) FROM (WITH facts AS (FROM facts WHERE id > 50)"
    " PIVOT facts ON flag USING sum(id) GROUP BY tag)",
    "UNPIVOT (SELECT id, shop, qty FROM facts) ON shop, qty",
]
FACT_COUNT = 600


@pytest.mark.parametrize("sql", GROUPED + WHOLE)
def test_pivots(both, sql):
    database, oracle = both
    oracle.assert_same(database.run(sql), sql, ordered="LIMIT" in sql)
    assert ("(about " in database.explain(sql)) == (sql in WHOLE)  # DuckDB's estimates.


@pytest.mark.parametrize(
    "join",
    [
        "FROM facts PIVOT (count(*) FOR flag IN (true) GROUP BY shop) JOIN shops ON shop = id",
        "SELECT 1 AS pivot FROM facts JOIN shops ON shop = shops.id",
        "SELECT s.pivot AS x FROM facts JOIN (SELECT 4 AS pivot) s ON shop = s.pivot",
    ],
)
def test_the_on_of_a_join_is_not_taken_for_a_pivots(both, join):
    database, oracle = both
    sql = f"SELECT *, (SELECT count(*) FROM ({join})) AS n FROM (PIVOT facts ON flag GROUP BY tag)"
    oracle.assert_same(database.run(sql), sql)


def test_a_query_after_in_is_refused_by_name(both):
    with pytest.raises(InputError, match="PIVOT takes no query after IN"):
        both[0].run("PIVOT facts ON tag IN (SELECT tag FROM shops) USING sum(qty) GROUP BY flag")
