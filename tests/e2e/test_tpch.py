"""TPC-H's 22 questions as views, with every table a keyed stream whose rows are inserted, updated and deleted."""

import subprocess
from pathlib import Path

from harness import PATIENCE
from shuffling import check_across_cuts, connect, views_in

SCALE = 0.002
VIEWS = Path(__file__).with_name("tpch.sql").read_text()
KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
# A third of the rows first have another row's values. Some are deleted, and half of those come back.
CHANGES = """
CREATE TABLE all_{table} AS
WITH numbered AS (SELECT *, row_number() OVER (ORDER BY {key}) AS n FROM (SELECT DISTINCT ON ({key}) * FROM '{file}'))
SELECT * EXCLUDE (n), 2 AS seq, false AS gone FROM numbered
UNION ALL BY NAME SELECT * EXCLUDE (n), 3 AS seq, true AS gone FROM numbered WHERE n % 16 = 11
UNION ALL BY NAME SELECT * EXCLUDE (n), 4 AS seq, false AS gone FROM numbered WHERE n % 32 = 11
UNION ALL BY NAME SELECT * EXCLUDE (n), 1 AS seq, false AS gone
FROM (SELECT {key}, n FROM numbered WHERE n % 3 = 0)
JOIN (SELECT * EXCLUDE ({key}) REPLACE (n + 1 AS n) FROM numbered) USING (n)
"""


def test_each_view_equals_duckdb_at_each_level(project, tmp_path):
    generate = ["tpchgen-cli", "parquet", "--scale-factor", str(SCALE), "--output-dir", tmp_path]
    subprocess.run(generate, check=True, capture_output=True, timeout=PATIENCE)
    oracle, streams, current = connect(), "", {}
    for table, key in KEYS.items():
        oracle.execute(CHANGES.format(table=table, key=key, file=tmp_path / f"{table}.parquet"))
        # Each round needs these, or few of the views would have rows.
        if table in ("region", "nation", "supplier"):
            oracle.execute(f"INSERT INTO all_{table} SELECT own.* FROM all_{table} own, range(5) WHERE seq = 2")
        columns = ", ".join(f"{name} {kind}" for name, kind, *_ in oracle.sql(f"DESCRIBE all_{table}").fetchall())
        streams += f"CREATE STREAM {table} ({columns}, PRIMARY KEY ({key})) WITH (version = 'seq', deleted = 'gone');"
        current[table] = (
            f"FROM events QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY seq DESC) = 1 AND NOT gone"
        )
    project.apply(streams + VIEWS)
    assert len(views_in(VIEWS)) == 22
    check_across_cuts(project, oracle, current, views_in(VIEWS))
