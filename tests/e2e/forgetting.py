"""Generated visits, people and orders, of which two subjects ask to be erased."""

import json
import re
from contextlib import closing

import pytest
import traces
from clients import Client
from harness import Project, wait_until

# Nothing else has these letters, so a search for them finds only the subjects.
ANN, BOB = SUBJECTS = ["zq7xk3vwj@example.org", "hy4pmb9tf@example.org"]
OTHERS = [f"person{number}@example.org" for number in range(5)]

VISITS = """
CREATE STREAM visits (id BIGINT, at TIMESTAMP, email TEXT, page TEXT, seconds INT)
WITH (subject = 'email', event_time = 'at', dedup_key = 'id', exclude = 'seconds < 0', partitions = 2);
CREATE MATERIALIZED VIEW by_email AS SELECT email, count(*) AS n FROM visits GROUP BY email;
"""
EVERYTHING = f"""{VISITS}
CREATE MATERIALIZED VIEW by_page AS
SELECT page, count(*) AS n, sum(seconds) AS seconds, count(DISTINCT email) AS visitors, approx_distinct(email) AS about,
       approx_median(seconds) AS middle, min(email) AS lowest, max(email) AS highest
FROM visits GROUP BY page;
CREATE MATERIALIZED VIEW trail AS
SELECT id, email, lag(email) OVER (PARTITION BY page ORDER BY at, id) AS came_after FROM visits;
CREATE MODEL stays WITH (label = 'is_long') AS SELECT seconds > 20 AS is_long, email, page FROM visits;

CREATE STREAM people (id INT PRIMARY KEY, email TEXT, plan TEXT) WITH (subject = 'email', partitions = 1);
CREATE MATERIALIZED VIEW by_plan AS SELECT plan, count(*) AS n FROM visits JOIN people USING (email) GROUP BY plan;

CREATE STREAM orders (email TEXT, shop TEXT, total INT) WITH (subject = 'email', retention = '1s', partitions = 1);
CREATE MATERIALIZED VIEW spent AS SELECT email, sum(total) AS total FROM orders GROUP BY email;
CREATE MATERIALIZED VIEW buyers AS
SELECT shop, count(DISTINCT email) AS n, approx_distinct(email) AS about FROM orders GROUP BY shop;
"""
ANSWERS = ["visits", "by_email", "by_page", "trail", "people", "by_plan", "spent", "buyers"]
SET_ASIDE = "SELECT stream, kind, raw FROM system.set_aside"
PREDICTIONS = "SELECT " + ", ".join(f"stays('{one}', '/1') AS p{n}" for n, one in enumerate(SUBJECTS + OTHERS))


def visit(number, email, **fields):
    at = f"2025-03-01T0{number % 2}:{number % 60:02}:00Z"
    return {"id": number, "at": at, "email": email, "page": f"/{number % 3}", "seconds": number * 7 % 45, **fields}


def visits(first, end):
    """Everyone has one of each seven."""
    return [visit(number, (SUBJECTS + OTHERS)[number % 7]) for number in range(first, end)]


def counts(asked, read="strong"):
    """From a project or a server."""
    return {row["email"]: row["n"] for row in asked.sql("SELECT * FROM by_email", read=read)}


def each(count, emails=OTHERS):
    return dict.fromkeys(emails, count)


def found(project, values=SUBJECTS):
    return traces.find(values, traces.in_project(project))


def records(turn):
    """The lines for each stream. Every turn has events, and bad, duplicate and excluded records."""
    first = 100 * turn
    lines = {
        "visits": [
            *visits(first, first + 28),
            *visits(first, first + 7),
            *(visit(first + 30 + n, email, seconds=-1) for n, email in enumerate([ANN, OTHERS[0]])),
            *(visit(first + 40 + n, email, seconds="long") for n, email in enumerate([BOB, OTHERS[1]])),
            visit(first + 50, ANN),
            # A duplicate only for as long as Ann's is there.
            visit(first + 50, OTHERS[2]),
            f'{{"id": {first + 60}, "email": "{ANN}", "pa',
            f"GET /unsubscribe?who={BOB.replace('@', '%40')}",
        ],
        "people": [
            *({"id": n, "email": email, "plan": f"plan {(n + turn) % 2}"} for n, email in enumerate(SUBJECTS + OTHERS)),
            {"id": 99, "email": OTHERS[3] if turn else BOB, "plan": "handed on"},
        ],
        "orders": [{"email": email, "shop": f"shop {turn}", "total": 5} for email in SUBJECTS + OTHERS],
    }
    return {name: [one if isinstance(one, str) else json.dumps(one) for one in own] for name, own in lines.items()}


def is_theirs(line):
    return any(subject.partition("@")[0] in line for subject in SUBJECTS)


def load(project, turn, skip=lambda _: False):
    for stream, lines in records(turn).items():
        project.run("ingest", stream, "-", "--keep-bad", stdin="\n".join(line for line in lines if not skip(line)))


def expire(project, stream):
    def has_expired():
        project.run("vacuum")
        return of_stream(project.status(), stream)["expired"]

    project.run("recompute")
    wait_until(has_expired, f"{stream} to expire")


def of_stream(status, name):
    [stream] = [one for one in status["streams"] if one["name"] == name]
    return stream


def fill(project):
    """Leaves the subjects in sealed history, several generations and live links. Returns a client of the server."""
    load(project, 0)
    expire(project, "orders")
    load(project, 1)
    project.run("recompute")
    server = project.up("speed,serving")
    load(project, 2)
    wait_until(lambda: [one["lag"] for one in server.get("/v1/status").json()["streams"]] == [0] * 3, "the links")
    return Client(server)


def assert_as_if_they_never_came(client, folder):
    with closing(Project(folder)) as twin:
        twin.apply(EVERYTHING.replace(", retention = '1s'", ""))
        for turn in range(3):
            load(twin, turn, skip=is_theirs)
        twin.run("recompute")
        served = Client(twin.up("serving"))
        assert sorted(served.sql("SELECT * FROM spent"), key=str) == [{"email": one, "total": 15} for one in OTHERS]
        for query in [*(f"SELECT * FROM {name}" for name in ANSWERS), SET_ASIDE]:
            expected = sorted(served.sql(query), key=str)
            for read in "batch", "live":
                rows = sorted(client.sql(query, read=read), key=str)
                assert rows and rows == expected, f"{query} at {read} gives {rows}, and not {expected}"
        for read in "batch", "live":
            [predicted], [expected] = (one.sql(PREDICTIONS, read=read) for one in (client, served))
            assert predicted == pytest.approx(expected, abs=1e-6), f"{read} gives {predicted}, and not {expected}"


def assert_found_in(places, *patterns):
    """Shows that the search sees into each kind of store."""
    missing = [pattern for pattern in patterns if not any(re.fullmatch(pattern, place) for place in places)]
    assert not missing, places


IN_FILES = [
    r"archive/visits/.*\.parquet",
    r"archive/people/.*\.parquet",
    r"archive/orders\.sealed/.*\.parquet",
    r"events/visits/.*\.parquet",
    r"generations/files/.*\.parquet",
    r"generations/files/.*\.rows",
    r"generations/files/.*\.model",
]
