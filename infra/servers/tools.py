"""Programs from the system: finding, installing and running them."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache as once
from pathlib import Path

from . import Failure, cache

SETUP = Path(__file__).parents[2] / "scripts" / "setup.sh"

# These servers live for minutes on few cores, so start-up counts for more than peak speed.
QUICK_START = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def last_lines(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines()[-15:])


def run(command: Sequence[str], folder: Path, stdin: str = "") -> None:
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"{Path(command[0]).name} failed in {folder}:\n{last_lines(done.stdout + done.stderr)}")


def install(package: str) -> None:
    """Tries to install a Debian package. The caller looks again for what it needs."""
    if shutil.which("apt-get"):
        say(f"Installing {package}")
        with cache.locked(cache.ROOT / "servers" / "apt"):
            script = 'source "$1" && install_packages "$2"'
            subprocess.run(["bash", "-c", script, "bash", SETUP, package], stdout=sys.stderr)


def program(name: str, package: str) -> str:
    # Debian puts servers where only root's PATH looks.
    folders = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    if not shutil.which(name, path=folders):
        install(package)
    if path := shutil.which(name, path=folders):
        return path
    raise Failure(f"install {package}, then run this again")


def find_java() -> Path | None:
    homes = [Path(home)] if (home := os.environ.get("JAVA_HOME")) else []
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parents[1])
    for folder in [*homes, *sorted(Path("/usr/lib/jvm").glob("*"))]:
        release, binary = folder / "release", folder / "bin" / "java"
        if binary.exists() and release.exists() and 'JAVA_VERSION="17' in release.read_text():
            return binary
    return None


@once
def java() -> str:
    """Java 17 is the one version that both Kafka 4 and Cassandra 5.0 run on."""
    if not find_java():
        install("openjdk-17-jre-headless")
    if binary := find_java():
        return str(binary)
    raise Failure("install Java 17 and set JAVA_HOME to it, then run this again")


def jvm(jars: Path, heap_megabytes: int) -> list[str]:
    """The start of a command to run in a node's folder."""
    return [
        java(),
        *QUICK_START,
        f"-Xms{heap_megabytes}m",
        f"-Xmx{heap_megabytes}m",
        "-XX:+ExitOnOutOfMemoryError",
        "-Djava.net.preferIPv4Stack=true",
        # Native libraries are unpacked at each start, and a killed server would leave them in /tmp.
        "-Djava.io.tmpdir=tmp",
        "-cp",
        f"{jars}/*",
    ]
