"""Runs a join tree from the leaves up. A child's scan becomes a lookup inside its parent's.

When few of a parent's rows are left and a child is large, the parent's rows are set aside first,
and their keys filter the child's scan. So key filters pass both up and down the tree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.query.rules.join_tree import JoinNode, Pair
from stylobate.query.rules.stages import Stage, parts_within
from stylobate.query.rules.terms import Term, as_condition, columns_in
from stylobate.scan.lookups import require_unique
from stylobate.scan.request import FALSE, Attribute, IsNull, Lookup, Matches
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Vector

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

_CHEAP_ROWS_MAX = 50_000  # A scan of this many is not worth a filter of keys.
_REDUCTION_MIN = 2
_TINY_SHARE = 100
_ROWS_PER_KEY_MAX = 16
# Filters are ranked by the share of rows that they keep; conditions come before or after joins.
_PASSED_KEYS, _OWN_CONDITION, _JOINED_CONDITION = -2.0, -1.0, 2.0


class NodeRun:
    """Builds the stage that scans one node, with all below it joined."""

    def __init__(self, runner: Runner, node: JoinNode, needed: Sequence[Term]) -> None:
        self._runner, self._node, self._needed = runner, node, needed
        self._conditions = list(node.conditions)
        self._waiting = sorted(node.children, key=runner.tree_size)
        self._joined = frozenset([node.input])
        for child in node.children:
            child.pairs = [self._in_one_type(pair) for pair in child.pairs]
        self._source_rows = 0

    def stage(self) -> Stage:
        source = self._runner.open(self._node.input, self._conditions)
        self._source_rows = source.estimate_rows()
        stage = Stage(source, self._node.input, self._runner.constants)
        self._apply_conditions(stage, _OWN_CONDITION)
        while self._waiting:
            child = next(
                each
                for each in self._waiting
                if all(outer.inputs <= self._joined for _, outer in each.pairs)
            )
            if self._is_worth_filtering(stage, child):
                stage = self._pass_keys(stage, child)
            self._waiting.remove(child)
            self._join(stage, child)
            self._joined |= child.inputs
            self._apply_conditions(stage, _JOINED_CONDITION)
        return stage

    def _in_one_type(self, pair: Pair) -> Pair:
        """A DATE meets a TIMESTAMP as its midnight, as when a series of days is joined."""
        types = list(map(self._runner.constants.type_of, pair))
        if pa.date32() not in types or pa.timestamp("us") not in types:
            return pair
        own, outer = (
            Term("cast", ("CAST", "TIMESTAMP"), key) if type_ == pa.date32() else key
            for key, type_ in zip(pair, types, strict=True)
        )
        return own, outer

    def _apply_conditions(self, stage: Stage, rank: float) -> None:
        for term in self._conditions:
            if term.inputs <= self._joined:
                is_keys = term.kind == "member"
                stage.filter(stage.lowering.predicate(term), _PASSED_KEYS if is_keys else rank)
        self._conditions = [term for term in self._conditions if not term.inputs <= self._joined]

    def _still_needed(self) -> list[Term]:
        keys = [outer for child in self._waiting for _, outer in child.pairs]
        return [*keys, *map(as_condition, self._conditions), *self._needed]

    def _is_worth_filtering(self, stage: Stage, child: JoinNode) -> bool:
        child_rows = self._runner.size(child.input)
        if child_rows <= _CHEAP_ROWS_MAX or child.input.join == "not in":
            return False
        if not all(self._runner.takes_keys(own) for own, _ in child.pairs):
            return False
        rows = stage.estimate_matches()
        if rows * _TINY_SHARE < child_rows:
            return True
        if rows * _REDUCTION_MIN >= min(self._source_rows, child_rows):
            return False
        # So many rows would have nearly every key between them.
        return rows < _ROWS_PER_KEY_MAX * math.prod(
            self._runner.distinct_bound(own) for own, _ in child.pairs
        )

    def _pass_keys(self, stage: Stage, child: JoinNode) -> Stage:
        terms = parts_within(self._still_needed(), self._joined)
        stage = stage.set_aside(terms, self._runner.context)
        for own, outer in child.pairs:
            child.conditions.append(Term("member", stage.collect([outer]), own))
        return stage

    def _join(self, stage: Stage, child: JoinNode) -> None:
        kind, inputs = child.input.join, child.inputs
        carried = parts_within(self._still_needed(), inputs)
        if kind == "left":  # Where nothing matches, columns are NULL; expressions may not be.
            carried = columns_in(carried)
        keys = [own for own, _ in child.pairs]
        if child.input.is_window and any(map(self._runner.is_unique_text, columns_in(keys))):
            raise Declined("a window's partitions are of text that seldom repeats")
        child_stage = NodeRun(self._runner, child, [*keys, *carried]).stage()
        relation = child_stage.collect([*keys, *carried])
        if child.input.is_window and any(map(_has_nulls, relation.vectors[: len(keys)])):
            raise Declined("a window has a partition whose key is NULL")
        probes = tuple(stage.lowering.comparable(outer) for _, outer in child.pairs)
        lookup = Lookup(probes, relation)
        if kind in ("inner", "left") and not self._runner.is_unique(child.input, keys):
            require_unique(relation, len(keys))
        for position, term in enumerate(carried, len(keys)):
            stage.known[term] = Attribute(lookup, position)
        share = relation.row_count / max(1, self._runner.size(child.input))
        if kind in ("inner", "semi"):
            stage.filter(Matches(lookup), min(share, 1.0))
        elif kind != "left":
            stage.filter(Matches(lookup, negated=True), 1.0)
        if kind == "not in" and relation.row_count:
            stage.filter(
                FALSE if _has_nulls(relation.vectors[0]) else IsNull(probes[0], negated=True), 0.0
            )


def _has_nulls(vector: Vector) -> bool:
    valid = vector.comparable().valid
    return valid is not None and not valid.all()
