-- Generates the page views that arrive from $1 until $2 (Unix milliseconds).
WITH ticks AS (
  -- Ten visits a second lately, and one in 45 seconds before that, which keeps the start quick.
  SELECT unnest(range((greatest($1, CAST(to_unixtime(now()) AS BIGINT) * 1000 - 200000) + 99) / 100 * 100, $2, 100)) AS tick
  UNION
  SELECT unnest(range(($1 + 44999) / 45000 * 45000, $2, 45000))
),
-- Dice that depend on the tick alone, so that every mention of one has the same value.
dice AS (
  SELECT tick, md5(CAST(tick AS TEXT)) AS name, (tick / 100 % 1000003) * (tick / 100 % 999983 + 7919) % 2147483647 AS seed
  FROM ticks
),
rolls AS (
  SELECT tick, name, seed * seed % 2147483629 AS a, seed * (seed + 104729) % 2147483587 AS b FROM dice
),
visits AS (
  SELECT tick,
         -- 150 regulars make three visits in ten.
         'v' || CASE WHEN a % 10 < 3 THEN CAST(a / 10 % 150 AS TEXT) ELSE left(name, 10) END AS visitor,
         -- One visit in ten arrives up to six days late, and another up to three minutes.
         tick - 2000 - CASE b % 10 WHEN 0 THEN b % 518400000 WHEN 1 THEN b % 180000 ELSE 0 END
              -- This makes the traffic come in waves.
              - CAST(2500 * (1 + sin(tick / 9000.0)) AS BIGINT) AS began,
         a / 1500 % 3 AS browsed, a / 4500 % 6 AS page, b / 1000 AS echo,
         -- Visitors from some channels go further, which the model has to find out.
         ['newsletter', 'search', 'social', 'advert'][a / 27000 % 4 + 1] AS channel,
         b / 10 % 100 * [0.3, 0.9, 2.0, 6.0][a / 27000 % 4 + 1] AS reach
  FROM rolls
),
views AS (
  SELECT tick / 100 * 6 + step AS id, began + step * 300 AS at, visitor, channel,
         coalesce(url, ['/docs', '/blog', '/docs/sql', '/docs', '/blog/late-events', '/about'][(page + step) % 6 + 1]) AS url,
         -- One view in a hundred is sent twice.
         CASE WHEN (echo + step) % 100 = 0 THEN [1, 2] ELSE [1] END AS copies
  FROM visits
  CROSS JOIN (VALUES (0, '/', 100), (1, NULL, 0), (2, NULL, 0), (3, '/pricing', 45), (4, '/signup', 18), (5, '/welcome', 10))
    AS steps (step, url, share)
  WHERE CASE WHEN url IS NULL THEN step <= browsed ELSE step = 0 OR reach < share END
)
SELECT id, to_timestamp_millis(at) AS at, visitor, url, channel
FROM (SELECT id, at, visitor, url, channel, unnest(copies) AS copy FROM views)
