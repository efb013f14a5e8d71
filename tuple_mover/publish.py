"""How a task's result is committed, while deletes and loads have gone on beside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stylobate.catalog.relocation import Relocation
from stylobate.catalog.state import ContainerRef, Edit, Operation, Projection, Table
from stylobate.errors import ConflictError
from stylobate.projections.following import follow_deletes
from stylobate.projections.secondary import derive
from stylobate.projections.workspace import Workspace


def publish(
    workspace: Workspace,
    table_id: int,
    build: Callable[[Table], Table | None],
    relocation: Relocation | None = None,
    wos_start: int | None = None,
    operations: Sequence[Operation] = (),
    user_name: str = "",
) -> None:
    """Commit `build` of the table as it is now. It runs inside the gate, so it should be quick.

    `relocation` says where rows of the super projection or the WOS went.
    """
    storage = workspace.storage
    gate = storage.gate(table_id)
    workspace.sync()
    with gate.lock:
        if (seen := storage.log.tip.tables.get(table_id)) is None:
            raise ConflictError("the table was dropped while the tuple mover worked on it")
        planned = build(seen)
        workspace.sync()

        def change(old: Table | None, epoch: int) -> Table | None:
            if old is None or old.projections is not seen.projections:
                raise ConflictError("a commit that the tuple mover built on has failed; retry")
            if relocation is not None:
                relocation.epoch = epoch
            if planned is None:
                return None
            wos = old.wos if wos_start is None else old.wos.starting_at(wos_start)
            return replace(planned, wos=wos, changed_epoch=old.changed_epoch)

        # The open deleter must find the relocation as soon as it can see the new containers.
        relocations = gate.relocations if gate.relocations is not None else []
        if relocation is not None:
            relocations.append(relocation)
        try:
            edit = Edit({table_id: change}, operations=list(operations), user_name=user_name)
            storage.log.commit(edit)
        except BaseException:
            if relocation is not None:
                relocations.remove(relocation)
            raise


def catch_up(
    workspace: Workspace,
    table: Table,
    derived: Projection,
    then: Sequence[ContainerRef],
    now: Sequence[ContainerRef],
) -> Projection:
    """Bring a projection derived from the super containers `then` up to those of `now`.

    `now` has every container of `then`, perhaps with more deletes.
    """
    definition = table.last_definition
    derived = Projection(derived.definition.narrowed_to(definition), derived.refs)
    if not derived.definition.columns:
        raise ConflictError(f'the columns of "{derived.definition.name}" were dropped meanwhile')
    added = {ref.id: ref for ref in now}
    removals = {}
    for old in then:
        new = added.pop(old.id)
        if new.live_count != old.live_count and new.hidden is not None:
            removals[old.id] = np.flatnonzero(new.hidden)
    if removals:
        before = Projection(table.super.definition, tuple(then))
        lost, gained = follow_deletes(workspace, definition, before, removals, derived)
        derived = derived.deleting(lost, 0).replacing((), gained)
    return derived.replacing((), derive(workspace, definition, derived.definition, added.values()))
