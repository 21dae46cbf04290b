"""Alerts: when a row fires and resolves, what each kind of receiver gets, and what failures do to that."""

import html
import json
import random
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest
from alerting import (
    HIGH,
    TANKS,
    UnreliableReceiver,
    alert,
    alertmanager,
    fill,
    hook,
    notices,
    saying,
    told,
    wait_for_alert,
    wait_for_notices,
)
from clients import Client, add_token, add_user, problem
from clocks import Clock
from connecting import ROLES, Reply, Site, assert_listed, in_turn
from harness import PATIENCE, wait_until
from sales import STREAM, sale

KILLS = 50
DIVIDING = "SELECT tank, 100 / level AS share FROM tanks WHERE level <> 1"


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def start(project, site):
    def start(*definitions):
        project.apply(TANKS + "".join(definitions), hook(site.url))
        return project.up(ROLES)

    return start


def moment(text):
    return datetime.fromisoformat(text)


def test_a_row_fires_once_when_it_has_stayed_and_resolves_when_it_goes(project, site, start):
    clock = Clock(project)
    server = start(alert(wait="1h"))
    fill(server, steady=11, brief=11, low=1)
    wait_for_alert(server, pending=2, firing=0)
    fill(server, steady=12, brief=1)
    wait_for_alert(server, pending=1, firing=0)

    # The wait goes on across a restart, and begins again for a row that was away.
    server.kill()
    clock.shift("+40m")
    server = project.up(ROLES)
    fill(server, brief=11)
    wait_for_alert(server, pending=2, firing=0)
    assert notices(site) == []
    clock.shift("+70m")
    [fired] = wait_for_notices(site, 1)
    assert fired.keys() == {"alert", "id", "status", "since", "at", "row"}
    assert (fired["alert"], fired["status"], fired["row"]) == ("high", "firing", {"tank": "steady", "level": 12})
    assert moment(fired["at"]) - moment(fired["since"]) >= timedelta(minutes=70)

    assert server.stop() == 0
    server = project.up(ROLES)
    fill(server, steady=13, brief=1)
    wait_for_alert(server, pending=0, firing=1)
    fill(server, steady=1)
    _, resolved = wait_for_notices(site, 2)
    assert resolved == fired | {"status": "resolved", "id": resolved["id"], "at": resolved["at"]}
    assert site.requests["/high"][0].headers["Content-Type"] == "application/json"


def test_a_row_whose_values_change_is_still_the_same_row(site, start):
    queries = {
        "grouped": "SELECT tank, sum(level) AS level FROM changes('tanks') GROUP BY tank",
        "of_a_view": "SELECT * FROM totals WHERE level > 10",
        "of_a_keyed_stream": HIGH,
        "of_all": "SELECT sum(level) AS level FROM tanks HAVING count(*) > 0",
    }
    view = f"CREATE MATERIALIZED VIEW totals AS {queries['grouped']};"
    # With this, a notice about `b` shows that the alert has seen the write which changed `a`.
    queries["of_all"] += " AND count(*) < 3"
    server = start(view, *(alert(name, query, key=None) for name, query in queries.items()))
    fill(server, a=11)
    for name in queries:
        wait_for_notices(site, 1, name)
    fill(server, a=12)
    fill(server, b=13)
    found = {name: told(wait_for_notices(site, 2, name)) for name in queries if name != "of_all"}
    assert found == {name: ["firing a", "firing b"] for name in found}
    fill(server, c=14)
    wait_for_alert(server, "of_all", firing=0, lag=0)
    assert [one["status"] for one in wait_for_notices(site, 2, "of_all")] == ["firing", "resolved"]


def test_silence_fires_as_time_passes_with_no_event(project, site, start):
    clock = Clock(project)
    quiet = """
        CREATE MATERIALIZED VIEW shops AS SELECT shop, max(sold) AS last_sale FROM sales GROUP BY shop;
        CREATE VIEW quiet AS SELECT * FROM shops WHERE last_sale < now() - INTERVAL '1 hour';
    """
    server = start(STREAM, quiet, alert("silent", "SELECT * FROM quiet", key="shop", stale_after="1d"))
    now = datetime.now(UTC).replace(microsecond=0)
    server.write("sales", [sale(0, now - timedelta(days=1)), sale(1, now)])
    assert [one["row"]["shop"] for one in wait_for_notices(site, 1, "silent")] == ["a"]
    clock.shift("+2h")
    assert [one["row"]["shop"] for one in wait_for_notices(site, 2, "silent")] == ["a", "b"]

    # A late event does not take the latest event time back.
    server.write("sales", [sale(2, now - timedelta(days=2))])
    wait_for_notices(site, 3, "silent")
    client, name = Client(server), "brackish_stream_latest_event_time_seconds"
    wait_until(lambda: client.metric(name, stream="sales") == now.timestamp(), "the latest event time")
    project.run("recompute")
    latest = {stream["name"]: stream.get("latest_event_seconds") for stream in project.status()["streams"]}
    assert latest["sales"] == now.timestamp()


def test_no_notice_repeats_or_goes_missing_across_kills(project, site):
    project.apply(TANKS + alert(), hook(site.url))
    receiver = site.replies["/high"] = UnreliableReceiver(seed=1)
    dice = random.Random(2)

    def drain_those_that_fired(server):
        """Only those, since a row that comes and goes between two looks rightly has no notice."""
        if fired := {notice["row"]["tank"]: 0 for notice in receiver.notices()}:
            fill(server, **fired)

    for turn in range(KILLS):
        when = ["before the answer", "at the answer", "at any time"][turn % 3]
        if when != "at any time":
            has_come, may_answer = receiver.hold_next()
        server = project.up(ROLES)
        drain_those_that_fired(server)
        fill(server, **{f"t{turn}": 11})
        if when == "at any time":
            time.sleep(dice.uniform(0, 0.3))
        else:
            assert has_come.wait(PATIENCE)
        if when == "at the answer":
            may_answer.set()
            time.sleep(dice.uniform(0, 0.01))
        server.kill()
        may_answer.set()

    server = project.up(ROLES)
    wait_until(lambda: len({one["row"]["tank"] for one in receiver.notices()}) == KILLS, "every tank to fire")
    drain_those_that_fired(server)
    wait_until(lambda: len(receiver.notices()) >= 2 * KILLS, "every tank to resolve")
    wait_for_alert(server, firing=0, lag=0, records=lambda count: count >= 2 * KILLS)

    stories = defaultdict(list)
    for notice in receiver.notices():
        stories[notice["row"]["tank"]].append(notice["status"])
    assert stories == {f"t{turn}": ["firing", "resolved"] for turn in range(KILLS)}
    assert receiver.repeats and all(repeat == receiver.kept[repeat["id"]] for repeat in receiver.repeats)
    assert {row["id"] for row in server.sql("SELECT id FROM system.alerts WHERE delivered")} == receiver.kept.keys()


def test_rows_are_judged_while_the_receiver_is_down_and_told_in_order_later(project, site):
    project.apply(TANKS + alert(path=None), hook(f"{site.url}/secret-path"))
    site.replies["/secret-path"] = Reply(status=500)
    server = project.up(ROLES)
    for count, level in enumerate([11, 1, 12], 1):
        fill(server, a=level)
        wait_for_alert(server, lag=count, records=0)
    wait_for_alert(server, state="failing", failure=saying("500"))
    # A Slack webhook's address is its password.
    assert "secret-path" not in server.get("/v1/status").text + server.log.read_text()
    assert server.sql("SELECT count(*) AS n FROM system.alerts WHERE NOT delivered") == [{"n": 3}]

    site.replies["/secret-path"] = Reply()
    sent = wait_for_notices(site, 3, "secret-path")
    assert told(sent) == ["firing a", "resolved a", "firing a"]
    wait_for_alert(server, state="running", failure=None, lag=0, records=3)
    history = project.sql("SELECT * FROM system.alerts ORDER BY at")
    assert [row | {"row": json.loads(row["row"])} for row in history] == [
        notice | {"error": None, "delivered": True} for notice in sent
    ]


def test_a_query_that_cannot_be_judged_is_told_and_its_rows_stay_as_they_were(site, start):
    server = start(alert(query=DIVIDING))
    client = Client(server)
    fill(server, a=2)
    wait_for_notices(site, 1)
    fill(server, b=0)
    _, trouble = wait_for_notices(site, 2)
    assert trouble["row"] == {} and "zero" in trouble["error"]
    wait_until(lambda: client.metric("brackish_alert_error", name="high") == 1, "the metric")
    assert "zero" in json.dumps(client.get("/v1/status")["failures"])

    # One cause takes another's place, with no moment between them.
    fill(server, a=1, **{f"t{number}": 2 for number in range(1001)})
    fill(server, b=2)
    wait_for_alert(server, error=saying("limit of 1000"), firing=1)
    assert len(notices(site)) == 2
    fill(server, b=0)
    fill(server, **{f"t{number}": 1 for number in range(1001)})
    fill(server, b=2)
    assert told(wait_for_notices(site, 5)) == ["firing a", "firing error", "resolved error", "resolved a", "firing b"]
    wait_until(lambda: client.metric("brackish_alert_error", name="high") == 0, "the metric")


def test_data_that_stands_still_is_too_stale_to_judge(project, site, start):
    site.replies["/pumps"] = Reply([{"tank": "a", "level": 11}])
    pumps = """
        CREATE STREAM pumps (tank TEXT PRIMARY KEY, level INT);
        CREATE SOURCE poller INTO pumps WITH (connection = 'hook', path = '/pumps', every = '200ms');
    """
    server = start(pumps, alert(stale_after="2s"), alert("pumping", "SELECT * FROM pumps", stale_after="2s"))
    fill(server, a=11)
    causes = {"high": "`tanks` is paused", "pumping": "`poller` is failing"}
    for name in causes:
        wait_for_alert(server, name, firing=1)

    site.replies["/pumps"] = Reply(status=500)
    project.run("pause", "tanks")
    for name, cause in causes.items():
        wait_for_alert(server, name, error=saying(f"too stale to judge: {cause}"), firing=1)
    site.replies["/pumps"] = Reply([])
    project.run("resume", "tanks")

    # On a busy machine a query may take over `stale_after`, which is told in the same way.
    for name in causes:
        wait_until(lambda name=name: told(notices(site, name))[-1:] == ["resolved error"], f"{name} to recover")
        story = told(notices(site, name))
        assert "firing error" in story and [one for one in story if "error" not in one] == ["firing a"]


def test_rows_and_history_have_limits(site, start):
    many = "SELECT value FROM range(1001), tanks WHERE value < level"
    wide = f"SELECT tank, repeat('x', {1 << 20}) AS text FROM tanks"
    server = start(alert("many", many, key="value", connection=None, path=None), alert("wide", wide))
    fill(server, a=1000)
    wait_for_alert(server, "many", firing=1000, records=1000)
    assert "1048576 bytes" in wait_for_notices(site, 1, "wide")[0]["error"]
    fill(server, a=1001)
    wait_for_alert(server, "many", error=saying("limit of 1000"), firing=1000, records=1001)
    fill(server, a=600)
    wait_for_alert(server, "many", error=None, firing=600, records=1402)
    history = "SELECT status, count(*) AS n FROM system.alerts WHERE alert = 'many' GROUP BY 1 ORDER BY 1"
    assert server.sql(history) == [{"status": "firing", "n": 599}, {"status": "resolved", "n": 401}]


def test_judging_stops_while_too_much_waits_for_the_receiver(site, start):
    site.replies["/high"] = Reply(status=500)
    # Eight of these notices are within 8 MiB, and nine are not.
    server = start(alert(query="SELECT tank, level, repeat('x', 1000000) AS text FROM tanks", key="level"))
    for level in range(5):
        fill(server, a=level)
        wait_for_alert(server, lag=lambda lag, level=level: lag >= 2 * level + 1)
    wait_for_alert(server, error=saying("wait for the receiver"), lag=10)
    fill(server, a=5)
    site.replies["/high"] = Reply()
    assert told(wait_for_notices(site, 13)[9:]) == ["firing error", "resolved error", "resolved a", "firing a"]


def test_a_request_that_is_too_large_is_split(site, start):
    site.replies["/high"] = lambda request: Reply(status=413 if len(json.loads(request.body)) > 2 else 200)
    server = start(alert(query=f"{HIGH} AND (SELECT count(*) FROM tanks) = 4"))
    fill(server, a=11, b=11, c=11, d=11)
    assert told(wait_for_notices(site, 4)) == [f"firing {tank}" for tank in "abcd"]


def test_slack_gets_users_text_as_text(site, start):
    site.replies["/high"] = in_turn(Reply(b"rate_limited", 429, {"Retry-After": 1}), Reply(b"ok"))
    names = ["<!channel> & <https://example.com|*this*> &lt;", "two\n[RESOLVED] lines"]
    names += [f"{number} {'&' * 5000}" for number in range(12)]
    query = f"{HIGH} AND (SELECT count(*) FROM tanks) = {len(names)}"
    fill(server := start(alert(query=query, format="slack")), **dict.fromkeys(names, 11))
    wait_for_alert(server, records=len(names))

    refused, *accepted = site.requests["/high"]
    assert accepted[0].arrived - refused.arrived >= 1
    lines = []
    for body in (json.loads(request.body) for request in accepted):
        text = body.pop("text")
        assert len(text) <= 40_000 and not {"<", ">"} & set(text)
        assert body == {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        lines += html.unescape(text).split("\n")
    assert len(lines) == len(names) and all(line.startswith("[FIRING] high, since 2") for line in lines)
    assert sum(line.endswith("&…") for line in lines) == 12
    for name in names[0], "two [RESOLVED] lines":
        assert sum(f"tank = {name}" in line and "level = 11" in line for line in lines) == 1


def test_a_real_alertmanager_follows_the_rows(project, tmp_path):
    # Alertmanager refuses a label with a space or a leading digit, and `alertname` is taken.
    query = f"""SELECT tank, share, 'x' AS "1st name", 'y' AS alertname FROM ({DIVIDING})"""
    sql = TANKS + alert(query=query, key='tank, "1st name", alertname', format="alertmanager", path="/api/v2/alerts")
    a, b = ({"alertname": "high", "tank": tank, "_1st_name": "x", "_alertname": "y"} for tank in ("a", 'b "ø"'))
    with alertmanager(tmp_path / "first") as receiver:
        project.apply(sql, hook(receiver.url))
        server = project.up(ROLES)
        fill(server, a=2, **{b["tank"]: 4})
        first, second = receiver.wait_for(a, b)
        assert (first["annotations"]["share"], second["annotations"]["share"]) == ("50", "25")
        fill(server, c=0)
        *_, trouble = receiver.wait_for(a, b, {"alertname": "high", "brackish_error": "true"})
        assert "zero" in trouble["annotations"]["error"]
        fill(server, a=1)
        fill(server, c=1)
        receiver.wait_for(b)
        fill(server, a=5)
        again, _ = receiver.wait_for(a, b)
        assert again["annotations"]["share"] == "20" and moment(again["startsAt"]) > moment(first["startsAt"])
        wait_for_alert(server, lag=0, records=6)

    # It keeps alerts only in memory, so another one knows of them only by a reminder.
    with alertmanager(tmp_path / "second") as receiver:
        project.write("brackish.toml", hook(receiver.url))
        assert receiver.wait_for(a, b)[1]["startsAt"] == second["startsAt"]


def test_a_paused_alert_judges_nothing_until_it_is_resumed(project, site, start):
    server = start(alert(), alert("witness"), alert("slow", wait="1d"))
    client = Client(server)
    fill(server, a=11)
    wait_for_alert(server, records=1)

    def metrics():
        rows = [client.metric("brackish_alert_rows", name=name, state=state) for name, state in counted]
        return [*rows, client.metric("brackish_connector_up", name="high", kind="alert")]

    counted = [("high", "firing"), ("high", "pending"), ("slow", "pending")]
    wait_until(lambda: metrics() == [1, 0, 1, 1], "the metrics")
    assert "1 firing, 0 pending; 1 notice delivered" in project.run("status").stdout

    project.run("pause", "high")
    assert client.call("POST", "/v1/alerts/high/pause") == {"name": "high", "paused": True, "changed": False}
    server.kill()
    server = project.up(ROLES)
    client = Client(server)
    wait_for_notices(site, 1, "witness")
    fill(server, a=1)
    wait_for_notices(site, 2, "witness")
    wait_for_alert(server, state="paused", firing=1)
    wait_until(lambda: metrics() == [1, 0, 0, 0], "the metrics")
    assert told(notices(site)) == ["firing a"]
    assert client.call("POST", "/v1/alerts/high/resume")["changed"]
    assert told(wait_for_notices(site, 2)) == ["firing a", "resolved a"]
    problem(client.send("POST", "/v1/alerts/tanks/pause"), 404)


def test_a_changed_alert_keeps_its_rows_and_a_dropped_one_resolves_nothing(project, site, start):
    server = start(alert())
    fill(server, a=11, b=21)
    wait_for_notices(site, 2)
    project.apply(TANKS + alert(query=HIGH.replace("10", "20")))
    assert told(wait_for_notices(site, 3)[2:]) == ["resolved a"]
    project.apply(TANKS)
    assert project.sql("SELECT * FROM system.alerts") == []
    project.run("rollback")
    fill(server, c=22)
    assert told(wait_for_notices(site, 4)[2:]) == ["resolved a", "firing c"]


def test_editors_define_alerts_on_the_connections_that_let_them(project, site):
    rights = {"hook": "['write']", "polled": "['read']", "private": "false"}
    settings = [f"[connections.{name}]\nurl = '{site.url}'\neditors = {right}\n" for name, right in rights.items()]
    project.apply(TANKS, "".join(settings))
    project.ingest("tanks", [{"tank": "a", "level": 11}])
    server, clients = project.up(ROLES), []
    for name, role in {"ann": "admin", "ed": "editor", "eve": "editor", "vic": "viewer"}.items():
        add_user(project, name, role)
        clients.append(Client(server, add_token(project, name)))
    ann, ed, eve, vic = clients

    problem(vic.define("high", alert()), 403)
    for connection in "polled", "private":
        sql = alert(connection=connection)
        assert connection in problem(ed.define("high", sql), 403)
        problem(ed.send("POST", "/v1/definitions/high/test", {"sql": sql}), 403)
        assert ann.define("high", sql, dry_run="true").ok
    assert ed.call("POST", "/v1/definitions/high/test", {"sql": alert()})["ok"]
    assert ed.define("inside", alert("inside", connection=None, path=None)).status_code == 201
    made = ed.define("high", alert(), paused="true").json()["definition"]
    assert (made["kind"], made["owner"], made["reads"]) == ("alert", "ed", ["tanks"])
    wait_until(lambda: vic.sql("SELECT alert FROM system.alerts") == [{"alert": "inside"}], "a notice")
    assert not any(request.body for request in site.requests["/high"])

    problem(eve.send("POST", "/v1/alerts/high/resume"), 403)
    problem(eve.send("DELETE", "/v1/definitions/high"), 403)
    ed.call("POST", "/v1/alerts/high/resume")
    wait_until(lambda: any(b"firing" in request.body for request in list(site.requests["/high"])), "a notice")

    def state():
        return {one["name"]: one["state"] for one in ann.get("/v1/status")["alerts"]}["high"]

    project.run("user", "set", "ed", "--role", "viewer")
    wait_until(lambda: state() == "paused", "the alert to lose its owner's rights")
    assert ann.send("DELETE", "/v1/definitions/high").ok


def test_mistakes_in_alerts_are_listed(project):
    project.write("brackish.toml", hook("http://127.0.0.1:1/base") + "[connections.lake]\nurl = 'file:lake'\n")
    mistakes = {
        "has no [connections.nope]": alert("a", connection="nope"),
        "an alert posts to an HTTP connection": alert("b", connection="lake", path=None),
        "the choices are 'json', 'slack' and 'alertmanager'": alert("c", format="teams"),
        "did you mean `tank`?": alert("d", key="tnk"),
        "for: must be a length of time": alert("e", wait="soon"),
        "every: must be a length of time": alert("f", every="0s"),
        "`path` does not apply here": alert("g", connection=None),
        "path:": alert("h", path="/../other"),
    }
    assert_listed(project, mistakes, TANKS)
    project.apply(TANKS + alert())
    assert "did you mean `high`" not in project.refusal("sql", "SELECT * FROM high")
