"""Kafka in KRaft mode, where each node is both a broker and a controller."""

import base64
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import artefacts, certificates, kafka_probe, ports, templates, tools
from .node import Node
from .service import Service, Shape

VERSION = "4.4.0"
HOST = "127.0.0.1"
# What a token for OAUTHBEARER must claim.
TOKEN_ISSUER, TOKEN_AUDIENCE = "brackish-tests", "kafka"


@dataclass
class Kafka(Service):
    bootstrap_servers: str
    sasl_ssl_bootstrap_servers: str
    username: str
    password: str
    ca_file: str
    cluster_id: str

    @classmethod
    def plan(cls, deployment: Path, shape: Shape) -> Self:
        nodes = [
            Node(f"kafka-{number}", HOST, {use: ports.take([HOST]) for use in ["client", "sasl_ssl", "controller"]})
            for number in range(1, (shape.nodes or 1) + 1)
        ]
        return cls(
            nodes,
            bootstrap_servers=",".join(node.address() for node in nodes),
            sasl_ssl_bootstrap_servers=",".join(node.address("sasl_ssl") for node in nodes),
            username="brackish",
            password=secrets.token_hex(12),
            ca_file=str(certificates.authority(deployment)),
            cluster_id=new_cluster_id(),
        )

    def fits(self, shape: Shape) -> bool:
        return shape.nodes in (None, len(self.nodes))

    def erased(self) -> None:
        self.cluster_id = new_cluster_id()

    def fetch(self) -> Path:
        tools.java()
        return artefacts.jars("kafka", VERSION)

    def prepare(self, node: Node, folder: Path) -> list[str]:
        # Kafka does not decode this URL, so it must not have the deployment's path, which may have a space in it.
        key_set = f"file:/proc/self/cwd/../{certificates.issuer_key_set(folder.parent).relative_to(folder.parent)}"
        properties = templates.write(
            "kafka.properties",
            folder,
            id=node.number,
            voters=",".join(f"{voter.number}@{voter.address('controller')}" for voter in self.nodes),
            client=node.address(),
            sasl_ssl=node.address("sasl_ssl"),
            controller=node.address("controller"),
            replicas=len(self.nodes),
            majority=len(self.nodes) // 2 + 1,
            username=self.username,
            password=self.password,
            keystore=certificates.KEYSTORE_FROM_NODE,
            keystore_password=certificates.KEYSTORE_PASSWORD,
            key_set=key_set,
            token_issuer=TOKEN_ISSUER,
            token_audience=TOKEN_AUDIENCE,
        )
        java = [
            *tools.jvm(self.fetch(), 512 if len(self.nodes) == 1 else 320),
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
            f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set}",
        ]
        if not (folder / "data" / "meta.properties").exists():
            user = f"SCRAM-SHA-256=[name={self.username},password={self.password}]"
            options = [f"--cluster-id={self.cluster_id}", f"--config={properties.name}", f"--add-scram={user}"]
            tools.run([*java, "kafka.tools.StorageTool", "format", *options], folder)
        return [*java, "kafka.Kafka", str(properties)]

    def probe(self, node: Node) -> None:
        kafka_probe.probe(node, self.running())

    def settings(self) -> str:
        return f'[log.kafka]\nbootstrap_servers = "{self.bootstrap_servers}"\n'


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(16)).decode().rstrip("=")
