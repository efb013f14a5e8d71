"""The daemon's settings. Flags beat the environment, which beats the TOML file.

The command imports this module, so it loads nothing heavy.
"""
# ruff: noqa: RUF009 (`_setting` makes a field, not a shared value)

import ipaddress
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from stylobate.client.location import default_data_dir
from stylobate.errors import InputError, suggest_nearest

if TYPE_CHECKING:
    from stylobate.catalog.options import StoreOptions

Value = TypeVar("Value")
Flags = Mapping[str, object]

# Read from the data directory when no file is named, so a private daemon gets it too.
CONFIG_NAME = "stylobate.toml"

_MEMORY_BYTES_MIN = 256 << 20
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: 1 << 10 * power
    for power, letter in enumerate("kmgt", 1)
    for suffix in ("", "b", "ib")
}
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _quantity(text: str, units: Mapping[str, float], example: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", text.strip().lower())
    if found is None or found[2] not in units:
        raise ValueError(f"expected an amount such as {example}")
    return float(found[1]) * units[found[2]]


def _memory(text: str) -> int:
    size_bytes = int(_quantity(text, _BYTES, "512MB or 4GB"))
    if size_bytes < _MEMORY_BYTES_MIN:
        raise ValueError(f"the daemon needs at least {_MEMORY_BYTES_MIN >> 20}MB")
    return size_bytes


def _seconds(text: str) -> float:
    return _quantity(text, _SECONDS, "30s, 10min or 24h")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ValueError("expected a whole number above 0")
    return int(text)


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _address(text: str) -> tuple[str, int] | None:
    if text == "off":
        return None
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("expected HOST:PORT or off")
    return host.strip("[]"), int(port)


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return text.lower()

    return choose


def _setting(default: object, parse: Callable[[str], Value], reloads: bool = False) -> Value:
    return cast(Value, field(default=default, metadata={"parse": parse, "reloads": reloads}))


@dataclass(frozen=True, slots=True)
class Config:
    """Each field is a TOML key, and STYLOBATE_<KEY> in the environment. Times are in seconds."""

    data: Path | None = _setting(None, _path)
    socket_dir: Path | None = _setting(None, _path)
    buddy_dir: Path | None = _setting(None, _path)
    key_file: Path | None = _setting(None, _path)
    old_key_file: Path | None = _setting(None, _path)
    listen: tuple[str, int] | None = _setting(None, _address)
    tls_cert: Path | None = _setting(None, _path)
    tls_key: Path | None = _setting(None, _path)
    metrics: tuple[str, int] | None = _setting(("127.0.0.1", 9433), _address)
    memory: int = _setting(4 << 30, _memory)
    designer: str = _setting("auto", _one_of("auto", "advise", "off"))
    history: float = _setting(24 * 3600.0, _seconds)
    log_level: str = _setting("info", _one_of("debug", "info", "warning", "error"), reloads=True)
    max_connections: int = _setting(200, _count, reloads=True)
    statement_timeout: float = _setting(0.0, _seconds, reloads=True)
    idle_in_transaction_timeout: float = _setting(600.0, _seconds, reloads=True)
    stalled_client_timeout: float = _setting(600.0, _seconds, reloads=True)
    drain_timeout: float = _setting(5.0, _seconds, reloads=True)

    @property
    def data_dir(self) -> Path:
        return self.data or default_data_dir()

    def store_options(self) -> "StoreOptions":
        from stylobate.catalog.options import StoreOptions  # Commands read a Config too.
        from stylobate.runtime.memory import MemoryBudget

        return StoreOptions(
            MemoryBudget.of_process(self.memory),
            buddy_dir=self.buddy_dir,
            key_file=self.key_file,
            old_key_file=self.old_key_file,
            history_seconds=self.history,
        )


_SETTINGS = {setting.name: setting.metadata for setting in fields(Config)}
RESTART_SETTINGS = tuple(name for name, setting in _SETTINGS.items() if not setting["reloads"])


def load_config(flags: Flags, reads_data_dir: bool = True) -> Config:
    """Combine the three sources. A flag that is None was not given; `config` names the file."""
    values = {}
    for name in _SETTINGS:
        variable = f"STYLOBATE_{name.upper()}"
        if flags.get(name) is not None:
            values[name] = _parse(name, flags[name], f"--{name.replace('_', '-')}")
        elif os.environ.get(variable):
            values[name] = _parse(name, os.environ[variable], variable)
    named = flags.get("config") or os.environ.get("STYLOBATE_CONFIG")
    beside_data = Config(**values).data_dir / CONFIG_NAME
    if named:
        values = _read_file(Path(str(named))) | values
    elif reads_data_dir and beside_data.exists():
        values = _read_file(beside_data) | values
    return _checked(Config(**values))


def _checked(config: Config) -> Config:
    if config.listen and config.tls_cert is None and not _is_loopback(config.listen[0]):
        raise InputError(
            f"listening on {config.listen[0]} requires TLS, since it is not a loopback address; "
            "set --tls-cert and --tls-key"
        )
    if config.key_file and config.key_file.is_relative_to(config.data_dir):
        raise InputError(f"the key file {config.key_file} must be kept outside the data directory")
    return config


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the configuration {path}: {error}") from None
    values = {}
    for name, given in document.items():
        if name not in _SETTINGS:
            raise InputError(f'{path}: unknown key "{name}"{suggest_nearest(name, _SETTINGS)}')
        if _SETTINGS[name]["parse"] is _path:
            given = path.parent / Path(str(given)).expanduser()
        values[name] = _parse(name, given, f"{path}: {name}")
    return values


def _parse(name: str, given: object, source: str) -> Any:
    try:
        return _SETTINGS[name]["parse"](str(given))
    except ValueError as error:
        raise InputError(f'{source} is "{given}": {error}') from None
