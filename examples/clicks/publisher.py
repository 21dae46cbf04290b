"""Stands in for a site that shows ads: inserts generated impressions into MariaDB, and later their clicks."""

import heapq
import math
import random
from datetime import datetime, timedelta

import pymysql  # type: ignore[import-untyped]
from generator import parameters

IMPRESSIONS = """
CREATE TABLE impressions (
  id       BIGINT UNSIGNED PRIMARY KEY,
  shown_at DATETIME(6) NOT NULL,
  campaign INT NOT NULL,
  slot     VARCHAR(10) NOT NULL
)
"""
INSERT_IMPRESSION = "INSERT INTO impressions VALUES (%s, %s, %s, %s)"
INSERT_CLICK = (
    "INSERT INTO clicks (clicked_at, impression, campaign, cost, enrichment_parameters) VALUES (%s, %s, %s, %s, %s)"
)
CAMPAIGNS = range(1, 7)
# What each adds to the logit of a click.
SLOTS = {"top": 0.5, "side": 0.0, "foot": -0.5}
BETWEEN_IMPRESSIONS = timedelta(seconds=0.5)
LONGEST_DELAY = timedelta(minutes=20)
PERIOD = timedelta(hours=12)


def click_rate(campaign: int, slot: str, at: datetime) -> float:
    """Each campaign's swings twice a day, with a phase of its own."""
    turns = at.timestamp() / PERIOD.total_seconds() + campaign / len(CAMPAIGNS)
    return 1 / (1 + math.exp(2.2 - SLOTS[slot] - 0.8 * math.sin(2 * math.pi * turns)))


class Publisher:
    def __init__(self, database: pymysql.Connection, start: datetime, seed: int = 0) -> None:
        """All times are in UTC."""
        self.cursor = database.cursor()
        self.draw = random.Random(seed)
        self.start = start
        self.impressions = 0
        self.clicks = 0
        # A heap of the clicks that are yet to happen, each with its time, its impression and its campaign.
        self.pending: list[tuple[datetime, int, int]] = []

    def advance(self, until: datetime) -> None:
        """Inserts all that happens up to a time."""
        impressions = []
        while (at := self.start + self.impressions * BETWEEN_IMPRESSIONS) <= until:
            self.impressions += 1
            campaign, slot = self.draw.choice(CAMPAIGNS), self.draw.choice(list(SLOTS))
            impressions.append((self.impressions, at, campaign, slot))
            if self.draw.random() < click_rate(campaign, slot, at):
                heapq.heappush(self.pending, (at + self.draw.random() * LONGEST_DELAY, self.impressions, campaign))
        clicks = []
        while self.pending and self.pending[0][0] <= until:
            clicks.append((*heapq.heappop(self.pending), f"{self.draw.uniform(0.01, 2):.4f}", parameters(self.draw)))
        self.clicks += len(clicks)
        self.cursor.executemany(INSERT_IMPRESSION, impressions)
        self.cursor.executemany(INSERT_CLICK, clicks)
