"""Two SQL queries, with the last tenth of the events in links, beside ClickHouse on its merged table.

Brackish's time includes HTTP, while ClickHouse runs inside the process that asks. Both give CSV.
"""

from functools import partial
from pathlib import Path

import duckdb
from report import Row

from . import answers, batch, clickhouse, pacing, rows
from .data import Events
from .project import LIVE_ROLES, Project
from .shapes import BASE
from .work import Figures, Work

TITLES = {"slice": "A month's slice", "rollup": "A roll-up by carrier"}
ROLLUP = (
    "SELECT carrier, sum(flights) AS all_flights, max(worst_start) AS worst, sum(miles) AS all_miles, "
    "min(best_delay) AS best FROM delays GROUP BY carrier"
)


def texts(events: Events) -> dict[str, str]:
    """The month is in the middle of what the links hold."""
    month = "date_trunc('month', time_hour)::DATE, last_day(time_hour)"
    [(first, last)] = duckdb.execute(
        f"SELECT {month} FROM {events.table()} WHERE seq = {events.count * 19 // 20}"
    ).fetchall()
    return {"slice": f"SELECT * FROM delays WHERE event_date BETWEEN '{first}' AND '{last}'", "rollup": ROLLUP}


def measure(work: Work) -> list[Row]:
    work.serve()
    events = BASE.events(work)
    queries, wanted, cut = texts(events), answers.expected(work, BASE, events.table()), events.count * 9 // 10

    def check(who: str, folder: Path) -> None:
        for name, query in queries.items():
            answers.check_rows(who, folder / f"{name}.csv", f"WITH delays AS (FROM '{wanted}/delays.parquet') {query}")

    def peer() -> Figures:
        with work.scratch() as folder:
            task = partial(clickhouse.time_queries, folder, events.json, queries, work.runs, work.seconds)
            figures = clickhouse.apart(task)
            check(clickhouse.NAME, folder)
        return figures

    def fill(project: Project) -> None:
        with work.scratch() as folder:
            project.ingest(events.part(0, cut, folder / "before.jsonl"))
            project.run("recompute")
            project.ingest(events.part(cut, events.count, folder / "after.jsonl"))

    theirs, ours = work.peer("clickhouse-queries", peer), Figures({name: [] for name in queries})
    project = batch.kept(work, f"{events.folder.name}-linked", fill)
    with project.up(*LIVE_ROLES) as server, work.scratch() as folder:
        server.wait_for(events.count)
        for _ in work.rounds("Brackish"):
            for name, query in queries.items():
                ours[name].append(pacing.median_milliseconds(partial(server.client.csv, query), work.seconds))
        for name, query in queries.items():
            (folder / f"{name}.csv").write_bytes(server.client.csv(query))
        check("Brackish", folder)
    return [
        row
        for name, title in TITLES.items()
        for row in (
            Row(f"{title}: Brackish", ours[name], "ms"),
            Row(f"{title}: {clickhouse.NAME}", theirs[name], "ms"),
            rows.speed(title, ours[name], clickhouse.NAME, theirs[name], 1),
        )
    ]
