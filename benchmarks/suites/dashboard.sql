-- ClickHouse uses a projection only for filters on its keys, so it is given the day to filter on.

-- name: headline
-- clickhouse: sold_at >= => toDate(sold_at) >=
-- clickhouse: sold_at < => toDate(sold_at) <
SELECT count(*), sum(amount), sum(quantity) FROM sales
WHERE sold_at >= '$start' AND sold_at < '$year_end' AND country = '$country';

-- name: daily_totals
-- clickhouse: sold_at >= => toDate(sold_at) >=
-- clickhouse: sold_at < => toDate(sold_at) <
-- clickhouse: sold_at::DATE => toDate(sold_at)
SELECT sold_at::DATE AS sale_day, count(*), sum(amount) FROM sales
WHERE sold_at >= '$start' AND sold_at < '$year_end'
GROUP BY sale_day ORDER BY sale_day;

-- name: monthly_by_channel
-- clickhouse: date_trunc('month', sold_at) => toStartOfMonth(toDate(sold_at))
SELECT date_trunc('month', sold_at) AS sale_month, channel, sum(amount) FROM sales
WHERE country = '$country'
GROUP BY sale_month, channel ORDER BY sale_month, channel;

-- name: top_categories
-- clickhouse: sold_at >= => toDate(sold_at) >=
SELECT category, sum(amount) AS revenue, sum(quantity) FROM sales
WHERE sold_at >= '$start' AND channel = '$channel'
GROUP BY category ORDER BY revenue DESC, category LIMIT 10;

-- name: top_products
-- clickhouse: sold_at >= => toDate(sold_at) >=
-- clickhouse: sold_at < => toDate(sold_at) <
SELECT product_id, sum(amount) AS revenue FROM sales
WHERE sold_at >= '$start' AND sold_at < '$quarter_end'
GROUP BY product_id ORDER BY revenue DESC, product_id LIMIT 10;

-- name: top_customers
SELECT customer_id, sum(amount) AS spent, count(*) FROM sales WHERE country = '$country'
GROUP BY customer_id ORDER BY spent DESC, customer_id LIMIT 10;

-- name: customer_detail
-- clickhouse: LIMIT 50 => LIMIT 50 SETTINGS optimize_read_in_order = 0
SELECT sale_id, sold_at, product_id, category, amount FROM sales WHERE customer_id = $customer
ORDER BY sold_at DESC, sale_id LIMIT 50;

-- name: distinct_customers
-- clickhouse: count(DISTINCT customer_id) FROM sales => count() FROM (SELECT customer_id FROM sales
-- clickhouse: '$country' => '$country' GROUP BY customer_id)
SELECT count(DISTINCT customer_id) FROM sales WHERE country = '$country';
