"""Every route and the Postgres port, tried by every kind of caller."""

import re
from dataclasses import dataclass

import pytest
from clients import COUNT, Client, add_token, add_user, connect, login_refusal, password_of, pg_refusal, shared_project
from connecting import Site
from harness import wait_until
from sales import SQL, sale

MORE = """
CREATE STREAM returns (id BIGINT);
CREATE MODEL large WITH (label = 'is_large') AS SELECT amount > 50 AS is_large, shop FROM sales;
CREATE SOURCE feed INTO returns WITH (connection = 'site');
CREATE SINK hook WITH (connection = 'site') AS SELECT id FROM sales;
CREATE ALERT refund WITH (every = '1h') AS SELECT id FROM returns;
"""
NOBODY, WRITER, VIEWER, EDITOR, ADMIN = range(5)
RANKS = {"viewer": VIEWER, "editor": EDITOR, "admin": ADMIN}
VIEW = {"sql": "CREATE VIEW fresh AS SELECT id FROM sales"}
SINK = {"sql": "CREATE SINK fresh WITH (connection = 'site') AS SELECT id FROM sales"}


@dataclass
class Try:
    """A request that can be repeated, the least rank that may make it, and what that rank is answered."""

    rank: int
    path: str
    body: object = None
    status: int = 200
    # Whether a token that is limited to `sales` may make it.
    writer: bool = False


ROUTES = {
    "GET /healthz": Try(NOBODY, "/healthz"),
    "GET /readyz": Try(NOBODY, "/readyz"),
    "GET /openapi.json": Try(NOBODY, "/openapi.json"),
    "GET /metrics": Try(VIEWER, "/metrics"),
    "GET /v1/status": Try(VIEWER, "/v1/status"),
    "GET /v1/generations": Try(VIEWER, "/v1/generations"),
    "POST /v1/sql": Try(VIEWER, "/v1/sql", {"sql": COUNT}),
    "GET /v1/sql": Try(VIEWER, f"/v1/sql?sql={COUNT}"),
    "GET /v1/subscribe": Try(VIEWER, f"/v1/subscribe?sql={COUNT}"),
    "GET /v1/views/{}": Try(VIEWER, "/v1/views/daily"),
    "POST /v1/models/{}/predict": Try(VIEWER, "/v1/models/large/predict", {"rows": [{"shop": "a"}]}),
    "GET /v1/streams/{}/events": Try(VIEWER, "/v1/streams/sales/events"),
    "POST /v1/streams/{}/events": Try(EDITOR, "/v1/streams/sales/events", sale(1), writer=True),
    # These are the files' definitions, which no editor owns.
    **{
        f"POST /v1/{kind}/{{}}/{verb}": Try(ADMIN, f"/v1/{kind}/{name}/{verb}")
        for kind, name in {"streams": "returns", "sources": "feed", "sinks": "hook", "alerts": "refund"}.items()
        for verb in ("pause", "resume")
    },
    "GET /v1/definitions": Try(VIEWER, "/v1/definitions"),
    "GET /v1/definitions/{}": Try(VIEWER, "/v1/definitions/daily"),
    "PUT /v1/definitions/{}": Try(EDITOR, "/v1/definitions/fresh?dry_run=true", VIEW),
    "DELETE /v1/definitions/{}": Try(EDITOR, "/v1/definitions/absent", status=404),
    "POST /v1/definitions/{}/test": Try(EDITOR, "/v1/definitions/fresh/test", SINK),
    "GET /v1/connections": Try(VIEWER, "/v1/connections"),
    "POST /v1/infer": Try(EDITOR, "/v1/infer?name=sample.json", [sale(1)]),
    "POST /v1/apply": Try(ADMIN, "/v1/apply", {"files": [{"path": "a.sql", "text": SQL + MORE}], "dry_run": True}),
    "POST /v1/rollback": Try(ADMIN, "/v1/rollback", {"revision": 1, "dry_run": True}),
    "GET /v1/jobs": Try(VIEWER, "/v1/jobs"),
    "POST /v1/jobs": Try(EDITOR, "/v1/jobs", {"kind": "verify"}, 202),
    "GET /v1/jobs/{}": Try(VIEWER, "/v1/jobs/999", status=404),
    "DELETE /v1/jobs/{}": Try(EDITOR, "/v1/jobs/999", status=404),
    "GET /v1/queries": Try(VIEWER, "/v1/queries"),
    "PUT /v1/queries/{}": Try(EDITOR, "/v1/queries/mine", {"sql": COUNT}, 201),
    "DELETE /v1/queries/{}": Try(EDITOR, "/v1/queries/mine", status=204),
    "GET /v1/queries/{}": Try(VIEWER, "/v1/queries/mine", status=404),
    "GET /v1/users": Try(ADMIN, "/v1/users"),
    "POST /v1/users": Try(ADMIN, "/v1/users", {"name": "new", "password": "long enough", "role": "viewer"}, 201),
    "PATCH /v1/users/{}": Try(ADMIN, "/v1/users/new", {"role": "editor"}),
    "DELETE /v1/users/{}": Try(ADMIN, "/v1/users/new", status=204),
    "GET /v1/tokens": Try(VIEWER, "/v1/tokens"),
    "POST /v1/tokens": Try(VIEWER, "/v1/tokens", {"name": "made"}, 201),
    "DELETE /v1/tokens/{}": Try(VIEWER, "/v1/tokens/absent", status=404),
    "GET /v1/session": Try(VIEWER, "/v1/session", writer=True),
    "POST /v1/session": Try(NOBODY, "/v1/session", {"name": "viewer", "password": password_of("viewer")}),
    # Last, since it ends the caller's session.
    "DELETE /v1/session": Try(NOBODY, "/v1/session", status=204),
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with (
        Site() as site,
        shared_project(
            tmp_path_factory, SQL + MORE, f'[connections.site]\nurl = "{site.url}"\neditors = true'
        ) as project,
    ):
        for role in reversed(RANKS):
            add_user(project, role, role)
        project.apply(SQL + MORE + "CREATE VIEW second_revision AS SELECT 1 AS one;")
        project.up("serving")
        yield project


def expected_status(route, rank, by_token):
    wanted = ROUTES[route]
    least = ADMIN if route == "POST /v1/tokens" and by_token else wanted.rank
    if rank >= least or (rank == WRITER and wanted.writer):
        return wanted.status
    return 401 if rank == NOBODY else 403


def assert_routes(client, rank):
    found = {}
    for route, wanted in ROUTES.items():
        with client.send(route.split()[0], wanted.path, wanted.body, stream=True) as response:
            found[route] = response.status_code
            assert response.status_code != 401 or response.headers["WWW-Authenticate"].startswith("Bearer"), route
    assert found == {route: expected_status(route, rank, client.token is not None) for route in ROUTES}


def assert_only_reads(server, *credentials):
    with connect(server, *credentials) as connection:
        assert connection.execute("SELECT count(*) FROM returns").fetchall() == [(0,)]
        assert pg_refusal(connection, "INSERT INTO returns VALUES (1)")[0] == "25006"


def test_the_table_has_every_route_that_is_described(guarded):
    paths = Client(guarded.servers[0]).get("/openapi.json")["paths"]
    described = {f"{method.upper()} {re.sub('{.*?}', '{}', path)}" for path in paths for method in paths[path]}
    assert described | {"GET /openapi.json"} == ROUTES.keys()


@pytest.mark.parametrize("role", RANKS)
def test_an_account_with_its_password(guarded, role):
    [server] = guarded.servers
    assert_routes(Client(server).log_in(role), RANKS[role])
    assert_only_reads(server, role, password_of(role))


@pytest.mark.parametrize(("user", "role"), [("viewer", "viewer"), ("admin", "editor"), ("admin", "admin")])
def test_a_token(guarded, user, role):
    [server], token = guarded.servers, add_token(guarded, user, "--role", role)
    assert_routes(Client(server, token), RANKS[role])
    assert_only_reads(server, "token", token)


def test_a_token_for_one_stream(guarded):
    [server], token = guarded.servers, add_token(guarded, "admin", "--stream", "sales")
    assert_routes(Client(server, token), WRITER)
    Client(server, token).call("POST", "/v1/streams/returns/events", {"id": 1}, 403)
    assert "FATAL" in login_refusal(server, "token", token)


def test_no_credentials(guarded):
    [server] = guarded.servers
    assert_routes(Client(server), NOBODY)
    for user in ("local", "admin", "token"):
        assert "no password supplied" in login_refusal(server, user)


def wrong(project):
    token = add_token(project, "admin")
    return token[:-8] + ("A" if token[-8] != "A" else "B") + token[-7:]


def revoked(project):
    client = Client(project.servers[0], add_token(project, "admin", name="doomed"))
    [doomed] = [token for token in client.get("/v1/tokens")["tokens"] if token["name"] == "doomed"]
    project.run("token", "revoke", doomed["id"])
    return client.token


def expired(project):
    client = Client(project.servers[0], add_token(project, "admin", "--expires-in", "1s"))
    wait_until(lambda: client.send("GET", "/v1/session").status_code == 401, "the token to expire")
    return client.token


@pytest.mark.parametrize("spoil", [wrong, revoked, expired])
def test_a_token_that_does_not_hold(guarded, spoil):
    [server], token = guarded.servers, spoil(guarded)
    assert_routes(Client(server, token), NOBODY)
    assert "FATAL" in login_refusal(server, "token", token)


def test_a_session_that_was_ended(guarded):
    client = Client(guarded.servers[0]).log_in("admin")
    client.call("DELETE", "/v1/session", status=204)
    assert_routes(client, NOBODY)


def test_an_account_that_was_removed_and_its_namesake(guarded):
    [server] = guarded.servers
    add_user(guarded, "gone", "admin")
    session, token = Client(server).log_in("gone"), add_token(guarded, "gone")
    guarded.run("user", "remove", "gone")
    assert "FATAL" in login_refusal(server, "gone", password_of("gone"))
    Client(server, token).get("/v1/status", status=401)
    add_user(guarded, "gone", "admin")
    for client in (session, Client(server, token)):
        assert_routes(client, NOBODY)
    assert "FATAL" in login_refusal(server, "token", token)
