"""Drives the real binary as a user would. BRACKISH names it; BRACKISH_TEST_DATA names the public data sets."""

import json
import os
import signal
import subprocess
import time
from functools import cached_property
from pathlib import Path

import requests

REPOSITORY = Path(__file__).resolve().parents[2]
# Generous, since it only ends a test that hangs: speed is for the benchmarks to judge.
PATIENCE = 600


def binary():
    return os.environ["BRACKISH"]


def wait_until(condition, what, seconds=120):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Server:
    """A running `up` or `demo`. Its messages go to the file `log`."""

    def __init__(self, command, log, serves=True, env=None):
        self.log = log
        with log.open("ab") as messages:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages, text=True, env=env)
        self.http = requests.Session()
        self.http.trust_env = False
        self.url = self.process.stdout.readline().strip() if serves else None
        assert not serves or self.url.startswith(("http://", "https://")), log.read_text()

    @cached_property
    def pg(self):
        """The address of the Postgres port, which is a free one whenever `--listen` asks for a free one."""
        address = self.process.stdout.readline().strip()
        assert address.startswith("postgres://"), self.log.read_text()
        return address

    def get(self, path, **options):
        return self.http.get(self.url + path, timeout=PATIENCE, **options)

    def post(self, path, **options):
        return self.http.post(self.url + path, timeout=PATIENCE, **options)

    def answer(self, sql, **fields):
        response = self.post("/v1/sql", json={"sql": sql, **fields})
        assert response.status_code == 200, response.text
        return response.json()

    def sql(self, sql, **fields):
        return self.answer(sql, **fields)["rows"]

    def write(self, stream, events):
        response = self.post(f"/v1/streams/{stream}/events", json=events)
        assert response.status_code == 200, response.text
        return response.json()

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        status = self.process.wait(PATIENCE)
        self.process.stdout.close()
        self.http.close()
        return status

    def kill(self):
        self.stop(signal.SIGKILL)


class Project:
    def __init__(self, folder, env=None):
        self.folder = folder
        self.data = folder / "data"
        self.env = {**os.environ, **(env or {})}
        self.servers = []
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def command(self, *arguments):
        return [binary(), "-C", str(self.folder), *map(str, arguments)]

    def run(self, *arguments, stdin=b"", status=0):
        """Runs a command and checks its exit status. The result's output is text."""
        stdin = stdin if isinstance(stdin, bytes) else stdin.encode()
        done = subprocess.run(
            self.command(*arguments), input=stdin, capture_output=True, env=self.env, timeout=PATIENCE, check=False
        )
        done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        assert done.returncode == status, f"{arguments} ended with {done.returncode}: {done.stderr}"
        return done

    def refusal(self, *arguments, stdin=b""):
        """The message of a command that must fail."""
        return self.run(*arguments, stdin=stdin, status=1).stderr

    def apply(self, sql, settings=None):
        self.write("project.sql", sql)
        if settings is not None:
            self.write("brackish.toml", settings)
        return self.run("apply")

    def ingest(self, stream, events, *flags):
        lines = "".join(json.dumps(event) + "\n" for event in events)
        return self.run("ingest", stream, "-", *flags, stdin=lines)

    def sql(self, query, read="strong"):
        return json.loads(self.run("sql", "--read", read, "--format", "json", "--", query).stdout)

    def value(self, query, read="strong"):
        [row] = self.sql(query, read)
        [value] = row.values()
        return value

    def status(self, exit_status=0):
        return json.loads(self.run("status", "--json", status=exit_status).stdout)

    def up(self, roles="speed,batch,serving", *flags):
        command = self.command("up", "--role", roles, "--listen", "127.0.0.1:0", *flags)
        self.servers.append(Server(command, self.folder / "up.log", "serving" in roles, self.env))
        return self.servers[-1]

    def close(self):
        for server in self.servers:
            server.kill()
