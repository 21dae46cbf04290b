"""All is normal once the clock is."""

from datetime import UTC, datetime, timedelta

import pytest
from clocks import Clock
from deltalake import DeltaTable
from harness import wait_until
from sales import status

SQL = """
CREATE STREAM ticks (n INT) WITH (partitions = 1);
CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n FROM ticks;
"""
COUNT = "SELECT n FROM counted"


def generation(server):
    return status(server)["generation"]["number"]


@pytest.fixture
def jumped(project):
    """A server whose clock was a year ahead for one write and one recompute."""
    clock = Clock(project)
    project.apply(SQL, "[batch]\nrecompute_every = '1s'\n")
    server = project.up()
    server.write("ticks", [{"n": 0}])
    clock.shift("+365d")
    server.write("ticks", [{"n": 1}])
    wait_until(lambda: server.sql(COUNT, read="batch") == [{"n": 2}], "a recompute")
    clock.shift("+0")
    return server


def test_recomputes_go_on(jumped):
    before = generation(jumped)
    wait_until(lambda: generation(jumped) > before + 1, "two more generations", seconds=30)


def test_an_answer_is_as_fresh_as_was_asked(jumped):
    for number in range(2, 12):
        jumped.write("ticks", [{"n": number}])
        answer = jumped.answer(COUNT, read="within:0s")
        assert answer["rows"] == [{"n": number + 1}]
        assert datetime.fromisoformat(answer["as_of"]) <= datetime.now(UTC)


def test_later_records_have_the_right_time(project, jumped):
    jumped.write("ticks", [{"n": 2}])
    project.run("recompute")
    archived = DeltaTable(project.data / "archive/ticks").to_pyarrow_table(engine="datafusion").to_pylist()
    assert abs(max(archived, key=lambda record: record["offset"])["timestamp"] - datetime.now(UTC)) < timedelta(hours=1)
    project.run("verify")
