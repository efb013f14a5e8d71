"""Skewed web analytics: 20M page views, with fresh literals on each run."""

import random
from datetime import date, timedelta

import pyarrow.parquet as pq

from benchmarks.databases import databases
from benchmarks.generate import generate
from benchmarks.queries import read_queries
from benchmarks.race import Literals, Targets, race
from benchmarks.run import Run
from benchmarks.tables import parquet_table

_ROW_COUNT = 20_000_000
_FIRST_DAY = date(2026, 3, 1)

# A visit is four views by one user, on one site. Half of the visits are by a few regulars.
_VIEWS = f"""
WITH visits AS (
  SELECT i, i // 4 AS visit, moment('{_FIRST_DAY}', 30, i) AS viewed_at,
    row_count() // 8 AS people,
    if(chance(visit, 1) < 0.5, zipf(visit, 2, people), uniform(visit, 2, people)) AS person,
    zipf(visit, 3, 5000) AS site,
    site * 100000 + zipf(i, 4, 20000) AS page,
    chance(person, 5) < 0.3 AS is_mobile,
    chance(visit, 6) < 0.14 AS was_search,
    zipf(visit, 7, 5000000) AS phrase,
    zipf(visit, 8, 3000000) AS link
  FROM numbers)
SELECT (bits(i, 9) >> 1)::BIGINT AS view_id, site::INTEGER AS site_id, viewed_at::DATE AS day,
  viewed_at, (bits(person, 10) >> 1)::BIGINT AS user_id,
  (bits(person * 2 + (chance(visit, 11) < 0.2)::INTEGER, 12) >> 33)::INTEGER AS address,
  zipf(person, 13, 3000)::INTEGER AS region_id,
  pick(person, 14, ['Chrome', 'Safari', 'Firefox', 'Edge', 'Opera', 'Brave', 'Other']) AS browser,
  is_mobile::SMALLINT AS is_mobile,
  if(is_mobile, 'Phone ' || zipf(person, 15, 160), '') AS device,
  pick(person, 16, [1920, 1366, 390, 1536, 412, 1440, 2560, 360, 1280, 3840])::SMALLINT AS width,
  'https://' || spell(site * 7919) || '.example/' || word(page, 17) || '/' || word(page, 18)
    || '-' || page % 100000
    || if(chance(i, 19) < 0.1, '?session=' || hex(bits(visit, 20)), '') AS url,
  word(page, 18) || ' ' || word(page, 21) || ' ' || word(page, 22) || ' | ' || spell(site * 7919)
    AS title,
  if(chance(visit, 23) < 0.25, '', 'https://' || if(chance(link, 24) < 0.4, 'www.', '')
    || word(link, 25) || '.example/' || word(link, 26) || '/' || link) AS referrer,
  if(was_search, word(phrase, 27) || ' ' || word(phrase, 28), '') AS search_phrase,
  if(was_search, zipf(visit, 29, 40), 0)::SMALLINT AS search_engine,
  if(chance(visit, 30) < 0.01, zipf(visit, 31, 60), 0)::SMALLINT AS campaign,
  zipf(visit, 32, 9)::SMALLINT AS channel,
  (chance(i, 33) < 0.07)::SMALLINT AS is_reload,
  (40 + zipf(i, 34, 20000))::INTEGER AS load_ms
FROM visits
"""


def measure(run: Run) -> None:
    row_count = run.scaled(_ROW_COUNT)
    folder = run.generated("web", lambda to: generate(to / "views.parquet", _VIEWS, row_count))
    order = "site_id day user_id viewed_at"
    views = parquet_table(folder / "views.parquet", order, few_values="browser device")
    systems = databases(run, "web", [views])
    user_ids = pq.ParquetFile(views.path).read_row_group(0, ["user_id"])[0].to_pylist()

    def draw(rng: random.Random) -> Literals:
        def syllable() -> str:
            return rng.choice("bdfghklmnprstvwz") + rng.choice("aeiou")

        first_day = _FIRST_DAY + timedelta(rng.randrange(10))
        return {
            "site": rng.randint(3, 8),
            "rare_site": rng.randint(1000, 5000),
            "first_day": first_day,
            "last_day": first_day + timedelta(20),
            "user": rng.choice(user_ids),
            "campaign": rng.randint(20, 60),
            "slow_ms": rng.randint(15_000, 20_000),
            "needle": syllable() + syllable(),
            "other_needle": syllable() + syllable(),
            "step": rng.randint(1, 99),
            "top": rng.randint(10, 25),
        }

    race(run, systems, read_queries(__file__), Targets(), draw, timed_runs=7)
