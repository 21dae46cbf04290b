"""Nexmark's 23 questions as views over three streams of generated events."""

from pathlib import Path

from shuffling import check_across_cuts, connect, views_in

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
CREATE MACRO date_bin(length, time, origin) AS time_bucket(length, time, origin);
CREATE MACRO to_char(time, pattern) AS strftime(time, pattern);
"""


def test_each_view_equals_duckdb_at_each_level(project):
    oracle = connect()
    oracle.execute(EVENTS)
    project.apply(SQL)
    assert list(views_in(SQL)) == [f"q{number}" for number in range(23)]
    check_across_cuts(project, oracle, dict.fromkeys(["person", "auction", "bid"], "FROM events"), views_in(SQL))
    project.run("verify")
