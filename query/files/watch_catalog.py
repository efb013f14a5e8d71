"""Watches and their files' marks, as the catalog keeps them."""

import json
from dataclasses import asdict, dataclass

from stylobate.catalog.definitions import TableDef
from stylobate.ingest.watch.marks import Mark, Stamp
from stylobate.projections.transaction import Transaction
from stylobate.projections.view import View
from stylobate.query.files.options import Options

WATCH_KIND = "watch"
MARK_KIND = "watched_file"


@dataclass(frozen=True, slots=True)
class Watch:
    folder: str
    table: str
    options: Options
    user: str
    time_zone: str

    @property
    def key(self) -> str:
        return json.dumps([self.folder, self.table.lower()])

    def marks(self, view: View) -> list[Mark]:
        """They outlast the watch, so that watching the folder again loads nothing twice."""
        stored = (entry for entry in view.objects(MARK_KIND).values() if entry["watch"] == self.key)
        return [Mark(**s["mark"] | {"stamp": Stamp(*s["mark"]["stamp"])}) for s in stored]

    def has_filled(self, view: View, table: TableDef) -> bool:
        """Whether it loaded into this very table, and not just into an earlier one of its name."""
        entries = view.objects(MARK_KIND).values()
        return any((entry["watch"], entry["table_id"]) == (self.key, table.id) for entry in entries)

    def put_mark(self, transaction: Transaction, mark: Mark, table: TableDef | None) -> None:
        entry = {
            "table_id": table and table.id,
            "watch": self.key,
            "folder": self.folder,
            "table": self.table,
            "mark": asdict(mark),
        }
        transaction.put_object(MARK_KIND, mark.id, entry)


def stored_watches(view: View) -> list[Watch]:
    return [Watch(**stored) for _, stored in sorted(view.objects(WATCH_KIND).items())]
