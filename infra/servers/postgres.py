"""PostgreSQL, from the system's packages. It refuses to run as root, so root runs it as the package's account."""

import os
import shutil
import signal
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import Failure, sql, tools
from .node import Node

ACCOUNT = "postgres"


@dataclass
class Postgres(sql.SqlServer):
    NAME = "postgres"
    SCHEME = "postgres"
    # After SIGTERM it would wait for its clients to leave.
    STOP_SIGNAL = signal.SIGINT
    # No checkpoint is written, as after SIGKILL, but no session's process is left behind.
    CRASH_SIGNAL = signal.SIGQUIT

    def fetch(self) -> Path:
        if not find_programs():
            tools.install("postgresql")
        if programs := find_programs():
            return programs
        raise Failure("install postgresql, then run this again")

    def command(self, program: str) -> list[str]:
        # Unlike `runuser`, this leaves no process between us and the server.
        switch = ["setpriv", f"--reuid={ACCOUNT}", f"--regid={ACCOUNT}", "--clear-groups"] if os.geteuid() == 0 else []
        return [*switch, str(self.fetch() / program)]

    def prepare(self, node: Node, folder: Path) -> list[str]:
        if os.geteuid() == 0:
            hand_over(folder)
        if not (folder / "data").exists():
            self.initialise(folder)
        # It would take a killed server that nobody has reaped yet for a running one.
        (folder / "data" / "postmaster.pid").unlink(missing_ok=True)
        settings = {
            "listen_addresses": node.host,
            "port": self.port,
            "unix_socket_directories": "",
            # A killed server would leave its files in /dev/shm.
            "dynamic_shared_memory_type": "mmap",
            "wal_level": "logical",
        }
        return [*self.command("postgres"), "-D", "data", *(f"--{key}={value}" for key, value in settings.items())]

    def initialise(self, folder: Path) -> None:
        """A rename publishes the data, so that none is half made."""
        shutil.rmtree(folder / "draft", ignore_errors=True)
        password = folder / "password"
        password.write_text(self.password)
        password.chmod(0o644)  # The folder is closed to all but the server's account.
        account = [f"--username={self.user}", f"--pwfile={password}", "--auth=scram-sha-256"]
        tools.run([*self.command("initdb"), *account, "--encoding=UTF8", "--locale=C", "--no-sync", "draft"], folder)
        password.unlink()
        alone = [*self.command("postgres"), "--single", "-D", "draft", "--exit_on_error=on", "postgres"]
        tools.run(alone, folder, f"CREATE DATABASE {self.database}\n")
        (folder / "draft").rename(folder / "data")

    def probe(self, node: Node) -> None:
        address = [f"--host={self.host}", f"--port={self.port}", f"--username={self.user}", f"--dbname={self.database}"]
        command = [str(self.fetch() / "psql"), "--no-psqlrc", *address, "--command=SELECT 1"]
        sql.ask(command, {"PGPASSWORD": self.password})


def find_programs() -> Path | None:
    """Debian keeps them off the PATH, in a folder for each version."""
    on_path = shutil.which("initdb")
    found = Path(on_path) if on_path else max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found.resolve().parent if found else None


def hand_over(folder: Path) -> None:
    """Lets the account through the deployment's folder, whose secrets have permissions of their own."""
    shutil.chown(folder, ACCOUNT, ACCOUNT)
    folder.parent.chmod(folder.parent.stat().st_mode | stat.S_IXOTH)
    if subprocess.run(["test", "-x", folder], user=ACCOUNT, group=ACCOUNT, extra_groups=[]).returncode != 0:
        raise Failure(f"PostgreSQL runs as `{ACCOUNT}`, who cannot reach {folder}; choose another --dir, as in /tmp")
