"""MySQL, from conda-forge, since Debian has only MariaDB."""

import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

from . import artefacts, sql, templates, tools, wire
from .node import Node
from .service import NotReady

VERSION = "9.6.0"
PROTOCOL_VERSION = 10
# Relative to the data, since a socket's path must be short.
SOCKET = "mysql.sock"


@dataclass
class MySql(sql.SqlServer):
    NAME = "mysql"
    SCHEME = "mysql"

    def fetch(self) -> Path:
        return artefacts.conda_installation("mysql-server", VERSION)

    def prepare(self, node: Node, folder: Path) -> list[str]:
        def server(data: str) -> list[str]:
            places = [f"--basedir={self.fetch()}", f"--datadir={folder / data}", f"--tmpdir={folder / 'tmp'}"]
            small = ["--innodb-buffer-pool-size=64M", "--innodb-redo-log-capacity=16M", "--performance-schema=OFF"]
            as_root = ["--user=root"] if os.geteuid() == 0 else []
            return [str(self.fetch() / "bin/mysqld"), "--no-defaults", *places, *small, *as_root]

        if not (folder / "data").exists():
            # A rename publishes it, so that none is half made.
            shutil.rmtree(folder / "draft", ignore_errors=True)
            tools.run([*server("draft"), "--initialize"], folder)
            (folder / "draft").rename(folder / "data")
        # It would take a killed server that nobody has reaped yet for a running one.
        (folder / "data" / f"{SOCKET}.lock").unlink(missing_ok=True)
        account = templates.write("mysql.sql", folder, user=self.user, password=self.password, database=self.database)
        return [
            *server("data"),
            f"--bind-address={node.host}",
            f"--port={self.port}",
            f"--socket={SOCKET}",
            f"--init-file={account}",
            "--skip-name-resolve",
            "--mysqlx=OFF",
            "--binlog-row-metadata=FULL",
        ]

    def probe(self, node: Node) -> None:
        """It greets no client before it has run its `init-file`."""
        with socket.create_connection((self.host, self.port), wire.TIMEOUT_SECONDS) as connection:
            if connection.recv(5)[4:] != bytes([PROTOCOL_VERSION]):
                raise NotReady("it sends no greeting")
