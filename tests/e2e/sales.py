"""A small project whose right answers are plain to compute, for tests of what happens to the stores."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from harness import wait_until

STREAM = """
CREATE STREAM sales (id BIGINT NOT NULL, sold TIMESTAMP NOT NULL, shop TEXT, amount INT)
WITH (event_time = 'sold', dedup_key = 'id');
"""
VIEW = """
CREATE MATERIALIZED VIEW daily AS
SELECT CAST(sold AS DATE) AS day, shop, count(*) AS sales, sum(amount) AS amount FROM sales GROUP BY day, shop;
"""
SQL = STREAM + VIEW
DAILY = "SELECT * FROM daily ORDER BY day, shop"
START = datetime(2025, 3, 8, 22, tzinfo=UTC)
# Vacuum then frees all that the latest generation does not need.
KEEP_NOTHING = "[batch]\ngrace = '0s'\nkeep_generations = 1\n"


def sale(number, sold=None):
    """By default the sales are spread over four hours, on two days."""
    sold = sold or START + timedelta(minutes=number * 37 % 240)
    return {"id": number, "sold": f"{sold:%Y-%m-%dT%H:%M:%SZ}", "shop": "abc"[number % 3], "amount": number % 97}


def sales(first, end):
    return [sale(number) for number in range(first, end)]


def daily(events):
    counts, amounts = Counter(), Counter()
    for event in events:
        key = event["sold"][:10], event["shop"]
        counts[key] += 1
        amounts[key] += event["amount"]
    return [{"day": key[0], "shop": key[1], "sales": counts[key], "amount": amounts[key]} for key in sorted(counts)]


def assert_holds(project, events, read="strong"):
    """Both the view and the stream itself have exactly these events."""
    assert project.sql(DAILY, read) == daily(events)
    assert project.sql("SELECT * FROM sales ORDER BY id", read) == sorted(events, key=lambda event: event["id"])


def status(server):
    response = server.get("/v1/status")
    assert response.status_code == 200, response.text
    return response.json()


def wait_for_links(server):
    wait_until(lambda: all(stream["lag"] == 0 for stream in status(server)["streams"]), "the links to reach the end")


def wait_for_no_failure(server):
    """A background task's failure is shown until its next try."""
    wait_until(lambda: status(server)["failures"] == [], "the failures to clear")


def store_links(project):
    server = project.up("speed,serving")
    wait_for_links(server)
    assert server.stop() == 0


def files(folder, pattern="*.parquet"):
    """The data files below a folder, whether or not anything refers to them."""
    return {path for path in folder.rglob(pattern) if path.is_file() and "_delta_log" not in path.parts}
