CREATE SOURCE tfl_statuses INTO statuses WITH (
  connection = 'tfl',
  path       = '/Road/all/Status',
  every      = '10m',
  stamp      = 'polled_at'
);

-- Every corridor is in every answer, disrupted or not. One partition gives the model one learner that sees them all.
CREATE STREAM statuses (
  polled_at TIMESTAMP NOT NULL,
  corridor  TEXT NOT NULL OPTIONS (path = 'id'),
  name      TEXT OPTIONS (path = 'displayName'),
  severity  TEXT OPTIONS (path = 'statusSeverity'),
  west      DOUBLE OPTIONS (path = 'bounds[0][0]'),
  south     DOUBLE OPTIONS (path = 'bounds[0][1]'),
  east      DOUBLE OPTIONS (path = 'bounds[1][0]'),
  north     DOUBLE OPTIONS (path = 'bounds[1][1]')
) WITH (event_time = 'polled_at', dedup_key = 'corridor', partition_by = 'day', partitions = 1);

CREATE MATERIALIZED VIEW corridors AS
SELECT corridor,
       last_value(name ORDER BY polled_at)     AS name,
       last_value(severity ORDER BY polled_at) AS severity,
       last_value(west ORDER BY polled_at)     AS west,
       last_value(south ORDER BY polled_at)    AS south,
       last_value(east ORDER BY polled_at)     AS east,
       last_value(north ORDER BY polled_at)    AS north,
       count(severity)                         AS observations
FROM statuses
GROUP BY corridor;

-- The label is TfL's status, not whether a disruption names the corridor: works that delay nobody are listed for months.
-- A weekend has no rush hour, and a sum of one weight for the day and one for the hour could not say so. Hence an hour
-- is written 'weekday 08' or 'weekend 08'. The small step keeps one bad hour from colouring next week's forecast.
CREATE MODEL disrupted WITH (label = 'is_disrupted', window = '182 days', learning_rate = 0.003) AS
SELECT severity <> 'Good' AS is_disrupted,
       corridor,
       weekday,
       CASE WHEN weekday IN ('Sat', 'Sun') THEN 'weekend ' ELSE 'weekday ' END || hour AS hour
FROM (
  SELECT severity,
         corridor,
         to_char(polled_at AT TIME ZONE 'Europe/London', '%a') AS weekday,
         to_char(polled_at AT TIME ZONE 'Europe/London', '%H') AS hour
  FROM statuses
);
