"""A lone broker that crashes, forgets records or has a damaged file. BRACKISH_TEST_FULL=1 kills it fifty times."""

import itertools
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec
from connecting import ROLES, wait_for_failure, wait_for_ids
from deltalake import DeltaTable
from harness import PATIENCE, Project, wait_until
from sales import DAILY, SQL, assert_holds, daily, sales, status, wait_for_no_failure
from services import FULL, Services
from topics import Topic, failures, results, wait_for_answer


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    lone = Services(tmp_path_factory.mktemp("lone"))
    lone.control("up", "kafka")
    yield lone
    lone.control("down", "--kill")


@pytest.fixture
def topic(lone):
    return Topic(lone)


def segment(lone, topic):
    [path] = lone.folder.glob(f"kafka-1/data/{topic.name}-0/*.log")
    return path


def has_open_transaction(topic):
    asked = {TopicPartition(topic.name, index): OffsetSpec.latest() for index in range(topic.partitions())}
    stable = results(topic.admin.list_offsets(asked, isolation_level=IsolationLevel.READ_COMMITTED))
    return sum(answer.offset for answer in stable) < sum(topic.ends())


def abort_transactions(lone, topic):
    """Returns how many there were."""
    [node] = lone["kafka"]["nodes"]
    arguments = Path(f"/proc/{node['pid']}/cmdline").read_text().split("\0")
    program = [Path(__file__).with_name("AbortTransactions.java"), lone["kafka"]["bootstrap_servers"], topic.name]
    command = ["java", "-cp", arguments[arguments.index("-cp") + 1], *program]
    return len(subprocess.run(command, capture_output=True, timeout=PATIENCE, check=True).stdout.splitlines())


def test_kills_under_writes_lose_no_acknowledged_record(project, lone, topic, capsys):
    # The more partitions a commit has, the longer its markers take.
    project.apply(topic.sql(partitions=32), topic.settings)
    server, starts, acknowledged, hung = project.up("serving"), itertools.count(0, 100), [], 0
    delays = random.Random(0)

    def write():
        first = next(starts)
        answer = server.post("/v1/streams/sales/events", json=sales(first, first + 100))
        assert answer.status_code in (200, 503), answer.text
        acknowledged.extend(range(first, first + 100) if answer.ok else [])
        return answer.ok

    for kill in range(50 if FULL else 1):
        wait_until(write, "a write")
        [node], started = lone["kafka"]["nodes"], time.monotonic()
        write()
        # By turns just as a write is acknowledged, and at some moment of the next.
        delay = kill % 2 * delays.uniform(0, time.monotonic() - started)
        with ThreadPoolExecutor(1) as thread:
            under_way = thread.submit(write) if delay else None
            time.sleep(delay)
            os.kill(node["pid"], signal.SIGKILL)
            lone.control("down", "kafka", "--kill")
            lone.control("up", "kafka")
            if under_way:
                under_way.result()
        topic.wait_for_partitions(32)
        # By then the brokers have ended each transaction of ours that they still know of.
        deadline = time.monotonic() + 20
        wait_until(lambda until=deadline: not has_open_transaction(topic) or time.monotonic() > until, "transactions")
        hung += abort_transactions(lone, topic) if has_open_transaction(topic) else 0

    with capsys.disabled():
        print(f"\n{len(acknowledged)} records were acknowledged, and {hung} hanging transactions were aborted")
    project.run("recompute")
    assert set(acknowledged) - {row["id"] for row in project.sql("SELECT id FROM sales")} == set()
    assert project.value("SELECT count(*) FROM system.set_aside") == 0


def test_a_transaction_that_stays_open_is_a_failure_and_writes_are_refused(project, lone, topic):
    project.apply(topic.sql(partitions=1), topic.settings)
    server, stuck = project.up(), topic.transactional()
    stuck.begin_transaction()
    topic.send_as_of(timedelta(minutes=2), sales(100, 110), stuck)
    topic.send(sales(0, 10))

    remedy = f"abort --topic {topic.name} --partition 0 --start-offset 0"
    wait_until(lambda: remedy in failures(status(server)), "the failure", seconds=30)
    refused = server.post("/v1/streams/sales/events", json=sales(10, 20))
    assert (refused.status_code, remedy in refused.text) == (503, True)

    assert abort_transactions(lone, topic) == 1
    server.write("sales", sales(20, 30))
    wait_for_answer(server, DAILY, daily(sales(0, 10) + sales(20, 30)))
    wait_for_no_failure(server)


def test_a_changed_byte_in_a_segment_is_not_archived(project, lone, topic):
    topic.create(1)
    project.apply(topic.sql(), topic.settings)
    topic.send(sales(0, 10))
    index = segment(lone, topic).read_bytes().index(b'"amount": 7') + len(b'"amount": ')

    def put(byte):
        with segment(lone, topic).open("r+b") as file:
            file.seek(index)
            file.write(byte)

    put(b"6")
    assert f"cannot read `{topic.name}`" in project.refusal("recompute")
    put(b"7")
    project.run("recompute")
    assert_holds(project, sales(0, 10), "batch")


def test_what_was_read_before_an_error_is_archived(project, lone, topic):
    topic.create(2)
    project.apply(topic.sql(), topic.settings)
    topic.send(sales(0, 100), topic.producer({"compression.type": "gzip", "linger.ms": 200}))
    with segment(lone, topic).open("r+b") as file:
        # There gzip has its own checksum.
        file.seek(-8, os.SEEK_END)
        file.write(bytes(4))
    assert f"cannot read `{topic.name}`" in project.refusal("recompute")
    archived = DeltaTable(project.data / "archive/sales").to_pyarrow_table(engine="datafusion")
    assert archived["partition"].to_pylist() == [1] * 50


def test_offsets_that_are_used_again_stop_a_stream_and_a_source_until_that_is_accepted(project, lone, topic, tmp_path):
    topic.create(1)
    project.apply(topic.sql(), topic.settings)
    copier = Project(tmp_path / "copier")
    copier.servers = project.servers
    copier.apply(
        SQL.replace(", dedup_key = 'id'", "")
        + f"CREATE SOURCE mirror INTO sales WITH (connection = 'in', topic = '{topic.name}');",
        f"[connections.in]\nurl = 'kafka://{lone['kafka']['bootstrap_servers']}'\n",
    )
    topic.send(sales(0, 10))
    kept = segment(lone, topic).stat().st_size
    topic.send(sales(10, 20))
    project.run("recompute")
    copying = copier.up(ROLES)
    wait_for_ids(copying, "sales", range(20))
    copying.stop()

    lone.control("down", "kafka", "--kill")
    with segment(lone, topic).open("r+b") as file:
        file.truncate(kept)
    lone.control("up", "kafka")
    topic.wait_for_partitions(1)
    topic.send(sales(20, 40))
    assert topic.ends() == [30]

    command = "brackish resume sales --accept-new-log"
    for refused in [["sql", DAILY], ["recompute"], ["resume", "sales"]]:
        assert command in project.refusal(*refused)
    project.run(*command.split()[1:])
    project.run("recompute")
    assert_holds(project, sales(0, 40), "batch")
    assert project.value("SELECT count(*) FROM system.set_aside") == 0

    copying = copier.up(ROLES)
    wait_for_failure(copier, "mirror", "brackish resume mirror --accept-loss")
    copier.run("resume", "mirror", "--accept-loss")
    wait_for_ids(copying, "sales", range(40))
