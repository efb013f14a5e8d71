"""`AT EPOCH n` and `AT TIME 'when'`, which make a query or a clone read the past."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.client.quoting import quote_text
from stylobate.errors import InputError
from stylobate.query.tokens import Tokens
from stylobate.scan.evaluate import evaluate

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True, slots=True)
class Moment:
    is_time: bool
    value: str = ""  # Empty for the latest epoch.
    parameter: int | None = None

    def epoch(self, execution: Execution) -> int | None:
        value = self.value
        if self.parameter is not None:
            if execution.is_describing:
                return None
            value = str(execution.parameters[self.parameter - 1])
        if self.is_time:
            seconds = f"epoch({quote_text(value)}::TIMESTAMPTZ)"
            try:
                [column] = evaluate([seconds], pa.table({"x": [0]}), execution.settings.time_zone)
            except InputError:
                message = f"'{value}' is no time; write it like '2026-03-01 10:00:00'"
                raise InputError(message, "22007") from None
            return execution.engine.store.epoch_at(column[0].as_py() or 0.0)
        if value and not value.isdecimal():
            raise InputError(f'an epoch is a whole number, not "{value}"', "22023")
        return int(value) if value else None


def parse_moment(tokens: Tokens) -> Moment:
    """Starts after AT or TO."""
    is_time = tokens.choose("EPOCH", "TIME") == "TIME"
    if tokens.next.kind == "parameter":
        return Moment(is_time, parameter=int(tokens.take().text[1:]))
    if is_time:
        return Moment(is_time, tokens.string())
    return Moment(is_time, "" if tokens.accept("LATEST") else str(tokens.integer()))
