"""Roles and grants as rows. An ordinary user sees only what concerns their own roles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.client.quoting import quote_name
from stylobate.format.types import VARCHAR
from stylobate.query.access.rights import SCHEMA, TABLE_KIND, access_list, guarded_relations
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
    for target in (SCHEMA, *guarded_relations(execution)):
        listed, is_owned = access_list(view, target), execution.allows("OWN", target)
        yield target.kind, target.name, listed["owner"] or daemon_user(), "OWNER"
        for grantee, privileges in listed["grants"].items():
            if is_owned or grantee in own_roles:
                yield from ((target.kind, target.name, grantee, each) for each in privileges)


def access_definitions(execution: Execution) -> Iterator[tuple[str, str, str]]:
    """The kind, name and SQL that would make each role and grant again. Passwords are left out."""
    view = execution.view
    roles = dict(sorted(view.objects(ROLE_KIND).items()))
    for name, role in roles.items():
        flags = " LOGIN" * role["can_login"] + " SUPERUSER" * role["is_superuser"]
        yield "role", name, f"CREATE ROLE IF NOT EXISTS {quote_name(name)}{flags}"
    for name, role in roles.items():
        for parent in role["member_of"]:
            yield "grant", parent, f"GRANT {quote_name(parent)} TO {quote_name(name)}"
    for target in (SCHEMA, *guarded_relations(execution)):
        listed, name = access_list(view, target), quote_name(target.name)
        if owner := listed["owner"]:
            noun = "TABLE" if target.kind == TABLE_KIND else "VIEW"
            yield "owner", target.name, f"ALTER {noun} {name} OWNER TO {quote_name(owner)}"
        for grantee, privileges in listed["grants"].items():
            on = f"{'SCHEMA ' * (target is SCHEMA)}{name} TO {quote_name(grantee)}"
            yield "grant", target.name, f"GRANT {', '.join(privileges)} ON {on}"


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
