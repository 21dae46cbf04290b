"""Nexmark's joins and windows, one question at a time: from filled topics beside Flink, and at a steady rate."""

import shutil
import time
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import duckdb
from report import Row
from servers import Failure

from . import answers, auctions, flink, freshness, pacing, rows, topics
from .auctions import QUESTIONS
from .client import Client, Position
from .project import LIVE_ROLES, Project, Server
from .shapes import BASE
from .work import Figures, Work

# Flink warms up on this many events, and its answer is checked on them.
SAMPLE_EVENTS = 200_000
EVENTS_A_SECOND = 50_000
EVENTS_A_WRITE = 1_000
FRESH_MILLISECONDS = 250


def event_count(work: Work) -> int:
    return round(work.copies * auctions.EVENTS_A_COPY)


def project_for(work: Work, name: str, folder: Path, prefix: str | None) -> Project:
    project = Project(work, BASE, folder).create(*(["kafka"] if prefix else []))
    (folder / "project.sql").write_text(auctions.definitions(name, prefix))
    project.run("apply")
    return project


def filled(work: Work, events: int, prefix: str) -> Path:
    """A folder with a project for each question, which was applied while the topics were empty."""

    def fill(folder: Path) -> None:
        for stream in auctions.SHARES:
            topics.create(work, prefix + stream)
        for name in QUESTIONS:
            (folder / name).mkdir()
            project_for(work, name, folder / name, prefix)
        for stream in auctions.SHARES:
            topics.produce(work, prefix + stream, auctions.generated(work, events) / f"{stream}.jsonl")

    # Another binary may have another format of state.
    stamp = [events, work.binary.stat().st_mtime, *(auctions.definitions(name, prefix) for name in QUESTIONS)]
    return work.made(f"topics/{prefix}", fill, str(stamp))


def probe(name: str) -> str:
    return f"/v1/views/{name}?{QUESTIONS[name].lookup}"


def check(work: Work, server: Server, name: str, folder: Path, counts: dict[str, int]) -> None:
    with work.scratch() as scratch:
        (file := scratch / f"{name}.csv").write_bytes(server.client.csv(QUESTIONS[name].summary(name), "strong"))
        answers.check_rows("Brackish", file, auctions.in_duckdb(name, folder, counts))


def in_brackish(work: Work, name: str) -> tuple[float, float]:
    """The seconds from starting `up` until the view has every event, and the peak memory."""
    events, prefix = event_count(work), "nexmark-blackhole-"
    counts = auctions.counts(events)
    with work.scratch() as folder:
        shutil.copytree(filled(work, events, prefix) / name / "data", folder / "data")
        with project_for(work, name, folder, prefix).up(*LIVE_ROLES, probe=probe(name)) as server:
            measured = (
                server.wait_for(sum(counts[stream] for stream in QUESTIONS[name].streams)),
                server.peak_megabytes(),
            )
            check(work, server, name, auctions.generated(work, events), counts)
    return measured


def in_flink(work: Work, name: str) -> Figures:
    question = QUESTIONS[name]
    query = question.select(question.in_flink)
    filled(work, event_count(work), "nexmark-blackhole-")
    filled(work, SAMPLE_EVENTS, "nexmark-latest-")
    with work.scratch() as folder:
        script = [
            "SET execution.checkpointing.interval 10s",
            f"SET execution.checkpointing.dir {folder.as_uri()}/state",
        ]
        for stream in question.streams:
            kinds = {"TEXT": "STRING", "TIMESTAMP": "TIMESTAMP(3)", "BIGINT": "BIGINT"}
            columns = [f"{column} {kinds[kind]}" for column, kind in auctions.COLUMNS[stream].items()]
            columns += ["WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND"] if question.in_flink else []
            options = flink.source_options(f"nexmark-$PASS-{stream}", work.broker())
            script.append(f"CREATE TABLE {stream} ({', '.join(columns)}) WITH ({options})")
        figures = flink.run(work, folder, *script, f"{name} {question.keys} {query}")
        names = question.columns.split(", ")
        given = f"read_csv('{folder}/{name}.csv', skip = 1, header = false, delim = ',', names = {names})"
        duckdb.sql(f"COPY ({question.summary(given)}) TO '{folder}/summary.csv'")
        sample = auctions.generated(work, SAMPLE_EVENTS)
        answers.check_rows(
            flink.NAME, folder / "summary.csv", auctions.in_duckdb(name, sample, auctions.counts(SAMPLE_EVENTS))
        )
    return figures


def beside_flink(work: Work, name: str) -> list[Row]:
    work.serve("kafka")
    runs = [in_brackish(work, name) for _ in work.rounds("Brackish")]
    ours, title = [seconds for seconds, _ in runs], f"Nexmark {name}"
    theirs = work.peer(f"flink-{name}", lambda: in_flink(work, name))["seconds"]
    return [
        Row(f"{title}: Brackish", ours, "s"),
        Row(f"{title}: {flink.NAME}", theirs, "s"),
        rows.speed(title, ours, flink.NAME, theirs, 2),
        Row(f"{title}: Brackish's peak memory", [megabytes for _, megabytes in runs], "MB"),
    ]


def write_steadily(server: Server, folder: Path, streams: tuple[str, ...], count: int) -> list[freshness.Write]:
    """Each write has its share of the events for every stream that the question reads."""
    writes = []
    with ExitStack() as stack:
        client = stack.enter_context(closing(Client(server.address)))
        files = {stream: stack.enter_context((folder / f"{stream}.jsonl").open("rb")) for stream in streams}
        for due in pacing.due_times(EVENTS_A_SECOND / EVENTS_A_WRITE, count):
            position: Position = {}
            for stream, lines in files.items():
                position |= client.write(stream, b"".join(islice(lines, auctions.counts(EVENTS_A_WRITE)[stream])))
            writes.append(freshness.Write(due, time.perf_counter(), position))
    return writes


def delays(work: Work, name: str) -> list[float]:
    """From when each write was due until a `live` answer had it, with all roles on embedded stores."""
    a_second = EVENTS_A_SECOND // EVENTS_A_WRITE
    count = round((freshness.WARM_UP_SECONDS + work.seconds) * a_second)
    events = auctions.generated(work, count * EVENTS_A_WRITE)
    with work.scratch() as folder, project_for(work, name, folder, None).up(probe=probe(name)) as server:
        timed = freshness.observe(server, lambda: write_steadily(server, events, QUESTIONS[name].streams, count))
        check(work, server, name, events, auctions.counts(count * EVENTS_A_WRITE))
    if not (timed := timed[freshness.WARM_UP_SECONDS * a_second :]):
        raise Failure("no write was timed; raise --seconds")
    return [1000 * (answered - write.due) for write, answered in timed]


def fresh(work: Work) -> list[Row]:
    work.serve()
    title = f"at {EVENTS_A_SECOND:,} events a second, 99th percentile"
    return [
        Row(
            f"Nexmark {name} {title}",
            [rows.percentile(delays(work, name), 0.99) for _ in work.rounds(name)],
            "ms",
            FRESH_MILLISECONDS,
        )
        for name in QUESTIONS
    ]
