"""A way to a server that lets only so much through each connection, so that a test can act during a transfer."""

import math
import socket
import socketserver
import threading
from contextlib import suppress


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        valve, passed = self.server, 0
        with suppress(OSError), socket.create_connection(valve.upstream) as upstream:
            for end in upstream, self.request:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.send_requests, args=(upstream,), daemon=True).start()
            while (answer := upstream.recv(1 << 14)) and (passed := passed + len(answer)) <= valve.limit:
                self.request.sendall(answer)
            if answer:
                valve.stalls += 1
                valve.is_open.wait()

    def send_requests(self, upstream):
        with suppress(OSError):
            while request := self.request.recv(1 << 14):
                upstream.sendall(request)
        with suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)


class Valve(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, server, limit):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.port = (server["host"], server["port"]), self.server_address[1]
        self.limit, self.stalls, self.is_open = limit, 0, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def open(self):
        """Ends the connections that have stalled, and limits no others."""
        self.limit = math.inf
        self.is_open.set()

    def close(self):
        self.open()
        self.shutdown()
        self.server_close()
