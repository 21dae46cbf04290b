-- The questions of the Nexmark benchmark, q0 to q22. Windows of time are written with `date_bin` and window functions, and
-- q12 goes by the event's time, since a view cannot depend on when it is computed.

CREATE STREAM person (id BIGINT, name TEXT, city TEXT, state TEXT, created TIMESTAMP) WITH (event_time = 'created');
CREATE STREAM auction (id BIGINT, item TEXT, seller BIGINT, category BIGINT, opened TIMESTAMP, expires TIMESTAMP)
WITH (event_time = 'opened');
CREATE STREAM bid (auction BIGINT, bidder BIGINT, price BIGINT, channel TEXT, url TEXT, placed TIMESTAMP, extra TEXT)
WITH (event_time = 'placed');

CREATE MATERIALIZED VIEW q0 AS SELECT auction, bidder, price, placed, extra FROM bid;

CREATE MATERIALIZED VIEW q1 AS SELECT auction, bidder, 0.908 * price AS euros, placed FROM bid;

CREATE MATERIALIZED VIEW q2 AS SELECT auction, price FROM bid WHERE auction % 23 = 0;

CREATE MATERIALIZED VIEW q3 AS
SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');

CREATE MATERIALIZED VIEW q4 AS
SELECT category, avg(final) AS mean FROM (
  SELECT a.id, a.category, max(b.price) AS final FROM auction a, bid b
  WHERE a.id = b.auction AND b.placed BETWEEN a.opened AND a.expires GROUP BY 1, 2
) closed GROUP BY 1;

CREATE MATERIALIZED VIEW q5 AS
WITH counts AS (
  SELECT auction, date_bin(INTERVAL '2 seconds', placed, TIMESTAMPTZ '2025-01-01 00:00:00Z') - hop * INTERVAL '2 seconds' AS start,
         count(*) AS bids
  FROM bid, generate_series(0, 4) AS hops (hop) GROUP BY 1, 2
)
SELECT auction, start, bids FROM counts JOIN (SELECT start, max(bids) AS most FROM counts GROUP BY 1) best USING (start)
WHERE bids >= most;

CREATE MATERIALIZED VIEW q6 AS
SELECT seller, id, avg(price) OVER (PARTITION BY seller ORDER BY placed ROWS 9 PRECEDING) AS mean FROM (
  SELECT a.seller, a.id, b.price, b.placed, row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.placed) AS nth
  FROM auction a JOIN bid b ON a.id = b.auction AND b.placed BETWEEN a.opened AND a.expires
) ranked WHERE nth = 1;

CREATE MATERIALIZED VIEW q7 AS
SELECT b.auction, b.price, b.bidder, b.placed FROM bid b JOIN (
  SELECT date_bin(INTERVAL '10 seconds', placed, TIMESTAMPTZ '2025-01-01 00:00:00Z') AS start, max(price) AS highest
  FROM bid GROUP BY 1
) best ON b.price = highest AND b.placed >= start AND b.placed < start + INTERVAL '10 seconds';

CREATE MATERIALIZED VIEW q8 AS
SELECT p.id, p.name, p.start FROM (
  SELECT DISTINCT id, name, date_bin(INTERVAL '10 seconds', created, TIMESTAMPTZ '2025-01-01 00:00:00Z') AS start FROM person
) p JOIN (
  SELECT DISTINCT seller, date_bin(INTERVAL '10 seconds', opened, TIMESTAMPTZ '2025-01-01 00:00:00Z') AS start FROM auction
) a ON p.id = a.seller AND p.start = a.start;

CREATE MATERIALIZED VIEW q9 AS
SELECT id, item, seller, bidder, price, placed FROM (
  SELECT *, row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.placed) AS nth FROM auction a, bid b
  WHERE a.id = b.auction AND b.placed BETWEEN a.opened AND a.expires
) ranked WHERE nth <= 1;

CREATE MATERIALIZED VIEW q10 AS
SELECT auction, bidder, price, to_char(placed, '%Y-%m-%d') AS day, to_char(placed, '%H:%M') AS minute FROM bid;

CREATE MATERIALIZED VIEW q11 AS
SELECT bidder, count(*) AS bids, min(placed) AS start, max(placed) + INTERVAL '10 seconds' AS finish FROM (
  SELECT bidder, placed, count(*) FILTER (WHERE is_first) OVER (PARTITION BY bidder ORDER BY placed) AS visit FROM (
    SELECT bidder, placed, placed - lag(placed) OVER (PARTITION BY bidder ORDER BY placed) > INTERVAL '10 seconds' AS is_first
    FROM bid
  ) marked
) numbered GROUP BY bidder, visit;

CREATE MATERIALIZED VIEW q12 AS
SELECT bidder, date_bin(INTERVAL '10 seconds', placed, TIMESTAMPTZ '2025-01-01 00:00:00Z') AS start, count(*) AS bids
FROM bid GROUP BY 1, 2;

CREATE MATERIALIZED VIEW q13 AS
SELECT auction, bidder, price, side.label FROM bid
JOIN (SELECT n, 'side ' || n AS label FROM generate_series(0, 49) AS numbers (n)) side ON auction % 100 = side.n;

CREATE MATERIALIZED VIEW q14 AS
SELECT auction, bidder, 0.908 * price AS euros,
       CASE WHEN extract(hour FROM placed) BETWEEN 8 AND 18 THEN 'day' ELSE 'other' END AS period,
       length(extra) - length(replace(extra, 'c', '')) AS letters
FROM bid WHERE 0.908 * price > 1000 AND 0.908 * price < 50000;

CREATE MATERIALIZED VIEW q15 AS
SELECT to_char(placed, '%Y-%m-%d') AS day, count(*) AS bids, count(*) FILTER (WHERE price < 10000) AS low_bids,
       count(DISTINCT bidder) AS bidders, count(DISTINCT bidder) FILTER (WHERE price >= 10000) AS high_bidders,
       count(DISTINCT auction) AS auctions, count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions
FROM bid GROUP BY 1;

CREATE MATERIALIZED VIEW q16 AS
SELECT channel, to_char(placed, '%Y-%m-%d') AS day, max(to_char(placed, '%H:%M')) AS minute, count(*) AS bids,
       count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders, count(DISTINCT auction) AS auctions
FROM bid GROUP BY 1, 2;

CREATE MATERIALIZED VIEW q17 AS
SELECT auction, to_char(placed, '%Y-%m-%d') AS day, count(*) AS bids, count(*) FILTER (WHERE price < 10000) AS low_bids,
       min(price) AS lowest, max(price) AS highest, avg(price) AS mean, sum(price) AS total
FROM bid GROUP BY 1, 2;

CREATE MATERIALIZED VIEW q18 AS
SELECT auction, bidder, price, channel, url, placed FROM (
  SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY placed DESC) AS nth FROM bid
) ranked WHERE nth <= 1;

CREATE MATERIALIZED VIEW q19 AS
SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, placed) AS nth FROM bid) ranked
WHERE nth <= 10;

CREATE MATERIALIZED VIEW q20 AS
SELECT auction, bidder, price, channel, placed, item, seller, expires FROM bid JOIN auction ON auction = id WHERE category = 10;

CREATE MATERIALIZED VIEW q21 AS
SELECT auction, bidder, price,
       CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' ELSE regexp_replace(url, '.*channel_id=([^&]*).*', '\1') END AS channel_id
FROM bid WHERE url LIKE '%channel_id=%' OR lower(channel) IN ('apple', 'google');

CREATE MATERIALIZED VIEW q22 AS
SELECT auction, bidder, split_part(url, '/', 4) AS first, split_part(url, '/', 5) AS second, split_part(url, '/', 6) AS third FROM bid;
