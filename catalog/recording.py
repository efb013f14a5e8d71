"""Records edits in the SQLite database. A commit writes only what its edit changed."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from stylobate.catalog import records
from stylobate.catalog.database import object_key, pack
from stylobate.catalog.definitions import ProjectionDef
from stylobate.catalog.deletes import NO_DELETES, DeleteVector
from stylobate.catalog.state import Catalog, Edit, Table
from stylobate.catalog.wos import EMPTY_WOS, Wos
from stylobate.runtime.cipher import Cipher

_ROWS_PER_INSERT = 64
_compact_json = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(slots=True)
class Recording:
    """Writes a group of edits inside one SQLite transaction."""

    database: sqlite3.Connection
    cipher: Cipher
    files_added: list[str] = field(default_factory=list)
    files_removed: list[str] = field(default_factory=list)
    _appends: dict[str, list[tuple[Any, ...]]] = field(default_factory=lambda: defaultdict(list))

    def write(self, before: Catalog, after: Catalog, edit: Edit, committed_at: float) -> None:
        for table_id in edit.tables:
            old, new = before.tables.get(table_id), after.tables.get(table_id)
            is_alike = bool(
                old and new and old.projections is new.projections and old.versions is new.versions
            )
            if not is_alike:
                self._write_definition(table_id, old, new)
                self._write_refs(old, new)
            if new and not (is_alike and edit.wos_rows.get(table_id)):
                self._run(
                    "UPDATE tables SET changed_epoch = ? WHERE id = ?", new.changed_epoch, table_id
                )
            self._write_wos(table_id, old.wos if old else EMPTY_WOS, new.wos if new else None)
            start = old.wos.stop if old else 0
            for logged in edit.wos_rows.get(table_id, ()):
                self._appends["wos"].append(
                    (table_id, start, after.epoch, self.cipher.seal(logged.blob))
                )
                start += logged.rows.num_rows
        for (kind, name), change in edit.objects.items():
            key = (kind, object_key(self.cipher, name))
            if change.after is None:
                self._run("DELETE FROM objects WHERE kind = ? AND name = ?", *key)
            else:
                self._run(
                    "REPLACE INTO objects VALUES (?, ?, ?)",
                    *key,
                    pack(self.cipher, [name, change.after]),
                )
        for line, operation in enumerate(edit.operations):
            record = _compact_json((edit.user_name, *operation)).encode()
            self._appends["commits"].append(
                (after.epoch, line, committed_at, self.cipher.seal(record))
            )

    def finish(self, last: Catalog, last_id: int) -> None:
        """Rows go in together, because every call into SQLite gives up the GIL."""
        for table_name, rows in self._appends.items():
            marks = f"({','.join('?' * len(rows[0]))})"
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                some = rows[start : start + _ROWS_PER_INSERT]
                values = [value for row in some for value in row]
                self._run(
                    f"INSERT INTO {table_name} VALUES {','.join([marks] * len(some))}", *values
                )
        self._run("UPDATE store SET epoch = ?, ahm = ?, last_id = ?", last.epoch, last.ahm, last_id)

    def _run(self, sql: str, *values: Any) -> None:
        self.database.execute(sql, values)

    def _write_definition(self, table_id: int, old: Table | None, new: Table | None) -> None:
        if new is None:
            self._run("DELETE FROM tables WHERE id = ?", table_id)
            self._run("DELETE FROM versions WHERE table_id = ?", table_id)
            return
        if old is None or _layouts(old) != _layouts(new):
            self._run(
                "REPLACE INTO tables VALUES (?, ?, 0)", table_id, pack(self.cipher, _layouts(new))
            )
        first, last = new.versions[0], new.versions[-1]
        if old is None or old.versions[-1] != last:
            self._run(
                "INSERT INTO versions VALUES (?, ?, ?)",
                table_id,
                last.epoch,
                pack(self.cipher, last.definition),
            )
        if old is not None and old.versions[0] != first:
            self._run(
                "DELETE FROM versions WHERE table_id = ? AND epoch < ?", table_id, first.epoch
            )

    def _write_refs(self, old: Table | None, new: Table | None) -> None:
        previous = {ref.id: ref for ref in old.refs()} if old else {}
        for projection in new.projections if new else ():
            for ref in projection.refs:
                was = previous.pop(ref.id, None)
                if was is ref:
                    continue
                if was is None:
                    self.files_added += (file.name for file in ref.files)
                if was is None or was.retired_epoch != ref.retired_epoch:
                    row = (
                        ref.id,
                        projection.definition.id,
                        pack(self.cipher, records.ref_record(ref)),
                    )
                    self._run("REPLACE INTO refs VALUES (?, ?, ?)", *row)
                self._append_deletes(ref.id, ref.deletes, was.deletes if was else NO_DELETES)
        for ref in previous.values():
            self.files_removed += (file.name for file in ref.files)
            self._run("DELETE FROM refs WHERE id = ?", ref.id)
            self._run("DELETE FROM deletes WHERE owner_id = ?", ref.id)

    def _write_wos(self, table_id: int, old: Wos, new: Wos | None) -> None:
        logged = old.deletes
        if new is None or new.start != old.start:
            # A moveout took only rows of earlier groups, so none of them is in `_appends`.
            stop = new.start if new else old.stop
            self._run("DELETE FROM wos WHERE table_id = ? AND start < ?", table_id, stop)
            self._run("DELETE FROM deletes WHERE owner_id = ?", table_id)
            logged = NO_DELETES
        if new is not None:
            self._append_deletes(table_id, new.deletes, logged)

    def _append_deletes(self, owner_id: int, deletes: DeleteVector, logged: DeleteVector) -> None:
        if len(deletes) > len(logged):
            blob = self.cipher.seal(deletes.since(logged).to_bytes())
            self._run("INSERT INTO deletes VALUES (?, ?, ?)", owner_id, len(logged), blob)


def _layouts(table: Table) -> list[ProjectionDef]:
    return [projection.definition for projection in table.projections]
