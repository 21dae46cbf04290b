"""Real psql, SQLAlchemy, pandas and JDBC on the Postgres port, and the queries that Grafana sends."""

import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
import sqlalchemy as sa
from clients import add_user, connect, password_of
from harness import PATIENCE
from kinds import ODD, ROWS, TAKINGS, TIMES, TYPES, loaded_project

JDBC_DRIVER = os.environ.get("BRACKISH_TEST_JDBC", "/usr/share/java/postgresql.jar")
USER, PASSWORD = "vic", password_of("vic")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with loaded_project(tmp_path_factory) as project:
        add_user(project, "ann", "admin")
        add_user(project, USER, "viewer", "--read", "strong")
        yield project.up("serving")


def run(*command, **env):
    env = {**os.environ, "LC_ALL": "C.UTF-8", **env}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def psql(server, command):
    """The fields of each line."""
    printed = run("psql", "-XAt", "-U", USER, "-d", server.pg, "-c", command, PGPASSWORD=PASSWORD)
    return [line.split("|") for line in printed.splitlines()]


def test_psql_lists_what_there_is(server):
    views, tables = [["public", "dear", "view"], ["public", "takings", "view"]], [["public", "sales", "table"]]
    listings = {r"\d": sorted(views + tables), r"\d+": sorted(views + tables), r"\dt": tables, r"\dv": views}
    for command, expected in (listings | {r"\dv tak*": views[1:]}).items():
        assert [fields[:3] for fields in psql(server, command)] == expected, command
    assert [fields[0] for fields in psql(server, r"\dn")] == ["public", "system"]
    assert [fields[0] for fields in psql(server, r"\l")] == ["brackish"]


@pytest.mark.parametrize("command", [r"\d", r"\d+"])
def test_psql_describes_streams_and_views(server, command):
    described = psql(server, f"{command} sales")
    assert {fields[0]: fields[1] for fields in described} == TYPES
    assert [fields[0] for fields in described if fields[3] == "not null"] == ["at"]
    assert [fields[:2] for fields in psql(server, f"{command} public.takings")[:2]] == [
        ["shop", "text"],
        ["n", "bigint"],
    ]
    assert "reason" in [fields[0] for fields in psql(server, f"{command} system.set_aside")]


def test_psql_prints_values_as_postgresql_does(server):
    first = ["2025-03-01 09:01:00.123456+00", ODD, "1", "9007199254740993", "1234.50", "0.1", "t", "2025-03-01"]
    assert psql(server, "SELECT * FROM sales ORDER BY at") == [
        [*first, r'{"a,b","say \"x\"","","NULL","\\",NULL}'],
        ["2025-03-01 09:04:00+00", "a", "-2", "2", "-0.05", "1e+300", "f", "1969-12-31", "{}"],
        ["2025-03-01 09:07:00+00", "a", *[""] * 7],
    ]


@pytest.fixture
def engine(server):
    engine = sa.create_engine(sa.make_url(server.pg).set("postgresql+psycopg", USER, PASSWORD))
    yield engine
    engine.dispose()


def test_sqlalchemy_inspects(engine):
    inspector = sa.inspect(engine)
    assert {"public", "system"} <= set(inspector.get_schema_names())
    assert (inspector.get_table_names(), sorted(inspector.get_view_names())) == (["sales"], ["dear", "takings"])
    assert [inspector.has_table(name) for name in ("sales", "takings", "absent", "set_aside")] == [1, 1, 0, 0]
    columns = inspector.get_columns("sales")
    assert {column["name"]: column["type"].compile(engine.dialect).lower() for column in columns} == TYPES | {
        "price": "numeric(6, 2)"
    }
    assert [column["name"] for column in columns if not column["nullable"]] == ["at"]
    assert "reason" in [column["name"] for column in inspector.get_columns("set_aside", schema="system")]
    with pytest.raises(sa.exc.NoSuchTableError):
        inspector.get_columns("absent")


def test_sqlalchemy_reflects_and_queries(engine):
    everything = sa.MetaData()
    everything.reflect(engine, views=True)
    assert everything.tables.keys() == {"sales", "dear", "takings"}
    sales, takings = everything.tables["sales"], sa.Table("takings", sa.MetaData(), autoload_with=engine)
    with engine.connect() as connection:
        assert connection.execute(sa.select(takings).order_by(takings.c.n)).all() == TAKINGS
        chosen = sa.select(sales).where(sales.c.shop.in_(["a", ODD]), sales.c.at >= TIMES[0], sales.c.price < 2000)
        assert connection.execute(chosen.order_by(sales.c.at).limit(5).offset(0)).all() == ROWS[:2]


def test_pandas_reads_queries_and_tables(engine):
    frame = pd.read_sql(sa.text("SELECT shop, n FROM takings WHERE n > :n"), engine, params={"n": 1})
    assert frame.to_dict("list") == {"shop": ["a"], "n": [2]} and frame["n"].dtype == "int64"
    frame = pd.read_sql_table("dear", engine)
    assert frame.to_dict("list") == {"at": [TIMES[0]], "price": [1234.5]} and str(frame["at"].dt.tz) == "UTC"
    assert list(pd.read_sql("sales", engine).columns) == list(TYPES)


def test_the_jdbc_driver_lists_and_reads(server):
    url = f"jdbc:postgresql://{urlsplit(server.pg).netloc}/brackish"
    # The driver sends its zone at start-up and writes times in it.
    java = ["java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=America/New_York", "-cp", JDBC_DRIVER]
    found = defaultdict(list)
    for line in run(*java, Path(__file__).with_name("Jdbc.java"), url, USER, PASSWORD).splitlines():
        label, _, rest = line.partition("|")
        found[label].append(rest)
    names = ["timestamptz", "text", "int4", "int8", "numeric", "float8", "bool", "date", "_text"]
    columns = [f"{column}|{name}" for column, name in zip(TYPES, names, strict=True)]
    tags = r'[a,b, say "x", , NULL, \, null]'
    assert {"public", "system"} <= set(found.pop("schema"))
    assert found == {
        "session": ["true|public|brackish"],
        "table": ["sales|TABLE", "dear|VIEW", "takings|VIEW"],
        "view": ["takings"],
        "column": [f"{column}|{'NO' if column.startswith('at|') else 'YES'}" for column in columns],
        "size": ["6|2"],
        "row": [f"2025-03-01T09:01:00.123456Z|{ODD}|1|9007199254740993|1234.50|0.1|true|2025-03-01|{tags}"] * 7,
        "result": columns,
        "fetched": list("01234"),
    }


# Grafana's query builder asks for these, in these words.
IS_ON_THE_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'),','),1),
        array_upper(string_to_array(current_setting('search_path'),','),1)
    ) as i, string_to_array(current_setting('search_path'),',') s
)"""
TABLES = f"""SELECT CASE WHEN {IS_ON_THE_PATH} THEN quote_ident(table_name)
    ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
    FROM information_schema.tables
    WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog', '_timescaledb_cache')
    ORDER BY CASE WHEN {IS_ON_THE_PATH} THEN 0 ELSE 1 END, 1"""
COLUMNS = f"""SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
    WHERE CASE WHEN array_length(parse_ident('NAME'),1) = 2
    THEN quote_ident(table_schema) = (parse_ident('NAME'))[1] AND quote_ident(table_name) = (parse_ident('NAME'))[2]
    ELSE quote_ident(table_name) = 'NAME' AND {IS_ON_THE_PATH} END"""
NINE = int(TIMES[1].timestamp()) - 240


@pytest.fixture
def grafana(server):
    with connect(server, USER, PASSWORD, options=r"-c extra_float_digits=2 -c datestyle=ISO,\ MDY") as connection:
        yield lambda sql: connection.execute(sql).fetchall()


def test_grafana_finds_the_version_the_tables_and_their_columns(grafana):
    assert grafana("SELECT current_setting('server_version_num')::int/100 as version")[0][0] >= 1200
    assert grafana("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []
    assert ("public",) in grafana('SELECT schema_name AS "name" FROM information_schema.schemata ORDER BY schema_name')
    tables = [name for (name,) in grafana(TABLES)]
    assert tables[:3] == ["dear", "sales", "takings"] and "system.set_aside" in tables[3:]
    plain = {name: re.sub(r"\(.*", "", kind) for name, kind in TYPES.items()} | {"tags": "ARRAY"}
    assert {name.strip('"'): kind for name, kind in grafana(COLUMNS.replace("NAME", "sales"))} == plain
    assert ("reason", "text") in grafana(COLUMNS.replace("NAME", "system.set_aside"))


MACROS = {
    "$__time, $__timeFilter": (
        """SELECT at AS "time", till FROM sales
        WHERE at BETWEEN '2025-03-01T09:01:00.124Z' AND '2025-03-01T09:04:00Z' ORDER BY 1""",
        [(TIMES[1], -2)],
    ),
    "$__timeEpoch, $__timeFrom, $__timeTo": (
        """SELECT extract(epoch from at) as "time" FROM sales
        WHERE at > '2025-03-01T09:02:00.123456789Z' AND at <= '2025-03-01T09:05:00Z' LIMIT 50""",
        [(NINE + 240,)],
    ),
    "$__timeGroupAlias": (
        """SELECT floor(extract(epoch from at)/300)*300 AS "time", count(*) FROM sales GROUP BY 1 ORDER BY 1""",
        [(NINE, 2), (NINE + 300, 1)],
    ),
    "$__timeGroup under a second": (
        """SELECT floor(extract(epoch from at)/0.5)*0.5 AS "time", shop AS metric, avg(till) FROM sales
        WHERE till IS NOT NULL GROUP BY "time", shop ORDER BY "time" """,
        [(NINE + 60, ODD, 1), (NINE + 240, "a", -2)],
    ),
    "$__timeGroup of a month": (
        "SELECT floor(extract(epoch from at)/2.592e+06)*2.592e+06, count(*) FROM sales GROUP BY 1",
        [(NINE // 2_592_000 * 2_592_000, 3)],
    ),
    "$__unixEpochGroupAlias, $__unixEpochNanoFilter": (
        """SELECT floor((id)/60)*60 AS "time", count(*) FROM sales WHERE id >= 0 AND id <= 1740000000000 GROUP BY 1""",
        [(0, 1)],
    ),
    "a variable": ("SELECT DISTINCT shop AS __text FROM sales WHERE shop IN ('a','b')", [("a",)]),
}


@pytest.mark.parametrize("macro", MACROS)
def test_grafanas_time_macros_as_it_expands_them(grafana, macro):
    sql, rows = MACROS[macro]
    assert grafana(sql) == rows
