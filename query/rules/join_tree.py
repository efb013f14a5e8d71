"""Arranges a select's inputs as a tree in which each row finds at most one row in each child.

The root is scanned once, and looks its children up. Each condition belongs to the lowest node
that has all of its columns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from stylobate.query.rules.terms import Input, Select, Term
from stylobate.scan.run import Declined

Pair = tuple[Term, Term]  # The child's key, and what it equals.
MayBeUnique = Callable[[Input, list[Term]], bool]


@dataclass(eq=False, slots=True)
class JoinNode:
    input: Input
    pairs: list[Pair] = field(default_factory=list)
    children: list[JoinNode] = field(default_factory=list)
    conditions: list[Term] = field(default_factory=list)

    def walk(self) -> Iterator[JoinNode]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def inputs(self) -> frozenset[Input]:
        return frozenset(node.input for node in self.walk())

    def home(self, inputs: frozenset[Input]) -> JoinNode:
        """The lowest node with these inputs, short of any that an outer join fills with NULLs."""
        for child in self.children:
            if inputs and child.input.join == "inner" and inputs <= child.inputs:
                return child.home(inputs)
        return self

    def attach(self, joined: Input, pairs: list[Pair]) -> JoinNode:
        parent = self.home(frozenset().union(*(outer.inputs for _, outer in pairs)))
        parent.children.append(child := JoinNode(joined, pairs))
        return child


def arrange(
    select: Select, where: list[Term], size: Callable[[Input], int], may_be_unique: MayBeUnique
) -> JoinNode:
    inner = [each for each in select.inputs if each.join == "inner"]
    if len(inner) > 1:
        # Tables first: as the root, one can pass its keys to a subquery.
        inner.sort(key=lambda each: (isinstance(each.source, Select), -size(each)))
    for first in inner:
        root, left = JoinNode(first), list(where)
        waiting = [each for each in select.inputs if each is not first]
        while waiting and (placed := _place_one(root, waiting, left, may_be_unique)):
            waiting.remove(placed)
        if not waiting:
            for term in left:
                root.home(term.inputs).conditions.append(term)
            return root
    raise Declined("the tables are not joined on keys that are unique on one side")


def _place_one(
    root: JoinNode, waiting: list[Input], where: list[Term], may_be_unique: MayBeUnique
) -> Input | None:
    placed = root.inputs
    for each in waiting:
        if each.join != "inner":
            if all(term.inputs <= placed | {each} for term in each.on):
                _attach_outer(root, each)
                return each
            continue
        links = _links(where, each, placed)
        by_parent: dict[frozenset[Input], dict[Term, Pair]] = {}
        for term, pair in links.items():
            by_parent.setdefault(pair[1].inputs, {})[term] = pair
        for chosen in [*by_parent.values(), links]:
            if chosen and may_be_unique(each, [own for own, _ in chosen.values()]):
                root.attach(each, list(chosen.values()))
                where[:] = [term for term in where if term not in chosen]
                return each
    return None


def _attach_outer(root: JoinNode, joined: Input) -> None:
    links = _links(joined.on, joined, root.inputs)
    others = [term for term in joined.on if term not in links]
    if not links or any(not term.inputs <= {joined} for term in others):
        raise Declined("an outer join has a condition that is neither a key nor a filter")
    root.attach(joined, list(links.values())).conditions = others


def _links(terms: Iterable[Term], child: Input, placed: frozenset[Input]) -> dict[Term, Pair]:
    return {
        term: (own, other)
        for term in terms
        if child in term.inputs and term.is_operator("=")
        for own, other in (term.args, term.args[::-1])
        if own.inputs == {child} and other.inputs and other.inputs <= placed
    }
