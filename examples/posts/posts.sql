CREATE STREAM posts (
  id       BIGINT NOT NULL,
  at       TIMESTAMP NOT NULL,
  author   TEXT NOT NULL,
  language TEXT NOT NULL,
  topic    TEXT,
  text     TEXT NOT NULL,
  likes    INT
) WITH (event_time = 'at', dedup_key = 'id');

-- The filter. The console shows its condition as a tree, and can change it while it runs.
CREATE SINK english_posts WITH (connection = 'lake', every = '5s') AS
SELECT * FROM posts
WHERE language = 'en';

CREATE MATERIALIZED VIEW languages AS
SELECT date_bin(INTERVAL '10 seconds', at) AS moment, language, count(*) AS posts, sum(likes) AS likes
FROM posts
GROUP BY moment, language;

CREATE MODEL popular WITH (label = 'is_popular') AS
SELECT likes >= 20 AS is_popular, language, topic, length(text) AS characters FROM posts;
