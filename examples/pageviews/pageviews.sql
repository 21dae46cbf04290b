-- A browser may send a view twice. Its id and its time make it count once.
CREATE STREAM pageviews (
  id      BIGINT NOT NULL,
  at      TIMESTAMP NOT NULL,
  visitor TEXT NOT NULL,
  url     TEXT NOT NULL,
  channel TEXT -- what brought the visitor
) WITH (event_time = 'at', dedup_key = 'id');

CREATE MATERIALIZED VIEW daily AS
SELECT url, CAST(at AS DATE) AS day, count(*) AS views, count(DISTINCT visitor) AS visitors
FROM pageviews
GROUP BY url, day;

CREATE MATERIALIZED VIEW traffic AS
SELECT date_bin(INTERVAL '5 seconds', at) AS moment, count(*) AS views
FROM pageviews
GROUP BY moment;

-- When each visitor first reached each step.
CREATE MATERIALIZED VIEW journeys AS
SELECT visitor,
       min(at) FILTER (WHERE url = '/')        AS home,
       min(at) FILTER (WHERE url = '/pricing') AS pricing,
       min(at) FILTER (WHERE url = '/signup')  AS signup,
       min(at) FILTER (WHERE url = '/welcome') AS welcome
FROM pageviews
GROUP BY visitor;

-- The visitors who took the steps in order, whatever order their events arrived in.
CREATE MATERIALIZED VIEW funnel AS
SELECT count(home) AS home,
       count(*) FILTER (WHERE home < pricing) AS pricing,
       count(*) FILTER (WHERE home < pricing AND pricing < signup) AS signup,
       count(*) FILTER (WHERE home < pricing AND pricing < signup AND signup < welcome) AS welcome
FROM journeys;
