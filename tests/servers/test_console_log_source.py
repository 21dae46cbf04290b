"""Defining a source that follows PostgreSQL's log, in a real browser."""

from connecting import ROLES
from console import button, create, field, figure, group
from following import new_database
from playwright.sync_api import expect

pytest_plugins = ["browser"]


def test_a_trial_makes_no_slot_and_the_page_shows_the_log_that_is_kept(services, project, windows, tmp_path):
    with new_database(services, "postgres", project) as database:
        database.insert([7, 8])
        project.apply("CREATE STREAM orders (id BIGINT PRIMARY KEY, item TEXT);", database.settings())
        page = windows.open(f"{project.up(ROLES).url}/#/sources/+new")
        field(page, "Name").fill("feed")
        field(page, "Into the stream").select_option("orders")
        field(page, "Connection").select_option("shop")
        field(page, "Table").fill("orders")
        field(page, "Follow").select_option("log")
        expect(field(page, "Incrementing")).to_have_count(0)
        button(page, "Test").click()
        expect(group(page, "Sample")).to_contain_text("item 7")
        assert database.slots() == []
        page.screenshot(path=tmp_path / "new.png")
        create(page, "feed")
        button(page, "Start").click()
        expect(figure(page, "Read")).to_have_text("2")
        expect(figure(page, "Log kept")).to_contain_text("B")
        page.screenshot(path=tmp_path / "running.png")
