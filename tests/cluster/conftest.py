import os

import pytest

from tests.support.daemon import Daemon, require_program
from tests.support.object_store import NO_LOOKUPS, object_store

# Before any S3 client is made, here or in a process that the tests start.
os.environ.update(NO_LOOKUPS)

SHOP = """
CREATE TABLE shops (shop VARCHAR, region VARCHAR, rate DECIMAL(7,6), opened DATE);
INSERT INTO shops SELECT 's' || i, ['north', 'south', NULL][i % 3 + 1], i / 97,
  DATE '2025-01-01' + i::INT FROM range(1, 9) AS t(i);
CREATE TABLE sales (id BIGINT, shop VARCHAR, day DATE, amount DECIMAL(12,2), units UINTEGER,
  weight DOUBLE, note VARCHAR) ORDER BY day SEGMENTED BY HASH(id);
CREATE PROJECTION sales_by_shop AS SELECT shop, amount, id FROM sales ORDER BY shop;
CREATE VIEW big_sales AS SELECT * FROM sales WHERE amount > 900;
"""


def add_sales(connection, start, stop):
    connection.execute(
        f"""INSERT INTO sales SELECT i, nullif('s' || i % 7, 's6'),
        DATE '2026-01-01' + (i // 1000)::INT,
        nullif(i * 7919 % 100000, 17) / 100, i % 5, (i % 64) / 8, 'n{{' || i % 1000 || '''é'
        FROM range({start}, {stop}) AS t(i)"""
    )


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    pytest.importorskip("pyspark")
    require_program("java")
    from benchmarks.spark_session import local_cluster
    from stylobate.cluster import register

    with local_cluster(2, tmp_path_factory.mktemp("spark")) as session:
        register(session)
        yield session


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A daemon whose sales are in several containers and the WOS, with deletes in both.

    One container borrows columns.
    """
    with Daemon(tmp_path_factory.mktemp("shop")) as daemon, daemon.connect() as connection:
        connection.execute(SHOP)
        for start in range(0, 120_000, 40_000):
            add_sales(connection, start, start + 40_000)
        add_sales(connection, 120_000, 120_100)
        connection.execute("UPDATE sales SET units = units + 1 WHERE id < 40000")
        connection.execute("DELETE FROM sales WHERE id % 11 = 0")
        daemon.sql = connection
        yield daemon
