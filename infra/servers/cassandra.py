"""Cassandra. Drivers expect one port throughout a cluster, so its nodes differ by loopback address."""

import json
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import artefacts, cassandra_probe, certificates, ports, templates, tools
from .node import Node
from .service import Service, Shape

VERSION = "5.0.9"
DEFAULT_SUPERUSER = "cassandra"

EXPORTS = [
    "java.base/java.lang.ref",
    "java.base/jdk.internal.misc",
    "java.management.rmi/com.sun.jmx.remote.internal.rmi",
    "java.rmi/sun.rmi.registry",
    "java.rmi/sun.rmi.server",
]
OPENS = [
    "java.io",
    "java.lang",
    "java.lang.reflect",
    "java.nio",
    "java.util",
    "java.util.concurrent",
    "java.util.concurrent.atomic",
    "jdk.internal.loader",
    "jdk.internal.ref",
    "sun.nio.ch",
]
PROPERTIES = [
    "cassandra-foreground=yes",
    "cassandra.storagedir=data",
    "logback.configurationFile=logback.xml",
    # Without this a library reports its use over the internet.
    "chronicle.analytics.disable=true",
    # Waits meant for a real network, and slow password hashes.
    "cassandra.skip_wait_for_gossip_to_settle=0",
    "cassandra.ring_delay_ms=1000",
    "cassandra.superuser_setup_delay_ms=0",
    "cassandra.shutdown_announce_in_ms=100",
    "cassandra.auth_bcrypt_gensalt_log2_rounds=4",
]


@dataclass
class Cassandra(Service):
    contact_points: list[str]
    local_datacenter: str
    secure: bool
    username: str | None
    password: str | None
    ca_file: str | None
    certificate_file: str | None = None
    key_file: str | None = None

    @classmethod
    def plan(cls, deployment: Path, shape: Shape) -> Self:
        hosts = [f"127.0.0.{number}" for number in range(1, (shape.nodes or 1) + 1)]
        shared = {use: ports.take(hosts) for use in ["client", "storage"]}
        nodes = [Node(f"cassandra-{number}", host, shared) for number, host in enumerate(hosts, 1)]
        certificate_file, key_file = certificates.client(deployment) if shape.client_certificates else (None, None)
        return cls(
            nodes,
            contact_points=[node.address() for node in nodes],
            local_datacenter="datacenter1",
            secure=bool(shape.secure),
            username=DEFAULT_SUPERUSER if shape.secure else None,
            password=DEFAULT_SUPERUSER if shape.secure else None,
            ca_file=str(certificates.authority(deployment)) if shape.secure else None,
            certificate_file=certificate_file,
            key_file=key_file,
        )

    def fits(self, shape: Shape) -> bool:
        return (
            shape.nodes in (None, len(self.nodes))
            and shape.secure in (None, self.secure)
            and shape.client_certificates in (None, self.certificate_file is not None)
        )

    def fetch(self) -> Path:
        tools.java()
        return artefacts.jars("cassandra", VERSION)

    def prepare(self, node: Node, folder: Path) -> list[str]:
        templates.write("logback.xml", folder)
        if self.ca_file:
            certificates.write_truststore(self.ca_file, folder)
        configuration = templates.write(
            "cassandra.yaml",
            folder,
            host=node.host,
            client_port=node.ports["client"],
            storage_port=node.ports["storage"],
            seeds=",".join(seed.address("storage") for seed in self.nodes),
            token=(2 * node.number - 1) * 2**63 // len(self.nodes) - 2**63,
            authenticator="PasswordAuthenticator" if self.secure else "AllowAllAuthenticator",
            tls=json.dumps(self.secure),
            keystore=certificates.KEYSTORE_FROM_NODE,
            keystore_password=certificates.KEYSTORE_PASSWORD,
            client_certificates=json.dumps(self.certificate_file is not None),
            truststore=certificates.TRUSTSTORE,
        )
        jars = self.fetch()
        return [
            *tools.jvm(jars, 1024 if len(self.nodes) == 1 else 512),
            f"-javaagent:{next(jars.glob('jamm-*.jar'))}",
            *(f"--add-exports={package}=ALL-UNNAMED" for package in EXPORTS),
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENS),
            *(f"-D{setting}" for setting in PROPERTIES),
            # So that logging in survives the loss of a node.
            f"-Dcassandra.system_auth.default_rf={len(self.nodes)}",
            f"-Dcassandra.config={configuration.as_uri()}",
            "org.apache.cassandra.service.CassandraDaemon",
        ]

    def probe(self, node: Node) -> None:
        tls = ssl.create_default_context(cafile=self.ca_file) if self.secure else None
        if tls and self.certificate_file:
            tls.load_cert_chain(self.certificate_file, self.key_file)
        cassandra_probe.probe(node, len(self.running()), tls, self.username, self.password)

    def settings(self) -> str:
        values: dict[str, object] = {"contact_points": self.contact_points, "local_datacenter": self.local_datacenter}
        if self.secure:
            values |= {"username": self.username, "password": self.password}
        lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items()]
        if self.secure:
            files = {"ca_file": self.ca_file, "certificate_file": self.certificate_file, "key_file": self.key_file}
            table = ", ".join(f"{key} = {json.dumps(file, ensure_ascii=False)}" for key, file in files.items() if file)
            lines.append(f"tls = {{ {table} }}\n")
        return "[links.cassandra]\n" + "".join(lines)
