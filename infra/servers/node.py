"""One server process, known by its id and its start time, since an id alone may pass to another process."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


def start_time(pid: int) -> str | None:
    """The boot and the clock tick at which a process started, or nothing if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, threads, tick = fields[0], int(fields[17]), fields[19]
    # The first thread turns zombie while the others still hold the ports.
    if state in "ZX" and threads <= 1:
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{tick}"


@dataclass
class Node:
    name: str
    host: str
    ports: dict[str, int]
    pid: int | None = None
    started: str | None = None

    @property
    def number(self) -> int:
        return int(self.name.rpartition("-")[2])

    def address(self, port: str = "client") -> str:
        return f"{self.host}:{self.ports[port]}"

    def output(self, deployment: Path) -> Path:
        return deployment / self.name / "output.log"

    def is_running(self) -> bool:
        return self.pid is not None and self.started is not None and start_time(self.pid) == self.started

    def start(self, deployment: Path, command: Sequence[str], environment: Mapping[str, str]) -> None:
        with self.output(deployment).open("ab") as output:
            process = subprocess.Popen(
                command,
                cwd=deployment / self.name,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid, self.started = process.pid, start_time(process.pid)

    def send(self, what: signal.Signals) -> None:
        if self.pid is not None and self.is_running():
            with suppress(ProcessLookupError):
                os.kill(self.pid, what)
