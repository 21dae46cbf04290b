"""Three brokers and three Cassandra nodes, with passwords and TLS for Cassandra. These tests start their own."""

import json
import os
import re
import time

import pytest
from fleet import (
    FROM_VIEW,
    OFTEN,
    SIZE,
    SQL,
    TWO_OF_EACH,
    WAIT,
    Fleet,
    cassandra_session,
    events_of,
    kafka_admin,
    settings,
    stop_servers,
)
from harness import wait_until
from services import Services, unique

pytestmark = pytest.mark.skipif(
    os.environ.get("BRACKISH_TEST_CLUSTER") != "1", reason="starts seven servers; set BRACKISH_TEST_CLUSTER=1 to run it"
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, request):
    cluster = Services(tmp_path_factory.mktemp("cluster"))
    request.addfinalizer(lambda: cluster.control("down", "--kill"))
    cluster.control("up", "--nodes", "3", "--secure")
    return cluster


def replicated(cluster, name, password):
    cassandra = f"""replication = 3
write_consistency = "quorum"
read_consistency = "quorum"
username = "{cluster["cassandra"]["username"]}"
password = "{password}"
tls = {{ ca_file = {json.dumps(cluster["cassandra"]["ca_file"])} }}
"""
    return settings(cluster, name, "replication_factor = 3\n", cassandra)


def test_a_client_certificate_is_presented_to_a_node_that_requires_one(project, tmp_path, request):
    servers = Services(tmp_path / "servers")
    request.addfinalizer(lambda: servers.control("down", "--kill"))
    printed = servers.control("up", "cassandra", "--secure", "--client-certificates")
    project.apply(SQL.format("events", 1, ""), re.sub(r', certificate_file = .*"', "", printed))
    project.ingest("events", events_of(0))
    [failure] = project.status()["failures"]
    assert f"Cassandra at {servers['cassandra']['contact_points'][0]}" in failure["message"]

    project.write("brackish.toml", printed)
    project.up("speed")
    rows = [{"write": 0, "events": SIZE, "total": sum(range(SIZE))}]
    # At `live` a command reads only links.
    wait_until(lambda: project.sql(FROM_VIEW, "live") == rows, "the links", WAIT)
    assert project.status()["failures"] == []


def test_a_wrong_password_is_named_and_not_printed(cluster, project):
    name, password = unique(), unique()
    project.env["BRACKISH_LOG"] = "debug"
    applied = project.apply(SQL.format(name, 1, ""), replicated(cluster, name, password))
    [failure] = project.status()["failures"]
    assert "Cassandra" in failure["message"]
    assert "password" in failure["message"]

    project.ingest("events", [{"write": 0, "n": 0, "sent": "2025-01-01T00:00:00Z"}])
    worker = project.up("speed")
    wait_until(lambda: "Cassandra at" in worker.log.read_text(), "the worker to name the server", WAIT)
    status = project.run("status")
    assert "password" in status.stdout
    assert password not in applied.stdout + applied.stderr + status.stdout + status.stderr + worker.log.read_text()


def test_totals_stay_exact_with_a_broker_and_a_cassandra_node_killed(cluster, tmp_path, request, capsys):
    name = unique()
    with Fleet(tmp_path, cluster, name, replicated(cluster, name, cluster["cassandra"]["password"]) + OFTEN) as fleet:
        fleet.start(*TWO_OF_EACH)
        fleet.start_load()
        fleet.wait_for_progress(time.monotonic())
        fleet.check_totals()

        with cassandra_session(cluster) as session:
            query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = %s"
            assert session.execute(query, [name]).one().replication[cluster["cassandra"]["local_datacenter"]] == "3"
        partitions = kafka_admin(cluster).list_topics(name, timeout=WAIT).topics[name].partitions
        assert {len(partition.replicas) for partition in partitions.values()} == {3}

        # A broker that leads a partition, and the first contact point.
        since = time.monotonic()
        stop_servers(request, cluster, f"kafka-{partitions[0].leader}", "cassandra-1", kill=True)
        times = fleet.wait_for_progress(since)
        with capsys.disabled():
            print(f"\nafter killing a broker and a Cassandra node: {times}")
        fleet.check_totals()
        fleet.check_every_store()
