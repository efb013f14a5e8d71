"""Speaking to systemd: readiness, and a log that suits its journal."""

import logging
import os
import socket
import sys
from contextlib import suppress

_SYSLOG_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


def notify(*assignments: str) -> None:
    """sd_notify(3). Without systemd it does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            target = "\0" + address[1:] if address.startswith("@") else address
            manager.sendto("\n".join(assignments).encode(), target)


class _Formatter(logging.Formatter):
    """One line per event, whatever is in a user's text; a traceback follows on lines of its own."""

    def __init__(self, is_journal: bool) -> None:
        super().__init__()
        self._is_journal = is_journal

    def format(self, record: logging.LogRecord) -> str:
        lines = [record.getMessage()]
        if record.exc_info:
            lines += [f"  {line}" for line in self.formatException(record.exc_info).split("\n")]
        if self._is_journal:  # It keeps the time itself, and reads a leading <priority>.
            prefix = f"<{_SYSLOG_PRIORITIES.get(record.levelno, 2)}>"
        else:
            prefix = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname.lower()}: "
        return "\n".join(prefix + _printable(line) for line in lines)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def start_logging() -> None:
    stderr = os.fstat(sys.stderr.fileno())
    handler = logging.StreamHandler()
    is_journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    handler.setFormatter(_Formatter(is_journal))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
