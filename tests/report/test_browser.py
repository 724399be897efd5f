import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from daskmm import CIPCA, IHCEClassifier, Stream, plot
from daskmm.manifold.records import Event, Manifold, Update
from daskmm.report.maps import MapRows, map_section
from daskmm.report.page import render, write_page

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
MANIFOLDS = [Manifold(id, 1, 2, 0.25) for id in (0, 4)]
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

    def show(rows=ROWS, html=None):
        write_page(tmp_path / "r.html", MARKUP, [map_section("", rows, MANIFOLDS)])
        if html:
            (tmp_path / "r.html").write_text(html, "utf-8")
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


def page_of(model):
    return render(MARKUP, plot(model)._sections)


def test_changes_over_batches_and_a_novel_row_on_the_map(show):
    events = [Event("birth", 0, (), (0, 1)), Event("fusion", 1, (0, 1), (0,))]
    events.append(Event("split", 1, (0,), (0, 4)))
    page = show(replace(ROWS, updates=[Update(1, 0, 0), Update(3, 1, 0)], events=events))
    assert page.locator(".events li").all_text_contents() == [
        "batch 20 split into 0 and 4",
        "batch 20 and 1 fused into 0",
        "batch 10 and 1 were born",
    ]
    settle(page)
    assert (page.locator(".life").count(), page.locator(".link").count()) == (3, 2)
    first, second = page.locator(".novel tbody tr").all()
    assert first.locator("td").all_text_contents()[1:3] == [MARKUP, "<b>story</b>"]
    assert "0.500" in second.text_content()
    first.click()
    settle(page)
    assert page.locator(".card dd").all_text_contents()[-2:] == ["2", "5.00"]
    assert page.locator(".ring").is_visible()
    assert page.locator("img, b").count() == 0


def test_accuracy_has_a_flag_at_the_drift_and_reads_out_each_block(show):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    model = IHCEClassifier(block_size=100, members=["linear"])
    model.fit(X, (X[:, 0] > 0) ^ (np.arange(1000) >= 500))
    page = show(html=page_of(model))
    page.locator(".drawing").hover()  # The middle block of 1 to 9.
    record = model.history_[4]
    assert record.drift
    assert page.locator(".legend strong").all_text_contents() == [
        f" {value:.0%}" for value in (record.no_change, record.majority, record.accuracy)
    ]
    assert page.locator(".legend").text_content().endswith("driftblock 5")
    flag, cursor = (page.locator(name).first.bounding_box() for name in (".flag", ".cursor"))
    assert cursor["x"] < flag["x"] < cursor["x"] + cursor["width"]


def test_names_and_texts_in_tables_stay_text(show, tmp_path):
    frame = pd.DataFrame({MARKUP: [0.0, 5, 9], "b": [1.0, 0, 1]})
    page = show(html=page_of(CIPCA(1).fit(frame)))
    assert page.locator(".chip").all_text_contents() == [MARKUP, "b"]
    (stream := Stream(tmp_path / "s")).append([MARKUP, "two"], y=[MARKUP, None])
    page = show(html=page_of(stream))
    assert page.locator("td > bdi").all_text_contents().count(MARKUP) == 2
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("width", [360, 1400])
def test_nothing_runs_off_the_side(show, tmp_path, width):
    (stream := Stream(tmp_path / "s")).append(
        pd.DataFrame({"x" * 300: [1.0, 2]}), y=["y" * 300] * 2
    )
    for html in (None, page_of(stream)):
        page = show(replace(ROWS, updates=[Update(2, 0, 0)] * 2), html)
        page.set_viewport_size({"width": width, "height": 800})
        settle(page)
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_notebook_gets_a_frame_that_fits_the_page(show):
    cell = plot(CIPCA(1).fit([[0, 0], [3, 4]]), title=MARKUP)._repr_html_()
    page = show(html=f"<meta charset=utf-8><link rel=icon href=data:,>{cell}{cell}")
    frame = page.frame_locator("iframe").last
    assert frame.locator("h1").text_content() == MARKUP
    frame.locator("polyline").wait_for(state="attached")
    settle(page)
    inner = frame.locator("body").bounding_box()["height"]
    assert page.locator("iframe").last.bounding_box()["height"] == pytest.approx(inner, abs=2)


def test_a_map_of_one_sub_manifold_opens_coloured_by_label(show):
    page = show(replace(ROWS, manifold=np.zeros(4, int)))
    assert page.get_by_role("button", name="Label", exact=True, pressed=True).count() == 1
