"""Two serving processes that share only Kafka, Cassandra and S3 go by the same accounts and definitions."""

import pytest
from clients import COUNT, WRITE, Client, add_token, add_user, at_once, problem, shared_project
from sales import sale
from services import unique
from topics import Topic


@pytest.fixture(scope="module")
def team(services, tmp_path_factory):
    with (
        Topic(services) as topic,
        shared_project(tmp_path_factory, topic.sql(), services.settings(unique())) as project,
    ):
        for name, role in {"ann": "admin", "ed": "editor"}.items():
            add_user(project, name, role)
        project.up()
        project.up("serving")
        yield project


@pytest.fixture(scope="module")
def editors(team):
    token = add_token(team, "ed")
    return [Client(server, token) for server in team.servers]


def test_a_token_holds_and_ends_on_both_processes_at_once(team):
    first, second = team.servers
    admin = Client(first).log_in("ann")
    made = admin.call("POST", "/v1/tokens", {"name": "test"}, 201)
    assert Client(second, made["token"]).get("/v1/session")["name"] == "ann"
    admin.call("DELETE", f"/v1/tokens/{made['id']}", status=204)
    problem(Client(second, made["token"]).ask(COUNT), 401)


def test_a_write_is_seen_at_once_by_the_other_process(editors):
    for written in range(1, 101):
        writer, reader = editors[written % 2], editors[1 - written % 2]
        level = "at_least:" + writer.call("POST", WRITE, sale(written))["position"]
        assert reader.sql("SELECT sum(sales) AS n FROM daily", read=level) == [{"n": written}]


def test_of_twenty_writes_with_one_tag_exactly_one_wins(editors):
    sql = "CREATE VIEW raced AS SELECT {} AS n"
    condition = {"If-Match": editors[0].define("raced", sql.format(100)).headers["ETag"]}
    statuses = at_once(lambda n: editors[n % 2].define("raced", sql.format(n), condition).status_code, 20)
    assert sorted(statuses) == [200] + [412] * 19
    for editor in editors:
        assert editor.sql("SELECT * FROM raced", read="batch") == [{"n": statuses.index(200)}]


def test_an_editor_cannot_read_a_foreign_topic_by_giving_a_stream_its_name(services, editors):
    with Topic(services) as foreign:
        foreign.create()
        sql = f"CREATE STREAM {foreign.name} (id BIGINT)"
        for dry_run in ("true", "false"):
            assert "topic" in problem(editors[0].define(foreign.name, sql, dry_run=dry_run), 403)
