CREATE TABLE t (id INTEGER NOT NULL, tag VARCHAR DEFAULT 'none', n DOUBLE DEFAULT 1 + 1, "values" DATE);
INSERT INTO t VALUES (1, 'a', 0.5, '2026-01-01');
INSERT INTO t (n, id) VALUES (-1, 2), (DEFAULT, 3), (NULL, 4,),;
INSERT INTO t ("values", id) VALUES (DATE '2026-01-01' + 1, 2 + 3), ('2026-01-03'::DATE, 6) , /* ) */ (NULL, 7);
INSERT INTO t (id, tag) VALUES (8, 'it''s'), (9, E'a\tb'), (10, $$; $1 ?$$), (11, 'a' || 'b'), (12, 12.0);
INSERT INTO t (id) VALUES ((SELECT max(id) + 1 FROM t));
INSERT INTO t (id) VALUES (21), (20) ORDER BY 1 LIMIT 1;
INSERT INTO t SELECT id + 100, upper(tag), n, "values" FROM t;
INSERT INTO t (id, n) (SELECT 200, '2.5');
INSERT INTO t BY NAME SELECT 'named' AS tag, 201 AS ID;
INSERT INTO t (id) FROM range(0);
WITH two AS (SELECT 202 AS id) INSERT INTO t (id) SELECT id FROM two;
WITH two AS (SELECT 203 AS id) INSERT INTO t (id) VALUES ((FROM two));
INSERT INTO t (id) VALUES (204), (205) RETURNING *, t.id * 2 AS twice;
SELECT * FROM t;

-- fails: 23502
INSERT INTO t (id) VALUES (300), (NULL);
-- fails: 23502
INSERT INTO t DEFAULT VALUES;
-- fails: 42601
INSERT INTO t VALUES (1, 'a');
-- fails: 42601
INSERT INTO t (id) SELECT 1, 2 WHERE false;
-- fails: 42703
INSERT INTO t (idd) VALUES (1);
-- fails: 42701
INSERT INTO t (id, id) VALUES (1, 1);
-- fails: 22P02
INSERT INTO t (id) VALUES (301) RETURNING tag::INTEGER;
SELECT count(*) FROM t;

CREATE TABLE d (a INTEGER DEFAULT 7, u UUID DEFAULT uuid(), stamp TIMESTAMP DEFAULT now());
INSERT INTO d DEFAULT VALUES;
INSERT INTO d (a) VALUES (1), (2);
INSERT INTO d (a) FROM range(3);
INSERT INTO d (u, stamp) VALUES (NULL, current_timestamp);
SELECT sum(a), count(DISTINCT u), bool_and(now() - stamp BETWEEN INTERVAL 0 DAY AND INTERVAL 1 HOUR) FROM d;
