"""Ten times the events over the same groups: one topic has some flights, and another has them ten times over."""

from dataclasses import dataclass

from report import Row

from . import answers, data, load, rows, topics, traffic
from .project import LIVE_ROLES, Project
from .shapes import BASE
from .work import Work

LOOKUPS_A_SECOND = 2_000
# "No slower" has to allow for the difference between two runs of the same thing.
NO_SLOWER = 1.2
STARTS = 5


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    start_milliseconds: float
    lookup_milliseconds: float


def once(work: Work, events: data.Events, repeats: int) -> Run:
    """Time and memory are those of catching up from Kafka. Start-up and lookups come after a recompute."""
    count = repeats * events.count
    wanted = answers.expected(work, BASE, events.table(count))
    with work.scratch() as folder:
        project = topics.behind(Project(work, BASE, folder), events, repeats=repeats)
        with project.up(*LIVE_ROLES) as server:
            seconds, megabytes = server.wait_for(count), server.peak_megabytes()
            project.check(wanted, server)
        project.run("recompute")
        starts = []
        for _ in range(STARTS):
            with project.up(is_measured=False) as server:
                starts.append(1000 * server.wait_for(count))
        with project.up(is_measured=False) as server:
            lookups = load.send(work, server, traffic.lookups(work, server, wanted), work.seconds, LOOKUPS_A_SECOND)
    return Run(seconds, megabytes, rows.percentile(starts, 0.5), lookups.milliseconds(0.5))


def measure(work: Work) -> list[Row]:
    work.serve("kafka")
    events = data.flights(work, work.scale_copies)
    runs = [(once(work, events, 1), once(work, events, 10)) for _ in work.rounds("Brackish")]

    def growth(name: str, field: str, unit: str, at_most: float) -> list[Row]:
        few, many = ([getattr(pair[side], field) for pair in runs] for side in (0, 1))
        return [
            Row(f"{name}: {events.count:,} events", few, unit),
            Row(f"{name}: {10 * events.count:,} events", many, unit),
            Row(f"{name}: growth with ten times the events", rows.ratios(many, few), "times", at_most=at_most),
        ]

    return [
        *growth("Time from Kafka", "seconds", "s", 11),
        *growth("Peak memory", "megabytes", "MB", 1.5),
        *growth("Start-up", "start_milliseconds", "ms", NO_SLOWER),
        *growth("The median lookup", "lookup_milliseconds", "ms", NO_SLOWER),
    ]
