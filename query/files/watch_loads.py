"""One commit of a watched folder: new rows, and the marks that say they are loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stylobate.errors import InputError
from stylobate.ingest.load import LoadFile
from stylobate.ingest.names import name_key
from stylobate.ingest.watch.marks import Mark
from stylobate.ingest.watch.steps import Step
from stylobate.query.execution import Execution
from stylobate.query.files.loading import Loader, LoadOutcome, open_load
from stylobate.query.files.options import load_options
from stylobate.query.files.watch_catalog import Watch
from stylobate.query.files.widening import mark_guessed, widen_for
from stylobate.query.result import Result
from stylobate.query.statement import Statement
from stylobate.query.tokens import TableName


@dataclass
class WatchedLoad(Statement):
    """Made for one run, which fills in `marks` and `outcome`."""

    watch: Watch
    steps: Sequence[Step]
    marks: list[Mark] = field(default_factory=list)
    outcome: LoadOutcome | None = None
    kind = "copy"

    def run(self, execution: Execution) -> Result:
        self._load(execution, [step.file for step in self.steps if step.file is not None])
        self.marks = [step.outcome() for step in self.steps]
        table = execution.find_table(TableName("", self.watch.table))
        for mark in self.marks:
            if mark.is_worth_keeping:
                self.watch.put_mark(execution.transaction, mark, table)
        return Result("COPY", self.outcome.row_count if self.outcome else 0)

    def _load(self, execution: Execution, files: Sequence[LoadFile]) -> None:
        name = TableName("", self.watch.table)
        table = execution.table(name) if execution.is_name_taken(name) else None
        options = load_options(self.watch.options, new_columns="add")
        load = open_load(execution, files, options, table and table.arrow_schema, table)
        if not load.columns:
            return
        start = execution.transaction.savepoint()
        try:
            self.outcome = Loader(execution, name, table, options).run(load)
        except InputError:
            if table is None or len(files) > 1:  # The watcher tries each file by itself next.
                raise
            execution.transaction.rollback_to(start)
            execution.refresh_view()
            if not widen_for(execution, table, files[0], options):
                raise
            self._load(execution, files)
            return
        declared = set(map(name_key, options.types))
        made = self.outcome.new_columns if table else load.schema.names
        execution.refresh_view()
        guessed = [column for column in made if name_key(column) not in declared]
        mark_guessed(execution, execution.table(name), guessed)
        with_rows = [file for file in files if file.read_rows or file.fault_count]
        if len(with_rows) < len(files) and (table is None or self.outcome.new_columns):
            # A header alone says nothing of types, so its columns wait for their first rows.
            execution.transaction.rollback_to(start)
            execution.refresh_view()
            self.outcome = None
            self._load(execution, with_rows)
