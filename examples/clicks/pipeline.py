"""Sets the example up on servers that `infra/services` has started, and runs it until it is interrupted."""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pymysql  # type: ignore[import-untyped]
from generator import TABLE, Generator

HERE = Path(__file__).resolve().parent
REGISTRY = HERE.parents[1] / "tests/servers/registry.py"
REPORT_SECONDS = 10
BUSIEST = "SELECT * FROM campaign_hours ORDER BY hour DESC, clicks DESC LIMIT 3"


@dataclass(frozen=True)
class Pipeline:
    folder: Path
    # What the project's settings read from the environment.
    variables: dict[str, str]
    database: pymysql.Connection

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}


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
    """Copies the project to `folder`, and makes its table. The database, topic and keyspace are all called `name`."""
    servers = json.loads((services / "services.json").read_text())
    account = {key: servers[kind][key] for key in ("host", "port", "user", "password")}
    folder.mkdir(exist_ok=True)
    shutil.copy(HERE / "brackish.toml", folder)
    (folder / "clicks.sql").write_text(
        (HERE / "clicks.sql").read_text().replace("topic = 'clicks'", f"topic = '{name}'")
    )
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
        with serving([*brackish, "up", "--listen", options.listen], pipeline.environment) as address:
            print(f"Views:     {address}/v1/views/campaigns?campaign=1")
            print(f"Status:    {address}/v1/status")
            print(f"Parquet:   {pipeline.folder}/lake/clicks")
            print(f"Cassandra: the table clicks.clicks at {pipeline.variables['CLICKS_CASSANDRA']}", flush=True)
            generator, reports = Generator(pipeline.database), 0
            for seconds in generator.at_rate(options.rate):
                if seconds // REPORT_SECONDS > reports:
                    reports = int(seconds // REPORT_SECONDS)
                    print(f"\n{generator.inserted:,} generated clicks. The busiest campaigns this hour:", flush=True)
                    subprocess.run([*brackish, "sql", BUSIEST], env=pipeline.environment, check=True)


if __name__ == "__main__":
    main()
