"""The demo and the example projects work as their READMEs say."""

import csv
import gzip
import os
import re
import shutil
import subprocess
from collections import defaultdict
from itertools import islice
from statistics import mean

import pytest
from harness import PATIENCE, REPOSITORY, Server, binary, wait_until

TOTAL = "SELECT sum(views) AS views FROM daily"


@pytest.fixture
def demo(tmp_path):
    """Its temporary project is in `tmp_path`."""
    command = [binary(), "demo", "--listen", "127.0.0.1:0"]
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
    for view in demo.sql("SELECT visitor, url, CAST(at AS BIGINT) AS at FROM pageviews ORDER BY at", read=read):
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


def render(url, profile):
    """The document, once its scripts have run and their requests are answered."""
    chromium = shutil.which("chromium")
    assert chromium, "this test needs `chromium` on PATH"
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, *flags, f"--user-data-dir={profile}", "--virtual-time-budget=900", "--dump-dom", url]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True).stdout


def test_the_demos_page_shows_the_servers_numbers(demo, tmp_path):
    before = views(demo, "live")
    page = render(demo.url, tmp_path / "profile")
    after = views(demo, "live")

    def number(name):
        found = re.search(rf'id="{name}">(?:Generation )?(\d[\d,]*)', page)
        assert found, f"no number in #{name}: {page}"
        return int(found[1].replace(",", ""))

    assert before <= number("total") <= after
    assert number("batch") == views(demo, f"generation:{number('generation')}")
    assert number("batch") + number("links") == number("total")
    assert number("duplicates") > 0
    assert number("home") > number("pricing") > number("signup") > number("welcome") > 0
    cells = re.findall(r"<td[^>]*>([\d,]+)<small>[\d,]+</small>", page)
    assert 0 < sum(int(cell.replace(",", "")) for cell in cells) <= number("total")
    assert re.search(r'id="error"[^>]* hidden', page)
    assert "Generated traffic" in page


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
    assert "batch-only" not in {view["kind"] for view in status["views"]}
