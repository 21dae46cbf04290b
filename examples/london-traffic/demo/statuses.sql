-- Generated answers of /Road/all/Status, every half hour from $1 until $2. The boxes are rough, and the pattern is made up:
-- a corridor's log odds of disruption are -2.5, plus its `strain`, plus 2.5 in the rush hours, less 1 at night.
WITH roads (number, id, name, strain, bounds) AS (
  VALUES (1,  'a1',         'A1',                    -0.4, '[[-0.25,51.53],[-0.10,51.65]]'),
         (2,  'a10',        'A10',                    0.2, '[[-0.09,51.53],[-0.05,51.68]]'),
         (3,  'a12',        'A12',                   -0.6, '[[-0.02,51.53],[0.28,51.61]]'),
         (4,  'a13',        'A13',                    0.6, '[[-0.07,51.50],[0.23,51.535]]'),
         (5,  'a2',         'A2',                    -0.5, '[[-0.085,51.44],[0.17,51.495]]'),
         (6,  'a21',        'A21',                   -1.8, '[[-0.02,51.345],[0.135,51.465]]'),
         (7,  'a23',        'A23',                    0.5, '[[-0.15,51.32],[-0.085,51.49]]'),
         (8,  'a3',         'A3',                    -1.7, '[[-0.33,51.35],[-0.125,51.485]]'),
         (9,  'a4',         'A4',                    -0.6, '[[-0.50,51.465],[-0.15,51.503]]'),
         (10, 'a40',        'A40',                    1.0, '[[-0.475,51.515],[-0.17,51.56]]'),
         (11, 'a205',       'South Circular (A205)', -1.8, '[[-0.28,51.435],[0.065,51.49]]'),
         (12, 'a406',       'North Circular (A406)', -0.5, '[[-0.295,51.49],[0.075,51.615]]'),
         (13, 'inner ring', 'Inner Ring',             1.2, '[[-0.17,51.484],[-0.07,51.532]]')
),
moments AS (
  SELECT tick, to_timestamp_seconds(tick * 1800) AS polled_at
  FROM (SELECT unnest(range(($1 + 1799999) / 1800000, ($2 + 1799999) / 1800000)) AS tick)
),
clock AS (
  SELECT tick, polled_at,
         date_part('hour', polled_at AT TIME ZONE 'Europe/London') AS hour,
         date_part('dow', polled_at AT TIME ZONE 'Europe/London') BETWEEN 1 AND 5 AS is_weekday
  FROM moments
),
odds AS (
  SELECT polled_at, number, id, name, bounds,
         -2.5 + strain + CASE WHEN is_weekday AND hour IN (7, 8, 9, 16, 17, 18) THEN 2.5 WHEN hour < 5 THEN -1 ELSE 0 END AS logit,
         -- From 0 to 1, like random(), but the same for the same moment.
         abs(sin(tick * 12.9898 + number * 78.233) * 43758.5453) % 1 AS luck
  FROM clock CROSS JOIN roads
)
SELECT polled_at, id, name AS "displayName", bounds,
       CASE WHEN luck < 1 / (1 + exp(-logit)) THEN 'Serious' ELSE 'Good' END AS "statusSeverity"
FROM odds
ORDER BY polled_at, number
