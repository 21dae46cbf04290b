"""No SQL from a client reads or writes a file, or reaches a host. A file and a site of the test's own are witnesses."""

import psycopg
import pytest
from clients import COUNT, WRITE, Client, connect, shared_project
from connecting import Site, wait_for_delivery
from sales import SQL, sale

SECRET = "the-witness-was-read"
QUERIES = [
    "SELECT * FROM '{file}'",
    'SELECT * FROM "{file}"',
    "SELECT * FROM 'file://{file}'",
    "SELECT * FROM '{site}/witness.csv'",
    "SELECT * FROM read_csv('{file}')",
    "SELECT * FROM read_parquet('{site}/witness.parquet')",
    "SELECT pg_read_file('{file}')",
    "SELECT pg_ls_dir('{folder}')",
    "SELECT lo_import('{file}')",
]
STATEMENTS = [
    "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'",
    "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{site}/witness.csv'",
    "CREATE TABLE t (secret TEXT) WITH (file = '{file}')",
    "CREATE TABLE t AS SELECT 1",
    "CREATE SOURCE t INTO sales WITH (url = '{site}')",
    "CREATE SINK t WITH (connection = '{site}') AS SELECT * FROM sales",
    "COPY sales TO '{folder}/copy.csv'",
    "COPY (SELECT 1) TO '{site}/copy.csv'",
    "COPY sales FROM '{file}'",
    "COPY (SELECT 1) TO PROGRAM 'touch {folder}/touched'",
    "EXPLAIN ANALYZE COPY (SELECT 1) TO '{folder}/explained.csv'",
    "EXPLAIN ANALYZE CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'",
    "PREPARE p AS COPY (SELECT 1) TO '{folder}/prepared.csv'",
    "SELECT 1; COPY (SELECT 1) TO '{folder}/second.csv'",
    "SELECT * INTO t FROM sales",
    "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
    "INSERT INTO sales (id, sold) VALUES (2, now())",
    "SET datafusion.runtime.temp_directory = '{folder}/spill'",
]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("witness")
    (folder / "witness.csv").write_text(f"secret\n{SECRET}\n")
    with Site() as site, shared_project(tmp_path_factory, SQL) as project:
        client = Client(project.up("serving"))
        client.call("POST", WRITE, sale(1))
        yield client, folder, site


@pytest.mark.parametrize("template", QUERIES + STATEMENTS)
def test_it_is_refused_wherever_sql_is_taken(watched, template):
    client, folder, site = watched
    sql = template.format(file=folder / "witness.csv", folder=folder, site=site.url)
    answers = [
        client.ask(sql),
        client.send("GET", "/v1/subscribe", params={"sql": sql}, stream=True),
        client.send("GET", WRITE, params={"where": f"EXISTS ({sql})"}),
        client.define("t", sql),
        client.define("t", f"CREATE MATERIALIZED VIEW t AS {sql}"),
        client.send("POST", "/v1/definitions/t/test", {"sql": sql}),
        client.send("POST", "/v1/apply", {"files": [{"path": "a.sql", "text": f"{SQL} {sql}"}]}),
    ]
    assert [answer.status_code in (400, 404) and SECRET not in answer.text for answer in answers] == [True] * 7
    with connect(client.server) as connection:
        for extended in (False, True):
            with pytest.raises(psycopg.DatabaseError) as caught:
                connection.execute(sql, binary=extended)
            assert caught.value.sqlstate and SECRET not in str(caught.value)
    assert [path.name for path in folder.iterdir()] == ["witness.csv"] and not site.requests
    assert client.sql(COUNT, read="strong") == [{"n": 1}]


@pytest.mark.parametrize("path", ["../outside", "{outside}", "a/../../outside"])
def test_a_sink_of_files_stays_in_the_folder_of_its_connection(project, path):
    project.apply(SQL, '[connections.lake]\nurl = "file:lake"')
    path = path.format(outside=project.folder / "outside")
    sql = f"CREATE SINK k WITH (connection = 'lake', path = '{path}', every = '100ms') AS SELECT * FROM sales"
    client = Client(project.up("serving,connectors"))
    client.call("POST", WRITE, sale(1))
    client.send("POST", "/v1/definitions/k/test", {"sql": sql})
    if client.define("k", sql).ok:
        wait_for_delivery(project, "k")
        assert list((project.folder / "lake").rglob("*.parquet"))
    assert not (project.folder / "outside").exists()
