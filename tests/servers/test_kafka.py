"""Kafka as the log: what others do to a topic, and what others see of our writes."""

import json
import random
import socket
from datetime import timedelta

import pytest
from deltalake import DeltaTable
from harness import wait_until
from sales import DAILY, SQL, START, assert_holds, daily, sale, sales, status, wait_for_links, wait_for_no_failure
from services import Services
from topics import Topic, failures, wait_for_answer

EAGER = "[batch]\narchive_every = '200ms'\n"


def archive(project):
    return DeltaTable(project.data / "archive/sales").to_pyarrow_table(engine="datafusion").to_pylist()


def wait_until_caught_up(server):
    def caught_up():
        found = status(server)
        return [(stream["lag"], stream["unarchived"]) for stream in found["streams"]] == [(0, 0)] and found

    return wait_until(caught_up, "the links and the archive to reach the end", seconds=60)


def test_a_quiet_topic_may_end_in_a_marker_or_an_aborted_transaction(project, topic):
    topic.create(3)
    producer = topic.transactional()

    def transact(events, partition, end):
        producer.begin_transaction()
        topic.send(events, producer, partition=partition)
        end(60)

    transact(sales(0, 10), 0, producer.commit_transaction)
    transact(sales(100, 110), 1, producer.abort_transaction)
    transact(sales(10, 20), 1, producer.commit_transaction)
    transact(sales(110, 120), 2, producer.abort_transaction)
    project.apply(topic.sql(), topic.settings + EAGER)
    server = project.up()
    wait_until_caught_up(server)
    transact(sales(120, 130), 1, producer.abort_transaction)
    wait_until(lambda: [one["partitions"][1]["end"] for one in status(server)["streams"]] == [33], "the last marker")

    found = wait_until_caught_up(server)
    assert (found["failures"], found["streams"][0]["records"], found["streams"][0]["events"]) == ([], 20, 20)
    assert server.sql(DAILY) == daily(sales(0, 20))
    project.run("recompute")
    assert server.sql(DAILY, read="strong") == daily(sales(0, 20))
    assert sorted(json.loads(record["value"])["id"] for record in archive(project)) == list(range(20))


def test_truncated_and_null_values_are_set_aside(project, topic):
    topic.create(1)
    topic.send([sale(0), json.dumps(sale(7)).encode()[:-9], sale(1), None, b"", sale(2), None])
    project.apply(topic.sql(), topic.settings)
    aside = 'SELECT "offset", kind FROM system.set_aside ORDER BY 1'
    for read in ["strong", "batch"]:
        assert project.sql(DAILY, read) == daily(sales(0, 3))
        assert project.sql(aside, read) == [{"offset": offset, "kind": "bad"} for offset in [1, 3, 4, 6]]
        project.run("recompute")


def test_the_messages_of_kafka_connect_and_of_a_registrys_serializer_are_read(project, topic):
    topic.create(1)
    wrapped = {"schema": {"type": "struct"}, "payload": sale(1)}
    topic.send([b"\0\0\0\0\7" + json.dumps(sale(0)).encode(), wrapped])
    project.apply(topic.sql(), topic.settings)
    assert project.sql(DAILY) == daily(sales(0, 1))
    assert "envelope = 'connect'" in project.value("SELECT reason FROM system.set_aside")
    project.apply(topic.sql().replace("WITH (", "WITH (envelope = 'connect', "))
    assert_holds(project, sales(0, 2))


def test_a_range_lost_to_retention_is_named_and_must_be_accepted(project, topic):
    topic.create(1)
    project.apply(topic.sql(), topic.settings)
    topic.send(sales(0, 10))
    project.run("recompute")
    topic.send(sales(10, 30))
    topic.drop_before(0, 25)

    server = project.up()
    messages = [project.refusal(*command) for command in [["recompute"], ["sql", DAILY], ["resume", "sales"]]]
    for message in [*messages, failures(status(server))]:
        assert "partition 0, offsets 10 to 24" in message
        assert "brackish resume sales --accept-loss" in message

    assert "offsets 10 to 24" in project.run("resume", "sales", "--accept-loss").stdout
    topic.send(sales(30, 35))
    wait_for_answer(server, DAILY, daily(sales(0, 10) + sales(25, 35)))
    wait_for_links(server)
    wait_for_no_failure(server)
    project.run("recompute", "--full")
    assert_holds(project, sales(0, 10) + sales(25, 35), "batch")


@pytest.mark.parametrize("end", [26, 80], ids=["fewer records", "more records"])
def test_a_topic_that_is_made_again_stops_reading_until_it_is_accepted(project, topic, end):
    topic.create()
    project.apply(topic.sql(), topic.settings)
    topic.send(sales(0, 20))
    project.run("recompute")
    server = project.up()
    wait_for_answer(server, DAILY, daily(sales(0, 20)))
    topic.delete()
    topic.create()
    topic.send(sales(20, end))

    command = "brackish resume sales --accept-new-log"
    wait_until(lambda: command in failures(status(server)), "the server to stop reading", seconds=60)
    assert command in project.refusal("recompute")
    assert command in project.refusal("sql", DAILY)

    project.run(*command.split()[1:])
    topic.send(sales(end, end + 5))
    wait_for_answer(server, DAILY, daily(sales(0, end + 5)))
    wait_for_links(server)
    project.run("recompute", "--full")
    assert_holds(project, sales(0, end + 5), "batch")


@pytest.fixture
def elsewhere(tmp_path):
    """A second cluster, of one broker."""
    elsewhere = Services(tmp_path / "elsewhere")
    elsewhere.control("up", "kafka")
    yield elsewhere
    elsewhere.control("down", "--kill")


def test_another_cluster_stops_reading_until_it_is_accepted(project, topic, elsewhere):
    command = "brackish resume sales --accept-new-log"

    def assert_stopped(server):
        wait_until(lambda: command in failures(status(server)), "the server to stop reading", seconds=60)
        for refused in [["recompute"], ["sql", DAILY], ["resume", "sales"], ["ingest", "sales", "-"]]:
            assert command in project.refusal(*refused, stdin=json.dumps(sale(999)))

    project.apply(topic.sql(partitions=2), topic.settings)
    project.ingest("sales", sales(0, 20))
    wait_until(lambda: topic.events() == sales(0, 20), "the commit to show")
    project.run("recompute")

    # At another address, where the topic is not. It is ours, so it is made there, but only once that is accepted.
    moved = Topic(elsewhere, topic.name)
    project.write("brackish.toml", moved.settings)
    server = project.up()
    assert_stopped(server)
    assert moved.partitions() == 0
    project.run(*command.split()[1:])
    project.ingest("sales", sales(15, 40))
    wait_for_answer(server, DAILY, daily(sales(0, 40)))
    project.run("recompute")

    # At the same address, under the running server, with a topic of the same name that has passed the old offsets.
    elsewhere.control("down", "kafka", "--erase")
    elsewhere.control("up", "kafka")
    moved = Topic(elsewhere, topic.name)
    moved.create()
    moved.send(sales(40, 120))
    assert_stopped(server)
    project.run(*command.split()[1:])
    moved.send(sales(120, 125))
    wait_for_answer(server, DAILY, daily(sales(0, 125)))
    wait_until(lambda: [stream["lag"] for stream in status(server)["streams"]] == [0], "the links to reach the end")
    project.run("recompute", "--full")
    assert_holds(project, sales(0, 125), "batch")


def test_a_project_moves_from_the_embedded_log(project, topic):
    project.apply(topic.sql())
    project.ingest("sales", sales(0, 20))
    project.run("recompute")
    project.write("brackish.toml", topic.settings)
    assert "brackish resume sales --accept-new-log" in project.refusal("sql", DAILY)

    project.run("resume", "sales", "--accept-new-log")
    project.ingest("sales", sales(15, 30))
    assert topic.events() == sales(15, 30)
    assert project.sql(DAILY) == daily(sales(0, 30))
    project.run("recompute", "--full")
    assert_holds(project, sales(0, 30), "batch")


def test_partitions_that_are_added_while_running_are_read_from_their_start(project, topic):
    topic.create(1)
    project.apply(topic.sql(start_from="latest"), topic.settings + EAGER)
    server = project.up()
    topic.send(sales(0, 10))
    wait_until_caught_up(server)
    topic.widen(3)
    topic.send(sales(10, 40))

    wait_for_answer(server, DAILY, daily(sales(0, 40)))
    [stream] = wait_until_caught_up(server)["streams"]
    assert [(at["linked"], at["archived"]) for at in stream["partitions"]] == [(20, 20), (10, 10), (10, 10)]


def test_our_own_topic_is_widened_under_a_running_server(project, topic):
    project.apply(topic.sql(partitions=1), topic.settings)
    server = project.up()
    server.write("sales", sales(0, 10))
    project.apply(topic.sql(partitions=3))
    server.write("sales", sales(10, 40))
    assert (topic.partitions(), server.sql(DAILY, read="strong")) == (3, daily(sales(0, 40)))


def test_a_compacted_topic_must_be_accepted_and_its_gaps_are_passed(project, topic):
    topic.create(1, {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"})
    project.write("brackish.toml", topic.settings)
    project.write("project.sql", topic.sql())
    assert "allow_compacted = true" in project.refusal("apply")
    project.apply(topic.sql(allow_compacted=True))
    # The first record stays, so the gaps are in the middle. Only closed segments are cleaned, and a write closes one.
    topic.send(sales(0, 30), key=lambda event: event["shop"] if event["id"] else "first")
    producer, numbers = topic.producer(), iter(range(30, 10_000))

    def is_compacted():
        topic.send([sale(next(numbers))], producer, key=lambda event: str(event["id"]))
        # The records may be in several segments, which are not cleaned at one time.
        return topic.events()[:4] == [sale(0), *sales(27, 30)]

    wait_until(is_compacted, "the cleaner")
    kept = topic.events()
    server = project.up()
    wait_until(lambda: [stream["lag"] for stream in status(server)["streams"]] == [0], "the links to pass the gaps")
    assert server.sql(DAILY) == daily(kept)
    project.run("recompute")
    found = wait_until_caught_up(server)
    assert (found["failures"], found["streams"][0]["records"]) == ([], len(kept))


def test_a_topic_of_others_is_written_to_only_if_it_is_writable_and_is_never_widened(project, topic):
    topic.create(2)
    project.apply(topic.sql(partitions=8), topic.settings)
    assert "writable" in project.refusal("ingest", "sales", "-", stdin=json.dumps(sale(0)))
    server = project.up("serving")
    response = server.post("/v1/streams/sales/events", json=sales(0, 5))
    assert (response.status_code // 100, "writable" in response.text) == (4, True)
    assert topic.ends() == [0, 0]

    project.apply(topic.sql(partitions=8, writable=True))
    project.ingest("sales", sales(0, 10))
    assert (topic.events(), topic.partitions()) == (sales(0, 10), 2)


@pytest.mark.parametrize(("start", "first"), [("earliest", 4), ("2025-03-08T23:00:00Z", 10), ("latest", 20)])
def test_start_from_counts_at_the_first_apply(project, topic, start, first):
    topic.create(1, {"retention.ms": "-1"})
    for events, hours in [(sales(0, 10), 0), (sales(10, 20), 1)]:
        topic.send(events, timestamp=int((START + timedelta(hours=hours)).timestamp() * 1000))
    topic.drop_before(0, 4)
    project.apply(topic.sql(start_from=start), topic.settings)
    topic.send(sales(20, 25))
    assert project.sql(DAILY) == daily(sales(first, 25))

    project.apply(topic.sql(start_from="earliest" if start == "latest" else "latest"))
    project.run("recompute", "--full")
    assert project.sql(DAILY, "batch") == daily(sales(first, 25))


def test_records_of_every_codec_reach_the_archive_with_their_keys_and_headers(project, topic):
    topic.create(1)
    headers, expected = [("trace", b"\x00\xff"), ("trace", b"again"), ("empty", None)], []
    for index, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        # A batch is compressed only if that makes it smaller.
        events = [{**event, "note": "a" * 500} for event in sales(10 * index, 10 * index + 10)]
        topic.send(
            events, topic.producer({"compression.type": codec}), lambda event: b"\xfe%d" % event["id"], headers=headers
        )
        expected += [(b"\xfe%d" % event["id"], headers, event) for event in events]
    topic.send([sale(40)])
    project.apply(topic.sql(), topic.settings)
    project.run("recompute")

    assert project.sql(DAILY, "batch") == daily(sales(0, 41))
    assert [
        (record["key"], [(pair["key"], pair["value"]) for pair in record["headers"] or []], json.loads(record["value"]))
        for record in sorted(archive(project), key=lambda record: record["offset"])
    ] == [*expected, (None, [], sale(40))]


def test_sasl_over_tls_works_and_a_wrong_password_is_named_but_not_shown(project, topic, services):
    kafka = services["kafka"]
    settings = f"""
        [log.kafka]
        bootstrap_servers = "{kafka["sasl_ssl_bootstrap_servers"]}"
        [log.kafka.properties]
        "security.protocol" = "sasl_ssl"
        "ssl.ca.location" = "{kafka["ca_file"]}"
        "sasl.mechanism" = "PLAIN"
        "sasl.username" = "{kafka["username"]}"
        "sasl.password" = "${{KAFKA_PASSWORD}}"
    """
    project.env |= {"KAFKA_PASSWORD": kafka["password"], "BRACKISH_LOG": "debug"}
    runs = [project.apply(topic.sql(), settings), project.ingest("sales", sales(0, 10))]
    assert project.sql(DAILY) == daily(sales(0, 10))
    assert not any(kafka["password"] in run.stdout + run.stderr for run in runs)

    project.env["KAFKA_PASSWORD"] = "not-the-password"
    refused = project.run("sql", DAILY, status=1)
    assert "not-the-password" not in refused.stdout + refused.stderr
    last = refused.stderr.splitlines()[-1]
    assert kafka["sasl_ssl_bootstrap_servers"] in last
    assert "authentication" in last.lower()


def test_writes_are_whole_or_absent_for_a_reader_of_committed_records(project, topic):
    topic.create(3)
    project.apply(topic.sql(writable=True), topic.settings)
    server = project.up("serving")
    for wrong, cause in [
        ({"shop": random.Random(0).randbytes(1_200_000).hex()}, "max.message.bytes"),
        ({"amount": "many"}, "amount"),
    ]:
        events = [*sales(100, 400), sale(400) | wrong, *sales(401, 410)]
        assert cause in project.refusal("ingest", "sales", "-", stdin="\n".join(map(json.dumps, events)))
        response = server.post("/v1/streams/sales/events", json=events)
        assert (response.status_code, cause in response.text) == (400, True)

    project.ingest("sales", sales(0, 20))
    server.write("sales", sales(20, 40))
    position = server.write("sales", [sale(40)])["position"]
    assert server.sql(DAILY, read=f"at_least:{position}") == daily(sales(0, 41))
    assert topic.events() == sales(0, 41)

    # Another producer with Java's partitioner puts each key where Brackish did.
    ours = {message.key(): message.partition() for message in topic.read()}
    assert set(ours) == {b"%d" % number for number in range(41)}
    topic.send(sales(0, 41), topic.producer({"partitioner": "murmur2"}), lambda event: str(event["id"]), partition=-1)
    assert {(message.key(), message.partition()) for message in topic.read()} == set(ours.items())


def test_a_paused_stream_takes_writes_and_stands_still(project, topic):
    project.apply(topic.sql(partitions=2), topic.settings + EAGER)
    server = project.up()
    server.write("sales", sales(0, 10))
    wait_until(lambda: len(archive(project)) == 10, "the archive")
    project.run("pause", "sales")
    server.write("sales", sales(10, 20))
    assert topic.events() == sales(0, 20)

    project.run("recompute")
    assert "brackish resume sales" in project.refusal("sql", DAILY)
    assert status(server)["streams"][0]["paused"]
    assert (server.sql(DAILY), len(archive(project))) == (daily(sales(0, 10)), 10)

    project.run("resume", "sales")
    wait_for_answer(server, DAILY, daily(sales(0, 20)))
    assert not wait_until_caught_up(server)["streams"][0]["paused"]
    assert len(archive(project)) == 20


def test_an_unreachable_broker_is_named(project):
    project.apply(SQL)
    # A port that is bound and not listened on refuses connections, and nothing else can take it.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        project.write("brackish.toml", f'[log.kafka]\nbootstrap_servers = "{address}"\n')
        assert f"Kafka at {address}" in project.refusal("ingest", "sales", "-", stdin=json.dumps(sale(0)))
        assert f"Kafka at {address}" in failures(project.status())
