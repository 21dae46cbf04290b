"""Generated visits, views with every aggregate that merges, and DuckDB's answers to them."""

import json
import os
import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
from clocks import Clock
from oracle import Query, differences

STREAM = """
CREATE STREAM visits (
  id BIGINT NOT NULL, seen TIMESTAMP NOT NULL, person TEXT, shop TEXT, n INT, big BIGINT,
  price DECIMAL(12,2), x DOUBLE, y DOUBLE, ok BOOLEAN, note TEXT, day DATE, tags TEXT[]
) WITH (event_time = 'seen', dedup_key = 'id', partitions = 2, subject = 'person', retention = '30d');
CREATE TABLE shops (shop TEXT, town TEXT) WITH (file = 'shops.csv');
"""
SHOPS = "shop,town\na,Lund\nb,Oslo\nc,Lund\n"
COLUMNS = {
    **{"id": "BIGINT", "seen": "TIMESTAMPTZ", "person": "TEXT", "shop": "TEXT", "n": "INT", "big": "BIGINT"},
    **{"price": "DECIMAL(12,2)", "x": "DOUBLE", "y": "DOUBLE", "ok": "BOOLEAN", "note": "TEXT", "day": "DATE"},
    "tags": "TEXT[]",
}


class Calendar:
    """Sets a project's clock to days in the past, and lets them pass."""

    def __init__(self, project, days_ago=100):
        self.data, self.clock, self.days_ago = project.data, Clock(project), days_ago
        self.pass_days(0)

    def pass_days(self, days):
        # The kernel dates files by the real clock, so they would never grow old.
        today = time.time() - self.days_ago * 86_400
        for folder, _, names in os.walk(self.data):
            for file in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    if file.stat().st_mtime > today:
                        os.utime(file, (today, today))
        self.days_ago -= days
        assert self.days_ago >= 0
        self.clock.shift(f"-{self.days_ago}d")


def visits(first, end):
    """Any range covers the same four hours, so later ones are late. One shop has only nulls, and one only id 0."""
    return [visit(number) for number in range(first, end)]


def visit(number):
    draw = random.Random(number)
    seen = datetime(2025, 3, 8, 22, tzinfo=UTC) + timedelta(seconds=draw.randrange(14_400), microseconds=number)
    shop = draw.choice(["a", "b", "c", "nulls", None]) if number else "once"
    values = {
        "person": f"person{draw.randrange(12)}@example.com",
        "n": draw.randrange(-5, 30),
        "big": draw.randrange(-(2**54), 2**54),
        "price": f"{draw.randrange(-500, 2000) / 4:.2f}",
        "x": draw.uniform(1, 1000),
        "y": draw.gauss(0, 50),
        "ok": draw.random() < 0.8,
        "note": draw.choice(["", "plain", "Ünï 文", "a, b", "longer than twelve bytes", "z"]),
        "day": f"2024-02-{draw.randrange(1, 30):02}",
        "tags": draw.choices(["red", "green", "blue", None], k=draw.randrange(3)),
    }
    kept = {name: value for name, value in values.items() if shop != "nulls" and draw.random() < 0.85}
    return {"id": number, "seen": seen.isoformat(), "shop": shop, **kept}


def by_shop(name, *calls, column="c{}"):
    """A call is our spelling, or a pair of ours and DuckDB's."""
    pairs = [(call, call) if isinstance(call, str) else call for call in calls]
    ours, theirs = (
        ", ".join(f"{pair[side]} AS {column.format(index)}" for index, pair in enumerate(pairs)) for side in (0, 1)
    )
    return Query(name, f"SELECT shop, {ours} FROM visits GROUP BY shop", duckdb={ours: theirs})


def each(functions, arguments):
    return [f"{function}({argument})" for function in functions.split() for argument in arguments.split(";")]


def mean(argument):
    """A mean of decimals is a decimal here, and a float in DuckDB."""
    return f"CAST(avg({argument}) AS DOUBLE)"


WINDOWS = """(SELECT *, time_bucket(INTERVAL '30 minutes', seen) - step * INTERVAL '30 minutes' AS window_start
FROM visits, range(2) AS steps (step))"""
HOP = "HOP(visits, seen, INTERVAL '30 minutes', INTERVAL '1 hour')"
TUMBLE = "TUMBLE(visits, seen, INTERVAL '1 hour')"
SINCE = "seen - TIMESTAMPTZ '2025-03-08 22:00:00+00'"
VIEWS = [
    by_shop(
        "counts",
        *each("count", "*;n;tags"),
        ("count_if(ok)", "count(*) FILTER (WHERE ok)"),
        "count(*) FILTER (WHERE n > 20)",
    ),
    by_shop(
        "sums",
        *each("sum", "n;big;price;x;n * price"),
        *map(mean, ["n", "big", "price", "y"]),
        "sum(price) FILTER (WHERE ok)",
        "avg(x) FILTER (WHERE n > 25)",
    ),
    by_shop(
        "intervals",
        *[
            (f"CAST(extract(epoch FROM {name}({SINCE})) AS DOUBLE)", f"{name}(epoch({SINCE}))")
            for name in ["sum", "avg", "max"]
        ],
    ),
    by_shop("extremes", *each("min max", "n;big;price;x;note;seen;day"), "max(y) FILTER (WHERE NOT ok)"),
    by_shop("bits", *each("bool_and bool_or", "ok;n > 28"), *each("bit_and bit_or bit_xor", "n;big")),
    by_shop("moments", *each("stddev stddev_pop variance var_pop", "x;n"), "stddev(y) FILTER (WHERE ok)"),
    by_shop(
        "regressions",
        *each("corr covar_pop covar_samp", "y, x"),
        *each("regr_count regr_avgx regr_avgy regr_sxx regr_syy regr_sxy regr_slope regr_intercept regr_r2", "y, x"),
    ),
    by_shop(
        "distincts",
        *[f"count(DISTINCT {name})" for name in ["n", "big", "price", "x", "ok", "person", "seen", "day", "tags"]],
        "count(DISTINCT note) FILTER (WHERE ok)",
        *each("sum", "DISTINCT n;DISTINCT price"),
        mean("DISTINCT n"),
    ),
    by_shop(
        "picks",
        *[(f"first_value({name} ORDER BY seen)", f"first({name} ORDER BY seen)") for name in ["note", "tags"]],
        ("last_value(price ORDER BY seen)", "last(price ORDER BY seen)"),
        ("first_value(id ORDER BY n DESC NULLS LAST, id)", "first(id ORDER BY n DESC NULLS LAST, id)"),
        ("last_value(day ORDER BY seen) IGNORE NULLS", "last(day ORDER BY seen) FILTER (WHERE day IS NOT NULL)"),
        *each("max_by min_by", "id, x;seen, big"),
    ),
    by_shop(
        "lists",
        "array_agg(n ORDER BY seen DESC)",
        "array_agg(price ORDER BY id) FILTER (WHERE ok)",
        "array_agg(DISTINCT note ORDER BY note)",
        "string_agg(note, '|' ORDER BY id)",
        "string_agg(DISTINCT person, ',' ORDER BY person)",
    ),
    by_shop(
        "ranks",
        "median(x)",
        "percentile_cont(0.9) WITHIN GROUP (ORDER BY x)",
        "percentile_disc(0.5) WITHIN GROUP (ORDER BY price)",
        ("mode() WITHIN GROUP (ORDER BY n / 100)", "mode(n // 100)"),
    ),
    by_shop(
        "sketched_counts",
        *each("approx_distinct", "person;big"),
        ("sketch_distinct(distinct_sketch(note))", "count(DISTINCT note)"),
    ),
    by_shop(
        "sketched_ranks",
        "approx_percentile_cont(x, 0.9)",
        ("approx_median(x)", "median(x)"),
        ("sketch_percentile(percentile_sketch(x), 0.25)", "quantile_cont(x, 0.25)"),
        column="c{}_percentile",
    ),
    Query("overall", "SELECT count(*) AS n, sum(price) AS price, count(DISTINCT person) AS people FROM visits", 0),
    Query("nothing", "SELECT count(*) AS n, max(x) AS x FROM visits WHERE n > 1000", 0),
    Query("people", "SELECT person, count(*) AS n, max(seen) AS seen FROM visits GROUP BY person"),
    Query("keys", "SELECT ok, day, price, count(*) AS n FROM visits WHERE n > 25 GROUP BY 1, 2, 3", 3),
    Query("pairs", "SELECT DISTINCT shop, ok FROM visits", 2),
    Query("latest", "SELECT DISTINCT ON (shop) shop, id, note FROM visits ORDER BY shop, seen DESC"),
    Query(
        "sets",
        "SELECT shop, ok, grouping(shop, ok) AS level, count(*) AS n, sum(price) AS price FROM visits "
        "GROUP BY GROUPING SETS ((shop, ok), (ok), ())",
        3,
    ),
    Query(
        "cubes",
        "SELECT shop, ok, grouping(shop, ok) AS level, count(DISTINCT n) AS n FROM visits GROUP BY CUBE (shop, ok)",
        3,
    ),
    Query(
        "hours",
        f"SELECT window_start, count(*) AS n, sum(price) AS price FROM {TUMBLE} GROUP BY 1",
        duckdb={TUMBLE: "(SELECT *, date_trunc('hour', seen) AS window_start FROM visits)"},
    ),
    Query("hops", f"SELECT window_start, count(*) AS n, avg(x) AS x FROM {HOP} GROUP BY 1", duckdb={HOP: WINDOWS}),
    Query(
        "hop_sets",
        f"SELECT window_start, max(n) AS n, count(DISTINCT note) AS notes FROM {HOP} GROUP BY 1",
        duckdb={HOP: WINDOWS},
    ),
    Query("towns", "SELECT town, count(*) AS n, sum(n) AS total FROM visits LEFT JOIN shops USING (shop) GROUP BY 1"),
    Query("tagged", "SELECT tag, count(*) AS n FROM visits, unnest(tags) AS t (tag) GROUP BY tag"),
    Query(
        "computed",
        "SELECT CASE WHEN n BETWEEN 0 AND 9 THEN 'low' ELSE upper(coalesce(shop, '?')) END AS kind, "
        "CAST(seen AS DATE) AS day, sum(length(note) + 1) AS size FROM visits "
        "WHERE note LIKE '%a%' OR n IN (1, 2, 3, 4, 5) GROUP BY 1, 2 HAVING count(*) > 1",
        2,
    ),
    Query("busiest", "SELECT person, n FROM people ORDER BY n DESC, person NULLS LAST LIMIT 3"),
]


def definitions(views):
    return STREAM + "".join(view.definition() for view in views)


def duckdb_answers(events, views):
    """The columns and the rows of each view, by its name."""
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET TimeZone = 'UTC'")
        database.execute(
            "CREATE TABLE visits AS SELECT unnest(from_json(?, ?), recursive := true)",
            [json.dumps(events), json.dumps([COLUMNS])],
        )
        database.execute("CREATE TABLE shops (shop TEXT, town TEXT)")
        database.executemany("INSERT INTO shops VALUES (?, ?)", [line.split(",") for line in SHOPS.split()[1:]])
        for view in views:
            database.execute(f"CREATE VIEW {view.name} AS {view.for_duckdb()}")
        results = {view.name: database.sql(f"FROM {view.name}") for view in views}
        return {name: (result.columns, result.fetchall()) for name, result in results.items()}


def rows_of(project, names, read="strong"):
    """Of each view by its name, from one process. Numbers keep all their digits."""
    script = "".join(f"SELECT * FROM {name};" for name in names)
    text = project.run("sql", "--read", read, "--format", "json", stdin=script).stdout
    decoder, found = json.JSONDecoder(parse_float=Decimal), {}
    for name in names:
        found[name], end = decoder.raw_decode(text := text.lstrip())
        text = text[end:]
    return found


def assert_like_duckdb(found, events, views):
    expected = duckdb_answers(events, views)
    wrong = [
        f"{view.name} has {one}" for view in views for one in differences(view, found[view.name], *expected[view.name])
    ]
    assert not wrong, "\n".join(wrong)
