"""Kafka topics that hold the events, and projects that have yet to read them."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from servers import Failure

from .data import Events
from .project import Project
from .shapes import SHAPES, Shape
from .work import Work

PARTITIONS = 4
PATIENCE_SECONDS = 300


def delete(work: Work, prefix: str) -> None:
    admin = AdminClient({"bootstrap.servers": work.broker()})
    if names := [name for name in admin.list_topics(timeout=PATIENCE_SECONDS).topics if name.startswith(prefix)]:
        for deleted in admin.delete_topics(names).values():
            with suppress(KafkaException):
                deleted.result()


def create(work: Work, topic: str) -> None:
    delete(work, topic)
    admin = AdminClient({"bootstrap.servers": work.broker()})
    admin.create_topics([NewTopic(topic, PARTITIONS, config={"retention.ms": "-1"})])[topic].result()
    # The broker learns of it a little after the controller.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while topic not in admin.list_topics(timeout=PATIENCE_SECONDS).topics:
        if time.monotonic() > deadline:
            raise Failure(f"Kafka did not create {topic}")
        time.sleep(0.05)


def produce(work: Work, topic: str, file: Path) -> None:
    """Deals the lines to the partitions in turn. With no transactions, the offsets have no gaps."""
    errors: list[KafkaError] = []
    producer = Producer(
        {
            "bootstrap.servers": work.broker(),
            "compression.type": "lz4",
            "linger.ms": 100,
            "enable.idempotence": True,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: errors.append(error),
        }
    )
    with file.open("rb") as lines:
        for number, line in enumerate(lines):
            while True:
                try:
                    producer.produce(topic, line[:-1], partition=number % PARTITIONS)
                    break
                except BufferError:
                    producer.poll(0.001)
    if producer.flush(PATIENCE_SECONDS) or errors:
        raise Failure(f"Kafka did not take all of {topic}: {errors[0] if errors else 'it was too slow'}")


def filled(work: Work, shape: Shape, events: Events, repeats: int = 1, *, anew: bool = False) -> Path:
    """A folder that is named as the topic is, with a project for each shape that was applied while it was empty.

    A first `apply` archives and recomputes all that a topic has, which would leave the speed layer nothing to do.
    """
    topic, readers = f"{events.folder.name}-{repeats}x", [each for each in SHAPES if each.stream == shape.stream]

    def fill(folder: Path) -> None:
        create(work, topic)
        for reader in readers:
            (folder / reader.name).mkdir()
            Project(work, reader, folder / reader.name).create("kafka", topic=topic).run("apply")
        for _ in range(repeats):
            produce(work, topic, events.json)

    return work.made(f"topics/{topic}", fill, "".join(reader.definitions(topic) for reader in readers), anew=anew)


def behind(project: Project, events: Events, *servers: str, repeats: int = 1, anew: bool = False) -> Project:
    """Makes an empty folder a project that has read nothing yet of a filled topic."""
    work, shape = project.work, project.shape
    topic = filled(work, shape, events, repeats, anew=anew)
    shutil.rmtree(project.folder / "data", ignore_errors=True)
    shutil.copytree(topic / shape.name / "data", project.folder / "data")
    project.create("kafka", *servers, topic=topic.name).run("apply")
    if project.recomputed_events() == 0:
        return project
    if anew:
        raise Failure(f"`apply` has read {topic.name}, which leaves the speed layer nothing to do")
    # The copy was made by a binary with another format of state, so this one has recomputed it.
    return behind(project, events, *servers, repeats=repeats, anew=True)
