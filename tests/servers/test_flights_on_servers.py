"""Flights that another client writes to Kafka give DuckDB's answers through Cassandra and S3.

One month of them, or the whole year and every view if BRACKISH_TEST_FULL is 1.
"""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from deltalake import DeltaTable
from harness import wait_until
from oracle import Oracle
from registry import Registry, record_schema, timestamp
from sales import status
from services import FULL
from test_flights import AIRLINES, DEFINITIONS, LOAD, QUERIES
from topics import Topic

SOME_VIEWS = {"arrived", "totals", "by_carrier", "daily", "by_alliance", "awful", "medians"}
CUT = "2013-06-15T18"
SCHEMA = record_schema(
    time_hour=timestamp("millis"),
    carrier="string",
    flight="int",
    tailnum="string",
    origin="string",
    dest="string",
    dep_delay=["null", "int"],
    arr_delay=["null", "int"],
    air_time=["null", "double"],
    distance={"type": "bytes", "logicalType": "decimal", "precision": 7, "scale": 1},
)


def as_json(flight):
    return json.dumps({**flight, "time_hour": flight["time_hour"].isoformat(), "distance": float(flight["distance"])})


def flights(oracle, condition):
    found = oracle.duckdb.sql(
        f"SELECT * EXCLUDE (is_early) REPLACE (epoch_ms(time_hour) AS time_hour) FROM source WHERE {condition}"
    )
    rows = [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    return [row | {"time_hour": epoch + timedelta(milliseconds=row["time_hour"])} for row in rows]


def read_table(s3, path, columns):
    options = {f"aws_{key}": s3[key] for key in ["endpoint", "region", "access_key_id", "secret_access_key"]}
    table = DeltaTable(f"s3://{s3['bucket']}/{path}", storage_options={**options, "allow_http": "true"})
    return table.to_pyarrow_table(engine="datafusion", columns=columns)


@pytest.mark.parametrize("encoding", ["json", "avro-confluent"])
def test_flights_equal_duckdb_in_the_links_and_across_a_recompute(project, services, data, encoding):
    load = LOAD.format(
        airlines=project.write("airlines.csv", AIRLINES), flights=data / "flights/flights.csv.gz", cut=CUT
    )
    queries = [query for query in QUERIES if FULL or query.name in SOME_VIEWS]
    oracle = Oracle(project, "flights", queries, load if FULL else f"{load} WHERE month = '6'")
    early, late = flights(oracle, "is_early"), flights(oracle, "NOT is_early")
    again = early[::500] + late[::500]
    rest = random.Random(1).sample(late + again, len(late + again))

    with Topic(services) as topic, Registry() as registry:
        topic.create(3)
        is_json = encoding == "json"
        encode = (lambda flight: as_json(flight).encode()) if is_json else registry.encoder(topic.name, SCHEMA)
        early_values, rest_values = list(map(encode, early)), list(map(encode, rest))
        pairs = zip(early_values + rest_values, early + rest, strict=True)
        keys = {value: f"{flight['carrier']},{flight['flight']}" for value, flight in pairs}
        project.write("brackish.toml", services.settings(topic.name) + registry.settings())
        oracle.apply(DEFINITIONS.replace("WITH (event", f"WITH (topic = '{topic.name}', format = '{encoding}', event"))

        topic.send(early_values, key=keys.get, partition=-1)
        project.run("recompute")
        topic.send(rest_values, key=keys.get, partition=-1)

        speed = project.up("speed,serving")
        wait_until(lambda: [stream["lag"] for stream in status(speed)["streams"]] == [0], "the links", seconds=600)
        # A read that timed out behind a large write stays a failure until the next connection is made.
        found = wait_until(lambda: not (now := status(speed))["failures"] and now, "a status with no failure")
        assert found["bytes"]["links"] > 0
        assert speed.stop() == 0
        # With no server, `live` folds nothing itself: this is the generation on S3 and the links in Cassandra alone.
        oracle.check("live", "all")

        project.run("recompute")
        oracle.check("batch", "all")
        [stream] = project.status()["streams"]
        assert stream["set_aside"] == {"bad": 0, "duplicate": len(again), "excluded": 0}

    archived = read_table(services["s3"], f"{topic.name}/archive/flights", ["value"])
    assert sorted(archived["value"].to_pylist()) == sorted(early_values + rest_values)
    events = read_table(services["s3"], f"{topic.name}/events/flights", ["flight"])
    assert sorted(events["flight"].to_pylist()) == sorted(flight["flight"] for flight in early + late)
    assert not list(project.data.rglob("*.parquet"))
