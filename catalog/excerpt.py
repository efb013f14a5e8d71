"""Part of the catalog as a catalog of its own, for a reader that may see only some tables."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing

from stylobate.catalog import database
from stylobate.catalog.state import ContainerRef, Table
from stylobate.runtime.cipher import PLAIN, Cipher

_ROW_KINDS = ("super", "sorted")  # Any other kind may hold what other tables contributed.


def readable_refs(table: Table) -> list[ContainerRef]:
    projections = (each for each in table.projections if each.definition.kind in _ROW_KINDS)
    return [ref for projection in projections for ref in projection.refs]


def excerpt(
    reader: sqlite3.Connection,
    cipher: Cipher,
    tables: Sequence[Table],
    objects: Collection[tuple[str, str]] = (),
    with_rows: bool = True,
) -> bytes:
    """A SQLite file, not encrypted. `reader` sees the catalog that the tables come from.

    `objects` go by kind and name.
    """
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:

        def take(name: str, column: str, wanted: Iterable[object]) -> None:
            for value in wanted:
                for row in reader.execute(f"SELECT * FROM {name} WHERE {column} = ?", (value,)):
                    copy.execute(f"INSERT INTO {name} VALUES ({','.join('?' * len(row))})", row)

        (version,) = reader.execute("PRAGMA user_version").fetchone()
        copy.execute(f"PRAGMA user_version = {version}")
        schema = "SELECT sql FROM sqlite_schema WHERE sql NOT NULL AND name <> 'data_key'"
        for (statement,) in reader.execute(schema):
            copy.execute(statement)
        table_ids = [table.id for table in tables]
        take("store", "true", [True])
        take("tables", "id", table_ids)
        take("versions", "table_id", table_ids)
        for kind in {kind for kind, _ in objects}:
            for row in reader.execute("SELECT * FROM objects WHERE kind = ?", (kind,)):
                if (kind, database.unpack(cipher, row[2])[0]) in objects:
                    copy.execute("INSERT INTO objects VALUES (?, ?, ?)", row)
        if with_rows:
            ref_ids = [ref.id for table in tables for ref in readable_refs(table)]
            take("refs", "id", ref_ids)
            take("wos", "table_id", table_ids)
            take("deletes", "owner_id", [*table_ids, *ref_ids])
        if cipher.is_on:
            database.reseal(copy, cipher, PLAIN)
        return copy.serialize()
