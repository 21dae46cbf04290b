"""Columns from a record's key, headers and place; several events in one message; and what a Kafka source keeps."""

import json
import struct
import time
from collections import Counter
from datetime import UTC, datetime

import pyarrow.parquet
import pytest
from cases import cells, input_cases
from connecting import ROLES, Site, wait_for_delivery, wait_for_ids
from harness import wait_until
from protos import Protos
from registry import encoder, record_schema
from sales import DAILY, assert_holds, daily, files, sale, sales
from topics import Topic, wait_for_answer

ASIDE = 'SELECT "offset", item, kind, reason, raw FROM system.set_aside ORDER BY 1, 2'
EVERYTHING = "SELECT * FROM s ORDER BY id"
# In milliseconds, and recent enough that the brokers' retention keeps what is stamped with it.
EARLIER = int(time.time() - 7200) * 1000 + 123
MAX_ITEMS = 100_000


def stream_on(topic, columns, options=""):
    return f"CREATE STREAM s ({columns}) WITH (topic = '{topic.name}'{options});"


def rows(project, read="strong"):
    return [tuple(row.values()) for row in project.sql(EVERYTHING, read)]


def assert_reads(project, expected, causes=None):
    """Both from the log and from the archive. `causes` has some words of the reason for each offset that is bad."""
    for read in ["strong", "batch"]:
        assert rows(project, read) == expected
        aside = {row["offset"]: row["reason"] for row in project.sql(ASIDE, read)}
        assert list(aside) == list(causes or {}), aside
        assert all(causes[offset] in reason for offset, reason in aside.items()), aside
        project.run("recompute" if read == "strong" else "verify")


def send_keys(topic, keys):
    """Each record's `id` is its offset."""
    topic.create(1)
    topic.send_records({"key": key, "value": {"id": id}} for id, key in enumerate(keys))


def time_text(milliseconds):
    return datetime.fromtimestamp(milliseconds // 1000, UTC).strftime(f"%Y-%m-%dT%H:%M:%S.{milliseconds % 1000:03}Z")


def lines(events):
    return "\n".join(map(json.dumps, events))


def record_of(line):
    """A line has a value, and after tabs perhaps a key and headers. It escapes bytes as Python does."""
    value, key, *headers = [part.decode("unicode_escape").encode("latin-1") for part in line.split(b"\t")] + [None]
    return {"value": value, "key": key, "headers": [tuple(pair.decode().split("=", 1)) for pair in headers if pair]}


@pytest.mark.parametrize("case", input_cases(of_messages=True), ids=lambda case: case.name)
def test_a_case_holds(case, project, topic):
    topic.create(1)
    topic.send_records(map(record_of, (case / "s.txt").read_bytes().splitlines()))
    project.apply((case / "project.sql").read_text().replace(f"'{case.name}'", f"'{topic.name}'"), topic.settings)
    project.run("recompute")
    answer = project.run("sql", "--format", "csv", (case / "query.sql").read_text()).stdout
    assert cells(answer) == cells((case / "expected.csv").read_text())


def test_columns_name_the_fields_of_a_key_that_is_an_object(project, topic):
    full = {"region": "north", "till": {"number": 7}}
    send_keys(topic, [full, {"region": "south"}, None, "north", {"other": 1}, {"till": {"number": "x"}}])
    columns = """
        id INT, region TEXT OPTIONS (from = 'key'), till INT OPTIONS (from = 'key', path = 'till.number'),
        whole TEXT OPTIONS (from = 'key', path = '$')
    """
    project.apply(stream_on(topic, columns), topic.settings)
    assert_reads(
        project,
        [(0, "north", 7, json.dumps(full)), (1, "south", None, '{"region": "south"}'), (2, None, None, None)],
        {3: "is one value, and the columns name fields of it", 4: "none of the declared fields", 5: "`till`"},
    )


BARE_KEYS = {
    "TEXT": ({"Åse": "Åse", "007": "007", "1e3": "1e3", '"quoted"': "quoted", "{open": "{open", None: None}, {}),
    "BIGINT": ({str(2**62 + 1): 2**62 + 1, "-5": -5, None: None}, {"many": "many", struct.pack(">i", 7): "big-endian"}),
    "BIGINT NOT NULL": ({"0": 0}, {None: "`who`"}),
}


@pytest.mark.parametrize("kind", BARE_KEYS)
def test_a_key_that_is_one_value_is_the_column(project, topic, kind):
    good, bad = BARE_KEYS[kind]
    send_keys(topic, [*good, *bad])
    project.apply(stream_on(topic, f"id INT, who {kind} OPTIONS (from = 'key')"), topic.settings)
    assert_reads(project, list(enumerate(good.values())), dict(enumerate(bad.values(), len(good))))


def test_a_nested_path_does_not_read_a_key_that_is_one_value(project, topic):
    send_keys(topic, [{"user": {"name": "ann"}}, "till-7"])
    columns = "id INT, who TEXT OPTIONS (from = 'key', path = 'user.name')"
    project.apply(stream_on(topic, columns), topic.settings)
    assert [who for _, who in rows(project) if who is not None] == ["ann"]


def test_a_framed_key_is_never_taken_for_text(project, topic, registry):
    schema = {"type": "string"}
    send_keys(topic, [encoder(registry.register(f"{topic.name}-key", schema), schema)("ann")])
    project.apply(stream_on(topic, "id INT, who TEXT OPTIONS (from = 'key')"), topic.settings + registry.settings())
    assert (rows(project), len(project.sql(ASIDE))) in [([(0, "ann")], 0), ([], 1)]


def test_binary_numbers_are_read_from_keys_and_headers(project, topic):
    # The bytes of the last two happen to be text.
    numbers = [("q", 5), ("q", -(2**63)), ("i", -2), ("h", 300), ("i", 0x31323334), ("b", 0x7B)]
    packed = [struct.pack(f">{size}", number) for size, number in numbers] + [None, b"\0\0\1"]
    topic.create(1)
    topic.send_records({"key": one, "headers": [("tries", one)], "value": {"id": id}} for id, one in enumerate(packed))
    columns = """
        id INT, who BIGINT OPTIONS (from = 'key', format = 'big-endian'),
        tries BIGINT OPTIONS (from = 'header', format = 'big-endian')
    """
    project.apply(stream_on(topic, columns), topic.settings)
    expected = [(id, number, number) for id, (_, number) in enumerate(numbers)] + [(6, None, None)]
    assert_reads(project, expected, {7: "it has 3 bytes"})


def test_avro_keys_are_read_by_their_own_schema_which_is_kept_too(project, topic, registry):
    def as_key(schema, key):
        return encoder(registry.register(f"{topic.name}-key", schema), schema)(key)

    # Producers often pair Avro values with keys that are plain text.
    keys = [as_key(record_schema(till="int", region="string"), {"till": 1, "region": "north"})]
    keys += [as_key({"type": "string"}, "south"), "west", None, struct.pack(">bI", 0, 99) + b"\x02x"]
    encode = registry.encoder(topic.name, record_schema(id="int"))
    topic.create(1)
    topic.send_records({"key": key, "value": encode({"id": id})} for id, key in enumerate(keys))
    definition = stream_on(topic, "id INT, region TEXT OPTIONS (from = 'key')", ", format = 'avro-confluent'")
    project.apply(definition, topic.settings + registry.settings())
    expected = list(enumerate(["north", "south", "west", None]))
    assert_reads(project, expected, {4: "schema id 99"})
    registry.stop()
    project.run("recompute", "--full")
    assert rows(project, "batch") == expected


def test_connects_envelope_is_taken_off_keys_too(project, topic):
    def wrapped(payload):
        return {"schema": {"type": "struct" if isinstance(payload, dict) else "int32"}, "payload": payload}

    keys = [wrapped({"till": 7}), wrapped(8), "9", wrapped(None), None]
    topic.create(1)
    topic.send_records({"key": key, "value": wrapped({"id": id})} for id, key in enumerate(keys))
    columns = "id INT, till INT OPTIONS (from = 'key')"
    project.apply(stream_on(topic, columns), topic.settings)
    assert ["envelope = 'connect'" in row["reason"] for row in project.sql(ASIDE)] == [True] * len(keys)
    project.apply(stream_on(topic, columns, ", envelope = 'connect'"))
    assert_reads(project, list(enumerate([7, 8, 9, None, None])))


def test_headers_are_found_by_name_or_path_and_the_last_one_counts(project, topic):
    headers = [
        [("Content-Type", "text/å"), ("trace.id", "007"), ("tries", "3"), ("user", '{"name": "ann"}')],
        [("tries", "1"), ("tries", "2"), ("trace.id", None), ("content_type", "")],
        [],
        [("tries", "many")],
    ]
    topic.create(1)
    topic.send_records({"headers": some, "value": {"id": id, "tries": 99}} for id, some in enumerate(headers))
    columns = """
        id INT, content_type TEXT OPTIONS (from = 'header'), mime TEXT OPTIONS (from = 'header', path = 'Content-Type'),
        trace TEXT OPTIONS (from = 'header', path = 'trace.id'), tries INT OPTIONS (from = 'header'),
        name TEXT OPTIONS (from = 'header', path = 'user.name')
    """
    project.apply(stream_on(topic, columns), topic.settings)
    expected = [(0, "text/å", "text/å", "007", 3, "ann"), (1, "", "", None, 2, None), (2, *[None] * 5)]
    assert_reads(project, expected, {3: "`tries`"})


PLACE = """
    sent TIMESTAMP NOT NULL OPTIONS (from = 'timestamp'), millis BIGINT OPTIONS (from = 'timestamp'),
    part INT OPTIONS (from = 'partition'), position BIGINT OPTIONS (from = 'offset')
"""


def test_a_records_own_time_and_place_are_columns_and_can_be_its_event_time(project, topic):
    stamps = [EARLIER - id % 3 * 3_600_000 for id in range(6)]
    topic.create(2)
    topic.send_records(
        {"value": {"id": id, "position": -1}, "partition": id % 2, "timestamp": stamp}
        for id, stamp in enumerate(stamps)
    )
    project.apply(stream_on(topic, f"id INT, {PLACE}", ", event_time = 'sent'"), topic.settings)
    assert_reads(project, [(id, time_text(stamp), stamp, id % 2, id // 2) for id, stamp in enumerate(stamps)])


@pytest.mark.parametrize("log", ["embedded", "kafka"])
def test_files_and_requests_give_key_and_header_columns_by_their_names(project, topic, log):
    columns = """
        id INT, till INT NOT NULL OPTIONS (from = 'key', path = 'till.number'),
        trace TEXT OPTIONS (from = 'header', path = 'trace.id'), position BIGINT NOT NULL OPTIONS (from = 'offset')
    """
    project.apply(stream_on(topic, columns, ", partitions = 1"), topic.settings if log == "kafka" else "")
    project.run("ingest", "s", project.write("s.csv", "id,till,trace\n0,7,a\n1,8,\n"))
    project.ingest("s", [{"id": 2, "till": 9, "trace": "b"}])
    project.up("serving").write("s", [{"id": 3, "till": 10}])
    assert "`till`" in project.refusal("ingest", "s", "-", stdin='{"id": 4}')
    offsets = [message.offset() for message in topic.read()] if log == "kafka" else range(4)
    given = [(0, 7, "a"), (1, 8, None), (2, 9, "b"), (3, 10, None)]
    assert_reads(project, [(*row, offset) for row, offset in zip(given, offsets, strict=True)])


def test_a_mistake_about_a_part_is_named(project):
    mistakes = {
        "the choices are 'value', 'key', 'header'": "TEXT OPTIONS (from = 'headers')",
        "declare the column as TIMESTAMP": "DATE OPTIONS (from = 'timestamp')",
        "declare the column as BIGINT or INT": "TEXT OPTIONS (from = 'offset')",
        "only a value, a key and a header have one": "INT OPTIONS (from = 'partition', path = 'a')",
        "it is for an INT or BIGINT from a key or a header": "TEXT OPTIONS (from = 'key', format = 'big-endian')",
    }
    project.write("project.sql", "".join(f"CREATE STREAM s{n} (x {x});\n" for n, x in enumerate(mistakes.values())))
    refusal = project.refusal("apply")
    assert [words for words in mistakes if words not in refusal] == []


def test_a_bad_event_of_a_message_is_set_aside_alone(project, topic):
    messages = [
        [sale(0), sale(50) | {"amount": "many"}, sale(1), 7],
        lines([sale(2)]) + '\r\n{"id": \r\n\r\n' + lines([sale(3)]) + "\n",
        json.dumps(sale(4), indent=2),
        [],
        json.dumps(sales(5, 7), indent=2),
        b"\0\0\0\0\7" + json.dumps(sales(7, 9)).encode(),
        json.dumps(sales(60, 62))[:-9],
    ]
    topic.create(1)
    topic.send_records({"value": message} for message in messages)
    project.apply(topic.sql(), topic.settings)
    for read in ["strong", "batch"]:
        assert_holds(project, sales(0, 9), read)
        aside = project.sql(ASIDE, read)
        assert [(row["offset"], row["item"]) for row in aside] == [(0, 1), (0, 3), (1, 1), (3, 0), (6, 0)]
        assert [row["raw"] for row in aside[:3]] == [json.dumps(messages[0][1]), "7", '{"id":']
        assert "`amount`" in aside[0]["reason"]
        assert "empty list" in aside[3]["reason"]
        [stream] = project.status()["streams"]
        assert (stream["events"], stream["set_aside"]["bad"]) == (9, 5)
        project.run("recompute" if read == "strong" else "verify")


def test_the_events_of_a_message_share_its_key_headers_and_offset(project, topic):
    topic.create(1)
    topic.send_records(
        [
            {"key": "a", "headers": [("via", "x")], "value": [{"id": 0}, {"id": 1}]},
            {"value": {"id": 2}},
            {"key": "b", "headers": [("via", "y")], "value": lines([{"id": 3}, {"id": 4}])},
        ]
    )
    columns = (
        "id INT, who TEXT OPTIONS (from = 'key'), via TEXT OPTIONS (from = 'header'), n INT OPTIONS (from = 'offset')"
    )
    project.apply(stream_on(topic, columns), topic.settings)
    assert_reads(project, [(0, "a", "x", 0), (1, "a", "x", 0), (2, None, None, 1), (3, "b", "y", 2), (4, "b", "y", 2)])


def with_copies(*messages):
    """Messages of the sales with these numbers. Each later copy of a sale has another amount."""
    seen = Counter()

    def copy(number):
        seen[number] += 1
        return sale(number) | ({"amount": 1000} if seen[number] > 1 else {})

    return [{"value": [copy(number) for number in numbers]} for numbers in messages]


def firsts(records):
    """For each sale, the offset and the item of its first copy."""
    places = {}
    for offset, record in enumerate(records):
        for item, event in enumerate(record["value"]):
            places.setdefault(event["id"], (offset, item))
    return places


COPIES = with_copies([0, 1, 0, 2], [1, 3, 3], [4], [5, 2, 6, 5], [0, 6], [7, 4, 8, 8])


def test_duplicates_are_found_within_and_across_messages_in_every_layer(project, topic):
    def assert_counts(records, read):
        kept = firsts(records)
        places = {(offset, item) for offset, record in enumerate(records) for item in range(len(record["value"]))}
        assert_holds(project, [sale(number) for number in kept], read)
        aside = [(row["offset"], row["item"], row["kind"]) for row in project.sql(ASIDE, read)]
        assert aside == [(*place, "duplicate") for place in sorted(places - set(kept.values()))]

    topic.create(1)
    project.apply(topic.sql(), topic.settings)
    project.up("speed")
    for first, end in [(0, 1), (1, 3), (3, 6)]:
        topic.send_records(COPIES[first:end])
        expected = daily(map(sale, firsts(COPIES[:end])))
        wait_until(lambda expected=expected: project.sql(DAILY, "live") == expected, "the links to have the events")
        assert_counts(COPIES[:end], "live")
        if first > 0:
            project.run("recompute")
            assert_counts(COPIES[:end], "batch")
    project.run("verify")
    project.run("recompute", "--full")
    assert_counts(COPIES, "batch")


def test_ties_within_a_message_fall_to_the_order_of_its_events(project, topic):
    ids = [number * 37 % 101 for number in range(1, 101)]
    events = [{"id": id, "at": f"2025-03-08T0{id % 3}:00:00Z", "shop": "ab"[id % 2], "score": 1} for id in ids]
    topic.create(1)
    topic.send_records([{"value": events[:60]}, {"value": lines(events[60:])}])
    query = (
        "SELECT shop, first_value(id ORDER BY score) AS opened, last_value(id ORDER BY score) AS closed "
        "FROM s GROUP BY shop"
    )
    stream = stream_on(topic, "id INT, at TIMESTAMP, shop TEXT, score INT", ", event_time = 'at'")
    project.apply(f"{stream} CREATE MATERIALIZED VIEW ends AS {query};", topic.settings)
    by_shop = {shop: [event["id"] for event in events if event["shop"] == shop] for shop in "ab"}
    expected = [{"shop": shop, "opened": own[0], "closed": own[-1]} for shop, own in by_shop.items()]
    for read in ["strong", "batch"]:
        assert project.sql("SELECT * FROM ends ORDER BY shop", read) == expected
        project.run("recompute" if read == "strong" else "verify")


def test_sinks_deliver_each_event_of_a_message_once_on_both_sides_of_a_cut(project, services, topic):
    with Site() as site, Topic(services) as out:
        query = "SELECT id, amount, unnest([0, 1]) AS ordinal FROM sales"
        sinks = f"""
            CREATE SINK post WITH (connection = 'hook', path = '/in') AS {query};
            CREATE SINK relay WITH (connection = 'out', topic = '{out.name}', partitions = 1) AS {query};
        """
        connections = f'[connections.hook]\nurl = "{site.url}"\n' + connection(services, "out")
        topic.create(1)
        topic.send_records(COPIES[:4])
        project.apply(topic.sql() + sinks, topic.settings + connections)
        project.run("recompute")
        topic.send_records(COPIES[4:5])
        server = project.up("speed,serving,connectors")
        wait_for_delivery(project, "post", "relay")
        assert server.stop() == 0
        topic.send_records(COPIES[5:])
        server = project.up("speed,serving,connectors")
        wait_for_delivery(project, "post", "relay")
        assert server.stop() == 0

        expected = [
            (id, sale(id)["amount"], offset, (item << 32) + ordinal)
            for id, (offset, item) in firsts(COPIES).items()
            for ordinal in [0, 1]
        ]
        assert [(row["id"], row["amount"], row["_offset"], row["_row"]) for row in site.received("/in")] == expected
        relayed = [(json.loads(one.value()), dict(one.headers())["brackish.place"].split(b"-")) for one in out.read()]
        assert [(row["id"], row["amount"], int(place[2]), int(place[3])) for row, place in relayed] == expected


def test_a_message_with_too_many_events_is_set_aside_whole(project, topic):
    def message(count, separator):
        return separator.join(['{"n":1}'] * count)

    topic.create(1)
    topic.send([f"[{message(MAX_ITEMS + 1, ',')}]", f"[{message(MAX_ITEMS, ',')}]", message(MAX_ITEMS + 1, "\n")])
    project.apply(stream_on(topic, "n INT"), topic.settings)
    for read in ["strong", "batch"]:
        assert project.value("SELECT count(*) FROM s", read) == MAX_ITEMS
        aside = project.sql('SELECT "offset", reason FROM system.set_aside ORDER BY 1', read)
        assert [(row["offset"], str(MAX_ITEMS) in row["reason"]) for row in aside] == [(0, True), (2, True)]
        project.run("recompute" if read == "strong" else "verify")


def connection(services, name):
    return f'[connections.{name}]\nurl = "kafka://{services["kafka"]["bootstrap_servers"]}"\n'


@pytest.fixture(params=["embedded", "kafka"])
def apply_mirror(request, project, services, topic):
    """A function that defines the stream `s`, in one kind of log, and a source that copies `topic` into it."""
    with Topic(services) as own:

        def apply(columns, more_of_connection=""):
            source = f"CREATE SOURCE mirror INTO s WITH (connection = 'in', topic = '{topic.name}');"
            log = own.settings if request.param == "kafka" else ""
            settings = log + connection(services, "in") + more_of_connection
            project.apply(stream_on(own, columns, ", partitions = 3") + source, settings)

        yield apply


def test_a_kafka_source_keeps_keys_headers_tombstones_and_places_across_a_restart(project, topic, apply_mirror):
    def record(id):
        return {
            "value": None if id % 5 == 3 else json.dumps({"id": id}).encode(),
            "key": None if id % 4 == 2 else f"k{id % 3}".encode(),
            "headers": [("via", b"old"), ("blob", b"\xff\0"), ("none", None), ("via", b"v%d" % id)] if id % 3 else [],
            "partition": id % 2,
            "timestamp": EARLIER - 1000 * id,
        }

    records = [record(id) for id in range(20)]
    events = {id: one for id, one in enumerate(records) if one["value"]}
    topic.create(2)
    apply_mirror(f"id INT, who TEXT OPTIONS (from = 'key'), via TEXT OPTIONS (from = 'header'), {PLACE}")
    for first, end in [(0, 10), (10, 20)]:
        topic.send_records(records[first:end])
        server = project.up(ROLES)
        wait_for_ids(server, "s", [id for id in events if id < end])
        tombstones = sum(one["value"] is None for one in records[:end])
        wait_for_answer(server, "SELECT count(*) AS n FROM system.set_aside", [{"n": tombstones}], "strong")
        project.servers.pop().kill()

    def row(id, one):
        who, via = one["key"] and one["key"].decode(), f"v{id}" if one["headers"] else None
        return id, who, via, time_text(one["timestamp"]), one["timestamp"], id % 2, id // 2

    for read in ["strong", "batch"]:
        assert rows(project, read) == [row(id, one) for id, one in events.items()]
        assert ["no value" in row["reason"] for row in project.sql(ASIDE, read)] == [True] * tombstones
        project.run("recompute" if read == "strong" else "verify")

    archived, partitions = {}, {}
    for file in files(project.data / "archive/s"):
        for one in pyarrow.parquet.ParquetFile(file).read().to_pylist():
            headers = [(header["key"], header["value"]) for header in one["headers"]]
            theirs = [header for header in headers if not header[0].startswith("brackish.")]
            archived.setdefault(dict(headers)["brackish.origin"].decode(), []).append(
                (one["key"], one["value"], theirs)
            )
            partitions.setdefault(one["key"], set()).add(one["partition"])
    assert archived == {
        f"{id % 2} {id // 2} {one['timestamp'] * 1000}": [(one["key"], one["value"], one["headers"])]
        for id, one in enumerate(records)
    }
    assert all(len(own) == 1 for key, own in partitions.items() if key), "the records of a key are kept together"


def test_a_kafka_source_with_a_registry_turns_values_and_keys_into_json(project, topic, registry, apply_mirror):
    text = """
        syntax = "proto3";
        message Key { string who = 1; }
        message Event { int32 id = 1; repeated string tags = 2; int32 amount = 3; }
    """
    protos, key_schema = Protos({"event.proto": text}), record_schema(who="string")
    schema = record_schema(id="int", tags={"type": "array", "items": "string"}, amount=["null", "int"])
    avro_key = encoder(registry.register("keys", key_schema), key_schema)
    proto_key = protos.key_serializer("Key", registry, topic)
    avro, proto = registry.encoder("values", schema), protos.serializer("Event", registry, topic)
    topic.create(1)
    topic.send_records(
        [
            {"key": "lost", "value": struct.pack(">bI", 0, 99) + b"\x02"},
            {"key": avro_key({"who": "gone"}), "value": None},
            {"key": avro_key({"who": "ann"}), "value": avro({"id": 0, "tags": ["a"], "amount": 5})},
            {"key": proto_key({"who": "bob"}), "value": proto({"id": 1, "tags": ["b", "c"]})},
            {"key": "cy", "value": {"id": 2}},
            {"key": "di", "value": [{"id": 3}, {"id": 4}]},
        ]
    )
    columns = "id INT, who TEXT OPTIONS (from = 'key'), tags TEXT[], amount INT"
    apply_mirror(columns, f'schema_registry = {{ url = "{registry.url}" }}\n')
    server = project.up(ROLES)
    wait_for_ids(server, "s", range(5))
    wait_for_answer(server, "SELECT count(*) AS n FROM system.set_aside", [{"n": 2}], "strong")
    project.servers.pop().kill()

    registry.stop()
    project.run("replay")
    plain = [(id, who, None, None) for id, who in [(2, "cy"), (3, "di"), (4, "di")]]
    assert rows(project, "batch") == [(0, "ann", ["a"], 5), (1, "bob", ["b", "c"], 0), *plain]
    reasons = "\n".join(row["reason"] for row in project.sql(ASIDE, "batch"))
    assert "no value" in reasons
    assert "schema" in reasons
    assert "give the stream" not in reasons, "no format would read what the source could not"


def test_a_kafka_source_with_a_registry_leaves_binary_keys_alone(project, services, topic, registry):
    # The bytes of this number are also valid Avro in the wire format.
    key = encoder(registry.register("names", {"type": "string"}), {"type": "string"})("ab")
    [number] = struct.unpack(">q", key)
    send_keys(topic, [key])
    definitions = f"""
        CREATE STREAM s (id INT, who BIGINT OPTIONS (from = 'key', format = 'big-endian'));
        CREATE SOURCE mirror INTO s WITH (connection = 'in', topic = '{topic.name}');
    """
    project.apply(definitions, connection(services, "in") + f'schema_registry = {{ url = "{registry.url}" }}\n')
    project.up("connectors")
    wait_until(lambda: rows(project) or project.sql(ASIDE), "the record to be copied")
    assert rows(project) == [(0, number)]
