"""DuckDB's side of the tests of time: windows, sessions and funnels from their definitions, in plain SQL."""

import json

from shuffling import assert_same, check_across_cuts


def windows(rows, time, slide, size, offset=0):
    """Each row with each window that holds it. The lengths are in seconds."""
    return f"""(
      SELECT * EXCLUDE (nth), to_timestamp({offset} + nth * {slide}) AS window_start,
             to_timestamp({offset} + nth * {slide} + {size}) AS window_end
      FROM (
        SELECT *, unnest(range(floor((epoch({time}) - ({offset}) - {size}) / {slide})::BIGINT,
                               floor((epoch({time}) - ({offset})) / {slide})::BIGINT + 2)) AS nth
        FROM {rows}
      ) WHERE window_start <= {time} AND {time} < window_end
    )"""


def sessions(rows, time, gap, keys="true"):
    """Each row with its session. The gap is in seconds."""
    return f"""(
      SELECT * EXCLUDE (is_first, visit), min({time}) OVER own AS window_start,
             max({time}) OVER own + to_seconds({gap}) AS window_end
      FROM (
        SELECT *, count(*) FILTER (WHERE is_first) OVER (PARTITION BY {keys} ORDER BY {time}) AS visit FROM (
          SELECT *, epoch({time}) - epoch(lag({time}) OVER (PARTITION BY {keys} ORDER BY {time})) >= {gap} AS is_first
          FROM {rows} WHERE {time} IS NOT NULL
        )
      ) WINDOW own AS (PARTITION BY {keys}, visit)
    )"""


def funnel(rows, key, time, length, steps):
    """Each key with the length of its longest chain of steps, found by trying every chain."""
    parts = [
        f"step0 AS (SELECT {key}, {time} AS began, {time} AS reached FROM {rows} WHERE {steps[0]} AND {time} NOTNULL)"
    ]
    parts += [
        f"""step{number} AS (
          SELECT DISTINCT s.{key}, began, {time} AS reached FROM step{number - 1} s JOIN {rows} e
          ON s.{key} IS NOT DISTINCT FROM e.{key} AND {time} BETWEEN reached AND began + to_seconds({length})
          WHERE {step}
        )"""
        for number, step in enumerate(steps[1:], 1)
    ]
    reached = " + ".join(
        f"EXISTS (FROM step{number} s WHERE s.{key} IS NOT DISTINCT FROM k.{key})::INT" for number in range(len(steps))
    )
    return f"WITH {', '.join(parts)} SELECT {key}, {reached} AS steps FROM (SELECT DISTINCT {key} FROM {rows}) k"


def answers(project, queries):
    """The rows of each query by its name, all from one command."""
    output, rows = project.run("sql", "--format", "json", stdin=";\n".join(queries.values())).stdout, {}
    for name in queries:
        rows[name], end = json.JSONDecoder().raw_decode(output := output.lstrip())
        output = output[end:]
    return rows


def check_as_views_and_ad_hoc(project, oracle, definitions, streams, cases):
    """`cases` has our query and DuckDB's for each name. `streams` is as for `check_across_cuts`."""
    ours = {name: case[0] for name, case in cases.items()}
    theirs = {name: case[1] for name, case in cases.items()}
    project.apply(definitions + "".join(f"CREATE MATERIALIZED VIEW {name} AS {sql};\n" for name, sql in ours.items()))
    check_across_cuts(project, oracle, streams, theirs)
    assert_same(answers(project, ours).get, oracle, theirs)
