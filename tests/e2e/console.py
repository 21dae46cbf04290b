"""A small project with one of everything, and what people do in the console on many of its pages."""

from contextlib import contextmanager
from dataclasses import dataclass

from clients import Client, add_user, password_of, shared_project
from connecting import ROLES, Reply, Site
from harness import Project, Server
from playwright.sync_api import expect

SQL = """
CREATE STREAM orders (id BIGINT NOT NULL, at TIMESTAMP NOT NULL, city TEXT, total DOUBLE) WITH (event_time = 'at');
CREATE MATERIALIZED VIEW cities AS SELECT city, count(*) AS orders FROM orders GROUP BY city;
CREATE MODEL large WITH (label = 'is_large') AS SELECT total > 50 AS is_large, city FROM orders;
CREATE SOURCE archive INTO orders WITH (connection = 'site', path = '/archive', every = '1h');
CREATE SINK audit WITH (connection = 'site', path = '/audit') AS SELECT * FROM orders WHERE total > 50;
"""
SETTINGS = """
[connections.site]
url = "{url}"
editors = true

[batch]
recompute_every = "24h"
"""
PASTE = """(element, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    element.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
}"""


def orders(start, end):
    """Oslo's are large and Rome's small. They are spread over three hours."""
    city, total = ("Oslo", "Rome"), (90, 10)
    return [
        {"id": n, "at": f"2025-03-02T0{n % 3}:30:00Z", "city": city[n % 2], "total": total[n % 2]}
        for n in range(start, end)
    ]


@dataclass
class Team:
    """`ann` is an admin, `eve` an editor and `vic` a viewer. `site` is what the connection of that name reaches."""

    project: Project
    server: Server
    site: Site
    admin: Client

    def write(self, stream, events):
        return self.admin.call("POST", f"/v1/streams/{stream}/events", events)

    def define(self, name, sql):
        response = self.admin.define(name, sql)
        assert response.ok, response.text

    def definition(self, name):
        return self.admin.get(f"/v1/definitions/{name}")

    def visit(self, windows, user, place="", **options):
        """Logs in through the form, and is then at `place`."""
        page = windows.open(f"{self.server.url}/#/{place}", **options)
        log_in(page, user)
        expect(page.get_by_role("link", name="Brackish")).to_be_visible()
        return page


@contextmanager
def running_team(tmp_path_factory):
    """With 60 orders in the batch view."""
    with Site() as site, shared_project(tmp_path_factory, SQL, SETTINGS.format(url=site.url)) as project:
        site.replies["/archive"] = Reply([])
        project.ingest("orders", orders(0, 60))
        project.run("recompute")
        for name, role in {"ann": "admin", "eve": "editor", "vic": "viewer"}.items():
            add_user(project, name, role)
        server = project.up(ROLES)
        yield Team(project, server, site, Client(server).log_in("ann"))


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def field(scope, name):
    return scope.get_by_label(name, exact=True)


def group(scope, name):
    return scope.get_by_role("group", name=name, exact=True)


def table(scope, name):
    return scope.get_by_role("table", name=name, exact=True)


def cells(scope, name, column):
    """One column of a table, counted from 1."""
    return table(scope, name).locator(f"td:nth-child({column})")


def figure(scope, name):
    """The number under a label."""
    return scope.locator(f"dt:text-is('{name}') + dd strong")


def editor(scope, name):
    return scope.get_by_role("textbox", name=name, exact=True)


def log_in(page, user, password=None):
    form = page.locator("form", has=button(page, "Log in"))
    field(form, "Name").fill(user)
    field(form, "Password").fill(password or password_of(user))
    button(form, "Log in").click()


def go(page, title):
    link(page.get_by_role("navigation", name="Pages"), title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def open_tab(page, title):
    link(page.get_by_role("navigation", name="Parts"), title).click()


def write_sql(page, name, sql):
    """Pastes it, so that no bracket is closed for it and no list of completions covers the page."""
    editor(page, name).click()
    page.keyboard.press("ControlOrMeta+a")
    editor(page, name).evaluate(PASTE, sql)


def run_query(page, sql):
    write_sql(page, "Query", sql)
    page.keyboard.press("ControlOrMeta+Enter")


def create(page, name):
    button(page, "Create").click()
    expect(page.get_by_role("heading", level=2, name=name, exact=True)).to_be_visible()


def save(page):
    button(page, "Save").click()
    expect(page.get_by_text("Saved as revision")).to_be_visible()


def confirm(page, action):
    button(page.get_by_role("dialog"), action).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def download(page):
    with page.expect_download() as started:
        button(page, "Download CSV").click()
    return started.value.path().read_bytes().decode()
