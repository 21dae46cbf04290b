"""The console when things are not smooth: races, markup in data, a failing server, a small screen and no mouse."""

import re
from urllib.parse import quote

import pytest
from clients import password_of
from console import (
    button,
    cells,
    editor,
    field,
    go,
    group,
    link,
    log_in,
    open_tab,
    run_query,
    running_team,
    save,
    table,
    write_sql,
)
from playwright.sync_api import expect
from sales import SQL, sales

pytest_plugins = ["browser"]

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with running_team(tmp_path_factory) as team:
        yield team


def titles(page):
    found = page.locator("nav[aria-label=Pages] a")
    expect(found).to_have_count(12)
    return found.all_text_contents()


def test_the_loser_of_an_edit_race_is_told_and_keeps_their_text(team, windows):
    first, mine, theirs = (f"CREATE VIEW raced AS SELECT {number} AS n" for number in (1, 2, 3))
    team.define("raced", first)
    loser, winner = (team.visit(windows, "ann", "views/raced/definition") for _ in range(2))
    write_sql(loser, "Definition", mine)
    write_sql(winner, "Definition", theirs)
    save(winner)

    button(loser, "Save").click()
    expect(loser.get_by_role("alert")).to_contain_text("Someone else changed raced")
    expect(group(loser, "Their version")).to_have_text(theirs)
    expect(editor(loser, "Definition")).to_have_text(mine)
    assert team.definition("raced")["sql"] == theirs

    button(loser, "Replace theirs with mine").click()
    expect(loser.get_by_text("Saved as revision")).to_be_visible()
    assert team.definition("raced")["sql"] == mine
    # With nothing unsaved, the other window follows.
    expect(editor(winner, "Definition")).to_have_text(mine)


def test_a_filter_that_is_deleted_meanwhile_keeps_its_tree(team, windows):
    team.define("gone", "CREATE SINK gone WITH (connection = 'site') AS SELECT * FROM orders WHERE city = 'Oslo'")
    page = team.visit(windows, "ann", "filters/gone")
    field(page, "Value").fill("Rome")
    team.admin.call("DELETE", "/v1/definitions/gone")
    expect(page.get_by_text("This filter has been deleted")).to_be_visible()
    button(page, "Save").click()
    expect(page.get_by_text("Someone else deleted gone")).to_be_visible()
    button(page, "Create it again").click()
    expect(button(page, "Start")).to_be_visible()
    assert team.definition("gone")["sql"].endswith("city = 'Rome'")


def test_a_saved_query_is_not_overwritten_unseen(team, windows):
    team.admin.call("PUT", "/v1/queries/shared", {"sql": "SELECT 1"}, 201)
    page = team.visit(windows, "ann", "query/saved/shared")
    write_sql(page, "Query", "SELECT 2")
    team.admin.call("PUT", "/v1/queries/shared", {"sql": "SELECT 3"})
    button(page, "Save").click()
    expect(group(page, "Their version")).to_have_text("SELECT 3")
    expect(editor(page, "Query")).to_have_text("SELECT 2")
    button(page, "Discard mine").click()
    expect(cells(page, "Answer", 1)).to_have_text(["3"])


def test_unsaved_text_outlives_another_page_and_the_session(team, windows):
    page = team.visit(windows, "eve", "views/+new")
    write_sql(page, "Definition", "CREATE VIEW half AS SELECT")
    go(page, "Batch")
    page.go_back()
    expect(editor(page, "Definition")).to_have_text("CREATE VIEW half AS SELECT")
    assert page.request.delete(f"{team.server.url}/v1/session").ok
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    log_in(page, "eve")
    expect(editor(page, "Definition")).to_have_text("CREATE VIEW half AS SELECT")


def test_markup_in_values_and_names_shows_as_text(team, windows):
    team.define("marked", f'CREATE STREAM marked ("{MARKUP}" TEXT, n INT)')
    team.define("failed", f'CREATE MATERIALIZED VIEW failed AS SELECT sum(CAST("{MARKUP}" AS INT)) AS n FROM marked')
    team.admin.call("POST", "/v1/streams/marked/events?keep_bad=true", [{MARKUP: MARKUP, "n": 1}, {"n": MARKUP}])
    team.define("taught", f"CREATE MODEL taught WITH (label = 'y') AS SELECT n = 1 AS y, \"{MARKUP}\" AS x FROM marked")
    saved = {"sql": "SELECT * FROM marked", "pinned": True, "chart": {"type": "bar"}}
    team.admin.call("PUT", f"/v1/queries/{quote(MARKUP, safe='')}", saved, 201)
    team.admin.call("POST", "/v1/tokens", {"name": MARKUP}, 201)
    page = team.visit(windows, "ann", "streams/marked")

    def shows(where):
        expect(where.first).to_contain_text(MARKUP)
        expect(page.locator("img[src=x], b")).to_have_count(0)

    shows(table(page, "Recent events").locator("th"))
    shows(cells(page, "Recent events", 1))
    open_tab(page, "Schema")
    expect(field(group(page, "Column 1"), "Column name")).to_have_value(MARKUP)
    shows(group(page, "SQL"))
    open_tab(page, "Set aside")
    shows(cells(page, "Set-aside records", 3))
    go(page, "Overview")
    shows(page.get_by_role("alert"))
    go(page, "Dashboard")
    shows(page.get_by_role("heading", level=2))
    shows(page.locator("figure li"))
    go(page, "Query")
    shows(page.get_by_role("navigation", name="Queries and tables"))
    run_query(page, f'SELECT now() AS at, 1 AS "{MARKUP}"')
    field(page, "Lines").check()
    shows(page.locator("figcaption"))
    write_sql(page, "Query", "SELECT * FROM marked WHERE ")
    page.keyboard.type("img")
    shows(page.get_by_role("listbox"))
    go(page, "Filters")
    link(page, "New filter").click()
    field(page, "From the stream").select_option("marked")
    button(page, "Add condition").click()
    field(page, "Value").fill(MARKUP)
    expect(group(page, "Condition 1").get_by_role("option", name=MARKUP)).to_have_count(1)
    shows(cells(page, "Matching events", 1))
    go(page, "Accounts")
    shows(cells(page, "Tokens", 1))
    team.admin.call("DELETE", "/v1/definitions/failed")


def test_every_page_says_that_it_loads_or_failed_and_recovers(team, windows):
    page = team.visit(windows, "ann")
    data = re.compile(r"/v1/(?!session)")
    page.route(data, lambda _: None)
    page.reload()
    for title in titles(page):
        go(page, title)
        expect(page.get_by_role("status", name="Loading").first).to_be_visible()

    page.route(data, lambda route: route.fulfill(status=503, json={"detail": "the store is down"}))
    page.reload()
    for title in titles(page):
        go(page, title)
        expect(page.get_by_role("alert").first).to_contain_text("The store is down")
    page.unroute(data)
    go(page, "Overview")
    expect(page.get_by_role("region", name="Flow")).to_be_visible()

    page.route(data, lambda route: route.abort())
    expect(page.get_by_text("Not up to date").first).to_be_visible()
    expect(page.get_by_role("region", name="Flow")).to_be_visible()


def test_an_upload_whose_answer_is_lost_goes_in_once(team, windows, tmp_path):
    team.define("uploads", "CREATE STREAM uploads (n INT)")
    (file := tmp_path / "numbers.csv").write_text("n\n1\n2\n")
    page, keys = team.visit(windows, "eve", "streams/uploads/upload"), []

    def upload(handle):
        def note(route):
            keys.append(route.request.headers.get("idempotency-key"))
            handle(route)

        page.route(re.compile(r"/events\?name="), note, times=1)
        field(page, "File").set_input_files(file)
        button(page, "Upload").click()

    def lose_the_answer(route):
        # Playwright does not see the body of a request that sends a file.
        assert route.fetch(post_data=file.read_bytes()).ok
        route.abort()

    def written():
        return team.admin.sql("SELECT count(*) AS n FROM uploads", read="strong")[0]["n"]

    upload(lose_the_answer)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    assert keys[0]
    expect(page.get_by_role("alert")).to_contain_text("The file may have gone in")
    # Neither a reload nor the refusal of a later try settles the first.
    page.reload()
    upload(lambda route: route.fulfill(status=429, json={"detail": "not now"}))
    expect(page.get_by_role("alert")).to_have_text("Not now")
    upload(lambda route: route.continue_())
    expect(page.get_by_text("Wrote 2 records")).to_be_visible()
    assert keys == [keys[0]] * 3
    assert written() == 2

    # With the answer seen, the same file is a new submission.
    page.reload()
    upload(lambda route: route.continue_())
    expect(page.get_by_text("Wrote 2 records")).to_be_visible()
    assert keys[3] not in (None, keys[0])
    assert written() == 4


def test_the_overview_lists_failing_background_tasks_until_they_work_again(project, windows):
    project.apply(SQL)
    project.ingest("sales", sales(0, 10))
    project.run("recompute")
    commit = max((project.data / "archive/sales/_delta_log").glob("*.json"))
    intact = commit.read_bytes()
    commit.write_bytes(intact.replace(b'"hour=2', b'"hour=1'))
    page = windows.open(project.up().url)
    row = table(page, "Failing tasks").get_by_role("row").filter(has_text=re.compile(r"^Archiving"))
    expect(link(row, "sales")).to_be_visible()
    expect(row).to_contain_text(re.compile(r"Failed \d+ times since .*brackish repair"))
    expect(page.get_by_text("has been failing since")).to_have_count(0)

    commit.write_bytes(intact)
    expect(table(page, "Failing tasks")).to_have_count(0)
    expect(page.get_by_role("region", name="Flow")).to_be_visible()


def test_every_page_fits_a_phone(team, windows):
    page = team.visit(windows, "ann", viewport={"width": 360, "height": 700}, color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    for title in titles(page):
        button(page, "Menu").click()
        go(page, title)
        expect(page.get_by_role("status", name="Loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, title


def test_a_filter_is_built_and_deleted_by_keyboard_alone(team, windows):
    page = windows.open(team.server.url)
    keys = page.keyboard

    def reach(target):
        expect(target).to_be_visible()
        for _ in range(80):
            if target.evaluate("element => element === document.activeElement"):
                return
            keys.press("Tab")
        pytest.fail(f"Tab never reaches {target}")

    def press(target):
        reach(target)
        keys.press("Enter")

    def type_in(target, text):
        reach(target)
        keys.type(text)

    type_in(field(page, "Name"), "eve")
    type_in(field(page, "Password"), password_of("eve") + "\n")
    press(link(page.get_by_role("navigation", name="Pages"), "Query"))
    expect(page.get_by_role("main")).to_be_focused()
    # The editor lets Tab out again.
    type_in(editor(page, "Query"), "SELECT 42")
    press(button(page, "Run"))
    expect(cells(page, "Answer", 1)).to_have_text(["42"])

    press(link(page, "Filters"))
    press(link(page, "New filter"))
    type_in(field(page, "Name"), "typed")
    type_in(field(page, "From the stream"), "orders")
    press(button(page, "Add condition"))
    expect(field(page, "Column")).to_be_focused()
    type_in(field(page, "Value"), "Rome")
    type_in(field(page, "Connection"), "site")
    press(button(page, "Create"))
    expect(page.get_by_role("main")).to_be_focused()
    press(button(page, "Delete typed"))
    assert team.definition("typed")["sql"].endswith("WHERE city = 'Rome'")
    keys.press("Escape")
    expect(button(page, "Delete typed")).to_be_focused()
    keys.press("Enter")
    press(button(page.get_by_role("dialog"), "Delete"))
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert team.admin.send("GET", "/v1/definitions/typed").status_code == 404
