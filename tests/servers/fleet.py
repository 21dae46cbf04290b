"""Processes of each role under a steady load, and what must hold whatever is done to them or to the servers."""

import itertools
import signal
import ssl
import threading
import time
from contextlib import contextmanager

import requests
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster
from confluent_kafka import ConsumerGroupState, KafkaException
from confluent_kafka.admin import AdminClient
from harness import Project, Server, wait_until

WAIT = 90
PARTITIONS = 4
# The events of one write, which are numbered by `n`.
SIZE = 8
WHOLE = (SIZE, sum(range(SIZE)))
SQL = """
CREATE STREAM events (write INT, n INT, sent TIMESTAMP) WITH (event_time = 'sent', topic = '{}', partitions = {}{});
CREATE MATERIALIZED VIEW writes AS SELECT write, count(*) AS events, sum(n) AS total FROM events GROUP BY write;
CREATE MATERIALIZED VIEW lanes AS SELECT n, count(*) AS events FROM events GROUP BY n;
"""
FROM_VIEW = "SELECT * FROM writes"
FROM_EVENTS = "SELECT write, count(*) AS events, sum(n) AS total FROM events GROUP BY write"
OFTEN = '[batch]\narchive_every = "2s"\nrecompute_every = "4s"\nvacuum_every = "20s"\ngrace = "30s"\n'
TWO_OF_EACH = ("speed", "speed", "batch", "batch", "serving", "serving")


def settings(services, name, kafka="", cassandra=""):
    """All three servers, with more lines for two of them."""
    log = f'{services.kafka_settings()}group_id_prefix = "{name}"\n{kafka}'
    return log + services.cassandra_settings(name) + cassandra + services.s3_settings(name)


def events_of(write):
    return [{"write": write, "n": n, "sent": f"2025-01-01T0{n % 2}:00:00Z"} for n in range(SIZE)]


def stop_servers(request, services, *names, kill=False):
    """They are back by the end of the test, however it goes."""
    request.addfinalizer(lambda: services.control("up", *names))
    services.control("down", *names, *(["--kill"] if kill else []))


@contextmanager
def cassandra_session(services):
    # The driver's own limits of a few seconds are too short for a node that has just started on a busy machine.
    cassandra, options = services["cassandra"], {"connect_timeout": WAIT, "control_connection_timeout": WAIT}
    hosts, ports = zip(*(point.split(":") for point in cassandra["contact_points"]), strict=True)
    if cassandra["secure"]:
        options["auth_provider"] = PlainTextAuthProvider(cassandra["username"], cassandra["password"])
        options["ssl_context"] = ssl.create_default_context(cafile=cassandra["ca_file"])
    with Cluster(hosts, int(ports[0]), protocol_version=4, schema_metadata_enabled=False, **options) as cluster:
        session = cluster.connect()
        session.default_timeout = WAIT
        yield session


def kafka_admin(services):
    return AdminClient({"bootstrap.servers": services["kafka"]["bootstrap_servers"], "log_level": 0})


def ask(server, path, body=None, seconds=5):
    """Nothing if the process is dead or frozen, or says to try again."""
    with requests.Session() as http:
        http.trust_env = False
        try:
            response = http.request("GET" if body is None else "POST", server.url + path, json=body, timeout=seconds)
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
            return None
    assert response.status_code in (200, 503), f"{path} answered {response.status_code}: {response.text}"
    return response.json() if response.status_code == 200 else None


def is_linked(status):
    """A status leaves out a stream whose log did not answer."""
    return [stream["lag"] for stream in status["streams"]] == [0]


class Fleet:
    """One client writes, and one for each serving process checks that its `live` answers never go back."""

    def __init__(self, folder, services, name, settings, keyed=True):
        self.project, self.services, self.name, self.keyed = Project(folder), services, name, keyed
        self.project.apply(SQL.format(name, PARTITIONS, ", dedup_key = 'write, n'" if keyed else ""), settings)
        self.running = {"speed": [], "batch": [], "serving": []}
        # Writes are numbered from 0, and each is sent until it is acknowledged before the next begins.
        self.begun = self.acknowledged = self.tries = 0
        # For each serving process, how many writes its last answer had in every lane.
        self.seen = {}
        self.last_status = self.writer = None
        self.threads, self.errors = [], []
        self.quiet, self.closed = threading.Event(), threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.project.close()
        for thread in self.threads:
            thread.join()

    def start(self, *roles):
        """Returns the last of the new processes."""
        for role in roles:
            log = self.project.folder / f"{role}-{len(self.project.servers)}.log"
            command = self.project.command("up", "--role", role, "--listen", "127.0.0.1:0")
            server = Server(command, log, role == "serving", self.project.env)
            self.project.servers.append(server)
            self.running[role].append(server)
            if role == "serving":
                self.in_background(self.keep_reading, server)
        return server

    def stop(self, role, server, how=signal.SIGKILL):
        self.running[role].remove(server)
        assert server.stop(how) == (-how if how == signal.SIGKILL else 0), server.log.read_text()

    def in_background(self, work, *arguments):
        def run():
            try:
                work(*arguments)
            except Exception as error:
                self.errors.append(error)

        self.threads.append(threading.Thread(target=run, daemon=True))
        self.threads[-1].start()
        return self.threads[-1]

    def start_load(self):
        self.quiet.clear()
        self.writer = self.in_background(self.keep_writing)
        self.wait_for_writes(5)

    def stop_load(self):
        self.quiet.set()
        self.wait(lambda: not self.writer.is_alive(), "the last write to be acknowledged")

    def keep_writing(self):
        """Takes the serving processes in turn and, like a load balancer, shuns for a while one that fails."""
        turns, shunned = itertools.count(), {}
        while not self.closed.wait(0.25) and not (self.quiet.is_set() and self.begun == self.acknowledged):
            everyone = list(self.running["serving"])
            servers = [server for server in everyone if shunned.get(server, 0) < time.monotonic()] or everyone
            server = servers[next(turns) % len(servers)]
            self.begun, self.tries = self.acknowledged + 1, self.tries + 1
            receipt = ask(server, "/v1/streams/events/events", events_of(self.acknowledged), 5 if self.keyed else WAIT)
            if receipt:
                assert (receipt["accepted"], receipt["set_aside"]) == (SIZE, 0), receipt
                self.acknowledged += 1
            else:
                assert self.keyed, "a write failed, and cannot be sent again without a dedup key"
                shunned[server] = time.monotonic() + 10

    def keep_reading(self, server):
        before = [0] * SIZE
        while not self.closed.wait(0.2) and server.process.returncode is None:
            if answer := ask(server, "/v1/views/lanes?read=live"):
                counts = {row["n"]: row["events"] for row in answer["rows"]}
                now = [counts.get(n, 0) for n in range(SIZE)]
                went_on = all(old <= new for old, new in zip(before, now, strict=True))
                assert went_on, f"{server.log.stem} went back from {before} to {answer}"
                assert max(now) <= self.begun, f"{server.log.stem} has more than {self.begun} writes: {answer}"
                before, self.seen[server] = now, min(now)

    def check_health(self):
        if self.errors:
            raise self.errors.pop(0)
        for server in itertools.chain(*self.running.values()):
            assert server.process.poll() is None, server.log.read_text()

    def wait(self, condition, what, pause=0.25):
        """Gives up at once if a client has seen something wrong, or a process has ended by itself."""

        def attempt():
            value = condition()
            self.check_health()
            return value or time.sleep(pause)

        try:
            return wait_until(attempt, what, WAIT)
        except AssertionError as error:
            error.add_note(f"last status: {self.last_status}")
            for server in itertools.chain(*self.running.values()):
                error.add_note(f"{server.log.name} ends: {server.log.read_text()[-800:]}")
            raise

    def wait_for_writes(self, count):
        target = self.acknowledged + count
        self.wait(lambda: self.acknowledged >= target, f"{count} more writes", pause=0)

    def wait_for_live_answers(self):
        target, servers = self.acknowledged, self.running["serving"]
        self.wait(lambda: all(self.seen.get(one, 0) >= target for one in servers), f"`live` to have {target} writes")

    def wait_for_group(self, role):
        """Until every process of the role, and no other, has a share of the partitions."""
        admin, prefix = kafka_admin(self.services), f"{self.name}-{role}-"

        def is_shared():
            try:
                groups = admin.list_consumer_groups(request_timeout=5).result().valid
                if not (names := [group.group_id for group in groups if group.group_id.startswith(prefix)]):
                    return False
                [described] = admin.describe_consumer_groups(names, request_timeout=5).values()
                group = described.result()
            except KafkaException:
                return False
            shares = [member.assignment.topic_partitions for member in group.members]
            return group.state == ConsumerGroupState.STABLE and len(shares) == len(self.running[role]) and all(shares)

        self.wait(is_shared, f"the {role} processes to share the partitions")

    def status(self):
        """From the oldest serving process, once it can tell of the stream."""

        def told():
            self.last_status = ask(self.running["serving"][0], "/v1/status", seconds=15) or self.last_status
            return self.last_status is not stale and self.last_status["streams"] and self.last_status

        stale = self.last_status
        return self.wait(told, "a status")

    def wait_for_progress(self, since):
        """Until each layer has passed, in every partition, the end that the log has now. Says how long each took."""
        marks = [partition["end"] for partition in self.status()["streams"][0]["partitions"]]
        assert len(marks) == PARTITIONS
        passed = {"links": {}, "archive": {}, "generation": {}}

        def all_have_passed():
            for one in self.status()["streams"][0]["partitions"]:
                # `linked` starts at the cut, so only what is past the cut shows a speed worker's work.
                linked = one["linked"] if one["linked"] > one["cut"] else 0
                for layer, offset in {"links": linked, "archive": one["archived"], "generation": one["cut"]}.items():
                    if offset > marks[one["partition"]]:
                        passed[layer].setdefault(one["partition"], time.monotonic() - since)
            return all(len(partitions) == PARTITIONS for partitions in passed.values())

        self.wait(all_have_passed, f"links, archive and generation to pass {marks}", pause=0.5)
        return ", ".join(f"{layer} {max(times.values()):.1f} s" for layer, times in passed.items())

    def check_rows(self, read):
        """Every acknowledged write is there exactly once. Those that are under way may be there in part."""
        acknowledged = self.acknowledged
        found = {row["write"]: (row["events"], row["total"]) for row in read()}
        wrong = {write: got for write in range(acknowledged) if (got := found.pop(write, None)) != WHOLE}
        assert not wrong, f"of {acknowledged} writes, these are not {WHOLE}"
        assert all(write < self.begun and events <= SIZE for write, (events, _) in found.items()), found

    def check_totals(self):
        self.wait_for_live_answers()
        body = {"sql": FROM_VIEW, "read": "strong"}
        for server in self.running["serving"]:
            self.check_rows(lambda one=server: self.wait(lambda: ask(one, "/v1/sql", body, 45), "`strong`")["rows"])

    def check_links(self):
        """With the load stopped. A new process has nothing in memory, and at `live` a command reads only links."""

        def read():
            if not is_linked(before := self.project.status()):
                return None
            rows = self.project.sql(FROM_VIEW, "live")
            # A recompute that began before the last write may end now, and its generation starts with no links.
            is_short = sum(row["events"] for row in rows) < SIZE * self.acknowledged
            if is_short and self.project.status()["generation"]["number"] != before["generation"]["number"]:
                return None
            return {"rows": rows}

        # A commit is acknowledged a moment before the log's ends show it.
        self.wait_for_live_answers()
        self.check_rows(lambda: self.wait(read, "the links to reach the end of the log")["rows"])

    def check_every_store(self):
        """Stops the load."""
        self.stop_load()
        self.check_totals()
        self.check_links()
        self.project.run("recompute")
        for query in (FROM_VIEW, FROM_EVENTS):
            self.check_rows(lambda query=query: self.project.sql(query, "batch"))
        status = self.wait(lambda: not (now := self.project.status())["failures"] and now, "a status with no failure")
        [stream] = status["streams"]
        assert (stream["events"], stream["set_aside"]["bad"]) == (SIZE * self.begun, 0)
        # The key would hide a record that was archived twice, but there would be more copies than were sent.
        assert stream["set_aside"]["duplicate"] <= SIZE * (self.tries - self.begun)
        self.check_health()
        for server in self.project.servers:
            assert "panicked" not in server.log.read_text(), server.log.read_text()
