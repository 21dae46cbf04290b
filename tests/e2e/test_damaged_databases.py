"""Damage to the embedded log, the links, or a connector's position gives no wrong answer and loses nothing."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from connecting import ROLES, Reply, Site, described, hive, in_turn, wait_for_delivery, wait_for_ids
from damaging import HARMS, attempt
from deltalake import DeltaTable
from harness import Project, wait_until
from sales import DAILY, KEEP_NOTHING, SQL, assert_holds, daily, sales, status, store_links

EVENTS = sales(0, 120)
ONE_PARTITION = SQL.replace("dedup_key = 'id'", "partitions = 1")
SETTINGS = KEEP_NOTHING + "vacuum_every = '100ms'\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The archive has the first third of the events, and the log and the links have the rest."""
    with closing(Project(tmp_path_factory.mktemp("original"))) as project:
        project.apply(ONE_PARTITION, SETTINGS)
        project.ingest("sales", EVENTS[:40])
        project.run("recompute")
        project.ingest("sales", EVENTS[40:80])
        project.ingest("sales", EVENTS[80:])
        store_links(project)
    for path in project.data.glob("*.sqlite"):
        execute(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    return project


@pytest.fixture
def copy(original, project):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def change_a_stored_byte(path, column):
    [(stored,), *_] = execute(path, f"SELECT {column} ORDER BY rowid DESC")
    content = bytearray(path.read_bytes())
    content[content.index(stored) + len(stored) // 2] ^= 1
    path.write_bytes(content)


def check_nothing_is_wrong_or_lost(project, path, harm):
    intact = path.read_bytes()
    harm(path)
    project.up("speed,batch")
    for query, expected in [(DAILY, daily(EVENTS)), ("SELECT * FROM sales ORDER BY id", EVENTS)]:
        answer = attempt(project, "sql", "--read", "strong", "--format", "json", query)
        assert answer.returncode == 1 or json.loads(answer.stdout) == expected
    attempt(project, "recompute")
    attempt(project, "vacuum")
    project.close()

    for beside in path.parent.glob(f"{path.name}-*"):
        beside.unlink()
    path.write_bytes(intact)
    project.run("recompute")
    assert_holds(project, EVENTS, "batch")
    archived = DeltaTable(project.data / "archive/sales").to_pyarrow_table(engine="datafusion")
    assert max(archived["timestamp"].to_pylist()) < datetime.now(UTC)


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize(("name", "column"), [("log", "records FROM batches"), ("links", "content FROM links")])
def test_a_damaged_database(copy, name, column, how):
    harm = change_a_stored_byte if how == "changed" else HARMS[how]
    check_nothing_is_wrong_or_lost(copy, copy.data / f"{name}.sqlite", lambda path: harm(path, column))


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE batches SET timestamp = timestamp + (1 << 48)",
        "UPDATE partitions SET next = next - 16",
        "UPDATE partitions SET first = first + 16",
        "UPDATE batches SET next = next - 1 WHERE next = 80",
    ],
)
def test_a_changed_number_in_the_log(copy, change):
    (copy.data / "links.sqlite").unlink()
    check_nothing_is_wrong_or_lost(copy, copy.data / "log.sqlite", lambda path: execute(path, change))


@pytest.mark.parametrize("how", HARMS)
def test_a_damaged_position_of_a_sink_repeats_no_row(project, how):
    sink = "CREATE SINK lake WITH (connection = 'out', every = '100ms') AS SELECT * FROM sales;"
    project.apply(ONE_PARTITION + sink, SETTINGS + "[connections.out]\nurl = 'file:out'\n")
    project.ingest("sales", EVENTS[:40])
    server = project.up(ROLES)
    wait_for_delivery(project, "lake")
    server.stop()
    path = max(project.data.glob("catalog/sinks/lake/*.json"))
    intact = path.read_bytes()
    HARMS[how](path, b'"offset"')

    project.ingest("sales", EVENTS[40:80])
    server = project.up(ROLES)
    wait_until(lambda: (found := status(server))["failures"] or found["sinks"][0]["lag"] == 0, "the sink to try")
    server.stop()
    path.write_bytes(intact)
    project.ingest("sales", EVENTS[80:])
    project.up(ROLES)
    wait_for_delivery(project, "lake")
    assert sorted(row["id"] for row in hive(project.folder / "out/lake")) == list(range(120))


@pytest.mark.parametrize("how", HARMS)
def test_a_damaged_checkpoint_of_a_source_stops_it_until_it_is_back(project, how):
    source = "CREATE SOURCE feed INTO sales WITH (connection = 'api', path = '/feed', every = '100ms');"
    with Site() as site:
        project.apply(ONE_PARTITION + source, SETTINGS + f"[connections.api]\nurl = '{site.url}'\n")
        site.replies["/feed"] = in_turn(Reply(EVENTS[:40]), Reply([]))
        server = project.up(ROLES)
        wait_for_ids(server, "sales", range(40))
        server.stop()
        intact = {path: path.read_bytes() for path in project.data.glob("catalog/sources/feed/*.json")}
        for path in intact:
            HARMS[how](path, b'"cursor"')

        site.replies["/feed"] = in_turn(Reply(EVENTS[40:80]), Reply([]))
        server = project.up(ROLES)
        assert "catalog/sources/feed/" in wait_until(
            lambda: described(project, "feed")["failure"], "the source to fail"
        )
        wait_for_ids(server, "sales", range(40))
        server.stop()
        for path, content in intact.items():
            path.write_bytes(content)
        wait_for_ids(project.up(ROLES), "sales", range(80))
