"""MinIO as the S3 server: always one node, with one bucket."""

import http.client
import os
import secrets
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import artefacts, ports, wire
from .node import Node
from .service import NotReady, Service, Shape

VERSION = "2025.01.20.14.49.07"
HOST = "127.0.0.1"


@dataclass
class S3(Service):
    endpoint: str
    bucket: str
    region: str
    access_key_id: str
    secret_access_key: str

    @classmethod
    def plan(cls, deployment: Path, shape: Shape) -> Self:
        node = Node("s3-1", HOST, {"client": ports.take([HOST])})
        return cls(
            [node],
            endpoint=f"http://{node.address()}",
            bucket="brackish",
            region="us-east-1",
            access_key_id="brackish",
            secret_access_key=secrets.token_hex(16),
        )

    def fits(self, shape: Shape) -> bool:
        return True

    def fetch(self) -> Path:
        return artefacts.conda_program("minio-server", VERSION, "minio")

    def prepare(self, node: Node, folder: Path) -> list[str]:
        (folder / "data" / self.bucket).mkdir(parents=True, exist_ok=True)
        options = ["--quiet", "--address", node.address(), "--certs-dir", str(folder / "certs")]
        return [str(self.fetch()), "server", *options, str(folder / "data")]

    def environment(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if not name.startswith("MINIO_")} | {
            "MINIO_ROOT_USER": self.access_key_id,
            "MINIO_ROOT_PASSWORD": self.secret_access_key,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }

    def probe(self, node: Node) -> None:
        with closing(http.client.HTTPConnection(node.address(), timeout=wire.TIMEOUT_SECONDS)) as connection:
            # Unlike `ready`, this route waits for the storage and the buckets.
            connection.request("GET", "/minio/health/cluster")
            status = connection.getresponse().status
        if status != http.HTTPStatus.OK:
            raise NotReady(f"its health check answers {status}")

    def settings(self) -> str:
        options = {
            "endpoint": self.endpoint,
            "access_key_id": self.access_key_id,
            "secret_access_key": self.secret_access_key,
            "allow_http": "true",
            "region": self.region,
        }
        table = ", ".join(f'{key} = "{value}"' for key, value in options.items())
        return f'[storage]\nurl = "s3://{self.bucket}/data"\noptions = {{ {table} }}\n'
