"""Spark on separate worker processes of this machine, with every port on 127.0.0.1."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pyspark
from pyspark import SparkContext
from pyspark.sql import SparkSession

_WORKER_MB = 2048


@contextmanager
def local_cluster(worker_count: int, folder: Path) -> Iterator[SparkSession]:
    """Each worker has one core. Nothing of Spark's is left running afterwards."""
    environment = {
        "SPARK_HOME": os.path.dirname(pyspark.__file__),
        "SPARK_SCALA_VERSION": "2.13",  # Without it, workers look for a source tree.
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder / "scratch"),
        "SPARK_WORKER_DIR": str(folder / "work"),
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.log.level": "ERROR",
        "spark.executor.memory": f"{_WORKER_MB}m",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": worker_count,
        "spark.sql.shuffle.partitions": 2 * worker_count,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    with mock.patch.dict(os.environ, environment):
        builder = SparkSession.builder.master(f"local-cluster[{worker_count},1,{_WORKER_MB}]")
        session = builder.config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        session.stop()
        gateway, SparkContext._gateway, SparkContext._jvm = SparkContext._gateway, None, None
        gateway.shutdown()
        gateway.proc.stdin.close()  # The driver's JVM exits at the end of its input.
        gateway.proc.wait()
