"""One test's Kafka topic, as another client than Brackish sees it."""

import json
from datetime import UTC, datetime

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)
from harness import wait_until
from sales import STREAM, VIEW
from services import unique

SECONDS = 60


def results(futures):
    return [future.result(SECONDS) for future in futures.values()]


def is_json(part):
    return isinstance(part, dict | list)


class Topic:
    """It has only a name until the test or Brackish creates it."""

    def __init__(self, services, name=None):
        self.name, self.settings = name or unique(), services.kafka_settings()
        self.config = {"bootstrap.servers": services["kafka"]["bootstrap_servers"]}
        self.admin = AdminClient(self.config)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.partitions():
            self.delete()

    def sql(self, **options):
        """The project of sales, on this topic."""
        listed = "".join(f"{name} = '{value}', " for name, value in {"topic": self.name, **options}.items())
        return STREAM.replace("WITH (", f"WITH ({listed}") + VIEW

    def partitions(self):
        return len(self.admin.list_topics(self.name, SECONDS).topics[self.name].partitions)

    def ends(self):
        asked = {TopicPartition(self.name, index): OffsetSpec.latest() for index in range(self.partitions())}
        answers = self.admin.list_offsets(asked, request_timeout=SECONDS)
        return [answers[partition].result().offset for partition in asked]

    def wait_for_partitions(self, count):
        def is_served():
            try:
                return self.partitions() == count and len(self.ends()) == count
            except KafkaException:
                return False

        wait_until(is_served, f"{count} partitions")

    def create(self, partitions=2, config=None):
        results(self.admin.create_topics([NewTopic(self.name, partitions, config=config or {})]))
        self.wait_for_partitions(partitions)

    def widen(self, partitions):
        results(self.admin.create_partitions([NewPartitions(self.name, partitions)]))
        self.wait_for_partitions(partitions)

    def config_of(self, name):
        [described] = results(self.admin.describe_configs([ConfigResource("topic", self.name)]))
        return described[name].value

    def configure(self, name, value):
        """With `None` the brokers' default holds again."""
        before, how = self.config_of(name), AlterConfigOpType.DELETE if value is None else AlterConfigOpType.SET
        change = ConfigEntry(name, value, incremental_operation=how)
        results(
            self.admin.incremental_alter_configs([ConfigResource("topic", self.name, incremental_configs=[change])])
        )
        wait_until(lambda: self.config_of(name) != before, f"{name} to change")

    def send_as_of(self, age, values, producer=None):
        """As if the records had been written that long ago."""
        self.configure("message.timestamp.type", "CreateTime")
        self.send(values, producer, timestamp=int((datetime.now(UTC) - age).timestamp() * 1000))
        self.configure("message.timestamp.type", "LogAppendTime")

    def delete(self):
        results(self.admin.delete_topics([self.name]))
        wait_until(lambda: not self.partitions(), "the topic to go")

    def drop_before(self, partition, offset):
        """Does what retention does."""
        results(self.admin.delete_records([TopicPartition(self.name, partition, offset)]))

    def producer(self, config=None):
        return Producer({**self.config, "enable.idempotence": True, "retry.backoff.ms": 20, **(config or {})})

    def transactional(self):
        producer = self.producer({"transactional.id": unique()})
        producer.init_transactions(SECONDS)
        return producer

    def send(self, values, producer=None, key=lambda _: None, **options):
        """Dictionaries go as JSON. Unless `partition` names one, the values go round the partitions."""
        producer = self.producer() if producer is None else producer
        count, reports = self.partitions(), []
        for index, value in enumerate(values):
            payload = json.dumps(value).encode() if isinstance(value, dict) else value
            fields = {"partition": index % count, "key": key(value), **options}
            producer.produce(self.name, payload, on_delivery=lambda error, _: reports.append(error), **fields)
            if len(producer) > 50_000:
                producer.flush(SECONDS)
        assert producer.flush(SECONDS) == 0
        assert set(reports) == {None}

    def send_records(self, records):
        """Each is a dictionary of `value`, `key`, `headers`, `timestamp` and `partition`, which is 0 by default."""
        producer, reports = self.producer(), []
        for record in records:
            fields = {name: json.dumps(part) for name in ["key", "value"] if is_json(part := record.get(name))}
            fields = {"partition": 0, **record, **fields}
            producer.produce(self.name, on_delivery=lambda error, _: reports.append(error), **fields)
        assert producer.flush(SECONDS) == 0
        assert set(reports) == {None}

    def read(self):
        """All committed records."""
        config = {"group.id": unique(), "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        # Once the first records are deleted, a consumer would otherwise skip to the end.
        config["auto.offset.reset"] = "earliest"
        consumer = Consumer(
            {**self.config, **config, "isolation.level": "read_committed", "enable.partition.eof": True}
        )
        unfinished, messages = dict(enumerate(self.ends())), []
        consumer.assign([TopicPartition(self.name, index, 0) for index in unfinished])
        try:
            while unfinished:
                message = consumer.poll(SECONDS)
                assert message is not None, f"the partitions {list(unfinished)} did not reach their ends"
                if not message.error():
                    messages.append(message)
                    continue
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                # An open transaction gives an earlier end, and might still be committed.
                if message.offset() >= unfinished.get(message.partition(), 0):
                    unfinished.pop(message.partition(), None)
        finally:
            consumer.close()
        return messages

    def events(self):
        return sorted((json.loads(message.value()) for message in self.read()), key=lambda event: event["id"])


def failures(status):
    return "\n".join(failure["message"] for failure in status["failures"])


def wait_for_answer(server, query, rows, read="live"):
    """A server may refuse queries for a moment after the trouble is over."""

    def is_right():
        return server.post("/v1/sql", json={"sql": query, "read": read}).json().get("rows") == rows

    wait_until(is_right, f"the {read} answer to {query}", seconds=SECONDS)
