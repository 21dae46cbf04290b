"""A program written for the base shape's view alone, which stores nothing: bench/limit."""

import os
from pathlib import Path

from processes import measure
from servers import tools

from . import answers, topics
from .shapes import BASE, DELAYS
from .work import Figures, Work

NAME = "a program for this one view"
PACKAGE = "brackish-limit"


def program(work: Work) -> Path:
    """A build of the whole workspace leaves it beside the binary."""
    if (beside := work.binary.with_name(PACKAGE)).exists():
        return beside
    tools.run(["cargo", "build", "--locked", "--release", "--package", PACKAGE], Path(__file__).parent)
    return Path(os.environ["CARGO_TARGET_DIR"]) / "release" / PACKAGE


def seconds(work: Work) -> list[float]:
    def timed() -> Figures:
        events = BASE.events(work)
        command = [str(program(work)), work.broker(), topics.filled(work, BASE, events).name, str(topics.PARTITIONS)]
        with work.scratch() as folder:
            runs = [measure(command, folder / f"{DELAYS.name}.csv").seconds for _ in range(work.runs)]
            answers.check(NAME, folder, answers.expected(work, BASE, events.table()))
        return {"seconds": runs}

    return work.peer("limit", timed)["seconds"]
