"""Stylobate on Apache Spark: workers scan and write containers. It needs the extra `[spark]`.

Workers import this package for every task, so each entry point imports what it needs when called.
"""

from __future__ import annotations

import atexit
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from stylobate.cluster.snapshots import Snapshot


def sql(
    spark: SparkSession,
    query: str,
    source: str | os.PathLike[str] | Snapshot | None = None,
    *,
    params: Sequence[object] = (),
    time_zone: str = "UTC",
    lease_seconds: int | None = None,
) -> DataFrame:
    """Run a SELECT, in Stylobate's SQL, on Spark.

    `source` is a daemon's socket directory, a backup's path or URL, or a `snapshot`. What cannot
    keep its meaning on Spark raises `UnsupportedError`.
    """
    from stylobate.cluster.frames import query_frame
    from stylobate.cluster.snapshots import Snapshot, release, take

    if isinstance(source, Snapshot):
        return query_frame(spark, source, query, params, time_zone)
    taken = take(source, query, params, lease_seconds)
    try:
        frame = query_frame(spark, taken, query, params, time_zone)
    except BaseException:
        release(taken.place)
        raise
    atexit.register(release, taken.place)
    return frame


def snapshot(source: str | os.PathLike[str] | None = None) -> AbstractContextManager[Snapshot]:
    """One snapshot for several queries. A daemon keeps its files until the block ends."""
    from stylobate.cluster.snapshots import held

    return held(source)


def register(spark: SparkSession) -> None:
    """Let this session read and write `format("stylobate")`."""
    from stylobate.cluster.data_source import StylobateDataSource

    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(StylobateDataSource)
