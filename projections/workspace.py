"""What one transaction or task writes with, and the files that it has written."""

from dataclasses import dataclass, field

from stylobate.catalog.files import ContainerFile
from stylobate.catalog.storage import Storage
from stylobate.runtime.cancel import CancelToken


@dataclass(slots=True)
class Workspace:
    storage: Storage
    cancel: CancelToken
    written: list[ContainerFile] = field(default_factory=list)
    _synced_count: int = 0

    def sync(self) -> None:
        """Make the files' names durable, as they must be before a commit refers to them."""
        if len(self.written) > self._synced_count:
            self.storage.files.sync_folders(self.written[self._synced_count :])
            self._synced_count = len(self.written)

    def discard(self, kept_count: int = 0) -> None:
        """Remove the files after the first `kept_count`, unless a commit has named them."""
        self.storage.files.discard(self.written[kept_count:])
        del self.written[kept_count:]
        self._synced_count = min(self._synced_count, kept_count)
