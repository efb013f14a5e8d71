import json
import random

import numpy as np
import pyarrow as pa
import pytest

from stylobate.errors import CorruptionError, InputError, LimitError
from stylobate.format import extents
from stylobate.format.nested import assembly
from stylobate.format.shredding import assemble, check_storable, shred
from stylobate.format.steps import Contains, Mark
from stylobate.format.types import VARCHAR, VARIANT, conform
from stylobate.format.variant import shredder, tape
from stylobate.format.variant.parsed import Parsed
from stylobate.format.variant.plan import Limits
from stylobate.format.variant.reordering import take_documents
from stylobate.format.variant.writer import print_doubles
from tests.fuzz import json_shredder
from tests.support import documents
from tests.support.documents import exact, variants

LIMITS = {
    "nothing": Limits(depth_max=0),
    "some": Limits(paths_max=4, depth_max=2),
    "default": Limits(),
    "all": Limits(occurrences_min=1, rarity_max=10**6, text_bytes_per_entry=1),
}


@pytest.fixture(autouse=True)
def small_units(monkeypatch):
    """So that a few hundred rows cross batches and checkpoints."""
    monkeypatch.setattr(tape, "BATCH_BYTES", 8000)
    monkeypatch.setattr(extents, "STRIDE", 32)
    monkeypatch.setattr(assembly, "STRIDE", 32)


class Shredded:
    def __init__(self, array):
        layout, leaves = shred(array)
        self.type, self.count = array.type, len(array)
        self.layout = json.loads(json.dumps(layout))
        self.leaves = leaves
        self.touched = set()

    def read(self, start=0, stop=None, path=(), picks=None):
        def read_leaf(index, first, end):
            self.touched.add(index)
            assert end <= len(self.leaves[index])
            return self.leaves[index][first:end]

        stop = self.count if stop is None else stop
        array = assemble(self.type, self.layout, read_leaf, start, stop, path, picks=picks)
        array.validate(full=True)
        return array


MISSING = object()


def follow(value, path):
    """What a path gives, worked out on Python values."""
    if not path:
        return None if value is MISSING else documents.compact(value)
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        return follow(value.get(step, MISSING) if isinstance(value, dict) else MISSING, rest)
    if not isinstance(value, list):
        return None
    if step is Mark.LENGTH:
        return len(value)
    if step is Mark.EACH:
        return [follow(element, rest) for element in value]
    return follow(value[step], rest) if -len(value) <= step < len(value) else None


@pytest.mark.parametrize("limits", LIMITS)
def test_documents_and_paths_read_back_however_they_are_shredded(limits, monkeypatch):
    monkeypatch.setattr(shredder, "LIMITS", LIMITS[limits])
    texts = documents.random_texts(seed=1, count=600)
    values = [MISSING if text is None else json.loads(text) for text in texts]
    column = Shredded(variants([None, *texts])[1:])
    rng = random.Random(2)
    steps = [*documents.KEYS, "rare7", 0, 1, -1, Mark.EACH, Mark.EACH]
    paths = [(), (Mark.LENGTH,), ("a", Mark.LENGTH), (Mark.EACH, Mark.LENGTH)]
    paths += [tuple(rng.choices(steps, k=rng.randint(1, 3))) for _ in range(60)]
    for path in paths:
        assert column.read(path=path).to_pylist() == [follow(v, path) for v in values], path
    for start, stop in [(0, 0), (600, 600), (31, 33), (64, 600), (100, 101)]:
        expected = [follow(value, ()) for value in values[start:stop]]
        assert column.read(start, stop).to_pylist() == expected
    picks = np.array(sorted(rng.sample(range(40, 590), 50)))
    for path in paths[:30]:
        expected = [follow(values[row], path) for row in picks]
        assert column.read(35, 600, path, picks).to_pylist() == expected, path


def test_white_space_and_escapes_go_without_a_second_pass():
    values = [json.loads(text) for text in documents.random_texts(seed=2, count=200) if text]
    spaced = pa.array([json.dumps(value, indent=1) for value in values], VARCHAR)
    first = tape.try_parse(spaced)[0]
    assert tape.parse(first.canonical_text()) is first
    assert Parsed(first, first.roots).json().to_pylist() == list(map(documents.compact, values))
    for path in [(key,) for key in documents.KEYS] + [(0,), (-1, 0)]:
        found = Parsed(first, first.follow(first.roots, path)).json()
        assert found.to_pylist() == [follow(value, path) for value in values]


def test_a_document_is_read_again_when_its_keys_outgrow_their_table(monkeypatch):
    monkeypatch.setattr(tape, "_KEYS_INITIAL", 4)
    texts = [
        documents.compact({"a": {"a": {"a": 1}, "b": 2}, **{f"k{n}": n for n in range(count)}})
        for count in (0, 3, 50, 1, 400)
    ]
    assert tape.parse(pa.array(texts, VARCHAR)).canonical_text().to_pylist() == texts


def test_a_guessed_key_must_match_to_its_end():
    keys = ["a", "a:", 'a":', "", "k" * 29, "k" * 30, "k" * 31, "k" * 30 + "x", "k" * 64]
    rng = random.Random(3)
    texts = [documents.compact(dict.fromkeys(rng.sample(keys, 2), 1)) for _ in range(300)]
    assert Shredded(variants(texts)).read().to_pylist() == texts


def test_doubles_print_as_arrow_prints_them():
    rng = np.random.default_rng(7)
    digits = rng.integers(1, 10 ** rng.integers(1, 18, 20_000)) * rng.choice([-1, 1], 20_000)
    spelt = [f"{d}e{e}" for d, e in zip(digits, rng.integers(-22, 8, 20_000), strict=True)]
    edges = ["0", "-0", "1e-5", "1e-6", "1e-7", "1e10", "9999999999.99999", "0.999999999999999"]
    values = pa.array([None, *edges, *spelt, None]).cast(pa.float64())[1:]
    expected = [
        text and text + ".0" * value.is_integer()
        for text, value in zip(values.cast(VARCHAR).to_pylist(), values.to_pylist(), strict=True)
    ]
    assert print_doubles(values).to_pylist() == expected


@pytest.mark.parametrize("case", documents.JSON_CASES, ids=lambda path: path.stem)
def test_cases_read_back_equal(case):
    texts = case.read_text().splitlines()[-400:] * 5
    assert list(map(exact, Shredded(variants(texts)).read().to_pylist())) == list(map(exact, texts))


@pytest.mark.parametrize("rows", [np.arange(300)[::-1], np.arange(1, 300, 7), np.array([5, 6, 5])])
def test_documents_are_reordered_as_arrow_would(rows):
    whole = variants(documents.random_texts(seed=4, count=300))
    taken = take_documents(pa.chunked_array([whole[:100], whole[100:]]), rows)
    assert taken.combine_chunks() == whole.take(rows)


def test_numbers_keep_their_spelling():
    numbers = ["1.50", "1e3", "1E+400", "-0", "-0.0", "1.0", "0.1234567890123456789012", "1e-400"]
    assert Shredded(variants(numbers * 2)).read().to_pylist() == numbers * 2


def test_the_last_of_a_repeated_key_wins_however_it_is_spelt():
    texts = ['{"a":{"x":1,"x":2},"b":0,"\\u0061":[{"a":1,"a":2}]}'] * 5
    assert set(Shredded(variants(texts)).read().to_pylist()) == {'{"b":0,"a":[{"a":2}]}'}


def test_a_path_reads_only_its_own_leaves():
    texts = [json.dumps({"n": i, "s": "x", "l": [{"p": i, "q": 1.5}]}) for i in range(50)]
    column = Shredded(variants(texts))
    column.read(path=("n",))
    assert [column.leaves[index].to_pylist() for index in column.touched] == [list(range(50))]
    column.touched.clear()
    column.read(path=("l", Mark.EACH, "p"))
    assert len(column.touched) == 2  # The arrays' lengths, and p.


@pytest.mark.parametrize("keys_each", [1, 100_000])
def test_many_different_keys_take_few_leaves(keys_each, monkeypatch):
    monkeypatch.setattr(tape, "BATCH_BYTES", 1 << 20)
    texts = [
        documents.compact({f"key{first + n}": n for n in range(keys_each)})
        for first in range(0, 100_000, keys_each)
    ]
    column = Shredded(variants(texts))
    assert len(column.leaves) <= 4
    assert sum(leaf.nbytes for leaf in column.leaves) < 4 * sum(map(len, texts))
    assert column.read().to_pylist() == texts
    assert column.read(path=("key99999",)).drop_null().to_pylist() == [str(keys_each - 1)]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "ends in the middle"),
        ('{"a":1', "ends in the middle"),
        ('"abc', "ends in the middle"),
        ("[1,]", "expected a value"),
        ("NaN", "expected a value, found 'NaN'"),
        ("tru", "expected a value"),
        ('{"a":1,}', "expected a key"),
        ('{"a" 1}', "expected ':'"),
        ('{"a":1]', "expected ',' or '}'"),
        ("[1 2]", "expected ',' or ']'"),
        ("1 2", "after the value"),
        ("01", "malformed number"),
        ("1.", "malformed number"),
        ("-", "malformed number"),
        ("1e+", "malformed number"),
        ('"\\x"', "invalid escape"),
        ('"\\u12g4"', "invalid escape"),
        ('"\\ud800x"', "surrogate"),
        ('"\\udc00"', "surrogate"),
        ('"\t"', "control character"),
    ],
)
def test_invalid_json_is_refused(text, reason):
    with pytest.raises(InputError, match=reason):
        shred(variants(["1", text]))
    with pytest.raises(InputError, match=reason):
        check_storable(conform(pa.array([[{"v": text}]]), pa.list_(pa.struct([("v", VARIANT)]))))


def test_changed_bytes_are_refused_exactly_when_python_refuses_them():
    rng = random.Random(8)
    for seed in json_shredder.prepare() * 3:
        at = rng.randrange(len(seed))
        json_shredder.check(seed[:at] + rng.choice([b"", rng.randbytes(1), b'"']) + seed[at + 1 :])


def test_nesting_is_limited_to_256_levels():
    deepest = ["[" * 128 + '{"a":' * 128 + "1" + "}" * 128 + "]" * 128] * 5
    assert Shredded(variants(deepest)).read().to_pylist() == deepest
    with pytest.raises(LimitError, match="256 levels"):
        shred(variants(["[" * 257 + "]" * 257]))


@pytest.mark.parametrize("seed", range(40))
def test_nested_arrays_read_back_in_any_range(seed):
    rng = random.Random(seed)
    type_ = documents.random_type(rng, depth=4)
    null_share = rng.choice([0, 0.2])
    array = pa.array([documents.random_of_type(rng, type_, null_share) for _ in range(103)], type_)
    column = Shredded(array[3:])
    for start, stop in [(0, 100), (0, 0), (100, 100), (32, 64), (33, 99)]:
        assert column.read(start, stop).equals(array[3 + start : 3 + stop])
    assert Shredded(array[:0]).read().equals(array[:0])


def test_leaves_that_do_not_fit_together_are_damage():
    column = Shredded(variants(['{"a":[1,2]}'] * 5))
    for index, leaf in enumerate(intact := column.leaves):
        column.leaves = [*intact[:index], pa.array([-3] * len(leaf)), *intact[index + 1 :]]
        if leaf.to_pylist() != [1, 2] * 5:
            with pytest.raises(CorruptionError):
                column.read()


def test_levels_are_dremels():
    column = Shredded(pa.array([[1, None], [], None], pa.list_(pa.int32())))
    assert [leaf.to_pylist() for leaf in column.leaves] == [
        [0, 1, 0, 0],
        [1, None, None, None],
        [2, 2, 1, 0],
    ]
    assert len(Shredded(pa.array([{"a": 1, "b": [2]}] * 3)).leaves) == 2  # Trivial levels go.


def test_paths_into_typed_columns():
    type_ = pa.struct(
        [
            ("l", pa.list_(pa.struct([("x", pa.int32()), ("v", VARCHAR)]))),
            ("m", pa.map_(VARCHAR, pa.list_(pa.int32()))),
        ]
    )
    rows = [
        {"l": [{"x": 1, "v": '{"k":[7]}'}, None, {"x": 3}], "m": [("a", [1]), ("b", [2, None])]},
        {"l": [], "m": []},
        None,
    ]
    element = pa.struct([("x", pa.int32()), ("v", VARIANT)])
    stored = pa.struct([("l", pa.list_(element)), type_.field("m")])
    column = Shredded(conform(pa.array(rows, type_), stored))
    for path, expected in {
        ("l", 1, "x"): [1, None, None],
        ("l", 0, "x"): [None, None, None],
        ("l", -1, "x"): [3, None, None],
        ("l", Mark.EACH, "x"): [[1, None, 3], [], None],
        ("l", Mark.LENGTH): [3, 0, None],
        ("l", 1, "v", "k", 0): ["7", None, None],
        ("m", "b"): [[2, None], None, None],
        ("m", Contains("a")): [True, False, None],
        ("m", "b", Contains(2)): [True, None, None],
    }.items():
        assert column.read(path=path).to_pylist() == expected, path
