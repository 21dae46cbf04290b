"""What the tests of sources that follow a log share: a shop's tables, random transactions, and comparing answers."""

import random
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal

import psycopg
import pymysql
from databases import Database
from harness import wait_until

KINDS = ["postgres", "mysql", "mariadb"]
# No transaction changes the sales up to this one.
UNTOUCHED = 20

TABLES = [
    "CREATE TABLE customers (id INT PRIMARY KEY, country VARCHAR(2))",
    "CREATE TABLE lines_sold (sale INT, line VARCHAR(8), customer INT, total DECIMAL(12,2), PRIMARY KEY (sale, line))",
]
COLUMNS = {
    "customers": "id INT PRIMARY KEY, country TEXT",
    "lines_sold": "sale INT, line TEXT, customer INT, total DECIMAL(12,2), PRIMARY KEY (sale, line)",
}
VIEWS = {
    "revenue": "SELECT country, count(*) AS sold, sum(total) AS total, max(total) AS largest "
    "FROM lines_sold JOIN customers ON id = customer GROUP BY country",
    "unknown": "SELECT count(*) AS sold FROM lines_sold WHERE NOT EXISTS (SELECT 1 FROM customers WHERE id = customer)",
}
VIEWS_SQL = "".join(f"CREATE MATERIALIZED VIEW {name} AS {query};\n" for name, query in VIEWS.items())


@contextmanager
def new_database(services, kind, project):
    services.control("up", kind)
    with ExitStack() as closing:
        database = Database(services, kind, closing)
        try:
            yield database
        finally:
            project.close()
            if kind == "postgres":
                services.control("up", kind)
                database.drop_slots()


def followed(table, columns, options=""):
    return (
        f"CREATE STREAM {table} ({columns}) {options};\n"
        f"CREATE SOURCE {table}_log INTO {table} WITH (connection = 'shop', table = '{table}', follow = 'log');\n"
    )


def fill_shop(database, sales):
    for statement in TABLES:
        database.run(statement)
    database.run(f"INSERT INTO customers SELECT seq, 'NO' FROM {database.series(1, 20)}")
    database.run(f"INSERT INTO lines_sold SELECT seq, 'a', MOD(seq, 30), seq * 0.01 FROM {database.series(1, sales)}")


class Transactions:
    """Each call makes a random one. Some are rolled back, and some fail on a key or on a server that is down."""

    def __init__(self, database, sales, seed):
        self.database, self.sales, self.draw = database, sales, random.Random(seed)
        self.session, self.committed = None, 0

    def statement(self):
        draw = self.draw
        sale, customer = draw.randint(UNTOUCHED + 1, self.sales), draw.randint(1, 30)
        other = draw.randint(UNTOUCHED + 1, self.sales)
        line, country = draw.choice("bcdé"), draw.choice(["NO", "SE", "DE"])
        return draw.choice(
            [
                f"INSERT INTO lines_sold VALUES ({sale}, '{line}', {customer}, {draw.randint(-9999, 9999) / 100})",
                f"UPDATE lines_sold SET total = total + 1.01 WHERE sale BETWEEN {sale} AND {sale + 5}",
                f"UPDATE lines_sold SET sale = {other}, line = '{line}' WHERE sale = {sale}",
                f"DELETE FROM lines_sold WHERE sale = {sale}",
                f"INSERT INTO customers VALUES ({customer}, '{country}')",
                f"UPDATE customers SET country = '{country}' WHERE id = {customer}",
                f"DELETE FROM customers WHERE id = {customer} AND country = '{country}'",
            ]
        )

    def __call__(self):
        try:
            self.session = self.session or self.database.connect(self.database.name)
            ending = "ROLLBACK" if self.draw.random() < 0.1 else "COMMIT"
            try:
                for statement in ["BEGIN", *(self.statement() for _ in range(self.draw.randint(1, 4))), ending]:
                    self.database.run(statement, self.session)
                self.committed += ending == "COMMIT"
            except (psycopg.IntegrityError, pymysql.IntegrityError):
                self.database.run("ROLLBACK", self.session)
        except (psycopg.OperationalError, pymysql.OperationalError, pymysql.InterfaceError):
            with suppress(AttributeError, pymysql.Error):
                self.session.close()
            self.session = None


def comparable(rows):
    def cell(value):
        return Decimal(str(value)).normalize() if type(value) in (int, float, Decimal) else value

    return sorted((tuple(map(cell, row)) for row in rows), key=repr)


def wait_for_equality(server, database, theirs, ours=None):
    """Until Brackish answers a query as the database does."""
    expected, found = comparable(database.rows(theirs)), []

    def is_equal():
        found[:] = comparable(row.values() for row in server.sql(ours or theirs, read="strong"))
        return found == expected

    with suppress(AssertionError):
        wait_until(is_equal, "the same rows")
    assert found == expected, server.log.read_text()[-3000:]


def wait_for_shop(server, database, suffix=""):
    for table in COLUMNS:
        wait_for_equality(server, database, f"SELECT * FROM {table}", f"SELECT * FROM {table}{suffix}")
    for name, query in VIEWS.items():
        wait_for_equality(server, database, query, f"SELECT * FROM {name}{suffix}")
