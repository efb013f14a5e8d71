-- name: monthly_revenue
SELECT date_trunc('month', started_at) AS month_start, count(*), sum(fare + tolls + coalesce(tip, 0))
FROM trips WHERE started_at >= TIMESTAMP '$since 00:00:00'
GROUP BY month_start ORDER BY month_start;

-- name: by_passengers
SELECT passengers, count(*), avg(km), avg(fare), count(rating)
FROM trips WHERE km < $km GROUP BY passengers ORDER BY passengers;

-- name: weekly_rhythm
-- clickhouse: isodow( => toDayOfWeek(
SELECT isodow(started_at) AS weekday, hour(started_at) AS hour_of_day, count(*),
  avg(date_diff('second', started_at, ended_at))
FROM trips WHERE started_at >= TIMESTAMP '$since 00:00:00'
GROUP BY weekday, hour_of_day ORDER BY weekday, hour_of_day;

-- name: distance_histogram
SELECT floor(km / 2) * 2 AS bucket, count(*), min(fare), max(fare)
FROM trips WHERE km < $km GROUP BY bucket ORDER BY bucket;

-- name: tip_rates
SELECT payment, avg(tip::DOUBLE / fare::DOUBLE), sum(CASE WHEN tip > 10 THEN 1 ELSE 0 END)
FROM trips WHERE tip IS NOT NULL AND km < $km GROUP BY payment ORDER BY payment;

-- name: median_distance
-- clickhouse: quantile_cont(km, 0.5) => quantileExactInclusive(0.5)(km)
-- clickhouse: quantile_cont(km, 0.95) => quantileExactInclusive(0.95)(km)
-- clickhouse: stddev_samp( => stddevSamp(
SELECT payment, quantile_cont(km, 0.5), quantile_cont(km, 0.95), stddev_samp(km)
FROM trips
WHERE started_at >= TIMESTAMP '$start 00:00:00' AND started_at < TIMESTAMP '$quarter_end 00:00:00'
GROUP BY payment ORDER BY payment;

-- name: busiest_routes
SELECT a.zone_name AS origin, b.zone_name AS destination, count(*) AS n, avg(fare)
FROM trips JOIN zones a ON from_zone = a.zone_id JOIN zones b ON to_zone = b.zone_id
WHERE started_at >= TIMESTAMP '$since 00:00:00'
GROUP BY origin, destination ORDER BY n DESC, origin, destination LIMIT 20;

-- name: airport_runs
SELECT started_at::DATE AS trip_day, count(*), sum(tolls)
FROM trips
WHERE to_zone IN (SELECT zone_id FROM zones WHERE is_airport)
  AND started_at >= TIMESTAMP '$start 00:00:00' AND started_at < TIMESTAMP '$quarter_end 00:00:00'
GROUP BY trip_day ORDER BY trip_day;

-- name: fleet_share
SELECT fleet, engine, count(*) AS n, count(DISTINCT t.driver_id), avg(rating)
FROM trips t JOIN drivers d ON t.driver_id = d.driver_id
WHERE licensed_on < DATE '2020-01-01' AND km < $km
GROUP BY fleet, engine ORDER BY n DESC, fleet, engine LIMIT 30;

-- name: top_earners
SELECT driver_name, earned, n
FROM (
  SELECT driver_id, sum(fare) AS earned, count(*) AS n FROM trips
  WHERE started_at >= TIMESTAMP '$start 00:00:00' AND started_at < TIMESTAMP '$month_end 00:00:00'
  GROUP BY driver_id HAVING avg(rating) >= 4) AS earnings
JOIN drivers USING (driver_id)
ORDER BY earned DESC, driver_name LIMIT 25;

-- name: one_driver
SELECT started_at, zone_name, km, fare, tip, rating
FROM trips JOIN zones ON from_zone = zone_id WHERE driver_id = $driver
ORDER BY started_at DESC, trip_id LIMIT 50;

-- name: idle_drivers
SELECT count(*) FROM drivers
WHERE fleet = 'Fleet $fleet' AND driver_id NOT IN (
  SELECT driver_id FROM trips
  WHERE started_at >= TIMESTAMP '$start 00:00:00' AND started_at < TIMESTAMP '$week_end 00:00:00');

-- name: suspicious_trips
SELECT trip_id, driver_id, km, fare, km * 3600 / date_diff('second', started_at, ended_at) AS speed
FROM trips WHERE km > $km AND (payment = 'disputed' OR rating = 1)
ORDER BY fare DESC, trip_id LIMIT 50;

-- name: map_tiles
SELECT floor(latitude * 200) AS tile_y, floor(longitude * 200) AS tile_x, count(*) AS n
FROM trips WHERE latitude BETWEEN $latitude AND $latitude + 0.1 AND longitude BETWEEN 11.1 AND 11.3
GROUP BY tile_y, tile_x ORDER BY n DESC, tile_y, tile_x LIMIT 100;

-- name: moving_average
SELECT trip_day, n, avg(n) OVER (ORDER BY trip_day ROWS BETWEEN 6 PRECEDING AND CURRENT ROW)
FROM (
  SELECT started_at::DATE AS trip_day, count(*) AS n FROM trips
  WHERE payment <> 'voucher' AND km < $km GROUP BY trip_day) AS days
ORDER BY trip_day;

-- name: best_zones
WITH totals AS (
  SELECT district, zone_name, sum(fare) AS revenue FROM trips JOIN zones ON from_zone = zone_id
  WHERE started_at >= TIMESTAMP '$since 00:00:00' GROUP BY district, zone_name)
SELECT * FROM (
  SELECT district, zone_name, revenue,
    row_number() OVER (PARTITION BY district ORDER BY revenue DESC, zone_name) AS place
  FROM totals) AS ranked
WHERE place <= 3 ORDER BY district, place;

-- name: waits_between_trips
SELECT count(*), avg(date_diff('second', previous_end, started_at))
FROM (
  SELECT started_at, row_number() OVER shift AS place, lag(ended_at) OVER shift AS previous_end
  FROM trips
  WHERE started_at >= TIMESTAMP '$start 00:00:00' AND started_at < TIMESTAMP '$week_end 00:00:00'
  WINDOW shift AS (PARTITION BY driver_id ORDER BY started_at, trip_id)) AS sequenced
WHERE place > 1;

-- name: above_zone_average
SELECT payment, count(*)
FROM trips JOIN (SELECT from_zone AS zone, avg(km) AS usual_km FROM trips GROUP BY from_zone) AS usual
  ON from_zone = zone
WHERE km > 3 * usual_km AND started_at >= TIMESTAMP '$start 00:00:00'
  AND started_at < TIMESTAMP '$quarter_end 00:00:00'
GROUP BY payment ORDER BY payment;
