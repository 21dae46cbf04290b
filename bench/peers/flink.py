"""Flink SQL at its best: it keeps its state on the heap and throws its timed results away."""

import re
from pathlib import Path
from statistics import median

from servers import tools

from . import answers, java, topics
from .shapes import Shape
from .work import Figures, Work

VERSION = "2.2.1"
NAME = "Flink SQL"
# Where the best setting is in doubt, Flink runs with each, and the fastest counts.
ALSO_TRIED = {
    # In mini-batches, the planner takes the first copies for a table that changes, and aggregates with retractions.
    "dedup": ["SET table.exec.mini-batch.enabled false"],
    "nexmark": ["SET table.optimizer.distinct-agg.split.enabled true"],
}


def source_options(topic: str, broker: str) -> str:
    options = {
        "connector": "kafka",
        "topic": topic,
        "format": "json",
        "scan.startup.mode": "earliest-offset",
        "scan.bounded.mode": "latest-offset",
        "properties.bootstrap.servers": broker,
        "properties.max.poll.records": "10000",
        "properties.receive.buffer.bytes": "-1",
    }
    return ", ".join(f"'{name}' = '{value}'" for name, value in options.items())


def statements(shape: Shape, topic: str, broker: str) -> list[str]:
    """The table and any view on it, and then each of the shape's views as `NAME KEYS QUERY`."""
    # The time stays text, since cutting it is faster than parsing it.
    date, minute = f"SUBSTRING({shape.time}, 1, 10)", f"SUBSTRING({shape.time}, 12, 5)"
    source = "firsts" if shape.dedup_key else "records"
    # Flink's average of integers is an integer.
    queries = [
        f"{view.name} {len(view.keys)} "
        + re.sub(r"avg\((\w+)\)", r"avg(CAST(\1 AS DOUBLE))", view.select(source, date, minute))
        for view in shape.views
    ]
    # It is spared the fields that no view reads.
    words = set(re.findall(r"\w+", f"{queries} {shape.dedup_key}"))
    columns = {name: "BIGINT" if "INT" in kind else "STRING" for name, kind in shape.columns.items() if name in words}
    declared = ", ".join(f"{name} {kind}" for name, kind in columns.items())
    given = source_options(topic, broker)
    if not shape.dedup_key:
        return [f"CREATE TABLE records ({declared}) WITH ({given})", *queries]
    copy = f"ROW_NUMBER() OVER (PARTITION BY {shape.dedup_key}, {shape.time} ORDER BY arrived)"
    return [
        f"CREATE TABLE records ({declared}, arrived AS PROCTIME()) WITH ({given})",
        f"CREATE VIEW firsts AS SELECT {', '.join(columns)} FROM (SELECT *, {copy} AS nth FROM records) WHERE nth = 1",
        *queries,
    ]


def run(work: Work, folder: Path, *script: str) -> Figures:
    services = folder / "META-INF/services"
    services.mkdir(parents=True)
    (services / "org.apache.flink.table.factories.Factory").write_text("FlinkViews$Latest\n")
    return java.run(work, folder, "FlinkViews", ("flink", VERSION), *script)


def timed(work: Work, shape: Shape, settings: list[str]) -> list[float]:
    events = shape.events(work)
    script = statements(shape, topics.filled(work, shape, events).name, work.broker())
    with work.scratch() as folder:
        figures = run(work, folder, *settings, *script)
        answers.check(NAME, folder, answers.expected(work, shape, events.table()))
    tools.say(f"  {NAME} took {median(figures['seconds']):.2f} s with {', '.join(settings) or 'its usual settings'}")
    return figures["seconds"]


def seconds(work: Work, shape: Shape) -> list[float]:
    def measure() -> Figures:
        choices = [[], *([setting] for setting in ALSO_TRIED.get(shape.name, []))]
        return {"seconds": min((timed(work, shape, settings) for settings in choices), key=median)}

    return work.peer(f"flink-{shape.name}", measure)["seconds"]
