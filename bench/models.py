"""Times the model of examples/flights: online beside River on one core, and retraining beside scikit-learn."""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import report
from flights import DEFINITIONS, FLIGHTS_A_YEAR, HERE, Project, duckdb
from processes import Command, measure
from report import MIB, Row

# Each of Brackish's four learners sees a quarter of the events, and River's one sees them all.
LOSS_TOLERANCE = 0.03
PROBABILITY_TOLERANCE = 0.002

# What one run found, by name.
Run = dict[str, float]


def one_core() -> Command:
    return ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]


def reference(step: str, folder: Path, *arguments: Path, prefix: Command = ()) -> Run:
    found = folder / f"{step}.json"
    cost = measure([*prefix, sys.executable, HERE / "model_reference.py", step, found, *arguments])
    return {**json.loads(found.read_text()), "peak_bytes": cost.peak_bytes}


def define(project: Project, partition_by: str) -> None:
    """The example's stream and its model, without the views."""
    stream = next(part for part in DEFINITIONS.read_text().split(";\n") if "CREATE STREAM" in part)
    (project.folder / "flights.sql").write_text(stream.replace("WITH (", f"WITH (partition_by = '{partition_by}', "))
    shutil.copy(DEFINITIONS.with_name("late.sql"), project.folder)
    project.run("apply")


def model_status(project: Project) -> Any:
    status = project.folder / "status.json"
    measure(project.command("status", "--json"), status)
    [model] = json.loads(status.read_text())["models"]
    return model


def online(project: Project, flights: Path) -> Run:
    project.run("ingest", "flights", flights)
    worker = [*one_core(), *project.command("up", "--role", "speed")]
    cost = measure(worker, until=lambda: project.linked() >= FLIGHTS_A_YEAR)
    scores, river = model_status(project)["scores"], reference("online", project.folder, flights, prefix=one_core())
    loss = scores["live"]["log_loss"]
    if scores["examples"] != river["examples"] or abs(loss - river["log_loss"]) > LOSS_TOLERANCE:
        sys.exit(f"Brackish scored {scores} where River has {river}")
    return river | {"seconds": cost.seconds, "our_loss": loss}


def retrain(project: Project, next_day: Path) -> Run:
    """The project has a generation already. One more day makes the next one train on everything again."""
    project.run("ingest", "flights", next_day)
    cost, weights = project.run("recompute"), project.folder / "weights.csv"
    measure(project.command("sql", "--read", "batch", "--format", "csv", "SELECT * FROM system.model_weights"), weights)
    theirs = reference("retrain", project.folder, project.folder / "data/events/flights", weights)
    model = model_status(project)
    if model["trained_examples"] != theirs["examples"] or theirs["difference"] > PROBABILITY_TOLERANCE:
        sys.exit(f"Brackish trained on {model['trained_examples']} examples, and scikit-learn found {theirs}")
    return {"seconds": cost.seconds, "peak_bytes": cost.peak_bytes} | {f"their_{k}": v for k, v in theirs.items()}


def column(runs: list[Run], name: str, unit: float = 1) -> list[float]:
    return [run[name] / unit for run in runs]


def show(title: str, rows: list[Row], agreement: str) -> None:
    print("", f"### {title}", "", *report.HEAD, *rows, "", agreement, sep="\n", flush=True)


def show_online(runs: list[Run]) -> None:
    def rate(name: str, step: str) -> Row:
        return Row(name, [FLIGHTS_A_YEAR / run[step] for run in runs], "flights/s")

    def ratio(name: str, step: str) -> Row:
        return Row(name, [run[step] / run["seconds"] for run in runs], "times", at_least=10)

    rows = [
        rate("Brackish: log into links", "seconds"),
        rate("River: a pipeline", "pipeline"),
        rate("River: encoding once, by hand", "by_hand"),
        ratio("Brackish over the pipeline", "pipeline"),
        ratio("Brackish over encoding by hand", "by_hand"),
    ]
    agreement = f"Log loss was {runs[0]['our_loss']:.4f} in Brackish and {runs[0]['log_loss']:.4f} in River."
    show(f"Online, on one core: {FLIGHTS_A_YEAR:,} flights, {report.count(len(runs), 'run')}", rows, agreement)


def show_retraining(runs: list[Run], years: int) -> None:
    theirs = column(runs, "their_seconds")
    rows = [
        Row("Brackish: recompute after one more day", column(runs, "seconds"), "s", under=round(median(theirs), 2)),
        Row("scikit-learn: read, encode and fit", theirs, "s"),
        Row("scikit-learn: the fit alone", column(runs, "their_fit_seconds"), "s"),
        Row("Peak memory: Brackish", column(runs, "peak_bytes", MIB), "MiB", under=1024),
        Row("Peak memory: scikit-learn", column(runs, "their_peak_bytes", MIB), "MiB"),
    ]
    agreement = f"No probability differed by more than {max(column(runs, 'their_difference')):.1e}."
    show(f"Retraining: {years * FLIGHTS_A_YEAR:,} flights, {report.count(len(runs), 'run')}", rows, agreement)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run models", description=__doc__)
    for name in "--binary", "--data":
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, metavar="DIR", help="where to work, on a disk (default: the cache)")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="runs of each part (default: 3)")
    parser.add_argument("--years", type=int, default=10, metavar="N", help="years to retrain on (default: 10)")
    parser.add_argument("--partition-by", choices=("day", "hour"), default="day", help="of the stream (default: day)")
    options = parser.parse_args()
    if not 1 <= options.runs <= 31 or options.years < 1:
        parser.error("runs must be from 1 to 31, and years 1 or more")
    # Unwinds as Ctrl-C does, which ends the child and removes the folders.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(report.machine(options.binary), f"River {version('river')}, scikit-learn {version('scikit-learn')}.")

    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch) as name:
        scratch, year = Path(name).resolve(), options.data / "flights.csv.gz"

        def new_project() -> Project:
            project = Project(options.binary, Path(tempfile.mkdtemp(dir=scratch)))
            define(project, options.partition_by)
            return project

        show_online([online(new_project(), year) for _ in range(options.runs)])

        project, flights, next_day, runs = new_project(), scratch / "flights.csv.gz", scratch / "next-day.csv", []
        duckdb("shift", year, flights, "0", str(options.years - 1))
        project.run("ingest", "flights", flights)
        first = project.run("recompute")
        for day in range(1, options.runs + 1):
            duckdb("shift", year, next_day, str(options.years), str(options.years), f"month = '1' AND day = '{day}'")
            runs.append(retrain(project, next_day))
        show_retraining(runs, options.years)
        print(
            f"The first recompute, which also archives, decodes and scores every flight, took {first.seconds:.1f} s "
            f"and {first.peak_bytes / MIB:,.0f} MiB. Load average at the end: {os.getloadavg()[0]:.1f}."
        )


if __name__ == "__main__":
    main()
