"""What a client says first: that it wants a session, or that another's statement should stop."""

import re
import ssl
from dataclasses import dataclass

from stylobate.daemon import messages
from stylobate.daemon.messages import Body
from stylobate.daemon.wire import FatalError, Wire

_CANCEL = (1234, 5678)
_TLS_REQUEST = (1234, 5679)
_ENCRYPTION_REQUESTS = {_TLS_REQUEST, (1234, 5680)}  # The other is GSSAPI's.
_NOT_SETTINGS = {"user", "database", "options"}
_OPTION = re.compile(r"\s*(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)\s*")


@dataclass(frozen=True, slots=True)
class CancelRequest:
    session_id: int
    secret: bytes


@dataclass(frozen=True, slots=True)
class SessionRequest:
    claimed_user: str
    settings: dict[str, str]


def read_greeting(wire: Wire, tls: ssl.SSLContext | None) -> CancelRequest | SessionRequest:
    """With `tls`, a session must use it. A cancel request need not: its secret is its proof."""
    for _ in range(len(_ENCRYPTION_REQUESTS) + 1):
        body = Body(wire.receive_startup())
        version = body.integer(2), body.integer(2)
        if version not in _ENCRYPTION_REQUESTS:
            break
        if version == _TLS_REQUEST and tls is not None and not wire.has_tls:
            wire.start_tls(tls)
        else:
            wire.send(b"N")
            wire.flush()
    if version == _CANCEL:
        return CancelRequest(body.integer(4), body.take(4))
    if version[0] != 3:
        raise FatalError(f"protocol {version[0]}.{version[1]} is not supported; use 3.0", "0A000")
    if tls is not None and not wire.has_tls:
        raise FatalError("this daemon requires TLS; connect with sslmode=verify-full", "28000")
    given = {name: body.text() for name in iter(body.text, "")}
    extensions = [name for name in given if name.startswith("_pq_.")]
    if extensions or version[1] > 0:
        wire.send(messages.negotiate_version(extensions))
    settings = {name: given[name] for name in given.keys() - _NOT_SETTINGS - set(extensions)}
    options = _command_line_settings(given.get("options", ""))
    return SessionRequest(given.get("user", ""), options | settings)


def _command_line_settings(options: str) -> dict[str, str]:
    r"""
    >>> _command_line_settings(r"-c TimeZone=UTC --application-name=a\ b")
    {'TimeZone': 'UTC', 'application_name': 'a b'}
    """
    if _OPTION.sub("", options).strip():
        raise FatalError(f'cannot read the options "{options}"; use -c name=value', "42601")
    found = _OPTION.findall(options)
    return {name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value) for name, value in found}
