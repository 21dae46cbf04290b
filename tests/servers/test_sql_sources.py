"""Sources that follow a table of a real MariaDB or PostgreSQL."""

import random
import time
from contextlib import ExitStack

import psycopg
import pymysql
import pytest
from background import repeating
from connecting import ROLES, described, ids, wait_for_failure, wait_for_ids, wait_for_state
from fleet import stop_servers
from harness import wait_until
from services import unique

NOON = "2025-03-08 12:00:00"
BY_ID, BY_TIME, BY_BOTH = "incrementing = 'id'", "timestamp = 'changed'", "incrementing = 'id', timestamp = 'changed'"


class Database:
    """A new one, with the table `orders`."""

    def __init__(self, services, kind, closing):
        self.kind, self.server, self.name, self.closing = kind, services[kind], unique(), closing
        self.session = self.connect(self.server["database"])
        self.run(f"CREATE DATABASE {self.name}")
        self.reconnect()
        instant = {"mariadb": "DATETIME(6)", "postgres": "TIMESTAMP"}[kind]
        self.run(f"CREATE TABLE orders (id BIGINT PRIMARY KEY, changed {instant}, item TEXT)")

    def connect(self, name):
        account = {key: self.server[key] for key in ("host", "port", "user", "password")}
        if self.kind == "mariadb":
            session = pymysql.connect(**account, database=name, autocommit=True)
        else:
            session = psycopg.connect(**account, dbname=name, autocommit=True)
        self.closing.callback(session.close)
        return session

    def reconnect(self):
        self.session = self.connect(self.name)

    def run(self, statement, session=None):
        (session or self.session).cursor().execute(statement)

    def insert(self, numbers, changed=NOON, session=None):
        rows = ", ".join(f"({number}, '{changed}', 'item {number}')" for number in numbers)
        self.run(f"INSERT INTO orders VALUES {rows}", session)

    def begin(self, numbers, changed=NOON):
        """Inserts in a transaction that stays open."""
        session = self.connect(self.name)
        self.run("BEGIN", session)
        self.insert(numbers, changed, session)
        return session

    def settings(self, **changes):
        url = "{kind}://{user}:{password}@{host}:{port}".format(kind=self.kind, **{**self.server, **changes})
        return f'[connections.shop]\nurl = "{url}/{self.name}"\n'


@pytest.fixture(scope="module", params=["mariadb", "postgres"])
def kind(request, services):
    services.control("up", request.param)
    return request.param


@pytest.fixture
def database(services, kind):
    with ExitStack() as closing:
        yield Database(services, kind, closing)


def sql(cursor, rows="table = 'orders'", columns="id BIGINT, changed TIMESTAMP, item TEXT", wait="1h"):
    """The stream has no key, so a repeat would show. A source that stalled for its `wait` would fail the test."""
    return f"""
    CREATE STREAM orders ({columns});
    CREATE SOURCE feed INTO orders WITH (connection = 'shop', {rows}, {cursor}, every = '100ms', wait = '{wait}');
    """


def follow(project, database, *arguments, **options):
    project.apply(sql(*arguments, **options), database.settings())
    return project.up(ROLES)


@pytest.mark.parametrize("cursor", [BY_ID, BY_TIME, BY_BOTH], ids=["id", "time", "both"])
def test_a_late_commit_arrives_once_and_neither_it_nor_a_rollback_stalls_later_rows(project, database, cursor):
    def second(number):
        return f"2025-03-08 12:00:0{number}"

    server = follow(project, database, cursor)
    first, third, fifth = (database.begin([number], second(number)) for number in (1, 3, 5))
    for number in 2, 4, 6:
        database.insert([number], second(number))
    wait_for_ids(server, "orders", [2, 4, 6])

    first.commit()
    third.rollback()
    wait_for_ids(server, "orders", [1, 2, 4, 6])

    # What is still awaited is a part of the cursor.
    server.kill()
    fifth.commit()
    server = project.up(ROLES)
    wait_for_ids(server, "orders", [1, 2, 4, 5, 6])
    database.insert([7], second(7))
    wait_for_ids(server, "orders", [1, 2, 4, 5, 6, 7])


@pytest.mark.parametrize("cursor", [BY_TIME, BY_BOTH], ids=["time", "both"])
def test_rows_that_share_a_timestamp_across_polls_arrive_once_and_so_does_an_update(project, database, cursor):
    server, sent = follow(project, database, cursor), []
    for numbers in [5, 6], [7], [1, 2]:
        database.insert(numbers)
        sent += numbers
        wait_for_ids(server, "orders", sent)

    database.run("UPDATE orders SET item = 'returned', changed = '2025-03-08 12:00:00.000001' WHERE id = 5")
    database.insert([8], "2025-03-08 12:00:01")
    wait_for_ids(server, "orders", [*sent, 5, 8])
    versions = server.sql("SELECT item FROM orders WHERE id = 5 ORDER BY changed", read="strong")
    assert versions == [{"item": "item 5"}, {"item": "returned"}]


@pytest.mark.parametrize("cursor", [BY_ID, BY_BOTH], ids=["id", "both"])
def test_kills_at_random_moments_lose_and_repeat_nothing(project, database, cursor):
    project.apply(sql(cursor), database.settings())
    draw, sent = random.Random(7), []

    def insert():
        numbers = range(len(sent) + 1, len(sent) + 6)
        database.insert(numbers, f"2025-03-08 12:00:00.{len(sent) // 20:06}")
        sent.extend(numbers)

    with repeating(insert):
        for _ in range(4):
            before, worker = described(project, "feed")["records"], project.up("connectors")
            wait_until(lambda before=before: described(project, "feed")["records"] > before, "more rows")
            time.sleep(draw.uniform(0, 0.2))
            worker.kill()
    wait_for_ids(project.up(ROLES), "orders", sent)
    wait_until(lambda: described(project, "feed")["records"] == len(sent), "the count of records")


def test_two_processes_do_not_both_write_a_row(project, database):
    server = follow(project, database, BY_ID)
    project.up("connectors")
    for end in range(10, 101, 10):
        database.insert(range(end - 10, end))
        wait_for_ids(server, "orders", range(end))


# For each column: its type in the database and in the stream, a literal, and the event's value as text.
VALUES = {
    "mariadb": {
        "exact": ("DECIMAL(38,10)", "DECIMAL(38,10)", "-1234567890123456789012345678.0123456789", None),
        "huge": ("BIGINT UNSIGNED", "DECIMAL(20,0)", "18446744073709551615", None),
        "large": ("INT UNSIGNED", "BIGINT", "4294967295", None),
        "flag": ("BOOLEAN", "BOOLEAN", "true", None),
        "bits": ("BIT(1)", "BOOLEAN", "b'1'", "true"),
        "ratio": ("DOUBLE", "DOUBLE", "0.1", None),
        "day": ("DATE", "DATE", "'2024-02-29'", "2024-02-29"),
        "instant": ("TIMESTAMP(6)", "TIMESTAMP", "FROM_UNIXTIME(1741435200.000001)", "2025-03-08 12:00:00.000001+00"),
        "words": ("TEXT", "TEXT", "'naïve \"🌊\"\n'", 'naïve "🌊"\n'),
        "absent": ("TEXT", "TEXT", "NULL", None),
    },
    "postgres": {
        "exact": ("NUMERIC", "DECIMAL(38,10)", "-1234567890123456789012345678.0123456789", None),
        "large": ("BIGINT", "BIGINT", "9223372036854775807", None),
        "flag": ("BOOLEAN", "BOOLEAN", "true", None),
        "ratio": ("DOUBLE PRECISION", "DOUBLE", "0.1", None),
        "day": ("DATE", "DATE", "'2024-02-29'", "2024-02-29"),
        "instant": ("TIMESTAMPTZ", "TIMESTAMP", "'2025-03-08 17:30:00.000001+05:30'", "2025-03-08 12:00:00.000001+00"),
        "words": ("TEXT", "TEXT", "'naïve \"🌊\"\n'", 'naïve "🌊"\n'),
        "tags": ("TEXT[]", "TEXT[]", "ARRAY['a,b', 'c']", '{"a,b",c}'),
        "absent": ("TEXT", "TEXT", "NULL", None),
    },
}
# The same first three, for values that the stream's column cannot hold.
MISFITS = {
    "mariadb": {
        "zero_day": ("DATE", "DATE", "'0000-00-00'"),
        "zero_time": ("DATETIME", "TIMESTAMP", "'0000-00-00 00:00:00'"),
        "too_large": ("BIGINT UNSIGNED", "BIGINT", "9223372036854775808"),
        "too_fine": ("DECIMAL(10,4)", "DECIMAL(10,2)", "1.2345"),
    },
    "postgres": {
        "endless_day": ("DATE", "DATE", "'infinity'"),
        "endless_time": ("TIMESTAMPTZ", "TIMESTAMP", "'-infinity'"),
        "no_number": ("NUMERIC", "DECIMAL(10,2)", "'NaN'"),
        "too_large": ("NUMERIC", "BIGINT", "9223372036854775808"),
        "too_fine": ("DECIMAL(10,4)", "DECIMAL(10,2)", "1.2345"),
    },
}


def test_values_arrive_intact_or_are_set_aside_with_their_column_named(project, database):
    values, misfits = VALUES[database.kind], MISFITS[database.kind]
    columns = values | misfits
    database.run(f"CREATE TABLE odd (id INT, {', '.join(f'{name} {one[0]} NULL' for name, one in columns.items())})")
    for number, (name, (_, _, literal)) in enumerate(misfits.items(), 1):
        database.run(f"INSERT INTO odd (id, {name}) VALUES ({number}, {literal})")
    database.run(
        f"INSERT INTO odd (id, {', '.join(values)}) VALUES (9, {', '.join(one[2] for one in values.values())})"
    )

    declared = ", ".join(f"{name} {one[1]}" for name, one in columns.items())
    server = follow(project, database, BY_ID, "table = 'odd'", f"id INT, {declared}")
    wait_for_ids(server, "orders", [9])
    [row] = project.sql(f"SELECT {', '.join(f'CAST({name} AS TEXT) AS {name}' for name in values)} FROM orders")
    assert row == {name: text or literal for name, (_, _, literal, text) in values.items()} | {"absent": None}
    reasons = [row["reason"] for row in project.sql("SELECT reason FROM system.set_aside")]
    assert sorted(name for reason in reasons for name in misfits if name in reason) == sorted(misfits)


def test_a_query_is_followed_like_a_table(project, database):
    database.insert(range(1, 7))
    query = "query = 'SELECT id, upper(item) AS item FROM orders WHERE id % 2 = 0 AND item <> ''?'''"
    server = follow(project, database, BY_ID, query)
    wait_for_ids(server, "orders", [2, 4, 6])
    database.insert([7, 8])
    wait_for_ids(server, "orders", [2, 4, 6, 8])
    assert project.value("SELECT item FROM orders WHERE id = 8") == "ITEM 8"


def test_a_source_says_what_is_wrong_and_goes_on_once_it_is_mended(request, project, services, database):
    database.insert([1, 2])
    project.apply(sql(BY_ID, "table = 'renamed'"), database.settings(password="open-sesame"))
    server = project.up(ROLES)
    failure = wait_for_state(project, "feed", "failing")["failure"]
    assert "denied" in failure or "password" in failure
    assert server.stop() == 0
    assert "open-sesame" not in project.run("status").stdout + server.log.read_text()

    project.write("brackish.toml", database.settings())
    server = project.up(ROLES)
    wait_for_failure(project, "feed", "renamed")
    database.run("ALTER TABLE orders RENAME TO renamed")
    wait_for_ids(server, "orders", [1, 2])
    wait_for_state(project, "feed", "running")

    stop_servers(request, services, database.kind, kill=True)
    wait_for_state(project, "feed", "failing")
    assert ids(server, "orders") == [1, 2]
    services.control("up", database.kind)
    database.reconnect()
    database.run("INSERT INTO renamed (id) VALUES (3)")
    wait_for_ids(server, "orders", [1, 2, 3])
    wait_for_state(project, "feed", "running")
    assert database.server["password"] not in server.log.read_text()
