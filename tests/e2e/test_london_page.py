"""The London traffic example's page, in Chromium, as `brackish demo` serves it."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from connecting import Reply
from harness import wait_until
from london import DISRUPTIONS, SOURCES, STATUSES, Services, demo, disruption, for_browser, status, wait_for_batch
from playwright.sync_api import expect

pytest_plugins = ["browser"]

SEGMENTS = [[[-0.203, 51.55], [-0.2, 51.551]], [[-0.2, 51.551], [-0.196, 51.55]]]
AREA = {"type": "Polygon", "coordinates": [[[0.0, 51.45], [0.01, 51.45], [0.005, 51.456], [0.0, 51.45]]]}
MARKUP = "<img src=x onerror=\"throw 'ran'\">"
STREETS = [{"name": "KILBURN LANE", "closure": "Closed", "segments": [{"lineString": json.dumps(s)} for s in SEGMENTS]}]
CRASH = disruption(
    10, "2025-07-02T07:00:00Z", "Serious", (-0.2, 51.551), streets=STREETS, geometry=AREA, currentUpdate="Avoid it."
)
FLOOD = disruption(2, "2025-07-02T06:00:00Z", "Moderate", (0.005, 51.452), geometry=AREA, comments=MARKUP)
WORKS = disruption(3, "2025-06-01T06:00:00Z", point=(-0.3, 51.42), location=MARKUP)
NAMES = {"crash": CRASH["location"], "flood": FLOOD["location"], "works": MARKUP}

# The router's way from Ealing to Highgate crosses the first four, and a straight line the last alone.
# Each has its bounds, and in how many of ten polls it is disrupted at eight on a weekday.
CORRIDORS = {
    "A40": ([[-0.35, 51.53], [-0.28, 51.54]], 8),
    "Ring": ([[-0.35, 51.53], [-0.28, 51.54]], 7),
    "A406": ([[-0.27, 51.56], [-0.22, 51.59]], 4),
    "A1": ([[-0.21, 51.565], [-0.19, 51.6]], 1),
    "A5": ([[-0.24, 51.52], [-0.2, 51.545]], 9),
}


@pytest.fixture
def services():
    with Services() as services:
        services.replies[DISRUPTIONS] = Reply([CRASH, FLOOD, WORKS])
        services.replies[STATUSES] = Reply([status(name, bounds) for name, (bounds, _) in CORRIDORS.items()])
        yield services


@pytest.fixture
def server(tmp_path, services):
    """The demo after one poll of each source. It makes no more."""
    with demo(tmp_path, services) as server:
        for view, source in zip(("poll_times", "corridors"), SOURCES, strict=True):
            wait_until(lambda view=view: server.sql(f"SELECT * FROM {view}"), f"a poll by {source}")
            assert server.post(f"/v1/sources/{source}/pause").ok
        yield server


def visit(windows, server, services, **options):
    """The browser is not in London's zone. Beside the server, it may reach the stand-ins and nothing else."""
    page = windows.open(f"{server.url}/healthz", timezone_id="America/New_York", **options)
    page.route(f"{services.url}/**", lambda route: route.continue_())
    page.goto(f"{server.url}/app/")
    return page


def write_poll(server, time, disruptions):
    if disruptions:
        server.write("disruptions", disruptions)
    listed = [{key: one[key] for key in ("id", "lastModifiedTime")} for one in disruptions]
    server.write("polls", [{"at": time, "count": len(listed), "records": listed}])


def expect_listed(page, *names):
    expect(page.locator("#disruptions td button")).to_have_text([NAMES[name] for name in names])
    expect(page.locator(".marker")).to_have_count(len(names))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_choosing_a_marker_or_a_row_draws_its_streets_or_its_area(windows, server, services):
    page = visit(windows, server, services)
    expect_listed(page, "crash", "flood", "works")
    expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
    expect(page.locator(".landmark")).to_have_count(0)
    expect(page.locator("footer")).to_contain_text(re.compile("Powered by TfL Open Data.*OpenStreetMap", re.DOTALL))
    expect(page.locator("#generated")).to_be_hidden()

    page.locator(".marker.serious").click()
    expect(page.locator(".segment")).to_have_count(2)
    expect(page.locator(".area")).to_have_count(0)
    expect(page.locator("#details")).to_contain_text(re.compile("Avoid it.*2 Jul 2025, 08:00.*KILBURN LANE · Closed"))
    expect(page.locator("tr.chosen")).to_contain_text(NAMES["crash"])
    # The segments meet at the disruption's point, one from the west and one from the east.
    west, east, marker = (
        one.bounding_box() for one in [*page.locator(".segment").all(), page.locator(".marker.chosen")]
    )
    middle = marker["x"] + marker["width"] / 2
    assert west["x"] + 30 < middle < east["x"] + east["width"] - 30
    assert (west["x"] + west["width"], east["x"]) == pytest.approx((middle, middle), abs=20)

    page.get_by_role("cell", name="Moderate").click()
    expect(page.locator(".area")).to_have_count(1)
    expect(page.locator(".segment")).to_have_count(0)
    expect(page.locator("#details")).to_contain_text(MARKUP)
    page.locator("#disruptions td button").last.press("Enter")
    expect(page.locator("#details")).to_contain_text("no streets or area")
    expect(page.locator(".area")).to_have_count(0)
    press(page, "Close the details")
    expect(page.locator("#details")).to_be_hidden()
    expect(page.locator(".marker.serious")).not_to_be_in_viewport()
    press(page, "All London")
    expect(page.locator(".marker.serious")).to_be_in_viewport()

    press(page, "Severity")
    expect_listed(page, "works", "flood", "crash")
    press(page, "Updated")
    press(page, "Updated")
    expect_listed(page, "crash", "flood", "works")
    press(page, "Location")
    expect_listed(page, "flood", "crash", "works")


def test_the_page_follows_new_polls_and_moves_back_in_time(windows, server, services):
    slight = CRASH | {"lastModifiedTime": "2025-07-01T06:00:00Z", "severity": "Minimal", "currentUpdate": "Slow."}
    write_poll(server, "2025-07-01T07:00:00.250001Z", [slight | {"streets": []}, WORKS])
    write_poll(server, "2025-07-01T08:00:00Z", [])
    write_poll(server, "2025-07-02T08:00:00Z", [FLOOD])
    page = visit(windows, server, services)
    page.locator(".marker.serious").click()
    expect(page.locator(".segment")).to_have_count(2)

    clock = page.get_by_label("Moment shown")
    clock.fill("2025-07-01T08:59:59")
    expect(page.locator("#moment")).to_have_text("History: the poll of 1 Jul 2025, 08:00:00")
    expect_listed(page, "works", "crash")
    expect(page.locator(".marker.serious")).to_have_count(0)
    expect(page.locator("#details")).to_contain_text("Slow.")
    expect(page.locator(".area")).to_have_count(1)

    press(page, "Next poll")
    expect_listed(page)
    expect(page.locator("#details")).to_contain_text("not listed at the moment shown")
    press(page, "Next poll")
    expect_listed(page, "flood")
    press(page, "Previous poll")
    expect_listed(page)
    page.get_by_role("slider").press("Home")
    expect_listed(page, "works", "crash")
    clock.fill("2025-06-30T12:00")
    expect(page.locator("#freshness")).to_have_text("The history begins at 1 Jul 2025, 08:00:00.")
    expect_listed(page)

    # A new poll moves the slider's end, and leaves the past on show.
    clock.fill("2025-07-03T12:00")
    expect(page.locator("#freshness")).to_contain_text("No poll was made near that moment")
    later = datetime.now(UTC) + timedelta(minutes=1)
    write_poll(server, later.isoformat(), [CRASH, WORKS])
    expect(page.get_by_role("slider")).to_have_attribute("max", str(int(later.timestamp())))
    expect_listed(page, "flood")

    press(page, "Live")
    expect_listed(page, "crash", "works")
    page.get_by_text("Earlier updates").click()
    expect(page.locator("#details")).to_contain_text("1 Jul 2025, 07:00 · Slow.")
    write_poll(server, (later + timedelta(minutes=1)).isoformat(), [FLOOD, WORKS])
    expect_listed(page, "flood", "works")
    expect(page.locator(".segment")).to_have_count(0)

    server.kill()
    expect(page.locator("#problem")).to_contain_text("the server cannot be reached")
    expect_listed(page, "flood", "works")
    page.get_by_role("cell", name="Moderate").click()
    expect(page.locator("#details")).to_contain_text("Its streets cannot be shown")
    expect(page.locator(".marker.chosen")).to_be_in_viewport()


def learn_the_corridors(server):
    """From the Tuesdays of three past weeks, when all was well at three in the morning."""
    today = datetime.now(ZoneInfo("Europe/London")).replace(second=0, microsecond=0)
    tuesdays = [today - timedelta(days=today.weekday() - 1, weeks=weeks) for weeks in (1, 2, 3)]
    statuses = [
        status(name, bounds, hour == 8 and minute % 10 < bad)
        | {"polled_at": day.replace(hour=hour, minute=minute).isoformat()}
        for day in tuesdays
        for hour in (3, 8)
        for minute in range(40)
        for name, (bounds, bad) in CORRIDORS.items()
    ]
    server.write("statuses", statuses)
    assert server.post("/v1/jobs", json={"kind": "recompute"}).status_code == 202
    wait_for_batch(server, "statuses", len(statuses) + len(CORRIDORS))


def plan(page, origin, destination, time):
    for label, words in {"From": origin, "To": destination, "Leaving at, in London time": time}.items():
        page.get_by_label(label, exact=True).fill(words)
    press(page, "Plan")


def test_a_journey_shows_the_corridors_that_its_route_crosses(windows, server, services):
    learn_the_corridors(server)
    page = visit(windows, server, services)
    corridors = page.locator("#forecast td:first-child")
    plan(page, "ealing", "highgate", "2030-07-02T08:15")
    expect(corridors).to_have_text(["A40", "Ring", "A406", "A1"])
    expect(page.locator("#forecast")).to_contain_text("17.0 km, about 28 minutes")

    rows = [{"corridor": name, "weekday": "Tue", "hour": "weekday 08"} for name in ("a40", "ring", "a406", "a1")]
    predictions = server.post("/v1/models/disrupted/predict", json={"rows": rows, "read": "strong"}).json()[
        "predictions"
    ]
    assert [one["probability"] for one in predictions] == pytest.approx([0.8, 0.7, 0.4, 0.1], abs=0.06)
    expect(page.locator("#forecast td:not(:first-child)")).to_have_text(
        [
            text
            for one, risk in zip(predictions, ["high", "high", "medium", "low"], strict=True)
            for text in (f"{one['probability']:.0%} {risk}", f"{one['low']:.0%} to {one['high']:.0%}")
        ]
    )
    expect(page.locator(".corridor")).to_have_count(2)
    expect(page.locator(".corridor.high")).to_have_css("stroke", "rgb(210, 31, 38)")
    expect(page.locator(".corridor.medium")).to_have_css("stroke", "rgb(240, 192, 0)")
    page.locator(".corridor.high").hover()
    expect(page.get_by_role("tooltip")).to_have_text(re.compile(r"A40: \d+%Ring: \d+%"))

    page.get_by_label("Leaving at").fill("2030-07-02T03:15")
    expect(corridors).to_have_count(0)
    press(page, "Plan")
    expect(page.locator("#forecast .low")).to_have_count(4)
    expect(page.locator(".corridor")).to_have_count(0)

    # The history has no weekend.
    expect(page.get_by_text("a rough guess")).to_have_count(0)
    plan(page, "ealing", "highgate", "2030-07-06T08:15")
    expect(page.get_by_text("a rough guess")).to_be_visible()

    services.replies["/route/"] = for_browser({"code": "NoRoute"}, 400)
    plan(page, "ealing", "highgate", "2030-07-02T08:15")
    expect(page.locator("#forecast")).to_contain_text(
        "The router found no route (NoRoute), so this is a straight line."
    )
    page.route(f"{services.url}/route/**", lambda route: route.abort("connectionrefused"))
    press(page, "Plan")
    expect(page.locator("#forecast")).to_contain_text("The router cannot be reached, so this is a straight line.")
    expect(corridors).to_have_text(["A5"])
    expect(page.locator(".route.straight")).to_have_count(1)

    press(page, "Clear")
    expect(page.locator(".route, .corridor, .pin")).to_have_count(0)


def test_places_are_searched_or_picked_on_a_narrow_map_without_tiles(windows, server, services):
    learn_the_corridors(server)
    del services.replies["/tiles/"]
    page = visit(windows, server, services, viewport={"width": 375, "height": 700})
    expect(page.locator("#no-tiles")).to_be_visible()
    expect(page.locator(".landmark", has_text="Croydon")).to_be_visible()
    expect_listed(page, "crash", "flood", "works")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    plan(page, "", "nowhere", "")
    for words in ("Name the origin", "Nothing was found for “nowhere”", "Give the date and time"):
        expect(page.locator("#journey")).to_contain_text(words)
    page.get_by_label("To", exact=True).fill("victoria")
    press(page, "Search for the destination")
    press(page, "Victoria Park & <b>Lake</b>, London")

    # While picking, a marker is only a part of the map.
    press(page, "Pick the origin on the map")
    box = page.locator(".marker.moderate").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".pin")).to_have_count(2)
    expect(page.locator("#details")).to_be_hidden()
    page.get_by_label("Leaving at").fill("2030-07-02T08:15")
    press(page, "Plan")
    expect(page.locator("#forecast")).to_contain_text("crosses none of TfL's corridors")
    [asked] = [path for path in list(services.requests) if path.startswith("/route/")]
    stops = [float(number) for number in re.split("[,;]", asked.rpartition("/")[2])]
    assert stops == pytest.approx([0.005, 51.452, -0.04, 51.537], abs=0.01)

    services.replies["/search"] = for_browser(b"", 503)
    plan(page, "heathrow", "camden", "2030-07-02T08:15")
    expect(page.locator("#origin")).to_contain_text("The place search answered 503")
    expect(page.locator("#forecast td:first-child").first).to_be_visible()


def test_a_viewer_is_asked_to_sign_in(windows, server, services):
    learn_the_corridors(server)
    page = visit(windows, server, services)
    expect_listed(page, "crash", "flood", "works")
    admin = {"name": "root", "password": "the admin's secret"}
    assert server.post("/v1/users", json=admin | {"role": "admin"}).status_code == 201
    expect(page.get_by_text("You are not signed in")).to_be_visible()

    assert server.post("/v1/session", json=admin).ok
    assert server.post("/v1/users", json={"name": "ada", "password": "ada's secret", "role": "viewer"}).ok
    page.reload()
    page.get_by_label("Name", exact=True).fill("ada")
    page.get_by_label("Password").fill("not her secret")
    press(page, "Sign in")
    expect(page.get_by_text("the name or the password is wrong")).to_be_visible()
    page.get_by_label("Password").fill("ada's secret")
    press(page, "Sign in")
    page.locator(".marker.serious").click()
    expect(page.locator(".segment")).to_have_count(2)
    plan(page, "ealing", "highgate", "2030-07-02T08:15")
    expect(page.locator("#forecast tbody tr")).to_have_count(4)


def test_the_page_says_why_there_is_no_poll(tmp_path, windows, services):
    services.replies[DISRUPTIONS] = services.replies[STATUSES] = Reply(status=403)
    services.env["TFL_APP_KEY"] = "hush-hush"
    with demo(tmp_path, services) as server:
        page = visit(windows, server, services)
        expect(page.locator("#freshness")).to_have_text(re.compile("No poll has come.*Polling TfL fails.*403"))
        plan(page, "ealing", "highgate", "2030-07-02T08:15")
        expect(page.locator("#forecast")).to_contain_text("There is no forecast: no corridor statuses have come")
        shown = [server.get(path).text for path in ("/v1/status", "/v1/connections", "/app/settings.json")]
        assert "hush-hush" not in "".join([*shown, page.content(), server.log.read_text()])


def test_a_real_answer_is_drawn(tmp_path, windows, services, data):
    answer = (data / "tfl/disruptions-response.json").read_bytes()
    services.replies[DISRUPTIONS] = Reply(answer)
    first = json.loads(answer)[0]
    with demo(tmp_path, services) as server:
        page = visit(windows, server, services)
        expect(page.locator(".marker")).to_have_count(71)
        expect(page.locator("#legend .badge")).to_have_text(["13 moderate", "58 minimal"])
        page.locator("#disruptions").get_by_text(first["location"]).first.click()
        expect(page.locator("#details")).to_contain_text(first["id"])
        expect(page.locator(".segment")).to_have_count(sum(len(street["segments"]) for street in first["streets"]))


def test_the_offline_demo_has_weeks_of_generated_history(tmp_path, windows, services):
    started = datetime.now(UTC)
    with demo(tmp_path, services, "--offline") as server:
        # The history reaches the start, or the page would begin by calling the latest poll old.
        [start] = server.sql("SELECT max(polled_at) AS at FROM poll_times", read="batch")
        assert datetime.fromisoformat(start["at"]) > started - timedelta(seconds=2)
        page = visit(windows, server, services)
        expect(page.get_by_text("Generated data, not real traffic")).to_be_visible()
        expect(page.locator("#moment")).to_contain_text("Live")
        # Two sites change every few seconds.
        updated = page.locator("#disruptions tbody").text_content()
        expect(page.locator("#disruptions tbody")).not_to_have_text(updated)

        page.get_by_role("slider").press("Home")
        expect(page.locator("#moment")).to_contain_text("History")
        first = datetime.fromisoformat(page.get_by_label("Moment shown").input_value())
        assert datetime.now() - first > timedelta(days=26)
        page.locator("#disruptions").get_by_role("row", name=re.compile("Serious|Moderate")).first.click()
        expect(page.locator(".segment")).to_have_count(3)

        # The generators of the versions and of the polls keep to one timetable.
        [latest] = server.sql("SELECT polled_at FROM latest_poll")
        count = "SELECT count(*) AS n FROM {} WHERE polled_at <= CAST($1 AS TIMESTAMP)"
        [listed], [known] = (
            server.sql(count.format(view), params=[latest["polled_at"]], read="strong")
            for view in ("sightings", "disruption_history")
        )
        assert listed["n"] == known["n"] > 10_000
        assert server.sql("SELECT reason FROM system.set_aside WHERE kind = 'bad'") == []
        odds = "SELECT disrupted('a40', 'Tue', 'weekday 08') AS rush, disrupted('a40', 'Sun', 'weekend 08') AS rest"
        [row] = server.sql(odds)
        assert row["rush"] > 0.5 > row["rest"]
    assert not services.requests[DISRUPTIONS] + services.requests[STATUSES]
