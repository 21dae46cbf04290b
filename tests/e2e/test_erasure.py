"""After `brackish erase` no store has a trace of the subjects, and nothing brings them back."""

import json
import sqlite3
import subprocess
import tarfile
from contextlib import closing

import duckdb
import forgetting
import pytest
from clients import Client
from forgetting import (
    ANN,
    BOB,
    EVERYTHING,
    IN_FILES,
    OTHERS,
    SUBJECTS,
    VISITS,
    assert_found_in,
    counts,
    each,
    found,
    of_stream,
    visit,
    visits,
)
from harness import wait_until


def test_no_trace_is_left_and_every_answer_is_as_if_they_never_came(project, tmp_path):
    project.apply(EVERYTHING)
    client = forgetting.fill(project)
    assert_found_in(found(project), *IN_FILES, "rows of log.sqlite", "rows of links.sqlite", "log.sqlite(-wal)?")

    erased = project.run("erase", *SUBJECTS)

    assert found(project) == []
    assert not forgetting.is_theirs(erased.stdout + erased.stderr)
    forgetting.assert_as_if_they_never_came(client, tmp_path / "twin")
    for words in [
        "Erasure 1 of 2 subjects",
        "`visits`: 45 records",
        "`people`: 7 records",
        "`orders`: 4 records",
        "in its sealed history",
        "found nothing",
        "anonymous totals keep",
        "backups",
        "versioned bucket",
    ]:
        assert words in erased.stdout
    ledger = "visits: 129 records = 63 events + 3 bad + 15 duplicate + 3 excluded + 45 erased"
    assert ledger in project.run("verify").stdout
    status = project.status()
    assert (of_stream(status, "visits")["erased"], status["erasures"]) == (45, {"finished": 1, "pending": 0})
    assert client.metric("brackish_stream_removed_records", stream="visits", reason="erased") == 45
    assert client.metric("brackish_erasures_pending") == 0


def test_the_search_refuses_a_file_of_an_unknown_kind(project):
    project.data.mkdir()
    project.write("data/new.format", b"\x01\x02")
    with pytest.raises(AssertionError, match="unknown kind"):
        found(project)


def test_sealed_extremes_lose_the_value_and_anonymous_totals_keep_their_part(project):
    project.apply("""
        CREATE STREAM orders (email TEXT, total INT) WITH (subject = 'email', retention = '1s', partitions = 1);
        CREATE MATERIALIZED VIEW totals AS
        SELECT sum(total) AS total, min(email) AS lowest, max(email) AS highest FROM orders;
    """)
    project.ingest("orders", [{"email": email, "total": 5} for email in SUBJECTS + OTHERS])
    forgetting.expire(project, "orders")
    assert project.sql("SELECT * FROM totals") == [{"total": 35, "lowest": BOB, "highest": ANN}]
    project.run("erase", ANN)
    assert found(project, [ANN]) == []
    assert project.sql("SELECT total, lowest FROM totals") == [{"total": 35, "lowest": BOB}]


def test_a_subject_is_named_later_and_no_rollback_replay_or_new_log_brings_anyone_back(project):
    project.apply(VISITS.replace("subject = 'email', ", "").replace("'seconds < 0'", f"'email = ''{BOB}'''"))
    project.ingest("visits", visits(0, 14))
    assert "subject = " in project.refusal("erase", ANN)
    project.apply(VISITS)
    assert_found_in(found(project, [BOB]), r"catalog/revisions/.*")
    old_log = {file: file.read_bytes() for file in project.data.glob("log.sqlite*")}

    project.run("erase", *SUBJECTS)

    for command in ["rollback"], ["replay"], ["rollback"]:
        project.run(*command)
        assert counts(project) == each(2), command
        assert found(project) == [], command
    # The log comes back from a backup, and then gives way to a new one.
    for files in old_log, {}:
        for file in project.data.glob("log.sqlite*"):
            file.unlink()
        for file, content in files.items():
            file.write_bytes(content)
        project.run("resume", "visits", "--accept-new-log")
        project.run("replay")
        assert counts(project) == each(2)
    assert found(project) == []

    project.ingest("visits", [visit(0, ANN)])
    assert counts(project) == each(2) | {ANN: 1}
    project.run("replay")
    assert counts(project, "batch") == each(2) | {ANN: 1}


def test_a_row_that_became_a_subject_s_loses_every_version_and_a_dropped_stream_is_covered(project):
    people = "CREATE STREAM people (id INT PRIMARY KEY, email TEXT) WITH (subject = 'email', partitions = 1);"
    project.apply(VISITS + people)
    project.ingest("visits", visits(0, 7))
    for email in BOB, ANN:
        project.ingest("people", [{"id": 1, "email": email}, {"id": 2, "email": OTHERS[0]}])
    project.write("project.sql", people)
    project.run("apply", "--accept-loss")

    project.run("erase", ANN)

    assert found(project, [ANN]) == []
    assert not [place for place in found(project, [BOB]) if "people" in place]
    project.run("rollback")
    assert project.sql("SELECT * FROM people") == [{"id": 2, "email": OTHERS[0]}]
    assert counts(project) == each(1, [BOB, *OTHERS])


@pytest.mark.parametrize("finisher", ["erase", "up"])
def test_an_erasure_that_is_killed_is_finished(project, finisher):
    project.apply(VISITS)
    project.ingest("visits", visits(0, 14))
    project.run("recompute")
    project.ingest("visits", visits(14, 21))
    # One is killed as soon as it is recorded, and one when it has published its generation.
    sign = "catalog/erasures/*.json" if finisher == "up" else "generations/*.json"
    before = set(project.data.glob(sign))
    # It cannot finish while the links are locked.
    with closing(sqlite3.connect(project.data / "links.sqlite")) as links:
        links.execute("BEGIN IMMEDIATE")
        with subprocess.Popen(project.command("erase", *SUBJECTS), env=project.env) as erasing:
            try:
                wait_until(lambda: set(project.data.glob(sign)) - before, sign)
            finally:
                erasing.kill()
    assert project.status()["erasures"] == {"finished": 0, "pending": 1}
    assert found(project)

    if finisher == "erase":
        assert "`visits`: 6 records" in project.run("erase").stdout
    else:
        client = Client(project.up())
        wait_until(lambda: client.get("/v1/status")["erasures"] == {"finished": 1, "pending": 0}, "the erasure")
    assert found(project) == []
    assert counts(project) == each(3)


def test_the_first_release_s_project_gains_a_subject_and_is_erased_from(project, released):
    with tarfile.open(released / "54bdd07.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")
    archived = f"SELECT value FROM '{project.data}/archive/sales/*/*.parquet' LIMIT 1"
    customer = json.loads(duckdb.sql(archived).fetchall()[0][0])["customer"]
    sales = project.sql("SELECT * FROM sales ORDER BY id")
    definitions = (project.folder / "sales.sql").read_text()
    project.write("sales.sql", definitions.replace("dedup_key", "subject = 'customer', dedup_key"))
    project.run("apply")
    quoted = [f'"{customer}"']
    assert_found_in(found(project, quoted), r"archive/sales/.*", "log.sqlite")

    assert "what the sink `to_lake` has delivered" in project.run("erase", customer).stdout

    assert found(project, quoted) == []
    left = [sale for sale in sales if sale["customer"] != customer]
    assert project.sql("SELECT * FROM sales ORDER BY id") == left
    assert project.value("SELECT sum(n) FROM by_city") == len(left) < len(sales)
    project.run("verify")
