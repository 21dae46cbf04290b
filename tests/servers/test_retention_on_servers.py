"""Retention on Kafka, Cassandra and S3."""

import io

import pyarrow.parquet
from connecting import wait_for_ids
from harness import wait_until
from learning import wait_for_links
from sales import DAILY, KEEP_NOTHING, SQL, daily, sales

OLD, NEW = sales(0, 60), sales(60, 100)


def expire_all(project):
    def is_empty():
        project.run("vacuum")
        return project.value("SELECT count(*) FROM sales") == 0

    wait_until(is_empty, "every record to expire")


def test_records_leave_the_topic_and_the_bucket_and_their_totals_stay(project, services, topic, s3):
    project.apply(topic.sql(partitions=2, retention="1s"), KEEP_NOTHING + services.settings(topic.name))
    topic.send(OLD)
    expire_all(project)
    assert topic.read() == []
    bucket = services["s3"]["bucket"]
    keys = [one["Key"] for one in s3.list_objects_v2(Bucket=bucket, Prefix=f"{topic.name}/")["Contents"]]
    assert any("/archive/sales.sealed/files/" in key for key in keys)
    for key in keys:
        if key.endswith(".parquet") and "_delta_log" not in key and key.split("/")[2] == "sales":
            content = s3.get_object(Bucket=bucket, Key=key)["Body"].read()
            assert pyarrow.parquet.read_metadata(io.BytesIO(content)).num_rows == 0, key

    topic.send(NEW + OLD[:10])
    server = project.up("speed,serving")
    wait_for_links(project)
    assert server.stop() == 0
    # With no server, `live` reads only the generation and the links in Cassandra.
    assert project.sql(DAILY, "live") == daily(OLD + NEW)
    project.run("replay")
    assert project.sql(DAILY, "batch") == daily(OLD + NEW)
    project.run("verify")


def test_a_source_goes_on_from_its_cursor_when_all_its_records_have_expired(project, services, topic):
    topic.create()
    topic.send(OLD)
    source = f"CREATE SOURCE copies INTO sales WITH (connection = 'upstream', topic = '{topic.name}');"
    connection = f"[connections.upstream]\nurl = 'kafka://{services['kafka']['bootstrap_servers']}'\n"
    # With no dedup key, a record that was read again would count twice.
    project.apply(SQL.replace("dedup_key = 'id'", "retention = '1s'") + source, KEEP_NOTHING + connection)
    server = project.up("serving,connectors")
    wait_for_ids(server, "sales", range(60))
    assert server.stop() == 0
    expire_all(project)

    topic.send(NEW)
    server = project.up("serving,connectors")
    wait_for_ids(server, "sales", range(60, 100))
    assert server.sql(DAILY, read="strong") == daily(OLD + NEW)
