"""`brackish test`, definitions in subfolders, and variables in their options."""

import json
import re

import pytest
from clients import Client
from connecting import ROLES, Site
from harness import REPOSITORY, Project
from sales import SQL, STREAM, VIEW, daily, sales

SALES = "id,sold,shop,amount\n1,2025-03-08T10:00:00Z,a,5\n2,2025-03-08T11:00:00Z,b,7\n3,2025-03-08T12:00:00Z,a,1\n"
DAILY = "day,shop,sales,amount\n2025-03-08,b,1,7\n2025-03-08,a,2,6\n"
EXAMPLES = sorted(folder.name for folder in (REPOSITORY / "examples").iterdir() if any(folder.glob("*.sql")))


def write(project, files):
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        project.write(name, text)


def add_test(project, name, files):
    write(project, {f"tests/{name}/{file}": text for file, text in files.items()})


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table_in(report):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines() if "|" in line]


def reports(done):
    """What was printed under each test that failed."""
    return dict(re.findall(r"^(\w+): FAILED\n((?:  .*\n)+)", done.stdout, re.MULTILINE))


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_has_tests_that_pass(name):
    assert Project(REPOSITORY / "examples" / name).run("test").stdout.endswith(" passed.\n")


def test_a_new_project_has_a_test_that_notices_a_changed_view(project):
    project.run("init")
    assert project.run("test").stdout == "by_day: ok\n1 test passed.\n"
    assert not project.data.exists()
    project.write("events.sql", (project.folder / "events.sql").read_text().replace("count(*)", "count(amount)"))
    assert "by_day: FAILED" in project.run("test", status=1).stdout


def test_a_difference_is_shown_and_the_other_tests_still_run(project):
    project.write("project.sql", SQL)
    wrong = "day,shop,amount\n2025-03-08,a,60\n2025-03-08,c,7\n"
    add_test(project, "bad", {"sales.csv": SALES, "expected/daily.csv": wrong})
    add_test(project, "good", {"sales.csv": SALES, "expected/daily.csv": DAILY, "README.md": "Notes", ".swap": "?"})
    for name in "good", "tests/good/":
        assert project.run("test", name).stdout == "good: ok\n1 test passed.\n"
    assert "did you mean `good`?" in project.refusal("test", "god")

    done = project.run("test", status=1)
    assert done.stdout.endswith("good: ok\n") and "1 of 2 tests failed" in done.stderr
    assert "daily: 1 row missing, 1 unexpected, 1 different" in done.stdout
    heading, *rows = table_in(done.stdout)
    assert heading == ["row", "day", "shop", "expected amount", "actual amount"]
    assert sorted(rows) == [
        ["different", "2025-03-08", "a", "60", "6"],
        ["missing", "2025-03-08", "c", "7", "NULL"],
        ["unexpected", "2025-03-08", "b", "NULL", "7"],
    ]


def test_inputs_in_several_files_count_in_order_and_once(project):
    project.write("project.sql", SQL + "CREATE STREAM stock (item TEXT PRIMARY KEY, count INT);")
    files = {
        "sales.1.jsonl": as_lines(sales(0, 200)),
        "sales.2.json": json.dumps(sales(150, 300)),
        "stock.1.csv": "item,count\n" + "".join(f"nail,{count}\n" for count in range(50)),
        "stock.2.csv": "item,count\nnail,-1\nbolt,2\nbolt,3\n",
        "expected/daily.jsonl": as_lines(daily(sales(0, 300))),
        "expected/stock.csv": "item,count\nbolt,3\nnail,-1\n",
    }
    add_test(project, "many", files)
    project.run("test")


def test_values_are_compared_as_their_types(project):
    view = """
        CREATE VIEW kinds AS
        SELECT sum(amount::DOUBLE) / 3 AS third, sum(amount)::DECIMAL(8,2) AS exact, min(sold) AS first,
               max(sold) - min(sold) AS span, array_agg(id ORDER BY id) AS ids, NULL::TEXT AS nothing,
               0.1::REAL AS small
        FROM sales;
    """
    project.write("project.sql", STREAM + view)
    right = {"third": 4.333333333334, "exact": 13, "first": "2025-03-08 11:00:00+01:00", "span": "02:00:00"}
    right |= {"ids": [1, 2, 3], "nothing": None, "small": 0.1}
    wrong = {"third": 4.33333, "ids": [1, 3, 2], "nothing": ""}
    for name, row in {"right": right, **{name: right | {name: value} for name, value in wrong.items()}}.items():
        add_test(project, name, {"sales.csv": SALES, "expected/kinds.jsonl": as_lines([row])})
    assert reports(project.run("test", status=1)).keys() == wrong.keys()


def test_what_is_wrong_with_a_test_is_named(project):
    project.write("project.sql", SQL + "CREATE VIEW ratio AS SELECT 1 / (amount - 5) AS ratio FROM sales;")
    assert "has no tests" in project.refusal("test")
    cases = {
        "did you mean `sales`?": {"sale.csv": SALES, "expected/daily.csv": DAILY},
        "did you mean `daily`?": {"expected/dayly.csv": DAILY},
        "no column `amuont`; did you mean `amount`?": {"expected/daily.csv": "shop,amuont\na,\n"},
        "sales.csv, line 5": {"sales.csv": SALES + "4,soon,a,1\n", "expected/daily.csv": DAILY},
        "daily.csv, line 2": {"sales.csv": SALES, "expected/daily.csv": "shop,sales\na,1.5\n"},
        "checks nothing": {"sales.csv": SALES},
        "zero": {"sales.csv": SALES, "expected/ratio.csv": "ratio\n1\n"},
        "0 rows missing, 2 unexpected": {"sales.csv": SALES, "expected/daily.csv": "day,shop\n"},
        "0 rows missing, 1 unexpected": {"sales.csv": SALES, "expected/sales.csv": "shop\na\nb\n"},
        "and 10 more": {"sales.jsonl": as_lines(sales(0, 30)), "expected/sales.csv": "id\n"},
    }
    for number, files in enumerate(cases.values()):
        add_test(project, f"t{number}", files)
    found = reports(project.run("test", status=1))
    for number, words in enumerate(cases):
        assert words in found[f"t{number}"]

    project.write("project.sql", SQL.replace("sum(amount)", "sum(amuont)"))
    assert project.refusal("test").count("project.sql:") == 1


def test_a_test_may_have_a_reference_table_of_its_own(project):
    towns = """
        CREATE TABLE shops (shop TEXT, town TEXT) WITH (file = 'lists/all.csv');
        CREATE MATERIALIZED VIEW towns AS SELECT town, count(*) AS n FROM sales JOIN shops USING (shop) GROUP BY town;
    """
    project.write("project.sql", STREAM + towns)
    own = {"shops.csv": "shop,town\na,Oslo\nb,Oslo\n", "expected/towns.csv": "town,n\nOslo,3\n"}
    add_test(project, "own", {"sales.csv": SALES, **own})
    project.run("test")
    write(project, {"lists/all.csv": "shop,town\nb,Bergen\n"})
    add_test(project, "shared", {"sales.csv": SALES, "expected/towns.csv": "town,n\nBergen,1\n"})
    project.run("test")


def test_tests_reach_no_server_and_leave_the_projects_data_alone(project):
    connectors = """
        CREATE SOURCE poller INTO sales WITH (connection = 'site');
        CREATE SINK copy WITH (connection = 'site') AS SELECT id FROM sales;
        CREATE ALERT always WITH (connection = 'site') AS SELECT 1 AS one;
    """
    with Site() as site:
        settings = f"[connections.site]\nurl = '{site.url}'\n"
        project.apply(SQL + connectors, settings)
        project.ingest("sales", sales(10, 20))
        add_test(project, "day", {"sales.csv": SALES, "expected/daily.csv": DAILY})
        project.run("test")
        assert project.value("SELECT count(*) FROM sales") == 10

        servers = f"""
            [log.kafka]
            bootstrap_servers = "{site.url.removeprefix("http://")}"
            properties = {{ "sasl.password" = "${{A_SECRET_THAT_IS_NOT_SET}}" }}
            [schema_registry]
            url = "{site.url}"
        """
        project.write("brackish.toml", settings + servers)
        foreign = "WITH (topic = 'theirs', format = 'avro-confluent', "
        project.write("project.sql", SQL.replace("WITH (", foreign) + connectors)
        project.run("test")
        assert not site.requests


def test_definitions_are_read_from_the_folders_that_the_settings_name(project):
    files = {
        "brackish.toml": "[definitions]\nfolders = ['streams', './views/', 'views/by_day']\n",
        "streams/sales.sql": STREAM,
        "views/by_day/daily.SQL": VIEW,
        "views/.drafts/next.sql": "not SQL",
        "scratch/queries.sql": "not SQL",
    }
    write(project, files)
    add_test(project, "day", {"sales.csv": SALES, "expected/daily.csv": DAILY})
    project.run("test")
    project.run("apply")
    assert Client(project.up()).get("/v1/definitions/daily")["file"] == "views/by_day/daily.SQL"

    write(project, {"views/by_day/daily.SQL": "CREATE VIEW daily AS SELECT nope FROM sales;"})
    assert "views/by_day/daily.SQL:1:" in project.refusal("apply")
    for folder in "missing", "..", ".", project.folder / "views":
        project.write("brackish.toml", f"[definitions]\nfolders = ['{folder}']\n")
        assert f"definitions.folders names `{folder}`" in project.refusal("apply")


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "with --url"])
def test_what_has_only_moved_is_not_dropped(project, tmp_path, is_remote):
    project.apply(SQL)
    project.ingest("sales", sales(0, 3))
    files = Project(tmp_path / "laptop", {"BRACKISH_URL": project.up().url}) if is_remote else project
    write(files, {"project.sql": STREAM, "views/deep/daily.sql": VIEW})
    for flags in [], ["--dry-run"], ["--accept-loss"]:
        assert "`daily` is now in views/deep/daily.sql" in files.refusal("apply", *flags)
    assert project.value("SELECT count(*) FROM daily") == 3

    files.write("brackish.toml", "[definitions]\nfolders = ['views']\n")
    assert "drop" not in files.run("apply").stdout
    assert project.value("SELECT count(*) FROM daily") == 3

    # A folder with settings of its own is another project.
    write(files, {"brackish.toml": "", "views/brackish.toml": ""})
    files.run("apply")
    assert "daily" in project.refusal("sql", "SELECT * FROM daily")


def test_options_take_variables_from_the_command_that_reads_the_files(project):
    sql = """
        -- ${IN_A_COMMENT}
        CREATE STREAM notes (id INT, text TEXT OPTIONS (path = '${NOTE_FIELD:-body}'))
        WITH (partitions = '${NOTE_PARTITIONS}', exclude = '${NOTE_EXCLUDE:-false}');
        CREATE VIEW literal AS SELECT '${NOTE_PARTITIONS}' AS text;
    """
    project.write("project.sql", sql)
    assert re.search(r"project.sql:4:.*NOTE_PARTITIONS is not set", project.refusal("apply"))
    project.env |= {"NOTE_PARTITIONS": "2", "NOTE_FIELD": "", "NOTE_EXCLUDE": "text = 'it''s spam'"}
    project.run("apply")
    project.ingest("notes", [{"id": 1, "body": "it's spam", "title": "one"}, {"id": 2, "body": "ham", "title": "two"}])
    assert project.sql("SELECT id, text FROM notes") == [{"id": 2, "text": "ham"}]
    assert project.value("SELECT text FROM literal") == "${NOTE_PARTITIONS}"
    assert "partitions = '2'" in project.value("SELECT sql FROM system.revisions WHERE is_live")

    project.env["NOTE_FIELD"] = "title"
    project.run("apply")
    assert project.sql("SELECT text FROM notes ORDER BY id") == [{"text": "one"}, {"text": "two"}]
    add_test(project, "titles", {"notes.csv": "id,title\n1,one\n", "expected/notes.csv": "id,text\n1,one\n"})
    project.run("test")


def test_a_server_never_gives_out_its_own_variables(project, tmp_path):
    def stream(name):
        return f"CREATE STREAM {name} (id INT, text TEXT) WITH (exclude = 'text = ''${{WORD}}''');"

    def excludes():
        found = client.get("/v1/definitions")
        assert "servers-secret" not in json.dumps(found)
        return {name: client.get(f"/v1/definitions/{name}")["options"]["exclude"] for name in ("sent", "put")}

    project.env["WORD"] = "servers-secret"
    project.apply("CREATE VIEW one AS SELECT 1 AS one;")
    client = Client(project.up(ROLES))
    assert client.define("put", stream("put")).status_code == 201
    client.call("POST", "/v1/apply", {"files": [{"path": "sent.sql", "text": stream("sent")}]})
    assert excludes() == {"sent": "text = '${WORD}'", "put": "text = '${WORD}'"}

    laptop = Project(tmp_path / "laptop", {"BRACKISH_URL": client.server.url, "WORD": "laptops"})
    laptop.apply(stream("sent"))
    assert excludes() == {"sent": "text = 'laptops'", "put": "text = '${WORD}'"}
    # Nor does a command beside the stores, which carries over what was defined through the API.
    project.write("project.sql", "CREATE VIEW one AS SELECT 2 AS one;")
    project.run("apply", "--accept-loss")
    assert client.get("/v1/definitions/put")["options"]["exclude"] == "text = '${WORD}'"
