"""The cases in BRACKISH_TEST_CASES, and comparing CSV with their answers, in which numbers compare by value."""

import csv
import os
from decimal import Decimal, InvalidOperation
from pathlib import Path


def input_cases(of_messages):
    """A case has either Kafka's messages, in `s.txt`, or a file to ingest."""
    folder = os.environ.get("BRACKISH_TEST_CASES")
    cases = (Path(folder) / "input").iterdir() if folder else []
    return sorted(case for case in cases if (case / "s.txt").exists() == of_messages)


def cells(text):
    def value(cell):
        try:
            return Decimal(cell)
        except InvalidOperation:
            return cell

    return [[value(cell) for cell in row] for row in csv.reader(text.splitlines())]
