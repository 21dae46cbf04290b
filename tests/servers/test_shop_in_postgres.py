"""`examples/shop/run`, as a user starts it."""

import os
import signal
import subprocess

import psycopg
import requests
from following import comparable
from harness import PATIENCE, REPOSITORY, wait_until
from shuffling import views_in


def test_the_views_and_the_table_that_is_written_back_equal_postgresql():
    command = [REPOSITORY / "examples/shop/run", "--listen", "127.0.0.1:0", "--rounds", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as example:
        try:
            console, _, url, _ = (example.stdout.readline().split()[-1] for _ in range(4))
            views = views_in((REPOSITORY / "examples/shop/views.sql").read_text())
            del views["activity"]
            with psycopg.connect(url, autocommit=True) as database, requests.Session() as http:
                http.trust_env = False

                def theirs(name):
                    return comparable(database.execute(f"SELECT * FROM {name}"))

                def ours(name):
                    rows = http.get(f"{console}/v1/views/{name}", timeout=PATIENCE).json()["rows"]
                    return comparable(row.values() for row in rows)

                for name, query in views.items():
                    database.execute(f"CREATE VIEW {name} AS {query}")
                    assert theirs(name)
                    wait_until(lambda name=name: ours(name) == theirs(name), name)
                wait_until(lambda: database.execute("SELECT to_regclass('live_revenue')").fetchone()[0], "the table")
                wait_until(lambda: theirs("live_revenue") == theirs("revenue"), "its rows")
        finally:
            os.killpg(example.pid, signal.SIGTERM)
