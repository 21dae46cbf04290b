"""Opening what an earlier release stored."""

import json
import tarfile

import duckdb
import pytest
from documents import forge
from harness import wait_until

STREAM = "CREATE STREAM s (at TIMESTAMP, n INT, price DECIMAL(8,2)) WITH (partitions = 1);"
EVENTS = [{"at": "2025-01-02T03:04:05Z", "n": 1, "price": "69.99"}, {"at": "2025-02-02T03:04:05Z", "n": 2, "price": 1}]


def test_the_first_release_s_project_gives_the_same_answers(project, released):
    with tarfile.open(released / "54bdd07.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")
    for expected in sorted((project.folder / "expected").iterdir()):
        counted = "SELECT kind, count(*) AS n FROM system.set_aside GROUP BY kind"
        sql = counted if expected.stem == "set_aside" else f"SELECT * FROM {expected.stem}"
        answer = project.run("sql", "--format", "csv", f"{sql} ORDER BY 1")
        assert (answer.stdout, answer.stderr) == (expected.read_text(), "")
    status = project.status()
    assert (status["revision"], status["failures"], status["warnings"]) == (3, [], [])
    assert 0 < project.value("SELECT large('a')") < 1
    assert "No changes" in project.run("apply").stdout
    project.run("verify")
    assert all("checksum" in json.loads(path.read_text()) for path in (project.data / "catalog").rglob("*.json"))
    assert project.run("repair").stdout.count("is whole") == len(status["streams"])

    project.up("connectors")
    delivered = f"SELECT count(*), count(DISTINCT id) FROM '{project.folder}/out/**/*.parquet'"
    wait_until(lambda: duckdb.sql(delivered).fetchall()[0][0] >= 900, "the sink to deliver the rest")
    assert duckdb.sql(delivered).fetchall() == [(900, 900)]


@pytest.fixture
def stored_earlier(project):
    """Makes it look as if the first release had applied these definitions."""

    def store(definitions):
        project.apply(STREAM)
        project.ingest("s", EVENTS)
        project.write("project.sql", definitions)
        [path] = (project.data / "catalog/revisions").iterdir()
        revision = json.loads(path.read_text())
        del revision["dialect"]
        revision["files"][0]["text"] = definitions
        forge(path, revision)
        for path in (project.data / "generations").glob("*.json"):
            forge(path, {**json.loads(path.read_text()), "stamp": "state 3"})

    return store


def test_definitions_that_are_refused_or_changed_are_named_and_the_rest_work(project, stored_earlier):
    sampled = "CREATE MATERIALIZED VIEW sampled AS SELECT count(*) AS c FROM s TABLESAMPLE BERNOULLI (50);"
    others = """
        CREATE VIEW on_sampled AS SELECT c FROM sampled;
        CREATE MODEL age WITH (label = 'y') AS SELECT n > 1 AS y, n FROM s;
        CREATE MATERIALIZED VIEW months AS SELECT to_char(at, 'YYYY-MM') AS month, count(*) AS c FROM s GROUP BY 1;
        CREATE VIEW on_months AS SELECT month FROM months;
        CREATE MATERIALIZED VIEW exact AS SELECT count(*) AS c FROM s WHERE price = 69.99;
        CREATE VIEW rounded AS SELECT round(n / 2) AS r FROM s;
        CREATE VIEW subscripted AS SELECT (ARRAY[n])[-1] AS last FROM s;
        CREATE MATERIALIZED VIEW years AS SELECT to_char(at, '%Y') AS year, sum(price) AS total FROM s GROUP BY 1;
    """
    stored_earlier(STREAM + sampled + others)
    refused, changed = ["age", "on_sampled", "sampled"], ["exact", "months", "on_months", "rounded", "subscripted"]

    first = project.run("sql", "--format", "csv", "SELECT * FROM years")
    assert first.stdout == "year,total\n2025,70.99\n"
    assert all(f"refuses `{name}`" in first.stderr for name in refused)
    assert all(f"answers of `{name}` may have changed" in first.stderr for name in changed)
    assert "`years`" not in first.stderr
    status = project.status(exit_status=1)
    assert sorted(failure["name"] for failure in status["failures"]) == refused
    assert [warning["name"] for warning in status["warnings"]] == changed
    assert "TABLESAMPLE" in project.refusal("sql", "SELECT * FROM sampled")
    assert "refuses `sampled`" in project.run("verify", status=1).stdout
    assert project.value("SELECT c FROM exact") == 1

    added = "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS c FROM s;"
    project.apply(STREAM + sampled + others + added)
    assert project.value("SELECT c FROM total") == 2
    assert project.status(exit_status=1)["warnings"] == []
    project.write("project.sql", STREAM + sampled + others + added + "CREATE VIEW more AS SELECT * FROM sampled;")
    assert "it reads `sampled`, which is refused" in project.refusal("apply")

    project.apply(STREAM + sampled.replace("TABLESAMPLE BERNOULLI (50)", "") + others.replace(" age ", " aged "))
    assert project.value("SELECT c FROM on_sampled") == 2
    assert project.status()["failures"] == []


def test_a_stream_whose_exclude_is_refused_takes_records_and_shows_none(project, stored_earlier):
    stored_earlier(STREAM.replace("partitions", "exclude = 'at < CAST(n AS TIMESTAMP)', partitions"))
    assert "exclude: INT cannot be cast" in project.refusal("sql", "SELECT * FROM s")
    project.ingest("s", EVENTS)
    project.apply(STREAM.replace("partitions", "exclude = 'n = 1', partitions"))
    assert project.sql("SELECT n FROM s") == [{"n": 2}] * 2
