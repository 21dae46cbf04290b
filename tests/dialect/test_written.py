"""Queries that were written one by one: for each part of PostgreSQL's manual, and for DataFusion's reported faults.

A line that ends in `-- rare` is of little use to analysts. Those marks are model-labelled. One that ends in
`-- differs` meets a difference that `test_differences.py` has, and is left out here.
"""

from pathlib import Path

import pytest
from comparing import DEBUG_DUMP, difference, is_ordered

HERE = Path(__file__).parent
PARTS = sorted(path for path in (HERE / "manual").glob("*.sql") if path.stem != "errors")


def lines_of(path):
    lines = path.read_text().splitlines()
    return [line for line in lines if line and not line.startswith("--") and not line.endswith("-- differs")]


def refused_of(lines, postgres, brackish):
    """Fails on any other answer than PostgreSQL's, and returns the lines that are refused."""
    refused, faults = [], []
    for line in lines:
        expected, found = postgres.ask(line), brackish.ask(line)
        assert not expected.error, line
        if found.error:
            refused.append(f"{line}\n  {found.error}")
            fault = DEBUG_DUMP.search(found.error) and found.error
        else:
            fault = difference(expected, found, is_ordered(line))
        faults += [f"{line}\n  {fault}"] if fault else []
    assert not faults, "\n".join(faults)
    return refused


@pytest.mark.parametrize("part", PARTS, ids=lambda path: path.stem)
def test_a_part_of_the_manual_gives_postgresqls_answers_and_nearly_all_that_analysts_use(part, postgres, brackish):
    lines = lines_of(part)
    usual = [line for line in lines if not line.endswith("-- rare")]
    refused = refused_of(lines, postgres, brackish)
    refused_usual = [line for line in refused if "-- rare\n" not in line]
    print(f"{part.stem}: refused {len(refused)} of {len(lines)}, and {len(refused_usual)} of {len(usual)} usual ones")
    assert len(refused_usual) <= 0.05 * len(usual), "\n".join(refused_usual)


def test_what_postgresql_rejects_for_its_values_has_no_answer(postgres, brackish):
    errors = {line: brackish.ask(line).error for line in lines_of(HERE / "manual/errors.sql")}
    assert all(postgres.ask(line).error for line in errors)
    assert not [(line, error) for line, error in errors.items() if not error or DEBUG_DUMP.search(error)]


def test_the_faults_in_datafusions_tracker_do_not_show(postgres, brackish):
    lines = lines_of(HERE / "upstream.sql")
    refused = refused_of(lines, postgres, brackish)
    print(f"refused {len(refused)} of {len(lines)}")
    assert len(refused) <= 0.05 * len(lines), "\n".join(refused)


def test_columns_have_postgresqls_names(postgres, brackish):
    sql = """
        SELECT count(*), max(a.n)::text, 1 + 1, lower('A'), CASE WHEN true THEN 1 END, DATE '2025-01-01', ARRAY[1],
               (SELECT min(k) FROM b), EXISTS (SELECT 1 FROM b), extract(year FROM min(ts)), coalesce(1, 2), min(n)
        FROM a
    """
    assert brackish.ask(sql).names == postgres.ask(sql).names
