"""Sinks into a table of a real PostgreSQL, MySQL or MariaDB."""

import json
import random
import time
from datetime import date, datetime
from decimal import Decimal

import pytest
from background import call, repeating
from connecting import ROLES, described, wait_for_delivery, wait_for_failure
from following import KINDS, comparable, new_database
from harness import wait_until

EVENTS = "CREATE STREAM events (id BIGINT, name TEXT);"
STOCK = """
CREATE STREAM stock (id INT PRIMARY KEY, shelf TEXT, units INT, gone BOOLEAN) WITH (deleted = 'gone');
CREATE MATERIALIZED VIEW shelves AS SELECT shelf, sum(units) AS units FROM stock GROUP BY shelf;
CREATE SINK to_shelves WITH (connection = 'shop', table = 'shelves', primary_key = 'shelf', every = '100ms') AS
SELECT * FROM shelves;
CREATE SINK total WITH (connection = 'shop', primary_key = '', every = '100ms') AS
SELECT count(*) AS units FROM shelves;
"""


@pytest.fixture(params=KINDS)
def database(request, services, project):
    with new_database(services, request.param, project) as database:
        yield database


def test_each_event_is_inserted_once_whenever_the_sink_is_killed(project, database):
    project.apply(
        EVENTS + "CREATE SINK copies WITH (connection = 'shop') AS SELECT * FROM events;", database.settings()
    )
    server, draw, sent = project.up(), random.Random(3), []

    def write():
        events = [{"id": len(sent) + index, "name": "'); --\\"} for index in range(5)]
        call(server, "/v1/streams/events/events", events)
        sent.extend(tuple(event.values()) for event in events)

    with repeating(write):
        for _ in range(3):
            before, worker = described(project, "copies")["records"], project.up("connectors")
            wait_until(lambda before=before: described(project, "copies")["records"] > before, "more rows")
            time.sleep(draw.uniform(0, 0.5))
            worker.kill()
    project.up("connectors")
    wait_for_delivery(project, "copies")
    assert database.rows("SELECT * FROM copies ORDER BY id") == sent


def test_each_type_arrives_and_the_last_row_of_a_key_wins(project, database):
    columns = "id DECIMAL(30,2), name TEXT, flag BOOLEAN, ratio DOUBLE, day DATE, seen TIMESTAMP, tags TEXT[]"
    sink = "CREATE SINK path WITH (connection = 'shop', primary_key = 'id') AS SELECT * FROM events;"
    project.apply(f"CREATE STREAM events ({columns}) WITH (partitions = 1); {sink}", database.settings())
    key = "1234567890123456789012345678.01"
    last = {"name": "🌊\n", "flag": True, "ratio": 0.1, "day": "2024-02-29", "seen": "1969-12-31T23:00:00.000001Z"}
    project.ingest("events", [{"id": key, "name": "first"}, {"id": key, **last, "tags": ["a", None]}, {"id": 1}])
    project.up(ROLES)
    wait_for_delivery(project, "path")
    empty, (*row, seen, tags) = database.rows("SELECT * FROM path ORDER BY id")
    assert empty == (1, *[None] * 6)
    assert row == [Decimal(key), "🌊\n", True, 0.1, date(2024, 2, 29)]
    assert seen.replace(tzinfo=None) == datetime(1969, 12, 31, 23, 0, 0, 1)
    assert (tags if database.kind == "postgres" else json.loads(tags)) == ["a", None]


def test_a_row_that_the_table_refuses_stops_the_sink_there(project, database):
    database.run("CREATE TABLE names (name VARCHAR(3))")
    sql = "CREATE STREAM events (id BIGINT, name TEXT) WITH (partitions = 1);"
    sql += "CREATE SINK names WITH (connection = 'shop') AS SELECT id, {} AS name FROM events;"
    project.apply(sql.format("name"), database.settings())
    project.ingest("events", [{"id": number, "name": "too long" if number == 5 else "ok"} for number in range(9)])
    project.up(ROLES)
    assert "offset 5" in wait_for_failure(project, "names", "too long")
    wait_until(lambda: database.value("SELECT count(*) FROM names") == 5, "the rows before it")
    project.apply(sql.format("left(name, 3)"))
    wait_for_delivery(project, "names")
    assert database.rows("SELECT id FROM names ORDER BY id") == [(number,) for number in range(9)]


def test_a_table_holds_a_views_rows_and_one_with_other_rows_is_left_alone(project, database):
    database.run("CREATE TABLE total (units BIGINT)")
    database.run("INSERT INTO total VALUES (99)")
    project.apply(STOCK, database.settings())
    server = project.up(ROLES)
    wait_for_failure(project, "total", "has data that this sink did not write")
    assert database.rows("SELECT * FROM total") == [(99,)]
    database.run("DELETE FROM total")

    def expect(*rows):
        wait_until(lambda: described(project, "to_shelves")["records"], "the table")
        wait_until(lambda: comparable(database.rows("SELECT * FROM shelves")) == comparable(rows), rows)
        wait_until(lambda: database.rows("SELECT * FROM total") == [(len(rows),)], "the total")

    server.write("stock", [{"id": id, "shelf": shelf, "units": id} for id, shelf in enumerate(["a", "A", "a ", "b"])])
    expect(("a", 0), ("A", 1), ("a ", 2), ("b", 3))
    server.write("stock", [{"id": 1, "shelf": "b", "units": 1}])
    expect(("a", 0), ("a ", 2), ("b", 4))
    server.kill()
    project.ingest("stock", [{"id": 0, "gone": True}])
    project.up(ROLES)
    expect(("a ", 2), ("b", 4))


@pytest.mark.parametrize("database", ["mysql", "mariadb"], indirect=True)
def test_a_table_that_would_take_two_keys_for_one_is_refused(project, database):
    tables = {
        "unique key `name`": "(id BIGINT PRIMARY KEY, name VARCHAR(9) UNIQUE)",
        "differ in case": "(id VARCHAR(9) PRIMARY KEY)",
        "ENGINE = InnoDB": "(id BIGINT PRIMARY KEY) ENGINE = MyISAM",
    }
    sink = "CREATE SINK t{} WITH (connection = 'shop', primary_key = 'id') AS SELECT * FROM events;"
    for number, columns in enumerate(tables.values()):
        database.run(f"CREATE TABLE t{number} {columns}")
    project.apply(EVENTS + "".join(map(sink.format, range(len(tables)))), database.settings())
    project.up(ROLES).write("events", [{"id": 1, "name": "a"}])
    for number, words in enumerate(tables):
        wait_for_failure(project, f"t{number}", words)


def test_a_database_that_keeps_a_sink_waiting_holds_up_no_other(project, services):
    with new_database(services, "postgres", project) as slow, new_database(services, "postgres", project) as other:
        # Until this commits, another session that creates the table waits, and then it fails.
        creator = slow.connect(slow.name)
        columns = "sink TEXT, table_name TEXT, token TEXT, note TEXT"
        slow.run(f"BEGIN; CREATE TABLE brackish_sinks ({columns})", creator)
        sink = "CREATE SINK {0} WITH (connection = '{0}') AS SELECT * FROM events;"
        project.apply(EVENTS + sink.format("shop"), slow.settings() + other.settings().replace("shop", "other", 1))
        project.ingest("events", [{"id": 1}])
        server = project.up(ROLES)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        wait_until(lambda: slow.rows(waiting), "the sink to wait")
        project.apply(EVENTS + sink.format("shop") + sink.format("other"))
        wait_for_delivery(project, "other")
        slow.run("COMMIT", creator)
        wait_for_delivery(project, "shop")
        assert slow.rows("SELECT id FROM shop") == other.rows("SELECT id FROM other") == [(1,)]
        assert "failed" not in server.log.read_text()
