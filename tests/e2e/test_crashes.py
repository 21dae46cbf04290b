"""`kill -9` at random moments loses no acknowledged event and doubles none.

The delays and the events are seeded. What each kill interrupts is up to the machine, so a failure names its kill.
"""

import json
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import requests
from deltalake import DeltaTable
from harness import PATIENCE, wait_until

SERVER_KILLS = 60
INGEST_KILLS = 40
# `plain` shows any event that is doubled. `keyed` takes the retries.
STREAMS = {"plain": "", "keyed": ", dedup_key = 'write, n'"}
SQL = "".join(
    f"""CREATE STREAM {stream} (write INT, n INT, sent TIMESTAMP) WITH (event_time = 'sent'{options});
        CREATE MATERIALIZED VIEW {stream}_writes AS
        SELECT write, count(*) AS events, sum(n) AS total FROM {stream} GROUP BY write;"""
    for stream, options in STREAMS.items()
)
SETTINGS = """
[batch]
archive_every = "50ms"
recompute_every = "100ms"
full_recompute_every = "3s"
vacuum_every = "100ms"
grace = "10s"
keep_generations = 1
"""
# More than a pipe holds, so a process that has taken this much is at work.
PIPE_BYTES = 80 << 10


@dataclass
class Write:
    stream: str
    number: int
    size: int
    # Acknowledged, or seen in an answer. Either way it must be there from now on.
    is_durable: bool = False
    # How often it was sent, and how often that was acknowledged.
    tries: int = 0
    receipts: int = 0

    def lines(self, padding=""):
        sent = "2025-01-01T0{}:00:00Z".format
        events = ({"write": self.number, "n": n, "sent": sent(n % 3), "padding": padding} for n in range(self.size))
        return "".join(json.dumps(event) + "\n" for event in events).encode()

    def acknowledge(self):
        self.is_durable = True
        self.receipts += 1


def check(ask, writes, moment, source="SELECT * FROM {}_writes"):
    """Nothing is being written. Each write is whole or absent, and a durable one is there."""
    for stream in STREAMS:
        found = {row["write"]: (row["events"], row["total"]) for row in ask(source.format(stream))}
        for write in writes:
            if write.stream == stream and (write.is_durable or write.number in found):
                assert found.pop(write.number, None) == (write.size, sum(range(write.size))), f"{write}, {moment}"
                write.is_durable = True
        assert not found, f"nobody wrote these, {moment}"


def check_every_store(project, writes):
    from_events = "SELECT write, count(*) AS events, sum(n) AS total FROM {} GROUP BY write"
    check(project.sql, writes, "at the end")
    project.run("recompute")
    project.run("vacuum")
    check(lambda query: project.sql(query, "batch"), writes, "after a recompute")
    check(lambda query: project.sql(query, "batch"), writes, "in the stream itself", from_events)

    for stream in project.status()["streams"]:
        own = [write for write in writes if write.stream == stream["name"] and write.is_durable]
        archive = DeltaTable(project.data / "archive" / stream["name"]).to_pyarrow_table(
            engine="datafusion", columns=["partition", "offset"]
        )
        places = sorted(zip(archive["partition"].to_pylist(), archive["offset"].to_pylist(), strict=True))
        assert places == [(one["partition"], offset) for one in stream["partitions"] for offset in range(one["end"])]
        fewest = sum(write.size * max(write.receipts, 1) for write in own)
        assert fewest <= len(places) <= sum(write.size * write.tries for write in own)
        events = DeltaTable(project.data / "events" / stream["name"]).to_pyarrow_table(
            engine="datafusion", columns=["n"]
        )
        assert events.num_rows == stream["events"] == sum(write.size for write in own)
        assert stream["set_aside"] == {"bad": 0, "duplicate": len(places) - events.num_rows, "excluded": 0}
    assert "panicked" not in (project.folder / "up.log").read_text()


class Client:
    """Writes without a pause. On `keyed` it retries what was not acknowledged, and repeats some of what was."""

    def __init__(self, stream, seed):
        self.stream, self.seed, self.draw, self.writes = stream, seed, random.Random(seed), []

    def next_write(self):
        if self.stream == "keyed" and self.writes:
            if not self.writes[-1].receipts:
                return self.writes[-1]
            if self.draw.random() < 0.2:
                return self.draw.choice(self.writes)
        self.writes.append(Write(self.stream, self.seed * 1_000_000 + len(self.writes), self.draw.randint(1, 12)))
        return self.writes[-1]

    def receipts(self):
        return sum(write.receipts for write in self.writes)

    def write_until_it_dies(self, url):
        """Returns when the request that got no answer began."""
        with requests.Session() as http:
            http.trust_env = False
            while True:
                write = self.next_write()
                write.tries += 1
                lines, began = write.lines(), time.monotonic()
                try:
                    response = http.post(
                        f"{url}/v1/streams/{self.stream}/events",
                        data=lines,
                        headers={"Content-Type": "application/x-ndjson"},
                        timeout=PATIENCE,
                    )
                except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                    return began
                assert response.status_code == 200, response.text
                assert response.json()["accepted"] == write.size
                write.acknowledge()


def generation(project):
    return max(int(manifest.stem) for manifest in (project.data / "generations").glob("*.json"))


def kill_under_load(project, server, clients, delay, after_a_recompute):
    """Returns whether a write was under way."""
    receipts, number = [client.receipts() for client in clients], generation(project)
    with ThreadPoolExecutor(len(clients)) as threads:
        running = [threads.submit(client.write_until_it_dies, server.url) for client in clients]

        def is_under_load():
            assert not any(thread.done() and thread.result() for thread in running), server.log.read_text()
            return all(client.receipts() > before for client, before in zip(clients, receipts, strict=True))

        try:
            wait_until(is_under_load, "each client's first write")
            wait_until(lambda: not after_a_recompute or generation(project) > number, "a recompute")
            time.sleep(delay)
        finally:
            killed = time.monotonic()
            ended = server.stop(signal.SIGKILL)
    assert ended == -signal.SIGKILL, server.log.read_text()
    return min(thread.result() for thread in running) < killed


def test_killing_the_server_loses_and_doubles_nothing(project):
    project.apply(SQL, SETTINGS)
    draw, interrupted = random.Random(4), 0
    clients = [Client(stream, seed) for seed, stream in enumerate([*STREAMS, *STREAMS])]

    def writes():
        return [write for client in clients for write in client.writes]

    for kill in range(SERVER_KILLS):
        server = project.up()
        # Otherwise the load comes at once, and the kill may land while the server is still catching up.
        if kill % 3 == 0:
            check(lambda query, server=server: server.sql(query, read="strong"), writes(), f"before kill {kill}")
        # However slow the machine, some kills come between a generation's publication and the work that follows it.
        interrupted += kill_under_load(project, server, clients, draw.uniform(0, 0.5), after_a_recompute=kill % 4 == 0)

    assert interrupted >= 0.9 * SERVER_KILLS
    assert generation(project) > SERVER_KILLS // 4
    assert any(write.receipts > 1 for write in writes())
    assert any(write.tries > write.receipts > 0 for write in writes())
    check_every_store(project, writes())


def ingest(project, write, kill_after=None):
    """Returns whether the kill landed, and how long the command ran after its input ended."""
    write.tries += 1
    command = project.command("ingest", write.stream, "-")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdin.write(write.lines(padding="x" * (PIPE_BYTES // write.size)))
            process.stdin.close()
            began = time.monotonic()
            if kill_after is None:
                process.wait(PATIENCE)
            else:
                time.sleep(kill_after)
        finally:
            process.kill()
        assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
        if process.stdout.read().startswith(b"Appended") or process.returncode == 0:
            write.acknowledge()
    return process.returncode == -signal.SIGKILL, time.monotonic() - began


def test_killing_ingest_leaves_each_file_whole_or_absent(project):
    project.apply(SQL, SETTINGS)
    server, draw = project.up(), random.Random(9)
    writes, kills, absent = [Write("plain", 0, 300)], 0, 0
    _, scale = ingest(project, writes[0])

    while kills < INGEST_KILLS:
        assert len(writes) < 10 * INGEST_KILLS, f"only {kills} kills came before the command's end"
        write = Write(draw.choice([*STREAMS]), len(writes), draw.randint(200, 400))
        writes.append(write)
        landed, _ = ingest(project, write, kill_after=scale * draw.uniform(0.5, 1.5))
        check(lambda query: server.sql(query, read="strong"), writes, f"after kill {kills}")
        kills += landed
        absent += not write.is_durable
        # Sooner after a write that got in, later after one that did not: the kills gather round the commit.
        scale *= 0.8 if write.is_durable else 1.15
        if landed and write.stream == "keyed":
            ingest(project, write)

    assert absent > 0
    assert any(write.tries > 1 for write in writes)
    assert server.stop() == 0
    check_every_store(project, writes)
