"""Following one piece of work through the log."""

import json

from harness import wait_until

SQL = """
CREATE STREAM clicks (page TEXT);
CREATE MATERIALIZED VIEW pages AS SELECT page, count(*) AS clicks FROM clicks GROUP BY page;
"""
COUNT = "SELECT sum(clicks) AS clicks FROM pages"
DEBUG = {"BRACKISH_LOG_FORMAT": "json", "BRACKISH_LOG": "brackish=debug"}


def ended(server):
    """For each span that has ended: itself, after those that it was in."""
    whole_lines = server.log.read_text().split("\n")[:-1]
    lines = [line for line in map(json.loads, whole_lines) if "time.busy" in line]
    return [[*line.get("spans", []), line["span"]] for line in lines]


def paths(spans):
    return {"/".join(span["name"] for span in nested) for nested in spans}


def test_the_parts_of_one_request_share_its_id(project):
    project.apply(SQL)
    project.env |= DEBUG
    server = project.up("serving")
    server.write("clicks", [{"page": "a"}, {"page": "b"}])
    assert server.sql(COUNT, read="strong") == [{"clicks": 2}]
    assert server.stop() == 0

    def parts_of(route):
        [own] = {nested[0]["id"] for nested in ended(server) if nested[0].get("route", "").endswith(route)}
        return [nested for nested in ended(server) if nested[0].get("id") == own]

    write = parts_of("/events")
    assert paths(write) == {"request", "request/write"}
    assert (write[0][-1]["stream"], write[0][-1]["records"]) == ("clicks", 2)
    assert paths(parts_of("/v1/sql")) >= {f"request/query/{part}" for part in ("plan", "catch_up", "run")}


def test_links_and_the_rounds_of_a_recompute_have_spans(project):
    project.apply(SQL, '[batch]\nrecompute_every = "1s"')
    project.ingest("clicks", [{"page": "a"}])
    project.env |= DEBUG
    speed = project.up("speed")
    wait_until(lambda: "link" in paths(ended(speed)), "a link")
    batch = project.up("batch")
    wait_until(lambda: "recompute/stream/round" in paths(ended(batch)), "a round")


def test_spans_are_not_logged_by_default(project):
    project.apply(SQL)
    project.env |= {"BRACKISH_LOG_FORMAT": "json"}
    server = project.up("serving")
    server.write("clicks", [{"page": "a"}])
    assert server.stop() == 0
    assert server.log.read_text() and not ended(server)
