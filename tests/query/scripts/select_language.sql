CREATE TABLE sales (id BIGINT NOT NULL, shop VARCHAR, ts TIMESTAMP, amount DECIMAL(12,2))
  /*ours*/ ORDER BY shop, ts SEGMENTED BY HASH(id) ALL NODES;
CREATE TABLE "Shöps" (name VARCHAR, "the ""region""" VARCHAR, opened DATE);
INSERT INTO sales VALUES (1, 'east', '2026-01-05 10:00:00', 10.50), (2, 'west', '2026-01-06', 3),
  (3, NULL, '2026-02-01 23:59:59.999999', NULL), (4, 'east', NULL, -0.25);
INSERT INTO sales SELECT i, ['east', 'west', 'dock'][i % 3 + 1],
  TIMESTAMP '2026-01-01' + INTERVAL (i * 7) HOUR, i * 1.25 FROM range(5, 300) t(i);
INSERT INTO "Shöps" VALUES ('east', 'north', '2025-01-01'), ('west', 'south', '2026-01-20'),
  ('hill', 'north', NULL);

SELECT * FROM sales ORDER BY ALL;
FROM SALES WHERE ID < 4;
SELECT count(*), sum(amount), avg(amount), min(ts), max(shop), sum(id) FROM sales;
SELECT shop, count(*) FILTER (amount > 100), median(amount) FROM sales GROUP BY ALL;
SELECT shop, month(ts), sum(amount) FROM sales GROUP BY ROLLUP (1, 2) HAVING count(*) > 1;
SELECT id, sum(amount) OVER (PARTITION BY shop ORDER BY id ROWS 2 PRECEDING) FROM sales;
SELECT id FROM sales QUALIFY rank() OVER (PARTITION BY shop ORDER BY amount DESC) = 1;
SELECT DISTINCT ON (shop) shop, id FROM sales ORDER BY shop, id DESC;
SELECT id FROM sales ORDER BY id DESC LIMIT 3 OFFSET 2;
SELECT * EXCLUDE (ts) REPLACE (id + 1 AS id) FROM sales WHERE shop LIKE '%s_';
SELECT max(COLUMNS('^(id|amount)$')) FROM sales;
SELECT s FROM sales s WHERE id = 1;
SELECT list(id ORDER BY id), [x * 2 FOR x IN [1, 2]] FROM sales WHERE id < 4;
SELECT n: count(*), count(*) AS n, 'a;b' AS "c;d" FROM sales /* one /* in; another */ */;

-- Joins, and the same table twice with different filters.
SELECT "the ""region""", sum(amount) FROM sales JOIN "Shöps" ON shop = name GROUP BY 1;
SELECT name, count(id) FROM sales FULL JOIN "Shöps" ON shop = name AND id < 9 GROUP BY 1;
SELECT a.id, b.id FROM sales a, sales b WHERE a.id = b.id + 1 AND a.shop = 'east' AND b.id < 20;
SELECT id, name FROM sales ASOF JOIN "Shöps" ON ts >= opened;
SELECT name FROM "Shöps" ANTI JOIN sales ON shop = name;
SELECT name, top FROM "Shöps", LATERAL (SELECT max(amount) AS top FROM sales WHERE shop = name);
SELECT id FROM sales s WHERE amount > (SELECT avg(amount) * 1.9 FROM sales WHERE shop = s.shop);
SELECT name FROM "Shöps" WHERE name NOT IN (SELECT shop FROM sales);
SELECT shop FROM sales EXCEPT SELECT name FROM "Shöps";
SELECT id FROM sales WHERE id < 3 UNION ALL BY NAME SELECT name FROM "Shöps";

-- A CTE hides a table of its name, but not inside itself.
WITH sales AS (SELECT id + 1 AS id FROM sales WHERE id < 3) SELECT * FROM sales;
SELECT (WITH sales AS (SELECT 7 AS id) SELECT id FROM sales), max(id) FROM sales;
WITH RECURSIVE up(n) AS (SELECT min(id) FROM sales UNION ALL SELECT n + 1 FROM up WHERE n < 5) FROM up;

PIVOT sales ON shop USING sum(amount) GROUP BY id;
SELECT * FROM (PIVOT sales ON shop, year(ts) USING count(*) GROUP BY id) WHERE id < 4;
FROM (SELECT shop, amount FROM sales) PIVOT (sum(amount) FOR shop IN ('east', 'west'));
UNPIVOT (SELECT id, amount, id * 2 AS twice FROM sales WHERE id < 3) ON amount, twice;
VALUES (1, 'a'), (2, NULL);
(SELECT id FROM sales WHERE id = 1) UNION (SELECT 2);
TABLE "Shöps";
SELECT column_name, min, max, count FROM (SUMMARIZE SELECT id, shop FROM sales);

-- Views are looked up when they are read, and no outer CTE reaches into them.
CREATE VIEW totals (place, total) AS SELECT shop, sum(amount) FROM sales GROUP BY 1 -- By shop.
;
CREATE VIEW large AS SELECT * FROM totals WHERE total > 18500;
PIVOT totals ON place USING first(total);
SELECT column_name FROM (DESCRIBE totals);
TABLE large;
SELECT t.a, totals.total FROM totals AS t(a, b), totals WHERE t.a = totals.place;
WITH sales AS (SELECT 1) SELECT * FROM totals, sales;
CREATE OR REPLACE VIEW totals AS SELECT 'all' AS place, sum(amount) AS total FROM sales;
SELECT * FROM large;
DROP VIEW totals;
-- fails: 42P01
SELECT * FROM large;

-- fails: 42703
SELECT amuont FROM sales;
-- fails: 42803
SELECT shop, sum(amount) FROM sales;
-- fails: 22P02
SELECT shop::INTEGER FROM sales;
-- fails: 42601
SELECT * FROM sales WHERE;
-- fails: 42883
SELECT no_such_function(id) FROM sales;
