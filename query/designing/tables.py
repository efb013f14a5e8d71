"""`sys.designs`, and `FROM design_store([apply [, budget [, workload]]])` which has its columns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal

import pyarrow as pa

from stylobate.designer.journal import Entry
from stylobate.designer.workload import Workload
from stylobate.errors import InputError
from stylobate.format.types import TIMESTAMPTZ, VARCHAR, canonical_type
from stylobate.query.designing.needs import seen_of
from stylobate.query.designing.service import BUDGET, designer_of
from stylobate.query.execution import Execution
from stylobate.query.parsing import prepare
from stylobate.query.relations import SystemTable
from stylobate.query.select.binding import bind
from stylobate.query.select.run import output_schema
from stylobate.query.statements.queries import Select
from stylobate.query.tokens import split_statements

DESIGN_COLUMNS = {
    "decided_at": TIMESTAMPTZ, "table_name": VARCHAR, "name": VARCHAR, "action": VARCHAR,
    "state": VARCHAR, "reason": VARCHAR, "ddl": VARCHAR, "estimated_rows": pa.int64(),
    "estimated_bytes": pa.int64(), "gain": pa.float64(),
    "queries": canonical_type(pa.list_(VARCHAR)),
}  # fmt: skip


def _row(entry: Entry) -> Entry:
    return entry._replace(decided_at=int(entry.decided_at * 1e6))


def _designs(execution: Execution) -> Iterator[Entry]:
    """Only for the superuser, since it quotes everyone's queries."""
    if execution.session.is_superuser:
        designer = designer_of(execution.engine)
        for entries in [designer.journal.entries, *designer.proposals.copy().values()]:
            yield from map(_row, entries)


SYS_DESIGNS = SystemTable(DESIGN_COLUMNS, _designs)


def design_store(
    execution: Execution, applies: object = False, budget: object = BUDGET, text: object = None
) -> list[Entry]:
    is_share = isinstance(budget, int | float | Decimal) and 0 <= float(budget) < 1000
    if not (isinstance(applies, bool) and is_share and isinstance(text, str | None)):
        raise InputError(
            "design_store takes true to build, a budget such as 0.5, and the text of queries",
            "22023",
        )
    workload = None if text is None else _workload(execution, text)
    designer = designer_of(execution.engine)
    return list(map(_row, designer.design(workload, float(str(budget)), applies, execution.cancel)))


def _workload(execution: Execution, text: str) -> Workload:
    workload = Workload()
    for number, sql in enumerate(split_statements(text), start=1):
        with closing(Execution(execution.session, ())) as own:
            try:
                statement = prepare(sql, execution.engine.extensions.statements).statement
                if not isinstance(statement, Select):
                    raise InputError("it is not a query", "42601")
                query = bind(own, statement.sql)
                if query.parameters:
                    raise InputError("write a typical value in place of each parameter", "42P02")
                output_schema(own, query)
            except InputError as error:
                raise InputError(
                    f"statement {number} of the workload: {error}", error.sqlstate
                ) from None
            if (seen := seen_of(own, query)) is not None:
                workload.add(seen, own.view.catalog)
    return workload
