"""`init --from` writes a stream that takes the same file, and says where it had to guess."""

import io
import json
import math
import re
import shlex
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def declarations(project):
    """The one stream's columns, as `init` declared them."""
    [file] = project.folder.glob("*.sql")
    return dict(re.findall(r"^  (?!--)(\S+) +(.*?),?$", file.read_text(), re.MULTILINE))


def follow_init(project, name, content, *options):
    """Runs `init` and the steps that it prints. Returns its warnings."""
    done = project.run("init", "--from", project.write(name, content), *options)
    for step in done.stdout.splitlines()[1:]:
        project.run(*shlex.split(step)[3:])
    return done.stderr


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("field", "cells", "declared"),
    [
        ("x", ["1", "NA", ""], "BIGINT"),
        ("x", ["1", "9223372036854775808"], "DECIMAL(38,0)"),
        ("x", ["0.5", "9007199254740993"], "DECIMAL(18,1)"),
        ("x", ["1" * 40], "TEXT"),
        ("x", ["0.30000000000000004", "1e-7"], "DOUBLE"),
        ("x", ["7E2", "12E3"], "TEXT"),
        ("x", ["17.20", "3.00"], "DECIMAL(18,2)"),
        ("version", ["1.1", "1.10"], "TEXT"),
        ("parent_id", ["1234567890123456789"], "BIGINT"),
        ("unitPrice", ["17.2", "3"], "DECIMAL(18,2)"),
        ("x", ["$1,120.50", "($3)"], "DECIMAL(18,2) OPTIONS (thousands_separator = ',', currency = '$')"),
        ("x", ["1.120,5", "3,25"], "DOUBLE OPTIONS (decimal_separator = ',', thousands_separator = '.')"),
        ("x", ["1,200,000", "3"], "BIGINT OPTIONS (thousands_separator = ',')"),
        ("x", ["1 234,5", "3"], "DOUBLE OPTIONS (decimal_separator = ',', thousands_separator = ' ')"),
        ("x", ["03/04/2025", "14/04/2025"], "DATE OPTIONS (format = '%d/%m/%Y')"),
        ("x", ["3/4/2025 1:05 PM", "3/14/2025 9:00 AM"], "TIMESTAMP OPTIONS (format = '%m/%d/%Y %I:%M %p')"),
        ("day", ["20250314"], "DATE"),
        ("created", ["20250314150926"], "TIMESTAMP OPTIONS (format = '%Y%m%d%H%M%S')"),
    ],
)
def test_a_column_whose_values_leave_no_doubt(project, field, cells, declared):
    rows = "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
    assert follow_init(project, "s.csv", f"id,{field}\n{rows}") == ""
    assert declarations(project)[field.lower()] == declared


@pytest.mark.parametrize(
    ("field", "values", "declared", "option"),
    [
        ("x", ["03/04/2025"], "TEXT", "format = '%d/%m/%Y'"),
        ("x", ["14/03/25"], "TEXT", "format"),
        ("x", ["1,250", "980"], "TEXT", "thousands_separator = ','"),
        ("x", ["1.250", "980"], "DOUBLE", "thousands_separator = '.'"),
        ("x", ["1741946400"], "BIGINT", "declare TIMESTAMP"),
        ("x", ["20250314"], "BIGINT", "declare DATE"),
        ("x", ["2025-03-14", "2025-03-15", "Total"], "TEXT", '"Total" does not'),
        ("x", [""], "TEXT", "no value"),
        ("ts", ["1741946400250"], "TIMESTAMP", "Unix times"),
    ],
)
def test_a_doubt_is_a_warning_and_a_comment_with_the_option(project, field, values, declared, option):
    rows = "".join(f'{number},"{value}"\n' for number, value in enumerate(values))
    assert option in follow_init(project, "s.csv", f"id,{field}\n{rows}")
    assert declarations(project)[field] == declared
    assert re.search(rf"-- .*{re.escape(option)}.*\n  {field} ", (project.folder / "s.sql").read_text())


def test_other_columns_settle_what_a_point_means(project):
    assert "if the point marks decimals" in follow_init(project, "s.csv", "gäste;umsatz\n1.250;17,20\n980;3,00\n")
    assert project.sql('SELECT sum("gäste") AS a, sum(umsatz) AS b FROM s') == [{"a": 2230, "b": 20.2}]


def test_strings_in_json_stay_text(project):
    records = [{"version": "1.1", "ok": "true", "n": 1.25}, {"version": "1.10", "ok": "false", "n": 1.125}]
    assert "`n`" not in follow_init(project, "s.jsonl", lines(*records))
    assert project.sql("SELECT * FROM s ORDER BY version") == records


def test_the_numbers_of_a_parquet_file_keep_their_types(project):
    rate = pa.array([Decimal("0.1"), Decimal("0.2")], pa.decimal128(18, 5))
    pq.write_table(pa.table({"rate": rate, "price": [1.25, 2.75], "odd": [1.5, math.nan]}), file := io.BytesIO())
    [warning] = follow_init(project, "s.parquet", file.getvalue()).splitlines()
    assert "`odd`: it has NaN" in warning
    assert declarations(project) == {"rate": "DECIMAL(18,5)", "price": "DOUBLE", "odd": "TEXT"}


def test_the_envelope_of_kafka_connect_is_opened(project):
    schema = {"fields": [{"field": "due", "name": "org.apache.kafka.connect.data.Date"}]}
    follow_init(project, "s.jsonl", lines({"schema": schema, "payload": {"id": 1, "due": 20161}}))
    assert project.sql("SELECT * FROM s") == [{"id": 1, "due": "2025-03-14"}]


def test_rows_may_end_in_a_separator_that_the_header_lacks(project):
    assert follow_init(project, "s.csv", "date,text,amount\n" + "2025-03-14,Coffee,-4.50,\n" * 20) == ""
    assert project.value("SELECT sum(amount) FROM s") == -90


def test_the_last_row_of_a_long_file_counts(project):
    follow_init(project, "s.csv", "n,filler\n" + f"1,{'x' * 4000}\n" * 5000 + "one,x\n")
    assert declarations(project)["n"] == "TEXT"


def test_a_name_that_comes_twice_gives_two_columns(project):
    follow_init(project, "s.csv", "id,name,name,Name\n1,Ann,Oslo,x\n")
    assert list(project.sql("SELECT * FROM s")[0].values()) == [1, "Ann", "Oslo", "x"]


def test_broken_rows_are_announced(project):
    assert "1 row cannot be read" in follow_init(project, "s.csv", "a,b\n1,x\n2\n3,y\n")
    assert project.value("SELECT sum(a) FROM s") == 4


@pytest.mark.parametrize(
    "rows",
    [
        "2025-03-14,Ann\n2025-03-15,Bo\n",
        "Ann;17\nBo;25\n",
        "buy,Ann\nbuy,Bo\n",
        "".join(f"10.0.0.{n} [14/Mar/2025] (KHTML, like Gecko/{n})\n" for n in (1, 2)),
    ],
)
def test_a_missing_header_loses_no_row(project, rows):
    assert "--header" in follow_init(project, "s.csv", rows)
    assert project.value("SELECT count(column_2) FROM s") == 2
    assert "--no-header" in project.refusal("ingest", "s", project.folder / "s.csv")
    assert "--no-header" in project.refusal("init", "other", "--from", "-", stdin=rows)


@pytest.mark.parametrize(("header", "options"), [("country,2019,2020", []), ("size,10,20", ["--header"])])
def test_numbers_can_be_headings(project, header, options):
    assert follow_init(project, "s.csv", f"{header}\na,5,6\n", *options) == ""
    assert project.value("SELECT count(*) FROM s") == 1


@pytest.mark.parametrize(
    ("content", "options", "count"),
    [
        (lines({"errors": [], "data": {"items": [{"n": 1}, {"n": 2}, {"n": 3}]}}), [], 3),
        (lines(*[{"Records": [{"n": 1}, {"n": 2}]}] * 2), [], 4),
        (lines(*[{"order": 1, "lines": [{"n": 1}, {"n": 2}]}] * 2), [], 2),
        (lines({"order": 1, "lines": [{"n": 1}, {"n": 2}]}), ["--records", "$"], 1),
    ],
    ids=["an answer", "an export", "orders", "one order"],
)
def test_wrapped_records_are_found(project, content, options, count):
    warnings = follow_init(project, "s.json", content, *options)
    assert project.value("SELECT count(*) FROM s") == count
    assert ("seem to be in its list" in warnings) == ("order" not in content)


def test_init_infers_types_that_lose_nothing(project):
    sample = project.write(
        "Shop Orders.csv",
        "Orders in March\n\nOrder Id;Zip;Price;Paid;Day;At;Select;Size (cm)\n"
        "1;01234;1.5;true;2025-03-01;2025-03-01 09:00;x;7\n2;99999;NA;false;2025-03-02;2025-03-02 10:00;y;8\n",
    )
    project.run("init", "--from", sample)
    project.run("apply")
    assert "no field" not in project.run("ingest", "shop_orders", sample).stderr
    [row] = project.sql("SELECT * FROM shop_orders WHERE order_id = 1")
    assert list(row.values()) == [1, "01234", 1.5, True, "2025-03-01", "2025-03-01T09:00:00Z", "x", 7]


@pytest.mark.parametrize(
    ("file", "count", "some_types"),
    [
        ("flights/flights.csv.gz", 336_776, {"dep_delay": "BIGINT", "tailnum": "TEXT", "time_hour": "TIMESTAMP"}),
        ("clicks/random-men.csv.gz", 10_000, {"timestamp": "TIMESTAMP", "propensity_score": "DOUBLE"}),
        ("weblog/pageviews.jsonl.gz", 9_999, {"ts": "TIMESTAMP", "bytes": "BIGINT", "ip": "TEXT"}),
        ("tfl/disruptions-response.json", 71, {"corridorids": "TEXT[]", "geography": "JSON", "location": "TEXT"}),
        ("formats/parquet/list_columns.parquet", 3, {"int64_list": "BIGINT[]", "utf8_list": "TEXT[]"}),
        ("formats/avro/alltypes_plain.avro", 8, {"bool_col": "BOOLEAN", "timestamp_col": "TIMESTAMP"}),
    ],
)
def test_init_from_a_real_file_gives_a_project_that_takes_it(project, data, file, count, some_types):
    project.run("init", "--from", data / file)
    assert some_types.items() <= declarations(project).items()
    project.run("apply")
    status = project.status()
    [stream], [view] = status["streams"], status["views"]
    assert "no field" not in project.run("ingest", stream["name"], data / file, "--keep-bad").stderr
    assert project.value(f"SELECT sum(events) FROM {view['name']}") == count
