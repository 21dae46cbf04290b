"""The folders under `sql` in BRACKISH_TEST_CASES: definitions, the stream `s`, a query and its right answer."""

import os
from pathlib import Path

import pytest
from cases import cells

FOLDER = os.environ.get("BRACKISH_TEST_CASES")
CASES = sorted((Path(FOLDER) / "sql").iterdir()) if FOLDER else []
# Their notes accept a refusal. It must say what to write.
REFUSED = {"epoch-cast-timestamp": "to_timestamp(seconds)", "tablesample-ignored": "random()"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_holds_as_a_query_and_as_a_view_across_a_cut(case, project):
    definitions, query = (case / "project.sql").read_text(), (case / "query.sql").read_text().strip().rstrip(";")
    expected = cells((case / "expected.csv").read_text())
    error = REFUSED.get(case.name) or (expected[1][0] if expected[0] == ["error"] else None)
    # Only a query knows the time, and only a plain view can call a model.
    body = query.replace("now()", "TIMESTAMPTZ '2026-01-01'")
    view = f"CREATE {'' if 'CREATE MODEL' in definitions else 'MATERIALIZED '}VIEW of_the_case AS {body};"
    if case.name in REFUSED:
        project.write("project.sql", definitions + view)
        assert error in project.refusal("apply")
        view = ""
    project.apply(definitions + view)

    header, *rows = (case / "s.csv").read_text().splitlines(keepends=True)
    project.run("ingest", "s", project.write("early.csv", "".join([header, *rows[: len(rows) // 2]])))
    project.run("recompute")
    project.run("ingest", "s", project.write("late.csv", "".join([header, *rows[len(rows) // 2 :]])))
    for _ in ("across the cut", "before it"):
        for sql in [query, "SELECT * FROM of_the_case"] if view else [query]:
            if error:
                assert error in project.refusal("sql", sql)
            else:
                found = cells(project.run("sql", "--format", "csv", sql).stdout)
                assert found == expected if sql == query else sorted(found, key=str) == sorted(expected, key=str)
        project.run("recompute")
    project.run("verify", status=int(bool(error and view)))
