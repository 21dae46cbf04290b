"""What `explain`, `status`, the metrics and `apply` say of how a view is kept."""

import re

from sales import SQL, sales, store_links

MORE = """
CREATE STREAM shops (name TEXT PRIMARY KEY, town TEXT);
CREATE MATERIALIZED VIEW towns AS
SELECT town, date_trunc('day', sold) AS day, sum(amount) AS amount FROM sales LEFT JOIN shops ON name = shop
WHERE amount > 4 GROUP BY 1, 2;
CREATE MATERIALIZED VIEW best AS SELECT *, rank() OVER (PARTITION BY day ORDER BY amount DESC) AS place FROM daily;
CREATE VIEW plain AS SELECT shop FROM sales;
"""
KEYLESS = {
    "SELECT id, rank() OVER (ORDER BY amount) AS place FROM sales": "a window function with no key",
    "SELECT a.id FROM sales a JOIN sales b ON a.amount < b.amount": "a join or a subquery with no key",
    "SELECT id FROM sales WHERE amount > (SELECT avg(amount) FROM sales)": "a join or a subquery with no key",
    "SELECT id, rank() OVER (PARTITION BY shop ORDER BY amount) AS place FROM sales": None,
    "SELECT id FROM sales s WHERE amount > (SELECT avg(amount) FROM sales WHERE shop = s.shop)": None,
    "SELECT shop, rank() OVER (ORDER BY amount) AS place FROM daily": None,
    "SELECT name, value FROM shops, range(3)": None,
}


def explained(project, *arguments):
    """Without the sizes in bytes, and with a bar between its two columns."""
    lines = project.run(*arguments).stdout.splitlines()
    return [re.sub(r"(?<=\S)   +", " | ", re.sub(r", in [\d.]+ \w*B", "", line)) for line in lines]


def test_explain_has_each_step_with_its_keys_and_size(project):
    project.apply(SQL + MORE)
    project.ingest("sales", sales(0, 20))
    project.ingest("shops", [{"name": name, "town": town} for name in "ab" for town in ("Lund", "Oslo")])
    project.run("recompute")
    project.ingest("sales", sales(20, 23))
    assert explained(project, "explain", "towns") == [
        "View towns is live, with a lag of 3 records.",
        "",
        "aggregate by town, date_trunc(…, sold) | stage: 8 rows at the cut",
        "  left join by shop = name | stage: 17 rows at the cut",
        "    rows of sales | fold: passed on",
        "    newest rows of shops by name | fold: 2 rows at the cut, kept by shops",
    ]
    assert explained(project, "explain", "BEST")[2:] == [
        "window by date(sold) | stage: 12 rows at the cut",
        "  aggregate of sales by date(sold), shop | fold: 6 rows at the cut, kept by daily",
    ]
    assert "not materialized" in project.run("explain", "plain").stdout
    assert "is a stream" in project.refusal("explain", "shops")
    assert "did you mean `towns`" in project.refusal("explain", "town")
    assert "View towns: live, lag 3; 25 rows stored at the cut" in project.run("status").stdout

    store_links(project)
    server = project.up("serving")
    assert "a lag of 0 records" in project.run("--url", server.url, "explain", "towns").stdout
    views = {view["name"]: view for view in project.status()["views"]}
    assert views["towns"]["stored_bytes"] > 0 == views["plain"]["stored_bytes"]
    metrics = server.get("/metrics").text
    assert f'brackish_view_stored_bytes{{view="towns"}} {views["towns"]["stored_bytes"]}' in metrics
    assert 'brackish_view_lag_records{view="towns"} 0' in metrics


def test_each_usual_way_to_write_an_operator_with_a_key_makes_a_stage(project):
    ranked = "SELECT id FROM (SELECT id, {} AS nth FROM sales) ranked WHERE {}"
    views = {
        ranked.format("rank() OVER (PARTITION BY shop ORDER BY amount)", "nth < 3"): ["first 2"],
        ranked.format("row_number() OVER (ORDER BY amount)", "nth > 1 AND 3 >= nth"): ["first 3"],
        ranked.format("dense_rank() OVER (PARTITION BY shop ORDER BY amount)", "nth > 1"): ["window"],
        "SELECT id FROM sales QUALIFY row_number() OVER (PARTITION BY shop ORDER BY sold) = 1": ["first 1"],
        "SELECT town FROM (SELECT shop FROM sales ORDER BY amount LIMIT 2) few JOIN shops ON name = shop": [
            "inner join",
            "first 2",
            "first 2 of each part",
        ],
        "SELECT id FROM sales WHERE shop IN (SELECT name FROM shops)": ["left semi join"],
        "SELECT town, count(*) AS n FROM shops GROUP BY ROLLUP (town)": ["aggregate", "aggregate"],
    }
    project.apply(SQL + MORE + "".join(f"CREATE MATERIALIZED VIEW v{at} AS {sql};" for at, sql in enumerate(views)))
    steps = {view["name"]: view["steps"] for view in project.status()["views"]}
    found = [[step["operator"] for step in steps[f"v{at}"] if step["stage"]] for at in range(len(views))]
    assert found == list(views.values())


def test_apply_warns_once_of_an_operator_with_no_key_over_a_streams_rows(project):
    views = "".join(f"CREATE MATERIALIZED VIEW v{number} AS {query};" for number, query in enumerate(KEYLESS))
    warnings = project.apply(SQL + MORE + views).stderr
    found = dict(re.findall(r"warning: `(\w+)` has (.* with no key)", warnings))
    assert found == {f"v{number}": words for number, words in enumerate(KEYLESS.values()) if words}
    assert "give it a PARTITION BY" in warnings and "with `=`" in warnings
    assert "warning" not in project.apply(SQL + MORE + views + "CREATE VIEW more AS SELECT 1 AS n").stderr


def test_views_whose_rows_tie_pass_verify(project):
    views = [
        "SELECT id, row_number() OVER (PARTITION BY shop) AS nth, lag(id) OVER (ORDER BY shop) AS before FROM sales",
        "SELECT shop, array_agg(amount) AS amounts, string_agg(id::TEXT, ',') AS ids FROM sales GROUP BY shop",
        "SELECT town, array_agg(id) AS ids, any_value(amount) AS one FROM sales JOIN shops ON name = shop GROUP BY 1",
        "SELECT id, shop, amount FROM sales",
        "SELECT shop, first_value(amount) AS first, array_agg(id) AS ids FROM v3 GROUP BY shop",
        "SELECT array_agg(name) AS names, array_agg(town) AS towns FROM shops",
    ]
    project.apply(SQL + MORE + "".join(f"CREATE MATERIALIZED VIEW v{at} AS {sql};" for at, sql in enumerate(views)))
    for first, names in (200, "cbx"), (0, "zya"):
        project.run("recompute")
        project.ingest("sales", sales(first, first + 200))
        project.ingest("shops", [{"name": name, "town": "Lund" if name < "c" else name} for name in names])
    project.run("verify")
