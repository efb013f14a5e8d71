"""NOT NULL, VARCHAR(n), PRIMARY KEY and UNIQUE, checked on whole columns at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.catalog.definitions import ColumnDef, TableDef, UniqueKey, field_name
from stylobate.catalog.deletes import LATEST
from stylobate.catalog.state import ContainerRef
from stylobate.catalog.wos import Wos
from stylobate.errors import InputError
from stylobate.format.ordering import sort_indices
from stylobate.format.types import conform, sql_name
from stylobate.projections.gathering import gather
from stylobate.projections.identity import among, comparable, differs_from_previous
from stylobate.projections.rows import read_all, read_chunk, read_live, take_rows
from stylobate.projections.workspace import Workspace
from stylobate.scan.request import And, Compare, Constant, Predicate, ScanRequest
from stylobate.scan.run import ScanContext, scan

_LISTED_KEYS_MAX = 1 << 16  # More keys than this are looked up by their range.


def checked_rows(table: TableDef, batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch in stored form, if each value suits its column."""
    if batch.num_columns != len(table.columns):
        raise InputError(
            f'table "{table.name}" has {len(table.columns)} columns, not {batch.num_columns}',
            "42601",
        )
    pairs = zip(table.columns, batch.columns, strict=True)
    arrays = [checked_values(table, column, array) for column, array in pairs]
    return pa.RecordBatch.from_arrays(arrays, schema=table.stored_schema)


def checked_values(table: TableDef, column: ColumnDef, array: pa.Array) -> pa.Array:
    if array.type != column.type:
        array = _conformed(column, array)
    if array.null_count and column.id in table.not_null_ids:
        raise _null_error(table, column)
    if column.max_length is not None:
        _check_length(table, column, column.max_length, array)
    return array


def _conformed(column: ColumnDef, array: pa.Array) -> pa.Array:
    try:
        return conform(array, column.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f'column "{column.name}" is {sql_name(column.type)}: {error}') from error


def _null_error(table: TableDef, column: ColumnDef) -> InputError:
    return InputError(
        f'null value in column "{column.name}" of table "{table.name}" violates NOT NULL', "23502"
    )


def _check_length(table: TableDef, column: ColumnDef, limit: int, texts: pa.Array) -> None:
    longest = pc.max(pc.binary_length(texts)).as_py() or 0
    if longest > limit:  # Bytes are cheaper to count, and bound the characters.
        longest = pc.max(pc.utf8_length(texts)).as_py()
    if longest > limit:
        raise InputError(
            f'a value of {longest} characters is too long for column "{column.name}" '
            f'VARCHAR({limit}) of table "{table.name}"',
            "22001",
        )


def newly_required(old: TableDef, new: TableDef) -> tuple[list[ColumnDef], list[UniqueKey]]:
    """The NOT NULL columns and keys of `new` that rows which suit `old` might break."""
    columns = (new.columns_by_id[column_id] for column_id in new.not_null_ids - old.not_null_ids)
    may_be_null = [
        column
        for column in columns
        if column.id in old.columns_by_id or column.fill is None or not column.fill.is_valid
    ]
    known = {key.column_ids for key in old.unique_keys}
    return may_be_null, [key for key in new.unique_keys if key.column_ids not in known]


def is_stricter(old: TableDef, new: TableDef) -> bool:
    """Whether rows made for `old` may break `new`, or lack a column that replaced one of theirs."""
    before, after = old.columns_by_id.keys(), new.columns_by_id.keys()
    kept = ((old.columns_by_id[id_], new.columns_by_id[id_]) for id_ in before & after)
    is_shorter = not all(now.holds_all_of(then) for then, now in kept)
    return is_shorter or any(newly_required(old, new)) or bool(before - after and after - before)


def check_stored_rows(
    workspace: Workspace,
    old: TableDef,
    new: TableDef,
    refs: Sequence[ContainerRef],
    woses: Sequence[Wos],
) -> None:
    """Check a table's rows against the constraints that ALTER TABLE adds."""
    columns, keys = newly_required(old, new)
    for column in columns:
        if any(rows[0].null_count for rows in read_all([column], refs, woses)):
            raise _null_error(new, column)
    for key in keys:
        check = KeyCheck(workspace, new, key)
        held: list[pa.Table] = []
        held_bytes = checked_count = 0
        for count, ref in enumerate(refs, start=1):
            for rows in read_live([ref], check.columns):
                held.append(rows)
                held_bytes += rows.nbytes
            # Many at a time, since each check visits all the earlier containers.
            if held_bytes >= workspace.storage.options.memory.run_bytes // 4:
                check.against(pa.concat_tables(held), refs[:checked_count], [])
                held, held_bytes, checked_count = [], 0, count
        if held := [*held, *read_all(check.columns, [], woses)]:
            check.against(pa.concat_tables(held), refs[:checked_count], [])


class KeyCheck:
    """Finds a repeated key by sorting and comparing neighbours. Keys with a NULL never repeat."""

    def __init__(self, workspace: Workspace, table: TableDef, key: UniqueKey) -> None:
        self.columns = [table.columns_by_id[column_id] for column_id in key.column_ids]
        self._workspace = workspace
        self._table = table
        self._key = key

    def against(
        self, rows: pa.Table, refs: Sequence[ContainerRef], woses: Sequence[Wos], since: int = -1
    ) -> None:
        """Raise if `rows` repeat a key of their own or of a live row committed after `since`."""
        keys = rows.select([field_name(column.id) for column in self.columns])
        if any(column.null_count for column in keys.columns):
            keys = keys.drop_null()
        if not len(keys):
            return
        keys = self._sorted_distinct(keys)
        suspects = chain(
            self._in_containers(
                keys, [ref for ref in refs if ref.live_count and ref.epoch_max > since]
            ),
            *(self._in_wos(keys, wos, since) for wos in woses),
        )
        for others in gather(suspects, self._workspace.storage.options.memory.run_bytes):
            self._sorted_distinct(pa.concat_tables([keys, others.drop_null()]))

    def _sorted_distinct(self, keys: pa.Table) -> pa.Table:
        if len(keys) < 2:
            return keys
        if (order := sort_indices(keys.columns)) is not None:
            keys = take_rows(keys, order)
        differs = differs_from_previous(keys.columns)
        if differs.all():
            return keys
        names = ", ".join(column.name for column in self.columns)
        values = ", ".join(str(column[int(np.argmin(differs))]) for column in keys.columns)
        raise InputError(
            f'duplicate key ({names})=({values}) violates unique constraint "{self._key.name}" '
            f'of table "{self._table.name}"',
            "23505",
        )

    def _in_containers(self, keys: pa.Table, refs: list[ContainerRef]) -> Iterable[pa.Table]:
        if not refs:
            return ()
        columns = tuple(column.scan_column for column in self.columns)
        predicate: Predicate
        if len(keys) <= _LISTED_KEYS_MAX:
            predicate = among(columns, keys)
        else:
            low, high = Constant(keys[0][0]), Constant(keys[0][len(keys) - 1])
            predicate = And((Compare(">=", columns[0], low), Compare("<=", columns[0], high)))
        context = ScanContext(cancel=self._workspace.cancel)
        batches = scan(ScanRequest(columns, predicate), [ref.source for ref in refs], context)
        return (pa.table(batch.columns, keys.column_names) for batch in batches)

    def _in_wos(self, keys: pa.Table, wos: Wos, since: int) -> Iterator[pa.Table]:
        """Without the scan, which would encode the newest chunk again for every insert."""
        for chunk in wos.chunks:
            if chunk.epochs[-1] > since:
                rows = read_chunk(wos, chunk, self.columns, LATEST)
                if len(keys) > _LISTED_KEYS_MAX:
                    yield rows
                elif (found := pc.is_in(comparable(rows[0]), comparable(keys[0]))).true_count:
                    yield rows.filter(found)
