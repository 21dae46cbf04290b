"""Jobs for the batch role, and saved queries."""

from urllib.parse import quote

import pytest
from clients import COUNT, WRITE, Client, add_token, add_user, at_once, problem, shared_project
from sales import SQL, files, sales


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """An admin and two editors, on a server with no batch role."""
    with shared_project(tmp_path_factory, SQL) as project:
        server, roles = project.up("serving"), {"ann": "admin", "ed": "editor", "eve": "editor"}
        for name, role in roles.items():
            add_user(project, name, role)
        yield [Client(server, add_token(project, name)) for name in roles]


def start(client, kind, **fields):
    return client.call("POST", "/v1/jobs", {"kind": kind, **fields}, 202)


def test_jobs_wait_for_a_batch_process_and_run_in_order(project):
    project.apply(SQL)
    client = Client(project.up("serving"))
    client.call("POST", WRITE, sales(0, 20))
    response = client.send("POST", "/v1/jobs", {"kind": "recompute"})
    assert client.get(response.headers["Location"]) == response.json() and response.json()["state"] == "queued"
    jobs = [response.json(), start(client, "recompute", full=True)]
    jobs += [start(client, kind) for kind in ("verify", "replay", "vacuum")]
    dropped = client.call("DELETE", f"/v1/jobs/{start(client, 'replay')['id']}")
    project.up("batch")
    ended = [client.wait_for_job(job) for job in jobs]
    assert [(job["state"], job["error"]) for job in ended] == [("done", None)] * 5
    times = [job[field] for job in ended for field in ("started", "ended")]
    assert times == sorted(times) and all(job["output"] for job in ended)
    assert client.get("/v1/jobs")["jobs"] == [dropped, *reversed(ended)]
    assert (dropped["state"], dropped["started"]) == ("cancelled", None)
    assert client.sql(COUNT, read="batch") == [{"n": 20}]
    generations = client.get("/v1/generations")["generations"]
    assert [one["mode"] for one in generations[:2]] == ["replay", "full"] and generations[0]["events"] == 20
    problem(client.send("DELETE", f"/v1/jobs/{jobs[0]['id']}"), 409)


def test_a_job_that_fails_says_why(project):
    project.apply(SQL)
    project.ingest("sales", sales(0, 20))
    project.run("recompute")
    damaged = min(files(project.data / "archive"))
    damaged.write_bytes(damaged.read_bytes()[::-1])
    client = Client(project.up())
    job = client.wait_for_job(start(client, "verify"))
    assert job["state"] == "failed" and damaged.name in f"{job['error']} {job['output']}"


def test_editors_start_only_harmless_jobs_and_cancel_only_their_own(team):
    ann, ed, eve = team
    for kind in ("replay", "repair", "vacuum"):
        problem(ed.send("POST", "/v1/jobs", {"kind": kind}), 403)
    problem(ed.send("POST", "/v1/jobs", {"kind": "dance"}), 400)
    for canceller in (ed, ann):
        job = start(ed, "recompute")
        problem(eve.send("DELETE", f"/v1/jobs/{job['id']}"), 403)
        assert canceller.call("DELETE", f"/v1/jobs/{job['id']}").items() >= {"state": "cancelled", "user": "ed"}.items()


def test_only_ten_jobs_wait(team):
    answers = at_once(lambda _: team[0].send("POST", "/v1/jobs", {"kind": "verify"}), 12)
    assert sorted(answer.status_code for answer in answers) == [202] * 10 + [429] * 2
    numbers = {answer.json()["id"] for answer in answers if answer.ok}
    assert len(numbers) == 10
    for number in numbers:
        team[0].call("DELETE", f"/v1/jobs/{number}")


@pytest.mark.parametrize("name", ["Sales by day", "<b>Zoë's</b> 100% ../a?#"])
def test_a_saved_query_keeps_its_text(team, name):
    _, ed, eve = team
    path, body = f"/v1/queries/{quote(name, safe='')}", {"sql": COUNT, "read": "strong", "pinned": True, "chart": [1]}
    saved = ed.call("PUT", path, body, 201)
    assert saved.items() >= {**body, "name": name, "owner": "ed"}.items()
    assert eve.get(path) == saved and saved in eve.get("/v1/queries")["queries"]
    ed.call("DELETE", path, status=204)
    problem(eve.send("GET", path), 404)


def test_a_saved_query_has_an_owner_and_conditions(team):
    (ann, ed, eve), path = team, "/v1/queries/raced"
    condition = {"If-Match": ed.call("PUT", path, {"sql": COUNT}, 201)["etag"]}
    problem(eve.send("PUT", path, {"sql": "SELECT 1"}), 403)
    problem(eve.send("DELETE", path), 403)
    problem(ed.send("PUT", path, {"sql": "SELECT 1"}, {"If-None-Match": "*"}), 412)
    statuses = at_once(lambda number: ed.send("PUT", path, {"sql": f"SELECT {number}"}, condition).status_code, 10)
    assert sorted(statuses) == [200] + [412] * 9 and ed.get(path)["sql"] == f"SELECT {statuses.index(200)}"
    problem(ed.send("DELETE", path, headers=condition), 412)
    ann.call("DELETE", path, status=204)


@pytest.mark.parametrize(
    ("name", "body"),
    [("x" * 129, {"sql": COUNT}), ("a", {"sql": COUNT, "read": "soon"}), ("a", {"sql": COUNT, "chart": "x" * 70_000})],
    ids=["name", "level", "size"],
)
def test_a_bad_saved_query_is_refused(team, name, body):
    assert team[1].send("PUT", f"/v1/queries/{name}", body).status_code in (400, 413)
    assert team[1].get("/v1/queries") == {"queries": []}
