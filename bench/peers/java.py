"""Runs one of the peers' Java programs, which makes one untimed pass to warm up and then times the rest."""

import os
import subprocess
from pathlib import Path

from servers import Failure, artefacts, tools

from .work import Figures, Work

PROGRAMS = Path(__file__).parent / "programs"
# The collector with the best throughput, and a heap that holds the largest shape's state with room to spare.
LARGE_HEAP = ("-XX:+UseParallelGC", "-Xmx12g")
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
CORES = len(os.sched_getaffinity(0))


def run(
    work: Work,
    folder: Path,
    program: str,
    library: tuple[str, str],
    *arguments: object,
    heap: tuple[str, ...] = LARGE_HEAP,
) -> Figures:
    """It runs in `folder`, and leaves there VIEW.csv for each view, and the seconds of each timed pass."""
    classes = f"{folder}:{artefacts.jars(*library)}/*"
    compiler = tools.program("javac", "openjdk-17-jdk-headless")
    source = str(PROGRAMS / f"{program}.java")
    tools.run([compiler, "--release", "17", "-proc:none", "-cp", classes, "-d", str(folder), source], folder)
    java = [tools.java(), *heap, QUIET, f"-Djava.io.tmpdir={folder}", "-cp", classes, program]
    command = [*java, str(work.runs), str(CORES), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        causes = [line for line in done.stderr.splitlines() if not line.startswith("\t")]
        raise Failure(f"{program} failed:\n" + tools.last_lines("\n".join(causes)))
    return {"seconds": [float(line) for line in (folder / "seconds").read_text().split()]}
