"""Sets the example up on servers that `infra/services` has started, and runs it until it is interrupted."""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pymysql  # type: ignore[import-untyped]
import requests
from generator import TABLE, Generator
from publisher import CAMPAIGNS, IMPRESSIONS, Publisher, click_rate

HERE = Path(__file__).resolve().parent
REGISTRY = HERE.parents[1] / "tests/servers/registry.py"
REPORT_SECONDS = 10
PATIENCE_SECONDS = 600
BUSIEST = "SELECT * FROM campaign_hours ORDER BY hour DESC, clicks DESC LIMIT 3"
HISTORY = timedelta(hours=4)


@dataclass(frozen=True)
class Pipeline:
    folder: Path
    # What the project's settings read from the environment.
    variables: dict[str, str]
    database: pymysql.Connection

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}

    def add_model(self, start: datetime) -> Publisher:
        """Adds the impressions, which begin at `start`, and the model of their clicks."""
        shutil.copy(HERE / "ctr.sql", self.folder)
        self.database.cursor().execute(IMPRESSIONS)
        return Publisher(self.database, start)


@contextmanager
def serving(command: list[str | Path], environment: dict[str, str] | None = None) -> Iterator[str]:
    """Runs a server that prints its address."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            if not (server.stdout and (address := server.stdout.readline().strip())):
                sys.exit(f"`{shlex.join(map(str, command))}` did not start")
            yield address
        finally:
            server.terminate()


@contextmanager
def prepared(services: Path, folder: Path, name: str = "clicks", kind: str = "mariadb") -> Iterator[Pipeline]:
    """Copies the project to `folder`, without its model. The database, topic and keyspace are all called `name`."""
    servers = json.loads((services / "services.json").read_text())
    account = {key: servers[kind][key] for key in ("host", "port", "user", "password")}
    folder.mkdir(exist_ok=True)
    for file in "brackish.toml", "clicks.sql":
        shutil.copy(HERE / file, folder)
    with pymysql.connect(**account, autocommit=True) as database, serving([sys.executable, REGISTRY]) as registry:
        for statement in f"CREATE DATABASE {name}", f"USE {name}", TABLE:
            database.cursor().execute(statement)
        variables = {
            "CLICKS_NAME": name,
            "CLICKS_KAFKA": servers["kafka"]["bootstrap_servers"],
            "CLICKS_REGISTRY": registry,
            "CLICKS_CASSANDRA": servers["cassandra"]["contact_points"][0],
            "CLICKS_DATACENTER": servers["cassandra"]["local_datacenter"],
            "CLICKS_MARIADB": "{user}:{password}@{host}:{port}".format(**account),
        }
        yield Pipeline(folder, variables, database)


def ask(url: str, body: Any = None) -> Any:
    with requests.Session() as http:
        http.trust_env = False
        response = http.request("GET" if body is None else "POST", url, json=body, timeout=PATIENCE_SECONDS)
    response.raise_for_status()
    return response.json()


def wait_for_history(address: str, publisher: Publisher) -> None:
    for stream, count in ("impressions", publisher.impressions), ("clicks", publisher.clicks):
        while ask(f"{address}/v1/sql", {"sql": f"SELECT count(*) AS n FROM {stream}"})["rows"][0]["n"] < count:
            time.sleep(1)


def report_model(address: str) -> None:
    rates = {"true now": [click_rate(campaign, "top", datetime.now(UTC)) for campaign in CAMPAIGNS]}
    rows = [{"campaign": str(campaign), "slot": "top"} for campaign in CAMPAIGNS]
    for read in "live", "batch":
        answer = ask(f"{address}/v1/models/ctr/predict", {"rows": rows, "read": read})
        rates[read] = [prediction["probability"] for prediction in answer["predictions"]]
    [model] = ask(f"{address}/v1/status")["models"]
    trained, learned = model["trained_examples"], model["learned_examples"]
    print(f"ctr was trained on {trained:,} impressions, and has learned {learned:,} more. Click rates in the top slot:")
    print(f"{'campaign':>10}", *(f"{campaign:6}" for campaign in CAMPAIGNS))
    for name, row in rates.items():
        print(f"{name:>10}", *(f"{rate:6.1%}" for rate in row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/clicks/run", description=__doc__)
    for name in "--binary", "--services":
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rate", type=int, default=300, metavar="N", help="clicks a second (default: 300)")
    parser.add_argument("--listen", default="127.0.0.1:7070", metavar="ADDR", help="for HTTP (default: %(default)s)")
    options = parser.parse_args()
    if options.rate < 1:
        parser.error("the rate must be 1 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with suppress(KeyboardInterrupt), prepared(options.services, options.services / "project") as pipeline:
        brackish = [options.binary, "-C", pipeline.folder]
        publisher = pipeline.add_model(datetime.now(UTC) - HISTORY)
        publisher.advance(datetime.now(UTC))
        with serving([*brackish, "up", "--listen", options.listen], pipeline.environment) as address:
            print(f"Views:     {address}/v1/views/campaigns?campaign=1")
            print(f"Status:    {address}/v1/status")
            print(f"Parquet:   {pipeline.folder}/lake/clicks")
            print(f"Cassandra: the table clicks.clicks at {pipeline.variables['CLICKS_CASSANDRA']}", flush=True)
            # The two sources read the history at their own speeds, so an impression may be learned before its
            # click has come. A retrain on all of it puts that right.
            wait_for_history(address, publisher)
            subprocess.run([*brackish, "recompute"], env=pipeline.environment, check=True)
            generator, reports = Generator(pipeline.database), 0
            for seconds in generator.at_rate(options.rate):
                publisher.advance(datetime.now(UTC))
                if seconds // REPORT_SECONDS > reports:
                    reports = int(seconds // REPORT_SECONDS)
                    clicks = generator.inserted + publisher.clicks
                    print(f"\n{clicks:,} generated clicks. The busiest campaigns this hour:", flush=True)
                    subprocess.run([*brackish, "sql", BUSIEST], env=pipeline.environment, check=True)
                    report_model(address)


if __name__ == "__main__":
    main()
