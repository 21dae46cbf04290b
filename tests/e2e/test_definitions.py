"""`apply`: what it refuses, what it says, and what a change does to the answers."""

import re

import pytest

SALES = "CREATE STREAM sales (at TIMESTAMP, shop TEXT, amount INT);\n"
TOTALS = "CREATE MATERIALIZED VIEW totals AS SELECT shop, sum(amount) AS total FROM sales GROUP BY shop;\n"
EVENTS = [
    {"at": "2025-03-01T09:00:00Z", "shop": "a", "amount": 1, "till": 7},
    {"at": "2025-03-01T10:00:00Z", "shop": "a", "amount": 2, "till": 8},
    {"at": "2025-03-02T09:00:00Z", "shop": "b", "amount": 9, "till": 7},
]
VIEW = "CREATE MATERIALIZED VIEW v AS\n"

# » marks the word that the mistake must point at.
MISTAKES = [
    ("CREATE »STRAEM t (a INT)", "expected STREAM, VIEW, MATERIALIZED VIEW, TABLE, MODEL, SOURCE, SINK or ALERT"),
    ("»INSERT INTO sales VALUES (1)", "definitions only"),
    ("CREATE VIEW »sales AS SELECT 1", "already a stream, defined at a.sql:1"),
    ('CREATE STREAM »"../t" (a INT)', "a name has"),
    ("CREATE STREAM t (\n  a »TIMESTMP\n)", "did you mean `TIMESTAMP`?"),
    ("CREATE STREAM t (a INT,\r\n\t»A TEXT)", "declared twice"),
    ("CREATE STREAM t (»_offset INT)", "reserved"),
    ("CREATE STREAM t (a INT OPTIONS (path = »'a[x]'))", "not a path"),
    ("CREATE STREAM t (a INT) WITH (»partitons = 2)", "did you mean `partitions`?"),
    ("CREATE STREAM t (a INT) WITH (partitions = »0)", "from 1 to"),
    ("CREATE STREAM t (a INT) WITH (event_time = »'a')", "must be TIMESTAMP"),
    ("CREATE STREAM t (a INT) WITH (dedup_key = »'a')", "event_time"),
    ("CREATE STREAM t (a INT) WITH (time_zone = »'Mars/Olympus')", "not a time zone"),
    ("CREATE STREAM t (a INT) WITH (exclude = »'a + 1')", "true or false"),
    ("CREATE STREAM t (a INT) WITH (exclude = »'a > random()')", "`random`"),
    ("CREATE TABLE t (a INT) WITH (file = »'absent.csv')", "cannot open absent.csv"),
    (VIEW + "SELECT shop FROM »sails", "did you mean `sales`?"),
    (VIEW + "SELECT 'é' AS e, »amont FROM sales", "amount"),
    (VIEW + "SELECT »summ(amount) FROM sales", "did you mean `sum`"),
    (VIEW + "SELECT »sum(shop) FROM sales", "sum"),
    (VIEW + "SELECT shop, »amount FROM sales GROUP BY shop", "GROUP BY"),
    (VIEW + "SELECT »'open FROM sales", "Unterminated"),
    (VIEW + "SELECT count(*) FROM sales WHERE at > »now()", "use it in the query"),
    (VIEW + "SELECT shop, »current_date AS today FROM sales", "use it in the query"),
    ("CREATE VIEW v AS SELECT * FROM sales WHERE amount IN (SELECT »random())", "use it in the query"),
    ("CREATE VIEW v AS SELECT * FROM »v", "cannot read itself"),
    ("CREATE VIEW v AS SELECT * FROM w;\nCREATE VIEW w AS SELECT * FROM »v", "v reads w reads v"),
]
PAST_A_LIMIT = {
    "brackets": VIEW + "SELECT " + "(" * 5_000 + "1" + ")" * 5_000,
    "subqueries": VIEW + "SELECT * FROM " + "(SELECT * FROM " * 500 + "sales" + ")" * 500,
    "operators": VIEW + "SELECT " + " + ".join(["amount"] * 20_000) + " FROM sales",
    "unions": VIEW + " UNION ALL ".join(["SELECT shop FROM sales"] * 5_000),
    "lists": "CREATE STREAM t (a INT" + "[]" * 100 + ")",
    "columns": "CREATE STREAM t (" + ",\n".join(f"c{number} INT" for number in range(2_001)) + ")",
    "views on views": "CREATE VIEW v0 AS SELECT * FROM sales;"
    + "".join(f"CREATE VIEW v{number + 1} AS SELECT * FROM v{number};\n" for number in range(200)),
    "views that double": "CREATE VIEW v0 AS SELECT shop FROM sales;"
    + "".join(f"CREATE VIEW v{n + 1} AS SELECT * FROM v{n} UNION ALL SELECT * FROM v{n};\n" for n in range(30)),
    "file size": "-- " + "x" * (1 << 20),
}


def places(message):
    return [(file, int(line), int(column)) for file, line, column in re.findall(r"^(\S+):(\d+):(\d+): ", message, re.M)]


def marked(project, name, text):
    """Writes a file without its marks, and returns their places."""
    project.write(name, text.replace("»", ""))
    lines = enumerate(text.split("\n"), 1)
    return [(name, number, line.index("»") + 1) for number, line in lines if "»" in line]


def totals(project, read="strong"):
    return {row["shop"]: row["total"] for row in project.sql("SELECT * FROM totals", read)}


@pytest.fixture
def shop(project):
    project.apply(SALES + TOTALS)
    project.ingest("sales", EVENTS)
    return project


@pytest.mark.parametrize(("sql", "cause"), MISTAKES, ids=[sql.removeprefix(VIEW) for sql, _ in MISTAKES])
def test_a_mistake_points_at_its_file_line_and_word(project, sql, cause):
    project.write("a.sql", SALES)
    expected = marked(project, "b.sql", f"-- A comment.\n{sql};\n")
    message = project.refusal("apply")
    assert places(message) == expected and cause in message, message
    assert "Internal error" not in message


@pytest.mark.parametrize(
    ("bucket", "word"), [("date_trunc('dya', at)", "dya"), ("at AT TIME ZONE 'Europe/Londn'", "Europe/Londn")]
)
def test_a_bucket_that_no_event_could_fit_is_a_mistake(project, bucket, word):
    project.write("a.sql", f"{SALES}{VIEW}SELECT {bucket} AS bucket, count(*) AS n FROM sales GROUP BY 1")
    assert word in project.refusal("apply")


def test_all_mistakes_are_listed_at_once_and_nothing_changes(shop):
    expected = marked(
        shop,
        "a.sql",
        """CREATE STREAM t (
             a »INTT,
             b TEXT
           ) WITH (»colour = 'red');
           CREATE VIEW fine AS SELECT shop FROM sales;
           CREATE VIEW follows_from_another_mistake AS SELECT a FROM t;
           CREATE VIEW syntax »SELECT 1;
           CREATE VIEW name AS SELECT »price FROM sales;""",
    ) + marked(shop, "b.sql", "CREATE VIEW luck AS SELECT »random() AS r;")
    message = shop.refusal("apply")
    assert places(message) == expected and "5 mistakes" in message
    assert shop.status()["revision"] == 1
    assert "fine" in shop.refusal("sql", "SELECT * FROM fine")
    assert totals(shop) == {"a": 3, "b": 9}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_there_is_a_refusal_and_no_crash(project, name):
    project.write("a.sql", SALES + PAST_A_LIMIT[name])
    assert "limit of" in project.refusal("apply")


def test_statements_come_in_any_order_and_any_file(project):
    project.write("a.sql", "CREATE MATERIALIZED VIEW best AS SELECT max(total) AS total FROM totals; -- the end; or so")
    project.write("B.SQL", ("\ufeff" + TOTALS + ";/* ; */" + SALES.lower()).replace("\n", "\r\n"))
    project.write("empty.sql", "")
    project.write(".#a.sql", "an editor's leftover")
    project.run("apply")
    project.ingest("sales", EVENTS)
    assert project.value("SELECT total FROM best") == 9


def test_moving_and_reformatting_statements_changes_nothing(shop):
    shop.write("views.sql", "-- Moved here.\n" + TOTALS.replace(" ", "\n  "))
    assert "No changes" in shop.apply(SALES).stdout
    assert shop.status()["revision"] == 1


def test_the_clock_and_chance_are_fine_in_queries(shop):
    assert shop.value("SELECT count(*) FROM sales WHERE at < now() AND random() < 1") == 3


def test_a_dry_run_lists_the_changes_and_makes_none(shop):
    shop.write("project.sql", SALES.replace("INT", "BIGINT") + "CREATE VIEW shops AS SELECT shop FROM sales")
    changes = {"change stream sales", "add view shops", "drop materialized view totals"}
    assert changes < set(shop.run("apply", "--dry-run").stdout.splitlines())
    assert totals(shop) == {"a": 3, "b": 9}
    assert shop.status()["revision"] == 1
    assert changes < set(shop.run("apply").stdout.splitlines())
    assert "totals" in shop.refusal("sql", "SELECT * FROM totals")
    shop.write("wrong.sql", "CREATE VIEW v AS SELECT price FROM sales")
    assert "wrong.sql:1:25" in shop.refusal("apply", "--dry-run")


def test_a_reference_table_is_copied_at_apply(shop):
    sql = f"""{SALES}
        CREATE TABLE shops (shop TEXT, town TEXT) WITH (file = 'shops.csv', encoding = 'windows-1252');
        CREATE MATERIALIZED VIEW totals AS
        SELECT town AS shop, sum(amount) AS total FROM sales JOIN shops USING (shop) GROUP BY town"""
    file = shop.write("shops.csv", "Shop;Town\na;Malmö\nb;Lund\n".encode("cp1252"))
    shop.apply(sql)
    file.unlink()
    shop.ingest("sales", EVENTS[:1])
    shop.run("recompute", "--full")
    assert totals(shop) == {"Malmö": 4, "Lund": 9}

    shop.write("shops.csv", "shop,town\na,Lund\nb\n")
    assert "shops.csv, line 3" in shop.refusal("apply")
    shop.write("shops.csv", "shop,town\na,Lund\nb,Lund\n")
    assert totals(shop) == {"Malmö": 4, "Lund": 9}
    assert "change table shops" in shop.run("apply").stdout
    assert totals(shop) == {"Lund": 13}


def test_a_change_to_a_view_reaches_those_built_on_it_for_all_history(project):
    def define(threshold):
        large = f"CREATE VIEW large AS SELECT * FROM sales WHERE amount > {threshold};"
        project.apply(SALES + large + TOTALS.replace("sales", "large"))

    define(0)
    project.ingest("sales", EVENTS)
    project.run("recompute")
    project.ingest("sales", EVENTS)
    define(1)
    assert totals(project) == totals(project, "live") == {"a": 4, "b": 18}


def test_a_corrected_stream_brings_back_fields_and_records(shop):
    shop.ingest("sales", [{"shop": "b", "amount": 0.5, "till": 9}], "--keep-bad")
    shop.run("recompute")
    assert totals(shop) == {"a": 3, "b": 9}
    shop.apply(SALES.replace("amount INT", "amount DOUBLE, till INT") + TOTALS)
    assert totals(shop) == {"a": 3, "b": 9.5}
    assert shop.value("SELECT sum(till) FROM sales") == 31
    assert shop.sql("SELECT * FROM system.set_aside") == []


def test_a_dropped_stream_comes_back_with_its_history(shop):
    shop.write("project.sql", TOTALS)
    assert "there is no stream, table or view `sales`" in shop.refusal("apply")
    shop.write("project.sql", "CREATE STREAM other (a INT)")
    assert "drop stream sales" in shop.run("apply", "--accept-loss").stdout
    assert "no stream `sales`" in shop.refusal("ingest", "sales", "-", stdin='{"shop": "a"}')
    shop.run("vacuum")
    shop.apply(SALES + TOTALS + "CREATE STREAM other (a INT)")
    assert totals(shop) == {"a": 3, "b": 9}
