-- name: ilike
-- any order
SELECT count(*) FROM orders WHERE note ILIKE '%REF ABC%';

-- name: ilike_latest
SELECT id, note FROM orders WHERE note ILIKE '%ref ab%' AND status = 'paid'
ORDER BY ordered_at DESC LIMIT 20;

-- name: like_one_character
-- any order
SELECT count(*) FROM orders WHERE note LIKE '%door 1_3,%';

-- name: regex
-- any order
SELECT count(*) FROM orders WHERE regexp_matches(note, 'door 1[0-9]+, ref A');

-- name: regex_after_a_filter
-- any order
SELECT count(*) FROM orders WHERE regexp_matches(note, 'door 1[0-9]+, ref A') AND quantity = 3;

-- name: regex_first_rows
-- any order
SELECT count(*) FROM (FROM orders WHERE regexp_matches(note, 'door 1[0-9]+, ref A') LIMIT 10);

-- name: text_function
-- any order
SELECT split_part(note, ',', 1) d, count(*) FROM orders GROUP BY 1;

-- name: time_format
-- any order
SELECT strftime(ordered_at, '%Y-%m-%d'), count(*) FROM orders GROUP BY 1;

-- name: mathematics
-- any order
SELECT sum(ln(1 + weight)), avg(power(price, 2)), max(greatest(quantity, price)) FROM orders;

-- name: computed_columns
-- any order
SELECT id, price * quantity, weight / 2 FROM orders;

-- name: in_list
-- any order
SELECT * FROM orders WHERE customer IN (1, 5, 77, 900, 4000, 12345, 99999, 200000);

-- name: not_in
-- any order
SELECT count(*) FROM orders WHERE customer NOT IN (SELECT customer FROM orders WHERE price > 990);

-- name: page
SELECT * FROM orders WHERE city = 'City 7' ORDER BY ordered_at DESC, id LIMIT 50 OFFSET 100;

-- name: deep_page
FROM orders ORDER BY id LIMIT 100 OFFSET $size // 2;

-- name: sort
SELECT id, price FROM orders ORDER BY price, id;

-- name: sort_text
-- any order
SELECT id, note FROM orders WHERE id % 4 = 0 ORDER BY note;

-- name: distinct
-- any order
SELECT DISTINCT city, quantity FROM orders;

-- name: distinct_text
-- any order
SELECT count(DISTINCT note) FROM orders;

-- name: distinct_on
-- any order
SELECT DISTINCT ON (city) city, id, price FROM orders ORDER BY city, price DESC, id;

-- name: two_distinct_counts
-- any order
SELECT customer, count(DISTINCT city) c, count(DISTINCT quantity) FROM orders
GROUP BY 1 HAVING c > 22;

-- name: mode
-- any order
SELECT status, mode(least(quantity, 9)) FROM orders GROUP BY 1;

-- name: median
-- any order
SELECT status, median(weight) FROM orders GROUP BY 1;

-- name: deviation
-- any order
SELECT status, stddev(weight) FROM orders GROUP BY 1;

-- name: correlation
-- any order
SELECT corr(price, weight), regr_slope(price, quantity) FROM orders;

-- name: ordered_aggregate
-- any order
SELECT customer, string_agg(status, ',' ORDER BY id) FROM orders WHERE customer < 30000 GROUP BY 1;

-- name: list_aggregate
-- any order
SELECT city, len(list(id)) FROM orders GROUP BY 1;

-- name: share_of_total
-- any order
SELECT status, sum(price) / sum(sum(price)) OVER () FROM orders GROUP BY 1;

-- name: running_total
-- any order
SELECT ordered_at::DATE d, sum(sum(price)) OVER (ORDER BY d) t,
rank() OVER (ORDER BY count(*) DESC) r FROM orders GROUP BY 1 QUALIFY r < 400 ORDER BY d;

-- name: lag
-- any order
SELECT avg(gap)
FROM (SELECT epoch(ordered_at - lag(ordered_at) OVER (PARTITION BY customer ORDER BY ordered_at))
gap FROM orders);

-- name: first_of_each_group
-- any order
SELECT city, id, price FROM orders QUALIFY row_number() OVER (PARTITION BY city
ORDER BY price DESC, id) <= 3;

-- name: deciles
-- any order
SELECT t, sum(s) FROM (SELECT s, ntile(10) OVER (ORDER BY s, customer) t
FROM (SELECT customer, sum(price) s FROM orders GROUP BY 1)) GROUP BY 1;

-- name: cohorts
-- any order
WITH f AS (SELECT customer, min(date_trunc('month', ordered_at)) m FROM orders GROUP BY 1)
SELECT m, date_diff('month', m, ordered_at), count(DISTINCT customer) FROM orders
JOIN f USING (customer) GROUP BY ALL;

-- name: many_to_many_join
-- any order
SELECT count(*) FROM orders a
JOIN orders b ON a.customer = b.customer AND a.quantity = b.quantity AND a.id < b.id;

-- name: join_on_a_range
-- any order
SELECT count(*) FROM orders a JOIN orders b ON a.customer = b.customer
AND b.ordered_at BETWEEN a.ordered_at AND a.ordered_at + INTERVAL 1 DAY WHERE a.id < 100000;

-- name: asof_join
-- any order
SELECT sum(b.price) FROM (FROM orders WHERE quantity = 1) a ASOF JOIN (FROM orders
WHERE quantity = 2) b ON a.city = b.city AND a.ordered_at > b.ordered_at;

-- name: calendar_join
-- any order
SELECT d, count(id) FROM range(DATE '2025-01-01', DATE '2025-03-01', INTERVAL 1 DAY) t(d) LEFT JOIN
orders ON ordered_at::DATE = d
GROUP BY 1;

-- name: union
-- any order
SELECT count(*) FROM (SELECT customer FROM orders WHERE status = 'new' UNION SELECT customer
FROM orders WHERE quantity = 3);

-- name: union_all
-- any order
SELECT k, count(*) FROM (SELECT city k FROM orders UNION ALL SELECT status FROM orders) GROUP BY 1;

-- name: pivot
-- any order
PIVOT orders ON status IN ('new', 'paid') USING sum(price) GROUP BY city;

-- name: sample
-- any order
SELECT count(*) FROM (FROM orders USING SAMPLE 5 ROWS);

-- name: text_of_each_row
-- any order
SELECT id, upper(note) FROM orders;

-- name: star_replace
SELECT * REPLACE (round(weight) AS weight) FROM orders ORDER BY id DESC LIMIT 10;

-- name: keyset_page
FROM orders WHERE (ordered_at, id) > (TIMESTAMP '2025-06-01', 0) ORDER BY ordered_at, id LIMIT 20;

-- name: greatest_of_partition
-- any order
FROM orders QUALIFY price = max(price) OVER (PARTITION BY status);

-- name: distinct_list
-- any order
SELECT city, list_sort(list(DISTINCT status)) FROM orders GROUP BY 1;

-- name: rollup_distinct
-- any order
SELECT status, quantity, count(DISTINCT city) FROM orders GROUP BY ROLLUP (1, 2);

-- name: recursion
-- any order
WITH RECURSIVE chain(link, depth) AS (SELECT id, 0 FROM orders WHERE id = $size // 300
UNION ALL SELECT id, depth + 1 FROM chain JOIN orders ON customer = link WHERE depth < 4)
SELECT count(*) FROM chain;
