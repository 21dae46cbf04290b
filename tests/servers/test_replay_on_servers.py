"""`replay` and `verify` on Kafka, Cassandra and S3, and the move to them from the embedded stores."""

import shutil

import boto3
import pytest
from fleet import cassandra_session
from harness import wait_until
from learning import wait_for_links
from restoring import assert_answers, define
from sales import DAILY, daily, sales
from topics import Topic, wait_for_answer

ARCHIVED, LOGGED, LATER = sales(0, 100), sales(100, 150), sales(1000, 1030)
STORES = ("links", "generations", "events", "log")


@pytest.fixture
def topic(services):
    """Its name is also the keyspace and the prefix."""
    with Topic(services) as topic:
        yield topic


def objects(services, prefix):
    s3 = services["s3"]
    keys = {"aws_access_key_id": s3["access_key_id"], "aws_secret_access_key": s3["secret_access_key"]}
    bucket = boto3.resource("s3", endpoint_url=s3["endpoint"], region_name=s3["region"], **keys).Bucket(s3["bucket"])
    found = list(bucket.objects.filter(Prefix=prefix))
    assert found
    return found


def destroy(services, topic, store):
    if store == "log":
        topic.delete()
    elif store == "links":
        with cassandra_session(services) as session:
            session.execute(f"DROP KEYSPACE {topic.name}")
    else:
        for file in objects(services, f"{topic.name}/{store}/"):
            file.delete()


@pytest.fixture
def running(project, services, topic):
    """A generation has the archived events, and the others are in Kafka and in links."""
    define(project, topic.sql(partitions=2), services.settings(topic.name))
    project.ingest("sales", ARCHIVED)
    project.run("recompute")
    project.ingest("sales", LOGGED)
    server = project.up("speed,serving")
    wait_for_answer(server, DAILY, daily(ARCHIVED + LOGGED))
    wait_for_links(project)
    return server


def assert_new_events_count(project, server, events):
    """At `live` a command reads only links, so they are in Cassandra."""
    server.write("sales", events[-10:] + LATER)
    assert server.sql(DAILY, read="strong") == daily(events + LATER)
    wait_until(lambda: project.sql(DAILY, "live") == daily(events + LATER), "links of the new events")
    count = len(events + LATER)
    assert f"{count + 10} records = {count} events + 0 bad + 10 duplicate" in project.run("verify").stdout


@pytest.mark.parametrize("stores", [*zip(STORES), STORES], ids="+".join)
def test_replay_restores_the_answers_beside_a_running_server(project, services, topic, running, stores):
    weights = assert_answers(project, ARCHIVED, "batch")
    for store in stores:
        destroy(services, topic, store)

    report = project.run("replay").stdout

    assert ("has a new log" in report) == ("log" in stores)
    events = ARCHIVED if "log" in stores else ARCHIVED + LOGGED
    assert_answers(project, events, "batch", weights if "log" in stores else None)
    objects(services, f"{topic.name}/events/sales/_delta_log/")
    assert_new_events_count(project, running, events)


def test_verify_finds_a_damaged_link_in_cassandra_and_harmed_files_on_s3(project, services, topic, running):
    assert running.stop() == 0
    project.run("verify")
    with cassandra_session(services) as session:
        table = f"{topic.name}.links_1"
        link = session.execute(f"SELECT * FROM {table} LIMIT 1").one()._asdict() | {"content": b"damaged"}
        session.execute(
            f"INSERT INTO {table} ({', '.join(link)}) VALUES ({', '.join(['%s'] * len(link))})", [*link.values()]
        )
    damaged, missing, *_ = objects(services, f"{topic.name}/archive/sales/hour=")
    damaged.put(Body=damaged.get()["Body"].read()[::-1])
    missing.delete()

    report = project.run("verify", status=1).stdout

    assert f"link of `sales` for epoch 1, partition {link['number']}" in report
    for file, harm in [(damaged, "damaged"), (missing, "missing")]:
        assert f"{file.key.removeprefix(topic.name + '/')} is {harm}" in report


@pytest.mark.parametrize("to_s3", [False, True], ids=["Kafka and Cassandra", "all three"])
def test_a_project_moves_to_servers_with_the_records_that_were_not_archived(project, services, topic, to_s3):
    define(project, topic.sql(partitions=2))
    project.ingest("sales", ARCHIVED)
    project.run("recompute")
    if not to_s3:
        # A pause must not leave the later records behind.
        project.run("pause", "sales")
    project.ingest("sales", LOGGED)
    settings = services.kafka_settings() + services.cassandra_settings(topic.name)
    project.write("brackish.toml", settings + (services.s3_settings(topic.name) if to_s3 else ""))
    arguments = ["replay", *(["--copy-from", project.data] if to_s3 else [])]

    assert "goes on in epoch 2" in project.run(*arguments).stdout
    # As after an interruption.
    assert "epoch" not in project.run(*arguments).stdout

    for file in project.data.glob("*.sqlite*"):
        file.unlink()
    if to_s3:
        shutil.rmtree(project.data)
    assert_answers(project, ARCHIVED + LOGGED, "batch")
    assert_new_events_count(project, project.up("speed,serving"), ARCHIVED + LOGGED)
    assert topic.events() == LOGGED[-10:] + LATER
