-- Every ORDER BY breaks its ties, so that there is one right answer. A query that reads the
-- whole table leaves out a rare site or a few slow views, so that no two runs are the same.

-- name: count_campaigns
SELECT count(*) FROM views WHERE campaign <> 0 AND campaign <> $campaign;

-- name: totals
SELECT count(*), sum(campaign), avg(width), max(load_ms) FROM views WHERE load_ms < $slow_ms;

-- name: time_span
SELECT min(viewed_at), max(viewed_at) FROM views WHERE site_id <> $rare_site;

-- name: many_sums
SELECT sum(width + $step), sum(width + 2 * $step), sum(width + 3 * $step), sum(width + 4 * $step),
  sum(load_ms * channel), sum(load_ms - $step), sum(load_ms - width), sum(is_mobile + is_reload)
FROM views;

-- name: distinct_users
SELECT count(DISTINCT user_id) FROM views WHERE site_id <> $rare_site;

-- name: distinct_phrases
SELECT count(DISTINCT search_phrase) FROM views WHERE load_ms < $slow_ms;

-- name: by_campaign
SELECT campaign, count(*) AS n FROM views WHERE campaign NOT IN (0, $campaign)
GROUP BY campaign ORDER BY n DESC, campaign;

-- name: region_users
SELECT region_id, count(DISTINCT user_id) AS users FROM views WHERE site_id <> $rare_site
GROUP BY region_id ORDER BY users DESC, region_id LIMIT $top;

-- name: region_profile
SELECT region_id, count(*) AS n, sum(is_reload), avg(load_ms), count(DISTINCT user_id)
FROM views WHERE load_ms < $slow_ms
GROUP BY region_id ORDER BY n DESC, region_id LIMIT $top;

-- name: device_users
SELECT browser, device, count(DISTINCT user_id) AS users
FROM views WHERE device <> '' AND site_id <> $rare_site
GROUP BY browser, device ORDER BY users DESC, browser, device LIMIT $top;

-- name: top_phrases
SELECT search_phrase, count(*) AS n FROM views WHERE search_phrase <> '' AND site_id <> $rare_site
GROUP BY search_phrase ORDER BY n DESC, search_phrase LIMIT $top;

-- name: phrase_users
SELECT search_engine, search_phrase, count(DISTINCT user_id) AS users
FROM views WHERE search_phrase <> '' AND load_ms < $slow_ms
GROUP BY search_engine, search_phrase ORDER BY users DESC, search_engine, search_phrase LIMIT $top;

-- name: top_users
SELECT user_id, count(*) AS n FROM views WHERE site_id <> $rare_site
GROUP BY user_id ORDER BY n DESC, user_id LIMIT $top;

-- name: user_phrases
SELECT user_id, search_phrase, count(*) AS n FROM views WHERE site_id <> $rare_site
GROUP BY user_id, search_phrase ORDER BY n DESC, user_id, search_phrase LIMIT $top;

-- name: user_hours
SELECT user_id, extract(hour FROM viewed_at) AS hour_of_day, browser, count(*) AS n
FROM views WHERE load_ms < $slow_ms
GROUP BY user_id, hour_of_day, browser ORDER BY n DESC, user_id, hour_of_day, browser LIMIT $top;

-- name: one_user
SELECT view_id, viewed_at, site_id FROM views WHERE user_id = $user
ORDER BY viewed_at, view_id LIMIT 100;

-- name: url_needle
SELECT count(*) FROM views WHERE url LIKE '%$needle%';

-- name: needle_phrases
SELECT search_phrase, min(url), min(title), count(*) AS n, count(DISTINCT user_id)
FROM views WHERE title LIKE '%$needle%' AND url NOT LIKE '%$other_needle%' AND search_phrase <> ''
GROUP BY search_phrase ORDER BY n DESC, search_phrase LIMIT $top;

-- name: needle_rows
SELECT * FROM views WHERE referrer LIKE '%$needle%' ORDER BY viewed_at, view_id LIMIT $top;

-- name: latest_searches
SELECT viewed_at, search_phrase FROM views WHERE search_phrase <> '' AND site_id <> $rare_site
ORDER BY viewed_at DESC, search_phrase LIMIT $top;

-- name: first_titles
SELECT title FROM views WHERE load_ms < $slow_ms ORDER BY title LIMIT $top;

-- name: url_lengths
-- clickhouse: strlen( => length(
SELECT site_id, avg(strlen(url)) AS mean_bytes, count(*) AS n FROM views WHERE load_ms < $slow_ms
GROUP BY site_id HAVING count(*) > 1000 + $step ORDER BY mean_bytes DESC, site_id LIMIT $top;

-- name: referring_hosts
-- clickhouse: regexp_extract(referrer, '//(?:www[.])?([^/]+)', 1) => extract(referrer, '//(?:www[.])?([^/]+)')
SELECT regexp_extract(referrer, '//(?:www[.])?([^/]+)', 1) AS host, count(*) AS n, min(referrer)
FROM views WHERE referrer <> '' AND site_id <> $rare_site
GROUP BY host ORDER BY n DESC, host LIMIT $top;

-- name: engine_addresses
SELECT search_engine, address, count(*) AS n, sum(is_reload), avg(width)
FROM views WHERE search_phrase <> '' AND load_ms < $slow_ms
GROUP BY search_engine, address ORDER BY n DESC, search_engine, address LIMIT $top;

-- name: unique_pairs
SELECT view_id, address, count(*) AS n, max(load_ms) AS slowest FROM views WHERE site_id <> $rare_site
GROUP BY view_id, address ORDER BY n DESC, slowest DESC, view_id LIMIT $top;

-- name: top_urls
SELECT url, count(*) AS n FROM views WHERE site_id <> $rare_site
GROUP BY url ORDER BY n DESC, url LIMIT $top;

-- name: derived_keys
SELECT address, address - $step AS shifted, address % 256 AS low_byte, count(*) AS n FROM views
GROUP BY address, shifted, low_byte ORDER BY n DESC, address LIMIT $top;

-- name: site_titles
SELECT title, count(*) AS n FROM views
WHERE site_id = $site AND day BETWEEN DATE '$first_day' AND DATE '$last_day' AND is_reload = 0
GROUP BY title ORDER BY n DESC, title LIMIT $top;

-- name: site_sources
SELECT channel, CASE WHEN search_engine = 0 AND campaign = 0 THEN referrer ELSE '' END AS source,
  url, count(*) AS n
FROM views
WHERE site_id = $site AND day BETWEEN DATE '$first_day' AND DATE '$last_day' AND is_reload = 0
GROUP BY channel, source, url ORDER BY n DESC, channel, source, url LIMIT $top OFFSET 500;

-- name: site_minutes
SELECT date_trunc('minute', viewed_at) AS at_minute, count(*) AS n FROM views
WHERE site_id = $site AND day = DATE '$first_day' AND channel IN (1, 2, 5)
GROUP BY at_minute ORDER BY at_minute;
