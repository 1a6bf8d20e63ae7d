import pytest
from playwright.sync_api import sync_playwright

FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS.split())


@pytest.fixture
def page(browser):
    """Its clock moves only when told. A script error or a breach of the page's policy fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 600})
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Failed to load resource" in line.text or problems.append(line.text))
    yield page
    page.close()
    assert problems == []
