"""SQL functions that act on the store or tell about the session."""

from __future__ import annotations

from typing import TYPE_CHECKING

import duckdb

from stylobate import __version__
from stylobate.catalog.definitions import DEFAULT_SCHEMA, TableDef
from stylobate.errors import InputError, suggest_nearest
from stylobate.query.access.rights import Privilege
from stylobate.query.errors import SqlError
from stylobate.query.extensions import SessionFunction
from stylobate.query.tokens import TableName, Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

DATABASE_NAME = "stylobate"


def _given(value: str | None, what: str) -> str:
    if value is None:
        raise InputError(f"{what} must not be NULL", "22004")
    return value


def named_table(execution: Execution, text: str | None, privilege: Privilege = "OWN") -> TableDef:
    """A table named in a string: exactly, or else as SQL would spell it."""
    name = TableName("", _given(text, "a table's name"))
    if execution.find_table(name) is None:
        try:
            tokens = Tokens(name.name)
            spelled = tokens.table_name()
            name = spelled if tokens.at_end else name
        except SqlError:
            pass  # The error below names the text as it was given.
    return execution.table(name, privilege)


def _do_tm_task(execution: Execution, task: str | None, *table_name: str | None) -> str:
    mover = execution.engine.mover
    tasks = {
        "moveout": mover.moveout,
        "mergeout": mover.mergeout,
        "purge": mover.purge,
        "retention": mover.apply_retention,
    }
    task = _given(task, "a task").lower()
    if task not in tasks:
        hint = suggest_nearest(task, tasks) or f"; the tasks are {', '.join(tasks)}"
        raise InputError(f'there is no task "{task}"{hint}', "22023")
    execution.commit_earlier_statements()
    if task == "retention" and execution.session.block.is_writing:
        raise InputError("retention cannot run inside a transaction that writes", "25001")
    if not table_name:
        execution.require_superuser("run a task on every table")
    table = named_table(execution, table_name[0]) if table_name else None
    execution.refresh_view()  # Or it would keep the files that the task replaces.
    tasks[task](table, cancel=execution.cancel)
    return f"{task} done"


def _make_ahm_now(execution: Execution) -> int:
    execution.require_superuser("give up history")
    execution.commit_earlier_statements()
    return execution.engine.store.make_ahm_now()


def _drop_partitions(execution: Execution, name: str | None, *bounds: str | None) -> int:
    low, high = (_given(bound, "a partition bound") for bound in bounds)
    table = named_table(execution, name, "TRUNCATE")
    execution.stand_aside()
    return execution.transaction.drop_partitions(table, low, high)


def _set_config(execution: Execution, name: str | None, text: str | None, is_local: str) -> str:
    session, name = execution.session, _given(name, "a setting's name")
    text = session.initial_settings.show(name) if text is None else text
    session.block.change_setting(name, text, is_local == "true")
    return session.block.show_setting(name)


def _current_setting(execution: Execution, name: str, missing_ok: str = "false") -> str | None:
    try:
        return execution.session.block.show_setting(_given(name, "a setting's name"))
    except InputError:
        if missing_ok != "true":
            raise
        return None


def _version(execution: Execution) -> str:
    """Drivers look for PostgreSQL's version at the start."""
    postgres = execution.settings.show("server_version")
    return f"PostgreSQL {postgres} (Stylobate {__version__}, DuckDB {duckdb.__version__})"


FUNCTIONS = {
    "do_tm_task": SessionFunction(_do_tm_task, arities=(1, 2), volatile=True),
    "purge_table": SessionFunction(
        lambda execution, name: _do_tm_task(execution, "purge", name), arities=(1,), volatile=True
    ),
    "drop_partitions": SessionFunction(_drop_partitions, "BIGINT", (3,), volatile=True),
    "make_ahm_now": SessionFunction(_make_ahm_now, "BIGINT", volatile=True),
    "last_epoch": SessionFunction(lambda execution: execution.engine.store.last_epoch, "BIGINT"),
    "get_ahm_epoch": SessionFunction(lambda execution: execution.engine.store.ahm, "BIGINT"),
    "set_config": SessionFunction(_set_config, arities=(3,), volatile=True),
    "current_setting": SessionFunction(_current_setting, arities=(1, 2)),
    "pg_backend_pid": SessionFunction(lambda execution: execution.session.id, "INTEGER"),
    "version": SessionFunction(_version),
    **dict.fromkeys(
        ("current_user", "current_role", "session_user", "user"),
        SessionFunction(lambda execution: execution.session.user),
    ),
}

MACROS = {
    "approx_percentile": "(x, fraction) AS approx_quantile(x, fraction::FLOAT)",
    "current_schema": f"() AS '{DEFAULT_SCHEMA}'",
    "current_database": f"() AS '{DATABASE_NAME}'",
    "current_catalog": f"() AS '{DATABASE_NAME}'",
}
