import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stylobate import cluster
from stylobate.errors import UnsupportedError
from tests.cluster.conftest import SHOP, add_sales
from tests.support.daemon import Daemon, run_command
from tests.support.spark import LOOPBACK, assert_same, descendants, driver_id, listening_addresses

TOTALS = "SELECT shop, count(*) AS n, sum(amount) AS total, max(note) AS last FROM sales GROUP BY 1"


def test_spark_listens_on_loopback_only(spark):
    addresses = listening_addresses([driver_id(spark), *descendants(driver_id(spark))])
    assert addresses
    assert addresses <= LOOPBACK


def test_a_snapshot_outlasts_mergeouts_and_purges(spark, shop):
    def churn():
        with shop.connect() as connection:
            for start in range(200_000, 320_000, 40_000):
                add_sales(connection, start, start + 40_000)
                connection.execute(f"DELETE FROM sales WHERE id % 97 = {start % 97}")
                connection.execute("SELECT do_tm_task('mergeout', 'sales')")
                connection.execute("SELECT make_ahm_now()")
                connection.execute("SELECT purge_table('sales')")

    # No worker has cached this column yet, so the second query must find the files.
    weights = "SELECT sum(weight * id) AS w FROM sales"
    expected, expected_weights = shop.sql.query(TOTALS), shop.sql.query(weights)
    with cluster.snapshot(shop.data_dir) as snapshot, ThreadPoolExecutor(1) as background:
        churning = background.submit(churn)
        assert_same(cluster.sql(spark, TOTALS, snapshot), expected)
        churning.result()
        assert_same(cluster.sql(spark, weights, snapshot), expected_weights)
    assert_same(cluster.sql(spark, TOTALS, shop.data_dir), shop.sql.query(TOTALS))


def test_backups_answer_with_no_daemon(spark, s3, tmp_path):
    with Daemon(tmp_path) as daemon, daemon.connect() as connection:
        connection.execute(SHOP)
        add_sales(connection, 0, 50_000)
        add_sales(connection, 50_000, 50_010)
        connection.execute("UPDATE sales SET amount = amount + 1")
        connection.execute("DELETE FROM sales WHERE id % 3 = 0")
        expected = connection.query(TOTALS)
        daemon.run("backup", s3.url("published"))
        daemon.run("backup", tmp_path / "backup")
    assert_same(cluster.sql(spark, TOTALS, s3.url("published")), expected)
    assert_same(cluster.sql(spark, TOTALS, tmp_path / "backup"), expected)
    ids = spark.read.format("stylobate").load(
        source=s3.url("published"), table="sales", columns="id"
    )
    assert [row.id for row in ids.where("id > 50006").orderBy("id").collect()] == [50008, 50009]


def test_the_answer_survives_a_killed_worker(spark, shop, tmp_path):
    stalled = tmp_path / "stalled"

    def stall_once(batches):
        """After it has passed on some rows, which must not count twice."""
        from pyspark import TaskContext

        for batch in batches:
            yield batch
            if TaskContext.get().partitionId() == 0 and TaskContext.get().attemptNumber() == 0:
                stalled.with_suffix(".draft").write_text(str(os.getpid()))
                stalled.with_suffix(".draft").rename(stalled)
                time.sleep(60)

    rows = cluster.sql(spark, "SELECT id, amount FROM sales", shop.data_dir)
    totals = rows.mapInArrow(stall_once, rows.schema).selectExpr("count(*) n", "sum(amount) total")
    expected = shop.sql.query("SELECT count(*) AS n, sum(amount) AS total FROM sales")
    with ThreadPoolExecutor(1) as background:
        checking = background.submit(assert_same, totals, expected)
        while not stalled.exists() and not checking.done():
            time.sleep(0.05)
        python_worker = int(stalled.read_text())
        (executor,) = (
            process_id
            for process_id in descendants(driver_id(spark))
            if python_worker in descendants(process_id)
            and b"ExecutorBackend" in Path(f"/proc/{process_id}/cmdline").read_bytes()
        )
        for process_id in (executor, python_worker):
            os.kill(process_id, signal.SIGKILL)
        checking.result()


def test_an_encrypted_store_is_read_through_its_daemon_only(spark, s3, tmp_path):
    key_file, url = tmp_path / "key", s3.url("sealed")
    key_file.touch(0o600)
    key_file.write_text("k" * 64)
    with Daemon(tmp_path, "--key-file", key_file) as daemon, daemon.connect() as connection:
        connection.execute(SHOP)
        add_sales(connection, 0, 40_000)
        assert_same(cluster.sql(spark, TOTALS, daemon.data_dir), connection.query(TOTALS))
        daemon.run("backup", url)
    with pytest.raises(UnsupportedError, match="encrypted"):
        cluster.sql(spark, TOTALS, url)
    run_command(tmp_path / "restored", "restore", url, "--key-file", key_file)
    assert len(list((tmp_path / "restored/containers").iterdir())) == 2
