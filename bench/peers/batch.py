"""Recomputes and the archive's size, on the embedded stores."""

import time
from collections.abc import Callable
from pathlib import Path

import duckdb
from deltalake import DeltaTable
from report import Row

from . import answers, data, rows
from .project import Project
from .shapes import BASE, DELAYS
from .work import Work


def kept(work: Work, name: str, fill: Callable[[Project], None]) -> Project:
    """A project on the embedded stores, which is made again only for another binary."""

    def make(folder: Path) -> None:
        project = Project(work, BASE, folder).create()
        project.run("apply")
        fill(project)

    binary = work.binary.stat()
    stamp = f"{work.binary} {binary.st_size} {binary.st_mtime_ns} {BASE.definitions(None)}"
    return Project(work, BASE, work.made(f"projects/{name}", make, stamp))


def settled(work: Work) -> tuple[Project, Path]:
    """A project that has recomputed all the flights, and the answers that it must give."""
    events = BASE.events(work)

    def fill(project: Project) -> None:
        project.ingest(events.json)
        project.run("recompute")

    return kept(work, events.folder.name, fill), answers.expected(work, BASE, events.table())


def duckdb_seconds(project: Project, wanted: Path) -> float:
    """From the files of `events` to the view in Parquet. Starting Python and finding the files are not timed."""
    files = DeltaTable(project.folder / "data/events" / BASE.stream).file_uris()
    with project.work.scratch() as folder:
        start = time.perf_counter()
        with duckdb.connect() as database:
            database.execute("SET TimeZone = 'UTC'")
            # The cast spares it the calendar's time zone for each event.
            columns = f"* REPLACE ({BASE.time}::TIMESTAMP AS {BASE.time})"
            source = f"(SELECT {columns} FROM read_parquet($files, hive_partitioning = false))"
            query = BASE.in_duckdb(DELAYS, source)
            database.execute(f"COPY ({query}) TO '{folder}/delays.parquet'", {"files": files})
            seconds = time.perf_counter() - start
            database.execute(f"COPY (FROM '{folder}/delays.parquet') TO '{folder}/delays.csv'")
        answers.check("DuckDB on Brackish's files", folder, wanted)
    return seconds


def full(work: Work) -> list[Row]:
    work.serve()
    (project, wanted), title = settled(work), "`recompute --full`"
    ours, theirs = [], []
    duckdb_seconds(project, wanted)  # So that neither is the one to bring the files into memory.
    for _ in work.rounds("Brackish and DuckDB"):
        ours.append(project.run("recompute", "--full", is_measured=True))
        project.check(wanted)
        theirs.append(duckdb_seconds(project, wanted))
    return [
        Row(f"{title}: Brackish", ours, "s"),
        Row(f"{title}: DuckDB on the same files", theirs, "s"),
        rows.speed(title, ours, "DuckDB", theirs, 1),
    ]


def incremental(work: Work) -> list[Row]:
    work.serve()
    events = BASE.events(work)
    more = data.flights(work, work.copies / 100, skip=events.count)
    wanted = answers.expected(work, BASE, f"(FROM {events.table()} UNION ALL FROM {more.table()})")
    first, second = [], []
    for _ in work.rounds("Brackish"):
        with work.scratch() as folder:
            project = Project(work, BASE, folder).create()
            project.run("apply")
            project.ingest(events.json)
            first.append(project.run("recompute"))
            project.ingest(more.json)
            second.append(project.run("recompute", is_measured=True))
            project.check(wanted)
    shares = [100 * share for share in rows.ratios(second, first)]
    return [
        Row("The first recompute", first, "s"),
        Row("A recompute after 1% more events", second, "s"),
        Row("A recompute after 1% more events: of the first one's time", shares, "%", under=5),
    ]


def size(work: Work) -> list[Row]:
    work.serve()
    project, wanted = settled(work)
    project.check(wanted)
    archive = sum(file.stat().st_size for file in (project.folder / "data/archive").rglob("*") if file.is_file())
    json = BASE.events(work).json.stat().st_size
    return [
        Row("The JSON", [json / 1e6], "MB"),
        Row("The archive", [archive / 1e6], "MB"),
        Row("The archive: of the JSON's size", [100 * archive / json], "%", at_most=100 / 6),
    ]
