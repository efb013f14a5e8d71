"""20M payments with two dimensions: a held-out suite, which is never used for tuning.

It shows how the engine does on work that it was not shaped for. The queries were written without
sight of the engine's code, plans or times. Do not profile them, and do not add, drop or reword
one because of how a system does on it.
"""

import hashlib
import random
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from benchmarks.databases import databases
from benchmarks.generate import generate
from benchmarks.queries import read_queries
from benchmarks.race import Literals, Targets, race
from benchmarks.run import Run
from benchmarks.tables import parquet_table

_ROW_COUNT = 20_000_000
_MERCHANT_COUNT = 6_000
_PAYMENTS_PER_CUSTOMER = 10
_FIRST_DAY = date(2024, 1, 1)
_DAY_COUNT = 731
_COUNTRIES = ["US", "GB", "DE", "FR", "CA", "AU", "NL", "SE", "ES", "PL", "CH", "BR"]
_CURRENCIES = ["USD", "GBP", "EUR", "EUR", "CAD", "AUD", "EUR", "SEK", "EUR", "PLN", "CHF", "BRL"]
_USD_RATES = {
    "USD": 1.0,
    "GBP": 1.27,
    "EUR": 1.08,
    "CAD": 0.73,
    "AUD": 0.66,
    "SEK": 0.095,
    "PLN": 0.25,
    "CHF": 1.13,
    "BRL": 0.18,
}

# A few rows try a recent order again. Customers join over time, and most have a usual merchant.
_PAYMENTS = f"""
WITH attempts AS (
  SELECT i, if(chance(i, 1) < 0.04, greatest(0, i - uniform(i, 2, 30)), i) AS order_key
  FROM numbers),
orders AS (
  SELECT i, order_key, moment('{_FIRST_DAY}', {_DAY_COUNT}, i) AS created_at,
    1 + floor(pow(chance(order_key, 3), 1.6) * order_key / {_PAYMENTS_PER_CUSTOMER})::BIGINT
      AS customer_id,
    if(chance(order_key, 4) < 0.6, zipf(customer_id, 5, {_MERCHANT_COUNT}),
      zipf(order_key, 6, {_MERCHANT_COUNT}))::INTEGER AS merchant_id,
    chance(order_key, 7) < 0.25 AS is_recurring,
    if(is_recurring, pick(customer_id, 8, [999, 499, 1499, 2900, 9900]),
      50 + exp(4 + 3 * (chance(order_key, 9) + chance(order_key, 10)))
        / sqrt(1 - chance(order_key, 11)))::BIGINT AS amount_cents,
    pick(customer_id, 12, ['card', 'wallet', 'bank_debit', 'transfer', 'pay_later']) AS method,
    pow(chance(i, 13), 4) AS risk,
    CASE WHEN chance(i, 14) < 0.05 + risk * 0.3 THEN 'declined'
      WHEN chance(i, 15) < 0.01 THEN 'error'
      WHEN chance(i, 16) < risk * 0.02 THEN 'disputed'
      WHEN chance(i, 17) < 0.03 THEN 'refunded' ELSE 'succeeded' END AS status,
    status NOT IN ('declined', 'error') AS is_paid,
    if(chance(order_key, 18) < 0.02, zipf(order_key, 19, 300), customer_id) AS network
  FROM attempts)
SELECT i AS payment_id, 'pay_' || left(md5(i::VARCHAR), 20) AS reference, created_at, merchant_id,
  customer_id,
  word(customer_id, 20) || '.' || spell(customer_id * 7919) || '@'
    || if(chance(customer_id, 21) < 0.7, pick(customer_id, 22, ['mail', 'post', 'inbox', 'home']),
      word(customer_id, 23)) || '.example' AS email,
  concat_ws('.', uniform(network, 24, 223), uniform(network, 25, 255), uniform(network, 26, 255),
    uniform(network, 27, 254)) AS ip_address,
  if(is_recurring, pick(customer_id, 8, ['Plus', 'Basic', 'Family', 'Pro', 'Team']) || ' plan',
    'Order #' || (100000 + order_key) || ': ' || word(order_key, 28) || ' ' || word(order_key, 29))
    AS description,
  amount_cents, pick(merchant_id, 30, {_CURRENCIES}) AS currency,
  if(is_paid, 25 + amount_cents * 19 // 1000, 0)::INTEGER AS fee_cents,
  if(status = 'refunded', amount_cents // zipf(i, 31, 4), NULL) AS refunded_cents,
  status,
  if(status = 'declined', pick(i, 32, ['insufficient_funds', 'do_not_honour', 'expired',
    'suspected_fraud', 'wrong_code', 'limit_exceeded', 'lost_or_stolen']), NULL) AS decline_code,
  method, is_recurring,
  if(chance(customer_id, 33) < 0.8, pick(merchant_id, 30, {_COUNTRIES}),
    pick(customer_id, 34, {_COUNTRIES})) AS payer_country,
  pick(i, 35, ['atlas', 'boreal', 'cobalt', 'delta']) AS processor,
  if(status = 'error', 30000, 80 + 220 * pow(-ln(1 - chance(i, 36)), 1.5))::INTEGER AS latency_ms,
  if(method = 'transfer', NULL, round(risk, 4)) AS risk_score,
  if(is_paid, created_at::DATE + zipf(i, 37, 5)::INTEGER, NULL) AS settled_on
FROM orders
"""
_MERCHANTS = f"""
SELECT (i + 1)::INTEGER AS merchant_id,
  spell(i * 7919) || pick(i, 1, [' Ltd', ' Store', ' Online', ' & Co']) AS merchant_name,
  pick(i, 2, ['retail', 'software', 'food', 'travel', 'media', 'games', 'health', 'education',
    'transport', 'charity']) AS category,
  pick(i + 1, 30, {_COUNTRIES}) AS country,
  pick(i, 3, ['starter', 'growth', 'enterprise']) AS tier
FROM numbers
"""
_RATES = f"""
SELECT DATE '{_FIRST_DAY}' + (i // {len(_USD_RATES)})::INTEGER AS rate_day,
  {list(_USD_RATES)}[1 + i % {len(_USD_RATES)}] AS currency,
  ({list(_USD_RATES.values())}[1 + i % {len(_USD_RATES)}]
    * if(currency = 'USD', 1, 0.98 + chance(i, 1) / 25))::DECIMAL(18, 6) AS usd_rate
FROM numbers
"""


def measure(run: Run) -> None:
    row_count = run.scaled(_ROW_COUNT)

    def write(folder: Path) -> None:
        generate(folder / "payments.parquet", _PAYMENTS, row_count)
        generate(folder / "merchants.parquet", _MERCHANTS, _MERCHANT_COUNT)
        generate(folder / "rates.parquet", _RATES, _DAY_COUNT * len(_USD_RATES))

    folder = run.generated("holdout", write)
    tables = [
        parquet_table(
            folder / "payments.parquet",
            "merchant_id created_at",
            few_values="currency status decline_code method payer_country processor",
        ),
        parquet_table(
            folder / "merchants.parquet", "merchant_id", few_values="category country tier"
        ),
        parquet_table(folder / "rates.parquet", "rate_day currency", few_values="currency"),
    ]
    systems = databases(run, "holdout", tables)
    draw = partial(_draw, row_count)
    race(run, systems, read_queries(__file__), Targets(), draw, timed_runs=7)


def _draw(row_count: int, rng: random.Random) -> Literals:
    start = _FIRST_DAY + timedelta(rng.randrange(120, 630))
    payment_id = rng.randrange(row_count)
    return {
        "since": _FIRST_DAY + timedelta(rng.randrange(30)),
        "quarter_before": start - timedelta(90),
        "start": start,
        "day_end": start + timedelta(1),
        "week_end": start + timedelta(7),
        "month_end": start + timedelta(30),
        "quarter_end": start + timedelta(90),
        "reference": "pay_" + hashlib.md5(str(payment_id).encode()).hexdigest()[:20],
        "order": 100_000 + payment_id,
        "customer": rng.randint(1, 1 + row_count // _PAYMENTS_PER_CUSTOMER // 2),
        "merchant": rng.randint(20, 200),
        "big_merchant": rng.randint(3, 6),
        "offset": 50 * rng.randrange(4),
        "risk": round(rng.uniform(0.7, 0.9), 2),
    }
