"""The interactive prompt of `stylobate sql`."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from stylobate import __version__
from stylobate.admin.output import format_count, say
from stylobate.admin.results import OutputFormat, run_and_print
from stylobate.client.connection import Connection
from stylobate.client.quoting import quote_name, quote_table
from stylobate.client.sql_text import is_finished, split_script
from stylobate.errors import StylobateError

_HELP = r"""End a statement with ; to run it.
Tab completes, Ctrl-R searches the history, Ctrl-C cancels.
\dt        list the tables
\d NAME    describe a table or a view
\dp        list the projections
\timing    show or hide the time that statements take
\q         quit (or Ctrl-D)"""
_LISTINGS = {
    r"\d": "SELECT * FROM sys.tables ORDER BY name",
    r"\dt": "SELECT * FROM sys.tables ORDER BY name",
    r"\dp": "SELECT * FROM sys.projections ORDER BY table_name, name",
}
_WORDS_SQL = """
    SELECT table_name AS word, true AS is_name FROM sys.columns
    UNION SELECT name, true FROM sys.columns
    UNION SELECT name, true FROM sys.views
    UNION SELECT name, true FROM sys.projections
    UNION SELECT upper(keyword_name), false FROM duckdb_keywords()
    ORDER BY is_name DESC, word
"""


class SqlCompleter(Completer):
    """Names first, then keywords. They are fetched when Tab is pressed, so they are fresh."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._words: list[tuple[str, bool]] = []

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        # A query of ours would fail in a failed transaction, and fix a new one's snapshot.
        if not self._connection.closed and not self._connection.in_transaction:
            records = self._connection.records(_WORDS_SQL)
            self._words = [(record["word"], record["is_name"]) for record in records]
        typed = document.get_word_before_cursor()
        for word, is_name in self._words:
            if word.lower().startswith(typed.lower()):
                text = quote_name(word) if is_name and not word.isidentifier() else word
                yield Completion(text, -len(typed))


class Prompt:
    def __init__(self, connection: Connection, format_: OutputFormat) -> None:
        self._connection = connection
        self._format = format_
        self._shows_timing = True
        keys = KeyBindings()
        keys.add("enter")(_run_or_continue)
        self._session: PromptSession[str] = PromptSession(
            history=FileHistory(_history_path()),
            completer=SqlCompleter(connection),
            complete_while_typing=False,
            key_bindings=keys,
            multiline=True,
        )

    def run(self) -> None:
        print(rf"Stylobate {__version__}. \? gives help.")
        while True:
            try:
                label = "stylobate*> " if self._connection.in_transaction else "stylobate> "
                entry = self._session.prompt(label).strip()
                if _is_quit(entry):
                    return
                self._run_entry(entry)
            except EOFError:
                return
            except KeyboardInterrupt:
                say("Cancelled.")
            except StylobateError as error:
                if self._connection.closed:
                    raise
                say(f"error: {error}")

    def _run_entry(self, entry: str) -> None:
        command, _, name = entry.removesuffix(";").partition(" ")
        if not entry.startswith("\\"):
            for _, statement in split_script(entry):
                self._run(statement)
        elif command == r"\d" and name:
            self._run(f"DESCRIBE {quote_table(name.strip())}")
        elif command in _LISTINGS:
            self._run(_LISTINGS[command])
        elif command == r"\timing":
            self._shows_timing = not self._shows_timing
            print(f"Timing is {'on' if self._shows_timing else 'off'}.")
        else:
            print(_HELP)

    def _run(self, statement: str) -> None:
        started = time.perf_counter()
        reply = run_and_print(self._connection, statement, self._format)
        facts = [format_count(reply.row_count, "row")] if reply and reply.names else []
        if self._shows_timing:
            facts.append(f"{(time.perf_counter() - started) * 1e3:,.1f} ms")
        if facts:
            print(f"({', '.join(facts)})")


def _is_quit(entry: str) -> bool:
    return entry.lower().removesuffix(";") in (r"\q", "quit", "exit")


def _run_or_continue(event: KeyPressEvent) -> None:
    entry = event.current_buffer.text.strip()
    if entry.startswith("\\") or _is_quit(entry) or is_finished(entry):
        event.current_buffer.validate_and_handle()
    else:
        event.current_buffer.newline()


def _history_path() -> Path:
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "stylobate")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Statements can hold private values.
    return folder / "history"
