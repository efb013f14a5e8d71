"""The sandboxed database, and its pool of connections.

A connection runs one query at a time and belongs to no session, so opening a session is free
and what one statement registered serves the next.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling

from stylobate.client.quoting import quote_name, quote_text
from stylobate.errors import LimitError
from stylobate.query.bridge.failures import translate
from stylobate.query.bridge.source import RelationSource
from stylobate.query.extensions import Extensions, SessionFunction
from stylobate.query.relations import Relation
from stylobate.runtime.pool import WORKER_COUNT
from stylobate.scan import duckdb_private as private
from stylobate.scan.evaluate import CORRECTIONS

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

# Python functions through which macros reach the session, by whether they are volatile.
GATEWAYS = {False: "stylobate_stable_call", True: "stylobate_volatile_call"}
_PREPARE_SERIALIZE = (
    "PREPARE serialize AS"
    " SELECT json_serialize_sql($1::VARCHAR, skip_null := true, skip_empty := true)"
)
_IDLE_CONNECTIONS_MAX = 64
_SOURCES_MAX = 256
_INVALIDATING = (duckdb.FatalException, duckdb.InternalException)  # DuckDB refuses all after these.
_INTERRUPT_PERIOD_SECONDS = 0.02


class Connection:
    def __init__(self, cursor: duckdb.DuckDBPyConnection, id_: int, extensions: Extensions) -> None:
        self.cursor = cursor
        self.id = id_
        self.execution: Execution | None = None
        self.failures: list[BaseException] = []  # What our code raised inside DuckDB.
        self.is_spent = False
        self.call_lock = threading.Lock()  # DuckDB calls from many threads; a session takes one.
        self._extensions = extensions
        self._owner_lock = threading.Lock()
        self._time_zone = ""
        self._sources: dict[str, RelationSource] = {}
        self._attached: list[RelationSource] = []
        self._macros: set[str] = set()
        self._can_serialize = False
        cursor.execute("SET errors_as_json = true")

    def prepare(
        self,
        execution: Execution,
        relations: Mapping[str, Relation],
        estimates: Mapping[str, int],
        functions: Iterable[str],
    ) -> None:
        """Give these names their meaning for one query."""
        self.execution = execution
        settings = execution.settings
        if settings.time_zone != self._time_zone:
            self.cursor.execute(f"SET TimeZone = {quote_text(settings.time_zone)}")
            self._time_zone = settings.time_zone
        for name, relation in relations.items():
            source = self._sources.get(name)
            is_new = source is None or not source.fits(relation.columns)
            if source is None or is_new:
                source = RelationSource(relation.columns, self.failures)
            source.attach(relation, settings.pushdown, estimates.get(name))
            self._attached.append(source)
            if is_new:
                self.cursor.register(name, source)
                self._sources[name] = source
        for name in functions:
            if name not in self._macros:
                self._define(name)

    def serialized(self, sql: str) -> str:
        """The text's syntax tree as JSON. Unprepared, the call costs more than the parsing."""
        if not self._can_serialize:
            self.cursor.execute(_PREPARE_SERIALIZE)
            self._can_serialize = True
        return private.value(self.cursor, f"EXECUTE serialize({quote_text(sql)})")

    def source(self, name: str) -> RelationSource:
        return self._sources[name]

    def _define(self, name: str) -> None:
        definition = self._extensions.macros.get(name)
        if function := self._extensions.functions.get(name):
            definition = ", ".join(self._overload(name, function, n) for n in function.arities)
        if definition is not None:
            self.cursor.execute(f"CREATE TEMP MACRO {quote_name(name)}{definition}")
            self._macros.add(name)

    def _overload(self, name: str, function: SessionFunction, arity: int) -> str:
        names = [f"argument_{index}" for index in range(arity)]
        texts = ", ".join([quote_text(name), *(f"{argument}::VARCHAR" for argument in names)])
        gateway = GATEWAYS[function.volatile]
        return f"({', '.join(names)}) AS {gateway}({self.id}, [{texts}])::{function.returns}"

    def interrupt(self) -> None:
        """DuckDB forgets an interrupt that comes before the query starts, so it is repeated."""
        execution = self.execution

        def insist() -> None:
            while True:
                with self._owner_lock:
                    if self.execution is not execution:
                        return
                    self.cursor.interrupt()
                time.sleep(_INTERRUPT_PERIOD_SECONDS)

        threading.Thread(target=insist, name="stylobate-interrupt", daemon=True).start()

    def reset(self) -> bool:
        """Let go of the statement's data, and say whether the connection is worth keeping."""
        for source in self._attached:
            source.attach(None)
        self._attached.clear()
        self.failures.clear()
        with self._owner_lock:
            self.execution = None
        return not self.is_spent and len(self._sources) <= _SOURCES_MAX


class _Instance(NamedTuple):
    root: duckdb.DuckDBPyConnection
    idle: list[Connection]


class Database:
    def __init__(self, extensions: Extensions, spill_dir: Path | None, memory_bytes: int) -> None:
        self._extensions = extensions
        self._config: dict[str, Any] = {
            "allocator_background_threads": True,  # Or it keeps what idle threads have freed.
            "arrow_large_buffer_size": True,
            "arrow_lossless_conversion": True,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": f"{memory_bytes}B",
            "python_enable_replacements": False,
        }
        self._busy: dict[int, Connection] = {}
        self._ids = itertools.count()
        self._spill_dir = spill_dir
        if spill_dir:
            spill_dir.mkdir(exist_ok=True)  # DuckDB makes only the last folder of a path.
        # By whether it is for small work, which is done before a second thread has woken.
        self._instances = {is_small: self._start(is_small) for is_small in (False, True)}

    def _start(self, is_small: bool) -> _Instance:
        own: dict[str, Any] = {
            "temp_directory": str(self._spill_dir / str(int(is_small)) if self._spill_dir else ""),
            "threads": 1 if is_small else WORKER_COUNT,
        }
        root = duckdb.connect(config=self._config | own)
        for volatile, gateway in GATEWAYS.items():
            root.create_function(
                gateway,
                self._call,
                ["BIGINT", "VARCHAR[]"],
                "VARCHAR",
                null_handling=FunctionNullHandling.SPECIAL,
                side_effects=volatile,
            )
        root.execute(CORRECTIONS)
        for setup in self._extensions.setups:
            setup(root)
        root.execute(
            "SET enable_external_access = false;"
            "SET allowed_configs = ['TimeZone', 'errors_as_json'];"
            "SET lock_configuration = true"
        )
        return _Instance(root, [])

    @contextmanager
    def connection(self, sql: str, is_small: bool = True) -> Iterator[Connection]:
        """Borrow a connection to work on `sql`. Failures come out as our own errors."""
        instance = self._instances[is_small]
        try:
            connection = instance.idle.pop()
        except IndexError:
            connection = Connection(instance.root.cursor(), next(self._ids), self._extensions)
        self._busy[connection.id] = connection
        try:
            yield connection
        except (duckdb.Error, OSError) as error:
            if isinstance(error, _INVALIDATING) and self._instances[is_small] is instance:
                # It stores nothing, so a new one is as good.
                self._instances[is_small] = self._start(is_small)
            if connection.execution is not None:
                connection.execution.cancel.check()
            if connection.failures:
                raise connection.failures[0] from None
            raise translate(error, sql) from None
        except pa.ArrowInvalid as error:
            if "Recursion level" not in str(error):
                raise
            raise LimitError("a type in the query is nested too deeply", "54001") from None
        finally:
            del self._busy[connection.id]
            if connection.reset() and len(instance.idle) < _IDLE_CONNECTIONS_MAX:
                instance.idle.append(connection)
            else:
                connection.cursor.close()

    def _call(self, connection_id: int, call: list[str]) -> str | None:
        connection = self._busy[connection_id]
        try:
            with connection.call_lock:
                outcome = self._extensions.functions[call[0]].call(connection.execution, *call[1:])
        except Exception as failure:
            connection.failures.append(failure)
            raise
        return None if outcome is None else str(outcome)

    def close(self) -> None:
        for instance in self._instances.values():
            instance.root.close()
