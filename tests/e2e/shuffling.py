"""Compares views over several streams with DuckDB, with the events shuffled across cuts."""

import json
import math
from datetime import date
from decimal import Decimal

import duckdb
from harness import wait_until
from oracle import FLOAT_ERROR, as_duckdb_has_it

ROUNDS = 3


def connect():
    oracle = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    oracle.execute("SET TimeZone = 'UTC'")
    return oracle


def comparable(rows):
    def cell(value):
        return float(value) if isinstance(value, int | Decimal) else value

    def order(row):
        return [f"{value:.6g}" if isinstance(value, float) else str(value) for value in row]

    return sorted(([cell(value) for value in row] for row in rows), key=order)


def is_same(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=FLOAT_ERROR, abs_tol=FLOAT_ERROR)
    return ours == theirs


def difference(ours, theirs):
    """Between our rows as JSON and DuckDB's, in any order."""
    if len(ours) != len(theirs):
        return f"{len(ours)} rows, and DuckDB has {len(theirs)}"
    times = [next((value for value in column if isinstance(value, date)), None) for column in zip(*theirs, strict=True)]
    ours = [list(map(as_duckdb_has_it, row.values(), times)) for row in ours]
    for own, other in zip(comparable(ours), comparable(theirs), strict=True):
        if len(own) != len(other) or not all(map(is_same, own, other)):
            return f"{own}, and DuckDB has {other}"
    return None


def assert_same(ask, oracle, queries):
    """`ask` gives a view's rows. `queries` has DuckDB's query for each view's name."""
    wrong = []
    for name, query in queries.items():
        theirs = oracle.sql(query).fetchall()
        assert any(value is not None for row in theirs for value in row), f"{name} has no values, so it checks nothing"
        wrong += [f"{name} has {found}" for found in [difference(ask(name), theirs)] if found]
    assert not wrong, "\n".join(wrong)


def check_across_cuts(project, oracle, streams, queries):
    """DuckDB has each stream's events in `all_NAME`. `streams` has the query that makes its rows from `events`."""

    def write(number):
        for name, rows in streams.items():
            file, numbered = project.folder / f"{name}{number}.parquet", f"FROM all_{name} WHERE hash(rowid) % {ROUNDS}"
            oracle.execute(f"COPY ({numbered} = {number} ORDER BY hash(rowid + 1)) TO '{file}'")
            oracle.execute(f"CREATE OR REPLACE TABLE {name} AS WITH events AS ({numbered} <= {number}) {rows}")
            project.run("ingest", name, file)

    def check(read):
        script = "".join(f"SELECT * FROM {name};" for name in queries)
        output, answers = project.run("sql", "--read", read, "--format", "json", stdin=script).stdout, {}
        for name in queries:
            answers[name], end = json.JSONDecoder().raw_decode(output := output.lstrip())
            output = output[end:]
        assert_same(answers.get, oracle, queries)

    for number in range(ROUNDS - 1):
        write(number)
        project.run("recompute")
    check("batch")
    write(ROUNDS - 1)
    check("strong")

    speed = project.up("speed,serving")
    wait_until(lambda: not any(view["lag"] for view in speed.get("/v1/status").json()["views"]), "the links")
    assert {view["kind"] for view in speed.get("/v1/status").json()["views"]} == {"live"}
    steps = [step for view in speed.get("/v1/status").json()["views"] for step in view["steps"]]
    assert {step["stage"]["given_up"] for step in steps if step["stage"]} == {None}
    assert speed.stop() == 0
    # With no server, `live` folds nothing itself: this is the generation and the stored links alone.
    check("live")


def views_in(sql):
    """The query of each materialized view in some definitions, by its name."""
    statements = [statement.partition("CREATE MATERIALIZED VIEW ")[2] for statement in sql.split(";")]
    return {text.split()[0]: text.split(None, 2)[2] for text in statements if text}
