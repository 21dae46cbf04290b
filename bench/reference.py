"""DuckDB's side of the benchmark: it makes the data, does the comparable work and checks Brackish's answers.

Each step is a process of its own, so that its time and memory can be measured as Brackish's are.
"""

import sys
from collections.abc import Callable

import duckdb

# The views of examples/flights/flights.sql. `carriers` has the exact percentile, where Brackish has a sketch.
VIEWS = """
CREATE VIEW departures AS
SELECT carrier, origin, arr_delay, tailnum, dep_time,
       CAST(timezone('America/New_York', time_hour) AS DATE) AS day
FROM flights;

CREATE VIEW delays AS
SELECT carrier, origin, day, count(*) AS flights, count(*) FILTER (dep_time IS NULL) AS cancelled,
       count(*) FILTER (arr_delay > 15) AS late, avg(arr_delay) AS mean_delay, max(arr_delay) AS worst_delay
FROM departures GROUP BY ALL;

CREATE VIEW carriers AS
SELECT carrier, name, count(*) AS flights, count(DISTINCT tailnum) AS planes, avg(arr_delay) AS mean_delay,
       quantile_cont(arr_delay, 0.95) AS p95_delay
FROM departures LEFT JOIN airlines USING (carrier) GROUP BY ALL;

CREATE VIEW bad_days AS
SELECT day, count(*) AS flights, count(*) FILTER (dep_time IS NULL) AS cancelled
FROM departures GROUP BY day HAVING 5 * cancelled > flights;
"""
KEYS = {"delays": "carrier, origin, day", "carriers": "carrier", "bad_days": "day"}
# Relative. Every other column must be equal.
TOLERANCES = {"mean_delay": 1e-9, "p95_delay": 0.004}


def shift(source: str, target: str, first: str, last: str, condition: str = "true") -> None:
    """Writes the flights once for each number of years from `first` to `last`, moved on by that many.

    A flight keeps its month, day and hour in New York. 2013 has no 29 February, so every date exists in every year, and
    no two flights come to share a key.
    """
    scheduled = "make_timestamp(year::INT + years, month::INT, day::INT, hour::INT, 0, 0)"
    time_hour = f"strftime(timezone('UTC', timezone('America/New_York', {scheduled})), '%Y-%m-%dT%H:%M:%SZ')"
    flights = duckdb.read_csv(source, all_varchar=True).filter(condition)
    flights.to_table("source")
    copies = (
        f"SELECT * EXCLUDE (years) REPLACE (year::INT + years AS year, {time_hour} AS time_hour) "
        f"FROM (SELECT *, {years} AS years FROM source)"
        for years in range(int(first), int(last) + 1)
    )
    duckdb.execute(f"COPY ({' UNION ALL '.join(copies)}) TO ? (FORMAT csv)", [target])


def load(airlines: str, *flights: str) -> None:
    duckdb.execute("CREATE TABLE airlines AS FROM read_csv(?, header = true)", [airlines])
    duckdb.execute("CREATE TABLE flights AS FROM read_csv(?, nullstr = 'NA')", [list(flights)])
    duckdb.execute(VIEWS)


def answer(target: str, airlines: str, flights: str) -> None:
    """The work that is timed beside Brackish's: load the file, and write `delays` as CSV."""
    load(airlines, flights)
    duckdb.table("delays").write_csv(target)


def expect(folder: str, airlines: str, *flights: str) -> None:
    load(airlines, *flights)
    for view in KEYS:
        duckdb.table(view).write_parquet(f"{folder}/{view}.parquet")


def check(folder: str, answers: str) -> None:
    """Fails unless each VIEW.csv in `answers` has the rows that `expect` left in `folder`."""
    for view, key in KEYS.items():
        expected = duckdb.read_parquet(f"{folder}/{view}.parquet")
        actual = duckdb.read_csv(f"{answers}/{view}.csv", header=True)
        if actual.columns != expected.columns or len(actual) != len(expected):
            sys.exit(f"{view}: {len(actual)} rows of {actual.columns}, not {len(expected)} of {expected.columns}")
        same = " AND ".join(
            f"(a.{column} IS NOT DISTINCT FROM e.{column} "
            f"OR abs(a.{column} - e.{column}) <= {TOLERANCES[column]} * abs(e.{column}))"
            if column in TOLERANCES
            else f"a.{column} IS NOT DISTINCT FROM e.{column}"
            for column in expected.columns
        )
        pairs = f"actual a FULL JOIN expected e USING ({key})"
        wrong = duckdb.execute(f"SELECT a::TEXT, e::TEXT FROM {pairs} WHERE ({same}) IS NOT TRUE").fetchone()
        if wrong:
            sys.exit(f"{view}: Brackish has {wrong[0]} where DuckDB has {wrong[1]}")


STEPS: dict[str, Callable[..., None]] = {step.__name__: step for step in (shift, answer, expect, check)}

if __name__ == "__main__":
    duckdb.execute("SET enable_progress_bar = false")
    STEPS[sys.argv[1]](*sys.argv[2:])
