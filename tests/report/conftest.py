import pytest
from playwright.sync_api import sync_playwright

from benchmarks.chromium import BROWSER, QUIET
from daskmm.report.maps import map_section
from daskmm.report.page import render
from daskmm.report.plotting import Report
from daskmm.report.rows import MapRows
from tests.report.pages import MARKUP, ROWS, settle


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open rows, a report or HTML, and fail on any script error, policy breach or request."""
    contexts, complaints = [], []

    def show(content=ROWS, width=1280, **options):
        if isinstance(content, MapRows):
            content = render(MARKUP, [map_section("", content)])
        elif isinstance(content, Report):
            content = render(MARKUP, content._sections)
        (tmp_path / "r.html").write_text(content, "utf-8")
        viewport = {"width": width, "height": 800}
        contexts.append(browser.new_context(offline=True, viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda said: said.type != "error" or complaints.append(said.text))
        page.on(
            "request", lambda to: to.url.startswith(("file:", "data:")) or complaints.append(to)
        )
        page.goto((tmp_path / "r.html").as_uri())
        settle(page)
        return page

    yield show
    for context in contexts:
        context.close()
    assert not complaints
