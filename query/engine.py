"""The database as one object: the store, the tuple mover, DuckDB and background services."""

from __future__ import annotations

import itertools
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

import pyarrow as pa

from stylobate.catalog.options import StoreOptions
from stylobate.designer.workload import Workload
from stylobate.projections.store import Store
from stylobate.query import metrics
from stylobate.query.bridge.database import Database
from stylobate.query.cache import TextCache
from stylobate.query.execution import Execution
from stylobate.query.extensions import Extensions, Service
from stylobate.query.history import History
from stylobate.query.parsing import Prepared
from stylobate.query.registry import EXTENSIONS
from stylobate.query.relations import ArrowRelation
from stylobate.query.rules.answer import Plan
from stylobate.query.rules.functions import deterministic_functions
from stylobate.query.rules.pivots import Split
from stylobate.query.select.analysis import Analysis
from stylobate.query.select.binding import bind
from stylobate.query.select.result_cache import ResultCache
from stylobate.query.select.run import output_schema, run_plain
from stylobate.query.select.template_binding import Template
from stylobate.query.session import Session
from stylobate.query.settings import Settings
from stylobate.query.tokens import TableName
from stylobate.runtime.disk import Disk
from stylobate.runtime.scratch import ScratchSpace
from stylobate.tuple_mover.mover import TupleMover

# DuckDB allows expressions 1,000 deep, and each level is several in its tree.
_RECURSION_DEPTH = 5_000


class Engine:
    """Thread-safe. Make one with `open`."""

    def __init__(
        self,
        data_dir: Path,
        options: StoreOptions,
        extensions: Extensions,
        disk: Disk | None = None,
    ) -> None:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_DEPTH))
        self.data_dir = data_dir
        self.options = options
        self.extensions = extensions
        self.started_at = time.time()
        self.history = History()
        self.workload = Workload()
        self.statements: TextCache[Prepared] = TextCache()
        self.analyses: TextCache[Analysis] = TextCache()
        self.templates: TextCache[Template] = TextCache()
        self.schemas: TextCache[pa.Schema] = TextCache()
        self.gives_intervals: TextCache[bool] = TextCache()
        self.plans: TextCache[Plan] = TextCache()
        self.pivots: TextCache[Split] = TextCache()
        self.estimates: TextCache[dict[str, int]] = TextCache()
        self.results = ResultCache(options.memory.result_bytes)
        self.sessions: dict[int, Session] = {}
        self.services: dict[str, Service] = {}
        self._session_ids = itertools.count(1)
        with ExitStack() as parts:
            self.store: Store = Store.open(data_dir, options, disk)
            parts.callback(self.store.close)
            self.mover: TupleMover = TupleMover(self.store)
            parts.callback(self.mover.stop)
            # SQL can read this folder, so it holds nothing but DuckDB's own spill files.
            spill_dir = data_dir / "spill"
            shutil.rmtree(spill_dir, ignore_errors=True)
            self.scratch = ScratchSpace(data_dir, is_encrypted=self.store.disk.cipher.is_on)
            # DuckDB can encrypt its spill files only with an extension that it would download.
            self.database = Database(
                extensions,
                None if self.scratch.is_encrypted else spill_dir,
                options.memory.query_bytes,
            )
            parts.callback(self.database.close)
            self._parts = parts.pop_all()

    @classmethod
    def open(
        cls,
        data_dir: Path,
        options: StoreOptions | None = None,
        *,
        run_mover: bool = True,
        extensions: Extensions = EXTENSIONS,
    ) -> Engine:
        """Lock and recover the data directory. Without `run_mover`, tasks run only on request."""
        engine = cls(data_dir, options or StoreOptions(), extensions)
        try:
            if run_mover:
                engine.mover.start()
            for name, start in extensions.services.items():
                engine.services[name] = start(engine)
        except BaseException:
            engine.close()
            raise
        return engine

    def open_session(
        self,
        user: str,
        *,
        is_superuser: bool = False,
        settings: Mapping[str, str] | None = None,
        on_notice: Callable[[str], None] = lambda message: None,
    ) -> Session:
        """`settings` are as SET takes them; an unknown name or a bad value is an error."""
        initial = Settings()
        for name, text in (settings or {}).items():
            initial = initial.changed(name, text)
        session = Session(self, next(self._session_ids), user, is_superuser, initial, on_notice)
        self.sessions[session.id] = session
        metrics.SESSIONS.inc()
        return session

    def rehearse(self) -> None:
        """Do once what the first statement would otherwise have to set up. It is not recorded."""
        deterministic_functions()
        session = Session(self, 0, "", True, Settings(), lambda message: None)
        given = {TableName("", "rehearsal"): ArrowRelation(pa.table({"x": [0]}))}
        for source in ("rehearsal", "rehearsal, range(1)"):  # DuckDB for small work, and large.
            with closing(Execution(session, ())) as execution:
                query = bind(execution, f"SELECT x FROM {source}", given)
                run_plain(execution, query, output_schema(execution, query)).read_all()

    def forget(self, session: Session) -> None:
        if self.sessions.pop(session.id, None) is not None:
            metrics.SESSIONS.dec()

    def close(self) -> None:
        """Stop everything. No thread may be inside a session: cancel and join them first."""
        while self.services:
            self.services.popitem()[1].close()
        for session in list(self.sessions.values()):
            session.close()
        self._parts.close()

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
