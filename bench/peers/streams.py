"""Kafka Streams, exactly once, on the base shape. Its store is in memory, with a changelog in Kafka."""

from servers import kafka

from . import answers, java, topics
from .shapes import BASE
from .work import Figures, Work

NAME = "Kafka Streams"
APPLICATION = "streams"


def seconds(work: Work) -> list[float]:
    def measure() -> Figures:
        events = BASE.events(work)
        arguments = work.broker(), topics.filled(work, BASE, events).name, events.count, APPLICATION
        with work.scratch() as folder:
            try:
                figures = java.run(work, folder, "StreamsView", ("kafka-streams", kafka.VERSION), *arguments)
            finally:
                topics.delete(work, APPLICATION)
            answers.check(NAME, folder, answers.expected(work, BASE, events.table()))
        return figures

    return work.peer("kafka-streams", measure)["seconds"]
