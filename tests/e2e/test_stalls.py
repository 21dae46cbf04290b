"""One stream whose recompute fails stays at its cut, leaves no files and is reported, while the others advance."""

import pytest
from clients import Client
from harness import wait_until
from sales import DAILY, SQL, daily, files, sales, status, wait_for_no_failure

BROKEN = """
CREATE STREAM broken (id BIGINT, sold TIMESTAMP, shop TEXT, amount INT) WITH (event_time = 'sold', partitions = 1);
CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM broken;
"""
OFTEN = "[batch]\narchive_every = '200ms'\nrecompute_every = '300ms'\n"


class Blockage:
    """A file in the place of the last hour's folder, so that a recompute fails once it has written the others."""

    def __init__(self, project):
        self.path = project.data / "events/broken/_hour=2025-03-09-01"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()

    def clear(self):
        self.path.unlink()


@pytest.fixture
def blockage(project):
    project.apply(SQL + BROKEN, OFTEN)
    project.ingest("broken", sales(0, 1))
    project.run("recompute")
    project.ingest("broken", sales(1, 100))
    return Blockage(project)


def test_a_command_publishes_the_other_streams_and_fails_with_the_cause(project, blockage):
    before = files(project.data / "events/broken")
    project.ingest("sales", sales(0, 50))

    assert "`broken` has stayed at its cut" in project.refusal("recompute")

    assert project.sql(DAILY, "batch") == daily(sales(0, 50))
    assert [project.value("SELECT n FROM total", read) for read in ("batch", "strong")] == [1, 100]
    [failure] = project.status()["failures"]
    assert failure["name"] == "broken" and blockage.path.name in failure["message"]
    assert files(project.data / "events/broken") == before

    blockage.clear()
    project.run("recompute")
    assert (project.value("SELECT n FROM total", "batch"), project.status()["failures"]) == (100, [])
    project.run("verify")


def test_an_answer_is_as_fresh_as_the_streams_that_it_reads(project, blockage):
    project.ingest("sales", sales(0, 50))
    project.refusal("recompute")
    server = project.up("serving")
    stalled, fresh = (server.answer(query, read="batch")["as_of"] for query in ("SELECT n FROM total", DAILY))
    assert stalled < fresh


def test_a_server_reports_the_failing_task_everywhere_and_recovers_by_itself(project, blockage):
    before = files(project.data / "events/broken")
    batch, client = project.up("batch"), Client(project.up("speed,serving"))
    server = client.server

    wait_until(lambda: (client.metric("brackish_task_failed_tries", task="recomputing") or 0) >= 1, "the metric")
    assert any(blockage.path.name in failure["message"] for failure in status(server)["failures"])
    for end in (50, 100):
        server.write("sales", sales(end - 50, end))
        wait_until(lambda end=end: server.sql(DAILY, read="batch") == daily(sales(0, end)), "the healthy stream")
    wait_until(lambda: files(project.data / "events/broken") == before, "a moment between two tries")

    blockage.clear()
    wait_until(lambda: server.sql("SELECT n FROM total", read="batch") == [{"n": 100}], "the mended stream")
    wait_for_no_failure(server)
    assert batch.stop() == 0


def test_streams_advance_under_the_old_definitions_while_new_ones_cannot_be_built(project, blockage):
    project.write("project.sql", SQL + BROKEN + "CREATE MATERIALIZED VIEW most AS SELECT max(id) AS id FROM broken;")
    assert blockage.path.name in project.refusal("apply")
    server = project.up()
    server.write("sales", sales(0, 50))
    wait_until(lambda: server.sql(DAILY, read="batch") == daily(sales(0, 50)), "the healthy stream")
    assert status(server)["generation"]["revision"] == 1

    blockage.clear()
    wait_until(lambda: status(server)["generation"]["revision"] == 2, "the new definitions")
    assert server.sql("SELECT id FROM most", read="batch") == [{"id": 99}]
