"""The rows that several measures print."""

from collections.abc import Sequence
from itertools import cycle

from report import Row

AGAINST = ": against "


def rate(name: str, count: int, seconds: Sequence[float]) -> Row:
    return Row(name, [count / each for each in seconds], "events/s")


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Run by run. Figures that are reused may be from another number of runs."""
    return [top / bottom for top, bottom in zip(cycle(above), below)]


def speed(what: str, ours: Sequence[float], peer: str, theirs: Sequence[float], at_least: float | None = None) -> Row:
    """Brackish's speed as a multiple of a peer's, from their times. The chart draws these rows."""
    return Row(f"{what}{AGAINST}{peer}", ratios(theirs, ours), "times", at_least=at_least)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]
