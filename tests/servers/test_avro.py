"""Streams of Avro in the Confluent wire format, with a schema registry."""

import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from harness import wait_until
from registry import encoder, record_schema, timestamp
from sales import DAILY, assert_holds, daily, sale, sales, status, wait_for_links
from topics import Topic, failures, wait_for_answer

FIELDS = {"id": "long", "sold": timestamp("millis"), "shop": ["null", "string"], "amount": ["null", "int"]}
SCHEMA = record_schema(**FIELDS)
ASIDE = 'SELECT "offset", kind, reason FROM system.set_aside ORDER BY 1'


@pytest.fixture
def applied(project, topic, registry):
    """A project on an empty topic. Gives the encoder of its one registered schema."""
    topic.create(1)
    encode = registry.encoder(topic.name, SCHEMA)
    project.apply(topic.sql(format="avro-confluent"), topic.settings + registry.settings())
    return encode


def as_avro(encode, events):
    return [encode({**event, "sold": datetime.fromisoformat(event["sold"])}) for event in events]


def test_records_that_cannot_be_read_are_set_aside_until_a_replay(project, topic, registry, applied):
    later = record_schema(note=("string", ""), **FIELDS)
    good = as_avro(applied, sales(0, 3))
    [unknown] = as_avro(encoder(2, later), [sale(50)])
    topic.send([good[0], unknown, good[1], good[1][:-2], sale(51), None, good[2]])

    assert project.sql(DAILY) == daily(sales(0, 3))
    aside = project.sql(ASIDE)
    assert [(row["offset"], row["kind"]) for row in aside] == [(offset, "bad") for offset in [1, 3, 4, 5]]
    for row, cause in zip(aside, ["schema id 2 is not in the registry", "not valid Avro", "wire format"], strict=False):
        assert cause in row["reason"]

    # Once the id is taken it serves for later records, and the layers still agree on the earlier one.
    assert registry.register(f"{topic.name}-value", later) == 2
    topic.send(as_avro(encoder(2, later), [sale(3)]))
    project.run("recompute")
    assert_holds(project, sales(0, 4), "batch")
    assert project.sql(ASIDE, "batch") == aside

    project.run("replay")
    assert_holds(project, [*sales(0, 4), sale(50)], "batch")
    project.run("verify")


def test_a_registry_that_lags_is_asked_again(project, topic, registry, applied):
    answer, lies = registry.answer, [(404, {"error_code": 40403, "message": "Schema 1 not found"})] * 3
    registry.answer = lambda *request: lies.pop() if lies else answer(*request)
    topic.send(as_avro(applied, sales(0, 3)))
    assert (project.sql(DAILY), lies) == (daily(sales(0, 3)), [])


def test_a_frozen_registry_holds_up_no_other_stream(project, services, topic, registry):
    # As many partitions as there are turns at decoding and archiving.
    topic.create(2 * os.cpu_count())
    encode = registry.encoder(topic.name, SCHEMA)
    with Topic(services) as other:
        sql = topic.sql(format="avro-confluent") + f"CREATE STREAM other (n INT) WITH (topic = '{other.name}');"
        project.apply(sql, topic.settings + registry.settings() + "[batch]\narchive_every = '200ms'\n")
        server = project.up("speed,batch")
        answer, thawed, under_way = registry.answer, threading.Event(), []

        def freeze(*request):
            under_way.append(request)
            thawed.wait()
            return answer(*request)

        registry.answer = freeze
        topic.send(as_avro(encode, sales(0, 8 * topic.partitions())))
        wait_until(lambda: len(under_way) >= topic.partitions(), "each partition to wait for the registry")
        other.send([{"n": 1}])
        links = closing(sqlite3.connect(project.data / "links.sqlite"))
        with links as database:
            wait_until(lambda: database.execute("SELECT * FROM links WHERE stream = 'other'").fetchall(), "a link")
        # A request that timed out would have given its turn back, and been logged.
        assert "the schema registry" not in server.log.read_text()
        thawed.set()


def test_writes_register_their_schema_once(project, topic, registry):
    project.apply(topic.sql(format="avro-confluent"), topic.settings + registry.settings())
    answer, methods = registry.answer, []
    registry.answer = lambda method, *rest: methods.append(method) or answer(method, *rest)
    server = project.up("serving")
    for number in range(5):
        server.write("sales", [sale(number)])
    assert (methods.count("POST"), server.sql(DAILY, read="strong")) == (1, daily(sales(0, 5)))


def test_a_record_waits_while_the_registry_is_down(project, topic, registry, applied):
    topic.send(as_avro(applied, sales(0, 10)))
    server = project.up()
    wait_for_links(server)
    encode = registry.encoder(topic.name, record_schema(note=("string", ""), **FIELDS))
    registry.stop()
    topic.send(as_avro(applied, sales(10, 15)))
    wait_for_answer(server, DAILY, daily(sales(0, 15)))
    topic.send(as_avro(encode, sales(15, 20)))

    named = f"the schema registry at {registry.url}"
    wait_until(lambda: named in failures(status(server)), "the registry to be named", seconds=60)
    assert named in project.refusal("recompute")
    assert named in project.refusal("sql", DAILY)
    [stream] = status(server)["streams"]
    assert (stream["events"], stream["set_aside"]["bad"]) == (15, 0)

    registry.start()
    wait_for_links(server)
    wait_for_answer(server, DAILY, daily(sales(0, 20)))
    project.run("recompute")
    assert_holds(project, sales(0, 20), "batch")


def test_each_record_is_read_by_its_writers_schema_even_when_the_registry_is_gone(project, topic, registry, applied):
    first = registry.encoder(topic.name, record_schema(id="int", sold=timestamp("millis"), shop="string"))
    second = registry.encoder(
        topic.name, record_schema(amount=(["int", "null"], 7), shop="string", sold=timestamp("micros"), id="long")
    )
    # So close to 1970 that the magnitude does not tell the unit.
    early, late = "1970-01-02T00:00:00.123Z", "2025-03-09T00:00:00.123456Z"
    written = [
        (first, {"id": 0, "sold": early, "shop": "a"}, None),
        (second, {"id": 1, "sold": early, "shop": "a", "amount": 5}, 5),
        (first, {"id": 2, "sold": "2025-03-09T00:00:00.123Z", "shop": "b"}, None),
        (second, {"id": 3, "sold": late, "shop": "b", "amount": None}, None),
        (second, {"id": 4, "sold": late, "shop": "c"}, 7),
    ]
    topic.send([as_avro(encode, [event])[0] for encode, event, _ in written])
    expected = [{**event, "amount": amount} for _, event, amount in written]
    everything = "SELECT * FROM sales ORDER BY id"
    assert project.sql(everything) == expected
    project.run("recompute")
    assert project.sql(everything, "batch") == expected

    registry.stop()
    topic.drop_before(0, len(written))
    for folder in ["generations", "events"]:
        shutil.rmtree(project.data / folder)
    project.run("recompute", "--full")
    assert project.sql(everything, "batch") == expected


def test_a_schema_may_name_types_of_other_subjects_and_they_are_kept_with_it(project, topic, registry):
    def currency(*symbols):
        return {"type": "enum", "name": "Currency", "namespace": "money", "symbols": list(symbols)}

    # The event names one type both directly and through another, and in a version that is not the latest.
    registry.register("currency", currency("EUR", "NOK"))
    registry.register("currency", currency("USD", "EUR", "NOK"))
    price = record_schema(cents="int", currency="money.Currency") | {"name": "Price", "namespace": "money"}
    references = [("money.Price", "shared/price", 1), ("money.Currency", "currency", 1)]
    registry.register("shared/price", price, references[1:])
    schema = record_schema(id="long", price="money.Price", paid_in=["null", "money.Currency"])
    encode = registry.encoder(topic.name, schema, references)
    topic.create(1)
    topic.send(
        [
            encode({"id": 0, "price": {"cents": 250, "currency": "EUR"}, "paid_in": "NOK"}),
            encode({"id": 1, "price": {"cents": 7, "currency": "NOK"}, "paid_in": None}),
        ]
    )

    definition = f"""
        CREATE STREAM orders (
          id BIGINT NOT NULL, cents INT OPTIONS (path = 'price.cents'),
          currency TEXT OPTIONS (path = 'price.currency'), paid_in TEXT
        ) WITH (topic = '{topic.name}', format = 'avro-confluent');
    """
    project.write("brackish.toml", topic.settings + registry.settings())
    project.write("project.sql", definition.replace("currency TEXT", "currency INT"))
    assert "`currency` is INT, but the registered schema has" in project.refusal("apply")
    assert "will be null" not in project.apply(definition).stderr
    everything = "SELECT * FROM orders ORDER BY id"
    expected = [
        {"id": 0, "cents": 250, "currency": "EUR", "paid_in": "NOK"},
        {"id": 1, "cents": 7, "currency": "NOK", "paid_in": None},
    ]
    assert project.sql(everything) == expected

    registry.stop()
    project.run("recompute", "--full")
    assert project.sql(everything, "batch") == expected


def test_a_schema_is_kept_even_if_only_the_archiver_has_seen_its_records(project, topic, registry, applied):
    project.write("brackish.toml", topic.settings + registry.settings() + "[batch]\narchive_every = '200ms'\n")
    batch = project.up("batch")
    # Asking `status` would decode the records, and so fetch the schema.
    log = project.data / "archive/sales/_delta_log"
    topic.send(as_avro(applied, sales(0, 10)))
    wait_until(lambda: any('"add"' in commit.read_text() for commit in log.glob("*.json")), "the archive")
    assert batch.stop() == 0

    registry.stop()
    project.run("recompute", "--full")
    assert_holds(project, sales(0, 10), "batch")


def test_apply_checks_the_columns_against_the_latest_schema(project, topic, registry):
    topic.create(1)
    project.write("project.sql", topic.sql(format="avro-confluent"))
    project.write("brackish.toml", topic.settings + registry.settings())

    registry.encoder(topic.name, record_schema(sold=timestamp("millis"), shop="string", amount="boolean"))
    refusal = project.refusal("apply")
    assert "no field for `id`" in refusal
    assert "`amount` is INT, but the registered schema has a boolean" in refusal
    assert "project.sql:2" in refusal

    registry.encoder(topic.name, record_schema(id="long", sold=timestamp("millis"), amount="int"))
    registry.stop()
    assert f"the schema registry at {registry.url}" in project.refusal("apply")
    registry.start()
    assert "no field for `shop`, which will be null" in project.run("apply").stderr


def test_our_producers_register_a_schema_and_write_avro_that_others_read(project, topic, registry):
    definition = f"""
        CREATE STREAM things (
          id INT NOT NULL, seen TIMESTAMP NOT NULL, name TEXT, yes BOOLEAN, big BIGINT, ratio DOUBLE,
          price DECIMAL(5,2), born DATE, tags TEXT[]
        ) WITH (event_time = 'seen', topic = '{topic.name}', partitions = 1, format = 'avro-confluent');
    """
    assert f"no subject `{topic.name}-value`" in project.apply(definition, topic.settings + registry.settings()).stderr
    full = {"id": 1, "seen": "2025-03-09T00:00:00.123456Z", "name": "Åse", "yes": True, "big": -(2**62), "ratio": 0.1}
    full |= {"price": -123.45, "born": "1969-07-20", "tags": ["a", None]}
    empty = dict.fromkeys(full) | {"id": 2, "seen": full["seen"]}
    project.ingest("things", [full, empty])
    project.run("ingest", "things", project.write("more.csv", f"id,seen,undeclared\n3,{full['seen']},x\n"))
    server = project.up("serving")
    server.write("things", [full | {"id": 4}])

    assert registry.subjects == {f"{topic.name}-value": [1]}
    events = [full, empty, empty | {"id": 3}, full | {"id": 4}]
    seen = {"seen": datetime(2025, 3, 9, 0, 0, 0, 123456, UTC)}
    typed = seen | {"price": Decimal("-123.45"), "born": date(1969, 7, 20)}
    expected = [event | (typed if event["name"] else seen) for event in events]
    assert [registry.decode(message.value()) for message in topic.read()] == expected
    assert server.sql("SELECT * FROM things ORDER BY id", read="strong") == events

    registry.stop()
    assert registry.url in project.refusal("ingest", "things", "-", stdin=json.dumps(full))
    assert len(topic.read()) == 4
