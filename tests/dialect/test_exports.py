"""A table that another tool has exported comes back with the same values."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COLUMNS = "id INT, note TEXT, price DECIMAL(20,2), sold TIMESTAMPTZ, due DATE, doc JSON"
NOON = datetime(2025, 3, 14, 12, 0, 0, 250_000, UTC)
TABLE = pa.table(
    {
        "id": pa.array([1, 2, 3, 4], pa.int32()),
        "note": [None, "", 'a, "b"\nc', "NA"],
        "price": pa.array([Decimal("123456789012345678.90"), None, Decimal("-0.05"), Decimal(0)], pa.decimal128(20, 2)),
        "sold": pa.array([NOON, NOON.replace(year=1960), None, NOON], pa.timestamp("us", "UTC")),
        "due": [date(2025, 3, 14), date(1960, 1, 2), date(2025, 1, 1), None],
        "doc": ['{"os": "ios"}', None, "[1, 2]", '{"a": {"b": "c\\"d"}}'],
    }
)


def values(table):
    return [row | {"doc": row["doc"] and json.loads(row["doc"])} for row in table.sort_by("id").to_pylist()]


def from_duckdb(path):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("t", TABLE)
        database.execute("SET TimeZone = 'Asia/Kolkata'")
        database.execute(f"COPY (SELECT * REPLACE (doc::JSON AS doc) FROM t) TO '{path}'")


def from_pandas(path):
    frame = TABLE.to_pandas()
    if path.suffix == ".json":
        # Otherwise it rounds decimals to floats itself.
        frame["price"] = frame["price"].map(str, na_action="ignore")
        frame.to_json(path, orient="records", date_format="iso")
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path)


def from_polars(path):
    getattr(pl.from_arrow(TABLE), f"write_{path.suffix[1:]}")(path)


def load(project, path):
    project.apply(f"CREATE STREAM s ({COLUMNS})")
    project.run("ingest", "s", path)
    project.run("recompute")
    return values(pq.read_table(list(project.data.glob("events/s/_hour=*/*.parquet")), columns=TABLE.column_names))


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
@pytest.mark.parametrize("export", [from_duckdb, from_pandas, from_polars])
def test_an_export_of_a_library(project, export, kind):
    export(path := project.folder / f"t.{kind}")
    expected = values(TABLE)
    if (export, kind) == (from_pandas, "csv"):
        # It writes empty text just as it writes a null.
        expected[1]["note"] = None
    assert load(project, path) == expected


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_an_export_of_postgres(project, postgres, kind):
    with postgres.connection.transaction(force_rollback=True), postgres.connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL TimeZone = 'Asia/Kolkata'; CREATE TEMPORARY TABLE exported ({COLUMNS})")
        cursor.executemany(
            "INSERT INTO exported VALUES (%s, %s, %s, %s, %s, %s)", [[*row.values()] for row in TABLE.to_pylist()]
        )
        if kind == "json":
            [(content,)] = cursor.execute("SELECT json_agg(exported)::text FROM exported")
        else:
            with cursor.copy("COPY exported TO STDOUT (FORMAT csv, HEADER)") as copy:
                content = b"".join(copy)
    assert load(project, project.write(f"t.{kind}", content)) == values(TABLE)


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_our_own_export(project, kind):
    from_duckdb(path := project.folder / "t.parquet")
    load(project, path)
    exported = project.write(f"t.{kind}", project.run("sql", "--format", kind, "SELECT * FROM s").stdout)
    assert load(type(project)(project.folder / "second"), exported) == values(TABLE)
