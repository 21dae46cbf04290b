"""`replay` on the embedded stores: whatever else is destroyed, the archive and the catalog bring the answers back."""

import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest
from deltalake import DeltaTable
from harness import Project, wait_until
from restoring import assert_answers, define
from sales import DAILY, SQL, daily, files, sales, status, store_links, wait_for_links, wait_for_no_failure

ARCHIVED, LOGGED, LATER = sales(0, 150), sales(150, 200), sales(1000, 1030)
STORES = {"links": "links.sqlite*", "generations": "generations", "events": "events", "log": "log.sqlite*"}
COMBINATIONS = [names for count in range(1, 5) for names in itertools.combinations(STORES, count)]


def wait_for_archive(server):
    def is_archived():
        return all(one["archived"] == one["end"] for one in status(server)["streams"][0]["partitions"])

    wait_until(is_archived, "the archive to reach the end of the log")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its events are in a generation, past it in the archive, and past that in the log. All have links."""
    with closing(Project(tmp_path_factory.mktemp("original"))) as project:
        # A batch role archives once when it starts.
        define(project, SQL, "[batch]\narchive_every = '1h'\n")
        project.ingest("sales", ARCHIVED[:100])
        project.run("recompute")
        project.ingest("sales", ARCHIVED[100:])
        server = project.up()
        wait_for_archive(server)
        assert server.stop() == 0
        project.ingest("sales", LOGGED)
        store_links(project)
    return project


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """What a project that came to no harm learns, by its number of events."""
    project, learned = Project(tmp_path_factory.mktemp("unharmed")), {}
    define(project, SQL)
    for new, events in [(ARCHIVED, ARCHIVED), (LOGGED, ARCHIVED + LOGGED)]:
        project.ingest("sales", new)
        project.run("recompute")
        learned[len(events)] = assert_answers(project, events, "batch")
    return learned


@pytest.fixture
def copy(original, project):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project


def destroy(project, names):
    for name in names:
        paths = list(project.data.glob(STORES[name]))
        assert paths
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def freeze(server, project):
    """Stops every thread of the server, at a moment when it holds no lock that others would wait for."""

    def is_frozen():
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        try:
            for path in project.data.glob("*.sqlite"):
                with closing(sqlite3.connect(path, timeout=0)) as database:
                    database.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            server.process.send_signal(signal.SIGCONT)
            return False
        return True

    wait_until(is_frozen, "the server to stop between two writes")


def back_up(project, folder):
    for name in ("archive", "catalog"):
        shutil.copytree(project.data / name, folder / name)
    return folder


@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_replay_restores_every_view_and_model_and_new_events_count(copy, weights, names):
    destroy(copy, names)
    events = ARCHIVED if "log" in names else ARCHIVED + LOGGED

    report = copy.run("replay").stdout

    assert f"of {len(events)} events" in report
    assert ("has a new log" in report) == ("log" in names)
    assert_answers(copy, events, "batch", weights[len(events)])
    table = DeltaTable(copy.data / "events/sales").to_pyarrow_table(engine="datafusion", columns=["id"])
    assert sorted(table["id"].to_pylist()) == [event["id"] for event in events]
    # Some are copies of archived events.
    copy.ingest("sales", ARCHIVED[-10:] + LATER)
    assert_answers(copy, events + LATER, "strong")


@pytest.mark.parametrize("names", [*zip(STORES), tuple(STORES)], ids="+".join)
def test_a_running_server_goes_on_after_a_replay(copy, names):
    server = copy.up()
    wait_for_archive(server)
    server.write("sales", sales(200, 210))
    assert server.sql(DAILY, read="strong") == daily(sales(0, 210))
    # Or it would be making files again while the rest are being deleted.
    freeze(server, copy)
    destroy(copy, names)
    server.process.send_signal(signal.SIGCONT)

    copy.run("replay")

    events = sales(0, 200 if "log" in names else 210) + LATER
    server.write("sales", LATER)
    assert server.sql(DAILY, read="strong") == daily(events)
    wait_for_links(server)
    assert server.sql(DAILY) == copy.sql(DAILY, "live") == daily(events)
    wait_for_no_failure(server)
    copy.run("verify")


def test_no_live_answer_after_a_replay_has_the_records_that_it_gave_up(copy):
    server = copy.up("speed,serving")
    assert server.sql(DAILY, read="strong") == daily(ARCHIVED + LOGGED)
    # It then gets the query before it has taken up the new generation.
    freeze(server, copy)
    destroy(copy, ["log"])
    copy.run("replay")
    threading.Timer(0.5, server.process.send_signal, [signal.SIGCONT]).start()
    assert server.sql(DAILY) == daily(ARCHIVED)


def test_a_generation_is_not_taken_for_the_lost_one_that_had_its_number(copy):
    server = copy.up("speed,serving")
    assert server.sql(DAILY, read="strong") == daily(ARCHIVED + LOGGED)
    known = status(server)["generation"]["number"]
    freeze(server, copy)
    destroy(copy, ["generations", "log"])
    for _ in range(known):
        copy.run("replay")
    threading.Timer(0.5, server.process.send_signal, [signal.SIGCONT]).start()
    assert server.sql(DAILY, read="strong") == daily(ARCHIVED)
    assert status(server)["generation"]["number"] == known


def test_the_archive_and_the_catalog_need_no_files_of_the_project(original, project, weights):
    back_up(original, project.data)
    project.run("replay")
    assert_answers(project, ARCHIVED, "batch", weights[len(ARCHIVED)])
    assert "new log" not in project.run("replay").stdout
    project.run("verify")


def test_a_backup_is_copied_into_an_empty_folder_and_is_left_as_it_was(original, project, weights, tmp_path):
    backup = back_up(original, tmp_path / "backup")
    before = {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()}

    assert f"Copied {len(before)} files" in project.run("replay", "--copy-from", backup).stderr
    assert_answers(project, ARCHIVED, "batch", weights[len(ARCHIVED)])
    project.ingest("sales", LATER)

    min(files(project.data / "archive")).unlink()
    assert "Copied 1 file." in project.run("replay", "--copy-from", backup).stderr
    assert_answers(project, ARCHIVED + LATER, "batch")
    assert {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()} == before


def test_nothing_is_copied_from_a_wrong_folder_or_into_another_project(original, project, tmp_path):
    assert "no catalog to copy" in project.refusal("replay", "--copy-from", original.folder)
    assert "absent" in project.refusal("replay", "--copy-from", tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
    project.apply(SQL)
    assert "already has another catalog/" in project.refusal("replay", "--copy-from", original.data)
    assert files(project.data / "archive") == set()


def test_a_damaged_log_is_named_and_can_be_moved_away(copy):
    destroy(copy, ["log"])
    log = copy.write("data/log.sqlite", b"not a database" * 5000)
    assert "move it away and run `brackish replay`" in copy.refusal("replay")
    log.rename(copy.folder / "damaged")
    copy.run("replay")
    assert_answers(copy, ARCHIVED, "strong")


@pytest.mark.parametrize("names", [[], ["log"]], ids=["with the log", "without the log"])
@pytest.mark.parametrize("lost", ["hour=*/*.parquet", "_delta_log/*.json"], ids=["file", "commit"])
def test_a_harmed_archive_does_not_replace_the_answers(copy, lost, names):
    copy.run("recompute")
    max(copy.data.glob(f"archive/sales/{lost}")).unlink()
    destroy(copy, names)
    assert "from a backup" in copy.refusal("replay")
    assert_answers(copy, ARCHIVED + LOGGED, "batch")


def kill_once_it_writes(project, arguments, pattern):
    """Returns whether the kill came before the command's end."""
    before = set(project.data.glob(pattern))
    with subprocess.Popen(project.command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None and set(project.data.glob(pattern)) <= before:
            pass
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
    return process.returncode != 0


def test_a_replay_that_is_killed_at_each_step_is_finished_by_running_it_again(original, project, weights):
    arguments = ["replay", "--copy-from", original.data]
    steps = [
        "archive/sales/hour=*/*.parquet",
        "archive/sales/_delta_log/*.json",
        "catalog/revisions/*.json",
        "catalog/streams/sales/*.json",
        "events/sales/*/*.parquet",
        "generations/files/*.rows",
        "generations/*.json",
    ]
    assert any([kill_once_it_writes(project, arguments, step) for step in steps])
    project.run(*arguments)
    assert_answers(project, ARCHIVED, "batch", weights[len(ARCHIVED)])
    project.ingest("sales", LATER)
    project.run("verify")


def test_the_present_answers_outlive_a_replay_that_is_killed(copy):
    server, landed = copy.up("serving"), []
    for step in ["archive/sales/hour=*/*.parquet", "events/sales/*/*.parquet", "generations/files/*.rows"]:
        landed.append(kill_once_it_writes(copy, ["replay"], step))
        assert server.sql(DAILY, read="strong") == daily(ARCHIVED + LOGGED)
    assert any(landed)
    copy.run("vacuum")
    copy.run("verify")
