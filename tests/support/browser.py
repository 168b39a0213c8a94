"""Chromium, for tests of the page. It is found on PATH, or by the variable CHROMIUM."""

import os
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.needs import missing

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

# The browser has no business with any host but the daemon under test.
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if not path:
        missing("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def refresh(page):
    page.evaluate("dispatchEvent(new Event('refresh'))")


def rewrite(page, pattern, change):
    """Alter the daemon's answer on its way to the page."""

    def handle(route):
        content = route.fetch().json()
        change(content)
        route.fulfill(json=content)

    page.route(re.compile(pattern), handle)
    refresh(page)
