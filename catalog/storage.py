"""An open data directory, with all that readers, writers and the mover share."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stylobate.catalog.directory import DataDirectory
from stylobate.catalog.files import ContainerFiles
from stylobate.catalog.locks import TableLocks
from stylobate.catalog.log import CommitLog
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.relocation import Relocation
from stylobate.catalog.state import Catalog, Edit
from stylobate.errors import InputError
from stylobate.runtime.disk import Disk
from stylobate.runtime.turns import Turns


class Gate:
    """Held briefly by whoever commits a change to a table's containers or checks its keys.

    Inside it, the table at the log's tip can change only by rows appended to its WOS.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        # Rewrites of the super projection since a transaction locked the table, if one has.
        self.relocations: list[Relocation] | None = None
        self.delay_seconds = 0.0  # Back-pressure from the mover, for each commit that adds rows.


class Storage:
    def __init__(self, directory: Path, options: StoreOptions, disk: Disk) -> None:
        self.directory = directory
        self.options = options
        self.disk = disk
        self.turns = Turns(options.memory.heavy_statements_max)
        self.locks = TableLocks()
        self.mover_wanted = threading.Event()
        self.gates: dict[int, Gate] = {}
        with ExitStack() as opened:
            data_directory = DataDirectory(disk, directory, options)
            opened.callback(data_directory.close)
            self.id = data_directory.store_id
            self.sync_mark = data_directory.sync_mark
            self.files = ContainerFiles(disk, directory, self.id, options)
            self.cache = self.files.cache
            self.log = CommitLog(data_directory, self.files)
            self.files.quarantine_strays()
            opened.callback(self.log.close)
            self.close = opened.pop_all().close

    @property
    def last_epoch(self) -> int:
        return self.log.current.epoch

    @property
    def ahm(self) -> int:
        """The oldest epoch that can be read."""
        return self.log.current.ahm

    def gate(self, table_id: int) -> Gate:
        return self.gates.get(table_id) or self.gates.setdefault(table_id, Gate())

    @contextmanager
    def pinned(self) -> Iterator[Catalog]:
        """The current catalog. Its files, and those of later ones, stay until the block ends."""
        pin = self.log.pin()
        try:
            yield pin.catalog
        finally:
            self.log.unpin(pin)

    def epoch_at(self, unix_seconds: float) -> int:
        """The epoch that a reader saw at that time."""
        epoch = self.log.last_epoch_by(unix_seconds)
        if epoch is None or (epoch < self.ahm and not self._is_quiet_since(epoch)):
            moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(unix_seconds))
            raise InputError(f"{moment} is before the history that is kept", "22023")
        return max(epoch, self.ahm)

    def _is_quiet_since(self, epoch: int) -> bool:
        """Whether only upkeep was committed from `epoch` to the AHM."""
        following = self.log.first_epoch_after(epoch)
        return following is None or following > self.ahm

    def make_ahm_now(self) -> int:
        """Give up all history that no open transaction needs."""
        return self.advance_ahm(self.last_epoch)

    def advance_ahm(self, epoch: int) -> int:
        epoch = min(epoch, self.log.oldest_held_epoch())
        if epoch > self.ahm:
            self.log.commit(Edit(ahm=epoch))
            self.mover_wanted.set()
        return self.ahm
