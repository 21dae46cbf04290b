-- Each answer lists every disruption in force. One ends by vanishing: its `status` stays "Active", and its end time is
-- only a plan. So each poll's list is kept too, and decides what was current.
CREATE SOURCE tfl_disruptions INTO disruptions WITH (
  connection = 'tfl',
  path       = '/Road/all/Disruption',
  every      = '2m',
  polls_into = 'polls',
  polls_keep = 'id, lastModifiedTime'
);

-- An event is a version: an id and a time of modification. Its copies may differ in `ordinal`, their place in an answer.
CREATE STREAM disruptions (
  id           TEXT NOT NULL,
  modified_at  TIMESTAMP NOT NULL OPTIONS (path = 'lastModifiedTime'),
  severity     TEXT,
  category     TEXT,
  sub_category TEXT OPTIONS (path = 'subCategory'),
  location     TEXT,
  comments     TEXT,
  advice       TEXT OPTIONS (path = 'currentUpdate'),
  starts_at    TIMESTAMP OPTIONS (path = 'startDateTime'),
  ends_at      TIMESTAMP OPTIONS (path = 'endDateTime'),
  corridors    TEXT[] OPTIONS (path = 'corridorIds'),
  longitude    DOUBLE OPTIONS (path = 'point[0]'),
  latitude     DOUBLE OPTIONS (path = 'point[1]'),
  streets      JSON,
  area         JSON OPTIONS (path = 'geometry')
) WITH (event_time = 'modified_at', dedup_key = 'id', partition_by = 'day', partitions = 1);

CREATE STREAM polls (
  polled_at TIMESTAMP NOT NULL OPTIONS (path = 'at'),
  listed    JSON[] OPTIONS (path = 'records')
) WITH (event_time = 'polled_at', partition_by = 'day', partitions = 1);

-- The shapes are most of the bytes, so they stay on disk, in the stream.
CREATE MATERIALIZED VIEW versions AS
SELECT id, modified_at, severity, category, sub_category, location, comments, advice, starts_at, ends_at, corridors,
       longitude, latitude
FROM disruptions;

CREATE MATERIALIZED VIEW poll_times AS
SELECT polled_at FROM polls;

CREATE MATERIALIZED VIEW latest_poll AS
SELECT max(polled_at) AS polled_at, last_value(listed ORDER BY polled_at) AS listed FROM polls;

CREATE VIEW sightings AS
SELECT polled_at, entry ->> 'id' AS id, TRY_CAST(entry ->> 'lastModifiedTime' AS TIMESTAMP) AS modified_at
FROM (SELECT polled_at, unnest(listed) AS entry FROM polls);

-- A row for each disruption in each poll. Comparing `polled_at` with a constant reads only those days' polls.
CREATE VIEW disruption_history AS
SELECT s.polled_at, v.*
FROM sightings s JOIN versions v ON v.id = s.id AND v.modified_at = s.modified_at;

CREATE VIEW current_disruptions AS
SELECT p.polled_at, v.*
FROM (SELECT polled_at, unnest(listed) AS entry FROM latest_poll) p
JOIN versions v ON v.id = entry ->> 'id' AND v.modified_at = TRY_CAST(entry ->> 'lastModifiedTime' AS TIMESTAMP);

-- It may have been absent from some polls in between.
CREATE MATERIALIZED VIEW lifetimes AS
SELECT id, min(polled_at) AS first_seen, max(polled_at) AS last_seen, count(*) AS polls FROM sightings GROUP BY id;
