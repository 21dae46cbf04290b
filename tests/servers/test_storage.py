"""Backfills, and S3: large files, AWS profiles, and the check that a store has conditional writes."""

import base64
import gzip
import json
import random
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import wait_until
from sales import DAILY, SQL, assert_holds, daily, sales
from services import aws_environment, unique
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


def test_a_large_file_goes_up_in_parts_and_reads_back(project, services, s3):
    prefix, bucket = unique(), services["s3"]["bucket"]
    sql = "CREATE STREAM notes (id INT, text TEXT) WITH (partitions = 1);"
    project.apply(sql, services.s3_settings(prefix))
    # Random text does not compress below three quarters of its length.
    draw = random.Random(0)
    notes = [{"id": number, "text": base64.b64encode(draw.randbytes(100_000)).decode()} for number in range(100)]
    project.run("ingest", "notes", "--backfill", project.write("notes.jsonl", lines(notes)))
    project.run("recompute")

    listed = s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
    # The tag of a file that came in parts ends in their number.
    parts = {file["Key"]: int(file["ETag"].strip('"').partition("-")[2] or 1) for file in listed}
    assert parts == {file["Key"]: -(-file["Size"] // (8 << 20)) for file in listed}
    assert max(parts.values()) > 1
    assert not s3.list_multipart_uploads(Bucket=bucket, Prefix=prefix).get("Uploads")
    project.run("verify")
    assert project.sql("SELECT * FROM notes ORDER BY id", "batch") == notes


@pytest.fixture
def profiles(project, services):
    """Writes AWS's two files. Gives settings that have no keys, region or endpoint, and end in `[storage.options]`."""
    server = services["s3"]
    key, secret = server["access_key_id"], server["secret_access_key"]
    printed = project.write("keys.json", json.dumps({"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret}))
    place = f"region = {server['region']}\nendpoint_url = {server['endpoint']}\n"
    project.write(
        "aws-config",
        f"[default]\n{place}[profile keys]\n{place}[profile wrong]\n{place}"
        f'[profile process]\n{place}credential_process = cat "{printed}"\n'
        f"[profile failing]\n{place}credential_process = false\n",
    )
    project.write(
        "aws-credentials",
        f"[keys]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"
        f"[wrong]\naws_access_key_id = {key}\naws_secret_access_key = not-the-secret\n",
    )
    project.env = aws_environment(project)
    project.write("project.sql", SQL)
    return f'[storage]\nurl = "s3://{server["bucket"]}/{unique()}"\n[storage.options]\nallow_http = true\n'


@pytest.mark.parametrize(
    ("variable", "option"), [("keys", None), ("process", None), ("wrong", "keys")], ids=["keys", "process", "option"]
)
def test_a_profile_gives_the_keys_and_the_endpoint(project, profiles, variable, option):
    project.env["AWS_PROFILE"] = variable
    project.apply(SQL, profiles + (f'profile = "{option}"\n' if option else ""))
    project.ingest("sales", sales(0, 10))
    project.run("recompute")
    assert project.sql(DAILY, "batch") == daily(sales(0, 10))
    assert not (project.data / "archive").exists()


def test_keys_in_the_environment_come_before_its_profile_and_after_that_of_the_settings(project, services, profiles):
    server = services["s3"]
    project.env |= {
        "AWS_PROFILE": "wrong",
        "AWS_ENDPOINT_URL": server["endpoint"],
        "AWS_ACCESS_KEY_ID": server["access_key_id"],
        "AWS_SECRET_ACCESS_KEY": server["secret_access_key"],
    }
    project.apply(SQL, profiles)
    project.env["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
    project.apply(SQL, profiles + 'profile = "keys"\n')


def test_requests_are_signed_for_the_region_of_the_profile(project, profiles):
    authorizations = []
    with careless_store(200, authorizations) as (address, _):
        project.write("aws-config", f"[profile keys]\nregion = eu-north-1\nendpoint_url = {address}\n")
        project.write("brackish.toml", profiles + 'profile = "keys"\n')
        project.refusal("apply")
    assert authorizations and all("/eu-north-1/s3/aws4_request" in header for header in authorizations)


def test_a_profile_that_cannot_be_used_is_named(project, services, profiles):
    project.env["AWS_ENDPOINT_URL"] = services["s3"]["endpoint"]
    project.write("brackish.toml", profiles)
    for name, cause in [
        ("absent", "there is no AWS profile `absent`"),
        ("failing", "the AWS profile `failing`"),
        ("wrong", "SignatureDoesNotMatch"),
    ]:
        project.env["AWS_PROFILE"] = name
        refusal = project.refusal("apply")
        assert cause in refusal
        assert "not-the-secret" not in refusal

    project.write("brackish.toml", services.s3_settings(unique()) + 'profile = "keys"\n')
    assert "either keys or a `profile`" in project.refusal("apply")


@contextmanager
def careless_store(status, authorizations=None):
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
            if authorizations is not None:
                authorizations.append(self.headers["Authorization"])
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
