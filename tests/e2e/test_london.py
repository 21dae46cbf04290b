"""The London traffic example's pipeline: its sources, its history and its model."""

import gzip
import itertools
import json
import math
from datetime import datetime
from statistics import mean
from zoneinfo import ZoneInfo

import pytest
from connecting import ROLES, Reply, in_turn, wait_for_failure
from harness import wait_until
from london import (
    DISRUPTIONS,
    EXAMPLE,
    SOURCES,
    STATUSES,
    Services,
    disruption,
    install,
    options_of,
    status,
    wait_for_batch,
)

# Ends a series of answers, so that there are no more polls than the test gave.
GO_AWAY = Reply(status=429, headers={"Retry-After": 3600})
DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


@pytest.fixture
def services():
    with Services() as services:
        yield services


def poll(project, services, answers, statuses=()):
    """Returns a server that has polled each answer once."""
    services.replies[DISRUPTIONS] = in_turn(*answers, GO_AWAY)
    services.replies[STATUSES] = in_turn(*statuses, GO_AWAY)
    install(project, services, every="100ms")
    server = project.up(ROLES)
    for path in (DISRUPTIONS, STATUSES):
        wait_until(lambda path=path: any(one.reply is GO_AWAY for one in services.requests[path]), "all polls", 600)
    return server


def assert_history(server, responses, read):
    def listed(rows):
        return sorted(
            (row["id"], row["modified_at"], row["severity"], row["advice"], row["longitude"], row["latitude"])
            for row in rows
        )

    def sent(response):
        return sorted(
            (one["id"], one["lastModifiedTime"], one["severity"], one.get("currentUpdate"), *json.loads(one["point"]))
            for one in response
        )

    times = [row["polled_at"] for row in server.sql("SELECT polled_at FROM poll_times ORDER BY polled_at", read=read)]
    for time, response in zip(times, responses, strict=True):
        sql = "SELECT * FROM disruption_history WHERE polled_at = CAST($1 AS TIMESTAMP)"
        assert listed(server.sql(sql, params=[time], read=read)) == sent(response)
    assert listed(server.sql("SELECT * FROM current_disruptions", read=read)) == sent(responses[-1])

    seen = {}
    for time, response in zip(times, responses, strict=True):
        for one in response:
            seen.setdefault(one["id"], []).append(time)
    assert server.sql("SELECT * FROM lifetimes ORDER BY id", read=read) == [
        {"id": name, "first_seen": polls[0], "last_seen": polls[-1], "polls": len(polls)}
        for name, polls in sorted(seen.items())
    ]


def test_the_real_polls_give_their_versions_and_their_history(project, services, data):
    with gzip.open(data / "tfl/polls-2025-07.jsonl.gz") as lines:
        responses = [json.loads(line)["response"] for line in lines]
    corridors = json.loads((data / "tfl/corridors-response.json").read_text())
    server = poll(project, services, map(Reply, responses), [Reply(corridors)])

    def check(read):
        counts = """SELECT count(*) AS versions, count(DISTINCT id) AS disruptions,
            (SELECT count(*) FROM current_disruptions) AS now, (SELECT count(*) FROM polls) AS polls FROM versions"""
        assert server.sql(counts, read=read) == [{"versions": 842, "disruptions": 195, "now": 71, "polls": 35}]
        assert_history(server, responses, read)
        aside = server.sql("SELECT kind, count(*) AS records FROM system.set_aside GROUP BY kind", read=read)
        assert aside == [{"kind": "duplicate", "records": 2713 - 842}]
        rows = server.sql("SELECT * FROM corridors", read=read)
        assert {row["corridor"]: [[row["west"], row["south"]], [row["east"], row["north"]]] for row in rows} == {
            one["id"]: json.loads(one["bounds"]) for one in corridors
        }

    check("strong")
    project.run("recompute", "--full")
    wait_for_batch(server, "polls", len(responses))
    check("batch")


def test_a_disruption_ends_by_vanishing_and_a_failed_poll_ends_none(project, services):
    works = disruption(1, "2025-07-01T08:00:00Z", ordinal=1, endDateTime="2025-07-01T09:00:00Z")
    crash = disruption(2, "2025-07-01T08:10:00Z", "Serious", ordinal=2, endDateTime="2999-01-01T00:00:00Z")
    eased = crash | {"lastModifiedTime": "2025-07-01T08:40:00Z", "severity": "Moderate"}
    # A cache may also answer with an older version than the last.
    responses = [[works, crash], [eased, works | {"ordinal": 2}], [works], [], [crash, works], []]
    answers = [Reply(response) for response in responses]
    answers[2:2] = [Reply(status=500), Reply(b"<html>Try later</html>")]
    server = poll(project, services, answers)

    assert server.sql("SELECT count(*) AS versions FROM versions", read="strong") == [{"versions": 3}]
    assert_history(server, responses, "strong")
    project.run("recompute")
    wait_for_batch(server, "polls", len(responses))
    assert_history(server, responses, "batch")


@pytest.mark.parametrize("key", ["", "a&b c"])
def test_the_key_is_sent_if_there_is_one_and_a_request_to_wait_is_heeded(project, services, key):
    services.env["TFL_APP_KEY"] = key
    poll(project, services, [], [Reply([status("A1", [[0, 51], [1, 52]])])])
    for source in SOURCES:
        wait_for_failure(project, source, "429")
    requests = services.requests[DISRUPTIONS] + services.requests[STATUSES]
    assert [options_of(request) for request in requests] == [{"app_key": key} if key else {}] * 3


def generated_statuses(server, start, end):
    span = [int(datetime.fromisoformat(time).timestamp() * 1000) for time in (start, end)]
    return server.sql((EXAMPLE / "demo/statuses.sql").read_text(), params=span)


def forecasts(server, hours, read):
    rows = [
        {"corridor": corridor, "weekday": day, "hour": f"{'weekend' if day in DAYS[5:] else 'weekday'} {hour:02}"}
        for corridor, day, hour in hours
    ]
    response = server.post("/v1/models/disrupted/predict", json={"rows": rows, "read": read})
    assert response.status_code == 200, response.text
    return dict(zip(hours, response.json()["predictions"], strict=True))


def test_the_model_recovers_the_rush_hours_and_survives_a_restart(project, services):
    strains = {"a40": 1.0, "a13": 0.6, "a4": -0.6, "a21": -1.8}
    hours = list(itertools.product(strains, DAYS, range(24)))
    rush = (7, 8, 9, 16, 17, 18)

    def truth(corridor, day, hour):
        busy = 2.5 if day in DAYS[:5] and hour in rush else -1 if hour < 5 else 0
        return 1 / (1 + math.exp(2.5 - strains[corridor] - busy))

    install(project, services)
    # With no batch role, no scheduled recompute changes the weights between two looks.
    server = project.up("speed,serving")
    # The clocks go forward halfway, so hours in UTC would smear the pattern.
    history = generated_statuses(server, "2025-03-16T00:00Z", "2025-04-13T00:00Z")
    server.write("statuses", history)
    project.run("recompute")
    wait_for_batch(server, "statuses", len(history))
    fitted = forecasts(server, hours, "strong")
    # The last day is learned online, and is only in the links when the server is killed.
    server.write("statuses", generated_statuses(server, "2025-04-14T00:00Z", "2025-04-15T00:00Z"))
    learned = forecasts(server, hours, "strong")
    assert learned != fitted

    assert mean(abs(learned[hour]["probability"] - truth(*hour)) for hour in hours) < 0.03
    assert mean(learned[hour]["low"] < truth(*hour) < learned[hour]["high"] for hour in hours) > 0.8
    for day in DAYS:
        busy = tuple(hour for hour in range(24) if learned["a40", day, hour]["probability"] > 0.5)
        assert busy == (rush if day in DAYS[:5] else ())

    # The truth above trusts the generator's own idea of London's hours, so check that from outside.
    def share(hour):
        times = [
            (datetime.fromisoformat(one["polled_at"]).astimezone(ZoneInfo("Europe/London")), one) for one in history
        ]
        summer = [one for time, one in times if time.dst() and time.weekday() < 5 and time.hour == hour]
        return mean(one["statusSeverity"] != "Good" for one in summer)

    assert min(share(7), share(9)) > 2 * max(share(6), share(10))

    server.kill()
    assert forecasts(project.up("speed,serving"), hours, "strong") == learned
