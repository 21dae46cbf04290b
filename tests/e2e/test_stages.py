"""Stages on the real binary: what a recompute writes, their limits, readers that race, and subscribers."""

from concurrent.futures import ThreadPoolExecutor

from clients import Client
from sales import files

SQL = """
CREATE STREAM customers (id BIGINT PRIMARY KEY, country INT);
CREATE STREAM orders (customer BIGINT, total BIGINT);
CREATE MATERIALIZED VIEW revenue AS
SELECT country, sum(total) AS total FROM orders JOIN customers ON id = customer GROUP BY country;
CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS total FROM orders JOIN customers ON id = customer;
"""
TOTAL = "SELECT sum(total) AS total FROM revenue"


def load(project, customers, orders):
    project.ingest("customers", [{"id": id, "country": id % 3} for id in range(customers)])
    project.ingest("orders", [{"customer": n * 7919 % customers, "total": 1} for n in range(orders)])


def test_a_recompute_shares_its_parents_runs_and_writes_what_is_new(project):
    project.apply(SQL, "[batch]\ngrace = '0s'\nkeep_generations = 1\n")
    load(project, 1000, 50_000)
    project.run("recompute")
    before = files(project.data / "generations", "*.shard")
    project.ingest("orders", [{"customer": n, "total": 1} for n in range(100)])
    project.run("recompute")
    project.run("vacuum")
    after = files(project.data / "generations", "*.shard")
    assert 0 < sum(path.stat().st_size for path in after - before) < sum(path.stat().st_size for path in after) / 20
    assert project.sql(TOTAL, "batch") == [{"total": 50_100}]

    project.ingest("customers", [{"id": id, "country": 7} for id in range(1000)])
    assert project.sql("SELECT * FROM revenue") == [{"country": 7, "total": 50_100}]
    project.run("verify")


def test_a_join_with_no_end_is_given_up_at_once_and_holds_up_no_other_view(project):
    project.apply(SQL + "CREATE MATERIALIZED VIEW pairs AS SELECT a.customer FROM orders a JOIN orders b USING (total)")
    # Over 31,623 rows of one key make more than a billion pairs.
    load(project, 10, 32_000)
    project.run("recompute")
    assert "in each query, since a join has more than 1000000000 pairs" in project.run("explain", "pairs").stdout
    assert project.sql(TOTAL, "batch") == [{"total": 32_000}]


def test_a_stage_that_is_given_up_runs_in_each_query_until_a_full_recompute(project):
    total = "sum(CAST(country * 6e37 AS DECIMAL(38,0))) OVER (PARTITION BY id)"
    view = f"CREATE MATERIALIZED VIEW sums AS SELECT id, {total} AS n FROM orders JOIN customers ON id = customer"
    project.apply(SQL + view)
    project.ingest("orders", [{"customer": n // 2} for n in range(220)])
    project.ingest("customers", [{"id": id, "country": 1} for id in range(110)])
    refusal = project.refusal("sql", "SELECT * FROM sums")
    assert "a stage of `sums` runs in each query" in refusal and "overflow" in refusal
    project.run("recompute")
    assert "since more than 100 keys fail at once" in project.run("explain", "sums").stdout

    project.ingest("customers", [{"id": id, "country": 0} for id in range(110)])
    counted = "SELECT count(*) AS n FROM sums WHERE n = 0"
    assert project.sql(counted) == [{"n": 220}]
    project.run("recompute", "--full")
    assert "in each query" not in project.run("explain", "sums").stdout
    assert project.sql(counted) == [{"n": 220}]


def test_two_views_in_one_query_are_at_one_position_while_others_step_them_apart(project):
    project.apply(SQL)
    load(project, 10, 10)
    project.run("recompute")
    server = project.up("speed,serving")

    def write_and_read(view):
        for _ in range(25):
            server.write("orders", [{"customer": 3, "total": 1}])
            server.sql(f"SELECT * FROM {view}", read="strong")

    both = f"SELECT ({TOTAL}) AS one, (SELECT total FROM counted) AS other, (SELECT count(*) FROM orders) AS events"
    seen = []
    with ThreadPoolExecutor(2) as threads:
        writers = [threads.submit(write_and_read, view) for view in ("revenue", "counted")]
        while not all(writer.done() for writer in writers):
            [row] = server.sql(both, read="live")
            assert row["one"] == row["other"] == row["events"]
            seen.append(row["one"])
        for writer in writers:
            writer.result()
    assert seen == sorted(seen)
    assert server.sql(TOTAL, read="strong") == [{"total": 60}]


def test_a_subscriber_gets_a_views_changes_across_recomputes_and_problems(project):
    project.apply(SQL)
    load(project, 3, 3)
    project.run("recompute")
    server = project.up("speed,serving")
    anyone = Client(server)

    def rows(event, name):
        kind, data = event
        assert kind == name, data
        marks = [row["_deleted"] for row in data["rows"]]
        assert marks == sorted(marks, reverse=True)
        return {tuple(row.values()) for row in data["rows"]}

    with anyone.subscribe(
        "SELECT country, 12 / total AS share FROM revenue WHERE country < 2", changes="true"
    ) as events:
        assert rows(next(events), "result") == {(0, 12, False), (1, 12, False)}
        server.write("orders", [{"customer": 2, "total": 5}])
        project.run("recompute", "--full")
        server.write("orders", [{"customer": 1, "total": 2}])
        assert rows(next(events), "changes") == {(1, 12, True), (1, 4, False)}
        server.write("customers", [{"id": 1, "country": 2}])
        assert rows(next(events), "changes") == {(1, 4, True)}
        server.write("orders", [{"customer": 0, "total": -1}])
        assert next(events)[0] == "problem"
        server.write("orders", [{"customer": 0, "total": 6}])
        assert rows(next(events), "result") == {(0, 2, False)}

    for query in TOTAL, "SELECT * FROM orders", "SELECT country, now() FROM revenue":
        refused = anyone.send("GET", "/v1/subscribe", params={"sql": query, "changes": "true"})
        assert (refused.status_code, "in a materialized view" in refused.text) == (400, True)
