"""Every view of a web server's log equals DuckDB's answer, and its one broken line is accounted for."""

import gzip
import json
import random
from datetime import datetime, timedelta

import pytest
from oracle import Oracle, Query

BROKEN_LINE = 8899
DEFINITIONS = """
CREATE STREAM pageviews (
  ts TIMESTAMP NOT NULL, ip TEXT, method TEXT, url TEXT, status INT, bytes INT, referrer TEXT, agent TEXT
) WITH (event_time = 'ts');
CREATE TABLE statuses (status INT, meaning TEXT) WITH (file = 'statuses.csv');
"""
STATUSES = "status,meaning\n200,OK\n304,Not Modified\n404,Not Found\n418,I'm a teapot\n"
# Half an hour off UTC, so no local hour is an hour of `events`.
LOCAL = "ts AT TIME ZONE 'Asia/Kolkata'"

QUERIES = [
    Query("people", "SELECT * FROM pageviews WHERE agent NOT ILIKE '%bot%'", kind="virtual"),
    Query("pages", "SELECT *, split_part(url, '/', 2) AS section FROM people WHERE status = 200", kind="virtual"),
    Query(
        "totals",
        """SELECT count(*) AS views, count(bytes) AS sized, sum(bytes) AS bytes, avg(bytes) AS mean_bytes,
             stddev(bytes) AS spread, count(DISTINCT ip) AS visitors, approx_distinct(ip) AS about_visitors,
             approx_distinct(url) AS about_urls, approx_percentile_cont(bytes, 0.9) AS high_percentile
           FROM pageviews""",
        keys=0,
    ),
    Query(
        "by_url_and_day",
        """SELECT url, CAST(ts AS DATE) AS day, count(*) AS views, count(DISTINCT ip) AS visitors,
             approx_distinct(ip) AS about_visitors, max(bytes) AS largest, var(bytes) AS variance
           FROM pageviews GROUP BY url, day""",
        keys=2,
        duckdb={"var(": "var_samp("},
    ),
    Query(
        "visitors",
        """SELECT ip, min(ts) AS came, max(ts) AS went, first_value(url ORDER BY ts, url) AS entry,
             last_value(url ORDER BY ts, url) AS way_out, bool_and(status < 400) AS lucky,
             bool_or(referrer <> '-') AS referred, sum(bytes) FILTER (WHERE status = 200) AS bytes
           FROM people GROUP BY ip""",
        duckdb={"first_value": "first", "last_value": "last"},
    ),
    Query("entries", "SELECT entry, count(*) AS visitors FROM visitors GROUP BY entry HAVING count(*) > 2"),
    Query(
        "sections",
        """SELECT section, count(*) AS views, approx_percentile_cont(bytes, 0.5) AS middle_percentile
           FROM pages GROUP BY section HAVING count(DISTINCT ip) >= 5""",
    ),
    Query(
        "local_hours",
        f"SELECT date_trunc('hour', {LOCAL}) AS hour, count(*) AS views FROM pageviews GROUP BY 1",
        duckdb={f"{LOCAL})": f"{LOCAL}) AT TIME ZONE 'Asia/Kolkata'"},
    ),
    Query(
        "outcomes",
        """SELECT meaning, method, count(*) AS views, sum(bytes) AS bytes
           FROM pageviews p LEFT JOIN statuses s ON p.status = s.status GROUP BY meaning, method""",
        keys=2,
    ),
    Query(
        "words",
        """SELECT word, count(*) AS uses FROM (SELECT unnest(string_to_array(url, '/')) AS word FROM pages)
           WHERE word <> '' GROUP BY word""",
    ),
    Query("top_urls", "SELECT url, sum(views) AS views FROM by_url_and_day GROUP BY url ORDER BY 2 DESC, 1 LIMIT 10"),
    Query(
        "steps",
        """SELECT previous, count(*) AS times FROM (
             SELECT lag(status) OVER (PARTITION BY ip ORDER BY ts, status) AS previous FROM pageviews
           ) GROUP BY previous""",
    ),
    Query(
        "errors",
        "SELECT ts, ip, url, agent, count(*) AS copies FROM pageviews WHERE status >= 400 GROUP BY ts, ip, url, agent",
        keys=4,
        kind=None,
    ),
]

LOAD = """
CREATE TABLE statuses AS FROM read_csv('{statuses}', header = true);
CREATE TABLE source AS
SELECT strptime(ts, '%d/%b/%Y:%H:%M:%S %z') AS ts, ip, method, url, status, bytes, referrer, agent,
  filename = '{early}' AS is_early
FROM read_json(['{early}', '{late}'], filename = true, columns = {{
  ts: 'TEXT', ip: 'TEXT', method: 'TEXT', url: 'TEXT', status: 'INT', bytes: 'INT', referrer: 'TEXT', agent: 'TEXT'
}})
"""


def generated_weblog():
    """Shaped like the real file: slightly out of order, with repeats, and with the same line cut short."""
    draw, lines = random.Random(2015), []
    for number in range(9000):
        time = datetime(2015, 5, 17) + timedelta(seconds=10 * number - draw.randrange(60))
        view = {
            "ip": f"198.18.{draw.randrange(8)}.{draw.randrange(200)}",
            "ts": f"{time:%d}/May/{time:%Y:%H:%M:%S} +0000",
            "method": draw.choices(["GET", "HEAD"], [20, 1])[0],
            "url": f"/{draw.choice(['blog', 'files', 'café'])}/{int(draw.paretovariate(0.5))}",
            "status": draw.choices([200, 304, 404, 500], [90, 5, 4, 1])[0],
            "bytes": int(draw.random() ** 8 * 50_000_000) if draw.random() < 0.9 else None,
            "referrer": draw.choice(["-", "http://example.com/"]),
            "agent": draw.choices(["Mozilla/5.0", 'A "quoted" agent', "ExampleBot/2.1"], [8, 1, 1])[0],
        }
        lines += [json.dumps(view) + "\n"] * (2 if number % 400 == 0 else 1)
    lines[BROKEN_LINE - 1] = lines[BROKEN_LINE - 1][:-10] + "\n"
    return "".join(lines)


@pytest.fixture(params=["generated", "real"])
def weblog(request, project):
    if request.param == "real":
        return request.getfixturevalue("data") / "weblog/pageviews.jsonl.gz"
    return project.write("pageviews.jsonl.gz", gzip.compress(generated_weblog().encode()))


@pytest.fixture
def lines(weblog):
    return gzip.decompress(weblog.read_bytes()).decode().splitlines(keepends=True)


@pytest.fixture
def halves(lines):
    good = lines[: BROKEN_LINE - 1] + lines[BROKEN_LINE:]
    return good[: len(good) // 2], good[len(good) // 2 :]


@pytest.fixture
def oracle(project, halves):
    early, late = project.write("early.jsonl", "".join(halves[0])), project.write("late.jsonl", "".join(halves[1]))
    load = LOAD.format(statuses=project.write("statuses.csv", STATUSES), early=early, late=late)
    oracle = Oracle(project, "pageviews", QUERIES, load)
    oracle.apply(DEFINITIONS)
    return oracle


@pytest.mark.usefixtures("oracle")
def test_the_broken_line_refuses_the_whole_file_by_its_number(project, weblog):
    message = project.refusal("ingest", "pageviews", weblog)

    assert f"line {BROKEN_LINE}" in message
    assert weblog.name in message
    assert "--keep-bad" in message
    assert project.status()["streams"][0]["records"] == 0


def test_with_the_broken_line_set_aside_views_equal_duckdb_before_and_after_a_recompute(project, weblog, lines, oracle):
    assert "1 bad record" in project.run("ingest", "pageviews", weblog, "--keep-bad").stderr
    set_aside = 'SELECT stream, "partition", "offset", reason, CAST(raw AS TEXT) AS raw FROM system.set_aside'
    [record] = project.sql(set_aside)
    assert (record["stream"], record["raw"]) == ("pageviews", lines[BROKEN_LINE - 1].rstrip("\n"))
    assert "JSON" in record["reason"]

    oracle.check_before_and_after_a_recompute()

    assert project.sql(set_aside, "batch") == [record]
    [stream] = project.status()["streams"]
    assert (stream["records"], stream["events"], stream["set_aside"]["bad"]) == (len(lines), len(lines) - 1, 1)


def test_views_equal_duckdb_with_the_cut_in_the_middle_and_the_rest_shuffled(project, halves, oracle):
    late = random.Random(1).sample(halves[1], len(halves[1]))
    parts = [project.write(f"late-{part}.jsonl", "".join(late[part::5])) for part in range(5)]
    oracle.check_across_a_cut(project.folder / "early.jsonl", parts)
