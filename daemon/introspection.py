"""What SQL can see of the daemon, and do to its connections."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from stylobate import __version__
from stylobate.daemon.server import Server
from stylobate.daemon.wire import FatalError
from stylobate.format.types import TIMESTAMPTZ, VARCHAR
from stylobate.query.access.passwords import without_password
from stylobate.query.execution import Execution
from stylobate.query.extensions import Extensions, SessionFunction
from stylobate.query.relations import SystemTable

_CONNECTION_COLUMNS = {
    "session_id": pa.int64(),
    "user_name": VARCHAR,
    "client_pid": pa.int64(),
    "application_name": VARCHAR,
    "connected_at": TIMESTAMPTZ,
    "state": VARCHAR,
    "sql": VARCHAR,
}
_DAEMON_COLUMNS = {
    "version": VARCHAR,
    "pid": pa.int64(),
    "started_at": TIMESTAMPTZ,
    "health": VARCHAR,
    "data_dir": VARCHAR,
    "socket_dir": VARCHAR,
    "metrics": VARCHAR,
    "memory_bytes": pa.int64(),
    "resident_bytes": pa.int64(),
    "connections": pa.int64(),
}
_SQL_LENGTH_MAX = 8_192


def with_introspection(extensions: Extensions, server: Server) -> Extensions:
    def connections(execution: Execution) -> Iterator[tuple[object, ...]]:
        asker = execution.session
        for connection in server.connections:
            session, identity = connection.session, connection.identity
            protocol = connection.protocol
            if (
                session
                and identity
                and protocol
                and (asker.is_superuser or asker.user == session.user)
            ):
                yield (
                    *(session.id, session.user, identity.pid, session.settings.application_name),
                    int(connection.connected_at * 1e6),
                    connection.state,
                    without_password(protocol.sql[:_SQL_LENGTH_MAX]),
                )

    def daemon(_: Execution) -> Iterator[tuple[object, ...]]:
        config, engine = server.config, server.engine
        yield (
            *(__version__, os.getpid(), int(engine.started_at * 1e6), server.problem() or "ok"),
            str(config.data_dir),
            str(config.socket_dir or config.data_dir),
            "{}:{}".format(*config.metrics) if config.metrics else "off",
            *(config.memory, _resident_bytes(), len(engine.sessions)),
        )

    def cancel(execution: Execution, session_id: str | None) -> bool:
        execution.require_superuser("cancel statements")
        if (target := server.find(_as_id(session_id))) and target.session:
            target.session.cancel()
        return target is not None

    def terminate(execution: Execution, session_id: str | None) -> bool:
        execution.require_superuser("end connections")
        if target := server.find(_as_id(session_id)):
            target.end(FatalError("terminating connection due to administrator command", "57P01"))
        return target is not None

    tables = {
        "sys.connections": SystemTable(_CONNECTION_COLUMNS, connections),
        "sys.daemon": SystemTable(_DAEMON_COLUMNS, daemon),
    }
    functions = {
        "pg_cancel_backend": SessionFunction(cancel, "BOOLEAN", (1,), volatile=True),
        "pg_terminate_backend": SessionFunction(terminate, "BOOLEAN", (1,), volatile=True),
    }
    return replace(
        extensions,
        system_tables={**extensions.system_tables, **tables},
        functions={**extensions.functions, **functions},
    )


def _as_id(text: str | None) -> int:
    return int(text) if text and text.isdecimal() else 0


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
