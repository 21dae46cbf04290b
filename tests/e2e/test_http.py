"""The HTTP routes for events, SQL, keyed lookups and status, with their errors, limits and guards."""

import gzip
import json
from datetime import datetime

import pytest
from clients import problem
from harness import Project, wait_until

SQL = """
    CREATE STREAM sales (at TIMESTAMP, shop TEXT, till INT, price DECIMAL(6,2)) WITH (event_time = 'at');
    CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM sales;
    CREATE MATERIALIZED VIEW tills AS SELECT shop, till, count(*) AS n FROM sales GROUP BY shop, till;
    CREATE MATERIALIZED VIEW prices AS SELECT price, count(*) AS n FROM sales GROUP BY price;
    CREATE MATERIALIZED VIEW hours AS
    SELECT CAST(at AS DATE) AS day, date_trunc('hour', at) AS hour, count(*) AS n FROM sales GROUP BY 1, 2;
    CREATE MATERIALIZED VIEW best AS SELECT shop, count(*) AS n FROM sales GROUP BY shop ORDER BY n DESC LIMIT 2;
    CREATE MATERIALIZED VIEW medians AS SELECT shop, median(till) AS n FROM sales GROUP BY shop;
    CREATE VIEW dear AS SELECT shop, till AS n FROM sales WHERE price > 2;
"""
ODD = "Zoë's & co/+1%"
EVENTS = [
    {"at": "2025-03-01T09:10:00Z", "shop": "a", "till": 1, "price": 1.5},
    {"at": "2025-03-01T09:20:00Z", "shop": "a", "till": 1, "price": 1.5},
    {"at": "2025-03-01T10:00:00Z", "shop": "a", "till": 2, "price": 3},
    {"at": "2025-03-02T09:00:00Z", "shop": ODD, "till": 1, "price": 3},
    {"at": "2025-03-02T09:00:00Z", "shop": ODD, "till": 1, "price": None},
    {"at": "2025-03-02T09:00:00Z", "shop": "", "till": -3, "price": None},
]
WRITE = "/v1/streams/sales/events"
COUNT = "SELECT n FROM total"
LINES = "".join(json.dumps(event) + "\n" for event in EVENTS[2:4])
TABLE = f"at,shop,till,price\n2025-03-01 10:00,a,2,3\n2025-03-02 09:00,{ODD},1,3\n"


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """A server for tests that write nothing. It has the events twice: before the cut and after it."""
    project = Project(tmp_path_factory.mktemp("loaded"))
    project.apply(SQL)
    project.ingest("sales", EVENTS)
    project.run("recompute")
    server = project.up("speed,serving")
    try:
        server.write("sales", EVENTS)
        wait_until(lambda: server.sql(COUNT) == [{"n": 12}], "the links")
        yield server
    finally:
        project.close()


@pytest.fixture
def server(project):
    project.apply(SQL)
    return project.up("speed,serving")


def unordered(rows):
    return sorted(rows, key=json.dumps)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", json.dumps(EVENTS[2:4]).encode()),
        ("application/x-ndjson", LINES.encode()),
        ("text/csv", TABLE.encode()),
        ("text/csv; charset=ISO-8859-1", TABLE.encode("latin-1")),
        # What curl says when it is not told.
        ("application/x-www-form-urlencoded", LINES.encode()),
        (None, TABLE.encode()),
    ],
    ids=["array", "lines", "csv", "charset", "curl", "untyped"],
)
def test_events_are_taken_in_each_format(server, content_type, body):
    assert server.post(WRITE, data=body, headers={"Content-Type": content_type}).json()["accepted"] == 2
    assert server.write("sales", EVENTS[4])["accepted"] == 1
    assert server.sql("SELECT * FROM sales ORDER BY at, price", read="strong") == EVENTS[2:5]


def test_a_row_behind_a_long_blank_start_is_not_silently_dropped(server):
    body = b"\n" * (2 << 20) + json.dumps(EVENTS[0]).encode()
    assert "blank" in problem(server.post("/v1/streams/sales/events", data=body), 400)


def test_a_bad_row_refuses_the_request_unless_it_is_to_be_kept(server):
    body = LINES + '{"at": "2025-03-01", "till": 1.9}\n'
    detail = problem(server.post(WRITE, data=body), 400)
    assert 'line 3: column `till`: "1.9"' in detail and "keep_bad=true" in detail
    assert server.sql(COUNT, read="strong") == [{"n": 0}]
    assert server.post(WRITE + "?keep_bad=true", data=body).json()["set_aside"] == 1
    assert server.sql(COUNT, read="strong") == [{"n": 2}]
    assert server.sql("SELECT raw FROM system.set_aside", read="strong") == [{"raw": body.splitlines()[2]}]


def test_an_answer_says_what_it_holds_and_how_fresh_it_is(loaded):
    answer = loaded.answer("SELECT *, price > 2 AS dear FROM sales WHERE till = 2 LIMIT 1")
    types = {"at": "TIMESTAMP", "shop": "TEXT", "till": "INT", "price": "DECIMAL(6,2)", "dear": "BOOLEAN"}
    assert answer["columns"] == [{"name": name, "type": kind} for name, kind in types.items()]
    assert answer["rows"] == [{**EVENTS[2], "dear": True}]
    status = loaded.get("/v1/status").json()
    assert (answer["generation"], answer["position"]) == (status["generation"]["number"], status["position"])
    batch = loaded.answer(COUNT, read="batch")
    assert batch["position"] == status["generation"]["cut"] != answer["position"]
    assert answer["as_of"].endswith("Z")
    assert datetime.fromisoformat(batch["as_of"]) < datetime.fromisoformat(answer["as_of"])


@pytest.mark.parametrize(
    ("condition", "params", "count"),
    [
        ("shop = $1", [ODD], 4),
        ("shop = $1", ["a' OR 'a' = 'a"], 0),
        ("till = $2 AND shop = $1", ["a", 2], 2),
        ("till = $1 OR till = $1 + 1", [1], 10),
        ("till = $1", [1.5], 0),
        ("price = $1", [1.5], 4),
        ("at >= $1", ["2025-03-02T10:00:00+01:00"], 6),
        ("(price IS NULL) = $1", [True], 4),
        ("shop = $1", [None], 0),
    ],
)
def test_parameters_are_values(loaded, condition, params, count):
    assert loaded.sql(f"SELECT count(*) AS n FROM sales WHERE {condition}", params=params) == [{"n": count}]


def test_each_read_level_covers_what_it_promises(project):
    project.apply(SQL)
    project.ingest("sales", EVENTS[:1])
    project.run("recompute")
    # With no speed layer, each level has to fold the log itself.
    server = project.up("serving")

    def count(level):
        return server.sql(COUNT, read=level)[0]["n"]

    for expected, level in enumerate(["strong", "within:0s", "at_least:{position}"], 2):
        assert count(level.format(**server.write("sales", EVENTS[0]))) == expected
    assert [count(level) for level in ("live", "within:1h", "batch", "generation:1")] == [4, 4, 1, 0]
    server.write("sales", EVENTS[0])
    wait_until(lambda: count("live") == 5, "live to catch up without a speed layer")
    project.run("recompute")
    assert [count(level) for level in ("batch", "generation:2", "live")] == [5, 1, 5]


def test_a_position_from_one_process_is_honoured_by_another(project, server):
    other = project.up("serving")
    for written in range(1, 21):
        level = "at_least:" + server.write("sales", EVENTS[0])["position"]
        rows = (
            other.sql(COUNT, read=level) if written % 2 else other.get(f"/v1/views/total?read={level}").json()["rows"]
        )
        assert rows == [{"n": written}]
    assert other.sql("SELECT * FROM medians", read=level) == [{"shop": "a", "n": 1}]


def test_a_position_that_the_log_never_reached_is_an_error(loaded, server):
    level = "at_least:" + loaded.answer(COUNT)["position"]
    assert "past the end" in problem(server.post("/v1/sql", json={"sql": COUNT, "read": level}), 400)


@pytest.mark.parametrize(
    ("view", "keys", "counts"),
    [
        ("tills", {}, [2, 2, 4, 4]),
        ("tills", {"shop": "a"}, [2, 4]),
        ("tills", {"shop": ODD}, [4]),
        ("tills", {"shop": ""}, [2]),
        ("tills", {"shop": "absent"}, []),
        ("tills", {"till": -3}, [2]),
        ("tills", {"SHOP": "a", "till": 1}, [4]),
        ("tills", {"n": 4}, [4, 4]),
        ("prices", {"price": 1.5}, [4]),
        ("hours", {"day": "2025-03-01"}, [2, 4]),
        ("hours", {"hour": "2025-03-01T09:00:00Z"}, [4]),
        ("hours", {"hour": "2025-03-01T11:00:00+01:00"}, [2]),
        ("best", {"shop": ODD}, [4]),
        ("best", {"shop": ""}, []),
        ("medians", {"shop": "a"}, [1]),
        ("dear", {"shop": "a"}, [2, 2]),
    ],
    ids=str,
)
def test_a_lookup_equals_the_query(loaded, view, keys, counts):
    condition = " AND ".join(f"{column} = ${number}" for number, column in enumerate(keys, 1)) or "true"
    for level in ("batch", "live", "strong"):
        found = loaded.get(f"/v1/views/{view}", params={**keys, "read": level}).json()
        answer = loaded.answer(f"SELECT * FROM {view} WHERE {condition}", params=list(keys.values()), read=level)
        assert unordered(found["rows"]) == unordered(answer["rows"]), level
        assert (found["columns"], found["position"]) == (answer["columns"], answer["position"]), level
    assert sorted(row["n"] for row in found["rows"]) == counts


def test_a_lookup_keeps_the_order_of_its_view(loaded):
    assert loaded.get("/v1/views/best").json()["rows"] == [{"shop": "a", "n": 6}, {"shop": ODD, "n": 4}]


def test_a_lookup_does_not_round_its_key(loaded):
    response = loaded.get("/v1/views/prices?price=1.504")
    assert response.status_code == 400 or response.json()["rows"] == []


def test_status_equals_the_command_and_the_probes_answer(project, server):
    server.write("sales", EVENTS)
    wait_until(lambda: server.get("/v1/status").json()["streams"][0]["lag"] == 0, "the links")
    served, printed = server.get("/v1/status").json(), project.status()
    assert served.keys() == printed.keys() and served["streams"][0]["events"] == 6
    # Only a process that follows the links knows this.
    assert served["streams"][0].pop("freshness_seconds") >= 0 and printed["streams"][0].pop("freshness_seconds") is None
    for part in ("revision", "position", "streams", "views", "failures"):
        assert served[part] == printed[part]
    assert [server.get(probe).status_code for probe in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/nothing", None, 404, "route"),
        ("/v1/status", "{}", 405, "method"),
        ("/v1/sql", None, 400, "sql"),
        ("/v1/sql", "SELECT 1", 400, '{"sql"'),
        ("/v1/sql", {"sql": COUNT, "raed": "strong"}, 400, "raed"),
        ("/v1/sql", {"sql": "SELEC 1"}, 400, "SELEC"),
        ("/v1/sql", {"sql": "SELECT 1; SELECT 2"}, 400, "one query"),
        ("/v1/sql", {"sql": "DROP VIEW total"}, 400, "only queries"),
        ("/v1/sql", {"sql": "SELECT $1, $2", "params": [1]}, 400, "2 parameters"),
        ("/v1/sql", {"sql": "SELECT $1", "params": [[1]]}, 400, "parameter"),
        ("/v1/sql", {"sql": COUNT, "read": "soon"}, 400, "strong"),
        ("/v1/sql", {"sql": COUNT, "read": "at_least:nonsense"}, 400, "position"),
        ("/v1/sql", {"sql": COUNT, "read": "generation:99"}, 404, "generation 99"),
        ("/v1/sql", {"sql": "SELECT 1 / (till - 1) FROM sales"}, 422, "zero"),
        ("/v1/views/tils", None, 404, "did you mean `tills`?"),
        ("/v1/views/tills?shpo=a", None, 400, "did you mean `shop`?"),
        ("/v1/views/tills?till=1.5", None, 400, "`till`"),
        ("/v1/views/%FF", None, 400, "UTF-8"),
        ("/v1/streams/sails/events", "{}", 404, "did you mean `sales`?"),
        (WRITE + "?keepbad=true", "{}", 400, "keepbad"),
        (WRITE, '[{"at": "2025-03-01"}', 400, "never ends"),
    ],
    ids=str,
)
def test_errors_are_problems_that_name_the_cause(loaded, path, body, status, cause):
    text = json.dumps(body) if isinstance(body, dict) else body
    assert cause in problem(loaded.get(path) if body is None else loaded.post(path, data=text), status)


def test_a_refusal_that_leaves_the_body_unread_does_not_break_the_next_request(loaded):
    for _ in range(300):
        problem(loaded.post("/v1/streams/absent/events", data=LINES), 404)


def test_a_query_past_a_limit_is_refused_and_the_server_goes_on(loaded):
    for sql in ["SELECT " + "(" * 10_000, "SELECT 1" + " + 1" * 50_000, "SELECT 1" + " " * (1 << 20)]:
        assert "limit" in problem(loaded.post("/v1/sql", json={"sql": sql}), 400)
    assert loaded.sql(COUNT) == [{"n": 12}]


def test_the_limits_on_bodies_and_results(project):
    project.apply(SQL, '[limits]\nbody_size = "4 KiB"\nresult_size = "4 KiB"')
    server, large = project.up("serving"), (LINES * 50).encode()
    assert "body_size" in problem(server.post(WRITE, data=large), 413)
    assert "body_size" in problem(server.post(WRITE, data=gzip.compress(large)), 400)
    assert "result_size" in problem(server.post("/v1/sql", json={"sql": "SELECT * FROM range(1000)"}), 422)
    server.post(WRITE, data=gzip.compress(LINES.encode()), headers={"Content-Encoding": "gzip"})
    assert server.sql(COUNT, read="strong") == [{"n": 2}]


def test_an_endless_query_is_ended_by_the_limit_on_time(project):
    project.apply(SQL, '[limits]\nquery_time = "200ms"')
    server = project.up("serving")
    response = server.post("/v1/sql", json={"sql": "SELECT max(value % 7) FROM range(1000000000000000)"})
    assert "query_time" in problem(response, 503)
    assert server.stop() == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "shop.example"},
        {"Host": "localhost.shop.example"},
        {"Host": "shop.example", "Origin": "http://shop.example"},
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_a_page_of_another_site_can_neither_read_nor_write(loaded, headers):
    problem(loaded.get("/v1/views/total", headers=headers), 403)
    problem(loaded.post(WRITE, data=LINES, headers=headers), 403)
    assert loaded.sql(COUNT, read="strong") == [{"n": 12}]


def test_the_servers_own_page_may_call_it(loaded):
    for host in (loaded.url.removeprefix("http://"), "localhost:7070", "[::1]:7070"):
        assert loaded.get("/v1/views/total", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_an_address_that_is_taken_is_refused(project, server):
    taken = server.url.removeprefix("http://")
    assert "--listen" in project.refusal("up", "--listen", taken, "--pg-listen", "off")
    assert "--pg-listen" in project.refusal("up", "--listen", "127.0.0.1:0", "--pg-listen", taken)


def test_definitions_answer_as_soon_as_apply_returns(project, server):
    server.write("sales", EVENTS)
    for factor in (1, 2, 3):
        project.apply(f"{SQL} CREATE MATERIALIZED VIEW scaled AS SELECT {factor} * count(*) AS n FROM sales")
        assert server.get("/v1/views/scaled").json()["rows"] == [{"n": 6 * factor}]
    project.apply(f"{SQL} CREATE STREAM returns (shop TEXT)")
    problem(server.get("/v1/views/scaled"), 404)
    level = "at_least:" + server.write("returns", {"shop": "a"})["position"]
    assert server.sql("SELECT * FROM returns", read=level) == [{"shop": "a"}]
