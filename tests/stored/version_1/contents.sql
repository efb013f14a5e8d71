-- What the stores beside this file hold. Stock DuckDB runs it too, for the expected values: it
-- reads VARIANT as JSON, and skips what follows the mark "ours". "Theirs" marks what only it runs.

-- Every flat type, at its extremes, in a container and in the WOS.
CREATE TABLE scalars (
  k INTEGER PRIMARY KEY, b BOOLEAN, i1 TINYINT, i2 SMALLINT, i8 BIGINT, i16 HUGEINT, u1 UTINYINT,
  u2 USMALLINT, u4 UINTEGER, u8 UBIGINT, u16 UHUGEINT, f REAL, d DOUBLE, n DECIMAL(4,1),
  wide DECIMAL(38,10), s VARCHAR, bytes BLOB, j JSON, id UUID, day DATE, clock TIME,
  clock_ns TIME_NS, ts_s TIMESTAMP_S, ts_ms TIMESTAMP_MS, ts TIMESTAMP, ts_ns TIMESTAMP_NS,
  tz TIMESTAMPTZ, span INTERVAL);
INSERT INTO scalars VALUES
  (1, false, -128, -32768, -9223372036854775808, -170141183460469231731687303715884105727, 0, 0, 0,
   0, 0, '-inf', '-0.0', -999.9, -9999999999999999999999999999.9999999999, '', '', '[]',
   '00000000-0000-0000-0000-000000000000', '-infinity', '00:00:00', '00:00:00', '1900-01-01',
   '1900-01-01', '-infinity', '1700-01-01', '-infinity', '-1 month'),
  (2, true, 127, 32767, 9223372036854775807, 170141183460469231731687303715884105727, 255, 65535,
   4294967295, 18446744073709551615, '340282366920938463463374607431768211455', 'nan', 'nan',
   999.9, 9999999999999999999999999999.9999999999, 'żółć ''😀''', '\x00\xFF', '{"a": 1}',
   'ffffffff-ffff-ffff-ffff-ffffffffffff', 'infinity', '24:00:00', '23:59:59.123456789',
   '2200-01-01 00:00:01', '2200-01-01 00:00:00.123', 'infinity', '2200-01-01 00:00:00.123456789',
   'infinity', '1 year 2 days 3 seconds'),
  (3, true, 0, 1, 2, 3, 4, 5, 6, 7, 8, 0.1, 0.0, 1.2, 0.5, 'plain', 'abc', 'null',
   '7f000000-0000-0000-0000-000000000001', '0044-03-15 (BC)', '12:30:01.5', '12:30:01.5',
   '2026-03-01', '2026-03-01', '2026-03-01 12:00:00', '2026-03-01', '2026-03-01 12:00:00+05:30',
   '30 days');
INSERT INTO scalars (k) VALUES (4);
/*ours*/ SELECT do_tm_task('moveout');

-- Every encoding, over more than one block.
CREATE TABLE encodings (
  ascending BIGINT, constant INTEGER, runs INTEGER, small INTEGER, sparse BIGINT, started TIMESTAMP,
  ended TIMESTAMP, price DOUBLE, word VARCHAR, often_null SMALLINT) /*ours*/ ORDER BY ascending;
INSERT INTO encodings
  SELECT 3 * i, 42, i // 5000 * 37 % 11, noise % 7, (1 + noise % 5) ** 17,
    make_timestamp(1000000 * noise), make_timestamp(1000000 * (noise + i % 2)),
    CASE WHEN i % 9000 = 1 THEN pi() ELSE i / 100 END, 'word ' || noise % 9,
    CASE WHEN i % 4 = 0 THEN i % 3 END
  FROM (SELECT i, (i % 700) * (i % 700) * 7919 % 251 AS noise FROM range(66000) r(i));
CREATE TABLE unrepeated (k INTEGER, text VARCHAR, bits DOUBLE, small_bits REAL, digest TEXT);
INSERT INTO unrepeated
  SELECT i, CASE WHEN i % 50 > 0 THEN repeat('text ', i % 20) || i END, i / 7, (i / 7)::REAL,
    md5(i::VARCHAR) || i
  FROM range(400) r(i);

-- Nested values and documents.
CREATE TABLE nested (
  k INTEGER, tags VARCHAR[], item STRUCT(n INTEGER, parts STRUCT(name VARCHAR, w DOUBLE)[]),
  counts MAP(VARCHAR, INTEGER[]), doc VARIANT) /*ours*/ ORDER BY doc:size::bigint, k;
INSERT INTO nested
  SELECT i, [NULL, [], [NULL], ['a', 'b' || i]][1 + i % 4],
    CASE WHEN i % 5 > 0 THEN {n: nullif(i % 3, 0),
      parts: [NULL, [], [NULL, {name: 'p', w: i / 4}], [{name: NULL, w: NULL}]][1 + i % 4]} END,
    [NULL, MAP {}, MAP {'a': [i, NULL], 'b': NULL}][1 + i % 3],
    CASE WHEN i % 31 > 0 THEN '{"size":' || i % 7 || ',"mixed":' || [
        'null', 'true', '"five"', '2.5', '1.50', '1e3', '123456789012345678901234567890', '[1,"x"]',
        '{"a":{}}'][1 + i % 9]
      || ',"list":[' || ['', '{"q":1},{"r":[2]}'][1 + i % 2] || ']'
      || ',"odd":' || CASE i WHEN 1 THEN '{"a":1}' WHEN 2 THEN '[[]]' ELSE '0' END
      || CASE WHEN i % 10 = 0 THEN ',"rare' || i || '":[' || i || ']' ELSE '' END || '}' END
  FROM range(200) r(i);
CREATE TABLE events (kind VARCHAR, __raw__ JSON) /*theirs*/;
/*ours*/ CREATE FLEX TABLE events (kind VARCHAR) ORDER BY who.name;
INSERT INTO events (kind, __raw__)
  SELECT kind, '{"kind":"' || kind || '","who":{"name":"n' || i % 4 || '"},"n":' || i || '}'
  FROM (SELECT i, ['click', 'view'][1 + i % 2] AS kind FROM range(40) r(i));

-- Partitions, segments, buddies, projections, summaries, history, and a changed schema.
CREATE TABLE shops (name VARCHAR(20) PRIMARY KEY, region VARCHAR NOT NULL DEFAULT 'west');
INSERT INTO shops VALUES ('s0', 'north'), ('s1', 'north'), ('s2', 'south');
CREATE TABLE sales (id BIGINT NOT NULL, store VARCHAR, ts TIMESTAMP, amount DECIMAL(12,2), gone INT)
  /*ours*/ ORDER BY store, ts DESC SEGMENTED BY HASH(id) KSAFE 1 PARTITION BY date_trunc('month', ts);
INSERT INTO sales
  SELECT i, 's' || i % 3, TIMESTAMP '2026-01-20' + INTERVAL (i) HOUR, i * 1.25, i FROM range(600) r(i);
/*ours*/ SELECT do_tm_task('moveout');
CREATE TABLE sales_before AS FROM sales /*theirs*/;
/*ours*/ CREATE TABLE moment AS SELECT last_epoch() AS epoch;
CREATE TABLE sales_clone AS FROM sales /*theirs*/;
/*ours*/ CREATE TABLE sales_clone CLONE sales;
DELETE FROM sales_clone WHERE id % 2 = 0;
ALTER TABLE sales DROP gone;
ALTER TABLE sales RENAME store TO shop;
ALTER TABLE sales ADD tier VARCHAR DEFAULT 'basic';
/*ours*/ ALTER TABLE sales SET RETENTION '1000 years' ON ts;
/*ours*/ CREATE PROJECTION by_amount (amount, shop ENCODING RLE) AS
  SELECT amount, shop FROM sales ORDER BY amount;
CREATE MATERIALIZED VIEW daily AS
  SELECT shop, ts::date AS day, sum(amount) AS total, max(amount) AS top, count(*) AS n
  FROM sales GROUP BY 1, 2;
CREATE MATERIALIZED VIEW by_region AS
  SELECT region, avg(amount) AS mean FROM sales JOIN shops ON shop = name GROUP BY 1;
INSERT INTO sales VALUES (600, 's0', '2026-02-01', 1, 'gold'), (601, NULL, NULL, NULL, NULL);
/*ours*/ SELECT do_tm_task('moveout');
/*ours*/ SELECT do_tm_task('mergeout', 'sales');
/*ours*/ REFRESH MATERIALIZED VIEW by_region;

-- Borrowed columns, and pages that were written for a narrower type.
CREATE TABLE patched AS SELECT i, md5(i::VARCHAR) AS word, i % 9 AS n, (i % 7)::INT AS price
  FROM range(300) r(i);
/*ours*/ SELECT do_tm_task('moveout', 'patched');
UPDATE patched SET n = -n;
ALTER TABLE patched ALTER price TYPE DECIMAL(14, 2);

-- What stays in the WOS and in delete vectors.
INSERT INTO scalars SELECT * REPLACE (k + 10 AS k) FROM scalars;
INSERT INTO nested SELECT * REPLACE (k + 1000 AS k) FROM nested WHERE k < 12;
INSERT INTO events (kind, __raw__) VALUES ('buy', '{"kind":"buy","who":{"name":"n9"},"n":40}');
INSERT INTO sales (id, shop, ts, amount) VALUES (700, 's1', '2026-03-01', 5), (707, 's2', NULL, 6);
DELETE FROM sales WHERE id % 7 = 0 AND id <> 707;
UPDATE sales SET amount = 0 WHERE id = 5;
DELETE FROM encodings WHERE ascending % 1000 = 0;
DELETE FROM nested WHERE k % 1000 = 3;

CREATE VIEW large_sales AS SELECT id, amount FROM sales WHERE amount > 700;
/*ours*/ CREATE USER ann PASSWORD 'a secret';
/*ours*/ CREATE ROLE readers;
/*ours*/ GRANT readers TO ann;
/*ours*/ GRANT SELECT ON large_sales TO readers;
/*ours*/ GRANT INSERT ON shops TO ann;
