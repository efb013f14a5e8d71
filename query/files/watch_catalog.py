"""Watches and their files' marks, as the catalog keeps them."""

import json
from dataclasses import asdict, dataclass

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

    def put_mark(self, transaction: Transaction, mark: Mark) -> None:
        entry = {
            "watch": self.key,
            "folder": self.folder,
            "table": self.table,
            "mark": asdict(mark),
        }
        transaction.put_object(MARK_KIND, mark.id, entry)


def stored_watches(view: View) -> list[Watch]:
    return [Watch(**stored) for _, stored in sorted(view.objects(WATCH_KIND).items())]
