"""Work that never ends holds up nobody else. It is endless so that no test has to time anything."""

import gzip
import json
from contextlib import ExitStack

import pytest
from clients import (
    ENDLESS,
    WRITE,
    Client,
    begin_query,
    open_socket,
    problem,
    request_head,
    wait_for_rest,
    wait_for_work,
)
from harness import wait_until
from sales import SQL, sale, sales

# Once the stream has an event, no query of this ends, and none runs out of memory either.
HOPELESS = """CREATE MATERIALIZED VIEW hopeless AS
SELECT max((id + value) % 7) FROM (SELECT id FROM sales ORDER BY id LIMIT 1), range(1000000000000000);"""


def assert_writes_and_lookups_go_on(client):
    for count in range(1, 21):
        level = "at_least:" + client.call("POST", WRITE, sale(-count) | {"shop": "new"})["position"]
        rows = client.get("/v1/views/daily", params={"shop": "new", "read": level})["rows"]
        assert sum(row["sales"] for row in rows) == count
    wait_until(lambda: client.get("/v1/status")["streams"][0]["lag"] == 0, "the links")


def test_endless_queries_starve_neither_writes_nor_lookups(project):
    project.apply(SQL, '[limits]\nquery_time = "1h"')
    client = Client(project.up("speed,serving"))
    with ExitStack() as held:
        heavy = [held.enter_context(begin_query(client.server, ENDLESS)) for _ in range(16)]
        wait_for_work(client.server)
        assert_writes_and_lookups_go_on(client)
        assert client.sql("SELECT 1 AS n") == [{"n": 1}]
        for connection in heavy:
            connection.setblocking(False)
            with pytest.raises(BlockingIOError):
                connection.recv(1)


def test_an_endless_job_starves_neither_and_can_be_cancelled(project):
    project.apply(SQL + HOPELESS)
    client = Client(project.up())
    client.call("POST", WRITE, sales(0, 10_000))
    job = client.wait_for_job(client.call("POST", "/v1/jobs", {"kind": "verify"}, 202), "running")
    wait_for_work(client.server)
    assert_writes_and_lookups_go_on(client)
    assert client.get(f"/v1/jobs/{job['id']}")["state"] == "running"
    client.call("DELETE", f"/v1/jobs/{job['id']}")
    assert client.wait_for_job(job)["state"] == "cancelled"
    wait_for_rest(client.server)


def test_a_view_that_never_ends_can_be_deleted(project):
    project.apply(SQL)
    client, path = Client(project.up()), "/v1/definitions/hopeless"
    client.call("POST", WRITE, sales(0, 10_000))
    with open_socket(client.server.url) as waiting:
        body = json.dumps({"sql": HOPELESS}).encode()
        waiting.sendall(request_head(client.server, "PUT", path, Content_Length=len(body)) + body)
        wait_until(lambda: client.send("GET", path).ok, "the revision")
        wait_for_work(client.server)
        assert_writes_and_lookups_go_on(client)
        client.call("DELETE", path)
    assert client.wait_for_job(client.call("POST", "/v1/jobs", {"kind": "recompute"}, 202))["state"] == "done"
    wait_for_rest(client.server)


def test_an_endless_dry_run_is_stopped(project):
    project.apply(SQL, '[limits]\nquery_time = "2s"')
    client = Client(project.up("serving"))
    client.call("POST", WRITE, sales(0, 10_000))
    assert "`query_time`" in problem(client.define("hopeless", HOPELESS, dry_run="true"), 503)
    wait_for_rest(client.server)


def test_slow_writers_do_not_keep_out_others(project):
    project.apply(SQL)
    client = Client(project.up("serving"))
    with ExitStack() as held:
        for length in [{"Transfer_Encoding": "chunked"}, {"Content_Length": 64 << 20}] * 8:
            slow = held.enter_context(open_socket(client.server.url))
            slow.sendall(request_head(client.server, "POST", WRITE, Expect="100-continue", **length))
            assert b"100 Continue" in slow.recv(1000)
        assert client.call("POST", WRITE, sales(0, 1000))["accepted"] == 1000


def test_a_plain_write_does_not_queue_behind_bodies_that_take_long_to_unpack(project):
    project.apply(SQL, '[limits]\nbody_size = "1 TiB"')
    client, body = Client(project.up("serving")), gzip.compress(b" " * (1 << 20) + b"\n") * 4096
    head = request_head(client.server, "POST", WRITE + "?format=jsonl", Content_Length=len(body))
    with ExitStack() as held:
        for _ in range(16):
            held.enter_context(open_socket(client.server.url)).sendall(head + body)
        wait_for_work(client.server)
        assert client.call("POST", WRITE, sale(1))["accepted"] == 1
