"""From a write's acknowledgement to a `live` answer that has it, with all roles running and every write timed."""

import secrets
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

from report import Row
from servers import Failure

from . import answers, pacing, rows, topics
from .client import PATIENCE_SECONDS, Client, Position, covers
from .project import Project, Server
from .shapes import BASE
from .work import Work

EVENTS_A_SECOND = 100_000
EVENTS_A_WRITE = 1_000
WRITERS = 32
POLL_SECONDS = 0.002
# These are sent and checked but not timed: groups form and JVMs compile meanwhile.
WARM_UP_SECONDS = 3


@dataclass(frozen=True)
class Write:
    due: float
    acknowledged: float
    position: Position


@dataclass(frozen=True)
class Run:
    rate: float
    from_acknowledgement: list[float]
    from_due: list[float]


def spans(file: Path) -> Iterator[tuple[int, int]]:
    """Where each write's lines start in the file, and their size. Those that do not fill a write are left out."""
    start = 0
    with file.open("rb") as lines:
        while len(body := list(islice(lines, EVENTS_A_WRITE))) == EVENTS_A_WRITE:
            yield start, (size := sum(map(len, body)))
            start += size


def write_all(server: Server, file: Path, bodies: list[tuple[int, int]], count: int) -> list[Write]:
    clients = [Client(server.address) for _ in range(WRITERS)]
    idle: SimpleQueue[Client] = SimpleQueue()
    for client in clients:
        idle.put(client)

    def write(number: int, due: float) -> Write:
        client, (start, size) = idle.get(), bodies[number % len(bodies)]
        try:
            with file.open("rb") as lines:
                lines.seek(start)
                position = client.write(BASE.stream, lines.read(size))
            return Write(due, time.perf_counter(), position)
        finally:
            idle.put(client)

    try:
        with ThreadPoolExecutor(WRITERS) as writers:
            schedule = enumerate(pacing.due_times(EVENTS_A_SECOND / EVENTS_A_WRITE, count))
            return [done.result() for done in [writers.submit(write, *each) for each in schedule]]
    finally:
        for client in clients:
            client.close()


def watch(server: Server, seen: list[tuple[float, Position]], stop: threading.Event) -> None:
    """Notes each answer that reaches further than the last. The pause between two counts against Brackish."""
    with closing(Client(server.address)) as client:
        while not stop.wait(POLL_SECONDS):
            if (reached := server.reached(client)) != seen[-1][1]:
                seen.append((time.perf_counter(), reached))


def observe(server: Server, write: Callable[[], list[Write]]) -> list[tuple[Write, float]]:
    """Each write, and when the first answer that had it arrived."""
    seen: list[tuple[float, Position]] = [(0, {})]
    stop = threading.Event()
    with ThreadPoolExecutor(1) as watcher:
        watching = watcher.submit(watch, server, seen, stop)
        try:
            writes = write()
            deadline = time.perf_counter() + PATIENCE_SECONDS
            while not (all(covers(seen[-1][1], write.position) for write in reversed(writes)) or watching.done()):
                if time.perf_counter() > deadline:
                    raise Failure(f"a write was in no `live` answer after {PATIENCE_SECONDS} s")
                time.sleep(0.05)
        finally:
            stop.set()
        watching.result()

    def answered(write: Write) -> float:
        return seen[bisect_left(seen, True, key=lambda answer: covers(answer[1], write.position))][0]

    return [(write, answered(write)) for write in writes]


def once(work: Work, servers: tuple[str, ...]) -> Run:
    events, a_second = BASE.events(work), EVENTS_A_SECOND // EVENTS_A_WRITE
    untimed = WARM_UP_SECONDS * a_second
    count = untimed + max(round(work.seconds * a_second), 2)
    bodies, topic = list(islice(spans(events.json), count)), f"fresh-{secrets.token_hex(4)}"
    with work.scratch() as folder:
        project = Project(work, BASE, folder).create(*servers, topic=topic)
        with project.up() as server:
            timed = observe(server, lambda: write_all(server, events.json, bodies, count))[untimed:]
            sent = events.table(count * EVENTS_A_WRITE, lap=len(bodies) * EVENTS_A_WRITE)
            project.check(answers.expected(work, BASE, sent, folder), server)
    if servers:
        topics.delete(work, topic)
    taken = max(write.acknowledged for write, _ in timed) - timed[0][0].due
    return Run(
        rate=len(timed) * EVENTS_A_WRITE / taken,
        from_acknowledgement=[1000 * max(answered - write.acknowledged, 0) for write, answered in timed],
        from_due=[1000 * (answered - write.due) for write, answered in timed],
    )


def measure(work: Work, where: str, servers: tuple[str, ...], under: float) -> list[Row]:
    work.serve(*servers)
    runs, title = [once(work, servers) for _ in work.rounds("Brackish")], f"Freshness, {where}"

    def row(name: str, delays: list[list[float]], share: float, under: float | None = None) -> Row:
        return Row(f"{title}: {name}", [rows.percentile(each, share) for each in delays], "ms", under)

    acknowledged = [run.from_acknowledgement for run in runs]
    # A server that takes the writes more slowly has not met the target, however fresh its answers are.
    rates = [run.rate for run in runs]
    return [
        Row(f"{title}: taken of {EVENTS_A_SECOND:,} offered", rates, "events/s", at_least=EVENTS_A_SECOND * 97 // 100),
        row("from the acknowledgement, median", acknowledged, 0.5),
        row("from the acknowledgement, 99th percentile", acknowledged, 0.99, under),
        row("from when the write was due, 99th percentile", [run.from_due for run in runs], 0.99),
    ]
