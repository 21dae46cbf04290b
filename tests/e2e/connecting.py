"""A web site to poll or deliver to, and what the tests of sources and sinks ask in common."""

import json
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
from background import Writer, repeating
from deltalake import DeltaTable
from harness import wait_until

ROLES = "speed,batch,serving,connectors"
PLACE = ("_epoch", "_partition", "_offset")


@dataclass
class Reply:
    # Anything but bytes goes as JSON.
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    target: str
    headers: object
    body: bytes
    arrived: float
    reply: Reply | None = None


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.path, self.headers, self.rfile.read(length), time.monotonic())
        if len(request.body) < length:
            return
        site, path = self.server.site, self.path.partition("?")[0]
        site.requests[path].append(request)
        reply = site.replies.get(path, Reply([]))
        while callable(reply):
            reply = reply(request)
        request.reply = reply
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        # The client may have been killed.
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


class Site:
    """`replies` gives a path a reply, or a function from the request to one. Any other path gets an empty list."""

    def __init__(self):
        self.replies, self.requests = {}, defaultdict(list)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.site, self.url = self, f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def wait_for_requests(self, path, more):
        target = len(self.requests[path]) + more
        wait_until(lambda: len(self.requests[path]) >= target, f"{more} more requests for {path}")

    def received(self, path):
        """The events that a webhook has accepted, with any repeats."""
        accepted = [request for request in list(self.requests[path]) if request.reply and request.reply.status == 200]
        return [event for request in accepted for event in json.loads(request.body)]


def in_turn(*replies):
    """The last reply is repeated."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def assert_listed(project, mistakes, rest):
    """`mistakes` has statements of one line, each under some words of the message that `apply` must give for it."""
    project.write("project.sql", "".join(mistakes.values()) + rest)
    message = project.refusal("apply")
    for line, words in enumerate(mistakes, 1):
        assert re.search(rf"^project.sql:{line}:.*{re.escape(words)}", message, re.MULTILINE), message


def described(project, name):
    status = project.status()
    [found] = [one for one in status["sources"] + status["sinks"] if one["name"] == name]
    return found


def wait_for_state(project, name, state):
    return wait_until(lambda: (one := described(project, name))["state"] == state and one, f"{name} to be {state}")


def wait_for_failure(project, name, words):
    def failure():
        one = described(project, name)
        return one["state"] == "failing" and words in one["failure"] and one["failure"]

    return wait_until(failure, f"{name} to fail with `{words}`")


def wait_for_delivery(project, *sinks):
    def is_delivered():
        lags = {one["name"]: one["lag"] for one in project.status()["sinks"]}
        return all(lags[sink] == 0 for sink in sinks)

    wait_until(is_delivered, f"{sinks} to reach the end of the log")


def ids(server, stream):
    """With any repeats."""
    return [row["id"] for row in server.sql(f"SELECT id FROM {stream} ORDER BY id", read="strong")]


def wait_for_ids(server, stream, expected):
    """Until they have all come. None may then be there twice, and no other."""
    expected = sorted(expected)
    wait_until(lambda: set(ids(server, stream)) >= set(expected), f"{len(expected)} events in {stream}")
    assert ids(server, stream) == expected


def places(project):
    """Of each sale by its id, in the order of their offsets."""
    project.run("recompute")
    table = DeltaTable(project.data / "events/sales").to_pyarrow_table(engine="datafusion")
    return {row.pop("id"): row for row in table.select(["id", *PLACE]).sort_by("_offset").to_pylist()}


def hive(folder, columns="*"):
    """Like Hive, it reads every file whose name and folders do not begin with a dot or an underscore."""
    files = [path for path in folder.rglob("*") if not any(part[0] in "._" for part in path.relative_to(folder).parts)]
    if not (files := [str(path) for path in files if path.is_file()]):
        return []
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET TimeZone = 'UTC'")
        table = "read_parquet(?, hive_partitioning = true, hive_types_autocast = false, union_by_name = true)"
        return database.sql(f"SELECT {columns} FROM {table} ORDER BY id", params=[files]).to_arrow_table().to_pylist()


class Versions:
    """A sink's query in eleven versions. Each drops other sales, and marks those that it keeps."""

    COUNT = 11

    def __init__(self):
        self.begun = self.applied = 0
        # For each sale, the versions that were or may have been in force while it was written.
        self.possible = {}

    @classmethod
    def query(cls, version):
        return f"SELECT id, {version} AS version FROM sales WHERE id % {cls.COUNT} <> {version}"

    def change_under_load(self, server, apply):
        """`apply` takes a query. Version 0 is in force already."""
        writer = Writer(server, 0)

        def write():
            first, oldest = writer.end, self.applied
            writer()
            self.possible |= dict.fromkeys(range(first, writer.end), range(oldest, self.begun + 1))

        with repeating(write) as wait_for_turns:
            for version in range(1, self.COUNT):
                wait_for_turns()
                self.begun = version
                apply(self.query(version))
                self.applied = version
            wait_for_turns()

    def check(self, project, delivered):
        """No row came twice, and each partition divides at offsets into the versions' shares, in order."""
        marks = {row["id"]: row["version"] for row in delivered}
        assert len(marks) == len(delivered)
        assert set(marks.values()) == set(range(self.COUNT))
        log = places(project)
        assert marks.keys() <= self.possible.keys() == log.keys()
        reached = defaultdict(int)
        for number, place in log.items():
            dropper = number % self.COUNT
            judge = marks.get(number, dropper)
            assert marks.get(number) != dropper, f"version {judge} should have dropped {number}"
            assert judge in self.possible[number], f"{number} was lost, or judged by version {judge}"
            assert judge >= reached[place["_partition"]], f"{number} was lost, or judged by a replaced version"
            reached[place["_partition"]] = judge
