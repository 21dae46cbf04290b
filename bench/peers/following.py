"""Following PostgreSQL's log: a backlog beside Debezium, and the delay from a commit to a joined view."""

import tempfile
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import psycopg
import stores
from report import Row
from servers import Failure, artefacts, deployment
from servers.sql import SqlServer

from . import java, pacing, rows
from .client import PATIENCE_SECONDS, Client
from .project import Project, Server, peak_megabytes
from .shapes import BASE
from .work import Work

PEER = "Debezium's embedded engine"
CUSTOMERS = 10_000
CHANGES_A_COPY = 50_000
# Of the backlog: half inserts, and half updates of them.
CHANGES_A_TRANSACTION = 10
CHANGES_A_SECOND = 5_000
COMMITS_A_SECOND = 100
WARM_UP_SECONDS = 3

TABLES = f"""
CREATE TABLE customers (id INT PRIMARY KEY, country TEXT);
INSERT INTO customers SELECT n, 'country ' || n % 50 FROM generate_series(0, {CUSTOMERS - 1}) n;
CREATE TABLE orders (
  id BIGINT PRIMARY KEY, customer INT, status TEXT, total NUMERIC(12,2), placed TIMESTAMPTZ, note TEXT, changes INT
);
CREATE PROCEDURE trade(first BIGINT, count INT) LANGUAGE SQL AS $$
  INSERT INTO orders SELECT n, n * 7919 % {CUSTOMERS}, 'placed', n % 50000 / 100.0, now(), md5(n::text), 1
  FROM generate_series(first, first + count - 1) n;
  UPDATE orders SET status = 'paid', changes = 2 WHERE id BETWEEN first AND first + count - 1
$$;
"""
STREAMS = """
CREATE STREAM customers (id INT PRIMARY KEY, country TEXT);
CREATE STREAM orders (
  id BIGINT PRIMARY KEY, customer INT, status TEXT, total DECIMAL(12,2), placed TIMESTAMP, note TEXT, changes INT
);
CREATE SOURCE customers_log INTO customers WITH (connection = 'shop', table = 'customers', follow = 'log');
CREATE SOURCE orders_log INTO orders WITH (connection = 'shop', table = 'orders', follow = 'log');
"""
REVENUE = (
    "SELECT country, status, sum(total) AS total, sum(changes) AS changes "
    "FROM orders JOIN customers ON customers.id = customer GROUP BY 1, 2"
)
VIEW = f"CREATE MATERIALIZED VIEW revenue AS {REVENUE};"

Database = psycopg.Connection[Any]


@contextmanager
def shop(work: Work) -> Iterator[tuple[Database, SqlServer]]:
    """In a new server. Its folder is on a disk, and where the account `postgres` can reach it."""
    work.serve()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        stores.start(folder, "postgres")
        try:
            server = deployment.load(folder / deployment.FILE)["postgres"]
            if not isinstance(server, SqlServer):
                raise Failure("PostgreSQL is no SQL server")
            with psycopg.connect(url(server), autocommit=True) as database:
                database.execute(TABLES)
                yield database, server
        finally:
            stores.stop(folder, "--kill")


def url(server: SqlServer) -> str:
    return f"postgres://{server.user}:{server.password}@{server.host}:{server.port}/{server.database}"


def wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.perf_counter() + PATIENCE_SECONDS
    while not condition():
        if time.perf_counter() > deadline:
            raise Failure(f"the changes had not arrived after {PATIENCE_SECONDS} s")
        time.sleep(0.1)


def written(up: Server) -> int:
    return sum(stream["records"] for stream in up.client.get("/v1/status")["streams"])


def in_view(client: Client) -> int:
    return int(client.csv("SELECT coalesce(sum(changes), 0) FROM revenue").split()[1])


def check(up: Server, database: Database) -> None:
    ours = up.client.csv("SELECT * FROM revenue").decode().splitlines()[1:]
    if sorted(ours) != sorted(",".join(map(str, row)) for row in database.execute(REVENUE)):
        raise Failure("the view differs from PostgreSQL's answer")


def copied(work: Work, folder: Path, server: SqlServer, definitions: str) -> Project:
    """A project that has copied the tables, and is stopped."""
    folder.mkdir()
    (folder / "brackish.toml").write_text(f'[connections.shop]\nurl = "{url(server)}"\n')
    (folder / "project.sql").write_text(definitions)
    project = Project(work, BASE, folder)
    with project.up(is_measured=False) as up:

        def are_following() -> bool:
            sources = up.client.get("/v1/status")["sources"]
            return all(source["state"] == "running" and not source["warning"] for source in sources)

        wait_for(lambda: written(up) == CUSTOMERS and are_following())
    return project


def debezium(work: Work, folder: Path, server: SqlServer, changes: int) -> tuple[float, float]:
    properties = {
        "name": "shop",
        "topic.prefix": "shop",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "publication.name": "debezium",
        "snapshot.mode": "no_data",
        "converter.schemas.enable": "false",
        "database.hostname": server.host,
        "database.port": server.port,
        "database.user": server.user,
        "database.password": server.password,
        "database.dbname": server.database,
    }
    (folder / "engine.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    [seconds] = java.run(replace(work, runs=1), folder, "Follow", artefacts.DEBEZIUM, changes, heap=())["seconds"]
    return seconds, peak_megabytes(folder / "status")


def backlog_once(work: Work, changes: int) -> list[tuple[float, float]]:
    """The seconds and the megabytes of Debezium, of Brackish into its log, and of Brackish into the view."""
    with shop(work) as (database, server), work.scratch() as folder:
        alone, whole = (
            copied(work, folder / "alone", server, STREAMS),
            copied(work, folder / "whole", server, STREAMS + VIEW),
        )
        database.execute("CREATE PUBLICATION debezium FOR TABLE orders")
        for number in range(2):
            database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [f"debezium_{number}"])
        step = CHANGES_A_TRANSACTION // 2
        database.execute("SET synchronous_commit = off")
        loop = f"FOR n IN 0 .. {changes // 2 - 1} BY {step} LOOP CALL trade(n, {step}); COMMIT; END LOOP"
        database.execute(f"DO $$ BEGIN {loop}; END $$".encode())
        database.execute("VACUUM ANALYZE")
        database.execute("CHECKPOINT")

        costs = [debezium(work, folder, server, changes)]
        with alone.up("--role", "connectors,serving") as up:
            wait_for(lambda: written(up) == CUSTOMERS + changes)
            costs.append((time.perf_counter() - up.started, up.peak_megabytes()))
        with whole.up() as up:
            wait_for(lambda: in_view(up.client) == changes)
            costs.append((time.perf_counter() - up.started, up.peak_megabytes()))
            check(up, database)
        return costs


def backlog(work: Work) -> list[Row]:
    changes = max(round(work.copies * CHANGES_A_COPY / CHANGES_A_TRANSACTION), 1) * CHANGES_A_TRANSACTION
    runs = [backlog_once(work, changes) for _ in work.rounds("Debezium and Brackish")]
    (theirs, their_memory), (alone, alone_memory), (whole, whole_memory) = (
        ([run[index][0] for run in runs], [run[index][1] for run in runs]) for index in range(3)
    )
    title = "Following PostgreSQL"
    return [
        rows.rate(f"{title}: {PEER}", changes, theirs),
        Row(f"{title}: {PEER}, memory", their_memory, "MB"),
        rows.rate(f"{title}: into the log", changes, alone),
        rows.speed(f"{title}, into the log", alone, PEER, theirs, at_least=2),
        Row(f"{title}: into the log, memory", alone_memory, "MB", at_most=min(their_memory) / 3),
        rows.rate(f"{title}: with all roles, into a joined view", changes, whole),
        Row(f"{title}: with all roles, memory", whole_memory, "MB"),
    ]


def delays_once(work: Work) -> list[float]:
    """In milliseconds, from when each commit was due."""
    untimed, each = WARM_UP_SECONDS * COMMITS_A_SECOND, CHANGES_A_SECOND // COMMITS_A_SECOND
    commits = untimed + max(round(work.seconds * COMMITS_A_SECOND), 2)
    seen: list[tuple[float, int]] = [(0, 0)]
    stop = threading.Event()

    def watch(address: str) -> None:
        with closing(Client(address)) as client:
            while not stop.wait(0.005):
                count = in_view(client)
                seen.append((time.perf_counter(), count))

    with (
        shop(work) as (database, server),
        work.scratch() as folder,
        copied(work, folder / "project", server, STREAMS + VIEW).up() as up,
        ThreadPoolExecutor(1) as watcher,
    ):
        watching, due = watcher.submit(watch, up.address), []
        try:
            for number, moment in enumerate(pacing.due_times(COMMITS_A_SECOND, commits)):
                database.execute("CALL trade(%s, %s)", [number * each // 2, each // 2])
                due.append(moment)
            wait_for(lambda: seen[-1][1] == commits * each or watching.done())
        finally:
            stop.set()
        watching.result()
        check(up, database)
    answered = (seen[bisect_left(seen, (number + 1) * each, key=lambda one: one[1])][0] for number in range(commits))
    return [1000 * (end - start) for start, end in zip(due, answered, strict=True)][untimed:]


def fresh(work: Work) -> list[Row]:
    runs, title = [delays_once(work) for _ in work.rounds("Brackish")], "From a commit in PostgreSQL to a joined view"
    return [
        Row(f"{title}: median", [rows.percentile(run, 0.5) for run in runs], "ms"),
        Row(f"{title}: 99th percentile", [rows.percentile(run, 0.99) for run in runs], "ms", under=500),
    ]
