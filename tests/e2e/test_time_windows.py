"""Tumbling and hopping windows, sessions, funnels and gap filling equal DuckDB's, as views and ad hoc."""

import gzip

from shuffling import connect
from test_weblog import BROKEN_LINE
from timing import check_as_views_and_ad_hoc, funnel, sessions, windows

MINUTE, HOUR, DAY = 60, 3600, 86400
STREAMS = """
CREATE STREAM clicks (id BIGINT, ts TIMESTAMP, visitor INT, page TEXT, amount INT);
CREATE STREAM carts (
  id BIGINT PRIMARY KEY, ts TIMESTAMP, visitor INT, amount INT, seq BIGINT, gone BOOLEAN
) WITH (version = 'seq', deleted = 'gone');
"""
ROWS = {
    "clicks": "FROM events",
    "carts": "FROM (FROM events QUALIFY seq = max(seq) OVER (PARTITION BY id)) WHERE NOT gone",
}
# Three days round each of Oslo's clock changes, and round the start of 1970. Times are multiples of five minutes, so
# many events fall on a window's edge, or exactly one gap apart.
EVENTS = """
CREATE MACRO pick(n, salt, choices) AS (hash(n * 100 + salt) % choices)::INT;
CREATE MACRO or_null(n, salt, value) AS if(pick(n, salt, 25) = 0, NULL, value);
CREATE MACRO moment(n) AS
  ['2025-03-29', '2025-10-25', '1969-12-30'][1 + n % 3]::TIMESTAMPTZ + to_minutes(5 * pick(n, 1, 864));
CREATE TABLE all_clicks AS
SELECT n AS id, or_null(n, 2, moment(n)) AS ts, or_null(n, 3, pick(n, 4, 1 + pick(n, 5, 20))) AS visitor,
       ['home', 'pricing', 'signup', 'blog'][1 + pick(n, 6, 4)] AS page, or_null(n, 7, pick(n, 8, 60) - 10) AS amount
FROM range(600) AS numbers (n);
CREATE TABLE all_carts AS
SELECT pick(n, 9, 120)::BIGINT AS id, or_null(n, 2, moment(3 * n)) AS ts, pick(n, 4, 4) AS visitor,
       pick(n, 8, 60) AS amount, n AS seq, pick(n, 10, 5) = 0 AS gone
FROM range(300) AS numbers (n);
CREATE MACRO oslo(time) AS time AT TIME ZONE 'Europe/Oslo';
"""
OSLO = "ts AT TIME ZONE 'Europe/Oslo'"
ADDED = """count(*) AS n, count(amount) AS known, sum(amount) AS total, avg(amount) AS mean,
  sum(amount) FILTER (WHERE page = 'home') AS home"""
MERGED = """min(amount) AS low, max(page) AS last, bool_or(amount > 45) AS any_large, bit_xor(id) AS mixed,
  count(DISTINCT visitor) AS visitors, count(DISTINCT page) FILTER (WHERE amount > 20) AS pages,
  sum(DISTINCT amount) AS once, avg(amount) AS mean"""
REPEATED = (
    "stddev(amount) AS spread, median(amount) AS middle, array_agg(id ORDER BY id) AS ids, max_by(page, id) AS newest"
)
BOUNDS = "window_start, window_end"


def case(query, ours, theirs):
    """`query` has `{}` where the rows with their windows go."""
    return query.format(ours), query.format(theirs)


def grouped(aggregates, keys=BOUNDS):
    return f"SELECT {keys}, {aggregates} FROM {{}} GROUP BY {keys}"


def hop(slide, size, offset=0, rows="clicks"):
    lengths = ", ".join(f"INTERVAL '{length} seconds'" for length in (slide, size, offset))
    return f"HOP({rows}, ts, {lengths})", windows(rows, "ts", slide, size, offset)


def local_windows(starts, length):
    """`starts` gives readings of Oslo's clock."""
    return f"""(
      SELECT *, oslo(start) AS window_start, oslo(start + INTERVAL '{length}') AS window_end
      FROM clicks, ({starts}) starts (start) WHERE ts >= window_start AND ts < window_end
    )"""


LOCAL_DAYS = """
SELECT DISTINCT date_trunc('day', oslo(ts)) - back * INTERVAL '1 day' FROM clicks, range(3) AS days (back)
"""
COUNTED = grouped("count(*) AS n, sum(amount) AS total")
BY_VISITOR = grouped("count(*) AS n, sum(amount) AS total", f"visitor, {BOUNDS}")

WINDOWS = {
    "tumbled": case(grouped(ADDED), "TUMBLE(clicks, ts, INTERVAL '7 hours')", windows("clicks", "ts", *[7 * HOUR] * 2)),
    "tumbled_rows": case(
        "SELECT * FROM {}",
        "TUMBLE(clicks, ts, INTERVAL '1 hour', INTERVAL '-10 minutes')",
        windows("clicks", "ts", HOUR, HOUR, -10 * MINUTE),
    ),
    "hop_added": case(grouped(ADDED), *hop(HOUR, 4 * HOUR)),
    "hop_uneven": case(grouped(ADDED, f"page, {BOUNDS}"), *hop(2 * HOUR, 5 * HOUR, 25 * MINUTE)),
    "hop_with_holes": case(grouped(ADDED), *hop(3 * HOUR, 2 * HOUR)),
    "hop_merged": case(grouped(MERGED), *hop(2 * HOUR, 5 * HOUR)),
    "hop_repeated": case(grouped(REPEATED), *hop(2 * HOUR, 3 * HOUR)),
    "hop_rows": case(f"SELECT id, {BOUNDS} FROM {{}} WHERE page = 'blog'", *hop(2 * HOUR, 3 * HOUR)),
    # With this few values, a distinct sketch is exact.
    "hop_sketched": (
        f"""SELECT window_end, approx_distinct(visitor) AS direct, sketch_distinct(distinct_sketch(amount)) AS sketched
            FROM {hop(HOUR, 6 * HOUR)[0]} GROUP BY 1""",
        f"SELECT window_end, count(DISTINCT visitor), count(DISTINCT amount) FROM {hop(HOUR, 6 * HOUR)[1]} GROUP BY 1",
    ),
    "hop_chosen": case(
        """SELECT window_start, count(*) AS n, max(amount) AS high FROM {}
           WHERE extract(hour FROM window_start) < 12 AND ts < window_start + INTERVAL '150 minutes' AND amount > 0
           GROUP BY 1 HAVING count(*) > 1""",
        *hop(HOUR, 4 * HOUR),
    ),
    "hop_read_by_aggregates": case(
        "SELECT page, count(*) AS n, sum(extract(epoch FROM ts - window_start)) AS seconds FROM {} GROUP BY 1",
        *hop(HOUR, 3 * HOUR),
    ),
    "hop_of_changing_rows": case(
        grouped("count(*) AS n, avg(amount) AS mean, max(amount) AS high"), *hop(HOUR, 3 * HOUR, rows="carts")
    ),
    "hop_joined": tuple(
        f"""SELECT a.window_start, visitor, count(*) AS pairs, sum(b.amount) AS total
            FROM {a} a JOIN {b} b USING (visitor, window_start) GROUP BY 1, 2"""
        for a, b in zip(hop(HOUR, 3 * HOUR), hop(HOUR, 2 * HOUR, rows="carts"), strict=True)
    ),
    "cumulated": case(
        grouped(ADDED),
        "TABLE(CUMULATE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' HOUR, INTERVAL '20' HOUR, INTERVAL '25' MINUTE))",
        f"""(
          SELECT * EXCLUDE (window_end), window_start + to_hours(hours) AS window_end
          FROM {windows("clicks", "ts", 20 * HOUR, 20 * HOUR, 25 * MINUTE)}, range(5, 21, 5) AS steps (hours)
          WHERE ts < window_start + to_hours(hours)
        )""",
    ),
    "local_days": case(COUNTED, f"TUMBLE(clicks, {OSLO}, INTERVAL '1 day')", local_windows(LOCAL_DAYS, "1 day")),
    "local_hops": case(
        COUNTED, f"HOP(clicks, {OSLO}, INTERVAL '1 day', INTERVAL '2 days')", local_windows(LOCAL_DAYS, "2 days")
    ),
    "local_months": case(
        COUNTED,
        f"TUMBLE(clicks, {OSLO}, INTERVAL '1 month')",
        local_windows("SELECT DISTINCT date_trunc('month', oslo(ts))::TIMESTAMP FROM clicks", "1 month"),
    ),
    # The hour that the clock repeats is two windows.
    "local_hours": case(
        COUNTED,
        f"HOP(clicks, {OSLO}, INTERVAL '1 hour', INTERVAL '2 hours')",
        windows("clicks", "ts", HOUR, 2 * HOUR),
    ),
    "local_bounds": case(
        """SELECT id, extract(epoch FROM ts - window_start) AS seconds FROM {}
           WHERE ts >= window_start AND ts < window_end""",
        f"TUMBLE(clicks, {OSLO}, INTERVAL '1 hour')",
        windows("clicks", "ts", HOUR, HOUR),
    ),
    "half_hours": case(
        COUNTED,
        "TUMBLE(clicks, ts AT TIME ZONE 'Asia/Kolkata', INTERVAL '1 hour')",
        windows("clicks", "ts", HOUR, HOUR, 30 * MINUTE),
    ),
}

VISITS = sessions("clicks", "ts", HOUR, "visitor")
STEPS = ["page = 'home'", "page IN ('home', 'pricing')", "amount > 30", "page = 'signup'"]
SESSIONS = {
    "visits": case(BY_VISITOR, "SESSION(clicks, ts, INTERVAL '1 hour', visitor)", VISITS),
    "local_visits": case(BY_VISITOR, f"SESSION(clicks, {OSLO}, INTERVAL '1 hour', visitor)", VISITS),
    "visit_rows": case(
        f"SELECT id, {BOUNDS} FROM {{}} WHERE amount > 20",
        "TABLE(SESSION(TABLE clicks PARTITION BY (visitor, page), DESCRIPTOR(ts), INTERVAL '3' HOUR))",
        sessions("clicks", "ts", 3 * HOUR, "visitor, page"),
    ),
    "busy_spells": case(COUNTED, "SESSION(clicks, ts, INTERVAL '30 minutes')", sessions("clicks", "ts", 30 * MINUTE)),
    "changing_visits": case(
        BY_VISITOR, "SESSION(carts, ts, INTERVAL '3 hours', visitor)", sessions("carts", "ts", 3 * HOUR, "visitor")
    ),
    "filtered_visits": (
        """SELECT visitor, SESSION_START(ts, INTERVAL '2' HOUR) AS began, count(*) AS n FROM clicks WHERE amount > 10
           GROUP BY visitor, SESSION(ts, INTERVAL '2' HOUR)""",
        f"""SELECT visitor, window_start, count(*)
            FROM {sessions("(FROM clicks WHERE amount > 10)", "ts", 2 * HOUR, "visitor")} GROUP BY 1, 2""",
    ),
    "visit_frames": (
        """SELECT id, count(*) OVER visit AS n, first_value(ts) OVER visit AS began, last_value(ts) OVER visit AS ended
           FROM clicks WHERE ts IS NOT NULL
           WINDOW visit AS (PARTITION BY visitor ORDER BY ts SESSION WITH GAP INTERVAL '1 hour')""",
        f"""SELECT id, count(*) OVER (PARTITION BY visitor, window_start), window_start, window_end - INTERVAL '1 hour'
            FROM {VISITS}""",
    ),
    "funnels": (
        f"SELECT visitor, window_funnel(INTERVAL '5 hours', ts, {', '.join(STEPS)}) AS steps FROM clicks GROUP BY 1",
        funnel("clicks", "visitor", "ts", 5 * HOUR, STEPS),
    ),
    "changing_funnels": (
        """SELECT visitor, window_funnel(INTERVAL '4 hours', ts, amount < 20, amount > 40, amount % 2 = 0, amount < 9)
           FROM carts GROUP BY 1""",
        funnel("carts", "visitor", "ts", 4 * HOUR, ["amount < 20", "amount > 40", "amount % 2 = 0", "amount < 9"]),
    ),
}

FILLS = "coalesce(count(*), 0) AS n, sum(amount) AS total, locf(max(amount)) AS held, interpolate(avg(amount)) AS line"
START, FINISH = "TIMESTAMPTZ '2025-03-28 21:10:00Z'", "TIMESTAMPTZ '2025-04-01 03:00:00Z'"


def filled(groups, grid):
    """`groups` gives each row's `series` and `bucket`, and `grid` all that there should be."""
    return f"""
    WITH groups AS (
      SELECT series, bucket, count(*) AS n, sum(amount) AS total, max(amount) AS high, avg(amount) AS mean
      FROM ({groups}) WHERE bucket IS NOT NULL GROUP BY ALL
    ), known AS (SELECT series, bucket, high, mean FROM groups WHERE mean IS NOT NULL)
    SELECT grid.series, grid.bucket, coalesce(n, 0), total, a.high,
           coalesce(own.mean, a.mean + (b.mean - a.mean) * epoch(grid.bucket - a.bucket) / epoch(b.bucket - a.bucket))
    FROM ({grid}) grid (series, bucket) LEFT JOIN groups own USING (series, bucket)
    ASOF LEFT JOIN known a ON grid.series = a.series AND grid.bucket >= a.bucket
    ASOF LEFT JOIN known b ON grid.series = b.series AND grid.bucket <= b.bucket"""


GAPS = {
    "filled_by_where": (
        f"""SELECT page, time_bucket_gapfill(INTERVAL '1 hour', ts) AS hour, {FILLS} FROM clicks
            WHERE ts >= {START} AND ts < {FINISH} GROUP BY 1, 2""",
        filled(
            f"""SELECT page AS series, date_trunc('hour', ts) AS bucket, amount FROM clicks
                WHERE ts >= {START} AND ts < {FINISH}""",
            f"SELECT DISTINCT page, range FROM clicks, range(date_trunc('hour', {START}), {FINISH}, INTERVAL '1 hour')",
        ),
    ),
    "filled_by_another_spelling": (
        f"""SELECT time_bucket_gapfill(INTERVAL '1 hour', c.ts) AS hour, max(id) AS id FROM clicks c
            WHERE TS BETWEEN {START} AND {FINISH} GROUP BY 1""",
        f"""SELECT hour, max(id)
            FROM generate_series(date_trunc('hour', {START}), {FINISH}, INTERVAL '1 hour') hours (hour)
            LEFT JOIN clicks ON date_trunc('hour', ts) = hour GROUP BY 1""",
    ),
    "filled_between_ends": (
        f"SELECT visitor, time_bucket_gapfill(INTERVAL '1 hour', ts) AS hour, {FILLS} FROM carts GROUP BY 1, 2",
        filled(
            "SELECT visitor AS series, date_trunc('hour', ts) AS bucket, amount FROM carts",
            """SELECT visitor, unnest(generate_series(date_trunc('hour', min(ts)), max(ts), INTERVAL '1 hour'))
               FROM carts GROUP BY 1""",
        ),
    ),
    "filled_local_days": (
        f"""SELECT page, time_bucket_gapfill(INTERVAL '1 day', ts, timezone => 'Europe/Oslo',
                start => '2025-03-01 00:00:00Z', finish => '2025-11-01 00:00:00Z') AS day, {FILLS}
            FROM clicks WHERE extract(year FROM ts) = 2025 GROUP BY 1, 2""",
        filled(
            """SELECT page AS series, oslo(date_trunc('day', oslo(ts))::TIMESTAMP) AS bucket, amount
               FROM clicks WHERE year(ts) = 2025""",
            """SELECT DISTINCT page, oslo(day) FROM clicks,
               generate_series(TIMESTAMP '2025-03-01', TIMESTAMP '2025-11-01', INTERVAL '1 day') days (day)""",
        ),
    ),
}


def check_generated(project, cases):
    oracle = connect()
    oracle.execute(EVENTS)
    check_as_views_and_ad_hoc(project, oracle, STREAMS, ROWS, cases)


def test_tumbling_and_hopping_windows_equal_duckdb(project):
    check_generated(project, WINDOWS)


def test_sessions_funnels_and_filled_gaps_equal_duckdb(project):
    check_generated(project, SESSIONS | GAPS)
    project.run("verify")


def test_windows_sessions_funnels_and_as_of_joins_of_the_weblog_equal_duckdb(project, data):
    lines = gzip.decompress((data / "weblog/pageviews.jsonl.gz").read_bytes()).splitlines(keepends=True)
    del lines[BROKEN_LINE - 1]
    file = project.write("pageviews.jsonl", b"".join(lines))
    oracle = connect()
    oracle.execute(f"""
        CREATE TABLE all_pageviews AS SELECT strptime(ts, '%d/%b/%Y:%H:%M:%S %z') AS ts, ip, url, status, bytes
        FROM read_json('{file}', columns = {{ts: 'TEXT', ip: 'TEXT', url: 'TEXT', status: 'INT', bytes: 'INT'}})""")
    traffic = grouped("count(*) AS n, avg(bytes) AS mean, count(DISTINCT ip) AS visitors")
    steps = ["url LIKE '/blog/%'", "url LIKE '%.css'", "url LIKE '%.png'"]
    since_an_error = """
        SELECT ip, count(*) AS n, count(e.ts) AS after_one, sum(extract(epoch FROM v.ts - e.ts)) AS seconds
        FROM pageviews v ASOF LEFT JOIN (SELECT ip AS who, ts FROM pageviews WHERE status >= 300) e
        ON v.ip = e.who AND v.ts > e.ts GROUP BY 1"""
    cases = {
        "tumbled": case(traffic, "TUMBLE(pageviews, ts, INTERVAL '10 seconds')", windows("pageviews", "ts", 10, 10)),
        "hopped": case(traffic, *hop(2 * HOUR, 5 * HOUR, rows="pageviews")),
        "visits": case(
            grouped("count(*) AS n", f"ip, {BOUNDS}"),
            "SESSION(pageviews, ts, INTERVAL '30 minutes', ip)",
            sessions("pageviews", "ts", 30 * MINUTE, "ip"),
        ),
        "funnels": (
            f"SELECT ip, window_funnel(INTERVAL '30 seconds', ts, {', '.join(steps)}) FROM pageviews GROUP BY 1",
            funnel("pageviews", "ip", "ts", 30, steps),
        ),
        "since_an_error": (since_an_error, since_an_error),
    }
    stream = """CREATE STREAM pageviews (ts TIMESTAMP, ip TEXT, url TEXT, status INT, bytes INT)
                WITH (event_time = 'ts', partition_by = 'day');"""
    check_as_views_and_ad_hoc(project, oracle, stream, {"pageviews": "FROM events"}, cases)
    project.run("verify")
