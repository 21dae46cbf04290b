"""Asks a broker, in Kafka's own protocol, whether it serves. Its port opens well before it does."""

import socket
import struct

from . import wire
from .node import Node
from .service import NotReady

METADATA, FIND_COORDINATOR = 3, 10
COORDINATORS = {"group": 0, "transaction": 1}


def ask(connection: socket.socket, api: int, body: bytes) -> wire.Reader:
    """Both requests are sent at version 1."""
    request = struct.pack(">hhi", api, 1, 0) + wire.string("infra-services") + body
    connection.sendall(struct.pack(">i", len(request)) + request)
    answer = wire.Reader(wire.receive(connection, wire.Reader(wire.receive(connection, 4)).int32()))
    answer.int32()  # correlation id
    return answer


def check_brokers(metadata: wire.Reader, running: list[Node]) -> None:
    known = set()
    for _ in range(metadata.int32()):
        known.add(metadata.int32())
        metadata.string(), metadata.int32(), metadata.string()  # host, port, rack
    metadata.int32()  # controller
    if missing := [node.name for node in running if node.number not in known]:
        raise NotReady(f"it does not see {', '.join(missing)}")


def check_replicas(metadata: wire.Reader, node: Node) -> None:
    for _ in range(metadata.int32()):
        _error, topic, _internal = metadata.int16(), metadata.string(), metadata.take(1)
        for _ in range(metadata.int32()):
            _error, partition, leader = metadata.int16(), metadata.int32(), metadata.int32()
            replicas, in_sync = metadata.int32s(), metadata.int32s()
            if node.number in replicas and (leader < 0 or node.number not in in_sync):
                raise NotReady(f"its replica of {topic}-{partition} is not in sync")


def probe(node: Node, running: list[Node]) -> None:
    with socket.create_connection((node.host, node.ports["client"]), wire.TIMEOUT_SECONDS) as connection:
        # The first such question creates the coordinator's topic, which a client would otherwise wait for.
        absent = []
        for kind, code in COORDINATORS.items():
            answer = ask(connection, FIND_COORDINATOR, wire.string("infra-services") + bytes([code]))
            _throttle, error = answer.int32(), answer.int16()
            if error:
                absent.append(kind)
        metadata = ask(connection, METADATA, struct.pack(">i", -1))
    check_brokers(metadata, running)
    check_replicas(metadata, node)
    if absent:
        raise NotReady(f"it has no {absent[0]} coordinator")
