"""A write that is tried again counts once, with no dedup key."""

import json

import requests
from connecting import Reply, Site
from harness import PATIENCE
from retrying import check_that_retries_count_once, write
from sales import DAILY, SQL, daily, sales

KEYLESS = SQL.replace(", dedup_key = 'id'", "")


def test_retries_count_once_across_kills_and_processes(project):
    project.apply(KEYLESS)
    check_that_retries_count_once(project)


def test_a_key_belongs_to_its_account_and_has_a_limit(project):
    project.apply(KEYLESS)
    tokens = []
    for name in ["ann", "bob"]:
        project.run("user", "add", name, "--role", "admin", stdin="a long password\n")
        tokens.append(project.run("token", "create", "tills", "--user", name).stdout.strip())
    server = project.up("serving")
    for number, token in enumerate(tokens):
        assert write(server, "1", sales(number, number + 1), Authorization=f"Bearer {token}").status_code == 200
    for key in ["", "k" * 256, "é"]:
        refused = write(server, key, sales(5, 6), Authorization=f"Bearer {tokens[0]}")
        assert (refused.status_code, "1 to 255 printable" in refused.text) == (400, True)
    assert project.sql(DAILY) == daily(sales(0, 2))


def test_ingest_tries_again_when_a_proxy_loses_the_answer(project):
    project.apply(KEYLESS)
    server, path = project.up("serving"), "/v1/streams/sales/events"

    def forward(request):
        with requests.Session() as http:
            http.trust_env = False
            headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
            answer = http.post(server.url + request.target, data=request.body, headers=headers, timeout=PATIENCE)
        return Reply(b"", 504) if len(proxy.requests[path]) == 1 else Reply(answer.content, answer.status_code)

    with Site() as proxy:
        proxy.replies[path] = forward
        project.run("--url", proxy.url, "ingest", "sales", "-", stdin="\n".join(map(json.dumps, sales(0, 5000))))
        assert len(proxy.requests[path]) == 2
    assert project.sql(DAILY) == daily(sales(0, 5000))
