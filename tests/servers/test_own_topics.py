"""The topics that Brackish creates, the rights that it needs, and trouble with one topic among several."""

import random
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)
from connecting import ROLES, Site
from harness import wait_until
from retrying import check_that_retries_count_once
from sales import DAILY, assert_holds, daily, sale, sales, status
from services import unique
from topics import Topic, failures, results, wait_for_answer


def start_of(topic):
    [answer] = results(topic.admin.list_offsets({TopicPartition(topic.name, 0): OffsetSpec.earliest()}))
    return answer.offset


def test_nothing_expires_until_it_is_both_archived_and_a_week_old(project, topic):
    project.apply(topic.sql(partitions=1), topic.settings)
    assert [topic.config_of(name) for name in ["retention.ms", "retention.bytes"]] == ["-1", "-1"]
    topic.send_as_of(timedelta(days=8), sales(0, 10))
    project.run("recompute")
    topic.send_as_of(timedelta(days=8), sales(10, 20))
    topic.send(sales(20, 30))
    for start in [10, 20]:
        project.run("vacuum")
        assert start_of(topic) == start
        project.run("recompute")
    assert_holds(project, sales(0, 30))


def test_clean_up_stops_the_expiry_of_a_topic_that_an_earlier_release_made(project, topic):
    project.apply(topic.sql(partitions=1), topic.settings)
    topic.configure("retention.ms", None)
    topic.configure("segment.ms", "3600000")
    topic.send(sales(0, 10))
    project.run("recompute")
    project.run("vacuum")
    wait_until(lambda: topic.config_of("retention.ms") == "-1", "the expiry to stop", seconds=10)
    assert topic.config_of("segment.ms") == "3600000"


def test_a_record_of_the_largest_size_is_taken(project, topic):
    project.apply(topic.sql(partitions=1), topic.settings)
    large = sale(0) | {"note": random.Random(0).randbytes((8 << 20) - 100).hex()}
    project.ingest("sales", [large, sale(1)])
    assert project.sql(DAILY) == daily(sales(0, 2))


def test_retries_count_once(project, topic):
    project.apply(topic.sql(partitions=3).replace(", dedup_key = 'id'", ""), topic.settings)
    check_that_retries_count_once(project)


def test_a_read_at_a_writes_position_has_the_earlier_writes_in_other_partitions(project, topic):
    """With no speed layer, a server folds a partition at once only if it has waited for that one's links before."""
    project.apply(topic.sql(partitions=2).replace(", dedup_key = 'id'", ""), topic.settings)
    server = project.up("serving")
    topic.send_records([{"value": sale(0), "partition": 0}])
    wait_for_answer(server, DAILY, daily(sales(0, 1)))
    topic.send_records([{"value": sale(1), "partition": 1}])
    for id in range(2, 8):
        position = server.write("sales", [sale(id)])["position"]
        time.sleep(0.1)
        assert server.sql(DAILY, read=f"at_least:{position}") == daily(sales(0, id + 1))


def test_many_partitions_share_a_few_consumers(project, topic):
    topic.create(128)
    project.apply(topic.sql(), topic.settings)
    topic.send(sales(0, 512))
    server = project.up("speed,serving")
    wait_for_answer(server, DAILY, daily(sales(0, 512)))
    topic.send(sales(512, 1024))
    wait_for_answer(server, DAILY, daily(sales(0, 1024)))
    threads = Path(f"/proc/{server.process.pid}/task")
    names = []
    for thread in threads.iterdir():
        with suppress(OSError):
            names.append((thread / "comm").read_text().strip())
    # The library has one such thread for each client.
    assert 0 < names.count("rdk:main") < 32
    project.run("recompute")
    assert_holds(project, sales(0, 1024), "batch")


def test_recomputes_and_sinks_go_on_when_the_first_streams_topic_is_deleted(project, services, topic):
    with Topic(services) as first, Site() as site:
        others = f"""
            CREATE STREAM a_first (n INT) WITH (topic = '{first.name}');
            CREATE SINK relay WITH (connection = 'hook', path = '/in') AS SELECT id FROM sales;
        """
        settings = f"{topic.settings}[batch]\nrecompute_every = '1s'\n[connections.hook]\nurl = '{site.url}'\n"
        project.apply(topic.sql(partitions=1) + others, settings)
        first.delete()
        server = project.up(ROLES)
        for end in [10, 20]:
            server.write("sales", sales(end - 10, end))
            wait_until(lambda count=end: len(site.received("/in")) == count, "the sink", seconds=45)
            wait_until(lambda count=end: server.sql(DAILY, read="batch") == daily(sales(0, count)), "a recompute", 45)
        assert "a_first" in failures(status(server))


def test_a_missing_right_to_the_groups_is_named(project, services, topic):
    kafka, prefix = services["kafka"], unique()
    user = f"User:{kafka['username']}"
    groups = (ResourceType.GROUP, prefix, ResourcePatternType.PREFIXED)
    results(topic.admin.create_acls([AclBinding(*groups, user, "*", AclOperation.DELETE, AclPermissionType.ALLOW)]))
    settings = f"""
        [log.kafka]
        bootstrap_servers = "{kafka["sasl_ssl_bootstrap_servers"]}"
        group_id_prefix = "{prefix}"
        [log.kafka.properties]
        "security.protocol" = "sasl_ssl"
        "ssl.ca.location" = "{kafka["ca_file"]}"
        "sasl.mechanism" = "PLAIN"
        "sasl.username" = "{kafka["username"]}"
        "sasl.password" = "{kafka["password"]}"
    """
    project.apply(topic.sql(partitions=1), settings)
    topic.send(sales(0, 10))
    server = project.up()
    wait_until(lambda: "the right Read on the groups" in failures(status(server)), "the right to be named", seconds=30)

    results(topic.admin.create_acls([AclBinding(*groups, user, "*", AclOperation.READ, AclPermissionType.ALLOW)]))
    wait_until(lambda: (found := status(server))["failures"] == [] and found["streams"][0]["lag"] == 0, "the links")
