"""Writes a project with sealed history into a new folder, and DuckDB's answers beside it. See README.md."""

import json
import sys
import tarfile
import tempfile
from decimal import Decimal
from pathlib import Path

from expiring import SHOPS, VIEWS, Calendar, definitions, duckdb_answers, visit, visits
from harness import Project

ERASED = "erased@example.com"
STOCK = """CREATE STREAM stock (id INT PRIMARY KEY, n INT, seq INT, gone BOOLEAN)
WITH (version = 'seq', deleted = 'gone', partitions = 1, retention = '30d');
"""
OLD_STOCK = [{"id": 1, "n": 10, "seq": 5}, {"id": 2, "n": 20, "seq": 5}, {"id": 3, "seq": 5, "gone": True}]
LATE_STOCK = [{"id": 1, "n": 11, "seq": 4}, {"id": 2, "n": 21, "seq": 6}, {"id": 3, "n": 31, "seq": 4}]
CURRENT_STOCK = ["id", "n", "seq", "gone"], [(1, 10, 5, None), (2, 21, 6, None)]
EXPIRED, RETAINED, LATE = visits(0, 50), visits(50, 60), visits(100, 130)
THEIR_EXPIRED, THEIR_RETAINED = (visit(number) | {"person": ERASED} for number in (60, 61))


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def write_project(path):
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch), {"BRACKISH_AUTHOR": "test"})
        calendar = Calendar(project, days_ago=600)
        project.write("shops.csv", SHOPS)
        project.apply(definitions(VIEWS) + STOCK, "[batch]\ngrace = '0s'\nkeep_generations = 1\n")
        project.ingest("visits", [*EXPIRED, THEIR_EXPIRED])
        project.ingest("stock", OLD_STOCK)
        calendar.pass_days(31)
        project.ingest("visits", [*RETAINED, THEIR_RETAINED])
        project.run("vacuum")
        project.run("erase", ERASED)
        with tarfile.open(path, "x:gz") as packed:
            for part in ["project.sql", "shops.csv", "data/archive", "data/catalog"]:
                packed.add(project.folder / part, part, filter=without_owner)


def expected():
    """The erased person's expired event stays in the totals, with no name, and leaves the views that are by person."""
    events, keys = EXPIRED + RETAINED + LATE, {view.name: view.keys for view in VIEWS} | {"stock": 1}
    answers = duckdb_answers([*events, THEIR_EXPIRED | {"person": None}], VIEWS)
    without = duckdb_answers(events, VIEWS)
    answers |= {"people": without["people"], "busiest": without["busiest"], "stock": CURRENT_STOCK}
    for name, (columns, rows) in answers.items():
        examples = [next((one for one in column if one is not None), None) for column in zip(*rows, strict=True)]
        types = [type(example).__name__ for example in examples]
        yield name, {"keys": keys[name], "columns": columns, "types": types, "rows": sorted(rows, key=str)}


def plain(value):
    return float(value) if isinstance(value, Decimal) else value.isoformat()


def write_json(path, pairs):
    lines = (f"{json.dumps(name)}: {json.dumps(value, default=plain)}" for name, value in pairs)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir()
    write_project(target / "project.tar.gz")
    write_json(target / "late.json", [("visits", LATE + EXPIRED[:3]), ("stock", LATE_STOCK)])
    write_json(target / "expected.json", expected())
