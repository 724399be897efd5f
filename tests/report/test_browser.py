import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from daskmm.report.maps import MapRows, map_section
from daskmm.report.page import write_page

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
]
MARKUP = '</script><!--<img src=x onerror="document.title=1"> & é'
MANIFOLDS = [SimpleNamespace(id=id, dimension=2, residual_variance=0.25) for id in (0, 4)]
# The middle row lies in the middle of the canvas.
ROWS = MapRows(
    embedding=np.array([[-1.0, -1], [0, 0], [1, 1], [0.5, 1]]),
    manifold=np.array([0, 4, 0, -1]),
    labels=np.array([MARKUP, MARKUP + "2", "", "b"]),
    ids=np.array(["a", MARKUP, "c", "d"]),
    texts=np.array(["", "<b>story</b>", "", ""]),
    novelty=np.array([0, 5, 0.5, 0]),
    pictures=np.uint8([10, 200, 30, 40]).repeat(16).reshape(4, 4, 4),
)
PIXEL = """(canvas, [x, y]) => [...canvas.getContext("2d").getImageData(
    canvas.width * x, canvas.height * y, 1, 1).data]"""
WHITE = [255] * 4

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report, and fail on any script error, policy breach or request."""
    page = browser.new_page(offline=True)
    complaints = []
    page.on("pageerror", complaints.append)
    page.on("console", lambda said: said.type != "error" or complaints.append(said.text))
    page.on(
        "request", lambda sent: sent.url.startswith(("file:", "data:")) or complaints.append(sent)
    )

    def show(rows=ROWS):
        write_page(tmp_path / "r.html", MARKUP, [map_section("", rows, MANIFOLDS)])
        page.goto((tmp_path / "r.html").as_uri())
        return page

    yield show
    page.close()
    assert not complaints


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def pixel(page, x=0.5, y=0.5):
    settle(page)
    return page.locator(".plot > canvas").evaluate(PIXEL, [x, y])


def point_at_middle(page):
    settle(page)
    page.locator(".plot > canvas").hover()
    return page.locator(".card")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_hover_shows_the_row_and_text_stays_text(show):
    page = show()
    card = point_at_middle(page)
    assert card.locator("dd").all_text_contents() == [MARKUP, "2", MARKUP + "2", "4", "5.00"]
    assert card.locator("p").text_content() == "<b>story</b>"
    assert card.locator("canvas").evaluate(PIXEL, [0.5, 0.5]) == [200, 200, 200, 255]
    click(page, "Label")
    assert MARKUP in page.locator(".legend bdi").all_text_contents()
    assert page.title() == page.locator("h1").text_content() == MARKUP
    assert page.locator("img, b").count() == 0


def test_each_colouring_repaints(show):
    page = show()
    colours = []
    for name in ("Sub-manifold", "Label", "Arrival", "Novelty"):
        click(page, name)
        colours.append(tuple(pixel(page)))
    assert len({*colours, tuple(WHITE)}) == 5
    page.get_by_label("Pictures").check()
    assert pixel(page) == [200, 200, 200, 255]


def test_one_sub_manifold_at_a_time(show):
    page = show()
    assert page.locator(".status").text_content() == "4 rows on 2 sub-manifolds, 1 unplaced."
    click(page, "0")
    assert "2 rows, dimension 2, residual variance 0.250" in page.locator(".status").text_content()
    assert pixel(page) == WHITE
    assert point_at_middle(page).is_hidden()
    click(page, "Show all")
    assert pixel(page) != WHITE


def test_zoom_drag_and_fit(show):
    page = show()
    box = page.locator(".plot > canvas").bounding_box()
    left, top = box["x"] + box["width"] / 4, box["y"] + box["height"] / 2
    page.mouse.move(left, top)
    page.mouse.wheel(0, -400 * np.log(2))
    page.wait_for_function(
        f"() => ({PIXEL})(document.querySelector('canvas'), [0.75, 0.5])[2] < 200"
    )
    page.mouse.down()
    page.mouse.move(left - box["width"] / 8, top)
    page.mouse.up()
    assert pixel(page, 0.625) != WHITE
    click(page, "Fit")
    assert pixel(page, 0.625) == WHITE != pixel(page)


def test_a_sample_says_so(show):
    n = 60_000
    embedding = np.random.default_rng(0).normal(size=(n, 3))
    page = show(MapRows(embedding=embedding, manifold=np.zeros(n, int), labels=embedding[:, 0]))
    assert "a sample of 50,000" in page.locator(".status").text_content()
    click(page, "Label")
    assert page.locator(".legend .ramp").is_visible()


def test_one_row_with_one_component(show):
    page = show(MapRows(embedding=np.zeros((1, 1)), manifold=np.array([-1])))
    assert pixel(page) != WHITE
