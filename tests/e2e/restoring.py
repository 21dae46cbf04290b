"""A project with every kind of derived data, and what it must answer once that has been rebuilt."""

import json
from collections import Counter
from statistics import median

import pytest
from sales import DAILY, daily

TOWNS = {"a": "Lund", "b": "Oslo", "c": "Lund"}
MORE = """
CREATE TABLE shops (shop TEXT, town TEXT) WITH (file = 'shops.csv');
CREATE MATERIALIZED VIEW towns AS SELECT town, count(*) AS sales FROM sales JOIN shops USING (shop) GROUP BY town;
CREATE MATERIALIZED VIEW middle AS SELECT median(CAST(amount AS DOUBLE)) AS amount FROM sales;
CREATE MODEL large WITH (label = 'is_large') AS SELECT amount > 60 OR shop = 'a' AS is_large, shop, id FROM sales;
"""
WEIGHTS = "SELECT feature, weight, examples FROM system.model_weights ORDER BY feature"


def define(project, sql, settings=""):
    """`sql` has the stream of sales and its daily view."""
    project.write("shops.csv", "shop,town\n" + "".join(f"{shop},{town}\n" for shop, town in TOWNS.items()))
    project.apply(sql + MORE, settings)


def answers(project, queries, read):
    """From one process, since starting one takes longer than these queries."""
    text, found = project.run("sql", "--read", read, "--format", "json", ";".join(queries)).stdout, []
    while text := text.lstrip():
        rows, end = json.JSONDecoder().raw_decode(text)
        found.append(rows)
        text = text[end:]
    return found


def assert_answers(project, events, read, weights=None):
    """The stream, each view and the model have exactly these events. Returns the model's weights."""
    towns = Counter(TOWNS[event["shop"]] for event in events)
    expected = {
        "SELECT * FROM sales ORDER BY id": events,
        DAILY: daily(events),
        "SELECT * FROM towns ORDER BY town": [{"town": town, "sales": towns[town]} for town in sorted(towns)],
        "SELECT * FROM middle": [{"amount": median(event["amount"] for event in events)}],
    }
    *found, model = answers(project, [*expected, WEIGHTS], read)
    assert found == list(expected.values())
    assert max(row["examples"] for row in model) == len(events)
    learned = {row["feature"]: row["weight"] for row in model}
    # Training starts from the parent's weights if there are any, and stops near the optimum.
    assert weights is None or learned == pytest.approx(weights, abs=0.01)
    return learned
