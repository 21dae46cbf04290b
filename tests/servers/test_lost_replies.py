"""A create on S3 whose reply does not tell what became of it. A proxy before the real server causes that."""

import re
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from clients import Client
from connecting import hive, wait_for_delivery
from harness import PATIENCE
from sales import SQL, sales
from services import unique

# The file is written and the connection breaks. Or it is not, as when
# another request for it is under way and then fails.
MISHAPS = ["dropped", "409"]


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server = self.server
        is_create = self.command == "PUT" and self.headers["If-None-Match"] == "*"
        is_hit = is_create and re.search(server.pattern, self.path) and self.path not in server.hit
        if is_hit:
            server.hit.add(self.path)
        if is_hit and server.mishap == "409":
            self.answer(409, [], b"<Error><Code>ConditionalRequestConflict</Code></Error>")
            return
        upstream = HTTPConnection(server.upstream, timeout=PATIENCE)
        # With the client's own Host header, which it has signed.
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        content = reply.read()
        upstream.close()
        if not is_hit:
            self.answer(reply.status, reply.getheaders(), content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        kept = {
            name.lower(): value for name, value in headers if name.lower() not in ("transfer-encoding", "connection")
        }
        for name, value in ({"content-length": len(content)} | kept).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextmanager
def unreliable_s3(services, prefix, mishap, pattern):
    """The first create of each path that has `pattern` meets the mishap. Gives the settings, and those paths."""
    endpoint = services["s3"]["endpoint"]
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.mishap, server.pattern, server.hit = urlsplit(endpoint).netloc, mishap, pattern, set()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield services.s3_settings(prefix).replace(endpoint, f"http://127.0.0.1:{server.server_port}"), server.hit
        finally:
            server.shutdown()


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_job_is_queued_once(project, services, mishap):
    with unreliable_s3(services, unique(), mishap, "/jobs/") as (settings, hit):
        project.apply(SQL, settings)
        server = project.up("serving")
        client = Client(server)
        job = client.call("POST", "/v1/jobs", {"kind": "verify"}, 202)
        assert client.get("/v1/jobs")["jobs"] == [job]
        assert len(hit) == 1
        server.stop()


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_file_sink_counts_only_files_that_are_there(project, services, s3, tmp_path, mishap):
    prefix, bucket = unique(), services["s3"]["bucket"]
    with unreliable_s3(services, prefix, mishap, r"\.parquet$") as (settings, hit):
        sink = "CREATE SINK export WITH (connection = 'lake', every = '200ms') AS SELECT * FROM sales;"
        project.apply(SQL + sink, settings.replace("[storage", "[connections.lake"))
        project.ingest("sales", sales(0, 40))
        project.up("connectors")
        wait_for_delivery(project, "export")
    (folder := tmp_path / "export").mkdir()
    for number, entry in enumerate(s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])):
        (folder / f"{number}.parquet").write_bytes(s3.get_object(Bucket=bucket, Key=entry["Key"])["Body"].read())
    assert hive(folder, "id") == [{"id": number} for number in range(40)]
    assert len(hit) == 4
