"""Seeded data, described in SQL and written by DuckDB.

A generator selects from `numbers`, whose column `i` counts from 0 to `row_count() - 1`. Its
random values are hashes of a key and a salt, so they do not depend on the number of threads,
and drawing on a user's id in place of `i` gives each user a value of their own.
"""

from pathlib import Path

import duckdb

from stylobate.client.quoting import quote_text

_MACROS = """
CREATE MACRO bits(key, salt) AS hash(key::BIGINT * 64 + salt);
CREATE MACRO chance(key, salt) AS (bits(key, salt) >> 11) / 9007199254740992;
CREATE MACRO uniform(key, salt, n) AS (1 + floor(chance(key, salt) * n))::BIGINT;
-- From 1 to n, where k is about as likely as 1 / k.
CREATE MACRO zipf(key, salt, n) AS floor(pow(n + 1, chance(key, salt)))::BIGINT;
CREATE MACRO pick(key, salt, choices) AS choices[zipf(key, salt, len(choices))];
CREATE MACRO syllable(n) AS
  substr('bdfghklmnprstvwz', 1 + n % 16, 1) || substr('aeiou', 1 + n // 16 % 5, 1);
CREATE MACRO spell(n) AS syllable(n % 80) || syllable(n // 80 % 80) || syllable(n * 7 // 6400 % 80);
CREATE MACRO word(key, salt) AS spell(zipf(key, salt, 30000) * 7919);
CREATE MACRO moment(start, days, i) AS
  start::TIMESTAMP + to_seconds(i * days * 86400 // row_count());
"""


def generate(path: Path, select: str, row_count: int, options: str = "") -> None:
    """Write the rows of `select` to a file, in the format that its suffix or `options` names."""
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"CREATE MACRO row_count() AS {row_count}; {_MACROS}")
        connection.execute(f"CREATE VIEW numbers AS FROM range({row_count}) AS numbers(i)")
        connection.execute(f"COPY ({select}) TO {quote_text(str(path))} {options}")
