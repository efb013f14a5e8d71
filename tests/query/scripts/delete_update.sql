CREATE TABLE t (id INTEGER, grp VARCHAR, v INTEGER DEFAULT -1) /*ours*/ ORDER BY grp PARTITION BY id // 10;
CREATE TABLE picks (id INTEGER, bonus INTEGER);
INSERT INTO t SELECT i, chr(97 + (i % 3)::INTEGER), nullif(i % 7, 0) FROM range(30) r(i);
INSERT INTO t VALUES (5, 'c', 5), (5, 'c', 5);
INSERT INTO picks VALUES (1, 10), (2, 20), (2, 20), (99, 30);

DELETE FROM t WHERE v > 5;
DELETE FROM t WHERE false;
DELETE FROM t AS x WHERE x.id IN (SELECT max(id) FROM t GROUP BY grp) RETURNING id, v + 1;
UPDATE t SET v = v * 2, grp = upper(grp) WHERE id = 5;
UPDATE t SET v = DEFAULT WHERE v IS NOT DISTINCT FROM NULL;
UPDATE t SET id = v, v = id WHERE grp = 'a';
UPDATE t SET (grp, v) = ('pair', 2.6) WHERE id = 4 RETURNING *;
UPDATE t SET v = CASE WHEN v IS DISTINCT FROM 2 THEN v ELSE extract(year FROM DATE '2026-01-01') END;
SELECT * FROM t;

UPDATE t SET v = v + bonus FROM (SELECT DISTINCT * FROM picks) picks WHERE t.id = picks.id;
UPDATE t x SET v = (SELECT count(*) FROM t WHERE t.grp = x.grp) WHERE id > 20;
SELECT * FROM t;
DELETE FROM t USING picks p WHERE t.id = p.id;
WITH gone AS (SELECT 'b' AS grp) DELETE FROM t WHERE grp IN (FROM gone);
WITH step AS (SELECT 3 AS n) UPDATE t SET v = v + n FROM step;
SELECT * FROM t;

-- fails: 22P02
UPDATE t SET v = grp;
-- fails: 42703
UPDATE t SET w = 1;
-- fails: 42601
DELETE FROM t WHERE id > 0 LIMIT 1;
SELECT * FROM t;
DELETE FROM t;
SELECT count(*) FROM t;
TRUNCATE picks;
SELECT count(*) FROM picks;
