"""The store: where readers take views and writers begin transactions."""

from __future__ import annotations

from pathlib import Path

from stylobate.catalog.options import StoreOptions
from stylobate.catalog.storage import Storage
from stylobate.projections.transaction import Isolation, Transaction
from stylobate.projections.view import View
from stylobate.runtime.disk import Disk


class Store(Storage):
    @classmethod
    def open(
        cls, data_dir: Path, options: StoreOptions | None = None, disk: Disk | None = None
    ) -> Store:
        """Lock the directory, and create the store or recover it."""
        return cls(Path(data_dir).absolute(), options or StoreOptions(), disk or Disk())

    def view(self, epoch: int | None = None) -> View:
        return View(self, epoch)

    def begin(self, user: str = "", isolation: Isolation = "read committed") -> Transaction:
        return Transaction(self, user, isolation)
