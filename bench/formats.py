"""Times the decoding of the same generated events as JSON and as Protobuf, from the archive of a real Kafka."""

import argparse
import json
import random
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import report
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory  # type: ignore[import-untyped]
from processes import measure

Event = dict[str, Any]
SERVICES = Path(__file__).parents[1] / "infra/services"
# Encoding in Python is slow, so this many different events are sent again and again.
DISTINCT = 20_000
PARTITIONS = 4
PROTO = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
enum Status { NEW = 0; PAID = 1; SENT = 2; }
message Address { string city = 1; string zip = 2; }
message Order {
  google.protobuf.Timestamp at = 1;
  int32 id = 2; int32 customer = 3; int32 quantity = 4; optional int32 discount = 5;
  double price = 6; string shop = 7; string page = 8; bool gift = 9; Status status = 10;
  Address address = 11; repeated string tags = 12; map<string, int32> counts = 13;
}
"""
FLAT = """at TIMESTAMP, id BIGINT, customer INT, quantity INT, discount INT, price DOUBLE, shop TEXT, page TEXT,
    gift BOOLEAN, status TEXT"""
NESTED = """, city TEXT OPTIONS (path = 'address.city'), zip TEXT OPTIONS (path = 'address.zip'), tags TEXT[],
    counts JSON"""
FORMATS = {"JSON": "", "Protobuf": ", format = 'protobuf', schema = 'order.proto', message = 'Order'"}


def flat(draw: random.Random) -> Event:
    return {
        "at": f"2025-03-14T{draw.randrange(24):02}:{draw.randrange(60):02}:{draw.randrange(60):02}Z",
        "id": draw.randrange(10**9),
        "customer": draw.randrange(10**5),
        "quantity": draw.randrange(10),
        "discount": draw.choice([None, 0, 5, 10]),
        "price": draw.randrange(10**5) / 100,
        "shop": draw.choice(["north", "south", "online"]),
        "page": f"/products/{draw.randrange(10**4)}",
        "gift": draw.random() < 0.1,
        "status": draw.choice(["NEW", "PAID", "SENT"]),
    }


def nested(draw: random.Random) -> Event:
    return flat(draw) | {
        "address": {"city": draw.choice(["Lund", "Oslo", "Turku"]), "zip": f"{draw.randrange(10**5):05}"},
        "tags": draw.sample(["sale", "new", "bulk", "fragile"], draw.randrange(4)),
        "counts": {name: draw.randrange(100) for name in ("clicks", "views")},
    }


@dataclass(frozen=True)
class Shape:
    columns: str
    event: Callable[[random.Random], Event]
    query: str


TOTALS = "count(*), max(at), sum(id), count(discount), max(price), max(page), max(status)"
SHAPES = {
    "Flat": Shape(FLAT, flat, f"SELECT {TOTALS} FROM s"),
    "Nested": Shape(FLAT + NESTED, nested, f"SELECT {TOTALS}, max(zip), sum(cardinality(tags)) FROM s"),
}


def as_json(event: Event) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode()


def protobuf_encoder(folder: Path) -> Callable[[Event], bytes]:
    compiler = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oorder.bin", "order.proto"]
    subprocess.run(compiler, cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "order.bin").read_bytes()).file:
        pool.Add(file)
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    return lambda event: bytes(json_format.ParseDict(event, order()).SerializeToString())


@contextmanager
def kafka(folder: Path) -> Iterator[str]:
    try:
        subprocess.run([SERVICES, "up", "kafka", "--dir", folder], check=True, stdout=subprocess.DEVNULL)
        yield json.loads((folder / "services.json").read_text())["kafka"]["bootstrap_servers"]
    finally:
        subprocess.run([SERVICES, "down", "--kill", "--erase", "--dir", folder], check=True)


def archived(binary: Path, broker: str, folder: Path, shape: Shape, form: str, count: int) -> list[str | Path]:
    """A project whose events are all archived and none recomputed, so that each query decodes them. Returns that."""
    topic, brackish = f"formats-{secrets.token_hex(4)}", [str(binary), "-C", str(folder)]
    admin = AdminClient({"bootstrap.servers": broker})
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
    folder.mkdir()
    (folder / "order.proto").write_text(PROTO)
    (folder / "brackish.toml").write_text(f'[log.kafka]\nbootstrap_servers = "{broker}"\n')
    (folder / "s.sql").write_text(f"CREATE STREAM s ({shape.columns}) WITH (topic = '{topic}'{FORMATS[form]})")
    measure([*brackish, "apply"])

    encode = protobuf_encoder(folder) if FORMATS[form] else as_json
    draw = random.Random(1)
    values = [encode(shape.event(draw)) for _ in range(DISTINCT)]
    producer = Producer({"bootstrap.servers": broker, "compression.type": "lz4", "enable.idempotence": True})
    for number in range(count):
        producer.produce(topic, values[number % DISTINCT], partition=number // DISTINCT % PARTITIONS)
        if number % DISTINCT == 0:
            producer.flush()
    producer.flush()

    def is_archived() -> bool:
        status = json.loads(subprocess.check_output([*brackish, "status", "--json"]))
        return not status["streams"][0]["unarchived"]

    measure([*brackish, "up", "--role", "batch"], until=is_archived)
    return [*brackish, "sql", "--read", "strong", "--format", "csv", shape.query]


def compare(binary: Path, broker: str, folder: Path, count: int, runs: int) -> None:
    print(*report.HEAD, sep="\n")
    for name, shape in SHAPES.items():
        queries = {form: archived(binary, broker, folder / f"{name}-{form}", shape, form, count) for form in FORMATS}
        seconds: dict[str, list[float]] = {form: [] for form in FORMATS}
        for _ in range(runs):
            for form, query in queries.items():
                seconds[form].append(measure(query, folder / form).seconds)
        answers = {(folder / form).read_text() for form in FORMATS}
        if len(answers) > 1 or not answers.pop().splitlines()[1].startswith(f"{count},"):
            sys.exit(f"{name}: the two formats give other answers, or not of all events")
        for form in FORMATS:
            print(report.Row(f"{name}, {form}", [count / each for each in seconds[form]], "events/s"))
        ratios = [slow / quick for slow, quick in zip(seconds["JSON"], seconds["Protobuf"], strict=True)]
        print(report.Row(f"{name}, Protobuf against JSON", ratios, "times", at_least=1), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run formats", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, metavar="DIR", help="where to work, on a disk (default: the cache)")
    parser.add_argument("--events", type=int, default=3_000_000, metavar="N", help="(default: %(default)s)")
    parser.add_argument("--runs", type=int, default=7, metavar="N", help="(default: %(default)s)")
    options = parser.parse_args()
    # Unwinds as Ctrl-C does, which ends the server and removes the folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(report.machine(options.binary), end="\n\n", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch) as scratch,
        kafka(Path(scratch) / "services") as broker,
    ):
        compare(options.binary, broker, Path(scratch), options.events, options.runs)


if __name__ == "__main__":
    main()
