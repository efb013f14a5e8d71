-- name: find_payment
SELECT * FROM payments WHERE reference = '$reference';

-- name: customer_history
SELECT created_at, merchant_name, description, amount_cents, currency, status
FROM payments JOIN merchants USING (merchant_id)
WHERE customer_id = $customer ORDER BY created_at DESC, payment_id DESC;

-- name: merchant_page
SELECT reference, created_at, email, amount_cents, status, method
FROM payments WHERE merchant_id = $merchant AND status <> 'error'
ORDER BY created_at DESC, payment_id DESC LIMIT 50 OFFSET $offset;

-- name: support_search
SELECT reference, created_at, email, description, status
FROM payments WHERE description ILIKE '%order #$order%'
ORDER BY created_at DESC, payment_id DESC LIMIT 20;

-- name: accounting_export
SELECT reference, created_at, settled_on, description, amount_cents, fee_cents,
  amount_cents - fee_cents - coalesce(refunded_cents, 0) AS net_cents
FROM payments
WHERE merchant_id = $big_merchant AND settled_on >= DATE '$start' AND settled_on < DATE '$month_end'
ORDER BY created_at, payment_id;

-- name: running_balance
WITH entries AS (
  SELECT settled_on AS booked_on, amount_cents - fee_cents AS cents FROM payments
  WHERE merchant_id = $merchant AND settled_on IS NOT NULL
  UNION ALL
  SELECT settled_on + 7, -refunded_cents FROM payments
  WHERE merchant_id = $merchant AND status = 'refunded')
SELECT booked_on, sum(cents) AS net_cents, sum(sum(cents)) OVER (ORDER BY booked_on) AS balance
FROM entries GROUP BY booked_on ORDER BY booked_on;

-- name: processor_health
-- clickhouse: time_bucket(INTERVAL 15 MINUTE, created_at) => toStartOfFifteenMinutes(created_at)
-- clickhouse: count(*) FILTER (WHERE => countIf(
-- clickhouse: quantile_cont(latency_ms, 0.99) => quantileExactInclusive(0.99)(latency_ms)
SELECT time_bucket(INTERVAL 15 MINUTE, created_at) AS slot, processor, count(*) AS attempts,
  count(*) FILTER (WHERE status = 'error') AS errors, avg(latency_ms) AS mean_ms,
  quantile_cont(latency_ms, 0.99) AS p99_ms
FROM payments
WHERE created_at >= TIMESTAMP '$start 00:00:00' AND created_at < TIMESTAMP '$day_end 00:00:00'
GROUP BY slot, processor ORDER BY slot, processor;

-- name: approval_rates
-- clickhouse: count(*) FILTER (WHERE => countIf(
SELECT processor, method, is_recurring, count(*) AS attempts,
  100.0 * count(*) FILTER (WHERE status NOT IN ('declined', 'error')) / count(*) AS approved_percent
FROM payments WHERE created_at >= TIMESTAMP '$since 00:00:00'
GROUP BY processor, method, is_recurring ORDER BY processor, method, is_recurring;

-- name: decline_reasons
SELECT payer_country, decline_code, count(*) AS declines,
  count(*) / sum(count(*)) OVER (PARTITION BY payer_country) AS share
FROM payments
WHERE status = 'declined' AND method IN ('card', 'wallet')
  AND created_at >= TIMESTAMP '$start 00:00:00' AND created_at < TIMESTAMP '$quarter_end 00:00:00'
GROUP BY payer_country, decline_code ORDER BY payer_country, declines DESC, decline_code;

-- name: volume_in_dollars
SELECT category, year(created_at) AS in_year, quarter(created_at) AS in_quarter,
  sum(amount_cents * usd_rate) AS volume, sum(fee_cents * usd_rate) AS fees
FROM payments p
JOIN merchants m ON p.merchant_id = m.merchant_id
JOIN rates r ON r.currency = p.currency AND r.rate_day = CAST(p.created_at AS DATE)
WHERE status = 'succeeded' AND created_at >= TIMESTAMP '$since 00:00:00'
GROUP BY category, in_year, in_quarter ORDER BY category, in_year, in_quarter;

-- name: fee_subtotals
-- clickhouse: tier NULLS LAST => tier NULLS LAST SETTINGS group_by_use_nulls = 1
SELECT country, tier, count(*) AS paid, sum(fee_cents) AS fees
FROM payments JOIN merchants USING (merchant_id)
WHERE currency = 'EUR' AND settled_on BETWEEN DATE '$start' AND DATE '$quarter_end'
GROUP BY ROLLUP (country, tier) ORDER BY country NULLS LAST, tier NULLS LAST;

-- name: subscriber_growth
-- clickhouse: strftime( => formatDateTime(
WITH months AS (
  SELECT strftime(created_at, '%Y-%m') AS billing_month, count(DISTINCT customer_id) AS subscribers
  FROM payments
  WHERE is_recurring AND status = 'succeeded' AND created_at >= TIMESTAMP '$since 00:00:00'
  GROUP BY billing_month)
SELECT billing_month, subscribers,
  subscribers / nullif(lag(subscribers) OVER (ORDER BY billing_month), 0) - 1 AS growth
FROM months ORDER BY billing_month;

-- name: cohort_retention
WITH visits AS (
  SELECT DISTINCT customer_id, date_trunc('month', created_at) AS active_month
  FROM payments WHERE merchant_id = $big_merchant AND status = 'succeeded'),
cohorts AS (SELECT customer_id, min(active_month) AS cohort FROM visits GROUP BY customer_id)
SELECT cohort, date_diff('month', cohort, active_month) AS age, count(*) AS customers
FROM visits JOIN cohorts USING (customer_id) GROUP BY cohort, age ORDER BY cohort, age;

-- name: spend_deciles
WITH customers AS (
  SELECT customer_id, count(*) AS orders, sum(amount_cents) AS spent FROM payments
  WHERE currency = 'USD' AND status = 'succeeded' AND created_at >= TIMESTAMP '$since 00:00:00'
  GROUP BY customer_id)
SELECT decile, count(*), avg(orders), min(spent), sum(spent)
FROM (
  SELECT orders, spent, ntile(10) OVER (ORDER BY spent DESC, customer_id) AS decile
  FROM customers) AS ranked
GROUP BY decile ORDER BY decile;

-- name: lapsed_customers
SELECT email, count(*) AS orders, sum(amount_cents) AS spent, max(created_at) AS last_order
FROM payments p
WHERE merchant_id = $big_merchant AND status = 'succeeded'
  AND created_at >= TIMESTAMP '$quarter_before 00:00:00' AND created_at < TIMESTAMP '$start 00:00:00'
  AND NOT EXISTS (
    SELECT 1 FROM payments later
    WHERE later.customer_id = p.customer_id AND later.merchant_id = $big_merchant
      AND later.created_at >= TIMESTAMP '$start 00:00:00')
GROUP BY email ORDER BY spent DESC, email LIMIT 200;

-- name: double_charges
SELECT a.reference AS original, b.reference AS duplicate, a.merchant_id, a.amount_cents
FROM payments a JOIN payments b
  ON a.customer_id = b.customer_id AND a.merchant_id = b.merchant_id
  AND a.amount_cents = b.amount_cents
WHERE a.status = 'succeeded' AND b.status = 'succeeded' AND b.payment_id > a.payment_id
  AND b.created_at <= a.created_at + INTERVAL 10 MINUTE
  AND a.created_at >= TIMESTAMP '$start 00:00:00' AND a.created_at < TIMESTAMP '$week_end 00:00:00'
  AND b.created_at >= TIMESTAMP '$start 00:00:00' AND b.created_at < TIMESTAMP '$week_end 00:00:00'
ORDER BY a.amount_cents DESC, original, duplicate LIMIT 100;

-- name: shared_addresses
-- clickhouse: count(*) FILTER (WHERE => countIf(
SELECT ip_address, count(*) AS attempts, count(DISTINCT customer_id) AS customers,
  count(DISTINCT payer_country) AS countries, count(*) FILTER (WHERE status = 'declined') AS declines
FROM payments
WHERE created_at >= TIMESTAMP '$start 00:00:00' AND created_at < TIMESTAMP '$month_end 00:00:00'
GROUP BY ip_address HAVING count(DISTINCT customer_id) >= 5
ORDER BY customers DESC, ip_address LIMIT 50;

-- name: risk_bands
SELECT CASE WHEN risk_score IS NULL THEN 'unscored' WHEN risk_score >= $risk THEN 'high'
    WHEN risk_score >= 0.3 THEN 'medium' ELSE 'low' END AS band,
  CASE WHEN payer_country = country THEN 'domestic' ELSE 'cross-border' END AS route,
  count(*) AS attempts, avg(CASE WHEN status = 'disputed' THEN 1 ELSE 0 END) AS dispute_rate
FROM payments JOIN merchants USING (merchant_id) GROUP BY band, route ORDER BY band, route;

-- name: risky_domains
-- clickhouse: split_part(email, '@', 2) => splitByChar('@', email)[2]
SELECT lower(split_part(email, '@', 2)) AS email_domain, count(*) AS attempts,
  avg(risk_score) AS mean_risk
FROM payments
WHERE (decline_code IN ('suspected_fraud', 'lost_or_stolen') OR risk_score > $risk)
  AND created_at >= TIMESTAMP '$start 00:00:00' AND created_at < TIMESTAMP '$quarter_end 00:00:00'
GROUP BY email_domain ORDER BY attempts DESC, email_domain LIMIT 30;

-- name: failing_subscriptions
SELECT decline_code, count(*) AS subscriptions, sum(amount_cents) AS at_risk
FROM (
  SELECT status, decline_code, amount_cents FROM payments
  WHERE is_recurring AND currency = 'USD'
    AND created_at >= TIMESTAMP '$start 00:00:00' AND created_at < TIMESTAMP '$quarter_end 00:00:00'
  QUALIFY row_number() OVER (
    PARTITION BY merchant_id, customer_id ORDER BY created_at DESC, payment_id DESC) = 1) AS latest
WHERE status = 'declined' GROUP BY decline_code ORDER BY decline_code;

-- name: account_review
SELECT merchant_name, category, coalesce(paid, 0) AS payments_taken, coalesce(returned, 0) AS returns
FROM merchants m LEFT JOIN (
  SELECT merchant_id, count(*) AS paid,
    sum(CASE WHEN status IN ('refunded', 'disputed') THEN 1 ELSE 0 END) AS returned
  FROM payments WHERE settled_on >= DATE '$start' AND settled_on < DATE '$month_end'
  GROUP BY merchant_id) AS activity ON m.merchant_id = activity.merchant_id
WHERE tier = 'enterprise' ORDER BY payments_taken, m.merchant_id;

-- name: data_checks
-- clickhouse: count(*) FILTER (WHERE => countIf(
-- clickhouse: regexp_matches( => match(
SELECT count(*) AS total, count(*) - count(risk_score) AS unscored,
  count(*) FILTER (WHERE NOT regexp_matches(email, '^[^@ ]+@[^@ ]+[.][a-z]+$$')) AS bad_emails,
  count(*) FILTER (WHERE refunded_cents > amount_cents) AS over_refunded,
  count(*) FILTER (WHERE settled_on > CAST(created_at AS DATE) + 3) AS settled_late,
  min(created_at) AS earliest, max(created_at) AS newest
FROM payments WHERE created_at >= TIMESTAMP '$since 00:00:00';
