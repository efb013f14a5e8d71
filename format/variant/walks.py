"""Walks over every value in documents, a level at a time."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.steps import Mark, Path, Step, step_text
from stylobate.format.types import VARCHAR
from stylobate.format.variant.buffers import Integers, from_buffers, lists_from, offsets_of
from stylobate.format.variant.parsed import Parsed
from stylobate.format.variant.stored import Stored
from stylobate.format.variant.tape import Tape, Tokens, batches, parse
from stylobate.format.variant.tokeniser import ARRAY, OBJECT
from stylobate.format.variant.values import KIND_NAMES
from stylobate.format.variant.writer import text_scalar

# How many values there are, by path, kind and whether they are in leaves of their own.
Census: TypeAlias = Counter[tuple[Path, int, bool]]


class _Level(NamedTuple):
    tokens: Tokens
    parents: Integers  # Places in the level above.
    steps: Integers  # A member's key number, or -1 less an element's index.


def _levels(tape: Tape, tokens: Tokens, kinds: Collection[int]) -> Iterator[_Level]:
    """The children of the values of `kinds`, then theirs, and so on; the last level is empty."""
    while True:
        pieces = []
        for kind in kinds:
            offsets, children, keys = tape.children(tokens, kind)
            parents = np.repeat(np.arange(len(tokens)), np.diff(offsets))
            steps = keys if kind == OBJECT else offsets[parents] - np.arange(len(children)) - 1
            pieces.append((children, parents, steps.astype(np.int64)))
        level = _Level(*map(np.concatenate, zip(*pieces, strict=True)))
        yield level
        if not len(tokens := level.tokens):
            return


def flatten(
    tape: Tape, kinds: Collection[int], recursive: bool, wanted: Collection[str]
) -> pa.Array:
    """For each document, a list of its members and elements, in the order of its text.

    Each is a struct of key, path, index, value and `this`, its container; text that is not `wanted`
    is NULL. A path is relative, and begins with a dot or a bracket.
    """
    tokens, owners = tape.roots, np.arange(len(tape.roots))
    key_steps = _key_steps(tape.keys) if "path" in wanted else None
    paths = pa.repeat(text_scalar(""), len(tokens))
    found = []
    for level in _levels(tape, tokens, kinds):
        keys = from_buffers(pa.int64(), level.steps >= 0, level.steps)
        indexes = from_buffers(pa.int64(), level.steps < 0, -1 - level.steps)
        unwanted = pa.nulls(len(keys), VARCHAR)
        if key_steps is None:
            paths = unwanted
        else:
            bracketed = _joined(text_scalar("["), indexes.cast(VARCHAR), text_scalar("]"))
            paths = _joined(paths.take(level.parents), pc.coalesce(key_steps.take(keys), bracketed))
        columns = {
            "key": tape.keys.take(keys) if "key" in wanted else unwanted,
            "path": paths,
            "index": indexes,
            "value": Parsed(tape, level.tokens).json() if "value" in wanted else unwanted,
            "this": Parsed(tape, tokens[level.parents]).json() if "this" in wanted else unwanted,
        }
        tokens, owners = level.tokens, owners[level.parents]
        found.append((tokens, owners, pa.StructArray.from_arrays(columns.values(), columns.keys())))
        if not recursive:
            break
    all_tokens, all_owners, rows = zip(*found, strict=True)
    offsets = offsets_of(np.bincount(np.concatenate(all_owners), minlength=len(tape.roots)))
    ordered = pa.concat_arrays(rows).take(np.argsort(np.concatenate(all_tokens), kind="stable"))
    return lists_from(offsets, ordered, np.ones(len(tape.roots), np.bool_))


def _key_steps(keys: pa.Array) -> pa.Array:
    """Each key's `step_text`. Most need no quotes, and so no Python."""
    is_odd = pc.invert(pc.match_substring_regex(keys, r"^[A-Za-z_]\w*$"))
    odd = pa.array(map(step_text, keys.filter(is_odd).to_pylist()), VARCHAR)
    return pc.replace_with_mask(_joined(text_scalar("."), keys), is_odd, odd)


def _joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, text_scalar(""))


def count_values(values: Stored, census: Census, path: Path = ()) -> None:
    """Add every value at or below a shredded node to the census."""
    for name, kind in values.leaf_kinds().items():
        leaf = values.leaf(name)
        if kind in (OBJECT, ARRAY) and name == KIND_NAMES[kind]:
            _count_text(leaf, [path], np.zeros(len(leaf), np.int64), census)
        else:
            census[path, kind, True] += len(leaf) - leaf.null_count
    for key, member in values.fields().items():
        count_values(member, census, (*path, key))
    if "length" in values.leaves:
        count_values(values.elements()[2], census, (*path, Mark.EACH))
    if "rest_key" in values.leaves:
        names, texts = values.remainder()
        keys = names.dictionary_encode()
        paths = [(*path, key) for key in keys.dictionary.to_pylist()]
        _count_text(texts, paths, keys.indices.to_numpy(), census)


def _count_text(texts: pa.Array, paths: list[Path], numbers: Integers, census: Census) -> None:
    """Text `i` is at `paths[numbers[i]]`."""
    done = 0
    for batch in batches(texts):
        tape = parse(batch)
        keys = tape.keys.to_pylist()
        here, at = paths, numbers[done : done + len(batch)].astype(np.int64)
        done += len(batch)
        tokens = tape.roots
        for level in _levels(tape, tokens, (OBJECT, ARRAY)):
            pairs, counts = np.unique(at << 4 | tape.kinds(tokens), return_counts=True)
            for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
                if pair & 15:
                    census[here[pair >> 4], pair & 15, False] += count
            edges = at[level.parents] << 32 | np.maximum(level.steps, -1) + 1
            edges, at = np.unique(edges, return_inverse=True)
            steps: list[Step] = [Mark.EACH, *keys]
            here = [(*here[edge >> 32], steps[edge & 0xFFFFFFFF]) for edge in edges.tolist()]
            tokens = level.tokens
