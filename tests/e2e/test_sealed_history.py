"""Views keep their history exactly when its events expire, and a later version reads what an earlier one sealed."""

import json
import tarfile
from datetime import date, datetime
from decimal import Decimal

import pytest
from expiring import SHOPS, VIEWS, Calendar, assert_like_duckdb, by_shop, definitions, rows_of, visits
from harness import REPOSITORY, Project
from oracle import Query, differences

SEALED = REPOSITORY / "tests/sealed"
# DuckDB lacks these, or leaves their order open.
OURS_ALONE = [
    by_shop("by_place", "any_value(note)", "array_agg(id)", "string_agg(note, ',')", "max_by(id, ok)", "min_by(id, n)"),
    by_shop(
        "documents",
        "json_agg(note ORDER BY id)",
        "json_agg(tags)",
        "json_object_agg(CAST(id AS TEXT), price)",
        "mode() WITHIN GROUP (ORDER BY note)",
    ),
    by_shop("funnels", "window_funnel(INTERVAL '10 minutes', seen, n < 5, n > 20, NOT ok)"),
    by_shop("sketches", "distinct_sketch(person)", "percentile_sketch(y)"),
    by_shop("exact_means", "avg(price)", "avg(big)", "sum(CAST(big AS NUMERIC) * 1000)", "median(price)"),
    by_shop(
        "odd_floats", *[f"{name}(CASE WHEN id = 7 THEN 'NaN'::DOUBLE ELSE n END)" for name in ["min", "max", "sum"]]
    ),
    Query("rolled_up", "SELECT sketch_distinct(merge_sketches(c0)) AS people FROM sketches"),
    Query(
        "running",
        "SELECT window_end, count(*) AS n FROM CUMULATE(visits, seen, INTERVAL '1 hour', INTERVAL '1 day') GROUP BY 1",
    ),
]
NAMES = [view.name for view in VIEWS + OURS_ALONE]


def assert_same(found, twin):
    """Floats may have been added in another order."""
    for name, rows in twin.items():
        if name in ("sums", "moments", "regressions", "hops"):
            expected = [tuple(float(one) if isinstance(one, Decimal) else one for one in row.values()) for row in rows]
            assert list(differences(Query(name, ""), found[name], list(rows[0]), expected)) == []
        else:
            assert sorted(found[name], key=str) == sorted(rows, key=str), name


def test_every_aggregate_is_the_same_with_part_of_its_events_expired(project, tmp_path):
    twin, sql = Project(tmp_path / "twin"), definitions(VIEWS + OURS_ALONE)
    calendar = Calendar(project)
    for one, text in [(project, sql), (twin, sql.replace(", retention = '30d'", ""))]:
        one.write("shops.csv", SHOPS)
        one.apply(text)
    for first in [0, 100, 200]:
        project.ingest("visits", visits(first, first + 100))
        twin.ingest("visits", visits(first, first + 100))
        if first:
            project.run("vacuum")
            assert project.sql("SELECT min(id), count(*) FROM visits") == [{"min": first, "count": 100}]
        calendar.pass_days(31 if first < 200 else 0)
    for one in [project, twin]:
        one.ingest("visits", visits(300, 350) + visits(0, 20))
    expected = rows_of(twin, NAMES)

    def check(read):
        found = rows_of(project, NAMES, read)
        assert_like_duckdb(found, visits(0, 350), VIEWS)
        assert_same(found, expected)

    check("strong")
    for command in [["recompute", "--full"], ["replay"]]:
        project.run(*command)
        check("batch")
    project.run("verify")


def as_typed(row, types):
    readers = {"float": float, "date": date.fromisoformat, "datetime": datetime.fromisoformat}
    pairs = zip(row, types, strict=True)
    return tuple(readers[kind](value) if kind in readers and value is not None else value for value, kind in pairs)


@pytest.mark.parametrize("number", sorted(path.parent.name for path in SEALED.glob("*/expected.json")))
def test_the_history_that_an_earlier_version_sealed_is_still_read(project, number):
    """If this fails, users would lose history by upgrading. See tests/sealed/README.md."""
    with tarfile.open(SEALED / number / "project.tar.gz") as packed:
        packed.extractall(project.folder, filter="data")
    expected = json.loads((SEALED / number / "expected.json").read_text(), parse_float=Decimal)

    def check():
        found = rows_of(project, expected)
        for name, view in expected.items():
            rows = [as_typed(row, view["types"]) for row in view["rows"]]
            assert list(differences(Query(name, "", view["keys"]), found[name], view["columns"], rows)) == [], name

    project.run("replay")
    for stream, events in json.loads((SEALED / number / "late.json").read_text()).items():
        project.ingest(stream, events)
    check()
    project.run("vacuum")
    assert project.value("SELECT count(*) FROM visits WHERE id < 100") == 0
    check()
    project.run("verify")
