"""Streams of Protobuf, whose schemas come from a registry or from the project's own files."""

import json
import shutil
import struct
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from clients import add_token, add_user
from harness import Project
from protos import Protos, write_files
from registry import record_schema
from topics import Topic

ASIDE = 'SELECT "offset", reason FROM system.set_aside ORDER BY 1'
CURRENCY = 'syntax = "proto3"; package common; enum Currency { NONE = 0; EUR = 1; NOK = 5; }'
MONEY = """
syntax = "proto3";
package common;
import "common/currency.proto";
message Money { sint64 cents = 1; Currency currency = 2; }
"""
ORDER = """
syntax = "proto3";
package shop;
import "common/money.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";

message Order {
  enum State { NEW = 0; PAID = 1; LOST = -3; }
  message Line { string sku = 1; uint32 count = 2; }
  int64 id = 1;
  google.protobuf.Timestamp placed = 2;
  string shop = 3;
  bool gift = 4;
  State state = 5;
  common.Money total = 6;
  repeated Line lines = 7;
  repeated string tags = 8;
  repeated sint32 steps = 9;
  map<string, int32> stock = 10;
  oneof payment { string card = 11; fixed32 voucher = 12; }
  optional int32 rating = 13;
  google.protobuf.Duration wait = 14;
  google.protobuf.StringValue note = 15;
  google.protobuf.Int32Value floor = 16;
  google.protobuf.Struct extra = 17;
  float weight = 18;
  int32 points = 300;
}
"""
FILES = {"shop/order.proto": ORDER, "common/money.proto": MONEY, "common/currency.proto": CURRENCY}
# It has lost `points`, and gained `courier`.
LATER_FILES = FILES | {"shop/order.proto": ORDER.replace("int32 points = 300;", "string courier = 19;")}
COLUMNS = """
  id BIGINT NOT NULL, placed TIMESTAMP NOT NULL, shop TEXT, gift BOOLEAN, state TEXT,
  cents BIGINT OPTIONS (path = 'total.cents'), currency TEXT OPTIONS (path = 'total.currency'), total JSON,
  lines JSON, first_sku TEXT OPTIONS (path = 'lines[0].sku'), tags TEXT[], steps INT[],
  stock JSON, pears INT OPTIONS (path = 'stock.pears'), card TEXT, voucher BIGINT, rating INT, wait DOUBLE,
  note TEXT, floor INT, extra JSON, weight DOUBLE, points INT, courier TEXT
"""
SMALL = 'syntax = "proto3"; package shop; message Sale { int64 id = 1; string shop = 2; int32 amount = 3; }'
SALES = "SELECT * FROM sales ORDER BY id"


def order(number, is_later=False):
    """As JSON has it. Each field is now and then zero, and those that can be are now and then absent."""
    placed = datetime(2025, 3, 8, 22, tzinfo=UTC) + timedelta(minutes=37 * number, microseconds=1001 * number + 1)
    always = {
        "id": number,
        "placed": f"{placed:%Y-%m-%dT%H:%M:%S.%fZ}",
        "shop": ["", "Åse", 'a "b"\n'][number % 3],
        "gift": number % 2 == 1,
        "state": ["NEW", "PAID", "LOST"][number % 3],
        "lines": [{"sku": f"s{line}", "count": line} for line in range(number % 3)],
        "tags": ["a", "", "ü"][: number % 4],
        "steps": [-(2**31), 0, 7][: number % 4],
        "stock": dict([("pears", number % 2), ("", 4), ("figs", -1)][: number % 4]),
        "weight": number % 5 / 10,
    }
    sometimes = {
        "total": {"cents": (number % 3 - 1) * 2**60, "currency": ["NONE", "EUR", "NOK"][number % 3]},
        "rating": number % 2,
        "wait": [0.0, 1.5, -0.25][number % 3],
        "note": "n" * (number % 2),
        "floor": -(number % 2),
        "extra": {"a": [1.5, None, "x", {"b": True}]} if number % 2 else {},
    }
    present = {name: value for index, (name, value) in enumerate(sometimes.items()) if (number + index) % 7 > 1}
    payment = [{}, {"card": ""}, {"card": "visa"}, {"voucher": 0}, {"voucher": 2**32 - 1}][number % 5]
    return always | present | payment | ({"courier": "c" * (number % 2)} if is_later else {"points": number % 2})


def for_protobuf(event):
    return event | ({"wait": f"{event['wait']}s"} if "wait" in event else {})


def row_of(event):
    total = event.get("total", {})
    absent = dict.fromkeys(
        ["total", "card", "voucher", "rating", "wait", "note", "floor", "extra", "points", "courier"]
    )
    inner = {"cents": total.get("cents"), "currency": total.get("currency"), "pears": event["stock"].get("pears")}
    return absent | event | inner | {"first_sku": event["lines"][0]["sku"] if event["lines"] else None}


def orders_in(project, stream, read="strong"):
    def parsed(row):
        texts = {name: row[name] for name in ["total", "lines", "stock", "extra"] if isinstance(row[name], str)}
        return row | {name: json.loads(text) for name, text in texts.items()}

    return [parsed(row) for row in project.sql(f"SELECT * FROM {stream} ORDER BY id", read)]


def sale(number):
    return {"id": number, "shop": "abc"[number % 3], "amount": number % 4}


def sales_on(topic, options, columns="id BIGINT NOT NULL, shop TEXT, amount INT"):
    return f"CREATE STREAM sales ({columns}) WITH (topic = '{topic.name}', {options});"


def assert_set_aside(project, causes):
    """`causes` has some words of the reason for each offset."""
    aside = {row["offset"]: row["reason"] for row in project.sql(ASIDE)}
    assert list(aside) == list(causes), aside
    assert all(words in aside[offset] for offset, words in causes.items()), aside


@pytest.mark.parametrize("form", ["text", "descriptors"])
def test_protobuf_gives_the_answers_of_json_across_a_change_of_schema_and_without_the_registry(
    project, services, topic, registry, form
):
    versions = [Protos(FILES), Protos(LATER_FILES)]
    if form == "text":
        registry.texts = versions[0].texts_by_descriptor() | versions[1].texts_by_descriptor()
    old, new = (version.serializer("shop.Order", registry, topic) for version in versions)
    early = [order(number) for number in range(40)]
    # Some producers keep the old schema.
    late = [order(number, is_later=number % 4 > 0) for number in range(40, 80)]
    with Topic(services) as plain:

        def send(events):
            topic.send([(new if "courier" in event else old)(for_protobuf(event)) for event in events])
            plain.send(events)

        topic.create(2)
        plain.create(1)
        send(early)
        definitions = f"""
            CREATE STREAM orders ({COLUMNS})
            WITH (event_time = 'placed', dedup_key = 'id', topic = '{topic.name}', format = 'protobuf-confluent');
            CREATE STREAM plain ({COLUMNS}) WITH (event_time = 'placed', topic = '{plain.name}');
            CREATE MATERIALIZED VIEW states AS SELECT state, count(*) AS n FROM orders GROUP BY state;
        """
        warnings = project.apply(definitions, topic.settings + registry.settings()).stderr
        assert "no field for `courier`" in warnings
        assert warnings.count("will be null") == 1
        send(late)
        expected = [row_of(event) for event in early + late]
        assert orders_in(project, "plain") == expected
        assert orders_in(project, "orders") == expected
        project.run("recompute")

        registry.stop()
        for partition, end in enumerate(topic.ends()):
            topic.drop_before(partition, end)
        for folder in ["generations", "events"]:
            shutil.rmtree(project.data / folder)
        project.run("replay")
        assert orders_in(project, "orders", "batch") == expected
        counts = {row["state"]: row["n"] for row in project.sql("SELECT * FROM states", "batch")}
        assert counts == Counter(row["state"] for row in expected)
        project.run("verify")


def test_an_enum_is_its_name_as_text_and_its_number_as_an_integer(project, topic, registry):
    text = """
        syntax = "proto3";
        enum State { NEW = 0; PAID = 7; LOST = -3; }
        message Sale { int32 id = 1; State state = 2; repeated State past = 3; }
    """
    serialize = Protos({"sale.proto": text}).serializer("Sale", registry, topic)
    topic.create(1)
    # The schema has no name for 9.
    topic.send([serialize({"id": id, "state": state, "past": [state, 0]}) for id, state in enumerate([0, 7, -3, 9])])
    columns = "id INT, state TEXT, code INT OPTIONS (path = 'state'), past TEXT[], codes INT[] OPTIONS (path = 'past')"
    project.apply(sales_on(topic, "format = 'protobuf-confluent'", columns), topic.settings + registry.settings())
    assert project.sql(SALES) == [
        {"id": id, "state": name, "code": code, "past": [name, "NEW"], "codes": [code, 0]}
        for id, (name, code) in enumerate([("NEW", 0), ("PAID", 7), ("LOST", -3), ("9", 9)])
    ]


@pytest.mark.parametrize("form", ["text", "descriptors"])
def test_each_record_names_its_own_message_which_may_be_nested(project, topic, registry, form):
    text = """
        syntax = "proto3";
        package shop;
        message Ping { string host = 1; }
        message Till {
          map<string, string> labels = 1;
          enum Kind { SELF = 0; }
          message Sale { int64 id = 1; string shop = 2; int32 amount = 3; }
          message Back { message Refund { int32 amount = 1; int64 id = 2; } }
        }
    """
    protos = Protos({"till.proto": text})
    if form == "text":
        registry.texts = protos.texts_by_descriptor()
    sell, refund, ping = (
        protos.serializer(f"shop.{name}", registry, topic) for name in ["Till.Sale", "Till.Back.Refund", "Ping"]
    )
    topic.create(1)
    topic.send([sell(sale(1)), refund({"id": 2, "amount": -5}), ping({"host": "h"}), sell(sale(3))])
    project.apply(sales_on(topic, "format = 'protobuf-confluent'"), topic.settings + registry.settings())
    assert project.sql(SALES) == [sale(1), {"id": 2, "shop": None, "amount": -5}, sale(3)]
    assert_set_aside(project, {2: "`shop.Ping` has none of the declared fields"})


def test_a_registrys_text_may_spell_out_a_maps_entries(project, topic, registry):
    # Confluent's library for Java prints a descriptor in this way, though `protoc` would refuse it.
    printed = """
        syntax = "proto3";
        package shop;
        message Sale {
          int64 id = 1;
          repeated .shop.Sale.StockEntry stock = 2;
          message StockEntry {
            option map_entry = true;
            string key = 1;
            int32 value = 2;
          }
        }
    """
    text = 'syntax = "proto3"; package shop; message Sale { int64 id = 1; map<string, int32> stock = 2; }'
    protos = Protos({"sale.proto": text})
    registry.texts = dict.fromkeys(protos.texts_by_descriptor(), printed)
    topic.create(1)
    topic.send([protos.serializer("shop.Sale", registry, topic)({"id": 1, "stock": {"figs": 2, "pears": 3}})])
    columns = "id INT, pears INT OPTIONS (path = 'stock.pears')"
    project.apply(sales_on(topic, "format = 'protobuf-confluent'", columns), topic.settings + registry.settings())
    assert project.sql(SALES) == [{"id": 1, "pears": 3}]


def test_framed_records_that_cannot_be_read_are_set_aside(project, topic, registry):
    protos = Protos({"sale.proto": SMALL})
    serialize = protos.serializer("shop.Sale", registry, topic)
    good = serialize(sale(1))
    avro = registry.encoder("other", record_schema(id="long"))
    bad = {
        "not a valid Protobuf message `shop.Sale`": good[:-3],
        "schema id 99 is not in the registry": struct.pack(">bI", 0, 99) + good[5:],
        "a message that its schema does not have": good[:5] + b"\x02\x08" + good[6:],
        "is not Protobuf": avro({"id": 5}),
        "wire format": protos.encoder("shop.Sale")(sale(6)),
        "no value": None,
    }
    topic.create(1)
    topic.send([good, *bad.values(), serialize(sale(2))])
    project.apply(sales_on(topic, "format = 'protobuf-confluent'"), topic.settings + registry.settings())
    assert project.sql(SALES) == [sale(1), sale(2)]
    assert_set_aside(project, dict(enumerate(bad, 1)))
    project.run("recompute")
    project.run("verify")


def test_apply_checks_the_format_and_the_columns_against_the_latest_schema(project, topic, registry):
    def refusal(*definition):
        project.write("project.sql", sales_on(topic, *definition))
        return project.refusal("apply")

    topic.create(1)
    project.write("brackish.toml", topic.settings + registry.settings())
    registry.encoder(topic.name, record_schema(id="long"))
    assert "is Avro, so write format = 'avro-confluent'" in refusal("format = 'protobuf-confluent'")
    Protos({"sale.proto": SMALL}).serializer("shop.Sale", registry, topic)(sale(1))
    assert "is Protobuf, so write format = 'protobuf-confluent'" in refusal("format = 'avro-confluent'")
    assert "no field for `till`" in refusal("format = 'protobuf-confluent'", "id INT, till INT NOT NULL")


def test_framed_records_in_a_stream_of_another_format_name_the_right_one(project, topic, registry):
    topic.create(1)
    topic.send([Protos({"sale.proto": SMALL}).serializer("shop.Sale", registry, topic)(sale(1))])
    project.write("sale.proto", SMALL)
    for options in ["format = 'protobuf', schema = 'sale.proto'", "format = 'json'"]:
        project.apply(sales_on(topic, options), topic.settings + registry.settings())
        assert_set_aside(project, {0: "protobuf-confluent"})

    project.apply(sales_on(topic, "format = 'protobuf-confluent'"))
    assert project.sql(SALES) == [sale(1)]


def test_keys_are_read_by_their_own_schema_which_is_kept_too(project, topic, registry):
    key = 'syntax = "proto3"; message Key { string region = 1; int32 till = 2; }'
    protos = Protos({"sale.proto": SMALL, "key.proto": key})
    as_key, as_value = protos.key_serializer("Key", registry, topic), protos.serializer("shop.Sale", registry, topic)
    keys = [as_key({"region": "north", "till": 7}), as_key({}), None]
    topic.create(1)
    topic.send_records({"key": key, "value": as_value(sale(id))} for id, key in enumerate(keys))
    columns = "id INT, region TEXT OPTIONS (from = 'key'), till INT OPTIONS (from = 'key')"
    project.apply(sales_on(topic, "format = 'protobuf-confluent'", columns), topic.settings + registry.settings())
    expected = [(0, "north", 7), (1, "", 0), (2, None, None)]
    assert [tuple(row.values()) for row in project.sql(SALES)] == expected
    project.run("recompute")
    registry.stop()
    project.run("replay")
    assert [tuple(row.values()) for row in project.sql(SALES, "batch")] == expected


def test_a_projects_files_and_their_imports_are_kept_in_the_catalog(project, topic):
    events, encode = [order(number) for number in range(40)], Protos(FILES).encoder("shop.Order")
    topic.create(2)
    topic.send([encode(for_protobuf(event)) for event in events])
    write_files(project.folder / "protos", FILES)
    options = "format = 'protobuf', schema = 'protos/shop/order.proto', message = 'Order'"
    definition = f"CREATE STREAM orders ({COLUMNS}) WITH (event_time = 'placed', topic = '{topic.name}', {options});"
    assert "no field for `courier`" in project.apply(definition, topic.settings).stderr
    expected = [row_of(event) for event in events]
    assert orders_in(project, "orders") == expected
    project.run("recompute")

    (project.folder / "project.sql").unlink()
    for folder in ["protos", "data/generations", "data/events"]:
        shutil.rmtree(project.folder / folder)
    project.run("replay")
    assert orders_in(project, "orders", "batch") == expected
    project.run("verify")


@pytest.mark.parametrize("how", ["beside the stores", "by url"])
def test_editing_an_imported_file_is_a_change_that_can_be_rolled_back(project, topic, tmp_path, how):
    topic.create(1)
    topic.send([Protos(FILES).encoder("shop.Order")({"id": 1, "total": {"currency": "NOK"}})])
    author = project
    project.write("brackish.toml", topic.settings)
    if how == "by url":
        project.apply(f"CREATE STREAM sales (id BIGINT) WITH (topic = '{topic.name}');")
        add_user(project, "ann", "admin")
        token = add_token(project, "ann")
        author = Project(tmp_path / "laptop", {"BRACKISH_URL": project.up().url, "BRACKISH_TOKEN": token})
    write_files(author.folder / "protos", FILES)
    columns = "id BIGINT, currency TEXT OPTIONS (path = 'total.currency')"
    author.apply(sales_on(topic, "format = 'protobuf', schema = 'protos/shop/order.proto'", columns))
    assert author.sql(SALES) == [{"id": 1, "currency": "NOK"}]
    author.run("recompute")
    assert "sales" not in author.run("apply", "--dry-run").stdout

    author.write("protos/common/currency.proto", CURRENCY.replace("NOK", "KRONE"))
    assert "change stream sales" in author.run("apply").stdout
    assert author.sql(SALES) == [{"id": 1, "currency": "KRONE"}]
    shutil.rmtree(author.folder / "protos")
    assert "protos/shop/order.proto" in author.refusal("apply")
    author.run("rollback")
    assert author.sql(SALES) == [{"id": 1, "currency": "NOK"}]


TWO = SMALL + " message Refund { int64 id = 1; }"
MISTAKES = {
    "no file": (SMALL, "format = 'protobuf', schema = 'sael.proto'", "cannot open sael.proto"),
    "no schema": (SMALL, "format = 'protobuf'", "Protobuf needs schema = "),
    "no format": (SMALL, "schema = 'sale.proto'", "it goes with format = 'protobuf'"),
    "both": (SMALL, "format = 'protobuf-confluent', schema = 'sale.proto'", "the registry has the schema"),
    "no import": (SMALL + ' import "lib/gone.proto";', None, "cannot open the import `lib/gone.proto`"),
    "no message": (SMALL, "format = 'protobuf', schema = 'sale.proto', message = 'Sael'", "did you mean `Sale`"),
    "two messages": (TWO, None, "name one with `message`: shop.Sale, shop.Refund"),
    "syntax": ('syntax = "proto3";\nmessage Sale {\n  int64 id 1;\n}', None, "sale.proto:3"),
    "unknown type": ('syntax = "proto3";\nmessage Sale {\n  Money id = 1;\n}', None, "Money"),
    "no field": (SMALL.replace(" id ", " number "), None, "no field for `id`"),
}


@pytest.mark.parametrize(("text", "options", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_about_a_schema_is_named(project, text, options, words):
    options = options or "format = 'protobuf', schema = 'sale.proto'"
    project.write("sale.proto", text)
    project.write("project.sql", f"CREATE STREAM sales (id BIGINT NOT NULL) WITH ({options});")
    refusal = project.refusal("apply")
    assert words in refusal
    assert "project.sql:1" in refusal


def test_bare_records_that_cannot_be_read_are_set_aside(project, topic):
    others = """
        syntax = "proto3";
        message Far { int32 far = 40; }
        message Clash { string id = 1; }
        message Binary { int64 id = 1; bytes shop = 2; }
        message Newer { int64 id = 1; string shop = 2; int32 amount = 3; repeated string added = 4; }
    """
    protos = Protos({"sale.proto": SMALL, "others.proto": others})
    encode = protos.encoder("shop.Sale")
    bad = {
        "not a valid Protobuf message `shop.Sale`": encode(sale(5))[:-3],
        "may be of another message": protos.encoder("Far")({"far": 1}),
        "`id` was written with another type": protos.encoder("Clash")({"id": "x"}),
        "`shop` is not UTF-8": protos.encoder("Binary")({"id": 6, "shop": "/w=="}),
        "`id`": encode(sale(2**31)),
        "Protobuf": json.dumps(sale(7)).encode(),
        "no value": None,
    }
    topic.create(1)
    # A message whose fields are all zero has no bytes.
    topic.send([encode({}), *bad.values(), protos.encoder("Newer")(sale(1) | {"added": ["x"]})])
    project.write("sale.proto", SMALL)
    options = "format = 'protobuf', schema = 'sale.proto'"
    project.apply(sales_on(topic, options, "id INT, shop TEXT, amount INT"), topic.settings)
    assert project.sql(SALES) == [{"id": 0, "shop": "", "amount": 0}, sale(1)]
    assert_set_aside(project, dict(enumerate(bad, 1)))
    project.run("recompute")
    project.run("verify")


@pytest.mark.parametrize("is_framed", [False, True], ids=["bare", "framed"])
def test_files_and_requests_mix_with_protobuf_records(project, topic, registry, is_framed):
    protos = Protos({"sale.proto": SMALL})
    encode = protos.serializer("shop.Sale", registry, topic) if is_framed else protos.encoder("shop.Sale")
    options = "format = 'protobuf-confluent'" if is_framed else "format = 'protobuf', schema = 'sale.proto'"
    project.write("sale.proto", SMALL)
    project.apply(sales_on(topic, f"{options}, partitions = 1"), topic.settings + registry.settings())
    topic.wait_for_partitions(1)
    topic.send([encode(sale(0))])
    project.run("ingest", "sales", project.write("more.csv", "id,shop,amount\n1,b,1\n2,,\n"))
    topic.send([encode(sale(3))])
    project.up("serving").write("sales", [sale(4)])
    topic.send([encode(sale(5))])

    expected = [sale(0), sale(1), {"id": 2, "shop": None, "amount": None}, sale(3), sale(4), sale(5)]
    assert project.sql(SALES) == expected
    project.run("recompute")
    assert project.sql(SALES, "batch") == expected
    project.run("verify")


def test_anothers_topic_of_protobuf_is_not_written_to_but_can_be_backfilled(project, topic):
    topic.create(1)
    topic.send([Protos({"sale.proto": SMALL}).encoder("shop.Sale")(sale(0))])
    project.write("sale.proto", SMALL)
    project.apply(sales_on(topic, "format = 'protobuf', schema = 'sale.proto', writable = true"), topic.settings)
    file = project.write("old.json", json.dumps(sale(1)))
    assert "--backfill" in project.refusal("ingest", "sales", file)
    project.run("ingest", "sales", file, "--backfill")
    assert (project.sql(SALES), topic.ends()) == ([sale(0), sale(1)], [1])
