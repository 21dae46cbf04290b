"""What a model learns goes through Cassandra's links."""

import random
from contextlib import closing

from fleet import cassandra_session
from harness import Project, wait_until
from learning import INTERCEPT, wait_for_links
from services import unique

SQL = """
CREATE STREAM s (at TIMESTAMP, id INT, y BOOLEAN, k TEXT, x DOUBLE) WITH (event_time = 'at', dedup_key = 'id');
CREATE MODEL m WITH (label = 'y') AS SELECT y, k, x FROM s;
"""
WEIGHTS = "SELECT * FROM system.model_weights ORDER BY feature"


def test_a_new_worker_and_a_new_reader_find_the_weights_in_cassandra(project, services, tmp_path):
    keyspace, draw = unique(), random.Random(1)
    events = [
        {"at": "2025-01-01T00:00:00Z", "id": n, "y": draw.random() < 0.3, "k": draw.choice("abc"), "x": draw.random()}
        for n in range(400)
    ]
    project.apply(SQL, services.cassandra_settings(keyspace))
    for half in events[:200], events[200:]:
        project.ingest("s", half)
        worker = project.up("speed")
        wait_for_links(project)
        worker.kill()

    with cassandra_session(services) as session:
        assert {row.number for row in session.execute(f"SELECT number FROM {keyspace}.links_1")} == {0, 1, 2, 3}
    assert not (project.data / "links.sqlite").exists()
    with closing(Project(tmp_path / "embedded")) as embedded:
        embedded.apply(SQL)
        embedded.ingest("s", events)
        expected = embedded.sql(WEIGHTS)
    assert (len(expected), expected[0]["examples"]) == (5, len(events))
    # At `live`, a command reads only links.
    assert project.sql(WEIGHTS, "live") == expected


JOINED = """
CREATE STREAM impressions (at TIMESTAMP, id INT, k TEXT) WITH (event_time = 'at');
CREATE STREAM clicks (at TIMESTAMP, impression INT) WITH (event_time = 'at');
CREATE MODEL m WITH (label = 'clicked', event_time = 'at', label_wait = '12h') AS
SELECT i.at, c.impression IS NOT NULL AS clicked, i.k FROM impressions i LEFT JOIN clicks c ON c.impression = i.id;
"""


def test_another_process_serves_from_cassandra_what_a_model_over_a_join_has_learned(project, services, tmp_path):
    keyspace, draw = unique(), random.Random(2)
    # Each day's 100 impressions are old enough once the next day's have come.
    impressions = [{"at": f"2025-01-0{1 + n // 100}T00:00:00Z", "id": n, "k": draw.choice("abc")} for n in range(300)]
    clicks = [{"at": one["at"].replace("T00:00", "T00:20"), "impression": one["id"]} for one in impressions[::3]]
    project.apply(JOINED, services.cassandra_settings(keyspace))
    reader = project.up("serving")

    def learned():
        # A live read learns nothing itself.
        return {row["feature"]: row["examples"] for row in reader.sql(WEIGHTS, read="live")}[INTERCEPT]

    reader.write("impressions", impressions[:100])
    reader.write("clicks", clicks)
    for count in 100, 200:
        worker = project.up("speed")
        reader.write("impressions", impressions[count : count + 100])
        wait_until(lambda count=count: learned() == count, "the worker's weights to reach the reader")
        worker.kill()

    with cassandra_session(services) as session:
        assert "m" in {row.stream for row in session.execute(f"SELECT stream FROM {keyspace}.links_1")}
    assert not (project.data / "links.sqlite").exists()
    with closing(Project(tmp_path / "embedded")) as embedded:
        embedded.apply(JOINED)
        embedded.ingest("clicks", clicks)
        embedded.ingest("impressions", impressions)
        expected = embedded.sql(WEIGHTS)
    assert reader.sql(WEIGHTS, read="live") == project.sql(WEIGHTS, "live") == expected
