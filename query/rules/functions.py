"""Which of DuckDB's functions give the same result for the same arguments, wherever they run."""

import re
from functools import cache

from stylobate.scan.evaluate import query_table

# These read the clock, the session or the catalog, though DuckDB does not call them volatile.
_CONTEXTUAL = re.compile(
    r"(get_)?current_.*|.*_current|now|today|transaction_timestamp|age|getvariable"
    r"|in_search_path|alias|version|pg_.*|.*user|unnest|unlist|grouping(_id)?"
)
# These go by their operands' names, or by types that do not come back the same from Arrow.
_ALTERED = re.compile(r"struct_(pack|insert|update)|union_value|array_value|row|typeof|st_.*")


def deterministic_functions() -> frozenset[str]:
    return _kinds()[0]


def unnesting_functions() -> frozenset[str]:
    """Those that make several rows of one."""
    return _kinds()[1]


@cache
def _kinds() -> tuple[frozenset[str], frozenset[str]]:
    listed = query_table(
        "SELECT lower(function_name) AS name, macro_definition AS body,"
        " function_type = 'aggregate' OR stability = 'VOLATILE' AS unfit FROM duckdb_functions()"
        " WHERE function_type IN ('scalar', 'macro', 'aggregate')",
        None,
    ).to_pylist()
    names = {row["name"] for row in listed}
    unfit = {"select", *filter(_CONTEXTUAL.fullmatch, names), *filter(_ALTERED.fullmatch, names)}
    unfit |= {row["name"] for row in listed if row["unfit"]}
    macros = [
        (row["name"], re.findall(r"\w+", row["body"].lower())) for row in listed if row["body"]
    ]
    deterministic = names - _with_callers(unfit, macros)
    return frozenset(deterministic), frozenset(_with_callers({"unnest", "unlist"}, macros))


def _with_callers(names: set[str], macros: list[tuple[str, list[str]]]) -> set[str]:
    while callers := {n for n, words in macros if n not in names and not names.isdisjoint(words)}:
        names = names | callers
    return names
