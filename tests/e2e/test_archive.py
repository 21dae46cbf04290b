"""The archive keeps every record: when it is quiet, flooded, out of room, or read under other definitions."""

import errno
import random
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from deltalake import DeltaTable
from harness import PATIENCE, Project, wait_until
from sales import DAILY, SQL, START, VIEW, assert_holds, daily, files, sale, sales, status

MIB = 1 << 20
# A child's peak memory starts at its parent's, so the parent must be smaller than pytest.
WITH_FEW_FILES = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def archived(project):
    return DeltaTable(project.data / "archive/sales").to_pyarrow_table(engine="datafusion").to_pylist()


def test_five_events_and_then_silence_are_archived_with_no_recompute(project):
    project.apply(SQL, "[batch]\narchive_every = '200ms'\nrecompute_every = '1h'\n")
    server = project.up()
    # The second five come after the archiver's first round for certain.
    for end in [5, 10]:
        server.write("sales", sales(end - 5, end))
        wait_until(lambda: status(server)["streams"][0]["unarchived"] == 0, "the archiver")
        assert len(archived(project)) == end
    assert status(server)["generation"]["number"] == 1


def test_a_stray_file_is_ignored_and_then_removed(project):
    project.apply(SQL)
    project.ingest("sales", sales(0, 100))
    project.run("recompute")
    committed = files(project.data / "archive")
    original = min(committed)
    stray = original.with_stem(original.stem[:-4] + ("0000" if original.stem[-4:] != "0000" else "1111"))
    shutil.copy(original, stray)

    shutil.rmtree(project.data / "generations")
    assert_holds(project, sales(0, 100))
    assert project.status()["streams"][0]["records"] == 100
    project.run("vacuum")
    assert files(project.data / "archive") == committed


def peak_memory(project, *arguments):
    command = [sys.executable, "-c", WITH_FEW_FILES, *project.command(*arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_a_backlog_shuffled_over_2000_hours_needs_few_files_and_no_more_memory_than_one_hour(tmp_path):
    peaks = {}
    for hours in [1, 2000]:
        events = [sale(number, START + timedelta(hours=number % hours)) for number in range(30_000)]
        random.Random(1).shuffle(events)
        project = Project(tmp_path / f"hours-{hours}")
        project.apply(SQL)
        project.ingest("sales", events[:25_000])
        first = peak_memory(project, "recompute")
        # These are checked for duplicates against every hour of the first lot.
        project.ingest("sales", events[24_000:])
        steps = [["sql", DAILY], ["recompute"], ["recompute", "--full"], ["sql", "SELECT sum(id) FROM sales"]]
        peaks[hours] = max(first, *(peak_memory(project, *step) for step in steps))

        assert project.sql(DAILY, "batch") == daily(events)
        assert len({file.parent for file in files(project.data / "events")}) == hours
    assert peaks[2000] < peaks[1] + 100 * MIB, peaks


def test_a_host_with_daylight_saving_gives_the_same_files_and_answers_as_utc(tmp_path):
    # Written with no zone, through the hour that New York skips and the one that it repeats.
    nights = [datetime(2025, 3, 9), datetime(2025, 11, 2)]
    times = [night + timedelta(minutes=30 * step) for night in nights for step in range(16)]
    events = [sale(number, time) for number, time in enumerate(times)]
    for name, zone in {"utc": "UTC0", "new-york": "EST5EDT,M3.2.0,M11.1.0"}.items():
        project = Project(tmp_path / name, env={"TZ": zone})
        project.apply(SQL)
        started = datetime.now(UTC)
        project.ingest("sales", [{**event, "sold": event["sold"].removesuffix("Z")} for event in events])
        assert_holds(project, events)
        project.run("recompute")

        assert_holds(project, events, "batch")
        assert {file.parent.name for file in files(project.data / "events")} == {
            f"_hour={time:%Y-%m-%d-%H}" for time in times
        }
        [(timestamp, hour)] = {(record["timestamp"], record["hour"]) for record in archived(project)}
        assert started <= timestamp <= datetime.now(UTC)
        assert hour == f"{timestamp.astimezone(UTC):%Y-%m-%d-%H}"


def test_one_view_covers_history_from_before_a_column_was_widened_and_another_added(project):
    old = [{**event, "till": event["id"] % 2} for event in sales(0, 100)]
    too_wide = {**sale(100), "amount": 2**40, "till": 0}
    project.apply(SQL)
    project.ingest("sales", [*old, too_wide], "--keep-bad")
    project.run("recompute")
    unarchived = [{**event, "till": 2} for event in sales(101, 110)]
    project.ingest("sales", unarchived)
    assert project.sql(DAILY) == daily(old + unarchived)

    tills = "CREATE MATERIALIZED VIEW tills AS SELECT till, count(*) AS n FROM sales GROUP BY till;"
    project.apply(SQL.replace("amount INT", "amount BIGINT, till INT") + tills)
    new = {**sale(110), "amount": 2**41, "till": None}
    project.ingest("sales", [new])

    for read in ["strong", "batch"]:
        assert_holds(project, [*old, too_wide, *unarchived, new], read)
        counts = {row["till"]: row["n"] for row in project.sql("SELECT * FROM tills", read)}
        assert counts == {0: 51, 1: 50, 2: 9, None: 1}
        assert project.value("SELECT count(*) FROM system.set_aside", read) == 0
        project.run("recompute")


def test_a_wrong_definition_cannot_harm_the_archive(project):
    project.apply(SQL)
    project.ingest("sales", sales(0, 100))
    project.write("project.sql", "CREATE STREAM sales (sold TIMESTAMP, shop BOOLEAN, amount INT);" + VIEW)
    project.run("apply", "--accept-loss")
    assert project.status()["streams"][0]["set_aside"]["bad"] == 100

    project.apply(SQL)
    assert_holds(project, sales(0, 100), "batch")


def test_a_damaged_archive_file_is_an_error_that_names_it_and_never_a_wrong_answer(project):
    project.apply(SQL)
    project.ingest("sales", sales(0, 100))
    project.run("recompute")
    file = min(files(project.data / "archive"))
    intact = file.read_bytes()
    file.write_bytes(intact[:100] + bytes([intact[100] ^ 1]) + intact[101:])
    shutil.rmtree(project.data / "generations")

    assert file.name in project.refusal("recompute")
    assert file.name in project.refusal("sql", DAILY)
    file.write_bytes(intact)
    assert_holds(project, sales(0, 100))


class SmallDisk:
    def __init__(self, folder):
        self.filler = folder / "filler"

    def fill(self, leaving=0):
        with self.filler.open("ab", buffering=0) as filler:
            with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
                while True:
                    filler.write(bytes(MIB))
            filler.truncate(filler.tell() - leaving)

    def make_room(self):
        self.filler.unlink()


@pytest.fixture
def disk(project):
    """Puts the project's data, and not its messages, on a file system of its own."""
    project.data.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", project.data]
    mounted = subprocess.run(mount, capture_output=True, text=True, check=False)
    if mounted.returncode != 0:
        pytest.skip(f"mounting a small file system is not permitted here: {mounted.stderr.strip()}")
    yield SmallDisk(project.data)
    project.close()
    subprocess.run(["umount", project.data], check=True)


def names_a_full_disk(message):
    return "disk is full" in message or "No space left" in message


def test_on_a_full_disk_a_server_refuses_writes_with_the_cause_and_then_resumes_by_itself(project, disk):
    project.apply(SQL, "[batch]\narchive_every = '100ms'\nrecompute_every = '200ms'\n")
    server, acknowledged = project.up(), sales(0, 100)
    server.write("sales", acknowledged)

    def refusal():
        disk.fill()
        events = sales(len(acknowledged), len(acknowledged) + 100)
        response = server.post("/v1/streams/sales/events", json=events)
        if response.status_code == 200:
            acknowledged.extend(events)
            return None
        return response.status_code, response.json()["detail"]

    code, message = wait_until(refusal, "a write to fail")
    assert code >= 500
    assert names_a_full_disk(message), message
    wait_until(lambda: disk.fill() or names_a_full_disk(server.log.read_text()), "the batch role to report the cause")
    assert server.sql(DAILY, read="strong") == daily(acknowledged)

    disk.make_room()
    more = sales(1_000_000, 1_000_100)
    server.write("sales", more)
    wait_until(lambda: server.sql(DAILY, read="batch") == daily(acknowledged + more), "a recompute")
    assert server.stop() == 0
    assert_holds(project, acknowledged + more)
    assert len(archived(project)) == len(acknowledged + more)


@pytest.mark.parametrize("room", [0, 64 << 10], ids=["no room", "room to begin"])
def test_on_a_full_disk_commands_fail_with_the_cause_and_work_once_there_is_room(project, disk, room):
    events = [sale(number, START + timedelta(hours=number)) for number in range(100)]
    project.apply(SQL)
    project.ingest("sales", events)
    noise = random.Random(1).randbytes(256 << 10).hex()
    large = project.write("large.csv", f"id,sold,shop,amount\n1000,2025-01-01,{noise},1\n")
    disk.fill(leaving=room)

    messages = [project.refusal("ingest", "sales", large), project.refusal("recompute")]

    disk.make_room()
    assert_holds(project, events)
    project.ingest("sales", sales(100, 200))
    project.run("recompute")
    project.run("vacuum")
    assert_holds(project, events + sales(100, 200), "batch")
    assert len(archived(project)) == 200
    assert all(map(names_a_full_disk, messages)), messages
