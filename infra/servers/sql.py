"""What the SQL servers have in common: one node, and one account that may do anything, with one empty database."""

import secrets
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from . import ports, wire
from .node import Node
from .service import NotReady, Service, Shape

HOST = "127.0.0.1"


@dataclass
class SqlServer(Service):
    NAME: ClassVar[str]
    SCHEME: ClassVar[str]

    host: str
    port: int
    user: str
    password: str
    database: str

    @classmethod
    def plan(cls, deployment: Path, shape: Shape) -> Self:
        port = ports.take([HOST])
        node = Node(f"{cls.NAME}-1", HOST, {"client": port})
        return cls([node], host=HOST, port=port, user="brackish", password=secrets.token_hex(12), database="brackish")

    def fits(self, shape: Shape) -> bool:
        return True

    def settings(self) -> str:
        """No store of Brackish's is kept here, so this is only a comment."""
        return f"# {self.SCHEME}://{self.user}:{self.password}@{self.host}:{self.port}/{self.database}\n"


def ask(client: Sequence[str], environment: Mapping[str, str]) -> None:
    """Probes through the server's own client, so that the account and the database are tried too."""
    try:
        done = subprocess.run(
            client,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=wire.TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise NotReady("it does not answer") from error
    if done.returncode != 0:
        raise NotReady(done.stderr.strip())
