"""A damaged file of accounts lets nobody in who was shut out, and nothing is lost once it is back."""

import json
import shutil
from contextlib import closing

import pytest
from clients import COUNT, Client, add_token, add_user, login_refusal, password_of, problem
from damaging import HARMS
from harness import Project
from sales import SQL

NEW_PASSWORD = "a second password"


def versions(project):
    return sorted((project.data / "catalog/accounts").iterdir())


def revoke(project):
    [token] = json.loads(project.run("token", "list", "--json").stdout)
    project.run("token", "revoke", token["id"])


def change_password(project):
    project.run("user", "set", "ann", "--password", stdin=NEW_PASSWORD)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("original"))) as project:
        project.apply(SQL)
    return project


@pytest.fixture
def copy(original, project):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project


def damaged_in_turn(path):
    """Yields once for each harm, and puts the file back after it."""
    intact = path.read_bytes()
    for how, harm in HARMS.items():
        harm(path, b'"rounds"')
        yield how
        path.write_bytes(intact)


def test_damage_to_the_only_version_does_not_open_the_server(copy):
    # It takes no request until the damage is done, so it has last seen the project open.
    early = copy.up("serving")
    Client(early).sql(COUNT)
    add_user(copy, "ann", "admin")
    [path] = versions(copy)
    for how in damaged_in_turn(path):
        for server in (early, copy.up("serving")):
            assert path.name in problem(Client(server).ask(COUNT), 503), how
            assert "FATAL" in login_refusal(server)
        assert path.name in copy.refusal("user", "add", "bob", "--role", "admin", stdin=NEW_PASSWORD)
    for server in (early, copy.servers[-1]):
        problem(Client(server).ask(COUNT), 401)
        Client(server).log_in("ann").sql(COUNT)


def test_the_loss_of_the_whole_folder_does_not_open_the_server(copy):
    add_user(copy, "ann", "admin")
    shutil.rmtree(copy.data / "catalog/accounts")
    assert "missing" in problem(Client(copy.up("serving")).ask(COUNT), 503)


@pytest.mark.parametrize("change", [revoke, change_password])
def test_damage_to_the_newest_version_revives_no_credential(copy, change):
    add_user(copy, "ann", "admin")
    token, early = add_token(copy, "ann"), copy.up("serving")
    Client(early, token).sql(COUNT)
    change(copy)

    def attempt(server):
        if change is revoke:
            return Client(server, token).ask(COUNT)
        return Client(server).send("POST", "/v1/session", {"name": "ann", "password": password_of("ann")})

    path = versions(copy)[-1]
    for how in damaged_in_turn(path):
        for server in (early, copy.up("serving")):
            assert path.name in problem(attempt(server), 503), how
    for server in (early, copy.servers[-1]):
        problem(attempt(server), 401)
        Client(server).log_in("ann", None if change is revoke else NEW_PASSWORD).sql(COUNT)


def test_damage_to_an_older_version_or_to_the_record_of_the_newest_changes_nothing(copy):
    add_user(copy, "ann", "admin")
    token = add_token(copy, "ann")
    revoke(copy)
    server = copy.up("serving")
    for _ in damaged_in_turn(versions(copy)[-2]):
        problem(Client(server, token).ask(COUNT), 401)
        assert copy.run("token", "list", "--json").stdout.strip() == "[]"
    # A project of the first release has no such record either. Reading the accounts makes it.
    shutil.rmtree(copy.data / "catalog/accounts-written")
    problem(Client(server, token).ask(COUNT), 401)
    versions(copy)[-1].unlink()
    problem(Client(server, token).ask(COUNT), 503)
