"""Debezium's events from a file or a request, and those that cannot be read. The real engine is in `tests/servers`."""

import pytest

STREAM = "CREATE STREAM orders (id INT PRIMARY KEY, note TEXT NOT NULL, total DECIMAL(9,2), seen TIMESTAMP {}) "
STREAM += "WITH (envelope = 'debezium');"


def event(operation, before=None, **after):
    return {"before": before, "after": after or None, "source": {"table": "orders"}, "op": operation}


def test_a_delete_needs_no_key_and_no_tombstone(project):
    project.apply(STREAM.format(""))
    created = [event("r", id=1, note="a", total="1.50"), event("c", id=2, note="b"), {"id": 3, "note": "plain"}]
    project.ingest("orders", [*created, event("u", id=1, note="c", total=2.5), event("d", {"id": 2, "note": None})])
    rows = [{"id": 1, "note": "c", "total": 2.5}, {"id": 3, "note": "plain", "total": None}]
    assert project.sql("SELECT id, note, total FROM orders ORDER BY id") == rows
    project.run("recompute")
    assert project.sql("SELECT id, note, total FROM orders ORDER BY id", "batch") == rows
    assert project.sql("SELECT id FROM changes('orders') WHERE _deleted") == [{"id": 2}]
    project.run("verify")


def test_what_cannot_be_known_is_set_aside_with_its_remedy(project):
    project.apply(STREAM.format(""))
    refused = {
        "OPTIONS (format = 'base64')": event("c", id=1, note="", total="BM4="),
        "format = 'milliseconds'": event("c", id=2, note="", seen=253402214400000),
        "`total` out of this update. Run": event("u", id=3, note="", total="__debezium_unavailable_value"),
        "the large value `note`": event("u", id=4, note="X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
        "truncated": event("t"),
        "no row in `before`": event("d"),
    }
    project.ingest("orders", refused.values(), "--keep-bad")
    reasons = [row["reason"] for row in project.sql("SELECT reason FROM system.set_aside")]
    assert [sum(words in reason for reason in reasons) for words in refused] == [1] * len(refused)
    project.apply(
        STREAM.format("OPTIONS (format = 'milliseconds')").replace("(9,2)", "(9,2) OPTIONS (format = 'base64')")
    )
    assert project.sql("SELECT total, seen FROM orders ORDER BY id") == [
        {"total": 12.3, "seen": None},
        {"total": None, "seen": "9999-12-31T00:00:00Z"},
    ]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE STREAM s (id INT) WITH (envelope = 'debezium');", "the table's PRIMARY KEY"),
        ("CREATE STREAM s (n DECIMAL(9,2) OPTIONS (format = 'base64'));", "goes with envelope = 'debezium'"),
    ],
)
def test_a_definition_that_cannot_work_is_refused(project, sql, words):
    project.write("project.sql", sql)
    assert words in project.refusal("apply")
