-- Will an ad be clicked? Its click comes up to 20 minutes after its impression, in another stream.
CREATE SOURCE ad_slots INTO impressions WITH (connection = 'ads', table = 'impressions', incrementing = 'id', every = '1s');

CREATE STREAM impressions (
  id       BIGINT NOT NULL,
  shown_at TIMESTAMP NOT NULL,
  campaign INT NOT NULL,
  slot     TEXT NOT NULL
) WITH (event_time = 'shown_at', topic = '${CLICKS_NAME:-clicks}_impressions', partitions = 2);

-- EXISTS keeps one row for an impression that is clicked twice, where a LEFT JOIN would give two.
CREATE VIEW outcomes AS
SELECT i.*, EXISTS (SELECT 1 FROM clicks c WHERE c.impression = i.id) AS clicked
FROM impressions i;

-- Without `label_wait`, each impression would be learned at once, as not clicked.
-- The campaign is cast to text, which gives each a weight of its own.
CREATE MODEL ctr WITH (label = 'clicked', event_time = 'shown_at', label_wait = '30m') AS
SELECT shown_at, clicked, CAST(campaign AS TEXT) AS campaign, slot
FROM outcomes;
