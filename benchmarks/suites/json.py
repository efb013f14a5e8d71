"""1M JSON events in a flex table, beside ClickHouse's JSON type with hand-typed paths and zstd."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from benchmarks.databases import databases
from benchmarks.generate import generate
from benchmarks.queries import read_queries
from benchmarks.race import Targets, race
from benchmarks.run import Run
from benchmarks.systems.base import OURS
from benchmarks.systems.clickhouse import DURABLE, ClickHouse
from benchmarks.tables import Table

_ROW_COUNT = 1_000_000
_ORDER = ("kind", "commit.operation", "commit.collection", "author", "time_us")

# `subject` is an object in likes and reposts, and a string in follows and blocks.
_EVENTS = """
WITH drawn AS (
  SELECT i, 1772323200000000 + i * 86400000000 // row_count() + uniform(i, 1, 999) AS time_us,
    'user:' || left(md5(zipf(i, 2, row_count())::VARCHAR), 24) AS author,
    'user:' || left(md5(zipf(i, 3, row_count())::VARCHAR), 24) AS other,
    pick(i, 4, ['like', 'post', 'follow', 'repost', 'block']) AS collection,
    if(chance(i, 5) < 0.04, 'delete', 'create') AS operation,
    zipf(i, 6, 5000000) AS liked,
    strftime(make_timestamp(time_us), '%Y-%m-%dT%H:%M:%S.%gZ') AS created_at
  FROM numbers),
records AS (
  SELECT *, CASE
    WHEN collection = 'post' THEN to_json({
      'type': 'feed.post', 'created_at': created_at, 'languages': [pick(i, 7, ['en', 'ja', 'pt'])],
      'text': array_to_string([word(i * 32 + n, 8) FOR n IN range(uniform(i, 9, 24))], ' '),
      'facets': [{'tag': word(i * 4 + n, 10), 'start': n * 12, 'size': uniform(i + n, 11, 12)}
        FOR n IN range(uniform(i, 12, 4) - 1)]})
    WHEN collection IN ('like', 'repost') THEN to_json({
      'type': 'feed.' || collection, 'created_at': created_at,
      'subject': {'digest': left(sha256(liked::VARCHAR), 56),
        'uri': 'feed://' || other || '/post/' || lower(hex(bits(liked, 13)))}})
    ELSE to_json({'type': 'graph.' || collection, 'created_at': created_at, 'subject': other})
    END AS record
  FROM drawn)
SELECT CASE
  WHEN chance(i, 14) < 0.01 THEN to_json({'author': author, 'time_us': time_us, 'kind': 'identity',
    'identity': {'handle': word(i, 15) || '.example', 'sequence': i}})
  WHEN operation = 'delete' THEN to_json({'author': author, 'time_us': time_us, 'kind': 'commit',
    'commit': {'operation': operation, 'collection': collection, 'key': lower(hex(bits(i, 16)))}})
  ELSE to_json({'author': author, 'time_us': time_us, 'kind': 'commit',
    'commit': {'revision': lower(hex(time_us)), 'operation': operation, 'collection': collection,
      'key': lower(hex(bits(i, 16))), 'record': record, 'digest': left(sha256(i::VARCHAR), 56)}})
  END
FROM records
"""
_DEFINITIONS = {
    OURS: f"CREATE FLEX TABLE {{name}} () ORDER BY {', '.join(_ORDER)}",
    ClickHouse.name: f"""
        CREATE TABLE {{name}} (doc JSON(
          kind LowCardinality(String), author String, time_us Int64,
          commit.operation LowCardinality(String), commit.collection LowCardinality(String),
          commit.record.facets Array(Tuple(tag String, start Int32, size Int32))) CODEC(ZSTD(1)))
        ENGINE = MergeTree ORDER BY ({", ".join(f"doc.{path}" for path in _ORDER)})
        SETTINGS {DURABLE}""",
}
_IN_DOCUMENT = tuple(
    (ClickHouse.name, path, f"doc.{path}") for path in ("kind", "author", "time_us", "commit.")
)


def measure(run: Run) -> None:
    def write(folder: Path) -> None:
        as_lines = "(FORMAT csv, HEADER false, QUOTE '', DELIMITER '\t')"
        generate(folder / "events.jsonl", _EVENTS, run.scaled(_ROW_COUNT), as_lines)

    path = run.generated("json", write) / "events.jsonl"
    events = Table(path, pa.schema([]), definitions=_DEFINITIONS)
    run.report.note(f"{path.stat().st_size / run.scaled(_ROW_COUNT):.0f} bytes an event")
    systems = databases(run, "json", [events], among=[*_DEFINITIONS], load_target=2, size_target=1)
    queries = [
        replace(query, replacements=query.replacements + _IN_DOCUMENT)
        for query in read_queries(__file__)
    ]
    race(run, systems, queries, Targets(worst=None), timed_runs=7)
