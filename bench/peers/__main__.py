"""Runs Brackish and its peers in turn on the same data, checks their answers, and judges each target."""

import argparse
import json
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import report
from servers import Failure, cache, kafka, tools

from . import (
    auctions,
    batch,
    catch_up,
    clickhouse,
    flink,
    following,
    freshness,
    growth,
    history,
    nexmark,
    queries,
    scale,
    shapes,
    traffic,
)
from .work import Work

MEASURES: dict[str, Callable[[Work], list[report.Row]]] = {
    "base": partial(catch_up.embedded, title=catch_up.BASE_TITLE, shape=shapes.BASE, times=3),
    "kafka-streams": catch_up.beside_kafka_streams,
    "limit": catch_up.beside_limit,
    "clickhouse": catch_up.beside_clickhouse,
    "dedup": partial(catch_up.embedded, title="With a `dedup_key`", shape=shapes.DEDUP, times=2),
    "ten-views": partial(catch_up.embedded, title="Ten views", shape=shapes.TEN_VIEWS, times=2),
    "nexmark": partial(catch_up.embedded, title="Nexmark q15 to q17", shape=shapes.NEXMARK, times=2),
    **{name: partial(nexmark.beside_flink, name=name) for name in auctions.QUESTIONS},
    "all-roles": catch_up.with_all_roles,
    "first-apply": catch_up.with_first_apply,
    "cassandra": catch_up.with_cassandra,
    "fresh-servers": partial(freshness.measure, where="Kafka and Cassandra", servers=("kafka", "cassandra"), under=100),
    "scale": scale.measure,
    "fresh": partial(freshness.measure, where="embedded", servers=(), under=50),
    "fresh-joins": nexmark.fresh,
    "history": history.measure,
    "hot-key": history.hot_key,
    "follow": following.backlog,
    "fresh-follow": following.fresh,
    "writes": traffic.writes,
    "recompute": batch.full,
    "incremental": batch.incremental,
    "lookup": traffic.lookup,
    "sql": queries.measure,
    "size": batch.size,
    "large-view": growth.large_view,
    "large-set": growth.large_set,
    "cluster": growth.cluster,
}
FULL = {"copies": 30, "runs": 3, "seconds": 20}
QUICK = {"copies": 1, "runs": 1, "seconds": 3}
# Fewer would not fill one write of the freshness measure.
FEWEST_COPIES = 0.01


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run peers", description=__doc__)
    add = parser.add_argument
    for name in "--binary", "--data":
        add(name, type=Path, required=True, help=argparse.SUPPRESS)
    add("--quick", action="store_true", help="one copy, one run and 3 s of each load: a check, more than a measurement")
    add("--only", default=",".join(MEASURES), metavar="NAME,...", help=f"some of: {', '.join(MEASURES)}")
    add("--copies", type=float, metavar="N", help="of the flights, with 100,000 generated bids for each (default: 30)")
    add("--scale-copies", type=float, metavar="N", help="which `scale` repeats ten times (default: a tenth of those)")
    add("--runs", type=int, metavar="N", help="of each measure (default: 3)")
    add("--seconds", type=float, metavar="N", help="of each run of writes, lookups or queries (default: 20)")
    add("--keep", type=Path, metavar="DIR", help="work there, on a disk, and keep the data and topics for next time")
    add("--reuse-peers", action="store_true", help="take the peers' last figures from --keep, where it has them")
    add("--wrap", type=shlex.split, default=[], metavar="COMMAND", help="a prefix for the measured Brackish processes")
    add("--json", type=Path, metavar="FILE", help="for the results (default: peers.json in --keep, or in the cache)")
    given = parser.parse_args()
    for name, default in (QUICK if given.quick else FULL).items():
        if getattr(given, name) is None:
            setattr(given, name, default)
    if given.scale_copies is None:
        given.scale_copies = given.copies / 10
    given.only = given.only.split(",")
    if unknown := [name for name in given.only if name not in MEASURES]:
        parser.error(f"no measure is called `{unknown[0]}`; the names are {', '.join(MEASURES)}")
    if not (given.copies >= FEWEST_COPIES and given.scale_copies > 0 and given.runs > 0 and given.seconds > 0):
        parser.error(f"copies must be {FEWEST_COPIES} or more, and the other numbers above 0")
    if given.reuse_peers and not given.keep:
        parser.error("--reuse-peers needs --keep")
    return given


def describe(work: Work) -> str:
    versions = clickhouse.REQUIREMENTS.read_text().replace("==", " ").splitlines()[-1]
    return (
        f"{report.machine(work.binary)}\nFlink {flink.VERSION}, Kafka and Kafka Streams {kafka.VERSION}, and "
        f"ClickHouse as {versions}. Copies of the flights: {work.copies:g}. Runs: {work.runs}."
    )


def run(work: Work, names: list[str], file: Path) -> None:
    """A measure that fails has no rows, and does not stop the others. The file is complete after each one."""
    results: dict[str, Any] = {"setting": describe(work), "measures": {}, "failed": {}}
    print(results["setting"], flush=True)
    table: list[str] = []
    for name in names:
        tools.say(name)
        try:
            rows = MEASURES[name](work)
        except (Failure, SystemExit, subprocess.CalledProcessError) as error:
            results["failed"][name] = str(error)
            tools.say(f"{name} failed: {error}")
        else:
            results["measures"][name] = [asdict(row) for row in rows]
            table += map(str, rows)
            tools.say("\n".join(f"  {row}" for row in rows))
        file.write_text(json.dumps(results, indent=2) + "\n")
    print("", *report.HEAD, *table, "", sep="\n", flush=True)
    tools.say(f"The results are in {file}.")
    if results["failed"]:
        sys.exit(f"These failed, as said above: {', '.join(results['failed'])}.")
    print("Every answer that was checked equalled DuckDB's or PostgreSQL's.")


def main() -> None:
    given = options()
    # Unwinds as Ctrl-C does, which ends the servers and removes the folders.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        # In the cache, since /tmp is often memory, where syncing costs nothing.
        folder = given.keep or stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=cache.ROOT))
        work = Work(
            binary=given.binary.resolve(),
            wrap=given.wrap,
            source=given.data.resolve(),
            folder=stack.enter_context(cache.locked(Path(folder).resolve())),
            copies=given.copies,
            scale_copies=given.scale_copies,
            runs=given.runs,
            seconds=given.seconds,
            reuse_peers=given.reuse_peers,
        )
        stack.callback(work.serve)
        run(work, given.only, given.json or (given.keep or cache.ROOT) / "peers.json")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
