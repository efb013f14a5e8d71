import pytest

from tests.support.engine import rows_of


def write(frame, shop, table, mode="append", **options):
    frame.write.format("stylobate").mode(mode).options(table=table, **options).save(
        str(shop.data_dir)
    )


def rows(shop, query):
    return rows_of(shop.sql.query(query))


def test_a_retried_write_is_one_epoch_in_every_projection(spark, shop, tmp_path):
    shop.sql.execute(
        """CREATE TABLE events (id BIGINT PRIMARY KEY, kind INT, doc VARIANT,
          origin TEXT DEFAULT 'spark') ORDER BY id PARTITION BY kind % 2;
        CREATE PROJECTION events_by_kind AS SELECT kind, id FROM events ORDER BY kind;
        CREATE PROJECTION event_counts AS SELECT kind, count(*) AS n FROM events GROUP BY 1"""
    )

    def fail_once(batches):
        from pyspark import TaskContext

        yield from batches
        if TaskContext.get().partitionId() == 1 and TaskContext.get().attemptNumber() == 0:
            raise RuntimeError("the first attempt fails")

    frame = spark.range(0, 50_000, 1, 2).mapInArrow(fail_once, "id long")
    frame = frame.selectExpr(
        "id % 10 AS kind", "id", "parse_json('{\"n\":' || id % 3 || '}') AS doc"
    )
    write(frame, shop, "events", staging=str(tmp_path))
    loads = "SELECT row_count FROM sys.commits WHERE table_name = 'events' AND operation = 'COPY'"
    assert rows(shop, loads) == [(50_000,)]
    totals = "SELECT count(DISTINCT id), count(*), sum(doc:n::int)::int, min(origin) FROM events"
    assert rows(shop, totals) == [(50_000, 50_000, 49_999, "spark")]
    assert rows(shop, "SELECT DISTINCT count(*) FROM events GROUP BY kind") == [(5_000,)]
    counts = "SELECT row_count, wos_rows FROM sys.projections WHERE name LIKE 'events%'"
    assert rows(shop, counts) == [(50_000, 0)] * 2
    assert rows(shop, "FROM check_store()") == []
    assert list(tmp_path.iterdir()) == []


def test_a_failed_write_leaves_nothing(spark, shop, tmp_path):
    shop.sql.execute("CREATE TABLE keys (id BIGINT PRIMARY KEY); INSERT INTO keys VALUES (-1)")
    numbers = spark.range(0, 100, 1, 2)
    with pytest.raises(Exception, match="violates NOT NULL"):
        write(numbers.selectExpr("nullif(id, 99) AS id"), shop, "keys", staging=str(tmp_path))
    with pytest.raises(Exception, match="duplicate key"):  # Only the daemon sees both tasks' keys.
        write(numbers.selectExpr("id % 50 AS id"), shop, "keys", "overwrite", staging=str(tmp_path))
    assert rows(shop, "FROM keys") == [(-1,)]
    assert list(tmp_path.iterdir()) == []


def test_overwrite_through_an_object_store(spark, shop, s3):
    shop.sql.execute("CREATE TABLE loose (id INT, tags TEXT[]); INSERT INTO loose VALUES (-1, [])")
    frame = spark.range(0, 30_000, 1, 2).selectExpr("id", "array(string(id), NULL) AS tags")
    write(frame, shop, "loose", "overwrite", staging=s3.url("staging"))
    assert rows(shop, "SELECT count(*), min(id), max(tags[1]) FROM loose") == [(30_000, 0, "9999")]
    assert rows(shop, "SELECT sort_order FROM sys.projections WHERE name = 'loose_super'") != [
        ("",)
    ]
    assert s3.names("staging") == set()
