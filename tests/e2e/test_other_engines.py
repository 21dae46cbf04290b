"""Spark and Trino find in both tables what `deltalake` does.

BRACKISH_TEST_FULL=1 runs these tests. The first run fetches both engines, which take 1.4 GB.
"""

import base64
import json
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow.parquet
import pytest
from deltalake import DeltaTable
from engines import running_trino, with_spark
from harness import Project
from sales import KEEP_NOTHING, START, STREAM, sale
from test_open_tables import listed_files, with_deltalake

pytestmark = pytest.mark.skipif(os.environ.get("BRACKISH_TEST_FULL") != "1", reason="BRACKISH_TEST_FULL is not 1")

SQL = f"""{STREAM}
CREATE STREAM things (
  id INT NOT NULL, seen TIMESTAMP NOT NULL, name TEXT, yes BOOLEAN, big BIGINT, ratio DOUBLE, price DECIMAL(5,2),
  huge DECIMAL(38,10), born DATE, extra JSON, tags TEXT[], grid INT[][], prices DECIMAL(20,3)[], times TIMESTAMP[],
  "Mixed Case" INT
) WITH (event_time = 'seen');
CREATE STREAM days (id INT, seen DATE) WITH (event_time = 'seen');
CREATE STREAM quiet (id INT);
"""
THINGS = [
    {
        "id": 1,
        "seen": "2025-06-01T01:02:03.456789Z",
        "name": 'Zoë "🦀"\n',
        "yes": True,
        "big": 2**63 - 1,
        "ratio": 0.1,
        "price": "-999.99",
        "huge": "1234567890123456789012345678.0123456789",
        "born": "1815-12-10",
        "extra": {"k": [1, None]},
        "tags": ["a", None, ""],
        "grid": [[1, 2], [], None, [None]],
        "prices": [1.5, "12345678901234567.891"],
        "times": ["2025-01-01T00:00:00Z", None],
        "Mixed Case": 7,
    },
    {"id": 2, "seen": "1969-12-31T23:59:59.999999Z", "name": "", "yes": False, "big": -(2**63), "tags": [], "grid": []},
    {"id": 3, "seen": "2262-05-01T00:00:00Z"},
    {"id": 4, "seen": "1850-01-01T00:00:00Z", "born": "1500-01-01"},
]
# Trino passes over the statistics of times before 1900.
DAYS = ["1969-12-31", "2025-06-01", "2025-06-02"]
TABLES = [(kind, stream) for kind in ["archive", "events"] for stream in ["sales", "things", "days", "quiet"]]
ROUNDS = 23


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The tables of `sales` have had files merged and vacuumed, and have commits on both sides of a checkpoint."""
    project = Project(tmp_path_factory.mktemp("project"))
    project.apply(SQL, KEEP_NOTHING)
    project.ingest("things", THINGS)
    project.ingest("days", [{"id": number, "seen": day} for number, day in enumerate(DAYS)])
    for turn in range(ROUNDS):
        # Each round has its own minute in each of two hours, so times tell apart the files of one hour.
        times = [START + timedelta(hours=hour, minutes=turn) for hour in range(2)]
        project.ingest("sales", [sale(10 * turn + index, times[index % 2]) for index in range(10)])
        project.run("recompute")
    project.run("vacuum")
    for kind in ["archive", "events"]:
        folder = project.data / kind / "sales"
        assert list(folder.glob("_delta_log/*.checkpoint.parquet"))
        assert any('"remove"' in commit.read_text() for commit in folder.glob("_delta_log/*.json"))
        assert len(with_deltalake(folder)) == 10 * ROUNDS
    return project.data


def in_order(rows):
    return sorted(rows, key=lambda row: row["id"] if "id" in row else (row["partition"], row["offset"]))


def test_spark_reads_the_tables_and_their_bare_files(stored, tmp_path):
    cases = [
        (f"SELECT * FROM delta.`{stored / kind / name}`", with_deltalake(stored / kind / name)) for kind, name in TABLES
    ]
    # After a vacuum with no grace, a folder has no file but the table's.
    cases += [(query.replace("delta.`", "parquet.`"), rows) for query, rows in cases if rows]
    # Spark skips files by their statistics, which must not lose it a row at either end.
    for event in with_deltalake(stored / "events/things"):
        query = f"SELECT * FROM delta.`{stored}/events/things` WHERE seen = TIMESTAMP '{event['seen'].isoformat()}'"
        cases.append((query, [event]))

    answers = with_spark(tmp_path / "spark", [query for query, _ in cases])

    for (query, expected), answer in zip(cases, answers, strict=True):
        rows = pyarrow.parquet.read_table(answer).to_pylist()
        if "parquet.`" in query:
            # With no log, Spark guesses the type of a partition column from the folders' names.
            rows = [row | {"_day": str(row["_day"])} if "_day" in row else row for row in rows]
        assert in_order(rows) == in_order(expected), query


@pytest.fixture(scope="module")
def trino(stored, tmp_path_factory):
    with running_trino(tmp_path_factory.mktemp("trino")) as trino:
        for kind, stream in TABLES:
            trino.register(kind, stream, stored / kind / stream)
        yield trino


def spelled(value):
    """As in Trino's protocol. Trino rounds a Delta table's times to the nearest millisecond."""
    match value:
        case datetime():
            time = value.astimezone(UTC) + timedelta(microseconds=500)
            return f"{time:%Y-%m-%d %H:%M:%S}.{time.microsecond // 1000:03} UTC"
        case date() | Decimal():
            return str(value)
        case bytes():
            return base64.b64encode(value).decode()
        case dict():
            return spelled(list(value.values()))
        case list():
            return [spelled(item) for item in value]
    return value


@pytest.mark.parametrize(("kind", "stream"), TABLES)
def test_trino_reads_the_table(trino, stored, kind, stream):
    expected = spelled(in_order(with_deltalake(stored / kind / stream)))
    order = "id" if kind == "events" else '"partition", "offset"'
    assert trino.sql(f"SELECT * FROM {kind}.{stream} ORDER BY {order}") == expected


@pytest.mark.parametrize(
    ("kind", "stream", "column"),
    [("archive", "sales", "timestamp"), ("events", "sales", "sold"), ("events", "days", "seen")],
)
def test_trino_skips_the_files_of_other_times(trino, stored, kind, stream, column):
    folder = stored / kind / stream
    times = [row[column] for row in with_deltalake(folder)]

    def splits(comparison, time, expected):
        literal = f"{'TIMESTAMP' if isinstance(time, datetime) else 'DATE'} '{spelled(time)}'"
        rows, stats = trino.run(f'SELECT "{column}" FROM {kind}.{stream} WHERE "{column}" {comparison} {literal}')
        assert len(rows) == expected
        # The stage that scans the table has one split for each file that it opens.
        stage = stats["rootStage"]
        while stage["subStages"]:
            [stage] = stage["subStages"]
        return stage["totalSplits"]

    def files_reaching(time):
        ends = [json.loads(added["stats"])["maxValues"][column] for added in listed_files(folder)]
        return sum(type(time).fromisoformat(end) >= time for end in ends)

    first, last = min(times), max(times)
    assert splits(">=", first, len(times)) == len(DeltaTable(folder).file_uris())
    at_the_end = sum(spelled(time) == spelled(last) for time in times)
    assert splits(">=", last, at_the_end) == files_reaching(last) < len(DeltaTable(folder).file_uris())


def test_trino_loses_no_row_at_the_end_of_a_files_times(trino, stored):
    for event in with_deltalake(stored / "events/things"):
        assert trino.sql(f"SELECT id FROM events.things WHERE seen = TIMESTAMP '{spelled(event['seen'])}'") == [
            [event["id"]]
        ]


def test_trino_follows_new_commits_and_a_new_definition(trino, project):
    project.apply(STREAM)
    trino.register("live", "sales", project.data / "events/sales")
    assert trino.sql("SELECT count(*) FROM live.sales") == [[0]]
    project.ingest("sales", [sale(number) | {"till": 7} for number in range(10)])
    project.run("recompute")
    assert trino.sql("SELECT count(*) FROM live.sales") == [[10]]

    project.apply(
        STREAM.replace("amount INT", "amount INT, till INT").replace("WITH (", "WITH (partition_by = 'day', ")
    )
    assert trino.sql("SELECT sum(till), min(_day), max(_day) FROM live.sales") == [[70, "2025-03-08", "2025-03-09"]]
