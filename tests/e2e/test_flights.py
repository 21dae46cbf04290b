"""Every view of a year of flights equals DuckDB's answer, wherever the cut is."""

import gzip
import random
from datetime import UTC, datetime, timedelta

import pytest
from oracle import Oracle, Query

DEFINITIONS = """
CREATE STREAM flights (
  time_hour TIMESTAMP NOT NULL, carrier TEXT, flight INT, tailnum TEXT, origin TEXT, dest TEXT,
  dep_delay INT, arr_delay INT, air_time DOUBLE, distance DECIMAL(7,1)
) WITH (event_time = 'time_hour', dedup_key = 'carrier, flight', partition_by = 'day');
CREATE TABLE airlines (carrier TEXT, alliance TEXT) WITH (file = 'airlines.csv');
"""
# Most carriers are absent, one has no flights, and one is there twice.
AIRLINES = "carrier,alliance\nUA,Star\nUS,Star\nUS,Oneworld\nAA,Oneworld\nDL,SkyTeam\nZZ,None\n"
IN_ORDER = "ORDER BY time_hour, carrier, flight"
LOCAL = "time_hour AT TIME ZONE 'America/New_York'"

QUERIES = [
    Query("arrived", "SELECT *, arr_delay > 15 AS is_late FROM flights WHERE arr_delay IS NOT NULL", kind="virtual"),
    Query(
        "totals",
        """SELECT count(*) AS flights, count(dep_delay) AS departed, sum(distance) AS miles, sum(dep_delay) AS delay,
             count(DISTINCT tailnum) AS planes, approx_distinct(tailnum) AS about_planes, max(time_hour) AS latest
           FROM flights""",
        keys=0,
    ),
    Query(
        "by_carrier",
        f"""SELECT carrier, count(*) AS flights, sum(air_time) AS minutes, avg(arr_delay) AS mean_delay,
              min(arr_delay) AS best, max(arr_delay) AS worst, min(dest) AS first_dest, max(distance) AS longest,
              stddev(arr_delay) AS spread, var_samp(air_time) AS variance, var_pop(dep_delay) AS whole_variance,
              bool_and(distance > 200) AS never_short, bool_or(arr_delay > 600) AS ever_awful,
              first_value(dest {IN_ORDER}) AS opened_with, last_value(dest {IN_ORDER}) AS closed_with,
              count(DISTINCT dest) AS dests, approx_distinct(flight) AS about_numbers,
              approx_percentile_cont(arr_delay, 0.5) AS middle_percentile,
              approx_percentile_cont(air_time, 0.99) AS high_percentile
            FROM arrived GROUP BY carrier""",
        duckdb={"first_value": "first", "last_value": "last"},
    ),
    Query(
        "filtered",
        f"""SELECT origin, count(*) FILTER (WHERE is_late) AS late, sum(distance) FILTER (WHERE is_late) AS miles,
              avg(dep_delay) FILTER (WHERE NOT is_late) AS mean_delay, min(air_time) FILTER (WHERE is_late) AS shortest,
              max(dep_delay) FILTER (WHERE NOT is_late) AS worst, stddev(arr_delay) FILTER (WHERE is_late) AS spread,
              var(arr_delay) FILTER (WHERE carrier = 'UA') AS variance,
              bool_and(is_late) FILTER (WHERE dep_delay > 120) AS never_caught_up,
              bool_or(is_late) FILTER (WHERE dep_delay < -25) AS late_though_early,
              first_value(dest {IN_ORDER}) FILTER (WHERE is_late) AS first_late,
              last_value(dest {IN_ORDER}) FILTER (WHERE is_late) AS last_late,
              count(DISTINCT dest) FILTER (WHERE arr_delay > 180) AS dests,
              approx_distinct(tailnum) FILTER (WHERE is_late) AS about_planes,
              approx_percentile_cont(arr_delay, 0.95) FILTER (WHERE is_late) AS high_percentile,
              count(*) FILTER (WHERE dest = origin) AS no_count, sum(distance) FILTER (WHERE distance < 0) AS no_sum
            FROM arrived GROUP BY origin""",
        duckdb={"first_value": "first", "last_value": "last", "var(": "var_samp("},
    ),
    Query(
        "daily",
        """SELECT carrier, date_trunc('day', time_hour) AS day, count(*) AS flights, sum(arr_delay) AS delay,
             stddev(arr_delay) AS spread
           FROM arrived GROUP BY carrier, day""",
        keys=2,
    ),
    Query(
        "local_days",
        f"SELECT date_trunc('day', {LOCAL}) AS day, count(*) AS flights FROM flights GROUP BY 1",
        duckdb={f"{LOCAL})": f"{LOCAL}) AT TIME ZONE 'America/New_York'"},
    ),
    Query(
        "local_hours",
        f"SELECT extract(hour FROM {LOCAL}) AS hour, avg(dep_delay) AS mean_delay FROM flights GROUP BY 1",
    ),
    Query(
        "fortnights",
        "SELECT date_bin(INTERVAL '14 days', time_hour) AS start, count(*) AS flights FROM flights GROUP BY 1",
        duckdb={"date_bin": "time_bucket", "time_hour": "time_hour, TIMESTAMPTZ '1970-01-01'"},
    ),
    Query(
        "bad_routes",
        """SELECT origin || '-' || lower(dest) AS route, count(*) AS flights FROM arrived
           GROUP BY 1 HAVING count(*) > 50 AND avg(arr_delay) > 5""",
    ),
    Query(
        "by_null_key",
        """SELECT CASE WHEN dep_delay > 0 THEN 'late' WHEN dep_delay <= 0 THEN 'prompt' END AS departure,
             tailnum = 'NA' AS unregistered, count(*) AS flights, avg(arr_delay) AS mean_delay
           FROM flights GROUP BY 1, 2""",
        keys=2,
    ),
    Query(
        "by_alliance",
        """SELECT a.alliance, count(*) AS flights, sum(f.distance) AS miles
           FROM flights f JOIN airlines a ON f.carrier = a.carrier GROUP BY a.alliance""",
    ),
    Query(
        "with_unallied",
        """SELECT alliance, origin, count(*) AS flights FROM arrived LEFT JOIN airlines USING (carrier)
           GROUP BY alliance, origin""",
        keys=2,
    ),
    Query(
        "busiest_days",
        "SELECT carrier, count(*) AS days, max(flights) AS most, sum(delay) AS delay FROM daily GROUP BY carrier",
    ),
    Query("ranking", "SELECT carrier, rank() OVER (ORDER BY flights DESC) AS place FROM by_carrier"),
    Query(
        "shares",
        "SELECT carrier, CAST(c.flights AS DOUBLE) / t.flights AS share FROM by_carrier c CROSS JOIN totals t",
    ),
    Query("awful", "SELECT time_hour, carrier, flight, arr_delay FROM flights WHERE arr_delay > 400", keys=3),
    Query("medians", "SELECT origin, median(air_time) AS minutes FROM flights GROUP BY origin"),
    Query(
        "across_the_cut",
        """SELECT time_hour, carrier, flight, tailnum, dest, dep_delay, air_time, distance FROM flights
           WHERE time_hour >= '2013-06-29T12:00:00Z' AND time_hour < '2013-07-02T12:00:00Z'""",
        keys=3,
        kind=None,
    ),
    Query("one_key", "SELECT day, flights, delay FROM daily WHERE carrier = 'AA' AND flights > 1", kind=None),
]

LOAD = """
CREATE TABLE airlines AS FROM read_csv('{airlines}', header = true);
CREATE TABLE source AS
SELECT time_hour::TIMESTAMPTZ AS time_hour, carrier, flight::INT AS flight, tailnum, origin, dest,
  nullif(dep_delay, 'NA')::INT AS dep_delay, nullif(arr_delay, 'NA')::INT AS arr_delay,
  nullif(air_time, 'NA')::DOUBLE AS air_time, distance::DECIMAL(7,1) AS distance, time_hour < '{cut}' AS is_early
FROM read_csv('{flights}', all_varchar = true)
"""
# In the middle of a day, so that some groups lie on both sides of it.
CUT = "2013-06-30T18"


def generated_flights():
    """Shaped like the real file. The weeks are those of the cut and of both changes of New York's clocks."""
    draw = random.Random(2013)
    weeks = [datetime(2013, month, day, tzinfo=UTC) for month, day in [(3, 7), (6, 27), (10, 31)]]
    lines = ["carrier,flight,tailnum,origin,dest,dep_delay,arr_delay,air_time,distance,time_hour\n"]
    for flight in range(6000):
        delay = round(draw.expovariate(1 / 70)) - 40
        times = [delay, delay + draw.randint(-40, 40), draw.randint(20, 700)] if draw.random() < 0.95 else ["NA"] * 3
        cells = [
            draw.choices(["UA", "AA", "DL", "US", "B6", "OO"], [50, 20, 15, 10, 5, 0.2])[0],
            flight,
            f"N{draw.randrange(3000)}" if draw.random() < 0.98 else "NA",
            draw.choice(["EWR", "JFK", "LGA"]),
            draw.choice(["ATL", "BOS", "HNL", "LAX", "MIA", "ORD", "SFO"]),
            *times,
            draw.randint(1700, 49830) / 10,
            f"{draw.choice(weeks) + timedelta(hours=draw.randrange(7 * 24)):%Y-%m-%dT%H:%M:%SZ}",
        ]
        lines.append(",".join(map(str, cells)) + "\n")
    return "".join(lines)


@pytest.fixture(params=["generated", "real"])
def flights(request, project):
    if request.param == "real":
        return request.getfixturevalue("data") / "flights/flights.csv.gz"
    return project.write("flights.csv.gz", gzip.compress(generated_flights().encode()))


@pytest.fixture
def oracle(project, flights):
    load = LOAD.format(airlines=project.write("airlines.csv", AIRLINES), flights=flights, cut=CUT)
    oracle = Oracle(project, "flights", QUERIES, load)
    oracle.apply(DEFINITIONS)
    return oracle


def test_views_equal_duckdb_before_and_after_a_recompute(project, flights, oracle):
    project.run("ingest", "flights", flights)
    oracle.check_before_and_after_a_recompute()


def test_views_equal_duckdb_with_the_cut_in_the_middle_and_the_rest_shuffled(project, flights, oracle):
    header, *lines = gzip.decompress(flights.read_bytes()).decode().splitlines(keepends=True)
    early = [line for line in lines if line.rsplit(",", 1)[1] < CUT]
    late = [line for line in lines if line.rsplit(",", 1)[1] >= CUT]
    # Rows sent again, from either side of the cut, must change nothing.
    late += early[::500] + late[::500]
    random.Random(1).shuffle(late)

    oracle.check_across_a_cut(
        project.write("early.csv", header + "".join(early)),
        [project.write(f"late-{part}.csv", header + "".join(late[part::3])) for part in range(3)],
    )

    [stream] = project.status()["streams"]
    assert stream["events"] == len(lines)
    assert stream["set_aside"] == {"bad": 0, "duplicate": len(early) + len(late) - len(lines), "excluded": 0}
