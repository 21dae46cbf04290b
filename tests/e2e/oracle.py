"""Compares Brackish's answers with DuckDB's for the same SQL over the same events."""

import json
import math
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal

import duckdb
from harness import wait_until

FLOAT_ERROR = 1e-9
PERCENTILE_ERROR = 0.004
DISTINCT_IS_EXACT_TO = 1024
# Four standard errors. The hash is fixed, so the same values never pass on one run and fail on the next.
DISTINCT_ERROR = 4 * 0.008


@dataclass
class Query:
    """A view, or a query if `kind` is None. Its first `keys` columns identify a row."""

    name: str
    sql: str
    keys: int = 1
    kind: str | None = "live"
    # How DuckDB spells the parts that it spells differently.
    duckdb: dict[str, str] = field(default_factory=dict)

    def definition(self):
        return f"CREATE {'' if self.kind == 'virtual' else 'MATERIALIZED '}VIEW {self.name} AS {self.sql};\n"

    def for_duckdb(self):
        sql = self.sql
        for ours, theirs in self.duckdb.items():
            assert ours in sql, f"{self.name} has no `{ours}`"
            sql = sql.replace(ours, theirs)
        return sql.replace("approx_distinct(", "count(DISTINCT ").replace("approx_percentile_cont(", "quantile_cont(")


def as_duckdb_has_it(value, example):
    """JSON has no times or dates, so DuckDB's value says which text is one."""
    if isinstance(value, str) and isinstance(example, date):
        return datetime.fromisoformat(value) if isinstance(example, datetime) else date.fromisoformat(value)
    return value


def agrees(column, ours, theirs):
    """Columns named `about_…` are approximate distinct counts, and `…_percentile` approximate percentiles."""
    if ours is None or theirs is None:
        return ours is theirs
    if column.startswith("about_") and theirs > DISTINCT_IS_EXACT_TO:
        return abs(ours - theirs) <= DISTINCT_ERROR * theirs
    if isinstance(theirs, float):
        error = PERCENTILE_ERROR if column.endswith("_percentile") else FLOAT_ERROR
        return math.isclose(ours, theirs, rel_tol=error, abs_tol=FLOAT_ERROR)
    return as_duckdb_has_it(ours, theirs) == theirs


def differences(query, ours, columns, theirs):
    assert theirs, f"{query.name} has no rows, so it checks nothing"
    if len(ours) != len(theirs):
        yield f"{len(ours)} rows, and DuckDB has {len(theirs)}"
    if ours and list(ours[0]) != columns:
        yield f"the columns {list(ours[0])}, and DuckDB has {columns}"
        return
    examples = [next((row[index] for row in theirs if row[index] is not None), None) for index in range(query.keys)]
    unmatched = {row[: query.keys]: row for row in theirs}
    assert len(unmatched) == len(theirs), f"the keys of {query.name} do not identify its rows"
    for row in ours:
        key = tuple(map(as_duckdb_has_it, row.values(), examples))
        if key not in unmatched:
            yield f"the extra row {row}"
            continue
        for column, expected in zip(columns, unmatched.pop(key), strict=True):
            if not agrees(column, row[column], expected):
                yield f"{column} = {row[column]!r} for {key}, and DuckDB has {expected!r}"
    yield from (f"no row for {key}" for key in unmatched)


class Oracle:
    """`load` makes DuckDB's table `source`: the stream's columns, and `is_early` for the rows before the cut."""

    def __init__(self, project, stream, queries, load):
        self.project, self.stream, self.queries = project, stream, queries
        self.duckdb = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.duckdb.execute("SET TimeZone = 'UTC'")
        self.duckdb.execute(load)
        self.expected = {"early": self.answers_where("is_early"), "all": self.answers_where("true")}
        assert self.expected["early"] != self.expected["all"]

    def answers_where(self, condition):
        self.duckdb.execute(
            f"CREATE OR REPLACE VIEW {self.stream} AS SELECT * EXCLUDE (is_early) FROM source WHERE {condition}"
        )
        answers = {}
        for query in self.queries:
            self.duckdb.execute(f"CREATE OR REPLACE VIEW {query.name} AS {query.for_duckdb()}")
            if query.kind != "virtual":
                result = self.duckdb.sql(f"FROM {query.name}")
                answers[query.name] = result.columns, result.fetchall()
        return answers

    def apply(self, definitions):
        views = [query for query in self.queries if query.kind]
        self.project.apply(definitions + "".join(view.definition() for view in views))
        kinds = {view["name"]: view["kind"] for view in self.project.status()["views"]}
        assert kinds == {view.name: view.kind for view in views}

    def check(self, read, covers):
        """One command asks all the queries, so that it folds the log only once."""
        queries = [query for query in self.queries if query.kind != "virtual"]
        script = "".join(f"SELECT * FROM {query.name};" if query.kind else f"{query.sql};" for query in queries)
        output = self.project.run("sql", "--read", read, "--format", "json", stdin=script).stdout
        decoder, wrong = json.JSONDecoder(parse_float=Decimal), []
        for query in queries:
            rows, end = decoder.raw_decode(output := output.lstrip())
            output = output[end:]
            found = list(differences(query, rows, *self.expected[covers][query.name]))
            wrong += [f"{query.name} has {difference} (1 of {len(found)})" for difference in found[:3]]
        assert not wrong, f"at the level {read}:\n" + "\n".join(wrong)

    def check_before_and_after_a_recompute(self):
        """Expects all the events to be in the log."""
        assert self.project.value(f"SELECT count(*) FROM {self.stream}", "batch") == 0
        self.check("strong", "all")
        self.project.run("recompute")
        self.check("batch", "all")

    def check_across_a_cut(self, early, late):
        """Ingests the file `early`, recomputes, and ingests each of the files `late`."""
        project = self.project
        project.run("ingest", self.stream, early)
        project.run("recompute")
        for file in late:
            project.run("ingest", self.stream, file)
        self.check("batch", "early")
        self.check("strong", "all")

        speed = project.up("speed,serving")
        wait_until(lambda: speed.get("/v1/status").json()["streams"][0]["lag"] == 0, "the links", seconds=600)
        assert speed.stop() == 0
        # With no server, `live` folds nothing itself: this is the generation and the stored links alone.
        self.check("live", "all")

        project.run("recompute")
        self.check("batch", "all")
        project.run("recompute", "--full")
        self.check("batch", "all")
