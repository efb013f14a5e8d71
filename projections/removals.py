"""Works out which rows a DELETE, TRUNCATE or `drop_partitions` removes."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import KeyExpression
from stylobate.catalog.deletes import LATEST, NO_POSITIONS, Mask, Positions
from stylobate.catalog.relocation import merge_removals
from stylobate.catalog.state import WOS_ID, Removals
from stylobate.catalog.wos import Wos
from stylobate.errors import ConflictError, InputError
from stylobate.projections.key_columns import input_columns, key_values, with_keys
from stylobate.projections.partitions import label_partitions, lie_between
from stylobate.projections.pending import OWN_WOS_ID, TableSnapshot
from stylobate.projections.row_ids import split_row_ids
from stylobate.projections.rows import read_wos

_LISTED_ROWS_MAX = 1024


class _Marks:
    """Positions in one source: a few that came at once as they are, or else a byte for each row."""

    def __init__(self, row_count: int) -> None:
        self.count = 0
        self._row_count = row_count
        self._listed = NO_POSITIONS
        self._mask: Mask | None = None

    def add(self, positions: Positions) -> Mask:
        """Which of the distinct, ascending positions are new."""
        if not self.count and len(positions) <= _LISTED_ROWS_MAX:
            self._listed, self.count = positions, len(positions)
            return np.ones(len(positions), np.bool_)
        if self._mask is None:
            self._mask = np.zeros(self._row_count, np.bool_)
            self._mask[self._listed] = True
        are_new: Mask = ~self._mask[positions]
        self._mask[positions] = True
        self.count += int(np.count_nonzero(are_new))
        return are_new

    def positions(self) -> Positions:
        return self._listed if self._mask is None else np.flatnonzero(self._mask)


class RowSet:
    """Rows that scans of a snapshot's super projection gave."""

    def __init__(self, snapshot: TableSnapshot) -> None:
        self.snapshot = snapshot
        self._sources = snapshot.sources(snapshot.state.super)
        self._marks: dict[int, _Marks] = {}
        self._covered: set[int] = set()

    def add(self, row_ids: Positions) -> Positions | None:
        """Gives the places in `row_ids` at which a row is seen first; None if that is all."""
        are_new = []
        for index, positions in split_row_ids(row_ids):
            if index not in self._marks:
                self._marks[index] = _Marks(self._sources[index].container.row_count)
            are_new.append(self._marks[index].add(positions))
        if sum(map(np.count_nonzero, are_new)) == len(row_ids):
            return None
        firsts: Positions = np.unique(row_ids, return_index=True)[1]
        return firsts[np.concatenate(are_new)]

    def count_in(self, index: int) -> int:
        return self._marks[index].count

    def cover(self, indices: Iterable[int]) -> None:
        """The other rows of these containers go too, uncounted, since a patch brings them back."""
        self._covered.update(indices)

    def __len__(self) -> int:
        return sum(map(self.count_in, self._marks))

    def removals(self) -> Removals:
        snapshot = self.snapshot
        addresses, refs = snapshot.addresses(), snapshot.refs(snapshot.state.super)
        whole: list[int] = []
        found: dict[int, Positions] = {}
        for index, marks in sorted(self._marks.items()):
            owner_id, start = addresses[index]
            if index >= len(refs):
                positions = marks.positions() + start
                found[owner_id] = np.append(found.get(owner_id, NO_POSITIONS), positions)
            elif index in self._covered or (
                snapshot.epoch == LATEST and marks.count == refs[index].live_count
            ):
                whole.append(owner_id)
            else:  # Half the bytes, since these are held until the commit.
                found[owner_id] = marks.positions().astype(np.int32)
        if snapshot.epoch != LATEST and not _are_live(snapshot, found):
            raise _conflict(snapshot)
        return {**dict.fromkeys(whole), **found}


def _are_live(snapshot: TableSnapshot, found: dict[int, Positions]) -> bool:
    state = snapshot.state
    if WOS_ID in found and np.isin(found[WOS_ID], state.wos.deletes.entries()[0]).any():
        return False
    refs = (ref for ref in state.super.refs if ref.id in found)
    return all(len(ref.live_among(found[ref.id])) == len(found[ref.id]) for ref in refs)


def _conflict(snapshot: TableSnapshot) -> ConflictError:
    return ConflictError(
        f'could not serialize access to table "{snapshot.definition.name}" '
        "due to a concurrent change; retry the transaction"
    )


def of_all_rows(snapshot: TableSnapshot) -> tuple[Removals, int]:
    if snapshot.epoch != LATEST:
        raise _conflict(snapshot)
    whole = dict.fromkeys(ref.id for ref in snapshot.state.super.live_refs)
    in_memory = {id_: wos.live_among(None) for id_, wos in _woses(snapshot) if wos.live_count}
    return merge_removals(whole, in_memory), snapshot.row_count()


def of_partitions(snapshot: TableSnapshot, low: str, high: str) -> tuple[Removals, int]:
    """The rows with `low <= partition key < high`."""
    table = snapshot.definition
    if (key := table.partition_by) is None:
        raise InputError(f'table "{table.name}" is not partitioned', "42809")
    if snapshot.epoch != LATEST:
        raise _conflict(snapshot)
    time_zone = key.time_zone if isinstance(key, KeyExpression) else "UTC"
    bounds = (table.key_type(key), low, high, time_zone)
    refs = snapshot.state.super.live_refs
    # The extra NULL label has the bounds parsed even when the table is empty.
    inside = lie_between([*(ref.partition for ref in refs), None], *bounds)
    dropped = [ref for ref, is_inside in zip(refs, inside, strict=False) if is_inside]
    in_memory = {}
    for owner_id, wos in _woses(snapshot):
        if wos.live_count:
            rows = pa.concat_tables(
                read_wos(wos, input_columns([key], table.columns_by_id), LATEST)
            )
            labels = label_partitions(key_values(with_keys(rows, [key]), key))
            in_memory[owner_id] = wos.live_among(None)[lie_between(labels, *bounds)]
    row_count = sum(ref.live_count for ref in dropped) + sum(map(len, in_memory.values()))
    return merge_removals(dict.fromkeys(ref.id for ref in dropped), in_memory), row_count


def _woses(snapshot: TableSnapshot) -> list[tuple[int, Wos]]:
    return [(WOS_ID, snapshot.state.wos), (OWN_WOS_ID, snapshot.own_wos)]
