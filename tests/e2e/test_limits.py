"""Input past each limit is refused by a server that has 2 GiB of memory, and it goes on answering."""

import gzip
import re
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest
from clients import (
    COUNT,
    ENDLESS,
    WRITE,
    Client,
    answer_on,
    at_once,
    begin_query,
    connect,
    login_refusal,
    open_socket,
    pg_refusal,
    problem,
    request_head,
    shared_project,
    wait_for_rest,
    wait_for_work,
)
from harness import wait_until
from sales import SQL, sale, sales

MIB = 1 << 20
CAP = 2048 * MIB


def peak_memory(server):
    """None once the process has ended."""
    with suppress(OSError):
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())
        return found and int(found[1]) * 1024


def up_with_cap(project, roles):
    """Kills the server as a container would. `ulimit` is no use, since it counts addresses that are never touched."""
    server = project.up(roles)

    def watch():
        while (peak := peak_memory(server)) and peak <= CAP:
            time.sleep(0.01)
        if peak:
            server.process.kill()
            print(f"the server was killed for using {peak // MIB} MiB")

    threading.Thread(target=watch, daemon=True).start()
    return server


@pytest.fixture(scope="module")
def defaults(tmp_path_factory):
    # On a slow machine the limit on time would otherwise come before the one under test.
    with shared_project(tmp_path_factory, SQL, '[limits]\nquery_time = "1h"') as project:
        up_with_cap(project, "speed,serving")
        yield project


@pytest.fixture(scope="module", autouse=True)
def silent(tmp_path_factory):
    """Two clients that say too little. They connect first, so that their time runs out during the other tests."""
    with shared_project(tmp_path_factory, SQL) as project:
        server = project.up("serving")
        with open_socket(server.url) as http, open_socket(server.pg) as postgres:
            http.sendall(b"GET /healthz HTTP/1.1\r\n")
            yield http, postgres


@pytest.fixture
def capped(defaults):
    """A server with the default limits, which must still work after the test."""
    if defaults.servers[-1].process.poll() is not None:
        up_with_cap(defaults, "speed,serving")
    client = Client(defaults.servers[-1])
    yield client
    assert client.server.process.poll() is None, client.server.log.read_text()[-2000:]
    assert peak_memory(client.server) <= CAP
    position = client.call("POST", WRITE, sale(1))["position"]
    assert client.sql(COUNT, read=f"at_least:{position}") == [{"n": 1}]


def limited(project, limits, roles="serving", sql=SQL):
    project.apply(sql, f"[limits]\n{limits}")
    return Client(up_with_cap(project, roles))


@pytest.mark.parametrize(
    "route", [f"POST {WRITE}", "POST /v1/sql", "POST /v1/session", "POST /v1/infer", "PUT /v1/definitions/large"]
)
def test_a_body_that_is_said_to_be_too_large_is_refused_unread(capped, route):
    with open_socket(capped.server.url) as connection:
        connection.sendall(request_head(capped.server, *route.split(), Content_Length=10 << 30, Expect="100-continue"))
        assert answer_on(connection)[0] == 413


def test_an_endless_body_is_cut_off(capped):
    with open_socket(capped.server.url) as connection:
        connection.sendall(request_head(capped.server, "POST", WRITE, Transfer_Encoding="chunked"))
        with pytest.raises(ConnectionError):
            for _ in range(4096):
                connection.sendall(b"%x\r\n%s\r\n" % (MIB, b" " * MIB))


def test_a_small_body_that_unpacks_to_gigabytes_is_refused(capped):
    body = gzip.compress(b" " * MIB + b"\n") * 4096
    assert "`body_size`" in problem(capped.send("POST", WRITE + "?format=jsonl", data=body), 400)


def test_many_large_writes_at_once_are_read_or_told_to_wait(capped):
    # It is received whole, and then costs nothing to decode.
    body = b"PK\3\4" + b" " * 60 * MIB

    def write(_):
        with open_socket(capped.server.url) as connection:
            # A server that has refused may hang up before the body is through.
            with suppress(ConnectionError):
                connection.sendall(request_head(capped.server, "POST", WRITE, Content_Length=len(body)))
                connection.sendall(body)
            status, headers, _ = answer_on(connection)
        return status if status == 400 else (status, "Retry-After" in headers)

    assert set(at_once(write, 40)) <= {400, (503, True)}


def test_a_client_that_is_still_sending_hears_its_refusal(capped):
    assert "`body_size`" in problem(capped.send("POST", WRITE, data=b" " * 65 * MIB), 413)
    assert "absent" in problem(capped.send("POST", "/v1/streams/absent/events", data=b" " * 32 * MIB), 404)


def doubled(times):
    steps = "".join(f", t{n + 1} AS (SELECT s || s AS s FROM t{n})" for n in range(times))
    return f"WITH t0 AS (SELECT repeat('x', 1000000) AS s){steps} SELECT length(s) FROM t{times}"


TOO_MUCH = {
    "length": ("SELECT 1" + " " * MIB, 400, "`sql_length`"),
    "brackets": ("SELECT " + "(" * 41 + "1" + ")" * 41, 400, "`sql_nesting`"),
    "subqueries": ("SELECT * FROM (" * 500 + "SELECT 1" + ")" * 500, 400, "`sql_nesting`"),
    "operators": ("SELECT 1" + " + 1" * 100_000, 400, "limit"),
    "unions": ("SELECT 1" + " UNION ALL SELECT 1" * 50_000, 400, "limit"),
    "cases": ("SELECT " + "CASE WHEN true THEN " * 20_000 + "1" + " END" * 20_000, 400, "parser"),
    "result": ("SELECT repeat('x', 10000) FROM range(1000000000)", 422, "`result_size`"),
    "repeat": ("SELECT length(repeat('x', 2000000000))", 422, "limit"),
    "repeat in each row": ("SELECT max(repeat('x', 1000000 + value)) FROM range(8000)", 422, "limit"),
    "lpad": ("SELECT length(lpad('x', 2000000000))", 422, "limit"),
    "range": ("SELECT cardinality(range(1000000000))", 422, "limit"),
    "array_repeat": ("SELECT cardinality(array_repeat(1, 1000000000))", 422, "limit"),
    "replace": ("SELECT length(replace(repeat('x', 100000), 'x', repeat('y', 100000)))", 422, "limit"),
    "doubling": (doubled(13), 422, "limit"),
    "aggregate": ("SELECT array_agg(repeat('x', 1000) || value) FROM range(1000000000)", 422, "`query_memory`"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_a_query_past_a_default_limit_is_refused_on_both_ports(capped, case):
    sql, status, words = TOO_MUCH[case]
    assert words in problem(capped.ask(sql), status)
    with connect(capped.server) as connection:
        state, message = pg_refusal(connection, sql)
        assert state[:2] in (("42",) if words == "parser" else ("53", "54")) and words in message
        assert connection.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize("logged_in", [False, True])
def test_a_huge_postgres_message_is_not_waited_for(capped, logged_in):
    length = (1 << 30).to_bytes(4)
    with ExitStack() as stack:
        if logged_in:
            client = stack.enter_context(connect(capped.server))
            stack.callback(client.close)
            connection = stack.enter_context(socket.fromfd(client.fileno(), socket.AF_INET, socket.SOCK_STREAM))
            connection.settimeout(120)
        else:
            connection = stack.enter_context(open_socket(capped.server.pg))
        with pytest.raises(ConnectionError):
            connection.sendall(b"Q" + length if logged_in else length + b"\0\3\0\0")
            for _ in range(256):
                connection.sendall(b"x" * MIB)


def test_the_limits_on_queries_can_be_lowered(project):
    client = limited(project, 'sql_length = "1 KiB"\nsql_nesting = 3\nquery_memory = "16 MiB"')
    assert client.sql("SELECT (((1))) AS n, '((((' AS text" + " " * 900) == [{"n": 1, "text": "(((("}]
    assert "`sql_nesting`" in problem(client.ask("SELECT ((((1))))"), 400)
    assert "`sql_nesting`" in problem(client.define("deep", "CREATE VIEW deep AS SELECT ((((1))))"), 400)
    assert "`sql_length`" in problem(client.ask("SELECT 1" + " " * 1024), 400)
    assert "`query_memory`" in problem(client.ask("SELECT array_agg(value) FROM range(100000000)"), 422)


@pytest.mark.parametrize("setting", ["sql_nesting = 41", 'sql_length = "2 MiB"', "connections = 0", "queries = -1"])
def test_a_limit_that_cannot_be_kept_is_refused(project, setting):
    project.write("project.sql", SQL)
    project.write("brackish.toml", f"[limits]\n{setting}")
    assert setting.split()[0] in project.refusal("apply")


def test_a_query_that_runs_out_of_time_stops_computing(project):
    client = limited(project, 'query_time = "500ms"')
    assert "`query_time`" in problem(client.ask(ENDLESS), 503)
    with connect(client.server) as connection:
        connection.execute("SET statement_timeout = 0")
        state, message = pg_refusal(connection, ENDLESS)
        assert state == "57014" and "`query_time`" in message
    wait_for_rest(client.server)


def test_queries_at_once_are_limited_and_a_client_that_leaves_frees_its_place(project):
    client = limited(project, 'queries = 1\nquery_time = "1h"')
    with begin_query(client.server, ENDLESS), connect(client.server) as connection:
        wait_for_work(client.server)
        assert "`queries`" in problem(client.ask(COUNT), 503)
        assert "`queries`" in pg_refusal(connection, COUNT)[1]
        client.call("POST", WRITE, sale(1))
        client.get("/v1/views/daily?shop=a")
    wait_until(lambda: client.ask(COUNT).ok, "the place to be free")
    wait_for_rest(client.server)


def test_connections_are_limited_on_each_port(project):
    client = limited(project, "connections = 3")
    with ExitStack() as held:
        for _ in range(3):
            held.enter_context(connect(client.server))
            connection = held.enter_context(open_socket(client.server.url))
            connection.sendall(request_head(client.server, "GET", "/healthz"))
            assert answer_on(connection)[0] == 200
        assert "`connections`" in problem(client.send("GET", "/v1/status"), 503)
        assert "`connections`" in login_refusal(client.server)

    def has_room():
        with suppress(psycopg.OperationalError), connect(client.server):
            return client.ask(COUNT).ok

    wait_until(has_room, "the connections to be given back")


def test_subscribers_are_limited(project):
    client = limited(project, "subscribers = 2")

    def third():
        return client.send("GET", "/v1/subscribe", params={"sql": COUNT}, stream=True)

    with client.subscribe(COUNT) as first, client.subscribe(COUNT) as second:
        assert next(first)[0] == next(second)[0] == "result"
        assert "`subscribers`" in problem(third(), 503)
        assert client.sql(COUNT) == [{"n": 0}]
    wait_until(lambda: third().ok, "a place to be free")


def test_writes_are_refused_while_the_archive_is_far_behind(project):
    client = limited(project, "write_backlog = 10")
    client.call("POST", WRITE, sales(0, 20))
    wait_until(lambda: not client.send("POST", WRITE, sale(0)).ok, "the backlog to be noticed")
    assert "`write_backlog`" in problem(client.send("POST", WRITE, sale(20)), 429)
    assert client.sql(COUNT, read="strong") == [{"n": 20}]
    project.run("recompute")
    wait_until(lambda: client.send("POST", WRITE, sale(20)).ok, "writes to be taken again")


def test_a_client_that_says_nothing_is_dropped(silent):
    for connection in silent:
        with connection.makefile("rb") as reader:
            assert b"200 OK" not in reader.read()
