"""Definitions that are written through the API: conditions, owners, and how they live beside the files."""

import base64

import pytest
from clients import WRITE, Client, add_token, add_user, at_once, problem, shared_project
from connecting import ROLES, Reply, Site, wait_for_state
from harness import wait_until
from sales import SQL, STREAM, VIEW, sale, sales

SECRET = "open-sesame"


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def team(tmp_path_factory, site):
    settings = f"""
        [connections.site]
        url = "{site.url}"
        headers = {{ Authorization = "{SECRET}" }}
        editors = true
        [connections.private]
        url = "{site.url}/private"
        editors = false
    """
    with shared_project(tmp_path_factory, SQL, settings) as project:
        project.ingest("sales", sales(0, 10))
        server, project.clients = project.up(ROLES), {}
        for name, role in {"ann": "admin", "ed": "editor", "eve": "editor"}.items():
            add_user(project, name, role)
            project.clients[name] = Client(server, add_token(project, name))
        yield project


@pytest.fixture
def ed(team):
    return team.clients["ed"]


def scaled(name, factor):
    return f"CREATE MATERIALIZED VIEW {name} AS SELECT {factor} * count(*) AS n FROM sales WHERE id < 10"


def created(client, name, sql, **query):
    return client.call("PUT", f"/v1/definitions/{name}", {"sql": sql}, 201, params=query)


def test_a_definition_answers_once_it_is_written_and_goes_when_deleted(ed):
    path = "/v1/definitions/cycle"
    preview = ed.define("cycle", scaled("cycle", 1), dry_run="true").json()
    assert (preview["generation"], preview["changes"]) == (None, ["add materialized view cycle"])
    problem(ed.send("GET", path), 404)
    definition = created(ed, "cycle", scaled("cycle", 1))["definition"]
    assert ed.get("/v1/views/cycle")["rows"] == [{"n": 10}]
    wanted = {"kind": "materialized view", "owner": "ed", "file": None, "editable": True, "reads": ["sales"]}
    assert definition.items() >= wanted.items()
    assert ed.get(path) == definition and definition in ed.get("/v1/definitions")["definitions"]
    assert ed.define("cycle", scaled("cycle", 2)).status_code == 200
    assert ed.get("/v1/views/cycle")["rows"] == [{"n": 20}]
    assert ed.sql("SELECT author FROM system.revisions WHERE is_live") == [{"author": "ed"}]
    assert ed.call("DELETE", path)["definition"] is None
    problem(ed.send("GET", "/v1/views/cycle"), 404)


def test_conditions_guard_reads_writes_and_deletes(ed):
    path, versions = "/v1/definitions/guarded", [scaled("guarded", factor) for factor in (1, 2)]
    problem(ed.define("guarded", versions[0], {"If-Match": "*"}), 412)
    first = ed.define("guarded", versions[0], {"If-None-Match": "*"}).headers["ETag"]
    problem(ed.define("guarded", versions[1], {"If-None-Match": "*"}), 412)
    ed.get(path, headers={"If-None-Match": first}, status=304)
    assert ed.define("guarded", versions[0], {"If-Match": first}).headers["ETag"] == first
    second = ed.define("guarded", versions[1], {"If-Match": f'"other", {first}'}).headers["ETag"]
    problem(ed.define("guarded", versions[0], {"If-Match": first}), 412)
    problem(ed.send("DELETE", path, headers={"If-Match": first}), 412)
    ed.call("DELETE", path, headers={"If-Match": second})


@pytest.mark.parametrize("processes", [1, 2])
def test_of_twenty_writes_with_one_tag_exactly_one_wins(team, ed, processes):
    name = f"raced{processes}"
    clients = [ed, *(Client(team.up("serving"), ed.token) for _ in range(processes - 1))]
    condition = {"If-Match": created(ed, name, scaled(name, 100))["definition"]["etag"]}
    answers = at_once(lambda number: clients[number % processes].define(name, scaled(name, number), condition), 20)
    statuses = [answer.status_code for answer in answers]
    assert sorted(statuses) == [200] + [412] * 19
    winner = statuses.index(200)
    for client in clients:
        assert client.get(f"/v1/definitions/{name}")["etag"] == answers[winner].headers["ETag"]
        assert client.get(f"/v1/views/{name}")["rows"] == [{"n": 10 * winner}]


def test_writes_to_different_definitions_on_two_processes_are_all_kept(team, ed):
    clients = [ed, Client(team.up("serving"), ed.token)]
    at_once(lambda number: created(clients[number % 2], f"own{number}", scaled(f"own{number}", number)), 6)
    assert [ed.get(f"/v1/views/own{number}")["rows"][0]["n"] for number in range(6)] == [0, 10, 20, 30, 40, 50]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE VIEW wrong AS\nSELECT shpo FROM sales", "shpo"),
        ("CREATE VIEW other AS SELECT 1", "other"),
        ("CREATE VIEW wrong AS SELECT 1; CREATE VIEW more AS SELECT 2", "one"),
        ("CREATE VIEW wrong AS SELECT * FROM wrong", "wrong"),
        ("CREATE TABLE wrong (line TEXT) WITH (file = 'project.sql')", "file"),
        ("CREATE SINK wrong WITH (connection = 'absent') AS SELECT id FROM sales", "absent"),
        ("DROP VIEW daily", "CREATE"),
        ("", "one"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(ed, sql, words):
    before = ed.get("/v1/definitions")
    assert words in problem(ed.define("wrong", sql), 400)
    assert ed.get("/v1/definitions") == before


def test_a_mistake_has_its_place(ed):
    [mistake] = ed.define("wrong", "CREATE VIEW wrong AS\nSELECT shpo FROM sales").json()["mistakes"]
    assert (mistake["line"], mistake["column"]) == (2, 8)


def test_only_its_owner_or_an_admin_changes_a_definition(team, ed):
    ann, eve = team.clients["ann"], team.clients["eve"]
    created(ed, "eds", "CREATE STREAM eds (id INT)")
    for name, sql in {"eds": "CREATE STREAM eds (id BIGINT)", "daily": VIEW.replace("count(*)", "1")}.items():
        assert eve.get(f"/v1/definitions/{name}")["editable"] is False
        problem(eve.define(name, sql), 403)
        problem(eve.send("DELETE", f"/v1/definitions/{name}?accept_loss=true"), 403)
    problem(eve.send("POST", "/v1/streams/eds/pause"), 403)
    assert [ed.call("POST", f"/v1/streams/eds/{verb}")["paused"] for verb in ("pause", "resume")] == [True, False]
    assert ann.define("eds", "CREATE STREAM eds (id BIGINT)").json()["definition"]["owner"] == "ed"


def test_a_change_that_breaks_another_or_loses_events_is_refused(team, ed):
    created(ed, "notes", "CREATE STREAM notes (text TEXT)")
    ed.call("POST", "/v1/streams/notes/events", {"text": "words"})
    created(team.clients["eve"], "texts", "CREATE VIEW texts AS SELECT text FROM notes")
    assert "texts" in problem(ed.send("DELETE", "/v1/definitions/notes?accept_loss=true"), 400)
    team.clients["eve"].call("DELETE", "/v1/definitions/texts")
    for refused in (ed.define("notes", "CREATE STREAM notes (text INT)"), ed.send("DELETE", "/v1/definitions/notes")):
        assert problem(refused, 409) and refused.json()["losses"]
    assert ed.sql("SELECT * FROM notes", read="strong") == [{"text": "words"}]
    ed.call("DELETE", "/v1/definitions/notes?accept_loss=true")


def test_apply_keeps_what_the_api_made_and_restores_what_the_files_say(team, ed):
    etag = created(ed, "kept", scaled("kept", 3))["definition"]["etag"]
    edited = team.clients["ann"].define("daily", VIEW.replace("count(*)", "0")).json()["definition"]
    assert (edited["file"], edited["owner"]) == ("project.sql", None)
    team.apply(SQL)
    assert ed.get("/v1/definitions/kept")["etag"] == etag
    assert ed.get("/v1/views/kept")["rows"] == [{"n": 30}]
    assert "count(*)" in ed.get("/v1/definitions/daily")["sql"]
    team.write("project.sql", f"{SQL} {scaled('kept', 4)};")
    assert "kept" in team.refusal("apply")


def test_connections_are_listed_without_their_secrets(ed, site):
    response = ed.send("GET", "/v1/connections")
    listed = {one["name"]: one for one in response.json()["connections"]}
    assert listed["site"]["kind"] == "http" and "every" in listed["site"]["source_options"]
    assert SECRET not in response.text and site.url.removeprefix("http://") not in response.text


def test_a_connection_can_be_kept_from_editors(team, ed, site):
    for sql in (
        "CREATE SOURCE shut INTO sales WITH (connection = 'private')",
        "CREATE SINK shut WITH (connection = 'private') AS SELECT id FROM sales",
    ):
        assert "private" in problem(ed.define("shut", sql), 403)
        problem(ed.send("POST", "/v1/definitions/shut/test", {"sql": sql}), 403)
        assert team.clients["ann"].define("shut", sql, dry_run="true").ok
    assert not any(path.startswith("/private") for path in site.requests)


def test_an_editor_cannot_name_a_topic(ed):
    for option in ("topic = 'payroll'", "writable = true"):
        assert option.split()[0] in problem(ed.define("spy", f"CREATE STREAM spy (id INT) WITH ({option})"), 403)


def test_trying_a_source_shows_a_sample_and_writes_nothing(ed, site):
    site.replies |= {"/good": Reply(sales(500, 510)), "/bad": Reply(b"no", 500)}

    def tried(path):
        sql = f"CREATE SOURCE tried INTO sales WITH (connection = 'site', path = '{path}')"
        return ed.call("POST", "/v1/definitions/tried/test", {"sql": sql})

    good, bad = tried("/good"), tried("/bad")
    assert good["ok"] and len(good["sample"]) == 5 and "500" in good["sample"][0]
    assert not bad["ok"] and "500" in bad["message"]
    assert ed.sql("SELECT id FROM sales WHERE id >= 500", read="strong") == []


def test_a_filter_is_made_stopped_then_started_and_changed_while_it_runs(team, ed, site):
    sink = "CREATE SINK alerts WITH (connection = 'site', path = '/alerts') AS SELECT id FROM sales WHERE id IN ({})"
    created(ed, "alerts", sink.format("1, 100"), paused="true")
    wait_for_state(team, "alerts", "paused")
    assert site.received("/alerts") == []
    ed.call("POST", "/v1/sinks/alerts/resume")
    wait_until(lambda: site.received("/alerts"), "the first alert")
    assert ed.define("alerts", sink.format(101)).status_code == 200
    ed.call("POST", WRITE, [sale(100), sale(101)])
    wait_until(lambda: len(site.received("/alerts")) > 1, "the second alert")
    assert [row["id"] for row in site.received("/alerts")] == [1, 101]


def test_a_stream_is_inferred_from_a_sample(ed):
    inferred = ed.call("POST", "/v1/infer?name=a.csv", data="at,shop,price\n2025-03-01 10:00:00,a,1.5\n")
    assert [(one["name"], one["type"]) for one in inferred["columns"]][:2] == [("at", "TIMESTAMP"), ("shop", "TEXT")]
    assert inferred["event_time"] == "at"


def test_a_whole_project_is_applied_and_rolled_back(project):
    project.apply(STREAM)
    client = Client(project.up("serving"))
    files = [{"path": "all.sql", "text": SQL + "CREATE TABLE shops (shop TEXT) WITH (file = 'shops.csv');"}]
    # The server's own file of that name is not the client's to read.
    project.write("shops.csv", "shop\nthe server's\n")
    assert "shops.csv" in problem(client.send("POST", "/v1/apply", {"files": files}), 400)
    tables = {"shops.csv": base64.b64encode(b"shop\na\n").decode()}
    assert client.call("POST", "/v1/apply", {"files": files, "tables": tables})["revision"] == 2
    assert client.sql("SELECT * FROM shops") == [{"shop": "a"}]
    assert client.call("POST", "/v1/rollback", {})["revision"] == 3
    assert [one["name"] for one in client.get("/v1/definitions")["definitions"]] == ["sales"]
