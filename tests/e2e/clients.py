"""The ways in to a running server: HTTP with credentials, subscriptions, and the Postgres port."""

import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPResponse
from pathlib import Path
from threading import Barrier
from urllib.parse import urlsplit

import psycopg
import pytest
import requests
from harness import PATIENCE, Project, wait_until
from prometheus_client.openmetrics.parser import text_string_to_metric_families

ENDLESS = "SELECT max(value % 7) FROM range(1000000000000000)"
WRITE = "/v1/streams/sales/events"
COUNT = "SELECT count(*) AS n FROM sales"


@contextmanager
def shared_project(tmp_path_factory, sql, settings=None):
    """For a fixture that outlives one test."""
    project = Project(tmp_path_factory.mktemp("shared"))
    try:
        project.apply(sql, settings)
        yield project
    finally:
        project.close()


def problem(response, status):
    """The detail of an error."""
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == status and response.json()["title"]
    if status in (429, 503):
        assert int(response.headers["Retry-After"]) > 0
    return response.json()["detail"]


def password_of(name):
    return f"{name}'s pass wörd"


def add_user(project, name, role, *flags):
    project.run("user", "add", name, "--role", role, *flags, stdin=password_of(name) + "\n")


def add_token(project, user, *flags, name="test"):
    return project.run("token", "create", name, "--user", user, *flags).stdout.strip()


class Client:
    """Each request has a connection of its own, so threads may share a client."""

    def __init__(self, server, token=None, ca=True):
        self.server, self.token, self.ca = server, token, ca
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, method, path, body=None, headers=None, **options):
        with requests.Session() as http:
            http.trust_env = False
            options |= {"headers": self.headers | (headers or {}), "verify": self.ca, "timeout": PATIENCE}
            return http.request(method, self.server.url + path, json=body, **options)

    def call(self, method, path, body=None, status=200, **options):
        response = self.send(method, path, body, **options)
        assert response.status_code == status, f"{method} {path} answered {response.status_code}: {response.text}"
        return response.json() if response.content else None

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def ask(self, sql, **fields):
        return self.send("POST", "/v1/sql", {"sql": sql, **fields})

    def sql(self, sql, **fields):
        return self.call("POST", "/v1/sql", {"sql": sql, **fields})["rows"]

    def log_in(self, name, password=None):
        """It keeps the cookie even when told to drop it, so that a test can see whether the server still takes it."""
        response = self.send("POST", "/v1/session", {"name": name, "password": password or password_of(name)})
        assert response.status_code == 200, response.text
        self.cookie = response.headers["Set-Cookie"]
        self.headers = {"Cookie": self.cookie.partition(";")[0]}
        return self

    def define(self, name, sql, headers=None, **query):
        return self.send("PUT", f"/v1/definitions/{name}", {"sql": sql}, headers, params=query)

    def wait_for_job(self, job, *states):
        def reached():
            now = self.get(f"/v1/jobs/{job['id']}")
            return now["state"] in (states or ("done", "failed", "cancelled")) and now

        return wait_until(reached, f"{job} to be {states or 'over'}")

    def metric(self, name, /, **labels):
        """The sum of the samples that have these labels, or None."""
        families = text_string_to_metric_families(self.send("GET", "/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        values = [sample.value for sample in samples if sample.labels.items() >= labels.items()]
        return sum(values) if values else None

    @contextmanager
    def subscribe(self, sql, **query):
        """Gives an iterator over pairs of an event's name and its data."""
        query = {"sql": sql, "every": "100ms", **query}
        with self.send("GET", "/v1/subscribe", params=query, stream=True) as response:
            assert response.status_code == 200, response.text
            assert response.headers["Content-Type"].startswith("text/event-stream")
            yield events_of(response)


def events_of(response):
    # Comments keep the connection from timing out, so the wait needs an end of its own.
    fields, deadline = {}, time.monotonic() + PATIENCE
    for line in response.iter_lines(chunk_size=None):
        assert time.monotonic() < deadline, "gave up waiting for an event"
        name, _, value = line.decode().partition(":")
        if line:
            fields[name] = value.strip()
        elif "data" in fields:
            yield fields.pop("event"), json.loads(fields.pop("data"))


def connect(server, user="local", password=None, **options):
    return psycopg.connect(server.pg, user=user, password=password, **{"autocommit": True, **options})


def pg_refusal(connection, sql, *params):
    """The SQLSTATE and the message of a statement that must fail."""
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(sql, params or None)
    return caught.value.sqlstate, str(caught.value)


def login_refusal(server, *credentials, **options):
    with pytest.raises(psycopg.OperationalError) as caught:
        connect(server, *credentials, **options).close()
    return str(caught.value)


def open_socket(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=PATIENCE)


def request_head(server, method, path, **headers):
    """For tests that must decide when each byte is sent."""
    headers = {"Host": urlsplit(server.url).netloc} | {name.replace("_", "-"): headers[name] for name in headers}
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode()


def answer_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.headers, response.read().decode()


def begin_query(server, sql):
    """Returns the socket, without waiting for the answer."""
    connection, body = open_socket(server.url), json.dumps({"sql": sql}).encode()
    connection.sendall(request_head(server, "POST", "/v1/sql", Content_Length=len(body)) + body)
    return connection


def processor_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_for_work(server):
    """Until the server has computed for a while, which shows that a heavy query has begun."""
    before = processor_seconds(server)
    wait_until(lambda: processor_seconds(server) > before + 0.5, "the server to be busy")


def wait_for_rest(server):
    def is_resting():
        before = processor_seconds(server)
        time.sleep(1)
        # A query takes a whole core or more, and the polling of an idle debug build up to a fifth of one.
        return processor_seconds(server) < before + 0.4

    wait_until(is_resting, "the server to stop computing")


def at_once(work, count):
    """The results of `work(0)`, `work(1)` and so on, which all start together."""
    start = Barrier(count)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(run, range(count)))
