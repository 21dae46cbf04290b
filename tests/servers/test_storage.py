"""Backfills, and the check that an S3 store has conditional writes."""

import gzip
import json
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import wait_until
from sales import DAILY, SQL, assert_holds, daily, sales
from services import unique
from topics import Topic, wait_for_answer

# With no key, a record that is loaded twice is counted twice.
KEYLESS = (", dedup_key = 'id'", ", partitions = 1")


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def test_files_and_folders_are_backfilled_past_a_read_only_topic_and_a_running_server_sees_them(project, services):
    (project.folder / "old/2025").mkdir(parents=True)
    project.write("old/a.jsonl", lines(sales(0, 10)))
    project.write("old/2025/b.jsonl.gz", gzip.compress(lines(sales(10, 20))))
    project.write("old/_SUCCESS", "not data")
    rows = "".join(",".join(map(str, event.values())) + "\n" for event in sales(20, 30))
    sources = [project.folder / "old", project.write("c.csv", f"id,sold,shop,amount\n{rows}")]

    with Topic(services) as topic:
        topic.create(1)
        topic.send(sales(30, 40))
        project.apply(topic.sql().replace(*KEYLESS), topic.settings)
        server = project.up()
        wait_for_answer(server, DAILY, daily(sales(30, 40)))

        assert "Backfilled 30 records" in project.run("ingest", "sales", "--backfill", *sources).stdout
        assert server.sql(DAILY, read="strong") == daily(sales(0, 40))
        assert topic.ends() == [10]

        project.write("old/d.jsonl", lines(sales(40, 45)))
        again = project.run("ingest", "sales", "--backfill", *sources)
        assert "Backfilled 5 records" in again.stdout
        assert "passed over 3 files" in again.stderr
        topic.send(sales(45, 50))
        wait_for_answer(server, DAILY, daily(sales(0, 50)))


def test_a_file_with_a_bad_row_is_left_out_whole_and_can_be_corrected(project):
    project.apply(SQL.replace(*KEYLESS))
    files = [project.write(f"{part}.jsonl", lines(sales(10 * part, 10 * part + 10))) for part in range(3)]
    project.write("1.jsonl", lines(sales(10, 20)) + b'{"id": "one"}\n')
    assert "1.jsonl" in project.refusal("ingest", "sales", "--backfill", *files)
    project.run("recompute")
    assert project.sql(DAILY) == daily(sales(0, 10))

    project.write("1.jsonl", lines(sales(10, 20)))
    project.run("ingest", "sales", "--backfill", *files)
    assert_holds(project, sales(0, 30))


@pytest.mark.parametrize("source", ["folder", "s3"])
def test_a_backfill_that_is_killed_resumes_with_nothing_doubled(project, services, s3, source):
    prefix, bucket, count = unique(), services["s3"]["bucket"], 24
    project.apply(SQL.replace(*KEYLESS), services.s3_settings(f"{prefix}/project"))
    (project.folder / "old").mkdir()
    for part in range(count):
        name, content = f"old/{part:02}.jsonl", lines(sales(10 * part, 10 * part + 10))
        if source == "s3":
            s3.put_object(Bucket=bucket, Key=f"{prefix}/{name}", Body=content)
        else:
            project.write(name, content)
    arguments = [
        "ingest",
        "sales",
        "--backfill",
        f"s3://{bucket}/{prefix}/old" if source == "s3" else project.folder / "old",
    ]

    def archived():
        listed = s3.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}/project/archive/sales/hour=")
        return listed["KeyCount"]

    with subprocess.Popen(project.command(*arguments), env=project.env) as process:

        def has_begun():
            """It runs only for a moment before each look, so a slow look cannot let it finish."""
            process.send_signal(signal.SIGCONT)
            time.sleep(0.02)
            process.send_signal(signal.SIGSTOP)
            assert process.poll() is None
            return archived() >= 3

        try:
            wait_until(has_begun, "the first files")
        finally:
            process.kill()

    resumed = project.run(*arguments)
    assert "passed over" in resumed.stderr
    assert "Backfilled 0 " not in resumed.stdout
    assert_holds(project, sales(0, 10 * count), "batch")


@contextmanager
def careless_store(status):
    """Answers every PUT with `status` and has no objects. Gives its address, and the paths that were written."""
    written = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body):
            self.send_response(status)
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            written.append(self.path)
            self.answer(status, b"" if status == 200 else b"<Error><Code>NotImplemented</Code></Error>")

        def do_GET(self):
            self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", written
        finally:
            server.shutdown()


@pytest.mark.parametrize("status", [200, 501], ids=["ignored", "not implemented"])
def test_a_store_without_conditional_writes_is_refused_at_start(project, status):
    with careless_store(status) as (address, written):
        project.write("project.sql", SQL)
        settings = f"""
            [storage]
            url = "s3://bucket/prefix"
            [storage.options]
            endpoint = "{address}"
            allow_http = true
            region = "us-east-1"
            access_key_id = "someone"
            secret_access_key = "the-secret-key"
        """
        project.write("brackish.toml", settings)
        for command in [["apply"], ["up", "--listen", "127.0.0.1:0"]]:
            refusal = project.refusal(*command)
            assert "conditional writes" in refusal
            assert address in refusal
            assert "the-secret-key" not in refusal
        assert len(set(written)) == 1, "only the probe may be written"
