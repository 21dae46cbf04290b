"""Each row of the manual's table of differences from PostgreSQL: a query, and Brackish's one value for it."""

import re

import pytest
from harness import REPOSITORY

NOON = "TIMESTAMPTZ '2025-03-09 12:00Z'"
DIFFERENCES = {
    "A timestamp in a result": [("SELECT TIMESTAMP '2025-03-09 12:00'", "2025-03-09 12:00:00+00")],
    "`AT TIME ZONE` of an instant": [
        (f"SELECT date_trunc('day', {NOON} AT TIME ZONE 'America/New_York')", "2025-03-09 05:00:00+00"),
        (f"SELECT noon = {NOON} AND noon::time = '21:00' AND extract(epoch FROM noon) = 1741521600 FROM tokyo", "t"),
        (f"SELECT ({NOON} AT TIME ZONE 'America/New_York' - INTERVAL '330 minutes')::time", "03:30:00"),
        (f"SELECT date_bin('5 hours', {NOON} AT TIME ZONE 'Asia/Tokyo', '2025-03-09')", "2025-03-09 10:00:00+00"),
    ],
    "A pattern with `%`": [(f"SELECT to_char({NOON}, '%Y-%m')", "2025-03")],
    "The places of a decimal": [
        ("SELECT CASE WHEN true THEN 1.5 ELSE 2.25 END", "1.50"),
        ("SELECT 1.0 / 4", "0.25"),
        ("SELECT 1.0 / 3", "0." + "3" * 20),
    ],
    "`avg` of integers, `stddev`, `sqrt`, `ln` and the like": [
        ("SELECT avg(n) FROM (VALUES (9007199254740993)) t (n)", "9.007199254740992e+15"),
    ],
    "A float that overflows, or is divided by zero": [("SELECT 1::float8 / 0", "Infinity")],
    "Negative zero": [("SELECT -1::float8 * 0", "0")],
    "An integer literal": [("SELECT 2147483647 + 1", "2147483648")],
    "`->`, `->>`, `#>`, `#>>` and `?`": [("SELECT 'n=' || '{\"n\": 1}'::json ->> 'n'", "n=1")],
    "A list of lists": [("SELECT (ARRAY[ARRAY[1, 2], ARRAY[3, 4]])[1]", "{1,2}")],
    "A record, or a list of lists, in a result": [("SELECT ROW(1, 'a')", '{"f1":1,"f2":"a"}')],
    "The order of text": [("SELECT 'a' < 'B' COLLATE \"und-x-icu\"", None), ("SELECT 'B' < 'a'", "t")],
    "What PostgreSQL has no meaning for": [
        ("SELECT '{\"n\": 7}'::json ->> 'n' > 5", "t"),
        ("SELECT '{\"n\": 7}'::json ? 'n'", "t"),
        ("SELECT date_bin('1 month', DATE '2024-02-29')::date", "2024-02-01"),
        (r"SELECT 'é' ~ '\p{L}'", "t"),
        ("SELECT round(2.567::float8, 2)", "2.57"),
        ("SELECT count_if(k > 100) FROM a", "0"),
    ],
}


def test_the_manual_lists_exactly_these():
    section = (REPOSITORY / "docs/sql.md").read_text().split("## Differences from PostgreSQL")[1].split("\n## ")[0]
    assert re.findall(r"^\| (.+?) \|", section, re.MULTILINE)[2:] == list(DIFFERENCES)


@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_difference_is_as_the_manual_says(name, postgres, brackish):
    for sql, value in DIFFERENCES[name]:
        assert brackish.ask(sql).rows == ([[value]] if value else []), sql
    assert any(postgres.ask(sql).rows != brackish.ask(sql).rows for sql, _ in DIFFERENCES[name])
