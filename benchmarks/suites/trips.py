"""20M taxi trips with two dimensions: joins, windows, medians and functions of several columns."""

import random
from datetime import date, timedelta
from pathlib import Path

from benchmarks.databases import databases
from benchmarks.generate import generate
from benchmarks.queries import read_queries
from benchmarks.race import Literals, Targets, race
from benchmarks.run import Run
from benchmarks.tables import parquet_table

_ROW_COUNT = 20_000_000
_ZONE_COUNT = 260
_DRIVER_COUNT = 40_000
_FIRST_DAY = date(2025, 1, 1)

_TRIPS = f"""
WITH rides AS (
  SELECT i, moment('{_FIRST_DAY}', 365, i) - to_seconds(uniform(i, 1, 3600)) AS started_at,
    round(0.3 + pow(-ln(1 - chance(i, 2)), 1.4) * 4, 2) AS km,
    (90 + km * (70 + uniform(i, 3, 160)))::INTEGER AS seconds,
    pick(i, 4, ['card', 'cash', 'app', 'voucher', 'disputed']) AS payment,
    (3 + km * 1.6 + seconds / 200)::DECIMAL(9, 2) AS fare
  FROM numbers)
SELECT i AS trip_id, started_at, started_at + to_seconds(seconds) AS ended_at,
  ceil(pow(chance(i, 5), 1.5) * {_DRIVER_COUNT})::INTEGER AS driver_id,
  (1 + zipf(i, 6, {_ZONE_COUNT}) * 37 % {_ZONE_COUNT})::SMALLINT AS from_zone,
  (1 + (zipf(i, 7, {_ZONE_COUNT}) * 37 + from_zone) % {_ZONE_COUNT})::SMALLINT AS to_zone,
  if(chance(i, 8) < 0.03, NULL, zipf(i, 9, 6))::SMALLINT AS passengers, km, payment, fare,
  if(payment = 'cash', NULL, fare * uniform(i, 10, 6) * 0.05)::DECIMAL(9, 2) AS tip,
  if(chance(i, 11) < 0.06, 6.55, 0)::DECIMAL(9, 2) AS tolls,
  if(chance(i, 12) < 0.6, NULL, 6 - zipf(i, 13, 5))::SMALLINT AS rating,
  48 + from_zone / 500 + chance(i, 14) / 100 AS latitude,
  11 + from_zone % 17 / 40 + chance(i, 15) / 100 AS longitude
FROM rides
"""
_ZONES = """
SELECT (i + 1)::SMALLINT AS zone_id, spell(i * 7919) AS zone_name,
  pick(i, 1, ['Centre', 'North', 'Harbour', 'East', 'Hills', 'West']) AS district,
  i % 90 = 37 AS is_airport
FROM numbers
"""
_DRIVERS = """
SELECT (i + 1)::INTEGER AS driver_id, word(i, 1) || ' ' || spell(i * 7919) AS driver_name,
  'Fleet ' || zipf(i, 2, 80) AS fleet, pick(i, 3, ['petrol', 'hybrid', 'electric']) AS engine,
  DATE '2010-01-01' + uniform(i, 4, 5400)::INTEGER AS licensed_on
FROM numbers
"""


def measure(run: Run) -> None:
    def write(folder: Path) -> None:
        generate(folder / "trips.parquet", _TRIPS, run.scaled(_ROW_COUNT))
        generate(folder / "zones.parquet", _ZONES, _ZONE_COUNT)
        generate(folder / "drivers.parquet", _DRIVERS, _DRIVER_COUNT)

    folder = run.generated("trips", write)
    tables = [
        parquet_table(folder / "trips.parquet", "started_at", few_values="payment"),
        parquet_table(folder / "zones.parquet", "zone_id", few_values="district"),
        parquet_table(folder / "drivers.parquet", "driver_id", few_values="fleet engine"),
    ]
    systems = databases(run, "trips", tables)
    race(run, systems, read_queries(__file__), Targets(), _draw, timed_runs=7)


def _draw(rng: random.Random) -> Literals:
    since = _FIRST_DAY + timedelta(rng.randrange(30))
    start = _FIRST_DAY + timedelta(rng.randrange(270))
    return {
        "since": since,
        "start": start,
        "week_end": start + timedelta(7),
        "month_end": start + timedelta(30),
        "quarter_end": start + timedelta(90),
        "driver": rng.randint(1, _DRIVER_COUNT),
        "km": rng.randint(15, 25),
        "latitude": round(rng.uniform(48.1, 48.3), 3),
        "fleet": rng.randint(2, 9),
    }
