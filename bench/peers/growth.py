"""Past one process's memory and cores: views of many groups or distinct values, and a replay on a cluster."""

import os
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import duckdb
from processes import Cost, measure_apart
from report import MIB, Row
from servers import Failure

from . import batch
from .client import PATIENCE_SECONDS
from .project import LIVE_ROLES, Project
from .shapes import BASE
from .work import Work

GROUPS_A_COPY = 20_000_000 / 30
CAP_MIB = 2048
LOOKUPS = 1000
VISITS = """
CREATE STREAM visits (visitor TEXT, at TIMESTAMP, spent INT) WITH (event_time = 'at', partition_by = 'day');
"""
REACH = "CREATE MATERIALIZED VIEW reach AS SELECT count(DISTINCT visitor) AS visitors, count(*) AS visits FROM visits;"
VISITORS = """
CREATE MATERIALIZED VIEW visitors AS
SELECT visitor, count(*) AS visits, sum(spent) AS spent, max(at) AS last_seen FROM visits GROUP BY visitor;
"""
TOTALS = "SELECT count(*) AS visitors, sum(visits) AS visits, sum(spent) AS spent FROM visitors"


def visits(file: Path, numbers: range) -> Path:
    """Generates one visit for each of these visitors."""
    columns = "'visitor-' || n AS visitor, 1750000000 + n * 7919 % 2592000 AS at, n % 100 AS spent"
    duckdb.sql(
        f"COPY (SELECT {columns} FROM range({numbers.start}, {numbers.stop}, {numbers.step}) AS t (n)) TO '{file}'"
    )
    return file


def visited(work: Work, folder: Path, view: str, rounds: list[range]) -> tuple[Project, dict[str, Cost]]:
    """Three rounds of visits, and what their recomputes cost. The last ones stay in the links."""
    project, costs = Project(work, BASE, folder), {}
    (folder / "project.sql").write_text(VISITS + view)
    project.run("apply")
    for name, numbers in zip(["the first recompute", "a recompute after 1% more", ""], rounds, strict=True):
        project.run("ingest", "visits", visits(folder / "visits.csv", numbers))
        if name:
            costs[name] = measure_apart(project.command(("recompute",), True))
    return project, costs


def cost_rows(title: str, costs: dict[str, Cost]) -> list[Row]:
    return [
        *(Row(f"{title}: {name}", [cost.seconds], "s") for name, cost in costs.items()),
        *(Row(f"{title}: memory of {name}", [cost.peak_bytes / MIB], "MiB", CAP_MIB) for name, cost in costs.items()),
    ]


def large_set(work: Work) -> list[Row]:
    work.serve()
    count = round(work.copies * GROUPS_A_COPY)
    rounds = [range(count), range(0, count, 100), range(count - 500, count + 500)]
    with work.scratch() as folder:
        project, costs = visited(work, folder, REACH, rounds)
        with project.up(*LIVE_ROLES, probe="/v1/views/reach?visits=0") as server:
            waits = []
            for new in range(1, 101):
                started = time.perf_counter()
                server.client.write("visits", b'{"visitor": "new-%d", "at": 1750000000}' % new)
                totals = server.client.csv("SELECT * FROM reach", read="strong").decode().split()[1]
                waits.append(1000 * (time.perf_counter() - started))
                if totals != f"{count + 500 + new},{sum(map(len, rounds)) + new}":
                    raise Failure(f"the view has {totals}")
            served = server.peak_megabytes() * 1e6 / MIB
    title = f"{count:,} distinct values in one group"
    return [
        *cost_rows(title, costs),
        Row(f"{title}: a write and a read", waits, "ms"),
        Row(f"{title}: memory of `up`", [served], "MiB", CAP_MIB),
    ]


def large_view(work: Work) -> list[Row]:
    work.serve()
    count = round(work.copies * GROUPS_A_COPY)
    rounds = [range(count), range(0, count, 100), range(0, count, 1000)]
    with work.scratch() as folder:
        project, costs = visited(work, folder, VISITORS, rounds)
        with project.up(*LIVE_ROLES) as server:
            started = time.perf_counter()
            totals = server.client.csv(TOTALS, read="strong").decode().split()[1]
            scan, waits = time.perf_counter() - started, []
            if totals != f"{count},{sum(map(len, rounds))},{sum(n % 100 for numbers in rounds for n in numbers)}":
                raise Failure(f"the view's totals are {totals}")
            for number in random.Random(1).sample(range(count), LOOKUPS) + list(rounds[-1][:10]):
                started = time.perf_counter()
                [row] = server.client.get(f"/v1/views/visitors?visitor=visitor-{number}&read=live")["rows"]
                waits.append(1000 * (time.perf_counter() - started))
                if row["visits"] != sum(number in numbers for numbers in rounds):
                    raise Failure(f"a lookup gave {row}")
            served = server.peak_megabytes() * 1e6 / MIB
        costs["`recompute --full`"] = measure_apart(project.command(("recompute", "--full"), True))
        costs["`verify`"] = measure_apart(project.command(("verify",), True))
    title = f"{count:,} groups"
    return [
        *cost_rows(title, costs),
        Row(f"{title}: a lookup by key, one at a time", waits, "ms"),
        Row(f"{title}: a query over all of them", [scan], "s"),
        Row(f"{title}: memory of `up`", [served], "MiB", CAP_MIB),
    ]


@contextmanager
def started(*command: str | Path) -> Iterator[tuple[int, str]]:
    """A process's id, and the address that it prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.pid, process.stdout.readline().strip() if process.stdout else ""
        finally:
            process.terminate()


def wait_for_executors(scheduler: str, count: int) -> None:
    for _ in range(10 * PATIENCE_SECONDS):
        time.sleep(0.1)
        try:
            if f" {count} ".encode() in build_opener(ProxyHandler({})).open(f"http://{scheduler}/readyz").read():
                return
        except URLError:
            continue
    raise Failure("the executors did not join")


def processor_seconds(pids: list[int]) -> float:
    """Of these running processes, and of all that have ended."""
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13] for pid in pids)
    ended = os.times().children_user + os.times().children_system
    return sum(int(ticks) for pair in fields for ticks in pair) / os.sysconf("SC_CLK_TCK") + ended


def cluster(work: Work) -> list[Row]:
    """Two executors of one slot each, on the project's own folder."""
    work.serve()
    (project, wanted), count, rows = batch.settled(work), BASE.events(work).count, []
    settings = project.folder / "brackish.toml"

    def replays(title: str, pids: list[int]) -> None:
        costs, rates = [], []
        for _ in work.rounds(title):
            before = processor_seconds(pids)
            costs.append(measure_apart(project.command(("replay",), True)))
            rates.append(count / (processor_seconds(pids) - before))
            project.check(wanted)
        rows.append(Row(title, [cost.seconds for cost in costs], "s"))
        rows.append(Row(f"{title}: for each second of processor time", rates, "events"))
        rows.append(Row(f"{title}: the command's memory", [cost.peak_bytes / MIB for cost in costs], "MiB"))

    replays("`replay` in one process", [])
    with ExitStack() as stack:
        pid, scheduler = stack.enter_context(started(work.binary, "scheduler", "--listen", "127.0.0.1:0"))
        stack.callback(settings.write_text, "")
        settings.write_text(f'[batch]\ncluster = "{scheduler}"\n')
        command = project.command(("executor", "--slots", "1"), False)
        executors = [stack.enter_context(started(*command))[0] for _ in range(2)]
        wait_for_executors(scheduler, len(executors))
        replays("`replay` on two executors", [pid, *executors])
        peaks = [Path(f"/proc/{each}/status").read_text().partition("VmHWM:")[2].split()[0] for each in executors]
        return [*rows, Row("An executor's memory", [int(peak) / 1024 for peak in peaks], "MiB")]
