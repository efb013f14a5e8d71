"""Columns that an update left where they were, in the files of the rows that it replaced."""

from dataclasses import dataclass
from typing import NamedTuple

from stylobate.catalog.files import ContainerFile
from stylobate.format.container import Container
from stylobate.format.patchwork import Patchwork
from stylobate.runtime.lazy import lazy


class Loan(NamedTuple):
    file: ContainerFile
    column_ids: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Borrowing:
    """References that differ only in their deletes share one, and with it the open container."""

    own: ContainerFile
    loans: tuple[Loan, ...]

    @lazy
    def container(self) -> Container:
        loans = ((loan.file.container, loan.column_ids) for loan in self.loans)
        return Patchwork(self.own.container, loans)
