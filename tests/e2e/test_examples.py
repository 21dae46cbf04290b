"""The demo and the example projects work as their READMEs say."""

import csv
import gzip
import os
import shutil
from collections import defaultdict
from itertools import islice
from statistics import mean

import pytest
from connecting import hive
from console import button, field, figure, go, save
from harness import REPOSITORY, Server, binary, wait_until
from playwright.sync_api import expect

pytest_plugins = ["browser"]

TOTAL = "SELECT sum(views) AS views FROM daily"


@pytest.fixture
def demo(request, tmp_path):
    """Its temporary project is in `tmp_path`."""
    command = [binary(), "demo", *getattr(request, "param", "").split(), "--listen", "127.0.0.1:0"]
    server = Server(command, tmp_path / "demo.log", env={**os.environ, "TMPDIR": str(tmp_path)})
    yield server
    server.kill()


def views(demo, read):
    return demo.sql(TOTAL, read=read)[0]["views"]


def test_the_demos_views_grow_and_equal_plain_queries(demo):
    first = demo.answer(TOTAL)
    wait_until(lambda: views(demo, "live") > first["rows"][0]["views"] > 0, "more page views")

    # Traffic never stops, so only a generation holds still between two queries.
    read = f"generation:{first['generation']}"
    assert demo.sql("SELECT * FROM daily ORDER BY url, day", read=read) == demo.sql(
        "SELECT url, CAST(at AS DATE) AS day, count(*) AS views, count(DISTINCT visitor) AS visitors "
        "FROM pageviews GROUP BY url, day ORDER BY url, day",
        read=read,
    )

    journeys = defaultdict(dict)
    for view in demo.sql("SELECT visitor, url, extract(epoch FROM at) AS at FROM pageviews ORDER BY at", read=read):
        journeys[view["visitor"]].setdefault(view["url"], view["at"])
    funnel, reached = {}, dict.fromkeys(journeys, 0)
    for step, url in {"home": "/", "pricing": "/pricing", "signup": "/signup", "welcome": "/welcome"}.items():
        reached = {who: journeys[who][url] for who, before in reached.items() if journeys[who].get(url, 0) > before}
        funnel[step] = len(reached)
    assert demo.sql("SELECT * FROM funnel", read=read) == [funnel]
    assert funnel["welcome"] > 0


def test_the_demo_removes_its_folder_on_sigterm(demo, tmp_path):
    [folder] = tmp_path.glob("brackish-demo-*")
    assert str(folder) in demo.log.read_text()
    assert demo.stop() == 0
    assert not folder.exists()


def test_the_demos_console_shows_the_servers_numbers(demo, windows):
    def shown(label):
        return int(figure(page, label).inner_text().replace(",", ""))

    def events():
        return demo.get("/v1/status").json()["streams"][0]["events"]

    before = events()
    page = windows.open(demo.url)
    assert before <= shown("Events") <= events()
    wait_until(lambda: shown("Set aside") > 0 and shown("Batch view") > 0 and shown("Links") > 0, "both layers")
    expect(page.get_by_role("region", name="Flow").get_by_role("link")).to_have_count(7)
    expect(page.get_by_role("region", name="Generated page views")).to_contain_text("From the links")

    go(page, "Dashboard")
    expect(page.locator("figure")).to_have_count(4)
    steps = page.get_by_role("list", name="Sign-up funnel").locator("span").all_inner_texts()
    home, pricing, signup, welcome = (int(step.replace(",", "")) for step in steps)
    assert home > pricing > signup > welcome > 0
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("demo", ["posts"], indirect=True)
def test_the_posts_demo_delivers_english_until_french_is_added(demo, windows, tmp_path):
    [folder] = tmp_path.glob("brackish-demo-*")

    def delivered():
        return {post["language"] for post in hive(folder / "lake/english_posts", "id, language")}

    assert len(demo.sql("SELECT DISTINCT language FROM languages")) == 6
    assert wait_until(delivered, "the first file") == {"en"}
    page = windows.open(demo.url)
    go(page, "Filters")
    expect(field(page, "Value")).to_have_value("en")
    field(page, "Comparison").select_option(label="in")
    button(page, "Add value").click()
    field(page, "Value 2").fill("fr")
    save(page)
    wait_until(lambda: delivered() != {"en"}, "French posts")
    assert delivered() == {"en", "fr"}
    food, work = demo.sql("SELECT popular('en', 'food', 30) AS food, popular('en', 'work', 30) AS work")[0].values()
    assert food > 2 * work


def test_the_flights_example_answers(project, data):
    with gzip.open(data / "flights/flights.csv.gz", "rt") as file:
        # A snowstorm, and the day before it.
        lines = [*islice(file, 1), *(line for line in file if line.startswith(("2013,2,7,", "2013,2,8,")))]
    flights = list(csv.DictReader(lines))
    for name in ("flights.sql", "late.sql"):
        shutil.copy(REPOSITORY / "examples/flights" / name, project.folder)
    project.write("airlines.csv", "carrier,name\nUA,United\nB6,JetBlue\n")
    sample = project.write("flights.csv", "".join(lines))

    # The file's own date is New York's, which the example has to derive from the UTC hour.
    groups = defaultdict(list)
    for flight in flights:
        groups[flight["carrier"], flight["origin"], f"2013-02-0{flight['day']}"].append(flight)
    delays = []
    for (carrier, origin, day), group in sorted(groups.items()):
        minutes = [int(flight["arr_delay"]) for flight in group if flight["arr_delay"] != "NA"]
        delays.append(
            {
                "carrier": carrier,
                "origin": origin,
                "day": day,
                "flights": len(group),
                "cancelled": sum(flight["dep_time"] == "NA" for flight in group),
                "late": sum(delay > 15 for delay in minutes),
                "mean_delay": pytest.approx(mean(minutes)) if minutes else None,
                "worst_delay": max(minutes, default=None),
            }
        )

    def airline(carrier, name):
        planes = [flight["tailnum"] for flight in flights if flight["carrier"] == carrier]
        return {"name": name, "flights": len(planes), "planes": len(set(planes) - {"NA"})}

    def check(read):
        assert project.sql("SELECT * FROM delays ORDER BY carrier, origin, day", read) == delays
        assert project.sql("SELECT * FROM bad_days", read) == [{"day": "2013-02-08", "flights": 930, "cancelled": 472}]
        some = "SELECT name, flights, planes FROM carriers WHERE carrier IN ('AA', 'B6', 'UA') ORDER BY carrier"
        assert project.sql(some, read) == [airline("AA", None), airline("B6", "JetBlue"), airline("UA", "United")]
        landed = sum(flight["day"] == "7" and flight["arr_delay"] != "NA" for flight in flights)
        assert project.value("SELECT examples FROM system.model_weights WHERE feature = 'weekday=Thu'", read) == landed
        assert 0 < project.value("SELECT late('UA', 'EWR', 'ORD', '18', 'Thu')", read) < 1

    project.run("apply")
    project.run("ingest", "flights", sample)
    check("strong")
    project.run("recompute")
    check("batch")
    project.run("ingest", "flights", sample)
    check("strong")
    status = project.status()
    assert status["streams"][0]["set_aside"] == {"bad": 0, "duplicate": len(flights), "excluded": 0}
