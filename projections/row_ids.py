"""A scan's row ids as positions in the sources that it read."""

import numpy as np

from stylobate.catalog.deletes import Positions
from stylobate.catalog.relocation import distinct
from stylobate.catalog.state import Projection, Removals
from stylobate.scan.fetching import selections


def split_row_ids(row_ids: Positions) -> list[tuple[int, Positions]]:
    """Each source's index, and distinct ascending positions in it."""
    return [
        (index, np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows)
        for index, rows in selections(distinct(row_ids))
    ]


def removals_of(projection: Projection, row_ids: Positions) -> Removals:
    """For the ids from a scan of `projection.sources`."""
    refs = projection.live_refs
    return {refs[index].id: positions for index, positions in split_row_ids(row_ids)}
