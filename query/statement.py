"""The parsed form of a statement, whatever its kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from stylobate.query.result import Description, Result
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class Statement(ABC):
    """Depends on its text alone, since sessions share it. Names are looked up when it runs."""

    kind: ClassVar[str] = "other"  # The label in metrics.
    ends_failure: ClassVar[bool] = False  # Whether it may run in a failed transaction.

    @abstractmethod
    def run(self, execution: Execution) -> Result:
        """Do all writes before returning: outside a block, the session commits right after."""

    def describe(self, execution: Execution) -> Description:
        """Find types and change nothing; `execution.parameters` holds stand-in values."""
        return Description()


# Gets the cursor at the statement's first word, and must read to its end.
StatementParser: TypeAlias = Callable[[Tokens], Statement]
