"""Other engines find every record in the archive, and exactly the accepted events in `events`."""

import json
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars
import pyarrow.parquet
import pytest
from clocks import Clock
from deltalake import DeltaTable
from harness import wait_until
from sales import KEEP_NOTHING, SQL, START, files, sale, sales, status

PLACE = ["epoch", "partition", "offset"]
EXTRA = {"_timestamp", "_epoch", "_partition", "_offset", "_offset_item"}


def with_deltalake(path):
    return DeltaTable(path).to_pyarrow_table(engine="datafusion").to_pylist()


def with_polars(path):
    return polars.read_delta(str(path)).to_dicts()


def tables(project, stream):
    """The archive and the events, as each reader finds them."""
    for read in [with_deltalake, with_polars]:
        yield read(project.data / "archive" / stream), read(project.data / "events" / stream)


def assert_tables(project, stream, records, events, period="_hour", time="sold"):
    """`records` is the text of each record, and `events` the declared columns of each event, in the order of `id`."""
    for archived, found in tables(project, stream):
        by_place = {tuple(record[part] for part in PLACE): record for record in archived}
        assert len(by_place) == len(archived)
        assert sorted(record["value"] for record in archived) == sorted(record.encode() for record in records)
        assert all(record["hour"] == f"{record['timestamp']:%Y-%m-%d-%H}" for record in archived)

        found.sort(key=lambda event: event["id"])
        assert [{name: event[name] for name in event.keys() - EXTRA - {period}} for event in found] == events
        for event in found:
            record = by_place[tuple(event[f"_{part}"] for part in PLACE)]
            assert (json.loads(record["value"])["id"], record["timestamp"]) == (event["id"], event["_timestamp"])
            assert event[period] == event[time].strftime("%Y-%m-%d-%H" if period == "_hour" else "%Y-%m-%d")


def listed_files(folder):
    """The `add` action of each file that is in the table."""
    present = {}
    for commit in sorted(folder.glob("_delta_log/*.json")):
        for action in map(json.loads, commit.read_text().splitlines()):
            if "add" in action:
                present[action["add"]["path"]] = action["add"]
            elif "remove" in action:
                del present[action["remove"]["path"]]
    assert len(present) == len(DeltaTable(folder).file_uris()) > 0
    return present.values()


def assert_files_suit_other_engines(folder, column):
    """Trino cannot read LZ4_RAW. An engine that skips a file by its statistics must lose no row by that."""
    for added in listed_files(folder):
        file = pyarrow.parquet.ParquetFile(folder / added["path"])
        groups = file.metadata.to_dict()["row_groups"]
        assert {chunk["compression"] for group in groups for chunk in group["columns"]} <= {"SNAPPY", "ZSTD"}

        times, stated = file.read([column])[column].to_pylist(), json.loads(added["stats"])
        assert (stated["numRecords"], stated["nullCount"]) == (len(times), {column: 0})
        least, greatest = (type(times[0]).fromisoformat(stated[end][column]) for end in ["minValues", "maxValues"])
        # Delta's statistics have no finer unit.
        assert timedelta(0) <= min(times) - least < timedelta(milliseconds=1)
        assert timedelta(0) <= greatest - max(times) < timedelta(milliseconds=1)


def ingest(project, stream, records):
    project.run("ingest", stream, project.write("input.jsonl", "".join(f"{line}\n" for line in records)), "--keep-bad")


def as_records(events):
    return [json.dumps(event) for event in events]


def as_events(events):
    return [{**event, "sold": datetime.fromisoformat(event["sold"])} for event in events]


def test_tables_with_no_records_can_be_read(project):
    project.apply(SQL)
    assert list(tables(project, "sales")) == [([], [])] * 2
    columns = [field.name for field in DeltaTable(project.data / "events/sales").schema().fields]
    assert set(columns) == {"id", "sold", "shop", "amount", "_hour", *EXTRA}


def test_every_type_of_column_comes_back_intact(project):
    project.apply("""
        CREATE STREAM things (
          id INT NOT NULL, seen TIMESTAMP NOT NULL, name TEXT, yes BOOLEAN, big BIGINT, ratio DOUBLE,
          price DECIMAL(5,2), huge DECIMAL(38,10), born DATE, extra JSON, tags TEXT[], grid INT[][],
          prices DECIMAL(20,3)[], times TIMESTAMP[], inner_name TEXT OPTIONS (path = 'a.b[1]')
        ) WITH (event_time = 'seen');
    """)
    records = [
        """{"id": 1, "seen": "2025-06-01T01:02:03.456789+02:00", "name": "Zoë \\"🦀\\"\\n", "yes": true,
            "big": 9223372036854775807, "ratio": 0.1, "price": -999.99,
            "huge": 1234567890123456789012345678.0123456789, "born": "1815-12-10", "extra": {"k":[1,null]},
            "tags": ["a", null, ""], "grid": [[1, 2], [], null, [null]], "prices": [1.5, "12345678901234567.891"],
            "times": ["2025-01-01T00:00:00Z", null], "a": {"b": ["x", "y"]}, "undeclared": 1}""".replace("\n", ""),
        '{"id": 2, "seen": "1969-12-31T23:59:59.999999Z", "name": "", "yes": false, "big": -9223372036854775808, '
        '"tags": [], "grid": []}',
        '{"id": 3, "seen": "2262-05-01T00:00:00Z"}',
    ]
    full = {
        "id": 1,
        "seen": datetime(2025, 5, 31, 23, 2, 3, 456789, UTC),
        "name": 'Zoë "🦀"\n',
        "yes": True,
        "big": 2**63 - 1,
        "ratio": 0.1,
        "price": Decimal("-999.99"),
        "huge": Decimal("1234567890123456789012345678.0123456789"),
        "born": date(1815, 12, 10),
        "extra": '{"k":[1,null]}',
        "tags": ["a", None, ""],
        "grid": [[1, 2], [], None, [None]],
        "prices": [Decimal("1.5"), Decimal("12345678901234567.891")],
        "times": [datetime(2025, 1, 1, tzinfo=UTC), None],
        "inner_name": "y",
    }
    nulls = dict.fromkeys(full)
    before_1970 = datetime(1970, 1, 1, tzinfo=UTC) - timedelta(microseconds=1)
    empty = nulls | {"id": 2, "seen": before_1970, "name": "", "yes": False, "big": -(2**63), "tags": [], "grid": []}
    bare = nulls | {"id": 3, "seen": datetime(2262, 5, 1, tzinfo=UTC)}

    ingest(project, "things", records)
    project.run("recompute")

    assert_tables(project, "things", records, [full, empty, bare], time="seen")


def test_odd_column_names_come_back_as_declared(project):
    names = ["Mixed Case", "user-item_0", "a.b", "größe", "p(99), =;{}", "select", "hour", "offset", 'say "hi"', "50%"]
    columns = ", ".join('"{}" INT'.format(name.replace('"', '""')) for name in names)
    project.apply(f"CREATE STREAM odd (id INT, {columns});")
    events = [{"id": number} | {name: number + index for index, name in enumerate(names)} for number in range(3)]

    ingest(project, "odd", as_records(events))
    project.run("recompute")

    assert_tables(project, "odd", as_records(events), events, time="_timestamp")


def test_a_csv_row_is_archived_as_an_object_of_all_its_cells_untouched(project):
    project.apply(SQL)
    project.run("ingest", "sales", project.write("sales.csv", 'id,sold,amount,Note\n007,2025-01-01,NA,"a, ""b"""\n'))
    project.run("recompute")

    for [record], [event] in tables(project, "sales"):
        assert json.loads(record["value"]) == {"id": "007", "sold": "2025-01-01", "amount": "NA", "Note": 'a, "b"'}
        assert (event["id"], event["amount"]) == (7, None)


@pytest.mark.parametrize("period", ["hour", "day"])
def test_bad_duplicate_and_excluded_records_are_in_the_archive_and_not_in_events(project, period):
    options = f"dedup_key = 'id', exclude = 'amount = 13', partition_by = '{period}'"
    project.apply(SQL.replace("dedup_key = 'id'", options))
    bad = ['{"id": 1000, "sold": "2025-', '{"id": 1001, "sold": "never"}', '{"sold": "2025-01-01"}', "[1]"]
    copies = [{**event, "shop": "copy"} for event in sales(20, 30) + sales(120, 130)]
    lots = [as_records(sales(0, 100)) + bad, as_records(sales(100, 200) + copies)]
    for lot in lots:
        ingest(project, "sales", lot)
        project.run("recompute")

    accepted = [event for event in sales(0, 200) if event["amount"] != 13]
    assert_tables(project, "sales", lots[0] + lots[1], as_events(accepted), f"_{period}")
    assert project.status()["streams"][0]["set_aside"] == {"bad": 4, "duplicate": 20, "excluded": 2}
    assert DeltaTable(project.data / "events/sales").metadata().partition_columns == [f"_{period}"]
    set_aside = project.sql('SELECT epoch, "partition", "offset" FROM system.set_aside')
    for archived, events in tables(project, "sales"):
        places = [[event[f"_{part}"] for part in PLACE] for event in events] + [[*row.values()] for row in set_aside]
        assert sorted(places) == sorted([record[part] for part in PLACE] for record in archived)


def test_a_filter_on_the_hour_finds_that_hours_events(project):
    project.apply(SQL)
    project.ingest("sales", sales(0, 100))
    project.run("recompute")
    expected = [event["id"] for event in sales(0, 100) if event["sold"].startswith("2025-03-09T00")]

    table = DeltaTable(project.data / "events/sales").to_pyarrow_table(
        engine="datafusion", filters=[("_hour", "=", "2025-03-09-00")]
    )
    scan = polars.scan_delta(str(project.data / "events/sales"))
    by_time = scan.filter(polars.col("sold").dt.truncate("1h") == datetime(2025, 3, 9, tzinfo=UTC))
    assert sorted(table["id"].to_pylist()) == expected
    assert sorted(scan.filter(polars.col("_hour") == "2025-03-09-00").collect()["id"]) == expected
    assert sorted(by_time.collect()["id"]) == expected
    assert sorted(scan.filter(polars.col("id") >= 98).collect()["id"]) == [98, 99]
    assert scan.select(polars.len()).collect().item() == 100


def test_the_tables_stay_exact_through_checkpoints_compaction_and_vacuum(project):
    project.apply(SQL, KEEP_NOTHING + "recompute_every = '1ms'\n")
    server, rounds = project.up("batch,serving"), 23
    for first in range(0, 20 * rounds, 20):
        server.write("sales", sales(first, first + 20))
        wait_until(lambda: (now := status(server))["generation"]["cut"] == now["position"], "a recompute")
    assert server.stop() == 0
    project.run("recompute")
    written = sales(0, 20 * rounds)
    assert_tables(project, "sales", as_records(written), as_events(written))

    project.run("vacuum")

    assert_tables(project, "sales", as_records(written), as_events(written))
    for folder in [project.data / "archive/sales", project.data / "events/sales"]:
        table = DeltaTable(folder)
        assert table.version() > 20
        assert list(folder.glob("_delta_log/*.checkpoint.parquet"))
        # Each round wrote four files to each table.
        assert len(table.file_uris()) == len(files(folder)) < 2 * rounds
    assert_files_suit_other_engines(project.data / "archive/sales", "timestamp")
    assert_files_suit_other_engines(project.data / "events/sales", "sold")


def test_events_follow_each_change_of_the_streams_definition(project):
    written = [{**event, "till": [event["id"]]} for event in sales(0, 100)]
    events = as_events(written)
    project.apply(SQL, KEEP_NOTHING)
    ingest(project, "sales", as_records(written))
    project.run("recompute")
    assert_tables(project, "sales", as_records(written), as_events(sales(0, 100)))

    changes = [
        ("amount INT", "amount DECIMAL(9,1), till INT[]", events, "_hour"),
        ("dedup_key = 'id'", "partition_by = 'day'", as_events(sales(0, 100)), "_day"),
        ("dedup_key = 'id'", "exclude = 'id >= 10'", as_events(sales(0, 10)), "_hour"),
        ("amount INT", "amount INT, till TEXT NOT NULL OPTIONS (path = 'nowhere')", [], "_hour"),
    ]
    for old, new, expected, period in changes:
        project.write("project.sql", SQL.replace(old, new))
        project.run("apply", "--accept-loss")
        assert_tables(project, "sales", as_records(written), expected, period)
        project.run("vacuum")
        assert_tables(project, "sales", as_records(written), expected, period)


def test_statistics_bound_each_kind_of_event_time_before_and_after_compaction_and_repair(project):
    project.apply("""
        CREATE STREAM instants (id INT, "seen at" TIMESTAMP) WITH (event_time = 'seen at', partitions = 1);
        CREATE STREAM days (id INT, seen DATE) WITH (event_time = 'seen', partitions = 1);
        CREATE STREAM untimed (id INT) WITH (partitions = 1);
    """)
    columns = {"instants": "seen at", "days": "seen", "untimed": "_timestamp"}

    def assert_bounded():
        for stream, column in columns.items():
            assert_files_suit_other_engines(project.data / "archive" / stream, "timestamp")
            assert_files_suit_other_engines(project.data / "events" / stream, column)

    server = project.up("serving")
    # An hour's files are merged once there are four. Neither the first nor the last has the ends of the range.
    for number, fraction in enumerate(["500000", "999999", "000001", "123456"]):
        seconds = ["1969-12-31T23:59:59", "1970-01-01T00:00:00", "2025-06-01T12:59:59"]
        server.write("instants", [{"id": number, "seen at": f"{second}.{fraction}Z"} for second in seconds])
        server.write("days", [{"id": number, "seen": day} for day in ["1815-12-10", "1969-12-31", "2025-06-01"]])
        server.write("untimed", [{"id": number}])
        project.run("recompute")
        assert_bounded()
    assert len(listed_files(project.data / "events/instants")) == 3
    assert server.stop() == 0

    for stream in columns:
        shutil.rmtree(project.data / "archive" / stream / "_delta_log")
        shutil.rmtree(project.data / "events" / stream / "_delta_log")
    project.run("repair")
    project.run("recompute")
    assert_bounded()


@pytest.mark.parametrize(
    ("grace", "kept_at", "gone_at"), [("", "+50m", "+70m"), ("grace = '3h'", "+170m", "+190m")], ids=["default", "set"]
)
def test_a_slow_reader_finds_the_files_of_an_older_version_until_the_grace_ends(project, grace, kept_at, gone_at):
    # With more generations, those alone would keep the files of `events`.
    project.apply(SQL.replace("dedup_key = 'id'", "partitions = 1"), f"[batch]\nkeep_generations = 1\n{grace}")
    folders, server = [project.data / "archive/sales", project.data / "events/sales"], project.up("serving")

    # For each table, the last version before files left it, with its number of rows and those files.
    older, count = {}, 0
    while len(older) < len(folders):
        assert count < 20, "nothing was compacted"
        before = {folder: DeltaTable(folder) for folder in folders}
        server.write("sales", [sale(count, START)])
        project.run("recompute")
        for folder, table in before.items():
            if left := set(table.file_uris()) - set(DeltaTable(folder).file_uris()):
                older[folder] = table.version(), count, [Path(uri) for uri in left]
        count += 1
    assert server.stop() == 0

    clock = Clock(project)
    clock.shift(kept_at)
    project.run("vacuum")
    for folder, (version, rows, left) in older.items():
        assert all(path.exists() for path in left)
        assert len(DeltaTable(folder, version=version).to_pyarrow_table(engine="datafusion").to_pylist()) == rows

    clock.shift(gone_at)
    project.run("vacuum")
    assert not any(path.exists() for _, _, left in older.values() for path in left)
    assert [len(with_deltalake(folder)) for folder in folders] == [count, count]
