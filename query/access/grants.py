"""GRANT and REVOKE, of privileges and of membership; and ALTER VIEW ... OWNER TO."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import DEFAULT_SCHEMA
from stylobate.errors import InputError
from stylobate.query.access.ownership import change_owner, existing_role
from stylobate.query.access.rights import (
    ACCESS_KIND,
    RELATION_PRIVILEGES,
    SCHEMA,
    Guarded,
    access_list,
    guarded_relations,
)
from stylobate.query.access.roles import PUBLIC, ROLE_KIND, memberships
from stylobate.query.result import Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import TableName, Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_SCHEMA_PRIVILEGES = ("CREATE", "USAGE")  # Everyone has USAGE; scripts for PostgreSQL grant it.


def _owned(execution: Execution, name: TableName) -> Guarded:
    kind = execution.object_kind(name)
    target = Guarded(kind, name.name) if kind else Guarded.of(execution.table(name))
    execution.require("OWN", target)
    return target


@dataclass(frozen=True)
class ChangePrivileges(Statement):
    command: str  # GRANT or REVOKE
    privileges: frozenset[str]
    on: tuple[TableName, ...] | Guarded | None  # None is every relation that the user owns.
    grantees: tuple[str, ...]

    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        for grantee in set(self.grantees) - {PUBLIC}:
            existing_role(execution, grantee)
        for target in self._targets(execution):
            listed = access_list(execution.view, target)
            grants = dict(listed["grants"])
            for grantee in self.grantees:
                held = set(grants.pop(grantee, ()))
                held = held | self.privileges if self.command == "GRANT" else held - self.privileges
                if held:
                    grants[grantee] = sorted(held)
            execution.transaction.put_object(ACCESS_KIND, target.key, {**listed, "grants": grants})
        return Result(self.command)

    def _targets(self, execution: Execution) -> list[Guarded]:
        if isinstance(self.on, Guarded):
            execution.require("OWN", self.on)
            return [self.on]
        if self.on is not None:
            return [_owned(execution, name) for name in self.on]
        return [each for each in guarded_relations(execution) if execution.allows("OWN", each)]


@dataclass(frozen=True)
class ChangeMembership(Statement):
    command: str
    roles: tuple[str, ...]
    members: tuple[str, ...]

    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        execution.require_superuser("grant or revoke a role")
        for role in self.roles:
            existing_role(execution, role)
            for name in self.members:
                member = existing_role(execution, name)
                member_of = [each for each in member["member_of"] if each != role]
                if self.command == "GRANT":
                    if name in memberships(execution.view.objects(ROLE_KIND), role):
                        raise InputError(f'role "{role}" is a member of "{name}"', "0LP01")
                    member_of.append(role)
                changed = {**member, "member_of": member_of}
                execution.transaction.put_object(ROLE_KIND, name, changed)
                execution.refresh_view()
        return Result(f"{self.command} ROLE")


@dataclass(frozen=True)
class ChangeViewOwner(Statement):
    name: TableName
    owner: str

    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        change_owner(execution, _owned(execution, self.name), self.owner)
        return Result("ALTER VIEW")


def _parse_grant(tokens: Tokens) -> Statement:
    def item() -> str:
        if tokens.accept("ALL", "PRIVILEGES"):
            return "all"
        name = tokens.folded_name()
        if tokens.at("("):
            raise tokens.error(
                "privileges are on whole tables; grant a view of the columns", "0A000"
            )
        return name

    def grantees() -> tuple[str, ...]:
        tokens.expect("TO" if command == "GRANT" else "FROM")
        names = tokens.separated(tokens.folded_name)
        if tokens.at("WITH"):
            raise tokens.error("the right to grant cannot be passed on", "0A000")
        if command == "REVOKE" and tokens.next.key in ("CASCADE", "RESTRICT"):
            tokens.take()
        return names

    command = tokens.take().key
    items = tokens.separated(item)
    if not tokens.accept("ON"):
        return ChangeMembership(command, items, grantees())
    on = _parse_targets(tokens)
    known = _SCHEMA_PRIVILEGES if on is SCHEMA else RELATION_PRIVILEGES
    privileges = frozenset(known if items == ("all",) else map(str.upper, items))
    if unknown := privileges.difference(known):
        message = f"{min(unknown)} is no privilege here; choose from {', '.join(known)} and ALL"
        raise InputError(message, "0LP01")
    return ChangePrivileges(command, privileges - {"USAGE"}, on, grantees())


def _parse_targets(tokens: Tokens) -> tuple[TableName, ...] | Guarded | None:
    is_every = tokens.accept("ALL", "TABLES", "IN")
    if is_every or tokens.at("SCHEMA"):
        tokens.expect("SCHEMA")
        if tokens.folded_name() != DEFAULT_SCHEMA:
            raise InputError(f"privileges are kept for the schema {DEFAULT_SCHEMA} only", "3F000")
        return None if is_every else SCHEMA
    if tokens.next.key in ("TABLE", "VIEW"):
        tokens.take()
    return tokens.separated(tokens.table_name)


def _parse_alter_view(tokens: Tokens) -> ChangeViewOwner:
    tokens.expect("ALTER", "VIEW")
    name = tokens.table_name()
    tokens.expect("OWNER", "TO")
    return ChangeViewOwner(name, tokens.folded_name())


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("GRANT",): _parse_grant,
    ("REVOKE",): _parse_grant,
    ("ALTER", "VIEW"): _parse_alter_view,
}
