"""Fills a projection from the super projection while reads and writes go on.

The projection exists only once it is complete. A fill that a restart cuts short leaves nothing
but files that no commit names, which start-up sets aside.
"""

from dataclasses import replace

from stylobate.catalog.definitions import ProjectionDef
from stylobate.catalog.state import ContainerRef, Operation, Projection, Table
from stylobate.errors import ConflictError, InputError
from stylobate.projections.summary_rows import failure_of
from stylobate.projections.workspace import Workspace
from stylobate.tuple_mover.publish import catch_up, publish

_ROUNDS_OUTSIDE_GATE = 3


def fill(
    workspace: Workspace,
    table_id: int,
    layout: ProjectionDef,
    operation: Operation,
    user_name: str,
    replaced_id: int | None = None,
) -> int:
    """Add the projection, perhaps in place of another. Gives the number of rows written.

    The caller keeps merges and purges of the table from running meanwhile.
    """
    projection = Projection(layout)
    covered: tuple[ContainerRef, ...] = ()

    def advance(table: Table | None) -> Table:
        nonlocal projection, covered
        if table is None or table.definition is None:
            raise ConflictError(f'the table of "{layout.name}" was dropped while it was filled')
        projection = catch_up(workspace, table, projection, covered, table.super.refs)
        covered = table.super.refs
        return table

    def build(now: Table) -> Table:
        advance(now)
        if replaced_id is not None and now.projection(replaced_id) is None:
            raise ConflictError(f'"{layout.name}" was dropped while it was filled')
        if replaced_id is None and (failure := failure_of(projection)) is not None:
            raise InputError(f'"{layout.name}" cannot be computed: {failure}', "22000")
        others = (other for other in now.projections if other.definition.id != replaced_id)
        return replace(now, projections=(*others, projection))

    # Each round has less to do than the last, so the one that holds up writers is short.
    for _ in range(_ROUNDS_OUTSIDE_GATE):
        advance(workspace.storage.log.current.tables.get(table_id))
    publish(workspace, table_id, build, operations=[operation], user_name=user_name)
    return sum(ref.row_count for ref in projection.refs)
