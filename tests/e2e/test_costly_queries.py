"""What one query or one client costs stays its own trouble, in a server that the kernel holds to 2 GiB."""

import json
import os
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from pathlib import Path

import psycopg
import pyarrow.ipc
import pytest
from capping import capped
from clients import (
    ENDLESS,
    WRITE,
    Client,
    add_token,
    add_user,
    at_once,
    begin_query,
    connect,
    open_socket,
    pg_refusal,
    problem,
    request_head,
    wait_for_rest,
    wait_for_work,
)
from costly import COSTLY, OF_THE_CATALOG, PAST_A_LIMIT, UNENDING, wide
from harness import wait_until
from sales import SQL, daily, sales

MIB = 1 << 20
CAP = 2048 * MIB
FULL = os.environ.get("BRACKISH_TEST_FULL") == "1"
# A debug build takes long to fill the default. With this, a query that is not stopped still passes the cap.
LITTLE_MEMORY = '[limits]\nquery_memory = "256 MiB"\n'


def memory(server, which):
    lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(which))


def growth_during(server, work):
    """What `work` returns, and how far the server's memory rose above what it had before."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before = memory(server, "VmRSS")
    return work(), memory(server, "VmHWM") - before


@pytest.fixture
def project(tmp_path):
    with capped(tmp_path / "project", CAP) as project:
        yield project


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with capped(tmp_path_factory.mktemp("costly"), CAP) as project:
        project.apply(SQL, "" if FULL else LITTLE_MEMORY + 'result_size = "8 MiB"')
        yield project


@pytest.fixture
def client(shared):
    """Its server is replaced if a test has ended it."""
    if not shared.servers or shared.servers[-1].process.poll() is not None:
        shared.up("serving")
    return Client(shared.servers[-1])


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_costly_query_is_refused_and_the_server_goes_on(client, name):
    query, size = PAST_A_LIMIT[name]
    response = client.ask(query(size))
    assert response.status_code in (400, 422), response.text[:500]
    assert "limit" in response.json()["detail"]
    assert client.sql("SELECT 1 AS n") == [{"n": 1}]


@pytest.mark.parametrize("name", OF_THE_CATALOG)
def test_a_costly_query_of_the_catalog_is_refused_too(client, name):
    query, size = OF_THE_CATALOG[name]
    with connect(client.server) as connection:
        assert "limit" in pg_refusal(connection, query(size))[1]
        assert connection.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize("name", ["nested coalesce", "nested nullif"])
def test_a_deeply_nested_expression_is_answered(client, name):
    query, size = COSTLY[name]
    assert [value for row in client.sql(query(size)) for value in row.values()] == list(range(size, size + 10))


@pytest.mark.parametrize("name, factor", [("doubling expressions", 2**40), ("multiplying expressions", 1)])
def test_a_condition_on_top_of_many_projections_is_answered(client, name, factor):
    query, size = COSTLY[name]
    assert sorted(row["a"] for row in client.sql(query(size))) == [value * factor for value in range(1, 9)]


@pytest.mark.parametrize("condition", ["true", "length(s) / 10000000 = value / 10000000", "length(s) > value"])
def test_a_wide_row_is_joined_to_many_in_small_batches(client, condition):
    rows = f"SELECT s, value FROM {wide(200_000)} JOIN range(8000) ON {condition}"
    answer = client.sql(f"SELECT sum(octet_length(s) + value) AS n FROM ({rows} LIMIT 9000)")
    assert answer == [{"n": 200_000 * 8000 + sum(range(8000))}]


def test_a_large_constant_is_used_for_many_rows(client):
    sql = "SELECT sum(octet_length(CASE WHEN value % 2 = 0 THEN repeat('x', 100000) END)) AS n FROM range(8000)"
    assert client.sql(sql) == [{"n": 100_000 * 4000}]


def test_queries_that_never_pause_hold_up_no_others_and_stop_when_their_clients_leave(project):
    project.apply(SQL, '[limits]\nquery_time = "1h"')
    client = Client(project.up("serving"))
    with ExitStack() as held:
        queries = [query(size) for query, size in UNENDING.values()]
        for number in range(max(len(queries), os.cpu_count())):
            held.enter_context(begin_query(client.server, queries[number % len(queries)]))
        wait_for_work(client.server)
        assert client.sql("SELECT 1 AS n") == [{"n": 1}]
    wait_for_rest(client.server)


def test_queries_that_never_pause_stop_at_their_time(project):
    project.apply(SQL, '[limits]\nquery_time = "1s"')
    client, queries = Client(project.up("serving")), [query(size) for query, size in UNENDING.values()]
    for response in at_once(lambda number: client.ask(queries[number]), len(queries)):
        assert "`query_time`" in problem(response, 503)
    wait_for_rest(client.server)


def test_what_one_query_has_freed_does_not_add_to_what_the_next_takes(project):
    project.apply(SQL, LITTLE_MEMORY)
    client = Client(project.up("serving"))
    client.sql("SELECT 1")

    def ask_one_by_one():
        for name in ["doubling text", "first value in each row", "growing array", "values side by side"] * 2:
            query, size = COSTLY[name]
            assert "`query_memory`" in problem(client.ask(query(size)), 422)

    assert growth_during(client.server, ask_one_by_one)[1] < 340 * MIB


def test_a_view_that_needs_too_much_fails_alone(project):
    greedy = """CREATE MATERIALIZED VIEW greedy AS
    SELECT id, array_agg(value) OVER () AS everything FROM (SELECT id FROM sales ORDER BY id LIMIT 1), range(40000);"""
    project.apply(SQL + greedy)
    client = Client(project.up())
    client.call("POST", WRITE, sales(0, 10))
    client.wait_for_job(client.call("POST", "/v1/jobs", {"kind": "recompute"}, 202))
    assert "`query_memory`" in problem(client.ask("SELECT * FROM greedy", read="batch"), 422)
    assert client.sql("SELECT * FROM daily ORDER BY day, shop", read="batch") == daily(sales(0, 10))


DISTINCT = """CREATE STREAM seen (at TIMESTAMP NOT NULL, k TEXT) WITH (event_time = 'at');
CREATE MATERIALIZED VIEW visitors AS SELECT count(DISTINCT k || value) AS n FROM seen, (SELECT * FROM range(100));"""


@pytest.mark.parametrize("settings", ["", '[batch]\nview_memory = "1 MiB"'], ids=["held", "in files"])
def test_readers_of_a_large_distinct_count_share_its_state(project, settings):
    # Long values make a large state with little work.
    events, length = (30_000, 8) if FULL else (150, 1000)
    project.apply(DISTINCT, settings)
    project.ingest("seen", [{"at": "2025-01-01T00:00:00Z", "k": f"{number:0{length}}:"} for number in range(events)])
    project.run("recompute")
    project.run("recompute", "--full")
    client = Client(project.up("serving"))
    latest = client.get("/v1/status")["generation"]["number"]
    for level in ["live", f"generation:{latest - 1}"]:

        def read(_, level=level):
            return client.sql("SELECT n FROM visitors", read=level)

        answers, growth = growth_during(client.server, lambda: at_once(read, 24))
        assert answers == [[{"n": events * 100}]] * 24
        # The state, its file and one set of its values are a few copies. A set for each reader would be dozens.
        assert growth < 10 * events * 100 * (length + 20), level


def test_readers_of_a_stream_share_what_it_knows_of_duplicates(project):
    project.apply(SQL)
    events = sales(0, 3000)
    project.ingest("sales", events[:1000])
    project.run("recompute")
    project.ingest("sales", events + events[500:2500:2])
    client = Client(project.up("serving"))
    sql = "SELECT count(*) AS n, sum(id) AS ids FROM sales"
    assert at_once(lambda _: client.sql(sql, read="strong"), 8) == [[{"n": 3000, "ids": sum(range(3000))}]] * 8


LARGE_ROWS = 15_000
LARGE = f"SELECT value, repeat('x', 1000) AS filler FROM range({LARGE_ROWS})"
ARROW = {"Accept": "application/vnd.apache.arrow.stream"}


def ask_large(client):
    return client.send("POST", "/v1/sql", {"sql": LARGE}, ARROW)


def values_in(arrow):
    return sorted(pyarrow.ipc.open_stream(arrow).read_all()["value"].to_pylist())


def stalled_on_http(client):
    """A connection whose answer has begun, and is not being read."""
    connection, body = open_socket(client.server.url), json.dumps({"sql": LARGE}).encode()
    head = request_head(client.server, "POST", "/v1/sql", Content_Length=len(body), **client.headers, **ARROW)
    connection.sendall(head + body)
    connection.recv(1, socket.MSG_PEEK)
    return connection


def stalled_on_postgres(client):
    connection = connect(client.server, "token", client.token)
    connection.pgconn.send_query(LARGE.encode())
    with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as peeking:
        peeking.settimeout(120)
        peeking.recv(1, socket.MSG_PEEK)
    return connection


def test_slow_readers_use_up_only_their_own_share(project):
    project.apply(SQL, '[limits]\nresult_size = "16 MiB"')
    for name in ["slow", "other"]:
        add_user(project, name, "admin")
    tokens = [add_token(project, name) for name in ["slow", "other"]]
    server = project.up("serving")
    slow, other = (Client(server, token) for token in tokens)
    with ExitStack() as held:
        http = [held.enter_context(stalled_on_http(slow)) for _ in range(4)]
        postgres = [stalled_on_postgres(slow) for _ in range(4)]
        for connection in postgres:
            held.callback(connection.close)
        assert ask_large(other).ok
        assert "this account's" in problem(ask_large(slow), 503)
        assert slow.sql("SELECT 1 AS n") == [{"n": 1}]

        # These have waited in files.
        response = HTTPResponse(http[-1])
        response.begin()
        assert values_in(response.read()) == list(range(LARGE_ROWS))
        result = postgres[-1].pgconn.get_result()
        assert sorted(int(result.get_value(row, 0)) for row in range(result.ntuples)) == list(range(LARGE_ROWS))
    wait_until(lambda: ask_large(slow).ok, "the share to be given back")


def ask_at_random(client, seed, is_over):
    """Returns how many queries got an answer or a refusal. Anything else fails."""
    rng, count = random.Random(seed), 0
    while not is_over.is_set():
        name, (query, size) = rng.choice(list(COSTLY.items()))
        # Sizes somewhat below the limits are the dangerous ones, since such a query gets furthest.
        sql = query(max(1, round(size * rng.choice([1, 1, rng.random(), rng.random() ** 3]))))
        if name in OF_THE_CATALOG or rng.random() < 0.3:
            with connect(client.server) as connection:
                try:
                    connection.execute(sql)
                except psycopg.Error as error:
                    assert error.sqlstate, f"{name}: {error}"
        else:
            assert client.ask(sql).status_code in (200, 400, 422, 503), name
        count += 1
    return count


def test_lookups_are_answered_beside_a_generator_of_costly_queries(project):
    seed, seconds = int(os.environ.get("BRACKISH_SEED", "1")), 600 if FULL else 20
    project.apply(SQL, f'[limits]\nquery_time = "{20 if FULL else 3}s"')
    client, events, is_over = Client(project.up()), sales(0, 100), threading.Event()
    level = "at_least:" + client.call("POST", WRITE, events)["position"]
    expected = [row for row in daily(events) if row["shop"] == "a"]
    with ThreadPoolExecutor() as threads, begin_query(client.server, ENDLESS):
        askers = [threads.submit(ask_at_random, client, f"{seed} {number}", is_over) for number in range(4)]
        try:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                rows = client.get("/v1/views/daily", params={"shop": "a", "read": level})["rows"]
                assert sorted(rows, key=lambda row: row["day"]) == expected
                time.sleep(0.02)
        finally:
            is_over.set()
        assert all(asker.result() > 0 for asker in askers)
    assert client.server.process.poll() is None
    wait_for_rest(client.server)
