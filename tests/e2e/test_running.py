"""A server on a network: TLS, stopping, its log, and the project's pages."""

import json
import signal
from contextlib import suppress

import psycopg
import pytest
import requests
import trustme
from clients import (
    COUNT,
    ENDLESS,
    WRITE,
    Client,
    add_token,
    add_user,
    answer_on,
    connect,
    login_refusal,
    open_socket,
    password_of,
    request_head,
    wait_for_work,
)
from harness import PATIENCE, wait_until
from sales import SQL, sale

TLS = '[tls]\ncertificate = "server.pem"\nkey = "server.key"'


def certify(project):
    """Returns the file of the authority."""
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    project.write("server.pem", leaf.cert_chain_pems[0].bytes())
    project.write("server.key", leaf.private_key_pem.bytes())
    return str(project.write("ca.pem", authority.cert_pem.bytes()))


def test_tls_is_spoken_and_required_on_both_ports(project):
    ca = certify(project)
    project.apply(SQL, TLS)
    add_user(project, "ann", "admin")
    server, credentials = project.up("serving"), ("ann", password_of("ann"))
    client = Client(server, ca=ca).log_in("ann")
    assert server.url.startswith("https://") and "; secure" in client.cookie.lower()
    client.call("POST", WRITE, sale(1), headers={"Origin": server.url})
    with pytest.raises(requests.exceptions.SSLError):
        Client(server).get("/healthz")
    with open_socket(server.url) as plain, suppress(ConnectionResetError):
        plain.sendall(request_head(server, "GET", "/healthz"))
        assert b"200 OK" not in plain.recv(1000)

    with connect(server, *credentials, sslmode="verify-full", sslrootcert=ca) as connection:
        connection.execute("SET brackish.read = 'strong'")
        assert connection.pgconn.ssl_in_use and connection.execute(COUNT).fetchone() == (1,)
    assert "TLS" in login_refusal(server, *credentials, sslmode="disable")

    project.env["BRACKISH_TOKEN"] = add_token(project, "ann")
    assert project.run("--url", server.url, "--ca", ca, "sql", "--format", "csv", COUNT).stdout.split() == ["n", "1"]
    assert "certificate" in project.refusal("--url", server.url, "sql", COUNT).lower()


def test_a_certificate_that_cannot_be_used_stops_the_start(project):
    certify(project)
    project.apply(SQL, TLS)
    start = ("up", "--listen", "127.0.0.1:0")
    project.write("server.key", trustme.CA().private_key_pem.bytes())
    assert "key" in project.refusal(*start).lower()
    (project.folder / "server.pem").unlink()
    assert "server.pem" in project.refusal(*start)


def test_the_postgres_port_can_be_off(project):
    project.apply(SQL)
    server = project.up("serving", "--pg-listen", "off")
    assert server.sql(COUNT) == [{"n": 0}]
    server.process.terminate()
    assert server.process.stdout.read() == ""


def is_refusing(url):
    try:
        open_socket(url).close()
    except ConnectionError:
        return True
    return False


def test_sigterm_lets_a_write_finish_and_ends_the_rest(project):
    project.apply(SQL)
    server, body = project.up(), json.dumps(sale(1)).encode()
    with open_socket(server.url) as writing, Client(server).subscribe(COUNT) as events, connect(server) as idle:
        assert next(events)[0] == "result"
        writing.sendall(request_head(server, "POST", WRITE, Content_Length=len(body), Expect="100-continue"))
        assert b"100 Continue" in writing.recv(1000)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_refusing(server.url) and is_refusing(server.pg), "the ports to close")
        assert "result" not in [name for name, _ in events]
        writing.sendall(body)
        status, _, text = answer_on(writing)
        assert (status, json.loads(text)["accepted"]) == (200, 1)
        assert server.process.wait(PATIENCE) == 0
        with pytest.raises(psycopg.OperationalError):
            idle.execute(COUNT)
    assert project.value(COUNT) == 1 and "panicked" not in server.log.read_text()


def test_sigterm_does_not_wait_for_ever(project):
    project.apply(SQL, '[limits]\nquery_time = "1h"')
    server = project.up()
    with connect(server) as connection:
        connection.pgconn.send_query(ENDLESS.encode())
        wait_for_work(server)
        assert server.stop() == 0
        connection.close()


def test_each_line_of_the_log_is_json_and_requests_are_in_it(project):
    project.apply(SQL)
    add_user(project, "ann", "admin")
    token = add_token(project, "ann")
    # `up` warns of this.
    project.write("project.sql", SQL + "CREATE VIEW later AS SELECT 1;")
    project.env |= {"BRACKISH_LOG_FORMAT": "json", "BRACKISH_LOG": "brackish=debug"}
    server = project.up()
    Client(server, token).get("/v1/views/no%0Asuch", status=404)
    Client(server).call("POST", "/v1/session", {"name": "two\nlines", "password": "not this one"}, 401)
    assert server.stop() == 0
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert all({"timestamp", "level"} <= line.keys() for line in lines)
    [request] = [fields for line in lines if (fields := line.get("fields", line)).get("status") == 404]
    assert (request["method"], request["account"]) == ("GET", "ann") and request["route"].startswith("/v1/views/{")


def test_a_projects_pages_are_public_and_nothing_beside_them(project):
    public = project.folder / "public"
    (public / "deep").mkdir(parents=True)
    for name, text in {"index.html": "<p>top", "deep/index.html": "<p>deep", "a b.js": "1", ".env": "hidden"}.items():
        (public / name).write_text(text)
    (public / "link.txt").symlink_to(project.write("private.txt", "hidden"))
    (public / "up").symlink_to(project.folder)
    project.apply(SQL, '[pages.settings]\ntiles = "${NO_SUCH_VARIABLE:-plain}/{z}"\nzoom = 3')
    add_user(project, "ann", "admin")
    client = Client(project.up("serving"))
    assert [client.send("GET", path).text for path in ("/app", "/app/", "/app/deep/")] == ["<p>top"] * 2 + ["<p>deep"]
    assert "javascript" in client.send("GET", "/app/a%20b.js").headers["Content-Type"]
    assert client.get("/app/settings.json") == {"tiles": "plain/{z}", "zoom": 3}
    outside = ["../private.txt", "%2e%2e/private.txt", "..%2fprivate.txt", project.folder / "private.txt"]
    for path in [".env", "%2eenv", "link.txt", "up/private.txt", "absent", "%00", *outside]:
        # `requests` would tidy the path.
        with open_socket(client.server.url) as connection:
            connection.sendall(request_head(client.server, "GET", f"/app/{path}"))
            status, _, text = answer_on(connection)
            assert status in (400, 404) and "hidden" not in text, path
