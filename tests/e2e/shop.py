"""The example of a shop, and what DuckDB makes of its events."""

import pyarrow
from harness import REPOSITORY
from shuffling import assert_same, connect, views_in

FOLDER = REPOSITORY / "examples/shop"
SQL = (FOLDER / "streams.sql").read_text() + (FOLDER / "views.sql").read_text()
MONEY = {"orders": "total", "refunds": "amount"}


def assert_shop(ask, streams):
    """`ask` gives the rows of a query, and `streams` has each one's events."""
    oracle = connect()
    for name, events in streams.items():
        oracle.register("given", pyarrow.Table.from_struct_array(pyarrow.array([{"gone": False} | e for e in events])))
        money = f"REPLACE ({MONEY[name]}::DECIMAL(12,2) AS {MONEY[name]})" if name in MONEY else ""
        oracle.execute(f"CREATE TABLE all_{name} AS SELECT * {money}, gone AS _deleted FROM given")
        newest = "row_number() OVER (PARTITION BY id ORDER BY seq DESC) = 1"
        oracle.execute(f"CREATE TABLE {name} AS FROM all_{name} QUALIFY {newest} AND NOT gone")
    views = views_in(SQL.replace("changes('orders')", "all_orders"))
    oracle.execute(f"CREATE VIEW kept AS {views['kept']}")
    assert_same(lambda name: ask(f"SELECT * FROM {name}"), oracle, views)
