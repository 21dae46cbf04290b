"""Runs examples/clicks on real MariaDB, Kafka and Cassandra: the rate it sustains, and how soon a click is read."""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import duckdb
import report
import requests
import stores
from cassandra.cluster import Cluster  # type: ignore[import-untyped]
from generator import CAMPAIGNS, INSERT, Generator
from pipeline import Pipeline, prepared, serving

TARGET_RATE, GENTLE_RATE, TARGET_SECONDS = 20_000, 300, 1.5
# A pipeline that keeps up is behind by one poll and a little work. One that does not falls ever further behind.
KEEPS_UP_SECONDS = 5
WARM_UP_SECONDS = 30
PATIENCE_SECONDS = 600
PLACES = ("a view", "Cassandra")


@dataclass(frozen=True)
class Probe:
    """A click in a campaign of its own, so that it can be looked up anywhere."""

    id: int
    campaign: int
    at: datetime
    inserted: float


class Bench:
    def __init__(self, pipeline: Pipeline, address: str, cassandra: Any) -> None:
        self.pipeline, self.address, self.cassandra = pipeline, address, cassandra
        self.name, self.generator, self.probes = pipeline.variables["CLICKS_NAME"], Generator(pipeline.database), 0

    def get(self, path: str) -> Any:
        with requests.Session() as http:
            http.trust_env = False
            response = http.get(self.address + path, timeout=PATIENCE_SECONDS)
        response.raise_for_status()
        return response.json()

    def insert_probe(self) -> Probe:
        self.probes += 1
        campaign, at, start = CAMPAIGNS + self.probes, datetime.now(UTC), time.monotonic()
        cursor = self.pipeline.database.cursor()
        cursor.execute(INSERT + "(%s, %s, 1, 'os=probe')", (at, campaign))
        return Probe(cursor.lastrowid, campaign, at, start)

    def delays(self, probe: Probe, pause: float) -> list[float]:
        """The seconds from the start of its insert until each of the places has answered with it."""
        query = f"SELECT id FROM {self.name}.clicks WHERE os = 'probe' AND is_fake = false AND day = %s AND id = %s"
        lookups: list[Callable[[], object]] = [
            lambda: self.get(f"/v1/views/campaign_hours?campaign={probe.campaign}&read=live")["rows"],
            lambda: self.cassandra.execute(query, (probe.at.date(), probe.id)).one(),
        ]
        found: dict[int, float] = {}

        def is_everywhere() -> bool:
            for place, lookup in enumerate(lookups):
                if place not in found and lookup():
                    found[place] = time.monotonic() - probe.inserted
            return len(found) == len(lookups)

        wait_until(is_everywhere, pause)
        return [found[place] for place in range(len(lookups))]

    def load(self, rate: int, seconds: float, probe_every: float) -> tuple[float, list[list[float]]]:
        """Returns the rate that MariaDB took, and for each place the probes' delays."""
        before, due, probes = self.generator.inserted, 0.0, []
        with ThreadPoolExecutor(64) as watchers:
            for elapsed in self.generator.at_rate(rate):
                if elapsed >= min(due, seconds):
                    probes.append(watchers.submit(self.delays, self.insert_probe(), probe_every / 20))
                    # At random, so that probes fall at every phase of the source's polls.
                    due = elapsed + probe_every * random.uniform(0.5, 1.5)
                if elapsed >= seconds:
                    break
        delays = [list(place) for place in zip(*(probe.result() for probe in probes), strict=True)]
        return (self.generator.inserted - before) / elapsed, delays

    def wait_for_sinks(self) -> None:
        total = self.generator.inserted + self.probes
        wait_until(lambda: all(sink["records"] >= total for sink in self.get("/v1/status")["sinks"]), 0.5)

    def check(self) -> int:
        """Every place has as many clicks as the table."""
        cursor = self.pipeline.database.cursor()
        cursor.execute("SELECT count(*), sum(id), sum(cost) FROM clicks")
        [(count, ids, cost)] = cursor.fetchall()
        files = f"SELECT count(*), sum(id), sum(cost) FROM '{self.pipeline.folder}/lake/clicks/*/*/*.parquet'"
        stored = [row.id for row in self.cassandra.execute(f"SELECT id FROM {self.name}.clicks")]
        agrees = {
            "the Parquet files": duckdb.execute(files).fetchall() == [(count, ids, cost)],
            "the Cassandra table": (len(stored), sum(stored)) == (count, ids),
            "the view": sum(row["clicks"] for row in self.get("/v1/views/campaigns?read=strong")["rows"]) == count,
        }
        if wrong := [place for place, is_right in agrees.items() if not is_right]:
            sys.exit(f"{' and '.join(wrong)} differ from the {count:,} clicks in MariaDB")
        return int(count)


def wait_until(condition: Callable[[], bool], pause: float) -> None:
    """It asks ever less often, so that waiting on a backlog does not add to it."""
    start = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - start) > PATIENCE_SECONDS:
            sys.exit(f"a click had not arrived after {PATIENCE_SECONDS} s")
        time.sleep(max(pause, waited / 50))


@contextmanager
def started(binary: Path, folder: Path) -> Iterator[Bench]:
    try:
        stores.start(folder, "mariadb", "kafka", "cassandra")
        with prepared(folder, folder / "project") as pipeline:
            host, port = pipeline.variables["CLICKS_CASSANDRA"].split(":")
            command: list[str | Path] = [binary, "-C", pipeline.folder, "up", "--listen", "127.0.0.1:0"]
            with (
                serving(command, pipeline.environment) as address,
                Cluster([host], int(port), protocol_version=4, schema_metadata_enabled=False) as cluster,
            ):
                session = cluster.connect()
                session.default_timeout = PATIENCE_SECONDS
                yield Bench(pipeline, address, session)
    finally:
        stores.stop(folder, "--kill")


def processor_seconds(folder: Path) -> dict[str, float]:
    """What each part has used so far. A server runs in its own folder, below `folder`."""
    used = defaultdict(float, {"the generator and probes": time.process_time()})
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            where, ticks = (
                (process / "cwd").readlink(),
                (process / "stat").read_text().rpartition(")")[2].split()[11:13],
            )
            seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            if bytes(folder / "project") in (process / "cmdline").read_bytes():
                used["brackish"] += seconds
            elif where.is_relative_to(folder):
                used[where.relative_to(folder).parts[0]] += seconds
    return used


def measure(bench: Bench, rate: int, seconds: float, probe_every: float, limit: float) -> None:
    folder = bench.pipeline.folder.parent
    before = processor_seconds(folder)
    taken, delays = bench.load(rate, seconds, probe_every)
    used = {part: total - before[part] for part, total in processor_seconds(folder).items()}
    print(f"\n### {rate:,} clicks a second for {seconds:.0f} s\n")
    print(f"MariaDB took {taken:,.0f} a second. Load average: {os.getloadavg()[0]:.1f}.")
    print(f"Processor time: {', '.join(f'{part} {each:.1f} s' for part, each in used.items())}.\n")
    print(f"| Readable in | Median | 95th percentile | Slowest of {len(delays[0])} | Last | Within {limit} s |")
    print("| --- | ---: | ---: | ---: | ---: | --- |")
    for place, each in zip(PLACES, delays, strict=True):
        figures = median(each), quantiles(each, n=20, method="inclusive")[-1], max(each), each[-1]
        verdict = "met" if max(each) <= limit and taken >= 0.99 * rate else "**missed**"
        print(f"| {place} | {' | '.join(f'{figure:.2f} s' for figure in figures)} | {verdict} |", flush=True)
    start = time.monotonic()
    bench.wait_for_sinks()
    print(f"\nThe Parquet files were complete {time.monotonic() - start:.0f} s after the last probe was readable.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run clicks", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, metavar="DIR", help="where to work, on a disk (default: the cache)")
    parser.add_argument("--rate", type=int, default=TARGET_RATE, metavar="N", help="to sustain (default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=60, metavar="N", help="of each part (default: %(default)s)")
    options = parser.parse_args()
    if min(options.rate, options.seconds) < 1:
        parser.error("the rate and the seconds must be 1 or more")
    # Unwinds as Ctrl-C does, which ends the servers and removes the folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(report.machine(options.binary), flush=True)

    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch) as scratch,
        started(options.binary, Path(scratch).resolve()) as bench,
    ):
        # The sink makes its table, and the servers' JVMs compile what they will run.
        bench.generator.insert(1)
        bench.wait_for_sinks()
        bench.load(options.rate // 4, WARM_UP_SECONDS, 2)
        bench.wait_for_sinks()

        measure(bench, GENTLE_RATE, options.seconds, 0.5, TARGET_SECONDS)
        measure(bench, options.rate, options.seconds, 2, KEEPS_UP_SECONDS)
        print(f"\nEvery place held the same {bench.check():,} clicks.")


if __name__ == "__main__":
    main()
