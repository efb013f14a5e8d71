"""Answers queries with scans: joins become lookups, and grouping and top-k happen in place.

`reader` turns DuckDB's parse tree into a plan, or finds something in it that it does not fully
understand and declines. `joins`, `aggregates` and `finish` run a plan; they may decline as well,
when the data does not suit. Whatever is declined runs in DuckDB.
"""
