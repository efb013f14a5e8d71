"""Gives new relations their owner, and changes it."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import TableDef
from stylobate.errors import ConflictError, InputError, suggest_nearest
from stylobate.query.access.rights import ACCESS_KIND, TABLE_KIND, Guarded, access_list
from stylobate.query.access.roles import ROLE_KIND, Role, daemon_user

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_DEAD_LISTS_MAX = 256


def existing_role(execution: Execution, name: str) -> Role:
    role: Role | None = execution.view.get_object(ROLE_KIND, name)
    if role is None:
        hint = suggest_nearest(name, execution.view.objects(ROLE_KIND))
        raise InputError(f'role "{name}" does not exist{hint}', "42704")
    return role


def take_ownership(execution: Execution, created: TableDef | Guarded) -> None:
    """Call it for a new relation. Grants on an earlier one of the same name do not pass to it."""
    key = Guarded.of(created).key
    if not execution.session.is_daemon_user:
        _forget_dead_tables(execution)
        execution.transaction.put_object(ACCESS_KIND, key, {"owner": execution.user, "grants": {}})
    elif execution.view.get_object(ACCESS_KIND, key) is not None:
        execution.transaction.remove_object(ACCESS_KIND, key)
    execution.refresh_view()


def change_owner(execution: Execution, target: Guarded, name: str) -> None:
    execution.require_superuser("change an owner")
    owner = None if name == daemon_user() else name
    if owner is not None:
        existing_role(execution, owner)
    changed = {**access_list(execution.view, target), "owner": owner}
    execution.transaction.put_object(ACCESS_KIND, target.key, changed)
    execution.refresh_view()


def _forget_dead_tables(execution: Execution) -> None:
    """A dropped table keeps its list for RESTORE, until its history is gone."""
    catalog = execution.engine.store.log.current
    known = {Guarded(TABLE_KIND, "", table_id).key for table_id in catalog.tables}
    keys = catalog.objects.get(ACCESS_KIND, ())
    dead = [key for key in keys if key.startswith(f"{TABLE_KIND} ") and key not in known]
    if len(dead) > _DEAD_LISTS_MAX:
        # Apart, so that two statements which both do this do not fail each other.
        with suppress(ConflictError), execution.engine.store.begin() as pruning:
            for key in dead:
                pruning.remove_object(ACCESS_KIND, key)
