"""What a model learns goes through Cassandra's links."""

import random
from contextlib import closing

from fleet import cassandra_session
from harness import Project
from learning import wait_for_links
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
