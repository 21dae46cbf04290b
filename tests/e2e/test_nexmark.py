"""Nexmark's questions, in Flink's and RisingWave's spellings, as views over three streams of generated events."""

from pathlib import Path

from shuffling import check_across_cuts, connect, views_in
from timing import sessions, windows

SQL = Path(__file__).with_name("nexmark.sql").read_text()
# Two minutes round a midnight. A bid is for one of the latest auctions, whose seller is one of the latest people.
EVENTS = """
CREATE MACRO pick(n, salt, choices) AS (hash(n, salt) % choices)::BIGINT;
CREATE MACRO moment(milliseconds) AS TIMESTAMPTZ '2025-03-01 23:59:00Z' + to_milliseconds(milliseconds);
CREATE TABLE all_person AS
SELECT n AS id, 'person ' || n AS name, 'city ' || n % 7 AS city, ['OR', 'ID', 'CA', 'WA'][1 + pick(n, 1, 4)] AS state,
       moment(2000 * n) AS created
FROM range(60) AS numbers (n);
CREATE TABLE all_auction AS
SELECT n AS id, 'item ' || n AS item, n // 3 - pick(n, 2, 4) AS seller, 10 + pick(n, 3, 3) AS category,
       moment(666 * n) AS opened, moment(666 * n + 1000 + pick(n, 4, 6000)) AS expires
FROM range(180) AS numbers (n);
CREATE TABLE all_bid AS
SELECT n // 15 - pick(n, 5, 6) AS auction, pick(n, 6, 60) AS bidder, 100 * pick(n, 7, 900) AS price,
       ['Apple', 'Google', 'Other'][1 + pick(n, 8, 3)] AS channel,
       'https://shop.example/a' || n % 5 || '/b/c' || n % 3 || '/item?q=1' || if(n % 2, '&channel_id=' || n, '') AS url,
       moment(44 * n) AS placed, md5(n::TEXT)[:8] AS extra
FROM range(2700) AS numbers (n);
CREATE MACRO date_format(time, pattern) AS strftime(time, MAP {'yyyy-MM-dd': '%Y-%m-%d', 'HH:mm': '%H:%M'}[pattern]);
CREATE MACRO to_char(time, pattern) AS strftime(time, MAP {'YYYY-MM-DD': '%Y-%m-%d', 'HH:MI': '%I:%M'}[pattern]);
CREATE MACRO split_index(text, separator, nth) AS split_part(text, separator, nth + 1);
"""
HOPPING, TUMBLING = windows("bid", "placed", 2, 10), windows("bid", "placed", 10, 10)
HOTTEST = f"""
SELECT auction, window_start, count(*) AS bids FROM {HOPPING} GROUP BY 1, 2
QUALIFY bids = max(bids) OVER (PARTITION BY window_start)"""
HIGHEST = f"""
SELECT auction, price, bidder, placed
FROM bid, (SELECT window_start, window_end, max(price) AS high FROM {TUMBLING} GROUP BY ALL)
WHERE price = high AND placed BETWEEN window_start AND window_end"""
CHANNEL = "nullif(split_part(url, 'channel_id=', 2), '')"
# The questions that DuckDB cannot read as they are, or reads otherwise.
FOR_DUCKDB = {
    "q5": HOTTEST,
    "q7": HIGHEST,
    "q8": """SELECT DISTINCT p.id, name, time_bucket(INTERVAL '10 seconds', created) AS began FROM person p, auction
             WHERE p.id = seller AND began = time_bucket(INTERVAL '10 seconds', opened)""",
    "q11": f"""SELECT bidder, count(*), window_start, window_end FROM {sessions("bid", "placed", 10, "bidder")}
               GROUP BY ALL""",
    "q12": f"SELECT bidder, window_start, count(*) FROM {TUMBLING} GROUP BY ALL",
    "q21": f"""SELECT auction, bidder, price,
                      CASE channel WHEN 'Apple' THEN '0' WHEN 'Google' THEN '1' ELSE {CHANNEL} END AS id
               FROM bid WHERE id IS NOT NULL""",
    "q5_grouped": f"SELECT auction, window_start, window_end, count(*) FROM {HOPPING} GROUP BY ALL",
    "q7_grouped": f"SELECT window_end - INTERVAL '1 millisecond', max(price) FROM {TUMBLING} GROUP BY ALL",
    "q5_risingwave": HOTTEST,
    "q7_risingwave": HIGHEST,
    "q21_risingwave": f"SELECT auction, {CHANNEL}, split_part(url, '/', 4) FROM bid",
    "q102": views_in(SQL)["q102"].replace(" / ", " // "),
}


def test_each_view_equals_duckdb_at_each_level(project):
    oracle = connect()
    oracle.execute(EVENTS)
    project.apply(SQL)
    queries = {name: query.replace("`", '"') for name, query in views_in(SQL).items()}
    assert list(queries)[:23] == [f"q{number}" for number in range(23)]
    check_across_cuts(project, oracle, dict.fromkeys(["person", "auction", "bid"], "FROM events"), queries | FOR_DUCKDB)
    project.run("verify")
