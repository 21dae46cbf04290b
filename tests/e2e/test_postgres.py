"""The Postgres protocol, through psycopg."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import pytest
from clients import COUNT, ENDLESS, connect, login_refusal, pg_refusal, wait_for_rest, wait_for_work
from harness import wait_until
from kinds import ODD, ROWS, SQL, TAKINGS, TIMES, TYPES, loaded_project
from psycopg.pq import TransactionStatus

BOTH_FORMATS = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with loaded_project(tmp_path_factory) as project:
        server = project.up("speed,serving")
        wait_until(lambda: server.sql(COUNT) == [{"n": 3}], "the links")
        yield server


@pytest.fixture
def connection(server):
    with connect(server) as connection:
        yield connection


def value(connection, sql, *params, **options):
    [(found,)] = connection.execute(sql, params or None, **options).fetchall()
    return found


@BOTH_FORMATS
def test_each_type_arrives_intact(connection, binary):
    cursor = connection.execute("SELECT * FROM sales ORDER BY at", binary=binary)
    assert cursor.fetchall() == ROWS and cursor.statusmessage == "SELECT 3"
    assert [column.name for column in cursor.description] == list(TYPES)
    types = ["timestamptz", "text", "int4", "int8", "numeric", "float8", "bool", "date", "text[]"]
    assert [column.type_display.partition("(")[0] for column in cursor.description] == types
    assert connection.execute("SELECT * FROM public.takings ORDER BY n", binary=binary).fetchall() == TAKINGS


@BOTH_FORMATS
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("NULL", None),
        ("CAST(1 AS SMALLINT)", 1),
        ("CAST(0.5 AS REAL)", 0.5),
        ("CAST('-inf' AS DOUBLE)", float("-inf")),
        ("CAST('12345678901234567890.000000000100' AS DECIMAL(38,12))", Decimal("12345678901234567890.0000000001")),
        ("CAST('0.00001' AS DECIMAL(9,5))", Decimal("0.00001")),
        ("CAST(0 AS DECIMAL(9,5))", Decimal(0)),
        ("row_number() OVER ()", 1),
        ("INTERVAL '1 day 90 minutes'", timedelta(days=1, minutes=90)),
        ("(SELECT min(at) - max(at) FROM sales)", TIMES[0] - TIMES[2]),
        ("(SELECT max(at) AT TIME ZONE 'Asia/Tokyo' FROM sales)", TIMES[2]),
        ("DATE '0001-01-01'", date(1, 1, 1)),
        ("[1, NULL, 3]", [1, None, 3]),
        ("decode('00ff', 'hex')", b"\0\xff"),
    ],
    ids=str,
)
def test_computed_values_arrive_intact(connection, binary, expression, expected):
    assert value(connection, f"SELECT {expression}", binary=binary) == expected


@pytest.mark.parametrize("mark", ["%t", "%b"], ids=["text", "binary"])
@pytest.mark.parametrize(
    ("condition", "parameter", "count"),
    [
        ("shop = {}", ODD, 1),
        ("shop = {}", "a' OR 'a' = 'a", 0),
        ("shop = {}", None, 0),
        ("till = {}", -2, 1),
        ("till = {}", 1.5, 0),
        ("id = {}", 2**53 + 1, 1),
        ("id = {}", 2**53, 0),
        ("price = {}", Decimal("-0.05"), 1),
        ("price = {}", Decimal("-0.051"), 0),
        ("weight = {}", 0.1, 1),
        ("paid = {}", False, 1),
        ("day < {}", date(1970, 1, 1), 1),
        ("at = {}", TIMES[0], 1),
        ("at > {}", datetime.fromisoformat("2025-03-01T10:02:00+01:00"), 2),
        ("at > {}", datetime(2025, 3, 1, 9, 5), 1),
        ("at + {} > TIMESTAMP '2025-03-01T09:10:00Z'", timedelta(minutes=5), 1),
        ("till = ANY({})", [1, -2, 7], 2),
        ("shop = ANY({})", [ODD, "b"], 1),
    ],
    ids=str,
)
def test_parameters_are_values(connection, mark, condition, parameter, count):
    assert value(connection, f"{COUNT} WHERE {condition.format(mark)}", parameter) == count


def test_a_parameter_of_no_type_takes_the_type_of_its_place(connection):
    sql = "SELECT id FROM sales WHERE till = %s AND at < %s AND paid = %s LIMIT %s"
    assert value(connection, sql, "-2", "2025-03-01 10:05:00+01", "f", "1") == 2
    assert pg_refusal(connection, f"{COUNT} WHERE till = %s", "one")[0].startswith("22")


def test_a_statement_is_described_before_it_runs(connection):
    wire = connection.pgconn
    wire.prepare(b"named", b"SELECT shop, 1 / (till - 1) AS ratio FROM sales WHERE id = $1 AND at < $2")
    described = wire.describe_prepared(b"named")
    assert [described.param_type(n) for n in range(described.nparams)] == [20, 1184]
    assert [described.fname(n) for n in range(described.nfields)] == [b"shop", b"ratio"]
    assert wire.exec_prepared(b"named", [b"2", b"2026-01-01"]).get_value(0, 0) == b"a"
    assert wire.exec_prepared(b"named", [b"2"]).error_message
    assert wire.exec_prepared(b"absent", []).error_message


def test_a_prepared_statement_sees_new_events_and_definitions(project):
    project.apply(SQL)
    server = project.up("serving")
    with connect(server, options="-c brackish.read=strong") as connection:
        for count in (1, 2):
            server.write("sales", {"at": "2025-03-01", "price": 3})
            assert value(connection, "SELECT count(*) FROM dear", prepare=True) == count
        project.apply(SQL.replace("price > 2", "price > 5"))
        assert value(connection, "SELECT count(*) FROM dear", prepare=True) == 0


def test_the_read_level_belongs_to_one_connection(server, connection):
    connection.execute("SET brackish.read = 'batch'")
    assert (value(connection, "SHOW brackish.read"), value(connection, COUNT)) == ("batch", 1)
    answer = server.answer(COUNT, read="batch")
    assert value(connection, "SHOW brackish.position") == answer["position"]
    assert value(connection, "SHOW brackish.generation") == str(answer["generation"])
    assert datetime.fromisoformat(value(connection, "SHOW brackish.as_of")) < datetime.now(UTC)
    with connect(server) as other:
        assert (value(other, "SHOW brackish.read"), value(other, COUNT)) == ("live", 3)
    assert "strong" in pg_refusal(connection, "SET brackish.read = 'soon'")[1]
    assert "brackish.raed" in pg_refusal(connection, "SET brackish.raed = 'live'")[1]
    assert value(connection, COUNT) == 1
    connection.execute(f"SET brackish.read TO 'at_least:{server.answer(COUNT)['position']}'")
    assert value(connection, COUNT) == 3
    connection.execute("RESET brackish.read")
    assert value(connection, "SHOW brackish.read") == "live"
    assert "soon" in login_refusal(server, options="-c brackish.read=soon")


@pytest.mark.parametrize(
    ("sql", "state"),
    [
        ("SELEC 1", "42601"),
        ("SELECT * FROM absent", "42P01"),
        ("SELECT absent FROM sales", "42703"),
        ('SELECT "the limit" FROM sales', "42703"),
        ("SELECT absent(1)", "42883"),
        ("SELECT 'Divide by zero'::INT", "42000"),
        ("SELECT 1 / (till - 1) FROM sales", "22012"),
        ("INSERT INTO sales (at) VALUES (now())", "25006"),
        ("UPDATE sales SET till = 1", "25006"),
        ("DELETE FROM sales", "25006"),
        ("TRUNCATE sales", "25006"),
        ("DROP VIEW dear", "25006"),
        ("CREATE VIEW v AS SELECT 1", "25006"),
    ],
)
def test_an_error_has_its_code_and_the_connection_goes_on(connection, sql, state):
    assert pg_refusal(connection, sql)[0] == state
    with pytest.raises(psycopg.errors.lookup(state)):
        connection.execute(sql, binary=True)
    assert value(connection, COUNT) == 3


def test_a_simple_query_may_be_empty_or_have_several_statements(connection):
    for empty in ("", ";", "-- ping"):
        assert connection.pgconn.exec_(empty.encode()).status == psycopg.pq.ExecStatus.EMPTY_QUERY
    cursor = connection.execute(f"SELECT ';'; SET brackish.read = 'batch'; {COUNT};")
    assert [result.fetchall() for result in cursor.results() if result.description] == [[(";",)], [(1,)]]


def test_transactions_report_their_state(server):
    with connect(server, autocommit=False) as connection:
        assert value(connection, COUNT, prepare=True) == 3
        assert connection.info.transaction_status == TransactionStatus.INTRANS
        with pytest.raises(psycopg.errors.UndefinedTable), connection.transaction():
            connection.execute("SELECT * FROM absent")
        assert value(connection, COUNT) == 3
        pg_refusal(connection, "SELECT * FROM absent")
        assert connection.info.transaction_status == TransactionStatus.INERROR
        connection.rollback()
        assert value(connection, COUNT, prepare=True) == 3
        connection.commit()
        assert connection.info.transaction_status == TransactionStatus.IDLE


def test_a_pipeline_recovers_from_an_error(connection):
    with connection.pipeline():
        cursors = [connection.execute("SELECT %s + 1", [number]) for number in range(20)]
    assert [cursor.fetchone()[0] for cursor in cursors] == list(range(1, 21))
    with pytest.raises(psycopg.errors.UndefinedTable), connection.pipeline():
        connection.execute("SELECT * FROM absent")
        connection.execute("SET brackish.read = 'batch'")
    assert value(connection, COUNT) == 3


@BOTH_FORMATS
def test_a_query_is_cancelled_and_no_other(server, connection, binary):
    with ThreadPoolExecutor(1) as thread, connect(server) as other:
        running = thread.submit(connection.execute, ENDLESS, binary=binary)
        wait_for_work(server)
        other.cancel_safe()
        assert not wait([running], 0.3).done and value(other, COUNT) == 3
        connection.cancel_safe()
        error = running.exception()
    assert error.sqlstate == "57014" and "query_time" not in str(error)
    assert value(connection, COUNT) == 3
    wait_for_rest(server)


def test_a_connection_may_ask_for_less_time(connection):
    connection.execute("SET statement_timeout = '200ms'")
    state, message = pg_refusal(connection, ENDLESS)
    assert state == "57014" and "statement_timeout" in message


def test_a_cast_or_a_limit_gives_a_parameter_its_type(connection):
    sql = b"SELECT $1::int, CAST($2 AS double precision), $3::bigint[], $4::timestamp with time zone, $5 LIMIT $6"
    connection.pgconn.prepare(b"", sql)
    described = connection.pgconn.describe_prepared(b"")
    assert [described.param_type(n) for n in range(described.nparams)] == [23, 701, 1016, 1184, 25, 20]


def test_a_statement_whose_columns_have_changed_is_refused(project):
    project.apply(SQL)
    with connect(project.up("serving")) as connection:
        connection.execute("SELECT * FROM dear", prepare=True)
        project.apply(SQL.replace("SELECT at, price", "SELECT at, weight"))
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="prepare it again"):
            connection.execute("SELECT * FROM dear", prepare=True)


def test_a_rollback_takes_settings_back(connection):
    with connection.transaction():
        connection.execute("SET brackish.read = 'strong'")
        with connection.transaction(force_rollback=True):
            connection.execute("SET brackish.read = 'batch'")
        assert value(connection, "SHOW brackish.read") == "strong"
        connection.execute("SET LOCAL brackish.read = 'batch'")
        assert value(connection, COUNT) == 1
    assert value(connection, "SHOW brackish.read") == "strong"


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("BEGIN ISOLATION LEVEL REPEATABLE READ", "generation:N"),
        ("SET TIME ZONE 'Europe/London'", "always UTC"),
        ("SET client_encoding = 'LATIN1'", "always UTF8"),
        ("DECLARE c CURSOR FOR SELECT 1", "not supported"),
        ("SELECT 1;" * 1001, "limit of 1000 statements"),
        ("BEGIN;" + "SAVEPOINT s;" * 101, "limit of 100 savepoints"),
        (f"SET a = '{'x' * 70_000}'", "limit of 65536 bytes"),
        ("SELECT repeat('x', 2000000000) FROM pg_class", "limit"),
        ("SELECT * FROM pg_typo", "not found"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_honoured_is_refused(connection, sql, words):
    assert words in pg_refusal(connection, sql)[1]


def test_prepared_statements_are_limited(connection):
    failures = [connection.pgconn.prepare(b"s%d" % n, b"SELECT 1").error_message for n in range(2001)]
    assert not any(failures[:-1]) and b"limit of 2000" in failures[-1]
    connection.execute("DEALLOCATE ALL")
    assert not connection.pgconn.prepare(b"s0", b"SELECT 1").error_message
