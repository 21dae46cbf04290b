-- The questions of the Nexmark benchmark, in the constructs and functions that Flink's users write them with. q12 goes by the
-- event's time and q13 has no FOR SYSTEM_TIME, since a view cannot depend on when it is computed. q14 has no user function.

CREATE STREAM person (id BIGINT, name VARCHAR, city VARCHAR, state VARCHAR, created TIMESTAMP(3)) WITH (event_time = 'created');
CREATE STREAM auction (id BIGINT, item VARCHAR, seller BIGINT, category BIGINT, opened TIMESTAMP(3), expires TIMESTAMP(3))
WITH (event_time = 'opened');
CREATE STREAM bid (auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR, placed TIMESTAMP(3), extra VARCHAR)
WITH (event_time = 'placed');

CREATE MATERIALIZED VIEW q0 AS SELECT auction, bidder, price, placed, extra FROM bid;

CREATE MATERIALIZED VIEW q1 AS SELECT auction, bidder, 0.908 * price AS euros, placed FROM bid;

CREATE MATERIALIZED VIEW q2 AS SELECT auction, price FROM bid WHERE MOD(auction, 23) = 0;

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
  SELECT auction, window_start AS began, window_end AS ended, count(*) AS bids
  FROM TABLE(HOP(TABLE bid, DESCRIPTOR(placed), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY auction, window_start, window_end
)
SELECT c.auction, c.began, c.bids FROM counts c JOIN (SELECT began, ended, max(bids) AS most FROM counts GROUP BY began, ended) best
ON c.began = best.began AND c.ended = best.ended AND c.bids >= best.most;

CREATE MATERIALIZED VIEW q6 AS
SELECT seller, id, avg(price) OVER (PARTITION BY seller ORDER BY placed ROWS 9 PRECEDING) AS mean FROM (
  SELECT a.seller, a.id, b.price, b.placed, row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.placed) AS nth
  FROM auction a JOIN bid b ON a.id = b.auction AND b.placed BETWEEN a.opened AND a.expires
) ranked WHERE nth = 1;

CREATE MATERIALIZED VIEW q7 AS
SELECT b.auction, b.price, b.bidder, b.placed FROM bid b JOIN (
  SELECT window_end AS ended, max(price) AS highest FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(placed), INTERVAL '10' SECOND))
  GROUP BY window_start, window_end
) best ON b.price = best.highest WHERE b.placed BETWEEN best.ended - INTERVAL '10' SECOND AND best.ended;

CREATE MATERIALIZED VIEW q8 AS
SELECT p.id, p.name, p.began FROM (
  SELECT id, name, window_start AS began FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(created), INTERVAL '10' SECOND))
  GROUP BY id, name, window_start, window_end
) p JOIN (
  SELECT seller, window_start AS began FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(opened), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end
) a ON p.id = a.seller AND p.began = a.began;

CREATE MATERIALIZED VIEW q9 AS
SELECT id, item, seller, bidder, price, placed FROM (
  SELECT *, row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.placed) AS nth FROM auction a, bid b
  WHERE a.id = b.auction AND b.placed BETWEEN a.opened AND a.expires
) WHERE nth <= 1;

CREATE MATERIALIZED VIEW q10 AS
SELECT auction, bidder, price, DATE_FORMAT(placed, 'yyyy-MM-dd') AS `day`, DATE_FORMAT(placed, 'HH:mm') AS `minute` FROM bid;

CREATE MATERIALIZED VIEW q11 AS
SELECT b.bidder, count(*) AS bids, SESSION_START(b.`placed`, INTERVAL '10' SECOND) AS began,
       SESSION_END(`Placed`, INTERVAL '10' SECOND) AS ended
FROM bid b GROUP BY b.bidder, SESSION(b.`placed`, INTERVAL '10' SECOND);

CREATE MATERIALIZED VIEW q12 AS
SELECT bidder, TUMBLE_START(placed, INTERVAL '10' SECOND) AS began, count(*) AS bids
FROM bid GROUP BY bidder, TUMBLE(placed, INTERVAL '10' SECOND);

CREATE MATERIALIZED VIEW q13 AS
SELECT auction, bidder, price, side.label FROM bid
JOIN (SELECT n, 'side ' || n AS label FROM generate_series(0, 49) AS numbers (n)) side ON MOD(auction, 100) = side.n;

CREATE MATERIALIZED VIEW q14 AS
SELECT auction, bidder, 0.908 * price AS euros,
       CASE WHEN HOUR(placed) >= 20 THEN 'evening' ELSE 'other' END AS period,
       length(extra) - length(replace(extra, 'c', '')) AS letters
FROM bid WHERE 0.908 * price > 1000 AND 0.908 * price < 50000;

CREATE MATERIALIZED VIEW q15 AS
SELECT DATE_FORMAT(placed, 'yyyy-MM-dd') AS `day`, count(*) AS bids, count(*) FILTER (WHERE price < 10000) AS low_bids,
       count(DISTINCT bidder) AS bidders, count(DISTINCT bidder) FILTER (WHERE price >= 10000) AS high_bidders,
       count(DISTINCT auction) AS auctions, count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions
FROM bid GROUP BY DATE_FORMAT(placed, 'yyyy-MM-dd');

CREATE MATERIALIZED VIEW q16 AS
SELECT channel, DATE_FORMAT(placed, 'yyyy-MM-dd') AS `day`, max(DATE_FORMAT(placed, 'HH:mm')) AS `minute`, count(*) AS bids,
       count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders, count(DISTINCT auction) AS auctions
FROM bid GROUP BY 1, 2;

CREATE MATERIALIZED VIEW q17 AS
SELECT auction, DATE_FORMAT(placed, 'yyyy-MM-dd') AS `day`, count(*) AS bids, count(*) FILTER (WHERE price < 10000) AS low_bids,
       min(price) AS lowest, max(price) AS highest, avg(price) AS mean, sum(price) AS total
FROM bid GROUP BY 1, 2;

CREATE MATERIALIZED VIEW q18 AS
SELECT auction, bidder, price, channel, url, placed FROM (
  SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY placed DESC) AS nth FROM bid
) WHERE nth <= 1;

CREATE MATERIALIZED VIEW q19 AS
SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, placed) AS nth FROM bid) ranked
WHERE nth <= 10;

CREATE MATERIALIZED VIEW q20 AS
SELECT auction, bidder, price, channel, placed, item, seller, expires FROM bid JOIN auction ON auction = id WHERE category = 10;

CREATE MATERIALIZED VIEW q21 AS
SELECT auction, bidder, price,
       CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' ELSE REGEXP_EXTRACT(url, '([?&])channel_id=(\d+)', 2) END AS channel_id
FROM bid WHERE REGEXP_EXTRACT(url, '([?&])channel_id=(\d+)', 2) IS NOT NULL OR lower(channel) IN ('apple', 'google');

CREATE MATERIALIZED VIEW q22 AS
SELECT auction, bidder, SPLIT_INDEX(url, '/', 3) AS first, SPLIT_INDEX(url, '/', 4) AS second, SPLIT_INDEX(url, '/', 5) AS third FROM bid;

-- The windows in GROUP BY, as older versions of Flink have them.

CREATE MATERIALIZED VIEW q5_grouped AS
SELECT auction, HOP_START(placed, INTERVAL '2' SECOND, INTERVAL '10' SECOND) AS began,
       HOP_END(placed, INTERVAL '2' SECOND, INTERVAL '10' SECOND) AS ended, count(*) AS bids
FROM bid GROUP BY auction, HOP(placed, INTERVAL '2' SECOND, INTERVAL '10' SECOND);

CREATE MATERIALIZED VIEW q7_grouped AS
SELECT TUMBLE_ROWTIME(placed, INTERVAL '10' SECOND) AS last_moment, max(price) AS highest
FROM bid GROUP BY TUMBLE(placed, INTERVAL '10' SECOND);

-- What RisingWave's users write differently.

CREATE MATERIALIZED VIEW q5_risingwave AS
SELECT auction, began, bids FROM (
  SELECT bid.auction, window_start AS began, count(*) AS bids
  FROM HOP(bid, placed, INTERVAL '2' SECOND, INTERVAL '10' SECOND) GROUP BY window_start, bid.auction
) counts JOIN (
  SELECT began AS best_began, max(bids) AS most FROM (
    SELECT window_start AS began, count(*) AS bids
    FROM HOP(bid, placed, INTERVAL '2' SECOND, INTERVAL '10' SECOND) GROUP BY bid.auction, window_start
  ) GROUP BY began
) best ON began = best_began AND bids >= most;

CREATE MATERIALIZED VIEW q7_risingwave AS
SELECT b.auction, b.price, b.bidder, b.placed FROM bid b JOIN (
  SELECT window_end AS ended, max(price) AS highest FROM TUMBLE(bid, placed, INTERVAL '10' SECOND) GROUP BY window_end
) best ON b.price = best.highest WHERE b.placed BETWEEN best.ended - INTERVAL '10' SECOND AND best.ended;

CREATE MATERIALIZED VIEW q10_risingwave AS
SELECT auction, bidder, price, to_char(placed, 'YYYY-MM-DD') AS date, to_char(placed, 'HH:MI') AS time,
       extract(hour FROM placed) AS hour
FROM bid;

CREATE MATERIALIZED VIEW q21_risingwave AS
SELECT auction, (regexp_match(url, '([?&])channel_id=(\d+)'))[2] AS channel_id, split_part(url, '/', 4) AS first FROM bid;

-- Three of the questions that RisingWave adds: a comparison with a total, an anti join, and the first few of all.

CREATE MATERIALIZED VIEW q102 AS
SELECT a.id, a.item, count(*) AS bids FROM auction a JOIN bid b ON a.id = b.auction GROUP BY a.id, a.item
HAVING count(*) >= (SELECT count(*) / count(DISTINCT auction) FROM bid);

CREATE MATERIALIZED VIEW q104 AS
SELECT id, item FROM auction WHERE id NOT IN (SELECT auction FROM bid GROUP BY auction HAVING count(*) < 12);

CREATE MATERIALIZED VIEW q105 AS
SELECT a.id, count(*) AS bids FROM auction a JOIN bid b ON a.id = b.auction GROUP BY a.id ORDER BY bids DESC, a.id LIMIT 20;
