"""Passwords are kept only as SCRAM verifiers, in PostgreSQL's spelling."""

import re
from base64 import b64decode, b64encode
from typing import NamedTuple

from stylobate.errors import InputError

MECHANISM = "SCRAM-SHA-256"
ITERATION_COUNT = 4096  # PostgreSQL's default; each connection pays it, on the client.

_KEY = "[A-Za-z0-9+/]{43}="
_SALT = "(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_VERIFIER = re.compile(rf"{MECHANISM}\$(\d{{4,7}}):({_SALT})\$({_KEY}):({_KEY})")
_PASSWORD_CLAUSE = re.compile(
    r"""(\b(?:CREATE|ALTER) (?> \s*(?:(?:--|/\*).{0,4096}?)? \b(?:USER|ROLE)\b )  # Past comments.
        .{0,4096}? \bPASSWORD\b).*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


class Verifier(NamedTuple):
    salt: bytes
    stored_key: bytes
    server_key: bytes
    iteration_count: int


def make_verifier(password: str) -> str:
    """psql's \\password sends a verifier, so that the password never travels."""
    from scramp import ScramException, ScramMechanism  # Slow to import, and seldom needed.

    if _VERIFIER.fullmatch(password):
        return password
    if not password or password.startswith(f"{MECHANISM}$"):
        raise InputError("a password cannot be empty or a damaged verifier", "22023")
    try:
        *parts, count = ScramMechanism(MECHANISM).make_auth_info(password, ITERATION_COUNT)
    except ScramException:
        raise InputError("the password has characters that SCRAM does not allow", "22023") from None
    salt, stored_key, server_key = (b64encode(part).decode() for part in parts)
    return f"{MECHANISM}${count}:{salt}${stored_key}:{server_key}"


def parse_verifier(text: str) -> Verifier:
    found = _VERIFIER.fullmatch(text)
    assert found is not None
    return Verifier(b64decode(found[2]), b64decode(found[3]), b64decode(found[4]), int(found[1]))


def without_password(sql: str) -> str:
    """SQL text as it may be shown.

    >>> without_password("alter user ann password 'it''s'")
    'alter user ann password ...'
    >>> without_password("CREATE /* new */ USER ann PASSWORD 'x'")
    'CREATE /* new */ USER ann PASSWORD ...'
    """
    return _PASSWORD_CLAUSE.sub(r"\1 ...", sql)
