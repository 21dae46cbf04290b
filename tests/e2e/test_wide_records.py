"""Whatever was accepted can be rebuilt, in 2 GiB. BRACKISH_TEST_FULL=1 adds the shapes that take longer."""

import json
import os

import pytest
from capping import capped

KIB, MIB = 1 << 10, 1 << 20
SLOW = pytest.mark.skipif(os.environ.get("BRACKISH_TEST_FULL") != "1", reason="BRACKISH_TEST_FULL is not 1")
TOTALS = "SELECT count(*) AS events, sum(id) AS ids, sum(octet_length(body)) AS bytes"


def definitions(more_columns):
    more = "".join(f", c{number} DECIMAL(20,2)" for number in range(more_columns))
    return f"""
        CREATE STREAM s (id BIGINT, at TIMESTAMP, body TEXT{more})
        WITH (event_time = 'at', dedup_key = 'id', partitions = 1);
        CREATE MATERIALIZED VIEW totals AS {TOTALS} FROM s;
    """


@pytest.mark.parametrize(
    ("sizes", "more_columns"),
    [
        pytest.param([MIB] * 140, 0, id="enough to spill"),
        pytest.param([MIB] * 500, 0, id="1 MiB", marks=SLOW),
        pytest.param([1] * 20_000 + [16 * MIB - 100] * 24 + [1] * 20_000, 0, id="16 MiB among tiny", marks=SLOW),
        pytest.param([16 * MIB - 100] * 160, 0, id="16 MiB", marks=SLOW),
        pytest.param([64 * KIB] * 9_000, 0, id="64 KiB", marks=SLOW),
        pytest.param([1] * 60_000, 700, id="700 sparse columns", marks=SLOW),
        pytest.param([1] * 100_000, 1_996, id="2,000 sparse columns", marks=SLOW),
    ],
)
def test_records_of_any_shape_ingest_recompute_replay_and_verify(tmp_path, sizes, more_columns):
    with capped(tmp_path / "project", 2 << 30) as project:
        project.apply(definitions(more_columns))
        with (path := project.folder / "events.jsonl").open("w") as lines:
            for number, size in enumerate(sizes):
                at = f"2025-01-01T{number * 7 % 3:02}:00:{number * 13 % 60:02}Z"
                lines.write(json.dumps({"id": number, "at": at, "body": "x" * size}) + "\n")
        project.run("ingest", "s", path)
        path.unlink()
        project.ingest("s", [{"id": 0, "at": "2025-01-01T00:00:00Z", "body": "a copy"}])
        expected = [{"events": len(sizes), "ids": sum(range(len(sizes))), "bytes": sum(sizes)}]
        assert project.sql("SELECT * FROM totals") == expected

        project.run("recompute")
        # Every record is decoded again for the new column.
        project.apply(definitions(more_columns + 1))
        project.run("replay")
        assert project.sql("SELECT * FROM totals", "batch") == project.sql(f"{TOTALS} FROM s", "batch") == expected
        project.run("verify")
