"""Streams with a primary key on Kafka: tombstones, compaction, keys that move, and the shop on all the servers."""

import json
import re
import time

import pytest
import shop
from connecting import ROLES
from fleet import OFTEN, settings
from generate import changes
from harness import wait_until
from registry import encoder, record_schema
from services import unique
from topics import Topic, wait_for_answer

NOW = int(time.time() - 600) * 1000


def stream_on(topic, columns="id INT PRIMARY KEY, n INT", options=""):
    return f"CREATE STREAM s ({columns}) WITH (topic = '{topic.name}'{options});"


def put(id, n, **record):
    return {"key": str(id), "value": {"id": id, "n": n}, **record}


def tombstone(key, **record):
    return {"key": key, "value": None, **record}


def assert_rows(project, expected, columns="id, n"):
    """From the log, from the generation, and by the plain query."""
    for read in "strong", "batch":
        assert [tuple(row.values()) for row in project.sql(f"SELECT {columns} FROM s ORDER BY 1, 2", read)] == expected
        project.run("recompute" if read == "strong" else "verify")


def reasons(project):
    return [row["reason"] for row in project.sql('SELECT reason FROM system.set_aside ORDER BY "offset"')]


def test_a_tombstone_deletes_the_row_that_its_key_names(project, topic):
    topic.create(1)
    day = {"day": "2025-01-01"}
    topic.send_records({"value": {"row": {"id": id}, "n": id, **day}} for id in range(6))
    topic.send_records(tombstone(key, timestamp=NOW) for key in ["1", {"id": 2}, "4", "77", None, "x", {"other": 3}])
    topic.send_records([{"value": {"row": {"id": 4}, "n": 40, **day}}])
    columns = "number INT PRIMARY KEY OPTIONS (path = 'row.id'), n INT NOT NULL, day DATE"
    options = ", event_time = 'day', exclude = 'n IS NULL OR n = 5'"
    project.apply(stream_on(topic, columns, options), topic.settings)
    assert_rows(project, [(0, 0), (3, 3), (4, 40)], "number, n")
    assert ["is a tombstone" in reason for reason in reasons(project)] == [False, True, True, True]
    deleted = project.sql("SELECT * FROM changes('s') WHERE _deleted AND number = 2")
    assert deleted == [{"number": 2, "n": None, "day": time.strftime("%F", time.gmtime(NOW / 1000)), "_deleted": True}]


def test_after_a_tombstone_a_row_comes_back_with_any_version(project, topic):
    topic.create(2)
    records = [put(1, 9), tombstone("1"), put(1, 3), put(1, 2), put(2, 9), put(2, 1), put(3, 9)]
    records += [tombstone("3", partition=1), put(4, 9), tombstone("4", partition=1), put(4, 1)]
    topic.send_records(record | {"timestamp": NOW + at} for at, record in enumerate(records))
    project.apply(stream_on(topic, options=", version = 'n'"), topic.settings)
    assert_rows(project, [(1, 3), (2, 9), (4, 1)])


def moving_keys(topic):
    """Row 1 moves up, row 2 down and row 3 is deleted elsewhere. The clock of row 4's writer goes back."""
    topic.create(1)
    topic.send_records([put(id, 0, timestamp=NOW) for id in (1, 3, 4)])
    yield
    topic.widen(3)
    topic.send_records(
        [
            put(1, 1, partition=2, timestamp=NOW + 1),
            put(2, 1, partition=0, timestamp=NOW + 2),
            put(2, 0, partition=1, timestamp=NOW + 1),
            tombstone("3", partition=1, timestamp=NOW + 1),
            put(4, 1, timestamp=NOW - 5000),
        ]
    )
    yield


def test_a_key_that_moves_ends_at_its_latest_write(project, topic):
    for _ in moving_keys(topic):
        project.apply(stream_on(topic), topic.settings)
        project.run("recompute")
    assert_rows(project, [(1, 1), (2, 1), (4, 1)])


@pytest.mark.parametrize("log", ["embedded", "kafka"])
def test_a_sources_copies_keep_their_order_and_their_tombstones(project, services, topic, log):
    assert len(list(moving_keys(topic))) == 2
    with Topic(services) as own:
        source = f"CREATE SOURCE mirror INTO s WITH (connection = 'in', topic = '{topic.name}');"
        connection = f'[connections.in]\nurl = "kafka://{services["kafka"]["bootstrap_servers"]}"\n'
        project.apply(stream_on(own) + source, connection + (own.settings if log == "kafka" else ""))
        server = project.up(ROLES)
        wait_for_answer(server, "SELECT count(*) AS n FROM changes('s')", [{"n": 8}], "strong")
        project.servers.pop().kill()
        assert_rows(project, [(1, 1), (2, 1), (4, 1)])


def test_an_avro_key_names_the_row_although_no_column_reads_keys(project, topic, registry):
    schema = record_schema(region="string", id="int")
    key = encoder(registry.register(f"{topic.name}-key", schema), schema)
    value = registry.encoder(topic.name, record_schema(region="string", id="int", n="int"))
    names = [{"region": region, "id": 1} for region in ("north", "south")]
    topic.create(1)
    topic.send_records(
        [*({"key": key(one), "value": value(one | {"n": 5})} for one in names), tombstone(key(names[0]))]
    )
    columns = "region TEXT, id INT, n INT, PRIMARY KEY (region, id)"
    project.apply(stream_on(topic, columns, ", format = 'avro-confluent'"), topic.settings + registry.settings())
    assert_rows(project, [("south", 5)], "region, n")


def test_the_keys_that_brackish_writes_tell_rows_apart_and_serve_as_tombstones(project, topic):
    project.apply(stream_on(topic, "a TEXT, b TEXT, id INT, PRIMARY KEY (a, b, id)"), topic.settings)
    project.ingest("s", [{"a": "x,y", "b": "z", "id": 1}, {"a": "x", "b": "y,z", "id": 1}])
    written = {json.loads(record.key())["a"]: record for record in topic.read()}
    assert json.loads(written["x"].key()) == {"a": "x", "b": "y,z", "id": 1}
    topic.send_records([tombstone(written["x"].key(), partition=written["x"].partition())])
    assert_rows(project, [("x,y", "z")], "a, b")


def test_key_columns_whose_paths_end_alike_go_by_their_own_names(project, topic):
    columns = "x INT OPTIONS (path = 'a.id'), y INT OPTIONS (path = 'b.id'), PRIMARY KEY (x, y)"
    project.apply(stream_on(topic, columns), topic.settings)
    project.ingest("s", [{"a": {"id": x}, "b": {"id": y}} for x, y in [(1, 1), (1, 2), (2, 2)]])
    written = {tuple(json.loads(record.key()).items()): record for record in topic.read()}
    middle = written[("x", 1), ("y", 2)]
    topic.send_records([tombstone(middle.key(), partition=middle.partition()), tombstone({"id": 1})])
    assert_rows(project, [(1, 1), (2, 2)], "x, y")
    assert ["names no row" in reason for reason in reasons(project)] == [True]


def test_a_compacted_topic_gives_the_same_rows(project, topic):
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.01", "max.compaction.lag.ms": "100"}
    topic.create(1, {"cleanup.policy": "compact", **eager})
    topic.send_records([*(put(id, n) for n in range(5) for id in range(4)), tombstone("0")])

    def is_compacted():
        topic.send_records([put(3, 9)])
        time.sleep(1)
        return topic.read()[0].offset() > 0

    wait_until(is_compacted, "the cleaner")
    project.apply(stream_on(topic, options=", allow_compacted = true"), topic.settings)
    assert_rows(project, [(1, 4), (2, 4), (3, 9)])


def test_the_shop_stays_exact_whichever_process_is_killed(project, services):
    name, streams = unique(), changes(300, 2)
    sql = re.sub(r"(STREAM (\w+) .*?WITH \()", rf"\1topic = '{name}-\2', partitions = 2, ", shop.SQL, flags=re.DOTALL)
    with Topic(services, f"{name}-customers"), Topic(services, f"{name}-orders"), Topic(services, f"{name}-refunds"):
        project.apply(sql, settings(services, name) + OFTEN)
        roles = ["speed", "batch", "serving", "serving"]
        running = [project.up(role) for role in roles]
        for turn, role in enumerate(roles[:3]):
            for stream, events in streams.items():
                running[3].write(stream, events[turn::3])
            running[turn].kill()
            running[turn] = project.up(role)
            so_far = {
                stream: [e for at, e in enumerate(events) if at % 3 <= turn] for stream, events in streams.items()
            }
            shop.assert_shop(lambda query: running[2].sql(query, read="strong"), so_far)

        events = [{"events": len(streams["orders"])}]
        for server, read in (running[3], "live"), (running[2], "batch"):
            for stream, written in streams.items():
                wait_for_answer(server, f"SELECT count(*) AS n FROM changes('{stream}')", [{"n": len(written)}], read)
            assert server.sql("SELECT sum(events) AS events FROM activity", read=read) == events
            shop.assert_shop(lambda query, server=server, read=read: server.sql(query, read=read), streams)
        project.run("verify")
        project.close()
