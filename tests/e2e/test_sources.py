"""Sources that need no database: an HTTP API that is polled, and a command."""

import itertools
import json
import os
import sys
import threading
from base64 import b64encode
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from connecting import (
    ROLES,
    Reply,
    Site,
    assert_listed,
    described,
    ids,
    in_turn,
    wait_for_failure,
    wait_for_ids,
    wait_for_state,
)
from harness import PATIENCE, wait_until

STREAM = "CREATE STREAM items (id BIGINT NOT NULL, polled_at TIMESTAMP);\n"
NOTHING = Reply([])
SECRET = "open-sesame"


@pytest.fixture
def site():
    with Site() as site:
        yield site


def items(*numbers):
    return [{"id": number} for number in numbers]


def counting():
    """Each poll finds the next number."""
    numbers = itertools.count()
    return lambda _: Reply(items(next(numbers)))


def source(name="feed", into="items", **options):
    options = {"connection": "api", "path": f"/{name}", "every": "100ms", **options}
    listed = ", ".join(f"{key} = '{value}'" for key, value in options.items() if value is not None)
    return f"CREATE SOURCE {name} INTO {into} WITH ({listed});\n"


def api(url):
    return f'[connections.api]\nurl = "{url}"\n'


def program(project, script):
    """The settings of a connection that runs this Python."""
    command = [sys.executable, "-u", str(project.write("feed.py", script))]
    return f"[connections.api]\ncommand = {json.dumps(command)}\n"


def test_polled_records_are_found_in_the_response_and_stamped(project, site):
    pages = [items(1, 2), [], [{"id": "three"}, *items(4)], []]
    site.replies["/v2/feed"] = in_turn(*(Reply({"data": {"items": page}}) for page in pages))
    project.apply(
        STREAM + source(path="/feed?line=red", records="data.items", stamp="polled_at"), api(f"{site.url}/v2")
    )
    server = project.up(ROLES)
    wait_for_ids(server, "items", [1, 2, 4])

    first, second, later = (row["polled_at"] for row in project.sql("SELECT polled_at FROM items ORDER BY id"))
    assert first == second != later
    assert "three" in project.value("SELECT reason FROM system.set_aside")
    assert {request.target for request in site.requests["/v2/feed"]} == {"/v2/feed?line=red"}
    wait_until(lambda: described(project, "feed")["records"] == 4, "the count of records")
    assert described(project, "feed").items() >= {"connection": "api", "state": "running", "failure": None}.items()
    assert server.stop() == 0
    wait_for_state(project, "feed", "stopped")


def test_a_response_may_be_an_array_one_object_or_json_lines(project, site):
    site.replies["/feed"] = in_turn(Reply(items(1, 2)), Reply({"id": 3}), Reply(b'{"id": 4}\n{"id": 5}\n'), NOTHING)
    project.apply(STREAM + source(), api(site.url))
    wait_for_ids(project.up(ROLES), "items", range(1, 6))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(b"slow down", 429), "429"),
        (Reply({"items": items(9)}, 500), "500"),
        (Reply(b"<!DOCTYPE html><p>Sign in</p>", headers={"Content-Type": "text/html"}), "JSON"),
        (Reply(b'{"items": [{"id": 9}, {"i'), "JSON"),
        (Reply({"error": "no such line"}), "items"),
        (Reply(b" \n"), "no body"),
    ],
    ids=["429", "500", "html", "cut short", "no records", "no body"],
)
def test_a_failed_poll_writes_nothing_and_is_in_the_status_until_one_succeeds(project, site, reply, words):
    site.replies["/feed"] = reply
    project.apply(STREAM + source(records="items"), api(site.url))
    server = project.up(ROLES)
    wait_for_failure(project, "feed", words)
    assert any("feed" in json.dumps(one) and words in one["message"] for one in project.status()["failures"])
    assert words in project.run("status").stdout

    site.replies["/feed"] = in_turn(Reply({"items": items(1)}), Reply({"items": []}))
    wait_for_ids(server, "items", [1])
    wait_for_state(project, "feed", "running")
    assert project.status()["failures"] == []
    assert project.value("SELECT count(*) FROM system.set_aside") == 0


def test_failed_polls_back_off_and_honour_retry_after(project, site):
    refusals = [Reply(status=500)] * 3 + [Reply(status=429, headers={"Retry-After": "3"})]
    site.replies["/feed"] = in_turn(*refusals, Reply(items(1)), NOTHING)
    project.apply(STREAM + source(), api(site.url))
    wait_for_ids(project.up(ROLES), "items", [1])
    pauses = [later.arrived - earlier.arrived for earlier, later in itertools.pairwise(site.requests["/feed"][:5])]
    # Least times, which no slowness of the machine can break.
    assert all(pause >= least for pause, least in zip(pauses, [0.25, 0.5, 1, 3], strict=True)), pauses


def test_a_slow_api_times_out_and_holds_up_nothing(project, site):
    released = threading.Event()
    site.replies |= dict.fromkeys(["/slow", "/hasty"], lambda _: released.wait(PATIENCE) and NOTHING)
    site.replies["/feed"] = counting()
    project.apply(STREAM + source() + source("slow", timeout="1h") + source("hasty", timeout="200ms"), api(site.url))
    server = project.up(ROLES)
    try:
        wait_until(lambda: site.requests["/slow"], "the slow poll")
        wait_until(lambda: len(ids(server, "items")) >= 10, "the other source")
        wait_for_failure(project, "hasty", "timed out")
        assert len(site.requests["/slow"]) == 1
        assert server.stop() == 0
    finally:
        released.set()


def test_a_redirect_is_followed_only_within_the_connection(project, site):
    with Site() as other:
        targets = {"away": f"{other.url}/v2/feed", "above": "/private", "near": "/v2/feed"}
        site.replies["/v2/feed"] = in_turn(Reply(items(1)), NOTHING)
        for name, target in targets.items():
            site.replies[f"/v2/{name}"] = Reply(status=302, headers={"Location": target})
        project.apply(STREAM + "".join(map(source, targets)), api(f"{site.url}/v2"))
        wait_for_ids(project.up(ROLES), "items", [1])
        for name in "away", "above":
            wait_for_failure(project, name, "redirect")
        assert not other.requests
        assert "/private" not in site.requests


def test_no_path_leads_out_of_the_connection(project, site):
    with Site() as other:
        address = other.url.removeprefix("http://")
        for path in f"{other.url}/feed", f"//{address}/feed", "/../private", "/a/%2e%2e/%2e%2e/private", "/..\\private":
            project.write("project.sql", STREAM + source(path=path))
            project.write("brackish.toml", api(f"{site.url}/v2"))
            assert "path" in project.refusal("apply")
        assert not other.requests
        assert not site.requests


def test_secrets_reach_the_api_and_nothing_else(project, site):
    project.env |= {"KEY": SECRET, "BRACKISH_LOG": "debug"}
    site.replies["/feed"] = in_turn(Reply(items(1)), lambda request: Reply(request.target.encode(), 403))
    with Site() as gone:
        pass
    keys = 'headers = { "X-Key" = "${KEY}" }\nquery = { key = "${KEY}" }\nusername = "ada"\npassword = "${KEY}"\n'
    settings = api(site.url) + keys + api(gone.url).replace("api", "gone") + keys
    applied = project.apply(STREAM + source(path="/feed?line=red") + source("lost", connection="gone"), settings)
    server = project.up(ROLES)
    wait_for_failure(project, "feed", "403")
    wait_for_state(project, "lost", "failing")

    request, basic = site.requests["/feed"][0], b64encode(f"ada:{SECRET}".encode()).decode()
    assert request.target == f"/feed?line=red&key={SECRET}"
    assert (request.headers["X-Key"], request.headers["Authorization"]) == (SECRET, f"Basic {basic}")
    shown = applied.stdout + applied.stderr + project.run("status").stdout + server.get("/v1/status").text
    assert server.stop() == 0
    stored = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    for secret in SECRET, basic:
        assert secret not in shown
        assert secret.encode() not in stored


def test_a_source_is_paused_changed_and_dropped_while_another_goes_on(project, site):
    site.replies |= {"/feed": counting(), "/moved": NOTHING, "/other": NOTHING}
    rest = STREAM + source("other")
    project.apply(rest + source(), api(site.url))
    server = project.up(ROLES)

    def wait_for_silence(path):
        def is_silent():
            before = len(site.requests[path])
            site.wait_for_requests("/other", 8)
            return len(site.requests[path]) == before

        wait_until(is_silent, f"the polls of {path} to end")

    site.wait_for_requests("/feed", 2)
    project.run("pause", "feed")
    wait_for_state(project, "feed", "paused")
    wait_for_silence("/feed")
    assert server.stop() == 0

    before, server = len(site.requests["/feed"]), project.up(ROLES)
    site.wait_for_requests("/other", 8)
    assert len(site.requests["/feed"]) == before
    assert server.post("/v1/sources/feed/resume").ok
    site.wait_for_requests("/feed", 2)
    for path in "/v1/sources/absent/pause", "/v1/sinks/feed/pause":
        assert server.post(path).status_code == 404
    assert "absent" in project.refusal("pause", "absent")

    project.apply(rest + source(path="/moved"))
    site.wait_for_requests("/moved", 2)
    wait_for_silence("/feed")
    project.apply(rest)
    wait_for_silence("/moved")
    assert [one["name"] for one in project.status()["sources"]] == ["other"]


def test_all_mistakes_in_sources_are_listed_with_their_lines(project, site):
    mistakes = {
        "apj": source("a", connection="apj"),
        "does not apply": source("c", topic="items"),
        "length of time": source("d", every="soon"),
        "incrementing": source("e", connection="shop", path=None, table="orders"),
        "reads from": source("f", connection="lake"),
        "connection": source("g", connection=None),
    }
    others = (
        f'[connections.shop]\nurl = "{site.url.replace("http", "mysql")}/shop"\n[connections.lake]\nurl = "file:a"\n'
    )
    project.write("brackish.toml", api(site.url) + others)
    assert_listed(project, mistakes, STREAM)
    assert_listed(project, {"`items`?": source("a", into="itmes"), "`every`?": source("b", evry="1s")}, STREAM)


@pytest.mark.parametrize(
    "keys",
    [
        f'url = "ftp://ada:{SECRET}@127.0.0.1/"',
        f'url = "mysql://ada:{SECRET}@127.0.0.1:port/shop"',
        f'url = "file:lake"\npasword = "{SECRET}"',
        'url = "file:lake"\ncommand = ["true"]',
        "command = []",
    ],
    ids=["scheme", "port", "key", "both", "empty"],
)
def test_a_wrong_connection_is_refused_without_its_password(project, keys):
    project.write("brackish.toml", f"[connections.api]\n{keys}\n")
    project.write("project.sql", STREAM + source(path=None))
    message = project.refusal("apply")
    assert "api" in message
    assert SECRET not in message


def test_a_command_is_started_again_when_it_exits(project):
    script = """
import pathlib, sys, time
runs = pathlib.Path(__file__).with_name("runs")
run = len(runs.read_text()) if runs.exists() else 0
runs.write_text("x" * (run + 1))
if run == 0:
    print('{"id": 1}\\n\\nnot JSON\\n{"id": 2}', end="")
elif not runs.with_name("mended").exists():
    sys.exit("the feed is closed")
else:
    print('{"id": 3}')
    time.sleep(600)
"""
    project.apply(STREAM + source(path=None), program(project, script))
    server = project.up(ROLES)
    wait_for_ids(server, "items", [1, 2])
    assert project.value("SELECT raw FROM system.set_aside") == "not JSON"
    wait_for_failure(project, "feed", "the feed is closed")
    project.write("mended", "")
    wait_for_ids(server, "items", [1, 2, 3])
    wait_for_state(project, "feed", "running")
    assert server.stop() == 0


def test_a_command_ends_when_its_source_is_paused_or_brackish_stops(project):
    script = "import os, time\nprint('{\"id\": %d}' % os.getpid())\ntime.sleep(600)\n"
    project.apply(STREAM + source(path=None), program(project, script))
    server = project.up(ROLES)

    def has_ended(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes() == b""
        except OSError:
            return True

    [first] = wait_until(lambda: ids(server, "items"), "the command to start")
    project.run("pause", "feed")
    wait_until(lambda: has_ended(first), "the command to end")
    project.run("resume", "feed")
    [second] = wait_until(lambda: set(ids(server, "items")) - {first}, "the command to start again")
    assert server.stop() == 0
    wait_until(lambda: has_ended(second), "the command to end")


def test_each_successful_poll_is_recorded_with_what_it_found(project, site):
    found = [{"id": 1, "note": "dropped"}, {"id": 2}]
    site.replies["/feed"] = in_turn(Reply(found), Reply(b"", 500), Reply(items(3)), NOTHING)
    polls = "CREATE STREAM polls (at TIMESTAMP, count INT, records JSON);\n"
    project.apply(STREAM + polls + source(stamp="polled_at", polls_into="polls", polls_keep="id"), api(site.url))
    server = project.up(ROLES)

    def first_three():
        rows = server.sql("SELECT * FROM polls ORDER BY at LIMIT 3", read="strong")
        return len(rows) == 3 and rows

    rows = wait_until(first_three, "three polls")
    assert [(row["count"], json.loads(row["records"])) for row in rows] == [(2, items(1, 2)), (1, items(3)), (0, [])]
    stamps = server.sql("SELECT DISTINCT polled_at FROM items ORDER BY 1", read="strong")
    assert [row["polled_at"] for row in stamps] == [row["at"] for row in rows[:2]]


def test_polls_go_only_to_a_stream_that_exists(project):
    project.write("brackish.toml", api("http://127.0.0.1:1"))
    assert_listed(project, {"absent": source("a", polls_into="absent")}, STREAM)
    assert_listed(project, {"polls_into": source("a", polls_keep="id")}, STREAM)


def test_every_page_is_read_with_the_connections_secrets(project, site):
    def linked(request):
        links = {
            None: f'</v2/linked?page=9>; rel="last", <{site.url}/v2/linked?page=2,b>; rel="next"',
            "2,b": "<?page=3&key=k>; rel=next",
        }
        page = parse_qs(urlsplit(request.target).query).get("page", [None])[0]
        number = {None: 1, "2,b": 2, "3": 3}[page]
        return Reply(items(number), headers={"Link": links[page]} if page in links else {})

    def by_cursor(request):
        [after] = parse_qs(urlsplit(request.target).query)["after"]
        number, following = {"0": (11, "a&b c"), "a&b c": (12, 7), "7": (13, None)}[after]
        return Reply({"items": items(number), "meta": {"next": following}})

    site.replies |= {
        "/v2/linked": linked,
        "/v2/cursor": by_cursor,
        "/v2/address": Reply({"items": items(21), "next": "/v2/rest"}),
        "/v2/rest": Reply({"items": items(22), "next": ""}),
        "/v2/first": Reply(items(31), headers={"Link": "</v2/second>; rel=next"}),
    }
    sources = [
        source("linked", every="1h", polls_into="polls"),
        source(
            "cursor", every="1h", path="/cursor?after=0", records="items", next_page="meta.next", page_parameter="after"
        ),
        source("address", every="1h", records="items", next_page="next"),
        source("first", every="1h", pages="1"),
    ]
    settings = api(f"{site.url}/v2".replace("//", "//ada:pw@")) + 'query = { key = "k" }\n'
    project.apply(STREAM + "CREATE STREAM polls (count INT);\n" + "".join(sources), settings)
    server = project.up(ROLES)
    assert wait_until(lambda: server.sql("SELECT count FROM polls", read="strong"), "a poll") == [{"count": 3}]
    wait_for_ids(server, "items", [1, 2, 3, 11, 12, 13, 21, 22, 31])
    assert "/v2/second" not in site.requests
    for request in itertools.chain(*site.requests.values()):
        assert parse_qs(urlsplit(request.target).query)["key"] == ["k"]
        assert request.headers["Authorization"] == f"Basic {b64encode(b'ada:pw').decode()}"


def test_a_poll_whose_pages_cannot_all_be_read_writes_nothing(project, site):
    def leading_to(target):
        return Reply(items(1), headers={"Link": f"<{target}>; rel=next"})

    numbers = itertools.count()
    with Site() as other:
        faults = {
            "away": (leading_to(f"{other.url}/v2/feed"), "not below"),
            "above": (leading_to("../private"), "not below"),
            "circle": (leading_to("circle"), "read already"),
            "broken": (leading_to("failing"), "page 2: the server answered 500"),
        }
        if os.environ.get("BRACKISH_TEST_FULL") == "1":
            faults["endless"] = (lambda _: leading_to(f"?page={next(numbers)}"), "limit of 1000 pages")
        site.replies |= {f"/v2/{name}": reply for name, (reply, _) in faults.items()}
        site.replies["/v2/failing"] = Reply(status=500)
        project.apply(STREAM + "".join(source(name, every="1h") for name in faults), api(f"{site.url}/v2"))
        server = project.up(ROLES)
        for name, (_, words) in faults.items():
            wait_for_failure(project, name, words)
        assert ids(server, "items") == []
        assert not other.requests
        assert "/private" not in site.requests


def test_a_record_that_is_too_large_is_set_aside_and_those_after_it_arrive(project, site):
    site.replies["/feed"] = in_turn(Reply([{"id": 1}, {"id": 2, "note": "x" * (17 << 20)}, {"id": 3}]), NOTHING)
    script = """
import time
print('{"id": 4}\\n{"id": 5, "note": "' + "é" * (10 << 20) + '"}\\n{"id": 6}')
time.sleep(600)
"""
    settings = api(site.url) + program(project, script).replace("connections.api", "connections.printer")
    project.apply(STREAM + source() + source("printed", connection="printer", path=None), settings)
    server = project.up(ROLES)
    wait_until(lambda: len(ids(server, "items")) >= 4 or project.status()["failures"], "the other records")
    assert ids(server, "items") == [1, 3, 4, 6]
    assert server.stop() == 0
    project.run("replay")
    aside = project.sql("SELECT reason, raw FROM system.set_aside ORDER BY raw")
    assert [row["raw"][:20] for row in aside] == ['{"id": 2, "note": "x', '{"id": 5, "note": "é']
    assert all("too large" in row["reason"] for row in aside)


@pytest.mark.parametrize("handling", ["default_int_handler", "SIG_IGN"], ids=["ends", "ignores the interrupt"])
def test_no_line_that_a_command_has_printed_is_lost_to_a_pause_or_a_stop(project, handling):
    # It notes each line once that is in the pipe, which it keeps full. The shell makes it a grandchild.
    script = f"""
import itertools, os, signal
signal.signal(signal.SIGINT, signal.{handling})
notes = os.open("printed", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for number in itertools.count(os.getpid() * 10**9):
    os.write(1, b'{{"id": %d}}%s\\n' % (number, b" " * 4000))
    os.write(notes, b"%d\\n" % number)
"""
    command = ["sh", "-c", f"{sys.executable} {project.write('feed.py', script)}; true"]
    project.apply(STREAM + source(path=None), f"[connections.api]\ncommand = {json.dumps(command)}\n")
    server = project.up(ROLES)

    def count():
        return server.sql("SELECT count(*) AS events FROM items", read="strong")[0]["events"]

    def assert_nothing_is_lost():
        written = [row["id"] for row in project.sql("SELECT id FROM items")]
        assert len(written) == len(set(written))
        assert not set(map(int, (project.folder / "printed").read_text().split())) - set(written)

    wait_until(count, "the first lines")
    project.run("pause", "feed")
    assert_nothing_is_lost()
    before = count()
    project.run("resume", "feed")
    wait_until(lambda: count() > before, "more lines")
    assert server.stop() == 0
    assert_nothing_is_lost()
