"""Restates conditions so that their parts can each be applied as early as possible."""

from collections.abc import Iterable, Sequence

from stylobate.query.rules.terms import COMPARISONS, Term, flattened, operator


def simplified(conditions: Iterable[Term]) -> list[Term]:
    """Conjuncts that keep the same rows, with what each OR implies added.

    (a.k = b.k AND a.x = 1 AND b.y = 2) OR (a.k = b.k AND a.x = 3 AND b.y = 4) gives the join
    condition a.k = b.k, and a.x = 1 OR a.x = 3, which filters `a` before the join.
    """
    conjuncts: list[Term] = []
    for term in flattened("and", conditions):
        conjuncts += _factored(term) if term.is_operator("or") else [term]
    return list(dict.fromkeys(conjuncts))


def compare_rows(comparison: str, left: Sequence[Term], right: Sequence[Term]) -> Term:
    """An ordering of rows. In DuckDB it is never NULL: a NULL field comes after any value."""
    if comparison in (">", ">="):
        return compare_rows(COMPARISONS[comparison], right, left)
    first, other = left[0], right[0]
    is_null, other_is_null = operator("is null", first), operator("is null", other)
    is_known, other_is_known = operator("not", is_null), operator("not", other_is_null)

    def holds(how: str) -> Term:
        return operator("and", is_known, other_is_known, operator(how, first, other))

    def is_before(how: str) -> Term:
        if_other_is_null = operator("and", other_is_null, *[is_known] * (how == "<"))
        return operator("or", holds(how), if_other_is_null)

    if len(left) == 1:
        return is_before(comparison)
    rest = compare_rows(comparison, left[1:], right[1:])
    return operator("and", is_before("<="), operator("or", is_before("<"), rest))


def _factored(term: Term) -> list[Term]:
    branches = [flattened("and", [branch]) for branch in flattened("or", [term])]
    common = [part for part in branches[0] if all(part in branch for branch in branches)]
    branches = [[part for part in branch if part not in common] for branch in branches]
    if not all(branches):
        return common
    rest = _any_of(branches)
    implied = []
    if len(rest.inputs) > 1:
        for inputs in dict.fromkeys(part.inputs for part in branches[0] if len(part.inputs) == 1):
            own = [[part for part in branch if part.inputs == inputs] for branch in branches]
            if all(own):
                implied.append(_any_of(own))
    return [*common, *implied, rest]


def _any_of(branches: list[list[Term]]) -> Term:
    return operator("or", *dict.fromkeys(operator("and", *branch) for branch in branches))
