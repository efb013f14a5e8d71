"""What becomes of bad rows: the first stops the load, or all are kept for a table of rejects."""

from itertools import islice

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.types import VARCHAR
from stylobate.ingest.load import Loaded
from stylobate.ingest.reader import Fault
from stylobate.query.execution import Execution
from stylobate.query.statements.spool import Spool

FAULT_SCHEMA = pa.schema(
    [
        ("file", VARCHAR),
        ("line", pa.int64()),
        ("column_name", VARCHAR),
        ("value", VARCHAR),
        ("error", VARCHAR),
        ("record", VARCHAR),
    ]
)
_SHOWN_CHARACTERS = 80
_BATCH_ROWS = 1 << 14
_SQLSTATES = {"is missing": "23502", "is longer": "22001", "does not fit": "22P02"}


def refuse_faults(loaded: Loaded) -> None:
    for fault in loaded.faults:
        codes = (code for start, code in _SQLSTATES.items() if fault.reason.startswith(start))
        raise InputError(_describe(loaded, fault), next(codes, "22P04"))


def _describe(loaded: Loaded, fault: Fault) -> str:
    place = f"{loaded.file.source.name}, {'line' if loaded.has_lines else 'row'} {fault.line}"
    if fault.column is None:
        return f"{place}: {fault.reason}"
    return f'{place}, column "{fault.column}": {_problem(fault)}'


def _problem(fault: Fault) -> str:
    if fault.column is None:
        return fault.reason
    if fault.value is None:
        return f"the value {fault.reason}"
    ellipsis = "..." if len(fault.value) > _SHOWN_CHARACTERS else ""
    return f'"{fault.value[:_SHOWN_CHARACTERS]}{ellipsis}" {fault.reason}'


class FaultLog:
    """Any number of faults, in bounded memory. Past `count_max` the load fails."""

    def __init__(self, execution: Execution, count_max: int | None = None) -> None:
        self.count = 0
        self.first: str | None = None
        self.batches = Spool(execution, FAULT_SCHEMA)
        self._count_max = count_max

    def add(self, loaded: Loaded) -> None:
        name = loaded.file.source.name
        while faults := list(islice(loaded.faults, _BATCH_ROWS)):
            if self._count_max is not None and self.count + len(faults) > self._count_max:
                last = _describe(loaded, faults[self._count_max - self.count])
                raise InputError(f"more rows are bad than REJECTMAX {self._count_max}: {last}")
            self.count += len(faults)
            self.first = self.first or _describe(loaded, faults[0])
            rows = [(name, f.line, f.column, f.value, _problem(f), f.record) for f in faults]
            self.batches.add(pa.record_batch(list(zip(*rows, strict=True)), FAULT_SCHEMA))
