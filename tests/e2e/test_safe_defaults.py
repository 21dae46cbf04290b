"""What must be asked for by name, and what a process takes from its surroundings.

0.0.0.0 stands for another host: it is not loopback, and yet reaches only what the test has started.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from clients import COUNT, Client, add_token, add_user
from connecting import Reply, Site
from harness import PATIENCE, Server, wait_until
from sales import SQL, sale
from test_running import TLS, certify

SECRET = "open-sesame"


@pytest.fixture
def site():
    with Site() as site:
        yield site


def afar(url):
    return url.replace("127.0.0.1", "0.0.0.0")


def start(project, *arguments):
    project.servers.append(Server(project.command("up", *arguments), project.folder / "up.log", env=project.env))
    return project.servers[-1]


@pytest.mark.parametrize("addresses", [("0.0.0.0:0", "off"), ("127.0.0.1:0", "0.0.0.0:0")], ids=["http", "postgres"])
def test_an_address_beyond_loopback_needs_tls_or_plain_text_by_name(project, addresses):
    project.apply(SQL)
    add_user(project, "ann", "admin")
    flags = ("--role", "serving", "--listen", addresses[0], "--pg-listen", addresses[1])
    with pytest.raises(AssertionError, match=r"set \[tls\].*--plain-text"):
        start(project, *flags)
    assert start(project, *flags, "--plain-text").url.startswith("http://")
    certify(project)
    project.write("brackish.toml", TLS)
    assert start(project, *flags).url.startswith("https://")


def test_a_token_goes_to_another_host_in_plain_text_only_by_name(project):
    project.apply(SQL)
    add_user(project, "ann", "admin")
    project.env["BRACKISH_TOKEN"] = add_token(project, "ann")
    command = ("--url", afar(project.up("serving").url), "sql", COUNT)
    assert "--plain-text" in project.refusal(*command)
    project.run(*command, "--plain-text")
    project.env["BRACKISH_PLAIN_TEXT"] = "0"
    assert "--plain-text" in project.refusal(*command)
    project.env["BRACKISH_PLAIN_TEXT"] = "1"
    project.run(*command)


# Each with the line that accepts plain text.
EXPOSED = {
    "site": ('[connections.a]\nurl = "http://ada:{secret}@{host}"', "plain_text = true"),
    "kafka": ('[connections.a]\nurl = "kafka://{host}"', 'properties = { "security.protocol" = "plaintext" }'),
    "cassandra": ('[connections.a]\nurl = "cassandra://{host}/k"', "plain_text = true"),
    "its registry": (
        '[connections.a]\nurl = "kafka://{local}"\n[connections.a.schema_registry]\nurl = "http://{host}"',
        "plain_text = true",
    ),
    "registry": ('[schema_registry]\nurl = "http://ada:{secret}@{host}"', "plain_text = true"),
    "links": ('[links.cassandra]\ncontact_points = ["{local}", "{host}"]', "plain_text = true"),
    "log": ('[log.kafka]\nbootstrap_servers = "{local},{host}"', 'properties = { "security.protocol" = "plaintext" }'),
}


@pytest.mark.parametrize("kind", EXPOSED)
def test_a_store_or_connection_beyond_loopback_needs_tls_or_plain_text_by_name(project, site, kind):
    template, acceptance = EXPOSED[kind]
    local = site.url.removeprefix("http://")
    settings = template.format(secret=SECRET, host=afar(local), local=local)
    project.write("project.sql", SQL)
    project.write("brackish.toml", settings)
    refusal = project.refusal("user", "list")
    assert "unencrypted" in refusal and "plain" in refusal and SECRET not in refusal
    project.write("brackish.toml", f"{settings}\n{acceptance}")
    project.run("user", "list")


def test_what_is_meant_for_loopback_does_not_go_to_the_environment_s_proxy(project, site):
    with Site() as proxy:
        project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
        project.env["HTTP_PROXY"] = proxy.url
        site.replies["/"] = Reply([])
        source = "CREATE SOURCE feed INTO sales WITH (connection = 'site');"
        project.apply(SQL + source, f'[connections.site]\nurl = "{site.url}"\nheaders = {{ Key = "{SECRET}" }}')
        server = project.up("serving,connectors")
        wait_until(lambda: site.requests or proxy.requests, "a poll")
        assert not proxy.requests
        project.run("--url", server.url, "sql", COUNT)
        assert not proxy.requests


@pytest.mark.parametrize("table", ["connections.lake", "storage"])
def test_a_bucket_with_its_own_keys_takes_nothing_from_the_environment(project, site, table):
    with Site() as other:
        project.env |= {
            "AWS_ACCESS_KEY_ID": "ambient-id",
            "AWS_SECRET_ACCESS_KEY": "ambient-secret",
            "AWS_SESSION_TOKEN": "ambient-token",
            "AWS_REGION": "ambient-region",
            "AWS_REQUEST_PAYER": "true",
            "AWS_ENDPOINT_URL_S3": other.url,
        }
        options = f'endpoint = "{site.url}", allow_http = true, access_key_id = "own", secret_access_key = "{SECRET}"'
        bucket = f"[{table}]\noptions = {{ {options} }}\n"
        # The site is no bucket, so each fails after its first requests.
        if table == "storage":
            project.apply(SQL, bucket)
            project.refusal("ingest", "sales", "s3://bucket/sales/")
        else:
            project.apply(SQL, bucket + 'url = "s3://bucket/sales"')
            sink = {"sql": "CREATE SINK k WITH (connection = 'lake') AS SELECT id FROM sales"}
            Client(project.up("serving")).call("POST", "/v1/definitions/k/test", sink)
        sent = [str(request.headers) for one in (site, other) for some in one.requests.values() for request in some]
        assert sent and all("Credential=own/" in headers for headers in sent)
        assert not any("ambient" in headers or "payer" in headers for headers in sent)
        assert not other.requests


@pytest.fixture
def mounted(project, tmp_path):
    """Makes `data` a FUSE mount of a local folder, which `statfs` cannot tell from one of sshfs."""
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("mounting needs root and /dev/fuse")
    behind = tmp_path / "behind"
    behind.mkdir()
    project.data.mkdir()
    with subprocess.Popen(["bindfs", "-f", behind, project.data]) as bindfs:
        try:
            wait_until(lambda: project.data.is_mount() or bindfs.poll() is not None, "the mount")
            if not project.data.is_mount():
                pytest.skip("this machine allows no FUSE mount")
            yield behind
        finally:
            bindfs.terminate()


def test_data_on_a_network_file_system_is_refused_unless_accepted_by_name(project, mounted):
    project.write("project.sql", SQL)
    refusal = project.refusal("apply")
    assert "FUSE" in refusal and "allow_network_file_system" in refusal
    assert not list(mounted.iterdir())
    project.apply(SQL, "[storage]\nallow_network_file_system = true")
    project.ingest("sales", [sale(1)])
    assert project.value(COUNT) == 1


@pytest.mark.parametrize("arguments", [["ingest", "sales", "-"], ["up", "--role", "speed"]], ids=["ingest", "speed"])
def test_every_command_raises_its_limit_on_open_files(project, arguments):
    project.apply(SQL)
    command = ["prlimit", "--nofile=100:900", *project.command(*arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        limits = Path(f"/proc/{running.pid}/limits")
        try:
            wait_until(lambda: re.search(r"open files +900 +900 ", limits.read_text()), "the limit to be raised", 20)
        finally:
            running.kill()
            running.wait(PATIENCE)
