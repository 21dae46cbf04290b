-- Generated polls from $1 until $2: hourly in the history, which ends with one, and then every five seconds.
-- Each of 60 sites has spells of a fixed length, and is disrupted in two of every three. A disruption is updated halfway.
-- disruptions.sql keeps to the same timetable.
WITH moments AS (
  SELECT unnest(CASE WHEN $2 - $1 > 3600000 THEN range($1 / 1000 + 3599, $2 / 1000, 3600)
                     ELSE range(($1 + 4999) / 5000 * 5, ($2 + 999) / 1000, 5) END) AS moment
),
sites AS (SELECT value AS site, CASE WHEN value < 2 THEN 20 + value * 14 ELSE value * 6002 END AS spell FROM generate_series(0, 59))
SELECT to_timestamp_seconds(moment) AS at,
       count(*) AS count,
       array_agg(named_struct(
         'id', concat('GEN-', site, '-', moment / spell),
         'lastModifiedTime', to_timestamp_seconds(moment - moment % (spell / 2))
       )) AS records
FROM moments CROSS JOIN sites
WHERE (moment / spell + site) % 3 > 0
GROUP BY moment
ORDER BY moment
