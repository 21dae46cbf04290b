"""MariaDB, from the system's packages. These are the ones that set up no service of their own."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import sql, templates, tools
from .node import Node


@dataclass
class MariaDb(sql.SqlServer):
    NAME = "mariadb"
    SCHEME = "mysql"

    def fetch(self) -> Path:
        client()
        return Path(tools.program("mariadbd", "mariadb-server-core"))

    def prepare(self, node: Node, folder: Path) -> list[str]:
        def options(data: str) -> list[str]:
            small = ["--innodb-buffer-pool-size=64M", "--innodb-log-file-size=16M"]
            as_root = ["--user=root"] if os.geteuid() == 0 else []
            return ["--no-defaults", f"--datadir={data}", "--skip-name-resolve", *small, *as_root]

        if not (folder / "data").exists():
            # A rename publishes it, so that none is half made.
            shutil.rmtree(folder / "draft", ignore_errors=True)
            install = tools.program("mariadb-install-db", "mariadb-server-core")
            tools.run([install, *options("./draft"), "--skip-test-db"], folder)
            (folder / "draft").rename(folder / "data")
        account = templates.write("mysql.sql", folder, user=self.user, password=self.password, database=self.database)
        return [
            str(self.fetch()),
            *options(str(folder / "data")),
            f"--bind-address={node.host}",
            f"--port={self.port}",
            # Relative to the data, since a socket's path must be short.
            "--socket=mariadb.sock",
            f"--tmpdir={folder / 'tmp'}",
            f"--init-file={account}",
            "--character-set-server=utf8mb4",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--binlog-row-metadata=FULL",
        ]

    def probe(self, node: Node) -> None:
        address = ["--protocol=tcp", f"--host={self.host}", f"--port={self.port}", f"--user={self.user}"]
        command = [client(), "--no-defaults", *address, "--execute=SELECT 1", self.database]
        sql.ask(command, {"MYSQL_PWD": self.password})


def client() -> str:
    return tools.program("mariadb", "mariadb-client-core")
