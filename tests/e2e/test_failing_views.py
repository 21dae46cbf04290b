"""A change that would fail is refused, and a view that comes to fail is reported."""

import pytest

STREAM = "CREATE STREAM s (k TEXT, a INT, b INT) WITH (partitions = 1);"
GOOD = "CREATE MATERIALIZED VIEW good AS SELECT count(*) AS n FROM s;"
EVENTS = [{"k": "x", "a": 6, "b": 3}, {"k": "y", "a": 1, "b": 0}]
FAILING = {
    "on an event": "CREATE MATERIALIZED VIEW v AS SELECT sum(a / b) AS r FROM s;",
    "on a group": "CREATE MATERIALIZED VIEW v AS SELECT k, sum(a) / sum(b) AS r FROM s GROUP BY k;",
    "in a window": "CREATE MATERIALIZED VIEW v AS SELECT a / min(b) OVER () AS r FROM s;",
    "plain": "CREATE VIEW v AS SELECT a / b AS r FROM s;",
    "a model": "CREATE MODEL v WITH (label = 'y') AS SELECT a > 1 AS y, a / b AS r FROM s;",
}
each_kind = pytest.mark.parametrize("failing", FAILING.values(), ids=FAILING)


@each_kind
def test_a_definition_that_would_fail_is_refused_and_the_old_revision_stays(project, failing):
    project.apply(STREAM + GOOD)
    project.ingest("s", EVENTS)
    for _ in ("past the cut", "before it"):
        project.write("project.sql", STREAM + GOOD + failing)
        for flags in ([], ["--dry-run"]):
            message = project.refusal("apply", *flags)
            assert "nothing was changed" in message and "`v`" in message and "Divide by zero" in message
        project.run("recompute")
    assert (project.status()["revision"], project.value("SELECT n FROM good")) == (1, 2)
    project.apply(STREAM.replace("partitions", "exclude = 'b = 0', partitions") + GOOD + failing)

    project.write("project.sql", STREAM + GOOD + failing)
    assert "`v`" in project.refusal("apply"), "a change of its stream makes it fail"


@each_kind
def test_one_that_comes_to_fail_is_reported_and_blocks_no_other_change(project, failing):
    project.apply(STREAM + failing)
    project.ingest("s", EVENTS[:1])
    assert project.status()["failures"] == []
    project.ingest("s", EVENTS[1:])
    project.run("recompute")
    [failure] = project.status(exit_status=1)["failures"]
    assert failure["name"] == "v" and "Divide by zero" in failure["message"]
    assert "`v`" in project.refusal("status")
    assert "Divide by zero" in project.run("verify", status=1).stdout

    project.apply(STREAM + failing + GOOD)
    project.apply(STREAM.replace("b INT", "b INT, c INT") + failing + GOOD)
    assert project.value("SELECT n FROM good") == 2
    project.write("project.sql", STREAM + failing.replace("AS r", "AS ratio") + GOOD)
    assert "Divide by zero" in project.refusal("apply")

    project.apply(STREAM + GOOD)
    assert project.status()["failures"] == []
    project.run("verify")


def test_a_server_refuses_such_a_change_and_reports_such_a_view(project):
    project.apply(STREAM + FAILING["on a group"])
    server = project.up("speed,serving")
    server.write("s", EVENTS)
    project.write("project.sql", STREAM + FAILING["on an event"].replace(" v ", " other "))
    assert "Divide by zero" in project.refusal("--url", server.url, "apply")
    assert "`v`" in project.refusal("--url", server.url, "status")
