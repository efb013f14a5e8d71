"""Query files. Each query follows a comment that names it, and may have these beside it:

-- name: busiest
-- any order                        its rows are compared as a multiset
-- clickhouse: old => new           a replacement in that system's text
SELECT ... WHERE day = $day;        $day is a literal that the suite draws for each run
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template


@dataclass(frozen=True, slots=True)
class Query:
    name: str
    sql: str
    is_ordered: bool = True
    replacements: tuple[tuple[str, str, str], ...] = ()  # System, old, new.

    def text(self, system: str, literals: Mapping[str, object]) -> str:
        sql = self.sql
        for wanted_by, old, new in self.replacements:
            if wanted_by == system:
                sql = sql.replace(old, new)
        return Template(sql).substitute(literals)


def read_queries(suite_file: str) -> list[Query]:
    """Read the .sql file beside a suite's module."""
    text = Path(suite_file).with_suffix(".sql").read_text()
    _, *pieces = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return [_parse(name, body) for name, body in zip(pieces[::2], pieces[1::2], strict=True)]


def _parse(name: str, body: str) -> Query:
    sql = re.sub(r"^--.*\n", "", body, flags=re.MULTILINE).strip().removesuffix(";")
    replacements = tuple(re.findall(r"^-- (\w+): (.*) => (.*)$", body, flags=re.MULTILINE))
    for system, old, _ in replacements:
        if old not in sql:
            raise ValueError(f'query {name} has no "{old}" to replace for {system}')
    return Query(name, sql, "-- any order\n" not in body, replacements)
