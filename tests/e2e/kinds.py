"""A stream with a column of each type, for clients of the Postgres port to read."""

from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal

from clients import shared_project

SQL = """
CREATE STREAM sales (
    at TIMESTAMP NOT NULL, shop TEXT, till INT, id BIGINT, price DECIMAL(6,2), weight DOUBLE, paid BOOLEAN, day DATE,
    tags TEXT[]
) WITH (event_time = 'at');
CREATE MATERIALIZED VIEW takings AS SELECT shop, count(*) AS n, sum(price) AS total FROM sales GROUP BY shop;
CREATE VIEW dear AS SELECT at, price FROM sales WHERE price > 2;
"""
TYPES = {
    "at": "timestamp with time zone",
    "shop": "text",
    "till": "integer",
    "id": "bigint",
    "price": "numeric(6,2)",
    "weight": "double precision",
    "paid": "boolean",
    "day": "date",
    "tags": "text[]",
}
ODD = "Zoë's \\ co"
TAGS = ["a,b", 'say "x"', "", "NULL", "\\", None]
TIMES = [datetime(2025, 3, 1, 9, minute, 0, micros, UTC) for minute, micros in [(1, 123456), (4, 0), (7, 0)]]
ROWS = [
    (TIMES[0], ODD, 1, 2**53 + 1, Decimal("1234.50"), 0.1, True, date(2025, 3, 1), TAGS),
    (TIMES[1], "a", -2, 2, Decimal("-0.05"), 1e300, False, date(1969, 12, 31), []),
    (TIMES[2], "a", *[None] * 7),
]
TAKINGS = [(ODD, 1, Decimal("1234.50")), ("a", 2, Decimal("-0.05"))]


@contextmanager
def loaded_project(tmp_path_factory):
    """One row is before the cut, and two are after it."""
    events = [
        {name: str(v) if isinstance(v, date | Decimal) else v for name, v in zip(TYPES, row, strict=True)}
        for row in ROWS
    ]
    with shared_project(tmp_path_factory, SQL) as project:
        project.ingest("sales", events[:1])
        project.run("recompute")
        project.ingest("sales", events[1:])
        yield project
