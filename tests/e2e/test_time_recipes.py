"""Questions about time with answers that are worked out here: late events, what is stored, roll-ups and refusals."""

import random
from datetime import UTC, datetime, timedelta

from sales import files

STREAM = "CREATE STREAM views (ts TIMESTAMP, visitor INT, millis INT);\n"


def at(clock):
    return f"2025-06-01T{clock}:00Z"


def rows(server, query):
    return [tuple(row.values()) for row in server.sql(query, read="strong")]


def test_a_late_event_joins_two_sessions_and_a_late_rate_prices_a_payment_again(project):
    project.apply(f"""{STREAM}
        CREATE STREAM payments (id INT, currency TEXT, ts TIMESTAMP, total INT);
        CREATE STREAM rates (currency TEXT, ts TIMESTAMP, rate INT);
        CREATE MATERIALIZED VIEW visits AS SELECT window_start, window_end, count(*) AS views
        FROM SESSION(views, ts, INTERVAL '30 minutes', visitor) GROUP BY visitor, 1, 2;
        CREATE MATERIALIZED VIEW priced AS SELECT id, total * rate AS price
        FROM payments p ASOF LEFT JOIN rates r ON p.currency = r.currency AND p.ts >= r.ts;""")
    server = project.up("speed,serving")
    server.write("views", [{"ts": at(clock), "visitor": 1} for clock in ("10:00", "10:30", "11:20")])
    payments = enumerate(["01:00", "09:00", "20:00"])
    server.write("payments", [{"id": id, "currency": "EUR", "ts": at(clock), "total": 10} for id, clock in payments])
    server.write("rates", [{"currency": "EUR", "ts": at("02:00"), "rate": 2}])
    project.run("recompute")
    visits, prices = "SELECT * FROM visits ORDER BY 1", "SELECT price FROM priced ORDER BY id"
    alone = (at("10:00"), at("10:30"), 1)
    assert rows(server, visits) == [alone, (at("10:30"), at("11:00"), 1), (at("11:20"), at("11:50"), 1)]
    assert rows(server, prices) == [(None,), (20,), (20,)]

    server.write("views", [{"ts": at("10:55"), "visitor": 1}])
    assert rows(server, visits) == [alone, (at("10:30"), at("11:50"), 3)]
    server.write("rates", [{"currency": "EUR", "ts": at("12:00"), "rate": 3}])
    assert rows(server, prices) == [(None,), (20,), (30,)]
    # Of rates at one time the greatest wins, in whatever order they come.
    server.write("rates", [{"currency": "EUR", "ts": at("12:00"), "rate": rate} for rate in (5, 4)])
    assert rows(server, prices) == [(None,), (20,), (50,)]
    project.run("verify")


def test_what_a_hopping_window_stores_does_not_grow_with_its_overlap(project):
    draw = random.Random(1)
    events = [
        {"ts": at(f"10:{draw.randrange(60):02}"), "visitor": draw.getrandbits(30), "millis": draw.getrandbits(30)}
        for _ in range(6000)
    ]
    project.apply(STREAM, "[batch]\ngrace = '0s'\nkeep_generations = 1\n")
    project.ingest("views", events)

    def stored(minutes):
        aggregates = ["count(*), avg(millis)", "max(millis), count(DISTINCT visitor)", "median(millis)"]
        views = [
            f"""CREATE MATERIALIZED VIEW hop{number} AS SELECT window_start, {calls}
                FROM HOP(views, ts, INTERVAL '1 minute', INTERVAL '{minutes} minutes') GROUP BY 1;"""
            for number, calls in enumerate(aggregates)
        ]
        project.apply(STREAM + "".join(views))
        project.run("recompute")
        project.run("vacuum")
        assert project.value("SELECT sum(count) FROM hop0", "batch") == len(events) * minutes
        return sum(path.stat().st_size for path in files(project.data / "generations/files", "*"))

    narrow, wide = stored(2), stored(100)
    assert 8 * len(events) < narrow
    assert wide < 1.2 * narrow


def test_sketches_of_days_roll_up_to_the_direct_answer_for_a_month(project):
    project.apply(f"""{STREAM}
        CREATE MATERIALIZED VIEW days AS
        SELECT CAST(ts AS DATE) AS day, distinct_sketch(visitor) AS visitors, percentile_sketch(millis) AS millis
        FROM views GROUP BY 1;
        CREATE MATERIALIZED VIEW months AS
        SELECT month(day) AS month, sketch_distinct(merge_sketches(visitors)) AS visitors,
               sketch_percentile(merge_sketches(millis), 0.95) AS p95
        FROM days GROUP BY 1;""")
    draw = random.Random(2)

    def events(month, count, visitors):
        return [
            {
                "ts": f"2025-{month:02}-{draw.randint(1, 28):02}T12:00:00Z",
                "visitor": draw.randrange(visitors),
                "millis": int(draw.lognormvariate(5, 2)) - 20 if month < 3 else None,
            }
            for _ in range(count)
        ]

    # January's days have few enough visitors to be exact, and the month has not.
    server = project.up("speed,serving")
    for is_after_the_cut in False, True:
        server.write("views", events(1, 4000, 100_000) + events(2, 500, 300) + events(3, 5, 2))
        if not is_after_the_cut:
            project.run("recompute")
    direct = rows(
        server,
        """SELECT month(ts), approx_distinct(visitor), approx_percentile_cont(millis, 0.95)
           FROM views GROUP BY 1 ORDER BY 1""",
    )
    assert [(visitors > 7000, p95 is None) for _, visitors, p95 in direct] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert rows(server, "SELECT * FROM months ORDER BY 1") == direct

    hopping = "HOP(views, ts, INTERVAL '7 days', INTERVAL '14 days')"
    measures = "window_start, approx_distinct(visitor), approx_percentile_cont(millis, 0.5)"
    # A LIMIT keeps the second query from being computed by panes.
    assert rows(server, f"SELECT {measures} FROM {hopping} GROUP BY 1 ORDER BY 1") == rows(
        server, f"SELECT {measures} FROM (SELECT * FROM {hopping} LIMIT 100000) GROUP BY 1 ORDER BY 1"
    )
    project.run("verify")


def test_a_day_that_starts_in_a_skipped_or_repeated_hour_contains_its_events(project):
    project.apply(STREAM)
    server = project.up("speed,serving")
    changes = [datetime(2025, month, day, tzinfo=UTC) for month, day in [(3, 9), (3, 30), (10, 26), (11, 2)]]
    moments = [change + timedelta(minutes=minutes) for change in changes for minutes in range(0, 480, 10)]
    server.write("views", [{"ts": moment.isoformat()} for moment in moments])
    day = "INTERVAL '1 day'"
    shapes = [("TUMBLE", day, 1), ("HOP", f"{day}, INTERVAL '2 days'", 2), ("CUMULATE", f"{day}, {day}", 1)]
    # Havana's clocks change at midnight.
    for zone, offset in [("Europe/Oslo", ", INTERVAL '150 minutes'"), ("America/Havana", "")]:
        for shape, lengths, windows in shapes:
            windowed = f"{shape}(views, ts AT TIME ZONE '{zone}', {lengths}{offset})"
            query = f"SELECT count(*), count(*) FILTER (WHERE ts >= window_start AND ts < window_end) FROM {windowed}"
            counts = rows(server, f"SELECT * FROM ({query}) counts(total, inside)")
            assert counts == [(len(moments) * windows,) * 2], windowed


def test_a_plain_view_may_use_now_unless_something_stored_reads_it(project):
    recent = f"{STREAM}CREATE VIEW recent AS SELECT * FROM views WHERE ts > now() - INTERVAL '1 day';\n"
    project.apply(recent + "CREATE VIEW moment AS SELECT now() AS moment;")
    server = project.up("speed,serving")
    ages = [timedelta(hours=hours) for hours in (0, 1, 25)]
    server.write("views", [{"ts": (datetime.now(UTC) - age).isoformat()} for age in ages])
    assert rows(server, "SELECT count(*) FROM recent") == [(2,)]
    # No answer or plan is kept from one query to the next.
    assert rows(server, "SELECT * FROM moment") != rows(server, "SELECT * FROM moment")
    assert rows(server, "SELECT moment = now() FROM moment") == [(True,)]

    for definition, word in [
        ("CREATE VIEW above AS SELECT * FROM recent; CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM above", "now"),
        ("CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM views WHERE ts > current_date", "current_date"),
        ("CREATE MODEL m WITH (label = 'slow') AS SELECT millis > 9 AS slow, visitor FROM recent", "now"),
        ("CREATE VIEW sample AS SELECT * FROM views WHERE random() < 0.1", "random"),
    ]:
        project.write("project.sql", recent + definition)
        assert word in project.refusal("apply")


SECOND = "INTERVAL '1 second'"
PAIRS = "SELECT 1 FROM views a"
REFUSED = {
    "SELECT * FROM TUMBLE(views, ts)": "write it as in FROM TUMBLE(",
    f"SELECT * FROM TUMBLE(views, millis, {SECOND})": "`millis` is INT",
    "SELECT * FROM TUMBLE(views, ts, INTERVAL '0 seconds')": "longer than zero",
    f"SELECT * FROM TUMBLE(views, ts, millis * {SECOND})": "must be a constant",
    "SELECT * FROM TUMBLE(views, ts, INTERVAL '2000 years')": "1000 years",
    "SELECT * FROM HOP(views, ts, INTERVAL '1 day', INTERVAL '1 month')": "write it in days",
    f"SELECT * FROM HOP(views, ts, {SECOND}, INTERVAL '2 days')": "the limit of 100000",
    f"SELECT * FROM SESSION(views, ts, visitor, {SECOND})": "gap must be a constant",
    f"SELECT TUMBLE_START(ts, {SECOND}) FROM views": "needs GROUP BY TUMBLE",
    "SELECT * FROM CUMULATE(views, ts, INTERVAL '7 hours', INTERVAL '1 day')": "a multiple of its step",
    "SELECT * FROM CUMULATE(views, ts AT TIME ZONE 'CET', INTERVAL '1 hour', INTERVAL '1 day')": "to_local_time",
    f"{PAIRS} ASOF JOIN views b MATCH_CONDITION (a.ts >= b.ts)": "write ASOF LEFT JOIN",
    "SELECT proctime()": "from = 'timestamp'",
    f"{PAIRS} ASOF JOIN views b ON a.visitor = b.visitor": "one comparison of times",
    f"{PAIRS} ASOF JOIN views b ON a.ts > b.ts AND a.millis > b.millis": "one comparison of times",
    f"{PAIRS} ASOF JOIN views b ON a.ts > b.ts AND b.visitor = 1": "in WHERE or in a subquery",
    f"{PAIRS} ASOF RIGHT JOIN views b ON a.ts > b.ts": "inner or LEFT",
    f"{PAIRS} JOIN views FOR SYSTEM_TIME AS OF a.ts AS b ON a.visitor = b.visitor": "write ASOF JOIN",
    f"{PAIRS} GLOBAL JOIN views b ON a.ts = b.ts": "write JOIN",
    f"SELECT window_funnel({SECOND}, ts{', true' * 33}) FROM views": "1 to 32 steps",
    "SELECT window_funnel(3600, ts, true) FROM views": "such as INTERVAL",
    f"SELECT time_bucket_gapfill({SECOND}, ts) FROM views": "a key of GROUP BY",
    "SELECT locf(count(*)) FROM views": "GROUP BY time_bucket_gapfill",
    f"SELECT time_bucket_gapfill({SECOND}, ts), count(*) FROM views GROUP BY ROLLUP (1)": "grouping sets",
    "SELECT sketch_distinct(percentile_sketch(millis)) FROM views": "what distinct_sketch gives",
    "SELECT sketch_percentile(percentile_sketch(millis), 95) FROM views": "from 0 to 1",
    "SELECT merge_sketches(CAST('no sketch' AS BYTEA)) FROM views": "merge_sketches takes",
    "SELECT date_format(ts, 'YYYY') FROM views": "use to_char",
}


def test_mistakes_are_refused_with_advice(project):
    keyless = "CREATE MATERIALIZED VIEW spells AS SELECT * FROM SESSION(views, ts, INTERVAL '1 hour')"
    assert "no key" in project.apply(STREAM + keyless).stderr
    server = project.up("speed,serving")
    server.write("views", [{"ts": at("10:00"), "visitor": 1, "millis": 1}])
    for query, advice in REFUSED.items():
        response = server.post("/v1/sql", json={"sql": query, "read": "strong"})
        assert response.status_code in (400, 422), query
        assert advice in response.json()["detail"], query
