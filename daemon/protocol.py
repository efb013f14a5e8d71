"""The simple and the extended query protocol, for one session."""

import logging
from collections.abc import Callable, Sequence

from stylobate.daemon import direct, messages
from stylobate.daemon.messages import Body
from stylobate.daemon.portal import Portal
from stylobate.daemon.prepared import PreparedStatement, ResultTypeChangedError
from stylobate.daemon.wire import FatalError, Wire
from stylobate.errors import InputError, LimitError, StylobateError, UnsupportedError
from stylobate.query.block import Status
from stylobate.query.errors import SqlError
from stylobate.query.parsing import Prepared
from stylobate.query.session import Session
from stylobate.query.settings import Settings
from stylobate.runtime import baton

STATEMENTS_MAX = 10_000
PORTALS_MAX = 100
_REPORTED_SETTINGS = (
    "server_version", "server_encoding", "client_encoding", "DateStyle", "IntervalStyle",
    "TimeZone", "integer_datetimes", "standard_conforming_strings", "application_name",
    "default_transaction_read_only",
)  # fmt: skip
_EXECUTE_TAG = b"E"

_log = logging.getLogger(__name__)


class Protocol:
    def __init__(self, wire: Wire, session: Session) -> None:
        self.sql = ""  # The running statement's text, or else the last one's.
        self.is_idle = True  # Nothing is under way, though a transaction may be open.
        self._wire = wire
        self._session = session
        self._statements = session.named_statements  # Shared with PREPARE and DEALLOCATE.
        self._unnamed: PreparedStatement | None = None
        self._portals: dict[str, Portal] = {}
        self._reported: Settings | None = None
        self._is_skipping = False  # After an error, extended messages are ignored until Sync.
        self._portal_to_describe: Portal | None = None
        self._handlers: dict[bytes, Callable[[Body], None]] = {
            b"Q": self._query,
            b"q": self._direct_query,
            b"e": self._echo,
            b"P": self._parse,
            b"B": self._bind,
            b"D": self._describe,
            b"E": self._execute,
            b"C": self._close,
            b"H": self._flush,
            b"S": self._sync,
            b"F": self._function_call,
        }

    def serve(self) -> None:
        """Answer messages until the client says goodbye."""
        self._ready()
        while True:
            tag, body = self._wire.receive()
            if tag == b"X":
                return
            if tag in b"dcf" or (self._is_skipping and tag != b"S"):
                continue  # The first three are left over from a COPY that has ended.
            if tag not in self._handlers:
                raise FatalError(f"invalid frontend message type 0x{tag.hex()}")
            self.is_idle = False
            baton.take()
            ends_exchange = tag in b"QqeSF"
            try:
                self._handlers[tag](Body(body))
            except FatalError:
                raise
            except Exception as error:
                self._fail(error)
                self._is_skipping = not ends_exchange
            if ends_exchange:
                self._ready()

    def _ready(self) -> None:
        session = self._session
        if session.status is Status.IDLE:
            self._close_portals()
        if (settings := session.settings) is not self._reported:
            for name in _REPORTED_SETTINGS:
                if self._reported is None or self._reported.show(name) != settings.show(name):
                    self._wire.send(messages.parameter_status(name, settings.show(name)))
            self._reported = settings
        self._wire.send(messages.READY_FOR_QUERY[session.status.value])
        self._wire.flush()
        self.is_idle = True

    def _close_portals(self) -> None:
        while self._portals:
            self._portals.popitem()[1].close()

    def _fail(self, error: Exception) -> None:
        self._session.fail()
        self._session.end_implicit()
        self._portal_to_describe = None
        fields = {}
        if isinstance(error, MemoryError):
            error = StylobateError("out of memory", "53200")
        elif isinstance(error, RecursionError):
            error = LimitError("the statement is nested too deeply", "54001")
        elif not isinstance(error, StylobateError):
            _log.error("internal error in session %d", self._session.id, exc_info=error)
            error = StylobateError(f"internal error: {type(error).__name__}: {error}")
        elif isinstance(error, SqlError) and (place := error.position_in(self.sql)) is not None:
            fields["P"] = str(place + 1)
        elif isinstance(error, ResultTypeChangedError):
            fields["R"] = "RevalidateCachedQuery"  # asyncpg and JDBC look for this routine.
        self._wire.send(messages.report("ERROR", error.sqlstate, str(error), **fields))
        self._wire.flush()

    def _query(self, body: Body) -> None:
        def run(parsed: Prepared) -> bytes:
            portal = Portal(self._wire, self._session, PreparedStatement(parsed))
            return portal.execute(describe=True, no_rows=b"")

        self.sql = body.text()
        self._run_together(self._session.split(self.sql), run)

    def _direct_query(self, body: Body) -> None:
        session, rendering, self.sql = self._session, body.text(), body.text()
        oids, formats, values = body.integers(4), body.integers(2), body.values()
        texts = session.split(self.sql)
        if len(texts) > 1 and (values or rendering == "arrow"):
            raise InputError("with parameters or for Arrow, give one statement at a time", "42601")

        def run(parsed: Prepared) -> bytes:
            parameters = (
                PreparedStatement(parsed, oids).parse_parameters(session, values, formats)
                if values
                else ()
            )
            return direct.answer(self._wire, session, parsed, parameters, rendering)

        self._run_together(texts, run)

    def _run_together(self, texts: Sequence[str], run: Callable[[Prepared], bytes]) -> None:
        """As one transaction. `run` gives the message that ends a statement's output."""
        # All are parsed first, so that a syntax error anywhere runs nothing.
        statements = list(map(self._session.prepare, texts))
        if len(statements) > 1:
            self._session.begin_implicit()
        ending = b"" if statements else messages.EMPTY_QUERY
        for parsed in statements:
            if ending:
                self._wire.send(ending)
            ending = run(parsed)
        self._session.end_implicit()
        self._wire.send(ending)

    def _echo(self, body: Body) -> None:
        self._wire.send(messages.message(b"d", body.rest()))

    def _parse(self, body: Body) -> None:
        name, self.sql, oids = body.text(), body.text(), body.integers(4)
        if not name:
            self._unnamed = None  # Even if this one fails, or a Bind would run the last one again.
        texts = self._session.split(self.sql)
        if len(texts) > 1:
            raise InputError("cannot insert multiple commands into a prepared statement", "42601")
        if name in self._statements:
            raise InputError(f'prepared statement "{name}" already exists', "42P05")
        if name and len(self._statements) >= STATEMENTS_MAX:
            raise LimitError(f"a connection holds at most {STATEMENTS_MAX} prepared statements")
        parsed = self._session.prepare(texts[0]) if texts else None
        if name:
            self._statements[name] = PreparedStatement(parsed, oids)
        else:
            self._unnamed = PreparedStatement(parsed, oids)
        self._wire.send(messages.PARSE_COMPLETE)

    def _bind(self, body: Body) -> None:
        name, statement = body.text(), self._statement(body.text())
        parameter_formats = body.integers(2)
        values = body.values()
        result_formats = body.integers(2)
        if name and name in self._portals:
            raise InputError(f'portal "{name}" already exists', "42P03")
        if name and len(self._portals) >= PORTALS_MAX:
            raise LimitError(f"a connection holds at most {PORTALS_MAX} open portals")
        if replaced := self._portals.pop(name, None):
            replaced.close()
        parameters = statement.parse_parameters(self._session, values, parameter_formats)
        portal = Portal(self._wire, self._session, statement, parameters, result_formats)
        self._portals[name] = portal
        self._wire.send(messages.BIND_COMPLETE)

    def _describe(self, body: Body) -> None:
        kind, name = body.take(1), body.text()
        if kind == b"S":
            statement = self._statement(name)
            schema = statement.describe(self._session)
            oids = [type_.oid if type_ else 0 for type_ in statement.parameter_types]
            self._wire.send(messages.parameter_description(oids))
            self._wire.send(Portal(self._wire, self._session, statement).description(schema))
            return
        if name not in self._portals and (cursor := self._session.block.cursors.get(name)):
            self._wire.send(messages.row_description(cursor.schema, ()))
            return
        portal = self._portal(name)
        executes_it = name.encode() + b"\0"
        upcoming = self._wire.peek(5 + len(executes_it))
        if upcoming[:1] == _EXECUTE_TAG and upcoming[5:] == executes_it:
            self._portal_to_describe = portal  # Running it tells the types at no cost.
        else:
            self._wire.send(portal.description(portal.statement.describe(self._session)))

    def _execute(self, body: Body) -> None:
        portal, row_limit = self._portal(body.text()), body.integer(4)
        describe, self._portal_to_describe = self._portal_to_describe is portal, None
        self.sql = portal.statement.sql
        if self._wire.peek(len(messages.SYNC)) != messages.SYNC:
            self._session.begin_implicit()
        self._wire.send(portal.execute(row_limit, describe, messages.NO_DATA if describe else b""))

    def _close(self, body: Body) -> None:
        kind, name = body.take(1), body.text()
        if kind == b"S":
            self._statements.pop(name, None)
        elif portal := self._portals.pop(name, None):
            portal.close()
        self._wire.send(messages.CLOSE_COMPLETE)

    def _flush(self, _: Body) -> None:
        self._wire.flush()
        # asyncpg prepares a statement without a Sync, and may then rest.
        self.is_idle = not self._portals and not self._session.block.is_implicit

    def _sync(self, _: Body) -> None:
        self._is_skipping = False
        self._session.end_implicit()

    def _function_call(self, _: Body) -> None:
        raise UnsupportedError("the function call message is not supported; use SELECT")

    def _statement(self, name: str) -> PreparedStatement:
        statement = self._statements.get(name) if name else self._unnamed
        if not isinstance(statement, PreparedStatement):
            raise InputError(f'prepared statement "{name}" does not exist', "26000")
        self.sql = statement.sql
        return statement

    def _portal(self, name: str) -> Portal:
        if name not in self._portals:
            raise InputError(f'portal "{name}" does not exist', "34000")
        return self._portals[name]
