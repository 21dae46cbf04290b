"""Sources that follow a table of a real MariaDB or PostgreSQL."""

import random
import time
from contextlib import ExitStack

import pytest
from background import repeating
from connecting import ROLES, described, ids, wait_for_failure, wait_for_ids, wait_for_state
from databases import BY_BOTH, BY_ID, BY_TIME, NOON, Database, follow, sql
from fleet import stop_servers
from harness import wait_until
from services import FULL

ONLY_FULL = pytest.mark.skipif(not FULL, reason="full size only")


@pytest.fixture(scope="module", params=["mariadb", "postgres"])
def kind(request, services):
    services.control("up", request.param)
    return request.param


@pytest.fixture
def database(services, kind):
    with ExitStack() as closing:
        yield Database(services, kind, closing)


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


def wait_for_count(server, expected):
    """Each event has an id of its own."""

    def counts():
        [row] = server.sql("SELECT count(*) AS events, count(DISTINCT id) AS ids FROM orders", read="strong")
        return row["ids"] >= expected and row

    assert wait_until(counts, f"{expected} events") == {"events": expected, "ids": expected}


def wait_for_warning(project, words):
    return wait_until(lambda: words in (text := described(project, "feed")["warning"] or "") and text, words)


def let_polls_pass(server, database, count, step=1):
    """Adds three rows in turn, after `count` others. By then a `wait` of 100ms is over for those."""
    for number in range(count + 1, count + 4):
        database.fill(number, number, step=step)
        wait_for_count(server, number)
    return count + 3


@pytest.mark.parametrize("cursor", [BY_ID, BY_TIME], ids=["id", "time"])
def test_the_cursor_stays_behind_an_open_transaction_whatever_passes_it(project, database, cursor):
    # Any account of PostgreSQL's can see the open transactions.
    account = database.reader() if database.kind == "postgres" else {}
    project.apply(sql(cursor, wait="100ms"), database.settings(**account))
    server = project.up(ROLES)
    late = database.connect(database.name)
    database.run("BEGIN", late)
    if database.kind == "mariadb" or cursor == BY_ID:
        database.run("INSERT INTO orders VALUES (3, CURRENT_TIMESTAMP(6), 'late')", late)
    database.fill(1, 6000, step=2)
    wait_for_count(server, 6000)
    count = let_polls_pass(server, database, 6000, step=2)

    server.kill()
    server = project.up(ROLES)
    count = let_polls_pass(server, database, count, step=2)
    if database.kind == "postgres" and cursor == BY_TIME:
        # It has written nothing until now, and its timestamp is that of its start.
        database.run("INSERT INTO orders VALUES (3, now(), 'late')", late)
    late.commit()
    wait_for_count(server, count + 1)
    assert described(project, "feed")["warning"] is None


@pytest.mark.parametrize("cursor", [BY_ID, BY_TIME], ids=["id", "time"])
def test_without_a_list_of_transactions_it_looks_back_by_time_and_says_so(project, services, cursor):
    services.control("up", "mariadb")
    with ExitStack() as closing:
        database = Database(services, "mariadb", closing)
        project.apply(sql(cursor), database.settings(**database.reader()))
        server = project.up(ROLES)
        late = database.begin([3], database.value("SELECT NOW()"))
        database.fill(1, 6000, step=2)
        wait_for_count(server, 6000)
        count = let_polls_pass(server, database, 6000, step=2)
        late.commit()
        wait_for_count(server, count + 1)
        wait_for_warning(project, "PROCESS")

        project.apply(sql(cursor, wait="100ms"))
        warning = wait_for_warning(project, "given up on")
        assert "cannot say which transactions are open" in warning
        assert "given up on" in project.run("status").stdout


@pytest.mark.parametrize(
    ("cursor", "rows"),
    [(BY_ID, 12_000), pytest.param(BY_TIME, 102_000, marks=ONLY_FULL)],
    ids=["id", "time"],
)
def test_rows_wait_in_the_database_when_no_more_can_be_remembered(project, database, cursor, rows):
    server = follow(project, database, cursor, wait="100ms")
    late = database.connect(database.name)
    database.run("BEGIN", late)
    database.run("INSERT INTO orders VALUES (3, CURRENT_TIMESTAMP(6), 'late')", late)
    for first in range(1, rows, 6000):
        database.fill(first, first + 5999, step=2)
    assert "oldest open transaction" in wait_for_warning(project, "new rows wait")
    late.commit()
    wait_for_count(server, rows + 1)
    wait_until(lambda: described(project, "feed")["warning"] is None, "the warning to go")


@ONLY_FULL
@pytest.mark.parametrize("cursor", [BY_ID, BY_BOTH], ids=["id", "both"])
def test_a_backlog_of_any_size_does_not_wait(project, database, cursor):
    database.fill(1, 130_000, f"'{NOON}'", step=2)
    wait_for_count(follow(project, database, cursor), 130_000)


@pytest.mark.parametrize("ahead", [6000, pytest.param(80_000, marks=ONLY_FULL)])
def test_rows_from_the_future_hide_none_of_the_present(project, database, ahead):
    database.fill(1, ahead, "'2999-01-01 00:00:00'")
    server = follow(project, database, BY_BOTH, wait="100ms")
    taken = min(ahead, 50_000)
    wait_for_count(server, taken)
    for number in range(1, 4):
        database.fill(ahead + number, ahead + number)
        wait_for_count(server, taken + number)
    if taken < ahead:
        wait_for_warning(project, "dated in the future")


AUTUMN = ["00:50", "01:20", "01:40", "01:50", "01:59", "01:00", "01:30", "02:10"]


def test_the_hour_that_comes_twice_is_read_both_times_although_no_zone_is_named(project, database):
    server = follow(project, database, BY_TIME, wait="100ms")
    for number, reading in enumerate(AUTUMN, 1):
        database.insert([number], f"2025-11-02 {reading}:00")
        wait_for_count(server, number)


def test_in_the_streams_zone_each_row_of_that_hour_gets_its_own_instant(project, services):
    instants = ["04:50", "05:20", "05:40", "05:50", "05:59", "06:00", "06:30", "07:10"]
    services.control("up", "postgres")
    with ExitStack() as closing:
        database = Database(services, "postgres", closing)
        # This database's clock is a table. A session that has read it keeps a lock, which says what it read.
        database.run("CREATE TABLE clock AS SELECT TIMESTAMPTZ '2025-11-02 04:00Z' AS reading")
        seconds = "extract(epoch FROM reading)::bigint"
        read = f"SELECT reading FROM clock, pg_advisory_lock_shared({seconds})"
        was_read = f"SELECT 1 FROM pg_locks, clock WHERE locktype = 'advisory' AND objid::bigint = {seconds}"
        database.run(f"CREATE FUNCTION now() RETURNS TIMESTAMPTZ LANGUAGE sql AS '{read}'")
        database.run(f"ALTER DATABASE {database.name} SET search_path = public, pg_catalog")
        definitions = sql(BY_TIME, wait="100ms").replace("TEXT)", "TEXT) WITH (time_zone = 'America/New_York')")
        project.apply(definitions, database.settings())
        server = project.up(ROLES)
        for number, (reading, instant) in enumerate(zip(AUTUMN, instants, strict=True), 1):
            database.run(f"UPDATE clock SET reading = '2025-11-02 {instant}Z'")
            # Or a poll that began before this jump of the clock would find a row from its future.
            wait_until(lambda: database.rows(was_read), "a poll to read the clock")
            database.insert([number], f"2025-11-02 {reading}:00")
            wait_for_count(server, number)
    rows = server.sql("SELECT changed FROM orders ORDER BY id", read="strong")
    assert [row["changed"][11:16] for row in rows] == instants


def test_apply_asks_what_a_new_query_or_connection_means(project, database):
    def reading(table, more="", connection="shop"):
        return sql(BY_ID + more, f"query = 'SELECT * FROM {table}'", wait="100ms").replace("'shop'", f"'{connection}'")

    def refusal(definitions):
        project.write("project.sql", definitions)
        message = project.refusal("apply")
        assert "on_change = 'continue'" in message and "on_change = 'restart'" in message
        return message

    database.insert([11, 12])
    database.run("CREATE TABLE refunds AS SELECT id - 10 AS id, changed, item FROM orders")
    project.apply(reading("misspelt"), database.settings() + database.settings().replace("shop", "replica"))
    server = project.up(ROLES)
    wait_for_failure(project, "feed", "misspelt")
    # It has no cursor yet.
    project.apply(reading("orders"))
    wait_for_ids(server, "orders", [11, 12])

    assert "`query`" in refusal(reading("refunds"))
    assert "`connection`" in refusal(reading("orders", connection="replica"))
    project.apply(reading("orders", ", on_change = 'continue'", "replica"))
    database.insert([13])
    wait_for_ids(server, "orders", [11, 12, 13])

    # The question comes even after a drop, and the answer counts even if the source first runs without the option.
    project.run("pause", "feed")
    project.apply(reading("orders").partition("CREATE SOURCE")[0])
    refusal(reading("refunds"))
    project.apply(reading("refunds", ", on_change = 'restart'"))
    project.apply(reading("refunds"))
    project.run("resume", "feed")
    wait_for_ids(server, "orders", [1, 2, 11, 12, 13])

    # The option alone restarts nothing.
    project.apply(reading("refunds", ", on_change = 'restart'"))
    server.kill()
    database.run("INSERT INTO refunds (id) VALUES (3)")
    wait_for_ids(project.up(ROLES), "orders", [1, 2, 3, 11, 12, 13])


def test_a_row_that_is_too_large_is_set_aside(project, database):
    half = "CASE WHEN id = 2 THEN repeat(''x'', 9000000) END"
    database.insert([1, 2, 3])
    server = follow(project, database, BY_ID, f"query = 'SELECT id, {half} AS a, {half} AS b FROM orders'")
    wait_for_count(server, 2)
    [aside] = project.sql("SELECT reason, raw FROM system.set_aside")
    assert "too large" in aside["reason"] and aside["raw"].startswith('{"id":2,')


def test_the_server_ends_a_poll_that_takes_too_long(project, database):
    nap, sleepers = {
        "mariadb": ("SLEEP(600)", "information_schema.PROCESSLIST WHERE db = DATABASE() AND state = 'User sleep'"),
        "postgres": ("pg_sleep(600)", "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"),
    }[database.kind]
    database.insert([1])
    server = follow(project, database, BY_ID + ", timeout = '300ms'", f"query = 'SELECT id, {nap} AS nap FROM orders'")
    assert "statement" in wait_for_failure(project, "feed", "took longer")
    server.kill()
    wait_until(lambda: database.value(f"SELECT count(*) FROM {sleepers}") == 0, "the statements to end")
