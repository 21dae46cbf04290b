"""The folders under `input` in BRACKISH_TEST_CASES that have a file: perhaps definitions, a query and its answer."""

import shlex

import pytest
from cases import cells, input_cases


@pytest.mark.parametrize("case", input_cases(of_messages=False), ids=lambda case: case.name)
def test_a_case_holds(case, project):
    [file], expected = case.glob("s.*"), cells((case / "expected.csv").read_text())
    ingest = ["ingest", "s", file]
    if (case / "project.sql").exists():
        project.write("project.sql", (case / "project.sql").read_text())
    else:
        [step] = [line for line in project.run("init", "--from", file).stdout.splitlines() if " ingest " in line]
        ingest = shlex.split(step)[3:]
    project.run("apply")
    if expected[0] == ["error"]:
        word = "dedup_key" if "dedup_key" in expected[1][0] else "ambiguous"
        assert word in project.refusal(*ingest)
        return
    project.run(*ingest)
    project.run("recompute")
    assert cells(project.run("sql", "--format", "csv", (case / "query.sql").read_text()).stdout) == expected
