-- Every flight out of New York in 2013. `time_hour` is the scheduled hour in UTC; the other dates and times are local,
-- with times written as hhmm. Delays are in minutes. The file spells a missing value `NA`, which is null in a column
-- of numbers and stays the text 'NA' in `tailnum`.
CREATE STREAM flights (
  year           INT,
  month          INT,
  day            INT,
  dep_time       INT,
  sched_dep_time INT,
  dep_delay      INT,
  arr_time       INT,
  sched_arr_time INT,
  arr_delay      INT,
  carrier        TEXT NOT NULL,
  flight         INT NOT NULL,
  tailnum        TEXT,
  origin         TEXT,
  dest           TEXT,
  air_time       INT,
  distance       INT,
  hour           INT,
  minute         INT,
  time_hour      TIMESTAMP NOT NULL
) WITH (event_time = 'time_hour', dedup_key = 'carrier, flight');

CREATE TABLE airlines (carrier TEXT, name TEXT) WITH (file = 'airlines.csv');

-- Stores nothing. `AT TIME ZONE` keeps the instant and changes its zone, so the cast gives the date in New York.
CREATE VIEW departures AS
SELECT carrier, origin, dest, arr_delay,
       CAST(time_hour AT TIME ZONE 'America/New_York' AS DATE) AS day,
       nullif(tailnum, 'NA') AS plane,
       dep_time IS NULL AS is_cancelled,
       arr_delay > 15 AS is_late
FROM flights;

CREATE MATERIALIZED VIEW delays AS
SELECT carrier, origin, day,
       count(*) AS flights,
       count(*) FILTER (WHERE is_cancelled) AS cancelled,
       count(*) FILTER (WHERE is_late) AS late,
       avg(arr_delay) AS mean_delay,
       max(arr_delay) AS worst_delay
FROM departures
GROUP BY carrier, origin, day;

-- A join to the reference table, an exact distinct count and a sketch, all kept live.
CREATE MATERIALIZED VIEW carriers AS
SELECT carrier, name,
       count(*) AS flights,
       count(DISTINCT plane) AS planes,
       avg(arr_delay) AS mean_delay,
       approx_percentile_cont(arr_delay, 0.95) AS p95_delay
FROM departures LEFT JOIN airlines USING (carrier)
GROUP BY carrier, name;

-- A view on a view: the days on which more than a fifth of the flights were cancelled.
CREATE MATERIALIZED VIEW bad_days AS
SELECT day, sum(flights) AS flights, sum(cancelled) AS cancelled
FROM delays
GROUP BY day
HAVING 5 * sum(cancelled) > sum(flights);
