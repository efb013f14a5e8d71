import numpy as np
import pyarrow as pa
import pytest

from stylobate.format.ordering import sort_indices
from stylobate.scan.evaluate import query_table
from tests.support.containers import FLAT_TYPES, random_column


@pytest.mark.parametrize("type_name", sorted(FLAT_TYPES.keys() - {"INTERVAL", "JSON"}))
@pytest.mark.parametrize("descending", [False, True])
def test_rows_sort_as_in_duckdb(type_name, descending):
    rng = np.random.default_rng(5)
    first = random_column(rng, pa.int64(), "few", 400, 0.1)
    second = random_column(rng, FLAT_TYPES[type_name], "wide", 400, 0.1)
    direction = "DESC" if descending else "ASC"
    ranks = query_table(
        f'SELECT rank() OVER (ORDER BY a, b {direction} NULLS LAST) FROM "rows" ORDER BY n',
        pa.table({"a": first, "b": second, "n": np.arange(400)}),
    )[0].to_numpy()
    order = sort_indices([first, second], [False, descending])
    assert (np.diff(ranks[order]) >= 0).all()
    assert sort_indices([first.take(order), second.take(order)], [False, descending]) is None


def test_ties_keep_their_order():
    assert sort_indices([pa.array([2, 1, 2, 1])]).tolist() == [1, 3, 0, 2]


def test_strings_of_eight_bytes_sort_as_strings():
    rng = np.random.default_rng(6)
    strings = pa.array([rng.bytes(8) if n % 9 else None for n in range(500)], pa.large_binary())[2:]
    assert strings.take(sort_indices([strings])).equals(strings.sort())
