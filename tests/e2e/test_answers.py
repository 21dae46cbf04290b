"""The forms of an answer: formats, ETags, subscriptions, latest events and metrics, and its freshness."""

import csv
import io
import os

import pyarrow as pa
import pytest
from clients import COUNT, WRITE, Client, connect, problem, shared_project
from harness import wait_until
from sales import DAILY, SQL, STREAM, daily, sale, sales

ARROW = "application/vnd.apache.arrow.stream"
EVENTS = [*sales(0, 5), sale(5) | {"shop": 'Zoë, "the"\nbest', "amount": 7}]
TOTAL = "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM sales;"
# The full number takes a debug build some minutes.
IN_A_ROW = 10_000 if os.environ.get("BRACKISH_TEST_FULL") == "1" else 1_000


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with shared_project(tmp_path_factory, SQL) as project:
        project.ingest("sales", EVENTS)
        project.run("recompute")
        yield Client(project.up("serving"))


@pytest.fixture
def client(project):
    project.apply(SQL)
    return Client(project.up("speed,serving"))


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("POST", "/v1/sql", {"sql": DAILY}), ("GET", f"/v1/sql?sql={DAILY}", None), ("GET", "/v1/views/daily", None)],
)
def test_each_format_has_the_same_rows_and_its_own_tag(loaded, method, path, body):
    answers = {kind: loaded.send(method, path, body, {"Accept": kind}) for kind in ("text/csv", ARROW, "*/*")}
    as_csv, as_arrow, as_json = answers.values()
    table = pa.ipc.open_stream(as_arrow.content).read_all()
    assert table.schema.types[0::2] == [pa.date32(), pa.int64()]
    wanted = sorted([str(value) for value in row.values()] for row in daily(EVENTS))
    for rows in (csv.DictReader(io.StringIO(as_csv.content.decode())), table.to_pylist(), as_json.json()["rows"]):
        assert sorted([str(value) for value in row.values()] for row in rows) == wanted
    assert as_csv.headers["Content-Type"].startswith("text/csv") and as_arrow.headers["Content-Type"] == ARROW
    assert len({answer.headers["ETag"] for answer in answers.values()}) == 3
    for kind, answer in answers.items():
        assert answer.headers["Brackish-Position"] == as_json.json()["position"]
        assert answer.headers["Brackish-Generation"] == "2" and answer.headers["Brackish-As-Of"].endswith("Z")
        again = loaded.send(method, path, body, {"Accept": kind, "If-None-Match": answer.headers["ETag"]})
        assert (again.status_code, again.content) == (304, b"")


def test_an_empty_answer_still_has_its_columns(loaded):
    body = {"sql": "SELECT id, shop FROM sales WHERE id < 0"}
    assert loaded.send("POST", "/v1/sql", body, {"Accept": "text/csv"}).text.strip() == "id,shop"
    content = loaded.send("POST", "/v1/sql", body, {"Accept": ARROW}).content
    assert pa.ipc.open_stream(content).read_all().to_pydict() == {"id": [], "shop": []}


def test_a_tag_changes_with_the_rows_and_nothing_else(project, client):
    query = {"sql": f"{COUNT} WHERE shop = $1", "params": '["a"]', "read": "strong"}
    condition = {"If-None-Match": client.send("GET", "/v1/sql", params=query).headers["ETag"]}
    client.call("POST", WRITE, sale(1))
    project.run("recompute")
    client.get("/v1/sql", params=query, headers=condition, status=304)
    client.call("POST", WRITE, sale(0))
    assert client.get("/v1/sql", params=query, headers=condition)["rows"] == [{"n": 1}]


def test_a_subscription_sends_each_change_and_no_repeat(project, client):
    with client.subscribe("SELECT sum(sales) AS n FROM daily WHERE shop = $1", params='["a"]') as events:
        assert next(events)[1]["rows"] == [{"n": None}]
        assert client.metric("brackish_subscribers") == 1
        for count in (1, 2, 3):
            # Neither another shop's sale nor a new generation changes the rows.
            client.call("POST", WRITE, sale(3 * count + 1))
            project.run("recompute")
            client.call("POST", WRITE, sale(3 * count))
            name, data = next(events)
            assert (name, data["rows"]) == ("result", [{"n": count}])
    wait_until(lambda: client.metric("brackish_subscribers") == 0, "the subscription to end")


def test_a_subscription_outlasts_a_failure(project, client):
    with client.subscribe("SELECT count(*) AS n FROM daily") as events:
        assert next(events)[0] == "result"
        project.apply(STREAM)
        name, data = next(events)
        assert name == "problem" and "daily" in data["detail"]
        project.apply(SQL)
        assert next(data for name, data in events if name == "result")["rows"] == [{"n": 0}]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({}, "sql"),
        ({"sql": "SELEC 1"}, "SELEC"),
        ({"sql": "DROP VIEW daily"}, "only queries"),
        ({"sql": COUNT, "every": "1ms"}, "every"),
        ({"sql": COUNT, "read": "soon"}, "read levels"),
        ({"sql": COUNT, "params": "["}, "params"),
    ],
    ids=str,
)
def test_a_bad_subscription_is_an_ordinary_error(loaded, query, words):
    assert words in problem(loaded.send("GET", "/v1/subscribe", params=query), 400)


def test_the_latest_events_come_newest_first(project, client):
    for number in range(6):
        client.call("POST", WRITE, sale(number))
        if number == 2:
            project.run("recompute")
    client.call("POST", WRITE + "?keep_bad=true", {"id": "bad"})
    assert client.get(WRITE, params={"limit": 5})["rows"] == sales(1, 6)[::-1]
    assert client.get(WRITE, params={"where": "shop = 'a'"})["rows"] == [sale(3), sale(0)]
    for query in ({"limit": 1001}, {"where": "shpo = 1"}, {"where": "true; SELECT 1"}):
        problem(client.send("GET", WRITE, params=query), 400)


def test_metrics_show_lag_freshness_set_aside_records_and_recompute_age(project):
    project.apply(SQL)
    client = Client(project.up("serving"))

    def of_sales(name, **labels):
        return client.metric(f"brackish_stream_{name}", stream="sales", **labels)

    client.call("POST", WRITE + "?keep_bad=true", [*sales(0, 5), sale(0), {"id": "bad"}])
    wait_until(lambda: client.metric("brackish_recompute_age_seconds") > 1, "the generation to age")
    assert [of_sales(name) for name in ("records", "lag_records", "unarchived_records")] == [7, 7, 7]
    assert of_sales("freshness_seconds") >= 0
    project.run("recompute")
    wait_until(lambda: client.metric("brackish_generation") == 2, "the new generation")
    assert [of_sales(name) for name in ("lag_records", "unarchived_records")] == [0, 0]
    assert [of_sales("set_aside_records", reason=reason) for reason in ("bad", "duplicate")] == [1, 1]
    assert client.metric("brackish_store_bytes") > 0 and client.metric("brackish_failures") == 0


def test_metrics_count_requests_by_route_and_not_by_path(loaded):
    for number in range(3):
        loaded.get(f"/v1/views/unheard{number}", status=404)
    loaded.send("UNHEARD", "/v1/unheard")
    assert loaded.metric("brackish_http_requests_total", method="GET", status="404") == 3
    assert loaded.metric("brackish_http_request_duration_seconds_count", method="GET") >= 3
    assert "unheard" not in loaded.send("GET", "/metrics").text.lower()
    with connect(loaded.server):
        assert loaded.metric("brackish_connections", port="postgres") == 1


def test_writes_are_each_seen_at_once_by_another_process(project):
    """Generations are published meanwhile. The reader has no role but serving."""
    project.apply(STREAM + TOTAL, '[batch]\narchive_every = "2s"\nrecompute_every = "5s"')
    writer, reader = project.up(), project.up("serving")
    for written in range(1, IN_A_ROW + 1):
        position = writer.write("sales", sale(written))["position"]
        answer = reader.get(f"/v1/views/total?read=at_least:{position}")
        assert answer.json().get("rows") == [{"n": written}], answer.text


def test_the_freshness_of_a_paused_stream_grows(client):
    client.call("POST", "/v1/streams/sales/pause")
    client.call("POST", WRITE, sale(1))
    wait_until(lambda: client.metric("brackish_stream_freshness_seconds") > 2, "`live` to grow old")
    client.call("POST", "/v1/streams/sales/resume")
    wait_until(lambda: client.get("/v1/status")["streams"][0]["freshness_seconds"] < 2, "`live` to be fresh")
