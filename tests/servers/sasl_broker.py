"""As much of a Kafka broker as it takes to be shown a token for OAUTHBEARER. It refuses every login.

The messages are those of Kafka's protocol guide, and the token's frame is that of RFC 7628.
"""

import struct
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from mocks import Background
from servers import wire
from servers.service import NotReady

METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 3, 17, 18, 36
HIGHEST_VERSIONS = {METADATA: 4, SASL_HANDSHAKE: 1, API_VERSIONS: 0, SASL_AUTHENTICATE: 0}
UNSUPPORTED_VERSION, SASL_AUTHENTICATION_FAILED = 35, 58
REFUSAL = "this broker lets nobody in"


class Handler(BaseRequestHandler):
    def handle(self):
        # Until the client hangs up.
        with suppress(NotReady, OSError):
            while True:
                size = wire.Reader(wire.receive(self.request, 4)).int32()
                request = wire.Reader(wire.receive(self.request, size))
                api, version, correlation, _client = request.int16(), request.int16(), request.take(4), request.string()
                answer = correlation + self.answer(api, version, request)
                self.request.sendall(struct.pack(">i", len(answer)) + answer)

    def answer(self, api, version, request):
        if api == API_VERSIONS:
            ranges = b"".join(struct.pack(">hhh", key, 0, highest) for key, highest in HIGHEST_VERSIONS.items())
            return struct.pack(">hi", UNSUPPORTED_VERSION if version else 0, len(HIGHEST_VERSIONS)) + ranges
        if api == SASL_HANDSHAKE:
            return struct.pack(">hi", 0, 1) + wire.string("OAUTHBEARER")
        assert api == SASL_AUTHENTICATE
        _header, *pairs = request.take(request.int32()).decode().strip("\x01").split("\x01")
        self.server.logins.append(dict(pair.split("=", 1) for pair in pairs))
        return struct.pack(">h", SASL_AUTHENTICATION_FAILED) + wire.string(REFUSAL) + struct.pack(">i", 0)


class SaslBroker(Background, ThreadingTCPServer):
    """Each of `logins` has the token under `auth`, and the extensions."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address, self.logins = f"127.0.0.1:{self.server_address[1]}", []
