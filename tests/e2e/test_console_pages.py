"""Each page of the console does its job, in Chromium. The tests share a server, and each makes names of its own."""

import re

import pytest
from clients import Client, password_of
from connecting import Reply, in_turn
from console import (
    button,
    cells,
    confirm,
    create,
    download,
    editor,
    field,
    figure,
    go,
    group,
    link,
    log_in,
    open_tab,
    orders,
    run_query,
    running_team,
    save,
    table,
    write_sql,
)
from harness import wait_until
from playwright.sync_api import expect

pytest_plugins = ["browser"]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with running_team(tmp_path_factory) as team:
        yield team


def add_stream(team, name, **readers):
    """Like `orders`, with 6 events in the batch view and 3 after it."""
    team.define(name, f"CREATE STREAM {name} (id BIGINT, at TIMESTAMP) WITH (event_time = 'at', partitions = 1)")
    for reader, sql in readers.items():
        team.define(reader, sql)
    team.write(name, orders(0, 6))
    assert team.admin.wait_for_job(team.admin.call("POST", "/v1/jobs", {"kind": "recompute"}, 202))["state"] == "done"
    team.write(name, orders(6, 9))


def test_the_login_refuses_a_wrong_password_and_a_logout_ends_the_session(team, windows):
    page = windows.open(f"{team.server.url}/#/views/cities")
    log_in(page, "vic", "not the password")
    expect(page.get_by_role("alert")).to_contain_text("password")
    log_in(page, "vic")
    expect(cells(page, "First rows", 1)).to_have_count(2)
    open_tab(page, "Definition")
    expect(page.get_by_text("Your role can read this")).to_be_visible()
    expect(button(page, "Save").or_(link(page, "New view"))).to_have_count(0)
    button(page, "Log out").click()
    expect(button(page, "Log in")).to_be_visible()
    assert page.request.get(f"{team.server.url}/v1/status").status == 401


def test_the_overview_shows_the_flow_the_coverage_and_failures(team, windows):
    team.site.replies["/broken"] = Reply(status=500)
    sink = "CREATE SINK broken WITH (connection = 'site', path = '/broken') AS SELECT * FROM covered"
    add_stream(team, "covered", broken=sink)
    page = team.visit(windows, "vic")
    flow = page.get_by_role("region", name="Flow")
    lefts = [
        flow.get_by_role("link").filter(has=page.get_by_title(name, exact=True)).bounding_box()["x"]
        for name in ("archive", "orders", "cities", "large", "audit")
    ]
    assert lefts[0] < lefts[1] < min(lefts[2:])
    expect(field(page, "Partition 0: batch view 6, links 3, waiting 0")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("broken.*500"))
    broken = flow.get_by_role("link", name="broken")
    expect(broken).to_contain_text(re.compile("failing.*lag 9"))

    team.site.replies["/broken"] = Reply()
    expect(broken).to_contain_text(re.compile("running.*lag 0"))
    expect(page.get_by_role("alert")).to_have_count(0)
    broken.click()
    expect(figure(page, "Delivered")).to_have_text("9")


def test_a_query_is_completed_stays_live_and_obeys_the_read_level(team, windows):
    add_stream(team, "ticks")
    page = team.visit(windows, "vic", "query")
    expect(link(page, "ticks")).to_be_visible()
    editor(page, "Query").press_sequentially("SELECT count(*) AS n FROM tic")
    page.get_by_role("option", name="ticks").click()
    button(page, "Run").click()
    expect(cells(page, "Answer", 1)).to_have_text(["9"])
    team.write("ticks", orders(9, 11))
    expect(cells(page, "Answer", 1)).to_have_text(["11"])
    field(page, "batch").check()
    expect(cells(page, "Answer", 1)).to_have_text(["6"])

    run_query(page, "SELECT nonsense FROM ticks")
    expect(page.get_by_role("alert")).to_contain_text("nonsense")
    run_query(page, "SELECT '=1+1' AS formula, -5 AS loss, 9007199254740993 AS long, 'a,\"b\"' AS quoted")
    expect(cells(page, "Answer", 3)).to_have_text(["9007199254740993"])
    assert download(page).splitlines()[1] == '"\'=1+1",-5,9007199254740993,"a,""b"""'


def test_a_chart_splits_the_batch_view_from_the_links_and_is_pinned(team, windows):
    add_stream(team, "charted")
    page = team.visit(windows, "eve", "query")
    run_query(page, "SELECT date_trunc('hour', at) AS hour, count(*) AS n FROM charted GROUP BY 1")
    field(page, "Bars").check()
    field(page, "Show batch view and links").check()
    expect(page.locator("figcaption")).to_contain_text(re.compile("From the batch view 2.*From the links 1"))
    field(page, "Name").fill("Hourly / all?")
    field(page, "Pin to the dashboard").check()
    button(page, "Save").click()
    expect(page.get_by_role("link", name="Hourly / all?")).to_have_attribute("aria-current", "page")

    other = team.visit(windows, "vic", "dashboard")
    tile = other.get_by_role("region", name="Hourly / all?")
    team.write("charted", orders(9, 12))
    expect(tile).to_contain_text(re.compile("From the batch view 2.*From the links 2"))
    button(page, "Delete Hourly / all?").click()
    confirm(page, "Delete")
    expect(other.get_by_text("Nothing is pinned yet")).to_be_visible()


def test_a_stream_is_inferred_edited_filled_and_corrected(team, windows):
    page = team.visit(windows, "eve", "streams/+new")
    field(page, "Name").fill("readings")
    page.get_by_text("Infer the columns from a sample").click()
    field(page, "Sample").fill("at,note,Degrees C,room\n2025-03-02T09:00:00Z,x,21,hall\n")
    button(page, "Infer columns").click()
    expect(field(page, "Event time")).to_have_value("at")
    button(group(page, "Column 2"), "Remove column").click()
    button(group(page, "Column 3"), "Move up").click()
    create(page, "readings")
    names = [column["name"].lower() for column in team.definition("readings")["columns"]]
    assert [name[:4] for name in names] == ["at", "room", "degr"]

    open_tab(page, "Upload")
    rows = "at,Degrees C,room\n2025-03-02T09:00:00Z,21,hall\n2025-03-02T10:00:00Z,19.5,küche\n"
    field(page, "File").set_input_files({"name": "week.csv", "mimeType": "text/csv", "buffer": rows.encode()})
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"week\.csv.*19\.5", re.IGNORECASE))
    field(page, "Set bad rows aside and keep the rest").check()
    button(page, "Upload").click()
    link(page, "1 set aside as bad").click()
    expect(cells(page, "Set-aside records", 2)).to_contain_text(["19.5"])
    open_tab(page, "Recent events")
    expect(cells(page, "Recent events", 2)).to_have_text(["hall"])

    open_tab(page, "Schema")
    field(group(page, "Column 3"), "Type").select_option(label="Number")
    save(page)
    open_tab(page, "Recent events")
    expect(table(page, "Recent events")).to_contain_text("küche")
    open_tab(page, "Partitions")
    wait_until(lambda: sum(map(int, cells(page, "Partitions", 7).all_inner_texts())) == 2, "the ends of the log")
    open_tab(page, "Revisions")
    expect(page.get_by_label("Schema in revision")).to_contain_text(["DOUBLE", "BIGINT"])

    open_tab(page, "Schema")
    field(group(page, "Column 2"), "Type").select_option(label="Number")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("would lose data")
    assert team.definition("readings")["columns"][1]["type"] == "TEXT"
    button(page, "Save and accept the loss").click()
    expect(figure(page, "Set aside")).to_have_text("2")


def test_a_view_is_checked_created_and_deleted(team, windows):
    page = team.visit(windows, "eve", "views/+new")
    write_sql(page, "Definition", "CREATE MATERIALIZED VIEW most AS\nSELECT max(totl) AS total FROM orders")
    button(page, "Check").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Line 2.*totl"))
    write_sql(page, "Definition", "CREATE MATERIALIZED VIEW most AS\nSELECT max(total) AS total FROM orders")
    button(page, "Check").click()
    expect(page.get_by_text("No mistakes")).to_be_visible()
    create(page, "most")
    expect(cells(page, "First rows", 1)).to_have_text(["90"])
    open_tab(page, "Definition")
    button(page, "Delete most").click()
    confirm(page, "Delete")
    expect(page.get_by_role("heading", level=2)).to_have_text("cities")
    assert team.admin.send("GET", "/v1/definitions/most").status_code == 404


def test_a_source_and_a_destination_are_tested_started_and_stopped(team, windows):
    team.define("fed", "CREATE STREAM fed (id BIGINT)")
    team.site.replies["/feed"] = Reply(status=404)
    page = team.visit(windows, "eve", "sources/+new")
    field(page, "Name").fill("feed")
    field(page, "Into the stream").select_option("fed")
    field(page, "Connection").select_option("site")
    field(page, "Path").fill("/feed")
    button(page, "Test").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("The test failed.*404"))
    team.site.replies["/feed"] = in_turn(Reply([{"id": 7}]), Reply([{"id": 1}, {"id": 2}]), Reply([]))
    button(page, "Test").click()
    expect(group(page, "Sample")).to_contain_text("7")
    create(page, "feed")
    listed = page.get_by_role("navigation", name="All sources").get_by_role("link")
    expect(listed).to_have_text(["feed stopped", "archive running"])
    button(page, "Start").click()
    expect(figure(page, "Read")).to_have_text("2")
    button(page, "Stop").click()
    expect(listed.first).to_have_text("feed stopped")

    go(page, "Destinations")
    link(page, "New destination").click()
    field(page, "Name").fill("tens")
    field(page, "Connection").select_option("site")
    field(page, "Path").fill("/tens")
    write_sql(page, "What it delivers", "SELECT id * 10 AS ten FROM fed")
    button(page, "Test").click()
    expect(page.get_by_text("The test passed")).to_be_visible()
    create(page, "tens")
    listed = page.get_by_role("navigation", name="All destinations").get_by_role("link")
    expect(listed.first).to_have_text("tens stopped")
    button(page, "Start").click()
    expect(figure(page, "Delivered")).to_have_text("2")
    assert {row["ten"] for row in team.site.received("/tens")} == {10, 20}
    button(page, "Stop").click()
    expect(listed.first).to_have_text("tens stopped")


def test_the_batch_page_recomputes_verifies_and_rolls_back(team, windows):
    before = team.admin.get("/v1/status")["revision"]
    team.define("regret", "CREATE VIEW regret AS SELECT 1 AS one")
    generation = team.admin.get("/v1/status")["generation"]["number"]
    page = team.visit(windows, "ann", "batch")
    latest = table(page, "Jobs").locator("tbody tr").first
    button(page, "Recompute in full").click()
    expect(latest).to_contain_text(re.compile("full recompute.*done"))
    serving = table(page, "Generations").locator("tbody tr").first
    expect(serving).to_contain_text(re.compile(rf"^{generation + 1} serving.*full.*\d m?s$"))
    button(page, "Verify").click()
    expect(latest).to_contain_text(re.compile("verify.*done.*cities", re.DOTALL))

    button(page, f"Roll back to revision {before}").click()
    expect(group(page, "What would change")).to_contain_text("regret")
    confirm(page, "Roll back")
    expect(table(page, "Revisions").locator("tbody tr").first).to_contain_text(f"Back to revision {before}")
    assert team.admin.send("GET", "/v1/definitions/regret").status_code == 404


def test_a_model_shows_its_curve_and_weights_and_predicts(team, windows):
    team.write("orders", orders(60, 100))
    page = team.visit(windows, "vic", "models")
    expect(figure(page, "Learned since")).to_have_text("40")
    expect(page.get_by_role("img", name="Learning curve").locator("canvas")).to_be_visible()
    expect(field(page, "Strongest weights")).to_contain_text(re.compile(r"city=Rome-\d"))
    field(page, "city").fill("Oslo")
    button(page, "Predict").click()
    answer = team.admin.call("POST", "/v1/models/large/predict", {"rows": [{"city": "Oslo"}]})
    probability = answer["predictions"][0]["probability"]
    assert probability > 0.8
    expect(field(page, "Prediction")).to_contain_text(f"{probability:.1%}")


def test_an_admin_manages_accounts_and_tokens(team, windows):
    page = team.visit(windows, "ann", "accounts")
    form = page.get_by_role("form", name="Add an account")
    field(form, "Name").fill("kim")
    field(form, "Password").fill(password_of("kim"))
    button(form, "Add account").click()
    field(page, "Role of kim").select_option("editor")
    kim = Client(team.server).log_in("kim")
    wait_until(lambda: kim.get("/v1/session")["role"] == "editor", "the new role")

    form = page.get_by_role("form", name="Create a token")
    field(form, "Name").fill("reports")
    field(form, "Account").select_option("kim")
    button(form, "Create token").click()
    program = Client(team.server, group(page, "New token").inner_text())
    assert program.get("/v1/session").items() >= {"name": "kim", "role": "viewer"}.items()
    button(page, "Revoke reports").click()
    confirm(page, "Revoke")
    assert program.ask("SELECT 1").status_code == 401

    button(page, "Set the password of kim").click()
    field(page.get_by_role("dialog"), "New password").fill("another password")
    confirm(page, "Set password")
    kim.log_in("kim", "another password")
    button(page, "Remove kim").click()
    confirm(page, "Remove")
    expect(cells(page, "People", 1)).to_have_text(["ann", "eve", "vic"])
    assert kim.ask("SELECT 1").status_code == 401


def test_an_empty_open_server_says_what_to_do_and_takes_its_first_admin(project, windows):
    project.apply("CREATE STREAM last (id INT)")
    server = project.up()
    Client(server).call("DELETE", "/v1/definitions/last?accept_loss=true")
    page = windows.open(server.url)
    expect(link(page, "Define a stream")).to_be_visible()
    for title in ("Sources", "Streams", "Views", "Models", "Filters", "Destinations", "Alerts"):
        go(page, title)
        expect(page.get_by_text(f"No {title.lower()} yet")).to_be_visible()
    go(page, "Accounts")
    field(page, "Name").fill("ann")
    field(page, "Password").fill(password_of("ann"))
    button(page, "Add account").click()
    log_in(page, "ann")
    expect(cells(page, "People", 1)).to_have_text(["ann"])


def test_a_streams_form_has_the_options_for_kafka_and_numbers(team, windows):
    page = team.visit(windows, "eve")
    go(page, "Streams")
    link(page, "New stream").click()
    field(page, "Name").fill("bills")
    field(page, "Show options for Kafka and numbers").check()
    field(group(page, "Column 1"), "Column name").fill("total")
    field(group(page, "Column 1"), "Type").select_option(label="Money (2 decimals)")
    field(group(page, "Column 1"), "Thousands separator").fill(",")
    field(group(page, "Column 1"), "Currency").fill("$")
    button(page, "Add column").click()
    field(group(page, "Column 2"), "Column name").fill("shop")
    field(group(page, "Column 2"), "Part of the record").select_option(label="From the key")
    field(page, "Envelope").select_option(label="Kafka Connect's")
    expect(group(page, "SQL")).to_contain_text("shop TEXT OPTIONS (from = 'key')")
    create(page, "bills")

    team.admin.call(
        "POST", "/v1/streams/bills/events", [{"schema": None, "payload": {"total": "$1,120.50", "shop": "a"}}]
    )
    answer = team.admin.call("POST", "/v1/sql", {"sql": "SELECT total::TEXT, shop FROM bills", "read": "strong"})
    assert answer["rows"] == [{"total": "1120.50", "shop": "a"}]


def test_a_streams_form_keeps_its_primary_key_and_a_view_shows_its_steps(team, windows):
    page = team.visit(windows, "eve", "streams/+new")
    field(page, "Name").fill("towns")
    field(group(page, "Column 1"), "Column name").fill("town")
    field(group(page, "Column 1"), "Key").check()
    button(page, "Add column").click()
    field(group(page, "Column 2"), "Column name").fill("seq")
    field(group(page, "Column 2"), "Type").select_option(label="Whole number")
    field(page, "Version").select_option("seq")
    create(page, "towns")

    open_tab(page, "Schema")
    field(page, "Deleted if").fill("seq > 8")
    save(page)
    team.write("towns", [{"town": "Oslo", "seq": 2}, {"town": "Oslo", "seq": 1}, {"town": "Rome", "seq": 9}])
    answer = team.admin.call("POST", "/v1/sql", {"sql": "SELECT * FROM towns", "read": "strong"})
    assert answer["rows"] == [{"town": "Oslo", "seq": 2}]
    open_tab(page, "Recent events")
    expect(cells(page, "Recent events", 1)).to_have_count(3)

    team.define("placed", "CREATE MATERIALIZED VIEW placed AS SELECT id, seq FROM orders JOIN towns ON town = city")
    page = team.visit(windows, "vic", "views/placed/steps")
    expect(cells(page, "Steps", 1)).to_have_text(["inner join", "rows of orders", "newest rows of towns"])
    expect(cells(page, "Steps", 2)).to_have_text(["city = town", "", "town"])


def test_an_alert_is_tested_fires_resolves_and_is_edited(team, windows):
    team.define("heat", "CREATE STREAM heat (room TEXT, degrees INT)")
    team.write("heat", [{"room": "attic", "degrees": 40}])
    page = team.visit(windows, "eve", "alerts/+new")
    field(page, "Name").fill("hot")
    field(page, "Every").fill("1s")
    field(page, "Stale after").fill("2h")
    field(page, "Connection").select_option("site")
    field(page, "Path").fill("/hot")
    write_sql(page, "What it watches", "SELECT room FROM heat GROUP BY room HAVING avg(degrees) > 30")
    button(page, "Test").click()
    expect(page.get_by_text("The test passed")).to_be_visible()
    create(page, "hot")
    listed = page.get_by_role("navigation", name="All alerts").get_by_role("link")
    expect(listed).to_have_text(["hot stopped"])
    button(page, "Start").click()
    expect(listed).to_have_text(["hot firing"])
    expect(cells(page, "Notices", 3)).to_have_text(['{"room":"attic"}'])

    team.write("heat", [{"room": "attic", "degrees": 0}])
    expect(cells(page, "Notices", 2)).to_have_text(["resolved", "firing"])
    expect(cells(page, "Notices", 6)).to_have_text(["true", "true"])
    assert {notice["status"] for notice in team.site.received("/hot")} == {"firing", "resolved"}

    open_tab(page, "Definition")
    field(page, "Connection").select_option("")
    field(page, "For").fill("1h")
    write_sql(page, "What it watches", "SELECT room FROM heat GROUP BY room")
    save(page)
    assert team.definition("hot")["options"] == {"every": "1s", "for": "1h", "stale_after": "2h"}
    expect(figure(page, "Rows pending")).to_have_text("1")
    button(page, "Stop").click()
    go(page, "Overview")
    page.get_by_role("link", name=re.compile("^hot stopped Alert")).click()
    expect(page.get_by_role("heading", level=2)).to_have_text("hot")


def test_a_model_over_a_view_is_listed_once_and_shows_its_rows(team, windows):
    team.define("visits", "CREATE STREAM visits (at TIMESTAMP NOT NULL, paid BOOLEAN) WITH (event_time = 'at')")
    options = "label = 'paid', event_time = 'at', label_wait = '20m'"
    team.define("pays", f"CREATE MODEL pays WITH ({options}) AS SELECT at, paid, hour(at) AS hour FROM visits")
    # The second makes the first old enough to be learned.
    team.write("visits", [{"at": "2025-03-02T01:00:00Z", "paid": True}, {"at": "2025-03-02T09:30:00Z", "paid": False}])
    page = team.visit(windows, "vic", "streams/visits")
    expect(figure(page, "Latest event time")).to_have_text("09:30:00")
    go(page, "Overview")
    page.get_by_role("link", name=re.compile("^pays ")).click()
    expect(page.get_by_text("examples, lag 0")).to_be_visible()
    expect(figure(page, "Mean prediction")).to_have_text(re.compile(r"\d%"))
    open_tab(page, "First rows")
    expect(cells(page, "First rows", 1)).to_have_count(2)
    go(page, "Views")
    listed = page.get_by_role("navigation", name="All views")
    expect(listed).to_contain_text("cities")
    expect(listed).not_to_contain_text("pays")
