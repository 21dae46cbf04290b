"""A folder of servers, and `services.json`, which describes them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from . import Failure, cache
from .cassandra import Cassandra
from .kafka import Kafka
from .mariadb import MariaDb
from .mysql import MySql
from .node import Node
from .postgres import Postgres
from .s3 import S3
from .service import Service, Shape

KINDS: dict[str, type[Service]] = {
    "kafka": Kafka,
    "cassandra": Cassandra,
    "s3": S3,
    "mariadb": MariaDb,
    "mysql": MySql,
    "postgres": Postgres,
}
# The others start only when they are named.
STORES = ["kafka", "cassandra", "s3"]
FILE = "services.json"

Member = tuple[Service, Node]


@dataclass
class Deployment:
    folder: Path
    services: dict[str, Service]

    def plan(self, kind: str, shape: Shape) -> None:
        """Keeps the service if it has that shape, and otherwise plans it anew, unless that would strand its data."""
        if old := self.services.get(kind):
            if old.fits(shape):
                return
            if any((self.folder / node.name).exists() for node in old.nodes):
                raise Failure(
                    f"{kind} was set up with other options; leave them out, choose another --dir, "
                    f"or first run: infra/services down {kind} --erase --dir {self.folder}"
                )
        new = KINDS[kind].plan(self.folder, shape)
        for node in new.nodes:
            if (self.folder / node.name).exists():
                raise Failure(f"{self.folder / node.name} exists but is not in {FILE}; choose another --dir")
        self.services[kind] = new

    def check(self, names: list[str]) -> None:
        known = [*KINDS, *(node.name for service in self.services.values() for node in service.nodes)]
        for name in names:
            if name not in known:
                raise Failure(f"nothing in {self.folder} is called {name}; the names are {', '.join(known)}")

    def select(self, names: list[str]) -> list[Member]:
        return [
            (service, node)
            for kind, service in self.services.items()
            for node in service.nodes
            if kind in names or node.name in names
        ]

    def save(self) -> None:
        draft = self.folder / f"{FILE}.new"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            print(json.dumps({kind: asdict(service) for kind, service in self.services.items()}, indent=2), file=file)
        draft.replace(self.folder / FILE)


def load(file: Path) -> dict[str, Service]:
    if not file.exists():
        return {}
    try:
        return {
            kind: KINDS[kind](**entry | {"nodes": [Node(**node) for node in entry["nodes"]]})
            for kind, entry in json.loads(file.read_text()).items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Failure(f"{file} is not as infra/services writes it ({error}); choose another --dir") from error


@contextmanager
def opened(folder: Path) -> Iterator[Deployment]:
    """Commands on one folder take turns."""
    with cache.locked(folder):
        yield Deployment(folder, load(folder / FILE))
