"""The events: copies of the real flights, and generated bids. Each set is JSON Lines, and Parquet to check by."""

import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb
import flights as example

from .work import Work

BIDS_A_COPY = 100_000
DRAW = "CREATE MACRO draw(seq, salt, n) AS (hash(seq * 16 + salt) % n::UBIGINT)::BIGINT"

# The proportions of Nexmark's generator: 46 bids to 3 auctions and 1 person, at 10,000 events a second. Half the bids
# go to a hot auction, three quarters come from a hot bidder, and half come through one of four channels.
BIDS = """
WITH latest AS (SELECT seq, seq * 3 // 46 AS auction, seq // 46 AS person FROM range($count) AS bids (seq))
SELECT seq,
       1000 + if(draw(seq, 1, 2) > 0, auction // 100 * 100, greatest(auction - draw(seq, 2, 100), 0)) AS auction,
       1000 + if(draw(seq, 3, 4) > 0, person // 100 * 100 + 1, greatest(person - draw(seq, 4, 1000), 0)) AS bidder,
       round(pow(10, draw(seq, 5, 6000000) / 1e6) * 100)::BIGINT AS price,
       if(draw(seq, 6, 2) > 0, ['Google', 'Facebook', 'Baidu', 'Apple'][1 + draw(seq, 7, 4)],
          'channel-' || draw(seq, 8, 10000)) AS channel,
       'https://www.example.com/' || md5(channel)[:17] || '/item.htm?query=1' AS url,
       TIMESTAMP '2025-07-15' + to_milliseconds(seq * 5 // 46) AS date_time,
       sha256(seq::TEXT) AS extra
FROM latest ORDER BY seq
"""


@dataclass(frozen=True)
class Events:
    folder: Path
    count: int

    @property
    def json(self) -> Path:
        return self.folder / "events.jsonl"

    def table(self, count: int | None = None, lap: int | None = None) -> str:
        """SQL for `count` events, which go round the first `lap` of them. Each is by default all."""
        count, lap = self.count if count is None else count, lap or self.count
        laps = f"range({math.ceil(count / lap)}) AS laps (lap)"
        return f"(FROM '{self.folder}/events.parquet', {laps} WHERE seq < {lap} AND lap * {lap} + seq < {count})"

    def part(self, start: int, stop: int, file: Path) -> Path:
        with self.json.open("rb") as lines, file.open("wb") as out:
            out.writelines(islice(lines, start, stop))
        return file


def write(database: duckdb.DuckDBPyConnection, folder: Path, time: str, pattern: str) -> None:
    """Writes the table `events`, in which `seq` numbers the rows from zero."""
    database.execute(f"COPY events TO '{folder}/events.parquet'")
    as_text = f"SELECT * EXCLUDE (seq) REPLACE (strftime({time}, '{pattern}') AS {time}) FROM events"
    database.execute(f"COPY ({as_text}) TO '{folder}/events.jsonl' (FORMAT json)")


def flights(work: Work, copies: float, skip: int = 0) -> Events:
    """In the order of their scheduled hours, with each copy a year after the last, and the first `skip` left out."""
    count = max(round(copies * example.FLIGHTS_A_YEAR), 1)

    def fill(folder: Path) -> None:
        shifted, years = folder / "shifted.csv", math.ceil((skip + count) / example.FLIGHTS_A_YEAR)
        first, skipped = divmod(skip, example.FLIGHTS_A_YEAR)
        example.duckdb("shift", work.source / "flights.csv.gz", shifted, str(first), str(years - 1))
        rows = f"read_csv('{shifted}', nullstr = 'NA', types = {{'time_hour': 'TIMESTAMP'}})"
        seq = f"row_number() OVER (ORDER BY time_hour, sched_dep_time, carrier, flight) - 1 - {skipped}"
        with duckdb.connect() as database:
            numbered = f"SELECT {seq} AS seq, * FROM {rows} QUALIFY seq BETWEEN 0 AND {count - 1} ORDER BY seq"
            database.execute(f"CREATE TABLE events AS {numbered}")
            write(database, folder, "time_hour", "%Y-%m-%dT%H:%M:%SZ")
        shifted.unlink()

    return Events(work.made(f"flights-{count}" + (f"-after-{skip}" if skip else ""), fill), count)


def bids(work: Work) -> Events:
    count = max(round(work.copies * BIDS_A_COPY), 1)

    def fill(folder: Path) -> None:
        with duckdb.connect() as database:
            database.execute(DRAW)
            database.execute(f"CREATE TABLE events AS {BIDS}", {"count": count})
            write(database, folder, "date_time", "%Y-%m-%dT%H:%M:%S.%gZ")

    return Events(work.made(f"bids-{count}", fill), count)
