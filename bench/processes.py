"""The wall time and peak memory of a process."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

POLL_SECONDS = 0.005
PATIENCE_SECONDS = 1800


@dataclass(frozen=True)
class Cost:
    seconds: float
    # Linux counts the parent's peak towards a child's, so whatever calls `measure` must itself stay small.
    peak_bytes: int


def measure(command: Command, output: Path = Path(os.devnull), until: Callable[[], bool] | None = None) -> Cost:
    """Runs a command to its end. With `until`, the clock stops once that is true, and the command gets SIGTERM."""
    with output.open("wb") as results, tempfile.TemporaryFile() as messages:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=results, stderr=messages)
        try:
            reached = stop_when(until, process.pid) if until else None
            _, status, usage = os.wait4(process.pid, 0)
        except BaseException:
            process.kill()
            process.wait()
            raise
        seconds = (reached or time.perf_counter()) - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0 or (until and not reached):
            messages.seek(0)
            said = messages.read().decode(errors="replace")
            sys.exit(f"`{' '.join(map(str, command))}` failed, with status {process.returncode}:\n{said}")
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def measure_apart(command: Command) -> Cost:
    """The same for a caller that is not small, through a process that is."""
    seconds, peak_bytes = subprocess.check_output([sys.executable, __file__, *command]).split()
    return Cost(float(seconds), int(peak_bytes))


def stop_when(condition: Callable[[], bool], pid: int) -> float | None:
    """Returns when the condition came true, or None if the process ended or the patience ran out first."""
    deadline, reached = time.perf_counter() + PATIENCE_SECONDS, None
    while time.perf_counter() < deadline and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if condition():
            reached = time.perf_counter()
            break
        time.sleep(POLL_SECONDS)
    os.kill(pid, signal.SIGTERM)
    return reached


if __name__ == "__main__":
    cost = measure(sys.argv[1:])
    print(cost.seconds, cost.peak_bytes)
