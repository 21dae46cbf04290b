"""Recomputes and clean-up happen when they are due, and clean-up frees only what nothing refers to."""

import re
import sqlite3
from contextlib import closing

from harness import wait_until
from sales import DAILY, KEEP_NOTHING, SQL, assert_holds, daily, files, sales, status, store_links, wait_for_links


def generations_with_links(project):
    with closing(sqlite3.connect(project.data / "links.sqlite")) as links:
        return links.execute("SELECT count(DISTINCT generation) FROM links").fetchone()[0]


def stored_files(project):
    return {
        file for store in ["archive", "catalog", "events", "generations"] for file in files(project.data / store, "*")
    }


def recompute_often(project, times):
    """Each generation has 40 more events than its parent, in the same hours, so small files get merged."""
    for step in range(times):
        project.ingest("sales", sales(40 * step, 40 * step + 40))
        project.run("recompute")
    return sales(0, 40 * times)


def test_recomputes_come_on_schedule(project):
    project.apply(SQL, "[batch]\nrecompute_every = '300ms'\n")
    server = project.up()
    for end in [100, 200]:
        server.write("sales", sales(end - 100, end))
        wait_until(lambda end=end: server.sql(DAILY, read="batch") == daily(sales(0, end)), "a recompute")


def test_a_scheduled_full_recompute_finds_and_mends_damaged_events(project):
    project.apply(SQL, "[batch]\nrecompute_every = '1h'\nfull_recompute_every = '300ms'\n")
    project.ingest("sales", sales(0, 100))
    project.run("recompute")
    max(files(project.data / "events"), key=lambda file: file.stat().st_size).write_bytes(b"damaged")
    number = project.status()["generation"]["number"]

    server = project.up()
    wait_until(lambda: status(server)["generation"]["number"] > number, "a full recompute")
    assert server.sql("SELECT * FROM sales ORDER BY id", read="batch") == sales(0, 100)


def test_a_recompute_comes_early_once_the_links_outgrow_their_budget(project):
    by_id = "CREATE MATERIALIZED VIEW by_id AS SELECT md5(CAST(id AS TEXT)) AS key, count(*) FROM sales GROUP BY key;"
    project.apply(SQL + by_id, "[batch]\narchive_every = '300ms'\nrecompute_every = '1h'\nlinks_budget = '50 KiB'\n")
    server = project.up()
    # Each round of the archiver gives the schedule time to recompute, were it going to.
    for first in range(3):
        server.write("sales", sales(first, first + 1))
        wait_for_links(server)
        wait_until(lambda: status(server)["streams"][0]["unarchived"] == 0, "the archiver")
    assert status(server)["generation"]["number"] == 1

    server.write("sales", sales(3, 6000))
    wait_until(lambda: status(server)["generation"]["number"] > 1, "an early recompute")
    assert server.sql(DAILY, read="batch") == daily(sales(0, 6000))


def test_vacuum_frees_what_its_dry_run_said_and_no_answer_changes(project):
    project.apply(SQL, KEEP_NOTHING)
    events = recompute_often(project, 9)
    project.ingest("sales", sales(1000, 1010))
    store_links(project)
    project.run("recompute")
    project.ingest("sales", sales(1010, 1020))
    store_links(project)
    events += sales(1000, 1020)
    before = stored_files(project)

    promise = project.run("vacuum", "--dry-run").stdout
    assert stored_files(project) == before
    assert generations_with_links(project) == 2
    report = project.run("vacuum").stdout

    freed = before - stored_files(project)
    assert report == promise.replace("Would free", "Freed")
    assert f" {len(freed)} files, 10 old generations" in report
    assert {file.relative_to(project.data).parts[0] for file in freed} == {"archive", "events", "generations"}
    assert generations_with_links(project) == 1
    assert_holds(project, events, "live")
    assert re.search(r"\b0 files, 0 old generations", project.run("vacuum").stdout)
    project.run("recompute", "--full")
    assert_holds(project, events, "batch")


def test_retained_generations_still_answer_after_vacuum_and_the_others_say_that_they_are_gone(project):
    project.apply(SQL, "[batch]\ngrace = '0s'\nkeep_generations = 3\n")
    recompute_often(project, 5)
    project.run("vacuum")

    assert project.status()["generation"]["retained"] == [4, 5, 6]
    for number in [4, 5, 6]:
        assert_holds(project, sales(0, 40 * (number - 1)), f"generation:{number}")
    assert "generation 3" in project.refusal("sql", "--read", "generation:3", DAILY)


def test_vacuum_keeps_for_the_grace_period_what_a_running_query_may_read(project):
    project.apply(SQL, "[batch]\ngrace = '1h'\nkeep_generations = 1\n")
    recompute_often(project, 9)
    before = stored_files(project)
    project.run("vacuum")

    # A file that was merged away within the recompute that wrote it was never visible to a query.
    assert {file for file in before - stored_files(project) if "events" not in file.parts} == set()
    for number in [2, 4, 9]:
        assert_holds(project, sales(0, 40 * (number - 1)), f"generation:{number}")


def test_a_server_cleans_up_on_schedule(project):
    project.apply(SQL, KEEP_NOTHING + "vacuum_every = '200ms'\n")
    events = recompute_often(project, 2)
    assert project.status()["generation"]["retained"] == [1, 2, 3]

    server = project.up()
    wait_until(lambda: status(server)["generation"]["retained"] == [3], "clean-up")
    assert_holds(project, events, "batch")
