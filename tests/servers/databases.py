"""A database of its own for each test of a source, and the source that follows it."""

import psycopg
import pymysql
from connecting import ROLES
from services import unique

NOON = "2025-03-08 12:00:00"
BY_ID, BY_TIME, BY_BOTH = "incrementing = 'id'", "timestamp = 'changed'", "incrementing = 'id', timestamp = 'changed'"
IN_UTC = "SET time_zone = '+00:00'"


class Database:
    """A new one, with the table `orders`."""

    def __init__(self, services, kind, closing):
        self.kind, self.server, self.name, self.closing = kind, services[kind], unique(), closing
        self.session = self.connect(self.server["database"])
        self.run(f"CREATE DATABASE {self.name}")
        self.reconnect()
        instant = {"mariadb": "DATETIME(6)", "postgres": "TIMESTAMP"}[kind]
        self.run(f"CREATE TABLE orders (id BIGINT PRIMARY KEY, changed {instant}, item TEXT)")

    def connect(self, name):
        account = {key: self.server[key] for key in ("host", "port", "user", "password")}
        if self.kind == "mariadb":
            session = pymysql.connect(**account, database=name, autocommit=True, init_command=IN_UTC)
        else:
            session = psycopg.connect(**account, dbname=name, autocommit=True, options="-c TimeZone=UTC")
        self.closing.callback(session.close)
        return session

    def reconnect(self):
        self.session = self.connect(self.name)

    def run(self, statement, session=None):
        (session or self.session).cursor().execute(statement)

    def insert(self, numbers, changed=NOON, session=None):
        rows = ", ".join(f"({number}, '{changed}', 'item {number}')" for number in numbers)
        self.run(f"INSERT INTO orders VALUES {rows}", session)

    def value(self, query):
        cursor = self.session.cursor()
        cursor.execute(query)
        return cursor.fetchone()[0]

    def series(self, first, last):
        """A table whose column `seq` has these numbers."""
        return f"seq_{first}_to_{last}" if self.kind == "mariadb" else f"generate_series({first}, {last}) AS seq"

    def fill(self, first, last, changed="CURRENT_TIMESTAMP(6)", step=1):
        self.run(f"INSERT INTO orders SELECT seq * {step}, {changed}, 'item' FROM {self.series(first, last)}")

    def reader(self):
        """An account that may only read `orders`, as changes to `settings`."""
        name = unique()
        secret = "IDENTIFIED BY" if self.kind == "mariadb" else "PASSWORD"
        self.run(f"CREATE USER {name} {secret} '{name}'")
        self.run(f"GRANT SELECT ON orders TO {name}")
        return {"user": name, "password": name}

    def begin(self, numbers, changed=NOON):
        """Inserts in a transaction that stays open."""
        session = self.connect(self.name)
        self.run("BEGIN", session)
        self.insert(numbers, changed, session)
        return session

    def settings(self, **changes):
        url = "{kind}://{user}:{password}@{host}:{port}".format(kind=self.kind, **{**self.server, **changes})
        return f'[connections.shop]\nurl = "{url}/{self.name}"\n'


def sql(cursor, rows="table = 'orders'", columns="id BIGINT, changed TIMESTAMP, item TEXT", wait="1h"):
    """The stream has no key, so a repeat would show. A source that stalled for its `wait` would fail the test."""
    return f"""
    CREATE STREAM orders ({columns});
    CREATE SOURCE feed INTO orders WITH (connection = 'shop', {rows}, {cursor}, every = '100ms', wait = '{wait}');
    """


def follow(project, database, *arguments, **options):
    project.apply(sql(*arguments, **options), database.settings())
    return project.up(ROLES)
