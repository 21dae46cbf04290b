"""Sources that follow the log of a real PostgreSQL, MySQL or MariaDB."""

import random
import re
import time

import pytest
from background import repeating
from connecting import ROLES, assert_listed, described, wait_for_failure, wait_for_state
from fleet import stop_servers
from following import (
    COLUMNS,
    KINDS,
    UNTOUCHED,
    VIEWS_SQL,
    Transactions,
    fill_shop,
    followed,
    new_database,
    wait_for_equality,
    wait_for_shop,
)
from harness import wait_until
from services import FULL, unique
from valve import Valve

ORDERS = followed("orders", "id BIGINT PRIMARY KEY, item TEXT")
ALL_ORDERS = "SELECT id, item FROM orders"
ONLY_POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)
ONLY_BINARY_LOGS = pytest.mark.parametrize("database", ["mysql", "mariadb"], indirect=True)


@pytest.fixture(params=KINDS)
def database(request, services, project):
    with new_database(services, request.param, project) as database:
        yield database


def follow(project, database, sql=ORDERS, settings=""):
    project.apply(sql, database.settings() + settings)
    return project.up(ROLES)


def changes(server, stream="orders"):
    return server.sql(f"SELECT count(*) FROM changes('{stream}')", read="strong")[0]["count"]


def test_views_equal_the_database_after_random_transactions_and_kills_of_both(request, services, project, database):
    sales, draw = 200_000 if FULL else 45_000, random.Random(5)
    fill_shop(database, sales)
    # Enough for the copy's first write, of 20,000 rows, and not for its second.
    valve = Valve(database.server, limit=800_000)
    request.addfinalizer(valve.close)
    project.apply(
        "".join(followed(*table) for table in COLUMNS.items()) + VIEWS_SQL, database.settings(port=valve.port)
    )
    writers = [Transactions(database, sales, seed) for seed in range(2)]

    def crash_database():
        stop_servers(request, services, database.kind, kill=True)
        services.control("up", database.kind)
        database.reconnect()

    def wait_for_more(server):
        before = changes(server, "lines_sold")
        wait_until(lambda: changes(server, "lines_sold") > before, "more rows")

    with repeating(*writers) as wait_for_turns:
        server = project.up(ROLES)
        wait_until(lambda: valve.stalls and changes(server, "lines_sold") == 20_000, "a part of the copy")
        server.kill()
        valve.limit, valve.stalls = 100_000, 0
        server = project.up(ROLES)
        wait_until(lambda: valve.stalls, "the copy to go on")
        crash_database()
        valve.open()
        for turn in range(12 if FULL else 2):
            wait_for_more(server)
            if turn % 2 == 1:
                crash_database()
            time.sleep(draw.uniform(0, 2))
            server.kill()
            server = project.up(ROLES)
        wait_for_turns()
    assert all(writer.committed for writer in writers)
    wait_for_shop(server, database)
    untouched = f"SELECT count(*) FROM changes('lines_sold') WHERE sale <= {UNTOUCHED}"
    assert project.value(untouched) == UNTOUCHED, "the copy began again"
    project.run("recompute")
    wait_for_shop(server, database)
    assert project.value("SELECT count(*) FROM system.set_aside") == 0
    assert "panicked" not in server.log.read_text()


def test_each_change_is_written_once_although_kills_fall_inside_a_large_transaction(project, database):
    rows = 2_000_000 if FULL else 24_000
    database.insert([0])
    server = follow(project, database)
    wait_for_equality(server, database, ALL_ORDERS)
    database.run(f"INSERT INTO orders SELECT seq, NULL, REPEAT('x', 600) FROM {database.series(1, rows)}")
    for _ in range(2):
        before = changes(server)
        wait_until(
            lambda before=before, server=server: changes(server) not in range(before + 1) or before > rows, "more"
        )
        server.kill()
        server = project.up(ROLES)
    database.run("UPDATE orders SET id = -1 WHERE id = 0")
    wait_for_equality(server, database, "SELECT count(*), min(id) FROM orders")
    assert changes(server) == 1 + rows + 2


def test_truncation_and_changed_columns_reach_the_stream(project, database):
    database.insert(range(5))
    server = follow(project, database, followed("orders", "id BIGINT PRIMARY KEY, item TEXT, size INT"))
    wait_for_equality(server, database, ALL_ORDERS)

    database.run("TRUNCATE TABLE orders")
    database.insert([3, 7, 8])
    wait_for_equality(server, database, ALL_ORDERS)
    # Five inserts and their deletes, and three inserts: the table was not copied again.
    assert changes(server) == 13

    database.run("ALTER TABLE orders ADD COLUMN size INT DEFAULT 4")
    database.run("UPDATE orders SET size = 5 WHERE id = 7")
    wait_for_equality(server, database, "SELECT id, item, size FROM orders")

    server.kill()
    database.run("ALTER TABLE orders DROP COLUMN item")
    database.run("DELETE FROM orders WHERE id = 8")
    server = project.up(ROLES)
    wait_for_equality(server, database, "SELECT id, NULL, size FROM orders", "SELECT * FROM orders")


def test_a_table_that_is_swapped_for_another_is_copied_again(project, database):
    database.insert(range(5))
    server = follow(project, database)
    wait_for_equality(server, database, ALL_ORDERS)
    database.run("CREATE TABLE fresh (id BIGINT PRIMARY KEY, changed DATE, item TEXT)")
    database.run("INSERT INTO fresh VALUES (4, NULL, 'kept'), (9, NULL, 'new')")
    database.run("ALTER TABLE orders RENAME TO stale")
    database.run("ALTER TABLE fresh RENAME TO orders")
    wait_for_equality(server, database, ALL_ORDERS)
    database.run("DELETE FROM orders WHERE id = 4")
    wait_for_equality(server, database, ALL_ORDERS)


def test_partitions_may_come_and_go(project, database):
    database.run("DROP TABLE orders")
    create = "CREATE TABLE orders (id BIGINT PRIMARY KEY, changed DATE, item TEXT) PARTITION BY RANGE (id)"
    if database.kind == "postgres":
        database.run(create)
        database.run("CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (10)")
        add, drop = "CREATE TABLE high PARTITION OF orders FOR VALUES FROM (10) TO (20)", "DROP TABLE low"
    else:
        database.run(f"{create} (PARTITION low VALUES LESS THAN (10))")
        add = "ALTER TABLE orders ADD PARTITION (PARTITION high VALUES LESS THAN (20))"
        drop = "ALTER TABLE orders DROP PARTITION low"
    database.insert(range(4), "2025-01-01")
    server = follow(project, database)
    wait_for_equality(server, database, ALL_ORDERS)
    database.run(add)
    database.run("UPDATE orders SET id = 12 WHERE id = 2")
    wait_for_equality(server, database, ALL_ORDERS)
    database.run(drop)
    wait_for_equality(server, database, ALL_ORDERS)


@ONLY_POSTGRES
@pytest.mark.parametrize("removal", ["DROP TABLE", "TRUNCATE"])
def test_a_partition_that_came_and_went_unseen_leaves_no_rows(project, database, removal):
    database.run("DROP TABLE orders; CREATE TABLE orders (id BIGINT PRIMARY KEY, item TEXT) PARTITION BY RANGE (id)")
    database.run("CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (10); INSERT INTO orders VALUES (1)")
    server = follow(project, database)
    wait_for_equality(server, database, ALL_ORDERS)
    server.kill()
    database.run("CREATE TABLE high PARTITION OF orders FOR VALUES FROM (10) TO (20); INSERT INTO orders VALUES (11)")
    database.run(f"{removal} high; INSERT INTO orders VALUES (2)")
    wait_for_equality(project.up(ROLES), database, ALL_ORDERS)


@ONLY_POSTGRES
def test_rows_that_did_not_fit_during_a_copy_count_once_the_stream_is_corrected(project, database):
    database.run("INSERT INTO orders VALUES (1, NULL, '1'), (2, NULL, 'two'), (3, NULL, '3')")
    server = follow(project, database, followed("orders", "id BIGINT PRIMARY KEY, item INT"))
    wait_for_equality(server, database, "SELECT id FROM orders WHERE id <> 2")
    database.run("TRUNCATE orders; INSERT INTO orders VALUES (1, NULL, '1'), (4, NULL, '4')")
    wait_for_equality(server, database, "SELECT id FROM orders")
    database.run("ALTER TABLE orders ALTER item TYPE TEXT USING 'No. ' || item")
    wait_for_equality(server, database, "SELECT id FROM orders WHERE false")
    assert "rows may be old or missing" in project.run("status").stdout
    project.apply(ORDERS)
    wait_for_equality(server, database, ALL_ORDERS)


@ONLY_BINARY_LOGS
def test_a_copy_waits_for_a_prepared_transaction(project, database):
    session = database.connect(database.name)
    for statement in "XA START 'x'", "INSERT INTO orders (id) VALUES (1)", "XA END 'x'", "XA PREPARE 'x'":
        database.run(statement, session)
    server = follow(project, database)
    wait_until(lambda: "waits for the transactions" in (described(project, "orders_log")["warning"] or ""), "its wait")
    database.run("XA COMMIT 'x'", session)
    wait_for_equality(server, database, ALL_ORDERS)


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_what_went_unlogged_while_a_table_was_refused_is_made_good(project, database):
    database.insert([1, 2])
    database.run("CREATE TABLE parents (id BIGINT PRIMARY KEY) SELECT id FROM orders")
    server = follow(project, database)
    wait_for_equality(server, database, ALL_ORDERS)
    database.run("ALTER TABLE orders ADD CONSTRAINT up FOREIGN KEY (id) REFERENCES parents (id) ON DELETE CASCADE")
    wait_for_failure(project, "orders_log", "foreign key")
    database.run("DELETE FROM parents WHERE id = 1")
    database.run("ALTER TABLE orders DROP FOREIGN KEY up")
    wait_for_equality(server, database, ALL_ORDERS)


def test_a_log_that_is_gone_stops_the_source_until_the_loss_is_accepted(project, database):
    database.insert(range(3))
    server = follow(project, database)
    wait_for_equality(server, database, ALL_ORDERS)
    server.kill()
    database.run("DELETE FROM orders WHERE id = 1")
    if database.kind == "postgres":
        database.drop_slots()
    else:
        database.run("FLUSH BINARY LOGS")
        newest = database.rows("SHOW BINARY LOGS")[-1][0]

        def is_purged():
            database.run(f"PURGE BINARY LOGS TO '{newest}'")
            return len(database.rows("SHOW BINARY LOGS")) == 1

        wait_until(is_purged, "the old logs to go")
    server = project.up(ROLES)
    wait_for_failure(project, "orders_log", "brackish resume orders_log --accept-loss")
    assert "copies its table again" in project.run("resume", "orders_log", "--accept-loss").stdout
    wait_for_equality(server, database, ALL_ORDERS)


def test_each_refusal_has_the_statement_that_mends_it(project, database):
    database.insert([1])
    database.run("CREATE TABLE notes (id INT NOT NULL)")
    account = database.reader()
    project.apply(ORDERS + followed("notes", "id INT PRIMARY KEY"), database.settings(**account))
    server, statements = project.up(ROLES), []

    def mend(name):
        failure = described(project, name)["failure"] or ""
        found = re.search(r"[Rr]un: (.*)", failure)
        if found and (statement := found[1].replace("(…)", "(id)")) not in statements:
            statements.append(statement)
            database.run(statement)

    for source, table in ("orders_log", "orders"), ("notes_log", "notes"):
        database.run("INSERT INTO notes SELECT count(*) FROM orders" if table == "notes" else "SELECT 1")
        wait_until(lambda s=source, t=table: mend(s) or server.sql(f"SELECT id FROM {t}", read="strong"), source)
    expected = {
        "postgres": ["ALTER ROLE", "CREATE PUBLICATION", "GRANT SELECT", "ALTER TABLE", "ALTER PUBLICATION"],
        "mysql": ["GRANT REPLICATION", "GRANT PROCESS", "GRANT SELECT", "ALTER TABLE"],
        "mariadb": ["GRANT REPLICATION", "GRANT SELECT", "ALTER TABLE"],
    }
    assert [" ".join(statement.split()[:2]) for statement in statements] == expected[database.kind]
    database.insert([2])
    wait_for_equality(server, database, ALL_ORDERS)


@ONLY_POSTGRES
def test_a_large_value_that_an_update_leaves_out_is_kept(project, database):
    database.run("ALTER TABLE orders ADD size INT GENERATED ALWAYS AS (length(item)) STORED")
    server = follow(project, database, followed("orders", "id BIGINT PRIMARY KEY, item TEXT, size INT"))
    large = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 2000) n)"
    for identity in "DEFAULT", "FULL":
        database.run(f"ALTER TABLE orders REPLICA IDENTITY {identity}")
        database.run(f"INSERT INTO orders VALUES (1, NULL, {large}), (2, NULL, {large})")
        wait_for_equality(server, database, "SELECT id, md5(item), size FROM orders")
        database.run(
            "UPDATE orders SET changed = now(); UPDATE orders SET id = id + 10; DELETE FROM orders WHERE id = 12"
        )
        wait_for_equality(server, database, "SELECT id, md5(item), size FROM orders")
        database.run("DELETE FROM orders")


@ONLY_POSTGRES
def test_one_slot_keeps_only_what_is_not_archived_and_goes_with_its_last_source(project, database):
    database.run("CREATE TABLE notes (id INT PRIMARY KEY); CREATE TABLE others (id INT)")
    database.insert([1])
    notes = followed("notes", "id INT PRIMARY KEY")
    project.apply(ORDERS + notes, database.settings() + '[batch]\narchive_every = "1s"\n')
    server = project.up("speed,serving,connectors")
    wait_for_equality(server, database, ALL_ORDERS)
    wait_until(lambda: len(database.slots()) == 1 and not described(project, "notes_log")["warning"], "one slot")
    [slot] = database.slots()
    database.insert([2])
    database.run("INSERT INTO others SELECT generate_series(1, 50000)")
    end = database.value("SELECT pg_current_wal_lsn()")
    is_confirmed = f"SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE slot_name = '{slot}'"

    wait_until(lambda: (described(project, "orders_log")["kept_log_bytes"] or 0) > 1_000_000, "status to show the log")
    assert re.search(r'source_kept_log_bytes\{name="orders_log"\} \d{7}', server.get("/metrics").text)
    assert "its database keeps" in project.run("status").stdout
    assert not database.value(is_confirmed)
    # Neither table changes any more, and yet the slot moves past the others' changes.
    project.up("batch")
    wait_until(lambda: database.value(is_confirmed), "the slot to move on")

    streams = re.sub(r"CREATE SOURCE.*", "", ORDERS + notes)
    project.apply(ORDERS + re.sub(r"CREATE SOURCE.*", "", notes))
    assert database.rows("SELECT tablename FROM pg_publication_tables") == [("orders",)]
    project.close()
    project.apply(streams)
    assert (database.slots(), database.rows("SELECT * FROM pg_publication")) == ([], [])

    database.run("DELETE FROM orders WHERE id = 1")
    wait_for_equality(follow(project, database, ORDERS + notes), database, ALL_ORDERS)


@ONLY_POSTGRES
def test_a_wrong_key_is_refused_before_the_table_is_published(project, database):
    follow(project, database, followed("orders", "id BIGINT, item TEXT PRIMARY KEY"))
    wait_for_failure(project, "orders_log", "needs PRIMARY KEY (id)")
    database.run("ALTER TABLE orders REPLICA IDENTITY NOTHING")
    project.apply(ORDERS)
    wait_for_failure(project, "orders_log", "ALTER TABLE orders REPLICA IDENTITY DEFAULT")
    assert (database.slots(), database.rows("SELECT * FROM pg_publication")) == ([], [])


@ONLY_POSTGRES
def test_a_paused_source_misses_nothing_and_holds_up_no_other(services, project, database):
    database.run("CREATE TABLE notes (id INT PRIMARY KEY); INSERT INTO notes VALUES (1)")
    database.insert([1])
    topics = [f"WITH (topic = '{unique()}')" for _ in range(2)]
    sql = followed("orders", "id BIGINT PRIMARY KEY, item TEXT", topics[0]) + followed(
        "notes", "id INT PRIMARY KEY", topics[1]
    )
    server = follow(project, database, sql, services.kafka_settings())
    wait_for_equality(server, database, "SELECT id FROM orders UNION ALL SELECT id FROM notes")
    project.run("pause", "notes_log")
    wait_for_state(project, "notes_log", "paused")
    database.run("UPDATE notes SET id = 2; UPDATE orders SET id = 2")
    wait_for_equality(server, database, ALL_ORDERS)
    project.run("resume", "notes_log")
    wait_for_equality(server, database, "SELECT id FROM notes")
    assert (changes(server), changes(server, "notes")) == (3, 3)


@ONLY_BINARY_LOGS
def test_what_a_session_logs_in_its_own_way_still_reaches_the_stream(project, database):
    database.insert(range(6))
    server = follow(project, database)
    wait_for_equality(server, database, ALL_ORDERS)
    database.run("CREATE VIEW seen_through AS SELECT * FROM orders")
    ways = ["binlog_format = 'STATEMENT'", "binlog_row_image = 'MINIMAL'"]
    ways += ["binlog_transaction_compression = ON"] if database.kind == "mysql" else []
    for number, way in enumerate(ways):
        session = database.connect(database.name)
        database.run(f"SET SESSION {way}", session)
        database.run(f"UPDATE seen_through SET item = REPEAT('{number}', 500) WHERE id > {number}", session)
        wait_for_equality(server, database, ALL_ORDERS)
    database.run("FLUSH BINARY LOGS")
    database.insert([9])
    wait_for_equality(server, database, ALL_ORDERS)


@ONLY_BINARY_LOGS
def test_a_cascade_is_followed_where_the_server_logs_it_and_refused_elsewhere(project, database):
    database.insert([1, 2])
    database.run(
        "CREATE TABLE notes (id BIGINT PRIMARY KEY, FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE)"
    )
    database.run("INSERT INTO notes VALUES (1), (2)")
    server = follow(project, database, followed("notes", "id BIGINT PRIMARY KEY"))
    if database.kind == "mariadb":
        wait_for_failure(project, "notes_log", "does not log the changes that a foreign key makes")
    else:
        wait_for_equality(server, database, "SELECT id FROM notes")
        database.run("DELETE FROM orders WHERE id = 1")
        wait_for_equality(server, database, "SELECT id FROM notes")


def test_a_stream_that_could_not_hold_the_rows_is_refused(project):
    def source(name, rest=""):
        return f"CREATE SOURCE {name}_log INTO {name} WITH (connection = 'shop', table = 't', follow = 'log'{rest});\n"

    project.write("brackish.toml", '[connections.shop]\nurl = "postgres://localhost/shop"\n')
    mistakes = {
        "needs the table's PRIMARY KEY": source("plain"),
        "must have no `version`": source("versioned"),
        "`every` does not apply here": source("keyed", ", every = '1s'"),
    }
    streams = """
        CREATE STREAM plain (id INT);
        CREATE STREAM versioned (id INT PRIMARY KEY, seq INT) WITH (version = 'seq');
        CREATE STREAM keyed (id INT PRIMARY KEY);"""
    assert_listed(project, mistakes, streams)
