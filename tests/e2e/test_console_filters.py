"""The console's filter builder, in Chromium, from the login to the rows that a webhook receives."""

import pytest
from background import repeating
from connecting import wait_for_delivery, wait_for_state
from console import button, cells, create, field, figure, go, group, link, running_team, save
from harness import wait_until
from playwright.sync_api import expect

pytest_plugins = ["browser"]

LANGUAGES = ("en", "fr", "ja")


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with running_team(tmp_path_factory) as team:
        yield team


class Poster:
    """Writes a post in each language at each turn. Those before `end` are acknowledged."""

    def __init__(self, team):
        self.team, self.end = team, 0

    def __call__(self):
        self.team.write("posts", [{"id": self.end + n, "language": one} for n, one in enumerate(LANGUAGES)])
        self.end += len(LANGUAGES)

    def ids(self, language, start=0, end=None):
        return {n for n in range(start, self.end if end is None else end) if LANGUAGES[n % 3] == language}


def set_rule(page, place, column, comparison, *values):
    rule = group(page, f"Condition {place}")
    field(rule, "Column").select_option(column)
    field(rule, "Comparison").select_option(label=comparison)
    field(rule, "Value").fill(values[0])
    for number, value in enumerate(values[1:], 2):
        button(rule, "Add value").click()
        field(rule, f"Value {number}").fill(value)


def add(page, within, what):
    """A group's own buttons come after those of the groups in it."""
    button(group(page, within), f"Add {what}").last.click()


def begin_filter(page, name, stream):
    link(page, "New filter").click()
    field(page, "Name").fill(name)
    field(page, "From the stream").select_option(stream)
    field(page, "Connection").select_option("site")
    field(page, "Path").fill(f"/{name}")


def test_an_analyst_defines_a_stream_and_runs_changes_and_stops_a_filter(team, windows):
    page = team.visit(windows, "eve")
    go(page, "Streams")
    link(page, "New stream").click()
    field(page, "Name").fill("posts")
    field(group(page, "Column 1"), "Column name").fill("id")
    field(group(page, "Column 1"), "Type").select_option(label="Whole number")
    button(page, "Add column").click()
    field(group(page, "Column 2"), "Column name").fill("language")
    create(page, "posts")
    poster = Poster(team)
    poster()

    go(page, "Filters")
    begin_filter(page, "english", "posts")
    expect(cells(page, "Matching events", 2)).to_have_count(3)
    add(page, "Conditions", "condition")
    set_rule(page, 1, "language", "equals", "en")
    expect(cells(page, "Matching events", 2)).to_have_text(["en"])
    expect(group(page, "SQL")).to_contain_text("WHERE language = 'en'")
    create(page, "english")
    expect(button(page, "Start")).to_be_visible()

    def received():
        return {post["id"] for post in team.site.received("/english")}

    assert not received()
    with repeating(poster) as wait_for_turns:
        button(page, "Start").click()
        wait_for_turns()
        wait_until(lambda: len(received()) > 3, "English posts")
        expect(figure(page, "Delivered")).not_to_have_text("0")
        assert {post["language"] for post in team.site.received("/english")} == {"en"}

        set_rule(page, 1, "language", "in", "en", "fr")
        before = poster.end
        save(page)
        # One more write may have been under way.
        after = poster.end + len(LANGUAGES)
        wait_for_turns()
    wait_for_delivery(team.project, "english")
    assert poster.ids("fr", after)
    assert poster.ids("en") | poster.ids("fr", after) <= received() <= poster.ids("en") | poster.ids("fr", before)

    button(page, "Stop").click()
    expect(button(page, "Start")).to_be_visible()
    wait_for_state(team.project, "english", "paused")
    delivered = received()
    poster()
    expect(figure(page, "Lag")).to_have_text("3")
    assert received() == delivered


def test_a_nested_filter_previews_delivers_and_reopens_as_it_was_built(team, windows):
    page = team.visit(windows, "eve", "filters")
    begin_filter(page, "nested", "orders")
    add(page, "Conditions", "condition")
    comparisons = field(group(page, "Condition 1"), "Comparison").locator("option")
    for column, offered in {
        "city": ["equals", "not equals", "in", "not in"],
        "total": ["=", "≠", "<", "≤", ">", "≥"],
        "at": ["from", "until"],
    }.items():
        field(group(page, "Condition 1"), "Column").select_option(column)
        expect(comparisons).to_have_text(offered)

    set_rule(page, 1, "at", "from", "2025-03-02T01:00")
    add(page, "Conditions", "group")
    set_rule(page, "2.1", "id", "<", "3")
    add(page, "Group 2", "group")
    set_rule(page, "2.2.1", "city", "not in", "Rome", "L'Aquila")
    add(page, "Group 2.2", "condition")
    set_rule(page, "2.2.2", "id", "≥", "50")
    add(page, "Group 2.2", "condition")
    set_rule(page, "2.2.3", "at", "until", "2025-03-02T02:00")
    matching = {1, 2, 52, 58}
    previewed = cells(page, "Matching events", 1)
    wait_until(lambda: set(map(int, previewed.all_inner_texts())) == matching, "the preview")
    built = group(page, "Conditions").aria_snapshot()

    create(page, "nested")
    button(page, "Start").click()
    wait_for_delivery(team.project, "nested")
    assert {order["id"] for order in team.site.received("/nested")} == matching
    page.reload()
    expect(group(page, "Condition 2.2.3")).to_be_visible()
    assert group(page, "Conditions").aria_snapshot() == built


def test_a_condition_that_no_tree_can_hold_opens_as_sql(team, windows):
    sql = "CREATE SINK odd WITH (connection = 'site', path = '/odd') AS SELECT * FROM orders WHERE id % 2 = 1"
    team.define("odd", sql)
    page = team.visit(windows, "ann", "filters/odd")
    expect(field(page, "Definition")).to_have_text(sql)
    expect(group(page, "Conditions")).to_have_count(0)
