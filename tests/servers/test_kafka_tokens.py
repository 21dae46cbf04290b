"""Logging in to Kafka by OAUTHBEARER: with an OAuth 2 issuer's tokens, and with those that Amazon MSK takes."""

import base64
import json
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness import Project, wait_until
from issuer import Issuer
from sales import DAILY, SQL, daily, sales, status, wait_for_links, wait_for_no_failure
from sasl_broker import SaslBroker
from services import aws_environment
from topics import failures, wait_for_answer

PREFIX = "sasl.oauthbearer."


def settings(servers, properties):
    given = {"sasl.mechanism": "OAUTHBEARER", **properties}
    lines = "".join(f'"{name}" = {json.dumps(value)}\n' for name, value in given.items() if value is not None)
    return f'[log.kafka]\nbootstrap_servers = "{servers}"\n[log.kafka.properties]\n{lines}'


def oidc(issuer):
    values = {
        "method": "oidc",
        "client.id": issuer.client_id,
        "client.secret": issuer.secret,
        "token.endpoint.url": issuer.url,
    }
    return {PREFIX + name: value for name, value in values.items()}


def on_kafka(services, properties):
    kafka = services["kafka"]
    tls = {"security.protocol": "sasl_ssl", "ssl.ca.location": kafka["ca_file"]}
    return settings(kafka["sasl_ssl_bootstrap_servers"], tls | properties)


def assert_hidden(secrets, *texts):
    assert not [secret for secret in secrets if any(secret in text for text in texts)]


@pytest.fixture
def issuer(services):
    with Issuer(services) as issuer:
        yield issuer


def test_every_command_works_with_the_tokens_of_an_issuer_on_tls(project, topic, services):
    with Issuer(services, tls=True) as issuer:
        # The token's own claim then says when it expires.
        issuer.states_lifetime = False
        project.env |= {"CLIENT_SECRET": issuer.secret, "BRACKISH_LOG": "debug"}
        properties = oidc(issuer) | {
            PREFIX + "client.secret": "${CLIENT_SECRET}",
            PREFIX + "scope": "read write&more",
            PREFIX + "extensions": "logicalCluster=lkc-1,identityPoolId=pool-2",
            "https.ca.location": services["kafka"]["ca_file"],
        }
        runs = [project.apply(topic.sql(partitions=2), on_kafka(services, properties))]
        runs.append(project.ingest("sales", sales(0, 10)))
        assert (topic.partitions(), project.sql(DAILY)) == (2, daily(sales(0, 10)))

        server = project.up()
        server.write("sales", sales(10, 20))
        topic.send(sales(20, 30))
        wait_for_answer(server, DAILY, daily(sales(0, 30)))
        wait_for_links(server)
        runs.append(project.run("recompute"))
        assert project.sql(DAILY, "batch") == daily(sales(0, 30))
        assert server.stop() == 0

    assert all(form == {"grant_type": "client_credentials", "scope": "read write&more"} for form in issuer.forms)
    output = [run.stdout + run.stderr for run in runs]
    assert_hidden([issuer.secret, *issuer.tokens], server.log.read_text(), *output)


def test_a_server_outlives_its_tokens_and_an_outage_of_the_issuer(project, topic, services, issuer):
    def wait_for_every_token_to_expire():
        expiry = issuer.last_expiry
        wait_until(lambda: time.time() > expiry, "the tokens to expire")

    def assert_reads_and_writes(first):
        def is_written():
            return server.post("/v1/streams/sales/events", json=sales(first, first + 5)).status_code == 200

        # On a busy machine a token may come late. The events have keys, so a second try is harmless.
        wait_until(is_written, "a write")
        topic.send(sales(first + 5, first + 10))
        wait_for_answer(server, DAILY, daily(sales(0, first + 10)), "strong")

    project.apply(topic.sql(partitions=1), on_kafka(services, oidc(issuer)))
    issuer.lifetime, issuer.last_expiry = 4, 0
    server = project.up()
    assert_reads_and_writes(0)
    wait_for_every_token_to_expire()
    assert_reads_and_writes(10)

    issuer.is_down = True
    wait_for_every_token_to_expire()
    wait_until(lambda: "temporarily_unavailable" in failures(status(server)), "the status to name the cause")
    issuer.is_down, issuer.lifetime = False, 3600
    assert_reads_and_writes(20)
    wait_for_links(server)
    wait_for_no_failure(server)
    assert_hidden([issuer.secret, *issuer.tokens], server.log.read_text())


def test_a_login_that_fails_names_its_cause_and_no_secret(project, topic, services, issuer):
    project.apply(topic.sql(partitions=1), on_kafka(services, oidc(issuer)))
    project.env["BRACKISH_LOG"] = "debug"
    # A port that is bound and not listened on refuses connections, and nothing else can take it.
    with socket.socket() as closed, Issuer(services) as forger, Issuer(services, tls=True) as untrusted:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        forger.forges = True
        cases = [
            (oidc(issuer) | {PREFIX + "client.secret": "not-the-secret"}, ["token endpoint", "401", "invalid_client"]),
            (oidc(issuer) | {PREFIX + "token.endpoint.url": nowhere + "/?key=not-the-secret"}, [nowhere, "refused"]),
            (oidc(untrusted), ["token endpoint", "certificate"]),
            (oidc(forger), ["authentication", "invalid_token"]),
        ]

        def refusal(number):
            """Each waits for a time-out, so they run together, in copies of the project."""
            copy = Project(shutil.copytree(project.folder, project.folder.with_name(f"case-{number}")), project.env)
            copy.write("brackish.toml", on_kafka(services, cases[number][0]))
            return copy.refusal("sql", DAILY)

        with ThreadPoolExecutor(len(cases)) as pool:
            messages = list(pool.map(refusal, range(len(cases))))

    for message, (_, causes) in zip(messages, cases, strict=True):
        last = message.splitlines()[-1]
        assert all(cause in last for cause in causes), last
    assert_hidden(["not-the-secret", issuer.secret, forger.secret, untrusted.secret, *forger.tokens], *messages)
    assert untrusted.forms == []


def test_settings_that_cannot_work_are_refused_before_any_request(project, services, issuer):
    project.write("project.sql", SQL)
    # Should a request be made all the same, it comes to the issuer, as the proxy, and does not leave this machine.
    proxy = issuer.url.removesuffix("/token")
    project.env |= {"http_proxy": proxy, "HTTP_PROXY": proxy, "no_proxy": "", "NO_PROXY": ""}
    for change, cause in [
        ({PREFIX + "token.endpoint.url": "http://issuer.invalid/token"}, "https://"),
        ({PREFIX + "client.id": None}, "client.id` is missing"),
        ({PREFIX + "method": None}, PREFIX + "method"),
        ({PREFIX + "method": "default"}, "aws_msk_iam"),
        ({PREFIX + "extensions": "cluster"}, PREFIX + "extensions"),
        ({PREFIX + "config": "principal=me"}, PREFIX + "config"),
        ({"sasl.mechanism": "PLAIN"}, "OAUTHBEARER"),
        ({"https.ca.location": "absent.pem"}, "absent.pem"),
    ]:
        project.write("brackish.toml", on_kafka(services, oidc(issuer) | change))
        refusal = project.refusal("apply")
        assert cause in refusal
        assert issuer.secret not in refusal
    assert issuer.forms == []


def first_login(project, properties):
    with SaslBroker() as broker:
        project.write("project.sql", SQL)
        project.write("brackish.toml", settings(broker.address, {"security.protocol": "sasl_plaintext", **properties}))
        with subprocess.Popen(project.command("apply"), env=project.env) as process:
            try:
                wait_until(lambda: broker.logins or process.poll() is not None, "a login")
            finally:
                process.kill()
        return broker.logins[0]


def test_extensions_go_to_the_broker_with_the_token(project, issuer):
    login = first_login(project, oidc(issuer) | {PREFIX + "extensions": "logicalCluster=lkc-1, identityPoolId=a=b"})
    assert login.pop("auth").removeprefix("Bearer ") in issuer.tokens
    assert login == {"logicalCluster": "lkc-1", "identityPoolId": "a=b"}


@pytest.mark.parametrize("session", [None, "a/session+token=="], ids=["lasting keys", "temporary keys"])
def test_the_token_for_msk_is_the_address_that_botocore_signs(project, monkeypatch, session):
    keys = Credentials("AKIDEXAMPLE", "a/secret+key", session)
    project.env = aws_environment(project, AWS_ACCESS_KEY_ID=keys.access_key, AWS_SECRET_ACCESS_KEY=keys.secret_key)
    project.env |= {"AWS_SESSION_TOKEN": session} if session else {}
    began = datetime.now(UTC).replace(microsecond=0)
    login = first_login(project, {PREFIX + "method": "aws_msk_iam", PREFIX + "region": "eu-west-2"})

    token = login["auth"].removeprefix("Bearer ")
    assert not set(token) & set("+/=")
    ours = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    fields = dict(parse_qsl(ours.query))
    signed = datetime.strptime(fields["X-Amz-Date"], "%Y%m%dT%H%M%S%z")
    assert began <= signed <= datetime.now(UTC)

    # As AWS's aws-msk-iam-sasl-signer-python does it, which adds the user agent after signing.
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: signed)
    request = AWSRequest("GET", "https://kafka.eu-west-2.amazonaws.com/", params={"Action": "kafka-cluster:Connect"})
    SigV4QueryAuth(keys, "kafka-cluster", "eu-west-2", expires=900).add_auth(request)
    theirs = urlsplit(request.url)
    assert ours[:3] == theirs[:3]
    assert sorted(ours.query.split("&")) == sorted([*theirs.query.split("&"), "User-Agent=brackish"])
