"""Raw records expire, and no total shrinks unasked."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow
import pytest
import traces
from clients import Client, problem
from connecting import Reply, Site, wait_for_delivery
from deltalake import DeltaTable
from expiring import Calendar
from harness import Project, wait_until
from learning import FULL
from sales import DAILY, KEEP_NOTHING, STREAM, VIEW, daily, files, sales

EXPIRING = STREAM.replace("WITH (", "WITH (retention = '30d', partitions = 1, subject = 'shop', ")
SQL = EXPIRING + VIEW
OLD, NEW = sales(0, 60), sales(60, 100)
TRAIL = """CREATE MATERIALIZED VIEW trail {} AS
SELECT id, lag(id) OVER (PARTITION BY shop ORDER BY id) AS before FROM sales;"""


@pytest.fixture
def calendar(project):
    return Calendar(project)


def expire_the_old(project, calendar, sql=SQL, settings=KEEP_NOTHING):
    project.apply(sql, settings)
    project.ingest("sales", OLD)
    calendar.pass_days(31)
    project.ingest("sales", NEW)
    return project.run("vacuum")


def assert_holds(project, events=OLD + NEW, retained=NEW):
    assert project.sql(DAILY) == daily(events)
    assert project.sql("SELECT * FROM sales ORDER BY id") == retained


def run_job(client, kind):
    job = client.wait_for_job(client.call("POST", "/v1/jobs", {"kind": kind}, 202))
    assert job["state"] == "done", job


def test_records_of_every_kind_expire_and_a_copy_of_one_does_not_count_twice(project, calendar):
    project.apply(SQL.replace("WITH (", "WITH (exclude = 'amount < 0', "), KEEP_NOTHING)
    project.ingest("sales", [*OLD, OLD[0], OLD[0] | {"id": -1, "amount": -1}])
    project.run("ingest", "sales", "-", "--keep-bad", stdin='{"id": "none"}\n')
    kinds = "SELECT kind FROM system.set_aside ORDER BY kind"
    assert [row["kind"] for row in project.sql(kinds)] == ["bad", "duplicate", "excluded"]
    calendar.pass_days(31)
    project.ingest("sales", NEW)
    assert "63 records" in project.run("vacuum", "--dry-run").stdout
    assert_holds(project, retained=OLD + NEW)
    assert "63 records" in project.run("vacuum").stdout
    assert project.sql(kinds) == []

    project.ingest("sales", OLD[:2])
    for command in ["status", "replay"]:
        project.run(command)
        assert_holds(project)
        assert project.sql(kinds) == [{"kind": "duplicate"}] * 2
    project.run("verify")


def test_a_running_server_keeps_no_byte_of_an_expired_record(project, calendar):
    project.apply(SQL, KEEP_NOTHING)
    server = project.up("batch,speed,serving")
    secret = "zq7xk-in-no-view"
    server.write("sales", [OLD[0] | {"note": secret}])
    assert traces.find([secret], traces.in_project(project))
    calendar.pass_days(31)
    run_job(Client(server), "vacuum")
    assert traces.find([secret], traces.in_project(project)) == []
    assert server.sql(DAILY) == daily(OLD[:1])


def test_only_retained_records_are_left_for_other_engines_and_for_recomputes(project, calendar):
    project.apply(SQL, KEEP_NOTHING)
    project.ingest("sales", OLD)
    project.run("recompute")
    before = files(project.data / "archive") | files(project.data / "events")
    calendar.pass_days(31)
    project.ingest("sales", NEW)
    project.run("vacuum")
    assert before and not any(file.exists() for file in before)

    for table, read in [("archive", lambda row: json.loads(row["value"])), ("events", lambda row: row)]:
        folder = project.data / table / "sales"
        listed = DeltaTable(folder).to_pyarrow_table(engine="datafusion").to_pylist()
        stored = duckdb.read_parquet([str(file) for file in files(folder)]).to_arrow_table().to_pylist()
        for rows in [listed, stored]:
            assert sorted(read(row)["id"] for row in rows) == [event["id"] for event in NEW]
    project.run("recompute", "--full")
    project.run("verify")
    assert_holds(project)


def test_a_keyed_stream_keeps_its_old_rows_and_deletions(project, calendar):
    project.apply("""
        CREATE STREAM stock (id INT PRIMARY KEY, n INT, seq INT, gone BOOLEAN)
        WITH (version = 'seq', deleted = 'gone', retention = '30d');
        CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM stock;
    """)

    def write(*rows):
        project.ingest("stock", [{"id": id, "n": n, "seq": seq, "gone": n is None} for id, n, seq in rows])

    write((1, 1, 5), (2, 20, 5), (3, 300, 5), (3, None, 6), (4, 4000, 5), (5, 50000, 5))
    calendar.pass_days(31)
    project.run("vacuum")
    assert project.value("SELECT count(*) FROM changes('stock')") == 0
    # Two that are older than what has expired, an update and a deletion.
    write((1, 9, 4), (3, 900, 4), (2, 70, 6), (4, None, 6))
    for command in ["status", "vacuum", "replay"]:
        calendar.pass_days(20)
        project.run(command)
        assert project.sql("SELECT id, n FROM stock ORDER BY id") == [
            {"id": id, "n": n} for id, n in [(1, 1), (2, 70), (5, 50000)]
        ]
        assert project.value("SELECT n FROM total") == 50071
    project.run("verify")


def test_a_view_that_needs_old_rows_must_say_that_it_forgets(project, calendar):
    project.write("project.sql", SQL + TRAIL.format(""))
    assert "WITH (history = 'retained')" in project.refusal("apply")
    recent = "CREATE MATERIALIZED VIEW recent WITH (history = 'retained') AS SELECT count(*) AS n FROM sales;"
    expire_the_old(project, calendar, SQL + TRAIL.format("WITH (history = 'retained')") + recent)
    expected = [{"id": id, "before": id - 3 if id >= 63 else None} for id in range(60, 100)]
    assert project.sql("SELECT * FROM trail ORDER BY id") == expected
    assert project.value("SELECT n FROM recent") == len(NEW)
    assert_holds(project)


def test_renames_and_harmless_edits_keep_history(project, calendar):
    expire_the_old(project, calendar)
    renamed = SQL.replace("VIEW daily", "VIEW days").replace("AS sales,", "AS n,")
    project.apply(renamed)
    assert project.sql("SELECT day, shop, n AS sales, amount FROM days ORDER BY 1, 2") == daily(OLD + NEW)

    stream = EXPIRING.replace("amount INT", "cents BIGINT OPTIONS (path = 'amount'), note TEXT")
    project.apply(f"""{stream}
        CREATE MATERIALIZED VIEW daily AS
        SELECT sum(s.cents) AS amount, avg(cents) AS mean, count(*) * 2 AS twice, s.shop, s.sold::DATE AS day
        FROM sales AS s GROUP BY shop, day HAVING count(*) > 0;
    """)
    calendar.pass_days(31)
    project.run("vacuum")
    assert project.sql("SELECT day, shop, twice / 2 AS sales, amount FROM daily ORDER BY 1, 2") == daily(OLD + NEW)
    project.run("rollback", "1")
    assert_holds(project, retained=[])


def test_a_change_that_loses_history_needs_consent(project, calendar):
    project.apply(EXPIRING)
    expire_the_old(project, calendar)
    filtered = SQL.replace("GROUP BY", "WHERE amount > 5 GROUP BY")
    more = SQL.replace("count(*) AS sales", "count(*) AS sales, max(amount) AS most")
    forgetful = SQL.replace("daily AS", "daily WITH (history = 'retained') AS")
    for sql in [filtered, more, forgetful, SQL.replace("MATERIALIZED ", ""), EXPIRING]:
        project.write("project.sql", sql)
        message = project.refusal("apply")
        assert "`daily`" in message and "history" in message and "--accept-loss" in message, sql
    assert "--accept-loss" in project.refusal("rollback", "1")

    client = Client(project.up("serving"))
    edit = filtered.removeprefix(EXPIRING)
    for response in [
        client.define("daily", edit),
        client.send("DELETE", "/v1/definitions/daily"),
        client.send("POST", "/v1/apply", {"files": [{"path": "project.sql", "text": filtered}]}),
        client.send("POST", "/v1/rollback", {"revision": 1}),
    ]:
        problem(response, 409)
        assert "`daily`" in response.json()["losses"][0]
    assert_holds(project)

    assert client.define("daily", edit, accept_loss="true").status_code == 200
    assert project.sql(DAILY) == daily([event for event in NEW if event["amount"] > 5])
    project.run("rollback", "1", "--accept-loss")
    assert project.status()["views"] == []


def test_status_and_a_new_view_say_from_when_they_are_complete(project, calendar):
    expire_the_old(project, calendar)
    applied = project.apply(SQL + "CREATE MATERIALIZED VIEW least AS SELECT min(id) AS id FROM sales;")
    status = project.status()
    [stream] = status["streams"]
    assert (stream["expired"], stream["erased"], stream["retention_seconds"]) == (60, 0, 30 * 86_400)
    assert [(one["floor"], one["end"]) for one in stream["partitions"]] == [(60, 100)]
    since = stream["complete_since"]
    assert f"`least` is complete from {since}" in applied.stdout + applied.stderr
    assert {view["name"]: view["complete_since"] for view in status["views"]} == {"daily": None, "least": since}

    calendar.pass_days(31)
    project.run("vacuum")
    assert project.value("SELECT id FROM least") == 60
    assert {view["name"]: view["complete_since"] for view in project.status()["views"]} == {
        "daily": None,
        "least": since,
    }


def test_a_shorter_retention_shows_what_will_go(project, calendar):
    project.apply(SQL)
    project.ingest("sales", OLD)
    calendar.pass_days(10)
    project.ingest("sales", NEW)
    project.write("project.sql", SQL.replace("30d", "7d"))
    shown = project.run("apply", "--dry-run")
    assert "60 records of `sales` will expire for good" in shown.stdout + shown.stderr
    project.run("vacuum")
    assert_holds(project, retained=OLD + NEW)
    project.run("apply")
    project.run("vacuum")
    assert_holds(project)


def test_up_expires_records_by_its_schedule(project):
    project.apply(SQL.replace("30d", "1s"), "[batch]\nvacuum_every = '200ms'\n")
    server = project.up()
    client = Client(server)
    for events, total in [(OLD, 60), (NEW, 100)]:
        server.write("sales", events)
        wait_until(lambda n=total: client.metric("brackish_stream_removed_records", reason="expired") == n, "expiry")
    assert server.sql(DAILY, read="strong") == daily(OLD + NEW)
    assert server.sql("SELECT * FROM sales", read="strong") == []


def test_records_stay_until_a_sink_has_delivered_them(project, calendar):
    with Site() as site:
        site.replies["/"] = Reply()
        sink = "CREATE SINK copies WITH (connection = 'hook', path = '/') AS SELECT * FROM sales;"
        held = expire_the_old(project, calendar, SQL + sink, f"[connections.hook]\nurl = '{site.url}'\n")
        assert "the sink `copies` has yet to deliver them" in held.stderr
        assert "until the sink `copies` has delivered them" in json.dumps(project.status()["warnings"])
        assert_holds(project, retained=OLD + NEW)
        project.up("connectors")
        wait_for_delivery(project, "copies")
        assert {event["id"] for event in site.received("/")} == set(range(100))
    project.run("vacuum")
    assert_holds(project)


def test_an_erasure_reaches_sealed_keys_and_sets_but_not_anonymous_totals(project, calendar):
    overall = """CREATE MATERIALIZED VIEW overall AS SELECT count(*) AS n, count(DISTINCT shop) AS shops,
        approx_distinct(shop) AS about, array_agg(DISTINCT shop ORDER BY shop) AS names FROM sales;"""
    expire_the_old(project, calendar, SQL + overall)
    receipt = project.run("erase", "b").stdout
    assert "in its sealed history" in receipt
    assert "anonymous totals keep the part of their records of `sales` that had expired" in receipt
    old, new = ([event for event in events if event["shop"] != "b"] for events in (OLD, NEW))
    for command in ["verify", "replay"]:
        project.run(command)
        assert_holds(project, old + new, new)
        assert project.sql("SELECT * FROM overall") == [
            {"n": len(OLD + new), "shops": 2, "about": 2, "names": ["a", "c"]}
        ]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_damaged_or_missing_seal_is_reported_and_gives_no_smaller_total(project, calendar, tmp_path):
    expire_the_old(project, calendar)
    sealed = project.data / "archive/sales.sealed"
    shutil.copytree(sealed, tmp_path / "backup")

    def states():
        return [file for file in files(sealed) if "identity" not in duckdb.read_parquet(str(file)).columns]

    for damage in [
        lambda: flip_a_bit(*states()),
        lambda: states()[0].unlink(),
        lambda: flip_a_bit(max(sealed.glob("*.json"))),
        lambda: max(sealed.glob("*.json")).unlink(),
        lambda: shutil.rmtree(sealed),
    ]:
        damage()
        for command in [["verify"], ["recompute", "--full"], ["replay"]]:
            failed = project.run(*command, status=1)
            assert "sales.sealed" in failed.stdout + failed.stderr, command
        assert project.sql(DAILY, "batch") == daily(OLD + NEW)
        shutil.copytree(tmp_path / "backup", sealed, dirs_exist_ok=True)
    project.run("replay")
    assert_holds(project)


def storage(project):
    """The number of files and their bytes."""
    sizes = []
    for folder, _, names in os.walk(project.data):
        for name in names:
            with suppress(FileNotFoundError):
                sizes.append(Path(folder, name).stat().st_size)
    return len(sizes), sum(sizes)


def test_storage_levels_off_and_the_totals_are_of_everything_written(project, tmp_path):
    """With the default settings. A day passes in each round, so no grace keeps a file for long."""
    calendar, generations = Calendar(project, days_ago=400), 200 if FULL else 24
    # With a dedup key, each expired event would leave its identity.
    project.apply(SQL.replace("30d", "2d").replace("dedup_key = 'id'", "partition_by = 'day'"))
    server, written, sizes = project.up("batch,serving"), [], {}
    client = Client(server)
    while max(sizes, default=0) < generations:
        written += (events := sales(len(written), len(written) + 500))
        server.write("sales", events)
        calendar.pass_days(1)
        run_job(client, "vacuum")
        sizes[client.get("/v1/generations")["generations"][0]["number"]] = storage(project)
    assert server.stop() == 0

    def peak(column, start, end):
        return max(size[column] for number, size in sizes.items() if start < number / generations <= end)

    # The lists of jobs and of versions, and the Delta logs, take up to a hundred generations to fill.
    if FULL:
        assert peak(0, 0.75, 2) <= 1.1 * peak(0, 0.5, 0.75) and peak(1, 0.75, 2) <= 1.1 * peak(1, 0.5, 0.75)
    assert len(files(project.data / "archive")) + len(files(project.data / "events")) < 20
    assert project.value("SELECT count(*) FROM sales") <= 3 * 500

    query = VIEW.partition(" AS\n")[2].replace("CAST(sold AS DATE)", "left(sold, 10)").replace(";", " ORDER BY 1, 2")
    with duckdb.connect() as database:
        database.register("sales", pyarrow.Table.from_pylist(written))
        expected = database.sql(query).to_arrow_table().to_pylist()
    assert project.sql(DAILY) == expected
    restored = Project(tmp_path / "restored")
    for part in ["archive", "catalog"]:
        shutil.copytree(project.data / part, restored.data / part)
    restored.run("replay")
    assert restored.sql(DAILY) == expected
