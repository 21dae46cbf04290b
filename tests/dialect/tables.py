"""The generated rows that both sides hold: nulls, copies, edge values, and times round changes of the clock."""

import json
import random

COLUMNS = {
    "id": ("INT", "int"),
    "k": ("INT", "int"),
    "n": ("INT", "int"),
    "big": ("BIGINT", "bigint"),
    "x": ("DOUBLE PRECISION", "float"),
    "d": ("DECIMAL(12,2)", "decimal"),
    "s": ("TEXT", "text"),
    "flag": ("BOOLEAN", "bool"),
    "ts": ("TIMESTAMPTZ", "instant"),
    "day": ("DATE", "date"),
    "tags": ("TEXT[]", "list"),
    "doc": ("JSON", "json"),
}
TIMES = [
    "2025-03-09T06:59:59Z",
    "2025-03-09T07:00:00Z",
    "2025-11-02T05:30:00Z",
    "2025-11-02T06:30:00Z",
    "2025-03-30T00:59:59.999999Z",
    "2025-10-26T01:00:00Z",
    "2024-02-29T23:59:59.5Z",
    "2024-12-30T00:00:00Z",
    "2025-01-31T12:00:00.123456Z",
    "1969-12-31T23:59:59.25Z",
    "2000-01-01T00:00:00Z",
    "1901-06-15T08:00:00Z",
    "0001-03-01T00:00:00Z",
    "2300-07-04T15:45:00Z",
    "9999-07-31T23:00:00Z",
]
VALUES = {
    "k": [0, 1, 2, 3, 4],
    "n": [0, 1, -1, 2, 3, 5, 7, -7, 10, 12, 100, -250, 9999, 46340],
    "big": [0, 1, -1, 2, 3, 10, 255, 3_000_000_000, -3_000_000_001, 1_741_946_400, 9_007_199_254_740_993],
    "x": [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -0.2, 0.1, 0.2, 3.0, 100.0, 1e-7, 123456.789, -1e10],
    "d": ["0", "0.01", "-0.01", "0.50", "1.15", "2.50", "-2.50", "3.00", "8.20", "19.99", "69.99", "1234567.89"],
    "s": [
        "",
        "a",
        "A",
        "ab",
        "abc",
        "a b,c",
        " pad ",
        "50%",
        "a_b",
        "12",
        "-3.5",
        "é",
        "Straße",
        "日本",
        "it's",
        "x\\y",
    ],
    "flag": [True, False],
    "ts": TIMES,
    "day": sorted({time[:10] for time in TIMES}),
    "tags": [[], ["a"], ["a", "b"], ["b", "a", "a"], ["abc", None], ["a b", ""], ["é", "12", "A"]],
    "doc": [
        {"k": 1, "s": "a", "list": [1, 2, 3], "in": {"k": 2.5, "s": None}},
        {"k": 2, "s": 'é "q"', "list": [], "flag": True},
        {"s": "abc", "k": None, "list": ["a", {"k": 3}]},
        {},
        [1, "a", None, [2]],
        10,
        9,
    ],
}


def rows(seed, count):
    rng = random.Random(seed)

    def cell(choices):
        return None if rng.random() < 0.15 else rng.choice(choices)

    return [
        {"id": number, **{name: cell(choices) for name, choices in VALUES.items()}} for number in range(1, count + 1)
    ]


# In Brackish `a` and `b` are streams, and `r` is a reference table.
ROWS = {"a": rows(1, 30), "b": rows(2, 12), "r": rows(3, 8)}


def as_json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def lines(some_rows):
    return "".join(as_json(row) + "\n" for row in some_rows)


def events(stream, half, is_keyed):
    """One half of a stream. With a key, each row is first written with other values, and some further ones deleted."""
    own, others = ROWS[stream][half::2], rows(4, len(ROWS[stream]) + 4)
    if not is_keyed:
        return own
    return others + own if half == 0 else own + [{"id": row["id"], "s": "gone"} for row in others[-4:]]


def definitions(keyed=()):
    spelled = {"DOUBLE PRECISION": "DOUBLE", "TIMESTAMPTZ": "TIMESTAMP"}
    columns = ", ".join(f"{name} {spelled.get(kind, kind)}" for name, (kind, _) in COLUMNS.items())

    def stream(name, partitions):
        key, deleted = (", PRIMARY KEY (id)", ", deleted = 's = ''gone'''") if name in keyed else ("", "")
        return f"CREATE STREAM {name} ({columns}{key}) WITH (partitions = {partitions}{deleted});"

    return f"{stream('a', 2)} {stream('b', 1)} CREATE TABLE r ({columns}) WITH (file = 'r.jsonl');\n"
