"""Draws Brackish's speed against each peer's, from the results of `bench/run peers`, as SVG on standard output."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from statistics import median

from report import Row

from .rows import AGAINST

WIDTH, LEFT, RIGHT, TOP, STEP, BAR = 900, 390, 750, 62, 28, 16
INK, GRID, MET, MISSED, NO_TARGET = "#1f2328", "#d8dee4", "#1b7f8c", "#d1701a", "#8c959f"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str = INK, width: int = 1) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}" stroke-width="{width}"/>'


def draw(rows: list[Row]) -> Iterator[str]:
    most = max(1, *(max(*row.values, row.at_least or 0) for row in rows))
    tick = math.ceil(most / 8)
    end, bottom = tick * math.ceil(most / tick), TOP + STEP * len(rows)

    def x(times: float) -> float:
        return LEFT + (RIGHT - LEFT) * times / end

    size = f'width="{WIDTH}" height="{bottom + 34}"'
    style = f'font-family="system-ui, sans-serif" font-size="13" fill="{INK}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 34}" {size} {style} role="img">'
    title = "Brackish's speed, as a multiple of its peer's"
    yield f'<title>{title}</title><rect {size} fill="white"/><g font-weight="bold">{text(16, 24, title)}</g>'
    yield text(16, 43, "A bar is the median, its thin line the range over the runs, and the upright stroke the target.")
    for times in range(0, end + 1, tick):
        yield line(x(times), TOP, x(times), bottom, GRID) + text(x(times), bottom + 18, str(times), "middle")
    for number, row in enumerate(rows):
        y, middle, judged = TOP + STEP * (number + 0.5), median(row.values), row.judge()
        colour, verdict = (NO_TARGET, "") if not judged else (MET, ", met") if judged[1] else (MISSED, ", missed")
        yield text(LEFT - 10, y + 4, row.name.replace("`", ""), "end")
        yield f'<rect x="{LEFT}" y="{y - BAR / 2}" width="{x(middle) - LEFT:.1f}" height="{BAR}" fill="{colour}"/>'
        yield line(x(min(row.values)), y, x(max(row.values)), y)
        if row.at_least is not None:
            yield line(x(row.at_least), y - 11, x(row.at_least), y + 11, width=3)
        yield text(RIGHT + 14, y + 4, f"{middle:.2f} times{verdict}")
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run chart", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="of two with one measure, the later counts")
    measures = {}
    for file in parser.parse_args().files:
        try:
            measures.update(json.loads(file.read_text())["measures"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"{file} does not hold the results of `bench/run peers`: {error}")
    rows = [Row(**row) for rows in measures.values() for row in rows if AGAINST in row["name"]]
    if not rows:
        sys.exit("none of these measures has a peer")
    print(*draw(rows), sep="\n")


if __name__ == "__main__":
    main()
