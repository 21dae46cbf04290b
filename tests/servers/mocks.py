"""What the mock servers share."""

import json
import threading
from http.server import BaseHTTPRequestHandler


class Background:
    """For a `socketserver` class: it serves on a thread of its own while a `with` block runs."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class JsonHandler(BaseHTTPRequestHandler):
    def reply(self, status, answer, content_type="application/json"):
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
