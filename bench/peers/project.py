"""Brackish: a project whose settings name its servers and nothing else, and its `up`."""

import os
import secrets
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from processes import measure
from servers import Failure, tools

from . import answers
from .client import PATIENCE_SECONDS, Client, Position, position
from .shapes import Shape
from .work import Work

POLL_SECONDS = 0.02
STOP_SECONDS = 60
# With no batch role, nothing is archived and no recompute takes events out of the links.
LIVE_ROLES = ("--role", "speed,serving")


def peak_megabytes(status: Path) -> float:
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@dataclass(frozen=True)
class Server:
    # The path of a lookup that finds few rows, which is the least work that gives a position.
    probe: str
    address: str
    client: Client
    pid: int
    started: float

    def reached(self, client: Client | None = None) -> Position:
        """What a `live` answer covers."""
        return position((client or self.client).get(f"{self.probe}&read=live")["position"])

    def wait_for(self, count: int) -> float:
        """The seconds from the start until an answer covered that many records, of a log that has no gaps."""
        while sum(self.reached().values()) < count:
            if time.perf_counter() - self.started > PATIENCE_SECONDS:
                raise Failure(f"no `live` answer covered {count:,} records after {PATIENCE_SECONDS} s")
            time.sleep(POLL_SECONDS)
        return time.perf_counter() - self.started

    def peak_megabytes(self) -> float:
        return peak_megabytes(Path(f"/proc/{self.pid}/status"))


@dataclass(frozen=True)
class Project:
    work: Work
    shape: Shape
    folder: Path

    def create(self, *servers: str, topic: str | None = None) -> "Project":
        """The names are new each time, so that no run meets an earlier one's group members or links."""
        names = {"kafka": "group_id_prefix", "cassandra": "keyspace"}
        settings = (f'{self.work.settings(each)}{names[each]} = "bench_{secrets.token_hex(4)}"\n' for each in servers)
        (self.folder / "brackish.toml").write_text("".join(settings))
        (self.folder / "project.sql").write_text(self.shape.definitions(topic))
        return self

    def command(self, arguments: tuple[str | Path, ...], is_measured: bool) -> list[str | Path]:
        return [*(self.work.wrap if is_measured else []), self.work.binary, "-C", self.folder, *arguments]

    def run(self, *arguments: str | Path, is_measured: bool = False) -> float:
        return measure(self.command(arguments, is_measured)).seconds

    def ingest(self, file: Path) -> None:
        self.run("ingest", self.shape.stream, file)

    def query_batch(self, query: str, file: Path) -> Path:
        measure(self.command(("sql", "--read", "batch", "--format", "csv", query), False), file)
        return file

    def recomputed_events(self) -> int:
        counted = self.query_batch(f"SELECT count(*) AS n FROM {self.shape.stream}", self.folder / "count.csv")
        return int(counted.read_text().split()[1])

    def check(self, wanted: Path, server: Server | None = None) -> None:
        """Checks the server's `live` views, or else those of the last recompute."""
        with self.work.scratch() as given:
            for view in self.shape.views:
                file, query = given / f"{view.name}.csv", f"SELECT * FROM {view.name}"
                if server:
                    with closing(Client(server.address)) as client:
                        file.write_bytes(client.csv(query))
                else:
                    self.query_batch(query, file)
            answers.check("Brackish", given, wanted)

    @contextmanager
    def up(self, *arguments: str, is_measured: bool = True, probe: str = "") -> Iterator[Server]:
        probe = probe or f"/v1/views/{self.shape.views[0].name}?{self.shape.lookup}"
        command, log = self.command(("up", "--listen", "127.0.0.1:0", *arguments), is_measured), self.folder / "up.log"
        started = time.perf_counter()
        with (
            log.open("wb") as messages,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=messages) as process,
        ):
            try:
                if not (process.stdout and (line := process.stdout.readline().decode().strip())):
                    raise Failure("`up` did not start")
                address, pid = line.removeprefix("http://"), self.inside(process.pid) or process.pid
                with closing(Client(address)) as client:
                    yield Server(probe, address, client, pid, started)
            except (Failure, OSError) as error:
                raise Failure(f"{error}\nThe log of `up` ends:\n{tools.last_lines(log.read_text())}") from error
            finally:
                self.stop(process)
        if self.work.wrap and is_measured:
            tools.say(tools.last_lines(log.read_text()))

    def inside(self, pid: int) -> int | None:
        """Brackish's own process: this one, or one that a wrapper started."""
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(bytes(self.work.binary) + b"\0"):
                return pid
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                for child in children.read_text().split():
                    if found := self.inside(int(child)):
                        return found
        return None

    def stop(self, process: subprocess.Popen[bytes]) -> None:
        """A wrapper is left to end by itself, so that it writes its results."""
        for how in signal.SIGTERM, signal.SIGKILL:
            if process.poll() is None:
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.kill(self.inside(process.pid) or process.pid, how)
                    process.wait(STOP_SECONDS)
