"""Who can reach a scheduler and its executors."""

import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import trustme
from harness import PATIENCE, Project, Server, wait_until
from sales import SQL, assert_holds, sales

# What a gRPC client starts with. Both of Ballista's servers answer it with a frame of settings.
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def issue(project, authority, name, host="127.0.0.1"):
    """Returns the files of a certificate and of its key."""
    leaf = authority.issue_cert(host)
    certificate = project.write(f"{name}.pem", leaf.cert_chain_pems[0].bytes())
    return certificate, project.write(f"{name}.key", leaf.private_key_pem.bytes())


def settings(address, member):
    tls = f'ca_file = "ca.pem", certificate_file = "{member}.pem", key_file = "{member}.key"'
    return f'[batch]\ncluster = "{address}"\n' + (f"cluster_tls = {{ {tls} }}\n" if member else "")


def start(project, *arguments):
    """Its `port` is None if it refuses to start."""
    server = Server(project.command(*arguments), project.folder / f"{arguments[0]}.log", serves=False)
    project.servers.append(server)
    address = server.process.stdout.readline().strip()
    server.port = int(address.rpartition(":")[2]) if address else None
    return server


def ports_beyond_loopback(server):
    pid, sockets = server.process.pid, set()
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets.add(str(file.readlink()))
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    listening = [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    return [int(port, 16) for host, port in listening if host != "0100007F"]


def speaks_grpc(port, context=None):
    with (
        socket.create_connection(("127.0.0.1", port), PATIENCE) as plain,
        suppress(ssl.SSLError, ConnectionError),
        context.wrap_socket(plain, server_hostname="127.0.0.1") if context else plain as connection,
    ):
        connection.sendall(GREETING)
        return connection.recv(9)[3:4] == b"\x04"
    return False


def test_an_address_beyond_loopback_needs_mutual_tls(project):
    scheduler = start(project, "scheduler", "--listen", "0.0.0.0:0")
    assert scheduler.port is None and "--tls-ca" in scheduler.log.read_text()
    project.apply(SQL)
    project.write(
        "brackish.toml", settings(f"127.0.0.1:{start(project, 'scheduler', '--listen', '127.0.0.1:0').port}", "")
    )
    executor = start(project, "executor", "--listen", "0.0.0.0:0", "--advertise", "127.0.0.1")
    assert executor.port is None and "batch.cluster_tls" in executor.log.read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A project with events that no recompute has seen, a scheduler and an executor."""
    project, authority = Project(tmp_path_factory.mktemp("cluster")), trustme.CA()
    try:
        project.apply(SQL)
        project.ingest("sales", sales(0, 50))
        ca = project.write("ca.pem", authority.cert_pem.bytes())
        certificate, key = issue(project, authority, "member")
        issue(project, authority, "misnamed", "other.example")
        issue(project, trustme.CA(), "stranger")
        project.tls = ("--tls-ca", ca, "--tls-certificate", certificate, "--tls-key", key)
        project.scheduler = start(project, "scheduler", "--listen", "0.0.0.0:0", *project.tls)
        project.address = f"127.0.0.1:{project.scheduler.port}"
        project.write("brackish.toml", settings(project.address, "member"))
        project.executor = start(project, "executor", "--listen", "0.0.0.0:0", "--advertise", "127.0.0.1")
        recompute_once_ready(project)
        yield project
    finally:
        project.close()


def recompute_once_ready(project):
    def recomputes():
        done = subprocess.run(project.command("recompute", "--full"), capture_output=True, text=True, check=False)
        assert done.returncode == 0 or "has no executor" in done.stderr, done.stderr
        return done.returncode == 0

    wait_until(recomputes, "the executor to join")


def test_a_cluster_with_mutual_tls_recomputes(cluster):
    assert "finished a task" in cluster.executor.log.read_text()
    assert_holds(cluster, sales(0, 50), "batch")


def test_each_port_beyond_loopback_answers_only_the_authority_s_certificates(cluster):
    def showing(member):
        context = ssl.create_default_context(cafile=cluster.folder / "ca.pem")
        if member:
            context.load_cert_chain(cluster.folder / f"{member}.pem", cluster.folder / f"{member}.key")
        return context

    for server in (cluster.scheduler, cluster.executor):
        assert ports_beyond_loopback(server) == [server.port]
        callers = [None, showing(None), showing("stranger"), showing("member")]
        assert [speaks_grpc(server.port, caller) for caller in callers] == [False, False, False, True]


def test_a_wrong_certificate_is_named_as_the_cause(cluster):
    try:
        for member in ("", "stranger"):
            cluster.write("brackish.toml", settings(cluster.address, member))
            assert "batch.cluster_tls" in cluster.refusal("recompute", "--full")
        for member in ("stranger", "misnamed"):
            cluster.write("brackish.toml", settings(cluster.address, member))
            assert "must name 127.0.0.1" in cluster.refusal("executor")
    finally:
        cluster.write("brackish.toml", settings(cluster.address, "member"))


def test_an_executor_joins_again_after_the_scheduler_s_restart(cluster):
    port = cluster.scheduler.port
    assert cluster.scheduler.stop() == 0
    cluster.scheduler = start(cluster, "scheduler", "--listen", f"0.0.0.0:{port}", *cluster.tls)
    recompute_once_ready(cluster)
    assert_holds(cluster, sales(0, 50), "batch")
