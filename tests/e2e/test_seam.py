"""Each event is in the batch view or in the links, never in both or neither, however the cut moves."""

import json
import re
from datetime import timedelta

from documents import forge
from harness import wait_until
from sales import (
    DAILY,
    KEEP_NOTHING,
    SQL,
    START,
    assert_holds,
    daily,
    files,
    sale,
    sales,
    status,
    store_links,
    wait_for_links,
)

DAY_SECONDS = 24 * 3600


def test_the_total_never_moves_while_generations_are_published(project):
    project.apply(SQL, "[batch]\nrecompute_every = '100ms'\nvacuum_every = '100ms'\ngrace = '1m'\n")
    project.ingest("sales", sales(0, 500))
    project.run("recompute")
    project.ingest("sales", sales(500, 1000))
    server = project.up("speed,serving")
    wait_for_links(server)
    assert server.sql(DAILY, read="strong") == daily(sales(0, 1000))
    generations = set()

    def has_seen_many_generations():
        for read in ["live", "strong", "within:1s"]:
            answer = server.answer(DAILY, read=read)
            assert answer["rows"] == daily(sales(0, 1000)), f"at {read}, in generation {answer['generation']}"
            assert server.sql("SELECT count(*) AS n FROM sales", read=read) == [{"n": 1000}]
            generations.add(answer["generation"])
        return len(generations) >= 8

    has_seen_many_generations()
    project.up("batch")
    wait_until(has_seen_many_generations, "eight generations")
    assert_holds(project, sales(0, 1000), "batch")


def test_an_answer_covers_each_write_once_while_the_cut_chases_the_writes(project):
    project.apply(SQL, "[batch]\narchive_every = '100ms'\nrecompute_every = '100ms'\n")
    server, written, live_totals, cuts = project.up(), [], [], set()

    def has_seen_many_cuts():
        events = sales(len(written), len(written) + 7)
        position = server.write("sales", events)["position"]
        written.extend(events)
        live_totals.append(sum(row["sales"] for row in server.sql(DAILY, read="live")))
        assert len(written) - 7 <= live_totals[-1] <= len(written), "an earlier answer had already covered more"
        assert server.sql(DAILY, read=f"at_least:{position}") == daily(written)
        cuts.add(server.answer(DAILY, read="batch")["position"])
        return len(cuts) >= 8

    wait_until(has_seen_many_cuts, "eight cuts")


def test_answers_are_complete_with_no_events_at_all_or_none_past_the_cut(project):
    project.apply(SQL + "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n, sum(amount) AS amount FROM sales;")
    project.run("recompute")
    for read in ["batch", "live", "strong"]:
        assert project.sql(DAILY, read) == []
        assert project.sql("SELECT * FROM total", read) == [{"n": 0, "amount": None}]

    project.ingest("sales", sales(0, 50))
    project.run("recompute")
    before = project.status()
    project.run("recompute")
    after = project.status()

    assert after["generation"]["number"] == before["generation"]["number"] + 1
    assert after["generation"]["cut"] == before["generation"]["cut"] == after["position"]
    for read in ["batch", "live", "strong"]:
        assert_holds(project, sales(0, 50), read)


def test_empty_partitions_and_hours_without_events_do_not_hold_the_cut_back(project):
    project.apply(SQL.replace("dedup_key = 'id'", "dedup_key = 'id', partitions = 16"))
    server, written = project.up("speed,serving"), []
    for number, hours in enumerate([0, 5, 2000]):
        written.append(sale(number, START + timedelta(hours=hours)))
        server.write("sales", written[-1:])
        wait_for_links(server)
        assert project.sql(DAILY, "live") == daily(written)
        project.run("recompute")

        assert project.sql(DAILY, "batch") == daily(written)
        partitions = status(server)["streams"][0]["partitions"]
        assert all(partition["cut"] == partition["end"] for partition in partitions)
        assert sum(partition["cut"] for partition in partitions) == len(written)
    assert sum(partition["end"] == 0 for partition in partitions) >= 13


def test_when_recomputes_stop_for_days_the_links_are_kept_and_status_shows_the_age(project):
    project.apply(SQL, KEEP_NOTHING)
    project.ingest("sales", sales(0, 100))
    project.run("recompute")
    # The clock cannot be moved from outside, so the generation is moved into the past instead.
    path = max((project.data / "generations").glob("*.json"))
    manifest = json.loads(path.read_text())
    for time in ["started", "published", "last_full"]:
        manifest[time] -= 3 * DAY_SECONDS * 1_000_000
    forge(path, manifest)

    server = project.up("speed,serving")
    # Enough links in each partition for cumulative ones to be written.
    for first in range(100, 2100, 20):
        server.write("sales", sales(first, first + 20))
        wait_for_links(server)
    assert server.stop() == 0
    project.run("vacuum")

    assert_holds(project, sales(0, 2100), "live")
    assert_holds(project, sales(0, 100), "batch")
    assert 3 * DAY_SECONDS <= project.status()["generation"]["age_seconds"] < 4 * DAY_SECONDS
    assert re.search(r"\b3 ?days", project.run("status").stdout)


def test_an_event_sixty_days_late_counts_at_once_and_its_recompute_stays_small(project):
    history = [sale(number, START - timedelta(hours=12 * number)) for number in range(180)]
    project.apply(SQL)
    project.ingest("sales", history)
    project.run("recompute")
    before = files(project.data / "events")
    assert len(before) == len(history)

    late = sale(1000, START - timedelta(days=60))
    server = project.up("speed,serving")
    server.write("sales", [late])
    wait_for_links(server)
    assert project.sql(DAILY, "live") == daily([*history, late])
    project.run("recompute")

    [written] = files(project.data / "events") - before
    assert written.parent.name == "_hour=2025-01-07-22"
    assert_holds(project, [*history, late], "batch")


def test_a_duplicate_is_caught_on_either_side_of_the_cut_and_the_first_copy_wins(project):
    project.apply(SQL)
    project.ingest("sales", sales(0, 100))
    project.run("recompute")
    project.ingest("sales", sales(100, 200))
    project.ingest("sales", [{**event, "amount": -1} for event in sales(50, 150)])

    assert_holds(project, sales(0, 200), "strong")
    store_links(project)
    assert_holds(project, sales(0, 200), "live")
    project.run("recompute")
    assert_holds(project, sales(0, 200), "batch")
    assert project.status()["streams"][0]["set_aside"]["duplicate"] == 100
