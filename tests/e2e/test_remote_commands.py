"""The commands with `--url`, from a folder that has no stores."""

import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest
from clients import COUNT, add_token, add_user, password_of, shared_project
from harness import Project
from sales import SQL, STREAM, assert_holds, sale, sales


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with shared_project(tmp_path_factory, SQL) as project:
        project.ingest("sales", sales(0, 10))
        add_user(project, "ann", "admin")
        project.up()
        yield project


def laptop_for(served, folder, *flags):
    return Project(folder, {"BRACKISH_URL": served.servers[0].url, "BRACKISH_TOKEN": add_token(served, "ann", *flags)})


@pytest.fixture
def laptop(served, tmp_path):
    laptop = laptop_for(served, tmp_path)
    yield laptop
    assert not laptop.data.exists()


@pytest.mark.parametrize("form", ["table", "csv", "json", "jsonl"])
def test_a_query_prints_the_same_as_beside_the_stores(served, laptop, form):
    query = "SELECT *, CAST(amount AS DECIMAL(30,20)) AS exact, NULL AS nothing FROM sales ORDER BY id"
    assert laptop.run("sql", "--format", form, query).stdout == served.run("sql", "--format", form, query).stdout


def test_a_query_that_fails_says_why(laptop):
    assert "shpo" in laptop.refusal("sql", "SELECT shpo FROM sales")
    assert "generation 99" in laptop.refusal("sql", "--read", "generation:99", COUNT)


def test_files_are_ingested_whole_or_not_at_all(served, laptop):
    parquet = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(sales(10, 12)), parquet)
    table = "id;sold;shop;amount\n" + ";".join(map(str, sale(12).values()))
    laptop.run("ingest", "sales", laptop.write("a.parquet", parquet.getvalue()), laptop.write("b.csv", table))
    bad = json.dumps(sale(13)) + '\n{"id": "many"}\n'
    assert "line 2" in laptop.refusal("ingest", "sales", "-", stdin=bad)
    assert_holds(served, sales(0, 13))
    position = laptop.run("ingest", "sales", "-", "--keep-bad", stdin=bad).stdout.split()[-1]
    assert laptop.value(COUNT, f"at_least:{position}") == 14


def test_definitions_are_applied_from_the_laptops_files(served, laptop):
    laptop.write("shops.csv", "shop\na\n")
    laptop.write("project.sql", SQL + "CREATE TABLE shops (shop TEXT) WITH (file = 'shops.csv');")
    assert "add table shops" in laptop.run("apply", "--dry-run").stdout
    assert "shops" in served.refusal("sql", "SELECT * FROM shops")
    laptop.run("apply")
    assert served.sql("SELECT * FROM shops") == [{"shop": "a"}]
    laptop.write("project.sql", STREAM + "CREATE VIEW v AS SELECT shpo FROM sales;")
    assert "project.sql:4:" in laptop.refusal("apply")
    laptop.write("project.sql", STREAM.replace("sales", "orders"))
    assert "--accept-loss" in laptop.refusal("apply")
    laptop.run("rollback")
    assert "shops" in served.refusal("sql", "SELECT * FROM shops")


def test_upkeep_runs_on_the_server(served, laptop):
    for command in (["recompute"], ["recompute", "--full"], ["replay"]):
        before = served.status()["generation"]["number"]
        laptop.run(*command)
        assert laptop.status()["generation"]["number"] > before
    assert "daily" in laptop.run("verify").stdout and "sales" in laptop.run("status").stdout
    laptop.run("vacuum")
    laptop.run("pause", "sales")
    assert "paused" in served.refusal("sql", COUNT)
    laptop.run("resume", "sales")
    assert served.value(COUNT) >= 10


def test_accounts_and_tokens_are_managed(served, laptop):
    laptop.run("user", "add", "ed", "--role", "viewer", stdin=password_of("ed"))
    laptop.run("user", "set", "ed", "--role", "editor")
    add_token(laptop, "ed", "--stream", "sales", name="till")
    for kind in ("user", "token"):
        assert laptop.run(kind, "list", "--json").stdout == served.run(kind, "list", "--json").stdout
    [till] = [one for one in json.loads(laptop.run("token", "list", "--json").stdout) if one["user"] == "ed"]
    laptop.run("token", "revoke", till["id"])
    assert "till" not in served.run("token", "list").stdout
    laptop.run("user", "remove", "ed")
    assert "editor" not in served.run("user", "list").stdout


def test_what_cannot_be_done_is_explained(served, laptop, tmp_path):
    assert "--backfill" in laptop.refusal("ingest", "sales", "--backfill", laptop.write("a.json", "[]"))
    assert "--url" in laptop.refusal("--url", served.servers[0].url + "/other", "up", "--listen", "127.0.0.1:0")
    assert "editor" in laptop_for(served, tmp_path, "--role", "viewer").refusal("recompute")
    del laptop.env["BRACKISH_TOKEN"]
    assert "BRACKISH_TOKEN" in laptop.refusal("status")
