"""From a filled Kafka topic until the view answers: the clock runs from starting `up`, with nothing read yet."""

import time
from dataclasses import dataclass
from functools import cache

from report import Row
from servers import Failure

from . import answers, clickhouse, flink, limit, rows, streams, topics
from .client import PATIENCE_SECONDS
from .project import LIVE_ROLES, Project, Server
from .shapes import BASE, Shape
from .work import Work

MEMORY_MEGABYTES = 600
BASE_TITLE = "One view from Kafka"


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    # Until the links, and with all roles the archive, reach the end too.
    stored_seconds: float


def wait_for_stores(server: Server, *backlogs: str) -> float:
    """`status` folds what no link covers, so it is asked only once an answer has covered everything."""
    while any(stream[backlog] for stream in server.client.get("/v1/status")["streams"] for backlog in backlogs):
        if time.perf_counter() - server.started > PATIENCE_SECONDS:
            raise Failure(f"`status` still had {' or '.join(backlogs)} records after {PATIENCE_SECONDS} s")
        time.sleep(0.25)
    return time.perf_counter() - server.started


def timed(project: Project, *roles: str, is_measured: bool = True) -> Run:
    events = project.shape.events(project.work)
    wanted = answers.expected(project.work, project.shape, events.table())
    with project.up(*roles, is_measured=is_measured) as server:
        seconds = server.wait_for(events.count)
        stored = wait_for_stores(server, "lag", *([] if roles else ["unarchived"]))
        run = Run(seconds, server.peak_megabytes(), stored)
        project.check(wanted, server)
    return run


def once(work: Work, shape: Shape, *servers: str, all_roles: bool = False, is_measured: bool = True) -> Run:
    with work.scratch() as folder:
        # The batch role would find a kept project overdue, and recompute at once.
        project = topics.behind(Project(work, shape, folder), shape.events(work), *servers, anew=all_roles)
        return timed(project, *(() if all_roles else LIVE_ROLES), is_measured=is_measured)


@cache
def repeated(work: Work, shape: Shape) -> list[Run]:
    """With embedded links. The same runs of the base shape stand beside three peers."""
    return [once(work, shape) for _ in work.rounds("Brackish")]


def beside_flink(work: Work, title: str, shape: Shape, runs: list[Run], times: float | None) -> list[Row]:
    count, ours, theirs = shape.events(work).count, [run.seconds for run in runs], flink.seconds(work, shape)
    return [
        rows.rate(f"{title}: Brackish", count, ours),
        # Serving folds the log itself when the links stand still, so an answer does not show that they exist.
        rows.rate(f"{title}: Brackish, until all is stored", count, [run.stored_seconds for run in runs]),
        rows.rate(f"{title}: {flink.NAME}", count, theirs),
        rows.speed(title, ours, flink.NAME, theirs, times),
    ]


def memory(title: str, runs: list[Run], under: float | None = None) -> Row:
    return Row(f"{title}: Brackish's peak memory", [run.megabytes for run in runs], "MB", under)


def embedded(work: Work, title: str, shape: Shape, times: float) -> list[Row]:
    work.serve("kafka")
    flink.seconds(work, shape)
    runs = repeated(work, shape)
    return [*beside_flink(work, title, shape, runs, times), memory(title, runs)]


def beside_other(work: Work, peer: str, theirs: list[float]) -> list[Row]:
    work.serve("kafka")
    ours = [run.seconds for run in repeated(work, BASE)]
    return [
        rows.rate(f"{BASE_TITLE}: {peer}", BASE.events(work).count, theirs),
        rows.speed(BASE_TITLE, ours, peer, theirs),
    ]


def beside_kafka_streams(work: Work) -> list[Row]:
    work.serve("kafka")
    return beside_other(work, streams.NAME, streams.seconds(work))


def beside_limit(work: Work) -> list[Row]:
    work.serve("kafka")
    return beside_other(work, limit.NAME, limit.seconds(work))


def beside_clickhouse(work: Work) -> list[Row]:
    return beside_other(work, f"{clickhouse.NAME}, from a file", clickhouse.seconds(work))


def with_cassandra(work: Work) -> list[Row]:
    title = "With links in Cassandra"
    work.serve("kafka")
    flink.seconds(work, BASE)
    work.serve("kafka", "cassandra")
    # Cassandra's JVM compiles what it will run.
    once(work, BASE, "cassandra", is_measured=False)
    runs = [once(work, BASE, "cassandra") for _ in work.rounds("Brackish")]
    return [*beside_flink(work, title, BASE, runs, 2), memory(title, runs)]


def with_all_roles(work: Work) -> list[Row]:
    title = "With all roles, so archiving too"
    work.serve("kafka")
    flink.seconds(work, BASE)
    runs = [once(work, BASE, all_roles=True) for _ in work.rounds("Brackish")]
    return [*beside_flink(work, title, BASE, runs, 1.5), memory(title, runs, MEMORY_MEGABYTES)]


def with_first_apply(work: Work) -> list[Row]:
    """A new project on a filled topic answers only once it has archived and recomputed all of it."""
    title = "A first `apply` on a filled topic"
    work.serve("kafka")
    flink.seconds(work, BASE)
    topic, runs = topics.filled(work, BASE, BASE.events(work)).name, []
    for _ in work.rounds("Brackish"):
        with work.scratch() as folder:
            runs.append(timed(Project(work, BASE, folder).create("kafka", topic=topic)))
    return [*beside_flink(work, title, BASE, runs, None), memory(title, runs)]
