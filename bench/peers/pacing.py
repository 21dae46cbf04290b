"""Calls at a fixed arrival rate. Each is timed from when it was due, so that a stall counts in full."""

import time
from collections.abc import Callable, Iterator
from statistics import median

QUERIES_A_SECOND = 10
WARM_UP_QUERIES = 5
# A sleep ends a little late, which would be charged to the call.
EARLY_SECONDS = 0.0003


def due_times(rate: float, count: int) -> Iterator[float]:
    start = time.perf_counter()
    for number in range(count):
        due = start + number / rate
        time.sleep(max(due - EARLY_SECONDS - time.perf_counter(), 0))
        while time.perf_counter() < due:
            pass
        yield due


def median_milliseconds(query: Callable[[], object], seconds: float) -> float:
    for _ in range(WARM_UP_QUERIES):
        query()
    taken = []
    for due in due_times(QUERIES_A_SECOND, max(round(QUERIES_A_SECOND * seconds), 1)):
        query()
        taken.append(time.perf_counter() - due)
    return 1000 * median(taken)
