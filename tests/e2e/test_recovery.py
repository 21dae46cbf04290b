"""What is derived comes back from the archive, a lost log is a clear stop, and a view fails alone."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from deltalake import DeltaTable
from harness import wait_until
from sales import DAILY, SQL, assert_holds, daily, files, sale, sales, store_links, wait_for_links, wait_for_no_failure

ALL = sales(0, 200)


@pytest.fixture
def halfway(project):
    """Half of the events are in a generation, and the other half in the log and in stored links."""
    project.apply(SQL)
    project.ingest("sales", ALL[:100])
    project.run("recompute")
    project.ingest("sales", ALL[100:])
    store_links(project)
    return project


def delete_database(project, name):
    for file in project.data.glob(f"{name}.sqlite*"):
        file.unlink()


def change_links(project, sql):
    with closing(sqlite3.connect(project.data / "links.sqlite")) as links, links:
        assert links.execute(sql).rowcount > 0


def overwrite_links(project):
    delete_database(project, "links")
    (project.data / "links.sqlite").write_bytes(b"not a database" * 5000)


def flip_a_bit_in(paths):
    assert paths
    for path in paths:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)


def delete_folders(project, *names):
    for name in names:
        shutil.rmtree(project.data / name)


def events_in_the_table(project):
    return sorted(DeltaTable(project.data / "events/sales").to_pyarrow_table(engine="datafusion")["id"].to_pylist())


HARM_TO_LINKS = {
    "file deleted": lambda project: delete_database(project, "links"),
    "file overwritten": overwrite_links,
    "one partition lost": lambda project: change_links(project, "DELETE FROM links WHERE number = 1"),
    "contents damaged": lambda project: change_links(project, "UPDATE links SET content = zeroblob(length(content))"),
}
HARM_TO_GENERATIONS = {
    "generations deleted": lambda project: delete_folders(project, "generations"),
    "events deleted": lambda project: delete_folders(project, "events"),
    "both deleted": lambda project: delete_folders(project, "generations", "events"),
    "manifest cut short": lambda project: max((project.data / "generations").glob("*.json")).write_text('{"form'),
    "state damaged": lambda project: flip_a_bit_in(files(project.data / "generations", "*.rows")),
    "list of files damaged": lambda project: flip_a_bit_in(files(project.data / "generations", "*.list")),
    "events damaged": lambda project: flip_a_bit_in(files(project.data / "events")),
    "Delta log deleted": lambda project: delete_folders(project, "events/sales/_delta_log"),
    "Delta log damaged": lambda project: max(project.data.glob("events/sales/_delta_log/*.json")).write_text('{"add'),
}


@pytest.mark.parametrize("harm", HARM_TO_LINKS)
def test_lost_links_change_no_answer_and_are_written_again(halfway, harm):
    HARM_TO_LINKS[harm](halfway)
    assert_holds(halfway, ALL)
    assert halfway.status()["streams"][0]["lag"] > 0

    store_links(halfway)
    assert_holds(halfway, ALL, "live")
    halfway.run("vacuum")


@pytest.mark.parametrize("harm", HARM_TO_GENERATIONS)
def test_a_harmed_generation_never_gives_a_wrong_answer_and_a_recompute_mends_it(halfway, harm):
    HARM_TO_GENERATIONS[harm](halfway)
    server = halfway.up("serving")
    for query, expected in [(DAILY, daily(ALL)), ("SELECT * FROM sales ORDER BY id", ALL)]:
        response = server.post("/v1/sql", json={"sql": query, "read": "strong"})
        if response.status_code == 200:
            assert response.json()["rows"] == expected
        else:
            assert response.status_code == 503
            assert "brackish recompute" in response.json()["detail"]

    halfway.run("recompute")

    assert_holds(halfway, ALL, "batch")
    assert server.sql(DAILY, read="strong") == daily(ALL)
    assert events_in_the_table(halfway) == list(range(len(ALL)))


def test_a_running_server_rebuilds_what_is_deleted_from_under_it(halfway):
    server = halfway.up()
    assert server.sql(DAILY, read="strong") == daily(ALL)
    delete_folders(halfway, "generations", "events")
    server.write("sales", sales(200, 210))

    def answer():
        return server.post("/v1/sql", json={"sql": "SELECT * FROM sales ORDER BY id", "read": "strong"}).json()

    assert wait_until(lambda: answer().get("rows"), "an answer") == sales(0, 210)
    assert server.sql(DAILY, read="strong") == daily(sales(0, 210))


def test_the_archive_and_the_catalog_alone_bring_everything_back(halfway):
    halfway.run("recompute")
    delete_folders(halfway, "generations", "events")
    delete_database(halfway, "links")
    delete_database(halfway, "log")

    halfway.run("resume", "sales", "--accept-new-log")

    assert_holds(halfway, ALL)


def test_a_deleted_log_stops_its_stream_until_a_new_one_is_accepted(halfway):
    delete_database(halfway, "log")
    remedy = "brackish resume sales --accept-new-log"
    file = halfway.write("one.csv", "id,sold,shop,amount\n999,2025-01-01,a,1\n")
    for command in [["sql", DAILY], ["ingest", "sales", file], ["recompute"], ["resume", "sales"]]:
        assert remedy in halfway.refusal(*command)
    [failure] = halfway.status()["failures"]
    assert remedy in failure["message"]
    assert_holds(halfway, ALL[:100], "batch")
    server = halfway.up("speed,serving")

    halfway.run(*remedy.split()[1:])

    # The new log reuses the old one's offsets, and has a copy of some archived events.
    server.write("sales", sales(90, 100) + sales(1000, 1300))
    expected = ALL[:100] + sales(1000, 1300)
    assert server.sql(DAILY, read="strong") == daily(expected)
    assert_holds(halfway, expected)
    wait_for_links(server)
    assert_holds(halfway, expected, "live")
    halfway.run("recompute")
    assert_holds(halfway, expected, "batch")
    wait_for_no_failure(server)
    archive = DeltaTable(halfway.data / "archive/sales").to_pyarrow_table(engine="datafusion")
    assert sorted(archive["epoch"].to_pylist()) == [1] * 100 + [2] * 310


def test_an_old_copy_of_the_log_is_refused(halfway, tmp_path):
    backup = tmp_path / "backup"
    backup.mkdir()
    for file in halfway.data.glob("log.sqlite*"):
        shutil.copy(file, backup)
    halfway.ingest("sales", sales(200, 300))
    halfway.run("recompute")
    delete_database(halfway, "log")
    shutil.copytree(backup, halfway.data, dirs_exist_ok=True)

    assert "ends before its archive" in halfway.refusal("ingest", "sales", "-", stdin="id,sold\n999,2025-01-01\n")
    assert "ends before its archive" in halfway.refusal("sql", DAILY)


def test_accepting_a_new_log_changes_nothing_while_the_old_one_is_there(halfway):
    assert "was not stopped" in halfway.run("resume", "sales", "--accept-new-log").stdout
    assert_holds(halfway, ALL, "live")


@pytest.mark.parametrize(
    ("expression", "corrected", "cause"),
    [
        ("100 / amount", "100 / nullif(amount, 0)", "zero"),
        ("CAST(shop AS INT)", "TRY_CAST(shop AS INT)", "closed"),
    ],
)
def test_a_view_that_fails_on_an_event_fails_alone_until_it_is_corrected(project, expression, corrected, cause):
    fragile = """
        CREATE MATERIALIZED VIEW fragile AS SELECT sum({}) AS total FROM sales;
        CREATE MATERIALIZED VIEW above AS SELECT total + 1 AS more FROM fragile;
    """
    events = [{**event, "shop": "10", "amount": 10} for event in sales(0, 20)]
    project.apply(SQL + fragile.format(expression))
    project.ingest("sales", events[:10])
    assert project.value("SELECT total FROM fragile") == 100
    events.insert(10, {**sale(1000), "shop": "closed", "amount": 0})
    project.ingest("sales", events[10:])
    store_links(project)

    messages = set()
    for read in ["strong", "live", "batch"]:
        if read == "batch":
            assert "fragile" in project.run("recompute").stderr
        assert project.sql(DAILY, read) == daily(events)
        for view in ["fragile", "above"]:
            messages.add(project.refusal("sql", "--read", read, f"SELECT * FROM {view}"))
        assert {failure["name"] for failure in project.status(exit_status=1)["failures"]} == {"fragile", "above"}
    [message] = messages
    table = DeltaTable(project.data / "events/sales").to_pyarrow_table(engine="datafusion").to_pylist()
    [culprit] = [event for event in table if event["id"] == 1000]
    for part in ["`fragile`", cause, f"partition {culprit['_partition']}", f"offset {culprit['_offset']}", "apply"]:
        assert part in message

    project.apply(SQL + fragile.format(corrected))
    assert project.value("SELECT more FROM above", "batch") == 201
    assert project.status()["failures"] == []
