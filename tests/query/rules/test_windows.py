"""The scan groups the rows under a SELECT's windows, and the answer is stock DuckDB's."""

import pytest

SPLIT = [
    "SELECT tag, sum(price) / sum(sum(price)) OVER () FROM facts GROUP BY 1",
    "SELECT rank() OVER (ORDER BY count(*) DESC) AS r, f.tag FROM facts f GROUP BY 2 QUALIFY r < 4",
    "SELECT day AS d, sum(qty) AS s, sum(s) OVER (ORDER BY d) FROM facts GROUP BY d HAVING s > 0",
    "SELECT tag, 1 AS one, lag(max(qty), 1, -1) OVER w AS l, l + 1 FROM facts GROUP BY tag"
    " WINDOW w AS (ORDER BY tag) ORDER BY min(id) DESC LIMIT 3",
    "SELECT shop, count(*) FROM facts WHERE qty > 3 GROUP BY shop"
    " QUALIFY row_number() OVER (PARTITION BY shop % 2 ORDER BY count(*), shop) = 1",
    "SELECT DISTINCT count(*) FILTER (count(*) > 20) OVER (PARTITION BY flag) FROM facts"
    " GROUP BY flag, tag ORDER BY 1",
    "SELECT count(*), sum(count(*)) OVER () FROM facts WHERE id < 0",
    "SELECT tag, grouping(tag), sum(count(*)) OVER (PARTITION BY grouping(tag)) FROM facts"
    " GROUP BY ROLLUP (tag)",
    "WITH s AS (FROM shops) FROM (SELECT s.tag, round(100 * count(*) / sum(count(*)) OVER (), 1)"
    " FROM facts JOIN s ON shop = s.id GROUP BY 1)",
    "SELECT max(qty) AS shop, rank() OVER (ORDER BY shop) FROM facts GROUP BY facts.shop"
    " ORDER BY shop, 2 LIMIT 4",
]
WHOLE = [
    "SELECT 1 AS one, max(max(qty)) OVER () + one FROM facts GROUP BY tag",
    "SELECT rank() OVER (ORDER BY count(*)) shop FROM facts GROUP BY facts.shop QUALIFY shop < 9",
    "SELECT shop AS c1, rank() OVER (ORDER BY count(*)) AS c2 FROM facts GROUP BY 1 QUALIFY c2 < 9",
    "SELECT to_json(struct_pack(tag, r := rank() OVER (ORDER BY tag))) FROM facts GROUP BY tag",
    "SELECT lower(tag) AS tag, tag.concat(rank() OVER (ORDER BY count(*))) FROM facts"
    " GROUP BY facts.tag",
    "SELECT max(qty) AS shop, shop, rank() OVER (ORDER BY shop) AS r FROM facts"
    " GROUP BY facts.shop ORDER BY shop, r LIMIT 3",
    "SELECT shop, sum(len(list(id))) OVER () FROM facts GROUP BY 1",
    "SELECT id, sum(qty) OVER (ORDER BY id) FROM facts",
    "SELECT DISTINCT ON (flag) flag, max(count(*)) OVER () FROM facts GROUP BY flag, tag",
    "SELECT shop, (SELECT count(*) OVER () + max(qty)) FROM facts GROUP BY 1",
]
FACT_COUNT = 600


@pytest.mark.parametrize("sql", SPLIT + WHOLE)
def test_windows_over_groups(both, sql):
    database, oracle = both
    oracle.assert_same(database.run(sql), sql)
    plan = "\n".join(line for (line,) in database.rows(f"EXPLAIN {sql}"))
    assert ("Scan scan 1" in plan) == (sql in SPLIT), plan
