"""Accounts, passwords, sessions and tokens, and the defaults that hold without them."""

import json

import psycopg
import pytest
from clients import (
    COUNT,
    WRITE,
    Client,
    add_token,
    add_user,
    at_once,
    connect,
    login_refusal,
    password_of,
    pg_refusal,
    problem,
    shared_project,
)
from sales import SQL, sale


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """`ann` is its only admin. Tests add accounts of their own."""
    with shared_project(tmp_path_factory, SQL) as project:
        add_user(project, "ann", "admin")
        project.env["BRACKISH_LOG"] = "brackish=debug"
        project.up("serving")
        yield project


@pytest.fixture(scope="module")
def admin(team):
    return Client(team.servers[0]).log_in("ann")


def account(name, role, **fields):
    return {"name": name, "password": password_of(name), "role": role, **fields}


def member(admin, name, role, **fields):
    admin.call("POST", "/v1/users", account(name, role, **fields), 201)
    return Client(admin.server).log_in(name)


def mint(client, **fields):
    return client.call("POST", "/v1/tokens", {"name": "test", **fields}, 201)


def try_login(server, name, password):
    return Client(server).send("POST", "/v1/session", {"name": name, "password": password})


def test_the_first_account_closes_an_open_server(project):
    project.apply(SQL)
    server = project.up("serving")
    anyone = Client(server)
    assert anyone.get("/v1/session").items() >= {"name": "local", "role": "admin", "open": True}.items()
    with connect(server) as connection, anyone.subscribe(COUNT) as events:
        assert next(events)[0] == "result"
        assert "admin" in project.refusal("user", "add", "vic", "--role", "viewer", stdin="long enough\n")
        anyone.call("POST", "/v1/users", account("ann", "admin"), 201)
        problem(anyone.ask(COUNT), 401)
        assert pg_refusal(connection, COUNT)[0].startswith("28")
        assert [data["status"] for _, data in events] == [401]
    assert Client(server).log_in("ann").get("/v1/session")["open"] is False


@pytest.mark.parametrize("addresses", [("0.0.0.0:0", "off"), ("127.0.0.1:0", "0.0.0.0:0")], ids=["http", "postgres"])
def test_an_address_beyond_loopback_needs_accounts(project, addresses):
    project.apply(SQL)
    assert "brackish user add" in project.refusal("up", "--listen", addresses[0], "--pg-listen", addresses[1])


def test_with_accounts_any_host_name_is_served_and_no_foreign_origin(admin):
    admin.get("/v1/status", headers={"Host": "data.example", "Origin": "http://data.example"})
    for origin in ("http://shop.example", "null"):
        problem(admin.send("POST", WRITE, sale(1), {"Origin": origin}), 403)
        problem(admin.send("POST", "/v1/session", account("ann", "admin"), {"Origin": origin}), 403)


def test_the_cookie_is_hidden_from_scripts_and_other_sites(admin):
    name, *attributes = [part.strip().lower() for part in admin.cookie.split(";")]
    assert name.startswith("brackish_session=") and {"httponly", "samesite=strict"} <= set(attributes)


def test_no_secret_is_stored_logged_or_listed(team, admin):
    token = mint(admin)["token"]
    assert token.startswith("brk_") and Client(admin.server, token).sql("SELECT 1 AS n") == [{"n": 1}]
    connect(admin.server, "ann", password_of("ann")).close()
    problem(try_login(admin.server, "ann", "mistyped secret"), 401)
    seen = [path.read_bytes() for path in team.folder.rglob("*") if path.is_file()]
    seen += [admin.send("GET", path).content for path in ("/v1/users", "/v1/tokens", "/v1/status", "/metrics")]
    for secret in (password_of("ann"), "mistyped secret", token[-20:], admin.headers["Cookie"][-20:]):
        assert not any(secret.encode() in content for content in seen), secret


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"name": "ann"}, 409),
        ({"name": ""}, 400),
        ({"name": "../up"}, 400),
        ({"name": "x" * 65}, 400),
        # The Postgres port and open mode have their own use for these two.
        ({"name": "token"}, 400),
        ({"name": "local"}, 400),
        ({"password": "short"}, 400),
        ({"password": "x" * 1025}, 400),
        ({"role": "root"}, 400),
        ({"read": "soon"}, 400),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_account_is_refused(admin, change, status):
    before = admin.get("/v1/users")
    problem(admin.send("POST", "/v1/users", account("bad", "viewer") | change), status)
    assert admin.get("/v1/users") == before


def test_the_last_admin_stays(team, admin):
    problem(admin.send("DELETE", "/v1/users/ann"), 409)
    problem(admin.send("PATCH", "/v1/users/ann", {"role": "editor"}), 409)
    assert "admin" in team.refusal("user", "remove", "ann")


def test_accounts_that_are_added_at_once_are_all_kept(admin):
    at_once(lambda number: admin.call("POST", "/v1/users", account(f"crowd{number}", "viewer"), 201), 6)
    assert sum(user["name"].startswith("crowd") for user in admin.get("/v1/users")["users"]) == 6


def test_nobody_raises_their_own_role(admin):
    viewer = member(admin, "climber", "viewer")
    problem(viewer.send("PATCH", "/v1/users/climber", {"role": "admin"}), 403)
    problem(viewer.send("PATCH", "/v1/users/ann", {"read": "batch"}), 403)
    for wish in ({"role": "editor"}, {"user": "ann"}, {"streams": ["sales"]}):
        assert viewer.send("POST", "/v1/tokens", {"name": "test", **wish}).status_code in (400, 403), wish
    assert viewer.get("/v1/tokens") == {"tokens": []}


def test_a_weak_token_of_an_admin_cannot_take_the_account(admin):
    weak, strong = Client(admin.server, mint(admin, role="editor")["token"]), mint(admin)
    change = {"password": "taken over", "current_password": password_of("ann")}
    problem(weak.send("PATCH", "/v1/users/ann", change), 403)
    problem(weak.send("POST", "/v1/tokens", {"name": "stronger", "role": "admin"}), 403)
    problem(weak.send("PATCH", "/v1/users/ann", {"read": "batch"}), 403)
    assert weak.send("DELETE", f"/v1/tokens/{strong['id']}").status_code in (403, 404)
    assert Client(admin.server, strong["token"]).get("/v1/session")["role"] == "admin"


def test_tokens_are_their_owners_and_the_admins(admin):
    owner, other = member(admin, "owner", "viewer"), member(admin, "other", "editor")
    made = mint(owner)
    token = made.pop("token")
    assert owner.get("/v1/tokens") == {"tokens": [made]} and made in admin.get("/v1/tokens")["tokens"]
    assert other.get("/v1/tokens") == {"tokens": []}
    assert other.send("DELETE", f"/v1/tokens/{made['id']}").status_code in (403, 404)
    assert Client(admin.server, token).get("/v1/session")["name"] == "owner"
    owner.call("DELETE", f"/v1/tokens/{made['id']}", status=204)
    problem(Client(admin.server, token).ask(COUNT), 401)


def test_a_demotion_reaches_sessions_and_tokens(team, admin):
    session = member(admin, "demoted", "editor")
    clients = [session, Client(admin.server, mint(session)["token"])]
    clients.append(Client(admin.server, mint(session, streams=["sales"])["token"]))
    assert [client.send("POST", WRITE, []).status_code for client in clients] == [200] * 3
    team.run("user", "set", "demoted", "--role", "viewer")
    assert [client.send("POST", WRITE, []).status_code for client in clients] == [403] * 3


def test_a_new_password_ends_sessions_and_keeps_tokens(admin):
    server, path, new = admin.server, "/v1/users/mover", {"password": "another password"}
    session = member(admin, "mover", "viewer")
    elsewhere, token = Client(server).log_in("mover"), mint(session)["token"]
    with connect(server, "mover", password_of("mover")) as by_password, connect(server, "token", token) as by_token:
        for proof in ({}, {"current_password": "not this one"}):
            assert session.send("PATCH", path, new | proof).status_code in (400, 401, 403)
        session.call("PATCH", path, new | {"current_password": password_of("mover")})
        assert pg_refusal(by_password, COUNT)[0].startswith("28")
        assert by_token.execute("SELECT 1").fetchone() == (1,)
    problem(elsewhere.ask(COUNT), 401)
    problem(try_login(server, "mover", password_of("mover")), 401)
    Client(server).log_in("mover", new["password"])
    connect(server, "mover", new["password"]).close()


def test_revoking_on_one_process_holds_at_once_on_another(team, admin):
    other = team.up("serving")
    for _ in range(10):
        made = mint(admin)
        client = Client(other, made["token"])
        with connect(other, "token", made["token"]) as connection:
            connection.execute(COUNT, prepare=True)
            client.sql(COUNT)
            admin.call("DELETE", f"/v1/tokens/{made['id']}", status=204)
            problem(client.ask(COUNT), 401)
            with pytest.raises(psycopg.OperationalError, match="revoked"):
                connection.execute(COUNT, prepare=True)
    made = mint(admin)
    with Client(other, made["token"]).subscribe(COUNT, every="1h") as events:
        assert next(events)[0] == "result"
        team.run("token", "revoke", made["id"])
        assert [(name, data["status"]) for name, data in events] == [("problem", 401)]


def test_an_account_has_a_default_read_level(admin):
    reader = member(admin, "reader", "viewer", read="batch")
    admin.call("POST", WRITE, sale(1))
    assert (reader.sql(COUNT), reader.sql(COUNT, read="strong")) == ([{"n": 0}], [{"n": 1}])
    assert reader.get("/v1/views/daily")["rows"] == []
    with connect(admin.server, "reader", password_of("reader")) as connection:
        assert connection.execute("SHOW brackish.read").fetchone() == ("batch",)
        assert connection.execute(COUNT).fetchone() == (0,)
    assert reader.call("PATCH", "/v1/users/reader", {"read": ""})["read"] is None
    assert reader.sql(COUNT) == [{"n": 1}]


def test_a_wrong_name_and_a_wrong_password_look_the_same(admin):
    details = {problem(try_login(admin.server, name, "not this one"), 401) for name in ("ann", "nobody")}
    messages = {login_refusal(admin.server, name, "not this one").replace(name, "") for name in ("ann", "nobody")}
    assert len(details) == len(messages) == 1


def test_failed_logins_are_throttled_on_both_ports_together(project):
    project.apply(SQL, "[limits]\nlogin_failures = 3")
    for name in ("ann", "bob", "cat"):
        add_user(project, name, "admin")
    server = project.up("serving")
    # Guesses that arrive together must not all get in before the first has failed.
    statuses = at_once(lambda number: try_login(server, "ann", f"wrong guess {number}").status_code, 8)
    assert sorted(statuses) == [401] * 3 + [429] * 5
    assert "`login_failures`" in problem(try_login(server, "ann", password_of("ann")), 429)
    assert "`login_failures`" in login_refusal(server, "ann", password_of("ann"))
    for _ in range(3):
        assert "`login_failures`" not in login_refusal(server, "bob", "wrong guess")
    problem(try_login(server, "bob", password_of("bob")), 429)
    for _ in range(5):
        Client(server).log_in("cat")
        connect(server, "cat", password_of("cat")).close()


def test_the_commands_manage_accounts_with_no_server(project):
    project.apply(SQL)
    add_user(project, "ann", "admin")
    add_user(project, "ed@example.com", "viewer", "--read", "strong")
    project.run("user", "set", "ed@example.com", "--role", "editor", "--password", stdin="a second password\r\n")
    token = add_token(project, "ed@example.com", "--stream", "sales", "--expires-in", "30d", name="till")
    users, [listed] = (json.loads(project.run(kind, "list", "--json").stdout) for kind in ("user", "token"))
    assert [(user["role"], user["read"]) for user in users] == [("admin", None), ("editor", "strong")]
    assert (listed["name"], listed["streams"]) == ("till", ["sales"]) and listed["expires"] > listed["created"]
    assert "ed@example.com" in project.run("user", "list").stdout and "till" in project.run("token", "list").stdout
    assert "nobody" in project.refusal("token", "create", "x", "--user", "nobody")
    server = project.up("serving")
    Client(server).log_in("ed@example.com", "a second password")
    assert Client(server, token).call("POST", WRITE, sale(1))["accepted"] == 1
