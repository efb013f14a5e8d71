"""A select over a union runs in each branch, and the answer is stock DuckDB's."""

import pytest

BOTH = (
    "(SELECT id, tag, 'f' AS side, price FROM facts UNION ALL SELECT id, tag, 's', size FROM shops)"
)
IN_SCANS = [
    f"SELECT side, tag, avg(price), count(*), max(id) FROM {BOTH} GROUP BY ALL HAVING count(*) > 2",
    f"SELECT count(*), sum(price) FROM {BOTH} WHERE id < 0",
    f"SELECT count(*) FROM {BOTH} WHERE side = 's'",
    f"SELECT side, count(*) FROM {BOTH} WHERE id < 0 GROUP BY 1",
    f"FROM {BOTH} WHERE id = 7",
    f"SELECT 1 FROM {BOTH} WHERE id = 7",
    f"SELECT side, id FROM {BOTH} ORDER BY side DESC, id DESC LIMIT 9 OFFSET 15",
    "SELECT tag FROM facts UNION SELECT tag FROM shops ORDER BY tag NULLS FIRST LIMIT 3",
    "SELECT tag AS a, name AS b FROM shops UNION SELECT name AS b, name AS a FROM regions"
    " ORDER BY b, a LIMIT 5",
    "SELECT tag, count(*) AS n FROM facts GROUP BY 1 UNION ALL SELECT 'all', sum(qty) FROM facts",
    "SELECT name FROM shops UNION SELECT id FROM regions",
    "(SELECT size FROM shops UNION SELECT id FROM regions) UNION SELECT name FROM regions",
    "SELECT id FROM shops UNION SELECT id FROM regions UNION ALL SELECT NULL FROM regions",
    "SELECT count(*) FROM facts WHERE shop IN (SELECT id FROM regions UNION SELECT 9 FROM items)",
    "WITH u AS (SELECT id FROM shops UNION SELECT id FROM regions)"
    " SELECT u.id, count(*) FROM facts JOIN u ON shop = u.id GROUP BY 1",
    "SELECT median(n) FROM (SELECT count(*) AS n FROM facts GROUP BY tag"
    " UNION ALL SELECT count(*) FROM shops)",
]
IN_DUCKDB = [
    f"SELECT count(DISTINCT id) FROM {BOTH}",
    f"SELECT r.name, count(*) FROM {BOTH} u JOIN regions r ON u.id = r.id GROUP BY 1",
    "SELECT note FROM facts UNION ALL SELECT name FROM shops",
    "SELECT [id] AS l FROM shops UNION ALL SELECT [id] FROM regions",
    "SELECT id AS a FROM shops UNION SELECT id AS b FROM regions ORDER BY b LIMIT 3",
    "SELECT count(*) FROM shops UNION SELECT count(*) FROM regions ORDER BY count(*) LIMIT 1",
    "SELECT id FROM shops EXCEPT SELECT id FROM regions",
    "SELECT (SELECT count(*) FROM (FROM regions WHERE id = s.id UNION FROM regions)) FROM shops s",
]
FACT_COUNT = 70_000


@pytest.mark.parametrize("sql", IN_SCANS + IN_DUCKDB)
def test_unions(both, sql):
    database, oracle = both
    for _ in range(2):  # The second run has the branches' plans.
        oracle.assert_same(database.run(sql), sql, ordered="LIMIT" in sql)
    assert ("DuckDB" in database.explain(sql)) == (sql in IN_DUCKDB)


def test_a_branch_takes_its_type_from_each_runs_parameter(both):
    database, oracle = both
    sql = "SELECT sum(x) AS s FROM (SELECT qty AS x FROM facts UNION ALL SELECT $1 FROM shops)"
    for value in (3, 0.5, 2**40, None, 4):
        oracle.assert_same(database.run(sql, value), sql, [value])
