"""Sources and sinks on real Kafka, Cassandra and S3. The project's own stores are embedded."""

import json
import random
import time
from datetime import date, datetime
from decimal import Decimal

import pytest
from background import Writer, repeating
from connecting import ROLES, Versions, described, hive, wait_for_delivery, wait_for_failure, wait_for_ids
from fleet import cassandra_session
from harness import wait_until
from registry import Registry
from sales import SQL, sale, sales
from services import unique

ALL = "SELECT * FROM sales"
# A shop's row vanishes with its third sale.
QUIET = "CREATE MATERIALIZED VIEW quiet AS SELECT shop, count(*) AS sales FROM sales GROUP BY shop HAVING count(*) < 3;"
TYPES = """
CREATE STREAM things (
  id INT, big BIGINT, ratio DOUBLE, price DECIMAL(12,2), ok BOOLEAN, day DATE, at TIMESTAMP, tags TEXT[]
);
"""
THING = {"id": 1, "big": 2**62, "ratio": 0.1, "price": "-12.50", "ok": True, "tags": ["å", "b"]}
THING |= {"day": "1969-12-31", "at": "2025-03-08T12:00:00.123Z"}
TYPED = THING | {"price": Decimal("-12.50"), "day": date(1969, 12, 31), "at": datetime.fromisoformat(THING["at"])}
EMPTY = dict.fromkeys(THING) | {"id": 2}


@pytest.fixture(scope="module")
def cassandra(services):
    with cassandra_session(services) as session:
        yield session


def kafka(services):
    return f'[connections.out]\nurl = "kafka://{services["kafka"]["bootstrap_servers"]}"\n'


def keyspace(services, name):
    points, datacenter = ",".join(services["cassandra"]["contact_points"]), services["cassandra"]["local_datacenter"]
    return f'[connections.apps]\nurl = "cassandra://{points}/{name}"\nlocal_datacenter = "{datacenter}"\n'


def to_topic(topic, query=ALL, options="key = 'id'"):
    return f"CREATE SINK relay WITH (connection = 'out', topic = '{topic.name}', {options}) AS {query};\n"


def to_table(table, key, query, options=""):
    listed = f"connection = 'apps', table = '{table}', primary_key = '{key}'{options}"
    return f"CREATE SINK to_{table} WITH ({listed}) AS {query};\n"


def kill_under_load(project, name, load):
    draw = random.Random(7)
    with repeating(load):
        for _ in range(4):
            before, worker = described(project, name)["records"], project.up("connectors")
            wait_until(lambda before=before: described(project, name)["records"] > before, f"{name} to go on")
            time.sleep(draw.uniform(0, 0.3))
            worker.kill()
    project.up("connectors")


def test_a_kafka_source_copies_each_committed_record_once_across_kills(project, services, topic):
    topic.create(2)
    aborted = topic.transactional()
    aborted.begin_transaction()
    topic.send(sales(-5, 0), aborted)
    aborted.abort_transaction()
    source = f"CREATE SOURCE mirror INTO sales WITH (connection = 'out', topic = '{topic.name}');"
    project.apply(SQL.replace(", dedup_key = 'id'", "") + source, kafka(services))
    producer, sent = topic.producer(), []

    def send():
        topic.send(events := sales(len(sent), len(sent) + 4), producer)
        sent.extend(event["id"] for event in events)

    kill_under_load(project, "mirror", send)
    server = project.up()
    wait_for_ids(server, "sales", sent)
    topic.widen(3)
    # The old one does not know the new partition.
    producer = topic.producer()
    send()
    wait_for_ids(server, "sales", sent)


def test_a_kafka_source_from_latest_keeps_its_start_and_stops_at_dropped_records(project, services, topic):
    topic.create(1)
    topic.send(sales(0, 5))
    options = f"connection = 'out', topic = '{topic.name}', start_from = 'latest'"
    project.apply(f"{SQL}CREATE SOURCE mirror INTO sales WITH ({options});", kafka(services))
    server = project.up(ROLES)
    checkpoints = project.data / "catalog/sources/mirror"
    # Nothing else tells that a source with no records has polled.
    wait_until(lambda: len(list(checkpoints.glob("[0-9]*"))) > 1, "the source to find its start")
    project.run("pause", "mirror")
    topic.send(sales(5, 10))
    project.run("resume", "mirror")
    wait_for_ids(server, "sales", range(5, 10))

    project.run("pause", "mirror")
    topic.send(sales(10, 20))
    topic.drop_before(0, 15)
    project.run("resume", "mirror")
    wait_for_failure(project, "mirror", "brackish resume mirror --accept-loss")
    project.run("resume", "mirror", "--accept-loss")
    wait_for_ids(server, "sales", [*range(5, 10), *range(15, 20)])


def test_a_kafka_source_reads_a_compacted_topic_only_if_that_is_accepted(project, services, topic):
    topic.create(1, {"cleanup.policy": "compact"})
    topic.send(sales(0, 5), key=lambda event: str(event["id"]))
    source = f"CREATE SOURCE mirror INTO sales WITH (connection = 'out', topic = '{topic.name}'"
    project.apply(f"{SQL}{source});", kafka(services))
    server = project.up(ROLES)
    wait_for_failure(project, "mirror", "allow_compacted = true")
    project.apply(f"{SQL}{source}, allow_compacted = true);")
    wait_for_ids(server, "sales", range(5))


def test_a_kafka_sink_delivers_each_event_once_across_kills(project, services, topic):
    project.apply(SQL + to_topic(topic, options="key = 'id', partitions = 3"), kafka(services))
    writer = Writer(project.up(), 0)
    kill_under_load(project, "relay", writer)
    wait_for_delivery(project, "relay")
    assert topic.events() == sales(0, writer.end)
    messages = topic.read()
    assert all(message.key().decode() == str(json.loads(message.value())["id"]) for message in messages)
    assert len({dict(message.headers())["brackish.place"] for message in messages}) == writer.end
    assert {message.partition() for message in messages} == {0, 1, 2}


def test_a_kafka_sinks_filter_is_changed_ten_times_under_load(project, services, topic):
    def apply(query):
        project.apply(SQL + to_topic(topic, query), kafka(services))

    versions = Versions()
    apply(versions.query(0))
    server = project.up(ROLES)
    versions.change_under_load(server, apply)
    wait_for_delivery(project, "relay")
    versions.check(project, topic.events())


def test_a_kafka_sink_writes_avro_and_replays(project, services, topic):
    with Registry() as registry:
        sink = to_topic(topic, "SELECT * FROM things", "key = 'id, ok', format = 'avro-confluent', partitions = 1")
        project.apply(TYPES + sink, f'{kafka(services)}schema_registry = {{ url = "{registry.url}" }}\n')
        project.ingest("things", [THING, EMPTY])
        project.up(ROLES)
        wait_for_delivery(project, "relay")

        def delivered():
            rows = [(json.loads(message.key()), registry.decode(message.value())) for message in topic.read()]
            return sorted(rows, key=lambda row: row[0]["id"])

        first, second = ({"id": 1, "ok": True}, TYPED), ({"id": 2, "ok": None}, EMPTY)
        assert delivered() == [first, second]
        assert list(registry.subjects) == [f"{topic.name}-value"]
        project.run("replay", "--sink", "relay")
        assert delivered() == [first, first, second, second]


def test_a_cassandra_sink_makes_its_table_and_writes_every_type(project, services, cassandra):
    name = unique()
    project.apply(TYPES + to_table("things", "id", "SELECT * FROM things"), keyspace(services, name))
    project.ingest("things", [THING, EMPTY])
    project.up(ROLES)
    wait_for_delivery(project, "to_things")

    def stored():
        return sorted(
            (row._asdict() for row in cassandra.execute(f"SELECT * FROM {name}.things")), key=lambda r: r["id"]
        )

    expected = [TYPED | {"at": TYPED["at"].replace(tzinfo=None)}, EMPTY]
    assert stored() == expected
    cassandra.execute(f"DELETE FROM {name}.things WHERE id = 1")
    project.run("replay", "--sink", "to_things")
    assert stored() == expected


def test_a_cassandra_sink_is_read_by_its_key_and_names_a_null_in_it(project, services, cassandra):
    name, key = unique(), "(shop, large), id"
    query = "SELECT id, shop, amount > 9 AS large FROM sales"
    project.apply(SQL + to_table("sales", key, query), keyspace(services, name))
    project.ingest("sales", sales(0, 20))
    server = project.up(ROLES)
    wait_for_delivery(project, "to_sales")

    def large(shop):
        found = cassandra.execute(f"SELECT id FROM {name}.sales WHERE shop = %s AND large = true", [shop])
        return [row.id for row in found]

    assert large("a") == [12, 15, 18]
    server.write("sales", [sale(20) | {"shop": None}])
    wait_for_failure(project, "to_sales", "shop")
    project.apply(SQL + to_table("sales", key, query.replace("shop", "coalesce(shop, '?') AS shop")))
    wait_for_delivery(project, "to_sales")
    assert large("?") == [20]


def test_sinks_that_follow_a_view_hold_its_current_rows_also_across_a_restart(project, services, topic, cassandra):
    name, query = unique(), "SELECT * FROM quiet"
    sinks = to_table("quiet", "shop", query, ", every = '100ms'") + to_topic(
        topic, query, "key = 'shop', every = '100ms'"
    )
    project.apply(SQL + QUIET + sinks, kafka(services) + keyspace(services, name))
    numbers = iter(range(100))

    def sell(shops):
        project.ingest("sales", [sale(next(numbers)) | {"shop": shop} for shop in shops])

    def in_table():
        return dict(map(tuple, cassandra.execute(f"SELECT shop, sales FROM {name}.quiet")))

    def in_topic():
        latest = {message.key().decode(): message.value() for message in topic.read()}
        return {shop: json.loads(value)["sales"] for shop, value in latest.items() if value is not None}

    def wait_for_rows(**rows):
        wait_until(lambda: in_table() == rows, f"{rows} in the table")
        wait_until(lambda: in_topic() == rows, f"{rows} in the topic")

    sell("aabbc")
    server = project.up(ROLES)
    wait_until(lambda: all(one["records"] for one in project.status()["sinks"]), "the first rows")
    wait_for_rows(a=2, b=2, c=1)
    sell("acd")
    wait_for_rows(b=2, c=2, d=1)
    server.kill()
    sell("be")
    project.up(ROLES)
    wait_for_rows(c=2, d=1, e=1)


def test_a_cassandra_sink_follows_a_models_weights(project, services, cassandra):
    name, query = unique(), "SELECT model, feature, examples FROM system.model_weights"
    model = "CREATE MODEL large WITH (label = 'is_large') AS SELECT amount > 9 AS is_large, shop FROM sales;"
    project.apply(SQL + model + to_table("weights", "model, feature", query), keyspace(services, name))
    project.ingest("sales", sales(0, 30))
    project.up(ROLES)
    wait_until(lambda: described(project, "to_weights")["records"], "the first weights")
    project.ingest("sales", [sale(30) | {"shop": "d"}])
    expected = {tuple(row.values()) for row in project.sql(query)}
    assert ("large", "shop=d", 1) in expected
    stored = f"SELECT model, feature, examples FROM {name}.weights"
    wait_until(lambda: set(map(tuple, cassandra.execute(stored))) == expected, "the weights")


def test_files_on_s3_have_each_event_once_across_kills_and_a_replay(project, services, s3, tmp_path):
    name = unique()
    sink = f"CREATE SINK export WITH (connection = 'lake', path = 'sales', every = '200ms') AS {ALL};"
    project.apply(SQL + sink, services.s3_settings(name).replace("[storage", "[connections.lake"))
    writer = Writer(project.up(), 0)
    kill_under_load(project, "export", writer)
    wait_for_delivery(project, "export")

    def exported(folder):
        bucket = services["s3"]["bucket"]
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{name}/sales/"):
            for key in (entry["Key"] for entry in page["Contents"]):
                (folder / key).parent.mkdir(parents=True, exist_ok=True)
                (folder / key).write_bytes(s3.get_object(Bucket=bucket, Key=key)["Body"].read())
        return [(row["id"], f"{row['dt']}T{row['hr']}") for row in hive(folder / name / "sales", "id, dt, hr")]

    expected = [(event["id"], event["sold"][:13]) for event in sales(0, writer.end)]
    assert exported(tmp_path / "delivered") == expected
    project.run("replay", "--sink", "export")
    assert exported(tmp_path / "replayed") == expected
