"""CREATE, ALTER and DROP of users and roles, which are for superusers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stylobate.errors import InputError
from stylobate.query.access.ownership import existing_role
from stylobate.query.access.passwords import make_verifier
from stylobate.query.access.rights import ACCESS_KIND, access_list, guarded_relations
from stylobate.query.access.roles import PUBLIC, ROLE_KIND, Role, daemon_user
from stylobate.query.result import Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.drop import skip_missing
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_NAME_LENGTH_MAX = 255
_FLAGS = {
    "LOGIN": ("can_login", True),
    "NOLOGIN": ("can_login", False),
    "SUPERUSER": ("is_superuser", True),
    "NOSUPERUSER": ("is_superuser", False),
}


def _put_role(execution: Execution, name: str, role: Mapping[str, Any]) -> None:
    if name == daemon_user() and not role["is_superuser"]:
        raise InputError(f'"{name}" runs the daemon, so a role of that name must be a SUPERUSER')
    execution.transaction.put_object(ROLE_KIND, name, role)


def _forget(execution: Execution, name: str) -> None:
    """Remove every mention of a role that does not exist."""
    transaction = execution.transaction
    for other, role in execution.view.objects(ROLE_KIND).items():
        if name in role["member_of"]:
            kept = [each for each in role["member_of"] if each != name]
            transaction.put_object(ROLE_KIND, other, role | {"member_of": kept})
    for key, listed in execution.view.objects(ACCESS_KIND).items():
        if name == listed["owner"] or name in listed["grants"]:
            owner = None if name == listed["owner"] else listed["owner"]
            grants = {role: held for role, held in listed["grants"].items() if role != name}
            transaction.put_object(ACCESS_KIND, key, {"owner": owner, "grants": grants})
    execution.refresh_view()


@dataclass(frozen=True)
class CreateRole(Statement):
    name: str
    attributes: Mapping[str, Any]
    if_not_exists: bool

    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        execution.require_superuser("create users and roles")
        if execution.view.get_object(ROLE_KIND, self.name) is None:
            _forget(execution, self.name)  # A GRANT may have raced with the DROP of a namesake.
            plain = Role(can_login=False, is_superuser=False, verifier=None, member_of=[])
            _put_role(execution, self.name, {**plain, **self.attributes})
        elif self.if_not_exists:
            execution.notice(f'role "{self.name}" already exists, skipping')
        else:
            raise InputError(f'role "{self.name}" already exists', "42710")
        return Result("CREATE ROLE")


@dataclass(frozen=True)
class AlterRole(Statement):
    name: str
    attributes: Mapping[str, Any]

    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        if self.name != execution.user or self.attributes.keys() != {"verifier"}:
            execution.require_superuser("change a role, apart from one's own password")
        _put_role(execution, self.name, {**existing_role(execution, self.name), **self.attributes})
        return Result("ALTER ROLE")


@dataclass(frozen=True)
class DropRole(Statement):
    names: tuple[str, ...]
    if_exists: bool

    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        execution.require_superuser("drop users and roles")
        for name in self.names:
            if self.if_exists and execution.view.get_object(ROLE_KIND, name) is None:
                skip_missing(execution, "role", name)
                continue
            existing_role(execution, name)
            for relation in guarded_relations(execution):
                if access_list(execution.view, relation)["owner"] == name:
                    advice = "drop it, or give it to another with ALTER ... OWNER TO"
                    raise InputError(f'role "{name}" owns {relation}; {advice}', "2BP01")
            _forget(execution, name)
            execution.transaction.remove_object(ROLE_KIND, name)
            execution.refresh_view()
        return Result("DROP ROLE")


def _parse_attributes(tokens: Tokens) -> dict[str, Any]:
    tokens.accept("WITH")
    attributes: dict[str, Any] = {}
    while not tokens.at_end:
        tokens.accept("ENCRYPTED")
        if (word := tokens.choose("PASSWORD", *_FLAGS)) != "PASSWORD":
            attributes.update([_FLAGS[word]])
        elif tokens.accept("NULL"):
            attributes["verifier"] = None
        elif tokens.next.kind == "string":
            attributes["verifier"] = make_verifier(tokens.string())
        else:  # The usual message would repeat the password.
            raise tokens.error("a password is written in single quotes")
    return attributes


def _parse_create(tokens: Tokens) -> CreateRole:
    tokens.expect("CREATE")
    can_login = tokens.choose("USER", "ROLE") == "USER"
    if_not_exists = tokens.accept("IF", "NOT", "EXISTS")
    name = tokens.folded_name()
    if name == PUBLIC:
        raise InputError(f'the role name "{PUBLIC}" is reserved', "42939")
    if len(name) > _NAME_LENGTH_MAX:
        raise InputError(f"a role's name has at most {_NAME_LENGTH_MAX} characters", "42622")
    return CreateRole(name, {"can_login": can_login, **_parse_attributes(tokens)}, if_not_exists)


def _parse_alter(tokens: Tokens) -> AlterRole:
    tokens.expect("ALTER")
    tokens.choose("USER", "ROLE")
    return AlterRole(tokens.folded_name(), _parse_attributes(tokens))


def _parse_drop(tokens: Tokens) -> DropRole:
    tokens.expect("DROP")
    tokens.choose("USER", "ROLE")
    if_exists = tokens.accept("IF", "EXISTS")
    return DropRole(tokens.separated(tokens.folded_name), if_exists)


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    (verb, noun): parser
    for verb, parser in (("CREATE", _parse_create), ("ALTER", _parse_alter), ("DROP", _parse_drop))
    for noun in ("USER", "ROLE")
}
