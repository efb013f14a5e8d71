-- In ClickHouse the document is the column `doc`, which json.py puts before each path.

-- name: count_by_path
SELECT commit.collection AS collection, count(*) AS n FROM events WHERE kind = 'commit'
GROUP BY collection ORDER BY n DESC, collection;

-- name: users_by_path
SELECT commit.collection AS collection, count(*) AS n, count(DISTINCT author) FROM events
WHERE kind = 'commit' AND commit.operation = 'create'
GROUP BY collection ORDER BY n DESC, collection;

-- name: by_hour
-- clickhouse: make_timestamp( => fromUnixTimestamp64Micro(
SELECT commit.collection AS collection, hour(make_timestamp(time_us)) AS hour_of_day, count(*)
FROM events
WHERE kind = 'commit' AND commit.operation = 'create'
  AND commit.collection IN ('post', 'repost', 'like')
GROUP BY collection, hour_of_day ORDER BY hour_of_day, collection;

-- name: first_users
SELECT author AS who, min(time_us) AS first_us FROM events
WHERE kind = 'commit' AND commit.operation = 'create' AND commit.collection = 'post'
GROUP BY who ORDER BY first_us, who LIMIT 5;

-- name: longest_active
SELECT author AS who, max(time_us) - min(time_us) AS active_us FROM events
WHERE kind = 'commit' AND commit.operation = 'create' AND commit.collection = 'post'
GROUP BY who ORDER BY active_us DESC, who LIMIT 5;

-- name: flatten
-- clickhouse: events, LATERAL FLATTEN(commit.record.facets) f => events ARRAY JOIN commit.record.facets AS f
-- clickhouse: f.value:tag::varchar => f.tag
SELECT f.value:tag::varchar AS tag, count(*) AS n
FROM events, LATERAL FLATTEN(commit.record.facets) f
GROUP BY tag ORDER BY n DESC, tag LIMIT 20;
