"""Keeps a generated shop in PostgreSQL, and follows it with Brackish until it is interrupted."""

import argparse
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psycopg
from generate import Row, changes
from psycopg import sql

HERE = Path(__file__).resolve().parent
TABLES = """
CREATE TABLE customers (id BIGINT PRIMARY KEY, name TEXT, country TEXT);
CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, status TEXT, total NUMERIC(12,2));
CREATE TABLE refunds (id BIGINT PRIMARY KEY, order_id BIGINT, amount NUMERIC(12,2));
"""
SINK = """
CREATE SINK revenue_back WITH (connection = 'shop', table = 'live_revenue', primary_key = 'country, status') AS
SELECT * FROM revenue;
"""
ORDERS = 300
PAUSE_SECONDS = 0.005


def write(database: psycopg.Connection, table: str, event: Row) -> None:
    """Makes one generated version of a row the table's."""
    row = {name: value for name, value in event.items() if name not in ("seq", "gone")}
    names = sql.SQL(", ").join(map(sql.Identifier, row))
    if event.get("gone"):
        statement = sql.SQL("DELETE FROM {} WHERE id = %s").format(sql.Identifier(table))
    else:
        values = sql.SQL(", ").join(sql.Placeholder() for _ in row)
        new = sql.SQL(", ").join(sql.Identifier("excluded", name) for name in row)
        upsert = "INSERT INTO {} ({}) VALUES ({}) ON CONFLICT (id) DO UPDATE SET ({}) = ({})"
        statement = sql.SQL(upsert).format(sql.Identifier(table), names, values, names, new)
    database.execute(statement, list(row.values()))


def change_all(database: psycopg.Connection, seed: int, pause: float) -> None:
    for table, events in changes(ORDERS, seed).items():
        for event in sorted(events, key=lambda event: str(event["seq"])):
            write(database, table, event)
            time.sleep(pause)


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/shop/run", description=__doc__)
    for name in "--binary", "--services":
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--listen", default="127.0.0.1:7070", metavar="ADDR", help="for HTTP (default: %(default)s)")
    parser.add_argument("--rounds", type=int, metavar="N", help="change every row so often, and then only serve")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    server = json.loads((options.services / "services.json").read_text())["postgres"]
    address = "postgres://{user}:{password}@{host}:{port}/".format(**server)
    with psycopg.connect(address + server["database"], autocommit=True) as database:
        database.execute("CREATE DATABASE shop")
    folder = options.services / "project"
    brackish = [options.binary, "-C", folder]
    environment = os.environ | {"SHOP_PASSWORD": server["password"]}
    with suppress(KeyboardInterrupt), psycopg.connect(address + "shop", autocommit=True) as database:
        database.execute(TABLES)
        change_all(database, 0, 0)
        init = [*brackish, "init", "--from", f"{address.replace(':' + server['password'], '')}shop"]
        subprocess.run(init, env=environment, stdout=subprocess.DEVNULL, check=True)
        shutil.copy(HERE / "views.sql", folder)
        (folder / "sink.sql").write_text(SINK)
        with subprocess.Popen(
            [*brackish, "up", "--listen", options.listen], stdout=subprocess.PIPE, env=environment
        ) as up:
            try:
                if not (up.stdout and (console := up.stdout.readline().decode().strip())):
                    sys.exit("`brackish up` did not start")
                print(f"Console:    {console}\nViews:      {console}/v1/views/revenue")
                print(f"PostgreSQL: {address}shop", flush=True)
                for seed in itertools.islice(itertools.count(1), options.rounds):
                    change_all(database, seed, PAUSE_SECONDS)
                print("The tables change no more.", flush=True)
                up.wait()
            finally:
                up.terminate()


if __name__ == "__main__":
    main()
