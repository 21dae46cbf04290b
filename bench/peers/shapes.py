"""The streams and their views, written once for all the engines that speak SQL."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from . import data
from .work import Work


@dataclass(frozen=True)
class View:
    """`{date}` and `{minute}` stand for those parts of the event time in UTC, which each engine spells its own way."""

    name: str
    keys: tuple[str, ...]
    aggregates: str
    where: str = "true"

    def select(self, source: str, date: str, minute: str) -> str:
        keys = ", ".join(f"{key} AS event_date" if key == "{date}" else key for key in self.keys)
        query = f"SELECT {keys}, {self.aggregates} FROM {source} WHERE {self.where} GROUP BY {', '.join(self.keys)}"
        return query.format(date=date, minute=minute)


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    stream: str
    columns: dict[str, str]
    time: str
    views: tuple[View, ...]
    events: Callable[[Work], data.Events]
    # A query string that finds one group at most of the first view.
    lookup: str
    dedup_key: str | None = None

    def definitions(self, topic: str | None) -> str:
        # An hour has about 50 flights, which is the sparse stream that `partition_by` is for.
        options = {"event_time": self.time, "partition_by": "day", "dedup_key": self.dedup_key, "topic": topic}
        given = ", ".join(f"{name} = '{value}'" for name, value in options.items() if value)
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        date, minute = f"CAST({self.time} AS DATE)", f"to_char({self.time}, '%H:%M')"
        views = (f"CREATE MATERIALIZED VIEW {v.name} AS {v.select(self.stream, date, minute)};\n" for v in self.views)
        return f"CREATE STREAM {self.stream} ({columns}) WITH ({given});\n{''.join(views)}"

    def in_duckdb(self, view: View, source: str) -> str:
        if self.dedup_key:
            source = f"(SELECT DISTINCT ON ({self.dedup_key}, {self.time}) * FROM {source})"
        return view.select(source, f"CAST({self.time} AS DATE)", f"strftime({self.time}, '%H:%M')")


def typed(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


FIVE = (
    "count(*) AS flights, avg(arr_delay) AS mean_delay, max(dep_delay) AS worst_start, sum(distance) AS miles, "
    "min(arr_delay) AS best_delay"
)
DELAYS = View("delays", ("carrier", "origin", "{date}"), FIVE)

BASE = Shape(
    name="base",
    stream="flights",
    columns=typed("INT", "year month day dep_time sched_dep_time dep_delay arr_time sched_arr_time arr_delay")
    | {"carrier": "TEXT", "flight": "INT"}
    | typed("TEXT", "tailnum origin dest")
    | typed("INT", "air_time distance hour minute")
    | {"time_hour": "TIMESTAMP"},
    time="time_hour",
    views=(DELAYS,),
    events=lambda work: data.flights(work, work.copies),
    lookup="carrier=UA&origin=EWR&event_date=2013-01-01",
)

DEDUP = replace(BASE, name="dedup", dedup_key="carrier, flight")

TEN_VIEWS = replace(
    BASE,
    name="ten-views",
    views=(
        DELAYS,
        View("carriers", ("carrier",), FIVE),
        View("routes", ("origin", "dest"), "count(*) AS flights, avg(air_time) AS mean_time"),
        View("airport_days", ("origin", "{date}"), "count(*) AS flights, count(dep_time) AS flown"),
        View("planes", ("tailnum",), "count(*) AS flights, sum(distance) AS miles", "tailnum IS NOT NULL"),
        View("services", ("carrier", "flight"), "avg(dep_delay) AS mean_start, max(arr_delay) AS worst_delay"),
        View("dates", ("{date}",), "count(*) FILTER (WHERE dep_time IS NULL) AS cancelled, sum(air_time) AS aloft"),
        View("slots", ("sched_dep_time",), "count(*) AS flights, avg(dep_delay) AS mean_start"),
        View("late", ("carrier", "dest"), "count(*) AS flights, sum(arr_delay) AS lost", "arr_delay > 15"),
        View("fleets", ("carrier", "origin"), "count(DISTINCT tailnum) AS planes"),
    ),
)


def by_price(what: str, name: str) -> str:
    """Nexmark counts in all, and in three ranks of price."""
    ranks = "price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"
    ranked = (f"count({what}) FILTER (WHERE {rank}) AS rank{number}_{name}" for number, rank in enumerate(ranks, 1))
    return f"count({what}) AS total_{name}, {', '.join(ranked)}"


COUNTS = by_price("*", "bids")
REPORT = f"{COUNTS}, {by_price('DISTINCT bidder', 'bidders')}, {by_price('DISTINCT auction', 'auctions')}"
PRICES = "min(price) AS min_price, max(price) AS max_price, avg(price) AS avg_price, sum(price) AS sum_price"

NEXMARK = Shape(
    name="nexmark",
    stream="bids",
    columns=typed("BIGINT", "auction bidder price")
    | typed("TEXT", "channel url")
    | {"date_time": "TIMESTAMP", "extra": "TEXT"},
    time="date_time",
    views=(
        View("q17", ("auction", "{date}"), f"{COUNTS}, {PRICES}"),
        View("q16", ("channel", "{date}"), f"max({{minute}}) AS last_minute, {REPORT}"),
        View("q15", ("{date}",), REPORT),
    ),
    events=data.bids,
    lookup="auction=1001&event_date=2025-07-15",
)

SHAPES = BASE, DEDUP, TEN_VIEWS, NEXMARK
