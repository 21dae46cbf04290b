"""`ASOF JOIN` equals DuckDB's, as views and ad hoc."""

from shuffling import connect
from timing import check_as_views_and_ad_hoc

STREAMS = """
CREATE STREAM payments (id BIGINT, currency TEXT, shop INT, ts TIMESTAMP, total INT);
CREATE STREAM rates (currency TEXT, ts TIMESTAMP, rate INT, number BIGINT);
CREATE STREAM fees (
  id BIGINT PRIMARY KEY, shop INT, ts TIMESTAMP, fee INT, seq BIGINT, gone BOOLEAN
) WITH (version = 'seq', deleted = 'gone');
"""
ROWS = {
    "payments": "FROM events",
    "rates": "FROM events",
    "fees": "FROM (FROM events QUALIFY seq = max(seq) OVER (PARTITION BY id)) WHERE NOT gone",
}
# Times are multiples of 20 minutes, so many are equal, or on the hour. They lie round the start of 1970 and round the
# end of Oslo's summer time. One currency has no rate, and another has so few that a match is days away. No two rates or
# fees have the same key and time, since DuckDB may take either.
EVENTS = """
CREATE MACRO pick(n, salt, choices) AS (hash(n * 100 + salt) % choices)::INT;
CREATE MACRO or_null(n, salt, value) AS if(pick(n, salt, 20) = 0, NULL, value);
CREATE MACRO moment(slot) AS
  if(slot < 100, TIMESTAMPTZ '1969-12-31 10:00:00Z', TIMESTAMPTZ '2025-10-23 12:00:00Z') + to_minutes(20 * slot);
CREATE TABLE all_payments AS
SELECT n AS id, or_null(n, 1, ['EUR', 'NOK', 'ISK', 'XXX'][1 + pick(n, 2, 4)]) AS currency, pick(n, 3, 3) AS shop,
       or_null(n, 4, moment(pick(n, 5, 300))) AS ts, pick(n, 6, 100) AS total
FROM range(400) AS numbers (n);
CREATE TABLE all_rates AS
SELECT or_null(n, 7, if(n % 97 = 11, 'ISK', if(pick(n, 8, 5) = 0, 'NOK', 'EUR'))) AS currency,
       or_null(n, 9, moment(n)) AS ts, or_null(n, 10, 1 + pick(n, 11, 50)) AS rate, n AS number
FROM range(5, 295) AS numbers (n) WHERE pick(n, 12, 3) > 0 OR n % 97 = 11;
CREATE TABLE all_fees AS
SELECT pick(n, 13, 50)::BIGINT AS id, pick(n, 14, 3) AS shop, moment(n * 7 % 300) AS ts, pick(n, 15, 9) AS fee,
       n AS seq, pick(n, 16, 4) = 0 AS gone
FROM range(150) AS numbers (n);
"""
PRICED = "SELECT p.id, r.ts, r.rate FROM payments p"
QUERIES = {
    "at_or_before": f"{PRICED} ASOF JOIN rates r ON p.currency = r.currency AND p.ts >= r.ts",
    "strictly_before": f"{PRICED} ASOF LEFT JOIN rates r ON p.currency = r.currency AND r.ts < p.ts",
    "at_or_after": f"{PRICED} ASOF LEFT JOIN rates r ON p.ts <= r.ts AND r.currency = p.currency",
    "strictly_after": f"{PRICED} ASOF JOIN rates r ON p.currency = r.currency AND p.ts < r.ts",
    "with_no_key": f"{PRICED} ASOF LEFT JOIN rates r ON p.ts >= r.ts",
    "by_using": "SELECT id, currency, ts, rate FROM payments ASOF LEFT JOIN rates USING (currency, ts)",
    "by_a_number": f"{PRICED} ASOF JOIN rates r ON p.currency = r.currency AND p.id > r.number",
    # The condition must not choose among the rates before the nearest is found.
    "filtered_afterwards": f"""{PRICED} ASOF JOIN rates r ON p.currency = r.currency AND p.ts >= r.ts
        WHERE r.rate > 20 AND p.ts - r.ts < INTERVAL '2 hours'""",
    "changing_on_the_left": """SELECT f.id, r.rate FROM fees f
        ASOF LEFT JOIN rates r ON f.shop = r.number % 3 AND f.ts - INTERVAL '90 minutes' >= r.ts""",
    "chained": """SELECT p.id, r.rate, f.fee, later.rate AS later FROM payments p
        ASOF LEFT JOIN rates r ON p.currency = r.currency AND p.ts >= r.ts
        ASOF JOIN fees f ON p.shop = f.shop AND p.ts >= f.ts
        ASOF LEFT JOIN rates later ON r.currency = later.currency AND f.ts < later.ts""",
    "summed": """SELECT p.shop, count(*) AS n, sum(p.total * f.fee) AS fees FROM payments p
        ASOF JOIN fees f ON p.shop = f.shop AND p.ts >= f.ts GROUP BY 1""",
}


def test_as_of_joins_equal_duckdb(project):
    oracle = connect()
    oracle.execute(EVENTS)
    check_as_views_and_ad_hoc(project, oracle, STREAMS, ROWS, {name: (sql, sql) for name, sql in QUERIES.items()})
