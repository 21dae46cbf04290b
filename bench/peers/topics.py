"""Kafka topics that hold the events."""

from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from servers import Failure

from .data import Events
from .work import Work

PARTITIONS = 4
PATIENCE_SECONDS = 300


def delete(work: Work, prefix: str) -> None:
    admin = AdminClient({"bootstrap.servers": work.broker()})
    if names := [name for name in admin.list_topics(timeout=PATIENCE_SECONDS).topics if name.startswith(prefix)]:
        for deleted in admin.delete_topics(names).values():
            with suppress(KafkaException):
                deleted.result()


def filled(work: Work, events: Events, repeats: int = 1) -> str:
    """The name of a topic with the events `repeats` times over, dealt to its partitions in turn. It has no gaps."""
    topic = f"{events.folder.name}-{repeats}x"

    def fill(_: Path) -> None:
        delete(work, topic)
        admin = AdminClient({"bootstrap.servers": work.broker()})
        admin.create_topics([NewTopic(topic, PARTITIONS, config={"retention.ms": "-1"})])[topic].result()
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
        for _lap in range(repeats):
            with events.json.open("rb") as lines:
                for number, line in enumerate(lines):
                    while True:
                        try:
                            producer.produce(topic, line[:-1], partition=number % PARTITIONS)
                            break
                        except BufferError:
                            producer.poll(0.01)
        if producer.flush(PATIENCE_SECONDS) or errors:
            raise Failure(f"Kafka did not take all of {topic}: {errors[0] if errors else 'it was too slow'}")

    work.made(f"topics/{topic}", fill)
    return topic
