"""A project with every aggregate and every kind of view, on generated readings."""

import json
import math
import random
from datetime import UTC, datetime, timedelta

AGGREGATES = """
    count(*) AS readings, count(level) AS levels, min(level) AS least, max(note) AS last_note, sum(level) AS total,
    sum(price) AS paid, avg(level) AS mean, avg(price) AS mean_price, sum(heat) AS heat, bool_and(level > 5) AS every,
    bool_or(level > 995) AS some, bit_and(level) AS all_bits, bit_or(level) AS any_bits, bit_xor(level) AS odd_bits,
    stddev(heat) AS spread, stddev_pop(heat) AS whole_spread, var(level) AS variance, var_pop(level) AS whole_variance,
    corr(level, heat) AS link, count(DISTINCT note) AS notes, count(DISTINCT level) AS steps,
    sum(DISTINCT level) AS step_total, first_value(level ORDER BY at, id) AS opening,
    last_value(note ORDER BY at, id) AS closing, approx_distinct(id) AS ids, approx_median(level) AS middle,
    approx_percentile_cont(heat, 0.95) AS high, sum(level) FILTER (WHERE heat > 0) AS warm
"""
# Each view, and the columns that order its rows.
VIEWS = {
    "overall": (f"SELECT {AGGREGATES} FROM readings", "readings"),
    "sensors": (f"SELECT sensor, CAST(at AS DATE) AS day, {AGGREGATES} FROM readings GROUP BY 1, 2", "sensor, day"),
    "odd_keys": (
        "SELECT round(heat) AS heat, price, at - date_trunc('day', at) AS since, count(*) AS readings "
        "FROM readings WHERE level < 20 GROUP BY 1, 2, 3",
        "heat, price, since",
    ),
    "peaks": ("SELECT id, at, level, make_array(level, id) AS pair FROM readings WHERE level > 980", "id"),
    "medians": ("SELECT sensor, median(level) AS middle FROM readings GROUP BY sensor", "sensor"),
}
SQL = """
CREATE STREAM readings (
  id BIGINT NOT NULL, at TIMESTAMP NOT NULL, sensor INT, level INT, heat DOUBLE, price DECIMAL(6, 2), note TEXT
) WITH (event_time = 'at', dedup_key = 'id', exclude = 'level = 13', partition_by = 'day');
CREATE MODEL hot WITH (label = 'is_hot') AS SELECT heat > 0 AS is_hot, note FROM readings;
""" + "".join(f"CREATE MATERIALIZED VIEW {name} AS {query};\n" for name, (query, _) in VIEWS.items())
START = datetime(2025, 3, 1, tzinfo=UTC)


def reading(number):
    draw = random.Random(number)
    return {
        "id": number,
        "at": f"{START + timedelta(seconds=draw.randrange(4 * 86_400)):%Y-%m-%dT%H:%M:%SZ}",
        "sensor": draw.choice([None, *range(150)]),
        "level": None if number % 11 == 0 else draw.randrange(1000),
        "heat": draw.gauss(0, 3),
        "price": draw.randrange(400) / 4,
        "note": f"note {draw.randrange(9)}",
    }


def load(project, first, end):
    """With a bad record, and with copies both of these readings and of earlier ones."""
    numbers = [*range(first, end), *range(0, end, 50)]
    lines = [*(json.dumps(reading(number)) for number in numbers), '{"id": "none"}']
    project.run("ingest", "readings", "-", "--keep-bad", stdin="\n".join(lines))


def answers(ask):
    queries = {name: f"SELECT * FROM {name} ORDER BY {order}" for name, (_, order) in VIEWS.items()}
    queries["events"] = "SELECT count(*) AS events, sum(id) AS ids FROM readings"
    queries["set aside"] = "SELECT reason, count(*) AS records FROM system.set_aside GROUP BY reason ORDER BY reason"
    return {name: ask(query) for name, query in queries.items()}


def assert_same(ours, theirs):
    """Floats may differ by rounding."""
    for name, rows in theirs.items():
        assert rows, name
        for own, row in zip(ours[name], rows, strict=True):
            for column, value in row.items():
                is_close = isinstance(value, float) and math.isclose(own[column], value, rel_tol=1e-9, abs_tol=1e-9)
                assert is_close or own[column] == value, (name, column, own, row)


def batch(project):
    return answers(lambda query: project.sql(query, "batch"))
