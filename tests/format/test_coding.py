import numpy as np
import pyarrow as pa
import pytest

from stylobate.format.coding import code_column


@pytest.mark.parametrize("distinct", [1, 8192, 8193, 70_000])
def test_a_dictionary_of_numbers_is_sorted_and_gives_the_column_back(distinct):
    rng = np.random.default_rng(distinct)
    entries = np.append(rng.integers(-(2**63), 2**63, distinct - 1), -1)
    values = np.concatenate([entries, rng.choice(entries, 5000)])
    column = pa.array(values, mask=np.arange(len(values)) % 7 == 1)
    coding = code_column(pa.chunked_array([column[:9], column[9:]]), "DICTIONARY")
    assert coding.dictionary.equals(column.drop_null().unique().sort())
    codes = pa.array(coding.codes, mask=coding.codes == coding.code_count)
    assert coding.dictionary.take(codes).equals(column)
