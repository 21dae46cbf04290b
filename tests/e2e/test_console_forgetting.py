"""What the console shows of erasure and retention, and that its edits give up neither unasked."""

import re

import pytest
from clients import Client
from console import button, cells, field, figure, go, group, open_tab, save, table, write_sql
from harness import wait_until
from playwright.sync_api import expect

pytest_plugins = ["browser"]

STREAM = "CREATE STREAM visits (email TEXT, page TEXT) WITH (subject = 'email', retention = '{}', partitions = 1);"
PAGES = "CREATE MATERIALIZED VIEW pages AS SELECT page, count(*) AS n FROM visits GROUP BY page"
RECENT = "CREATE MATERIALIZED VIEW recent WITH (history = 'retained') AS SELECT count(*) AS n FROM visits"


def visits(*names):
    return [{"email": f"{name}@mail.example", "page": "home"} for name in names]


@pytest.fixture
def client(project):
    """Three visits have expired and two are retained. Revision 1 is without the view `pages`."""
    project.apply(STREAM.format("90d"))
    project.apply(f"{STREAM.format('1s')} {PAGES}; {RECENT};")
    project.ingest("visits", visits("ann", "bob", "cy"))
    project.run("recompute")

    def has_expired():
        project.run("vacuum")
        return project.status()["streams"][0]["expired"] == 3

    wait_until(has_expired, "the visits to expire")
    project.apply(f"{STREAM.format('90d')} {PAGES}; {RECENT};")
    project.ingest("visits", visits("dee", "eli"))
    return Client(project.up("serving"))


def test_the_console_shows_what_is_forgotten_and_asks_before_losing_history(project, client, windows):
    # No process runs jobs yet, so the erasure stays pending.
    job = client.call("POST", "/v1/jobs", {"kind": "erase", "subjects": ["dee@mail.example"]}, 202)
    page = windows.open(f"{client.server.url}/#/")
    pending = page.get_by_text("1 erasure pending")
    expect(pending).to_be_visible()
    go(page, "Batch")
    expect(table(page, "Jobs")).to_contain_text(re.compile("erase.*queued"))
    expect(pending).to_be_visible()
    expect(button(page, f"Cancel job {job['id']}")).to_have_count(0)
    project.up("speed,batch")
    expect(group(page, f"Receipt of job {job['id']}")).to_contain_text("`visits`: 1 record")
    expect(pending).to_have_count(0)

    go(page, "Streams")
    for name, value in {"Events": "1", "Erased": "1", "Expired": "3", "Retention": "90 days"}.items():
        expect(figure(page, name)).to_have_text(value)
    open_tab(page, "Partitions")
    expect(cells(page, "Partitions", 3)).to_have_text(["3"])
    open_tab(page, "Schema")
    expect(field(page, "Retention")).to_have_value("90d")
    for name in "", "address", "email":
        field(group(page, "Column 1"), "Column name").fill(name)
        expect(field(page, "Subject")).to_have_value(name or "email")
    field(page, "Time zone").fill("Europe/Oslo")
    save(page)
    assert client.get("/v1/definitions/visits")["options"].items() >= {("subject", "email"), ("retention", "90d")}

    page.goto(f"{client.server.url}/#/views/recent/definition")
    expect(page.get_by_text("It lacks events that arrived before then")).to_be_visible()
    page.get_by_role("textbox", name="Definition").press("ControlOrMeta+End")
    page.keyboard.insert_text(" WHERE page = 'home'")
    save(page)
    assert client.get("/v1/definitions/recent")["sql"] == f"{RECENT} WHERE page = 'home'"

    page.goto(f"{client.server.url}/#/views/pages/definition")
    expect(page.get_by_role("textbox", name="Definition")).to_contain_text("VIEW pages")
    write_sql(page, "Definition", PAGES.replace("count(*)", "max(email)"))
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("pages would lose its history")
    button(page, "Discard changes").click()
    dialog = page.get_by_role("dialog")
    button(page, "Delete pages").click()
    button(dialog, "Delete").click()
    expect(button(dialog, "Delete and accept the loss")).to_be_visible()
    button(dialog, "Cancel").click()

    go(page, "Batch")
    button(page, "Roll back to revision 1").click()
    expect(dialog.get_by_role("alert")).to_contain_text("pages has history")
    button(dialog, "Roll back").click()
    accept = button(dialog, "Roll back and accept the loss")
    expect(accept).to_be_visible()
    assert client.get("/v1/definitions/pages")["sql"] == PAGES
    accept.click()
    expect(page.get_by_text("with the definitions of revision 1")).to_be_visible()
    assert client.send("GET", "/v1/definitions/pages").status_code == 404
