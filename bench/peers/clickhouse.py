"""ClickHouse, embedded as chdb: the base shape from a JSON file into an aggregating table, and queries on it."""

import importlib
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from hashlib import sha256
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from servers import artefacts, tools

from . import answers, pacing
from .java import CORES
from .shapes import BASE
from .work import Figures, Work

NAME = "ClickHouse"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")

# It is spared the fields that the view does not read, and the time stays text, which is faster to cut.
FIELDS = (
    "carrier String, origin String, time_hour String, arr_delay Nullable(Int32), dep_delay Nullable(Int32), "
    "distance Int32"
)
TABLES = [
    f"CREATE TABLE records ({FIELDS}) ENGINE = Null",
    """CREATE TABLE groups (
         carrier LowCardinality(String), origin LowCardinality(String), event_date Date,
         flights SimpleAggregateFunction(sum, UInt64), arrived SimpleAggregateFunction(sum, UInt64),
         delay SimpleAggregateFunction(sum, Int64), worst_start SimpleAggregateFunction(max, Nullable(Int32)),
         miles SimpleAggregateFunction(sum, Int64), best_delay SimpleAggregateFunction(min, Nullable(Int32))
       ) ENGINE = AggregatingMergeTree ORDER BY (event_date, carrier, origin)""",
    """CREATE MATERIALIZED VIEW folding TO groups AS
       SELECT carrier, origin, toDate(left(time_hour, 10)) AS event_date, count() AS flights,
              count(arr_delay) AS arrived, ifNull(sum(arr_delay), 0) AS delay, max(dep_delay) AS worst_start,
              sum(distance) AS miles, min(arr_delay) AS best_delay
       FROM records GROUP BY ALL""",
    # Right only once the table is merged.
    """CREATE VIEW delays AS
       SELECT carrier, origin, event_date, flights, delay / nullIf(arrived, 0) AS mean_delay,
              worst_start, miles, best_delay
       FROM groups""",
]


def installed() -> Path:
    """It is large and only this benchmark needs it, so it stays out of the tests' environment."""

    def fill(scratch: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        tools.run([*pip, "--target", "out", "--requirement", str(REQUIREMENTS)], scratch)

    return artefacts.cached(f"chdb-{sha256(REQUIREMENTS.read_bytes()).hexdigest()[:12]}", fill)


@contextmanager
def opened(folder: Path) -> Iterator[Any]:
    sys.path.insert(0, str(installed()))
    with closing(importlib.import_module("chdb.session").Session(str(folder / "database"))) as session:
        session.query(f"SET max_insert_threads = {CORES}, format_csv_null_representation = ''")
        yield session


def load(session: Any, file: Path) -> float:
    """Returns the seconds of the insert. The merge that follows it is not timed."""
    for statement in "DROP DATABASE IF EXISTS bench SYNC", "CREATE DATABASE bench", "USE bench", *TABLES:
        session.query(statement)
    start = time.perf_counter()
    session.query(f"INSERT INTO records SELECT * FROM file('{file}', JSONEachRow, '{FIELDS}')")
    seconds = time.perf_counter() - start
    session.query("OPTIMIZE TABLE groups FINAL")
    session.query("USE default")
    return seconds


def csv(session: Any, query: str) -> bytes:
    return bytes(session.query(query, "CSVWithNames").bytes())


def time_loads(folder: Path, file: Path, runs: int) -> Figures:
    with opened(folder) as session:
        _warm_up, *seconds = [load(session, file) for _ in range(runs + 1)]
        (folder / "delays.csv").write_bytes(csv(session, "SELECT * FROM bench.delays"))
    return {"seconds": seconds}


def time_queries(folder: Path, file: Path, queries: dict[str, str], runs: int, seconds: float) -> Figures:
    with opened(folder) as session:
        load(session, file)
        session.query("USE bench")
        for name, query in queries.items():
            (folder / f"{name}.csv").write_bytes(csv(session, query))
        return {
            name: [pacing.median_milliseconds(partial(csv, session, query), seconds) for _ in range(runs)]
            for name, query in queries.items()
        }


def apart(task: Callable[[], Figures]) -> Figures:
    """In a process of its own, so that its threads and signal handlers end with it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(task).result()


def seconds(work: Work) -> list[float]:
    def measure() -> Figures:
        events = BASE.events(work)
        with work.scratch() as folder:
            figures = apart(partial(time_loads, folder, events.json, work.runs))
            answers.check(NAME, folder, answers.expected(work, BASE, events.table()))
        return figures

    return work.peer("clickhouse-load", measure)["seconds"]
