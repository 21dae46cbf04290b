"""Changing the definitions of a project that has history: the preview, the switch, and the way back."""

import csv
import itertools
import json
import re

import pytest
from background import Writer, call, repeating
from harness import wait_until
from sales import SQL, STREAM, assert_holds, files, sale, sales

PRICE = 7
PRICED = """
CREATE VIEW priced AS SELECT shop, amount * {} AS amount FROM sales;
CREATE MATERIALIZED VIEW by_shop AS SELECT shop, count(*) AS sales, sum(amount) AS amount FROM priced GROUP BY shop;
CREATE MATERIALIZED VIEW overall AS SELECT count(*) AS sales, sum(amount) AS amount FROM priced;
"""
BOTH_VIEWS = "SELECT shop, sales, amount FROM by_shop UNION ALL SELECT NULL, sales, amount FROM overall"

ORDERS = "CREATE STREAM orders (shop TEXT, amount INT);\n"
TOTALS = "CREATE MATERIALIZED VIEW totals AS SELECT shop, sum(amount) AS total FROM orders {} GROUP BY shop;\n"
OLD, NEW = TOTALS.format("WHERE amount < 100"), TOTALS.format("WHERE amount > 0")
# From OLD to NEW, five shops change, four come, two go and one stays.
AMOUNTS = {
    **{f"changed{n}": [1, 100 + n] for n in range(5)},
    **{f"added{n}": [200 + n] for n in range(4)},
    **{f"removed{n}": [-1 - n] for n in range(2)},
    "same": [5],
}
OLD_TOTALS = {shop: total for shop, some in AMOUNTS.items() if (total := sum(n for n in some if n < 100))}
NEW_TOTALS = {shop: total for shop, some in AMOUNTS.items() if (total := sum(n for n in some if n > 0))}


def totals(project, read="strong"):
    return {row["shop"]: row["total"] for row in project.sql("SELECT * FROM totals", read)}


def manifest(project):
    return json.loads(max((project.data / "generations").glob("*.json")).read_text())


def stored(project):
    return {
        path for name in ("archive", "catalog", "events", "generations") for path in files(project.data / name, "*")
    }


def table_rows(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")]


@pytest.fixture
def orders(project):
    """Half of the orders are in a generation, and the rest only in the log."""
    events = [{"shop": shop, "amount": amount} for shop, amounts in AMOUNTS.items() for amount in amounts]
    project.apply(ORDERS + OLD)
    project.ingest("orders", events[::2])
    project.run("recompute")
    project.ingest("orders", events[1::2])
    return project


class Reader:
    """Every sale has one price, so each row tells which definition made it."""

    def __init__(self, server, writer, path, body=None):
        self.ask, self.writer = lambda: call(server, path, body), writer
        self.is_strong = body is not None and body["read"] == "strong"
        self.factors, self.count = [], 0

    def __call__(self):
        at_least = self.writer.end if self.is_strong else self.count
        rows = self.ask()["rows"]
        factors = {row["amount"] / (PRICE * row["sales"]) for row in rows}
        assert len(factors) == 1, rows
        self.factors += factors
        self.count = sum(row["sales"] for row in rows if row["shop"])
        assert at_least <= self.count <= self.writer.end + 5, rows
        assert all(row["sales"] == self.count for row in rows if not row["shop"]), rows


def test_a_view_is_corrected_and_rolled_back_under_load_and_every_answer_is_wholly_old_or_new(project):
    project.apply(STREAM + PRICED.format(100), "[batch]\narchive_every = '500ms'\nrecompute_every = '2s'\n")
    project.ingest("sales", [event | {"amount": PRICE} for event in sales(0, 1000)])
    project.run("recompute")
    server = project.up()
    writer = Writer(server, 1000, amount=PRICE)
    readers = [Reader(server, writer, "/v1/sql", {"sql": BOTH_VIEWS, "read": read}) for read in ("live", "strong")]
    readers.append(Reader(server, writer, "/v1/views/by_shop"))

    def factor_now():
        [row] = call(server, "/v1/views/overall")["rows"]
        return row["amount"] / (PRICE * row["sales"])

    with repeating(writer, *readers) as wait_for_turns:
        wait_for_turns()
        project.write("project.sql", STREAM + PRICED.format(1))
        assert "View by_shop: 0 rows added, 0 removed, 3 changed" in project.run("apply", "--dry-run").stdout
        assert factor_now() == 100
        project.run("apply")
        assert factor_now() == 1
        wait_for_turns()
        project.run("rollback")
        assert factor_now() == 100
        wait_for_turns()

    for reader in readers:
        assert [factor for factor, _ in itertools.groupby(reader.factors)] == [100, 1, 100]
    assert server.sql("SELECT * FROM overall", read="strong") == [
        {"sales": writer.end, "amount": 100 * PRICE * writer.end}
    ]
    assert "ERROR" not in server.log.read_text()


def test_a_dry_run_counts_the_rows_shows_a_few_of_each_kind_and_stores_nothing(orders):
    orders.write("project.sql", ORDERS + NEW)
    before = stored(orders)
    report = orders.run("apply", "--dry-run").stdout

    assert "change materialized view totals" in report.splitlines()
    assert "View totals: 4 rows added, 2 removed, 5 changed, 1 the same" in report
    assert table_rows(report) == [
        ["change", "shop", "old_total", "new_total"],
        *(["changed", f"changed{n}", "1", str(101 + n)] for n in range(3)),
        *(["added", f"added{n}", "NULL", str(200 + n)] for n in range(3)),
        *(["removed", f"removed{n}", str(-1 - n), "NULL"] for n in range(2)),
    ]
    assert stored(orders) == before
    assert totals(orders) == OLD_TOTALS


def test_a_dry_run_tells_of_views_and_columns_that_come_and_go(orders):
    wider = OLD.replace("sum(amount) AS total", "count(*) AS n")
    more = "CREATE VIEW shops AS SELECT DISTINCT shop FROM orders;"
    orders.write("project.sql", ORDERS + wider + more)
    report = orders.run("apply", "--dry-run").stdout
    assert "columns added: n" in report and "columns removed: total" in report
    assert "View shops: 12 rows added, 0 removed" in report

    orders.write("project.sql", ORDERS)
    assert "View totals: 0 rows added, 8 removed" in orders.run("apply", "--dry-run").stdout
    orders.write("project.sql", ORDERS + OLD)
    assert orders.run("apply", "--dry-run").stdout == "No changes.\n"


def test_diff_exports_every_row_that_apply_then_changes(orders):
    orders.write("project.sql", ORDERS + NEW)
    expected = [
        {"change": shop[:-1], "shop": shop, "old_total": OLD_TOTALS.get(shop), "new_total": NEW_TOTALS.get(shop)}
        for shop in sorted(AMOUNTS.keys() - {"same"})
    ]
    assert json.loads(orders.run("apply", "--diff", "totals", "--format", "json").stdout) == expected
    as_text = [{name: str(value or "") for name, value in row.items()} for row in expected]
    assert list(csv.DictReader(orders.run("apply", "--diff", "Totals").stdout.splitlines())) == as_text
    assert "no view `absent`" in orders.refusal("apply", "--diff", "absent")
    assert totals(orders) == OLD_TOTALS

    orders.run("apply")
    assert totals(orders) == NEW_TOTALS
    assert json.loads(orders.run("apply", "--diff", "totals", "--format", "json").stdout) == []


def test_a_widened_column_is_compared_exactly(project):
    sql = ORDERS + "CREATE VIEW large AS SELECT DISTINCT amount FROM orders"
    project.apply(sql)
    project.ingest("orders", [{"amount": 1}, {"amount": 2**53 + 1}], "--keep-bad")
    project.write("project.sql", sql.replace("INT)", "BIGINT)"))
    assert project.run("apply", "--diff", "large").stdout == f"change,amount\nadded,{2**53 + 1}\n"


def test_only_what_a_change_reaches_is_rebuilt(project):
    def define(factor, stream=STREAM):
        """Returns the plan, and the files of view states and of each stream's events that the generation has."""
        other = "CREATE MATERIALIZED VIEW dearest AS SELECT max(amount) AS amount FROM sales;"
        plan = project.apply(stream + PRICED.format(factor) + other + ORDERS + OLD).stdout.splitlines()[:-1]
        states = {fold["Ok"]["file"]["path"] for fold in manifest(project)["folds"].values()}
        return set(plan), states, {name: files(project.data / "events" / name) for name in ("sales", "orders")}

    define(1)
    project.ingest("sales", sales(0, 50))
    project.ingest("orders", [{"shop": "a", "amount": 1}])
    project.run("recompute")
    _, states, events = define(1)
    assert len(states) == 4

    plan, new_states, new_events = define(2)
    above = {"rebuild materialized view by_shop", "rebuild materialized view overall"}
    assert plan == {"change view priced", *above}
    assert (len(states & new_states), new_events) == (2, events)

    plan, new_states, new_events = define(2, STREAM.replace("amount INT", "amount BIGINT"))
    assert plan == {"change stream sales", "rebuild materialized view dearest", *above}
    assert (len(states & new_states), new_events["orders"]) == (1, events["orders"])
    assert new_events["sales"] > events["sales"]


def test_dropping_a_stream_needs_a_flag_and_keeps_even_the_records_that_were_not_archived(orders):
    orders.write("project.sql", STREAM)
    assert "needs --accept-loss: the stream `orders` is dropped" in orders.run("apply", "--dry-run").stdout
    message = orders.refusal("apply")
    assert "`orders` is dropped" in message and "brackish apply --accept-loss" in message
    assert totals(orders) == OLD_TOTALS

    assert "`orders` is dropped" in orders.run("apply", "--accept-loss").stderr
    assert "orders" in orders.refusal("sql", "SELECT * FROM orders")
    orders.run("vacuum")
    for file in orders.data.glob("log.sqlite*"):
        file.unlink()
    orders.run("replay")
    orders.run("rollback")
    orders.run("replay")
    assert totals(orders) == OLD_TOTALS


def test_a_change_that_makes_events_bad_needs_a_flag_and_can_be_undone(project):
    events = [{**event, "shop": str(event["id"]) if event["id"] % 10 else "web"} for event in sales(0, 40)]
    project.apply(SQL)
    project.ingest("sales", events[:20])
    project.run("recompute")
    project.ingest("sales", [*events[20:], {"id": "bad either way"}], "--keep-bad")
    project.write("project.sql", SQL.replace("shop TEXT", "shop INT"))

    report = project.run("apply", "--dry-run").stdout
    assert re.search(r"Stream sales: from 40 events \+ 1 bad .* to 36 events \+ 5 bad", report)
    message = project.refusal("apply")
    for part in ["4 of the records of `sales`", "offset", "web", "--accept-loss"]:
        assert part in message and part in report
    assert project.status()["revision"] == 1

    project.run("apply", "--accept-loss")
    assert project.value("SELECT count(*) FROM sales") == 36
    project.run("rollback")
    assert_holds(project, events, "batch")


DAY = "2025-03-04T00:00:00Z"
# The stream before and after, two records, why the second is set aside at first, and their `x` in the end.
CORRECTIONS = {
    "type": ("(x INT)", "(x DOUBLE)", [{"x": 1}, {"x": 2.5}], "bad", [1, 2.5]),
    "path": (
        "(id INT, x INT NOT NULL)",
        "(id INT, x INT OPTIONS (path = 'a.x'))",
        [{"id": 1, "x": 1}, {"id": 2, "a": {"x": 2}}],
        "bad",
        [2, None],
    ),
    "format": (
        "(x DATE OPTIONS (format = '%m/%d/%Y'))",
        "(x DATE OPTIONS (format = '%d/%m/%Y'))",
        [{"x": "03/04/2025"}, {"x": "25/04/2025"}],
        "bad",
        ["2025-04-03", "2025-04-25"],
    ),
    "event time": (
        "(x INT, paid TIMESTAMP, sold TIMESTAMP) WITH (event_time = 'paid')",
        "(x INT, paid TIMESTAMP, sold TIMESTAMP) WITH (event_time = 'sold')",
        [{"x": 1, "paid": "2025-04-01T00:00:00Z", "sold": DAY}, {"x": 2, "sold": DAY}],
        "bad",
        [1, 2],
    ),
    "dedup key": (
        "(x INT, id INT, at TIMESTAMP) WITH (event_time = 'at', dedup_key = 'id')",
        "(x INT, id INT, at TIMESTAMP) WITH (event_time = 'at', dedup_key = 'id, x')",
        [{"x": 1, "id": 1, "at": DAY}, {"x": 2, "id": 1, "at": DAY}],
        "duplicate",
        [1, 2],
    ),
    "exclude": (
        "(x INT) WITH (exclude = 'x > 1')",
        "(x INT) WITH (exclude = 'x > 9')",
        [{"x": 1}, {"x": 2}],
        "excluded",
        [1, 2],
    ),
}


@pytest.mark.parametrize("name", CORRECTIONS)
def test_a_corrected_stream_is_decoded_again_and_what_was_set_aside_comes_back(project, name):
    old, new, records, kind, values = CORRECTIONS[name]
    sql = "CREATE STREAM s {}; CREATE MATERIALIZED VIEW v AS SELECT x, count(*) AS n FROM s GROUP BY x".format
    project.apply(sql(old))
    project.ingest("s", records, "--keep-bad")
    project.run("recompute")
    assert project.sql("SELECT kind FROM system.set_aside") == [{"kind": kind}]

    project.apply(sql(new))
    assert project.sql("SELECT * FROM v ORDER BY x", "batch") == [{"x": x, "n": 1} for x in values]
    assert project.sql("SELECT kind FROM system.set_aside") == []


def test_an_added_column_is_filled_in_and_a_stricter_key_or_exclude_sets_events_aside_with_no_flag(project):
    events = [event | {"till": event["id"] % 5, "sold": DAY} for event in sales(0, 30)]
    project.apply(SQL)
    project.ingest("sales", events[:15])
    project.run("recompute")
    project.ingest("sales", events[15:])

    wider = SQL.replace("amount INT", "amount INT, till INT")
    project.apply(wider)
    assert project.sql("SELECT * FROM sales ORDER BY id") == events
    project.apply(wider.replace("dedup_key = 'id'", "dedup_key = 'till', exclude = 'till = 0'"))
    assert project.sql("SELECT till FROM sales ORDER BY till") == [{"till": till} for till in (1, 2, 3, 4)]
    assert project.status()["streams"][0]["set_aside"] == {"bad": 0, "duplicate": 20, "excluded": 6}


def test_a_revision_that_is_not_built_yet_does_not_answer_until_apply_or_up_builds_it(orders):
    def interrupt(sql):
        """Leaves what a kill between the revision and its generation leaves."""
        orders.apply(sql)
        max((orders.data / "generations").glob("*.json")).unlink()

    interrupt(ORDERS + NEW)
    assert "revision 1 answers until 2 is built" in orders.run("sql", "SELECT 1").stderr
    assert totals(orders) == OLD_TOTALS
    assert orders.value("SELECT revision FROM system.revisions WHERE is_live") == 1
    assert "Revision 2 is live" in orders.run("apply").stdout
    assert totals(orders) == NEW_TOTALS

    interrupt(ORDERS + OLD)
    orders.up("batch")
    wait_until(lambda: totals(orders) == OLD_TOTALS, "the batch role to build revision 3")


def test_rollback_undoes_the_last_change_for_later_events_too_and_a_second_one_undoes_that(orders):
    orders.apply(ORDERS + NEW)
    orders.ingest("orders", [{"shop": "same", "amount": -2}])
    assert "2 rows added, 4 removed, 6 changed" in orders.run("rollback", "--dry-run").stdout
    assert len(json.loads(orders.run("rollback", "--diff", "totals", "--format", "json").stdout)) == 12
    assert totals(orders) == NEW_TOTALS

    done = orders.run("rollback")
    assert "Revision 3 is live" in done.stdout and "*.sql files were left" in done.stderr
    assert totals(orders, "batch") == OLD_TOTALS | {"same": 3}
    assert (orders.folder / "project.sql").read_text() == ORDERS + NEW
    orders.run("rollback")
    assert totals(orders) == NEW_TOTALS


def test_rollback_to_a_numbered_revision_brings_back_its_reference_table(project):
    sql = f"""{ORDERS} CREATE TABLE shops (shop TEXT, town TEXT) WITH (file = 'shops.csv');
        CREATE MATERIALIZED VIEW totals AS
        SELECT town AS shop, sum(amount) AS total FROM orders JOIN shops USING (shop) GROUP BY town"""
    for town in ("Lund", "Oslo"):
        file = project.write("shops.csv", f"shop,town\na,{town}\n")
        project.apply(sql, "[batch]\ngrace = '0s'\nkeep_generations = 1\n")
    project.apply(ORDERS)
    file.unlink()
    project.ingest("orders", [{"shop": "a", "amount": 4}])
    project.run("vacuum")

    for revision, town in [(1, "Lund"), (2, "Oslo")]:
        project.run("rollback", revision)
        assert totals(project) == {town: 4}


def test_rollback_goes_back_past_a_growth_of_the_partitions(project):
    project.apply(SQL)
    project.apply(SQL.replace("dedup_key", "partitions = 8, dedup_key"))
    project.ingest("sales", sales(0, 40))
    project.run("rollback")
    project.ingest("sales", sales(40, 80))
    assert_holds(project, sales(0, 80))


def test_a_rollback_that_leads_nowhere_changes_nothing(project):
    project.write("project.sql", ORDERS)
    assert "brackish apply" in project.refusal("rollback")
    project.run("apply")
    assert "nothing to return to" in project.refusal("rollback")
    project.apply(ORDERS + OLD)
    for number in (0, 3):
        assert f"no revision {number}; they run from 1 to 2" in project.refusal("rollback", number)
    for word in ("-1", "1.5", "last"):
        project.run("rollback", word, status=2)
    assert "No changes" in project.run("rollback", 2).stdout
    assert project.value("SELECT count(*) FROM system.revisions") == 2


def test_revisions_tell_who_changed_what_and_when_and_their_text_can_be_applied(project):
    # Its last statement has no semicolon, and ends in a comment.
    project.write("a.sql", ORDERS.replace(";\n", " -- the till's"))
    for author, change in [("Ada", OLD), ("Åke", NEW)]:
        project.env["BRACKISH_AUTHOR"] = author
        project.apply(change)
    del project.env["BRACKISH_AUTHOR"]
    project.run("rollback")

    rows = project.sql("SELECT * FROM system.revisions ORDER BY applied_at")
    assert [(row["revision"], row["changes"], row["restores"], row["is_live"]) for row in rows] == [
        (1, "add stream orders, add materialized view totals", None, False),
        (2, "change materialized view totals", None, False),
        (3, "change materialized view totals", 1, True),
    ]
    assert [row["author"] for row in rows[:2]] == ["Ada", "Åke"] and rows[2]["author"] not in ("", "Åke")
    assert project.up("serving").sql("SELECT * FROM system.revisions ORDER BY applied_at") == rows
    (project.folder / "a.sql").unlink()
    assert "No changes" in project.apply(rows[2]["sql"]).stdout


def test_a_limit_in_a_definition_settles_ties_by_the_other_columns_and_keeps_its_order(project):
    project.apply(f"""{STREAM}
        CREATE MATERIALIZED VIEW tied AS SELECT id, count(*) AS n FROM sales GROUP BY id ORDER BY n DESC LIMIT 2;
        CREATE MATERIALIZED VIEW latest AS SELECT DISTINCT ON (id) id, amount FROM sales ORDER BY id DESC LIMIT 2""")
    project.ingest("sales", [sale(number) for number in range(29, -1, -1)])
    for read in ("strong", "batch"):
        assert project.sql("SELECT id FROM tied ORDER BY id", read) == [{"id": 0}, {"id": 1}]
        assert project.sql("SELECT id FROM latest ORDER BY id", read) == [{"id": 28}, {"id": 29}]
        project.run("recompute")
