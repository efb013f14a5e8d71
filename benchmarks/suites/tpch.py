"""The 22 queries of TPC-H, on tables sorted by primary key; the load; lineitem's size.

This is derived from the TPC-H specification, and is not comparable with audited results.
"""

import subprocess
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import vortex

from benchmarks.databases import databases, directory_growth
from benchmarks.queries import read_queries
from benchmarks.race import Targets, race
from benchmarks.run import Run
from benchmarks.systems.base import OURS, System, folder_bytes
from benchmarks.systems.clickhouse import ClickHouse
from benchmarks.systems.stylobate import Stylobate
from benchmarks.tables import Table, parquet_table

# The primary key, and the text columns with few values.
_TABLES = {
    "lineitem": ("l_orderkey l_linenumber", "l_returnflag l_linestatus l_shipinstruct l_shipmode"),
    "orders": ("o_orderkey", "o_orderstatus o_orderpriority o_clerk"),
    "partsupp": ("ps_partkey ps_suppkey", ""),
    "part": ("p_partkey", "p_mfgr p_brand p_type p_container"),
    "customer": ("c_custkey", "c_mktsegment"),
    "supplier": ("s_suppkey", ""),
    "nation": ("n_nationkey", "n_name"),
    "region": ("r_regionkey", "r_name"),
}
QUERIES = read_queries(__file__)


def measure(run: Run) -> None:
    systems = loaded(run, *run.systems)
    if run.among(OURS) and ("size" in run.only or not (run.only or run.keep)):
        _size(run)
    targets = Targets(by_query={"q1": 2, "q6": 2})
    race(run, systems, QUERIES, targets, lambda _: literals(run), timed_runs=7)


def literals(run: Run) -> dict[str, str]:
    return {"fraction": f"{0.0001 / run.scale:.10f}"}


def tables(run: Run) -> dict[str, Table]:
    folder = run.generated("tpch", lambda folder: _generate(run.scale, folder))
    # A part's four suppliers are generated out of order.
    return {
        name: parquet_table(
            folder / f"{name}.parquet", key, is_sorted=name != "partsupp", few_values=few
        )
        for name, (key, few) in _TABLES.items()
    }


def loaded(run: Run, *among: str) -> list[System]:
    target = 1 if ClickHouse.name in among else None
    return databases(run, "tpch", [*tables(run).values()], among=among, load_target=target)


def _generate(scale: float, folder: Path) -> None:
    program = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
    subprocess.run([program, "parquet", "--quiet", "-s", str(scale), "-o", folder], check=True)


def _size(run: Run) -> None:
    lineitem = tables(run)["lineitem"]

    def write_vortex(folder: Path) -> None:
        file = pq.ParquetFile(lineitem.path)
        rows = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(1 << 20))
        vortex.io.VortexWriteOptions.compact().write(rows, str(folder / "lineitem.vortex"))

    with run.scratch() as folder:
        growth_bytes = directory_growth(Stylobate(folder), lineitem.path, lineitem)
    sizes = {
        OURS: growth_bytes,
        "Vortex compact": folder_bytes(run.generated("tpch-vortex", write_vortex)),
    }
    run.report.compare("lineitem on disk", sizes, "bytes", 1)
