"""Who owns what when accounts come and go, and which connections an owner's sources and sinks may use."""

import tarfile

import pytest
from clients import COUNT, Client, add_token, add_user, problem, shared_project
from connecting import Reply, Site, described, wait_for_state
from harness import wait_until
from sales import SQL, sale

SOURCE = "CREATE SOURCE {0} INTO sales WITH (connection = '{1}', path = '/{0}', every = '100ms')"
SINK = "CREATE SINK {0} WITH (connection = '{1}', path = '/{0}', start_from = 'latest') AS SELECT id FROM sales"


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


def connection(site, name, editors=None):
    return f'[connections.{name}]\nurl = "{site.url}"\n' + (f"editors = {editors}\n" if editors else "")


def member(project, name, role):
    add_user(project, name, role)
    return Client(project.servers[0], add_token(project, name))


@pytest.fixture(scope="module")
def team(tmp_path_factory, site):
    settings = connection(site, "open", "true") + connection(site, "silent")
    with shared_project(tmp_path_factory, SQL, settings) as project:
        project.up("serving,connectors")
        project.ann = member(project, "ann", "admin")
        yield project


def define(client, template, name, connection="open"):
    response = client.define(name, template.format(name, connection))
    assert response.ok, response.text
    return response.json()["definition"]


def assert_delivers(project, site, name, number):
    wait_for_state(project, name, "running")
    project.ingest("sales", [sale(number)])
    wait_until(lambda: number in [row["id"] for row in site.received(f"/{name}")], f"{name} to deliver")


def test_a_connection_that_does_not_name_editors_is_not_theirs(team, site):
    editor = member(team, "eve", "editor")
    for template in (SOURCE, SINK):
        sql = template.format("shut", "silent")
        assert "editors = " in problem(editor.define("shut", sql), 403)
        problem(editor.send("POST", "/v1/definitions/shut/test", {"sql": sql}), 403)
    assert [one["name"] for one in editor.get("/v1/connections")["connections"]] == ["open"]
    assert not site.requests["/shut"]


def test_editors_are_let_in_for_each_direction(project, site):
    project.apply(SQL, connection(site, "inward", '["read"]') + connection(site, "outward", '["write"]'))
    project.up("serving")
    admin, editor = member(project, "ann", "admin"), member(project, "ed", "editor")
    for name, expected in {"inward": [200, 403], "outward": [403, 200]}.items():
        tries = [editor.define("tried", template.format("tried", name), dry_run="true") for template in (SOURCE, SINK)]
        assert [response.status_code for response in tries] == expected

    def directions(client):
        listed = client.get("/v1/connections")["connections"]
        return [(bool(one["source_options"]), bool(one["sink_options"])) for one in listed]

    assert directions(editor) == [(True, False), (False, True)]
    assert directions(admin) == [(True, True)] * 2
    project.write("brackish.toml", connection(site, "inward", '["delete"]'))
    assert '["read"]' in project.refusal("apply")


def test_a_namesake_inherits_nothing(team):
    first = member(team, "ed", "editor")
    view, query = "/v1/definitions/eds", "/v1/queries/eds"
    first.call("PUT", view, {"sql": "CREATE VIEW eds AS SELECT 1 AS one"}, 201)
    first.call("PUT", query, {"sql": COUNT}, 201)
    job = "/v1/jobs/{id}".format(**first.call("POST", "/v1/jobs", {"kind": "verify"}, 202))
    team.run("user", "remove", "ed")

    second = member(team, "ed", "editor")
    for path in (view, query, job):
        assert "ed (removed)" in problem(second.send("DELETE", path), 403)
    problem(second.define("eds", "CREATE VIEW eds AS SELECT 2 AS two"), 403)
    problem(second.send("PUT", query, {"sql": "SELECT 2"}), 403)
    assert second.get(view).items() >= {"owner": "ed (removed)", "editable": False}.items()
    assert second.get(query)["owner"] == second.get(job)["user"] == "ed (removed)"
    for path in (view, query, job):
        assert team.ann.send("DELETE", path).ok


def test_a_removed_account_s_connectors_pause_until_an_admin_takes_them_over(team, site):
    site.replies["/feed"] = Reply([])
    leaver = member(team, "leaver", "editor")
    define(leaver, SOURCE, "feed")
    define(leaver, SINK, "export")
    define(team.ann, SINK, "control")
    assert_delivers(team, site, "export", 1)

    team.run("user", "remove", "leaver")

    assert [described(team, name)["state"] for name in ("feed", "export")] == ["paused"] * 2
    polls = len(site.requests["/feed"])
    assert_delivers(team, site, "control", 2)
    assert [row["id"] for row in site.received("/export")] == [1] and len(site.requests["/feed"]) == polls
    problem(member(team, "leaver", "editor").send("POST", "/v1/sinks/export/resume"), 403)
    assert "takes it over" in team.refusal("resume", "export")

    team.ann.call("POST", "/v1/sinks/export/resume")
    assert team.ann.get("/v1/definitions/export")["owner"] == "ann"
    assert_delivers(team, site, "export", 3)
    assert [row["id"] for row in site.received("/export")] == [1, 2, 3]


def test_a_rollback_does_not_start_a_removed_account_s_sink(team):
    gone = member(team, "gone", "editor")
    define(gone, SINK, "revived")
    gone.call("DELETE", "/v1/definitions/revived")
    team.run("user", "remove", "gone")
    team.run("rollback")
    wait_until(lambda: described(team, "revived")["state"] == "paused", "the sink to be paused", 20)


def test_a_sink_pauses_when_its_owner_loses_the_role_or_the_connection(project, site):
    project.apply(SQL, connection(site, "open", "true"))
    project.up("serving")
    member(project, "ann", "admin")
    editor = member(project, "ed", "editor")
    define(editor, SINK, "withdrawn")
    define(member(project, "vic", "editor"), SINK, "demoted")
    running = project.up("connectors")
    assert_delivers(project, site, "demoted", 1)

    project.run("user", "set", "vic", "--role", "viewer")
    wait_until(lambda: described(project, "demoted")["state"] == "paused", "the viewer's sink to be paused", 20)
    assert_delivers(project, site, "withdrawn", 2)

    running.stop()
    project.write("brackish.toml", connection(site, "open"))
    project.ingest("sales", [sale(3)])
    editor.server = project.up("serving,connectors")
    wait_for_state(project, "withdrawn", "paused")
    assert "`editors`" in described(project, "withdrawn")["warning"]
    assert 'editors = ["write"]' in problem(editor.send("POST", "/v1/sinks/withdrawn/resume"), 403)
    assert 3 not in [row["id"] for row in site.received("/withdrawn")]


def test_the_first_release_s_accounts_keep_what_they_own_and_their_namesakes_do_not(project, released):
    with tarfile.open(released / "54bdd07.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")
    project.up("serving")
    view, query = "/v1/definitions/n_sales", "/v1/queries/cities"
    member(project, "ann", "admin")
    project.run("user", "set", "admin", "--role", "editor")
    old = Client(project.servers[0]).log_in("admin", "test-password")
    assert old.get(view).items() >= {"owner": "admin", "editable": True}.items()
    assert old.call("PUT", query, {"sql": COUNT})["owner"] == "admin"

    project.run("user", "remove", "admin")
    namesake = member(project, "admin", "editor")
    for path in (view, query):
        problem(namesake.send("DELETE", path), 403)
