"""The links stay within their budget, whatever the recomputes do."""

import os

from harness import wait_until
from sales import DAILY, SQL, daily, files, sales, status

SETTINGS = "[batch]\nfull_recompute_every = '1s'\nlinks_budget = '1 B'\n"


def test_a_full_recompute_that_does_not_end_gives_way(project):
    project.apply(SQL.replace(", dedup_key = 'id'", ""))
    old = [event | {"sold": "2020-01-01T00:00:00Z"} for event in sales(0, 500)] + sales(500, 501)
    project.ingest("sales", old)
    project.run("recompute")
    # Reading a pipe never ends, and only a full recompute reads the largest file.
    largest = max(files(project.data / "events"), key=lambda path: path.stat().st_size)
    largest.unlink()
    os.mkfifo(largest)
    project.write("brackish.toml", SETTINGS)
    wait_until(lambda: project.status()["generation"]["age_seconds"] > 1, "a full recompute to be due")

    server = project.up()
    for first, end in [(501, 510), (510, 520)]:
        server.write("sales", sales(first, end))
        expected = daily(old + sales(501, end))
        wait_until(lambda rows=expected: server.sql(DAILY, read="batch") == rows, "a generation", seconds=60)
    [failing] = status(server)["failing_tasks"]
    assert (failing["task"], "links_budget" in failing["cause"]) == ("the full recompute", True)
