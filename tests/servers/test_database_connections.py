"""What a source does to a database that it shares with others, and when its connection is encrypted."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from connecting import ROLES, described, wait_for_failure, wait_for_ids
from databases import BY_ID, Database, follow, sql
from following import followed
from harness import PATIENCE, wait_until
from servers import ports, tools
from servers.mariadb import MariaDb
from servers.node import Node
from servers.postgres import ACCOUNT, Postgres
from servers.service import NotReady

LOOPBACK = "127.0.0.1"


@pytest.fixture
def folder():
    """PostgreSQL's account must be able to reach it, which it cannot within `tmp_path`."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o711)
        yield Path(path)


@contextmanager
def running(command, folder, stop_signal, is_ready):
    with (folder / "output").open("ab") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        wait_until(lambda: process.poll() is not None or is_ready(), f"{command[0]} to start")
        assert process.poll() is None, (folder / "output").read_text()
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait(PATIENCE)


@contextmanager
def new_database(services, kind):
    services.control("up", kind)
    with ExitStack() as closing:
        yield Database(services, kind, closing)


@contextmanager
def pgbouncer(database, folder):
    """It has one session of the server's, which it lends for a transaction at a time. Yields its port."""
    port, server = ports.take([LOOPBACK]), database.server
    (folder / "users").write_text(f'"{server["user"]}" "{server["password"]}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={server['host']} port={server['port']}\n"
        f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    as_other = ["--user", ACCOUNT] if os.geteuid() == 0 else []
    with running([tools.program("pgbouncer", "pgbouncer"), *as_other, "pgbouncer.ini"], folder, 15, is_listening):
        yield port


def test_a_source_behind_pgbouncer_leaves_nothing_in_the_session_that_others_get(project, services, folder):
    with new_database(services, "postgres") as database, pgbouncer(database, folder) as port:
        account = {key: database.server[key] for key in ("host", "user", "password")}
        with psycopg.connect(
            **account, port=port, dbname=database.name, autocommit=True, prepare_threshold=None
        ) as app:
            settings = "SELECT name, setting FROM pg_settings"
            before = app.execute(settings).fetchall()
            project.apply(sql(BY_ID), database.settings(port=port))
            server = project.up(ROLES)
            for number in 1, 3, 5, 2:
                database.insert([number], session=app)
                wait_until(lambda n=number: server.sql(f"SELECT 1 FROM orders WHERE id = {n}", read="strong"), "a row")
            wait_for_ids(server, "orders", [1, 2, 3, 5])
            assert app.execute(settings).fetchall() == before
            assert app.execute("SELECT name FROM pg_prepared_statements").fetchall() == []


@pytest.mark.parametrize("kind", ["mariadb", "postgres"])
def test_a_poll_cannot_write_although_its_session_could(project, services, kind):
    with new_database(services, kind) as database:
        database.insert([1])
        database.run("CREATE SEQUENCE tickets")
        if kind == "mariadb":
            draw, is_read_only = "NEXTVAL(tickets)", "@@session.tx_read_only"
        else:
            draw, is_read_only = "nextval(''tickets'')", "current_setting(''default_transaction_read_only'')::bool::int"
        server = follow(project, database, BY_ID, f"query = 'SELECT id, {draw} AS item FROM orders'")
        assert "read only transaction" in wait_for_failure(project, "feed", "shop").lower().replace("-", " ")
        project.apply(sql(BY_ID, f"query = 'SELECT id + {is_read_only} AS id FROM orders'"))
        assert wait_until(lambda: server.sql("SELECT id FROM orders", read="strong"), "a row") == [{"id": 1}]


@pytest.mark.parametrize("kind", ["mariadb", "postgres"])
def test_a_poll_with_gaps_does_not_scan_the_table(project, services, kind):
    def rows_read():
        if kind == "mariadb":
            counters = "information_schema.GLOBAL_STATUS WHERE variable_name LIKE 'HANDLER_READ%NEXT'"
            return database.value(f"SELECT sum(variable_value) FROM {counters}")
        # A session reports its counts by the time that it has ended.
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        wait_until(lambda: database.value(f"SELECT count(*) FROM {others}") == 0, "the source's session to end")
        return database.value("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables")

    def wait_for_records(count):
        wait_until(lambda: described(project, "feed")["records"] == count, f"{count} records")

    with new_database(services, kind) as database:
        if kind == "postgres":
            # Without statistics its planner answers a disjunction by a scan. The empty room makes the table look large.
            database.run("ALTER TABLE orders SET (autovacuum_enabled = false, fillfactor = 10)")
        database.run(f"INSERT INTO orders (id) SELECT seq FROM {database.series(1, 30_000)} WHERE seq % 1000 <> 500")
        count = 30_000 - 30
        project.apply(sql(BY_ID), database.settings())
        worker = project.up("connectors")
        wait_for_records(count)
        assert worker.stop() == 0

        before = rows_read()
        database.insert([500, 29_500, 30_001])
        worker = project.up("connectors")
        wait_for_records(count + 3)
        assert worker.stop() == 0
        assert rows_read() - before < count


@pytest.fixture(scope="module")
def own_address():
    """One of this machine's that is not loopback."""
    addresses = subprocess.run(["hostname", "-I"], capture_output=True, text=True, check=False).stdout.split()
    return next((one for one in addresses if "." in one), None) or pytest.skip("this machine has only loopback")


def certify(folder, address):
    """Makes `ca.pem`, and a certificate of that authority's for `address` and loopback."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for step in (
        f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req -x509 {key} -subj /CN=database -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        f" -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{address},IP:{LOOPBACK}",
    ):
        tools.run([tools.program("openssl", "openssl"), *step.split()], folder)


class OwnServer:
    """On `address`. PostgreSQL is on loopback too."""

    def __init__(self, kind, address, folder):
        self.folder = folder / kind
        (self.folder / "tmp").mkdir(parents=True)
        port = ports.take([address, LOOPBACK])
        self.node = Node(kind, address, {"client": port})
        service = {"mariadb": MariaDb, "postgres": Postgres}[kind]
        self.service = service([self.node], host=address, port=port, user="ada", password=folder.name, database="shop")
        self.command = self.service.prepare(self.node, self.folder)
        certify(self.folder, address)
        if kind == "mariadb":
            self.tls = [f"--ssl-cert={self.folder}/server.pem", f"--ssl-key={self.folder}/server.key"]
            return
        if os.geteuid() == 0:
            shutil.chown(self.folder / "server.key", ACCOUNT)
        (self.folder / "data/pg_hba.conf").write_text("host all all samehost scram-sha-256\n")
        self.command.append(f"--listen_addresses={address},{LOOPBACK}")
        self.tls = ["--ssl=on", "--ssl_cert_file=../server.pem", "--ssl_key_file=../server.key"]

    def is_ready(self):
        try:
            self.service.probe(self.node)
        except NotReady:
            return False
        return True

    def running(self, has_tls):
        return running(self.command + self.tls * has_tls, self.folder, self.service.STOP_SIGNAL, self.is_ready)

    def url(self, parameters="", host=None):
        one = self.service
        return f'url = "{one.SCHEME}://{one.user}:{one.password}@{host or one.host}:{one.port}/shop{parameters}"\n'


IS_ENCRYPTED = {
    "mariadb": "SELECT variable_value <> '''' FROM information_schema.SESSION_STATUS"
    " WHERE variable_name = ''Ssl_cipher''",
    "postgres": "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
}


def outcomes(project, kind, connections):
    """For each connection, `tls`, `plain`, or the failure of a source that uses it."""
    sources = "".join(
        f"CREATE SOURCE {name} INTO probes WITH (connection = '{name}', incrementing = 'id', "
        f"query = 'SELECT 1 AS id, ''{name}'' AS name, ({IS_ENCRYPTED[kind]}) AS is_encrypted');\n"
        for name in connections
    )
    settings = "".join(f"[connections.{name}]\n{keys}" for name, keys in connections.items())
    shutil.rmtree(project.data, ignore_errors=True)
    project.apply("CREATE STREAM probes (name TEXT, is_encrypted BOOLEAN);\n" + sources, settings)
    server = project.up(ROLES)

    def all_known():
        known = {one["name"]: one["failure"] for one in server.get("/v1/status").json()["sources"] if one["failure"]}
        for row in server.sql("SELECT * FROM probes", read="strong"):
            known[row["name"]] = "tls" if row["is_encrypted"] else "plain"
        return len(known) == len(connections) and known

    known = wait_until(all_known, "each source to poll")
    assert server.stop() == 0
    return known


@pytest.mark.parametrize("kind", ["mariadb", "postgres"])
def test_off_loopback_a_connection_has_tls_unless_plain_text_is_asked_for(project, folder, own_address, kind):
    own = OwnServer(kind, own_address, folder)
    by_url = "?require_ssl=false" if kind == "mariadb" else "?sslmode=disable"
    trusting = f'tls = {{ ca_file = "{own.folder}/ca.pem" }}\n'
    preferring = {"preferring": own.url("?sslmode=prefer")} if kind == "postgres" else {}

    with own.running(has_tls=False):
        found = outcomes(project, kind, {"unsaid": own.url(), "by_url": own.url(by_url), **preferring})
        assert found.pop("by_url") == "plain"
        assert all("plain_text = true" in failure for failure in found.values()), found

    with own.running(has_tls=True):
        connections = {
            "unsaid": own.url(),
            "trusting": own.url() + trusting,
            "by_key": own.url() + "plain_text = true\n",
        }
        found = outcomes(project, kind, connections)
        assert "ca_file" in found.pop("unsaid")
        assert found == {"trusting": "tls", "by_key": "plain"}
        if kind == "mariadb":
            return
        project.env["SSL_CERT_FILE"] = str(own.folder / "ca.pem")
        encrypted = {
            "unsaid": own.url(),
            "preferring": own.url("?sslmode=prefer"),
            "preferring_here": own.url("?sslmode=prefer", LOOPBACK),
            "verifying": own.url("?connect_timeout=9&sslmode=verify-full"),
        }
        found = outcomes(project, kind, encrypted | {"misnamed": own.url("?sslmode=verify-full", "localhost")})
        assert "not valid for name" in found.pop("misnamed")
        assert found == dict.fromkeys(encrypted, "tls")


@pytest.mark.parametrize("kind", ["mariadb", "postgres"])
def test_the_log_is_read_over_tls_and_a_wrong_setting_is_named(project, folder, own_address, kind):
    own = OwnServer(kind, own_address, folder)
    if kind == "postgres":
        (own.folder / "data/pg_hba.conf").write_text("hostssl all all samehost scram-sha-256\n")
        wrong, mend = "--wal_level=replica", "ALTER SYSTEM SET wal_level = logical"
    else:
        wrong, mend = "--binlog-row-metadata=NO_LOG", "SET GLOBAL binlog_row_metadata = 'FULL'"
    # What the sink writes to the table, the source finds in the log.
    sql = (
        "CREATE STREAM sent (id INT); CREATE SINK writer WITH (connection = 'shop', table = 'ids', primary_key = 'id') "
    )
    sql += "AS SELECT id FROM sent;" + followed("ids", "id INT PRIMARY KEY")
    project.apply(sql, f'[connections.shop]\n{own.url()}tls = {{ ca_file = "{own.folder}/ca.pem" }}\n')
    own.command.append(wrong)
    with own.running(has_tls=True):
        server = project.up(ROLES)
        wait_for_failure(project, "ids_log", mend)
        server.kill()
    own.command.pop()
    with own.running(has_tls=True):
        server = project.up(ROLES)
        for number in 1, 2:
            server.write("sent", [{"id": number}])
            wait_for_ids(server, "ids", range(1, number + 1))
