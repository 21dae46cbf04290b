"""What a join costs as its history grows, and what a hot key costs the other views."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

import duckdb
from processes import measure_apart
from report import MIB, Row
from servers import Failure

from . import rows
from .client import Client
from .growth import CAP_MIB
from .project import LIVE_ROLES, Project, Server
from .shapes import BASE
from .work import Work

ORDERS_A_COPY = 100_000_000 / 30
CUSTOMERS = 100_000
COUNTRIES = 50
ROUNDS = 200
RECOMPUTES = 20
HOT_ROWS_A_COPY = 1_000_000 / 30
SHOP = """
CREATE STREAM customers (id BIGINT PRIMARY KEY, country INT);
CREATE STREAM orders (customer BIGINT, total BIGINT);
CREATE MATERIALIZED VIEW revenue AS
SELECT country, count(*) AS orders, sum(total) AS total FROM orders JOIN customers ON id = customer GROUP BY country;
"""
HOT = """
CREATE STREAM shops (id INT PRIMARY KEY, town TEXT);
CREATE STREAM items (id BIGINT PRIMARY KEY, shop INT, price BIGINT, gone BOOLEAN) WITH (deleted = 'gone');
CREATE MATERIALIZED VIEW towns AS SELECT town, count(*) AS n FROM items JOIN shops ON shops.id = shop GROUP BY town;
CREATE MATERIALIZED VIEW dearest AS SELECT shop, max(price) AS n FROM items GROUP BY shop;
CREATE MATERIALIZED VIEW ten AS SELECT shop, price AS n
FROM (SELECT *, row_number() OVER (PARTITION BY shop ORDER BY price DESC) AS nth FROM items) ranked WHERE nth <= 10;
"""


def load(project: Project, stream: str, columns: str, numbers: range) -> Path:
    file = project.folder / "load.parquet"
    duckdb.sql(f"COPY (SELECT {columns} FROM range({numbers.start}, {numbers.stop}) AS t (n)) TO '{file}'")
    project.run("ingest", stream, file)
    return file


class Shop:
    """A project, how many orders it has, and their total."""

    def __init__(self, work: Work, folder: Path, more: str = "") -> None:
        self.project, self.orders, self.total = Project(work, BASE, folder), 0, 0
        (folder / "project.sql").write_text(SHOP + more)
        self.project.run("apply")
        load(self.project, "customers", f"n AS id, n % {COUNTRIES} AS country", range(CUSTOMERS))

    def grow_to(self, orders: int) -> None:
        columns = f"(hash(n) % {CUSTOMERS})::BIGINT AS customer, (hash(-n) % 100000)::BIGINT AS total"
        file = load(self.project, "orders", columns, range(self.orders, orders))
        self.orders = orders
        self.total += duckdb.execute(f"SELECT sum(total) FROM '{file}'").fetchall()[0][0]

    def check(self, client: Client) -> None:
        found = client.csv("SELECT sum(orders), sum(total) FROM revenue", "strong").decode().split()[1]
        if found != f"{self.orders},{self.total}":
            raise Failure(f"the view has {found} as its orders and their total, and not {self.orders},{self.total}")

    def write_and_read(self, client: Client) -> float:
        """The milliseconds for one order and a `strong` read that has it."""
        started = time.perf_counter()
        client.write("orders", json.dumps({"customer": self.orders * 7919 % CUSTOMERS, "total": 1}).encode())
        self.orders += 1
        self.total += 1
        self.check(client)
        return 1000 * (time.perf_counter() - started)

    def round_cost(self) -> float:
        with self.project.up(*LIVE_ROLES) as server:
            return median(self.write_and_read(server.client) for _ in range(ROUNDS))

    def state_files(self) -> dict[Path, int]:
        return {path: path.stat().st_size for path in (self.project.folder / "data/generations/files").iterdir()}


def measure(work: Work) -> list[Row]:
    work.serve()
    most = round(work.copies * ORDERS_A_COPY)
    sizes, costs, written = [most // 200, most // 2], [], []
    with work.scratch() as folder:
        shop = Shop(work, folder)
        for size in sizes:
            shop.grow_to(size)
            shop.project.run("recompute")
            costs.append(shop.round_cost())
        shop.grow_to(most)
        doubling = measure_apart(shop.project.command(("recompute",), True))
        before = shop.state_files()
        full = measure_apart(shop.project.command(("recompute", "--full"), True))
        state = sum(size for path, size in shop.state_files().items() if path not in before)
        with shop.project.up() as server:
            shop.check(server.client)
            start = time.perf_counter() - server.started
            for _ in range(ROUNDS):
                shop.write_and_read(server.client)
            served = server.peak_megabytes() * 1e6 / MIB
        for _ in range(RECOMPUTES):
            before = shop.state_files()
            shop.grow_to(shop.orders + most // 100)
            seconds = shop.project.run("recompute")
            written.append((sum(size for path, size in shop.state_files().items() if path not in before), seconds))
        with shop.project.up(*LIVE_ROLES) as server:
            shop.check(server.client)
    title = f"A join with {most:,} rows"
    share = 100 * sum(size for size, _ in written) / RECOMPUTES / state
    return [
        *(Row(f"A write and a read with {size:,} rows", [cost], "ms") for size, cost in zip(sizes, costs, strict=True)),
        Row("The second as a multiple of the first", [costs[1] / costs[0]], "times", 1.5),
        Row(f"{title}: `recompute --full`", [full.seconds], "s"),
        Row(f"{title}: memory of a recompute", [doubling.peak_bytes / MIB, full.peak_bytes / MIB], "MiB", CAP_MIB),
        Row(f"{title}: memory of `up`", [served], "MiB", CAP_MIB),
        Row(f"{title}: from starting `up` to an answer", [start], "s", 2),
        Row(f"{title}: its state on disk", [state / MIB], "MiB"),
        Row(f"{title}: a recompute after 1% more", [seconds for _, seconds in written], "s"),
        Row(f"{title}: the share of its state that this writes, on average", [share], "%", 5),
    ]


def churn(server: Server, view: str, count: int, stop: threading.Event) -> list[float]:
    """Keeps making the view read its hot key again, and returns the milliseconds of each turn."""
    turns: list[float] = []
    with closing(Client(server.address)) as client:
        while not stop.is_set():
            started, dearest = time.perf_counter(), count - 1 - len(turns)
            if view == "towns":
                client.write("shops", json.dumps({"id": 1, "town": f"town {len(turns)}"}).encode())
            else:
                client.write("items", json.dumps({"id": dearest, "gone": True}).encode())
            found = int(client.csv(f"SELECT max(n) FROM {view}", "strong").split()[1])
            if found != (count if view == "towns" else dearest - 1):
                raise Failure(f"{view} has {found} after {len(turns)} turns")
            turns.append(1000 * (time.perf_counter() - started))
    return turns


def hot_key(work: Work) -> list[Row]:
    work.serve()
    count, found = round(work.copies * HOT_ROWS_A_COPY), []
    with work.scratch() as folder:
        shop = Shop(work, folder, HOT)
        load(shop.project, "shops", "n AS id, 'town' AS town", range(3))
        load(shop.project, "items", "n AS id, 1 AS shop, n AS price", range(count))
        shop.project.run("recompute")
        with shop.project.up(*LIVE_ROLES) as server:

            def other_view(beside: str) -> Row:
                deadline, costs = time.perf_counter() + work.seconds, []
                while time.perf_counter() < deadline:
                    costs.append(shop.write_and_read(server.client))
                return Row(
                    f"A write and a read of another view {beside}, 99th percentile",
                    [rows.percentile(costs, 0.99)],
                    "ms",
                )

            found.append(other_view("alone"))
            for view, what in ("towns", "a join"), ("dearest", "a `max`"), ("ten", "a top 10"):
                stop = threading.Event()
                with ThreadPoolExecutor(1) as thread:
                    turns = thread.submit(churn, server, view, count, stop)
                    try:
                        found.append(other_view(f"beside {what}"))
                    finally:
                        stop.set()
                found.append(Row(f"A change to a key with {count:,} rows in {what}", turns.result(), "ms"))
                count -= len(turns.result()) if view != "towns" else 0
    return found
