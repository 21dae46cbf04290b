"""A view's rows in a Parquet file and at a webhook, and connections that change while `up` runs."""

import json
from collections import Counter

import duckdb
import pytest
from connecting import ROLES, Reply, Site, in_turn, wait_for_failure
from harness import wait_until

STOCK = """
CREATE STREAM stock (id INT PRIMARY KEY, shelf TEXT, gone BOOLEAN) WITH (deleted = 'gone');
CREATE MATERIALIZED VIEW shelves AS SELECT shelf, count(*) AS units FROM stock GROUP BY shelf;
"""
SINK = "CREATE SINK out WITH (connection = 'out', every = '100ms') AS {};"


def put(server, **shelves):
    server.write("stock", [{"id": id, "shelf": shelf} for shelf, ids in shelves.items() for id in ids])


def held(site, path="/"):
    """The rows that a receiver has which follows the manual."""
    rows = Counter()
    for request in list(site.requests[path]):
        if request.reply and request.reply.status == 200:
            if request.headers["Brackish-Reset"]:
                rows.clear()
            for row in json.loads(request.body):
                rows[row["shelf"], row["units"]] += -1 if row["_deleted"] else 1
    return sorted(rows.elements()) if min(rows.values(), default=0) >= 0 else None


def test_a_file_holds_a_views_rows_and_a_folder_with_other_files_is_left_alone(project):
    project.apply(STOCK + SINK.format("SELECT * FROM shelves"), '[connections.out]\nurl = "file:lake"\n')
    folder = project.folder / "lake/out"
    folder.mkdir(parents=True)
    (folder / "theirs.parquet").write_text("theirs")
    server = project.up(ROLES)
    wait_for_failure(project, "out", "has data that this sink did not write")
    (folder / "theirs.parquet").unlink()

    def rows():
        return [duckdb.sql(f"FROM '{file}' ORDER BY 1").fetchall() for file in folder.glob("*.parquet")]

    wait_until(lambda: rows() == [[]], "an empty file")
    put(server, a=[1, 2], b=[3])
    wait_until(lambda: rows() == [[("a", 2), ("b", 1)]], "the rows")
    server.kill()
    put(project.up(ROLES), a=[3])
    wait_until(lambda: rows() == [[("a", 3)]], "the new rows")


@pytest.mark.parametrize("query", ["SELECT * FROM shelves", "SELECT * FROM shelves ORDER BY shelf LIMIT 9"])
def test_a_webhook_gets_a_views_changes_and_all_its_rows_again_after_a_failure_or_a_kill(project, query):
    with Site() as site:
        project.apply(STOCK + SINK.format(query), f'[connections.out]\nurl = "{site.url}"\n')
        server = project.up(ROLES)
        put(server, a=[1, 2], b=[3], c=[4])
        wait_until(lambda: held(site) == [("a", 2), ("b", 1), ("c", 1)], "the rows")
        before = len(site.received("/"))
        put(server, a=[3])
        wait_until(lambda: held(site) == [("a", 3), ("c", 1)], "the changes")
        assert [row["_deleted"] for row in site.received("/")[before:]] == [True, True, False]

        site.replies["/"] = in_turn(Reply(status=500), Reply())
        put(server, a=[4])
        wait_until(lambda: held(site) == [("a", 4)], "the rows after a failure")
        server.kill()
        project.ingest("stock", [{"id": id, "gone": True} for id in range(1, 5)])
        project.up(ROLES)
        wait_until(lambda: held(site) == [], "no rows")


def test_a_connection_counts_without_a_restart_and_broken_settings_change_nothing(project):
    with Site() as site:
        project.apply(STOCK, "")
        server = project.up(ROLES)
        put(server, a=[1])
        project.apply(STOCK + SINK.format("SELECT * FROM shelves"), f'[connections.out]\nurl = "{site.url}/old"\n')
        wait_until(lambda: held(site, "/old") == [("a", 1)], "the new connection")
        assert [one["name"] for one in server.get("/v1/connections").json()["connections"]] == ["out"]

        project.write("brackish.toml", "[connections.out")
        wait_until(lambda: "reading the connections" in server.get("/v1/status").text, "status to say so")
        put(server, a=[2])
        wait_until(lambda: held(site, "/old") == [("a", 2)], "the old connection to go on")

        project.write("brackish.toml", f'[connections.out]\nurl = "{site.url}/new"\n')
        wait_until(lambda: held(site, "/new") == [("a", 2)], "the changed connection")
