"""Roles, as catalog objects. A user is a role that may log in."""

import os
import pwd
from collections.abc import Mapping
from functools import cache
from typing import Any, TypedDict

from stylobate.catalog.objects import NO_OBJECTS
from stylobate.catalog.storage import Storage

ROLE_KIND = "role"
PUBLIC = "public"  # Every role is a member of it.


class Role(TypedDict):
    can_login: bool
    is_superuser: bool
    verifier: str | None  # Of the password.
    member_of: list[str]


def find_role(storage: Storage, name: str) -> Role | None:
    """As last committed."""
    role: Role | None = storage.log.current.objects.get(ROLE_KIND, NO_OBJECTS).get(name)
    return role


def is_superuser_role(storage: Storage, name: str) -> bool:
    role = find_role(storage, name)
    return role is not None and role["is_superuser"]


def memberships(roles: Mapping[str, Any], name: str) -> set[str]:
    """The role itself and all whose privileges it inherits; none if it does not exist."""
    found: set[str] = set()
    pending = [name]
    while pending:
        if (each := pending.pop()) not in found and each in roles:
            found.add(each)
            pending += roles[each]["member_of"]
    return found | {PUBLIC} if found else found


def system_user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # Containers often run under a uid that has no name.
        return str(uid)


@cache
def daemon_user() -> str:
    return system_user(os.geteuid())
