"""Many small HTTP requests, on the embedded stores with all roles: lookups by key, and writes of one event."""

import csv
from itertools import islice
from pathlib import Path

import duckdb
from report import Row

from . import answers, batch, load
from .project import Project, Server
from .shapes import BASE
from .work import Work

LOOKUPS_A_SECOND = 20_000
WRITES_A_SECOND = 10_000
CHECKED_LOOKUPS = 500
DISTINCT_WRITES = 300_000
WARM_UP_SECONDS = 1


def lookups(work: Work, server: Server, wanted: Path) -> list[bytes]:
    """A request for each group, shuffled. It checks the answers to the first of them, and warms the server up."""
    shuffled = f"FROM '{wanted}/delays.parquet' ORDER BY hash(carrier, origin, event_date)"
    keys = duckdb.execute(f"SELECT carrier, origin, event_date {shuffled}").fetchall()
    paths = [f"/v1/views/delays?carrier={carrier}&origin={origin}&event_date={date}" for carrier, origin, date in keys]
    with work.scratch() as folder:
        with (folder / "lookups.csv").open("w") as file:
            print("header", file=file)
            found = (row.values() for path in paths[:CHECKED_LOOKUPS] for row in server.client.get(path)["rows"])
            csv.writer(file, lineterminator="\n").writerows(found)
        answers.check_rows("Brackish", folder / "lookups.csv", f"{shuffled} LIMIT {CHECKED_LOOKUPS}")
    requests = [load.get(server, path) for path in paths]
    load.send(work, server, requests, WARM_UP_SECONDS)
    return requests


def lookup(work: Work) -> list[Row]:
    work.serve()
    project, wanted = batch.settled(work)
    # A kept project would be due for one as `up` starts.
    project.run("recompute")
    paced, flat_out = [], []
    with project.up() as server:
        requests = lookups(work, server, wanted)
        for _ in work.rounds("Brackish"):
            paced.append(load.send(work, server, requests, work.seconds, LOOKUPS_A_SECOND))
            flat_out.append(load.send(work, server, requests, work.seconds))
    title = f"Lookups by key, at {LOOKUPS_A_SECOND:,} a second"
    return [
        Row(f"{title}: median", [run.milliseconds(0.5) for run in paced], "ms"),
        Row(f"{title}: 99th percentile", [run.milliseconds(0.99) for run in paced], "ms", under=1),
        Row(
            f"Lookups by key, from {load.CONNECTIONS} clients",
            [run.rate for run in flat_out],
            "a second",
            at_least=LOOKUPS_A_SECOND,
        ),
    ]


def write_once(work: Work, rate: int) -> load.Outcome:
    events = BASE.events(work)
    with events.json.open("rb") as file:
        lines = list(islice(file, DISTINCT_WRITES))
    with work.scratch() as folder:
        project = Project(work, BASE, folder).create()
        with project.up() as server:
            requests = (load.post(server, f"/v1/streams/{BASE.stream}/events", line) for line in lines)
            outcome = load.send(work, server, requests, work.seconds, rate)
            server.wait_for(outcome.answered)
            sent = events.table(outcome.answered, lap=len(lines))
            project.check(answers.expected(work, BASE, sent, folder), server)
    return outcome


def writes(work: Work) -> list[Row]:
    work.serve()
    runs = [(write_once(work, 0), write_once(work, WRITES_A_SECOND)) for _ in work.rounds("Brackish")]
    title = "Durable writes of one event"
    return [
        Row(
            f"{title}, from {load.CONNECTIONS} clients",
            [flat_out.rate for flat_out, _ in runs],
            "a second",
            at_least=WRITES_A_SECOND,
        ),
        Row(
            f"{title}, at {WRITES_A_SECOND:,} a second: 99th percentile",
            [paced.milliseconds(0.99) for _, paced in runs],
            "ms",
        ),
    ]
