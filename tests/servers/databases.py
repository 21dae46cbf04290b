"""A database of its own for each test of a source, and the source that follows it."""

from contextlib import suppress

import psycopg
import pymysql
from connecting import ROLES
from harness import wait_until
from services import unique

NOON = "2025-03-08 12:00:00"
BY_ID, BY_TIME, BY_BOTH = "incrementing = 'id'", "timestamp = 'changed'", "incrementing = 'id', timestamp = 'changed'"
IN_UTC = "SET time_zone = '+00:00'"


def close(session):
    with suppress(pymysql.Error):
        session.close()


class Database:
    """A new one, with the table `orders`."""

    def __init__(self, services, kind, closing):
        self.kind, self.server, self.name, self.closing = kind, services[kind], unique(), closing
        self.session = self.connect(self.server["database"])
        self.run(f"CREATE DATABASE {self.name}")
        self.reconnect()
        instant = "TIMESTAMP" if kind == "postgres" else "DATETIME(6)"
        self.run(f"CREATE TABLE orders (id BIGINT PRIMARY KEY, changed {instant}, item TEXT)")

    def connect(self, name):
        account = {key: self.server[key] for key in ("host", "port", "user", "password")}
        if self.kind != "postgres":
            session = pymysql.connect(**account, database=name, autocommit=True, init_command=IN_UTC)
        else:
            session = psycopg.connect(**account, dbname=name, autocommit=True, options="-c TimeZone=UTC")
        self.closing.callback(close, session)
        return session

    def reconnect(self):
        self.session = self.connect(self.name)

    def run(self, statement, session=None):
        (session or self.session).cursor().execute(statement)

    def insert(self, numbers, changed=NOON, session=None):
        rows = ", ".join(f"({number}, '{changed}', 'item {number}')" for number in numbers)
        self.run(f"INSERT INTO orders VALUES {rows}", session)

    def rows(self, query):
        cursor = self.session.cursor()
        cursor.execute(query)
        return [tuple(row) for row in cursor.fetchall()]

    def value(self, query):
        return self.rows(query)[0][0]

    def series(self, first, last):
        """A table whose column `seq` has these numbers."""
        if self.kind == "mysql":
            self.run(f"SET cte_max_recursion_depth = {last}")
            numbers = f"SELECT {first} UNION ALL SELECT seq + 1 FROM numbers WHERE seq < {last}"
            return f"(WITH RECURSIVE numbers (seq) AS ({numbers}) SELECT seq FROM numbers) numbers"
        return f"seq_{first}_to_{last}" if self.kind == "mariadb" else f"generate_series({first}, {last}) AS seq"

    def fill(self, first, last, changed="CURRENT_TIMESTAMP(6)", step=1):
        self.run(f"INSERT INTO orders SELECT seq * {step}, {changed}, 'item' FROM {self.series(first, last)}")

    def reader(self):
        """An account that may only read `orders`, as changes to `settings`."""
        name = unique()
        secret = "PASSWORD" if self.kind == "postgres" else "IDENTIFIED BY"
        self.run(f"CREATE USER {name} {secret} '{name}'")
        self.run(f"GRANT SELECT ON orders TO {name}")
        return {"user": name, "password": name}

    def begin(self, numbers, changed=NOON):
        """Inserts in a transaction that stays open."""
        session = self.connect(self.name)
        self.run("BEGIN", session)
        self.insert(numbers, changed, session)
        return session

    def url(self, **changes):
        server = "{kind}://{user}:{password}@{host}:{port}".format(kind=self.kind, **{**self.server, **changes})
        return f"{server}/{self.name}"

    def settings(self, **changes):
        return f'[connections.shop]\nurl = "{self.url(**changes)}"\n'

    def slots(self):
        query = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
        return [name for (name,) in self.rows(query)]

    def drop_slots(self):
        """The server allows ten in all."""

        def are_gone():
            own = "FROM pg_replication_slots WHERE database = current_database()"
            with suppress(psycopg.errors.ObjectInUse, psycopg.errors.UndefinedObject):
                self.run(f"SELECT pg_terminate_backend(active_pid) {own}")
                self.run(f"SELECT pg_drop_replication_slot(slot_name) {own}")
            return not self.slots()

        self.reconnect()
        wait_until(are_gone, "the slots to go")


def sql(cursor, rows="table = 'orders'", columns="id BIGINT, changed TIMESTAMP, item TEXT", wait="1h"):
    """The stream has no key, so a repeat would show. A source that stalled for its `wait` would fail the test."""
    return f"""
    CREATE STREAM orders ({columns});
    CREATE SOURCE feed INTO orders WITH (connection = 'shop', {rows}, {cursor}, every = '100ms', wait = '{wait}');
    """


def follow(project, database, *arguments, **options):
    project.apply(sql(*arguments, **options), database.settings())
    return project.up(ROLES)
