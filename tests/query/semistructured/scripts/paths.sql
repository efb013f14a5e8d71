CREATE TABLE r (id INTEGER, doc VARIANT);
INSERT INTO r VALUES
  (1, '{"name":"Ann","age":41,"ok":true,"n":9007199254740993,"v":"5","at":"2026-03-01T10:00:00Z","children":[{"name":"Bo","age":3},{"name":"Cy"}]}'),
  (2, '{"name":"Di","age":9,"ok":false,"n":9007199254740992,"v":90000,"price":1.50,"children":[],"a.b":1,"":2}'),
  (3, '{"name":"Ed","age":null,"n":0.5,"v":{"w":1},"price":2,"Name":"upper","order":{"by":7}}'),
  (4, NULL);
SELECT doc:children[0].name::varchar, doc:children[1].name, doc:children[-1]:name::text AS z FROM r WHERE doc:age > 30;
= CAST((doc:children[0])."name" AS VARCHAR)|(doc:children[1])."name"|z
> Bo|"Cy"|Cy
SELECT doc:"a.b", doc[''], doc:price, doc:Name, r.doc:order.by, doc['order']['by']::int FROM r WHERE id IN (2, 3) ORDER BY id;
> 1|2|1.50|NULL|NULL|NULL
> NULL|NULL|2|"upper"|7|7
-- JSON null is a value, and a missing key is not.
SELECT doc:age, doc:age IS NULL, doc:age::int IS NULL, is_null_value(doc:age) FROM r WHERE id > 2 ORDER BY id;
> null|False|True|True
> NULL|True|True|NULL
-- A cast reads the value's text, and gives NULL if that fails.
SELECT doc:v::int, doc:v::tinyint, doc:v::varchar, doc:v::decimal(7,1), doc:name::int FROM r WHERE id < 4 ORDER BY id;
> 5|5|5|5.0|NULL
> 90000|NULL|90000|90000.0|NULL
> NULL|NULL|{"w":1}|NULL|NULL
SELECT doc:at::timestamp, doc:at::date, epoch(doc:at::timestamptz), doc:children::struct(name text, age int)[] FROM r WHERE id = 1;
> 2026-03-01 10:00:00|2026-03-01|1772359200.0|[{'name': 'Bo', 'age': 3}, {'name': 'Cy', 'age': None}]
-- An uncast path takes its context's type.
SELECT id FROM r WHERE doc:v > 80000;
> 2
SELECT id FROM r WHERE doc:n = 9007199254740993;
> 1
SELECT id FROM r WHERE doc:n > 0 AND doc:n < 1;
> 3
SELECT id FROM r WHERE doc:ok OR doc:name = 'Ed' ORDER BY id;
> 1
> 3
SELECT id FROM r WHERE NOT doc:ok AND doc:name IN ('Di', 'x') AND doc:age BETWEEN 8.5 AND 9 AND doc:name LIKE 'D%';
> 2
SELECT id FROM r WHERE doc:at > TIMESTAMP '2026-03-01 09:00' AND doc:at - INTERVAL 1 DAY < DATE '2026-03-01';
> 1
SELECT id FROM r WHERE doc:age > doc:v OR doc:price > id - 1 ORDER BY id;
> 2
SELECT id FROM r WHERE doc:age > (SELECT avg(doc:age) FROM r);
> 1
SELECT id FROM r WHERE doc:age IN (SELECT id * 9 FROM r) AND id IN (SELECT doc:price FROM r);
> 2
SELECT doc:age + 1, doc:price * 2, doc:name || '!', upper(doc:name), length(doc:name), abs(-doc:age), coalesce(doc:x, 7), substr('abcdefghij', doc:age) FROM r WHERE id = 2;
> 10|3.0|Di!|DI|2|9|7|ij
SELECT CASE WHEN doc:ok THEN doc:name ELSE doc:age END, coalesce(doc:x, doc:name), hour(doc:at) FROM r WHERE id < 3 ORDER BY id;
> "Ann"|"Ann"|10
> 9|"Di"|NULL
SELECT sum(doc:age), avg(doc:age), min(doc:age), max(doc:name), max(doc:n), count(doc:age), count(DISTINCT doc:v), string_agg(doc:name, ',' ORDER BY doc:age) FROM r;
> 50|25.0|9|Ed|9007199254740993|3|3|Di,Ann,Ed
SELECT greatest(doc:age, doc:v), least(doc:name, 'Zed') FROM r WHERE id = 1;
> 41.0|Ann
-- Order is by value, and not by text.
SELECT doc:age FROM r ORDER BY 1;
> 9
> 41
> null
> NULL
SELECT doc:v AS v FROM r WHERE id < 4 UNION ALL SELECT 100000::variant ORDER BY v;
> 90000
> 100000
> "5"
> {"w":1}
SELECT doc:name, length(doc:name) AS n, count(*) FROM r GROUP BY doc:name HAVING doc:name > 'B' ORDER BY doc:name DESC;
> "Ed"|2|1
> "Di"|2|1
SELECT doc:v AS k, doc:v.w::int, count(*) FROM r WHERE id = 3 GROUP BY k;
> {"w":1}|1|1
SELECT doc:age, count(*) FROM r WHERE id < 3 GROUP BY ALL ORDER BY ALL;
> 9|1
> 41|1
SELECT DISTINCT doc:ok FROM r ORDER BY doc:ok;
> false
> true
> NULL
SELECT id, lag(doc:name) OVER (ORDER BY doc:age)::varchar FROM r QUALIFY id = 1;
> 1|Di
-- The columns that paths add are not seen.
SELECT * FROM r WHERE doc:order.by = 7 AND false;
= id|doc
SELECT COLUMNS('.*') FROM r WHERE doc:age = -1;
= id|doc
SELECT json_keys(to_json(r)) FROM r WHERE doc:age = 9;
> ['id', 'doc']
WITH c AS (SELECT * FROM r WHERE id < 3) SELECT a.*, b.doc:age + 1 AS next FROM c a JOIN c b USING (id) WHERE a.doc:age = -1;
= id|doc|next
SELECT d:name::text, kid:name::text FROM (SELECT doc, doc:children[0] FROM r) t(d, kid) WHERE kid:age = 3;
> Ann|Bo
CREATE VIEW people AS SELECT id, doc:age AS age, doc FROM r;
SELECT age, doc:name::text FROM people WHERE age > 10;
> 41|Ann
SELECT a.id, b.id FROM r a JOIN r b ON a.doc:price = b.id WHERE EXISTS (FROM r c WHERE c.doc:name = a.doc:name);
> 3|2
SELECT trim(both 'A' from doc:name), extract(year FROM doc:at::date) FROM public.r WHERE public.r.id = 1 AND 1 IS DISTINCT FROM doc:age;
> nn|2026
-- DuckDB's own colons keep their meaning.
SELECT total:sum(id), any_value([1, 2, 3][id:id]), any_value({id:doc:age}), any_value(list_transform([1], lambda x:x + 1)) FROM t:r WHERE id = 1;
> 1|[1]|{'id': '41'}|[2]
SELECT '{"a":[1,{"b":2}]}':a[1].b + 1, ('{"a":1.10}'::json):a, parse_json('[5,6]')[id] FROM r WHERE id = 1;
> 3.0|1.10|6
UPDATE r SET id = doc:age WHERE doc:name = 'Di';
DELETE FROM r WHERE doc:v.w = 1;
SELECT id FROM r ORDER BY id;
> 1
> 4
> 9
INSERT INTO r VALUES (5, '{"a":NaN}');
! invalid JSON
INSERT INTO r VALUES (5, 'text'::variant), (6, '"text"');
SELECT doc FROM r WHERE doc::text = 'text';
> "text"
> "text"
CREATE TABLE plain (name VARCHAR, age INTEGER);
INSERT INTO plain SELECT doc:name, doc:age FROM r WHERE id = 1;
SELECT * FROM plain;
> Ann|41
CREATE TABLE copy AS SELECT doc, doc:children AS kids FROM r;
SELECT typeof(doc), typeof(kids) FROM copy WHERE doc:age = 41;
> OBJECT|ARRAY
ALTER TABLE r ADD COLUMN more VARIANT DEFAULT '{"k":[3]}';
SELECT more:k[0] + f.value::int FROM r, FLATTEN(more:k) f WHERE id = 1;
> 6
SELECT v:l::ARRAY[INT], CAST(v:o AS ROW(x ARRAY[VARCHAR])), v:m::MAP<VARCHAR, MAP<VARCHAR, INT>>, ARRAY[n]
FROM (SELECT 1 AS n, parse_json('{"l":[1,2],"o":{"x":["a"]},"m":{"p":{"q":3}}}') AS v);
> [1, 2]|{'x': ['a']}|[('p', [('q', 3)])]|[1]
