CREATE TABLE r (id INTEGER, doc VARIANT);
INSERT INTO r VALUES
  (1, '{"k":"a","n":1,"g":"x"}'), (1, '{"k":"b","n":2,"g":"x"}'), (2, '{"k":"a","n":5,"g":7}');
PIVOT r ON doc:k USING sum(doc:n) ORDER BY id;
= id|a|b
> 1|1|2
> 2|5|NULL
PIVOT r ON doc:g, doc:k IN ('a') USING max(doc:n), count(*) AS c GROUP BY id ORDER BY id;
= id|7_a_max(doc:n)|7_a_c|x_a_max(doc:n)|x_a_c
> 1|NULL|0|1|1
> 2|5|1|NULL|0
SELECT p.two FROM r t PIVOT (count(doc:k) FOR doc:n IN (1, 2 AS two)) p ORDER BY id;
> 1
> 0
WITH w AS (SELECT id, doc FROM r WHERE doc:n > 1)
PIVOT (PIVOT w ON doc:k USING sum(doc:n)) ON id USING sum(a) GROUP BY b ORDER BY ALL;
= b|1|2
> 2|NULL|NULL
> NULL|NULL|5
PIVOT (SELECT id, f.key FROM r, FLATTEN(doc) f) ON key ORDER BY id;
= id|g|k|n
> 1|2|2|2
> 2|1|1|1
FROM (UNPIVOT r ON doc:k::varchar AS k, doc:g::varchar) WHERE id = 2 ORDER BY value;
> 2|CAST(doc:g AS VARCHAR)|7
> 2|k|a
CREATE FLEX TABLE f ();
INSERT INTO f VALUES ('{"id":1,"o":{"k":"a","n":1}}'), ('{"id":2,"o":{"k":"b","n":4}}');
PIVOT f ON o.k USING sum(o.n) ORDER BY id;
= id|a|b
> 1|1|NULL
> 2|NULL|4
FROM (UNPIVOT f ON o.k, o.n::varchar AS n) WHERE id = 2 ORDER BY name;
> 2|k|b
> 2|n|4
