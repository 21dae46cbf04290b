"""Streams with a primary key. `tests/sql/keyed.slt` has the rules for versions, and `tests/servers` the tombstones."""

import json

import pytest
from connecting import hive
from deltalake import DeltaTable
from documents import forge
from harness import wait_until

ORDERS = "CREATE STREAM orders (id INT PRIMARY KEY, total INT, op TEXT) WITH (deleted = 'op = ''d''', partitions = 1);"
TOTAL = "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS orders, sum(total) AS total FROM orders;"
EVENTS = [{"id": 1, "total": 5}, {"id": 2, "total": 7}, {"id": 1, "total": 6}, {"id": 2, "op": "d"}]


def totals(project, read="strong"):
    return {row["id"]: row["total"] for row in project.sql("SELECT * FROM orders", read)}


def archived(project):
    return DeltaTable(project.data / "events/orders").to_pyarrow_table(engine="datafusion").to_pylist()


MISTAKES = {
    "STREAM s (a INT, PRIMARY KEY (b))": "no column `b`",
    "STREAM s (a INT, PRIMARY KEY (a, a))": "`a` is in the key twice",
    "STREAM s (a INT PRIMARY KEY, b INT PRIMARY KEY)": "PRIMARY KEY (a, b)",
    "STREAM s (a DOUBLE PRIMARY KEY)": "cannot be in a key",
    "STREAM s (a INT PRIMARY KEY, _deleted BOOLEAN)": "`_deleted` is reserved",
    "STREAM s (a INT, v INT) WITH (version = 'v')": "needs a PRIMARY KEY",
    "STREAM s (a INT PRIMARY KEY, v TEXT) WITH (version = 'v')": "must be INT, BIGINT",
    "STREAM s (a INT PRIMARY KEY) WITH (version = 'a')": "the same in all versions",
    "STREAM s (a INT PRIMARY KEY) WITH (deleted = 'gone')": "deleted: ",
    "STREAM s (a INT PRIMARY KEY) WITH (dedup_key = 'a')": "one row for each key already",
    "TABLE t (a INT PRIMARY KEY) WITH (file = 't.csv')": "write CREATE STREAM",
    "VIEW v AS SELECT * FROM changes('order')": "did you mean `orders`",
}


@pytest.mark.parametrize("statement", MISTAKES)
def test_a_mistake_is_named(project, statement):
    project.write("project.sql", f"{ORDERS} CREATE {statement};")
    message = project.refusal("apply")
    assert MISTAKES[statement] in message and "2 mistakes" not in message, message


def test_columns_may_still_have_the_names_of_its_words(project):
    project.apply("CREATE STREAM s (primary INT, key INT, _deleted BOOLEAN)")
    project.ingest("s", [{"primary": 1, "key": 2, "_deleted": True}] * 2)
    assert project.value('SELECT sum("primary" + key) FROM s WHERE _deleted') == 6


def test_an_event_that_names_no_row_or_version_changes_none(project):
    project.apply("CREATE STREAM s (id INT PRIMARY KEY, v DATE, n INT) WITH (version = 'v', deleted = '1 / n = 1')")
    day = "2025-01-01"
    assert "`id`" in project.refusal("ingest", "s", "-", stdin=json.dumps({"v": day}))
    project.ingest("s", [{"id": 1, "v": day, "n": 5}, {"id": 1, "n": 6}, {"id": 1, "v": day, "n": 0}], "--keep-bad")
    assert project.value("SELECT n FROM s") == 5
    [no_version, failed] = [row["reason"] for row in project.sql('SELECT * FROM system.set_aside ORDER BY "offset"')]
    assert "`v`" in no_version and "`deleted` failed" in failed
    project.run("verify")


def test_a_key_ends_at_its_latest_write_in_whichever_partition(project):
    ids = range(20)

    def write(total, some=ids, *flags):
        file = project.write(f"{total}.jsonl", "".join(json.dumps({"id": id, "total": total}) + "\n" for id in some))
        project.run("ingest", "orders", file, *flags)

    project.apply(ORDERS.replace("= 1", "= 2") + TOTAL)
    write(1)
    project.run("recompute")
    project.apply(ORDERS.replace("= 1", "= 3") + TOTAL)
    write(2)
    write(3, ids[:10], "--backfill")
    write(4, ids[:5])
    project.ingest("orders", [{"id": id, "op": "d"} for id in (0, 7, 15)])
    expected = {id: 4 if id < 5 else 3 if id < 10 else 2 for id in ids if id not in (0, 7, 15)}
    for command in ["recompute"], ["recompute", "--full"], ["replay"]:
        project.run(*command)
        assert totals(project, "batch") == expected
    logged = {(event["id"], event["_partition"]) for event in archived(project) if event["_epoch"] > 0}
    assert len(logged) > len(ids), "no key has moved"
    assert "Keyed stream orders: 17 rows, as served" in project.run("verify").stdout


def test_a_key_can_be_added_to_a_stream_with_history_and_taken_back(project):
    project.apply("CREATE STREAM orders (id INT, total INT, op TEXT) WITH (partitions = 1);" + TOTAL)
    project.ingest("orders", EVENTS)
    project.write("project.sql", ORDERS + TOTAL)
    report = project.run("apply", "--dry-run").stdout
    assert "View total: " in report and "The rows of orders: 0 rows added, 3 removed, 0 changed, 1 the same" in report
    assert len(project.run("apply", "--diff", "orders").stdout.splitlines()) == 1 + 3
    assert "warning" not in project.run("apply").stderr
    assert project.sql("SELECT * FROM total", "batch") == [{"orders": 1, "total": 6}]
    assert [event["_offset"] for event in archived(project) if event["_deleted"]] == [3]
    project.run("rollback")
    assert project.sql("SELECT * FROM total", "batch") == [{"orders": 4, "total": 18}]


def test_apply_warns_of_a_new_key_whose_events_have_no_order(project):
    project.apply("CREATE STREAM s (id INT PRIMARY KEY, email TEXT, n INT)")
    project.ingest("s", [{"id": n, "email": "a", "n": n} for n in range(8)])
    by_email = "CREATE STREAM s (id INT, email TEXT PRIMARY KEY, n INT)"
    assert "`s` has a new PRIMARY KEY and no `version`" in project.apply(by_email).stderr
    project.run("rollback")
    assert "warning" not in project.apply(by_email + " WITH (version = 'n')").stderr
    assert project.value("SELECT n FROM s") == 7


def test_a_view_that_a_row_fails_works_again_once_the_row_is_corrected(project):
    project.apply(ORDERS + "CREATE MATERIALIZED VIEW shares AS SELECT id, 100 / total AS share FROM orders;")
    project.ingest("orders", [{"id": 1, "total": 0}])
    project.run("recompute")
    assert "Divide by zero" in project.refusal("sql", "SELECT * FROM shares")
    assert [failure["name"] for failure in project.status(exit_status=1)["failures"]] == ["shares"]
    project.ingest("orders", [{"id": 1, "total": 4}])
    assert project.value("SELECT share FROM shares") == 25


def test_verify_finds_rows_that_are_not_the_newest(project):
    def latest():
        path = max((project.data / "generations").glob("*.json"))
        return path, json.loads(path.read_text())

    project.apply(ORDERS)
    project.ingest("orders", EVENTS[:2])
    project.run("recompute")
    _, earlier = latest()
    project.ingest("orders", EVENTS[2:])
    project.run("recompute")
    path, manifest = latest()
    forge(path, manifest | {"folds": earlier["folds"]})
    report = project.run("verify", status=1).stdout
    assert "Keyed stream orders DIFFERS" in report and "1 row wrong, 0 missing and 1 too many" in report


def test_a_server_has_its_rows_its_events_and_its_key(project):
    project.apply(ORDERS + "CREATE VIEW history AS SELECT * FROM changes('orders');")
    server = project.up()
    server.write("orders", EVENTS)
    assert server.get("/v1/views/orders?id=1&read=strong").json()["rows"] == [{"id": 1, "total": 6, "op": None}]
    assert server.get("/v1/views/orders?id=2&read=strong").json()["rows"] == []
    latest = server.get("/v1/streams/orders/events", params={"where": "orders.id = 2"}).json()["rows"]
    assert [(row["total"], row["_deleted"]) for row in latest] == [(None, True), (7, False)]
    assert server.get("/v1/definitions/orders").json()["primary_key"] == ["id"]
    assert server.get("/v1/definitions/history").json()["reads"] == ["orders"]


def test_sinks_and_models_read_its_changes(project):
    readers = """
        CREATE SINK audit WITH (connection = 'lake', every = '1s') AS
        SELECT id, _deleted AS gone FROM changes('orders');
        CREATE MODEL cancelled WITH (label = 'y') AS SELECT _deleted AS y, id FROM changes('orders');"""
    project.apply(ORDERS + readers, '[connections.lake]\nurl = "file:lake"')
    project.ingest("orders", EVENTS)
    project.run("recompute")
    assert project.status()["models"][0]["trained_examples"] == 4
    project.up("connectors")
    wait_until(lambda: len(hive(project.folder / "lake/audit")) == 4, "the deliveries")
    delivered = [(row["id"], row["gone"]) for row in hive(project.folder / "lake/audit")]
    assert sorted(delivered) == [(1, False), (1, False), (2, False), (2, True)]
