"""Erasing from a project whose server goes on: its jobs, clients, sinks and alerts."""

import itertools
import json

import duckdb
from alerting import alert, hook, wait_for_notices
from background import repeating
from clients import Client, add_token, add_user, problem
from connecting import ROLES, Site
from forgetting import ANN, BOB, OTHERS, SUBJECTS, VISITS, assert_found_in, counts, each, found, visit, visits
from harness import Project, wait_until

WRITE = "/v1/streams/visits/events"


def test_an_admin_s_job_erases_while_writes_and_answers_go_on(project, tmp_path):
    project.apply(VISITS)
    project.ingest("visits", visits(0, 14))
    add_user(project, "admin", "admin")
    add_user(project, "editor", "editor")
    server = project.up()
    admin, editor = (Client(server, add_token(project, name)) for name in ("admin", "editor"))
    laptop = Project(tmp_path / "laptop", {"BRACKISH_URL": server.url, "BRACKISH_TOKEN": admin.token})
    request = {"kind": "erase", "subjects": [ANN]}
    assert ANN not in problem(editor.send("POST", "/v1/jobs", request), 403)
    assert "`visits`: 4 records" in laptop.run("erase", "--dry-run", *SUBJECTS).stdout
    assert counts(admin) == each(2, SUBJECTS + OTHERS)
    numbers, written = itertools.count(100), []

    def write():
        written.append(admin.call("POST", WRITE, [visit(next(numbers), "writer")]))

    def reader(level):
        def read():
            least = len(written) if level == "strong" else 0
            now = counts(admin, level)
            assert now.items() >= each(2).items() and now.get("writer", 0) >= least

        return read

    with repeating(write, reader("strong"), reader("live")) as wait_for_turns:
        wait_for_turns()
        job = admin.wait_for_job(admin.call("POST", "/v1/jobs", request, 202))
        assert job["state"] == "done" and "`visits`: 2 records" in job["output"], job
        assert ANN not in counts(admin, "live")
        assert "Erasure 2 of 1 subject, by admin" in laptop.run("erase", "--from", "-", stdin=BOB).stdout
        wait_for_turns()

    assert counts(admin) == each(2) | {"writer": len(written)}
    assert found(project) == []
    assert ANN not in json.dumps(admin.get("/v1/jobs"))
    assert not laptop.data.exists()


def test_a_job_that_waits_holds_no_value_and_cannot_be_cancelled(project):
    project.apply(VISITS)
    client = Client(project.up("serving"))
    job = client.call("POST", "/v1/jobs", {"kind": "erase", "subjects": SUBJECTS}, 202)
    client.call("POST", "/v1/jobs", {"kind": "erase", "subjects": SUBJECTS, "dry_run": True}, 202)
    problem(client.send("DELETE", f"/v1/jobs/{job['id']}"), 409)
    for mistake in {"subjects": ANN}, {"subjects": [ANN, ""]}, {"subjects": [ANN], "kind": "vacuum"}:
        problem(client.send("POST", "/v1/jobs", {"kind": "erase", **mistake}), 400)
    wait_until(lambda: client.metric("brackish_erasures_pending") == 1, "the metric")
    assert found(project) == []


def test_a_sink_of_a_view_gets_the_deletions_and_an_alert_forgets_its_row(project):
    with Site() as site:
        sink = "CREATE SINK out WITH (connection = '{}', every = '100ms') AS SELECT * FROM by_email;"
        sinks = sink.format("lake") + sink.replace("out", "changes").format("hook")
        watch = alert("seen", "SELECT * FROM by_email", key="email")
        project.apply(VISITS + sinks + watch, hook(site.url) + '[connections.lake]\nurl = "file:lake"\n')
        project.ingest("visits", visits(0, 7))
        server = project.up(ROLES)

        def in_file():
            return [dict(duckdb.sql(f"FROM '{file}'").fetchall()) for file in project.folder.glob("lake/out/*.parquet")]

        def at_webhook():
            rows = {}
            for request in list(site.requests["/"]):
                rows = {} if request.headers["Brackish-Reset"] else rows
                rows |= {row["email"]: not row["_deleted"] for row in json.loads(request.body)}
            return {email for email, is_there in rows.items() if is_there}

        wait_until(lambda: in_file() == [each(1, SUBJECTS + OTHERS)] and len(at_webhook()) == 7, "the rows")
        wait_for_notices(site, 7, "seen")
        assert_found_in(found(project), "catalog/alerts/seen/.*")

        receipt = project.run("erase", *SUBJECTS).stdout

        assert "the sink `out` follows a view" in receipt and "the alert `seen` has sent" in receipt
        wait_until(lambda: in_file() == [each(1)] and at_webhook() == set(OTHERS), "the deletions")
        server.write("visits", [visit(7, "newcomer")])
        assert [notice["row"]["email"] for notice in wait_for_notices(site, 8, "seen")[7:]] == ["newcomer"]
        assert found(project) == []


def test_a_failure_that_quoted_a_subject_is_forgotten(project):
    project.apply("""
        CREATE STREAM calls (caller TEXT) WITH (subject = 'caller', partitions = 1);
        CREATE MATERIALIZED VIEW numbers AS SELECT max(CAST(caller AS BIGINT)) AS highest FROM calls;
    """)
    project.ingest("calls", [{"caller": "12"}, {"caller": ANN}])
    client = Client(project.up())
    for kind in "recompute", "verify":
        client.wait_for_job(client.call("POST", "/v1/jobs", {"kind": kind}, 202))
    assert ANN in client.ask("SELECT * FROM numbers", read="strong").text
    assert_found_in(found(project), "jobs/.*")

    project.run("erase", ANN)

    assert client.sql("SELECT * FROM numbers", read="strong") == [{"highest": 12}]
    assert found(project) == []
