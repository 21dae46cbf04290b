"""Real servers for a benchmark, through `infra/services`."""

import os
import subprocess
from pathlib import Path

SERVICES = Path(__file__).resolve().parents[1] / "infra/services"


def start(folder: Path, *names: str) -> None:
    # The test servers go without Java's optimising compiler, to start sooner. That doubles Cassandra's work.
    environment = os.environ | {"_JAVA_OPTIONS": "-XX:TieredStopAtLevel=4"}
    subprocess.run([SERVICES, "up", *names, "--dir", folder], env=environment, stdout=subprocess.DEVNULL, check=True)


def stop(folder: Path, *arguments: str) -> None:
    subprocess.run([SERVICES, "down", *arguments, "--dir", folder], check=True)
