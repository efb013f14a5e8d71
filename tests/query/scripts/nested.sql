CREATE TABLE t (id INTEGER, s STRUCT(a INTEGER, "B c" VARCHAR, l INTEGER[]), menu STRUCT(item VARCHAR, sizes INTEGER[])[],
  tags VARCHAR[], m MAP(VARCHAR, STRUCT(x DOUBLE)), n MAP(INTEGER, DATE[]));
INSERT INTO t VALUES
  (1, (1, 'x', [1, NULL]), [('tea', [1, 2]), NULL, (NULL, [])], ['a', 'b'], MAP {'k': {x: 1.5}, 'K': NULL}, MAP {1: ['2026-01-01']}),
  (2, (NULL, NULL, NULL), [], [NULL], MAP {}, MAP {2: []}),
  (3, NULL, NULL, NULL, NULL, NULL);
INSERT INTO t VALUES (4, (4, 'y', []), [('pie', [3])], ['b', NULL], MAP {'k': {x: NULL}}, MAP {1: NULL});
SELECT * FROM t;
SELECT s.a, t.s."b C", s['l'], s.l[2], (s).l[-1], struct_extract(s, 'a'), s IS NULL, struct_pack(id, b := s.a) FROM t;
SELECT menu[1].item, menu[3].sizes, menu[0], menu[id].item, menu[1].sizes[2], tags[1:1] FROM t;
SELECT m['k'].x, m['K'], n[1], n[1][1], m.k, len(tags), array_length(menu[1].sizes), cardinality(m) FROM t;
SELECT list_contains(tags, 'a'), 'b' IN tags, 'a' = ANY(tags), contains(s.l, 1), map_contains(m, 'K'), contains(n, 2) FROM t;
SELECT * FROM t WHERE s.a > 1 OR m['k'].x = 1.5;
SELECT id FROM t WHERE list_contains(tags, 'b') AND NOT list_contains(tags, 'a');
SELECT s, s.a, count(*) FROM t GROUP BY s;
SELECT s.a AS k, max(s.l[1]) FROM t GROUP BY k HAVING k > 0 ORDER BY ALL;
SELECT s.*, id FROM t WHERE s.a = 1;
SELECT t FROM t WHERE s.a = 1;
SELECT COLUMNS('^m') FROM t WHERE s.a = 1;
SELECT x.b.a FROM t x(a, b);
SELECT q.s.a, * FROM (SELECT * EXCLUDE (m) FROM t WHERE len(tags) > 1) q;
SELECT a.s.a, b.s.a FROM t a LEFT JOIN t b ON a.s.a = b.id + 3;
SELECT id, (SELECT max(u.s.a) FROM t u WHERE u.s.a < t.s.a) FROM t;
SELECT id, u.e.item, u.n FROM t, unnest(menu) WITH ORDINALITY u(e, n);
SELECT id, e, size FROM t, unnest(menu) u(e), unnest(e.sizes) v(size);
SELECT tag, count(*) FROM t, unnest(tags) u(tag) GROUP BY tag;
SELECT unnest, u.unnest FROM t, unnest(tags) u;
SELECT u FROM t, unnest(tags) u;
SELECT * FROM t, unnest(tags);
SELECT id, unnest(menu).item, unnest(s) FROM t;
SELECT list_transform(menu, lambda s: s['item']) FROM t;
UPDATE t SET tags = list_append(tags, s."B c") WHERE s.a = 4;
DELETE FROM t WHERE menu[1].item = 'tea';
SELECT * FROM t;
