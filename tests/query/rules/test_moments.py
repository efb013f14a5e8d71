"""Statistics from sums of products keep to their ranges, though the sums are rounded."""

from contextlib import closing

import pytest

from tests.support.engine import Database


def test_a_correlation_is_never_past_one(tmp_path):
    with closing(Database(tmp_path)) as database:
        database.run("CREATE TABLE t AS SELECT i % 20 AS k, i / 10 AS x FROM range(20000) r(i)")
        sql = "SELECT corr(x, 3.3 * x + 1), -corr(x, 1 - 0.7 * x) FROM t GROUP BY k"
        found = [each for row in database.rows(sql) for each in row]
        assert "DuckDB" not in database.explain(sql)
    assert found == pytest.approx([1] * 40)
    assert max(found) == 1
