"""`init --from` a database, and each common type as a copy and the log give it."""

import pytest
from connecting import ROLES
from following import KINDS, new_database
from harness import wait_until

# For each column: its type in the database, a literal, and the stream's value as text.
MYSQL_AND_MARIADB = {
    "born": ("YEAR", "2155", "2155"),
    "never": ("YEAR", "0", "0"),
    "tiny": ("TINYINT", "-128", "-128"),
    "byte": ("TINYINT UNSIGNED", "255", "255"),
    "small": ("SMALLINT", "-32768", "-32768"),
    "medium": ("MEDIUMINT", "-5", "-5"),
    "wide": ("MEDIUMINT UNSIGNED", "16777215", "16777215"),
    "large": ("INT UNSIGNED", "4294967295", "4294967295"),
    "huge": ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
    "least": ("BIGINT", "-9223372036854775807", "-9223372036854775807"),
    "exact": ("DECIMAL(38,10)", "-1234567890123456789012345678.0123456789", "-1234567890123456789012345678.0123456789"),
    "cents": ("DECIMAL(5,2)", "-0.05", "-0.05"),
    "rough": ("FLOAT", "0.1", "0.1"),
    "ratio": ("DOUBLE", "0.1", "0.1"),
    "flag": ("BIT(1)", "b'1'", "true"),
    "bits": ("BIT(12)", "b'100000000011'", "2051"),
    "day": ("DATE", "'2024-02-29'", "2024-02-29"),
    "noon": ("DATETIME(3)", "'1969-12-31 12:00:00.5'", "1969-12-31 12:00:00.5+00"),
    "instant": ("TIMESTAMP(6) NULL", "'2025-03-08 12:00:00.000001'", "2025-03-08 12:00:00.000001+00"),
    "lag_of": ("TIME(2)", "'-100:00:01.25'", "-100:00:01.250000"),
    "clock": ("TIME", "'09:30:00'", "09:30:00"),
    "spot": ("POINT", "POINT(0, 0)", "\\x000000000101" + "0" * 38),
    "legible": ("VARBINARY(4)", "'ab'", "\\x6162"),
    "padded": ("CHAR(100)", "'ab '", "ab"),
    "western": ("VARCHAR(9) CHARACTER SET latin1", "'café €'", "café €"),
    "words": ("TEXT", "'naïve \"🌊\"\n'", 'naïve "🌊"\n'),
    "fixed": ("BINARY(4)", "x'ff01'", "\\xff010000"),
    "bytes": ("BLOB", "x'00ff'", "\\x00ff"),
    "state": ("ENUM('new', 'payé') CHARACTER SET latin1", "'payé'", "payé"),
    "tags": ("SET('a', 'b', 'c')", "'c,a'", "a,c"),
    "twice": ("INT AS (2 * tiny) VIRTUAL", "DEFAULT", "-256"),
    "doc": ("JSON", """'{"b": [1.5, null, "é"], "aa": true}'""", '{"b": [1.5, null, "é"], "aa": true}'),
}
UUID = "123e4567-e89b-12d3-a456-426655440000"
VALUES = {
    "mysql": {"embedding": ("VECTOR(1)", "NULL", None)} | MYSQL_AND_MARIADB,
    "mariadb": MYSQL_AND_MARIADB
    | {
        "token": ("UUID", f"'{UUID}'", UUID),
        "host": ("INET6", "'2001:db8::'", "2001:db8::"),
        "old_host": ("INET4", "'192.0.2.0'", "192.0.2.0"),
    },
    "postgres": {
        "flag": ("BOOLEAN", "false", "false"),
        "small": ("SMALLINT", "-32768", "-32768"),
        "least": ("BIGINT", "-9223372036854775807", "-9223372036854775807"),
        "exact": (
            "NUMERIC(38,10)",
            "-1234567890123456789012345678.0123456789",
            "-1234567890123456789012345678.0123456789",
        ),
        "loose": ("NUMERIC", "1 / 3.0", "0.33333333333333333333"),
        "price": ("cents", "0.05", "0.05"),
        "rough": ("REAL", "0.1", "0.1"),
        "ratio": ("DOUBLE PRECISION", "0.1::float8 + 0.2", "0.30000000000000004"),
        "day": ("DATE", "'2024-02-29'", "2024-02-29"),
        "noon": ("TIMESTAMP", "'1969-12-31 12:00:00.5'", "1969-12-31 12:00:00.5+00"),
        "instant": ("TIMESTAMPTZ", "'2025-03-08 17:30:00.000001+05:30'", "2025-03-08 12:00:00.000001+00"),
        "clock": ("TIME", "'09:30'", "09:30:00"),
        "span": ("INTERVAL", "'1 day 2 hours'", "1 day 02:00:00"),
        "words": ("TEXT", "'naïve \"🌊\"\n'", 'naïve "🌊"\n'),
        "absent": ("TEXT", "NULL", None),
        "bytes": ("BYTEA", "'\\x00ff'", "\\x00ff"),
        "token": ("UUID", f"'{UUID}'", UUID),
        "host": ("INET", "'192.0.2.1/24'", "192.0.2.1/24"),
        "state": ("mood", "'sad'", "sad"),
        "doc": ("JSONB", """'{"aa": true, "b": [1.50]}'""", '{"b": [1.50], "aa": true}'),
        "numbers": ("INT[]", "'{1,NULL,-3}'", "{1,NULL,-3}"),
        "names": ("TEXT[]", """ARRAY['a,"b', 'NULL']""", '{"a,\\"b","NULL"}'),
        "period": ("INT4RANGE", "'[1,5]'", "[1,6)"),
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_init_declares_each_type_and_the_copy_and_the_log_agree_on_its_value(services, project, kind):
    values = VALUES[kind]
    with new_database(services, kind, project) as database:
        if kind == "postgres":
            database.run("CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN cents AS NUMERIC(5,2)")
            database.run(f"ALTER DATABASE {database.name} SET DateStyle = 'German'")
            database.run(f"ALTER DATABASE {database.name} SET TimeZone = 'Asia/Tokyo'")
        columns = ", ".join(f"{name} {native}" for name, (native, _, _) in values.items())
        literals = ", ".join(literal for _, literal, _ in values.values())
        database.run(f"CREATE TABLE things (id INT PRIMARY KEY, {columns})")
        database.run("CREATE TABLE loose_ends (id INT)")
        database.run(f"INSERT INTO things VALUES (1, {literals})")

        done = project.run("init", "--from", database.url())
        assert "`loose_ends` is left out" in done.stderr and "ADD PRIMARY KEY" in done.stderr
        password, variable = database.server["password"], f"{database.name.upper()}_PASSWORD"
        written = [path.read_text() for path in project.folder.iterdir()]
        assert not any(password in text for text in [*written, done.stdout, done.stderr])
        assert f"export {variable}=" in done.stdout
        project.env[variable] = password
        server = project.up(ROLES)

        texts = ", ".join(f"CAST({name} AS TEXT) AS {name}" for name in values)
        set_aside = "SELECT reason FROM system.set_aside"
        for number in 1, 2:
            query = f"SELECT {texts} FROM things WHERE id = {number}"
            [row] = wait_until(lambda query=query: server.sql(set_aside) or server.sql(query), f"row {number}")
            assert row == {name: text for name, (_, _, text) in values.items()}
            database.run(f"INSERT INTO things VALUES ({number + 1}, {literals})")
        wait_until(lambda: len(server.sql("SELECT id FROM things")) == 3, "the last row")
        assert server.sql("SELECT count(*) FROM changes('things')") == [{"count": 3}]


def test_init_takes_the_chosen_tables_and_writes_nothing_if_one_cannot_be_followed(services, project):
    with new_database(services, "postgres", project) as database:
        database.run(
            'CREATE SCHEMA "Old"; CREATE TABLE "Old"."Order Lines" (_offset INT PRIMARY KEY, "No." TEXT, "no." TEXT)'
        )
        database.run("""INSERT INTO "Old"."Order Lines" VALUES (1, 'a', 'b')""")
        assert "has no table" in project.refusal("init", "--from", database.url(), "--table", "orders,odrers")
        assert not list(project.folder.iterdir())
        project.run("init", "--from", database.url(), "--table", "Old.Order Lines")
        project.env[f"{database.name.upper()}_PASSWORD"] = database.server["password"]
        server = project.up(ROLES)
        assert [stream["name"] for stream in project.status()["streams"]] == ["old_order_lines"]
        assert wait_until(lambda: server.sql("SELECT * FROM old_order_lines"), "the row") == [
            {"_offset_": 1, "No.": "a", "no._": "b"}
        ]
        database.run('DELETE FROM "Old"."Order Lines"')
        wait_until(lambda: not server.sql("SELECT * FROM old_order_lines"), "the delete")
