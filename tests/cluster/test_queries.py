import pytest

from stylobate import cluster
from stylobate.errors import InputError, UnsupportedError
from tests.support.spark import assert_same

QUERIES = {
    "partial aggregates": """
        SELECT shop, count(*), count(amount) AS n, sum(amount * (1 - units)::INT), avg(amount),
          min(note), max(day), sum(units) FILTER (weight > 3), sum(weight), count(DISTINCT units)
        FROM sales WHERE units < 2 GROUP BY shop HAVING sum(amount) > 0.005 ORDER BY shop DESC""",
    "nothing left after pruning": "SELECT count(*), sum(id) FROM sales WHERE day < '2020-01-01'",
    "another projection": "SELECT sum(amount), count(*) FROM sales WHERE shop = 's3'",
    "expressions that only DuckDB computes": """
        SELECT left(md5(note || id), 1) AS k, sum(id // (units + 1)) FILTER (id % 3 = units)
        FROM sales WHERE length(note || shop) > 8 AND day > '2026-04-01' GROUP BY ALL""",
    "top rows of a view": """
        SELECT id, note, strftime(day, '%A') FROM big_sales
        ORDER BY amount DESC, id LIMIT 7 OFFSET 2""",
    "grouping below a join": """
        SELECT region, round(avg(amount), 2), sum(amount) / count(*), max(opened), count(*)
        FROM sales JOIN shops USING (shop) WHERE day - opened > 400 GROUP BY 1 ORDER BY 1""",
    "measures of two tables, and a left join": """
        SELECT coalesce(region, '{''none}') AS r, sum(amount * rate) * 0.125, count(opened)
        FROM sales LEFT JOIN shops ON sales.shop = shops.shop AND rate < 0.05
        WHERE id > 110000 GROUP BY 1""",
    "subqueries": """
        SELECT shop FROM shops WHERE shop NOT IN (SELECT shop FROM sales WHERE id < 5)
          AND EXISTS (FROM sales WHERE sales.shop = shops.shop)
          AND rate < (SELECT avg(weight) FROM sales)""",
    "NOT IN with a NULL": "SELECT shop FROM shops WHERE shop NOT IN (SELECT shop FROM sales)",
    "no rows make no groups": """
        SELECT region, count(*) FROM sales, shops WHERE id % 11 = 0 GROUP BY region""",
    "arithmetic above the groups": """
        SELECT units, sum(weight) / min(weight), min(weight) / min(weight), -count(*) // 7,
          count(*) % 7, (sum(amount) / 100)::DOUBLE, sum(amount)::BIGINT, max(note) || units,
          greatest(min(id), 3), nullif(min(id), 2), CASE WHEN min(id) IN (1, 2) THEN max(day) END,
          max(day)::TIMESTAMP > TIMESTAMP '2026-04-30 12:00:00'
        FROM sales GROUP BY units""",
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_answers_are_the_daemons(spark, shop, query):
    frame = cluster.sql(spark, query, source=shop.data_dir)
    assert_same(frame, shop.sql.query(query), is_ordered="ORDER BY" in query)


def test_parameters_and_past_epochs(spark, shop):
    shop.sql.execute("CREATE TABLE past AS FROM range(10) AS t(n)")
    epoch = shop.sql.query("SELECT last_epoch()")[0][0]
    shop.sql.execute("DELETE FROM past WHERE n > 4; INSERT INTO past VALUES (100)")
    query = f"AT EPOCH {epoch} SELECT sum(n) FROM past WHERE n > ?"
    assert cluster.sql(spark, query, shop.data_dir, params=[6]).first()[0] == 7 + 8 + 9


def test_paths_and_flatten(spark, shop):
    shop.sql.execute(
        """CREATE TABLE visits (doc VARIANT);
        INSERT INTO visits SELECT json_object('age', i % 90, 'tags', ['t' || i % 3, 'all'])
        FROM range(40000) AS t(i); DELETE FROM visits WHERE doc:age = 50;
        INSERT INTO visits VALUES ('{"age": 99, "tags": ["old"]}'::JSON)"""
    )
    query = """SELECT f.value::varchar AS tag, sum(doc:age::int) AS ages
        FROM visits, LATERAL FLATTEN(input => doc:tags) f WHERE doc:age > 30 GROUP BY 1"""
    assert_same(cluster.sql(spark, query, shop.data_dir), shop.sql.query(query))


def test_only_small_tables_are_broadcast(spark, shop):
    def plan(query):
        return cluster.sql(spark, query, shop.data_dir)._jdf.queryExecution().toString()

    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "100KB")
    try:
        assert "Broadcast" in plan("SELECT id, region FROM sales JOIN shops USING (shop)")
        assert "Broadcast" not in plan("SELECT a.day, b.day FROM sales a JOIN sales b USING (id)")
    finally:
        spark.conf.unset("spark.sql.autoBroadcastJoinThreshold")


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("SELECT median(amount) FROM sales", "median"),
        ("SELECT strftime(max(day), '%A') FROM sales", "strftime"),
        ("SELECT avg(weight)::VARCHAR FROM sales", "DOUBLE to VARCHAR"),
        ("SELECT to_days(id::INT) FROM sales", "INTERVAL"),
        ("SELECT random() FROM sales", "random"),
        ("FROM sys.projections", "sys.projections"),
    ],
)
def test_what_would_change_its_meaning_is_refused_by_name(spark, shop, query, name):
    with pytest.raises(UnsupportedError, match=name):
        cluster.sql(spark, query, shop.data_dir)


def test_mistakes_get_the_daemons_errors(spark, shop):
    with pytest.raises(InputError, match='did you mean "sales"'):
        cluster.sql(spark, "FROM sale", shop.data_dir)
    with pytest.raises(InputError, match="amont"):
        cluster.sql(spark, "SELECT amont FROM sales", shop.data_dir)
