"""What the real Debezium engine writes to a real Kafka, from PostgreSQL and MySQL."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from background import repeating
from connecting import ROLES
from fleet import stop_servers
from following import COLUMNS, VIEWS, Transactions, fill_shop, new_database, wait_for_equality, wait_for_shop
from harness import wait_until
from servers import artefacts, tools
from services import FULL
from topics import Topic

SALES = 200
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
FORMATS = {"json": "json", "bare": "json", "avro": "avro-confluent"}
# For each column: its type in PostgreSQL, in MySQL and in the stream, a literal, and the stream's value as text.
VALUES = {
    "day": ("DATE", "DATE", "DATE", "'1969-07-20'", "1969-07-20"),
    "price": ("DECIMAL(7,2)", "DECIMAL(7,2)", "DECIMAL(7,2)", "-236.72", "-236.72"),
    "loose": ("NUMERIC", "DECIMAL(9,3)", "DECIMAL(9,3)", "23.672", "23.672"),
    "rough": ("TIMESTAMP(3)", "DATETIME", "TIMESTAMP", "'1970-01-02 00:00:01'", "1970-01-02 00:00:01+00"),
    "fine": ("TIMESTAMP", "DATETIME(6)", "TIMESTAMP", "'2025-03-08 12:00:00.000001'", "2025-03-08 12:00:00.000001+00"),
    "instant": ("TIMESTAMPTZ", "TIMESTAMP(3)", "TIMESTAMP", "'2025-03-08 12:00:00.5'", "2025-03-08 12:00:00.5+00"),
    "clock": ("TIME", "TIME(6)", "TEXT", "'09:30:00.25'", "09:30:00.250000"),
    "doc": ("JSON", "JSON", "JSON", "'[true]'", "[true]"),
}


class Engine:
    def __init__(self, services, database, registry, folder):
        server, self.folder, self.process = database.server, folder, None
        properties = {
            "name": "shop",
            "topic.prefix": database.name,
            "offset.storage.file.filename": "offsets",
            "offset.flush.interval.ms": 200,
            "poll.interval.ms": 50,
            **{f"database.{key}": server[key] for key in ("port", "user", "password")},
            "database.hostname": server["host"],
        }
        if database.kind == "postgres":
            self.prefix = f"{database.name}.public"
            properties |= {
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "plugin.name": "pgoutput",
                "slot.name": database.name,
                "database.dbname": database.name,
            }
        else:
            self.prefix = f"{database.name}.{database.name}"
            properties |= {
                "connector.class": "io.debezium.connector.mysql.MySqlConnector",
                "database.server.id": 5400,
                "database.include.list": database.name,
                "include.schema.changes": "false",
                "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
                "schema.history.internal.file.filename": "history",
                "schema.history.internal.store.only.captured.databases.ddl": "true",
            }
        properties["table.exclude.list"] = ".*orders"
        (folder / "tmp").mkdir(parents=True)
        (folder / "engine.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        source = Path(__file__).with_name("Capture.java")
        arguments = ["engine.properties", services["kafka"]["bootstrap_servers"], registry.url]
        self.command = [*tools.jvm(artefacts.jars(*artefacts.DEBEZIUM), 512), QUIET, source, *arguments]

    def start(self):
        with (self.folder / "engine.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait_until(self, condition, what):
        def holds():
            assert self.process.poll() is None, (self.folder / "engine.log").read_text()[-5000:]
            return condition()

        wait_until(holds, what, 300)


def definitions(prefix, kind):
    things = ", ".join(f"{name} {declared}" for name, (_, _, declared, _, _) in VALUES.items())
    sql = ""
    for suffix, format in FORMATS.items():
        for table, columns in (COLUMNS | {"things": f"{things}, PRIMARY KEY (day, price)"}).items():
            if suffix == "bare":
                for decimal in "DECIMAL(12,2)", "DECIMAL(7,2)", *(["DECIMAL(9,3)"] if kind == "mysql" else []):
                    columns = columns.replace(decimal, f"{decimal} OPTIONS (format = 'base64')")
            options = f"topic = '{prefix}.{table}.{suffix}', format = '{format}', envelope = 'debezium'"
            sql += f"CREATE STREAM {table}_{suffix} ({columns}) WITH ({options});\n"
        for name, query in VIEWS.items():
            for table in COLUMNS:
                query = query.replace(table, f"{table}_{suffix}")
            sql += f"CREATE MATERIALIZED VIEW {name}_{suffix} AS {query};\n"
    # The same Avro again, by way of a source.
    sql += f"CREATE STREAM things_copied ({things}, PRIMARY KEY (day, price)) "
    sql += f"WITH (topic = '{prefix}.copied', envelope = 'debezium');"
    return sql + f"CREATE SOURCE copier INTO things_copied WITH (connection = 'bus', topic = '{prefix}.things.avro');"


@pytest.mark.parametrize(
    "kind", ["postgres", pytest.param("mysql", marks=pytest.mark.skipif(not FULL, reason="it takes minutes"))]
)
def test_views_equal_the_database_in_every_format(request, services, registry, project, kind):
    with new_database(services, kind, project) as database, ExitStack() as closing:
        fill_shop(database, SALES)
        natives = ", ".join(f"{name} {types[kind == 'mysql']}" for name, types in VALUES.items())
        literals = ", ".join(literal for *_, literal, _ in VALUES.values())
        database.run(f"CREATE TABLE things ({natives}, PRIMARY KEY (day, price))")
        database.run(f"INSERT INTO things VALUES ({literals})")
        engine = Engine(services, database, registry, project.folder / "engine")
        names = [f"{engine.prefix}.{table}.{suffix}" for table in [*COLUMNS, "things"] for suffix in FORMATS]
        topics = [closing.enter_context(Topic(services, name)) for name in names]
        closing.enter_context(Topic(services, f"{engine.prefix}.copied"))
        for topic in topics:
            topic.create()
        engine.start()
        closing.callback(engine.kill)
        closing.callback(project.close)
        engine.wait_until(lambda: all(sum(topic.ends()) for topic in topics), "the snapshot")
        brokers = services["kafka"]["bootstrap_servers"]
        bus = f'[connections.bus]\nurl = "kafka://{brokers}"\nschema_registry = {{ url = "{registry.url}" }}\n'
        project.apply(definitions(engine.prefix, kind), services.kafka_settings() + registry.settings() + bus)
        server = project.up(ROLES)

        def check_things():
            texts = ", ".join(f"CAST({name} AS TEXT) AS {name}" for name in VALUES)
            for suffix in [*FORMATS, "copied"]:
                query = f"SELECT {texts} FROM things_{suffix}"
                rows = wait_until(lambda query=query: server.sql(query, read="strong"), suffix)
                # With no schema, nothing tells a time of day from a number.
                clock = {"clock": "34200250000"} if suffix == "bare" else {}
                assert rows == [{name: text for name, (*_, text) in VALUES.items()} | clock], suffix

        check_things()
        with repeating(Transactions(database, SALES, 1)):
            before = sum(topics[3].ends())
            engine.wait_until(lambda: sum(topics[3].ends()) > before + 50, "changes")
            # Until it has saved an offset, Debezium would start with another snapshot, and miss deletes.
            time.sleep(1)
            server.kill()
            engine.kill()
            stop_servers(request, services, kind, kill=True)
            services.control("up", kind)
            database.reconnect()
            engine.start()
            server = project.up(ROLES)
            before = sum(topics[3].ends())
            engine.wait_until(lambda: sum(topics[3].ends()) > before + 50, "more changes")
        database.run("DELETE FROM things")
        for suffix in FORMATS:
            wait_for_shop(server, database, f"_{suffix}")
        for suffix in [*FORMATS, "copied"]:
            wait_for_equality(server, database, "SELECT count(*) FROM things", f"SELECT count(*) FROM things_{suffix}")
        database.run(f"INSERT INTO things VALUES ({literals})")
        check_things()
        assert server.sql("SELECT reason FROM system.set_aside", read="strong") == []
