"""A daemon that a command starts for itself. Other commands may use it too while it runs.

The command holds our standard input open for as long as it needs us, and then waits for our
output to close. If no one else is connected by then we stop, so the data directory is free
when the command returns; otherwise we close the output and stay until the last client leaves.
"""

import json
import os
import sys
import time

from stylobate.daemon.process import serve
from stylobate.errors import StylobateError

READY_LINE = "ready"
_GOODBYE_SECONDS = 0.3  # For the command's own connection to be seen closing.
_PRIVATE_FLAGS = {"metrics": "off", "listen": "off", "designer": "off", "log_level": "warning"}


class Lease:
    descriptor = 0  # Readable once the command lets go, or dies.

    def __init__(self) -> None:
        self._released_at: float | None = None
        self._is_detached = False

    def announce_ready(self) -> None:
        print(READY_LINE, flush=True)

    def release(self) -> None:
        self._released_at = time.monotonic()

    def has_ended(self, is_in_use: bool) -> bool:
        if self._released_at is None:
            return False
        is_overdue = time.monotonic() > self._released_at + _GOODBYE_SECONDS
        if is_in_use and is_overdue and not self._is_detached:
            self._is_detached = True
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
                os.dup2(nowhere.fileno(), sys.stderr.fileno())
        return not is_in_use


if __name__ == "__main__":
    try:
        serve(json.loads(sys.argv[1]) | _PRIVATE_FLAGS, Lease())
    except (StylobateError, OSError) as error:
        sys.exit(f"error: {error}")
    os._exit(0)  # The command is waiting, and unloading the libraries is slow.
