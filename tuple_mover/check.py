"""Verifies every checksum and that projections agree, and repairs what can be repaired."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stylobate.catalog import database
from stylobate.catalog.definitions import ColumnDef, Key, ProjectionDef, TableDef
from stylobate.catalog.files import ContainerFile, FileCopy
from stylobate.catalog.state import Catalog, Projection, Table, files_of
from stylobate.errors import CorruptionError, StorageError, UnsupportedError
from stylobate.format.segment_hash import segment_hash
from stylobate.projections.key_columns import input_columns, key_values, with_keys
from stylobate.projections.rows import is_flat, read_live
from stylobate.projections.secondary import stored_columns
from stylobate.runtime.cancel import CancelToken
from stylobate.tuple_mover import summaries
from stylobate.tuple_mover.mover import TupleMover


class Finding(NamedTuple):
    table_name: str
    projection: str
    path: str
    problem: str
    is_repaired: bool = False


def check(
    mover: TupleMover, repair: bool = False, cancel: CancelToken | None = None
) -> list[Finding]:
    """Everything that is wrong. Reads and writes go on meanwhile."""
    checker = _Checker(mover, repair, cancel or CancelToken())
    findings = checker.check_catalog()
    with mover.store.pinned() as catalog:
        for table in catalog.tables.values():
            findings += checker.check_table(table, catalog)
    return findings


class _Checker:
    def __init__(self, mover: TupleMover, repairs: bool, cancel: CancelToken) -> None:
        self._mover = mover
        self._store = mover.store
        self._repairs = repairs
        self._cancel = cancel
        self._verified: set[ContainerFile] = set()  # Clones share files.

    def check_catalog(self) -> list[Finding]:
        try:
            with self._store.log.reading() as (reader, _):
                problems = [
                    line for (line,) in reader.execute("PRAGMA quick_check") if line != "ok"
                ]
                database.load(reader, self._store.files)
        except (sqlite3.Error, CorruptionError) as error:
            problems = [str(error)]
        path = str(self._store.directory / database.FILE_NAME)
        return [Finding("", "", path, problem) for problem in problems]

    def check_table(self, table: Table, catalog: Catalog) -> list[Finding]:
        definition = table.last_definition
        findings = list(self._check_files(definition, table.super))
        is_super_sound = _are_repaired(findings)
        for other in table.projections[1:]:
            found = list(self._check_files(definition, other))
            if is_super_sound and _are_repaired(found):
                found += self._compare(definition, table.super, other, catalog)
            if self._repairs and is_super_sound and not _are_repaired(found):
                self._mover.upkeep.fill(definition, other.definition, "REPAIR", self._cancel)
                found = [finding._replace(is_repaired=True) for finding in found]
            findings += found
        return findings

    def _check_files(self, table: TableDef, projection: Projection) -> Iterator[Finding]:
        name = table.name_of(projection.definition)
        for file in files_of(projection.refs).values():
            self._cancel.check()
            problems = (
                {} if file in self._verified else {copy: _problem(copy) for copy in file.copies}
            )
            for copy, problem in problems.items():
                if problem is not None:
                    is_repaired = self._repairs and self._mend(file, copy)
                    yield Finding(table.name, name, str(copy.path), problem, is_repaired)
            if not any(problems.values()):
                self._verified.add(file)

    def _mend(self, file: ContainerFile, copy: FileCopy) -> bool:
        if len(file.copies) < 2:
            return False
        try:
            self._store.files.mend(file, copy)
        except (CorruptionError, StorageError):
            return False
        return True

    def _compare(
        self, table: TableDef, main: Projection, other: Projection, catalog: Catalog
    ) -> list[Finding]:
        """Compare counts, and sums of row hashes over the flat columns."""
        layout = other.definition
        if layout.summary is not None:
            problem = summaries.difference(table, main, other, catalog, self._cancel)
            return [Finding(table.name, layout.name, "", problem)] if problem else []
        keys = [k for k in layout.keys if is_flat(table.key_type(k)) and k not in layout.leaf_keys]
        inputs = input_columns(keys, table.columns_by_id)
        stored = stored_columns(table, ProjectionDef(columns=tuple(keys)))
        if main.live_count != other.live_count:
            problem = f"it has {other.live_count} rows, not {main.live_count}"
        elif keys and self._digest(main, inputs, keys) != self._digest(other, stored, keys):
            problem = "its rows differ from the super projection's"
        else:
            return []
        return [Finding(table.name, layout.name, "", problem)]

    def _digest(self, projection: Projection, columns: Sequence[ColumnDef], keys: list[Key]) -> int:
        total = 0
        for rows in read_live(projection.live_refs, columns):
            self._cancel.check()
            rows = with_keys(rows, keys)
            total += int(np.sum(segment_hash([key_values(rows, key) for key in keys])))
        return total % (1 << 64)


def _are_repaired(findings: list[Finding]) -> bool:
    return all(finding.is_repaired for finding in findings)


def _problem(copy: FileCopy) -> str | None:
    try:
        copy.verify()
        extra_bytes = copy.path.stat().st_size - copy.stored_bytes
    except (CorruptionError, UnsupportedError) as error:
        return str(error)
    return f"it has {extra_bytes} bytes past its end" if extra_bytes else None
