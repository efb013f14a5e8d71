"""`stylobate status`."""

from typing import TYPE_CHECKING

from stylobate.admin.frame import connected
from stylobate.admin.output import JsonFlag, print_json, print_records

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

_TABLES_SQL = """
    SELECT table_name AS name,
           max(row_count) FILTER (kind = 'super') AS row_count,
           max(wos_rows) FILTER (kind = 'super') AS wos_rows,
           count(*) AS projections,
           sum(container_count)::BIGINT AS containers,
           sum(used_bytes)::BIGINT AS used_bytes
    FROM sys.projections GROUP BY 1 ORDER BY 1
"""


@connected
def status(connection: "Connection", as_json: JsonFlag = False) -> None:
    """Show the daemon and its tables."""
    (daemon,) = connection.records("SELECT *, last_epoch() AS epoch FROM sys.daemon")
    tables = connection.records(_TABLES_SQL)
    if as_json:
        print_json({**daemon, "tables": tables})
        return
    memory = f"{daemon['resident_bytes'] >> 20:,} of {daemon['memory_bytes'] >> 20:,} MiB"
    print(f"Stylobate {daemon['version']}, pid {daemon['pid']}")
    for label, value in {
        "health": daemon["health"],
        "started": daemon["started_at"].isoformat(" ", "seconds"),
        "data": daemon["data_dir"],
        "socket in": daemon["socket_dir"],
        "metrics": daemon["metrics"],
        "memory": memory,
        "connections": daemon["connections"],
        "epoch": daemon["epoch"],
    }.items():
        print(f"  {label:<12} {value}")
    print()
    if tables:
        print_records(tables)
    else:
        print("No tables yet. `stylobate load FILE` makes one.")
