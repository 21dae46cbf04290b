"""Comparing CSV with the answer of a case, in which numbers compare by value."""

import csv
from decimal import Decimal, InvalidOperation


def cells(text):
    def value(cell):
        try:
            return Decimal(cell)
        except InvalidOperation:
            return cell

    return [[value(cell) for cell in row] for row in csv.reader(text.splitlines())]
