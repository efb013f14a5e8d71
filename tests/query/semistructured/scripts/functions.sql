SELECT parse_json(' {"a": 1.10, "b": "\u00e9", "a": [ 1e400 ]} '), parse_json(NULL), try_parse_json('{'), check_json('[1]'), check_json('[1,]');
> {"b":"é","a":[1e400]}|NULL|NULL|NULL|byte 4: invalid JSON: expected a value, found ']'
SELECT parse_json('nope');
! invalid JSON
SELECT [typeof(1), typeof('{}'::json)], string_agg(typeof(f.value), ' ' ORDER BY index) FROM FLATTEN('[1, 1.5, 1e3, "s", true, null, [], {}]') f;
> ['INTEGER', 'JSON']|INTEGER DECIMAL DOUBLE VARCHAR BOOLEAN NULL_VALUE ARRAY OBJECT
SELECT get(v, 'a'), get(v:a, i), get(v, k), get_path(v, 'a[1]'), get_path(v, k || '[0]'), get(v, 'no') FROM (SELECT parse_json('{"a":[4,5]}') AS v, 1 AS i, 'a' AS k);
> [4,5]|5|[4,5]|5|4|NULL
SELECT object_construct('a', 1, 'b', NULL, 'c', parse_json('null'), 'q"', 'x'), object_construct(), object_construct_keep_null('b', NULL), object_keys(object_construct('k', 1));
> {"a":1,"c":null,"q\"":"x"}|{}|{"b":null}|["k"]
SELECT object_insert(o, 'b', [2]), object_insert(o, 'a', 'z', true), object_insert(o, 'a', NULL, true), object_insert(o:a, 'b', 1) FROM (SELECT object_construct('a', 1) AS o);
> {"a":1,"b":[2]}|{"a":"z"}|{}|NULL
SELECT object_insert(object_construct('a', 1), 'a', 2);
! already has the key a
SELECT as_integer(v[0]), as_integer(v[1]), as_double(v[0]), as_varchar(v[1]), as_varchar(v[0]), as_boolean(v[2]), as_array(v), as_object(v) FROM (SELECT parse_json('[1,"2",true]') AS v);
> 1|NULL|1.0|2|NULL|True|[1,"2",true]|NULL
SELECT is_integer(v[0]), is_double(v[0]), is_varchar(v[0]), is_array(v), is_object(v), is_null_value(v[1]), is_boolean(v[9]) FROM (SELECT parse_json('[1,null]') AS v);
> True|True|False|True|False|True|NULL
CREATE TABLE t (a VARIANT, l INTEGER[], m MAP(VARCHAR, INTEGER));
INSERT INTO t VALUES ('[1,"b",null,2.50]', [3, NULL, 1], MAP {'k': 1});
SELECT array_append(a, 'c'), array_prepend(a, 0), array_cat(a, array_construct(7)), array_compact(a), array_size(a), array_size(a[0]) FROM t;
> [1,"b",null,2.50,"c"]|[0,1,"b",null,2.50]|[1,"b",null,2.50,7]|[1,"b",2.50]|4|NULL
SELECT array_insert(a, 1, 'x'), array_insert(a, -1, 'x'), array_insert(a, 5, 'x'), array_slice(a, 1, 3), array_slice(a, -1, 9), array_to_string(a, '-') FROM t;
> [1,"x","b",null,2.50]|[1,"b",null,"x",2.50]|[1,"b",null,2.50,null,"x"]|["b",null]|[2.50]|1-b--2.50
SELECT array_append(a:no, 1), array_cat(a, NULL), array_to_string(array_construct(), ','), array_contains(2.5, a), list_contains(a, 'c') FROM t;
> NULL|NULL||True|False
SELECT array_construct(1, 'a', NULL, [2]), array_construct(), array_construct_compact(1, NULL), 'text'::variant, 5::variant + 1;
> [1,"a",null,[2]]|[]|[1]|"text"|6.0
SELECT array_agg(f.value ORDER BY f.index DESC), array_agg(f.index) WITHIN GROUP (ORDER BY f.index DESC) FROM t, FLATTEN(a) f;
> [2.50,null,"b",1]|[3, 2, 1, 0]
-- On DuckDB's types, its names keep their meaning.
SELECT array_append(l, 4), array_prepend(0, l), array_slice(l, 1, 1), array_to_string(l, '-'), array_size(l), array_compact(l) FROM t;
> [3, None, 1, 4]|[0, 3, None, 1]|[3]|3-1|3|[3, 1]
SELECT apply_min(l), apply_max(l), apply_sum(l), apply_avg(l), apply_count(l), mapsize(m), apply_sum(a), apply_count(a), mapsize(object_construct('a', 1)) FROM t;
> 1|3|4|2.0|2|1|3.5|3|1
SELECT 'abc' REGEXP 'a.c', 'abc' RLIKE 'b', 'abc' NOT REGEXP 'b' || '.*', regexp_like('ABC', 'a.c', 'i'), rlike('ABC', 'a.c', 'ic'), a[1] RLIKE '[a-c]' FROM t;
> True|False|True|True|False|True
SELECT regexp_count('a1b22c333', '\d+'), regexp_count('a1b22c333', '\d+', 3), regexp_count('aA', 'a', 1, 'i'), regexp_count(NULL, 'a');
> 3|2|2|NULL
SELECT regexp_instr('é1b22c', '\d+'), regexp_instr('é1b22c', '\d+', 1, 2), regexp_instr('é1b22c', '\d+', 3, 1, 1), regexp_instr('abc', 'x'), regexp_instr(NULL, 'x');
> 2|4|6|0|NULL
SELECT regexp_instr(s, p, 1, 1, 0, 'e'), regexp_instr(s, p, 1, 2, 0, 'e', 2), regexp_instr(s, p, 2, 1, 1, 'c', 2), regexp_instr(s, p, 1, 3, 0, 'e')
FROM (VALUES (1, 'é k=vv j=w', '(\w)=(\w+)'), (2, NULL, '(k)(v)')) t(n, s, p) ORDER BY n;
> 3|10|7|0
> NULL|NULL|NULL|NULL
SELECT regexp_instr('abab', '(a)|(b)', 1, 1, 0, 'e', 2), regexp_instr('xk', 'K', 1, 1, 0, 'ie'), regexp_instr('xaa', '\B[(]?a(a)', 1, 1, 0, 'e'), regexp_instr('AB', 'a(b)', 1, 1, 0, 'ie');
> 0|2|3|2
SELECT regexp_instr('ab', '(a)', 1, 1, 0, 'e', 2);
! has no group 2
SELECT regexp_substr('a1b22', '\d+', 1, 2), regexp_substr('k=v', '(\w)=(\w)', 1, 1, 'e'), regexp_substr('k=v', '(\w)=(\w)', 1, 1, 'e', 2), regexp_substr('k', 'k', 1, 1, 'e'), regexp_substr('a', 'x');
> 22|k|v|k|NULL
SELECT regexp_replace('aaa', 'a', 'b'), regexp_replace('aaa', 'a', 'b', 'g'), regexp_replace('aaa', 'a', 'b', 2), regexp_replace('a1 b2 c3', '(\w)(\d)', '\2\1', 1, 2), regexp_replace('aA', 'a', '', 1, 0, 'i'), regexp_replace('a1', '\d');
> baa|bbb|abb|a1 2b c3||a
SELECT array_size(a, 1) FROM t;
! array_size takes 1 arguments, not 2
CREATE TABLE u (id INTEGER, d VARIANT);
INSERT INTO u VALUES (1, '{"s":"hi","n":10,"l":["b","ab"],"m":["xy"],"t":"2024-05-06"}'), (2, '{"s":null,"n":9,"m":"xy"}'), (3, '{"n":10,"s":"ha"}');
-- An uncast path has no JSON quotes.
SELECT regexp_like(d:s, 'h.'), regexp_instr(d:s, 'i'), regexp_substr(d:s, '^.'), regexp_count(d:n, '\d'), regexp_instr('0123456789a', 'a', d:n), strftime(d:t, '%Y') FROM u WHERE id = 1;
> True|2|h|2|11|2024
SELECT group_concat(d:s ORDER BY id), string_agg(DISTINCT d:s, '+' ORDER BY d:s), array_agg(DISTINCT d:n) WITHIN GROUP (ORDER BY d:n), array_agg(DISTINCT d:s ORDER BY d:s DESC) FROM u;
> hi,ha|ha+hi|[9,10]|[null,"hi","ha"]
SELECT array_agg(DISTINCT d:n ORDER BY d:n) FROM u WHERE id = 0;
> []
SELECT 'b' IN d:l, 'a' IN d:l, contains(d:m, 'x'), apply_min(d:l) FROM u WHERE id < 3 ORDER BY id;
> True|False|False|ab
> NULL|NULL|True|NULL
SELECT apply_sum(parse_json('[1,"2",true]')), array_to_string(d:l, d:s), array_to_string(d:l, NULL) FROM u WHERE id = 1;
> 3.0|bhiab|NULL
SELECT object_construct(*), array_construct(*), object_construct_keep_null(v.*) FROM (SELECT id, d:s AS s FROM u WHERE id = 1) w, (SELECT NULL::INT AS z) v;
> {"id":1,"s":"hi"}|[1,"hi",null]|{"z":null}
SELECT object_construct(* EXCLUDE (d)) FROM u;
! list the columns
SELECT regexp_replace('abc', 'b', 'x', 0);
! the position counts from 1
SELECT regexp_substr('abc', '.', 1, -1);
! occurrences count from 1
SELECT regexp_instr('abc', 'b', NULL), regexp_instr('abc', 'b', 1, NULL), regexp_replace('abc', 'b', NULL, 1, 1), regexp_replace('abc', NULL, 'x', 1, 1);
> NULL|NULL|NULL|NULL
-- Calls nest without multiplying the work.
SELECT object_insert(object_insert(object_insert(object_insert(object_insert(object_insert(object_insert(object_insert(object_construct(), 'a', id), 'b', id), 'c', id), 'd', id), 'e', id), 'f', id), 'g', id), 'h', id), array_append(array_append(array_append(array_append(array_append(array_append(array_append(array_append(d:m, id), id), id), id), id), id), id), id) FROM u WHERE id = 1;
> {"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1}|["xy",1,1,1,1,1,1,1,1]
