-- The generated versions that polls.sql lists from $1 until $2, in TfL's format. The streets are made up.
WITH listed AS (
  SELECT DISTINCT site, spell, moment / spell AS turn, moment - moment % (spell / 2) AS modified
  FROM (
    SELECT unnest(CASE WHEN $2 - $1 > 3600000 THEN range($1 / 1000 + 3599, $2 / 1000, 3600)
                       ELSE range(($1 + 4999) / 5000 * 5, ($2 + 999) / 1000, 5) END) AS moment
  )
  CROSS JOIN (SELECT value AS site, CASE WHEN value < 2 THEN 20 + value * 14 ELSE value * 6002 END AS spell FROM generate_series(0, 59))
  WHERE (moment / spell + site) % 3 > 0
),
-- The sites lie on a spiral round Charing Cross. Each disruption is a little way from the last one at its site.
placed AS (
  SELECT *,
         round(-0.125 + (0.03 + site * 0.0045) * cos(site * 2.4) + 0.006 * sin(turn), 5) AS x,
         round(51.507 + (0.015 + site * 0.002) * sin(site * 2.4) + 0.004 * cos(turn), 5) AS y,
         (site * 7 + turn) % 10 AS kind,
         ['a13', 'a12', 'a10', 'a1', 'a406', 'a40', 'a4', 'a3', 'a205', 'a23', 'a21', 'a2']
           [CAST(floor(site * 2.4 / (2 * pi()) % 1 * 12) AS BIGINT) + 1] AS corridor,
         concat(['Alder', 'Birch', 'Cedar', 'Elm', 'Hazel', 'Larch', 'Maple', 'Oak', 'Rowan', 'Willow'][site % 10 + 1], ' ',
                ['Road', 'Street', 'Lane', 'Hill', 'Way', 'Avenue'][site / 10 + 1]) AS street
  FROM listed
),
kinds (kind, severity, category, cause) AS (
  VALUES (0, 'Serious',  'Collisions',     'Vehicle collision'),
         (1, 'Moderate', 'Breakdowns',     'Vehicle breakdown'),
         (2, 'Moderate', 'Asset issues',   'Burst water main'),
         (3, 'Moderate', 'Works',          'TfL works'),
         (4, 'Minimal',  'Planned events', 'Procession'),
         (5, 'Minimal',  'Hazards',        'Fallen tree'),
         (6, 'Minimal',  'Works',          'Utility works'),
         (7, 'Minimal',  'Works',          'Borough works'),
         (8, 'Minimal',  'Works',          'Resurfacing'),
         (9, 'Minimal',  'Works',          'Construction activity')
)
SELECT concat('GEN-', site, '-', turn) AS id,
       to_timestamp_seconds(modified) AS "lastModifiedTime",
       severity,
       category,
       cause AS "subCategory",
       concat('[', upper(corridor), '] ', street) AS location,
       concat(cause, ' on ', street, '. This disruption is generated.') AS comments,
       CASE WHEN modified = turn * spell THEN 'Expect delays.' ELSE 'Delays are easing.' END AS "currentUpdate",
       to_timestamp_seconds(turn * spell) AS "startDateTime",
       to_timestamp_seconds((turn + 1) * spell) AS "endDateTime",
       [corridor] AS "corridorIds",
       concat('[', x, ',', y, ']') AS point,
       -- As in TfL's answers, some have streets, some only an area, and some neither.
       CASE WHEN kind < 4 OR kind > 7 THEN [named_struct(
         'name', street,
         'closure', CASE WHEN kind % 2 = 0 THEN 'Closed' ELSE 'Open' END,
         'directions', 'Both directions',
         'segments', [
           named_struct('lineString', concat('[[', x - 0.006, ',', y - 0.002, '],[', x - 0.002, ',', y, ']]')),
           named_struct('lineString', concat('[[', x - 0.002, ',', y, '],[', x + 0.002, ',', y, ']]')),
           named_struct('lineString', concat('[[', x + 0.002, ',', y, '],[', x + 0.005, ',', y + 0.003, ']]'))
         ]
       )] END AS streets,
       CASE WHEN kind < 7 THEN named_struct('type', 'Polygon', 'coordinates', [[
         [x - 0.007, y - 0.003], [x + 0.004, y - 0.002], [x + 0.007, y + 0.004], [x - 0.004, y + 0.002], [x - 0.007, y - 0.003]
       ]]) END AS geometry
FROM placed JOIN kinds USING (kind)
ORDER BY modified, site
