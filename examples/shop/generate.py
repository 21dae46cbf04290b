"""Writes generated changes of a shop's customers, orders and refunds, as a JSON Lines file for each."""

import argparse
import json
import random
from pathlib import Path

Row = dict[str, object]

COUNTRIES = ["DE", "FR", "NO", "SE"]
STATUSES = ["placed", "paid", "shipped"]
# The share of orders and refunds that are deleted in the end.
DELETED = 0.1


def money(rng: random.Random, most: int) -> str:
    return f"{rng.randrange(100, 100 * most) / 100:.2f}"


def versions(rng: random.Random, row_id: int, states: list[Row], may_go: bool) -> list[Row]:
    deletion: list[Row] = [{"gone": True}] if may_go and rng.random() < DELETED else []
    return [{"id": row_id, "seq": seq, **state} for seq, state in enumerate(states + deletion, 1)]


def changes(orders: int, seed: int) -> dict[str, list[Row]]:
    """Each stream's events, shuffled so that many versions come after a later one."""
    rng = random.Random(seed)
    customers = max(orders // 2, 1)
    streams: dict[str, list[Row]] = {"customers": [], "orders": [], "refunds": []}
    for number in range(customers):
        homes = rng.sample(COUNTRIES, rng.choice([1, 1, 2]))
        states: list[Row] = [{"name": f"Customer {number}", "country": country} for country in homes]
        streams["customers"] += versions(rng, number, states, may_go=False)
    for number in range(orders):
        order = {"customer": rng.randrange(customers), "total": money(rng, 500)}
        states = [{**order, "status": status} for status in STATUSES[: rng.randint(1, len(STATUSES))]]
        streams["orders"] += versions(rng, number, states, may_go=True)
    for number in range(orders // 5):
        refunded = rng.randrange(orders)
        states = [{"order_id": refunded, "amount": money(rng, 20)} for _ in range(rng.randint(1, 2))]
        streams["refunds"] += versions(rng, number, states, may_go=True)
    for events in streams.values():
        rng.shuffle(events)
    return streams


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--orders", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, events in changes(arguments.orders, arguments.seed).items():
        (arguments.folder / f"{name}.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))


if __name__ == "__main__":
    main()
