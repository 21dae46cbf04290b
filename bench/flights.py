"""Takes examples/flights through every layer with default settings, and checks each stage's answers against DuckDB."""

import argparse
import json
import shutil
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import report
from processes import Command, Cost, measure

HERE = Path(__file__).resolve().parent
DEFINITIONS = HERE.parent / "examples/flights/flights.sql"
VIEWS = ("delays", "carriers", "bad_days")
FLIGHTS_A_YEAR = 336_776


def duckdb(*arguments: str | Path) -> Cost:
    return measure([sys.executable, HERE / "reference.py", *arguments])


@dataclass(frozen=True)
class DataSet:
    count: int
    airlines: Path
    flights: Path
    next_day: Path
    # Folders of DuckDB's answers, without and with the next day.
    before: Path
    after: Path


def prepare(source: Path, years: int, folder: Path) -> DataSet:
    year = source / "flights.csv.gz"
    data = DataSet(
        count=years * FLIGHTS_A_YEAR,
        airlines=source / "airlines.csv",
        flights=year if years == 1 else folder / "flights.csv.gz",
        next_day=folder / "next-day.csv",
        before=folder / "before",
        after=folder / "after",
    )
    if years > 1:
        duckdb("shift", year, data.flights, "0", str(years - 1))
    duckdb("shift", year, data.next_day, str(years), str(years), "month = '1' AND day = '1'")
    for answers, files in (data.before, [data.flights]), (data.after, [data.flights, data.next_day]):
        answers.mkdir()
        duckdb("expect", answers, data.airlines, *files)
    return data


@dataclass(frozen=True)
class Project:
    binary: Path
    folder: Path

    def command(self, *arguments: str | Path) -> Command:
        return [self.binary, "-C", self.folder, *arguments]

    def run(self, *arguments: str | Path) -> Cost:
        return measure(self.command(*arguments))

    def check(self, read: str, expected: Path) -> Cost:
        """Compares every view with DuckDB's, and returns what the query on `delays` cost."""
        costs = {}
        for view in VIEWS:
            query = self.command("sql", "--read", read, "--format", "csv", f"SELECT * FROM {view}")
            costs[view] = measure(query, self.folder / f"{view}.csv")
        duckdb("check", expected, self.folder)
        return costs["delays"]

    def linked(self) -> int:
        """How many records the links reach. `status` would say, but it folds, and so competes with what is timed.

        The embedded log's offsets start at zero and have no gaps, so the ends of the chains add up to a count.
        """
        ends = "SELECT max(next) AS reach FROM links GROUP BY generation, stream, epoch, number"
        try:
            with closing(sqlite3.connect(f"{self.folder.as_uri()}/data/links.sqlite?mode=ro", uri=True)) as links:
                return int(links.execute(f"SELECT total(reach) FROM ({ends})").fetchone()[0])
        except sqlite3.OperationalError:
            return 0  # The speed layer has yet to create the file or its table.

    def lag(self) -> int:
        status = self.folder / "status.json"
        measure(self.command("status", "--json"), status)
        return sum(stream["lag"] for stream in json.loads(status.read_text())["streams"])


def run_once(project: Project, data: DataSet) -> report.Run:
    shutil.copy(DEFINITIONS, project.folder)
    shutil.copy(data.airlines, project.folder)
    project.run("apply")
    costs = {"duckdb": duckdb("answer", project.folder / "duckdb.csv", data.airlines, data.flights)}

    costs["ingest"] = project.run("ingest", "flights", data.flights)
    costs["query"] = project.check("strong", data.before)

    if project.linked():
        sys.exit("links were written before the speed layer started, so its rate would be overstated")
    costs["links"] = measure(project.command("up", "--role", "speed"), until=lambda: project.linked() >= data.count)
    if lag := project.lag():
        sys.exit(f"the links seemed complete, but `status` finds {lag} records that they do not cover")
    project.check("live", data.before)

    costs["first"] = project.run("recompute")
    project.check("batch", data.before)
    costs["full"] = project.run("recompute", "--full")
    project.check("batch", data.before)

    project.run("ingest", "flights", data.next_day)
    project.check("strong", data.after)
    costs["incremental"] = project.run("recompute")
    project.check("batch", data.after)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    for name in "--binary", "--data":
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, metavar="DIR", help="where to work, on a disk (default: the cache)")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="runs on one year (default: 3)")
    parser.add_argument("--large-runs", type=int, default=1, metavar="N", help="runs on the large set (default: 1)")
    parser.add_argument("--large-years", type=int, default=10, metavar="N", help="years in that set (default: 10)")
    options = parser.parse_args()
    if min(options.runs, options.large_runs) < 0 or options.large_years < 1:
        parser.error("runs must be 0 or more, and years 1 or more")
    # Unwinds as Ctrl-C does, which ends the child and removes the folders.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    print(report.machine(options.binary), flush=True)
    for years, repeats in (1, options.runs), (options.large_years, options.large_runs):
        if repeats == 0:
            continue
        with tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch) as scratch:
            data, runs = prepare(options.data, years, Path(scratch)), []
            for number in range(1, repeats + 1):
                print(f"{report.count(years, 'year')}: run {number} of {repeats}", file=sys.stderr)
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    runs.append(run_once(Project(options.binary, Path(folder).resolve()), data))
                    print("removing its hourly folders, which takes minutes on some disks", file=sys.stderr)
        print(f"\n{report.table(years, data.count, runs)}", flush=True)
    print("\nEvery view equalled DuckDB's at every stage.")


if __name__ == "__main__":
    main()
