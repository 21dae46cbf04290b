"""Whether an answer is PostgreSQL's. Values are read by the type that PostgreSQL gives them."""

import math
import re
from decimal import Decimal, InvalidOperation

BOOLEAN, INTERVAL, NUMERIC = 16, 1186, 1700
INTEGERS, FLOATS, TIMESTAMPS = {20, 21, 23}, {700, 701}, {1114, 1184}
ITEMS = {1000: 16, 1005: 21, 1007: 23, 1016: 20, 1021: 700, 1022: 701, 1231: NUMERIC, 1115: 1114, 1185: 1184}
# A sum of floats depends on its order, and a mean of integers is held as a float.
TOLERANCE = {700: 1e-5, 701: 1e-9, NUMERIC: 1e-12}
# What a message shows when it was written for the engine's developers.
DEBUG_DUMP = re.compile(
    r"Internal error|panic|Span\(|Ident \{|Some\(|Utf8|Int64|Float64|Decimal128|\w#\d|data_type|bug"
)


def value(text, oid):
    if text is None:
        return None
    if oid in ITEMS and re.fullmatch(r"\{[^{}]*\}", text):
        items = [item.strip('"') for item in text[1:-1].split(",") if item]
        return tuple(None if item == "NULL" else value(item, ITEMS[oid]) for item in items)
    if oid in INTEGERS or oid in TOLERANCE:
        try:
            return Decimal(text)
        except InvalidOperation:
            return text
    # Brackish sends every timestamp as an instant in UTC.
    return text.replace("+00", "") if oid in TIMESTAMPS else text


def is_same(left, right, oid):
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(is_same(*pair, ITEMS[oid]) for pair in zip(left, right, strict=True))
    if isinstance(left, Decimal) and isinstance(right, Decimal):
        if left.is_nan() or right.is_nan():
            return left.is_nan() and right.is_nan()
        tolerance = TOLERANCE.get(oid)
        return left == right or (
            bool(tolerance) and math.isclose(left, right, rel_tol=tolerance, abs_tol=tolerance / 1e3)
        )
    return left == right


def is_ordered(sql):
    """Whether it has an ORDER BY outside all brackets."""
    bare = re.sub(r"'[^']*'", "", sql)
    while (shorter := re.sub(r"\([^()]*\)", "", bare)) != bare:
        bare = shorter
    return "ORDER BY" in bare.upper()


def difference(expected, found, ordered):
    """Says how two answers differ, or gives None."""
    if len(expected.oids) != len(found.oids) or len(expected.rows) != len(found.rows):
        return f"{len(found.rows)} rows of {len(found.oids)} for {len(expected.rows)} rows of {len(expected.oids)}"
    oids = expected.oids
    wanted, given = ([list(map(value, row, oids)) for row in answer.rows] for answer in (expected, found))
    for row in wanted:
        candidates = enumerate(given[:1] if ordered else given)
        match = next((at for at, other in candidates if all(map(is_same, row, other, oids))), None)
        if match is None:
            nearest = max(given[:1] if ordered else given, key=lambda other: sum(map(is_same, row, other, oids)))
            return f"expected {show(row)}, found {show(nearest)}"
        del given[match]
    return None


def show(row):
    return [str(cell) if isinstance(cell, Decimal) else cell for cell in row]
