"""An OAuth 2 token endpoint on loopback, for the client credentials grant. Its tokens are JWTs that Kafka checks."""

import base64
import json
import ssl
import subprocess
import time
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl

from mocks import Background, JsonHandler
from servers import certificates
from servers.kafka import TOKEN_AUDIENCE, TOKEN_ISSUER
from services import unique


def encoded(content):
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


class Handler(JsonHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.reply(*self.server.answer(self.headers["Authorization"], form))


class Issuer(Background, ThreadingHTTPServer):
    """A test may change its attributes while it runs."""

    def __init__(self, services, tls=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.keys = services.folder / certificates.FOLDER
        self.client_id, self.secret = unique(), unique()
        self.lifetime, self.states_lifetime = 3600, True
        self.is_down = self.forges = False
        self.forms, self.tokens, self.last_expiry = [], [], 0
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/token"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.keys / "server.pem", self.keys / "server.key")
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def answer(self, authorization, form):
        self.forms.append(form)
        if self.is_down:
            return 503, {"error": "temporarily_unavailable"}
        if authorization != "Basic " + base64.b64encode(f"{self.client_id}:{self.secret}".encode()).decode():
            return 401, {"error": "invalid_client"}
        lifetime = self.lifetime
        stated = {"expires_in": lifetime} if self.states_lifetime else {}
        return 200, {"access_token": self.issue(lifetime), "token_type": "Bearer", **stated}

    def issue(self, lifetime):
        now = int(time.time())
        # Rounded up, so that the token lasts at least as long as the answer says.
        expiry = now + 1 + lifetime
        header = {"alg": "RS256", "typ": "JWT", "kid": certificates.ISSUER_KEY_ID}
        claims = {"iss": TOKEN_ISSUER, "aud": TOKEN_AUDIENCE, "sub": self.client_id, "iat": now, "exp": expiry}
        text = f"{encoded(header)}.{encoded(claims)}"
        sign = ["openssl", "dgst", "-sha256", "-sign", self.keys / certificates.ISSUER_KEY]
        signed = b"something else" if self.forges else text.encode()
        token = f"{text}.{encoded(subprocess.run(sign, input=signed, capture_output=True, check=True).stdout)}"
        self.last_expiry = max(self.last_expiry, expiry)
        self.tokens.append(token)
        return token
