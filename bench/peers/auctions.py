"""Nexmark's three streams, generated, and those of its questions that need joins and windows."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from . import data
from .work import Work

EVENTS_A_COPY = 20_000_000 / 30
# Of every 50 events.
SHARES = {"person": 1, "auction": 3, "bid": 46}
COLUMNS = {
    "person": {"id": "BIGINT", "name": "TEXT", "city": "TEXT", "state": "TEXT", "date_time": "TIMESTAMP"},
    "auction": {"id": "BIGINT", "item": "TEXT", "seller": "BIGINT", "category": "BIGINT"}
    | {"date_time": "TIMESTAMP", "expires": "TIMESTAMP"},
    "bid": {"auction": "BIGINT", "bidder": "BIGINT", "price": "BIGINT", "channel": "TEXT", "url": "TEXT"}
    | {"date_time": "TIMESTAMP", "extra": "TEXT"},
}
ROWS = {
    "person": """
        SELECT 1000 + seq AS id, 'person ' || md5(seq::TEXT)[:8] AS name, 'city ' || draw(seq, 9, 10) AS city,
               ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'][1 + draw(seq, 10, 6)] AS state,
               TIMESTAMP '2025-07-15' + to_milliseconds(seq * 5) AS date_time
        FROM range($count) AS people (seq)""",
    "auction": """
        SELECT 1000 + seq AS id, 'item ' || md5(seq::TEXT)[:14] AS item,
               1000 + if(draw(seq, 11, 4) > 0, seq // 300 * 100, greatest(seq // 3 - draw(seq, 12, 1000), 0)) AS seller,
               10 + draw(seq, 13, 5) AS category, TIMESTAMP '2025-07-15' + to_milliseconds(seq * 5 // 3) AS date_time,
               date_time + to_milliseconds(1 + draw(seq, 14, 333)) AS expires
        FROM range($count) AS auctions (seq)""",
    "bid": f"SELECT * EXCLUDE (seq) FROM ({data.BIDS})",
}

BIN = "date_bin(INTERVAL '{} seconds', date_time, TIMESTAMP '2025-01-01')"
IN_TIME = "FROM auction a, bid b WHERE a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires"
BID = "auction, bidder, price, channel, url, date_time, extra"


@dataclass(frozen=True)
class Question:
    streams: tuple[str, ...]
    sql: str
    # The columns, of which the first `keys` tell the rows apart. The last is a number that no tie can change.
    columns: str
    keys: int
    lookup: str
    # With watermarks and its own windows, where it has such.
    in_flink: str = ""

    def select(self, sql: str = "") -> str:
        return f"SELECT {self.columns} FROM ({sql or self.sql}) answer"

    def summary(self, source: str) -> str:
        """Rows are compared by their number and a sum, since there may be millions."""
        return f"SELECT count(*) AS n, CAST(sum({self.columns.split()[-1]}) AS DOUBLE) AS total FROM {source}"


QUESTIONS = {
    "q3": Question(
        ("person", "auction"),
        "SELECT a.id, p.name, p.city, p.state, a.seller FROM auction a JOIN person p ON a.seller = p.id "
        "WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')",
        "id, name, city, state, seller",
        1,
        "seller=1001",
    ),
    "q4": Question(
        ("auction", "bid"),
        "SELECT category, avg(CAST(highest AS DOUBLE)) AS mean FROM "
        f"(SELECT a.id, a.category, max(b.price) AS highest {IN_TIME} GROUP BY a.id, a.category) closed "
        "GROUP BY category",
        "category, mean",
        1,
        "category=10",
    ),
    "q5": Question(
        ("bid",),
        f"WITH slices AS (SELECT auction, {BIN.format(2)} AS slice, count(*) AS bids FROM bid GROUP BY 1, 2), "
        "counts AS (SELECT auction, slice - hop * INTERVAL '2 seconds' AS opens, sum(bids) AS bids "
        "FROM slices, generate_series(0, 4) AS hops (hop) GROUP BY 1, 2) "
        "SELECT auction, opens, bids FROM counts JOIN (SELECT opens, max(bids) AS most FROM counts GROUP BY 1) best "
        "USING (opens) WHERE bids >= most",
        "auction, opens, bids",
        2,
        "opens=2025-07-15T00:00:00Z",
        "WITH counts AS (SELECT auction, window_start, window_end, count(*) AS bids "
        "FROM HOP(TABLE bid, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND) "
        "GROUP BY auction, window_start, window_end) "
        "SELECT c.auction, c.window_start AS opens, c.bids FROM counts c JOIN "
        "(SELECT window_start, window_end, max(bids) AS most FROM counts GROUP BY window_start, window_end) best "
        "ON c.window_start = best.window_start AND c.window_end = best.window_end AND c.bids >= best.most",
    ),
    "q7": Question(
        ("bid",),
        f"SELECT b.* FROM bid b JOIN (SELECT {BIN.format(10)} AS opens, max(price) AS highest FROM bid GROUP BY 1) "
        "best ON b.price = highest AND b.date_time >= opens AND b.date_time < opens + INTERVAL '10 seconds'",
        "extra, auction, bidder, date_time, price",
        1,
        "price=1",
        "SELECT b.* FROM bid b JOIN (SELECT window_time AS closes, max(price) AS highest "
        "FROM TUMBLE(TABLE bid, DESCRIPTOR(date_time), INTERVAL '10' SECOND) "
        "GROUP BY window_start, window_end, window_time) best "
        "ON b.price = highest AND b.date_time > closes - INTERVAL '10' SECOND AND b.date_time <= closes",
    ),
    "q9": Question(
        ("auction", "bid"),
        "SELECT * FROM (SELECT a.id, a.item, a.seller, a.category, a.expires, b.bidder, b.price, b.date_time, b.extra, "
        f"row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS nth {IN_TIME}) ranked "
        "WHERE nth <= 1",
        "id, item, seller, category, expires, bidder, date_time, extra, price",
        1,
        "id=1001",
    ),
    "q18": Question(
        ("bid",),
        f"SELECT * FROM (SELECT {BID}, row_number() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC) AS nth "
        "FROM bid) ranked WHERE nth <= 1",
        "bidder, auction, price, channel, url, date_time, extra, nth",
        2,
        "bidder=1001&auction=1001",
    ),
    "q19": Question(
        ("bid",),
        f"SELECT * FROM (SELECT {BID}, row_number() OVER (PARTITION BY auction ORDER BY price DESC) AS nth "
        "FROM bid) ranked WHERE nth <= 10",
        "auction, nth, bidder, channel, url, date_time, extra, price",
        2,
        "auction=1001",
    ),
    "q20": Question(
        ("auction", "bid"),
        "SELECT b.*, a.item, a.seller, a.expires FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10",
        "extra, auction, bidder, channel, url, date_time, item, seller, expires, price",
        1,
        "auction=1001",
    ),
}


def counts(events: int) -> dict[str, int]:
    return {stream: events * share // sum(SHARES.values()) for stream, share in SHARES.items()}


def generated(work: Work, events: int) -> Path:
    """A folder with STREAM.jsonl and STREAM.parquet."""

    def fill(folder: Path) -> None:
        with duckdb.connect() as database:
            database.execute(data.DRAW)
            for stream, count in counts(events).items():
                rows = ROWS[stream].replace("$count", str(count)).replace(" ORDER BY seq", "")
                database.execute(f"COPY ({rows}) TO '{folder}/{stream}.parquet'")
                database.execute(f"COPY (FROM '{folder}/{stream}.parquet') TO '{folder}/{stream}.jsonl' (FORMAT json)")

    return work.made(f"auctions-{events}", fill)


def definitions(name: str, topics: str | None) -> str:
    """`topics` comes before each stream's name in that of its topic."""
    question, streams = QUESTIONS[name], ""
    for stream in question.streams:
        columns = ", ".join(f"{column} {kind}" for column, kind in COLUMNS[stream].items())
        topic = f", topic = '{topics}{stream}'" if topics else ""
        streams += f"CREATE STREAM {stream} ({columns}) WITH (event_time = 'date_time'{topic});\n"
    return f"{streams}CREATE MATERIALIZED VIEW {name} AS {question.select()};\n"


def in_duckdb(name: str, folder: Path, limits: dict[str, int]) -> str:
    """The question's summary over each stream's first events."""
    question = QUESTIONS[name]
    tables = ", ".join(f"{stream} AS (FROM '{folder}/{stream}.parquet' LIMIT {limits[stream]})" for stream in limits)
    return f"WITH {tables} {question.summary(f'({question.select()})')}".replace("date_bin", "time_bucket")
