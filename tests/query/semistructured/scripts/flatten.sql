CREATE TABLE r (id INTEGER, doc VARIANT) ORDER BY id;
INSERT INTO r VALUES
  (1, '{"kids":[{"name":"Bo","toys":["a","b"]},{"name":"Cy","toys":[]}],"o":{"x":1,"y z":[2,{"k":null}]}}'),
  (2, '{"kids":[],"o":[7]}'),
  (3, '{"kids":[{"name":"Bo","toys":["c"]},null]}'),
  (4, NULL);
SELECT id, f.index, f.value:name::varchar FROM r, LATERAL FLATTEN(input => doc:kids) f ORDER BY ALL;
> 1|0|Bo
> 1|1|Cy
> 3|0|Bo
> 3|1|NULL
SELECT id, f.index, f.key, f.path, f.value:name::varchar, f.this FROM r, LATERAL FLATTEN(input => doc, path => 'kids', outer => true) f WHERE id IN (2, 4) OR index = 1 AND id = 3 ORDER BY ALL;
> 2|NULL|NULL|kids|NULL|[]
> 3|1|NULL|kids[1]|NULL|[{"name":"Bo","toys":["c"]},null]
> 4|NULL|NULL|kids|NULL|NULL
SELECT value:name::text AS name, count(*) FROM r, TABLE(FLATTEN(doc, 'kids')) GROUP BY 1 ORDER BY 2 DESC, 1;
> Bo|2
> Cy|1
> NULL|1
SELECT count(*) FROM r CROSS JOIN FLATTEN(doc:kids);
> 4
SELECT id, k.value:name::text, t.index, t.value FROM r, FLATTEN(doc:kids) k, FLATTEN(k.value:toys) t ORDER BY 4;
> 1|Bo|0|"a"
> 1|Bo|1|"b"
> 3|Bo|0|"c"
SELECT id, k.index, t.value::text FROM r, FLATTEN(doc:kids, outer => true) k, FLATTEN(k.value, 'toys', true) t WHERE t.value IS NULL ORDER BY ALL;
> 1|1|NULL
> 2|NULL|NULL
> 3|1|NULL
> 4|NULL|NULL
-- Two FLATTENs of one row multiply.
SELECT count(*) FROM r, FLATTEN(doc:kids) a, FLATTEN(doc:kids) b;
> 8
SELECT id, key, path, index, value FROM r, FLATTEN(doc:o) ORDER BY id, key;
> 1|x|x|NULL|1
> 1|y z|"y z"|NULL|[2,{"k":null}]
> 2|NULL|[0]|0|7
SELECT id, value FROM r, FLATTEN(doc:o, mode => 'array');
> 2|7
SELECT path, value, this FROM r, FLATTEN(doc, 'o', recursive => true) WHERE id = 1 AND typeof(value) <> 'ARRAY' ORDER BY path;
> o."y z"[0]|2|[2,{"k":null}]
> o."y z"[1]|{"k":null}|[2,{"k":null}]
> o."y z"[1].k|null|{"k":null}
> o.x|1|{"x":1,"y z":[2,{"k":null}]}
SELECT count(*) FROM r, FLATTEN(doc, recursive => true, mode => 'OBJECT') WHERE id = 1;
> 4
SELECT * FROM TABLE(FLATTEN(input => parse_json('[1,"a"]'))) f;
= seq|key|path|index|value|this
> 1|NULL|[0]|0|1|[1,"a"]
> 1|NULL|[1]|1|"a"|[1,"a"]
-- SEQ tells input rows apart, even equal ones.
SELECT count(DISTINCT seq), sum(value) FROM (VALUES ('[1,2]'), ('[1,2]')) v(j), FLATTEN(j);
> 2|6.0
SELECT count(DISTINCT k.seq), count(DISTINCT t.seq) FROM r, FLATTEN(doc:kids) k, FLATTEN(k.value:toys) t;
> 2|2
SELECT * FROM r, FLATTEN(doc:kids) f WHERE f.value:name = 'nobody';
= id|doc|seq|key|path|index|value|this
SELECT id, count(f.value) FROM r LEFT JOIN LATERAL FLATTEN(doc:kids) f ON true GROUP BY id ORDER BY id;
> 1|2
> 2|0
> 3|2
> 4|0
SELECT r.id, s.id FROM r, FLATTEN(r.doc:kids) f JOIN r s ON s.id = f.index + 1 WHERE r.id = 3 ORDER BY 2;
> 3|1
> 3|2
DELETE FROM r WHERE id IN (SELECT id FROM r, FLATTEN(doc:kids) k WHERE k.value:name = 'Cy');
SELECT id, u.kid:name::text, n FROM r, UNNEST(doc:kids) WITH ORDINALITY u(kid, n) ORDER BY n;
> 3|Bo|1
> 3|NULL|2
SELECT unnest(doc:o) + 1 FROM r;
> 8.0
FROM r, FLATTEN(doc, outre => true);
! did you mean "outer"
FROM r, FLATTEN(doc, mode => 'all');
! 'OBJECT', 'ARRAY' or 'BOTH'
-- Typed collections.
CREATE TABLE t (menu ARRAY[ROW(item VARCHAR, price DOUBLE, extra VARIANT)], tags SET[VARCHAR], headers MAP<VARCHAR, VARCHAR>);
INSERT INTO t VALUES ([{item: 'tea', price: 2, extra: '{"hot":true}'}, NULL], ['b', NULL, 'a', 'b'], MAP {'k': 'v', 'l': NULL}), (NULL, NULL, NULL), ([], [], MAP {});
SELECT tags FROM t ORDER BY ALL;
> []
> ['a', 'b', None]
> NULL
SELECT u.m.item, u.m.extra:hot, u.n FROM t, UNNEST(menu) WITH ORDINALITY AS u(m, n) ORDER BY n;
> tea|true|1
> NULL|NULL|2
SELECT menu[1].extra:hot::boolean FROM t WHERE menu[1].extra:hot;
> True
SELECT k, v, n FROM t, UNNEST(headers) WITH ORDINALITY u(k, v, n) ORDER BY n;
> k|v|1
> l|NULL|2
SELECT EXPLODE(tags) FROM t;
= position|value
> 1|a
> 2|b
> 3|NULL
SELECT EXPLODE(tags) OVER () AS tag FROM t LIMIT 1;
= tag
> a
SELECT MAPITEMS(headers) FROM t;
= key|value
> k|v
> l|NULL
SELECT MAPITEMS(doc) FROM r WHERE id = 2;
> kids|[]
> o|[7]
SELECT f.value::text FROM t, FLATTEN(tags) f WHERE f.index = 1;
> b
SELECT to_json(f) FROM FLATTEN(parse_json('{"a b":1}')) f;
> {"seq":1,"key":"a b","path":"\"a b\"","index":null,"value":1,"this":{"a b":1}}
SELECT count(*) FROM FLATTEN(parse_json('{"a":1,"b":2}')) f JOIN (SELECT 'a') t(key) USING (key);
> 1
