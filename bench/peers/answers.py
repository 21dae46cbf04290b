"""The right answers, which DuckDB computes from the events, and the check that every engine's must pass."""

import hashlib
from pathlib import Path

import duckdb
from servers import Failure

from .shapes import Shape
from .work import Work

# Relative, for floats. Every other column must be equal.
TOLERANCE = 1e-9


def expected(work: Work, shape: Shape, source: str, folder: Path | None = None) -> Path:
    """A folder with VIEW.parquet for each view over `source`, which is SQL. Unless one is given, it is kept."""
    queries = {view.name: shape.in_duckdb(view, source) for view in shape.views}

    def fill(folder: Path) -> None:
        with duckdb.connect() as database:
            for name, query in queries.items():
                database.sql(query).write_parquet(str(folder / f"{name}.parquet"))

    if folder:
        fill(folder)
        return folder
    return work.made(f"expected/{shape.name}-{hashlib.sha256(repr(queries).encode()).hexdigest()[:12]}", fill)


def check_rows(who: str, file: Path, query: str) -> None:
    """Fails unless a CSV file with a header has the query's rows, in any order. The keys must come first."""
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE wanted AS FROM ({query}) ORDER BY ALL")
        types = {name: kind for name, kind, *_ in database.execute("DESCRIBE wanted").fetchall()}
        rows = f"read_csv('{file}', header = true, auto_detect = false, columns = {types})"
        database.execute(f"CREATE TABLE given AS FROM {rows} ORDER BY ALL")
        given, wanted = len(database.table("given")), len(database.table("wanted"))
        if given != wanted or wanted == 0:
            raise Failure(f"{who} has {given:,} rows of {file.stem}, where DuckDB has {wanted:,}")
        same = " AND ".join(
            f"(g.{name} IS NOT DISTINCT FROM w.{name}"
            + (
                f" OR abs(g.{name} - w.{name}) <= {TOLERANCE} * greatest(abs(w.{name}), 1))"
                if kind == "DOUBLE"
                else ")"
            )
            for name, kind in types.items()
        )
        differences = f"SELECT g::TEXT, w::TEXT FROM given g POSITIONAL JOIN wanted w WHERE ({same}) IS NOT TRUE"
        if wrong := database.execute(differences).fetchone():
            raise Failure(f"in {file.stem}, {who} has {wrong[0]} where DuckDB has {wrong[1]}")


def check(who: str, given: Path, wanted: Path) -> None:
    """Compares VIEW.csv in one folder with each VIEW.parquet in the other."""
    if not (views := list(wanted.glob("*.parquet"))):
        raise Failure(f"{wanted} has lost its answers; delete it")
    for view in views:
        check_rows(who, given / f"{view.stem}.csv", f"FROM '{view}'")
