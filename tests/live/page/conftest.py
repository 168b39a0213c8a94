"""The page in Chromium, on a real daemon. Any script error or breach of its policy fails a test.

All tests share one browser, one demo and one week. So a test undoes what it changes.
"""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.support.week import Week
from tests.web.rig import TOKENS, WITH_TOKENS

expect.set_options(timeout=60_000)


# Not for the whole session: while Playwright runs, no test can start an event loop.
@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="package")
def demo(browser, tmp_path_factory):
    api = WITH_TOKENS | {"anonymous": "viewer"}
    with DaemonProcess(tmp_path_factory.mktemp("demo"), "demo", api=api) as daemon:
        [daemon.storm] = wait_for(lambda: daemon.alerts(device="gpu-03"), "the demo's storm")
        yield daemon


@pytest.fixture(scope="package")
def week(browser, tmp_path_factory):
    with Week(tmp_path_factory.mktemp("week")) as daemon:
        yield daemon


@pytest.fixture
def visit(browser, request):
    """`visit(path, role)` opens a page of the demo, or with `url=week.url` of another daemon."""
    contexts, problems = [], []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    def open_page(path="/", role=None, url=None, token=None, **options):
        url = url or request.getfixturevalue("demo").url
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("console", note)
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url.startswith(url) or problems.append(r.url))
        if token := token or TOKENS.get(role):
            page.add_init_script(f"sessionStorage.setItem('fabricmon.token', '{token}')")
        page.goto(url + path)
        page.wait_for_selector("h1")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems
