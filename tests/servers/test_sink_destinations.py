"""Sinks on wrong clocks, or whose destination has the data of others, has many tombstones, or has forgotten them."""

import json
import shutil

import pytest
from clients import Client
from clocks import Clock
from confluent_kafka import ConsumerGroupTopicPartitions
from connecting import described, wait_for_delivery, wait_for_failure
from documents import forge
from fleet import cassandra_session
from harness import wait_until
from sales import SQL, sale, sales
from services import FULL, unique
from test_server_sinks import QUIET, kafka, keyspace, to_table, to_topic
from topics import SECONDS, Topic, results

FOLLOWED = "SELECT * FROM quiet"
FOREIGN = "has data that this sink did not write"


@pytest.fixture(scope="module")
def space(services):
    """A keyspace for all these tests, since making one is slow."""
    with cassandra_session(services) as session:
        replication = "{'class': 'NetworkTopologyStrategy', 'replication_factor': 1}"
        session.execute(f"CREATE KEYSPACE {(name := unique())} WITH replication = {replication}")
        session.set_keyspace(name)
        yield session


def sell(project, first, shops):
    project.ingest("sales", [sale(number) | {"shop": shop} for number, shop in enumerate(shops, first)])


def in_table(space, table):
    return {row.shop: row.sales for row in space.execute(f"SELECT shop, sales FROM {table}")}


def in_topic(topic):
    latest = {message.key().decode(): message.value() for message in topic.read()}
    return {shop: json.loads(value)["sales"] for shop, value in latest.items() if value is not None}


def send_rows(topic, **rows):
    topic.send([{"shop": shop, "sales": count} for shop, count in rows.items()], key=lambda row: row["shop"])


def table_sink(table):
    return to_table(table, "shop", FOLLOWED, ", every = '100ms'").replace(f"to_{table}", "keeper")


def topic_sink(topic):
    return to_topic(topic, FOLLOWED, "key = 'shop', every = '100ms', partitions = 1")


def tried(server, name, sql):
    return Client(server).call("POST", f"/v1/definitions/{name}/test", {"sql": sql})


def test_a_views_sink_refuses_a_table_with_other_data_until_it_is_emptied(project, services, space):
    space.execute("CREATE TABLE owners (shop text PRIMARY KEY, owner text)")
    space.execute("INSERT INTO owners (shop, owner) VALUES ('z', 'Zoe')")
    project.apply(SQL + QUIET + table_sink("owners"), keyspace(services, space.keyspace))
    sell(project, 0, "aab")
    server = project.up("serving,connectors")
    wait_until(lambda: (one := described(project, "keeper"))["failure"] or one["records"], "the first try")
    assert [row._asdict() for row in space.execute("SELECT * FROM owners")] == [{"shop": "z", "owner": "Zoe"}]
    wait_for_failure(project, "keeper", FOREIGN)
    assert FOREIGN in tried(server, "keeper", table_sink("owners"))["message"]

    space.execute("DELETE FROM owners WHERE shop = 'z'")
    wait_until(lambda: described(project, "keeper")["records"], "the first rows")
    assert in_table(space, "owners") == {"a": 2, "b": 1}
    assert tried(server, "keeper", table_sink("owners"))["ok"]
    assert FOREIGN in tried(server, "other", table_sink("owners").replace("keeper", "other"))["message"]

    # A row that comes later is not the sink's to delete either.
    server.kill()
    space.execute("INSERT INTO owners (shop, sales) VALUES ('y', 7)")
    sell(project, 3, "a")
    project.up("connectors")
    wait_until(lambda: "a" not in in_table(space, "owners"), "the row to vanish")
    assert in_table(space, "owners") == {"b": 1, "y": 7}


@pytest.mark.parametrize("has_key", [True, False], ids=["keyed", "keyless"])
def test_a_views_sink_refuses_a_topic_with_other_data(project, services, topic, has_key):
    topic.create(1)
    topic.send([{"shop": "z"}], key=lambda row: row["shop"] if has_key else None)
    project.apply(SQL + QUIET + topic_sink(topic), kafka(services))
    sell(project, 0, "aab")
    server = project.up("serving,connectors")
    wait_until(lambda: (one := described(project, "relay"))["failure"] or one["records"], "the first try")
    assert topic.ends() == [1]
    wait_for_failure(project, "relay", FOREIGN)
    assert FOREIGN in tried(server, "relay", topic_sink(topic))["message"]

    topic.drop_before(0, 1)
    wait_until(lambda: described(project, "relay")["records"], "the first rows")
    assert tried(server, "relay", topic_sink(topic))["ok"]
    assert FOREIGN in tried(server, "other", topic_sink(topic).replace("relay", "other"))["message"]


def pretend_the_first_release_ran(project, *sinks):
    """Leaves the catalog as that release did, with no reports. Its rows had no marks and no list."""
    for path in (project.data / "catalog/revisions").iterdir():
        forge(path, {key: value for key, value in json.loads(path.read_text()).items() if key != "dialect"})
    for name in sinks:
        (folder := project.data / "catalog/sinks" / name).mkdir(parents=True)
        progress = {"id": unique(), "revision": 1, "stream": None, "offsets": [], "pending": None}
        forge(folder / "0000000001.json", progress | {"deliveries": 0, "rows": 0})


def test_sinks_of_the_first_release_keep_their_destinations_and_get_no_others(project, services, space, topic):
    space.execute("CREATE TABLE inherited (shop text PRIMARY KEY, sales bigint)")
    for shop in "abz":
        space.execute("INSERT INTO inherited (shop, sales) VALUES (%s, 1)", [shop])
    topic.create(1)
    send_rows(topic, a=1, b=1, z=1)
    with Topic(services) as other:
        other.create(1)
        send_rows(other, z=1)
        sinks = SQL + QUIET + table_sink("inherited") + topic_sink(topic)
        moved = topic_sink(other).replace("relay", "moved")
        project.apply(
            sinks + moved.replace(other.name, "earlier"), kafka(services) + keyspace(services, space.keyspace)
        )
        pretend_the_first_release_ran(project, "keeper", "relay", "moved")
        project.apply(sinks + moved)
        sell(project, 0, "aab")
        worker = project.up("connectors")
        wait_until(lambda: in_table(space, "inherited") == in_topic(topic) == {"a": 2, "b": 1}, "the view's rows")
        wait_until(lambda: (one := described(project, "moved"))["failure"] or one["records"], "the first try")
        assert in_topic(other) == {"z": 1}

        assert worker.stop() == 0
        sell(project, 3, "ac")
        worker = project.up("connectors")
        wait_until(lambda: in_table(space, "inherited") == in_topic(topic) == {"b": 1, "c": 1}, "the later rows")

        assert worker.stop() == 0
        send_rows(topic, y=7)
        project.up("connectors")
        wait_for_failure(project, "relay", FOREIGN)
        assert in_topic(topic) == {"b": 1, "c": 1, "y": 7}


def test_a_views_sink_starts_again_after_100000_deletions_and_from_a_backup(project, services, space, tmp_path):
    # Each number's row gives way to the next's. Only rows below a partition key leave tombstones that count.
    view = "CREATE MATERIALIZED VIEW newest AS SELECT 0 AS lane, max(id) AS id FROM sales;"
    sink = to_table("newest", "lane, id", "SELECT * FROM newest", ", every = '100ms'")
    project.apply(SQL + view + sink, keyspace(services, space.keyspace))

    def wait_for_row(number):
        # From 0 on, which is past the tombstones.
        stored = "SELECT id FROM newest WHERE lane = 0 AND id >= 0"
        wait_until(lambda: [row.id for row in space.execute(stored)] == [number], f"only the row {number}", SECONDS)

    project.ingest("sales", sales(0, 1))
    worker = project.up("connectors")
    wait_until(lambda: described(project, "to_newest")["records"], "the first row")
    assert worker.stop() == 0
    shutil.copytree(project.data, tmp_path / "backup")
    # The same tombstones as the sink's own deletions leave, in a fraction of the time.
    delete = space.prepare("DELETE FROM newest WHERE lane = 0 AND id IN ?")
    for first in range(-101_000, 0, 1_000):
        space.execute(delete, [list(range(first, first + 1_000))])

    project.ingest("sales", sales(5, 6))
    worker = project.up("connectors")
    wait_for_row(5)

    # The backup knows nothing of that row.
    worker.kill()
    shutil.rmtree(project.data)
    shutil.copytree(tmp_path / "backup", project.data)
    project.up("connectors")
    wait_for_row(0)


@pytest.mark.skipif(not FULL, reason="BRACKISH_TEST_FULL=1 runs it")
def test_the_list_of_a_views_keys_stays_small_while_the_view_churns(project, services, space):
    view = "CREATE MATERIALIZED VIEW newest AS SELECT max(id) AS id FROM sales;"
    query = "SELECT 0 AS lane, id * 1000 + unnest(string_to_array('{}', ','))::INT AS id FROM newest"
    sink = to_table("churn", "lane, id", query.format(",".join(map(str, range(600)))), ", every = '100ms'")
    project.apply(SQL + view + sink, keyspace(services, space.keyspace))
    project.ingest("sales", sales(0, 1))
    server = project.up("serving,connectors")
    wait_until(lambda: described(project, "to_churn")["records"], "the first rows")

    def wait_for_rows(number):
        expected = set(range(1000 * number, 1000 * number + 600))
        wait_until(lambda: {row.id for row in space.execute("SELECT id FROM churn")} == expected, f"round {number}")

    for number in range(1, 5):
        server.write("sales", [sale(number)])
        wait_for_rows(number)
    assert server.stop() == 0
    listed = space.execute("SELECT table_name, part, content FROM brackish_sink_keys")
    parts = {row.part: row.content for row in listed if row.table_name == "churn"}
    head = json.loads(parts.pop("head"))
    assert head["keys"] <= 2 * 600 + 1000
    assert len(parts) == head["parts"]
    project.ingest("sales", [sale(9)])
    project.up("connectors")
    wait_for_rows(9)


def test_cassandra_sinks_that_fail_over_to_a_slower_clock_lose_no_write(project, services, space):
    sinks = table_sink("counts") + to_table("latest", "shop", "SELECT shop, id AS sales FROM sales")
    project.apply(SQL + QUIET + sinks, keyspace(services, space.keyspace))
    sell(project, 0, "abc")
    worker = project.up("connectors")
    wait_until(lambda: all(one["records"] for one in project.status()["sinks"]), "the first rows")
    worker.kill()

    sell(project, 3, "ab")
    project.run("recompute")
    sell(project, 5, "c")
    sell(project, 6, "c")
    Clock(project).shift("-1h")
    project.up("connectors")
    wait_for_delivery(project, "to_latest")
    latest = in_table(space, "latest")
    assert (latest["a"], latest["b"]) == (3, 4)
    wait_until(lambda: in_table(space, "counts") == {"a": 2, "b": 2}, "the view's rows", SECONDS)


def test_a_kafka_sink_whose_offset_has_expired_finds_its_position_in_the_topic(project, services, topic, tmp_path):
    topic.create(3)
    project.apply(SQL + to_topic(topic), kafka(services))
    project.ingest("sales", sales(0, 10))
    worker = project.up("connectors")
    wait_for_delivery(project, "relay")
    assert worker.stop() == 0
    positions = project.data / "catalog/sinks/relay"
    shutil.copytree(positions, tmp_path / "positions")

    worker = project.up("connectors")
    for first in 10, 20:
        project.ingest("sales", sales(first, first + 10))
        wait_for_delivery(project, "relay")
    worker.kill()
    # As if it had been killed before it could tell the catalog, and then stayed down for a week.
    shutil.rmtree(positions)
    shutil.copytree(tmp_path / "positions", positions)
    group = f"brackish-sink-relay-{json.loads(max(positions.iterdir()).read_text())['id']}"
    results(topic.admin.delete_consumer_groups([group]))
    [left] = results(topic.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
    assert not left.topic_partitions
    topic.send(others := sales(-3, 0))

    project.ingest("sales", sales(30, 40))
    project.up("connectors")
    wait_for_delivery(project, "relay")
    assert topic.events() == others + sales(0, 40)
    assert described(project, "relay")["records"] == 40
