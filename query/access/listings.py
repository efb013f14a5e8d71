"""sys.roles and sys.grants. An ordinary user sees only what concerns their own roles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.access.rights import SCHEMA, access_list, guarded_relations
from stylobate.query.access.roles import ROLE_KIND, Role, daemon_user, memberships
from stylobate.query.relations import SystemTable

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def visible_roles(execution: Execution) -> dict[str, Role]:
    roles = execution.view.objects(ROLE_KIND)
    if not execution.is_superuser:
        return {name: roles[name] for name in memberships(roles, execution.user) if name in roles}
    own = Role(can_login=True, is_superuser=True, verifier=None, member_of=[])
    return {daemon_user(): own, **roles}


def _roles(execution: Execution) -> Iterator[tuple[object, ...]]:
    for name, role in sorted(visible_roles(execution).items()):
        has_password = role["verifier"] is not None
        yield name, role["can_login"], role["is_superuser"], has_password, role["member_of"]


def _grants(execution: Execution) -> Iterator[tuple[object, ...]]:
    view = execution.view
    own_roles = memberships(view.objects(ROLE_KIND), execution.user)
    for target in (SCHEMA, *guarded_relations(view, execution.engine.extensions.relation_kinds)):
        listed, is_owned = access_list(view, target), execution.allows("OWN", target)
        yield target.kind, target.name, listed["owner"] or daemon_user(), "OWNER"
        for grantee, privileges in listed["grants"].items():
            if is_owned or grantee in own_roles:
                yield from ((target.kind, target.name, grantee, each) for each in privileges)


SYSTEM_TABLES = {
    "sys.roles": SystemTable(
        {
            "name": VARCHAR,
            **dict.fromkeys(("can_login", "is_superuser", "has_password"), pa.bool_()),
            "member_of": pa.list_(VARCHAR),
        },
        _roles,
    ),
    "sys.grants": SystemTable(
        dict.fromkeys(("kind", "name", "grantee", "privilege"), VARCHAR), _grants
    ),
}
