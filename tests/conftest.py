"""A real Chromium for the tests marked `browser`."""

import os
import shutil

import pytest

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.browser)


def _unavailable(reason):
    # In CI a skip would let the browser tests stop running unnoticed.
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def browser():
    chosen = os.environ.get("GRADSCHOOL_BROWSER")
    path = next(filter(None, map(shutil.which, [chosen] if chosen else BROWSERS)), None)
    if path is None and chosen:
        pytest.fail(f"GRADSCHOOL_BROWSER is {chosen!r}, which is not a program", pytrace=False)
    if path is None:
        _unavailable(f"no {' or '.join(BROWSERS)} on PATH, and GRADSCHOOL_BROWSER is not set")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        _unavailable("playwright is not installed")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    # Generous, because a wait that succeeds ends at once and test machines are busy.
    context.set_default_timeout(120_000)
    yield context.new_page()
    context.close()
