CREATE FLEX TABLE events () ORDER BY kind, commit.collection, time_us;
SELECT * FROM events;
= __raw__
SELECT count(*) FROM events;
> 0
INSERT INTO events VALUES
  ('{"kind":"commit","time_us":30,"commit":{"collection":"post","subject":"x","tags":["a"]},"score":1,"userId":7}'),
  ('{"kind":"commit","time_us":4,"commit":{"collection":"like","subject":{"uri":"u"}},"score":2.5,"userId":null}'),
  ('{"kind":"account","time_us":200,"big":18446744073709551615}');
SELECT kind, commit.collection, time_us + 1, score, userid, big FROM events ORDER BY time_us;
= kind|collection|(time_us + 1)|score|userid|big
> commit|like|5|2.5|NULL|NULL
> commit|post|31|1.0|7|NULL
> account|NULL|201|NULL|NULL|18446744073709551615
SELECT e.commit.subject, commit.subject.uri, commit.tags[0], commit:collection, __raw__:nothing FROM events e WHERE kind = 'commit' ORDER BY time_us;
> {"uri":"u"}|u|NULL|"like"|NULL
> "x"|NULL|a|"post"|NULL
SELECT column_name, column_type FROM (DESCRIBE SELECT * FROM events) ORDER BY 1;
> big|HUGEINT
> commit|JSON
> kind|VARCHAR
> score|DOUBLE
> time_us|BIGINT
> userId|BIGINT
SELECT to_json(__raw__) FROM events WHERE big > 0;
> {"kind":"account","time_us":200,"big":18446744073709551615}
SELECT kind, count(*) AS n, count(DISTINCT commit.collection) FROM events GROUP BY kind HAVING n > 1;
> commit|2|2
SELECT commit.collection AS c, max(time_us) AS time_us FROM events GROUP BY c HAVING c > 'm' ORDER BY time_us;
> post|30
WITH recent AS (SELECT * FROM events WHERE time_us < 100) SELECT commit.collection FROM recent ORDER BY 1;
> like
> post
SELECT t.value::text FROM events, FLATTEN(commit.tags) t;
> a
SELECT n FROM events JOIN (VALUES ('account', 5)) v(kind, n) USING (kind);
> 5
SELECT list_transform([1], lambda x: x + time_us), current_date IS NULL FROM events WHERE big > 0;
> [201]|False
PIVOT events ON kind USING count(*) GROUP BY big ORDER BY big;
> 18446744073709551615|1|0
> NULL|0|2
SELECT knd FROM events;
! no document in "events" has the key "knd"; did you mean "kind"?
SELECT commit.colection FROM events;
! in commit; did you mean "collection"?
SELECT path, type, value_count FROM sys.paths WHERE path LIKE 'commit.%' ORDER BY ALL;
> commit.collection|string|2
> commit.subject|object|1
> commit.subject|string|1
> commit.subject.uri|string|1
> commit.tags|array|1
> commit.tags[*]|string|1
SELECT compute_flextable_keys('events');
> 10 keys are in events_keys
SELECT * FROM events_keys WHERE key_name IN ('score', 'commit.subject', 'big') ORDER BY 1;
> big|1|HUGEINT
> commit.subject|2|VARIANT
> score|2|DOUBLE
-- A key's type follows the data until a column pins it.
SELECT materialize_flextable_columns('events', 2) IS NOT NULL;
> True
INSERT INTO events (__raw__) VALUES ('{"time_us":"soon","score":"high","Size":1,"size":2}');
SELECT time_us, __raw__:time_us, score, size, "Size" FROM events WHERE kind IS NULL;
> NULL|"soon"|"high"|2|1
SELECT sum(time_us), sum(score) FROM events;
> 234|3.5
SELECT SIZE FROM events;
! key "SIZE" is ambiguous
SELECT count(COLUMNS('(?i)^size')) FROM events;
> 1|1
ALTER TABLE events ADD COLUMN "commit.collection" VARCHAR;
SELECT max("commit.collection") FROM events;
> post
DELETE FROM events WHERE commit.collection = 'post' OR size = 2;
SELECT time_us FROM events ORDER BY 1;
> 4
> 200
CREATE FLEX TABLE typed (id INTEGER PRIMARY KEY, at TIMESTAMP, tags VARCHAR[]) PARTITION BY day SEGMENTED BY HASH(user.name);
INSERT INTO typed (__raw__) VALUES ('{"ID":"1","at":"2026-03-01T10:00:00Z","tags":["a"],"day":"mon","user":{"name":"n"}}');
SELECT * FROM typed;
= id|at|tags|day|user
> 1|2026-03-01 10:00:00|['a']|mon|{"name":"n"}
INSERT INTO typed (__raw__) VALUES ('{"id":1}');
! duplicate
SELECT compute_flextable_keys('events_keys');
! is not a flex table
ALTER TABLE typed RENAME __raw__ TO raw;
! must keep its column __raw__
SELECT c.column_name FROM information_schema.columns c, typed WHERE c.table_name = 'typed' AND c.column_name = 'at' AND day = 'mon';
> at
CREATE VIEW days AS SELECT day, user FROM typed;
WITH typed AS (SELECT 1) SELECT day, user.name FROM days;
> mon|n
CREATE FLEX TABLE counted ();
INSERT INTO counted VALUES ('{"a":1}'), ('{"a":2,"b":"x"}'), ('{"gone":1}'), (NULL);
DELETE FROM counted WHERE gone = 1;
SELECT materialize_flextable_columns('counted');
> 2 columns added: a, b
SELECT compute_flextable_keys('counted');
> 2 keys are in counted_keys
FROM counted_keys ORDER BY 1;
> a|2|BIGINT
> b|1|VARCHAR
SELECT object_construct(*) FROM counted WHERE a = 2;
> {"a":2,"b":"x"}
