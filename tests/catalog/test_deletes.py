import numpy as np
import pytest

from stylobate.catalog.deletes import LATEST, NO_DELETES, DeleteVector


@pytest.mark.parametrize("seed", range(10))
def test_a_vector_of_bitmaps_and_lists_agrees_with_an_array_of_epochs(seed):
    random = np.random.default_rng(seed)
    first, epochs = int(random.integers(1 << 40)), np.full(50_000, LATEST + 1)
    vector, logged = NO_DELETES, []
    for epoch in range(1, 8):
        live = np.flatnonzero(epochs > LATEST)[random.integers(9000) :]
        dying = random.permutation(live)[: random.choice([1, 70, 1500, 6000])]
        epochs[dying] = epoch
        older, vector = vector, vector + DeleteVector.at(dying + first, epoch)
        logged.append(DeleteVector.from_bytes(vector.since(older).to_bytes()))
    for each in (vector, DeleteVector.join(logged), DeleteVector.of(*vector.entries())):
        for epoch in (0, 1, 4, LATEST):
            start, stop = sorted(random.integers(0, len(epochs), 2).tolist())
            expected = epochs[start:stop] <= epoch
            mask = each.mask(first + start, first + stop, epoch)
            assert np.array_equal(mask, expected) if expected.any() else mask is None
            assert each.count_by(epoch) == np.count_nonzero(epochs <= epoch)
        positions, found = each.entries()
        assert np.array_equal(epochs[positions - first], found)
