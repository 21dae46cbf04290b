"""A damaged file gives no wrong answer, and makes clean-up delete nothing that is needed."""

import json
import os
import shutil
import time
from contextlib import closing

import pytest
from damaging import HARMS, attempt, change_a_digit
from deltalake import DeltaTable
from harness import Project, wait_until
from sales import DAILY, KEEP_NOTHING, SQL, assert_holds, daily, files, sales, status, wait_for_no_failure

EVENTS = sales(0, 160)
EVERY_SALE = "SELECT * FROM sales ORDER BY id"
SHOPS = "CREATE TABLE shops (shop TEXT) WITH (file = 'shops.csv');"
ONE_PARTITION = SQL.replace("dedup_key = 'id'", "partitions = 1")
SETTINGS = KEEP_NOTHING + "vacuum_every = '100ms'\n"
DAY = 24 * 3600


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Four commits each added a file to the archive, and the log has none of their records."""
    with closing(Project(tmp_path_factory.mktemp("original"))) as project:
        project.write("shops.csv", "shop\na\n")
        project.apply(ONE_PARTITION + SHOPS, SETTINGS)
        for first in range(0, len(EVENTS), 40):
            project.ingest("sales", EVENTS[first : first + 40])
            project.run("recompute")
        project.run("vacuum")
    return project


@pytest.fixture
def copy(original, project):
    """Its files are old enough for any clean-up."""
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    for path in files(project.data / "archive"):
        os.utime(path, (time.time() - 2 * DAY,) * 2)
    return project


def commits(project):
    return sorted(project.data.glob("archive/sales/_delta_log/*.json"))


# Each with the text that comes before a digit that matters.
KINDS = {
    "archive file": (lambda project: min(files(project.data / "archive")), b""),
    "first commit": (lambda project: commits(project)[0], b'"brackish.format"'),
    "middle commit": (lambda project: commits(project)[2], b'"path":"hour='),
    "last commit": (lambda project: commits(project)[-1], b'"path":"hour='),
    "revision": (lambda project: max(project.data.glob("catalog/revisions/*")), b"partitions = "),
    "stream state": (lambda project: max(project.data.glob("catalog/streams/sales/*")), b'"epoch"'),
    "reference table": (lambda project: max(project.data.glob("catalog/tables/*")), b""),
    "manifest": (lambda project: max(project.data.glob("generations/*.json")), b'"offset"'),
    "view state": (lambda project: max(project.data.glob("generations/files/*.rows")), b""),
    "list of events": (lambda project: max(project.data.glob("generations/files/*.list")), b""),
    "events file": (lambda project: max(files(project.data / "events")), b""),
    "events commit": (lambda project: max(project.data.glob("events/sales/_delta_log/*.json")), b'"path":"_hour='),
}


def harm(project, kind, how):
    """Returns the file, and what it had."""
    find, before_a_digit = KINDS[kind]
    path = find(project)
    intact = path.read_bytes()
    HARMS[how](path, before_a_digit)
    return path, intact


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("kind", KINDS)
def test_no_answer_is_wrong_while_a_file_is_damaged_and_nothing_is_lost_once_it_is_back(copy, kind, how):
    archived = files(copy.data / "archive")
    path, intact = harm(copy, kind, how)

    copy.up("speed,batch")
    for query, expected in [(DAILY, daily(EVENTS)), (EVERY_SALE, EVENTS)]:
        answer = attempt(copy, "sql", "--read", "strong", "--format", "json", query)
        assert answer.returncode == 1 or json.loads(answer.stdout) == expected
    attempt(copy, "vacuum")
    copy.close()

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(intact)
    assert files(copy.data / "archive") == archived
    copy.run("replay")
    assert_holds(copy, EVENTS, "batch")


def replace_in(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def test_a_manifest_with_an_earlier_cut_counts_no_event_twice(copy):
    replace_in(max(copy.data.glob("generations/*.json")), b'"offset": 160', b'"offset": 120')
    assert_holds(copy, EVENTS)


def test_a_revision_that_is_still_valid_sql_is_named(copy):
    [revision] = copy.data.glob("catalog/revisions/*")
    replace_in(revision, b"partitions = 1", b"partitions = 2")
    assert revision.name in copy.refusal("sql", DAILY)


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("kind", ["first commit", "middle commit", "last commit"])
def test_a_damaged_commit_is_a_failure_and_repair_lists_the_intact_files_again(copy, kind, how):
    harm(copy, kind, how)
    assert "brackish repair" in copy.refusal("vacuum")
    [failure] = copy.status()["failures"]
    assert "brackish repair" in failure["message"]

    assert "Repaired the archive of `sales`" in copy.run("repair").stdout

    assert "is whole" in copy.run("repair").stdout
    copy.ingest("sales", sales(160, 170))
    copy.run("replay")
    copy.run("vacuum")
    assert_holds(copy, sales(0, 170), "batch")
    table = DeltaTable(copy.data / "archive/sales").to_pyarrow_table(engine="datafusion")
    assert sorted(table["offset"].to_pylist()) == list(range(170))


def test_a_backup_whose_delta_log_is_gone_is_repaired_from_its_files_alone(copy):
    for name in ["archive/sales/_delta_log", "generations", "events"]:
        shutil.rmtree(copy.data / name)
    for file in copy.data.glob("*.sqlite*"):
        file.unlink()
    assert "brackish repair" in copy.refusal("replay")
    copy.run("repair")
    copy.run("replay")
    assert_holds(copy, EVENTS, "batch")


def test_repair_changes_nothing_if_no_file_has_some_records(copy):
    harm(copy, "archive file", "changed")
    before = commits(copy)
    assert "from a backup" in copy.refusal("repair")
    assert commits(copy) == before


def test_files_that_compaction_replaced_stay_while_the_new_one_is_damaged_and_repair_goes_back_to_them(copy):
    for first in range(160, 200, 10):
        copy.ingest("sales", sales(first, first + 10))
        copy.run("recompute")
    everything = files(copy.data / "archive")
    merged = max(everything, key=lambda path: path.stat().st_size)
    change_a_digit(merged)

    assert merged.name in copy.refusal("vacuum")
    assert files(copy.data / "archive") == everything

    copy.run("repair")
    assert f"deleting archive/sales/{merged.parent.name}/{merged.name}" in copy.run("vacuum").stderr
    copy.run("replay")
    assert_holds(copy, sales(0, 200), "batch")


def test_a_running_server_shows_the_damage_and_goes_on_once_the_commit_is_back(copy):
    path, intact = harm(copy, "middle commit", "emptied")
    server = copy.up()
    wait_until(lambda: "archiving" in {task["task"] for task in status(server)["failing_tasks"]}, "the failure")
    assert server.sql(DAILY, read="batch") == daily(EVENTS)

    path.write_bytes(intact)
    wait_for_no_failure(server)
    server.write("sales", sales(160, 170))
    assert server.sql(DAILY, read="strong") == daily(sales(0, 170))


def backfill(project, name, events):
    """Returns the file that it adds to the archive."""
    before = files(project.data / "archive")
    path = project.write(name, "".join(json.dumps(event) + "\n" for event in events))
    project.run("ingest", "sales", "--backfill", path)
    [added] = files(project.data / "archive") - before
    return added


def lose_the_last_backfill(project):
    """Leaves what a kill before its commit leaves, and what the loss of that commit does."""
    commits(project)[-1].unlink()
    shutil.rmtree(project.data / "generations")


def test_the_file_of_a_backfill_with_no_commit_is_neither_deleted_nor_listed(copy):
    stray = backfill(copy, "old.jsonl", sales(500, 520))
    lose_the_last_backfill(copy)
    assert "is whole" in copy.run("repair").stdout
    backfill(copy, "other.jsonl", sales(600, 630))
    copy.run("vacuum")
    assert stray.exists()
    assert_holds(copy, EVENTS + sales(600, 630))


def test_repair_does_not_guess_which_of_two_backfills_went_in(copy):
    stray = backfill(copy, "old.jsonl", sales(500, 520))
    lose_the_last_backfill(copy)
    backfill(copy, "first.jsonl", sales(600, 610))
    backfill(copy, "second.jsonl", sales(610, 620))
    shutil.rmtree(copy.data / "archive/sales/_delta_log")
    assert stray.name in copy.refusal("repair")

    stray.unlink()
    assert "forgotten which files were backfilled" in copy.run("repair").stdout
    copy.run("replay")
    assert_holds(copy, EVENTS + sales(600, 620), "batch")


def test_only_their_owner_can_read_the_accounts(copy):
    copy.run("user", "add", "ann", "--role", "admin", stdin="a long password\n")
    assert {path.stat().st_mode & 0o777 for path in (copy.data / "catalog/accounts").iterdir()} == {0o600}
