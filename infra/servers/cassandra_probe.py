"""Logs in to a Cassandra node and reads through it from every running node, in version 4 of the native protocol."""

import socket
import ssl
import struct

from . import wire
from .node import Node
from .service import NotReady

ERROR, STARTUP, AUTHENTICATE, QUERY, AUTH_RESPONSE = 0x00, 0x01, 0x03, 0x07, 0x0F
# This keyspace has a replica on each of up to three nodes.
READ = b"SELECT * FROM system_distributed.view_build_status WHERE keyspace_name = 'a' AND view_name = 'a'"


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def ask(connection: socket.socket, opcode: int, body: bytes) -> int:
    connection.sendall(struct.pack(">BBhB", 4, 0, 0, opcode) + sized(body))
    header = wire.Reader(wire.receive(connection, 9))
    answered = header.take(5)[-1]
    answer = wire.Reader(wire.receive(connection, header.int32()))
    if answered == ERROR:
        answer.int32()  # code
        raise NotReady(answer.string())
    return answered


def connect(node: Node, tls: ssl.SSLContext | None) -> socket.socket:
    connection = socket.create_connection((node.host, node.ports["client"]), wire.TIMEOUT_SECONDS)
    return tls.wrap_socket(connection, server_hostname="localhost") if tls else connection


def probe(node: Node, running: int, tls: ssl.SSLContext | None, username: str | None, password: str | None) -> None:
    with connect(node, tls) as connection:
        options = struct.pack(">h", 1) + wire.string("CQL_VERSION") + wire.string("3.0.0")
        if ask(connection, STARTUP, options) == AUTHENTICATE:
            # Refused until the default superuser exists, which is some time after the port opens.
            ask(connection, AUTH_RESPONSE, sized(f"\0{username}\0{password}".encode()))
        # The consistency levels ONE, TWO and THREE have those numbers as their codes.
        ask(connection, QUERY, sized(READ) + struct.pack(">hB", running, 0))
