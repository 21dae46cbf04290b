"""Erasing from Kafka, Cassandra and S3, from what others own, and on a cluster."""

from contextlib import ExitStack

import forgetting
import traces
from connecting import ROLES
from fleet import cassandra_session
from forgetting import (
    ANN,
    EVERYTHING,
    IN_FILES,
    SUBJECTS,
    VISITS,
    assert_found_in,
    counts,
    each,
    found,
    visit,
    visits,
)
from harness import Project, wait_until
from services import unique
from test_executors import Cluster
from topics import Topic


def on_topic(sql, topic):
    return sql.replace("WITH (subject", f"WITH (topic = '{topic.name}', subject", 1)


def test_no_trace_is_left_and_every_answer_is_as_if_they_never_came(project, services, s3, tmp_path):
    name = unique()
    with ExitStack() as closing:
        topics = [closing.enter_context(Topic(services)) for _ in range(3)]
        session = closing.enter_context(cassandra_session(services))
        sql = EVERYTHING
        for topic in topics:
            sql = on_topic(sql, topic)

        def everywhere():
            stores = traces.in_bucket(s3, services["s3"]["bucket"], name), traces.in_keyspace(session, name)
            return traces.find(SUBJECTS, traces.in_project(project), *stores, *map(traces.in_topic, topics))

        project.apply(sql, services.settings(name))
        client = forgetting.fill(project)
        assert_found_in(everywhere(), *IN_FILES, "cassandra/.*", *(f"kafka/{topic.name}" for topic in topics))

        receipt = project.run("erase", *SUBJECTS).stdout

        assert everywhere() == []
        forgetting.assert_as_if_they_never_came(client, tmp_path / "twin")
        for words in "`visits`: 45 records", "found nothing", "the brokers' disks", "Cassandra's disks":
            assert words in receipt


def test_someone_else_s_topic_is_left_alone_and_brings_nobody_back(project, topic):
    topic.create(2)
    topic.send(visits(0, 14), key=lambda event: event["email"], headers={"for": "everyone"})
    sql = on_topic(VISITS, topic)
    project.apply(sql, topic.settings)

    assert f"the topic `{topic.name}`, which someone else owns" in project.run("erase", *SUBJECTS).stdout

    assert topic.events() == visits(0, 14)
    # A stream with another name reads the topic from its start.
    project.write("project.sql", sql.replace("visits", "again"))
    project.run("apply", "--accept-loss")
    assert counts(project) == each(2)
    project.run("replay")
    assert counts(project, "batch") == each(2)
    assert found(project) == []
    topic.send([visit(14, ANN)])
    assert counts(project) == each(2) | {ANN: 1}


def test_old_records_in_a_topic_that_is_made_again_stay_erased(project, topic):
    topic.create(2)
    topic.send(visits(0, 14))
    project.apply(on_topic(VISITS, topic), topic.settings)
    copies = [{"value": one.value(), "timestamp": one.timestamp()[1]} for one in topic.read()]
    project.run("erase", *SUBJECTS)

    topic.delete()
    topic.create(2)
    topic.send_records([*copies, {"value": visit(14, "newcomer")}])
    project.run("resume", "visits", "--accept-new-log")

    assert counts(project) == each(2) | {"newcomer": 1}
    project.run("recompute")
    assert found(project) == []


def test_a_source_keeps_its_cursor_and_a_second_copy_brings_nobody_back(project, services, topic):
    topic.create(1)
    # The cursor rides on the last record, which is Ann's. With no dedup key, a record that is read again would show.
    topic.send(visits(0, 15), key=lambda event: event["email"])
    sql = VISITS.replace("dedup_key = 'id', ", "")
    source = f"CREATE SOURCE mirror INTO visits WITH (connection = 'theirs', topic = '{topic.name}');"
    project.apply(sql + source, f'[connections.theirs]\nurl = "kafka://{topic.config["bootstrap.servers"]}"\n')
    server = project.up(ROLES)
    wait_until(lambda: counts(server).get(ANN) == 3, "the records")
    server.kill()

    assert "what the source `mirror` reads from" in project.run("erase", *SUBJECTS).stdout

    assert found(project) == []
    topic.send([visit(15, "newcomer")])
    server = project.up(ROLES)
    wait_until(lambda: "newcomer" in counts(server), "the new record")
    assert counts(server) == each(2) | {"newcomer": 1}

    project.apply(sql + source.replace("mirror", "second"))
    wait_until(lambda: counts(server)["newcomer"] == 2, "the second copy")
    assert counts(server) == each(4) | {"newcomer": 2}
    project.run("recompute")
    assert found(project) == []


def test_executors_rewrite_the_archive(project, services, s3, tmp_path):
    name = unique()
    cluster = Cluster(project, tmp_path, services.s3_settings(name))
    cluster.add(2)
    project.apply(VISITS, cluster.settings)
    project.ingest("visits", visits(0, 70))
    project.run("recompute")

    def everywhere():
        logs = [(log.name, traces.of_file(log.name, log.read_bytes())) for log in tmp_path.glob("*.log")]
        own = [traces.in_project(Project(folder)) for folder in tmp_path.glob("executor-?")]
        bucket = traces.in_bucket(s3, services["s3"]["bucket"], name)
        return traces.find(SUBJECTS, traces.in_project(project), bucket, logs, *own)

    assert_found_in(everywhere(), "archive/.*", "events/.*")
    assert "`visits`: 20 records" in project.run("erase", *SUBJECTS).stdout
    assert everywhere() == []
    assert counts(project) == each(10)
    assert any("erase" in kinds for kinds in cluster.tasks())
