"""Stands in for an ad server: inserts generated clicks into MariaDB."""

import random
import time
from collections.abc import Iterator

import pymysql  # type: ignore[import-untyped]

TABLE = """
CREATE TABLE clicks (
  id                    BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  clicked_at            DATETIME(6) NOT NULL,
  campaign              INT NOT NULL,
  cost                  DECIMAL(8,4) NOT NULL,
  enrichment_parameters TEXT,
  impression            BIGINT
)
"""
INSERT = "INSERT INTO clicks (clicked_at, campaign, cost, enrichment_parameters) VALUES "
CAMPAIGNS = 50
DEVICES = {"Android": "phone", "iOS": "phone", "iPadOS": "tablet", "Windows": "desktop", "macOS": "desktop"}
COUNTRIES = ["US", "DE", "BR", "IN", "JP", "NG", "FR", "MX"]
ISPS = ["Northwind Mobile", "Fjärrnät", "Contoso Cable", "Cooperativa de Telecomunicações do Vale do Rio Doce"]
INSERTS_A_SECOND = 50


def parameters(draw: random.Random) -> str:
    """The pairs come in any order, and now and then one is missing."""
    os = draw.choice(list(DEVICES))
    pairs = [
        f"device={DEVICES[os]}",
        f"os={os}",
        f"country={draw.choice(COUNTRIES)}",
        f"isp={draw.choice(ISPS)}",
        f"fake={int(draw.random() < 0.05)}",
        f"referrer=https://news.example/story?id={draw.randrange(10**6)}",
    ]
    draw.shuffle(pairs)
    return "\n".join(pair for pair in pairs if draw.random() > 0.02)


def click(draw: random.Random) -> str:
    """As SQL. One click in a hundred is reported up to three hours late."""
    late = draw.randrange(3 * 3600) if draw.random() < 0.01 else 0
    campaign, cost = draw.randint(1, CAMPAIGNS), draw.uniform(0.01, 2)
    return f"(UTC_TIMESTAMP(6) - INTERVAL {late} SECOND, {campaign}, {cost:.4f}, '{parameters(draw)}')"


class Generator:
    def __init__(self, database: pymysql.Connection, seed: int = 0) -> None:
        self.cursor, self.draw, self.inserted = database.cursor(), random.Random(seed), 0
        # Drawn in advance, which leaves the processor to the servers.
        self.clicks = [click(self.draw) for _ in range(20_000)]

    def insert(self, count: int) -> None:
        self.inserted += self.cursor.execute(INSERT + ",".join(self.draw.choices(self.clicks, k=count)))

    def at_rate(self, rate: int) -> Iterator[float]:
        """Inserts `rate` clicks a second for as long as it is iterated, and yields the seconds since it began."""
        start, before = time.monotonic(), self.inserted
        while True:
            time.sleep(1 / INSERTS_A_SECOND)
            if due := int((time.monotonic() - start) * rate) - (self.inserted - before):
                self.insert(min(due, rate))
            yield time.monotonic() - start
