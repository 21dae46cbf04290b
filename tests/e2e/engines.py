"""Spark and Trino, as independent readers of the Delta tables. Each is fetched once into the servers' cache."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import requests
from harness import PATIENCE, wait_until
from servers import artefacts, ports, tools

# The latest Spark that this Delta supports. `delta-spark.pom.xml` names it too.
SPARK, DELTA, TRINO = "4.2.0", "4.4.1", "434"
HOST = "127.0.0.1"

TRINO_CATALOG = """
connector.name=delta_lake
hive.metastore=file
hive.metastore.catalog.dir={metastore}
delta.register-table-procedure.enabled=true
"""


def with_spark(scratch, queries):
    """The answer to each query, as a Parquet file that Spark writes. One session runs them all."""
    libraries = artefacts.jars("delta-spark", DELTA)
    # Spark has its own copies of the rest.
    jars = [str(jar) for pattern in ["delta-*.jar", "unitycatalog-*.jar"] for jar in libraries.glob(pattern)]
    env = os.environ | {
        "PYTHONPATH": str(artefacts.python_package("pyspark", SPARK)),
        "JAVA_HOME": str(Path(tools.java()).parents[1]),
        "SPARK_LOCAL_IP": HOST,
    }
    scratch.mkdir()
    command = [sys.executable, Path(__file__).with_name("spark_queries.py"), ":".join(jars)]
    done = subprocess.run(
        command, input=json.dumps(queries), cwd=scratch, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr[-5000:]
    return [scratch / str(number) for number in range(len(queries))]


class Trino:
    def __init__(self, url):
        self.url, self.http = url, requests.Session()
        self.http.trust_env = False
        self.http.headers.update({"X-Trino-User": "test", "X-Trino-Catalog": "delta", "X-Trino-Time-Zone": "UTC"})

    def has_started(self):
        try:
            info = self.http.get(f"{self.url}/v1/info", timeout=PATIENCE)
            return info.ok and not info.json()["starting"] and self.sql("SELECT * FROM system.runtime.nodes")
        except requests.ConnectionError:
            return False

    def run(self, query):
        """The rows, as Trino's protocol spells them, and the query's statistics."""
        page, rows = self.http.post(f"{self.url}/v1/statement", query.encode(), timeout=PATIENCE).json(), []
        while "nextUri" in page:
            page = self.http.get(page["nextUri"], timeout=PATIENCE).json()
            rows += page.get("data", [])
        assert "error" not in page, f"{query}: {page['error']['message']}"
        return rows, page["stats"]

    def sql(self, query):
        return self.run(query)[0]

    def register(self, schema, table, folder):
        self.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        self.sql(f"CALL system.register_table('{schema}', '{table}', '{folder.as_uri()}')")


@contextmanager
def running_trino(folder):
    home, port = artefacts.conda_files("trino-server", TRINO) / "opt/trino-server", ports.take([HOST])
    for part in ["etc/catalog", "plugin", "tmp"]:
        (folder / part).mkdir(parents=True)
    (folder / "plugin/delta-lake").symlink_to(home / "plugin/delta-lake")
    (folder / "etc/catalog/delta.properties").write_text(
        TRINO_CATALOG.format(metastore=(folder / "metastore").as_uri())
    )
    (folder / "etc/config.properties").write_text(
        f"node.environment=test\nnode.bind-ip={HOST}\nnode.internal-address={HOST}\n"
        f"http-server.http.port={port}\ndiscovery.uri=http://{HOST}:{port}\nhttp-server.log.enabled=false\n"
    )
    options = [
        "-XX:-UseSerialGC",
        "-XX:+UseG1GC",
        "-Djdk.attach.allowAttachSelf=true",
        "-Dconfig=etc/config.properties",
    ]
    command, log = [*tools.jvm(home / "lib", 2048), *options, "io.trino.server.TrinoServer"], folder / "output.log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            trino = Trino(f"http://{HOST}:{port}")
            wait_until(lambda: process.poll() is not None or trino.has_started(), "Trino", PATIENCE)
            assert process.poll() is None, log.read_text()[-5000:]
            yield trino
        finally:
            process.kill()
