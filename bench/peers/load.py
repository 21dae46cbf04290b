"""Drives programs/load.c, since Python cannot send tens of thousands of requests a second and leave a core over."""

import subprocess
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from servers import Failure, tools

from . import rows
from .project import Server
from .work import Work

SOURCE = Path(__file__).parent / "programs/load.c"
CONNECTIONS = 64


@dataclass(frozen=True)
class Outcome:
    answered: int
    seconds: float
    latencies: list[float]

    @property
    def rate(self) -> float:
        return self.answered / self.seconds

    def milliseconds(self, share: float) -> float:
        return 1000 * rows.percentile(self.latencies, share)


def get(server: Server, path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: {server.address}\r\n\r\n".encode()


def post(server: Server, path: str, json: bytes) -> bytes:
    headers = f"Host: {server.address}\r\nContent-Type: application/json\r\nContent-Length: {len(json)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + json


def send(work: Work, server: Server, requests: Iterable[bytes], seconds: float, rate: int = 0) -> Outcome:
    """Sends the requests in turn and round again: at a fixed rate, or with none as fast as they are answered."""

    def build(folder: Path) -> None:
        tools.run([tools.program("cc", "build-essential"), "-O2", "-Wall", "-o", "load", str(SOURCE)], folder)

    program = work.made("load", build, SOURCE.read_text()) / "load"
    with work.scratch() as folder:
        (folder / "requests").write_bytes(b"".join(request + b"\0" for request in requests))
        arguments = server.address.rpartition(":")[2], CONNECTIONS, rate, seconds, "requests", "latencies"
        done = subprocess.run([program, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(done.stderr.strip())
        answered, taken = done.stdout.split()
        return Outcome(int(answered), float(taken), array("d", (folder / "latencies").read_bytes()).tolist())
