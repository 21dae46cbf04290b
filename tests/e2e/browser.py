"""Real Chromium, driven by Playwright. A test file gets the fixtures with `pytest_plugins = ["browser"]`."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

# Generous, since it only ends a test that hangs.
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)

REPORT_VIOLATIONS = """
document.addEventListener('securitypolicyviolation', (event) =>
    window.reportViolation(`${event.violatedDirective} blocked ${event.blockedURI}`));
"""


class Windows:
    """Opens windows that share no cookies, and notes what no page may do."""

    def __init__(self, chromium):
        self.chromium, self.contexts, self.faults = chromium, [], []

    def open(self, url, **options):
        """`options` are those of Playwright's `new_context`, such as `viewport` and `color_scheme`."""
        defaults = {"viewport": {"width": 1280, "height": 800}, "locale": "en-GB", "timezone_id": "UTC"}
        context = self.chromium.new_context(**defaults | options)
        self.contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda failure: self.faults.append(f"page error: {failure.error}"))
        context.expose_function("reportViolation", lambda what: self.faults.append(f"CSP violation: {what}"))
        context.add_init_script(REPORT_VIOLATIONS)
        # A pattern, since a function would hold every request until the test next calls Playwright.
        context.route(re.compile(f"^https?://(?!{re.escape(urlsplit(url).netloc)}/)"), self.refuse)
        page = context.new_page()
        page.goto(url)
        return page

    def refuse(self, route):
        self.faults.append(f"request to another host: {route.request.url}")
        route.abort()

    def close(self):
        for context in self.contexts:
            context.close()


# Not for the session: Playwright holds the thread's event loop, which tests in other files may need.
@pytest.fixture(scope="module")
def chromium():
    executable = shutil.which("chromium")
    assert executable, "this test needs `chromium` on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=["--no-proxy-server"], timeout=PATIENCE_MS
        )
        yield browser
        browser.close()


@pytest.fixture
def windows(chromium):
    """Fails the test on an uncaught error, a violation of the page's CSP, or a request to another host."""
    windows = Windows(chromium)
    yield windows
    windows.close()
    assert not windows.faults
