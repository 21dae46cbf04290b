"""Sinks that need no server: a webhook, and Parquet files in a folder."""

import json
import random
import re
import threading
import time
from pathlib import Path

import pytest
from background import Writer, repeating
from connecting import (
    PLACE,
    ROLES,
    Reply,
    Site,
    Versions,
    assert_listed,
    described,
    hive,
    in_turn,
    places,
    wait_for_delivery,
    wait_for_failure,
    wait_for_state,
)
from harness import PATIENCE, wait_until
from sales import DAILY, SQL, daily, sales

ALL = "SELECT * FROM sales"
ADDED = (*PLACE, "_row")


@pytest.fixture
def site(project):
    with Site() as site:
        project.write(
            "brackish.toml", f'[connections.hook]\nurl = "{site.url}"\n[connections.lake]\nurl = "file:lake"\n'
        )
        yield site


def hook(query=ALL, name="alerts", options=""):
    return f"CREATE SINK {name} WITH (connection = 'hook', path = '/{name}'{options}) AS {query};\n"


def files(query=ALL, name="export", every="200ms"):
    return f"CREATE SINK {name} WITH (connection = 'lake', path = 'sales', every = '{every}') AS {query};\n"


def without_repeats(received):
    """As a receiver drops them. A repeat must be the same in every field."""
    events = {}
    for event in received:
        assert events.setdefault(tuple(event[key] for key in ADDED), event) == event
    plain = [{key: value for key, value in event.items() if key not in ADDED} for event in events.values()]
    return sorted(plain, key=lambda event: event["id"])


def exported(project, columns="id, dt, hr"):
    return hive(project.folder / "lake/sales", columns)


def in_hours(events):
    return [{"id": event["id"], "dt": event["sold"][:10], "hr": event["sold"][11:13]} for event in events]


def test_a_webhook_gets_the_querys_rows_with_their_places_and_nothing_that_was_set_aside(project, site):
    project.write("shops.csv", "shop,town\na,Oslo\nb,Bergen\n")
    shops = "CREATE TABLE shops (shop TEXT, town TEXT) WITH (file = 'shops.csv');\n"
    large = "CREATE VIEW large AS SELECT * FROM sales WHERE amount > 9;\n"
    query = "SELECT id, sold, town, unnest([amount, -amount]) AS entry FROM large JOIN shops USING (shop)"
    project.apply(SQL.replace("'id'", "'id', exclude = 'id = 12'") + shops + large + hook(query))
    project.ingest("sales", [*sales(0, 20), {"id": "bad"}], "--keep-bad")
    project.run("recompute")
    server = project.up(ROLES)
    wait_for_delivery(project, "alerts")
    server.write("sales", sales(15, 30))
    wait_for_delivery(project, "alerts")

    towns, received = {"a": "Oslo", "b": "Bergen"}, site.received("/alerts")
    assert without_repeats(received) == [
        {"id": sale["id"], "sold": sale["sold"], "town": towns[sale["shop"]], "entry": sign * sale["amount"]}
        for sale in sales(10, 30)
        if sale["shop"] in towns and sale["id"] != 12
        for sign in (1, -1)
    ]
    found = places(project)
    for event in received:
        assert {key: event[key] for key in ADDED} == found[event["id"]] | {"_row": int(event["entry"] < 0)}
    assert described(project, "alerts")["records"] == len(received)
    assert site.requests["/alerts"][0].headers["Content-Type"] == "application/json"


def test_a_sink_starts_from_the_earliest_event_or_from_its_apply(project, site):
    project.apply(SQL)
    project.ingest("sales", sales(0, 10))
    project.run("recompute")
    project.ingest("sales", sales(10, 20))
    project.apply(SQL + hook() + hook(name="news", options=", start_from = 'latest'"))
    project.ingest("sales", sales(20, 30))
    assert described(project, "alerts").items() >= {"state": "stopped", "lag": 30}.items()
    project.up(ROLES)
    wait_for_delivery(project, "alerts", "news")
    assert without_repeats(site.received("/alerts")) == sales(0, 30)
    assert without_repeats(site.received("/news")) == sales(20, 30)


def test_while_some_destinations_are_down_the_other_sinks_and_the_views_go_on(project, site):
    released = threading.Event()
    site.replies |= {"/broken": Reply(status=500), "/hung": lambda _: released.wait(PATIENCE) and Reply()}
    # A file where the sink's folder should be.
    blocker = project.write("lake", "")
    project.apply(SQL + hook() + hook(name="broken") + hook(name="hung") + files())
    server = project.up(ROLES)
    try:
        for end in 10, 20:
            server.write("sales", sales(end - 10, end))
            wait_for_delivery(project, "alerts")
            # Which also trims the log behind the sinks that lag.
            project.run("recompute")
        wait_for_failure(project, "broken", "500")
        wait_for_state(project, "export", "failing")
        assert without_repeats(site.received("/alerts")) == sales(0, 20)
        assert server.sql(DAILY, read="strong") == daily(sales(0, 20))
        assert described(project, "broken")["lag"] == 20
        assert "broken" in json.dumps(project.status()["failures"])
    finally:
        released.set()

    del site.replies["/broken"]
    blocker.unlink()
    wait_for_delivery(project, "broken", "hung", "export")
    assert without_repeats(site.received("/broken")) == without_repeats(site.received("/hung")) == sales(0, 20)
    assert exported(project) == in_hours(sales(0, 20))
    wait_until(lambda: project.status()["failures"] == [], "the failures to clear")


def test_a_webhook_honours_retry_after_and_follows_no_redirect_out(project, site):
    with Site() as other:
        site.replies["/alerts"] = in_turn(Reply(status=429, headers={"Retry-After": "3"}), Reply())
        site.replies["/moved"] = Reply(status=307, headers={"Location": other.url})
        project.apply(SQL + hook() + hook(name="moved"))
        project.ingest("sales", sales(0, 1))
        project.up(ROLES)
        wait_for_delivery(project, "alerts")
        refused, again = site.requests["/alerts"]
        # A least time, which no slowness of the machine can break.
        assert again.arrived - refused.arrived >= 3
        assert again.body == refused.body
        wait_for_failure(project, "moved", "redirect")
        assert not other.requests


def taking_up_to(limit):
    return lambda request: Reply(status=413 if len(request.body) > limit else 200)


def test_a_webhook_that_answers_413_gets_smaller_requests(project, site):
    site.replies["/alerts"] = taking_up_to(2000)
    project.apply(SQL + hook())
    project.ingest("sales", sales(0, 600))
    project.up(ROLES)
    site.wait_for_requests("/alerts", 3)
    first, second = site.requests["/alerts"][:2]
    assert len(second.body) <= len(first.body) / 2
    wait_for_delivery(project, "alerts")
    assert without_repeats(site.received("/alerts")) == sales(0, 600)
    assert len(site.received("/alerts")) == 600
    # It keeps to the size that it has found.
    statuses = [request.reply.status for request in site.requests["/alerts"]]
    assert statuses.count(413) <= 7


def test_an_event_that_is_too_large_for_a_webhook_stops_its_sink_until_it_is_resumed(project, site):
    site.replies["/alerts"] = taking_up_to(2000)
    events = sales(0, 10)
    events[5]["shop"] = "x" * 3000
    project.apply(SQL.replace("'id'", "'id', partitions = 1") + hook() + hook(name="other"))
    project.ingest("sales", events)
    server = project.up(ROLES)
    failure = wait_for_failure(project, "alerts", "413")
    assert "offset 5: its row alone makes a request of 3" in failure
    wait_until(lambda: described(project, "alerts")["lag"] == 5, "the events before it")
    server.write("sales", sales(10, 20))
    wait_for_delivery(project, "other")
    assert without_repeats(site.received("/alerts")) == events[:5]
    assert sum([row["id"] for row in json.loads(request.body)] == [5] for request in site.requests["/alerts"]) == 1

    # With Retry-After, a 413 is for the moment only.
    site.replies["/alerts"] = in_turn(*[Reply(status=413, headers={"Retry-After": "0"})] * 2, Reply())
    project.run("pause", "alerts")
    project.run("resume", "alerts")
    wait_for_delivery(project, "alerts")
    assert without_repeats(site.received("/alerts")) == events + sales(10, 20)


def memory(server):
    """What the process has allocated, in MiB."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def test_new_sinks_take_little_memory_for_a_streams_duplicates(project, site):
    released, names, copies = threading.Event(), [f"hook{number}" for number in range(24)], 150_000
    site.replies |= {f"/{name}": lambda _: released.wait(PATIENCE) and Reply() for name in names}
    stream = (
        "CREATE STREAM sales (id INT NOT NULL, sold TIMESTAMP NOT NULL) WITH (event_time = 'sold', dedup_key = 'id');"
    )
    project.apply(stream + "".join(hook(name=name) for name in names))
    # Otherwise what was freed in the last second would count too.
    project.env["MIMALLOC_PURGE_DELAY"] = "0"

    def write(numbers):
        rows = "".join(f"{number},2025-03-08T22:00:00Z\n" for number in numbers)
        project.run("ingest", "sales", project.write("sales.csv", f"id,sold\n{rows}"))
        project.run("recompute")

    def memory_at_first_delivery():
        site.requests.clear()
        worker = project.up("connectors")
        wait_until(lambda: all(site.requests[f"/{name}"] for name in names), "each sink's first request")
        used = memory(worker)
        worker.kill()
        return used

    try:
        write(range(4000))
        before = memory_at_first_delivery()
        write(number % 4000 for number in range(copies))
        # A list of the duplicates' places for each sink would take 55 MiB.
        assert memory_at_first_delivery() - before < 40
    finally:
        released.set()


def test_after_kills_the_files_have_each_event_once_and_the_webhook_at_least_once(project, site):
    project.apply(SQL + hook() + files())
    draw, writer = random.Random(7), Writer(project.up(), 0)
    with repeating(writer):
        for _ in range(6):
            before, worker = len(exported(project)), project.up("connectors")
            wait_until(lambda before=before: len(exported(project)) > before, "more files")
            time.sleep(draw.choice([0, draw.uniform(0, 0.4)]))
            worker.kill()
            # Even now, a reader finds only whole files and no repeat.
            numbers = [row["id"] for row in exported(project)]
            assert len(set(numbers)) == len(numbers)
    project.up("connectors")
    wait_for_delivery(project, "alerts", "export")
    assert exported(project) == in_hours(sales(0, writer.end))
    assert without_repeats(site.received("/alerts")) == sales(0, writer.end)


def test_two_processes_write_each_event_to_the_files_once(project, site):
    project.apply(SQL + files())
    writer = Writer(project.up(ROLES), 0)
    project.up("connectors")
    with repeating(writer):
        wait_until(lambda: len(exported(project)) > 300, "many files")
    wait_for_delivery(project, "export")
    assert exported(project) == in_hours(sales(0, writer.end))


def test_a_filter_is_changed_ten_times_under_load_and_one_version_judges_each_event(project, site):
    def apply(query):
        project.apply(SQL + hook(query) + files(query))

    versions = Versions()
    apply(versions.query(0))
    server = project.up(ROLES)
    versions.change_under_load(server, apply)
    wait_for_delivery(project, "alerts", "export")
    versions.check(project, exported(project, "id, version"))
    versions.check(project, without_repeats(site.received("/alerts")))


def test_a_paused_sink_later_judges_each_event_by_the_query_of_its_time(project, site):
    project.apply(SQL + hook("SELECT id, 0 AS version FROM sales"))
    server = project.up(ROLES)
    server.write("sales", sales(0, 10))
    wait_for_delivery(project, "alerts")
    assert server.post("/v1/sinks/alerts/pause").ok
    wait_for_state(project, "alerts", "paused")
    assert server.stop() == 0

    server = project.up(ROLES)
    for version in 1, 2, 3:
        project.apply(SQL + hook(f"SELECT id, {version} AS version FROM sales"))
        server.write("sales", sales(10 * version, 10 * version + 10))
    project.run("recompute")
    project.run("vacuum")
    assert described(project, "alerts").items() >= {"state": "paused", "lag": 30, "records": 10}.items()

    project.run("resume", "alerts")
    wait_for_delivery(project, "alerts")
    assert without_repeats(site.received("/alerts")) == [{"id": n, "version": n // 10} for n in range(40)]


def test_an_event_on_which_the_query_fails_stops_that_sink_until_the_query_is_corrected(project, site):
    def apply(share):
        query = f"SELECT id, {share} AS share FROM sales"
        project.apply(SQL + hook(query) + files(query) + hook(name="other"))

    apply("60 / id")
    writer = Writer(project.up(ROLES), 0)
    # The partitions that go on must not hide the failure.
    with repeating(writer):
        for name in "alerts", "export":
            wait_for_failure(project, name, "zero")
    wait_for_delivery(project, "other")
    apply("60 / nullif(id, 0)")
    wait_for_delivery(project, "alerts", "export")
    shares = [{"id": number, "share": 60 // number if number else None} for number in range(writer.end)]
    assert exported(project, "id, share") == without_repeats(site.received("/alerts")) == shares


def test_a_stream_gains_a_column_under_load_and_its_sinks_lose_and_repeat_nothing(project, site):
    project.apply(SQL + files())
    writer = Writer(project.up(ROLES), 0, note="new")
    with repeating(writer) as wait_for_turns:
        wait_for_turns()
        project.apply(SQL.replace("amount INT", "amount INT, note TEXT") + files())
        wait_for_turns()
    wait_for_delivery(project, "export")
    rows = exported(project, "id, note")
    assert [row["id"] for row in rows] == list(range(writer.end))
    assert (rows[0]["note"], rows[-1]["note"]) == (None, "new")


def test_replay_sends_archived_events_to_a_webhook_again(project, site):
    events = sales(0, 40)
    project.apply(SQL + hook(options=", start_from = 'latest'"))
    project.ingest("sales", events)
    server = project.up(ROLES)
    wait_for_delivery(project, "alerts")
    project.run("recompute")

    def replayed(*options):
        site.requests.clear()
        project.run("replay", "--sink", "alerts", *options)
        return site.received("/alerts")

    first = site.received("/alerts")
    assert sorted(replayed(), key=str) == sorted(first, key=str)
    assert server.stop() == 0
    start, end = sorted(event["sold"] for event in events)[10::20]
    some = [event for event in events if start <= event["sold"] < end]
    assert without_repeats(replayed("--from", start, "--until", end)) == some
    assert "absent" in project.refusal("replay", "--sink", "absent")


def test_replay_replaces_whole_hours_of_files(project, site):
    events = sales(0, 40)
    project.apply(SQL + files("SELECT id, 'old' AS mark FROM sales"))
    project.ingest("sales", events)
    server = project.up(ROLES)
    wait_for_delivery(project, "export")
    project.apply(SQL + files("SELECT id, 'new' AS mark FROM sales WHERE shop <> 'a'"))

    project.run("replay", "--sink", "export", "--from", "2025-03-08T23:00:00Z", "--until", "2025-03-09T01:00:00Z")
    marks = [(event, "new" if event["sold"][11:13] in ("23", "00") else "old") for event in events]
    kept = [{"id": event["id"], "mark": mark} for event, mark in marks if (event["shop"], mark) != ("a", "new")]
    assert exported(project, "id, mark") == kept
    assert "hour" in project.refusal("replay", "--sink", "export", "--from", "2025-03-08T23:30:00Z")

    # Events that the sink has yet to reach must not come from both it and the replay.
    assert server.stop() == 0
    project.ingest("sales", sales(40, 60))
    project.run("replay", "--sink", "export")
    project.up(ROLES)
    wait_for_delivery(project, "export")
    assert exported(project, "id, mark") == [{"id": number, "mark": "new"} for number in range(60) if number % 3]


def test_all_mistakes_in_sinks_are_listed_with_their_lines(project, site):
    in_queries = {
        "amonut": hook("SELECT amonut FROM sales", "a"),
        "materialized view": hook("SELECT shop, count(*) AS n FROM sales GROUP BY shop", "b"),
        "now": hook("SELECT id, now() AS sent FROM sales", "d"),
    }
    in_options = {
        "_deleted": hook("SELECT shop AS _deleted FROM daily", "c"),
        "primary_key": hook(name="e", options=", primary_key = 'id'"),
        "earliest": hook(name="f", options=", start_from = 'yesterday'"),
        "path": files(name="g").replace("'sales'", "'../outside'"),
        "hoko": hook(name="h").replace("'hook'", "'hoko'"),
    }
    assert_listed(project, in_queries, SQL)
    assert_listed(project, in_options, SQL)


def test_pair_value_finds_a_whole_key(project):
    project.apply(SQL)
    text = "'host=a' || chr(10) || 'os=x=y' || chr(10) || 'isp=' || chr(10) || 'bare'"
    listed = ", ".join(f"pair_value({text}, '{key}') AS {key}" for key in ("host", "os", "isp", "bare", "ost"))
    assert project.sql(f"SELECT {listed}") == [{"host": "a", "os": "x=y", "isp": "", "bare": None, "ost": None}]
    assert project.value("SELECT pair_value('a: 1; b: 2', 'b', '; ', ': ')") == "2"
    assert project.value("SELECT pair_value(NULL, 'b')") is None
