"""Who may do what to a relation.

Each relation may have an access list, a catalog object with its owner and its grants. One without
a list is the superuser's alone. A table's list goes by its id, so it follows renames and covers
every projection and past epoch. Catalog objects keep no history: only today's grants count.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict

from stylobate.catalog.definitions import DEFAULT_SCHEMA, TableDef
from stylobate.projections.view import View
from stylobate.query.access.roles import ROLE_KIND, memberships
from stylobate.runtime.lazy import lazy

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

ACCESS_KIND = "access"
TABLE_KIND = "table"
RELATION_PRIVILEGES = ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE")

# OWN cannot be granted. ANY is whichever of the others, and lets a user see the definition.
Privilege: TypeAlias = Literal[
    "SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "CREATE", "OWN", "ANY"
]


class AccessList(TypedDict):
    owner: str | None  # None for the daemon's own user.
    grants: dict[str, list[str]]  # Privileges by role.


class Guarded(NamedTuple):
    """Something that privileges are on. `kind` is TABLE_KIND, or else a kind of catalog object."""

    kind: str
    name: str
    table_id: int | None = None

    @classmethod
    def of(cls, target: TableDef | Guarded) -> Guarded:
        return target if isinstance(target, Guarded) else cls(TABLE_KIND, target.name, target.id)

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name.lower() if self.table_id is None else self.table_id}"

    def __str__(self) -> str:
        return f'{self.kind.replace("_", " ")} "{self.name}"'


SCHEMA = Guarded("schema", DEFAULT_SCHEMA)


def access_list(view: View, target: Guarded) -> AccessList:
    found: AccessList | None = view.get_object(ACCESS_KIND, target.key)
    return found or {"owner": None, "grants": {}}


def guarded_relations(execution: Execution) -> list[Guarded]:
    view = execution.view
    named = (
        Guarded(kind, payload.get("name", name))
        for kind in execution.engine.extensions.relation_kinds
        for name, payload in view.objects(kind).items()
    )
    return [*map(Guarded.of, view.tables()), *named]


class UserView(View):
    """A snapshot that lists only the relations on which an ordinary user has some privilege.

    System tables and the hints in error messages are built from these lists. A look-up by name
    still finds any relation, since names are shared.
    """

    def __init__(self, view: View, user: str, relation_kinds: Collection[str]) -> None:
        vars(self).update(vars(view))
        self.unfiltered = view
        self._user = user
        self._relation_kinds = relation_kinds

    @lazy
    def roles(self) -> set[str]:
        return memberships(super().objects(ROLE_KIND), self._user)

    def allows(self, privilege: Privilege, target: Guarded) -> bool:
        listed = access_list(self, target)
        if listed["owner"] in self.roles:
            return True
        stored = self.catalog.tables.get(target.table_id or 0)
        if stored is not None and stored.definition is None:
            return False  # No REVOKE could name a dropped table, so its past is its owner's.
        held = [each for role in self.roles for each in listed["grants"].get(role, ())]
        return bool(held) if privilege == "ANY" else privilege in held

    def tables(self) -> list[TableDef]:
        return [table for table in super().tables() if self.allows("ANY", Guarded.of(table))]

    def objects(self, kind: str) -> Mapping[str, Any]:
        every = super().objects(kind)
        if kind not in self._relation_kinds:
            return every
        return {name: every[name] for name in every if self.allows("ANY", Guarded(kind, name))}
