CREATE SOURCE ad_server INTO clicks WITH (connection = 'ads', table = 'clicks', incrementing = 'id', every = '1s');

-- No dedup_key is needed, since the source's cursor is committed together with its records.
CREATE STREAM clicks (
  id                    BIGINT NOT NULL,
  clicked_at            TIMESTAMP NOT NULL,
  campaign              INT NOT NULL,
  cost                  DECIMAL(8,4) NOT NULL,
  enrichment_parameters TEXT,
  impression            BIGINT  -- null unless the site reports its impressions
) WITH (event_time = 'clicked_at', format = 'avro-confluent', topic = '${CLICKS_NAME:-clicks}', partitions = 2);

-- Cassandra takes no null in a key, so `os` and `is_fake` have defaults.
CREATE VIEW enriched AS
SELECT id, clicked_at, CAST(clicked_at AS DATE) AS day, campaign, cost,
       left(pair_value(enrichment_parameters, 'device'), 20)                  AS device,
       coalesce(left(pair_value(enrichment_parameters, 'os'), 20), 'unknown') AS os,
       left(pair_value(enrichment_parameters, 'country'), 2)                  AS country,
       left(pair_value(enrichment_parameters, 'isp'), 30)                     AS isp,
       coalesce(pair_value(enrichment_parameters, 'fake') = '1', false)       AS is_fake
FROM clicks;

CREATE MATERIALIZED VIEW campaign_hours AS
SELECT campaign, date_trunc('hour', clicked_at) AS hour, count(*) AS clicks,
       count(*) FILTER (WHERE is_fake) AS fakes, sum(cost) AS cost
FROM enriched
GROUP BY campaign, hour;

CREATE MATERIALIZED VIEW campaigns AS
SELECT campaign, sum(clicks) AS clicks, sum(fakes) AS fakes, sum(cost) AS cost
FROM campaign_hours
GROUP BY campaign;

CREATE SINK to_lake WITH (connection = 'lake', path = 'clicks', every = '10s') AS
SELECT * FROM enriched;

CREATE SINK to_cassandra WITH (connection = 'apps', table = 'clicks', primary_key = '(os, is_fake), day, id') AS
SELECT * FROM enriched;
